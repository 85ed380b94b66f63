//! Checks the six promises of `docs/safety.md` against the true state of the simulated account.
//!
//! The checker does not trust the product's own checks. It reads only what the product claims, in
//! its journals and its output. Secrets are identified by their keys (see [`key_of`]), and times
//! are milliseconds on the simulator's clock.

mod access_keys;
mod facts;
mod limits;
mod old_value_removal;
pub mod promise;
mod records;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::facts::{Facts, History};
pub use self::facts::{
    can_start, current_revision, is_needed, key_of, references, secret_versions,
};
pub use self::limits::Attempt;
use crate::machine::Rotation;
use crate::sim::{Account, TaskStatus};
use crate::tests::secrecy::SECRET_MARKER;

/// The index of the operator who runs the seed's main rotation.
pub const FIRST: usize = 0;
/// The index of the operator who runs a later rotation in the same state store.
pub const SECOND: usize = 1;

/// Returns [`SECOND`] for [`FIRST`], and the reverse.
fn other_operator(operator: usize) -> usize {
    1 - operator
}

/// Who changed the account.
#[derive(Clone, Copy, PartialEq)]
pub enum Actor {
    /// The product, run by the operator with this index.
    Operator(usize),
    /// Someone who does not use the product.
    Other,
}

/// A change that an [`Actor`] made to the account.
#[derive(Clone, PartialEq)]
pub enum Activity {
    /// Deployed to the service with this index.
    Deployed(usize),
    /// Made a service or a schedule use the revision with this ARN.
    Launched(String),
    /// Launched a revision that references the secret with this key.
    Referenced(String),
    /// Created or overwrote the secret with this key.
    Wrote(String),
    /// Deleted the secret with this key.
    Deleted(String),
    /// Removed the product's tags from the secret with this key.
    RemovedTags(String),
    /// Created the access key with this ID, or changed its status.
    ChangedKey(String),
}

/// One entry in the checker's log of changes.
struct ActivityEntry {
    actor: Actor,
    activity: Activity,
    at: i64,
}

/// A value that a rotation wrote to a new secret.
#[derive(Clone)]
struct WrittenValue {
    value: String,
    at: i64,
}

/// What the checker knows about one operator's rotation.
#[derive(Default)]
pub struct TrackedRotation {
    /// The rotation as its journal describes it.
    rotation: Option<Rotation>,
    /// The ARNs of the revisions that the rotation has registered.
    pub revisions: BTreeSet<String>,
    /// The IDs of the access keys that the rotation has created.
    access_keys: BTreeSet<String>,
    /// The value that the rotation wrote to each new secret, until that write is undone.
    written_values: BTreeMap<String, WrittenValue>,
    /// The old value of each new secret whose value the rotation changes.
    pub replaced_values: BTreeMap<String, String>,
    /// The values that the rotation wrote in place and has since undone.
    undone_values: BTreeSet<String>,
    /// The value of each secret at the latest healthy result.
    verified_values: BTreeMap<String, String>,
    /// The secrets that the rotation has generated a value for.
    generated_keys: BTreeSet<String>,
    /// The secrets that the rotation needs in order to roll back its unverified services.
    rollback_needs: BTreeSet<String>,
    /// The operator has asked to purge the rotation's trash.
    is_purged: bool,
}

/// Observes the account and the product during one seed, and records the first broken promise.
#[derive(Default)]
pub struct Checker {
    /// The first promise that was broken, and how.
    pub violation: Option<String>,
    /// How often each kind of event occurred.
    pub counts: BTreeMap<&'static str, usize>,
    /// The first rotation revokes a value, through hooks or through a rotator.
    pub revokes_values: bool,
    /// Each operator's rotation.
    pub tracked: [TrackedRotation; 2],
    /// Who created each secret that did not exist at the start.
    pub creators: BTreeMap<String, Actor>,
    /// The secrets that are missing through no fault of the product: someone else deleted them, or
    /// a reader appeared in a race that AWS offers no way to prevent.
    pub excused_missing: BTreeSet<String>,
    /// When CloudTrail first showed that a workload reads each secret directly.
    pub direct_reads: BTreeMap<String, i64>,
    activity_log: Vec<ActivityEntry>,
    history: History,
    last_observed_at: i64,
    /// How many tasks had failed because of a missing secret, as of the last observation.
    known_task_failures: u32,
    /// Every secret value that the account has ever contained.
    known_values: BTreeSet<String>,
    /// The secret of every access key, even of one that was never stored.
    key_secrets: BTreeSet<String>,
    /// When each deployment was last really healthy, by its id.
    last_healthy_at: BTreeMap<String, i64>,
}

