//! Tests the search for readers, and the deletion check that depends on it.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::reader_sources as other;
use super::world::{RENAME, World};
use crate::sim::{Account, IncidentCounters};

pub const CLUSTER_ARN: &str = "arn:aws:ecs:eu-west-1:123456789012:cluster/prod";

/// Returns the ARN of the parameter `name`.
fn parameter_arn(name: &str) -> String {
    format!("arn:aws:ssm:eu-west-1:123456789012:parameter{name}")
}

/// Returns a container definition with one secret, whose `valueFrom` is `reference`.
pub fn container_using(reference: &str) -> Value {
    json!({"name": "job", "image": "job:1", "secrets": [{"name": "X", "valueFrom": reference}]})
}

/// Makes an AWS call that must succeed, and returns the response.
fn call(account: &mut Account, operation: &str, input: Value) -> Value {
    account.call(operation, &input).unwrap()
}

/// Registers the next revision of `family`, with one container.
pub fn register_one_container(account: &mut Account, family: &str, container: Value) {
    let input =
        json!({"family": family, "executionRoleArn": "run", "containerDefinitions": [container]});
    call(account, "RegisterTaskDefinition", input);
}

/// Creates the schedule `nightly`, which runs `task_definition` in the cluster `prod`.
pub fn create_nightly_schedule(account: &mut Account, task_definition: &str) {
    let input = json!({
        "Name": "nightly",
        "ScheduleExpression": "rate(1 day)",
        "FlexibleTimeWindow": {"Mode": "OFF"},
        "Target": {
            "Arn": CLUSTER_ARN,
            "RoleArn": "arn:aws:iam::123456789012:role/cron",
            "EcsParameters": {"TaskDefinitionArn": task_definition},
        },
    });
    call(account, "CreateSchedule", input);
}

/// Registers `job:1`, which uses `reference`, and `job:2`, which does not. The family is therefore
/// a reader only if something runs `job:1`.
pub fn register_outdated_job(account: &mut Account, reference: &str) {
    register_one_container(account, "job", container_using(reference));
    register_one_container(account, "job", json!({"name": "job"}));
}

/// Creates the service `batch/jobs` on a revision that uses `reference`. `overrides` is merged into
/// the `CreateService` request.
fn add_service(account: &mut Account, reference: &str, overrides: Value) {
    register_outdated_job(account, reference);
    call(account, "CreateCluster", json!({"clusterName": "batch"}));
    let mut input = json!({
        "cluster": "batch",
        "serviceName": "jobs",
        "taskDefinition": "job:1",
        "desiredCount": 0,
    });
    crate::sim::merge(&mut input, &overrides);
    call(account, "CreateService", input);
}

/// Adds a service whose revision uses the parameter `name`, and is INACTIVE.
fn add_service_on_inactive_revision(account: &mut Account, name: &str) {
    add_service(account, name, json!({}));
    call(account, "DeregisterTaskDefinition", json!({"taskDefinition": "job:1"}));
}

/// Adds a service that uses the parameter `name` only in its Service Connect log configuration.
fn add_service_connect_service(account: &mut Account, name: &str) {
    let logging =
        json!({"logDriver": "splunk", "secretOptions": [{"name": "t", "valueFrom": name}]});
    let overrides = json!({
        "taskDefinition": "job:2",
        "serviceConnectConfiguration": {"logConfiguration": logging},
    });
    add_service(account, name, overrides);
}

/// Adds a service that uses the parameter `name` only in its Express Mode container.
fn add_express_mode_service(account: &mut Account, name: &str) {
    let overrides = json!({
        "taskDefinition": "job:2",
        "resourceManagementType": "ECS",
        "primaryContainer": container_using(name),
    });
    add_service(account, name, overrides);
}

/// Adds a service in us-east-1 that uses the parameter `name` by its ARN.
fn add_service_in_another_region(account: &mut Account, name: &str) {
    add_service(account.in_region("us-east-1"), &parameter_arn(name), json!({}));
}

/// Adds a daemon that uses the parameter `name`.
fn add_daemon(account: &mut Account, name: &str) {
    let definition = json!({"family": "agent", "containerDefinitions": [container_using(name)]});
    let registered = call(account, "RegisterDaemonTaskDefinition", definition);
    let daemon = json!({
        "clusterArn": CLUSTER_ARN,
        "daemonName": "agent",
        "daemonTaskDefinitionArn": registered["daemonTaskDefinitionArn"],
    });
    call(account, "CreateDaemon", daemon);
}

