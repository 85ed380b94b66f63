//! Tests the search of CloudTrail: whose reads block a deletion, and what period is covered.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::reader_sources::add_read;
use super::world::{RENAME, World};
use crate::sim::Scenario;

const DAY: f64 = 86_400.0;
const TASK_ID: &str = "0123456789abcdef0123456789abcdef";
const GO_SDK: &str = "aws-sdk-go/1.55.5 (go1.24; linux; amd64)";

fn role(name: &str, session: &str) -> String {
    format!("arn:aws:sts::123456789012:assumed-role/{name}/{session}")
}

async fn search(world: &World, arguments: &str) -> Value {
    world.run(&format!("readers {arguments} --json")).await.exits(0).json()
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_caller_is_told_apart_and_only_a_workload_is_a_reader() {
    let user = "arn:aws:iam::123456789012:user/staff/sam";
    let in_task = &format!("{GO_SDK} exec-env/AWS_ECS_FARGATE");
    let pod = json!({
        "userIdentity": {"sessionContext": {"webIdFederationData": {"federatedProvider": "eks"}}},
    });
    let service = |name| json!({"userIdentity": {"type": "AWSService", "invokedBy": name}});
    let none = || Value::Null;
    for (caller, agent, record, expected) in [
        (role("billing", "i-0abc"), "Boto3/1.40", none(), "role/billing workload"),
        (role("billing", TASK_ID), GO_SDK, none(), "role/billing workload"),
        (role("billing", "x"), "aws-sdk-go/1.55 pulumi-exporter", none(), "role/billing workload"),
        (
            role("on-call", "x"),
            "aws-sdk-rust/1 exec-env/AWS_ECS_EC2",
            none(),
            "role/on-call workload",
        ),
        (
            role("billing", TASK_ID),
            "aws-cli/2.30 exec-env/AWS_ECS_EC2",
            none(),
            "role/billing workload",
        ),
        (role("pod", "botocore-session-1"), "aws-cli/2.30", pod, "role/pod workload"),
        (
            role("app", "x").replace("1234", "9999"),
            "Boto3",
            none(),
            "999956789012/role/app workload",
        ),
        (String::new(), "", service("apprunner.amazonaws.com"), "apprunner.amazonaws.com workload"),
        (role("api-execution", TASK_ID), GO_SDK, none(), "role/api-execution ecs"),
        (role("api-execution", "a-function"), GO_SDK, none(), "role/api-execution workload"),
        (role("both", TASK_ID), GO_SDK, none(), "role/both ecs"),
        (role("both", TASK_ID), in_task, none(), "role/both workload"),
        (role("both", TASK_ID), "Boto3/1.40", none(), "role/both workload"),
        (role("unknown", TASK_ID), "Amazon ECS Agent - v1.99", none(), "role/unknown ecs"),
        (
            role("AWSReservedSSO_Admin_1f", "sam"),
            "Boto3/1.40",
            none(),
            "role/AWSReservedSSO_Admin_1f person",
        ),
        (role("admin", "botocore-session-1"), "aws-cli/2.30", none(), "role/admin person"),
        (
            role("admin", "sam"),
            "Mozilla/5.0",
            json!({"sessionCredentialFromConsole": "true"}),
            "role/admin person",
        ),
        (user.into(), "aws-cli/2.30", none(), "user/sam person"),
        (user.into(), "Boto3/1.40", none(), "user/sam program"),
        (
            role("ci", "run"),
            "APN/1.0 HashiCorp/1.0 Terraform/1.15",
            none(),
            "role/ci infrastructure-tool",
        ),
        (
            role("ci", "run"),
            "",
            service("cloudformation.amazonaws.com"),
            "role/ci infrastructure-tool",
        ),
        (role("ci", "run"), "aws-sdk-rust/1.3 app/changeover", none(), "role/ci changeover"),
        (role("on-call", "earlier"), "aws-sdk-rust/1.3", none(), "role/on-call changeover"),
    ] {
        let world = World::small();
        let container = json!({"name": "app"});
        world.call(
            "RegisterTaskDefinition",
            json!({
                "family": "both",
                "executionRoleArn": "both",
                "taskRoleArn": "both",
                "containerDefinitions": [container],
            }),
        );
        world.call(
            "RecordRead",
            json!({
                "Operation": "GetParameters",
                "Name": "/lone",
                "Caller": caller,
                "UserAgent": agent,
                "Record": record,
            }),
        );
        let found = search(&world, "/lone").await["parameters"][0].take();
        let text = |field: &str| found["reads"][0][field].as_str().unwrap();
        assert_eq!(format!("{} {}", text("principal"), text("by")), expected, "{agent}");
        assert_eq!(found["readers"] != json!([]), expected.ends_with("workload"), "{expected}");
        assert_eq!(found["hints"] != json!([]), expected.ends_with("program"), "{expected}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_counts_in_any_form_unless_it_failed_or_is_of_something_else() {
    let arn = "arn:aws:ssm:eu-west-1:123456789012:parameter/a/b/key";
    let secret_arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:orders-a1b2c3";
    let recursive = json!({"requestParameters": {"recursive": true}});
    for (name, operation, asked, record, is_reader) in [
        ("/a/b/key", "GetParameter", "/a/b/key:3", json!({}), true),
        ("/a/b/key", "GetParameters", arn, json!({}), true),
        ("/a/b/key", "GetParameter", "/a/b/key2", json!({}), false),
        ("/a/b/key", "GetParametersByPath", "/a/b", json!({}), true),
        ("/a/b/key", "GetParametersByPath", "/a/", json!({}), false),
        ("/a/b/key", "GetParametersByPath", "/", recursive.clone(), true),
        ("/a/bc/key", "GetParametersByPath", "/a/b", recursive, false),
        ("/a/b/key", "GetParameter", "/a/b/key", json!({"errorCode": "AccessDenied"}), false),
        ("secretsmanager:orders", "GetSecretValue", "orders", json!({}), true),
        ("secretsmanager:orders", "GetSecretValue", secret_arn, json!({}), true),
    ] {
        let world = World::small();
        world.call(
            "RecordRead",
            json!({
                "Operation": operation,
                "Name": asked,
                "Caller": role("app", "x"),
                "Record": record,
            }),
        );
        let readers = &search(&world, name).await["parameters"][0]["readers"];
        assert_eq!(*readers != json!([]), is_reader, "{operation} {asked}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_reads_of_a_rotation_and_of_its_tasks_block_nothing() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.skip(Duration::from_mins(10)).await;
    let output = world.run("readers /new/db").await.exits(0);
    output.says("role/api-execution (ECS, to start a task)").says("role/on-call (changeover)");
    world.run("resume --yes --delete-old --strict").await.exits(0);
    world.on_latest("rollback --yes").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn the_window_is_a_setting_and_the_last_read_is_shown() {
    let world = World::small();
    world.account(|account| {
        add_read(account, "/old/db", "billing", 9.0 * DAY);
        add_read(account, "/old/db", "billing", 8.0 * DAY);
    });
    let output = world.run("readers /old/db").await.exits(0);
    assert!(
        !output.says("CloudTrail from 2026-12-18 12:00Z to 2026-12-25").stdout.contains("billing")
    );
    let output = world.run("readers /old/db --read-window 30d").await.exits(0);
    output.says("role/billing (a workload) at 2026-12-17 12:00Z");

    let plan = world.file("plan.toml", "[cleanup]\nread_window = \"10d\"\n");
    world.run(&format!("{RENAME} {plan} --delete-old")).await.exits(3).says("role/billing");
    let lookups = world.inputs("LookupEvents").len();
    let output = world.run("resume --yes --delete-old --read-window 0").await;
    output.exits(0).says("Not searched: CloudTrail");
    assert_eq!(world.inputs("LookupEvents").len(), lookups);

    let plan = world.file("long.toml", "[cleanup]\nread_window = \"91d\"\n");
    world.run(&format!("{RENAME} {plan}")).await.exits(2).says("90 days");
}

#[tokio::test(start_paused = true)]
async fn a_read_of_the_path_from_before_the_rotation_does_not_block_its_rollback() {
    let world = World::small();
    world.call(
        "RecordRead",
        json!({"Operation": "GetParametersByPath", "Name": "/new", "Caller": role("app", "x")}),
    );
    world.run(RENAME).await.exits(0);
    world.run("rollback --yes").await.exits(0);
}

/// Adds `count` reads of `name` by an unrelated role, spread over the last day.
fn add_noise(world: &World, name: &str, count: u32) {
    world.account(|account| {
        for index in 0..count {
            add_read(account, name, "busy", 600.0 + DAY * f64::from(index) / f64::from(count));
        }
    });
}

#[tokio::test(start_paused = true)]
async fn in_a_busy_account_the_secret_itself_is_looked_up() {
    let world = World::small();
    add_noise(&world, "/other", 3000);
    world.account(|account| add_read(account, "/old/db", "billing", 6.0 * DAY));
    let result = search(&world, "/old/db").await;
    assert_eq!(result["parameters"][0]["reads"][0]["principal"], "role/billing");
    assert_eq!(result["coverage"]["not_checked"], json!([]));
    assert!(world.inputs("LookupEvents").len() < 8);
}

#[tokio::test(start_paused = true)]
async fn a_search_that_runs_out_of_time_says_so_and_keeps_an_earlier_read() {
    let world = World::small();
    world.account(|account| add_read(account, "/old/db", "billing", 6.0 * DAY));
    world.run(&format!("{RENAME} --delete-old")).await.exits(3);
    add_noise(&world, "/other", 3000);

    // Finding nothing by name proves nothing, so this falls back on the operations.
    let start = Instant::now();
    let result = search(&world, "/lone").await;
    assert!(start.elapsed() < Duration::from_secs(12));
    assert_eq!(result["coverage"]["not_checked"][0]["place"], "cloudtrail");
    assert!(result["coverage"]["cloudtrail"]["from"].as_str().unwrap() > "2026-12-25");

    world.deny("cloudtrail:LookupEvents");
    world.run("resume --yes --delete-old").await.exits(3).says("still used by role/billing");
    world.skip(Duration::from_hours(25)).await;
    world.run("resume --yes --delete-old").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_event_makes_the_search_incomplete_and_a_name_stays_text() {
    let world = World::small();
    world.account(|account| {
        add_read(account, "/old/db", "evil\u{1b}[2J", DAY);
    });
    assert!(!world.run("readers /old/db").await.says("role/evil").stdout.contains('\u{1b}'));
    world.injector.state().fake_response = Some(Box::new(|call| {
        let events = json!({"Events": [{"CloudTrailEvent": "{"}]});
        (call.operation == "LookupEvents").then_some((200, events))
    }));
    world.run("readers /old/db").await.exits(0).says("Could not be searched: CloudTrail events");
}

#[tokio::test(start_paused = true)]
async fn a_read_that_appears_between_batches_is_journaled_only_if_it_matters() {
    for (role, exit, searches) in [("AWSReservedSSO_Admin_1f", 0, 1), ("billing", 3, 2)] {
        let mut scenario = Scenario { services: Vec::new(), calls: Vec::new(), ..Scenario::demo() };
        scenario.add_fleet(1, 1, 11);
        let world = World::from_scenario(&scenario);
        world.injector.state().suspension = Some(Box::new(move |operation, account| {
            (operation == "DeleteParameters").then(|| {
                // The name that sorts last is in the second batch.
                add_read(account, "/fleet/shared/p9", role, 3600.0);
                Duration::from_secs(61)
            })
        }));
        let rotate = "run --service fleet-1/service-0 --rename /fleet/shared/=/moved/ --soak 0";
        let output = world.run(&format!("{rotate} --yes --delete-old --json")).await;
        let events = output.exits(exit).events();
        assert_eq!(events.iter().filter(|event| event["event"] == "searched").count(), searches);
    }
}
