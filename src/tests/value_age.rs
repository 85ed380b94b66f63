//! The age of a value: it survives every copy, and `secrets` and `audit` report it.

use std::time::Duration;

use serde_json::{Value, json};

use super::secrecy::SECRET_MARKER;
use super::world::World;
use crate::sim::Scenario;

const DAY: Duration = Duration::from_hours(24);
const FINISH: &str = "--soak 0 --yes --delete-old";

/// Returns an account whose secrets were all written over 100 days ago.
async fn world_with_old_values() -> World {
    let world = World::small();
    world.skip(DAY * 100).await;
    world
}

async fn listed(world: &World, args: &str) -> Vec<Value> {
    let output = world.run(&format!("secrets {args} --json")).await.exits(0);
    output.json()["secrets"].as_array().unwrap().clone()
}

async fn changed_at(world: &World, name: &str) -> Value {
    let secrets = listed(world, "").await;
    let secret = secrets.iter().find(|secret| secret["name"] == name);
    let time =
        secret.unwrap_or_else(|| panic!("no {name}: {secrets:?}"))["value_changed_at"].clone();
    assert!(time.is_string(), "{name}: {secrets:?}");
    time
}

#[tokio::test(start_paused = true)]
async fn a_value_keeps_its_age_through_a_rename_a_move_and_an_undelete() {
    let world = world_with_old_values().await;
    let original = changed_at(&world, "/old/db").await;

    world.run(&format!("rotate /old/db --new-name /new/db {FINISH}")).await.exits(0);
    assert_eq!(changed_at(&world, "/new/db").await, original);

    world.skip(DAY).await;
    world.run(&format!("rotate /new/db --new-name secretsmanager:db {FINISH}")).await.exits(0);
    assert_eq!(changed_at(&world, "secretsmanager:db").await, original);

    world.skip(DAY).await;
    world.run(&format!("rollback {} --yes", world.id().await)).await.exits(0);
    assert_eq!(changed_at(&world, "/new/db").await, original);

    // Another laptop has none of the journals.
    assert_eq!(changed_at(&world.colleague("bob", 0), "/new/db").await, original);
}

#[tokio::test(start_paused = true)]
async fn a_new_value_is_new_even_under_a_name_that_carried_an_age() {
    let world = world_with_old_values().await;
    for name in ["db", "key"] {
        world.run(&format!("rotate /old/{name} --new-name /new/{name} {FINISH}")).await.exits(0);
    }
    world.run(&format!("rotate /new/db --value generate {FINISH}")).await.exits(0);
    world.put("/new/key", "written by a pipeline");
    world.skip(DAY).await;

    let old = listed(&world, "/new/,/old/ --older-than 90d").await;
    let names = old.iter().filter_map(|secret| secret["name"].as_str());
    assert_eq!(Vec::from_iter(names.filter(|name| !name.contains("trash"))), ["/old/url"]);
}

#[tokio::test(start_paused = true)]
async fn an_in_place_rollback_brings_the_old_age_back() {
    let world = world_with_old_values().await;
    let original = changed_at(&world, "/old/db").await;
    world.run("rotate /old/db --value generate --in-place --soak 0 --yes").await.exits(0);
    assert_ne!(changed_at(&world, "/old/db").await, original);
    world.run(&format!("rollback {} --yes", world.id().await)).await.exits(0);
    assert_eq!(changed_at(&world, "/old/db").await, original);
}

#[tokio::test(start_paused = true)]
async fn an_audit_reports_the_values_in_use_that_are_older_than_the_limit() {
    let world = world_with_old_values().await;
    world.put("/unused", "value");
    world.run(&format!("rotate /old/key --value generate {FINISH}")).await.exits(0);
    world.run("audit").await.exits(0);
    world.run("audit --max-age 110d").await.exits(0);

    let audit = world.run("audit --max-age 90d --json").await.exits(3).json();
    let findings = audit["findings"].as_array().unwrap().iter();
    let old: Vec<_> = findings.filter(|finding| finding["kind"] == "old-value").collect();
    assert_eq!(Vec::from_iter(old.iter().map(|it| &it["subject"])), ["/old/db", "/old/url"]);
    assert!(old[0]["command"].as_str().unwrap().contains("rotate /old/db"), "{old:?}");
}

#[tokio::test(start_paused = true)]
async fn the_list_of_secrets_reads_no_value_and_can_be_filtered() {
    let world = World::from_scenario(&Scenario::demo());
    world.put("/unused/marker", SECRET_MARKER);
    let mut transcript = String::new();
    for args in ["--older-than 90d", "--unused", "SENTRY_DSN --csv", "prod/web,prod/worker >90d"] {
        let output = world.run_args(arguments_of(args), Default::default()).await.exits(0);
        transcript += &format!("$ secrets {args}\n{}\n", output.combined());
    }
    insta::assert_snapshot!(transcript);
    assert!(!transcript.contains(SECRET_MARKER));
    for operation in ["GetParameter", "GetParameters", "GetSecretValue"] {
        let decrypts = |input: &Value| input["WithDecryption"] != json!(false);
        assert!(!world.inputs(operation).iter().any(decrypts), "{operation}");
    }
    assert_eq!(world.aws_writes(), [""; 0]);
}

/// Splits off the flags, so that a pattern with spaces stays one argument.
fn arguments_of(args: &str) -> Vec<String> {
    let (pattern, flags) = args.split_at(args.find("--").unwrap_or(args.len()));
    let words = ["secrets", pattern.trim()].into_iter().chain(flags.split_whitespace());
    words.filter(|word| !word.is_empty()).map(String::from).collect()
}

#[tokio::test(start_paused = true)]
async fn a_store_that_may_not_be_listed_is_reported_and_the_other_is_still_listed() {
    let world = World::small();
    world.deny("secretsmanager:ListSecrets");
    let output = world.run("secrets").await.exits(0);
    output.says("Secrets Manager could not be listed").says("/old/db");
}
