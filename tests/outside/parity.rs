//! Sends the same calls to moto and to the simulator, and compares which ones they reject.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::moto;
use crate::support::Simulator;

/// One API call, which may depend on the calls before it.
struct Case {
    label: &'static str,
    action: &'static str,
    input: Value,
}

/// A case whose results differ. Each result is an error code, or "ok".
#[derive(Debug, PartialEq)]
struct Difference {
    label: &'static str,
    moto: String,
    simulator: String,
}

/// Returns the known differences. In each, the simulator follows AWS's API reference.
fn expected_differences() -> [Difference; 2] {
    [
        Difference {
            label: "a value that does not match its pattern",
            moto: "ok".into(),
            simulator: "ParameterPatternMismatchException".into(),
        },
        Difference {
            label: "reusing the name of a deleted secret",
            moto: "ResourceExistsException".into(),
            simulator: "InvalidRequestException".into(),
        },
    ]
}

/// Creates a `Case`.
fn case(label: &'static str, action: &'static str, input: Value) -> Case {
    Case { label, action, input }
}

/// Returns a PutParameter call for `/parity/a`, with the fields in `overrides` added or replaced.
fn put_parameter(label: &'static str, overrides: Value) -> Case {
    let mut input = json!({"Name": "/parity/a", "Value": "one", "Type": "String"});
    input.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    case(label, "ssm:PutParameter", input)
}

/// Returns a CreateSecret call for `parity`, whose request token is `token_digit` repeated.
fn create_secret(label: &'static str, value: &str, token_digit: &str) -> Case {
    let token = token_digit.repeat(32);
    let input = json!({"Name": "parity", "SecretString": value, "ClientRequestToken": token});
    case(label, "secretsmanager:CreateSecret", input)
}

/// Returns a PutSecretValue call for `parity`, always with the same request token.
fn put_secret_value(label: &'static str, value: &str) -> Case {
    let token = "1".repeat(32);
    let input = json!({"SecretId": "parity", "SecretString": value, "ClientRequestToken": token});
    case(label, "secretsmanager:PutSecretValue", input)
}

/// Returns the calls to SSM Parameter Store.
fn ssm_cases() -> Vec<Case> {
    let missing = "/parity/none";
    vec![
        put_parameter("a new parameter", json!({})),
        put_parameter("a parameter that already exists", json!({})),
        put_parameter("an overwrite", json!({"Overwrite": true})),
        put_parameter(
            "an overwrite with tags",
            json!({"Overwrite": true, "Tags": [{"Key": "k", "Value": "v"}]}),
        ),
        put_parameter("a name with a reserved prefix", json!({"Name": "awsome"})),
        put_parameter("an empty value", json!({"Name": "/parity/b", "Value": ""})),
        put_parameter(
            "a value that does not match its pattern",
            json!({"Name": "/parity/c", "AllowedPattern": "^[0-9]+$"}),
        ),
        case("reading a missing parameter", "ssm:GetParameter", json!({"Name": missing})),
        case("reading it in a batch", "ssm:GetParameters", json!({"Names": [missing]})),
        case("reading a missing version", "ssm:GetParameter", json!({"Name": "/parity/a:9"})),
        case(
            "listing the tags of a missing parameter",
            "ssm:ListTagsForResource",
            json!({"ResourceType": "Parameter", "ResourceId": missing}),
        ),
        case("deleting a missing parameter", "ssm:DeleteParameter", json!({"Name": missing})),
        case("deleting it in a batch", "ssm:DeleteParameters", json!({"Names": [missing]})),
    ]
}

/// Returns the calls to ECS.
fn ecs_cases() -> Vec<Case> {
    let revision = json!({"taskDefinition": "parity:1"});
    let service = json!({"cluster": "parity", "services": ["a"]});
    vec![
        case("a missing revision", "ecs:DescribeTaskDefinition", revision),
        case("a missing cluster", "ecs:DescribeServices", service),
    ]
}

/// Returns the calls to Secrets Manager.
fn secrets_manager_cases() -> Vec<Case> {
    let secret_id = || json!({"SecretId": "parity"});
    vec![
        create_secret("a new secret", "one", "0"),
        create_secret("the same request again", "one", "0"),
        create_secret("a secret that already exists", "two", "2"),
        put_secret_value("a new version", "two"),
        put_secret_value("the same version again", "two"),
        put_secret_value("another value for that version", "three"),
        case(
            "a recovery window that is too short",
            "secretsmanager:DeleteSecret",
            json!({"SecretId": "parity", "RecoveryWindowInDays": 6}),
        ),
        case("deleting the secret", "secretsmanager:DeleteSecret", secret_id()),
        case("reading a deleted secret", "secretsmanager:GetSecretValue", secret_id()),
        case("describing a deleted secret", "secretsmanager:DescribeSecret", secret_id()),
        create_secret("reusing the name of a deleted secret", "two", "3"),
        case("restoring the secret", "secretsmanager:RestoreSecret", secret_id()),
        case("deleting the secret again", "secretsmanager:DeleteSecret", secret_id()),
        case(
            "forcing a scheduled deletion",
            "secretsmanager:DeleteSecret",
            json!({"SecretId": "parity", "ForceDeleteWithoutRecovery": true}),
        ),
    ]
}

/// Returns the error code in a response, or "ok" if it has none.
fn result_of(response: &Value) -> String {
    response["__type"].as_str().unwrap_or("ok").to_owned()
}

#[test]
fn the_simulator_differs_from_moto_only_where_moto_differs_from_the_api_reference() {
    let simulator = Simulator::start("--empty");
    let cases = ssm_cases().into_iter().chain(ecs_cases()).chain(secrets_manager_cases());

    let mut differences = Vec::new();
    for Case { label, action, input } in cases {
        // The simulator throttles calls, and its reads are eventually consistent.
        sleep(Duration::from_millis(400));
        let moto_result = result_of(&moto::call(action, &input));
        let simulator_result = result_of(&simulator.try_call(action, &input));
        if moto_result != simulator_result {
            differences.push(Difference { label, moto: moto_result, simulator: simulator_result });
        }
    }
    assert_eq!(differences, expected_differences());
}
