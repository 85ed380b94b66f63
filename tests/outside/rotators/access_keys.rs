//! Rotates an access key in moto's IAM, for a service in the simulator.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::helpers::{assert_exit, create_steady_service, retry};
use crate::moto;
use crate::support::Simulator;

const PLAN: &str = r#"
services = ["prod/uploads"]
watch.soak = "2s"

[rotators.uploads]
type = "aws-access-key"
user = "uploader"
key_id = "KEY_ID"
secret_key = "SECRET_KEY"
unused_for = "5s"
"#;

/// Runs the `aws` CLI against moto, and returns its output.
fn aws(simulator: &Simulator, args: &str) -> Value {
    let mut command = simulator.third_party_client(&format!("aws {args} --output json"));
    let output = retry(|| {
        let output = command.env("AWS_ENDPOINT_URL", moto::endpoint()).output().unwrap();
        output.status.success().then_some(output)
    });
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Returns the status of each of the user's keys, by its ID.
fn keys(simulator: &Simulator) -> BTreeMap<String, Value> {
    let listing = aws(simulator, "iam list-access-keys --user-name uploader");
    let keys = listing["AccessKeyMetadata"].as_array().unwrap().iter();
    keys.map(|key| (key["AccessKeyId"].as_str().unwrap().into(), key["Status"].clone())).collect()
}

fn create_service(simulator: &Simulator, key: &Value) {
    let secrets =
        [("KEY_ID", "AccessKeyId"), ("SECRET_KEY", "SecretAccessKey")].map(|(name, field)| {
            let parameter = format!("/uploads/{}", name.to_lowercase());
            simulator.call(
                "PutParameter",
                &json!({"Name": parameter, "Value": key[field], "Type": "SecureString"}),
            );
            json!({"name": name, "valueFrom": parameter})
        });
    let container = json!({
        "name": "app",
        "image": "app:1",
        "healthCheck": {"command": ["CMD", "true"]},
        "secrets": secrets,
    });
    let definition = json!({
        "family": "uploads",
        "executionRoleArn": "run",
        "containerDefinitions": [container],
    });
    create_steady_service(simulator, &definition);
}

#[test]
fn a_key_is_replaced_restored_and_purged() {
    let simulator = Simulator::start("--empty");
    aws(&simulator, "iam create-user --user-name uploader --path /apps/");
    let first = aws(&simulator, "iam create-access-key --user-name uploader")["AccessKey"].take();
    let old = first["AccessKeyId"].as_str().unwrap().to_owned();
    create_service(&simulator, &first);
    fs::write(simulator.home().join("plan.toml"), PLAN).unwrap();
    let changeover = |args: &str| {
        let mut command = simulator.changeover(&format!("{args} --yes --json"));
        command.current_dir(simulator.home());
        command.env("AWS_ENDPOINT_URL_IAM", moto::endpoint());
        command.env("AWS_ENDPOINT_URL_STS", moto::endpoint());
        assert_exit(0, &mut command)
    };

    let done = changeover("run plan.toml --delete-old");
    let id = done["id"].as_str().unwrap();
    let new = done["rotators"][0]["new"]["id"].as_str().unwrap().to_owned();
    let statuses = |of_old: &str, of_new: &str| {
        BTreeMap::from([(old.clone(), json!(of_old)), (new.clone(), json!(of_new))])
    };
    assert_eq!(keys(&simulator), statuses("Inactive", "Active"));
    let input = json!({"Name": "/uploads/key_id-v2", "WithDecryption": true});
    assert_eq!(simulator.call("GetParameter", &input)["Parameter"]["Value"], new);

    changeover(&format!("rollback {id}"));
    assert_eq!(keys(&simulator), statuses("Active", "Inactive"));

    changeover(&format!("resume {id} --forward --delete-old"));
    assert_eq!(keys(&simulator), statuses("Inactive", "Active"));

    changeover(&format!("purge {id}"));
    assert_eq!(keys(&simulator), BTreeMap::from([(new, json!("Active"))]));
}
