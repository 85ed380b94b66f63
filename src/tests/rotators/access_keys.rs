//! Rotates an access key in the simulator, whose IAM shows the use of a key as late as AWS does.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    KEY_ROTATOR, assert_tasks_have_key, key_statuses, rotate_key, world_with_key, write_plan,
};
use crate::sim::KeyStatus::{self, Absent, Active, Inactive};
use crate::tests::iam_policy::{enforce_policy_from, resources_of};
use crate::tests::world::World;

fn set_status(world: &World, index: usize, status: KeyStatus) {
    world.account(|account| account.resources.access_keys[index].set_status(status, account.now));
}

#[tokio::test(start_paused = true)]
async fn step_5_waits_until_iam_could_have_shown_a_use_and_a_purge_deletes_the_key() {
    let world = world_with_key();
    let first = world.run(&rotate_key(&world)).await.exits(0);
    assert_eq!(key_statuses(&world), [Active, Active]);
    assert_tasks_have_key(&world, 1);

    let verified_at = Instant::now();
    let second = world.run("resume --yes --delete-old").await.exits(0);
    assert!(verified_at.elapsed() > Duration::from_mins(15));
    assert_eq!(key_statuses(&world), [Inactive, Active]);
    let rotator = world.status().await["rotators"][0].take();
    assert_eq!([&rotator["old"]["valid"], &rotator["new"]["valid"]], [false, true]);

    let written = world.journals() + &first.combined() + &second.combined();
    for key in world.account(|account| account.resources.access_keys.clone()) {
        assert!(written.contains(&key.id) && !written.contains(&key.secret));
    }

    let id = world.id().await;
    let again = format!("{} --rotate-again", rotate_key(&world));
    world.run(&again).await.exits(3).says(&format!("changeover purge {id}"));
    world.run("purge --yes").await.exits(0);
    assert_eq!(key_statuses(&world), [Absent, Active]);
    world.run(&format!("rollback {id} --yes")).await.exits(3);
    assert_tasks_have_key(&world, 1);

    sleep(Duration::from_secs(5)).await;
    world.run(&again).await.exits(0);
    assert_tasks_have_key(&world, 2);
}

#[tokio::test(start_paused = true)]
async fn a_use_outside_ecs_blocks_step_5_until_the_operator_accepts_it() {
    let world = world_with_key();
    world.account(|account| account.resources.access_keys[0].is_used_elsewhere = true);
    let output = world.run(&format!("{} --delete-old", rotate_key(&world))).await.exits(3);
    output.says("used for s3 in eu-west-1").says("after the old tasks").says("--revoke-in-use");
    assert_eq!(key_statuses(&world), [Active, Active]);
    assert!(world.value("/old/secret").is_some());

    world.run("resume --yes --delete-old --revoke-in-use").await.exits(0);
    assert_eq!(key_statuses(&world), [Inactive, Active]);
    world.run("report").await.says("revoked although it may be in use");
}

