//! Tests of the rotators that need no database server. The others are in `tests/outside/rotators`.

mod access_keys;
mod databases;
mod interruptions;
mod plan_files;

use serde_json::json;

use super::world::World;
use crate::sim::KeyStatus;

/// The rotator for the account of [`world_with_key`].
const KEY_ROTATOR: &str = "
[rotators.uploads]
type = 'aws-access-key'
user = 'uploader'
key_id = 'KEY_ID'
secret_key = 'SECRET_KEY'
";

/// A rotator for a database whose login is in `DB` and `KEY` of [`World::small`].
const DATABASE_ROTATOR: &str = "
[rotators.orders]
type = 'postgres'
host = '127.0.0.1'
port = 1
database = 'orders'
admin = '/admin'
users = ['orders_a', 'orders_b']
username = 'KEY'
password = 'DB'
";

/// Returns an account in which `prod/api` has an access key of the IAM user `uploader`.
pub fn world_with_key() -> World {
    let key = json!({"user": "uploader", "key_id": "/old/id", "secret_key": "/old/secret"});
    let secrets = json!({"KEY_ID": "/old/id", "SECRET_KEY": "/old/secret"});
    World::small_with(&json!({"access_keys": [key]}), &json!({"secrets": secrets}))
}

/// Writes a plan for `prod/api` that has `tables`, and returns its path.
fn write_plan(world: &World, tables: &str) -> String {
    world.file("plan.toml", format!("services = 'prod/api'\nwatch.soak = '1s'\n{tables}"))
}

/// Returns the command that runs steps 1 to 4 of a rotation of the access key.
pub fn rotate_key(world: &World) -> String {
    format!("run {} --yes", write_plan(world, KEY_ROTATOR))
}

/// Returns the status of every access key that has ever existed, oldest first.
pub fn key_statuses(world: &World) -> Vec<KeyStatus> {
    world.account(|account| account.resources.access_keys.iter().map(|key| key.status).collect())
}

/// Asserts that the tasks of `prod/api` have the key at `index`, and that none has ever failed.
#[track_caller]
fn assert_tasks_have_key(world: &World, index: usize) {
    world.account(|account| {
        let resources = &account.resources;
        let service = &account.services[0];
        let values = resources.values_read_by(&service.primary().revision);
        let key = &resources.access_keys[index];
        assert!(values.contains(&key.id) && values.contains(&key.secret));
        assert!(service.tasks.iter().all(|task| task.fault.is_none()), "a task had a bad key");
    });
}
