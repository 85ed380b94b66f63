//! Tests with secrets in moto's Secrets Manager, and their service in the simulator. The service's
//! desired count is 0, because simulated tasks cannot read secrets from moto.

use serde_json::{Value, json};

use crate::helpers::{assert_exit, retry};
use crate::moto;
use crate::support::Simulator;

/// The value of the secret. The double space shows whether its formatting is preserved.
const BROKER_JSON: &str = r#"{"user": "api",  "password": "first-password", "port": 5672}"#;

/// The service `prod/api`, which uses two JSON keys of a secret, and the parameter `/db`.
struct Fixture {
    simulator: Simulator,
}

impl Fixture {
    /// Creates the secret `PREFIX/broker` and the service. All tests share one moto server, so
    /// each needs its own `prefix`.
    fn new(prefix: &str) -> Self {
        let secret = json!({
            "Name": format!("{prefix}/broker"),
            "SecretString": BROKER_JSON,
            "Description": "AMQP",
            "KmsKeyId": "alias/data",
            "Tags": [{"Key": "team", "Value": "platform"}],
        });
        let created = moto::call("secretsmanager:CreateSecret", &secret);
        let arn = created["ARN"].as_str().unwrap();

        let parameter = json!({"Name": "/db", "Value": "db-password", "Type": "SecureString"});
        let task_definition = json!({
            "family": "api",
            "executionRoleArn": "arn:aws:iam::123456789012:role/api",
            "containerDefinitions": [{
                "name": "api",
                "image": "api:1",
                "memory": 64,
                "secrets": [
                    {"name": "PASSWORD", "valueFrom": format!("{arn}:password::")},
                    {"name": "USER", "valueFrom": format!("{arn}:user::")},
                    {"name": "DB", "valueFrom": "/db"},
                ],
            }],
        });
        let service = json!({
            "cluster": "prod",
            "serviceName": "api",
            "taskDefinition": "api",
            "desiredCount": 0,
        });
        let simulator = Simulator::start("--empty");
        simulator.call("PutParameter", &parameter);
        simulator.call("RegisterTaskDefinition", &task_definition);
        simulator.call("CreateCluster", &json!({"clusterName": "prod"}));
        simulator.call("CreateService", &service);
        wait_for_deployment(&simulator);
        Self { simulator }
    }

    /// Runs changeover with `--json`, asserts its exit code, and returns its last line of output.
    #[track_caller]
    fn assert_run(&self, args: &str, expected_code: i32) -> Value {
        let mut command = self.simulator.changeover(&format!("{args} --json"));
        command.env("AWS_ENDPOINT_URL_SECRETS_MANAGER", moto::endpoint());
        assert_exit(expected_code, &mut command)
    }

    /// Runs all five steps of a rotation with the flags `changes`, and returns the rotation's ID.
    #[track_caller]
    fn rotate(&self, changes: &str) -> String {
        let args = format!(
            "run --service prod/api {changes} --soak 0 --yes --delete-old --allow-unproven"
        );
        self.assert_run(&args, 0)["id"].as_str().unwrap().to_owned()
    }
}

/// Waits until the deployment of `prod/api` has completed.
fn wait_for_deployment(simulator: &Simulator) {
    retry(|| {
        let input = json!({"cluster": "prod", "services": ["api"]});
        let response = simulator.call("DescribeServices", &input);
        let deployment = &response["services"][0]["deployments"][0];
        if deployment["rolloutState"] == "COMPLETED" { Some(()) } else { None }
    });
}

/// Calls a Secrets Manager operation whose only input is the secret's name.
fn call_on_secret(operation: &str, name: &str) -> Value {
    moto::call(&format!("secretsmanager:{operation}"), &json!({"SecretId": name}))
}

/// Returns a secret's value, or `None` if it does not exist or is scheduled for deletion.
fn secret_value(name: &str) -> Option<String> {
    call_on_secret("GetSecretValue", name)["SecretString"].as_str().map(String::from)
}