#[tokio::test(start_paused = true)]
async fn an_emergency_asks_instead_of_waiting() {
    let world = world_with_key();
    let started = Instant::now();
    let output = world.run(&format!("{} --emergency --delete-old", rotate_key(&world))).await;
    output.exits(3).says("perhaps by an old task").says("--revoke-in-use");
    assert!(started.elapsed() < Duration::from_mins(2));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_after_step_5_activates_the_old_key_first_and_deactivates_the_new_one_last() {
    let world = world_with_key();
    world.run(&format!("{} --delete-old", rotate_key(&world))).await.exits(0);
    world.injector.state().calls.clear();
    world.on_latest("rollback --yes").await.exits(0);

    let mut writes = world.aws_writes();
    writes.retain(|write| write.starts_with("Update"));
    assert_eq!(writes, ["UpdateAccessKey", "UpdateService", "UpdateAccessKey"]);
    assert_eq!(key_statuses(&world), [Active, Inactive]);
    assert_tasks_have_key(&world, 0);

    world.on_latest("resume --forward --yes").await.exits(0);
    assert_eq!(key_statuses(&world), [Active, Active]);
    assert_tasks_have_key(&world, 1);
}

#[tokio::test(start_paused = true)]
async fn a_key_stays_active_while_a_secret_that_has_it_is_retained() {
    for flags in ["--retain-old", "--delete-old --retain /old/secret"] {
        let world = world_with_key();
        world.run(&format!("{} {flags}", rotate_key(&world))).await.exits(0);
        assert_eq!(key_statuses(&world), [Active, Active], "{flags}");
        assert_eq!(world.status().await["rotators"][0]["old"]["valid"], true);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_return_to_a_key_that_someone_else_has_deactivated() {
    let world = world_with_key();
    world.run(&rotate_key(&world)).await.exits(0);
    set_status(&world, 0, Inactive);
    sleep(Duration::from_secs(5)).await;
    world.run("rollback --yes").await.exits(3).says("which is refused");

    // It may have leaked, so not even a rollback of step 5 activates it.
    world.run("resume --yes --delete-old").await.exits(0);
    world.on_latest("rollback --yes").await.exits(3).says("which is refused");
    assert_eq!(key_statuses(&world), [Inactive, Active]);
    assert_tasks_have_key(&world, 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_key_that_someone_has_deactivated_is_not_deployed() {
    let world = world_with_key();
    world.run(&format!("{} --until register", rotate_key(&world))).await.exits(0);
    set_status(&world, 1, Inactive);
    sleep(Duration::from_secs(5)).await;
    world.run("resume --yes").await.exits(5).says("no valid new login");
    assert_tasks_have_key(&world, 0);
}

#[tokio::test(start_paused = true)]
async fn the_preflight_needs_a_free_slot_and_the_right_user() {
    let world = world_with_key();
    world.call("CreateUser", json!({"UserName": "other"}));
    let plan = write_plan(&world, &KEY_ROTATOR.replace("'uploader'", "'other'"));
    world.run(&format!("plan {plan}")).await.exits(3).says("not one of IAM user other");

    world.call("CreateAccessKey", json!({"UserName": "uploader"}));
    sleep(Duration::from_secs(5)).await;
    world.run(&rotate_key(&world)).await.exits(3).says("aws iam delete-access-key");
    assert_eq!(world.aws_writes(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_the_key_that_the_plan_does_not_change_fails_the_preflight() {
    let world = world_with_key();
    let encoded = world.value("/old/secret").unwrap().replace('/', "%2F").replace('+', "%2B");
    world.put("/old/url", &format!("s3://key:{encoded}@uploads"));
    sleep(Duration::from_secs(5)).await;
    let run = rotate_key(&world);
    for flags in ["", "--rename /old/=/new/"] {
        world.run(&format!("{run} {flags}")).await.exits(3).says("would remain in URL");
    }
    world.run(&format!("{run} --set URL=generate")).await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn another_json_key_that_has_the_old_key_fails_the_preflight() {
    let world = world_with_key();
    let [id, secret] = ["/old/id", "/old/secret"].map(|name| world.value(name).unwrap());
    world.put("/old/id", "unrelated");
    world.put("/old/secret", "unrelated");
    let rotator = KEY_ROTATOR.replace("'KEY_ID'", "'id'").replace("'SECRET_KEY'", "'secret'");
    let plan = format!("plan {}", write_plan(&world, &format!("{rotator}json = 'DB'")));
    for (other, exit_code) in [("nothing", 0), (secret.as_str(), 3)] {
        world.put("/old/db", &json!({"id": id, "secret": secret, "other": other}).to_string());
        sleep(Duration::from_secs(5)).await;
        let output = world.run(&plan).await.exits(exit_code);
        assert_eq!(output.combined().contains("would remain in DB"), exit_code == 3);
    }
}

#[tokio::test(start_paused = true)]
async fn abandoning_says_that_both_keys_are_left_active() {
    let world = world_with_key();
    world.run(&rotate_key(&world)).await.exits(0);
    world.run("abandon").await.exits(0).says("which may both log in");
}

#[tokio::test(start_paused = true)]
async fn a_key_in_two_secrets_is_not_changed_in_place() {
    let world = world_with_key();
    let output = world.run(&format!("{} --in-place", rotate_key(&world))).await;
    output.exits(2).says("half of each credential");
    assert_eq!(world.aws_writes(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_policy_of_the_plan_allows_everything_for_that_user_only() {
    let world = world_with_key();
    let plan = write_plan(&world, KEY_ROTATOR);
    let policy = enforce_policy_from(&world, &format!("iam-policy {plan}")).await;
    for user in resources_of(&policy, "iam:CreateAccessKey") {
        assert!(user.starts_with("arn:aws:iam::123456789012:user/") && user.ends_with("/uploader"));
    }
    world.run(&format!("run {plan} --yes --delete-old")).await.exits(0);
    world.on_latest("rollback --yes").await.exits(0);
    world.on_latest("purge --yes").await.exits(0);
    assert_eq!(key_statuses(&world), [Active, Absent]);

    let for_any_rotation = world.run("iam-policy").await.exits(0).json();
    assert_eq!(resources_of(&for_any_rotation, "iam:CreateAccessKey"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn someone_elses_rotator_needs_approval() {
    let world = world_with_key();
    world.call("CreateBucket", json!({"Bucket": "ops"}));
    let [ann, bob] = ["ann", "bob"].map(|user| world.colleague(user, 0).with_s3_state("ops"));
    ann.run(&format!("{} --until create", rotate_key(&ann))).await.exits(0);
    for command in ["resume --yes", "rollback --yes"] {
        let output = bob.run(command).await.exits(3);
        output.says("changes the access keys of IAM user uploader").says("--approve-commands");
    }
    assert_eq!(bob.inputs("ListAccessKeys").len(), 0);
    bob.run("rollback --yes --approve-commands").await.exits(0);
    assert_eq!(key_statuses(&world), [Active, Inactive]);
}
