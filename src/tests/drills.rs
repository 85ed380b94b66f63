//! Runs every drill as `changeover demo DRILL --yes` does, and checks its `[expect]` table.

use serde_json::Value;

use super::world::{Snapshot, World};
use crate::cli::Interrupts;
use crate::sim::Drill;

/// Returns the values of the parameters whose names start with `path`.
fn values_under(snapshot: &Snapshot, path: &str) -> Vec<Value> {
    snapshot
        .parameters
        .iter()
        .filter(|(name, _)| name.starts_with(path))
        .map(|(_, parameter)| parameter["value"].clone())
        .collect()
}

/// Runs a drill, and checks its result, its output and the final state of the account.
async fn run_and_check(drill: Drill) {
    let world = World::from_scenario(&drill.scenario());
    let name = drill.name;
    let expected = &drill.expect;
    let before = world.snapshot();
    let mut arguments = world.demo_arguments(Some(&drill));
    arguments.push("--json".into());
    let output = world.run_args(arguments, Interrupts::default()).await;
    let events = output.events();
    let after = world.snapshot();
    let text = output.combined();

    let verdict_event = events.iter().find(|event| event["event"] == "verdict");
    let verdict = verdict_event.map_or(&Value::Null, |event| &event["verdict"]);
    assert_eq!(*verdict, expected["verdict"], "{name}:\n{text}");
    assert_eq!(output.exit.map(u64::from), expected["exit"].as_u64(), "{name}:\n{text}");
    assert_eq!(world.status().await["state"], expected["state"], "{name}");
    for phrase in expected["says"].as_array().into_iter().flatten() {
        assert!(text.contains(phrase.as_str().unwrap()), "{name} does not say {phrase}:\n{text}");
    }

    check_account(name, expected["account"].as_str().unwrap(), &before, &after);
    let incidents = world.incidents();
    assert_eq!(incidents.tasks_missing_a_secret, 0, "{name}");
    assert_eq!(incidents.deleted_while_referenced, 0, "{name}");
}

/// Checks the final state of the account. `expected` is the drill's `expect.account`.
fn check_account(drill_name: &str, expected: &str, before: &Snapshot, after: &Snapshot) {
    let original_values = values_under(before, "/legacy/api/");
    let old_values = values_under(after, "/legacy/api/");
    let new_values = values_under(after, "/prod/api/");
    match expected {
        // Everything was rolled back, or nothing was changed.
        "before" => assert_eq!(after, before, "{drill_name}"),
        // Everything was rolled back, but to a copy of the original revision.
        "before-on-a-copy" => {
            assert_eq!(after.parameters, before.parameters, "{drill_name}");
            assert_eq!(after.deployed, ["api:43"], "{drill_name}");
        }
        // The old and the new secrets both exist.
        "both" => {
            assert_eq!(old_values, original_values, "{drill_name}");
            assert_eq!(new_values, original_values, "{drill_name}");
        }
        // The deletion of one old secret is blocked.
        "one-blocked" => {
            assert_eq!(old_values.len(), 1, "{drill_name}");
            assert_eq!(new_values, original_values, "{drill_name}");
        }
        "rotated" => {
            assert_eq!(old_values.len(), 0, "{drill_name}");
            assert_eq!(new_values, original_values, "{drill_name}");
            assert_eq!(after.deployed, ["api:42"], "{drill_name}");
        }
        // As above, but both parts of an access key have new values.
        "new-key" => {
            assert_eq!(old_values.len(), 0, "{drill_name}");
            let changed = new_values.iter().filter(|value| !original_values.contains(value));
            assert_eq!(changed.count(), 2, "{drill_name}");
        }
        other => panic!("{drill_name} has an unknown value for expect.account: {other}"),
    }
}

#[tokio::test(start_paused = true)]
async fn each_failing_drill_ends_as_its_file_expects() {
    for drill in Drill::all().filter(|drill| drill.expect["exit"] != 0) {
        run_and_check(drill).await;
    }
}

#[tokio::test(start_paused = true)]
async fn each_successful_drill_ends_as_its_file_expects() {
    for drill in Drill::all().filter(|drill| drill.expect["exit"] == 0) {
        run_and_check(drill).await;
    }
}
