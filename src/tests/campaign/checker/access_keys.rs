//! Checks each change that the product makes to an access key, and which keys it leaves behind.

use super::facts::{Facts, KeyFacts};
use super::limits::{AgeLimit, Attempt, Hazard};
use super::{Activity, Actor, Checker, FIRST, promise};
use crate::machine::State;
use crate::sim::{AccessKey, Account, KeyStatus};

const KEY_NOT_OURS: Hazard = Hazard {
    promise: promise::OWN_RESOURCES_ONLY,
    limit: AgeLimit::KeyUse,
    race_label: "race: deleted a key that someone created as our request was lost",
};
const USED_ELSEWHERE: Hazard = Hazard {
    promise: promise::MAKE_BEFORE_BREAK,
    limit: AgeLimit::KeyUse,
    race_label: "race: deactivated a key before IAM showed its use",
};
const NO_OTHER_KEY: Hazard = Hazard {
    promise: promise::MAKE_BEFORE_BREAK,
    limit: AgeLimit::OtherFacts,
    race_label: "race: deactivated a key as someone deactivated the other one",
};
const KEY_ACTIVE: Hazard = Hazard {
    promise: promise::OWN_RESOURCES_ONLY,
    limit: AgeLimit::OtherFacts,
    race_label: "race: deleted a key as someone activated it",
};
const KEY_INACTIVE: Hazard = Hazard {
    promise: promise::MAKE_BEFORE_BREAK,
    limit: AgeLimit::OtherFacts,
    race_label: "race: deployed as someone deactivated the new key",
};

impl Checker {
    /// Returns whether the operator's rotation created the key `id`.
    pub fn has_created_key(&self, operator: usize, id: &str) -> bool {
        self.tracked[operator].access_keys.contains(id)
    }

    /// Checks what a write did to the access keys. `before` is the account's state before it.
    pub(super) fn check_key_changes(
        &mut self,
        attempt: Attempt,
        before: &Facts,
        account: &Account,
    ) {
        for key in &account.resources.access_keys {
            match before.access_keys.get(&key.id).map(|facts| facts.status) {
                Some(status) if status == key.status => continue,
                None => self.check_key_creation(attempt.operator, key, account),
                Some(_) if key.status == KeyStatus::Absent => {
                    self.check_key_deletion(attempt, key, account);
                }
                Some(_) if key.status == KeyStatus::Inactive => {
                    self.check_deactivation(attempt, key, account);
                }
                Some(_) => self.count("access key activated again"),
            }
            let activity = Activity::ChangedKey(key.id.clone());
            self.record(Actor::Operator(attempt.operator), activity, account);
        }
    }

    /// Checks that a deployment does not give the tasks a key that is not active. A rollback checks
    /// for other people's changes only when it starts, because nothing may delay it.
    pub(super) fn check_deployed_keys(
        &mut self,
        attempt: Attempt,
        revision: &str,
        account: &Account,
    ) {
        let values = account.resources.values_read_by(revision);
        // If the secret has been replaced, that is checked like any other change to a value.
        let has_key = |key: &&AccessKey| values.iter().any(|value| value.contains(&key.secret));
        for key in account.resources.access_keys.iter().filter(has_key) {
            let id = &key.id;
            let describe = || format!("deployed {revision}, whose key {id} is not active");
            if self.has_created_key(attempt.operator, id) && !attempt.is_rollback {
                let is_inactive = |facts: &Facts| !facts.key_matches(id, KeyFacts::is_active);
                self.forbid(KEY_INACTIVE, attempt, account, is_inactive, describe);
            } else if attempt.is_rollback && self.is_old_key(attempt.operator, key) {
                let is_excused = key.status == KeyStatus::Active
                    || self.others_did(attempt.operator, &Activity::ChangedKey(id.clone()), 0);
                self.require(promise::MAKE_BEFORE_BREAK, is_excused, describe);
            }
        }
    }

    /// Returns whether the operator's journal names `key` as the one that the services had.
    fn is_old_key(&self, operator: usize, key: &AccessKey) -> bool {
        let ids = self.rotation(operator).and_then(|rotation| rotation.credential_ids("app"));
        ids.is_some_and(|ids| ids.old == key.id)
    }

