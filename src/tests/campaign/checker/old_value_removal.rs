//! Checks what must be true when a rotation removes an old value: when it deletes the value,
//! revokes it, or reports that it is done. Also checks a rollback that revokes the new
//! value.

use super::facts::{Facts, key_of, references};
use super::limits::{AgeLimit, Attempt, Hazard};
use super::{Checker, new_keys, old_keys, other_operator, promise, target_indexes};
use crate::machine::{Rotation, Step};
use crate::sim::Account;

const NEW_REFERENCES_MISSING: Hazard = Hazard {
    promise: promise::NO_FALSE_SUCCESS,
    limit: AgeLimit::OtherFacts,
    race_label: "race: finished as a service stopped using the new secrets",
};
const VALUE_REVERTED: Hazard = Hazard {
    promise: promise::NO_FALSE_SUCCESS,
    limit: AgeLimit::OtherFacts,
    race_label: "race: finished as the old value was written back",
};
const NEW_SECRET_MISSING: Hazard = Hazard {
    promise: promise::MAKE_BEFORE_BREAK,
    limit: AgeLimit::OtherFacts,
    race_label: "race: retired the old value as a new secret was deleted",
};
const SERVICE_DOWN: Hazard = Hazard {
    promise: promise::NO_FALSE_SUCCESS,
    limit: AgeLimit::Health,
    race_label: "race: retired the old value as a service went down",
};
const NEEDED_FOR_ROLLBACK: Hazard = Hazard {
    promise: promise::UNDOABLE,
    limit: AgeLimit::OtherFacts,
    race_label: "race: deleted a secret as another rotation started to need it",
};
const VALUE_UNVERIFIED: Hazard = Hazard {
    promise: promise::NO_FALSE_SUCCESS,
    limit: AgeLimit::OtherFacts,
    race_label: "race: revoked the old value as the new one changed",
};
const VALUE_IN_USE: Hazard = Hazard {
    promise: promise::MAKE_BEFORE_BREAK,
    limit: AgeLimit::OtherFacts,
    race_label: "race: revoked a value as a service began to use it",
};

impl Checker {
    /// Checks that every service has the rotation's references, and that no new secret has its old
    /// value. `action` says what the product did, for the description of a violation.
    pub(super) fn check_plan_applied(
        &mut self,
        attempt: Attempt,
        rotation: &Rotation,
        action: &str,
        account: &Account,
    ) {
        let other = &self.tracked[other_operator(attempt.operator)];
        let other_revisions = other.revisions.clone();
        let other_writes = other.written_values.clone();
        let family_of = |arn: &String| &account.resources.revisions[arn].family;
        for (target, index) in rotation.targets().iter().zip(target_indexes(rotation, account)) {
            let Some(ours) = rotation.copy_of(Step::Register, &target.revision) else { continue };
            // Another rotation may change the service's references again, and other people may
            // build on its revision.
            if other_revisions.iter().any(|arn| family_of(arn) == family_of(&ours.0)) {
                continue;
            }
            let mut expected_keys = new_keys(rotation);
            expected_keys.retain(|key| references(account, &ours.0, key));
            let lacks_references = |facts: &Facts| {
                let revision = &facts.services[index].revision;
                !expected_keys.iter().all(|key| references(account, revision, key))
            };
            self.forbid(NEW_REFERENCES_MISSING, attempt, account, lacks_references, || {
                format!("{action}, but {} does not have the new references", target.service)
            });
        }

        // Another rotation of the same schedule may change its references again.
        if rotation.header.plan.has_only_triggers() && other_revisions.is_empty() {
            let expected_keys = new_keys(rotation);
            let lacks_references = |facts: &Facts| {
                !facts.trigger_revisions.iter().all(|revision| {
                    expected_keys.iter().all(|key| references(account, revision, key))
                })
            };
            self.forbid(NEW_REFERENCES_MISSING, attempt, account, lacks_references, || {
                format!("{action}, but the schedule does not have the new references")
            });
        }

        let old_keys = old_keys(rotation);
        for (key, old_value) in self.tracked[attempt.operator].replaced_values.clone() {
            // The product can detect the old value only while it has a copy to compare with.
            let is_detectable = |facts: &Facts| {
                rotation.header.plan.in_place
                    || facts.values.iter().any(|(key, value)| {
                        *value == old_value && (old_keys.contains(key) || key.contains("trash"))
                    })
            };
            let is_reverted = |facts: &Facts| {
                facts.values.get(&key) == Some(&old_value)
                    && !other_writes.contains_key(&key)
                    && is_detectable(facts)
            };
            self.forbid(VALUE_REVERTED, attempt, account, is_reverted, || {
                format!("{action}, but {key} has the old value")
            });
        }
    }

