//! Tests which new secret is taken to replace each old one.

use serde_json::{Value, json};

use super::plans::*;
use crate::tests::secrets_manager::{secret_arn, world_with_both_stores};
use crate::tests::world::{RunOutput, World};

async fn plan(changes: &[Value], flags: &str) -> RunOutput {
    let world = World::small();
    world.run(&format!("plan --from-plan {} {flags}", world.terraform_plan(changes))).await
}

/// Returns each pair as `OLD NEW REASON`.
async fn pairs(changes: &[Value], flags: &str) -> Vec<String> {
    let proposal = plan(changes, &format!("--json {flags}")).await.exits(0).json();
    let describe =
        |pair: &Value| ["old", "new", "paired_by"].map(|key| pair[key].as_str().unwrap()).join(" ");
    proposal["from_plan"]["renames"].as_array().unwrap().iter().map(describe).collect()
}

#[tokio::test(start_paused = true)]
async fn changed_keys_are_paired_by_value_or_by_last_segment() {
    let changes = [
        delete("/old/db", "a"),
        delete("/old/key", "placeholder"),
        delete("/old/url", "placeholder"),
        create("/new/url", "placeholder"),
        create("/new/key", "placeholder"),
        create("/new/database", "a"),
    ];
    let expected = [
        "/old/db /new/database value",
        "/old/key /new/key last-segment",
        "/old/url /new/url last-segment",
    ];
    assert_eq!(pairs(&changes, "").await, expected);
}

#[tokio::test(start_paused = true)]
async fn an_ambiguous_pairing_is_refused_with_the_flags_that_settle_it() {
    let changes =
        [delete("/old/db", "x"), delete("/old/key", "x"), create("/a", "x"), create("/b", "x")];
    insta::assert_snapshot!(plan(&changes, "").await.exits(2).stderr);
    plan(&changes, "--set DB=generate --set KEY=generate").await.exits(2);
    let settled = pairs(&changes, "--rename /old/db=/b").await;
    assert_eq!(settled, ["/old/db /b operator", "/old/key /a value"]);
    plan(&changes, "--rename /old/db=/typo").await.exits(2).says("declares no secret /typo");
}

