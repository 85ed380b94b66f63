//! Tests the forms in which resources outside ECS use a secret. That each of them blocks a deletion
//! is tested with the other readers.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::readers::{CLUSTER_ARN, register_outdated_job};
use super::world::{RENAME, World};
use crate::domain::SearchArea;
use crate::readers::SOURCES;
use crate::sim::Account;

const SECRET: &str = "secretsmanager:orders/db";
const RUN_TASK: &str = "arn:aws:states:::ecs:runTask.sync";
const GET_PARAMETER: &str = "arn:aws:states:::aws-sdk:ssm:getParameter";

fn add_state_machine(account: &mut Account, state: Value) {
    let definition = json!({"StartAt": "Work", "States": {"Work": state}}).to_string();
    account.call("CreateStateMachine", &json!({"name": "etl", "definition": definition})).unwrap();
}

/// Creates the state machine `etl`, which runs `task_definition`.
pub fn add_state_machine_running(account: &mut Account, task_definition: &str) {
    let parameters = json!({"TaskDefinition": task_definition});
    add_state_machine(account, json!({"Resource": RUN_TASK, "Parameters": parameters}));
}

/// Creates the state machine `etl`, which reads the parameter `name`.
pub fn add_state_machine_reading(account: &mut Account, name: &str) {
    add_state_machine(account, json!({"Resource": GET_PARAMETER, "Parameters": {"Name": name}}));
}

/// Creates the pipe `orders`, which runs `task_definition`.
pub fn add_pipe(account: &mut Account, task_definition: &str) {
    let input = json!({
        "Name": "orders",
        "Source": "arn:aws:sqs:eu-west-1:123456789012:orders",
        "Target": CLUSTER_ARN,
        "TargetParameters": {"EcsTaskParameters": {"TaskDefinitionArn": task_definition}},
    });
    account.call("CreatePipe", &input).unwrap();
}

/// Registers a revision of the Batch job definition `report`, whose `valueFrom` is `reference`.
pub fn add_job_definition(account: &mut Account, reference: &str) {
    let container = json!({"secrets": [{"name": "X", "valueFrom": reference}]});
    let input = json!({"jobDefinitionName": "report", "containerProperties": container});
    account.call("RegisterJobDefinition", &input).unwrap();
}

/// Returns the input that creates the CodeBuild project `deploy`.
fn project(settings: Value) -> Value {
    let environment = json!({
        "type": "LINUX_CONTAINER",
        "image": "build:1",
        "computeType": "BUILD_GENERAL1_SMALL",
    });
    let mut input = json!({"name": "deploy", "environment": environment});
    crate::sim::merge(&mut input, &settings);
    input
}

fn project_with_variable(kind: &str, value: &str) -> Value {
    let variable = json!({"name": "X", "type": kind, "value": value});
    project(json!({"environment": {"environmentVariables": [variable]}}))
}

fn project_with_build_spec(text: &str) -> Value {
    project(json!({"source": {"type": "NO_SOURCE", "buildspec": text}}))
}

/// Creates the CodeBuild project `deploy`, with a variable from the parameter `name`.
pub fn add_project(account: &mut Account, name: &str) {
    account.call("CreateProject", &project_with_variable("PARAMETER_STORE", name)).unwrap();
}

/// Creates the Lambda function `name`, whose environment has `value`.
pub fn add_function(account: &mut Account, name: &str, value: &str) {
    let input = json!({"FunctionName": name, "Environment": {"Variables": {"FROM": value}}});
    account.call("CreateFunction", &input).unwrap();
}

/// Adds to CloudTrail that a program with `role` has read the parameter `name`.
pub fn add_read(account: &mut Account, name: &str, role: &str, seconds_ago: f64) {
    let caller = format!("arn:aws:sts::123456789012:assumed-role/{role}/session");
    let input = json!({"Name": name, "Caller": caller, "SecondsAgo": seconds_ago});
    account.call("RecordRead", &input).unwrap();
}

/// What a search makes of a resource.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Found {
    Reader,
    PossibleReader,
    NotChecked,
    Nothing,
}

/// Lets `add` change an account in which `job:1` uses `/lone/key`, and searches for `name`.
async fn search(name: &str, add: impl FnOnce(&mut Account)) -> Found {
    let world = World::small();
    world.account(|account| {
        register_outdated_job(account, "/lone/key");
        add(account);
    });
    sleep(Duration::from_secs(1)).await;
    let result = world.run(&format!("readers {name} --json")).await.exits(0).json();
    let coverage = &result["coverage"];
    let lists = [
        (&result["parameters"][0]["readers"], Found::Reader),
        (&result["parameters"][0]["hints"], Found::PossibleReader),
        (&coverage["unrecognized"], Found::NotChecked),
        (&coverage["not_checked"], Found::NotChecked),
    ];
    lists.into_iter().find(|(list, _)| **list != json!([])).map_or(Found::Nothing, |(_, it)| it)
}

