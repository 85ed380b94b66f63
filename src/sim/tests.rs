//! Tests that the simulator behaves like AWS, independently of the rest of the crate.

use std::time::{Duration, UNIX_EPOCH};

use aws_smithy_async::time::{SharedTimeSource, StaticTimeSource};
use serde_json::{Value, json};

use super::api::Operation;
use super::{Account, Drill, ExternalEvent, Request, Scenario, Simulator, merge};

/// Builds the demo account with no stale reads. The `api` service has these overrides and no
/// autoscaling.
fn demo_account(service_overrides: &Value) -> Account {
    let mut overrides = service_overrides.clone();
    overrides["behaviour"]["autoscaling"] = json!(false);
    Scenario::demo_with(&json!({"read_lag": 0}), &overrides).build(1_000_000_000_000).unwrap()
}

/// Calls an operation and returns its error code, or `None` if it succeeds.
fn error_code(account: &mut Account, operation: &str, input: &Value) -> Option<&'static str> {
    account.call(operation, input).err().map(|error| error.code)
}

fn describe_api_service(account: &mut Account) -> Value {
    let input = json!({"cluster": "prod", "services": ["api"]});
    account.call("DescribeServices", &input).unwrap()["services"][0].take()
}

/// Deploys a copy of the `api` task definition whose first secret references `parameter`.
fn deploy_with_parameter(account: &mut Account, parameter: &str) {
    let mut body = account.resources.revisions[&account.services[0].first_revision].body.clone();
    body["containerDefinitions"][0]["secrets"][0]["valueFrom"] = json!(parameter);
    account.call("RegisterTaskDefinition", &body).unwrap();
    let input = json!({"cluster": "prod", "service": "api", "taskDefinition": "api"});
    account.call("UpdateService", &input).unwrap();
}

fn advance_seconds(account: &mut Account, seconds: i64) {
    account.advance_to(account.now + seconds * 1000);
}

#[test]
fn put_parameter_rejects_invalid_input() {
    let mut account = demo_account(&json!({}));
    let invalid = Some("ValidationException");
    let tags = json!([{"Key": "k", "Value": "v"}]);
    for (overrides, expected) in [
        (json!({}), None),
        (json!({"Name": "/foo"}), Some("ParameterAlreadyExists")),
        (json!({"Name": "a/b"}), invalid),
        (json!({"Name": "awsome"}), invalid),
        (json!({"Name": "n", "Value": "{{x}}"}), invalid),
        (json!({"Name": "n", "Value": "x".repeat(4097)}), invalid),
        (json!({"Name": "n", "KeyId": "alias/k"}), invalid),
        (json!({"Name": "n", "AllowedPattern": "\\d+"}), Some("ParameterPatternMismatchException")),
        (json!({"Name": "n", "Overwrite": true, "Tags": tags}), invalid),
    ] {
        let mut input = json!({"Name": "foo", "Value": "v", "Type": "String"});
        merge(&mut input, &overrides);
        assert_eq!(error_code(&mut account, "PutParameter", &input), expected, "{overrides}");
    }
}

#[test]
fn register_task_definition_rejects_read_only_fields_and_empty_tags() {
    let mut account = demo_account(&json!({}));
    let valid = json!({"family": "f", "containerDefinitions": [{"name": "c"}]});
    assert_eq!(error_code(&mut account, "RegisterTaskDefinition", &valid), None);
    let invalid_fields = [("revision", json!(1)), ("registeredAt", json!(1)), ("tags", json!([]))];
    for (field, value) in invalid_fields {
        let mut input = valid.clone();
        input[field] = value;
        let code = error_code(&mut account, "RegisterTaskDefinition", &input);
        assert_eq!(code, Some("ClientException"), "{field}");
    }
}

#[test]
fn an_operation_that_is_not_modelled_is_an_error() {
    let mut account = demo_account(&json!({}));
    let code = error_code(&mut account, "CreateTaskSet", &json!({}));
    assert_eq!(code, Some("UnknownOperationException"));
}

