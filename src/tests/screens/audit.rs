//! The audit and inspect screens, and the sweep that starts from an audit.

use std::time::Duration;

use serde_json::json;

use super::{FULL_THEME, Operator};
use crate::sim::Scenario;
use crate::tests::audit::world_with_orphans;
use crate::tests::secrecy::SECRET_MARKER;
use crate::tests::world::World;

#[tokio::test(start_paused = true)]
async fn audit_and_inspect_show_no_value_and_write_nothing() {
    let world = World::from_scenario(&Scenario::demo());
    world.put("/prod/shared/sentry_dsn", SECRET_MARKER);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    world.injector.state().latency = Duration::from_millis(200);
    operator.press("4").await;
    operator.wait_for("Auditing the region… █").await;
    operator.wait_for("needing action").await;
    operator.assert_snapshot("33_audit");
    operator.press("2").await;
    operator.wait_for("checkout").await;
    operator.press("/prod/web\ni").await;
    operator.wait_for("Secrets of prod/web").await;
    operator.press("jj").await;
    operator.assert_snapshot("34_inspect");
    assert!(!operator.all_frames.contains(SECRET_MARKER));
    assert!(world.injector.state().writes.is_empty());
}

#[tokio::test(start_paused = true)]
async fn orphans_can_be_swept_and_their_trash_purged() {
    let world = world_with_orphans().await;
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("4").await;
    operator.wait_for("3 needing action").await;
    operator.press("\n").await;
    operator.wait_for("Delete 1 unused secret").await;
    operator.press("<Esc>:sweep\n").await;
    operator.wait_for("Delete 3 unused secrets").await;
    operator.press("\n").await;
    operator.wait_for("No reader was found").await;
    operator.assert_snapshot("35_sweep");
    operator.press("\norphans\n").await;
    operator.wait_for("Summary").await;
    operator.press("Pwrong\n").await;
    operator.assert_snapshot("36_purge_with_a_wrong_id");
    assert_eq!(world.snapshot().take_trash().len(), 3);
    operator.press(&format!("<Ctrl-U>{}\n", world.id().await)).await;
    operator.wait_for("Permanently deleted").await;
    assert_eq!(world.parameter_names(), ["/old/db", "/old/key", "/old/url"]);
}

#[tokio::test(start_paused = true)]
async fn enter_on_a_finding_plans_its_fix() {
    let plain_text = json!({"environment": {"API_TOKEN": SECRET_MARKER}});
    let world = World::small_with(&json!({}), &plain_text);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("4").await;
    operator.wait_for("plain-text").await;
    operator.press("\n").await;
    operator.wait_for("Read the plan").await;
    operator.press("\ny").await;
    operator.wait_for("enter finish").await;
    assert_eq!(world.value("/old/api_token").unwrap(), SECRET_MARKER);
    assert!(!operator.all_frames.contains(SECRET_MARKER));
}
