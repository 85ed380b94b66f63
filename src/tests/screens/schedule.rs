//! A rotation of a scheduled task, which has no service to show or to name.

use super::{FULL_THEME, Operator};
use crate::cli::Exit;
use crate::domain::{Plan, ValueSource};
use crate::tests::schedules::world_with_job;
use crate::tui::StartScreen;

#[tokio::test(start_paused = true)]
async fn a_schedule_is_rotated_and_the_deletion_says_that_it_is_not_verified() {
    let world = world_with_job().await;
    let mut plan = Plan { schedules: ["nightly".into()].into(), ..Plan::default() };
    plan.entry("KEY").value = Some(ValueSource::Generate(Default::default()));
    let context = world.host.connect().await.unwrap();
    let proposal = context.propose(plan, Default::default()).await.unwrap();
    let mut operator =
        Operator::open_at(&world, FULL_THEME, StartScreen::Review(proposal.into())).await;
    operator.wait_for("Read the plan").await;
    operator.assert_snapshot("70_review_of_a_schedule");
    operator.press("\nYy").await;
    operator.wait_for("No reader was found").await;
    operator.assert_snapshot("71_schedule_awaiting_deletion");
    operator.press("\ny").await;
    operator.assert_snapshot("72_confirm_unverified_deletion");
    operator.press("nightly\n").await;
    operator.wait_for("Summary").await;
    assert_eq!(world.value("/job/key"), None);
    assert_eq!(operator.quit().await, Exit::Done);
}
