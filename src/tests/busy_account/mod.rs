//! Rotations that meet pipelines, Terraform and each other.

mod decisions;
mod deletion;
mod old_evidence;
mod rebase;
mod references;
mod rollback;
mod status;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::World;
use crate::sim::Account;

const OLD_VALUE: &str = "old-password";
/// A hook that stands for revoking the old value.
const REVOKE: &str = "after_delete = [{ run = 'cat >>revoked', undo = '', values = true }]";
const FINISH: &str = "resume --yes --delete-old";

/// `api` alone, whose `DB` has [`OLD_VALUE`].
fn api() -> World {
    World::small_with(&json!({"parameters": {"/old/db": {"Value": OLD_VALUE}}}), &json!({}))
}

/// `api` and `worker`, which share `/old/db`. `behaviour` is the worker's.
fn api_and_worker(behaviour: Value) -> World {
    let worker = json!({"cluster": "prod", "name": "worker", "desired": 1, "secrets": {"DB": "/old/db"}, "behaviour": behaviour});
    World::small_with(
        &json!({"parameters": {"/old/db": {"Value": OLD_VALUE}}, "services": [worker]}),
        &json!({}),
    )
}

fn crashes() -> Value {
    json!({"trouble": {"kind": "crash", "after": 0.2}})
}

/// The command that generates a new `DB` for `api`, with these hooks.
fn rotate(world: &World, hooks: &str) -> String {
    let plan = format!("services = 'prod/api'\n[secrets]\nDB = 'generate'\n[hooks]\n{hooks}");
    format!("run {} --soak 0 --yes", world.file("plan.toml", plan))
}

fn deploy(account: &mut Account, service: &str, revision: &str) {
    let input = json!({"cluster": "prod", "service": service, "taskDefinition": revision});
    account.call("UpdateService", &input).unwrap();
}

/// A pipeline copies the family's latest revision, changes the image and deploys that.
fn ship_new_image(account: &mut Account, service: &str) {
    let (latest, _) = account.resources.resolve_revision(service).unwrap();
    let mut body = account.resources.revisions[&latest].body.clone();
    body["containerDefinitions"][0]["image"] = json!("pipeline:2");
    account.call("RegisterTaskDefinition", &body).unwrap();
    deploy(account, service, service);
}

/// Long enough for a deployment to finish, and for reads to show it.
async fn settle() {
    sleep(Duration::from_secs(30)).await;
}

/// `api:2`: the revision that a service is on.
fn revision_of(world: &World, service: usize) -> String {
    world.account(|it| it.services[service].primary().revision.rsplit('/').next().unwrap().into())
}

/// The `action` of each command that `status` offers for a rotation.
async fn offered(world: &World, id: &str) -> Vec<String> {
    let status = world.run(&format!("status {id} --json")).await.exits(0).json();
    let next = status["next"].as_array().unwrap().iter();
    next.map(|it| it["action"].as_str().unwrap_or_default().into()).collect()
}
