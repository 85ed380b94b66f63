//! A reader that appears between the gate's last search and the deletion.

use serde_json::json;

use super::secrets_manager::mixed;
use super::world::{ROTATE, World};
use crate::sim::Account;

/// Another service, on a copy of the `number`th revision.
fn reader_of(number: u32) -> impl FnMut(&mut Account) {
    move |account| {
        let mut revisions = account.resources.revisions.values();
        let mut body = revisions.find(|it| it.number == number).unwrap().body.clone();
        body["family"] = json!("late");
        account.call("RegisterTaskDefinition", &body).unwrap();
        let service = json!({"cluster": "prod", "serviceName": "late", "taskDefinition": "late", "desiredCount": 0});
        account.call("CreateService", &service).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn old_parameters_come_back_even_if_the_process_dies_first() {
    for dies in [false, true] {
        let world = World::small();
        world.run(ROTATE).await.exits(0);
        let before = world.snapshot().parameters;
        world.on_call("DeleteParameters", 1, reader_of(1));
        if dies {
            world.kill_after("resume --yes --delete-old", "DeleteParameters").await;
        }
        world
            .run("resume --yes --delete-old")
            .await
            .exits(3)
            .says("deleted and brought back, since prod/late");
        let mut after = world.snapshot();
        after.take_trash();
        assert_eq!((after.parameters, world.tally().reused_within_30_seconds), (before, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn new_ones_come_back_in_a_rollback_and_a_secret_keeps_its_arn() {
    let secret = "run --service prod/api --set TOKEN=generate --soak 0 --yes";
    for (world, line, deletion) in
        [(World::small(), ROTATE, "DeleteParameters"), (mixed(), secret, "DeleteSecret")]
    {
        world.run(line).await.exits(0);
        let before = world.snapshot().parameters;
        world.on_call(deletion, 1, reader_of(2));
        world.run("rollback --yes").await.exits(6).says("deleted and brought back");
        let mut after = world.snapshot();
        after.take_trash();
        assert_eq!(after.parameters, before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_that_was_given_up_is_reported_as_gone() {
    let world = World::small();
    world.on_call("DeleteParameters", 1, reader_of(1));
    world
        .run(&format!("{ROTATE} --no-trash --delete-old"))
        .await
        .exits(3)
        .says("/old/db: DELETED with no copy kept");
    assert_eq!((world.value("/old/db"), world.value("/old/key").is_some()), (None, true));
    world.run("resume --yes --delete-old").await.exits(3).says("deleted has a reader");
}

#[tokio::test(start_paused = true)]
async fn a_look_that_fails_or_has_a_gap_does_not_confirm_the_deletion() {
    for action in ["ecs:ListClusters", "scheduler:ListSchedules"] {
        let world = World::small();
        world.on_call("DeleteParameters", 1, move |it| _ = it.denied.insert(action.into()));
        let ran = world.run(&format!("{ROTATE} --strict --delete-old")).await;
        ran.says("the deletion is made but not confirmed");
        assert_eq!(world.status().await["state"], "paused");
        world.allow_all();
        world.run("resume --yes --delete-old").await.exits(0);
    }
}

#[tokio::test(start_paused = true)]
async fn all_come_back_together_once_ssm_takes_their_names_again() {
    let world = World::small();
    world.on_call("DeleteParameters", 1, reader_of(1));
    world.run(&format!("{ROTATE} --delete-old")).await.exits(3);
    let calls = &world.tap.wiring().calls;
    let last = |operation| calls.iter().rfind(|it| it.operation == operation).unwrap().at;
    assert!((31..34).contains(&(last("PutParameter") - last("DeleteParameters")).as_secs()));
}
