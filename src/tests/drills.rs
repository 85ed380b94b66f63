//! Every drill file, played as `changeover demo DRILL --yes` plays it.

use serde_json::Value;

use super::world::{Snapshot, World};
use crate::cli::{Interrupts, unattended_demo_arguments};
use crate::sim::Drill;

fn under(snapshot: &Snapshot, path: &str) -> Vec<Value> {
    snapshot
        .parameters
        .iter()
        .filter(|(name, _)| name.starts_with(path))
        .map(|(_, it)| it["value"].clone())
        .collect()
}

async fn check(drill: Drill) {
    let (world, name, expect) = (World::of(&drill.scenario()), drill.name, &drill.expect);
    let before = world.snapshot();
    let words =
        unattended_demo_arguments(Some(&drill)).into_iter().chain(["--json".into()]).collect();
    let ran = world.run_words(words, Interrupts::default()).await;
    let (events, after, said) = (ran.events(), world.snapshot(), ran.all());

    let verdict = events
        .iter()
        .find(|event| event["event"] == "verdict")
        .map_or(&Value::Null, |event| &event["verdict"]);
    assert_eq!(*verdict, expect["verdict"], "{name}:\n{said}");
    assert_eq!(ran.exit.map(u64::from), expect["exit"].as_u64(), "{name}:\n{said}");
    assert_eq!(world.status().await["state"], expect["state"], "{name}");
    for words in expect["says"].as_array().into_iter().flatten() {
        assert!(said.contains(words.as_str().unwrap()), "{name} does not say {words}:\n{said}");
    }

    let values = under(&before, "/legacy/api/");
    let (old, new) = (under(&after, "/legacy/api/"), under(&after, "/prod/api/"));
    match expect["account"].as_str().unwrap() {
        "before" => assert_eq!(after, before, "{name}"),
        "before-on-a-copy" => assert_eq!(
            (after.parameters, after.deployed),
            (before.parameters, vec!["api:43".into()]),
            "{name}"
        ),
        "both" => assert_eq!((&old, &new), (&values, &values), "{name}"),
        "one-held" => assert_eq!((old.len(), new), (1, values), "{name}"),
        "rotated" => assert_eq!(
            (old.len(), new, after.deployed),
            (0, values, vec!["api:42".into()]),
            "{name}"
        ),
        other => panic!("{name} expects an unknown account: {other}"),
    }
    let tally = world.tally();
    assert_eq!((tally.tasks_missing_a_secret, tally.deleted_while_referenced), (0, 0), "{name}");
}

#[tokio::test(start_paused = true)]
async fn each_drill_that_goes_wrong_ends_as_its_file_says() {
    for drill in Drill::all().filter(|drill| drill.expect["exit"] != 0) {
        check(drill).await;
    }
}

#[tokio::test(start_paused = true)]
async fn each_drill_that_goes_right_ends_as_its_file_says() {
    for drill in Drill::all().filter(|drill| drill.expect["exit"] == 0) {
        check(drill).await;
    }
}
