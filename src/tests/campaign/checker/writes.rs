//! Checks each write that the product makes in AWS, by comparing the account before and after it.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::{Facts, is_needed, key_of, references, secret_versions};
use super::limits::{AgeLimit, Attempt, Hazard};
use super::{Activity, Actor, Checker, WrittenValue, new_keys, other_operator, promise};
use crate::machine::Rotation;
use crate::sim::Account;
use crate::tests::campaign::scenario::UNRELATED_KEYS;

const SOMEONE_DEPLOYED: Hazard = Hazard {
    promise: promise::OWN_RESOURCES_ONLY,
    limit: AgeLimit::Resource,
    race_label: "race: deployed as someone else deployed",
};
const REFERENCE_MISSING: Hazard = Hazard {
    promise: promise::MAKE_BEFORE_BREAK,
    limit: AgeLimit::OtherFacts,
    race_label: "race: deployed as a secret was deleted",
};
const NEW_VALUE_CHANGED: Hazard = Hazard {
    promise: promise::NO_FALSE_SUCCESS,
    limit: AgeLimit::OtherFacts,
    race_label: "race: deployed as a new value changed",
};
const REVISION_IN_USE: Hazard = Hazard {
    promise: promise::MAKE_BEFORE_BREAK,
    limit: AgeLimit::OtherFacts,
    race_label: "race: deregistered a revision as a service started to use it",
};
const SECRET_NOT_OURS: Hazard = Hazard {
    promise: promise::OWN_RESOURCES_ONLY,
    limit: AgeLimit::Resource,
    race_label: "race: overwrote or deleted a secret that someone had just written",
};
const READ_BY_SERVICE: Hazard = Hazard {
    promise: promise::MAKE_BEFORE_BREAK,
    limit: AgeLimit::OtherFacts,
    race_label: "race: deleted as a reader appeared",
};
const READ_BY_TRIGGER: Hazard = Hazard {
    promise: promise::MAKE_BEFORE_BREAK,
    limit: AgeLimit::Triggers,
    race_label: "race: deleted as a reader other than a service appeared",
};
const READ_DIRECTLY: Hazard = Hazard {
    promise: promise::MAKE_BEFORE_BREAK,
    limit: AgeLimit::Reads,
    race_label: "race: deleted before CloudTrail showed a read",
};
const LAST_COPY: Hazard = Hazard {
    promise: promise::UNDOABLE,
    limit: AgeLimit::Resource,
    race_label: "race: deleted a value that no read showed yet",
};
const LATER_WRITE_EXISTS: Hazard = Hazard {
    promise: promise::OWN_RESOURCES_ONLY,
    limit: AgeLimit::OtherFacts,
    race_label: "race: restored a value as a later rotation wrote it",
};

/// The revisions that existed just before a write.
pub struct RevisionsBefore {
    /// Whether each revision was active, by ARN.
    was_active: BTreeMap<String, bool>,
}

impl Checker {
    /// Observes the account just before a write. Pass the result to [`Checker::check_write`].
    pub fn before_write(&mut self, account: &Account) -> RevisionsBefore {
        self.observe(account);
        let mut was_active = BTreeMap::new();
        for (arn, revision) in &account.resources.revisions {
            was_active.insert(arn.clone(), revision.deregistered_at.is_none());
        }
        RevisionsBefore { was_active }
    }