/// Starts a standalone task that uses the parameter `name`.
fn add_standalone_task(account: &mut Account, name: &str) {
    register_outdated_job(account, name);
    call(account, "RunTask", json!({"cluster": "prod", "taskDefinition": "job:1"}));
}

/// Adds a rule on a custom event bus, whose task uses the parameter `name`.
fn add_rule(account: &mut Account, name: &str) {
    register_outdated_job(account, name);
    call(account, "CreateEventBus", json!({"Name": "jobs"}));
    call(account, "PutRule", json!({"EventBusName": "jobs", "Name": "hourly"}));
    let target =
        json!({"Id": "1", "Arn": CLUSTER_ARN, "EcsParameters": {"TaskDefinitionArn": "job:1"}});
    let input = json!({"EventBusName": "jobs", "Rule": "hourly", "Targets": [target]});
    call(account, "PutTargets", input);
}

/// Adds the schedule `nightly`, whose task uses the parameter `name`.
fn add_schedule(account: &mut Account, name: &str) {
    register_outdated_job(account, name);
    create_nightly_schedule(account, "job:1");
}

/// Adds the disabled schedule `ops/any`. It has a universal target, which calls `RunTask` for a
/// task that uses the parameter `name`.
fn add_universal_target_schedule(account: &mut Account, name: &str) {
    register_outdated_job(account, name);
    let input = json!({
        "GroupName": "ops",
        "Name": "any",
        "State": "DISABLED",
        "ScheduleExpression": "rate(1 day)",
        "Target": {
            "Arn": "arn:aws:scheduler:::aws-sdk:ecs:runTask",
            "RoleArn": "r",
            "Input": json!({"Cluster": "prod", "TaskDefinition": "job:1"}).to_string(),
        },
    });
    call(account, "CreateSchedule", input);
}

/// Shares the parameter `name` with another account.
fn add_resource_share(account: &mut Account, name: &str) {
    let arn = parameter_arn(name);
    let policy = json!({"Statement": [{"Principal": {"AWS": ["210987654321"]}, "Resource": arn}]});
    call(account, "PutResourcePolicy", json!({"ResourceArn": arn, "Policy": policy.to_string()}));
}

/// Adds a reader of the given parameter to the account.
type AddReader = fn(&mut Account, &str);

/// Every kind of reader: its label in messages, and the function that adds one.
const READER_KINDS: &[(&str, AddReader)] = &[
    ("batch/jobs (job:1)", |account, name| add_service(account, name, json!({}))),
    ("batch/jobs (job:1)", |account, name| {
        let versioned_arn = format!("{}:1", parameter_arn(name));
        add_service(account, &versioned_arn, json!({}));
    }),
    ("batch/jobs (job:1)", |account, name| {
        add_service(account, name, json!({"deploymentController": {"type": "EXTERNAL"}}));
    }),
    ("batch/jobs (job:1)", add_service_on_inactive_revision),
    ("batch/jobs (Service Connect)", add_service_connect_service),
    ("batch/jobs (Express Mode)", add_express_mode_service),
    ("daemon prod/agent (agent:1)", add_daemon),
    ("task prod/", add_standalone_task),
    ("rule jobs/hourly (job:1)", add_rule),
    ("schedule nightly (job:1)", add_schedule),
    ("schedule ops/any (job:1)", add_universal_target_schedule),
    ("task definition job (job:1)", |account, name| {
        register_one_container(account, "job", container_using(name));
    }),
    ("a resource share with 210987654321", add_resource_share),
    ("batch/jobs (job:1) in us-east-1", add_service_in_another_region),
    ("state machine etl (job:1)", |account, name| {
        register_outdated_job(account, name);
        other::add_state_machine_running(account, "job:1");
    }),
    ("state machine etl", other::add_state_machine_reading),
    ("pipe orders (job:1)", |account, name| {
        register_outdated_job(account, name);
        other::add_pipe(account, "job:1");
    }),
    ("Batch job definition report:1", other::add_job_definition),
    ("CodeBuild project deploy", other::add_project),
    ("role/billing (a recent read in CloudTrail)", |account, name| {
        other::add_read(account, name, "billing", 305.0);
    }),
];

