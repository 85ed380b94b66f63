//! Tests what happens to old secrets: retaining them, values edited since step 1, the trash, and
//! purging.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::fault_injector::InjectedFault;
use super::readers::register_one_container;
use super::world::{RENAME, ROTATE, World};
use crate::sim::IncidentCounters;

const DAY: Duration = Duration::from_hours(24);
const DELETE_OLD: &str = "resume --yes --delete-old";
const COPY_NEWER_VALUE: &str = "resume --yes --delete-old --newer-value carry";

/// Returns the tag that marks a retained secret with the name of its replacement.
fn replaced_by_tag(world: &World, name: &str) -> Value {
    world.snapshot().parameters[name]["tags"]["changeover:replaced-by"].clone()
}

/// Registers a task definition `job`, with no service, that references `secret`.
fn add_reader(world: &World, secret: &str) {
    let container = json!({"name": "job", "secrets": [{"name": "X", "valueFrom": secret}]});
    world.account(|account| register_one_container(account, "job", container));
}

/// Runs `command` until the rotation is awaiting deletion, then writes a newer value to `/old/db`.
async fn world_with_edited_old_secret(command: &str) -> World {
    let account = json!({"parameters": {"/old/db": {"KeyId": "alias/data"}}});
    let world = World::small_with(&account, &json!({}));
    world.run(command).await.exits(0);
    world.put("/old/db", "newer");
    sleep(Duration::from_secs(1)).await;
    world
}

