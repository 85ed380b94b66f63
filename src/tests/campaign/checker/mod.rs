//! The six promises, judged by what is true in the simulated account. Of the product it reads only
//! what that claims: its journals and its output.

mod facts;
mod limits;
mod records;
mod retirement;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::facts::{Facts, History};
pub use self::facts::{can_start, contents, current_revision, is_needed, key_of, references};
pub use self::limits::Sent;
use crate::machine::Rotation;
use crate::sim::{Account, TaskStatus};
use crate::tests::secrecy::CANARY;

/// The operator whose rotation the seed is about.
pub const FIRST: usize = 0;
/// The operator of a later rotation in the same store.
pub const SECOND: usize = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Actor {
    Operator(usize),
    Stranger,
}

#[derive(Clone, PartialEq)]
pub enum Act {
    /// Deployed to the service with this index.
    Deployed(usize),
    /// Made a service or a schedule use this revision, and so reference these keys.
    Launched(String),
    Referenced(String),
    /// Wrote to the parameter or secret with this key.
    Wrote(String),
    Deleted(String),
    StrippedTags(String),
}

/// What the referee knows of one operator's rotation.
#[derive(Default)]
pub struct Work {
    rotation: Option<Rotation>,
    /// The revisions that it has registered.
    pub revisions: BTreeSet<String>,
    /// By new key: the value that it wrote and when, until that is undone.
    written: BTreeMap<String, (String, i64)>,
    /// By new key: the old value, if the rotation replaces it with another.
    pub replaced: BTreeMap<String, String>,
    /// The values that it wrote in place and has since taken back.
    withdrawn: BTreeSet<String>,
    /// By key: its value at the latest healthy verdict.
    verified: BTreeMap<String, String>,
    /// The keys that it has made up a value for.
    invented: BTreeSet<String>,

    rollback_needs: BTreeSet<String>,
    is_purged: bool,
}

#[derive(Default)]
pub struct Referee {
    /// The first promise that was broken, and how.
    pub violation: Option<String>,
    pub counts: BTreeMap<&'static str, usize>,
    pub has_hooks: bool,
    /// By operator.
    pub work: [Work; 2],
    /// Who made each key that was not there at the start.
    pub creators: BTreeMap<String, Actor>,
    /// Keys that are missing through no fault of the product's: someone else deleted them, or a
    /// reader appeared in the one race that AWS leaves open.
    pub excused_missing: BTreeSet<String>,
    acts: Vec<(Actor, Act, i64)>,
    history: History,
    observed_at: i64,
    excused_failures: u32,
    /// Every value that the account has ever held.
    values: BTreeSet<String>,
    /// When each deployment was last truly healthy.
    healthy_at: BTreeMap<String, i64>,
}

/// The index of each service of `rotation`, with the revision that it was on at the start.
pub fn targets(rotation: &Rotation, account: &Account) -> Vec<(usize, String)> {
    let each = rotation.targets().iter().filter_map(|target| {
        let index = account.services.iter().position(|it| it.name == target.service.name)?;
        Some((index, target.revision.0.clone()))
    });
    each.collect()
}

pub fn new_keys(rotation: &Rotation) -> Vec<String> {
    rotation.header.scope.changes.iter().map(|change| key_of(&change.new)).collect()
}

pub fn old_keys(rotation: &Rotation) -> Vec<String> {
    rotation.header.scope.changes.iter().filter_map(|it| it.old.as_ref()).map(key_of).collect()
}

impl Referee {
    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn require(&mut self, promise: u8, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds {
            self.violation.get_or_insert_with(|| format!("promise {promise}: {}", otherwise()));
        }
    }

    pub fn rotation(&self, operator: usize) -> Option<&Rotation> {
        self.work[operator].rotation.as_ref()
    }

