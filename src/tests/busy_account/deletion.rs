//! Tests step 5, and hooks that revoke the old value, after someone else has changed the account.

use super::*;
use crate::tests::world::{RENAME, RunOutput, WATCH_POLL};

const RENAME_FOR_WORKER: &str = "run --service prod/worker --rename /old/db=/worker/db --yes";

/// Returns how often [`REVOKE_HOOK`] has run.
fn revocations(world: &World) -> usize {
    world.lines_of("revoked").len()
}

#[tokio::test(start_paused = true)]
async fn an_in_place_rotation_deploys_nothing_after_someone_restores_the_old_value() {
    let world = world_with_api();
    let command = format!("{} --in-place --until create", rotate_command(&world, REVOKE_HOOK));
    world.run(&command).await.exits(0);
    world.put("/old/db", OLD_VALUE);
    wait_for_aws().await;
    world.run(DELETE_OLD).await.exits(5).says("/old/db no longer has the value");
    assert!(world.inputs("UpdateService").is_empty());
    assert_eq!(revocations(&world), 0);
}

#[tokio::test(start_paused = true)]
async fn writing_the_same_new_value_again_blocks_nothing() {
    let world = world_with_api();
    world.run(&format!("{} --until create", rotate_command(&world, REVOKE_HOOK))).await.exits(0);
    let new_value = world.value("/old/db-v2").unwrap();
    world.put("/old/db-v2", &new_value);
    world.run("resume --yes").await.exits(0);
    world.put("/old/db-v2", &new_value);
    world.run(DELETE_OLD).await.exits(0);
    assert_eq!(revocations(&world), 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_secret_that_was_given_the_old_value_blocks_step_5() {
    for finish in [DELETE_OLD, "resume --yes --retain-old"] {
        let world = world_with_api();
        world.run(&rotate_command(&world, "")).await.exits(0);
        world.put("/old/db-v2", OLD_VALUE);
        wait_for_aws().await;
        world.run(finish).await.exits(3).says("/old/db-v2 has the old value");
        assert_eq!(world.status().await["state"], "awaiting-deletion");
        assert!(world.value("/old/db").is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_secret_that_was_given_the_edited_value_of_the_old_one_blocks_step_5() {
    let world = world_with_api();
    world.run(&rotate_command(&world, "")).await.exits(0);
    for name in ["/old/db", "/old/db-v2"] {
        world.put(name, "edited");
    }
    wait_for_aws().await;
    let delete = format!("{DELETE_OLD} --newer-value discard");
    world.run(&delete).await.exits(3).says("/old/db-v2 has the old value");
    assert!(world.value("/old/db").is_some());
}

#[tokio::test(start_paused = true)]
async fn nothing_is_revoked_until_the_tasks_have_run_with_the_current_value() {
    let world = world_with_api();
    world.run(&rotate_command(&world, REVOKE_HOOK)).await.exits(0);
    world.put("/old/db-v2", "never tried");
    wait_for_aws().await;
    world.run(DELETE_OLD).await.exits(3).says("/old/db-v2 has changed");
    assert_eq!(revocations(&world), 0);

    world.account(|account| ship_new_image(account, "api"));
    wait_for_aws().await;
    world.run(DELETE_OLD).await.exits(0);
    assert_eq!(revocations(&world), 1);
}

#[tokio::test(start_paused = true)]
async fn the_undo_of_a_hook_gets_the_value_that_the_rotation_wrote() {
    let world = world_with_api();
    let hooks = "after_create = [{ run = 'true', undo = 'cat >>undo-input', values = true }]";
    world.run(&rotate_command(&world, hooks)).await.exits(0);
    let new_value = world.value("/old/db-v2").unwrap();
    world.put("/old/db-v2", OLD_VALUE);
    world.run("rollback --yes").await.exits(0);
    let expected = json!({"DB": {"old": OLD_VALUE, "new": new_value}});
    assert_eq!(world.lines_of("undo-input"), [expected.to_string()]);
}

#[tokio::test(start_paused = true)]
async fn a_reader_still_blocks_step_5_after_someone_else_has_deleted_the_old_secret() {
    for hooks in [REVOKE_HOOK, ""] {
        let world = world_with_api_and_worker(json!({}));
        world.run(&format!("{} --delete-old", rotate_command(&world, hooks))).await.exits(3);
        world.call("DeleteParameter", json!({"Name": "/old/db"}));
        wait_for_aws().await;
        world.run(DELETE_OLD).await.exits(3).says("prod/worker (worker:1) cannot start tasks");
        assert_eq!(revocations(&world), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reverted_service_blocks_step_5_even_if_there_is_nothing_to_delete() {
    for hooks in [REVOKE_HOOK, ""] {
        let world = World::small_with(&json!({}), &json!({"environment": {"TOKEN": "plain-text"}}));
        let plan = format!(
            "services = 'prod/api'\n\
             [secrets]\nTOKEN = {{ value = 'generate', name = '/old/token' }}\n\
             [hooks]\n{hooks}"
        );
        world.run(&format!("run {} --soak 0 --yes", world.file("plan.toml", plan))).await.exits(0);
        world.account(|account| deploy(account, "api", "api:1"));
        wait_for_aws().await;
        world.run(DELETE_OLD).await.exits(3).says("prod/api is on api:1");
        assert_eq!(revocations(&world), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_is_not_revoked_while_a_renamed_copy_of_it_is_in_use() {
    for rename_comes_first in [false, true] {
        let world = world_with_api_and_worker(json!({}));
        let rename = format!("{RENAME_FOR_WORKER} --soak 0");
        if rename_comes_first {
            world.run(&rename).await.exits(0);
        }
        world.run(&rotate_command(&world, REVOKE_HOOK)).await.exits(0);
        let api_rotation = world.id().await;
        if !rename_comes_first {
            world.run(&rename).await.exits(0);
        }
        let finish = format!("{DELETE_OLD} {api_rotation}");
        world.run(&finish).await.exits(3).says("prod/worker").says("/worker/db");
        assert_eq!(revocations(&world), 0);

        world.run("run --service prod/worker --set DB=generate --soak 0 --yes").await.exits(0);
        world.run(&finish).await.exits(0);
        assert_eq!(revocations(&world), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_is_not_revoked_while_tasks_have_it_from_a_copy_that_was_edited_since() {
    let world = world_with_api_and_worker(json!({}));
    world.run(&format!("{RENAME_FOR_WORKER} --soak 0")).await.exits(0);
    world.run(&rotate_command(&world, REVOKE_HOOK)).await.exits(0);
    let finish = format!("{DELETE_OLD} {}", world.id().await);
    world.put("/worker/db", "edited by hand");
    wait_for_aws().await;
    world.run(&finish).await.exits(3).says("prod/worker").says("earlier version of /worker/db");
    assert_eq!(revocations(&world), 0);

    world.account(|account| ship_new_image(account, "worker"));
    wait_for_aws().await;
    world.run(&finish).await.exits(0);
    assert_eq!(revocations(&world), 1);
}

#[tokio::test(start_paused = true)]
async fn a_secret_is_kept_while_an_unverified_rotation_may_need_it_to_roll_back() {
    let world = world_with_api_and_worker(json!({}));
    world.run(&rotate_command(&world, "")).await.exits(0);
    let api_rotation = world.id().await;
    world.kill_at(&format!("{RENAME_FOR_WORKER} --soak 1h"), WATCH_POLL, 1).await;
    let worker_rotation = world.id().await;
    wait_for_aws().await;

    let refusal = world.run(&format!("{DELETE_OLD} {api_rotation}")).await;
    refusal.exits(3).says(&format!("rotation {worker_rotation}"));
    world.run(&format!("rollback --yes {worker_rotation}")).await.exits(0);
    assert_eq!(revision_of(&world, WORKER), "worker:1");
}

#[tokio::test(start_paused = true)]
async fn the_short_status_gives_only_the_first_of_several_blocked_secrets() {
    let secrets = json!({"DB": "/old/db", "KEY": "/old/key"});
    let worker = json!({"cluster": "prod", "name": "worker", "desired": 1, "secrets": secrets});
    let world = World::small_with(&json!({"services": [worker]}), &json!({}));
    world.run(&format!("{RENAME} --delete-old")).await.exits(3);
    let mentions = |output: RunOutput| output.stdout.matches("still used by").count();
    assert_eq!(mentions(world.run("status").await.exits(0)), 1);
    assert_eq!(mentions(world.run("status --full").await.exits(0)), 2);
}

#[tokio::test(start_paused = true)]
async fn a_before_delete_hook_waits_for_readers_but_does_not_prevent_retaining() {
    let world = world_with_api_and_worker(json!({}));
    let hooks = REVOKE_HOOK.replace("after_delete", "before_delete");
    world.run(&format!("{} --delete-old", rotate_command(&world, &hooks))).await.exits(3);
    world.run("resume --yes --retain-old").await.exits(0).says("before_delete hook did not run");
    assert_eq!(revocations(&world), 0);
}

#[tokio::test(start_paused = true)]
async fn in_strict_mode_an_incomplete_search_blocks_revoking_an_in_place_value() {
    let world = world_with_api();
    world.deny("scheduler:ListSchedules");
    let flags = "--in-place --strict --delete-old --override operator";
    let command = format!("{} {flags}", rotate_command(&world, REVOKE_HOOK));
    world.run(&command).await.exits(3).says("could not be searched: schedules");
    assert_eq!(revocations(&world), 0);
    world.run(&format!("{DELETE_OLD} --no-strict")).await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn an_in_place_rotation_revokes_the_old_value_only_after_other_services_have_restarted() {
    let world = world_with_api_and_worker(json!({}));
    let command = format!("{} --in-place --delete-old", rotate_command(&world, REVOKE_HOOK));
    world.run(&command).await.exits(3).says("prod/worker");
    world.account(|account| ship_new_image(account, "worker"));
    wait_for_aws().await;
    world.run(DELETE_OLD).await.exits(0);
    assert_eq!(revocations(&world), 1);
}

#[tokio::test(start_paused = true)]
async fn an_after_delete_hook_gets_the_old_value_even_if_no_copy_is_kept() {
    for flag in ["--emergency", "--no-trash"] {
        for is_killed in [false, true] {
            let world = world_with_api();
            let command = format!("{} {flag} --delete-old", rotate_command(&world, REVOKE_HOOK));
            if is_killed {
                world.kill_after(&command, "DeleteParameters").await;
                world.run(DELETE_OLD).await.exits(0);
            } else {
                world.run(&command).await.exits(0);
            }
            let values = json!({"DB": {"old": OLD_VALUE, "new": world.value("/old/db-v2")}});
            assert_eq!(world.lines_of("revoked"), [values.to_string()]);
            assert_eq!(world.parameter_names(), ["/old/db-v2", "/old/key", "/old/url"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_references_a_missing_secret_is_not_deployed() {
    let world = world_with_api();
    world.run(&format!("{} --until register", rotate_command(&world, ""))).await.exits(0);
    world.call("DeleteParameter", json!({"Name": "/old/url"}));
    wait_for_aws().await;
    world.run("resume --yes --on-failure stop").await.exits(5).says("/old/url");
    assert!(world.inputs("UpdateService").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_later_rotation_of_the_new_secret_does_not_block_the_earlier_deletion() {
    let world = world_with_api();
    world.run(RENAME).await.exits(0);
    let first = world.id().await;
    world.run(&format!("{} --delete-old", rotate_command(&world, ""))).await.exits(0);
    world.run(&format!("{DELETE_OLD} {first}")).await.exits(0);
    assert_eq!(world.value("/old/db"), None);
}

#[tokio::test(start_paused = true)]
async fn a_newer_value_is_not_copied_to_a_secret_that_someone_else_recreated() {
    let world = world_with_api();
    world.run(RENAME).await.exits(0);
    world.call("DeleteParameter", json!({"Name": "/new/db"}));
    sleep(Duration::from_secs(60)).await;
    world.put("/new/db", OLD_VALUE);
    world.put("/old/db", "newer");
    wait_for_aws().await;
    let copy_newer_value = format!("{DELETE_OLD} --newer-value carry");
    world.run(&copy_newer_value).await.exits(3).says("and so has the new secret's");
    assert_eq!(world.value("/new/db").unwrap(), OLD_VALUE);
    assert_eq!(world.value("/old/db").unwrap(), "newer");
}