    /// Checks the deletion or revocation of an old value. The plan must be applied, the new secrets
    /// must exist, and no service may be down.
    pub(super) fn check_old_value_removal(
        &mut self,
        attempt: Attempt,
        rotation: &Rotation,
        action: &str,
        account: &Account,
    ) {
        self.check_plan_applied(attempt, rotation, action, account);
        for index in target_indexes(rotation, account) {
            for key in new_keys(rotation) {
                let is_missing = |facts: &Facts| {
                    !facts.values.contains_key(&key)
                        && references(account, &facts.services[index].revision, &key)
                };
                self.forbid(NEW_SECRET_MISSING, attempt, account, is_missing, || {
                    format!("{action}, but the new secret {key} is missing")
                });
            }
            let is_down = |facts: &Facts| facts.services[index].is_down;
            self.forbid(SERVICE_DOWN, attempt, account, is_down, || {
                format!("{action} while {} was unhealthy", account.services[index].name)
            });
        }
    }

    /// Checks that the other rotation does not need a deleted secret in order to roll back.
    pub(super) fn check_not_needed_for_rollback(
        &mut self,
        attempt: Attempt,
        key: &str,
        account: &Account,
    ) {
        let other = other_operator(attempt.operator);
        let is_needed = |facts: &Facts| facts.rollback_needs[other].contains(key);
        self.forbid(NEEDED_FOR_ROLLBACK, attempt, account, is_needed, || {
            format!("deleted {key}, which an unverified rotation needs in order to roll back")
        });
    }

    /// Checks the revocation of `value` in a system that accepts two values at a time.
    /// Returns whether that breaks a service.
    pub fn check_revocation(
        &mut self,
        attempt: Attempt,
        value: &String,
        account: &Account,
    ) -> bool {
        self.count("revocation");
        let Some(rotation) = self.rotation(attempt.operator).cloned() else { return false };
        let targets = target_indexes(&rotation, account);
        // With --allow-outdated-values, the operator accepts the risk to services outside the plan.
        let may_break_others = attempt.is_rollback && rotation.consent().allow_outdated_values;
        let old_or_new = if attempt.is_rollback { "new" } else { "old" };
        let mut breaks_a_service = false;
        for (index, service) in account.services.iter().enumerate() {
            let uses_value = |facts: &Facts| {
                facts.service_matches(index, |service| {
                    service.running_values.contains(value)
                        || service.new_task_values.contains(value)
                })
            };
            breaks_a_service |= uses_value(self.history.latest());
            if may_break_others && !targets.contains(&index) {
                continue;
            }
            self.forbid(VALUE_IN_USE, attempt, account, uses_value, || {
                format!("revoked the {old_or_new} value, which {} uses", service.name)
            });
        }
        if rotation.header.plan.has_only_triggers() && !may_break_others {
            let uses_value = |facts: &Facts| facts.trigger_values.contains(value);
            self.forbid(VALUE_IN_USE, attempt, account, uses_value, || {
                format!("revoked the {old_or_new} value, which the schedule uses")
            });
        }
        if !attempt.is_rollback {
            self.check_old_value_removal(attempt, &rotation, "revoked the old value", account);
            self.check_values_verified(attempt, &rotation, account);
        }
        breaks_a_service
    }

    /// Checks that each new value is one that the rotation wrote or that a watch verified.
    fn check_values_verified(&mut self, attempt: Attempt, rotation: &Rotation, account: &Account) {
        let targets = target_indexes(rotation, account);
        let changes = rotation.header.scope.changes.iter();
        for change in changes.filter(|change| !change.inputs().is_empty()) {
            let key = key_of(&change.new);
            let tracked = &self.tracked[attempt.operator];
            let verified = tracked.verified_values.get(&key).cloned();
            let written = tracked.written_values.get(&key).map(|written| written.value.clone());
            let is_unverified = |facts: &Facts| {
                let value = facts.values.get(&key);
                // Step 5 watches the services again, which verifies a value that all tasks have.
                let all_tasks_have_value = targets.iter().all(|index| {
                    let service = &facts.services[*index];
                    let current_values = service.new_task_values.iter().cloned().collect();
                    !references(account, &service.revision, &key)
                        || service.running_values == current_values
                });
                value != verified.as_ref() && value != written.as_ref() && !all_tasks_have_value
            };
            self.forbid(VALUE_UNVERIFIED, attempt, account, is_unverified, || {
                format!("revoked the old value, but no watch verified the value of {key}")
            });
        }
    }

    /// Checks a hook that should revoke a value but was not given it. Going forward, that is
    /// allowed only if someone else has deleted a secret.
    pub fn check_hook_without_value(&mut self, attempt: Attempt) {
        let is_excused = attempt.is_rollback || self.others_deleted_a_secret(attempt.operator, 0);
        self.require(promise::NO_FALSE_SUCCESS, is_excused, || {
            "the hook that revokes the old value did not get it".into()
        });
    }
}
