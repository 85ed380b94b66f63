//! The readers outside ECS that other people add during a rotation.

use serde_json::json;

use super::checker::{Activity, FIRST, new_keys, old_keys};
use super::other_actors::{ExternalChange, OtherActor, change};
use crate::sim::Account;
use crate::tests::reader_sources as sources;
use crate::tests::readers::register_one_container;
use crate::tests::secrecy::SECRET_MARKER;

/// Adds a state machine that runs a copy of some revision of the first service.
pub const ADD_STATE_MACHINE: ExternalChange = change("someone adds a state machine", |actor| {
    actor.add_launcher("etl", sources::add_state_machine_running)
});
/// Adds a pipe that does the same.
pub const ADD_PIPE: ExternalChange =
    change("someone adds a pipe", |actor| actor.add_launcher("orders", sources::add_pipe));
/// Adds a Batch job definition that references one of the rotation's parameters.
pub const ADD_JOB: ExternalChange =
    change("someone adds a Batch job", |actor| actor.add_reference(sources::add_job_definition));
/// Adds a CodeBuild project that does the same.
pub const ADD_PROJECT: ExternalChange =
    change("someone adds a CodeBuild project", |actor| actor.add_reference(sources::add_project));
/// Adds a Lambda function whose environment has the name of such a parameter, and a secret value.
pub const ADD_FUNCTION: ExternalChange = change("someone adds a Lambda function", |actor| {
    let name = format!("/{}", actor.pick_parameter()?);
    sources::add_function(actor.account, "resize", &format!("{name} {SECRET_MARKER}"));
    Some(name)
});
/// A program reads one of the rotation's parameters, and CloudTrail shows that.
pub const READ_DIRECTLY: ExternalChange =
    change("a program reads a secret", |actor| actor.read_directly());

/// How long CloudTrail takes to show a read, in milliseconds.
const DELIVERY_DELAY: i64 = 300_000;

impl OtherActor<'_> {
    /// Picks one of the first rotation's old or new parameters that exists.
    fn pick_parameter(&mut self) -> Option<String> {
        let mut keys = [self.existing_keys(old_keys), self.existing_keys(new_keys)].concat();
        keys.retain(|key| !key.starts_with("secretsmanager:"));
        self.pick_key(&keys)
    }

    fn add_launcher(&mut self, family: &str, add: fn(&mut Account, &str)) -> Option<String> {
        if self.account.resources.resolve_revision(family).is_ok() {
            return None;
        }
        let revision = self.register_copy_of_any(0, Some(family))?;
        add(self.account, &revision);
        // Only the launcher may make a reader of it, so it must not be the family's latest.
        let container = json!({"name": "job"});
        register_one_container(self.account, family, container);
        Some(self.record_launch(&revision))
    }

    fn add_reference(&mut self, add: fn(&mut Account, &str)) -> Option<String> {
        let key = self.pick_parameter()?;
        add(self.account, &format!("/{key}"));
        self.record(Activity::Referenced(key.clone()));
        Some(key)
    }

    /// A secret that existed before the rotation was read long enough ago to be shown at once.
    fn read_directly(&mut self) -> Option<String> {
        let key = self.pick_parameter()?;
        let is_old = old_keys(self.checker.rotation(FIRST)?).contains(&key);
        let age = if is_old { DELIVERY_DELAY } else { 0 };
        sources::add_read(self.account, &format!("/{key}"), "billing", age as f64 / 1000.0);
        self.checker
            .direct_reads
            .entry(key.clone())
            .or_insert(self.account.now - age + DELIVERY_DELAY);
        Some(key)
    }
}
