//! Judges each write that the product makes in AWS, by comparing the account before and after it.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::{Facts, contents, is_needed, key_of, references};
use super::limits::{Limit, Rule, Sent};
use super::{Act, Actor, Referee, new_keys};
use crate::machine::Rotation;
use crate::sim::Account;
use crate::tests::campaign::scenario::BYSTANDERS;

const DEPLOYS_OVER: Rule = Rule {
    promise: 5,
    limit: Limit::Resource,
    race: "race: deployed over a deployment that no read showed yet",
};
const DEPLOYS_MISSING: Rule =
    Rule { promise: 1, limit: Limit::OtherFacts, race: "race: deployed as a secret was deleted" };
const DEPLOYS_CHANGED: Rule =
    Rule { promise: 2, limit: Limit::OtherFacts, race: "race: deployed as a new value changed" };
const DEREGISTERS_USED: Rule = Rule {
    promise: 1,
    limit: Limit::OtherFacts,
    race: "race: deregistered as a service took the revision",
};
const TOUCHES_THEIRS: Rule = Rule {
    promise: 5,
    limit: Limit::Resource,
    race: "race: overwrote or deleted a secret that someone had just written",
};
const DELETES_READ: Rule =
    Rule { promise: 1, limit: Limit::OtherFacts, race: "race: deleted as a reader appeared" };
const DELETES_SCHEDULED: Rule =
    Rule { promise: 1, limit: Limit::SlowSources, race: "race: deleted as a schedule appeared" };
const DELETES_LAST_COPY: Rule = Rule {
    promise: 3,
    limit: Limit::Resource,
    race: "race: deleted a value that no read showed yet",
};
const RESTORES_OUT_OF_ORDER: Rule = Rule {
    promise: 5,
    limit: Limit::OtherFacts,
    race: "race: restored a value as a later rotation wrote it",
};

/// Whether each revision is active, just before a write.
pub struct Before(BTreeMap<String, bool>);

impl Referee {
    pub fn before_write(&mut self, account: &Account) -> Before {
        self.observe(account);
        let revisions = account.resources.revisions.iter();
        Before(revisions.map(|(arn, it)| (arn.clone(), it.deregistered_at.is_none())).collect())
    }

    /// The history still ends with the account as it was before the write.
    pub fn judge_write(&mut self, sent: Sent, Before(revisions): &Before, account: &Account) {
        let Some(rotation) = self.rotation(sent.operator).cloned() else {
            return self.require(4, false, || "it wrote to AWS before it had a journal".into());
        };
        let before = self.history.latest().clone();
        let after = Facts::of(account);
        let actor = Actor::Operator(sent.operator);
        for key in BTreeSet::from_iter(before.values.keys().chain(after.values.keys())) {
            match (before.values.get(key), after.values.get(key)) {
                (Some(value), None) => {
                    self.judge_deletion(sent, &rotation, key, value, account);
                    self.note(actor, Act::Deleted(key.clone()), account);
                }
                (was, Some(value)) if was != Some(value) => {
                    if was.is_some() {
                        self.judge_overwrite(sent, &rotation, key, account);
                    }
                    self.judge_value(sent, &rotation, key, value, account);
                    self.note(actor, Act::Wrote(key.clone()), account);
                }
                _ => {}
            }
        }
        for (arn, revision) in &account.resources.revisions {
            match revisions.get(arn) {
                None => _ = self.work[sent.operator].revisions.insert(arn.clone()),
                Some(true) if revision.deregistered_at.is_some() => {
                    self.judge_deregistration(sent, arn, account);
                }
                Some(_) => {}
            }
        }
        for (service, (was, is)) in before.services.iter().zip(&after.services).enumerate() {
            if was.deployment != is.deployment || was.revision != is.revision {
                self.judge_takeover(sent, service, &was.revision, &is.revision, account);
                self.judge_deployment(sent, &is.revision, account);
                self.note(actor, Act::Deployed(service), account);
                self.note(actor, Act::Launched(is.revision.clone()), account);
            }
        }
        for revision in after.scheduled.iter().filter(|it| !before.scheduled.contains(it)) {
            self.note(actor, Act::Launched(revision.clone()), account);
        }
    }

    fn others_just_did(&self, sent: Sent, rule: Rule, act: &Act, account: &Account) -> bool {
        self.others_did(sent.operator, act, self.horizon(sent, rule.limit, account))
    }

