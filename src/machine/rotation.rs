//! The transitions. A live run and a replay of its journal go through the same [`Rotation::apply`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Consent, Effect, EffectKey, EffectPhase, Event, Goal, Header, Intent, Outcome, Record,
    Resource, Slot, Step, StopReason,
};
use crate::domain::verdict::Verdict;
use crate::domain::{
    Cleanup, HookPoint, Operator, Problem, ReaderSearch, SecretName, SecretVersion, ServiceRef,
    WatchRules,
};

#[derive(Clone, Debug)]
pub struct Rotation {
    pub header: Arc<Header>,
    /// The latest attempt at each slot.
    pub(super) effects: BTreeMap<Slot, Effect>,
    pub(super) watch: WatchRules,
    pub(super) cleanup: Cleanup,
    pub(super) consent: Consent,
    pub(super) evidence: Option<Arc<ReaderSearch>>,
    /// Old parameters that an undo has written again, with the value that step 1 saw.
    pub(super) restored: BTreeMap<SecretName, SecretVersion>,
    /// Services whose tasks may have read a value that was written in place.
    pub(super) exposed: BTreeSet<ServiceRef>,
    /// When it first wrote a value in place, by AWS's clock, in any attempt.
    pub(super) first_overwritten_at: Option<Timestamp>,
    /// How many of the `on_failure` hooks have begun since it last failed.
    pub(super) reactions: usize,
    pub(super) goal: Option<Goal>,
    /// The final check has yet to pass since the goal was last set.
    pub(super) needs_final_check: bool,
    pub(super) stop: Option<StopReason>,
    pub(super) failure: Option<(Step, Problem)>,
    pub(super) closed: bool,
    pub(super) exported: bool,
    pub(super) note: Option<(Operator, String)>,
    pub(super) driver: Operator,
    pub(super) records: u64,
    pub(super) changed_at: Timestamp,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct IllegalEvent(&'static str);

impl Rotation {
    pub fn new(header: Header) -> Self {
        Self {
            effects: BTreeMap::new(),
            watch: header.plan.watch.clone(),
            cleanup: header.plan.cleanup.clone(),
            consent: Consent::default(),
            evidence: None,
            restored: BTreeMap::new(),
            exposed: BTreeSet::new(),
            first_overwritten_at: None,
            reactions: 0,
            goal: None,
            needs_final_check: false,
            stop: None,
            failure: None,
            closed: false,
            exported: false,
            note: header.plan.note.clone().map(|text| (header.by.clone(), text)),
            driver: header.by.clone(),
            records: 0,
            changed_at: header.started_at,
            header: Arc::new(header),
        }
    }

    /// Takes in the next record, or refuses it and stays as it was.
    pub fn apply(&mut self, record: &Record) -> Result<(), IllegalEvent> {
        self.check(record)?;
        let at = record.at;
        match &record.event {
            Event::Aimed { goal, by, consent, final_check } => {
                self.needs_final_check = *final_check;
                (self.consent, self.reactions) = (consent.clone(), 0);
                (self.goal, self.stop, self.closed) = (Some(*goal), None, false);
                if !goal.is_back() {
                    self.forget_failure();
                }
                self.driver = by.clone();
            }
            Event::Retuned { watch } => self.watch = watch.clone(),
            Event::Reconsidered { cleanup } => self.cleanup = cleanup.clone(),
            Event::Searched { evidence } => self.evidence = Some(Arc::new(evidence.clone())),
            Event::Began { key, intent } => self.begin(key, intent, at),
            Event::Finished { key, outcome } => self.finish(key, outcome, at),
            Event::UndoBegan { key } => {
                self.update(&key.slot, at, |it| it.phase = EffectPhase::Undoing)
            }
            Event::Undone { key, outcome } => {
                self.note_restored(key, outcome);
                if let (Step::Update, Resource::Service(service), None) =
                    (key.slot.step, &key.slot.resource, self.overwritten())
                {
                    self.exposed.remove(service);
                }
                self.update(&key.slot, at, |effect| {
                    (effect.phase, effect.undo_outcome) =
                        (EffectPhase::Undone, Some(outcome.clone()));
                });
                self.forget_watches(key, outcome, at);
            }
            Event::Withdrawn { key } => self.update(&key.slot, at, |effect| {
                effect.doubted |= matches!(key.slot.resource, Resource::Hook(_));
                effect.undo_failed |= effect.phase == EffectPhase::Undoing;
                effect.phase = match (effect.phase, &effect.outcome) {
                    (_, Some(_)) => EffectPhase::Done,
                    (EffectPhase::Undoing, None) => EffectPhase::Doing,
                    (_, None) => EffectPhase::Undone,
                };
            }),
            Event::Stopped(stop) => self.halt(stop.clone()),
            Event::Abandoned { by } => (self.closed, self.driver) = (true, by.clone()),
            Event::Exported { by } => (self.exported, self.driver) = (true, by.clone()),
            Event::Imported { .. } => self.exported = false,
            Event::Noted { by, text } => self.note = Some((by.clone(), text.clone())),
            Event::Purging { .. } => {}
        }
        (self.records, self.changed_at) = (record.seq, at);
        Ok(())
    }

    /// Whether `record` may come next.
    pub fn check(&self, record: &Record) -> Result<(), IllegalEvent> {
        let phase = |key: &EffectKey| {
            self.live(&key.slot).filter(|it| it.attempt == key.attempt).map(|it| it.phase)
        };
        let (legal, otherwise) = match &record.event {
            _ if record.seq != self.records + 1 => (false, "a record is missing or repeated"),
            Event::Began { key, .. } => (
                *key == self.key(&key.slot) && phase(key) != Some(EffectPhase::Undoing),
                "an effect begins out of turn",
            ),
            Event::Finished { key, .. } => {
                (phase(key) == Some(EffectPhase::Doing), "an effect finishes that had not begun")
            }
            Event::UndoBegan { key } | Event::Undone { key, .. } => {
                (phase(key).is_some(), "an effect is undone that is not in place")
            }
            Event::Withdrawn { key } => (
                matches!(phase(key), Some(EffectPhase::Doing | EffectPhase::Undoing)),
                "an effect is withdrawn that had not begun",
            ),
            _ => (true, ""),
        };
        if legal { Ok(()) } else { Err(IllegalEvent(otherwise)) }
    }

    fn begin(&mut self, key: &EffectKey, intent: &Intent, at: Timestamp) {
        match (&key.slot.resource, intent) {
            (Resource::Hook(id), _) if id.moment == HookPoint::OnFailure => {
                self.reactions = id.index + 1
            }
            // No deployment from before proves a value that is written now.
            (Resource::Secret(_), Intent::Overwrite { .. }) => {
                for target in &self.header.clone().scope.targets {
                    self.exposed.insert(target.service.clone());
                    self.update(&Step::Update.service(&target.service), at, |it| it.doubted = true);
                }
                // Without the trash, this may be another value than the one that the hooks were given.
                let later = |slot: &Slot| matches!(slot.resource, Resource::Hook(id) if id.moment > HookPoint::BeforeCreate);
                for (_, hook) in self.effects.iter_mut().filter(|(slot, _)| later(slot)) {
                    hook.doubted |= self.cleanup.trash.is_none();
                }
            }
            _ => {}
        }
        if self.live(&key.slot).is_some() {
            return self.update(&key.slot, at, |effect| {
                (effect.phase, effect.intent) = (EffectPhase::Doing, intent.clone());
            });
        }
        let effect = Effect {
            attempt: key.attempt,
            phase: EffectPhase::Doing,
            intent: intent.clone(),
            outcome: None,
            undo_outcome: None,
            doubted: false,
            undo_failed: false,
            changed_at: at,
            order: self.effects.len(),
        };
        self.effects.insert(key.slot.clone(), effect);
    }

    fn finish(&mut self, key: &EffectKey, outcome: &Outcome, at: Timestamp) {
        self.update(&key.slot, at, |effect| {
            (effect.phase, effect.outcome, effect.doubted) =
                (EffectPhase::Done, Some(outcome.clone()), matches!(outcome, Outcome::Failed(_)));
        });
        self.forget_watches(key, outcome, at);
        if let (Step::Create, Resource::Secret(_), Outcome::Written(edition)) =
            (key.slot.step, &key.slot.resource, outcome)
            && self.header.plan.in_place
        {
            self.first_overwritten_at = self.first_overwritten_at.or(edition.written_at);
        }
        if self.final_check().as_ref() == Some(&key.slot) {
            self.needs_final_check = false;
        }
        if let Outcome::Judged(Verdict::Failed { problem, .. }) = outcome {
            self.update(&key.slot, at, |watch| watch.phase = EffectPhase::Undone);
            match &key.slot.resource {
                Resource::Service(service) => {
                    self.update(&Step::Update.service(service), at, |it| it.doubted = true);
                }
                Resource::Return(service) => {
                    self.update(&Step::Update.service(service), at, |it| {
                        it.phase = EffectPhase::Undoing
                    });
                }
                _ => {}
            }
            self.halt(StopReason::Failed(problem.clone()));
        }
    }

    fn note_restored(&mut self, key: &EffectKey, outcome: &Outcome) {
        let tombstone = self.effect(&key.slot).and_then(Effect::tombstone);
        if let (Resource::Secret(name), Outcome::Written(edition)) = (&key.slot.resource, outcome)
            && tombstone.is_some_and(|tombstone| !tombstone.edited)
        {
            self.restored.insert(name.clone(), *edition);
        }
    }

    /// What was seen of an earlier deployment says nothing about a new one.
    fn forget_watches(&mut self, key: &EffectKey, outcome: &Outcome, at: Timestamp) {
        if let (Resource::Service(service), Outcome::Deployed(_)) = (&key.slot.resource, outcome) {
            for watched in [Resource::Service(service.clone()), Resource::Return(service.clone())] {
                self.update(&Step::Watch.on(watched), at, |watch| {
                    watch.phase = EffectPhase::Undone
                });
            }
        }
    }

    fn forget_failure(&mut self) {
        self.failure = None;
        for effect in self.effects.values_mut() {
            effect
                .outcome
                .take_if(|it| matches!(it, Outcome::Judged(verdict) if verdict.has_failed()));
        }
    }

    fn halt(&mut self, stop: StopReason) {
        if let (StopReason::Failed(problem), false) = (&stop, self.is_going_back()) {
            let step = self.step();
            self.failure.get_or_insert_with(|| (step, problem.clone()));
        }
        self.stop = Some(stop);
    }

    fn update(&mut self, slot: &Slot, at: Timestamp, change: impl FnOnce(&mut Effect)) {
        if let Some(effect) = self.effects.get_mut(slot) {
            change(effect);
            effect.changed_at = at;
        }
    }
}
