//! The secrets editor.

use serde_json::json;

use super::{FULL_THEME, Operator};
use crate::tests::secrecy::SECRET_MARKER;
use crate::tests::waves::world_with_readers;
use crate::tests::world::World;

#[tokio::test(start_paused = true)]
async fn rows_can_be_selected_and_reset_and_an_edit_can_be_undone() {
    let world = World::small();
    let mut operator = Operator::edit_api(&world).await;

    // Select the first two rows, and rename their path.
    operator.press("  m<Ctrl-U>/moved\n").await;
    let frame = operator.frame();
    assert!(frame.contains("/moved/db"), "{frame}");
    assert!(frame.contains("/moved/key"), "{frame}");
    assert!(!frame.contains("/moved/url"), "{frame}");

    // Select all rows, and reset them.
    operator.press("ax").await;
    assert!(!operator.frame().contains("/moved/"));

    // Undo the reset, so that `/moved/db` is taken again, and give that name to the third row too.
    operator.press("um<Ctrl-U>/moved/db\n").await;
    assert!(operator.frame().contains("also gives that name to"));
}

#[tokio::test(start_paused = true)]
async fn the_editor_makes_every_kind_of_change_and_its_plan_can_be_saved_and_run() {
    let world = World::small_with(&json!({}), &json!({"environment": {"PLAIN": SECRET_MARKER}}));
    // The plan cannot be saved over an existing file, so its path is derived from another one.
    let path = world.file("other", "").replace("other", "saved.toml");
    let mut operator = Operator::edit_api(&world).await;
    operator.press("-").await; // Remove DB.
    operator.press("jKother\n").await; // Change the KMS key of KEY.
    operator.press("je<Ctrl-U>/old/key\n").await; // Point URL at an existing secret.
    operator.press("+PLAIN\n\n").await; // Move a plain-text variable to a secret.
    operator.press("+TOKEN\n\n").await; // Add a variable with a generated value.
    operator.assert_snapshot("40_editor_with_every_kind_of_change");
    operator.press("\n").await;
    operator.wait_for("Read the plan").await;
    operator.press(&format!("w<Ctrl-U>{path}\n")).await;
    insta::assert_snapshot!("saved_plan", world.lines_of("saved.toml").join("\n"));
    world.run(&format!("run {path} --soak 0 --yes")).await.exits(0);
    assert_eq!(world.value("/old/plain").unwrap(), SECRET_MARKER);
    assert!(!operator.all_frames.contains(SECRET_MARKER));
}

#[tokio::test(start_paused = true)]
async fn several_services_share_a_row_only_where_they_share_a_secret() {
    let world = world_with_readers(3, None);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("2").await;
    operator.wait_for("prod/s04").await;
    operator.press("j  ").await;
    operator.assert_snapshot("02_services");
    operator.press("\n").await;
    operator.wait_for("Secrets of 2 services").await;

    // Generate the first service's own secret with other settings, and type the shared one.
    operator.press("r3<Ctrl-U>20:hex\njjr1typed\n").await;
    operator.assert_snapshot("47_editor_of_several_services");
    operator.press("\n\nYy").await;
    operator.wait_for("Step 5").await;
    assert_eq!(world.value("/own/s2-v2").unwrap().len(), 20);
    assert_eq!(world.value("/own/s3-v2"), None);
    assert_eq!(world.value("/old/db-v2").unwrap(), "typed");
    assert_eq!(world.inputs("UpdateService").len(), 2);
}
