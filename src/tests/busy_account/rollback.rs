//! Tests rolling back after other people's deployments, and after other rotations.

use super::*;
use crate::tests::in_place::values_in_running_tasks;
use crate::tests::world::{RENAME, ROTATE};

/// A hook that simulates a database that accepts only one password at a time. It appends the
/// password that it switches to, `new` or `old`, to the file `password`.
const SWITCH_PASSWORD_HOOK: &str =
    "after_update = [{ run = 'echo new >>password', undo = 'echo old >>password' }]";

/// Returns the behaviour of a service whose tasks crash on a new revision.
fn crashing_behaviour() -> Value {
    json!({"trouble": {"kind": "crash", "after": 0.2}})
}

/// Makes a pipeline deploy a new image to the healthy canary just before the next wave is updated.
fn redeploy_canary_before_second_wave(world: &World) {
    world.on_call("UpdateService", 2, |account| ship_new_image(account, "api"));
}

/// Returns the revisions that `prod/api` and `prod/worker` are on.
fn deployed_revisions(world: &World) -> [String; 2] {
    [revision_of(world, API), revision_of(world, WORKER)]
}

#[tokio::test(start_paused = true)]
async fn going_forward_again_does_not_reuse_an_old_value_that_someone_wrote_to_the_new_secret() {
    let world = World::small();
    world.run(ROTATE).await.exits(0);
    let old_value = world.value("/old/db").unwrap();
    world.put("/new/db", &old_value);
    wait_for_aws().await;
    world.run("rollback --yes").await.exits(0);
    let id = world.id().await;
    world.run(&format!("resume {id} --forward --yes --delete-old")).await.exits(0);
    assert_ne!(world.value("/new/db").unwrap(), old_value);
}

#[tokio::test(start_paused = true)]
async fn a_failing_service_is_rolled_back_even_if_the_canary_cannot_be() {
    for is_automatic in [true, false] {
        let world = world_with_api_and_worker(crashing_behaviour());
        let original_containers = world.containers(API);
        redeploy_canary_before_second_wave(&world);
        let command = format!("{} --include-readers", rotate_command(&world, ""));
        let rollback = if is_automatic {
            world.run(&command).await
        } else {
            world.run(&format!("{command} --on-failure stop")).await.exits(5);
            world.run("rollback --yes").await
        };
        rollback.exits(6).says("prod/worker is healthy").says("prod/api").says("--rebase");
        assert_eq!(deployed_revisions(&world), ["api:3", "worker:1"]);
        assert!(world.value("/old/db-v2").is_some());

        world.run("rollback --yes --rebase").await.exits(0);
        assert_eq!(world.containers(API), with_new_image(original_containers));
        assert_eq!(world.value("/old/db-v2"), None);
    }
}

#[tokio::test(start_paused = true)]
async fn an_in_place_rotation_rolls_back_a_failing_service_even_if_the_canary_cannot_be() {
    let mut always_crashing = crashing_behaviour();
    always_crashing["trouble_everywhere"] = json!(true);
    let world = world_with_api_and_worker(always_crashing);
    redeploy_canary_before_second_wave(&world);
    let command =
        format!("{} --include-readers --in-place --on-failure stop", rotate_command(&world, ""));
    world.run(&command).await.exits(5);
    world.account(|account| account.services[WORKER].simulation.fault = None);
    world.run("rollback --yes").await.exits(6);
    assert_eq!(deployed_revisions(&world), ["api:3", "worker:1"]);
    assert_eq!(world.value("/old/db").unwrap(), OLD_VALUE);

    world.run("rollback --yes --rebase").await.exits(0);
    assert_eq!(values_in_running_tasks(&world), [OLD_VALUE.into()].into());
}

#[tokio::test(start_paused = true)]
async fn a_service_is_rolled_back_even_if_another_service_has_lost_an_old_secret() {
    let world = world_with_api_and_worker(crashing_behaviour());
    let command = format!("{} --include-readers --on-failure stop", rotate_command(&world, ""));
    world.run(&command).await.exits(5);
    world.call("DeleteParameter", json!({"Name": "/old/url"}));
    wait_for_aws().await;
    world.run("rollback --yes").await.exits(6).says("/old/url");
    assert_eq!(deployed_revisions(&world), ["api:2", "worker:1"]);
}

#[tokio::test(start_paused = true)]
async fn the_password_is_not_switched_back_while_someone_elses_deployment_uses_the_new_one() {
    for flags in ["--in-place", ""] {
        let world = world_with_api();
        world
            .run(&format!("{} {flags}", rotate_command(&world, SWITCH_PASSWORD_HOOK)))
            .await
            .exits(0);
        world.account(|account| ship_new_image(account, "api"));
        wait_for_aws().await;
        world.run("rollback --yes").await.exits(3).says("--rebase");
        assert_eq!(world.lines_of("password"), ["new"]);

        world.run("rollback --yes --rebase").await.exits(0);
        assert_eq!(world.lines_of("password"), ["new", "old"]);
        assert_eq!(values_in_running_tasks(&world), [OLD_VALUE.into()].into());
    }
}

