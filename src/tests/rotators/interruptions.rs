//! Interrupts the rotation of an access key at each write. No key may be lost or left behind.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::{assert_tasks_have_key, key_statuses, rotate_key, world_with_key};
use crate::sim::KeyStatus::{Absent, Active, Inactive};
use crate::tests::fault_injector::InjectedFault::{
    AppliedLate, KilledAfter, KilledBefore, ReplyLost,
};
use crate::tests::world::World;

const FINISH: &str = "resume --forward --yes --delete-old --revoke-in-use";
const ROLL_BACK: &str = "rollback --yes";

/// Returns an account, and the command to interrupt: a rotation, or the rollback of a finished one.
async fn prepare(is_rollback: bool) -> (World, String) {
    let world = world_with_key();
    let mut command = format!("{} --delete-old --revoke-in-use", rotate_key(&world));
    if is_rollback {
        world.run(&command).await.exits(0);
        command = format!("{ROLL_BACK} {}", world.id().await);
    }
    world.injector.state().writes.clear();
    (world, command)
}

async fn interrupt_each_write(is_rollback: bool, recovery: &str) {
    let (baseline, command) = prepare(is_rollback).await;
    baseline.run(&command).await.exits(0);
    let writes = baseline.injector.state().writes.clone();
    let writes = writes.iter().enumerate();
    let selected: Vec<_> =
        writes.filter(|(_, it)| it.ends_with("AccessKey") || it.contains("Parameter")).collect();
    assert!(selected.len() >= 6, "{selected:?}");

    for (index, write) in selected {
        for fault in [KilledBefore, KilledAfter, ReplyLost, AppliedLate] {
            println!("{fault:?} at write {index}, {write}");
            let (world, command) = prepare(is_rollback).await;
            world.injector.state().fault_at_write = Some((index, fault));
            world.run(&command).await;
            world.on_latest(recovery).await.exits(0);

            let statuses = key_statuses(&world);
            let in_use = if recovery == FINISH { statuses.len() - 1 } else { 0 };
            assert_tasks_have_key(&world, in_use);
            assert_eq!(statuses[in_use], Active);
            assert_eq!(statuses.iter().filter(|status| **status == Active).count(), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rotation_resumes() {
    interrupt_each_write(false, FINISH).await;
}

#[tokio::test(start_paused = true)]
async fn a_rotation_rolls_back() {
    interrupt_each_write(false, ROLL_BACK).await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_resumes() {
    interrupt_each_write(true, ROLL_BACK).await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_goes_forward_again() {
    interrupt_each_write(true, FINISH).await;
}

#[tokio::test(start_paused = true)]
async fn a_key_whose_secret_was_never_stored_is_deleted_and_replaced() {
    let world = world_with_key();
    world.kill_after(&rotate_key(&world), "CreateAccessKey").await;
    sleep(Duration::from_hours(1)).await;
    world.run(FINISH).await.exits(0);
    assert_eq!(key_statuses(&world), [Inactive, Absent, Active]);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_someone_else_created_meanwhile_is_left_alone() {
    // One is created too late to be ours. The other has been used.
    for (minutes_later, is_used) in [(10, false), (0, true)] {
        let world = world_with_key();
        world.kill_at(&rotate_key(&world), "CreateAccessKey", 1).await;
        world.account(|account| account.resources.access_keys.truncate(1));
        sleep(Duration::from_mins(minutes_later)).await;
        world.call("CreateAccessKey", json!({"UserName": "uploader"}));
        world.account(|account| account.resources.access_keys[1].is_used_elsewhere = is_used);
        sleep(Duration::from_mins(6)).await;

        world.run("resume --yes").await.exits(5).says("not known to be this rotation's");
        world.run(ROLL_BACK).await.exits(0);
        assert_eq!(key_statuses(&world), [Active, Active]);
    }
}
