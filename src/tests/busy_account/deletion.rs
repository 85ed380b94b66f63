//! Step 5, and the hooks that revoke the old value, after others have been at work.

use serde_json::json;

use super::*;
use crate::tests::world::{LOOK, RENAME};

const NOTHING: [&str; 0] = [];
const RENAME_FOR_WORKER: &str = "run --service prod/worker --rename /old/db=/worker/db --yes";

#[tokio::test(start_paused = true)]
async fn nothing_is_deployed_once_the_old_value_is_back_in_place() {
    let world = api();
    world.run(&format!("{} --in-place --until create", rotate(&world, REVOKE))).await.exits(0);
    world.put("/old/db", OLD_VALUE);
    settle().await;
    world.run(FINISH).await.exits(5).says("/old/db no longer has the value");
    assert!(world.inputs("UpdateService").is_empty());
    assert_eq!(world.lines_of("revoked"), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn the_same_value_written_again_blocks_nothing() {
    let world = api();
    world.run(&format!("{} --until create", rotate(&world, REVOKE))).await.exits(0);
    let new = world.value("/old/db-v2").unwrap();
    world.put("/old/db-v2", &new);
    world.run("resume --yes").await.exits(0);
    world.put("/old/db-v2", &new);
    world.run(FINISH).await.exits(0);
    assert_eq!(world.lines_of("revoked").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_new_secret_that_has_the_old_value_again_blocks_step_five() {
    for finish in [FINISH, "resume --yes --retain-old"] {
        let world = api();
        world.run(&rotate(&world, "")).await.exits(0);
        world.put("/old/db-v2", OLD_VALUE);
        settle().await;
        world.run(finish).await.exits(3).says("/old/db-v2 has the old value");
        assert_eq!(world.status().await["state"], "awaiting-deletion");
        assert!(world.value("/old/db").is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_revoked_until_the_tasks_have_run_with_the_current_value() {
    let world = api();
    world.run(&rotate(&world, REVOKE)).await.exits(0);
    world.put("/old/db-v2", "never tried");
    settle().await;
    world.run(FINISH).await.exits(3).says("/old/db-v2 has changed");
    assert_eq!(world.lines_of("revoked"), NOTHING);

    world.account(|account| ship_new_image(account, "api"));
    settle().await;
    world.run(FINISH).await.exits(0);
    assert_eq!(world.lines_of("revoked").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_undo_of_a_hook_gets_the_value_that_we_wrote() {
    let world = api();
    let hooks = "after_create = [{ run = 'true', undo = 'cat >>dropped', values = true }]";
    world.run(&rotate(&world, hooks)).await.exits(0);
    let new = world.value("/old/db-v2").unwrap();
    world.put("/old/db-v2", OLD_VALUE);
    world.run("rollback --yes").await.exits(0);
    assert_eq!(
        world.lines_of("dropped"),
        [json!({"DB": {"old": OLD_VALUE, "new": new}}).to_string()]
    );
}

#[tokio::test(start_paused = true)]
async fn a_reader_still_blocks_after_someone_else_has_deleted_the_secret() {
    for hooks in [REVOKE, ""] {
        let world = api_and_worker(json!({}));
        world.run(&format!("{} --delete-old", rotate(&world, hooks))).await.exits(3);
        world.call("DeleteParameter", json!({"Name": "/old/db"}));
        settle().await;
        world.run(FINISH).await.exits(3).says("prod/worker (worker:1) cannot start tasks");
        assert_eq!(world.lines_of("revoked"), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn with_nothing_to_delete_a_reverted_service_still_blocks_the_end() {
    for hooks in [REVOKE, ""] {
        let world = World::small_with(&json!({}), &json!({"environment": {"TOKEN": "plain-text"}}));
        let plan = format!(
            "services = 'prod/api'\n[secrets]\nTOKEN = {{ value = 'generate', name = '/old/token' }}\n[hooks]\n{hooks}"
        );
        world.run(&format!("run {} --soak 0 --yes", world.file("plan.toml", plan))).await.exits(0);
        world.account(|account| deploy(account, "api", "api:1"));
        settle().await;
        world.run(FINISH).await.exits(3).says("prod/api is on api:1");
        assert_eq!(world.lines_of("revoked"), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_is_not_revoked_while_a_renamed_copy_of_it_is_in_use() {
    for rename_comes_first in [false, true] {
        let world = api_and_worker(json!({}));
        let rename = format!("{RENAME_FOR_WORKER} --soak 0");
        if rename_comes_first {
            world.run(&rename).await.exits(0);
        }
        world.run(&rotate(&world, REVOKE)).await.exits(0);
        let ours = world.id().await;
        if !rename_comes_first {
            world.run(&rename).await.exits(0);
        }
        let finish = format!("{FINISH} {ours}");
        world.run(&finish).await.exits(3).says("prod/worker").says("/worker/db");
        assert_eq!(world.lines_of("revoked"), NOTHING);

        world.run("run --service prod/worker --set DB=generate --soak 0 --yes").await.exits(0);
        world.run(&finish).await.exits(0);
        assert_eq!(world.lines_of("revoked").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_secret_is_kept_while_an_unverified_rotation_may_need_it() {
    let world = api_and_worker(json!({}));
    world.run(&rotate(&world, "")).await.exits(0);
    let ours = world.id().await;
    world.kill_at(&format!("{RENAME_FOR_WORKER} --soak 1h"), LOOK, 1).await;
    let theirs = world.id().await;
    settle().await;

    world.run(&format!("{FINISH} {ours}")).await.exits(3).says(&format!("rotation {theirs}"));
    world.run(&format!("rollback --yes {theirs}")).await.exits(0);
    assert_eq!(revision_of(&world, 1), "worker:1");
}

#[tokio::test(start_paused = true)]
async fn a_before_delete_hook_waits_for_readers_but_does_not_prevent_retaining() {
    let world = api_and_worker(json!({}));
    let hooks = REVOKE.replace("after_delete", "before_delete");
    world.run(&format!("{} --delete-old", rotate(&world, &hooks))).await.exits(3);
    world.run("resume --yes --retain-old").await.exits(0).says("before_delete has not run");
    assert_eq!(world.lines_of("revoked"), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn in_place_strict_mode_guards_the_revocation() {
    let world = api();
    world.deny("scheduler:ListSchedules");
    let run =
        format!("{} --in-place --strict --delete-old --override operator", rotate(&world, REVOKE));
    world.run(&run).await.exits(3).says("not checked: schedules");
    assert_eq!(world.lines_of("revoked"), NOTHING);
    world.run(&format!("{FINISH} --no-strict")).await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn in_place_the_revocation_waits_until_other_services_have_restarted() {
    let world = api_and_worker(json!({}));
    let run = format!("{} --in-place --delete-old", rotate(&world, REVOKE));
    world.run(&run).await.exits(3).says("prod/worker");
    world.account(|account| ship_new_image(account, "worker"));
    settle().await;
    world.run(FINISH).await.exits(0);
    assert_eq!(world.lines_of("revoked").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_hook_gets_an_old_value_of_which_no_copy_is_kept() {
    for flag in ["--emergency", "--no-trash"] {
        for killed in [false, true] {
            let world = api();
            let run = format!("{} {flag} --delete-old", rotate(&world, REVOKE));
            if killed {
                world.kill_after(&run, "DeleteParameters").await;
            }
            world.run(if killed { FINISH } else { &run }).await.exits(0);
            let values = json!({"DB": {"old": OLD_VALUE, "new": world.value("/old/db-v2")}});
            assert_eq!(world.lines_of("revoked"), [values.to_string()]);
            assert_eq!(world.names(), ["/old/db-v2", "/old/key", "/old/url"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_references_a_missing_secret_is_not_deployed() {
    let world = api();
    world.run(&format!("{} --until register", rotate(&world, ""))).await.exits(0);
    world.call("DeleteParameter", json!({"Name": "/old/url"}));
    settle().await;
    world.run("resume --yes --on-failure stop").await.exits(5).says("/old/url");
    assert!(world.inputs("UpdateService").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_later_rotation_of_the_new_secret_does_not_block_the_earlier_deletion() {
    let world = api();
    world.run(RENAME).await.exits(0);
    let first = world.id().await;
    world.run(&format!("{} --delete-old", rotate(&world, ""))).await.exits(0);
    world.run(&format!("{FINISH} {first}")).await.exits(0);
    assert_eq!(world.value("/old/db"), None);
}

#[tokio::test(start_paused = true)]
async fn a_newer_value_is_not_carried_into_a_secret_that_someone_else_made_again() {
    let world = api();
    world.run(RENAME).await.exits(0);
    world.call("DeleteParameter", json!({"Name": "/new/db"}));
    sleep(Duration::from_secs(60)).await;
    world.put("/new/db", OLD_VALUE);
    world.put("/old/db", "newer");
    settle().await;
    let carry = format!("{FINISH} --newer-value carry");
    world.run(&carry).await.exits(3).says("and so has its successor's");
    assert_eq!(world.value("/new/db").unwrap(), OLD_VALUE);
    assert_eq!(world.value("/old/db").unwrap(), "newer");
}