    /// Checks everything that a write changed. The account must not have been observed since the
    /// write, because the checks read its previous state from the end of the history.
    pub fn check_write(
        &mut self,
        attempt: Attempt,
        revisions: &RevisionsBefore,
        account: &Account,
    ) {
        let Some(rotation) = self.rotation(attempt.operator).cloned() else {
            return self
                .violation(promise::RESUMABLE, || "wrote to AWS before creating a journal".into());
        };
        let before = self.history.latest().clone();
        let after = Facts::of(account);
        let actor = Actor::Operator(attempt.operator);

        let keys: BTreeSet<_> = before.values.keys().chain(after.values.keys()).collect();
        for key in keys {
            match (before.values.get(key), after.values.get(key)) {
                (Some(value), None) => {
                    self.check_deletion(attempt, &rotation, key, value, account);
                    self.record(actor, Activity::Deleted(key.clone()), account);
                }
                (previous, Some(value)) if previous != Some(value) => {
                    if previous.is_some() {
                        self.check_overwrite(attempt, &rotation, key, account);
                    }
                    self.check_generated_once(attempt, key, value);
                    self.track_written_value(attempt, &rotation, key, value, account);
                    self.record(actor, Activity::Wrote(key.clone()), account);
                }
                _ => {}
            }
        }
        self.check_key_changes(attempt, &before, account);
        for (arn, revision) in &account.resources.revisions {
            match revisions.was_active.get(arn) {
                None => {
                    self.tracked[attempt.operator].revisions.insert(arn.clone());
                }
                Some(true) if revision.deregistered_at.is_some() => {
                    self.check_deregistration(attempt, arn, account);
                }
                Some(_) => {}
            }
        }
        for (index, (old, new)) in before.services.iter().zip(&after.services).enumerate() {
            if old.deployment_id != new.deployment_id || old.revision != new.revision {
                self.check_image_kept(attempt, index, &old.revision, &new.revision, account);
                self.check_deployed_secrets(attempt, &new.revision, account);
                self.check_deployed_keys(attempt, &new.revision, account);
                self.record(actor, Activity::Deployed(index), account);
                self.record(actor, Activity::Launched(new.revision.clone()), account);
            }
        }
        for revision in &after.trigger_revisions {
            if !before.trigger_revisions.contains(revision) {
                self.record(actor, Activity::Launched(revision.clone()), account);
            }
        }
    }

    /// Returns whether someone else did `activity` within the age limit of `hazard`.
    fn others_just_did(
        &self,
        attempt: Attempt,
        hazard: Hazard,
        activity: &Activity,
        account: &Account,
    ) -> bool {
        let window_start = self.race_window_start(attempt, hazard.limit, account);
        self.others_did(attempt.operator, activity, window_start)
    }

    /// Checks that a deployment does not overwrite someone else's. Each revision that other people
    /// register has a unique image, so overwriting one changes the image.
    fn check_image_kept(
        &mut self,
        attempt: Attempt,
        service_index: usize,
        old_revision: &str,
        new_revision: &str,
        account: &Account,
    ) {
        let image =
            |arn| &account.resources.revisions[arn].body["containerDefinitions"][0]["image"];
        if image(old_revision) != image(new_revision) {
            let deployment = Activity::Deployed(service_index);
            let is_race = self.others_just_did(attempt, SOMEONE_DEPLOYED, &deployment, account);
            self.require_race(SOMEONE_DEPLOYED, is_race, || {
                format!("deployed {new_revision} over someone else's {old_revision}")
            });
        }
    }

    /// Checks that the secrets of a deployed revision exist. Going forward, they must also still
    /// have the values that the rotation wrote.
    fn check_deployed_secrets(&mut self, attempt: Attempt, revision: &str, account: &Account) {
        for key in account.resources.keys_referenced_by(revision) {
            if !self.history.latest().values.contains_key(&key) {
                let deletion = Activity::Deleted(key.clone());
                let is_race = self.others_just_did(attempt, REFERENCE_MISSING, &deletion, account);
                self.require_race(REFERENCE_MISSING, is_race, || {
                    format!("deployed {revision}, which references the missing secret {key}")
                });
                self.excused_missing.insert(key);
            } else if !attempt.is_rollback
                && let Some(ours) = self.tracked[attempt.operator].written_values.get(&key).cloned()
            {
                let has_changed = |facts: &Facts| facts.values.get(&key) != Some(&ours.value);
                self.forbid(NEW_VALUE_CHANGED, attempt, account, has_changed, || {
                    format!("deployed {revision}, but {key} no longer has the rotation's value")
                });
            }
        }
    }

    /// Checks that a deregistered revision is the rotation's own, and that no service runs it.
    fn check_deregistration(&mut self, attempt: Attempt, arn: &String, account: &Account) {
        let is_ours = self.tracked[attempt.operator].revisions.contains(arn);
        self.require(promise::OWN_RESOURCES_ONLY, is_ours, || {
            format!("deregistered {arn}, which is someone else's")
        });
        for (index, service) in account.services.iter().enumerate() {
            let runs_revision = |facts: &Facts| {
                facts.service_matches(index, |service| {
                    service.revision == *arn || service.running_revisions.contains(arn)
                })
            };
            self.forbid(REVISION_IN_USE, attempt, account, runs_revision, || {
                format!("deregistered {arn}, which {} runs", service.name)
            });
        }
    }

