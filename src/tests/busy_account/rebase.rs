//! Tests `rollback --rebase`, which restores the old references on top of someone else's revision.

use super::*;
use crate::sim::IncidentCounters;
use crate::tests::fault_injector::InjectedFault;
use crate::tests::world::{RENAME, ROTATE};

const REBASE: &str = "rollback --yes --rebase";

/// Runs `command`, then lets a pipeline deploy a new image on top of its revision, as `api:3`.
async fn run_then_ship_new_image(world: &World, command: &str) {
    world.run(command).await.exits(0);
    world.account(|account| ship_new_image(account, "api"));
    wait_for_aws().await;
}

/// Acts as someone else: copies the revision that `api` is on, applies `edit`, and deploys it.
fn deploy_copy_of_current_revision(account: &mut Account, edit: fn(&mut Value)) {
    let current = &account.services[API].primary().revision;
    let mut body = account.resources.revisions[current].body.clone();
    edit(&mut body);
    account.call("RegisterTaskDefinition", &body).unwrap();
    deploy(account, "api", "api");
}

/// Sorts the secrets of the first container by name, so that their order does not matter.
fn with_sorted_secrets(mut containers: Value) -> Value {
    let secrets = containers[0]["secrets"].as_array_mut().unwrap();
    secrets.sort_by_key(|secret| secret["name"].to_string());
    containers
}

#[tokio::test(start_paused = true)]
async fn a_rebase_after_step_5_keeps_their_image_and_restores_the_old_references() {
    let world = world_with_api();
    let before = world.snapshot();
    let original_containers = world.containers(API);
    run_then_ship_new_image(&world, &format!("{ROTATE} --delete-old")).await;

    let writes_before = world.aws_writes();
    let refusal = world.on_latest("rollback --yes").await.exits(3).says("--rebase");
    assert!(!refusal.combined().contains("--adopt"));
    assert_eq!(world.aws_writes(), writes_before, "a rebase is never automatic");

    world.on_latest(REBASE).await.exits(0).says("prod/api is healthy");
    let mut after = world.snapshot();
    after.take_trash();
    assert_eq!(world.containers(API), with_new_image(original_containers));
    assert_eq!(after.parameters, before.parameters);
    assert_eq!(world.incidents(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn a_rebase_undoes_every_kind_of_change() {
    let service = json!({
        "secrets": {
            "USER": "secretsmanager:old/login:user::",
            "PASSWORD": "secretsmanager:old/login:password::",
        },
        "environment": {"TOKEN": "plain-text"},
    });
    for change in [
        "--set PASSWORD=generate",
        "--rename /old/db=secretsmanager:new/db",
        "--set TOKEN=environment --name TOKEN=/new/token",
        "--set ADDED=generate --name ADDED=/new/added",
        "--remove URL",
        "--refer DB=/old/url",
    ] {
        let world = World::small_with(&json!({}), &service);
        let expected = with_sorted_secrets(with_new_image(world.containers(API)));
        let command = format!("run --service prod/api {change} --soak 0 --yes --delete-old");
        run_then_ship_new_image(&world, &command).await;
        world.on_latest("rollback --yes").await.exits(3);
        world.on_latest(REBASE).await.exits(0);
        assert_eq!(with_sorted_secrets(world.containers(API)), expected, "{change}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rebase_that_is_killed_after_any_write_resumes_without_a_duplicate_revision() {
    let prepare = async || {
        let world = world_with_api();
        run_then_ship_new_image(&world, RENAME).await;
        world.injector.state().writes.clear();
        world
    };
    let uninterrupted = prepare().await;
    uninterrupted.run(REBASE).await.exits(0);
    let write_count = uninterrupted.injector.state().writes.len();
    for index in 0..write_count - 1 {
        let world = prepare().await;
        world.injector.state().fault_at_write = Some((index, InjectedFault::KilledAfter));
        assert_eq!(world.run(REBASE).await.exit, None);
        world.run("resume --yes").await.exits(0);
        assert_eq!(world.snapshot(), uninterrupted.snapshot(), "killed after write {index}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rebase_starts_over_if_they_deploy_again_and_leaves_no_unused_revision() {
    let world = world_with_api();
    run_then_ship_new_image(&world, RENAME).await;
    world.on_call("RegisterTaskDefinition", 1, |account| ship_new_image(account, "api"));
    world.run(REBASE).await.exits(0);
    let active_revisions: Vec<String> = world.snapshot().active_revisions.into_iter().collect();
    assert_eq!(active_revisions, ["api:1", "api:3", "api:4", "api:6"]);
    assert_eq!(revision_of(&world, API), "api:6");
}

#[tokio::test(start_paused = true)]
async fn resuming_forward_after_a_failed_rebase_deploys_their_revision() {
    let world = world_with_api();
    run_then_ship_new_image(&world, &rotate_command(&world, "")).await;
    world.put("/old/db", "wrong-password");
    world.run(REBASE).await.exits(6);
    world.run("resume --yes --forward").await.exits(0);
    assert_eq!(revision_of(&world, API), "api:3");
}

#[tokio::test(start_paused = true)]
async fn a_resumed_rebase_needs_new_approval_if_someone_has_deployed_again() {
    let world = world_with_api();
    run_then_ship_new_image(&world, &rotate_command(&world, "")).await;
    world.kill_after(REBASE, "RegisterTaskDefinition").await;
    let apply_hotfix =
        |body: &mut Value| body["containerDefinitions"][0]["image"] = json!("hotfix");
    world.account(|account| deploy_copy_of_current_revision(account, apply_hotfix));
    wait_for_aws().await;
    world.run("resume --yes").await.exits(3).says("--rebase");
    assert_eq!(revision_of(&world, API), "api:5");
}

#[tokio::test(start_paused = true)]
async fn a_rebase_finishes_when_their_revision_is_identical_to_ours() {
    let world = world_with_api();
    world.run(&rotate_command(&world, "")).await.exits(0);
    world.account(|account| deploy_copy_of_current_revision(account, |_unchanged| {}));
    wait_for_aws().await;
    world.run(REBASE).await.exits(0);
    assert_eq!(world.value("/old/db-v2"), None);
}

#[tokio::test(start_paused = true)]
async fn an_in_place_rebase_reverts_a_service_that_was_put_on_our_revision_during_the_rollback() {
    let world = world_with_api();
    world
        .run(&format!("{} --in-place --until register", rotate_command(&world, "")))
        .await
        .exits(0);
    world.account(|account| account.consistency.lag = 0);
    world.on_call("ListClusters", 1, |account| deploy(account, "api", "api"));
    world.run("rollback --yes").await.exits(6).says("api:2 is not deregistered");
    wait_for_aws().await;
    world.run(REBASE).await.exits(0);
    assert_eq!(revision_of(&world, API), "api:1");
    assert_eq!(world.value("/old/db").as_deref(), Some(OLD_VALUE));
}