    /// Whether the operator has chosen to lose the last copy of a value.
    pub fn has_given_up_undo(&self, operator: usize) -> bool {
        let chose = |it: &Rotation| it.header.plan.emergency || it.cleanup().trash.is_none();
        self.work[operator].is_purged || self.rotation(operator).is_some_and(chose)
    }

    pub fn note(&mut self, actor: Actor, act: Act, account: &Account) {
        if let Act::Launched(revision) = &act {
            let keys = account.resources.keys_referenced_by(revision).into_iter();
            self.acts.extend(keys.map(|key| (actor, Act::Referenced(key), account.now)));
        }
        if let Act::Deleted(key) = &act {
            self.creators.remove(key);
        }
        if let Act::Deleted(key) | Act::Wrote(key) = &act {
            // Whoever made the value up cannot get it back from there.
            for operator in [FIRST, SECOND].into_iter().filter(|it| actor != Actor::Operator(*it)) {
                self.work[operator].invented.remove(key);
            }
        }
        self.acts.push((actor, act, account.now));
    }

    /// What anyone but `operator` has done from `time` on.
    pub fn acts_of_others(&self, operator: usize, time: i64) -> impl Iterator<Item = &Act> {
        let others = self.acts.iter().filter(move |(by, ..)| *by != Actor::Operator(operator));
        others.filter(move |(.., at)| *at >= time).map(|(_, act, _)| act)
    }

    pub fn others_did(&self, operator: usize, act: &Act, since: i64) -> bool {
        self.acts_of_others(operator, since).any(|it| it == act)
    }

    pub fn stranger_did(&self, act: &Act) -> bool {
        self.acts.iter().any(|(by, it, _)| *by == Actor::Stranger && it == act)
    }

    /// A read changes nothing, and the account moves by itself only every tenth of a second.
    pub fn observe_after_read(&mut self, account: &Account) {
        if account.now / 100 == self.observed_at / 100 {
            return self.count("event");
        }
        self.observe(account);
    }

    /// After any event.
    pub fn observe(&mut self, account: &Account) {
        self.count("event");
        self.observed_at = account.now;
        let mut facts = Facts::of(account);
        facts.rollback_needs = self.work.each_ref().map(|it| it.rollback_needs.clone());
        for service in facts.services.iter_mut().filter(|_| self.has_hooks) {
            service.would_read = account.resources.values_read_by(&service.revision);
        }

        let failed = account.resources.counters.tasks_missing_a_secret;
        let is_excused = failed == self.excused_failures || !self.excused_missing.is_empty();
        self.require(1, is_excused, || "a task failed for a missing parameter".into());
        self.excused_failures = failed;
        self.excused_missing.retain(|key| !facts.values.contains_key(key));
        self.values.extend(facts.values.values().cloned());
        self.history.note(account.now, facts);

        for service in &account.services {
            let primary = service.primary();
            let alive = || service.tasks.iter().filter(|it| it.status != TaskStatus::Stopped);
            let is_alone =
                service.deployments.len() == 1 && alive().all(|it| it.deployment == primary.id);
            let is_sound = alive().all(|it| it.fault.is_none())
                && alive().any(|it| it.is_healthy(&account.resources, account.now));
            if is_alone && is_sound {
                self.healthy_at.insert(
                    primary.code_deploy_id.as_ref().unwrap_or(&primary.id).clone(),
                    account.now,
                );
            }
        }
    }

    pub fn judge_request(&mut self, input: &Value) {
        let mut input = input.clone();
        // A journal's body is judged record by record.
        for meant in ["Value", "SecretString", "containerDefinitions", "Body"] {
            input.get_mut(meant).map(Value::take);
        }
        self.judge_text("a request's names or tags", &input.to_string());
    }

    pub fn judge_text(&mut self, place: &str, text: &str) {
        let parts =
            self.values.iter().flat_map(|value| value.split('"')).filter(|part| part.len() >= 16);
        let leaks = parts.chain([CANARY]).any(|value| text.contains(value));
        self.require(6, !leaks, || format!("a value is in {place}"));
    }
}
