//! Tests rotations that update many services, rules and schedules.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::readers::{create_nightly_schedule, register_one_container};
use super::world::World;
use crate::sim::IncidentCounters;

/// Gives `/old/db` a new value, for `prod/api` and for every other reader.
pub const ROTATE_WITH_READERS: &str =
    "run --service prod/api --set DB=generate --include-readers --soak 1s --yes --delete-old";

/// Returns the small account with more readers of `/old/db`: the schedule `nightly`, and
/// `extra_services` services that read it as `PGPASSWORD`.
///
/// The services are named `s02`, `s03` and so on. From `s09` they are in the cluster `web`. The
/// new tasks of the service with the number `failing_service` crash.
pub fn world_with_readers(extra_services: usize, failing_service: Option<usize>) -> World {
    let service = |number: usize| {
        let fault = if failing_service == Some(number) {
            json!({"kind": "crash", "after": 0.2})
        } else {
            Value::Null
        };
        json!({
            "cluster": if number < 9 { "prod" } else { "web" },
            "name": format!("s{number:02}"),
            "desired": 1,
            "secrets": {"PGPASSWORD": "/old/db", "OWN": format!("/own/s{number}")},
            "behaviour": {"trouble": fault},
        })
    };
    let services: Vec<_> = (2..2 + extra_services).map(service).collect();
    let world = World::small_with(&json!({"services": services}), &json!({}));
    world.account(|account| create_nightly_schedule(account, "api:1"));
    world
}

/// Returns the service of each `UpdateService` call, in order.
fn updated_services(world: &World) -> Vec<String> {
    let inputs = world.inputs("UpdateService");
    inputs.iter().map(|input| input["service"].as_str().unwrap().into()).collect()
}

#[tokio::test(start_paused = true)]
async fn twenty_services_and_a_schedule_are_rolled_back_when_the_thirteenth_fails() {
    let world = world_with_readers(19, Some(13));
    let before = world.snapshot();
    world.run(ROTATE_WITH_READERS).await.exits(4).says("web/s13: 2 new tasks crashed");
    let mut after = world.snapshot();
    assert_eq!(after.take_trash().len(), 1);
    assert_eq!(after, before);
    assert_eq!(world.incidents(), IncidentCounters::default());

    let updated = updated_services(&world);
    assert_eq!(updated.len(), 26, "13 services are updated and reverted, and no later one");
    assert_eq!(updated[12], "s13");
}

