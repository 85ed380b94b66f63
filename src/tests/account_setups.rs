//! Tests what real accounts add to a rotation: taggers, bucket policies and unusual replies.

use std::sync::Arc;

use serde_json::json;

use super::world::{RENAME, World};
use crate::aws::Bucket;
use crate::store::SharedStore;

#[tokio::test(start_paused = true)]
async fn a_tagger_may_add_change_and_remove_tags_of_the_new_revision() {
    let world = World::small();
    world.injector.state().suspension = Some(Box::new(|operation, account| {
        if operation == "RegisterTaskDefinition" {
            let copy = account.resources.revisions.values_mut().last().unwrap();
            copy.tags.retain(|tag| tag["key"] != "changeover:attempt");
            copy.tags.push(json!({"key": "CreatedBy", "value": "auto-tagger"}));
        }
        None
    }));
    let before = world.snapshot();

    world.run(RENAME).await.exits(0).says("removed tags from api:2: changeover:attempt");
    assert_eq!(world.snapshot().deployed, ["api:2"]);
    world.run("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn ecs_may_reorder_port_mappings_but_not_a_command() {
    for (reorders_command, exit) in [(false, 0), (true, 5)] {
        let world = World::small();
        world.account(|account| {
            let original = account.resources.revisions.values_mut().next().unwrap();
            let container = &mut original.body["containerDefinitions"][0];
            container["portMappings"] = json!([{"containerPort": 80}, {"containerPort": 443}]);
            container["command"] = json!(["serve", "all"]);
        });
        world.injector.state().suspension = Some(Box::new(move |operation, account| {
            if reorders_command && operation == "RegisterTaskDefinition" {
                let copy = account.resources.revisions.values_mut().last().unwrap();
                copy.body["containerDefinitions"][0]["command"] = json!(["all", "serve"]);
            }
            None
        }));
        world.run(&format!("{RENAME} --on-failure stop")).await.exits(exit);
        let first_port = &world.containers(0)[0]["portMappings"][0]["containerPort"];
        assert_eq!(first_port, if reorders_command { 80 } else { 443 });
    }
}

/// Returns an account whose state bucket has Object Lock, and requires `encryption` if it is given.
fn with_strict_bucket(encryption: Option<&str>) -> World {
    let world = World::small();
    world.call("CreateBucket", json!({"Bucket": "ops"}));
    world.account(|account| {
        let bucket = account.s3_buckets.get_mut("ops").unwrap();
        bucket.has_object_lock = true;
        bucket.required_encryption = encryption.map(String::from);
    });
    world.with_s3_state("ops")
}

#[tokio::test(start_paused = true)]
async fn a_state_bucket_may_have_object_lock() {
    let world = with_strict_bucket(None);
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    assert_eq!(world.status().await["state"], "done");
}

#[tokio::test(start_paused = true)]
async fn a_state_bucket_may_require_an_encryption_header() {
    for setting in ["AES256", "aws:kms", "arn:aws:kms:eu-west-1:123456789012:key/state"] {
        let mut world = with_strict_bucket(Some(setting));
        let before = world.snapshot();
        world.run(RENAME).await.exits(1).says("state_encryption");
        assert_eq!(world.snapshot(), before);

        let host = &mut world.host;
        let bucket = Bucket::new(host.simulator_config.clone().unwrap(), "ops", host.clock.clone());
        let bucket = bucket.with_encryption(setting.parse().unwrap());
        host.store = Arc::new(SharedStore::new(
            bucket,
            "state/".into(),
            host.clock.clone(),
            host.cache.clone(),
        ));
        world.run(RENAME).await.exits(0);
    }
}

#[tokio::test(start_paused = true)]
async fn page_tokens_that_cycle_end_the_listing_with_an_error() {
    let world = World::small();
    world.injector.state().fake_response = Some(Box::new(|call| {
        let next_token = if call.input["nextToken"] == "a" { "b" } else { "a" };
        (call.operation == "ListClusters").then(|| (200, json!({"nextToken": next_token})))
    }));
    world.run("services").await.exits(1).says("its page tokens repeat");
    assert_eq!(world.inputs("ListClusters").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn the_policy_allows_the_key_of_the_state_bucket() {
    let key = "arn:aws:kms:eu-west-1:123456789012:key/state";
    for (setting, resource) in
        [(key, json!([key])), ("alias/a", json!(["*"])), ("AES256", json!(null))]
    {
        let mut world = with_strict_bucket(None);
        world.host.state_encryption = setting.parse().unwrap();
        let policy = world.run("iam-policy").await.exits(0).json();
        let mut statements = policy["Statement"].as_array().unwrap().iter();
        let found = statements.find(|statement| statement["Sid"] == "EncryptState");
        assert_eq!(json!(found.map(|statement| &statement["Resource"])), resource);
    }
}

#[tokio::test(start_paused = true)]
async fn a_registration_that_collides_with_a_pipelines_is_sent_again() {
    let world = World::small();
    let message = "Too many concurrent attempts to create a new revision of the specified family.";
    let mut collision = Some((400, json!({"__type": "ClientException", "message": message})));
    world.injector.state().fake_response = Some(Box::new(move |call| {
        collision.take_if(|_| call.operation == "RegisterTaskDefinition")
    }));
    world.run(RENAME).await.exits(0);
    assert_eq!(world.inputs("RegisterTaskDefinition").len(), 2);
    assert_eq!(world.snapshot().active_revisions.len(), 2);
}
