//! The step 5 screen, and the questions that come before any deletion.

use serde_json::json;

use super::{FULL_THEME, Operator};
use crate::cli::Exit;
use crate::tests::reader_sources::{add_function, add_read};
use crate::tests::readers::register_one_container;
use crate::tests::waves::world_with_readers;
use crate::tests::world::{RENAME, ROTATE, World};

#[tokio::test(start_paused = true)]
async fn the_deletion_screen_shows_what_is_blocked_and_applies_each_choice() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"ZED": "/old/zed"}}));
    world.run(RENAME).await.exits(0);
    world.put("/old/key", "newer");
    let container = json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/db"}]});
    world.account(|account| register_one_container(account, "job", container));
    world.deny("scheduler:ListSchedules");
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.assert_snapshot("30_rotations_awaiting_a_deletion");
    operator.press("\n").await;
    operator.wait_for("blocked: value changed").await;

    // Retain `/old/url`.
    operator.press("jj kk").await;
    operator.assert_snapshot("31_deletion_with_blocked_secrets");

    // Copy the newer value of `/old/key`, accept the incomplete search, and delete.
    operator.press("jV1\n").await;
    operator.assert_snapshot("32_confirm_incomplete_search");
    operator.press("yy").await;
    operator.wait_for("Delete 2 secrets?").await;
    operator.press("api\n").await;
    operator.wait_for("Step 5 cannot finish").await;
    operator.wait_for("blocked: 1 reader").await;
    assert_eq!(world.parameter_names()[4..], ["/old/db", "/old/url"]);
    assert_eq!(world.value("/new/key").unwrap(), "newer");

    // Retain the remaining old secrets, and finish.
    operator.press("a\ny").await;
    operator.wait_for("Summary").await;
    assert_eq!(operator.quit().await, Exit::Done);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_asks_before_it_deletes_after_an_incomplete_search() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.deny("events:ListEventBuses");
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("R").await;
    operator.wait_for("Roll back everything?").await;
    operator.press("y").await;
    operator.wait_for("could not be searched: EventBridge rules").await;
    assert_eq!(world.parameter_names().len(), 6);
    operator.press("y").await;
    operator.sees("Continue anyway");
    operator.press("Y").await;
    operator.wait_for("Summary").await;
    assert_eq!(world.parameter_names().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn strict_mode_blocks_the_deletion_until_the_operator_turns_it_off() {
    const BLOCKED: &str = "Strict mode blocks the deletion";
    const QUESTION: &str = "Turn strict mode off for this rotation?";
    let world = World::small();
    world.run(&format!("{RENAME} --strict")).await.exits(0);
    world.deny("scheduler:ListSchedules");
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("\n").await;
    operator.wait_for(BLOCKED).await;
    operator.assert_snapshot("44_deletion_blocked_by_strict_mode");

    // Enter does not answer the question. After "no" or Esc, strict mode is still on.
    for dismiss in ["n", "<Esc>"] {
        operator.press("S\n\n").await;
        assert!(operator.frame().contains(QUESTION), "{}", operator.frame());
        operator.press(dismiss).await;
        let frame = operator.frame();
        assert!(!frame.contains(QUESTION), "{frame}");
        assert!(frame.contains(BLOCKED), "{frame}");
    }

    // The engine refuses a confirmed deletion too.
    operator.press("\nyapi\n").await;
    operator.wait_for("! Delete 0/3").await;
    operator.wait_for(BLOCKED).await;
    assert_eq!(world.parameter_names().len(), 6);

    // "Yes" deletes nothing by itself.
    operator.press("S").await;
    operator.assert_snapshot("45_confirm_turning_strict_mode_off");
    operator.press("y").await;
    operator.wait_seconds(5.0).await;
    operator.assert_snapshot("46_deletion_after_turning_strict_mode_off");
    assert!(!operator.frame().contains(BLOCKED), "{}", operator.frame());
    assert_eq!(world.parameter_names().len(), 6);

    operator.press("\n").await;
    operator.wait_for("Continue although the search was incomplete?").await;
    operator.press("yyapi\n").await;
    operator.wait_for("Summary").await;
    assert_eq!(world.parameter_names(), ["/new/db", "/new/key", "/new/url"]);
    assert_eq!(operator.quit().await, Exit::Done);
}

#[tokio::test(start_paused = true)]
async fn one_key_moves_the_readers_that_block_the_deletion() {
    let world = world_with_readers(2, None);
    world.run(ROTATE).await.exits(0);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("\n").await;
    operator.wait_for("I move readers").await;
    operator.press("I").await;
    operator.wait_for("Move 3 readers to the new secrets?").await;
    operator.assert_snapshot("48_confirm_moving_readers");
    assert_eq!(world.inputs("UpdateService").len(), 1);

    operator.press("y").await;
    operator.wait_for("in 3 services").await;
    operator.wait_for("No reader was found").await;
    operator.press("\nyapi\n").await;
    operator.wait_for("Summary").await;
    assert_eq!(world.value("/old/db"), None);
    assert_eq!(world.incidents(), Default::default());
}

#[tokio::test(start_paused = true)]
async fn a_reader_can_be_ignored_and_a_possible_reader_is_asked_about() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.account(|account| {
        add_read(account, "/old/db", "billing", 3600.0);
        add_function(account, "resize", "/old/key");
    });
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("\n").await;
    operator.wait_for("blocked: 1 reader").await;
    operator.assert_snapshot("90_deletion_with_a_recent_read");
    operator.press("Oresize\n").await;
    operator.assert_snapshot("91_ignore_a_reader");
    operator.press("<Ctrl-U>role/billing\n\n").await;
    operator.assert_snapshot("92_confirm_possible_reader");
    operator.press("yyapi\n").await;
    operator.wait_for("Summary").await;
    assert_eq!(operator.quit().await, Exit::Done);
    assert_eq!(world.parameter_names().len(), 3);
    world.on_latest("report").await.says("ignore the readers principal:role/billing");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_asks_about_a_possible_reader() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.account(|account| add_function(account, "resize", "/new/db"));
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("R").await;
    operator.wait_for("Roll back everything?").await;
    operator.press("y").await;
    operator.wait_for("possible readers: Lambda function resize").await;
    assert_eq!(world.parameter_names().len(), 6);
    operator.press("Y").await;
    operator.wait_for("Summary").await;
    assert_eq!(world.parameter_names().len(), 3);
}