/// Returns the index of each service of `rotation`, with the revision that it had at the start.
pub fn target_services(rotation: &Rotation, account: &Account) -> Vec<(usize, String)> {
    let mut services = Vec::new();
    for target in rotation.targets() {
        let name = &target.service.name;
        if let Some(index) = account.services.iter().position(|service| service.name == *name) {
            services.push((index, target.revision.0.clone()));
        }
    }
    services
}

/// Returns the index of each service of `rotation`.
pub fn target_indexes(rotation: &Rotation, account: &Account) -> Vec<usize> {
    target_services(rotation, account).into_iter().map(|(index, _)| index).collect()
}

/// Returns the keys of the rotation's new secrets.
pub fn new_keys(rotation: &Rotation) -> Vec<String> {
    rotation.header.scope.changes.iter().map(|change| key_of(&change.new)).collect()
}

/// Returns the keys of the rotation's old secrets.
pub fn old_keys(rotation: &Rotation) -> Vec<String> {
    let changes = rotation.header.scope.changes.iter();
    changes.filter_map(|change| change.old.as_ref()).map(key_of).collect()
}

impl Checker {
    /// Adds one occurrence of `event` to the totals.
    pub fn count(&mut self, event: &'static str) {
        *self.counts.entry(event).or_default() += 1;
    }

    /// Records a violation of `promise`. Only the first one is kept.
    fn violation(&mut self, promise: u8, describe: impl FnOnce() -> String) {
        if self.violation.is_none() {
            self.violation = Some(format!("promise {promise}: {}", describe()));
        }
    }

    /// Records a violation of `promise` unless `condition` is true.
    pub fn require(&mut self, promise: u8, condition: bool, describe: impl FnOnce() -> String) {
        if !condition {
            self.violation(promise, describe);
        }
    }

    /// Returns the operator's rotation, if it has a journal yet.
    pub fn rotation(&self, operator: usize) -> Option<&Rotation> {
        self.tracked[operator].rotation.as_ref()
    }

    /// Returns whether something outside ECS references the secret `key`, or has read it.
    pub fn is_used_outside_ecs(&self, key: &String) -> bool {
        self.direct_reads.contains_key(key)
            || self.history.latest().needed_outside_ecs.contains(key)
    }

    /// Returns whether the operator has chosen to lose the last copy of a value: by purging the
    /// trash, by using none, or in an emergency.
    pub fn has_waived_undo(&self, operator: usize) -> bool {
        let keeps_no_copy = self.rotation(operator).is_some_and(|rotation| {
            rotation.header.plan.emergency || rotation.cleanup().trash.is_none()
        });
        self.tracked[operator].is_purged || keeps_no_copy
    }

    /// Records that `actor` has just changed the account.
    pub fn record(&mut self, actor: Actor, activity: Activity, account: &Account) {
        let at = account.now;
        if let Activity::Launched(revision) = &activity {
            for key in account.resources.keys_referenced_by(revision) {
                let activity = Activity::Referenced(key);
                self.activity_log.push(ActivityEntry { actor, activity, at });
            }
        }
        if let Activity::Deleted(key) = &activity {
            self.creators.remove(key);
        }
        if let Activity::Deleted(key) | Activity::Wrote(key) = &activity {
            // A rotation that generated the value can no longer read it back, so it may generate
            // another.
            for operator in [FIRST, SECOND] {
                if actor != Actor::Operator(operator) {
                    self.tracked[operator].generated_keys.remove(key);
                }
            }
        }
        self.activity_log.push(ActivityEntry { actor, activity, at });
    }

    /// Returns what anyone except `operator` has done at or after the time `since`.
    pub fn activity_of_others(
        &self,
        operator: usize,
        since: i64,
    ) -> impl Iterator<Item = &Activity> {
        self.activity_log
            .iter()
            .filter(move |entry| entry.actor != Actor::Operator(operator) && entry.at >= since)
            .map(|entry| &entry.activity)
    }

