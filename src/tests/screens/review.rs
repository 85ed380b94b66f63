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
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("\n\np\n<Ctrl-U>/new\n\n").await;
    operator.wait_for("cannot start").await;
    operator.press("\ny").await;
    operator.assert_snapshot("29_review_with_a_failed_check");
    assert_eq!(world.injector.state().writes.len(), 0);
    operator.press("o1\ny").await;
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