#[tokio::test(start_paused = true)]
async fn the_password_is_not_switched_back_while_another_service_uses_the_new_one() {
    let world = world_with_api_and_worker(json!({}));
    world
        .run(&format!("{} --in-place", rotate_command(&world, SWITCH_PASSWORD_HOOK)))
        .await
        .exits(0);
    world.account(|account| ship_new_image(account, "worker"));
    wait_for_aws().await;
    world.run("rollback --yes").await.exits(6).says("prod/worker");
    assert_eq!(world.lines_of("password"), ["new"]);
    assert_ne!(world.value("/old/db").unwrap(), OLD_VALUE);
}

#[tokio::test(start_paused = true)]
async fn the_password_is_not_switched_back_while_a_service_cannot_be_rolled_back() {
    let world = world_with_api_and_worker(json!({}));
    let command = format!("{} --include-readers", rotate_command(&world, SWITCH_PASSWORD_HOOK));
    world.run(&command).await.exits(0);
    world.call("DeleteParameter", json!({"Name": "/old/url"}));
    wait_for_aws().await;
    world.run("rollback --yes").await.exits(3).says("/old/url").says("--allow-outdated-values");
    assert_eq!(world.lines_of("password"), ["new"]);
}

#[tokio::test(start_paused = true)]
async fn in_place_rotations_roll_back_in_version_order_even_if_the_clocks_disagree() {
    let world = world_with_api_and_worker(json!({}));
    world.call("s3:CreateBucket", json!({"Bucket": "team", "Region": "eu-west-1"}));
    let second_machine = world.colleague("second", 0).with_s3_state("team");
    // This clock is an hour ahead, so the earlier rotation has the later timestamps.
    let first_machine = world.colleague("first", 3600).with_s3_state("team");
    let rotate_in_place = async |machine: &World, service| {
        let command = format!(
            "run --service prod/{service} --set DB=generate --in-place --soak 0 --yes --json"
        );
        let last_event = machine.run(&command).await.exits(0).events().pop().unwrap();
        last_event["id"].as_str().unwrap().to_owned()
    };
    let earlier = rotate_in_place(&first_machine, "api").await;
    let later = rotate_in_place(&second_machine, "worker").await;

    first_machine.run(&format!("rollback --yes {earlier}")).await.exits(3).says(&later);
    second_machine.run(&format!("rollback --yes {later}")).await.exits(0);
    first_machine.run(&format!("rollback --yes {earlier}")).await.exits(0);
    assert_eq!(first_machine.value("/old/db").unwrap(), OLD_VALUE);
}

#[tokio::test(start_paused = true)]
async fn rolling_back_to_a_value_that_another_rotation_may_have_revoked_has_to_be_allowed() {
    let world = world_with_api_and_worker(json!({}));
    world.run(&rotate_command(&world, REVOKE_HOOK)).await.exits(0);
    let api_rotation = world.id().await;
    let rotate_worker = "run --service prod/worker --set DB=generate --soak 0 --yes --delete-old";
    world.run(rotate_worker).await.exits(0);
    let worker_rotation = world.id().await;
    world.run(&format!("{DELETE_OLD} {api_rotation}")).await.exits(0);

    let refusal = world.run(&format!("rollback --yes {worker_rotation}")).await;
    refusal.exits(3).says(&api_rotation).says("--allow-outdated-values");
}

