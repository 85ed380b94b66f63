//! Rollback requests that arrive while a step is running, and rebasing from the TUI.

use super::*;
use crate::cli::Exit;
use crate::exec::{EngineEvent, Question, Session};
use crate::machine::{Goal, State, Step};
use crate::tests::screens::{FULL_THEME, Operator};
use crate::tests::world::RENAME;

/// Requests a rollback while an `after_register` hook with no undo command is running. Returns once
/// the engine has asked about that hook and become idle.
async fn request_rollback_during_hook(world: &World, hook: &str) -> Session {
    let command = rotate_command(world, &format!("after_register = ['echo ran >>log; {hook}']"));
    world.run(&format!("{command} --until create")).await.exits(0);
    let context = world.host.connect().await.unwrap();
    let mut session = Session::open(&context, &world.id().await).await.unwrap();
    session.request_goal(Goal::through(Step::Watch).into());
    let mut asked_question = None;
    loop {
        match session.next().await.unwrap() {
            EngineEvent::ActivityChanged(activity) if activity.text.starts_with("Running") => {
                session.request_goal(Goal::roll_back_to(Step::Create).into())
            }
            EngineEvent::ConsentNeeded { question, .. } => asked_question = Some(question),
            EngineEvent::Idle if asked_question.is_some() => break,
            _ => {}
        }
    }
    assert_eq!(asked_question, Some(Question::PassIrreversibleHooks));
    wait_for_aws().await;
    session
}

#[tokio::test(start_paused = true)]
async fn a_rollback_request_pauses_the_rotation_until_its_question_is_answered() {
    let world = world_with_api();
    let session = request_rollback_during_hook(&world, "sleep 0.1").await;
    assert_eq!(session.rotation().state(), State::Paused);
    assert!(world.inputs("UpdateService").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_fails_after_a_rollback_request_is_journaled_and_not_run_again() {
    let world = world_with_api();
    let session = request_rollback_during_hook(&world, "sleep 0.1; exit 1").await;
    assert_eq!(session.rotation().state(), State::Failed);
    assert_eq!(world.lines_of("log"), ["ran"]);
}

#[tokio::test(start_paused = true)]
async fn the_tui_offers_a_rebase_instead_of_a_rollback_that_would_be_refused() {
    let world = world_with_api();
    world.run(RENAME).await.exits(0);
    world.account(|account| ship_new_image(account, "api"));
    wait_for_aws().await;

    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("\n").await;
    operator.wait_for("Someone else has deployed").await;
    operator.press("R").await;
    operator.wait_for("Roll back on top of someone else's deployment?").await;
    assert_eq!(revision_of(&world, 0), "api:3");
    operator.press("y").await;
    operator.wait_for("Rolled back").await;
    assert_eq!(operator.quit().await, Exit::Done);
    assert_eq!(world.containers(0)[0]["image"], "pipeline:2");
    assert_eq!(world.parameter_names(), ["/old/db", "/old/key", "/old/url"]);
}