/// Returns the small account with `/old/db` in the advanced tier, so that it can be shared.
fn world_with_shareable_parameter() -> World {
    World::small_with(&json!({"parameters": {"/old/db": {"Tier": "Advanced"}}}), &json!({}))
}

/// Removes every reader except the service `prod/api`.
fn remove_other_readers(account: &mut Account) {
    account.services.truncate(1);
    account.other_workloads = Default::default();
    account.other_regions = Default::default();
    account.resources.trail = Default::default();
    account.resources.revisions.retain(|_, revision| revision.family == "api");
    for parameter in account.resources.parameters.values_mut() {
        parameter.resource_policies.clear();
    }
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_reader_blocks_the_deletion() {
    for (label, add_reader) in READER_KINDS {
        let world = world_with_shareable_parameter();
        world.account(|account| add_reader(account, "/old/db"));
        sleep(Duration::from_secs(1)).await;
        let output = world.run(&format!("{RENAME} --delete-old --search-region us-east-1")).await;
        output
            .exits(3)
            .says(&format!("/old/db will not be deleted in step 5: still used by {label}"))
            .says(&format!("/old/db: still used by {label}"));
        assert_eq!(
            world.parameter_names(),
            ["/new/db", "/new/key", "/new/url", "/old/db"],
            "{label}"
        );
        let status = world.status().await;
        assert_eq!(status["state"], "awaiting-deletion");
        let readers = status["readers"]["parameters"][0]["readers"].as_array().unwrap();
        assert_eq!(readers.len(), 1, "{label}");

        world.account(remove_other_readers);
        world.run("resume --yes --delete-old").await.exits(0);
        assert_eq!(world.value("/old/db"), None, "{label}");
        assert_eq!(world.incidents(), IncidentCounters::default(), "{label}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_reader_stops_a_rollback_from_deleting_a_new_secret() {
    for (label, add_reader) in READER_KINDS {
        let world = world_with_shareable_parameter();
        let before = world.snapshot();
        world.run(RENAME).await.exits(0);
        world.skip(Duration::from_mins(10)).await;
        world.account(|account| add_reader(account, "/new/db"));
        let output = world.run("rollback --yes --search-region us-east-1").await;
        output.exits(6).says(&format!("/new/db: still used by {label}"));
        assert_eq!(
            world.parameter_names(),
            ["/new/db", "/old/db", "/old/key", "/old/url"],
            "{label}"
        );

        world.account(remove_other_readers);
        world.run("resume --yes").await.exits(0);
        assert_eq!(world.snapshot(), before, "{label}");
        assert_eq!(world.incidents(), IncidentCounters::default(), "{label}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_cannot_start_a_task_with_the_secret_is_not_a_reader() {
    let world = world_with_shareable_parameter();
    world.account(|account| {
        // A task that has stopped.
        register_outdated_job(account, "/old/db");
        let task = call(account, "RunTask", json!({"cluster": "prod", "taskDefinition": "job:1"}));
        call(account, "StopTask", json!({"cluster": "prod", "task": task["tasks"][0]["taskArn"]}));
        // A deregistered revision that nothing runs.
        register_one_container(account, "retired", container_using("/old/db"));
        call(account, "DeregisterTaskDefinition", json!({"taskDefinition": "retired:1"}));
        // A reference that only starts with the same name.
        register_one_container(account, "longer", container_using("/old/db_read"));
        // The name in a command line, which is only a hint.
        register_one_container(
            account,
            "hinting",
            json!({"name": "job", "command": ["--from", "/old/db"]}),
        );
        // The same name in another region, where it means another parameter.
        add_service(account.in_region("us-east-1"), "/old/db", json!({}));
    });
    sleep(Duration::from_secs(1)).await;
    world.run(&format!("{RENAME} --delete-old --search-region us-east-1")).await.exits(0);
    assert_eq!(world.status().await["readers"]["parameters"][0]["hints"][0]["name"], "hinting");
}

#[tokio::test(start_paused = true)]
async fn a_schedule_that_runs_the_latest_revision_blocks_neither_deletion_nor_rollback() {
    let world = world_with_shareable_parameter();
    let family_arn = "arn:aws:ecs:eu-west-1:123456789012:task-definition/api";
    world.account(|account| create_nightly_schedule(account, family_arn));
    let before = world.snapshot();
    let output = world
        .run(&format!("{RENAME} --delete-old"))
        .await
        .exits(0)
        .says("schedule nightly (latest: api:1) always runs the latest revision");
    assert!(!output.combined().contains("will not be deleted"));
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
    assert_eq!(world.incidents(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_a_schedule_is_pinned_to_is_not_deregistered() {
    let world = world_with_shareable_parameter();
    world.run(RENAME).await.exits(0);
    world.account(|account| create_nightly_schedule(account, "api:2"));
    world.run("rollback --yes").await.exits(6).says("still used by schedule nightly (api:2)");
    assert!(world.snapshot().active_revisions.contains("api:2"));
    assert_eq!(world.parameter_names().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_failed_search_of_ecs_blocks_every_deletion() {
    for action in ["ecs:ListClusters", "ecs:ListServices", "ecs:ListDaemons"] {
        let world = world_with_shareable_parameter();
        world.deny(action);
        let cause = format!("the search for readers failed: access was denied for {action}");
        if action != "ecs:ListDaemons" {
            world.run(RENAME).await.exits(3).says(&cause);
        }
        let overridden = format!("{RENAME} --delete-old --override operator");
        world.run(&overridden).await.exits(3).says("nothing is deleted");
        world.run("rollback --yes").await.exits(6);
        assert_eq!(world.parameter_names().len(), 6);
    }
}

#[tokio::test(start_paused = true)]
async fn task_definition_families_are_found_without_the_permission_to_list_them() {
    let world = world_with_shareable_parameter();
    world.deny("ecs:ListTaskDefinitionFamilies");
    world.account(|account| register_one_container(account, "job", container_using("/old/db")));
    sleep(Duration::from_secs(1)).await;
    world.run("readers /old/db").await.exits(0).says("task definition job");
}

#[tokio::test(start_paused = true)]
async fn a_denied_search_outside_ecs_is_reported_and_blocks_only_in_strict_mode() {
    for (action, json_name, label) in [
        ("events:ListRuleNamesByTarget", "rules", "EventBridge rules"),
        ("scheduler:ListSchedules", "schedules", "schedules"),
        ("ssm:GetResourcePolicies", "shares", "resource shares"),
        ("pipes:ListPipes", "pipes", "pipes"),
        ("states:ListStateMachines", "state-machines", "state machines"),
        ("batch:DescribeJobDefinitions", "batch-job-definitions", "Batch job definitions"),
        ("codebuild:ListProjects", "codebuild-projects", "CodeBuild projects"),
        ("lambda:ListFunctions", "lambda-functions", "Lambda functions"),
        ("cloudtrail:LookupEvents", "cloudtrail", "CloudTrail events"),
    ] {
        let world = world_with_shareable_parameter();
        let warning = format!("Could not be searched: {label} (denied {action})");
        let cause = format!("could not be searched: {label} (denied {action})");
        world.deny(action);
        let strict = format!("{RENAME} --delete-old --strict");
        world.run(&strict).await.exits(3).says(&warning).says(&cause);
        world.run("resume --yes --delete-old").await.exits(3);
        world.run("rollback --yes").await.exits(6).says(&cause);
        assert_eq!(world.parameter_names().len(), 6);

        world.run("resume --forward --yes --delete-old --no-strict").await.exits(0).says(&warning);
        let status = world.status().await;
        assert_eq!(status["readers"]["coverage"]["not_checked"][0]["place"], json_name);
    }
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_does_not_support_daemons_is_reported_and_does_not_block() {
    let world = world_with_shareable_parameter();
    world.injector.state().fake_response = Some(Box::new(|call| {
        (call.operation == "ListDaemons")
            .then(|| (400, json!({"__type": "UnknownOperationException"})))
    }));
    let output = world.run(&format!("{RENAME} --delete-old")).await;
    output.exits(0).says("daemons (ecs:ListDaemons is not supported here)");
}

#[tokio::test(start_paused = true)]
async fn the_readers_command_accepts_names_arns_and_paths_and_writes_nothing() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"BARE": "bare"}}));
    world.account(|account| {
        add_schedule(account, "/old/db");
        let loader = json!({"name": "job", "environment": [{"name": "FROM", "value": "/old/"}]});
        register_one_container(account, "loader", loader);
    });
    world.deny("events:ListEventBuses");
    sleep(Duration::from_secs(1)).await;
    let command = format!("readers /bare {}:live /old/url /gone", parameter_arn("/old/db"));
    let json = world.run("readers /old/db --json").await.exits(0).json();
    insta::assert_snapshot!(format!("{}\n{json:#}", world.run(&command).await.transcript()));

    let by_path = world.run("readers /old/ --json").await.json();
    assert_eq!(by_path["parameters"].as_array().unwrap().len(), 3);
    world.run("readers /nowhere/").await.exits(2).says("no secrets under /nowhere/");
    let other_region = "sweep --yes arn:aws:ssm:us-east-1:123456789012:parameter/x";
    world.run(other_region).await.exits(2).says("another region");
    assert_eq!(world.injector.state().writes.len(), 0);
    assert!(world.inputs("GetParameters").is_empty(), "no value is read");
}

/// The clock is virtual, so this checks the schedule of calls, not the speed of the machine.
#[tokio::test(start_paused = true)]
async fn the_search_describes_each_revision_once_and_runs_close_to_the_rate_limit() {
    let services: Vec<_> = (0..300)
        .map(|number| json!({"cluster": format!("c{}", number % 3), "name": format!("s{number}")}))
        .collect();
    let world = World::small_with(&json!({"services": services}), &json!({}));
    world.injector.state().latency = Duration::from_millis(50);
    let start = Instant::now();
    world.run("readers /old/db").await.exits(0).says("301 services");

    // ECS allows a burst of 50 of these calls, and then 20 a second.
    let minimum_seconds = f64::from(301 + 4 - 50) / 20.0;
    assert!(start.elapsed().as_secs_f64() < 1.2 * minimum_seconds, "{:?}", start.elapsed());
    assert_eq!(world.inputs("DescribeTaskDefinition").len(), 301);
    assert_eq!(world.account(|account| account.resources.counters.throttled), 0);
}

#[tokio::test(start_paused = true)]
async fn an_incomplete_search_still_counts_readable_and_previously_found_readers() {
    let world = world_with_shareable_parameter();
    world.account(|account| add_universal_target_schedule(account, "/old/key"));
    world.account(|account| create_nightly_schedule(account, "api:1"));
    world.deny("scheduler:GetSchedule on any");
    world
        .run(&format!("{RENAME} --delete-old"))
        .await
        .exits(3)
        .says("Could not be searched: schedules");
    world.deny("scheduler:ListSchedules");
    world.run("resume --yes --delete-old").await.exits(3).says("still used by schedule nightly");
    assert_eq!(world.parameter_names().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_ecs_fails_to_describe_is_not_assumed_to_be_deleted() {
    let world = world_with_shareable_parameter();
    world.account(|account| add_schedule(account, "/old/db"));
    world.run(RENAME).await.exits(0);
    std::fs::remove_dir_all(world.folder.path().join("cache")).unwrap();
    world.injector.state().fake_response = Some(Box::new(|call| {
        (call.input["taskDefinition"] == "job:1")
            .then(|| (400, json!({"__type": "ClientException"})))
    }));
    let output = world.run("resume --yes --delete-old").await;
    output.exits(3).says("ECS cannot describe task definition job:1");

    world.account(|account| {
        account.resources.revisions.retain(|_, revision| revision.family == "api");
    });
    world.run("resume --yes --delete-old").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn an_undeployed_revision_and_a_reader_in_a_previously_searched_region_block_the_deletion() {
    let world = world_with_shareable_parameter();
    world.run(&format!("{RENAME} --search-region us-east-1")).await.exits(0);
    world.account(|account| register_one_container(account, "api", container_using("/old/db")));
    world.account(|account| add_service_in_another_region(account, "/old/key"));
    sleep(Duration::from_secs(1)).await;
    let output = world.run("resume --yes --delete-old --search-region eu-north-1").await;
    output
        .exits(3)
        .says("/old/db: still used by undeployed task definition api (latest: api:3)")
        .says("/old/key: still used by batch/jobs (job:1) in us-east-1");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_keeps_the_value_if_the_old_secret_is_deleted_at_the_last_moment() {
    let world = world_with_shareable_parameter();
    world.run(RENAME).await.exits(0);
    let value = world.value("/old/key");
    world.on_call("ListClusters", 2, |account| {
        call(account, "DeleteParameter", json!({"Name": "/old/key"}));
    });
    world.injector.state().latency = Duration::from_millis(400);
    let output = world.run("rollback --yes").await;
    output.exits(6).says("/new/key: it, or the copy of its value, has just changed");
    world.run("resume --yes").await.exits(0);
    assert_eq!(world.snapshot().take_trash(), [json!(value)]);
}
