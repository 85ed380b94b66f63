//! What must be true when a rotation retires an old value: by deleting it, by revoking it in a hook,
//! or by calling itself done. Also what must be true when a rollback revokes the new one.

use super::facts::{Facts, key_of, references};
use super::limits::{Limit, Rule, Sent};
use super::{Act, Referee, new_keys, old_keys, targets};
use crate::machine::{Rotation, Step};
use crate::sim::Account;

const SERVICE_MOVED: Rule = Rule {
    promise: 2,
    limit: Limit::OtherFacts,
    race: "race: finished as a service left the new references",
};
const VALUE_REVERTED: Rule = Rule {
    promise: 2,
    limit: Limit::OtherFacts,
    race: "race: finished as the old value was written back",
};
const NEW_SECRET_MISSING: Rule = Rule {
    promise: 1,
    limit: Limit::OtherFacts,
    race: "race: retired the old value as a new secret was deleted",
};
const SERVICE_DOWN: Rule = Rule {
    promise: 2,
    limit: Limit::Health,
    race: "race: retired the old value as a service went down",
};
const ROLLBACK_NEEDS_IT: Rule = Rule {
    promise: 3,
    limit: Limit::OtherFacts,
    race: "race: deleted as another rotation came to need it",
};
const VALUE_UNVERIFIED: Rule = Rule {
    promise: 2,
    limit: Limit::OtherFacts,
    race: "race: revoked the old value as the new one changed",
};
const VALUE_IN_USE: Rule = Rule {
    promise: 1,
    limit: Limit::OtherFacts,
    race: "race: revoked a value as a service began to use it",
};

impl Referee {
    /// Every service has the rotation's references, and no new secret has its old value.
    /// `action` says what the product did.
    pub(super) fn judge_in_effect(
        &mut self,
        sent: Sent,
        rotation: &Rotation,
        action: &str,
        account: &Account,
    ) {
        let other = &self.work[1 - sent.operator];
        let later_revisions = other.revisions.clone();
        let later_writes = other.written.clone();
        for (target, (index, _)) in rotation.targets().iter().zip(targets(rotation, account)) {
            let Some(copy) = rotation.copy_of(Step::Register, &target.revision) else { continue };
            let mut wanted = new_keys(rotation);
            wanted.retain(|key| references(account, &copy.0, key));
            // A later rotation may move the service on, and others may build on its revision.
            let may_have_moved_on = later_revisions.iter().any(|it| {
                account.resources.revisions[it].family
                    == account.resources.revisions[&copy.0].family
            });
            let has_left = |facts: &Facts| {
                let revision = &facts.services[index].revision;
                !may_have_moved_on && !wanted.iter().all(|key| references(account, revision, key))
            };
            self.forbid(SERVICE_MOVED, sent, account, has_left, || {
                format!("it {action}, and {} does not have the new references", target.service)
            });
        }
        for (key, old) in self.work[sent.operator].replaced.clone() {
            let is_in_place = rotation.header.plan.in_place;
            let old_keys = old_keys(rotation);
            // The product can only tell while it has the old value to compare with.
            let is_comparable = |facts: &Facts| {
                let mut copies = facts.values.iter().filter(|(_, value)| **value == old);
                is_in_place || copies.any(|(at, _)| old_keys.contains(at) || at.contains("trash"))
            };
            let is_reverted = |facts: &Facts| {
                facts.values.get(&key) == Some(&old)
                    && !later_writes.contains_key(&key)
                    && is_comparable(facts)
            };
            self.forbid(VALUE_REVERTED, sent, account, is_reverted, || {
                format!("it {action}, and {key} has the old value")
            });
        }
    }

