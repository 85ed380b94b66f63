//! The search for readers, and the gate that it is.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::{RENAME, World};
use crate::sim::{Account, IncidentCounters};

const CLUSTER: &str = "arn:aws:ecs:eu-west-1:123456789012:cluster/prod";

fn arn(name: &str) -> String {
    format!("arn:aws:ssm:eu-west-1:123456789012:parameter{name}")
}

fn container(reference: &str) -> Value {
    json!({"name": "job", "image": "job:1", "secrets": [{"name": "X", "valueFrom": reference}]})
}

fn call(account: &mut Account, operation: &str, input: Value) -> Value {
    account.call(operation, &input).unwrap()
}

pub fn register(account: &mut Account, family: &str, container: Value) {
    let input =
        json!({"family": family, "executionRoleArn": "run", "containerDefinitions": [container]});
    call(account, "RegisterTaskDefinition", input);
}

/// `job:1` names it and `job:2` does not, so the family by itself is no reader.
fn superseded(account: &mut Account, reference: &str) {
    register(account, "job", container(reference));
    register(account, "job", json!({"name": "job"}));
}

fn service(account: &mut Account, reference: &str, input: Value) {
    superseded(account, reference);
    call(account, "CreateCluster", json!({"clusterName": "batch"}));
    let mut base = json!({"cluster": "batch", "serviceName": "jobs", "taskDefinition": "job:1", "desiredCount": 0});
    crate::sim::merge(&mut base, &input);
    call(account, "CreateService", base);
}

pub fn schedule(account: &mut Account, runs: &str) {
    let target = json!({"Arn": CLUSTER, "RoleArn": "arn:aws:iam::123456789012:role/cron", "EcsParameters": {"TaskDefinitionArn": runs}});
    let window = json!({"Mode": "OFF"});
    call(
        account,
        "CreateSchedule",
        json!({"Name": "nightly", "ScheduleExpression": "rate(1 day)", "FlexibleTimeWindow": window, "Target": target}),
    );
}

type AddReader = fn(&mut Account, &str);

/// How each is shown, and how to make one that reads a parameter.
const KINDS: &[(&str, AddReader)] = &[
    ("batch/jobs (job:1)", |account, name| service(account, name, json!({}))),
    ("batch/jobs (job:1)", |account, name| {
        service(account, &format!("{}:1", arn(name)), json!({}))
    }),
    ("batch/jobs (job:1)", |account, name| {
        service(account, name, json!({"deploymentController": {"type": "EXTERNAL"}}));
    }),
    ("batch/jobs (job:1)", |account, name| {
        service(account, name, json!({}));
        call(account, "DeregisterTaskDefinition", json!({"taskDefinition": "job:1"}));
    }),
    ("batch/jobs (Service Connect)", |account, name| {
        let logging =
            json!({"logDriver": "splunk", "secretOptions": [{"name": "t", "valueFrom": name}]});
        service(
            account,
            name,
            json!({"taskDefinition": "job:2", "serviceConnectConfiguration": {"logConfiguration": logging}}),
        );
    }),
    ("batch/jobs (Express Mode)", |account, name| {
        service(
            account,
            name,
            json!({"taskDefinition": "job:2", "resourceManagementType": "ECS", "primaryContainer": container(name)}),
        );
    }),
    ("daemon prod/agent (agent:1)", |account, name| {
        let input = json!({"family": "agent", "containerDefinitions": [container(name)]});
        let runs =
            call(account, "RegisterDaemonTaskDefinition", input)["daemonTaskDefinitionArn"].take();
        call(
            account,
            "CreateDaemon",
            json!({"clusterArn": CLUSTER, "daemonName": "agent", "daemonTaskDefinitionArn": runs}),
        );
    }),
    ("task prod/", |account, name| {
        superseded(account, name);
        call(account, "RunTask", json!({"cluster": "prod", "taskDefinition": "job:1"}));
    }),
    ("rule jobs/hourly (job:1)", |account, name| {
        superseded(account, name);
        call(account, "CreateEventBus", json!({"Name": "jobs"}));
        call(account, "PutRule", json!({"EventBusName": "jobs", "Name": "hourly"}));
        let target =
            json!({"Id": "1", "Arn": CLUSTER, "EcsParameters": {"TaskDefinitionArn": "job:1"}});
        call(
            account,
            "PutTargets",
            json!({"EventBusName": "jobs", "Rule": "hourly", "Targets": [target]}),
        );
    }),
    ("schedule nightly (job:1)", |account, name| {
        superseded(account, name);
        schedule(account, "job:1");
    }),
    ("schedule ops/any (job:1)", |account, name| {
        superseded(account, name);
        let input = json!({"Cluster": "prod", "TaskDefinition": "job:1"}).to_string();
        let target = json!({"Arn": "arn:aws:scheduler:::aws-sdk:ecs:runTask", "RoleArn": "r", "Input": input});
        call(
            account,
            "CreateSchedule",
            json!({"GroupName": "ops", "Name": "any", "State": "DISABLED", "ScheduleExpression": "rate(1 day)", "Target": target}),
        );
    }),
    ("idle family job (job:1)", |account, name| register(account, "job", container(name))),
    ("a share with 210987654321", |account, name| {
        let policy =
            json!({"Statement": [{"Principal": {"AWS": ["210987654321"]}, "Resource": arn(name)}]});
        call(
            account,
            "PutResourcePolicy",
            json!({"ResourceArn": arn(name), "Policy": policy.to_string()}),
        );
    }),
    ("batch/jobs (job:1) in us-east-1", |account, name| {
        service(account.in_region("us-east-1"), &arn(name), json!({}));
    }),
];

