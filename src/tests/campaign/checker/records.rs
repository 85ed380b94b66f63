//! Follows each rotation's journal, and checks that what its records claim is true.

use std::collections::BTreeSet;

use super::facts::{Facts, is_needed, key_of};
use super::limits::{AgeLimit, Attempt, Hazard};
use super::{Activity, Checker, promise, target_indexes};
use crate::domain::verdict::Verdict;
use crate::machine::{Event, Outcome, Record, Resource, Rotation, State, Step};
use crate::sim::Account;

const TASK_HAS_NEW_VALUE: Hazard = Hazard {
    promise: promise::UNDOABLE,
    limit: AgeLimit::OtherFacts,
    race_label: "race: rolled back as a task started with the new value",
};

impl Checker {
    /// Tells the checker what the operator's journal contains now.
    pub fn set_rotation(&mut self, operator: usize, rotation: Rotation, account: &Account) {
        self.tracked[operator].rollback_needs = rollback_needs(&rotation, account);
        self.tracked[operator].rotation = Some(rotation);
        self.observe(account);
    }

    /// Checks a record that is about to be appended. It must contain no secret value, a healthy
    /// result must be true, and a secret that it reports as deleted must have no reader.
    pub fn check_before_append(&mut self, attempt: Attempt, record: &Record, account: &Account) {
        let operator = attempt.operator;
        self.check_no_leak("the journal", &serde_json::to_string(record).unwrap());
        self.tracked[operator].is_purged |= matches!(record.event, Event::PurgeRequested { .. });
        let (Event::EffectFinished { key, outcome } | Event::UndoFinished { key, outcome }) =
            &record.event
        else {
            return;
        };
        match (&key.id.resource, outcome) {
            (
                Resource::Service(service) | Resource::RollbackWatch(service),
                Outcome::Watched(Verdict::Healthy { .. }),
            ) => {
                self.count("healthy result");
                let watched = self.rotation(operator).and_then(|rotation| {
                    if matches!(key.id.resource, Resource::RollbackWatch(_)) {
                        rotation.rollback_deployment(service)
                    } else {
                        rotation.deployment(service)
                    }
                });
                let healthy_at =
                    watched.and_then(|watched| self.last_healthy_at.get(&watched.deployment.0));
                let window_start = self.race_window_start(attempt, AgeLimit::Health, account);
                let was_healthy = healthy_at.is_some_and(|at| *at >= window_start);
                self.require(promise::NO_FALSE_SUCCESS, was_healthy, || {
                    format!("{service} was reported as healthy, but is not")
                });
                self.tracked[operator].verified_values = self.history.latest().values.clone();
            }
            (Resource::Secret(name), Outcome::Removed) => {
                let key = key_of(name);
                let exists = self.history.latest().values.contains_key(&key);
                let others_deleted = self.others_did(operator, &Activity::Deleted(key.clone()), 0);
                self.require(
                    promise::MAKE_BEFORE_BREAK,
                    exists || others_deleted || !is_needed(account, &key),
                    || format!("{name} stays deleted although it has a reader"),
                );
            }
            _ => {}
        }
    }

    /// Applies a record that has been stored. If the rotation is now done or rolled back, checks
    /// that the account agrees.
    pub fn check_after_append(&mut self, attempt: Attempt, record: &Record, account: &Account) {
        let operator = attempt.operator;
        let Some(mut rotation) = self.rotation(operator).cloned() else { return };
        let previous_state = rotation.state();
        let result = rotation.apply(record);
        self.require(promise::RESUMABLE, result.is_ok(), || {
            format!("a record does not replay: {result:?}")
        });
        self.set_rotation(operator, rotation.clone(), account);

        if let Event::UndoFinished { key, .. } = &record.event
            && key.id.step == Step::Create
            && let Resource::Secret(name) = &key.id.resource
        {
            let key = key_of(name);
            if rotation.header.plan.in_place {
                self.check_restore_order(attempt, &key, account);
            }
            self.tracked[operator].written_values.remove(&key);
            self.tracked[operator].replaced_values.remove(&key);
        }
        if rotation.state() == previous_state {
            return;
        }
        match rotation.state() {
            State::Done => self.check_plan_applied(attempt, &rotation, "reported done", account),
            State::RolledBack => self.check_rolled_back(attempt, &rotation, account),
            _ => {}
        }
    }

    /// Checks that after an in-place rollback, no task of the services has the new value.
    fn check_rolled_back(&mut self, attempt: Attempt, rotation: &Rotation, account: &Account) {
        if rotation.consent().allow_outdated_values {
            return;
        }
        for value in std::mem::take(&mut self.tracked[attempt.operator].undone_values) {
            for index in target_indexes(rotation, account) {
                let has_value =
                    |facts: &Facts| facts.services[index].running_values.contains(&value);
                self.forbid(TASK_HAS_NEW_VALUE, attempt, account, has_value, || {
                    let service = &account.services[index].name;
                    format!("rolled back, but a task of {service} still has the new value")
                });
            }
        }
    }
}

/// Returns the secrets that a rollback needs: those of the original revision of each service that
/// the rotation has updated but not verified.
fn rollback_needs(rotation: &Rotation, account: &Account) -> BTreeSet<String> {
    let unverified = rotation.targets().iter().filter(|target| {
        !rotation.is_closed()
            && rotation.active_effect(&Step::Update.service(&target.service)).is_some()
            && !matches!(rotation.verdict(&target.service), Some(Verdict::Healthy { .. }))
    });
    unverified.flat_map(|target| account.resources.keys_referenced_by(&target.revision.0)).collect()
}