#[tokio::test(start_paused = true)]
async fn retained_secrets_are_tagged_and_a_rollback_removes_the_tag() {
    let world = World::small();
    let before = world.snapshot();
    world.run(&format!("{RENAME} --retain-old")).await.exits(0).says("Retained /old/db");
    let status = world.status().await;
    assert_eq!(status["state"], "done");
    assert_eq!(status["retained"], json!(["/old/db", "/old/key", "/old/url"]));
    assert_eq!(replaced_by_tag(&world, "/old/key"), "/new/key");

    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn one_secret_can_be_retained_and_deleted_later() {
    let world = World::small();
    let before = world.snapshot();
    let misspelled = format!("{RENAME} --delete-old --retain /old/dbb");
    world.run(&misspelled).await.exits(2).says("Did you mean /old/db?");
    let retain_db = format!("{RENAME} --delete-old --retain /old/db");
    world.run(&retain_db).await.exits(0).says("--no-retain");
    world.on_latest(DELETE_OLD).await.exits(0);
    assert_eq!(world.parameter_names(), ["/new/db", "/new/key", "/new/url", "/old/db"]);

    world.on_latest("resume --yes --delete-old --no-retain").await.exits(0).says("Deleted /old/db");
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn a_secret_whose_deletion_is_blocked_can_be_left_pending_or_retained() {
    let world = World::small();
    add_reader(&world, "/old/db");
    world.run(RENAME).await.exits(0);
    world.skip(7 * DAY).await;
    world.run("list").await.says("3 to delete").says("7d ago");
    world.run(DELETE_OLD).await.exits(3);
    world.run("list").await.says("1 blocked");

    world.run("resume --yes --retain-old").await.exits(0);
    assert_eq!(world.status().await["state"], "done");
    assert_eq!(replaced_by_tag(&world, "/old/db"), "/new/db");
}

#[tokio::test(start_paused = true)]
async fn a_newer_value_blocks_the_deletion_until_it_is_copied_and_the_copy_can_be_undone() {
    for command in [RENAME, ROTATE] {
        let world = world_with_edited_old_secret(command).await;
        let before_deletion = world.snapshot();
        world.run(DELETE_OLD).await.exits(3).says("/old/db: its value has changed");

        world.run(COPY_NEWER_VALUE).await.exits(0).says("running tasks keep");
        assert_eq!(world.parameter_names(), ["/new/db", "/new/key", "/new/url"]);
        let new_secret = &world.snapshot().parameters["/new/db"];
        assert_eq!(new_secret["value"], "newer");
        assert_eq!(new_secret["settings"]["KeyId"], "alias/data");

        world.on_latest("rollback --yes --to delete").await.exits(0);
        assert_eq!(world.snapshot(), before_deletion);
        world.run(DELETE_OLD).await.exits(3).says("/old/db: its value has changed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_newer_value_can_be_moved_to_the_trash() {
    let world = world_with_edited_old_secret(RENAME).await;
    let copied_value = world.value("/new/db");
    world.run("resume --yes --delete-old --newer-value trash").await.exits(0);
    assert_eq!(world.snapshot().take_trash(), [json!("newer")]);
    assert_eq!(world.value("/new/db"), copied_value);
}

#[tokio::test(start_paused = true)]
async fn writing_the_same_value_again_does_not_block_the_deletion() {
    let world = World::small();
    world.run(ROTATE).await.exits(0);
    world.put("/old/db", &world.value("/old/db").unwrap());
    sleep(Duration::from_secs(1)).await;
    world.run(DELETE_OLD).await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_newer_value_is_not_copied_to_a_secret_that_the_rotation_did_not_create() {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    world.put("/new/db", &world.value("/old/db").unwrap());
    let command = "run --service prod/api --rename /old/db=/new/db --use-existing --soak 0 --yes";
    world.run(command).await.exits(0);
    world.put("/old/db", "newer");
    world.run(COPY_NEWER_VALUE).await.exits(3).says("the newer value of /old/db cannot be copied");
    assert!(world.inputs("PutParameter").is_empty());
}

#[tokio::test(start_paused = true)]
async fn retaining_and_copying_a_newer_value_recover_from_a_fault_at_any_aws_write() {
    const FINISH: &str = "resume --yes --delete-old --newer-value carry --retain /old/url";
    const ROLL_BACK: &str = "rollback --yes --to delete";
    const FAULTS: [InjectedFault; 3] =
        [InjectedFault::KilledBefore, InjectedFault::KilledAfter, InjectedFault::AppliedLate];

    let without_faults = world_with_edited_old_secret(ROTATE).await;
    without_faults.injector.state().writes.clear();
    without_faults.run(FINISH).await.exits(0);
    let writes = without_faults.injector.state().writes.clone();

    for (index, write) in writes.iter().enumerate() {
        if write == "journal" {
            continue;
        }
        for fault in FAULTS {
            for recovery in [FINISH, ROLL_BACK] {
                let world = world_with_edited_old_secret(ROTATE).await;
                let before = world.snapshot();
                world.injector.state().writes.clear();
                world.injector.state().fault_at_write = Some((index, fault));
                world.run(FINISH).await;
                world.on_latest(recovery).await.exits(0);
                let expected = if recovery == FINISH { without_faults.snapshot() } else { before };
                assert_eq!(world.snapshot(), expected, "{fault:?} at {index} of {writes:?}");
                assert_eq!(world.incidents(), IncidentCounters::default());
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_old_secrets_can_still_be_retained_after_an_interrupted_deletion() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.kill_at(DELETE_OLD, "GetParameterHistory", 1).await;
    let next_write = world.injector.state().writes.len();
    world.injector.state().fault_at_write = Some((next_write + 3, InjectedFault::KilledAfter));
    assert_eq!(world.run(DELETE_OLD).await.exit, None);
    // The journal shows that the deletion had started.
    assert!(world.journals().contains("tombstone"));

    world.run("resume --yes --retain-old").await.exits(0);
    assert_eq!(world.status().await["retained"].as_array().unwrap().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn overdue_trash_is_reported_and_kept_until_it_is_purged() {
    let world = World::small();
    world.run(&format!("{ROTATE} --delete-old --keep 3d")).await.exits(0).says("changeover purge");
    world.skip(2 * DAY).await;
    assert_eq!(world.status().await["trash_overdue"], false);
    world.skip(2 * DAY).await;
    world.run("list").await.says("trash overdue");
    world.run("status").await.says("past the retention period");
    world.run("audit").await.exits(0).says("old-trash");
    world.on_latest("purge").await.exits(2).says("--yes");
    assert_eq!(world.snapshot().take_trash().len(), 1);

    world.kill_after(&format!("purge --yes {}", world.id().await), "DeleteParameters").await;
    world.on_latest("purge --yes").await.exits(0).says("Permanently deleted");
    world.on_latest("purge --yes").await.exits(0).says("is empty");
    let status = world.status().await;
    assert_eq!(status["state"], "done");
    assert_eq!(status["trash"], json!([]));
    assert_eq!(world.parameter_names().len(), 3);
    world.on_latest("rollback --yes").await.exits(3).says("was purged");
}

#[tokio::test(start_paused = true)]
async fn a_purge_keeps_trash_that_is_still_needed_in_use_or_created_by_someone_else() {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    world.run(ROTATE).await.exits(0);
    world.kill_at(DELETE_OLD, "GetParameterHistory", 2).await;
    world.run("purge --yes").await.exits(3).says("may still need its trash");
    world.run(DELETE_OLD).await.exits(0);

    let trash_copy = format!("/changeover/trash/{}/1", world.id().await);
    add_reader(&world, &trash_copy);
    world.on_latest("purge --yes").await.exits(3).says("still used by task definition job");

    world.call("DeleteParameter", json!({"Name": trash_copy}));
    world.put(&trash_copy, "theirs");
    world.on_latest("purge --yes").await.exits(0).says("this rotation did not create it");
    assert_eq!(world.value(&trash_copy).unwrap(), "theirs");
}

#[tokio::test(start_paused = true)]
async fn a_newer_value_is_not_copied_if_the_new_secret_has_changed_too() {
    let world = world_with_edited_old_secret(RENAME).await;
    world.put("/new/db", "newest");
    sleep(Duration::from_secs(1)).await;
    world.run(COPY_NEWER_VALUE).await.exits(3).says("and so has the new secret's");
    assert_eq!(world.value("/new/db").unwrap(), "newest");
}

#[tokio::test(start_paused = true)]
async fn the_trash_prefix_can_be_changed_when_writing_to_the_trash_is_denied() {
    let world = World::small();
    world.deny_without_warning("ssm:PutParameter on /changeover/");
    world.run(&format!("{ROTATE} --delete-old")).await.exits(5).says("--trash-prefix");
    world.run("resume --yes --delete-old --trash-prefix /team/trash").await.exits(0);
    world.run("purge --yes").await.exits(0).says("Permanently deleted /team/trash/");
}

#[tokio::test(start_paused = true)]
async fn a_refused_rollback_says_which_rotation_deleted_the_secret_that_it_needs() {
    let worker =
        json!({"cluster": "prod", "name": "worker", "desired": 1, "secrets": {"DB": "/old/db"}});
    let world = World::small_with(&json!({"services": [worker]}), &json!({}));
    let rename_for_worker = "run --service prod/worker --rename /old/db=/worker/db --soak 0 --yes";
    world.run(rename_for_worker).await.exits(0);
    let first = world.id().await;
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    let second = world.id().await;

    let refusal = world.run(&format!("rollback --yes {first}")).await.exits(3);
    let advice = format!("First restore the secrets that rotation {second} deleted");
    refusal.says(&advice).says("--to delete");
}