fn world() -> World {
    World::small_with(&json!({"parameters": {"/old/db": {"Tier": "Advanced"}}}), &json!({}))
}

fn remove_readers(account: &mut Account) {
    account.services.truncate(1);
    (account.other_workloads, account.other_regions) = Default::default();
    account.resources.revisions.retain(|_, revision| revision.family == "api");
    account
        .resources
        .parameters
        .values_mut()
        .for_each(|parameter| parameter.resource_policies.clear());
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_reader_alone_holds_the_deletion() {
    for (shown, add) in KINDS {
        let world = world();
        world.account(|account| add(account, "/old/db"));
        sleep(Duration::from_secs(1)).await;
        let ran = world.run(&format!("{RENAME} --delete-old --search-region us-east-1")).await;
        ran.exits(3)
            .says(&format!("Step 5 will hold /old/db: also named by {shown}"))
            .says(&format!("/old/db: still named by {shown}"));
        assert_eq!(world.names(), ["/new/db", "/new/key", "/new/url", "/old/db"], "{shown}");
        let status = world.status().await;
        assert_eq!(status["state"], "awaiting-deletion");
        assert_eq!(
            status["readers"]["parameters"][0]["readers"].as_array().unwrap().len(),
            1,
            "{shown}"
        );

        world.account(remove_readers);
        world.run("resume --yes --delete-old").await.exits(0);
        assert_eq!(
            (world.value("/old/db"), world.tally()),
            (None, IncidentCounters::default()),
            "{shown}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_reader_alone_holds_a_rollback() {
    for (shown, add) in KINDS {
        let world = world();
        let before = world.snapshot();
        world.run(RENAME).await.exits(0);
        world.account(|account| add(account, "/new/db"));
        let ran = world.run("rollback --yes --search-region us-east-1").await;
        ran.exits(6).says(&format!("/new/db: still named by {shown}"));
        assert_eq!(world.names(), ["/new/db", "/old/db", "/old/key", "/old/url"], "{shown}");

        world.account(remove_readers);
        world.run("resume --yes").await.exits(0);
        assert_eq!(
            (world.snapshot(), world.tally()),
            (before, IncidentCounters::default()),
            "{shown}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn what_cannot_start_a_task_with_it_is_no_reader() {
    let world = world();
    world.account(|account| {
        superseded(account, "/old/db");
        let task = call(account, "RunTask", json!({"cluster": "prod", "taskDefinition": "job:1"}));
        call(account, "StopTask", json!({"cluster": "prod", "task": task["tasks"][0]["taskArn"]}));
        register(account, "retired", container("/old/db"));
        call(account, "DeregisterTaskDefinition", json!({"taskDefinition": "retired:1"}));
        register(account, "longer", container("/old/db_read"));
        register(account, "hinting", json!({"name": "job", "command": ["--from", "/old/db"]}));
        service(account.in_region("us-east-1"), "/old/db", json!({}));
    });
    sleep(Duration::from_secs(1)).await;
    world.run(&format!("{RENAME} --delete-old --search-region us-east-1")).await.exits(0);
    assert_eq!(world.status().await["readers"]["parameters"][0]["hints"][0]["name"], "hinting");
}

#[tokio::test(start_paused = true)]
async fn a_follower_of_the_bare_family_moves_with_step_two_and_its_undo() {
    let world = world();
    world.account(|account| {
        schedule(account, "arn:aws:ecs:eu-west-1:123456789012:task-definition/api")
    });
    let before = world.snapshot();
    let ran = world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    assert!(
        !ran.says("schedule nightly (latest: api:1) follows the bare family")
            .all()
            .contains("will hold")
    );
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!((world.snapshot(), world.tally()), (before, IncidentCounters::default()));
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_a_schedule_is_pinned_to_is_not_deregistered() {
    let world = world();
    world.run(RENAME).await.exits(0);
    world.account(|account| schedule(account, "api:2"));
    world.run("rollback --yes").await.exits(6).says("still named by schedule nightly (api:2)");
    assert!(world.snapshot().active_revisions.contains("api:2") && world.names().len() == 6);
}

#[tokio::test(start_paused = true)]
async fn an_ecs_search_that_fails_holds_everything() {
    for action in ["ecs:ListClusters", "ecs:ListServices", "ecs:ListDaemons"] {
        let world = world();
        world.deny(action);
        world
            .run(RENAME)
            .await
            .exits(3)
            .says(&format!("the search for readers failed: you are denied {action}"));
        world
            .run(&format!("{RENAME} --delete-old --override operator"))
            .await
            .exits(3)
            .says("nothing is deleted");
        world.run("rollback --yes").await.exits(6);
        assert_eq!(world.names().len(), 6);
    }
}

#[tokio::test(start_paused = true)]
async fn families_are_found_without_the_permission_to_list_them() {
    let world = world();
    world.deny("ecs:ListTaskDefinitionFamilies");
    world.account(|account| register(account, "job", container("/old/db")));
    sleep(Duration::from_secs(1)).await;
    world.run("readers /old/db").await.exits(0).says("idle family job");
}

#[tokio::test(start_paused = true)]
async fn another_place_that_cannot_be_searched_is_listed_and_holds_only_if_strict() {
    for (action, place) in [
        ("events:ListRuleNamesByTarget", "rules"),
        ("scheduler:ListSchedules", "schedules"),
        ("ssm:GetResourcePolicies", "shares"),
    ] {
        let (world, gap) = (world(), format!("checked: {place} (denied {action})"));
        world.deny(action);
        world.run(&format!("{RENAME} --delete-old --strict")).await.exits(3).says(&gap);
        world.run("resume --yes --delete-old").await.exits(3);
        world.run("rollback --yes").await.exits(6).says(&gap);
        assert_eq!(world.names().len(), 6);
        world.run("resume --forward --yes --delete-old --no-strict").await.exits(0).says(&gap);
        assert_eq!(world.status().await["readers"]["coverage"]["not_checked"][0]["place"], place);
    }
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_without_daemons_is_a_gap() {
    let world = world();
    world.tap.wiring().forgery = Some(Box::new(|call| {
        (call.operation == "ListDaemons")
            .then(|| (400, json!({"__type": "UnknownOperationException"})))
    }));
    world
        .run(&format!("{RENAME} --delete-old"))
        .await
        .exits(0)
        .says("daemons (ecs:ListDaemons is not supported here)");
}

#[tokio::test(start_paused = true)]
async fn the_command_takes_every_spelling_and_writes_nothing() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"BARE": "bare"}}));
    world.account(|account| {
        superseded(account, "/old/db");
        schedule(account, "job:1");
        register(
            account,
            "loader",
            json!({"name": "job", "environment": [{"name": "FROM", "value": "/old/"}]}),
        );
    });
    world.deny("events:ListEventBuses");
    sleep(Duration::from_secs(1)).await;
    let line = format!("readers /bare {}:live /old/url /gone", arn("/old/db"));
    let json = world.run("readers /old/db --json").await.exits(0).json();
    insta::assert_snapshot!(format!("{}\n{json:#}", world.run(&line).await.transcript()));
    assert_eq!(
        world.run("readers /old/ --json").await.json()["parameters"].as_array().unwrap().len(),
        3
    );
    world.run("readers /nowhere/").await.exits(2).says("no parameter under");
    world
        .run("readers arn:aws:ssm:us-east-1:123456789012:parameter/x")
        .await
        .exits(2)
        .says("another region");
    assert_eq!(world.tap.wiring().writes.len(), 0);
    assert!(world.inputs("GetParameters").is_empty(), "no value is read");
}

/// The clock is virtual, so this checks the schedule of calls, not the speed of the machine.
#[tokio::test(start_paused = true)]
async fn the_search_describes_each_revision_once_and_keeps_the_quota_full() {
    let services =
        (0..300).map(|n| json!({"cluster": format!("c{}", n % 3), "name": format!("s{n}")}));
    let world = World::small_with(&json!({"services": Vec::from_iter(services)}), &json!({}));
    world.tap.wiring().latency = Duration::from_millis(50);
    let began = tokio::time::Instant::now();
    world.run("readers /old/db").await.exits(0).says("301 services");
    let floor = f64::from(301 + 4 - 50) / 20.0;
    assert!(began.elapsed().as_secs_f64() < 1.2 * floor, "{:?}", began.elapsed());
    assert_eq!(world.inputs("DescribeTaskDefinition").len(), 301);
    assert_eq!(world.account(|account| account.resources.counters.throttled), 0);
}

#[tokio::test(start_paused = true)]
async fn a_gap_hides_neither_what_can_be_read_nor_what_was_seen_before() {
    let world = world();
    world.account(|account| KINDS[10].1(account, "/old/key"));
    world.account(|account| schedule(account, "api:1"));
    world.deny("scheduler:GetSchedule on any");
    world.run(&format!("{RENAME} --delete-old")).await.exits(3).says("Not checked: schedules");
    world.deny("scheduler:ListSchedules");
    world.run("resume --yes --delete-old").await.exits(3).says("still named by schedule nightly");
    assert_eq!(world.names().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_ecs_will_not_show_is_not_taken_for_gone() {
    let world = world();
    world.account(|account| KINDS[9].1(account, "/old/db"));
    world.run(RENAME).await.exits(0);
    world.tap.wiring().forgery = Some(Box::new(|call| {
        (call.input["taskDefinition"] == "job:1")
            .then(|| (400, json!({"__type": "ClientException"})))
    }));
    world.run("resume --yes --delete-old").await.exits(3).says("ECS cannot describe job:1");
    world.account(|account| account.resources.revisions.retain(|_, it| it.family == "api"));
    world.run("resume --yes --delete-old").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_newer_revision_that_is_not_deployed_yet_and_an_earlier_region_still_hold() {
    let world = world();
    world.run(&format!("{RENAME} --search-region us-east-1")).await.exits(0);
    world.account(|account| register(account, "api", container("/old/db")));
    world.account(|account| KINDS[13].1(account, "/old/key"));
    sleep(Duration::from_secs(1)).await;
    let ran = world.run("resume --yes --delete-old --search-region eu-north-1").await;
    ran.exits(3).says("/old/db: still named by family api (latest: api:3)").says("in us-east-1");
}

#[tokio::test(start_paused = true)]
async fn a_twin_that_goes_at_the_last_moment_saves_its_other_copy() {
    let world = world();
    world.run(RENAME).await.exits(0);
    let value = world.value("/old/key");
    world.on_call("ListClusters", 2, |account| {
        _ = call(account, "DeleteParameter", json!({"Name": "/old/key"}))
    });
    world.tap.wiring().latency = Duration::from_millis(400);
    world.run("rollback --yes").await.exits(6).says("the other copy of its value");
    world.run("resume --yes").await.exits(0);
    assert_eq!(world.snapshot().take_trash(), [json!(value)]);
}

#[tokio::test(start_paused = true)]
async fn a_search_that_is_repeated_describes_no_revision_again_and_stores_no_value() {
    let environment = json!({"PLAIN": super::secrecy::CANARY, "PREFIX": "/hinted/"});
    let world = World::small_with(&json!({}), &json!({"environment": environment}));
    let search = async |names: &str| {
        world.tap.wiring().calls.clear();
        let found = world.run(&format!("readers {names} --json")).await.json();
        (found, world.inputs("DescribeTaskDefinition").len())
    };
    let (first, described) = search("/old/db").await;
    assert_eq!((described, search("/old/db").await), (1, (first.clone(), 0)));

    // Whether its environment hints at another name is not on disk.
    let (hinted, described) = search("/hinted/name").await;
    assert_eq!(hinted["parameters"][0]["hints"][0]["name"], "prod/api");
    assert_eq!((described, search("/hinted/name").await), (1, (hinted, 0)));

    let file = world.folder.path().join("cache/123456789012-eu-west-1");
    let text = std::fs::read_to_string(&file).unwrap();
    assert!(text.contains("/old/key") && !text.contains(super::secrecy::CANARY));
    std::fs::write(&file, text.replace("/old/db", "/old/xy")).unwrap();
    assert_eq!(search("/old/db").await, (first.clone(), 1));
    world.account(|it| it.services[0].deployments[0].created_at += 1000);
    assert_eq!(search("/old/db").await, (first, 1));
}
