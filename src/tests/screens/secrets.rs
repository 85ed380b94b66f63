//! The Secrets view, and the rotations that start from it.

use std::time::Duration;

use serde_json::json;

use super::{FULL_THEME, Operator};
use crate::sim::Scenario;
use crate::tests::secrecy::SECRET_MARKER;
use crate::tests::waves::world_with_readers;
use crate::tests::world::World;

const LOADED: &str = "Rotate or rename a secret";

fn demo_world() -> World {
    let mut world = World::from_scenario(&Scenario::demo());
    world.host.config.max_age = Some(Duration::from_hours(24 * 90));
    world
}

#[tokio::test(start_paused = true)]
async fn rows_appear_before_their_readers_and_can_be_filtered_sorted_and_saved() {
    let world = demo_world();
    world.injector.state().latency = Duration::from_millis(300);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.wait_for("/legacy/api/").await;
    operator.sees("Its readers are not known yet");
    operator.does_not_see("unused");
    operator.wait_for(LOADED).await;
    operator.wait_for(" running").await;
    operator.assert_snapshot("01_secrets");

    operator.press("s/>90d prod/api,prod/web\n").await;
    operator.size = (160, 45);
    operator.assert_snapshot("54_old_secrets_large");
    let path = world.file("other", "").replace("other", "old.csv");
    operator.press(&format!("w<Ctrl-U>{path}\n")).await;
    operator.sees("Saved 3 rows");
    assert!(world.lines_of("old.csv")[1].contains("/prod/shared/sentry_dsn"));

    // An existing file is never overwritten.
    operator.press(&format!("<Esc>w<Ctrl-U>{path}\n")).await;
    operator.sees("Cannot write");
    assert_eq!(world.aws_writes(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_leaked_secret_is_replaced_everywhere_from_its_name() {
    let world = world_with_readers(2, None);
    world.put("/a/old/db", "sorts first, and also matches the filter");
    let leaked = world.value("/old/db").unwrap();
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("//old/db\n!").await;
    operator.assert_snapshot("55_replace_a_leaked_value");
    operator.press(&format!("1{SECRET_MARKER}\n")).await;
    operator.wait_for("Read the plan").await;
    operator.assert_snapshot("56_review_of_a_leak");
    operator.press("\n").await;
    operator.does_not_see("automatically");
    operator.press("y").await;
    operator.wait_for("Step 5").await;
    operator.wait_for("No reader was found").await;
    operator.press("\nyapi\n").await;
    operator.wait_for("Summary").await;

    assert_eq!(world.value("/old/db-v2").unwrap(), SECRET_MARKER);
    assert!(world.snapshot().parameters.values().all(|secret| secret["value"] != leaked));
    assert!(!operator.all_frames.contains(SECRET_MARKER));
}

#[tokio::test(start_paused = true)]
async fn selected_secrets_are_renamed_together_in_everything_that_uses_them() {
    let world = world_with_readers(2, None);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.wait_for(LOADED).await;
    operator.press("/own\nam<Ctrl-U>/mine\n").await;
    operator.wait_for("Read the plan").await;
    operator.press("\ny").await;
    operator.wait_for("Step 5").await;
    assert_eq!(world.value("/mine/s2"), world.value("/own/s2"));
    assert_eq!(world.value("/mine/s3"), world.value("/own/s3"));
    assert_eq!(world.inputs("UpdateService").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_json_secret_asks_which_key_gets_the_value() {
    let login = json!({"SecretString": r#"{"user":"app","password":"old"}"#});
    let secrets = json!({
        "USER": "secretsmanager:login:user::", "PASSWORD": "secretsmanager:login:password::",
    });
    let world = World::small_with(
        &json!({"parameters": {"secretsmanager:login": login}}),
        &json!({"secrets": secrets}),
    );
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.wait_for(LOADED).await;
    operator.press("/login\nr").await;
    operator.sees("Which key gets a new value?");
    operator.press("11new\n").await;
    operator.wait_for("Read the plan").await;
    operator.press("\n2").await;
    operator.wait_for("Paused before step 2").await;
    assert_eq!(
        world.value("secretsmanager:login-v2").unwrap(),
        r#"{"user":"app","password":"new"}"#
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_acts_on_the_visible_row_if_the_filter_hides_the_whole_selection() {
    let world = World::small();
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.wait_for(LOADED).await;
    operator.press(" /url\n").await;
    operator.sees("1 selected (1 hidden)");
    operator.press("!1").await;
    operator.sees("New value for /old/url");
}

#[tokio::test(start_paused = true)]
async fn no_value_is_asked_for_if_nothing_uses_the_secret() {
    let world = demo_world();
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.wait_for(LOADED).await;
    operator.press("/is:unused\nr").await;
    operator.wait_for("no reader was found").await;
    assert!(!operator.all_frames.contains("Type or paste"));
}

#[tokio::test(start_paused = true)]
async fn a_saved_emergency_is_run_as_one() {
    let world = World::small();
    let path = world.file("other", "").replace("other", "plan.toml");
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("!2").await;
    operator.wait_for("Read the plan").await;
    operator.press(&format!("w<Ctrl-U>{path}\nc")).await;
    assert!(operator.app.take_clipboard().unwrap().ends_with("plan.toml --emergency"));
}
