//! Tests that use the aws CLI and ecs-deploy as clients of `sim serve`.

use serde_json::{Value, json};

use crate::helpers::assert_exit;
use crate::support::Simulator;

/// The `sim serve` arguments for an account with one service, `fleet-1/service-0`.
const ONE_SERVICE: &str = "--empty --extra-services 1 --extra-tasks 2";

/// Runs `aws` or `ecs`, asserts that it succeeds, and returns its standard output.
#[track_caller]
fn run_client(simulator: &Simulator, command_line: &str) -> String {
    let output = simulator.third_party_client(command_line).output().unwrap();
    assert!(output.status.success(), "{command_line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Runs the aws CLI, and parses its output.
#[track_caller]
fn aws(simulator: &Simulator, args: &str) -> Value {
    serde_json::from_str(&run_client(simulator, &format!("aws {args}"))).unwrap()
}

#[test]
fn the_aws_cli_sees_the_changes_of_a_rotation() {
    let simulator = Simulator::start(ONE_SERVICE);
    let list_parameters = "ssm get-parameters-by-path --path /fleet --recursive \
                           --with-decryption --query Parameters[].[Name,Value]";
    let original_value = aws(&simulator, list_parameters)[0][1].take();

    let rename = "run --service fleet-1/service-0 --rename /fleet/service-0/token=/fleet/moved \
                  --soak 0 --yes --delete-old --json";
    assert_exit(0, &mut simulator.changeover(rename));
    assert_eq!(aws(&simulator, list_parameters), json!([["/fleet/moved", original_value]]));

    let service = "--cluster fleet-1 --services service-0";
    run_client(&simulator, &format!("aws ecs wait services-stable {service}"));
    let get_revision =
        format!("ecs describe-services {service} --query services[0].taskDefinition");
    let revision = aws(&simulator, &get_revision);
    let revision = revision.as_str().unwrap();
    let response =
        aws(&simulator, &format!("ecs describe-task-definition --task-definition {revision}"));
    let container = &response["taskDefinition"]["containerDefinitions"][0];
    assert_eq!(container["secrets"][0]["valueFrom"], "/fleet/moved");
}

#[test]
fn a_rollback_does_not_overwrite_a_later_deployment_by_ecs_deploy() {
    let simulator = Simulator::start(ONE_SERVICE);
    let rotate = "run --service fleet-1/service-0 --set TOKEN=generate --soak 0 --yes --json";
    assert_exit(0, &mut simulator.changeover(rotate));
    let deploy_output = run_client(&simulator, "ecs deploy fleet-1 service-0 --tag next");
    assert!(deploy_output.contains("Deployment successful"));

    let refusal = assert_exit(3, &mut simulator.changeover("rollback --yes --json"));
    assert!(refusal.to_string().contains("someone else deployed"), "{refusal}");
    let end = assert_exit(0, &mut simulator.changeover("resume --yes --delete-old --json"));
    assert_eq!(end["state"], "done");
}