    /// A rotation may replace a key of its own only if no secret has that key.
    fn check_key_creation(&mut self, operator: usize, key: &AccessKey, account: &Account) {
        self.count("access key created");
        let values = &self.history.latest().values;
        let replaces_a_stored_key = account.resources.access_keys.iter().any(|earlier| {
            self.has_created_key(operator, &earlier.id)
                && !self.others_did(operator, &Activity::ChangedKey(earlier.id.clone()), 0)
                && values.values().any(|value| value.contains(&earlier.secret))
        });
        let is_allowed = !replaces_a_stored_key || self.has_waived_undo(operator);
        self.require(promise::RESUMABLE, is_allowed, || "created a second new key".into());
        self.tracked[operator].access_keys.insert(key.id.clone());
        self.tracked[operator].generated_keys.clear();
    }

    fn check_deactivation(&mut self, attempt: Attempt, key: &AccessKey, account: &Account) {
        self.count("access key deactivated");
        let id = &key.id;
        let is_new = self.has_created_key(attempt.operator, id);
        let is_in_plan = is_new || self.is_old_key(attempt.operator, key);
        self.require(promise::OWN_RESOURCES_ONLY, is_in_plan, || {
            format!("deactivated {id}, which is someone else's")
        });
        // An interrupted undo is completed even when the rotation goes forward.
        self.check_revocation(Attempt { is_rollback: is_new, ..attempt }, &key.secret, account);
        let is_used = |facts: &Facts| facts.key_matches(id, |key| key.is_used_elsewhere);
        self.forbid(USED_ELSEWHERE, attempt, account, is_used, || {
            format!("deactivated {id}, which a program outside ECS uses")
        });
        let rotation = self.rotation(attempt.operator);
        if is_new && rotation.is_some_and(|it| it.consent().allow_outdated_values) {
            return;
        }
        let is_only_key = |facts: &Facts| {
            !facts.access_keys.iter().any(|(other, key)| other != id && key.is_active())
        };
        self.forbid(NO_OTHER_KEY, attempt, account, is_only_key, || {
            format!("deactivated {id}, although no other key works")
        });
    }

    /// Only a purge may delete the old key, and only a key that nobody has may be deleted active.
    fn check_key_deletion(&mut self, attempt: Attempt, key: &AccessKey, account: &Account) {
        self.count("access key deleted");
        let (id, operator) = (&key.id, attempt.operator);
        let is_old = self.is_old_key(operator, key);
        self.require(promise::UNDOABLE, !is_old || self.tracked[operator].is_purged, || {
            format!("deleted the old key {id} without a purge")
        });
        if !is_old && !self.has_created_key(operator, id) {
            // Two rotations in one state store can see each other's journals, so that is no race.
            let window_start = self.race_window_start(attempt, KEY_NOT_OURS.limit, account);
            let is_race = key.created_at >= window_start
                && self.other_actor_did(&Activity::ChangedKey(id.clone()));
            self.require_race(KEY_NOT_OURS, is_race, || {
                format!("deleted {id}, which is someone else's")
            });
        }
        if self.known_values.iter().any(|value| value.contains(&key.secret)) {
            let is_active = |facts: &Facts| facts.key_matches(id, KeyFacts::is_active);
            let was_activated = self.others_did(operator, &Activity::ChangedKey(id.clone()), 0);
            if was_activated || is_old {
                self.forbid(KEY_ACTIVE, attempt, account, is_active, || {
                    format!("deleted {id}, which someone had activated again")
                });
            } else if is_active(self.history.latest()) {
                self.check_revocation(
                    Attempt { is_rollback: true, ..attempt },
                    &key.secret,
                    account,
                );
            }
        }
    }

    /// Checks that a finished rotation has left exactly one of its keys active, and the right one.
    /// Keys that someone else has changed are not compared.
    pub fn check_final_keys(&mut self, account: &Account) {
        let Some(rotation) = self.rotation(FIRST).cloned() else { return };
        let state = rotation.state();
        let new = rotation.credential_ids("app").and_then(|ids| ids.new);
        for key in &account.resources.access_keys {
            let should_be_active = match state {
                _ if self.others_did(FIRST, &Activity::ChangedKey(key.id.clone()), 0) => continue,
                State::Done | State::RolledBack if self.has_created_key(FIRST, &key.id) => {
                    state == State::Done && new == Some(&key.id)
                }
                State::Done | State::RolledBack if self.is_old_key(FIRST, key) => {
                    // Retaining the old secrets does not undo a revocation.
                    state == State::RolledBack
                        || (rotation.cleanup().retain_all && !rotation.has_revoked_a_credential())
                }
                _ => continue,
            };
            let is_right = (key.status == KeyStatus::Active) == should_be_active;
            self.require(promise::RESUMABLE, is_right, || {
                format!("the rotation is {state:?}, but the key {} is {:?}", key.id, key.status)
            });
        }
    }
}
