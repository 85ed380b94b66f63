//! What the console's views share: the palette and its commands, the mouse, copying, and
//! read-only mode.

use serde_json::json;

use super::{FULL_THEME, Operator};
use crate::tests::world::{RENAME, ROTATE, World};

#[tokio::test(start_paused = true)]
async fn the_palette_finds_commands_and_keys_by_their_descriptions() {
    let world = World::small();
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press(":").await;
    operator.assert_snapshot("57_palette");
    operator.press("leaked\n").await;
    operator.sees("Replace a leaked value: where");
    operator.press("<Esc>:rotate /old/dbb\n").await;
    operator.wait_for("Did you mean /old/db").await;
    operator.press("<Esc>:region example.com/\n").await;
    operator.sees("Cannot continue");
    assert!(operator.app.take_terminal_task().is_none());
    operator.press("<Esc>:services\n").await;
    operator.sees("[2 Services]");
}

#[tokio::test(start_paused = true)]
async fn the_mouse_picks_views_rows_and_footer_keys_but_answers_no_dialog() {
    let world = World::small();
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.click("/old/url").await;
    operator.press("c").await;
    assert_eq!(operator.app.take_clipboard().unwrap(), "/old/url");

    operator.click("2 Services").await;
    operator.click("edit secrets").await;
    operator.press("r1value\nc").await;
    assert_eq!(operator.app.take_clipboard().unwrap(), "/old/db");
    operator.click("enter review").await;
    operator.wait_for("enter start").await;
    operator.click("enter start").await;
    operator.click("Run steps 1 to 4").await;
    operator.sees("Start the rotation?");
    assert_eq!(world.aws_writes(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_saved_plan_can_be_opened_and_a_finished_one_repeated_in_another_environment() {
    let staging = json!({"cluster": "staging", "name": "api", "secrets": {"DB": "/staging/db"}});
    let world =
        World::small_with(&json!({"services": [staging]}), &json!({"secrets": {"DB": "/prod/db"}}));
    let plan = "services = 'staging/api'\n[rename]\n'/staging/db' = '/staging/api/db'\n\
                [watch]\nsoak = '0s'\n[cleanup]\nold = 'retain'";
    let path = world.file("plan.toml", plan);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press(":open missing.toml\n").await;
    operator.wait_for("missing.toml").await;
    operator.press(&format!("<Esc>:open {path}\n")).await;
    operator.wait_for("Read the plan").await;
    operator.press("\ny").await;
    operator.wait_for("enter finish").await;
    operator.press("\ny").await;
    operator.wait_for("Summary").await;

    operator.press("<Esc>").await;
    operator.wait_for("Rotations: 1").await;
    operator.press(":rerun stagign=prod\n").await;
    operator.sees("changes no name of this rotation");
    operator.press("<Esc>:rerun\n\n").await;
    operator.wait_for("Read the plan").await;
    operator.press("\n2").await;
    operator.wait_for("Paused before step 2").await;
    assert_eq!(world.value("/prod/api/db"), world.value("/prod/db"));
}

#[tokio::test(start_paused = true)]
async fn the_reports_can_be_read_copied_and_saved() {
    let world = World::small();
    world.run(&format!("{RENAME} --delete-old --note OPS-7")).await.exits(0);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("3t").await;
    operator.wait_for("Report of rotation").await;
    operator.press("c").await;
    assert_eq!(
        operator.app.take_clipboard().unwrap().trim(),
        world.on_latest("report").await.stdout.trim()
    );

    operator.press("<Esc>:report 30d\n").await;
    operator.assert_snapshot("58_changes_since_a_date");
    let path = world.file("other", "").replace("other", "changes.csv");
    operator.press(&format!("w<Ctrl-U>{path}\n")).await;
    let printed = world.run("report --since 30d --csv").await.stdout;
    assert_eq!(world.lines_of("changes.csv"), Vec::from_iter(printed.lines()));
}

#[tokio::test(start_paused = true)]
async fn in_read_only_mode_no_key_changes_anything() {
    let mut world = World::small();
    world.run(ROTATE).await.exits(0);
    let (writes, journals) = (world.aws_writes(), world.journals());
    world.host.is_read_only = true;
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.does_not_see("roll back");
    operator.press("RyPy\n").await;
    operator.wait_for("No impact").await;
    operator.assert_snapshot("59_rotation_in_read_only_mode");
    operator.press("\nyRy<Esc>").await;
    operator.wait_for("Rotations: 1").await;
    operator.press("1/url\nr2").await;
    operator.wait_seconds(2.0).await;
    operator.press("\nYy").await;
    assert_eq!((world.aws_writes(), world.journals()), (writes, journals));
}