#[tokio::test(start_paused = true)]
async fn links_that_disagree_are_ambiguous() {
    let swapped_values = [
        delete("/old/db", "a"),
        delete("/old/key", "b"),
        create("/new/db", "b"),
        create("/new/key", "a"),
    ];
    let at = |index: usize, old, new| {
        change(&format!("aws_ssm_parameter.this[{index}]"), "delete,create", old, new)
    };
    let reordered_list = [
        at(0, parameter("/old/db", "a"), new_parameter("/new/key", "b")),
        at(1, parameter("/old/key", "b"), new_parameter("/new/db", "a")),
    ];
    for changes in [&swapped_values[..], &reordered_list] {
        plan(changes, "").await.exits(2).says("--rename /old/db=/new/db");
        assert_eq!(pairs(changes, "--rename /old/=/new/").await.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_secret_that_is_in_use_needs_a_decision() {
    let changes = [rename("db", "/old/db", "/new/db"), delete("/old/url", "b")];
    plan(&changes, "").await.exits(2).says("--remove URL");
    let proposal = plan(&changes, "--remove URL --json").await.exits(0).json();
    assert_eq!(proposal["delete"], json!(["/old/db", "/old/url"]));

    let forgotten = with(delete("/old/url", "b"), json!({"change": {"actions": ["forget"]}}));
    assert_eq!(pairs(&[changes[0].clone(), forgotten], "").await, ["/old/db /new/db resource"]);
}

#[tokio::test(start_paused = true)]
async fn a_name_that_is_not_known_yet_is_refused() {
    let unnamed =
        change("aws_ssm_parameter.db", "delete,create", parameter("/old/db", "a"), json!({}));
    plan(&[unnamed], "").await.exits(2).says("/old/db is in use");
}

#[tokio::test(start_paused = true)]
async fn a_secret_with_a_changed_key_is_paired_by_the_value_of_its_version() {
    let world = world_with_both_stores();
    let old_arn = secret_arn(&world, "old/token");
    let mut changes = Vec::new();
    let version = |value| json!({"secret_string": value});
    for (key, name, value) in [("b", "new/other", "x"), ("c", "new/auth", "same")] {
        let [secret, value] = [json!({"name": name}), version(value)];
        changes.push(change(
            &format!("aws_secretsmanager_secret.s[\"{key}\"]"),
            "create",
            json!(null),
            secret,
        ));
        changes.push(change(
            &format!("aws_secretsmanager_secret_version.v[\"{key}\"]"),
            "create",
            json!(null),
            value,
        ));
    }
    let old_version =
        with(version("same"), json!({"secret_id": old_arn, "id": format!("{old_arn}|1")}));
    let old_secret = json!({"name": "old/token", "id": old_arn});
    changes.push(change("aws_secretsmanager_secret.s[\"a\"]", "delete", old_secret, json!(null)));
    changes.push(change(
        "aws_secretsmanager_secret_version.v[\"a\"]",
        "delete",
        old_version,
        json!(null),
    ));
    world.run_from_plan(&changes, "").await;

    let handoff = world.run("handoff --json").await.exits(0).json();
    let new_arn = secret_arn(&world, "new/auth");
    let version_id = world.call("GetSecretValue", json!({"SecretId": new_arn}))["VersionId"].take();
    let expected = json!([
        {"resource": "aws_secretsmanager_secret.s[\"c\"]", "id": new_arn},
        {
            "resource": "aws_secretsmanager_secret_version.v[\"c\"]",
            "id": format!("{new_arn}|{}", version_id.as_str().unwrap()),
        },
    ]);
    assert_eq!(handoff["imports"], expected);
    assert_eq!(handoff["removals"].as_array().unwrap().len(), 2);
}

/// Returns the change that makes the variable `DB` of `api` reference `secret`, or that replaces it
/// with `variable`.
fn show_containers(variable: &str, secret: &str) -> Value {
    let after = containers("app:1", secret).to_string().replace("DB", variable);
    let after: Value = serde_json::from_str(&after).unwrap();
    with(
        replace_revision("api:1"),
        json!({"change": {"before": containers("app:1", "/old/db"), "after": after}}),
    )
}

#[tokio::test(start_paused = true)]
async fn the_position_in_a_list_is_not_enough_but_the_variables_are() {
    let at = |index: usize, old, new| {
        let [before, after] = [parameter(old, old), new_parameter(new, "placeholder")];
        change(&format!("aws_ssm_parameter.this[{index}]"), "delete,create", before, after)
    };
    assert_eq!(pairs(&[at(0, "/old/db", "/new/a")], "").await, ["/old/db /new/a resource"]);
    let mut changes = vec![at(0, "/old/db", "/new/a"), at(1, "/old/unused", "/new/b")];
    plan(&changes, "").await.exits(2).says("/old/db=/new/b");
    changes.push(show_containers("DB", "/new/b"));
    assert_eq!(pairs(&changes, "").await, ["/old/db /new/b variable"]);

    let other_case = [at(0, "/old/db", "/new/KEY"), at(1, "/old/key", "/new/DB")];
    plan(&other_case, "").await.exits(2).says("/old/db=/new/DB");
}

#[tokio::test(start_paused = true)]
async fn a_secret_whose_variable_is_removed_is_not_paired() {
    let changes =
        [delete("/old/db", "a"), create("/redis/db", "b"), show_containers("REDIS", "/redis/db")];
    plan(&changes, "").await.exits(2).says("--remove DB");
}

#[tokio::test(start_paused = true)]
async fn a_moved_resource_still_links_its_two_names() {
    let moved =
        json!({"previous_address": "aws_ssm_parameter.db", "change": {"after": {"value": "x"}}});
    let moved = with(rename("db", "/old/db", "/new/password"), moved);
    assert_eq!(pairs(std::slice::from_ref(&moved), "").await, ["/old/db /new/password resource"]);
    plan(&[moved, create("/redis/db", "b")], "").await.exits(2).says("/old/db=/new/password");
}