    /// Checks that a secret that was overwritten or deleted is in the plan, or that the rotation
    /// created it.
    fn check_ownership(
        &mut self,
        attempt: Attempt,
        key: &str,
        is_in_plan: bool,
        account: &Account,
    ) {
        let is_unrelated = UNRELATED_KEYS.contains(&key);
        self.require(promise::OWN_RESOURCES_ONLY, !is_unrelated, || {
            format!("changed the unrelated secret {key}")
        });
        if !is_in_plan && self.creators.get(key) != Some(&Actor::Operator(attempt.operator)) {
            // Someone may have just deleted the rotation's secret and created their own.
            let deletion = Activity::Deleted(key.into());
            let is_race = self.others_just_did(attempt, SECRET_NOT_OURS, &deletion, account);
            self.require_race(SECRET_NOT_OURS, is_race, || {
                format!("overwrote or deleted {key}, which is someone else's")
            });
        }
    }

    /// Checks a write to an existing secret. An in-place rollback must not overwrite a newer value.
    fn check_overwrite(
        &mut self,
        attempt: Attempt,
        rotation: &Rotation,
        key: &String,
        account: &Account,
    ) {
        let is_in_place = rotation.header.plan.in_place && new_keys(rotation).contains(key);
        self.check_ownership(attempt, key, is_in_place, account);
        if !is_in_place || !attempt.is_rollback {
            return;
        }
        self.check_restore_order(attempt, key, account);
        let Some(ours) = self.tracked[attempt.operator].written_values.remove(key) else { return };
        // In a JSON secret, the product restores single keys and keeps other people's changes.
        if ours.value.starts_with('{') {
            return;
        }
        let has_newer_value = |facts: &Facts| facts.values.get(key) != Some(&ours.value);
        self.forbid(SECRET_NOT_OURS, attempt, account, has_newer_value, || {
            format!("restored {key} over someone else's newer value")
        });
        self.tracked[attempt.operator].undone_values.insert(ours.value);
    }

    /// Checks that in-place writes by two rotations to one secret are undone in reverse order.
    pub(super) fn check_restore_order(&mut self, attempt: Attempt, key: &str, account: &Account) {
        let written_at = |operator: usize| Some(self.tracked[operator].written_values.get(key)?.at);
        let other = other_operator(attempt.operator);
        let other_is_open = self.rotation(other).is_some_and(|rotation| !rotation.is_closed());
        if other_is_open
            && let Some(our_time) = written_at(attempt.operator)
            && let Some(their_time) = written_at(other)
            && our_time < their_time
        {
            let window_start = self.race_window_start(attempt, LATER_WRITE_EXISTS.limit, account);
            self.require_race(LATER_WRITE_EXISTS, their_time >= window_start, || {
                format!("undid a write to {key} before a later rotation's write was undone")
            });
        }
    }

    /// Checks that the rotation writes at most one previously unknown value to `key`.
    fn check_generated_once(&mut self, attempt: Attempt, key: &str, value: &str) {
        let operator = attempt.operator;
        // If someone edited another key of the JSON secret, the combined value looks new.
        let is_edited_json = key.contains("login")
            && self
                .activity_of_others(operator, 0)
                .any(|activity| matches!(activity, Activity::Wrote(key) if key.contains("login")));
        if self.known_values.contains(value) || is_edited_json {
            return;
        }
        let is_first = self.tracked[operator].generated_keys.insert(key.into());
        self.require(promise::RESUMABLE, is_first || self.has_waived_undo(operator), || {
            format!("a value for {key} was generated twice")
        });
    }

