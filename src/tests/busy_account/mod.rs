//! Tests rotations in an account that pipelines, Terraform and other rotations are also changing.

mod decisions;
mod deletion;
mod expired_checks;
mod rebase;
mod references;
mod rollback;
mod status;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::World;
use crate::sim::Account;

/// The value of `/old/db` at the start of a test.
const OLD_VALUE: &str = "old-password";
/// A hook that simulates revoking the old value. It appends its input to the file `revoked`.
const REVOKE_HOOK: &str = "after_delete = [{ run = 'cat >>revoked', undo = '', values = true }]";
/// Resumes a rotation through step 5.
const DELETE_OLD: &str = "resume --yes --delete-old";

/// The index of `prod/api` among the account's services.
const API: usize = 0;
/// The index of `prod/worker` among the account's services.
const WORKER: usize = 1;

/// Returns a world with one service, `prod/api`, whose `DB` has [`OLD_VALUE`].
fn world_with_api() -> World {
    World::small_with(&json!({"parameters": {"/old/db": {"Value": OLD_VALUE}}}), &json!({}))
}

/// Returns a world in which `prod/api` and `prod/worker` share `/old/db`.
fn world_with_api_and_worker(worker_behaviour: Value) -> World {
    let worker = json!({
        "cluster": "prod",
        "name": "worker",
        "desired": 1,
        "secrets": {"DB": "/old/db"},
        "behaviour": worker_behaviour,
    });
    let account = json!({"parameters": {"/old/db": {"Value": OLD_VALUE}}, "services": [worker]});
    World::small_with(&account, &json!({}))
}

/// Returns the command that generates a new `DB` for `prod/api`, with `hooks` in its plan.
fn rotate_command(world: &World, hooks: &str) -> String {
    let plan = format!("services = 'prod/api'\n[secrets]\nDB = 'generate'\n[hooks]\n{hooks}");
    format!("run {} --soak 0 --yes", world.file("plan.toml", plan))
}

/// Deploys `revision` to `service`, as someone else would. A family name means its latest revision.
fn deploy(account: &mut Account, service: &str, revision: &str) {
    let input = json!({"cluster": "prod", "service": service, "taskDefinition": revision});
    account.call("UpdateService", &input).unwrap();
}

/// Acts as a pipeline: copies the family's latest revision, changes its image and deploys it.
fn ship_new_image(account: &mut Account, service: &str) {
    let (latest, _) = account.resources.resolve_revision(service).unwrap();
    let mut body = account.resources.revisions[&latest].body.clone();
    body["containerDefinitions"][0]["image"] = json!("pipeline:2");
    account.call("RegisterTaskDefinition", &body).unwrap();
    deploy(account, service, service);
}

/// Returns `containers` with the image that [`ship_new_image`] deploys.
fn with_new_image(mut containers: Value) -> Value {
    containers[0]["image"] = json!("pipeline:2");
    containers
}

/// Waits long enough for a deployment to finish, and for reads to show every earlier write.
async fn wait_for_aws() {
    sleep(Duration::from_secs(30)).await;
}

/// Returns the revision that a service is on, such as `api:2`.
fn revision_of(world: &World, service_index: usize) -> String {
    world.account(|account| {
        let arn = &account.services[service_index].primary().revision;
        arn.rsplit('/').next().unwrap().into()
    })
}
