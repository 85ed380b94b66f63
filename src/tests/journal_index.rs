//! Tests the index of finished journals in S3, and the upgrade of a journal's format.

use serde_json::json;

use super::world::{RENAME, World};
use crate::store::format;

const INDEX: &str = "state/journals/index.json";

fn put_object(world: &World, key: &str, text: String) {
    world.account(|account| {
        let bucket = account.s3_buckets.get_mut("team").unwrap();
        bucket.objects.insert(key.into(), (text, account.now - 60_000));
    });
}

fn object(world: &World, key: &str) -> Option<String> {
    world.account(|account| Some(account.s3_buckets["team"].objects.get(key)?.0.clone()))
}

fn world_with_bucket() -> World {
    let world = World::small().with_s3_state("team");
    world.call("CreateBucket", json!({"Bucket": "team"}));
    world
}

/// Returns an account whose state store has 40 rolled-back rotations, `r0` to `r39`, and one more.
async fn world_with_history() -> World {
    let world = world_with_bucket();
    world.run(&format!("{RENAME} --until create")).await.exits(0);
    world.run("rollback --yes").await.exits(0);
    let replay = world.host.store.read(&world.id().await).await.unwrap();
    for id in (0..40).map(|number| format!("r{number}")) {
        let mut header = (*replay.rotation.stored_header).clone();
        header.id.clone_from(&id);
        let text = format::encode_journal(&header, &replay.records).unwrap();
        put_object(&world, &format!("state/journals/{id}/000000.jsonl"), text);
    }
    world
}

/// Runs `list` as a new process on the machine `world`. Returns the states, and the GETs it took.
async fn list(world: World) -> (World, Vec<String>, usize) {
    let world = world.with_s3_state("team");
    world.injector.state().calls.clear();
    let rotations = world.run("list --json").await.json();
    let states = rotations.as_array().unwrap().iter().map(|it| it["state"].to_string()).collect();
    let downloads = world.inputs("GetObject").len();
    (world, states, downloads)
}

#[tokio::test(start_paused = true)]
async fn a_machine_downloads_finished_journals_once_and_a_writer_shares_them() {
    let world = world_with_history().await;
    let (reader, states, downloads) = list(world.colleague("ann", 0)).await;
    assert!(downloads > 40);
    let (_, cached_states, downloads) = list(reader).await;
    assert!(downloads <= 1 && cached_states == states);
    assert_eq!(object(&world, INDEX), None, "a command that only reads writes no index");

    world.run(RENAME).await.exits(0);
    let (_, states, downloads) = list(world.colleague("bob", 0)).await;
    assert!(downloads < 5 && states.len() == 42, "{downloads}");
}

#[tokio::test(start_paused = true)]
async fn an_outdated_or_damaged_index_changes_no_result() {
    let world = world_with_history().await;
    world.run(&format!("{RENAME} --until create")).await.exits(0);
    world.run("rollback --yes").await.exits(0);
    let index = object(&world, INDEX).unwrap();

    world.run("resume r7 --forward --yes --until create").await.exits(0);
    let (_, expected, _) = list(world.colleague("ann", 0)).await;
    assert_eq!(expected.iter().filter(|state| !state.contains("rolled-back")).count(), 1);
    for text in [index.clone(), index.replace("/old/db", "/old/xy"), index[..100].into()] {
        put_object(&world, INDEX, text);
        assert_eq!(list(world.colleague("bob", 0)).await.1, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_journal_in_format_1_is_marked_as_format_2_before_anything_is_appended() {
    let old = include_str!("journals/format-1.jsonl");
    let upgraded = old.replacen("\"format\":1", "\"format\":2", 1);
    let local = World::small();
    let path = local.folder.path().join("f25b35nj.jsonl");
    std::fs::write(&path, format!("\u{feff}\n{old}")).unwrap();
    let shared = world_with_bucket();
    let key = "state/journals/f25b35nj/000000.jsonl";
    put_object(&shared, key, old.into());

    for (command, expected) in [("status", old), ("abandon f25b35nj --yes", &upgraded)] {
        local.run(command).await.exits(0);
        assert!(std::fs::read_to_string(&path).unwrap().contains(expected), "{command}");
        shared.run(command).await.exits(0);
        assert!(object(&shared, key).unwrap().starts_with(expected), "{command}");
    }
}
