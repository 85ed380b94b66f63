//! The panes that show a deployment: tasks, services in waves, and CodeDeploy's waits.

use crossterm::event::{Event, KeyCode};
use serde_json::json;

use super::{FULL_THEME, Operator};
use crate::cli::Exit;
use crate::tests::code_deploy;
use crate::tests::waves::world_with_readers;
use crate::tests::world::{RENAME, WATCH_POLL, World};

#[tokio::test(start_paused = true)]
async fn the_task_table_filters_sorts_and_scrolls_thousands_of_tasks() {
    let world = World::small_with(&json!({"timing": {"start": 600}}), &json!({"desired": 1100}));
    let mut operator = Operator::review_rename(&world, "/new").await;
    operator.press("\n1").await;
    operator.wait_for("1 of 2200").await;
    operator.app.handle_event(Event::Key(KeyCode::End.into()));
    assert!(operator.frame().contains("2200 of 2200"));

    // The third sort order is by task ID.
    operator.press("sss").await;
    let frame = operator.frame();
    let task_rows = frame.lines().filter(|row| row.contains(" old 1") || row.contains(" new 2"));
    let ids: Vec<String> = task_rows.map(|row| row.chars().skip(4).take(8).collect()).collect();
    assert!(ids.len() > 3, "{frame}");
    assert!(ids.is_sorted(), "{ids:?}");

    operator.press("/old running").await;
    let frame = operator.frame();
    assert!(frame.contains(" of 1100 "), "{frame}");
    assert!(!frame.contains("PROVISIONING"), "{frame}");
}

#[tokio::test(start_paused = true)]
async fn readers_can_be_added_to_the_plan_and_each_service_shows_its_tasks() {
    let world = world_with_readers(5, Some(4));
    let mut operator = Operator::edit_api(&world).await;
    operator.press("r2\n").await;
    operator.wait_for("Press I to include").await;
    operator.press("I").await;
    operator.wait_for("in 3 waves").await;
    operator.press("o3<Ctrl-U>2s\n").await;
    operator.assert_snapshot("37_review_with_waves");
    operator.press("\nY1").await;
    operator.wait_for("Wave 2 is deploying").await;
    operator.press("j").await;
    operator.wait_for("0 of 1 new tasks healthy").await;
    operator.assert_snapshot("38_services");
    operator.app.handle_event(Event::Key(KeyCode::Enter.into()));
    assert!(operator.frame().contains("┌ Tasks"));
    operator.wait_for("Failed in step 4").await;
    operator.press("\t").await;
    operator.assert_snapshot("39_services_after_a_failure");
    operator.press("Ry").await;
    operator.wait_for("Failed, and was rolled back").await;
    assert_eq!(operator.quit().await, Exit::RolledBack);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_code_deploy_deployment_is_continued_with_a_key() {
    let world = code_deploy::code_deploy_world_with_waits();
    let mut operator = Operator::review_rename(&world, "/new/").await;
    operator.press("\n1").await;
    operator.wait_for("C continue").await;
    operator.assert_snapshot("42_ready_to_reroute");
    operator.press("Cy").await;
    operator.wait_for("keeps old tasks").await;
    operator.wait_for("C continue").await;
    operator.press("C").await;
    operator.assert_snapshot("43_confirm_terminating_old_tasks");
    operator.press("y").await;
    operator.wait_for("Step 5").await;
    assert_eq!(world.inputs("ContinueDeployment").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn resuming_a_watch_names_what_the_later_waves_will_update() {
    let world = world_with_readers(1, None);
    world.kill_at(&format!("{RENAME} --include-readers"), WATCH_POLL, 1).await;
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("\n\n").await;
    operator.sees("goes on to update prod/s02");
    operator.does_not_see("changes nothing");
}