    /// Returns whether anyone except `operator` has done `activity` at or after the time `since`.
    pub fn others_did(&self, operator: usize, activity: &Activity, since: i64) -> bool {
        self.activity_of_others(operator, since).any(|done| done == activity)
    }

    /// Returns whether anyone except `operator` has deleted a secret at or after the time `since`.
    fn others_deleted_a_secret(&self, operator: usize, since: i64) -> bool {
        self.activity_of_others(operator, since).any(|done| matches!(done, Activity::Deleted(_)))
    }

    /// Returns whether someone who is neither of the operators has ever done `activity`.
    pub fn other_actor_did(&self, activity: &Activity) -> bool {
        let mut entries = self.activity_log.iter();
        entries.any(|entry| entry.actor == Actor::Other && entry.activity == *activity)
    }

    /// Observes the account after a read, unless it cannot have changed. A read changes nothing,
    /// and the simulator advances only every 100 ms.
    pub fn observe_after_read(&mut self, account: &Account) {
        if account.now / 100 == self.last_observed_at / 100 {
            self.count("event");
        } else {
            self.observe(account);
        }
    }

    /// Adds the account's current state to the history, and checks that no task has failed because
    /// of a missing secret. Call this after every event.
    pub fn observe(&mut self, account: &Account) {
        self.count("event");
        self.last_observed_at = account.now;
        let mut facts = Facts::of(account);
        facts.rollback_needs =
            self.tracked.each_ref().map(|tracked| tracked.rollback_needs.clone());
        if self.revokes_values {
            for service in &mut facts.services {
                service.new_task_values = account.resources.values_read_by(&service.revision);
            }
            for revision in &facts.trigger_revisions {
                facts.trigger_values.extend(account.resources.values_read_by(revision));
            }
        }

        let failures = account.resources.counters.tasks_missing_a_secret;
        let is_excused = failures == self.known_task_failures || !self.excused_missing.is_empty();
        self.require(promise::MAKE_BEFORE_BREAK, is_excused, || {
            "a task failed because a secret is missing".into()
        });
        self.known_task_failures = failures;
        self.excused_missing.retain(|key| !facts.values.contains_key(key));
        self.known_values.extend(facts.values.values().cloned());
        let keys = account.resources.access_keys.iter();
        self.key_secrets.extend(keys.map(|key| key.secret.clone()));
        self.history.record(account.now, facts);
        self.record_healthy_deployments(account);
    }

    /// Records the time for each deployment that has replaced all others and has working tasks.
    fn record_healthy_deployments(&mut self, account: &Account) {
        for service in &account.services {
            let primary = service.primary();
            let tasks = || service.tasks.iter().filter(|task| task.status != TaskStatus::Stopped);
            let is_only_deployment =
                service.deployments.len() == 1 && tasks().all(|task| task.deployment == primary.id);
            let is_healthy = tasks().all(|task| task.fault.is_none())
                && tasks().any(|task| task.is_healthy(&account.resources, account.now));
            if is_only_deployment && is_healthy {
                let id = primary.code_deploy_id.as_ref().unwrap_or(&primary.id);
                self.last_healthy_at.insert(id.clone(), account.now);
            }
        }
    }

    /// Checks that a request has secret values only in the fields that are meant for them.
    pub fn check_request(&mut self, input: &Value) {
        let mut input = input.clone();
        // `Body` is a part of a journal, whose records are checked one by one.
        for field in ["Value", "SecretString", "containerDefinitions", "Body"] {
            if let Some(value) = input.get_mut(field) {
                *value = Value::Null;
            }
        }
        self.check_no_leak("a request's names or tags", &input.to_string());
    }

    /// Checks that `text` contains no secret value. `location` describes the text.
    pub fn check_no_leak(&mut self, location: &str, text: &str) {
        // Splitting at quotes finds the strings in a JSON secret. Short ones could match by chance.
        // The ID of an access key is not a secret.
        let has_leak = self
            .known_values
            .union(&self.key_secrets)
            .flat_map(|value| value.split('"'))
            .filter(|part| part.len() >= 16 && !part.starts_with("AKIA"))
            .chain([SECRET_MARKER])
            .any(|secret| text.contains(secret));
        self.require(promise::NO_LEAKS, !has_leak, || format!("a secret value is in {location}"));
    }
}
