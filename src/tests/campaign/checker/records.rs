//! Follows each rotation's journal, and judges what its records claim.

use std::collections::BTreeSet;

use super::facts::{Facts, is_needed, key_of};
use super::limits::{Limit, Rule, Sent};
use super::{Act, Referee, targets};
use crate::domain::verdict::Verdict;
use crate::machine::{Event, Outcome, Record, Resource, Rotation, State, Step};
use crate::sim::Account;

const KEEPS_NEW_VALUE: Rule = Rule {
    promise: 3,
    limit: Limit::OtherFacts,
    race: "race: rolled back as a task took the new value",
};

impl Referee {
    /// Takes `rotation` as what the operator's journal now holds.
    pub fn follow(&mut self, operator: usize, rotation: Rotation, account: &Account) {
        self.work[operator].rollback_needs = rollback_needs(&rotation, account);
        self.work[operator].rotation = Some(rotation);
        self.observe(account);
    }

    /// Judges a record that is about to be appended.
    pub fn judge_record(&mut self, sent: Sent, record: &Record, account: &Account) {
        self.judge_text("the journal", &serde_json::to_string(record).unwrap());
        self.work[sent.operator].is_purged |= matches!(record.event, Event::PurgeRequested { .. });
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
                self.count("healthy verdict");
                let is_return = matches!(key.id.resource, Resource::RollbackWatch(_));
                let launch =
                    if is_return { Rotation::rollback_deployment } else { Rotation::deployment };
                let launch = self.rotation(sent.operator).and_then(|it| launch(it, service));
                let healthy_at = launch.and_then(|it| self.healthy_at.get(&it.deployment.0));
                let horizon = self.horizon(sent, Limit::Health, account);
                let is_true = healthy_at.is_some_and(|at| *at >= horizon);
                self.require(2, is_true, || format!("{service} was called healthy, and is not"));
                self.work[sent.operator].verified = self.history.latest().values.clone();
            }
            (Resource::Secret(name), Outcome::Removed) => {
                let key = key_of(name);
                let is_missing = !self.history.latest().values.contains_key(&key);
                let is_theirs = self.others_did(sent.operator, &Act::Deleted(key.clone()), 0);
                self.require(1, !is_missing || is_theirs || !is_needed(account, &key), || {
                    format!("{name} stays deleted, and has a reader")
                });
            }
            _ => {}
        }
    }

    /// Judges where a record, which is now durable, has brought the rotation.
    pub fn judge_appended(&mut self, sent: Sent, record: &Record, account: &Account) {
        let Some(mut rotation) = self.work[sent.operator].rotation.clone() else { return };
        let former = rotation.state();
        let applied = rotation.apply(record);
        self.require(4, applied.is_ok(), || format!("a record does not replay: {applied:?}"));
        self.follow(sent.operator, rotation.clone(), account);

        if let Event::UndoFinished { key, .. } = &record.event
            && let (Step::Create, Resource::Secret(name)) = (key.id.step, &key.id.resource)
        {
            if rotation.header.plan.in_place {
                self.judge_restore_order(sent, &key_of(name), account);
            }
            self.work[sent.operator].written.remove(&key_of(name));
            self.work[sent.operator].replaced.remove(&key_of(name));
        }
        match rotation.state() {
            state if state == former => {}
            State::Done => self.judge_in_effect(sent, &rotation, "is done", account),
            State::RolledBack => self.judge_rolled_back(sent, &rotation, account),
            _ => {}
        }
    }

    /// After a rollback in place, no task of the rotation's services keeps the value that was undone.
    fn judge_rolled_back(&mut self, sent: Sent, rotation: &Rotation, account: &Account) {
        if rotation.consent().allow_outdated_values {
            return;
        }
        for value in std::mem::take(&mut self.work[sent.operator].withdrawn) {
            for (index, _) in targets(rotation, account) {
                let keeps_it = |facts: &Facts| facts.services[index].held.contains(&value);
                self.forbid(KEEPS_NEW_VALUE, sent, account, keeps_it, || {
                    let service = &account.services[index].name;
                    format!("it is rolled back, and a task of {service} keeps the new value")
                });
            }
        }
    }
}

/// The keys that the original revisions reference, of services that have moved and are not verified.
fn rollback_needs(rotation: &Rotation, account: &Account) -> BTreeSet<String> {
    let unverified = rotation.targets().iter().filter(|target| {
        !rotation.is_closed()
            && rotation.active_effect(&Step::Update.service(&target.service)).is_some()
            && !matches!(rotation.verdict(&target.service), Some(Verdict::Healthy { .. }))
    });
    unverified.flat_map(|target| account.resources.keys_referenced_by(&target.revision.0)).collect()
}
