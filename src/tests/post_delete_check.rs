//! Tests the search that follows a deletion. It catches a reader that appeared between the last
//! search and the deletion itself.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::secrets_manager::world_with_both_stores;
use super::world::{ROTATE, World};
use crate::context::READ_LAG;
use crate::sim::Account;

/// Returns an action that creates the service `prod/late` on a copy of revision `revision_number`.
fn add_late_reader(revision_number: u32) -> impl FnMut(&mut Account) {
    move |account| {
        let mut revisions = account.resources.revisions.values();
        let source = revisions.find(|revision| revision.number == revision_number).unwrap();
        let mut body = source.body.clone();
        body["family"] = json!("late");
        account.call("RegisterTaskDefinition", &body).unwrap();
        let service = json!({
            "cluster": "prod",
            "serviceName": "late",
            "taskDefinition": "late",
            "desiredCount": 0,
        });
        account.call("CreateService", &service).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn old_secrets_are_restored_for_a_late_reader_even_if_the_process_is_killed_first() {
    for is_killed in [false, true] {
        let world = World::small();
        world.run(ROTATE).await.exits(0);
        let before = world.snapshot();
        world.on_call("DeleteParameters", 1, add_late_reader(1));
        if is_killed {
            world.kill_after("resume --yes --delete-old", "DeleteParameters").await;
        }
        let output = world.run("resume --yes --delete-old").await;
        output.exits(3).says("deleted and then restored, because it is now used by prod/late");
        let mut after = world.snapshot();
        after.take_trash();
        assert_eq!(after.parameters, before.parameters);
        assert_eq!(world.incidents().reused_within_30_seconds, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_restores_new_secrets_for_a_late_reader_with_the_same_arn() {
    let rotate_token = "run --service prod/api --set TOKEN=generate --soak 0 --yes";
    for (world, command, delete_operation) in [
        (World::small(), ROTATE, "DeleteParameters"),
        (world_with_both_stores(), rotate_token, "DeleteSecret"),
    ] {
        world.run(command).await.exits(0);
        let before = world.snapshot();
        world.on_call(delete_operation, 1, add_late_reader(2));
        world.run("rollback --yes").await.exits(6).says("deleted and then restored");
        let mut after = world.snapshot();
        after.take_trash();
        assert_eq!(after.parameters, before.parameters);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_restores_a_generated_secret_that_was_overwritten_with_the_old_value() {
    let world = World::small();
    world.run(ROTATE).await.exits(0);
    let old_value = world.value("/old/db").unwrap();
    world.put("/new/db", &old_value);
    sleep(READ_LAG).await;
    world.on_call("DeleteParameters", 1, add_late_reader(2));
    world.run("rollback --yes").await.exits(6).says("deleted and then restored");
    assert_eq!(world.value("/new/db"), Some(old_value));
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_has_no_copy_in_the_trash_is_reported_as_deleted() {
    let world = World::small();
    world.on_call("DeleteParameters", 1, add_late_reader(1));
    let output = world.run(&format!("{ROTATE} --no-trash --delete-old")).await;
    output.exits(3).says("/old/db: DELETED with no copy kept");
    assert_eq!(world.value("/old/db"), None);
    assert!(world.value("/old/key").is_some());
    world.run("resume --yes --delete-old").await.exits(3).says("a deleted secret is still in use");
}

#[tokio::test(start_paused = true)]
async fn a_failed_or_incomplete_search_leaves_the_deletion_unverified() {
    for action in ["ecs:ListClusters", "scheduler:ListSchedules"] {
        let world = World::small();
        world.on_call("DeleteParameters", 1, move |account| {
            account.denied.insert(action.into());
        });
        let output = world.run(&format!("{ROTATE} --strict --delete-old")).await;
        output.says("could not be confirmed as unused");
        assert_eq!(world.status().await["state"], "paused");
        world.allow_all();
        world.run("resume --yes --delete-old").await.exits(0);
    }
}

#[tokio::test(start_paused = true)]
async fn all_parameters_are_restored_together_as_soon_as_ssm_allows_reusing_their_names() {
    let world = World::small();
    world.on_call("DeleteParameters", 1, add_late_reader(1));
    world.run(&format!("{ROTATE} --delete-old")).await.exits(3);
    let calls = &world.injector.state().calls;
    let last_call = |operation| calls.iter().rfind(|call| call.operation == operation).unwrap();
    let downtime = last_call("PutParameter").at - last_call("DeleteParameters").at;
    assert!((31..34).contains(&downtime.as_secs()), "{downtime:?}");
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_name_allows_for_slow_guards_before_an_interrupted_deletion() {
    for (pause, must_wait) in [(Duration::ZERO, true), (Duration::from_hours(1), false)] {
        let world = World::small();
        world.run(ROTATE).await.exits(0);
        world.injector.state().latency = Duration::from_secs(1);
        world.kill_after("resume --yes --delete-old", "DeleteParameters").await;
        world.injector.state().latency = Duration::ZERO;
        sleep(pause).await;

        let start = Instant::now();
        world.run("rollback --yes --to delete").await.exits(0);
        assert_eq!(world.incidents().reused_within_30_seconds, 0);
        assert_eq!(start.elapsed() >= Duration::from_secs(30), must_wait);
    }
}
