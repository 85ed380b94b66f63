//! Helpers for waiting, for creating a service, and for reading the output of `--json`.

use std::process::{Command, Output};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Simulator;

/// The limit for `retry`. It is so high that only a server that hangs reaches it.
const MAX_ATTEMPTS: u32 = 180;

/// Calls `attempt` once a second until it returns a value.
#[track_caller]
pub fn retry<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    for _ in 0..MAX_ATTEMPTS {
        if let Some(value) = attempt() {
            return value;
        }
        sleep(Duration::from_secs(1));
    }
    panic!("no result after {MAX_ATTEMPTS} attempts");
}

/// Creates a service in the cluster `prod` that is named after the family of `definition`, and
/// waits for its first deployment.
pub fn create_steady_service(simulator: &Simulator, definition: &Value) {
    let name = &definition["family"];
    let service =
        json!({"cluster": "prod", "serviceName": name, "taskDefinition": name, "desiredCount": 2});
    simulator.call("RegisterTaskDefinition", definition);
    simulator.call("CreateCluster", &json!({"clusterName": "prod"}));
    simulator.call("CreateService", &service);
    retry(|| {
        let reply =
            simulator.call("DescribeServices", &json!({"cluster": "prod", "services": [name]}));
        (reply["services"][0]["deployments"][0]["rolloutState"] == "COMPLETED").then_some(())
    });
}

/// Parses the last line of a command's standard output as JSON.
#[track_caller]
pub fn last_json_line(output: &Output) -> Value {
    let stdout = String::from_utf8_lossy(&output.stdout);
    serde_json::from_str(stdout.lines().last().unwrap()).unwrap()
}

/// Runs a command that has `--json`, asserts its exit code, and returns its last line of output.
#[track_caller]
pub fn assert_exit(expected_code: i32, command: &mut Command) -> Value {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(expected_code), "{stdout}");
    last_json_line(&output)
}
