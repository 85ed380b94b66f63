//! Journals that release 0.1.0 wrote can still be resumed and rolled back.
//!
//! Each was stopped at a different step, and is stored with the simulated account as it was then.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::in_place::values_in_running_tasks;
use super::world::World;
use crate::sim::{Account, IncidentCounters};

const OLD_VALUE: &str = "old-password";
const OLD_NAMES: [&str; 3] = ["/old/db", "/old/key", "/old/url"];
const NEW_NAMES: [&str; 3] = ["/new/db", "/new/key", "/new/url"];

/// Returns the paths of the recorded journals whose file names start with `prefix`.
fn recorded_journals(prefix: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/journals/0.1.0");
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| {
        let name = path.file_name().unwrap().to_str().unwrap();
        name.starts_with(prefix) && name.ends_with(".jsonl")
    });
    paths.sort();
    assert!(!paths.is_empty());
    paths
}

/// Builds the world as it was before the recorded rotation.
fn original_world() -> World {
    let account = json!({"parameters": {"/old/db": {"Value": OLD_VALUE}}});
    World::small_with(&account, &json!({"desired": 1}))
}

/// Restores the recorded account and journal, and runs `command` on the rotation to success.
async fn restore_and_run(journal: &Path, command: &str) -> World {
    // If a test fails, this shows which journal it was using.
    println!("{}", journal.display());
    let world = original_world();
    // The clock must be past the last recorded event.
    tokio::time::sleep(Duration::from_mins(5)).await;
    let saved = fs::read_to_string(journal.with_extension("account.json")).unwrap();
    let saved: Account = serde_json::from_str(&saved).unwrap();
    world.account(|account| *account = saved);

    let text = fs::read_to_string(journal).unwrap();
    let first_line: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
    let id = first_line["header"]["id"].as_str().unwrap();
    fs::write(world.folder.path().join(format!("{id}.jsonl")), &text).unwrap();
    world.run(&format!("{command} {id} --yes --approve-commands")).await.exits(0);
    assert_eq!(world.incidents(), IncidentCounters::default());
    world
}

/// Returns the parameters that the service's current revision references.
fn referenced_parameters(world: &World) -> Vec<String> {
    let parameter_name = |secret: &Value| {
        let reference = secret["valueFrom"].as_str().unwrap();
        reference.rsplit(":parameter").next().unwrap().to_owned()
    };
    world.containers(0)[0]["secrets"].as_array().unwrap().iter().map(parameter_name).collect()
}

#[tokio::test(start_paused = true)]
async fn a_rotation_to_new_names_resumes_to_the_end() {
    for journal in recorded_journals("new-names") {
        let world = restore_and_run(&journal, "resume --forward --delete-old").await;
        assert_eq!(world.status().await["state"], "done");
        assert_eq!(referenced_parameters(&world), NEW_NAMES);
        let mut after = world.snapshot();
        assert_eq!(after.take_trash(), [OLD_VALUE]);
        let names: Vec<_> = after.parameters.keys().collect();
        assert_eq!(names, NEW_NAMES);
        assert_eq!(after.deployed.len(), 1);
        assert_ne!(world.value("/new/db").unwrap(), OLD_VALUE);
        assert_eq!(world.value("/new/key"), original_world().value("/old/key"));
        assert_eq!(world.value("/new/url"), original_world().value("/old/url"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rotation_in_place_resumes_to_the_end() {
    for journal in recorded_journals("in-place") {
        let world = restore_and_run(&journal, "resume --forward --delete-old").await;
        assert_eq!(world.status().await["state"], "done");
        assert_eq!(referenced_parameters(&world), OLD_NAMES);
        assert_eq!(world.parameter_names(), OLD_NAMES);
        assert_ne!(world.value("/old/db").unwrap(), OLD_VALUE);
        assert_eq!(values_in_running_tasks(&world), [world.value("/old/db").unwrap()].into());
    }
}

#[tokio::test(start_paused = true)]
async fn every_rotation_rolls_back_to_the_original_account() {
    for journal in recorded_journals("") {
        let world = restore_and_run(&journal, "rollback").await;
        assert_eq!(world.status().await["state"], "rolled-back");
        let mut after = world.snapshot();
        // A rollback keeps the value that it rejects in the trash.
        assert!(after.take_trash().iter().all(|value| value != OLD_VALUE));
        assert_eq!(after, original_world().snapshot());
        assert!(values_in_running_tasks(&world).iter().all(|value| value == OLD_VALUE));
    }
}
