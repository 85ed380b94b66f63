//! Many services, rules and schedules as one rotation.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::readers::{register, schedule};
use super::world::World;
use crate::sim::IncidentCounters;

pub const SHARED: &str =
    "run --service prod/api --set DB=generate --include-readers --soak 1s --yes --delete-old";

/// `api`, and further services in two clusters that read `/old/db` under a variable of their own.
pub fn fleet(others: usize, failing: Option<usize>) -> World {
    let service = |n: usize| {
        let trouble = (Some(n) == failing).then(|| json!({"kind": "crash", "after": 0.2}));
        let secrets = json!({"PGPASSWORD": "/old/db", "OWN": format!("/own/s{n}")});
        json!({"cluster": if n < 9 { "prod" } else { "web" }, "name": format!("s{n:02}"), "desired": 1, "secrets": secrets, "behaviour": {"trouble": trouble}})
    };
    let world = World::small_with(
        &json!({"services": Vec::from_iter((2..2 + others).map(service))}),
        &json!({}),
    );
    world.account(|account| schedule(account, "api:1"));
    world
}

fn updated(world: &World) -> Vec<String> {
    world
        .inputs("UpdateService")
        .iter()
        .map(|input| input["service"].as_str().unwrap().into())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn twenty_services_and_a_schedule_are_as_they_were_when_the_thirteenth_fails() {
    let world = fleet(19, Some(13));
    let before = world.snapshot();
    world.run(SHARED).await.exits(4).says("web/s13: 2 new tasks crashed");
    let mut after = world.snapshot();
    assert_eq!(
        (after.take_trash().len(), after, world.tally()),
        (1, before, IncidentCounters::default())
    );
    let updated = updated(&world);
    assert_eq!((updated.len(), &*updated[12]), (26, "s13"), "later waves are never touched");
}

#[tokio::test(start_paused = true)]
async fn twenty_services_and_a_schedule_move_and_come_back() {
    let world = fleet(19, None);
    let before = world.snapshot();
    world.run(SHARED).await.exits(0).says("Pointed schedule nightly at api:2");
    assert_eq!((world.value("/old/db"), world.tally()), (None, IncidentCounters::default()));
    assert_eq!(world.inputs("PutParameter").len(), 2, "the new parameter, and the trash");
    assert_eq!(world.inputs("RegisterTaskDefinition").len(), 20);
    assert_eq!(
        world.containers(19)[0]["secrets"][1],
        json!({"name": "PGPASSWORD", "valueFrom": "/old/db-v2"})
    );
    world.on_latest("rollback --yes").await.exits(0);
    let mut after = world.snapshot();
    assert_eq!(
        (after.take_trash().len(), after, world.tally()),
        (1, before, IncidentCounters::default())
    );
}

#[tokio::test(start_paused = true)]
async fn a_wave_starts_only_when_the_one_before_is_healthy_and_a_stop_can_be_resumed() {
    let world = fleet(5, Some(4));
    let ran = world.run(&format!("{SHARED} --wave-size 2 --on-failure stop --json")).await.exits(5);
    let told = |event: &Value| match (event["event"].as_str(), event["step"].as_str()) {
        (Some("verdict"), _) => Some('v'),
        (Some("done"), Some("update")) => Some('u'),
        _ => None,
    };
    assert_eq!(String::from_iter(ran.events().iter().filter_map(told)), "uvuuvvuuv");
    world.run("status").await.says("prod/s06 is untouched");
    world.account(|account| account.services[3].simulation.fault = None);
    sleep(Duration::from_secs(10)).await;
    world.run("resume --yes --delete-old").await.exits(0);
    assert_eq!((updated(&world).len(), world.value("/old/db")), (6, None));
}

#[tokio::test(start_paused = true)]
async fn a_shared_revision_is_copied_once_and_two_of_one_family_each() {
    let world = World::small_with(&json!({}), &json!({"revision": 10}));
    for (name, revision) in [("twin", "api:10"), ("older", "api:9")] {
        world.call(
            "CreateService",
            json!({"cluster": "prod", "serviceName": name, "taskDefinition": revision}),
        );
    }
    sleep(Duration::from_secs(5)).await;
    let before = world.snapshot();
    let run = "run --cluster prod --service api --service twin --service older --rename /old/=/new/ --soak 0 --yes";
    world.kill_after(run, "RegisterTaskDefinition").await;
    world.run("resume --yes").await.exits(0).says("Registered api:12, a copy of api:10");
    assert_eq!(world.snapshot().others[0], json!([["api:12"], ["api:11"]]));
    world.run("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn rules_and_schedules_keep_every_other_field_and_their_own_spelling() {
    let world = World::small();
    let arn = "arn:aws:ecs:eu-west-1:123456789012:task-definition/job:1";
    let cluster = "arn:aws:ecs:eu-west-1:123456789012:cluster/prod";
    world.account(|it| register(it, "job", json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/db"}, {"name": "Y", "valueFrom": "/old/unrelated"}]})));
    world.put("/old/unrelated", "value");
    let target = json!({"Id": "1", "Arn": cluster, "NewerThanTheSdk": [1], "EcsParameters": {"TaskDefinitionArn": arn, "TaskCount": 2}});
    world.call("PutRule", json!({"Name": "hourly"}));
    world.call(
        "PutTargets",
        json!({"Rule": "hourly", "Targets": [target, {"Id": "2", "Arn": "queue"}]}),
    );
    let target = json!({"Arn": "arn:aws:scheduler:::aws-sdk:ecs:runTask", "RoleArn": "r", "Input": "{ \"TaskDefinition\" : \"job:1\" }"});
    world.call("CreateSchedule", json!({"Name": "any", "GroupName": "ops", "State": "DISABLED", "ScheduleExpression": "rate(1 day)", "Target": target}));
    sleep(Duration::from_secs(1)).await;
    let (before, run) = (
        world.snapshot(),
        "run --service prod/api --rename /old/=/new/ --soak 0 --yes --delete-old --rule hourly",
    );
    world.run(&format!("{run} --schedule ops/anny")).await.exits(2).says("Did you mean ops/any?");
    world.run(&format!("{run} --schedule ops/any")).await.exits(0);
    assert_eq!(
        world.snapshot().others.to_string(),
        before.others.to_string().replace("job:1", "job:2")
    );
    assert_eq!(
        world.names(),
        ["/new/db", "/new/key", "/new/url", "/old/unrelated"],
        "a follower widens nothing"
    );
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn a_schedule_goes_back_to_a_stand_in_for_an_inactive_revision() {
    let world = World::small();
    let reads = json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/db"}]});
    world.account(|account| {
        register(account, "job", reads);
        schedule(account, "job:1");
    });
    world.run(&format!("{SHARED} --override role")).await.exits(0);
    world.call("DeregisterTaskDefinition", json!({"taskDefinition": "job:1"}));
    world
        .on_latest("rollback --yes")
        .await
        .exits(0)
        .says("schedule nightly is pointed back at job:3");
    assert_eq!(Vec::from_iter(world.snapshot().active_revisions), ["api:1", "job:3"]);
}

#[tokio::test(start_paused = true)]
async fn readers_follow_a_reference_and_a_service_that_lacks_it_gets_it() {
    let world = fleet(1, None);
    world.put("/old/other", "other");
    sleep(Duration::from_secs(1)).await;
    world.run(&SHARED.replace("--set DB=generate", "--refer DB=/old/other")).await.exits(0);
    assert_eq!((world.value("/old/db"), world.tally()), (None, IncidentCounters::default()));
    let both = "run --service prod/api --service prod/s02 --refer URL=/old/url --soak 0 --yes --delete-old";
    world.run(both).await.exits(0);
    assert_eq!(
        world.containers(1)[0]["secrets"][2],
        json!({"name": "URL", "valueFrom": "/old/url"})
    );
    world.run(both).await.exits(0).says("in effect already");
}

#[tokio::test(start_paused = true)]
async fn readers_that_are_asked_for_too_late_get_the_way_out() {
    let (world, rename) =
        (fleet(1, None), "run --service prod/api --rename /old/db=/new/db --soak 0 --yes");
    world.run(&format!("{rename} --delete-old")).await.exits(3);
    world
        .run(&format!("{rename} --include-readers"))
        .await
        .exits(3)
        .says("Roll it back and run this again");
}

#[tokio::test(start_paused = true)]
async fn a_past_start_is_dropped_only_if_scheduler_refuses_it() {
    let world = fleet(0, None);
    world.account(|it| {
        it.other_workloads
            .schedules
            .values_mut()
            .for_each(|it| it["StartDate"] = json!(1_700_000_000))
    });
    world.tap.wiring().forgery = Some(Box::new(|call| {
        let refused = call.operation == "UpdateSchedule" && !call.input["StartDate"].is_null();
        refused.then(|| (400, json!({"__type": "ValidationException"})))
    }));
    world.run(SHARED).await.exits(0).says("Pointed schedule nightly at api:2");
    assert_eq!(world.inputs("UpdateSchedule").len(), 2);
}