#[test]
fn the_fourth_put_parameter_in_one_second_is_throttled() {
    let mut account = demo_account(&json!({}));
    let put = Operation::find("PutParameter", None).unwrap();
    let codes = ["a", "b", "c", "d"].map(|name| {
        let input = json!({"Name": name, "Value": "v", "Type": "String"});
        put.serve(&mut account, None, "", &input).err().map(|error| error.code)
    });
    assert_eq!(codes, [None, None, None, Some("ThrottlingException")]);
}

#[test]
fn a_demo_deployment_completes_in_about_twenty_seconds() {
    let mut account = demo_account(&json!({}));
    deploy_with_parameter(&mut account, "/prod/shared/sentry_dsn");
    advance_seconds(&mut account, 15);
    assert_eq!(describe_api_service(&mut account)["deployments"][0]["rolloutState"], "IN_PROGRESS");
    advance_seconds(&mut account, 5);
    assert_eq!(describe_api_service(&mut account)["deployments"][0]["rolloutState"], "COMPLETED");
}

#[test]
fn scaling_out_during_a_rollout_also_starts_tasks_of_the_old_revision() {
    let mut account = demo_account(&json!({}));
    deploy_with_parameter(&mut account, "/prod/shared/sentry_dsn");
    account.apply_event(ExternalEvent::Scale { to: 6 });
    advance_seconds(&mut account, 1);
    let service = describe_api_service(&mut account);
    assert_eq!(service["deployments"][0]["pendingCount"], 6);
    assert_eq!(service["deployments"][1]["pendingCount"], 2);
}

#[test]
fn a_circuit_breaker_rollback_restores_the_old_deployment_id_and_a_steady_state() {
    let breaker = json!({"deploymentCircuitBreaker": {"enable": true, "rollback": true}});
    let mut account = demo_account(&json!({"ecs": {"deploymentConfiguration": breaker}}));
    let original_id = describe_api_service(&mut account)["deployments"][0]["id"].take();
    deploy_with_parameter(&mut account, "/missing");
    advance_seconds(&mut account, 30);
    let service = describe_api_service(&mut account);
    assert_eq!(service["deployments"].as_array().unwrap().len(), 1);
    assert_eq!(service["deployments"][0]["id"], original_id);
    assert_eq!(service["runningCount"], service["desiredCount"]);
    let counters = account.resources.counters;
    assert_eq!(counters.tasks_missing_a_secret, 4);
}

#[test]
fn every_response_has_a_unique_request_id_that_is_not_part_of_the_saved_state() {
    let clock = StaticTimeSource::new(UNIX_EPOCH + Duration::from_secs(1_000_000_000));
    let simulator = Simulator::new(&Scenario::demo(), SharedTimeSource::new(clock)).unwrap();
    let saved_state = || simulator.with_account(|account| serde_json::to_value(account).unwrap());
    let response_header = |service: &str, body: &str, name: &str| {
        let authorization = format!("Credential=key/20010909/eu-west-1/{service}/aws4_request");
        let request = Request {
            method: "POST".into(),
            path: "/".into(),
            headers: [("authorization".into(), authorization)].into(),
            body: body.into(),
        };
        let headers = simulator.handle(&request).unwrap().headers;
        headers.into_iter().find(|(header, _)| *header == name).unwrap().1
    };

    let state_before = saved_state();
    let success_id = response_header("sts", "Action=GetCallerIdentity", "x-amzn-requestid");
    let error_id = response_header("sts", "Action=NoSuchAction", "x-amzn-requestid");
    assert_ne!(success_id, error_id);
    assert!(!response_header("s3", "", "x-amz-request-id").is_empty());
    assert_eq!(saved_state(), state_before);
}

#[test]
fn every_drill_file_is_listed() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/drills")).unwrap();
    assert_eq!(files.count(), Drill::all().count());
}