    /// Other people's revisions have images of their own.
    fn judge_takeover(
        &mut self,
        sent: Sent,
        service: usize,
        was: &str,
        is: &str,
        account: &Account,
    ) {
        let image =
            |arn| &account.resources.revisions[arn].body["containerDefinitions"][0]["image"];
        if image(was) != image(is) {
            let is_race =
                self.others_just_did(sent, DEPLOYS_OVER, &Act::Deployed(service), account);
            self.excuse(DEPLOYS_OVER, is_race, || format!("it deployed {is} over someone's {was}"));
        }
    }

    fn judge_deployment(&mut self, sent: Sent, revision: &str, account: &Account) {
        for key in account.resources.keys_referenced_by(revision) {
            if !self.history.latest().values.contains_key(&key) {
                let deletion = Act::Deleted(key.clone());
                let is_race = self.others_just_did(sent, DEPLOYS_MISSING, &deletion, account);
                self.excuse(DEPLOYS_MISSING, is_race, || {
                    format!("it deployed {revision}, which references the missing {key}")
                });
                self.excused_missing.insert(key);
            } else if !sent.is_going_back
                && let Some((ours, _)) = self.work[sent.operator].written.get(&key).cloned()
            {
                let has_changed = |facts: &Facts| facts.values.get(&key) != Some(&ours);
                self.forbid(DEPLOYS_CHANGED, sent, account, has_changed, || {
                    format!("it deployed {revision}, and {key} no longer has the value it wrote")
                });
            }
        }
    }

    fn judge_deregistration(&mut self, sent: Sent, arn: &String, account: &Account) {
        let is_ours = self.work[sent.operator].revisions.contains(arn);
        self.require(5, is_ours, || format!("it deregistered {arn}, which is not its own"));
        for (index, service) in account.services.iter().enumerate() {
            let runs_it = |facts: &Facts| {
                facts.service_is(index, |it| it.revision == *arn || it.running.contains(arn))
            };
            self.forbid(DEREGISTERS_USED, sent, account, runs_it, || {
                format!("it deregistered {arn}, which {} runs", service.name)
            });
        }
    }

    /// Requires that the rotation made `key`, or is about it.
    fn judge_ownership(&mut self, sent: Sent, key: &str, is_in_plan: bool, account: &Account) {
        self.require(5, !BYSTANDERS.contains(&key), || format!("it changed the bystander {key}"));
        if !is_in_plan && self.creators.get(key) != Some(&Actor::Operator(sent.operator)) {
            let replacement = Act::Deleted(key.into());
            let is_race = self.others_just_did(sent, TOUCHES_THEIRS, &replacement, account);
            self.excuse(TOUCHES_THEIRS, is_race, || {
                format!("it overwrote or deleted {key}, which is not its own")
            });
        }
    }

    fn judge_overwrite(
        &mut self,
        sent: Sent,
        rotation: &Rotation,
        key: &String,
        account: &Account,
    ) {
        let is_in_place = rotation.header.plan.in_place && new_keys(rotation).contains(key);
        self.judge_ownership(sent, key, is_in_place, account);
        if !is_in_place || !sent.is_going_back {
            return;
        }
        self.judge_restore_order(sent, key, account);
        // In a JSON secret it restores single fields, and keeps what others wrote to the rest.
        let ours = self.work[sent.operator].written.remove(key);
        if let Some((ours, _)) = ours.filter(|(value, _)| !value.starts_with('{')) {
            let is_theirs = |facts: &Facts| facts.values.get(key) != Some(&ours);
            self.forbid(TOUCHES_THEIRS, sent, account, is_theirs, || {
                format!("it restored {key} over someone's newer value")
            });
            self.work[sent.operator].withdrawn.insert(ours);
        }
    }

    /// In-place writes to one secret have to be undone last first.
    pub(super) fn judge_restore_order(&mut self, sent: Sent, key: &str, account: &Account) {
        let written_at = |operator: usize| Some(self.work[operator].written.get(key)?.1);
        let other = 1 - sent.operator;
        let is_open = self.rotation(other).is_some_and(|it| !it.is_closed());
        if let Some((ours, theirs)) = written_at(sent.operator).zip(written_at(other))
            && is_open
            && ours < theirs
        {
            let is_race = theirs >= self.horizon(sent, RESTORES_OUT_OF_ORDER.limit, account);
            self.excuse(RESTORES_OUT_OF_ORDER, is_race, || {
                format!("it undid its write to {key} before a later rotation's write was undone")
            });
        }
    }

