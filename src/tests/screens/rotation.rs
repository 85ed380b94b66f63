//! The rotation screen: running steps, undoing them, and recovering from a failure.

use crossterm::event::Event;
use serde_json::json;

use super::{DEFAULT_SIZE, FULL_THEME, Operator};
use crate::cli::Exit;
use crate::sim::{Drill, Scenario};
use crate::tests::secrecy::{SECRET_MARKER, world_with_marked_secrets};
use crate::tests::world::World;

#[tokio::test(start_paused = true)]
async fn each_screen_of_a_rotation_and_its_rollback() {
    let world = World::from_scenario(&Scenario::demo());
    let before = world.snapshot();
    let mut operator = Operator::open(&world, FULL_THEME).await;

    // Choose the service, rename a path, and paste a new value for one variable.
    operator.press("2").await;
    operator.wait_for("prod/api").await;
    operator.press("\np\n<Ctrl-U>/prod//api\n").await;
    operator.assert_snapshot("03_editor_with_an_invalid_name");
    operator.press("<Ctrl-U>/prod/api\nr2jjjr1").await;
    operator.app.handle_event(Event::Paste(format!("{SECRET_MARKER}-typed\r")));
    operator.assert_snapshot("04_editor_typing_a_value");
    operator.press("\n").await;
    operator.assert_snapshot("05_editor");
    operator.press("?").await;
    operator.assert_snapshot("06_help");

    // Review the plan, and set the stability period.
    operator.press("<Esc>\n").await;
    operator.wait_for("Read the plan").await;
    operator.press("o3<Ctrl-U>10s\n").await;
    operator.assert_snapshot("07_review");
    operator.press("d/jwt\n").await;
    operator.assert_snapshot("08_review_diff");
    operator.press("d\n\nYY\n\n").await;
    operator.assert_snapshot("09_confirm_start");
    assert_eq!(world.injector.state().writes.len(), 0, "holding Enter must not start anything");

    // Run steps 1 to 4, one at a time.
    operator.press("2").await;
    operator.wait_seconds(2.0).await;
    operator.assert_snapshot("10_creating_secrets");
    operator.wait_for("Paused before step 2").await;
    operator.assert_snapshot("11_paused_before_register");
    operator.press("\n2").await;
    operator.wait_for("Paused before step 3").await;
    operator.press("\n").await;
    operator.assert_snapshot("12_confirm_update");
    operator.press("y").await;
    operator.wait_for("4 draining").await;
    operator.assert_snapshot("13_watch");
    operator.size = (140, 40);
    operator.assert_snapshot("14_watch_large");
    operator.size = DEFAULT_SIZE;
    operator.press("\n").await;
    operator.assert_snapshot("15_task_details");
    operator.press("<Esc>l").await;
    operator.assert_snapshot("16_task_logs");
    operator.press("<Esc>").await;
    assert!(!operator.app.take_bell());
    operator.wait_for("awaiting deletion").await;
    assert!(operator.app.take_bell());

    // Delete the old secrets. The service name is mistyped at first.
    operator.wait_for("No reader was found").await;
    operator.assert_snapshot("17_deletion");
    operator.press("\ny").await;
    operator.press("apx\n").await;
    operator.assert_snapshot("18_deletion_with_a_wrong_name");
    assert!(world.value("/legacy/api/db_url").is_some());
    operator.press("<Ctrl-U>api\n").await;
    operator.wait_for("Summary").await;
    operator.assert_snapshot("19_summary");
    assert_eq!(world.value("/prod/api/jwt_signing_key").unwrap(), format!("{SECRET_MARKER}-typed"));
    operator.press("@").await;
    operator.assert_snapshot("20_aws_calls");

    // Roll back from the list of rotations.
    operator.press("<Esc><Esc>").await;
    operator.wait_for("Rotations: 1").await;
    operator.assert_snapshot("21_rotations");
    operator.press("R").await;
    operator.wait_for("Roll back everything?").await;
    operator.assert_snapshot("22_confirm_rollback");
    operator.press("y").await;
    operator.wait_for("Waiting 30 s, as SSM requires").await;
    operator.assert_snapshot("23_rolling_back");
    operator.wait_for("Summary").await;
    operator.assert_snapshot("24_rolled_back");

    let mut after = world.snapshot();
    assert_eq!(after.take_trash().len(), 2);
    assert_eq!(after, before);
    assert!(!operator.all_frames.contains(SECRET_MARKER));
    assert!(!world.journals().contains(SECRET_MARKER));
    assert_eq!(operator.quit().await, Exit::Done);
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_explained_and_rolled_back_only_on_request() {
    let drill = Drill::all().find(|drill| drill.name == "crash-loop").unwrap();
    let world = World::from_scenario(&drill.scenario());
    let mut operator = Operator::review_rename(&world, "/prod/api").await;
    operator.press("\n1").await;
    operator.wait_for("Failed in step 4").await;
    operator.wait_seconds(30.0).await;
    operator.assert_snapshot("25_failure");
    assert_eq!(world.inputs("UpdateService").len(), 1, "the TUI must ask before it rolls back");
    operator.press("\t").await;
    operator.assert_snapshot("26_failed_tasks");
    operator.press("Ry").await;
    operator.wait_for("Failed, and was rolled back").await;
    assert_eq!(operator.quit().await, Exit::RolledBack);
}

#[tokio::test(start_paused = true)]
async fn the_update_can_be_undone_during_the_watch_and_run_again() {
    let world = World::small();
    let mut operator = Operator::review_rename(&world, "/new").await;
    operator.press("\n1").await;
    operator.wait_for("Health checks (timeout").await;
    operator.press("R3y").await;
    operator.wait_for("Paused before step 3").await;
    assert_eq!(world.snapshot().deployed, ["api:1"]);
    operator.press("\ny").await;
    operator.wait_for("Health checks (timeout").await;
    assert_eq!(operator.quit().await, Exit::Interrupted);

    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.assert_snapshot("27_rotations_with_an_unfinished_one");
    operator.press("\n\ny").await;
    operator.wait_for("awaiting deletion").await;
    assert_eq!(world.snapshot().deployed, ["api:2"]);
}

#[tokio::test(start_paused = true)]
async fn a_typed_value_that_never_reached_ssm_is_asked_for_again() {
    let world = world_with_marked_secrets(json!({}));
    world.deny_without_warning("ssm:PutParameter");
    let mut operator = Operator::edit_api(&world).await;
    operator.press("r1{{x}}\n").await;
    operator.wait_for("new value of DB cannot be stored").await;
    operator.press(&format!("<Ctrl-U>{SECRET_MARKER}-first\n\n")).await;
    operator.press("\n2").await;
    operator.wait_for("Failed in step 1").await;
    let earlier_frames = std::mem::take(&mut operator.all_frames);
    operator.quit().await;

    world.allow_all();
    world.run("resume --yes").await.exits(5).says("a value must be typed");
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("\n\n2").await;
    operator.wait_for("New value for DB").await;
    // In a field, `q` and `?` are typed. They do not quit or open the help.
    operator.press(&format!("q?{SECRET_MARKER}\n")).await;
    operator.wait_for("Paused before step 2").await;
    assert_eq!(world.value("/old/db-v2").unwrap(), format!("q?{SECRET_MARKER}"));
    assert!(!earlier_frames.contains(SECRET_MARKER));
    assert!(!operator.all_frames.contains(SECRET_MARKER));
    assert!(!world.journals().contains(SECRET_MARKER));
}