    /// Remembers that the rotation wrote `value` to `key`, and which old value that replaces.
    fn track_written_value(
        &mut self,
        attempt: Attempt,
        rotation: &Rotation,
        key: &str,
        value: &str,
        account: &Account,
    ) {
        let change = rotation.header.scope.changes.iter().find(|change| key_of(&change.new) == key);
        let is_created = !self.history.latest().values.contains_key(key);
        let is_new_name = change.is_some_and(|change| !change.is_in_place());
        if is_created && (key.contains("trash") || is_new_name) {
            self.creators.insert(key.into(), Actor::Operator(attempt.operator));
        }
        let Some(change) = change else { return };
        if change.is_in_place() && attempt.is_rollback {
            return;
        }
        // If someone has just edited the old secret, the product and the checker may disagree about
        // the old value, so it counts as unknown.
        let old_key = change.old.as_ref().map(key_of).filter(|old_key| {
            let edit = Activity::Wrote(old_key.clone());
            !self.others_just_did(attempt, NEW_VALUE_CHANGED, &edit, account)
        });
        let old_value = old_key.and_then(|key| self.history.latest().values.get(&key).cloned());
        let tracked = &mut self.tracked[attempt.operator];
        tracked.undone_values.remove(value);
        let written = WrittenValue { value: value.into(), at: account.now };
        tracked.written_values.insert(key.into(), written);
        if let Some(old_value) = old_value
            && old_value != value
            && !change.inputs().is_empty()
        {
            tracked.replaced_values.insert(key.into(), old_value);
        } else {
            tracked.replaced_values.remove(key);
        }
    }

    /// Checks the deletion of the secret with `key`, which had `value`.
    fn check_deletion(
        &mut self,
        attempt: Attempt,
        rotation: &Rotation,
        key: &str,
        value: &String,
        account: &Account,
    ) {
        self.count("deletion");
        let is_old = rotation.header.scope.to_clean_up.iter().any(|name| key_of(name) == key);
        self.check_ownership(attempt, key, is_old, account);
        if let Some(&shown_at) = self.direct_reads.get(key) {
            let is_race = shown_at >= self.race_window_start(attempt, AgeLimit::Reads, account);
            self.require_race(READ_DIRECTLY, is_race, || {
                format!("deleted {key}, which a workload reads")
            });
            self.direct_reads.remove(key);
        }
        if is_needed(account, key) {
            self.check_readers_are_recent(attempt, key, account);
            self.excused_missing.insert(key.into());
        }
        if is_old {
            self.check_old_value_removal(attempt, rotation, &format!("deleted {key}"), account);
            self.check_not_needed_for_rollback(attempt, key, account);
        }
        if !self.has_waived_undo(attempt.operator) && !has_a_copy(account, value) {
            let window_start = self.race_window_start(attempt, AgeLimit::OtherFacts, account);
            let had_a_copy = |facts: &Facts| {
                facts.values.iter().any(|(copy_key, copy)| copy_key != key && copy == value)
            };
            let copy_was_just_deleted = self.history.since(window_start).any(had_a_copy)
                && self.others_deleted_a_secret(attempt.operator, window_start);
            let is_race = copy_was_just_deleted
                || self.others_just_did(attempt, LAST_COPY, &Activity::Wrote(key.into()), account);
            self.require_race(LAST_COPY, is_race, || format!("deleted the last copy of {key}"));
        }
    }

    /// Checks that the readers of a deleted secret appeared too recently for the product to notice.
    fn check_readers_are_recent(&mut self, attempt: Attempt, key: &str, account: &Account) {
        let describe = || format!("deleted {key}, which has a reader");
        let references_key = |revision: &String| references(account, revision, key);
        let has_trigger = |facts: &Facts| {
            facts.trigger_revisions.iter().any(references_key)
                || facts.needed_outside_ecs.iter().any(|needed| needed == key)
        };
        let mut hazard = READ_BY_SERVICE;
        if self.forbid(READ_BY_TRIGGER, attempt, account, has_trigger, describe) {
            hazard = READ_BY_TRIGGER;
        }
        for index in 0..account.services.len() {
            let is_reader = |facts: &Facts| {
                facts.service_matches(index, |service| {
                    service.deployed_revisions.iter().any(references_key)
                })
            };
            if self.forbid(READ_BY_SERVICE, attempt, account, is_reader, describe) {
                hazard = READ_BY_SERVICE;
            }
        }
        // A reader that the product itself has just created is not a race.
        let reference = Activity::Referenced(key.into());
        let is_someone_elses = self.others_just_did(attempt, hazard, &reference, account);
        self.require(promise::MAKE_BEFORE_BREAK, is_someone_elses, describe);
    }
}

/// Returns whether any version of a readable or recoverable secret has `value`.
fn has_a_copy(account: &Account, value: &String) -> bool {
    let is_recoverable = account
        .resources
        .secrets
        .values()
        .filter(|secret| secret.deletion.is_some_and(|deletion| deletion.recoverable))
        .flat_map(|secret| &secret.versions)
        .any(|version| version.value == *value);
    is_recoverable || secret_versions(account).values().any(|values| values.contains(value))
}