#[tokio::test(start_paused = true)]
async fn twenty_services_and_a_schedule_are_rotated_and_rolled_back() {
    let world = world_with_readers(19, None);
    let before = world.snapshot();
    world.run(ROTATE_WITH_READERS).await.exits(0).says("Updated schedule nightly to api:2");
    assert_eq!(world.value("/old/db"), None);
    assert_eq!(world.incidents(), IncidentCounters::default());
    assert_eq!(world.inputs("PutParameter").len(), 2, "the new parameter, and the trash");
    assert_eq!(world.inputs("RegisterTaskDefinition").len(), 20);
    assert_eq!(
        world.containers(19)[0]["secrets"][1],
        json!({"name": "PGPASSWORD", "valueFrom": "/old/db-v2"})
    );

    world.on_latest("rollback --yes").await.exits(0);
    let mut after = world.snapshot();
    assert_eq!(after.take_trash().len(), 1);
    assert_eq!(after, before);
    assert_eq!(world.incidents(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn a_wave_starts_only_when_the_previous_one_is_healthy_and_a_failed_wave_can_be_resumed() {
    let world = world_with_readers(5, Some(4));
    let command = format!("{ROTATE_WITH_READERS} --wave-size 2 --on-failure stop --json");
    let output = world.run(&command).await.exits(5);
    let mut sequence = Vec::new();
    for event in output.events() {
        if event["event"] == "verdict" {
            sequence.push("verdict");
        } else if event["event"] == "done" && event["step"] == "update" {
            sequence.push("update");
        }
    }
    let canary: &[&str] = &["update", "verdict"];
    let healthy_wave = &["update", "update", "verdict", "verdict"];
    let failed_wave = &["update", "update", "verdict"];
    assert_eq!(sequence, [canary, healthy_wave, failed_wave].concat());
    world.run("status").await.says("prod/s06 is not changed by this rotation");

    world.account(|account| account.services[3].simulation.fault = None);
    sleep(Duration::from_secs(10)).await;
    world.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(updated_services(&world).len(), 6);
    assert_eq!(world.value("/old/db"), None);
}

#[tokio::test(start_paused = true)]
async fn each_revision_is_copied_once_even_if_services_share_it_or_its_family() {
    let world = World::small_with(&json!({}), &json!({"revision": 10}));
    for (name, revision) in [("twin", "api:10"), ("older", "api:9")] {
        let service = json!({"cluster": "prod", "serviceName": name, "taskDefinition": revision});
        world.call("CreateService", service);
    }
    sleep(Duration::from_secs(5)).await;
    let before = world.snapshot();
    let command = "run --cluster prod --service api --service twin --service older \
                   --rename /old/=/new/ --soak 0 --yes";
    world.kill_after(command, "RegisterTaskDefinition").await;
    world.run("resume --yes").await.exits(0).says("Registered api:12, a copy of api:10");
    assert_eq!(world.snapshot().other_workloads[0], json!([["api:12"], ["api:11"]]));
    world.run("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn updating_a_rule_or_a_schedule_changes_only_the_revision_number() {
    let world = World::small();
    let secrets = json!([
        {"name": "X", "valueFrom": "/old/db"},
        {"name": "Y", "valueFrom": "/old/unrelated"},
    ]);
    world.account(|account| {
        register_one_container(account, "job", json!({"name": "job", "secrets": secrets}))
    });
    world.put("/old/unrelated", "value");

    let ecs_target = json!({
        "Id": "1",
        "Arn": "arn:aws:ecs:eu-west-1:123456789012:cluster/prod",
        "NewerThanTheSdk": [1],
        "EcsParameters": {
            "TaskDefinitionArn": "arn:aws:ecs:eu-west-1:123456789012:task-definition/job:1",
            "TaskCount": 2,
        },
    });
    let other_target = json!({"Id": "2", "Arn": "queue"});
    world.call("PutRule", json!({"Name": "hourly"}));
    world.call("PutTargets", json!({"Rule": "hourly", "Targets": [ecs_target, other_target]}));
    let universal_target_schedule = json!({
        "Name": "any",
        "GroupName": "ops",
        "State": "DISABLED",
        "ScheduleExpression": "rate(1 day)",
        "Target": {
            "Arn": "arn:aws:scheduler:::aws-sdk:ecs:runTask",
            "RoleArn": "r",
            "Input": r#"{ "TaskDefinition" : "job:1" }"#,
        },
    });
    world.call("CreateSchedule", universal_target_schedule);
    sleep(Duration::from_secs(1)).await;

    let before = world.snapshot();
    let command =
        "run --service prod/api --rename /old/=/new/ --soak 0 --yes --delete-old --rule hourly";
    let misspelled = format!("{command} --schedule ops/anny");
    world.run(&misspelled).await.exits(2).says("Did you mean ops/any?");
    world.run(&format!("{command} --schedule ops/any")).await.exits(0);
    assert_eq!(
        world.snapshot().other_workloads.to_string(),
        before.other_workloads.to_string().replace("job:1", "job:2")
    );
    assert_eq!(
        world.parameter_names(),
        ["/new/db", "/new/key", "/new/url", "/old/unrelated"],
        "a secret that only the rule and the schedule use is not renamed"
    );
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn a_schedule_is_rolled_back_to_a_copy_if_its_old_revision_is_inactive() {
    let world = World::small();
    let container = json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/db"}]});
    world.account(|account| {
        register_one_container(account, "job", container);
        create_nightly_schedule(account, "job:1");
    });
    world.run(&format!("{ROTATE_WITH_READERS} --override role")).await.exits(0);
    world.call("DeregisterTaskDefinition", json!({"taskDefinition": "job:1"}));
    world.on_latest("rollback --yes").await.exits(0).says("Reverted schedule nightly to job:3");
    let active_revisions: Vec<_> = world.snapshot().active_revisions.into_iter().collect();
    assert_eq!(active_revisions, ["api:1", "job:3"]);
}

#[tokio::test(start_paused = true)]
async fn refer_updates_included_readers_and_adds_the_variable_to_a_service_that_lacks_it() {
    let world = world_with_readers(1, None);
    world.put("/old/other", "other");
    sleep(Duration::from_secs(1)).await;
    world
        .run(&ROTATE_WITH_READERS.replace("--set DB=generate", "--refer DB=/old/other"))
        .await
        .exits(0);
    assert_eq!(world.value("/old/db"), None);
    assert_eq!(world.incidents(), IncidentCounters::default());

    let add_url = "run --service prod/api --service prod/s02 --refer URL=/old/url --soak 0 --yes \
                   --delete-old";
    world.run(add_url).await.exits(0);
    assert_eq!(
        world.containers(1)[0]["secrets"][2],
        json!({"name": "URL", "valueFrom": "/old/url"})
    );
    world.run(add_url).await.exits(0).says("The plan is already applied");
}

#[tokio::test(start_paused = true)]
async fn including_readers_after_the_rotation_has_started_is_refused_with_a_next_step() {
    let world = world_with_readers(1, None);
    let rename = "run --service prod/api --rename /old/db=/new/db --soak 0 --yes";
    world.run(&format!("{rename} --delete-old")).await.exits(3);
    let output = world.run(&format!("{rename} --include-readers")).await;
    output.exits(3).says("resume with --include-readers");
}