#[test]
fn rotating_one_json_key_to_a_new_secret_preserves_everything_else_and_can_be_rolled_back() {
    let fixture = Fixture::new("renamed");
    let policy = json!({
        "Version": "2012-10-17",
        "Statement": [{
            "Effect": "Deny",
            "Principal": "*",
            "Action": "secretsmanager:RotateSecret",
            "Resource": "*",
        }],
    })
    .to_string();
    let input = json!({"SecretId": "renamed/broker", "ResourcePolicy": policy});
    moto::call("secretsmanager:PutResourcePolicy", &input);
    let id = fixture.rotate("--set PASSWORD=generate");

    let new_secret = call_on_secret("DescribeSecret", "renamed/broker-v2");
    let new_value = secret_value("renamed/broker-v2").unwrap();
    let new_fields: Value = serde_json::from_str(&new_value).unwrap();
    let new_password = new_fields["password"].as_str().unwrap();
    assert_ne!(new_value, BROKER_JSON);
    assert_eq!(new_value, BROKER_JSON.replace("first-password", new_password));

    assert_eq!(new_secret["Description"], "AMQP");
    assert_eq!(new_secret["KmsKeyId"], "alias/data");
    let tags = new_secret["Tags"].as_array().unwrap();
    assert!(tags.contains(&json!({"Key": "team", "Value": "platform"})));
    assert_eq!(call_on_secret("GetResourcePolicy", "renamed/broker-v2")["ResourcePolicy"], policy);
    assert!(call_on_secret("DescribeSecret", "renamed/broker")["DeletedDate"].is_number());

    // The variable whose key did not change also references the new secret.
    let input = json!({"taskDefinition": "api:2"});
    let new_revision = fixture.simulator.call("DescribeTaskDefinition", &input);
    let user_reference = format!("{}:user::", new_secret["ARN"].as_str().unwrap());
    assert!(new_revision.to_string().contains(&user_reference));

    fixture.assert_run(&format!("rollback {id} --yes"), 0);
    assert_eq!(secret_value("renamed/broker").unwrap(), BROKER_JSON);
    let response = call_on_secret("DescribeSecret", "renamed/broker-v2");
    assert_eq!(response["__type"], "ResourceNotFoundException");

    fixture.assert_run(&format!("resume {id} --forward --yes"), 0);
    assert_eq!(secret_value("renamed/broker-v2").unwrap(), new_value);
}

#[test]
fn a_json_key_can_be_rotated_in_place_and_rolled_back() {
    let fixture = Fixture::new("in-place");
    let id = fixture.rotate("--set PASSWORD=generate --in-place");
    let new_value = secret_value("in-place/broker").unwrap();
    assert!(new_value.starts_with(r#"{"user": "api",  "password": ""#));
    assert_ne!(new_value, BROKER_JSON);

    fixture.assert_run(&format!("rollback {id} --yes"), 0);
    assert_eq!(secret_value("in-place/broker").unwrap(), BROKER_JSON);
}

#[test]
fn values_can_be_moved_between_ssm_and_secrets_manager_in_both_directions() {
    let fixture = Fixture::new("moved");
    let id = fixture
        .rotate("--rename /db=secretsmanager:moved/db --name PASSWORD=/password --name USER=/user");
    let input = json!({"Name": "/password", "WithDecryption": true});
    let response = fixture.simulator.call("GetParameter", &input);
    assert_eq!(response["Parameter"]["Value"], "first-password");
    assert_eq!(secret_value("moved/db").unwrap(), "db-password");
    assert_eq!(secret_value("moved/broker"), None);

    fixture.assert_run(&format!("rollback {id} --yes"), 0);
    assert_eq!(secret_value("moved/db"), None);
    assert_eq!(secret_value("moved/broker").unwrap(), BROKER_JSON);
}

#[test]
fn a_name_that_is_scheduled_for_deletion_and_a_replicated_secret_are_refused() {
    let fixture = Fixture::new("refused");
    moto::call("secretsmanager:CreateSecret", &json!({"Name": "refused/old", "SecretString": "x"}));
    call_on_secret("DeleteSecret", "refused/old");
    let rename = "run --service prod/api --yes \
                  --rename secretsmanager:refused/broker=secretsmanager:refused/old";
    let refusal = fixture.assert_run(rename, 3);
    assert!(refusal.to_string().contains("scheduled for deletion"), "{refusal}");

    let replicas =
        json!({"SecretId": "refused/broker", "AddReplicaRegions": [{"Region": "us-east-1"}]});
    moto::call("secretsmanager:ReplicateSecretToRegions", &replicas);
    let refusal = fixture.assert_run(rename, 3);
    assert!(refusal.to_string().contains("is replicated"), "{refusal}");
}