#[tokio::test(start_paused = true)]
async fn a_state_machine_is_read_in_both_query_languages_and_at_any_depth() {
    let sdk = |api: &str, arguments: Value| {
        json!({
            "Resource": format!("arn:aws:states:::aws-sdk:{api}"),
            "Arguments": arguments,
        })
    };
    let run = |parameters: Value| json!({"Resource": RUN_TASK, "Parameters": parameters});
    let with_overrides = |container: Value| {
        run(json!({"TaskDefinition": "job", "Overrides": {"ContainerOverrides": [container]}}))
    };
    let parameter = json!({"Name": "KEY", "Type": "PARAMETER_STORE", "Value": "/lone/key"});
    let job_arn = "arn:aws:ecs:eu-west-1:123456789012:task-definition/job:1";
    let run_job = run(json!({"TaskDefinition": job_arn}));
    let nested =
        json!({"Branches": [{"States": {"Map": {"ItemProcessor": {"States": {"Run": run_job}}}}}]});
    for (name, state, expected) in [
        ("/lone/key", nested, Found::Reader),
        ("/lone/key", sdk("ecs:runTask", json!({"TaskDefinition": "job:1"})), Found::Reader),
        ("/lone/key", json!({"Type": "Pass", "Result": {"job": job_arn}}), Found::Reader),
        ("/lone/key", run(json!({"TaskDefinition": "job"})), Found::Nothing),
        ("/lone/key", run(json!({"TaskDefinition": "gone:3"})), Found::Nothing),
        ("/lone/key", run(json!({"TaskDefinition.$": "$.job"})), Found::NotChecked),
        (
            "/lone/key",
            sdk("ecs:runTask", json!({"TaskDefinition": "{% $job %}"})),
            Found::NotChecked,
        ),
        (
            "/lone/key",
            run(json!({"TaskDefinition": job_arn.replace("1234", "9999")})),
            Found::NotChecked,
        ),
        (
            "/lone/key",
            sdk("ssm:getParameters", json!({"Names": ["/a", "/lone/key:2"]})),
            Found::Reader,
        ),
        ("/lone/key", sdk("ssm:getParameter", json!("{% $states.input %}")), Found::NotChecked),
        ("/lone/key", sdk("ssm:getParametersByPath", json!({"Path": "/"})), Found::PossibleReader),
        (
            "/lone/key",
            json!({"Parameters": {"Payload": {"key": "/lone/key"}}}),
            Found::PossibleReader,
        ),
        (
            "/lone/key",
            with_overrides(json!({"Command": ["chamber", "exec", "lone", "--", "run"]})),
            Found::PossibleReader,
        ),
        (
            "/lone/key",
            with_overrides(json!({"Environment": [{"Name": "CHAMBER_SERVICE", "Value": "lone"}]})),
            Found::PossibleReader,
        ),
        (
            "/lone/key",
            sdk("codebuild:startBuild", json!({"EnvironmentVariablesOverride": [parameter]})),
            Found::Reader,
        ),
        ("/lone/key", json!({"Comment": "Once used /lone/key"}), Found::Nothing),
        (
            SECRET,
            sdk("secretsmanager:getSecretValue", json!({"SecretId": "orders/db"})),
            Found::Reader,
        ),
    ] {
        let found = search(name, |account| add_state_machine(account, state.clone())).await;
        assert_eq!(found, expected, "{state}");
    }
}