    /// Judges the deletion or the revocation of an old value.
    pub(super) fn judge_retirement(
        &mut self,
        sent: Sent,
        rotation: &Rotation,
        action: &str,
        account: &Account,
    ) {
        self.judge_in_effect(sent, rotation, action, account);
        for (index, _) in targets(rotation, account) {
            let name = &account.services[index].name;
            for key in new_keys(rotation) {
                let is_missing = |facts: &Facts| {
                    !facts.values.contains_key(&key)
                        && references(account, &facts.services[index].revision, &key)
                };
                self.forbid(NEW_SECRET_MISSING, sent, account, is_missing, || {
                    format!("it {action}, and the new secret {key} is missing")
                });
            }
            let is_down = |facts: &Facts| facts.services[index].is_down;
            self.forbid(SERVICE_DOWN, sent, account, is_down, || {
                format!("it {action} while {name} was unhealthy")
            });
        }
    }

    pub(super) fn judge_rollback_needs(&mut self, sent: Sent, key: &str, account: &Account) {
        let is_needed = |facts: &Facts| facts.rollback_needs[1 - sent.operator].contains(key);
        self.forbid(ROLLBACK_NEEDS_IT, sent, account, is_needed, || {
            format!("it deleted {key}, which an unverified rotation needs in order to roll back")
        });
    }

    /// Judges a hook that revokes `value` in a database which accepts two passwords at a time.
    /// Returns whether that breaks a service.
    pub fn judge_revocation(&mut self, sent: Sent, value: &String, account: &Account) -> bool {
        self.count("revocation");
        let Some(rotation) = self.rotation(sent.operator).cloned() else { return false };
        let own = Vec::from_iter(targets(&rotation, account).into_iter().map(|(index, _)| index));
        let mut breaks = false;
        for (index, service) in account.services.iter().enumerate() {
            let uses_it = |facts: &Facts| {
                facts.service_is(index, |it| {
                    it.held.contains(value) || it.would_read.contains(value)
                })
            };
            breaks |= uses_it(self.history.latest());
            // With --allow-stale the operator vouches for the services outside the rotation.
            if sent.is_going_back
                && rotation.consent().allow_outdated_values
                && !own.contains(&index)
            {
                continue;
            }
            let side = if sent.is_going_back { "new" } else { "old" };
            self.forbid(VALUE_IN_USE, sent, account, uses_it, || {
                format!("a hook revoked the {side} value, which {} uses", service.name)
            });
        }
        if !sent.is_going_back {
            self.judge_retirement(sent, &rotation, "revoked the old value", account);
            self.judge_verified(sent, &rotation, account);
        }
        breaks
    }

    fn judge_verified(&mut self, sent: Sent, rotation: &Rotation, account: &Account) {
        let own = targets(rotation, account);
        let changes = rotation.header.scope.changes.iter();
        for key in changes.filter(|it| !it.inputs().is_empty()).map(|it| key_of(&it.new)) {
            let work = &self.work[sent.operator];
            let verified = work.verified.get(&key).cloned();
            let written = work.written.get(&key).map(|(value, _)| value.clone());
            let is_unverified = |facts: &Facts| {
                let value = facts.values.get(&key);
                // Step 5 watches the services again, which verifies what all their tasks have.
                let is_deployed = own.iter().all(|(index, _)| {
                    let service = &facts.services[*index];
                    !references(account, &service.revision, &key)
                        || service.held == service.would_read.iter().cloned().collect()
                });
                value != verified.as_ref() && value != written.as_ref() && !is_deployed
            };
            self.forbid(VALUE_UNVERIFIED, sent, account, is_unverified, || {
                format!("a hook revoked the old value, and no watch verified the value of {key}")
            });
        }
    }

    /// Judges a hook that was to revoke the old value, and was not given it.
    pub fn judge_missing_value(&mut self, sent: Sent) {
        let is_deletion = |act: &Act| matches!(act, Act::Deleted(_));
        let is_excused =
            sent.is_going_back || self.acts_of_others(sent.operator, 0).any(is_deletion);
        self.require(2, is_excused, || "the hook that revokes the old value did not get it".into());
    }
}