#[tokio::test(start_paused = true)]
async fn a_value_that_an_earlier_rotation_revoked_does_not_block_rolling_back_a_later_one() {
    const ROTATE_AGAIN: &str =
        "run --service prod/api --set DB=generate --soak 0 --yes --delete-old";
    let with_json_secret = json!({"secrets": {"DB": "secretsmanager:old/login:password::"}});
    let with_parameter = json!({});
    for (service, first_flag) in [
        (&with_json_secret, "--no-trash"),
        (&with_json_secret, ""),
        (&with_parameter, "--in-place"),
    ] {
        let world = World::small_with(&json!({}), service);
        let first_rotation =
            format!("{} {first_flag} --delete-old", rotate_command(&world, REVOKE_HOOK));
        world.run(&first_rotation).await.exits(0);
        world.run(ROTATE_AGAIN).await.exits(0);
        world.run(ROTATE_AGAIN).await.exits(0);
        world.on_latest("rollback --yes").await.exits(0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_waits_for_a_later_rotation_does_not_block_rolling_that_one_back() {
    let world = world_with_api_and_worker(json!({}));
    world.run(&format!("{} --include-readers", rotate_command(&world, ""))).await.exits(0);
    let earlier = world.id().await;
    world.run("run --service prod/api --set KEY=generate --soak 0 --yes").await.exits(0);
    let later = world.id().await;
    world.run(&format!("rollback --yes {earlier}")).await.exits(6).says(&later);
    world.run(&format!("rollback --yes {later}")).await.exits(0);
    world.run(&format!("resume --yes {earlier}")).await.exits(0);
    assert_eq!(deployed_revisions(&world), ["api:1", "worker:1"]);
}

#[tokio::test(start_paused = true)]
async fn our_revision_is_not_deregistered_after_someone_else_deploys_it_to_our_service() {
    let world = world_with_api();
    world.run(&format!("{RENAME} --until register")).await.exits(0);
    world.account(|account| deploy(account, "api", "api"));
    wait_for_aws().await;
    world.run("rollback --yes --to register").await.exits(3).says("api:2");
    assert!(world.snapshot().active_revisions.contains("api:2"));

    world.run("rollback --yes --rebase").await.exits(0);
    assert_eq!(revision_of(&world, API), "api:1");
    assert_eq!(world.parameter_names().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn our_secrets_are_recognized_by_their_versions_after_their_tags_are_removed() {
    let service = json!({"secrets": {"TOKEN": "secretsmanager:old/token"}});
    let world = World::small_with(&json!({}), &service);
    let secret_names = || world.snapshot().parameters.into_keys().collect::<Vec<_>>();
    let names_before = secret_names();
    world.run(&format!("{ROTATE} --rename secretsmanager:old/=secretsmanager:new/")).await.exits(0);
    let remove_all_tags = |account: &mut Account| {
        for parameter in account.resources.parameters.values_mut() {
            parameter.tags.clear();
        }
        for secret in account.resources.secrets.values_mut() {
            secret.tags.clear();
        }
    };
    world.account(remove_all_tags);
    world.put("/new/key", &world.value("/new/key").unwrap());
    world.run("rollback --yes").await.exits(0);
    world.account(remove_all_tags);
    world.run("purge --yes").await.exits(0);
    assert_eq!(secret_names(), names_before);
}

#[tokio::test(start_paused = true)]
async fn an_in_place_rollback_does_not_restore_a_version_of_a_recreated_parameter() {
    let world = world_with_api();
    world.run(&format!("{} --in-place", rotate_command(&world, ""))).await.exits(0);
    let new_value = world.value("/old/db").unwrap();
    world.call("DeleteParameter", json!({"Name": "/old/db"}));
    sleep(Duration::from_secs(60)).await;
    world.put("/old/db", "placeholder");
    world.put("/old/db", &new_value);
    wait_for_aws().await;
    world.run("rollback --yes").await.says("version 1 of /old/db no longer exists");
    assert_eq!(world.value("/old/db").unwrap(), new_value);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_someone_wrote_over_ours_after_a_kill_is_not_mistaken_for_ours() {
    let world = world_with_api();
    world.kill_after(&rotate_command(&world, ""), "PutParameter").await;
    world.put("/old/db-v2", OLD_VALUE);
    wait_for_aws().await;
    world.run("resume --yes --on-failure stop").await.says("/old/db-v2 no longer has the value");
    assert!(world.inputs("UpdateService").is_empty());
}

/// Resuming forward first finishes the undo that had started, which deploys the original revision
/// again.
#[tokio::test(start_paused = true)]
async fn resuming_forward_from_a_failed_rollback_deploys_nothing_that_cannot_start() {
    let world = world_with_api();
    world.run(&format!("{} --in-place", rotate_command(&world, ""))).await.exits(0);
    world.on_call("UpdateService", 1, |account| {
        account.call("DeleteParameter", &json!({"Name": "/old/db"})).unwrap();
    });
    world.run("rollback --yes --to update").await.exits(6);
    wait_for_aws().await;
    let deployments_before = world.inputs("UpdateService").len();
    world.run("resume --yes --forward").await.says("/old/db");
    assert_eq!(world.inputs("UpdateService").len(), deployments_before);
}

#[tokio::test(start_paused = true)]
async fn resuming_forward_from_an_interrupted_rollback_deploys_no_overwritten_value() {
    let world = world_with_api();
    world.run(&format!("{} --in-place", rotate_command(&world, ""))).await.exits(0);
    let id = world.id().await;
    world.kill_after(&format!("rollback {id} --yes --to update"), "UpdateService").await;
    world.put("/old/db", "placeholder");
    wait_for_aws().await;

    let deployments_before = world.inputs("UpdateService").len();
    world
        .on_latest("resume --yes --forward --on-failure stop")
        .await
        .says("no longer has the value");
    assert_eq!(world.inputs("UpdateService").len(), deployments_before);
}
