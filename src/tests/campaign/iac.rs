//! The seeds that start from a Terraform plan, and the check of their handoff.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::checker::{FIRST, SECOND, promise};
use super::operator::SeedRun;
use crate::sim::Account;
use crate::tests::iac::plans::{change, point_service, rename, replace_revision};
use crate::tests::secrets_manager::secret_arn;
use crate::tests::world::World;

/// Saves the plan that moves the first service's secrets `names` from `old/` to `new/`. Returns the
/// file's path.
pub fn save_plan(world: &World, names: &BTreeSet<String>) -> String {
    let mut changes = vec![replace_revision("s0:1"), point_service("s0:1", None)];
    for name in names {
        changes.push(match name.strip_prefix("secretsmanager:") {
            None => rename(name, name, &name.replace("old/", "new/")),
            Some(name) => change(
                &format!("aws_secretsmanager_secret.this[\"{name}\"]"),
                "delete,create",
                json!({"name": name, "id": secret_arn(world, name)}),
                json!({"name": name.replace("old/", "new/")}),
            ),
        });
    }
    world.terraform_plan(&changes)
}

impl SeedRun {
    /// Checks that a handoff, if there is one, imports only what exists and what the service uses.
    pub async fn check_handoff(&self) {
        let is_undisturbed =
            !self.shared.lock().others_interfered && self.rotation(SECOND).is_none();
        if !is_undisturbed || self.rotation(FIRST).is_none() {
            return;
        }
        let Some(output) = self.command(FIRST, "handoff ID --json").await else { return };
        if output.exit != Some(0) {
            return;
        }
        self.count_and_log("handoff");
        let handoff = output.json();
        let imports = handoff["imports"].as_array().expect("a handoff lists its imports");
        let is_in_use = |import: &Value| {
            self.scenario
                .world
                .account(|account| is_in_use(account, import["id"].as_str().unwrap()))
        };
        let is_right = !imports.is_empty() && imports.iter().all(is_in_use);
        self.require(promise::NO_FALSE_SUCCESS, is_right, || format!("wrong handoff: {handoff}"));
    }
}

/// Returns whether `id` is the first service's revision, or a secret that exists and that it uses.
fn is_in_use(account: &Account, id: &str) -> bool {
    let resources = &account.resources;
    let revision = &account.services[0].primary().revision;
    let mut existing = resources.secrets.iter().filter(|(_, secret)| secret.deletion.is_none());
    let key = match existing.find(|(_, secret)| secret.arn == id) {
        Some((name, _)) => format!("secretsmanager:{name}"),
        None if resources.parameters.contains_key(&id[1..]) => id[1..].into(),
        None => return id == revision,
    };
    resources.keys_referenced_by(revision).contains(&key)
}
