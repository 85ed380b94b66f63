//! Decisions that arrive while a step is at work, and the TUI's way to a rebase.

use super::*;
use crate::cli::Exit;
use crate::exec::{EngineEvent, Question, Session};
use crate::machine::{Goal, State, Step};
use crate::tests::screens::{FULL, Operator};
use crate::tests::world::RENAME;

/// Asks for a rollback while an `after_register` hook without an undo runs, and reads the updates
/// until the engine has asked about that hook and come to rest.
async fn roll_back_during(world: &World, hook: &str) -> Session {
    let run = rotate(world, &format!("after_register = ['echo ran >>log; {hook}']"));
    world.run(&format!("{run} --until create")).await.exits(0);
    let context = world.host.connect().await.unwrap();
    let mut session = Session::open(&context, &world.id().await).await.unwrap();
    session.request_goal(Goal::through(Step::Watch).into());
    let mut asked = None;
    loop {
        match session.next().await.unwrap() {
            EngineEvent::ActivityChanged(activity) if activity.text.starts_with("Running") => {
                session.request_goal(Goal::roll_back_to(Step::Create).into())
            }
            EngineEvent::ConsentNeeded { question, .. } => asked = Some(question),
            EngineEvent::Idle if asked.is_some() => break,
            _ => {}
        }
    }
    assert_eq!(asked, Some(Question::PassIrreversibleHooks));
    settle().await;
    session
}

#[tokio::test(start_paused = true)]
async fn a_request_to_roll_back_stops_the_forward_steps_while_its_question_is_open() {
    let world = api();
    let session = roll_back_during(&world, "sleep 0.1").await;
    assert_eq!(session.rotation().state(), State::Paused);
    assert!(world.inputs("UpdateService").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_fails_meanwhile_is_journaled_and_not_run_again() {
    let world = api();
    let session = roll_back_during(&world, "sleep 0.1; exit 1").await;
    assert_eq!(session.rotation().state(), State::Failed);
    assert_eq!(world.lines_of("log"), ["ran"]);
}

#[tokio::test(start_paused = true)]
async fn the_tui_offers_a_rebase_in_place_of_a_rollback_that_would_be_refused() {
    let world = api();
    world.run(RENAME).await.exits(0);
    world.account(|account| ship_new_image(account, "api"));
    settle().await;

    let mut operator = Operator::at(&world, FULL).await;
    operator.keys("\n").await;
    operator.until("B rebase").await;
    assert!(!operator.frame().contains("R roll back"));
    operator.keys("B").await;
    operator.until("Roll back on top of their deployment?").await;
    assert_eq!(revision_of(&world, 0), "api:3");
    operator.keys("y").await;
    operator.until("Rolled back").await;
    assert_eq!(operator.quit().await, Exit::Done);
    assert_eq!(world.containers(0)[0]["image"], "pipeline:2");
    assert_eq!(world.names(), ["/old/db", "/old/key", "/old/url"]);
}
