//! Tests the readers outside ECS against moto. The `aws` CLI creates them, so that neither the
//! requests nor the replies are ours. moto has no LookupEvents, so CloudTrail is not tested here.

use serde_json::{Value, json};

use crate::helpers::assert_exit;
use crate::moto;
use crate::moto_account::{
    changeover_at, create_service, get_parameter, start_proxy_without_daemons,
};
use crate::support::Simulator;

const ROLE: &str = "arn:aws:iam::123456789012:role/readers";

/// Runs `aws COMMAND` against moto with `input`, and asserts that it succeeds.
fn aws(simulator: &Simulator, command: &str, input: &Value) {
    let mut command = simulator.third_party_client(&format!("aws {command} --cli-input-json"));
    command.arg(input.to_string()).env("AWS_ENDPOINT_URL", moto::endpoint());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Registers `FAMILY:1`, which uses `parameter`, and `FAMILY:2`, which does not.
fn register_outdated(family: &str, parameter: &str) -> String {
    for secrets in [json!([{"name": "DB", "valueFrom": parameter}]), json!([])] {
        let container = json!({"name": "job", "image": "job:1", "memory": 64, "secrets": secrets});
        let input = json!({
            "family": family,
            "executionRoleArn": ROLE,
            "containerDefinitions": [container],
        });
        moto::call("ecs:RegisterTaskDefinition", &input);
    }
    format!("arn:aws:ecs:eu-west-1:123456789012:task-definition/{family}:1")
}

/// Creates one reader of each kind for `parameter`, all called `name`.
fn create_readers(simulator: &Simulator, name: &str, parameter: &str) {
    let task_definition = register_outdated(&format!("{name}-job"), parameter);
    let state = json!({
        "Type": "Task",
        "Resource": "arn:aws:states:::ecs:runTask.sync",
        "Parameters": {"TaskDefinition": task_definition},
        "End": true,
    });
    let definition = json!({"StartAt": "Run", "States": {"Run": state}}).to_string();
    let machine = json!({"name": name, "definition": definition, "roleArn": ROLE});
    aws(simulator, "stepfunctions create-state-machine", &machine);

    let pipe = json!({
        "Name": name,
        "RoleArn": ROLE,
        "Source": "arn:aws:sqs:eu-west-1:123456789012:orders",
        "Target": "arn:aws:ecs:eu-west-1:123456789012:cluster/jobs",
        "TargetParameters": {"EcsTaskParameters": {"TaskDefinitionArn": task_definition}},
    });
    aws(simulator, "pipes create-pipe", &pipe);

    let container = json!({
        "image": "job:1", "vcpus": 1, "memory": 64,
        "secrets": [{"name": "DB", "valueFrom": parameter}],
    });
    let job =
        json!({"jobDefinitionName": name, "type": "container", "containerProperties": container});
    aws(simulator, "batch register-job-definition", &job);

    let project = json!({
        "name": name,
        "serviceRole": ROLE,
        "source": {"type": "S3", "location": "bucket/source.zip"},
        "artifacts": {"type": "NO_ARTIFACTS"},
        "environment": {
            "type": "LINUX_CONTAINER", "image": "build:1", "computeType": "BUILD_GENERAL1_SMALL",
            "environmentVariables": [{"name": "DB", "type": "PARAMETER_STORE", "value": parameter}],
        },
    });
    aws(simulator, "codebuild create-project", &project);

    let function = json!({
        "FunctionName": name,
        "Role": ROLE,
        "PackageType": "Image",
        "Code": {"ImageUri": "123456789012.dkr.ecr.eu-west-1.amazonaws.com/resize:1"},
        "Environment": {"Variables": {"DB": parameter}},
    });
    aws(simulator, "lambda create-function", &function);
}

/// Returns the kinds of the readers in a JSON list.
fn kinds(readers: &Value) -> Vec<&str> {
    readers.as_array().unwrap().iter().map(|reader| reader["kind"].as_str().unwrap()).collect()
}

#[test]
fn the_readers_outside_ecs_are_found_in_moto_and_each_blocks_a_deletion() {
    create_service("found", 0);
    let simulator = Simulator::start("--empty");
    let statement = json!({
        "Effect": "Allow",
        "Principal": {"Service": "lambda.amazonaws.com"},
        "Action": "sts:AssumeRole",
    });
    let policy = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    aws(
        &simulator,
        "iam create-role",
        &json!({"RoleName": "readers", "AssumeRolePolicyDocument": policy}),
    );
    create_readers(&simulator, "of-old", "/found/old/db");
    let proxy = start_proxy_without_daemons();
    let changeover =
        |exit, args: &str| assert_exit(exit, &mut changeover_at(&proxy, &simulator, args));
    let blocking = ["pipe", "state-machine", "batch-job-definition", "codebuild-project"];

    let rotation = "--service found/found --rename /found/old/=/found/new/ --override steady";
    let plan = changeover(0, &format!("plan {rotation}"));
    let of_old = &plan["other_readers"]["parameters"][0];
    assert_eq!(kinds(&of_old["readers"]), blocking);
    assert_eq!(kinds(&of_old["hints"]), ["lambda-function"]);

    changeover(0, &format!("run {rotation} --yes --until create"));
    create_readers(&simulator, "of-new", "/found/new/db");
    let ignore = |kind: &str| match kind {
        "batch-job-definition" => "--ignore-reader of-new:1 ".to_owned(),
        _ => format!("--ignore-reader {kind}:of-new "),
    };
    for remaining in blocking {
        let others: String =
            blocking.into_iter().filter(|it| *it != remaining).map(ignore).collect();
        let status = changeover(6, &format!("rollback --yes --no-ignore-readers {others}"));
        assert_eq!(kinds(&status["readers"]["parameters"][0]["readers"]), [remaining]);
        assert!(!get_parameter("/found/new/db").is_null());
    }
    let status = changeover(0, &format!("rollback --yes {}", blocking.map(ignore).concat()));
    assert_eq!(kinds(&status["readers"]["parameters"][0]["hints"]), ["lambda-function"]);
    assert_eq!(get_parameter("/found/new/db"), Value::Null);
}