#[tokio::test(start_paused = true)]
async fn every_place_that_a_job_a_project_a_pipe_or_a_function_has_for_a_secret_is_searched() {
    const JOB: &str = "RegisterJobDefinition";
    const PROJECT: &str = "CreateProject";
    let secret_arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:orders/db-a1b2c3";
    let container = json!({"secrets": [{"name": "X", "valueFrom": "/lone/key"}]});
    let job =
        |field: &str, properties: Value| json!({"jobDefinitionName": "report", field: properties});
    let registry = json!({"credential": secret_arn, "credentialProvider": "SECRETS_MANAGER"});
    let kafka_pipe = json!({
        "Name": "orders",
        "Source": "smk://broker:9092",
        "SourceParameters": {"SelfManagedKafkaParameters": {
            "TopicName": "orders",
            "Credentials": {"BasicAuth": secret_arn},
        }},
        "Target": "arn:aws:sqs:eu-west-1:123456789012:orders",
    });
    let encrypted =
        json!({"FunctionName": "f", "Environment": {"Error": {"ErrorCode": "AccessDenied"}}});
    for (name, operation, input, expected) in [
        (
            "/lone/key",
            JOB,
            job("nodeProperties", json!({"nodeRangeProperties": [{"container": container}]})),
            Found::Reader,
        ),
        (
            "/lone/key",
            JOB,
            job("ecsProperties", json!({"taskProperties": [{"containers": [container]}]})),
            Found::Reader,
        ),
        (
            SECRET,
            JOB,
            job(
                "containerProperties",
                json!({"repositoryCredentials": {"credentialsParameter": secret_arn}}),
            ),
            Found::Reader,
        ),
        (
            "/lone/key",
            JOB,
            job("containerProperties", json!({"command": ["chamber", "exec", "lone", "--"]})),
            Found::PossibleReader,
        ),
        (
            SECRET,
            PROJECT,
            project_with_variable("SECRETS_MANAGER", "orders/db:password"),
            Found::Reader,
        ),
        (
            "/lone/key",
            PROJECT,
            project_with_variable("PLAINTEXT", "/lone/key"),
            Found::PossibleReader,
        ),
        (
            SECRET,
            PROJECT,
            project(json!({"environment": {"registryCredential": registry}})),
            Found::Reader,
        ),
        (
            "/lone/key",
            PROJECT,
            project_with_build_spec(
                "\u{feff}version: 0.2\r\nenv:\r\n\r\n  parameter-store:\r\n   X: /lone/key # a\r\n",
            ),
            Found::Reader,
        ),
        (
            "/lone/key",
            PROJECT,
            project_with_build_spec("env:\r  parameter-store:\r    X: /lone/key"),
            Found::Reader,
        ),
        (
            SECRET,
            PROJECT,
            project_with_build_spec(r#"{"env": {"secrets-manager": {"X": "orders/db:user"}}}"#),
            Found::Reader,
        ),
        (
            "/lone/key",
            PROJECT,
            project_with_build_spec("env:\nphases:\n  - aws ssm get-parameter --name /lone/key"),
            Found::PossibleReader,
        ),
        (
            "/lone/key",
            PROJECT,
            project_with_build_spec(&format!("env:\n  {}", "[".repeat(10_000))),
            Found::NotChecked,
        ),
        ("/lone/key", PROJECT, project_with_build_spec("ci/buildspec.yml"), Found::Nothing),
        (SECRET, "CreatePipe", kafka_pipe, Found::Reader),
        ("/lone/key", "CreateFunction", encrypted, Found::NotChecked),
    ] {
        let found = search(name, |account| _ = account.call(operation, &input).unwrap()).await;
        assert_eq!(found, expected, "{input}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_revision_of_a_job_definition_is_a_reader_until_it_is_deregistered() {
    let add_two = |account: &mut Account| {
        add_job_definition(account, "/lone/key");
        add_job_definition(account, "/other");
    };
    assert_eq!(search("/lone/key", add_two).await, Found::Reader);
    let deregister = |account: &mut Account| {
        add_two(account);
        account.call("DeregisterJobDefinition", &json!({"jobDefinition": "report:1"})).unwrap();
    };
    assert_eq!(search("/lone/key", deregister).await, Found::Nothing);
}

#[tokio::test(start_paused = true)]
async fn a_reader_on_the_last_page_is_found() {
    let add_many = |account: &mut Account| {
        for number in 0..120 {
            add_function(account, &format!("a{number}"), "/other");
        }
        add_function(account, "z", "/lone/key");
    };
    assert_eq!(search("/lone/key", add_many).await, Found::PossibleReader);
    let add_many = |account: &mut Account| {
        for number in 0..120 {
            account.call("CreateProject", &project(json!({"name": format!("a{number}")}))).unwrap();
        }
        add_project(account, "/lone/key");
    };
    assert_eq!(search("/lone/key", add_many).await, Found::Reader);
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_a_state_machine_is_pinned_to_is_not_deregistered() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.account(|account| add_state_machine_running(account, "api:2"));
    world.run("rollback --yes").await.exits(6).says("still used by state machine etl (api:2)");
    assert!(world.snapshot().active_revisions.contains("api:2"));
}

#[test]
fn each_area_has_one_source_and_an_unattended_run_accepts_the_optional_ones() {
    let areas: BTreeSet<_> = SOURCES.iter().map(|source| source.area()).collect();
    assert_eq!(areas.len(), SOURCES.len());
    for source in SOURCES.iter().filter(|source| !source.is_required()) {
        assert!(SearchArea::OPTIONAL.contains(&source.area()), "{:?}", source.area());
    }
}
