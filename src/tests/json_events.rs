//! Tests the events that `--json` prints against their published schema.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::world::{RENAME, World};
use crate::cli::Interrupts;
use crate::sim::Drill;

/// Runs rotations that together print every kind of event, and returns their events.
async fn events_of_every_kind() -> Vec<Value> {
    let mut events = Vec::new();
    let drill_names = ["crash-loop", "schedule-holds", "preflight-refuses", "moved-tag"];
    for drill in Drill::all().filter(|drill| drill_names.contains(&drill.name)) {
        let world = World::from_scenario(&drill.scenario());
        let mut arguments = world.demo_arguments(Some(&drill));
        arguments.push("--json".into());
        events.extend(world.run_args(arguments, Interrupts::default()).await.events());
    }

    let world = World::small();
    let rename = format!("{RENAME} --delete-old --json --note why");
    events.extend(world.run(&rename).await.events());
    // The second time, the plan is already applied.
    events.extend(world.run(&rename).await.events());
    events.extend(world.on_latest("rollback --yes --json").await.events());

    world.injector.state().latency = Duration::from_secs(1);
    events.extend(world.on_latest("resume --forward --yes --json").await.events());
    events
}

#[tokio::test(start_paused = true)]
async fn every_event_matches_the_schema_and_the_schema_lists_no_other_event() {
    let schema: Value =
        serde_json::from_str(include_str!("../../assets/events.schema.json")).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let documented_fields = schema["properties"].as_object().unwrap();

    let events = events_of_every_kind().await;
    for event in &events {
        validator.validate(event).unwrap_or_else(|error| panic!("{error} in {event}"));
        for field in event.as_object().unwrap().keys() {
            assert!(documented_fields.contains_key(field), "the schema has no field {field}");
        }
    }

    let printed: BTreeSet<_> = events.iter().map(|event| event["event"].to_string()).collect();
    let examples = documented_fields["event"]["examples"].as_array().unwrap();
    let documented: BTreeSet<_> = examples.iter().map(Value::to_string).collect();
    assert_eq!(printed, documented);

    let incomplete_event = json!({"schema": 1, "event": "verdict"});
    assert!(!validator.is_valid(&incomplete_event));
}