    fn judge_value(
        &mut self,
        sent: Sent,
        rotation: &Rotation,
        key: &str,
        value: &str,
        account: &Account,
    ) {
        // A JSON secret whose other key someone has edited is new as a whole.
        let edits_login = |act: &Act| matches!(act, Act::Wrote(key) if key.contains("login"));
        let is_known = self.values.contains(value)
            || (key.contains("login") && self.acts_of_others(sent.operator, 0).any(edits_login));
        let is_first = is_known || self.work[sent.operator].invented.insert(key.into());
        self.require(4, is_first || self.has_given_up_undo(sent.operator), || {
            format!("a value for {key} was generated twice")
        });

        let changes = &rotation.header.scope.changes;
        let change = changes.iter().find(|it| key_of(&it.new) == key);
        let is_created = !self.history.latest().values.contains_key(key);
        if is_created && (key.contains("trash") || change.is_some_and(|it| !it.is_in_place())) {
            self.creators.insert(key.into(), Actor::Operator(sent.operator));
        }
        let Some(change) = change.filter(|it| !(it.is_in_place() && sent.is_going_back)) else {
            return;
        };
        // After a late edit, the product and the referee may differ on which value is the old one.
        let old = change.old.as_ref().map(key_of).filter(|old| {
            !self.others_just_did(sent, DEPLOYS_CHANGED, &Act::Wrote(old.clone()), account)
        });
        let old_value = old.and_then(|old| self.history.latest().values.get(&old).cloned());
        let work = &mut self.work[sent.operator];
        work.withdrawn.remove(value);
        work.written.insert(key.into(), (value.into(), account.now));
        match old_value.filter(|old| old != value && !change.inputs().is_empty()) {
            Some(old) => work.replaced.insert(key.into(), old),
            None => work.replaced.remove(key),
        };
    }

    fn judge_deletion(
        &mut self,
        sent: Sent,
        rotation: &Rotation,
        key: &str,
        value: &String,
        account: &Account,
    ) {
        self.count("deletion");
        let is_old = rotation.header.scope.to_clean_up.iter().any(|name| key_of(name) == key);
        self.judge_ownership(sent, key, is_old, account);
        if is_needed(account, key) {
            self.judge_readers(sent, key, account);
            self.excused_missing.insert(key.into());
        }
        if is_old {
            self.judge_retirement(sent, rotation, &format!("deleted {key}"), account);
            self.judge_rollback_needs(sent, key, account);
        }
        if !self.has_given_up_undo(sent.operator) && !has_a_copy(account, value) {
            let horizon = self.horizon(sent, Limit::OtherFacts, account);
            let had_a_copy =
                |facts: &Facts| facts.values.iter().any(|(other, it)| other != key && it == value);
            let is_deletion = |act: &Act| matches!(act, Act::Deleted(_));
            let lost_its_copy = self.history.since(horizon).any(had_a_copy)
                && self.acts_of_others(sent.operator, horizon).any(is_deletion);
            let is_race = lost_its_copy
                || self.others_just_did(sent, DELETES_LAST_COPY, &Act::Wrote(key.into()), account);
            self.excuse(DELETES_LAST_COPY, is_race, || {
                format!("it deleted the last copy of {key}")
            });
        }
    }

    fn judge_readers(&mut self, sent: Sent, key: &str, account: &Account) {
        let violation = || format!("it deleted {key}, which has a reader");
        let reads = |revision: &String| references(account, revision, key);
        let is_scheduled = |facts: &Facts| facts.scheduled.iter().any(reads);
        let mut rule = DELETES_READ;
        if self.forbid(DELETES_SCHEDULED, sent, account, is_scheduled, violation) {
            rule = DELETES_SCHEDULED;
        }
        for index in 0..account.services.len() {
            let is_reader =
                |facts: &Facts| facts.service_is(index, |it| it.deployed.iter().any(reads));
            if self.forbid(DELETES_READ, sent, account, is_reader, violation) {
                rule = DELETES_READ;
            }
        }
        // A reader that the product itself has just made is no race.
        let is_theirs = self.others_just_did(sent, rule, &Act::Referenced(key.into()), account);
        self.require(1, is_theirs, violation);
    }
}

fn has_a_copy(account: &Account, value: &String) -> bool {
    let secrets = account.resources.secrets.values();
    let recoverable = secrets.filter(|it| it.deletion.is_some_and(|it| it.recoverable));
    recoverable.flat_map(|it| &it.versions).any(|it| it.value == *value)
        || contents(account).values().flatten().any(|it| it == value)
}
