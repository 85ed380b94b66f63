//! The review of a plan before it starts.

use serde_json::json;

use super::{FULL_THEME, Operator};
use crate::domain::{Cleanup, Plan, ServiceRef, ValueSource};
use crate::tests::world::World;
use crate::tui::StartScreen;

#[tokio::test(start_paused = true)]
async fn a_failed_check_blocks_the_review_until_it_is_overridden() {
    let world =
        World::small_with(&json!({}), &json!({"behaviour": {"role": {"paths": ["/old/"]}}}));
    world.deny("scheduler:ListSchedules");
    let mut operator = Operator::edit_api(&world).await;
    operator.press("p\n<Ctrl-U>/new\n\n").await;
    operator.wait_for("cannot start").await;
    operator.press("\ny").await;
    operator.assert_snapshot("29_review_with_a_failed_check");
    assert_eq!(world.injector.state().writes.len(), 0);
    operator.press("O1\n2").await;
    operator.wait_for("Paused before step 2").await;
    assert!(world.journals().contains(r#""overrides":["role"]"#));
}

#[tokio::test(start_paused = true)]
async fn the_review_promises_an_undo_only_if_old_values_go_to_the_trash() {
    let world = World::small();
    let service = ServiceRef { cluster: "prod".into(), name: "api".into() };
    let mut usual = Plan { services: vec![service], ..Plan::default() };
    usual.entry("DB").value = Some(ValueSource::Generate(Default::default()));
    let emergency = Plan { emergency: true, ..usual.clone() };
    let no_trash = Plan { cleanup: Cleanup { trash: None, ..Cleanup::default() }, ..usual.clone() };
    for (plan, is_promised) in [(usual, true), (emergency, false), (no_trash, false)] {
        let context = world.host.connect().await.unwrap();
        let proposal = context.propose(plan, Default::default()).await.unwrap();
        let mut operator =
            Operator::open_at(&world, FULL_THEME, StartScreen::Review(proposal.into())).await;
        operator.wait_for("Read the plan").await;
        assert_eq!(operator.frame().contains("Every step can be undone"), is_promised);
    }
}

#[tokio::test(start_paused = true)]
async fn a_generated_value_needs_an_answer_and_can_be_typed_instead() {
    let world = World::small();
    let mut operator = Operator::edit_api(&world).await;
    operator.press("r2\n\nyy").await;
    operator.assert_snapshot("49_question_about_a_generated_value");
    operator.press("1").await;
    operator.wait_seconds(1.0).await;
    operator.press("\nfrom the database\n2").await;
    operator.wait_for("Paused before step 2").await;
    assert_eq!(world.value("/old/db-v2").unwrap(), "from the database");
}

#[tokio::test(start_paused = true)]
async fn the_options_and_the_note_are_part_of_the_rotation() {
    let world = World::small();
    let mut operator = Operator::edit_api(&world).await;
    operator.press("r1new\n\n#OPS-42\no2").await;
    operator.wait_seconds(1.0).await;
    operator.press("o5true\n").await;
    operator.wait_for("Read the plan").await;
    operator.press("o3<Ctrl-U>soon\n").await;
    operator.sees("Stability period");
    operator.press("<Ctrl-U>0\n").await;
    operator.wait_for("Read the plan").await;
    operator.press("o").await;
    operator.assert_snapshot("50_options");
    operator.press("<Esc>\n").await;
    operator.sees("check: true");
    operator.press("2").await;
    operator.wait_for("Paused before step 2").await;
    assert_eq!(world.value("/old/db").unwrap(), "new");

    operator.press("#going home\nt/going").await;
    operator.sees("1 of");
    operator.press("<Esc><Esc>").await;
    operator.quit().await;
    world.run("status --full").await.exits(0).says("OPS-42").says("going home");
}
