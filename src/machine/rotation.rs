//! A rotation's state, and how each journal record changes it.
//!
//! A running rotation and a replay of its journal both go through [`Rotation::apply`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Consent, Effect, EffectId, EffectKey, EffectPhase, Event, Goal, Header, Intent, Outcome,
    Record, Resource, Step, StopReason,
};
use crate::domain::verdict::Verdict;
use crate::domain::{
    Cleanup, HookPoint, Operator, Problem, ReaderSearch, SecretName, SecretVersion, ServiceRef,
    WatchRules,
};

/// The state of one rotation: its header, with every journal record so far applied to it.
#[derive(Clone, Debug)]
pub struct Rotation {
    /// What was fixed when the rotation started, with the readers that have been added since.
    pub header: Arc<Header>,
    /// The header as the journal stores it. A replay of the records must start from this one.
    pub stored_header: Arc<Header>,
    /// The latest attempt at each effect.
    pub(super) effects: BTreeMap<EffectId, Effect>,
    /// The current watch rules, which start as those of the plan.
    pub(super) watch: WatchRules,
    /// The current cleanup settings, which start as those of the plan.
    pub(super) cleanup: Cleanup,
    /// The risks that were accepted for the current goal.
    pub(super) consent: Consent,
    /// The result of the latest search for readers.
    pub(super) last_search: Option<Arc<ReaderSearch>>,
    /// Whether `last_search` lists readers that have joined the rotation since.
    has_added_readers_since_search: bool,
    /// Old secrets that an undo has recreated with the value that they had in step 1.
    pub(super) restored: BTreeMap<SecretName, SecretVersion>,
    /// Services whose tasks may have read a value that was written in place.
    pub(super) may_have_new_value: BTreeSet<ServiceRef>,
    /// When any attempt first wrote a value in place, by AWS's clock.
    pub(super) first_overwritten_at: Option<Timestamp>,
    /// How many of the `on_failure` hooks have started since the goal was last set.
    pub(super) failure_hooks_started: usize,
    /// The current goal. `None` until the operator approves the first step.
    pub(super) goal: Option<Goal>,
    /// Whether the final check has yet to pass since the goal was last set.
    pub(super) needs_final_check: bool,
    /// Why the rotation is stopped, if it is.
    pub(super) stop_reason: Option<StopReason>,
    /// The first failure since the rotation last went forward, and the step in which it happened.
    pub(super) failure: Option<(Step, Problem)>,
    /// Whether the rotation was abandoned, and no goal has been set since.
    pub(super) abandoned: bool,
    /// Whether the journal was exported, and has not been imported here since.
    pub(super) exported: bool,
    /// The latest note and its author.
    pub(super) note: Option<(Operator, String)>,
    /// Who last started, resumed, rolled back, abandoned or exported the rotation.
    pub(super) last_operator: Operator,
    /// How many records have been applied.
    pub(super) record_count: u64,
    /// The time of the latest record.
    pub(super) changed_at: Timestamp,
}

/// Why a record cannot be the next one in a journal.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum IllegalEvent {
    /// The record's sequence number does not follow the previous one.
    #[error("a record is missing or repeated")]
    OutOfSequence,
    /// An effect starts with the wrong attempt number, or while it is being undone.
    #[error("a change starts with the wrong attempt number, or while it is being undone")]
    UnexpectedStart,
    /// An effect finishes, but it is not being applied.
    #[error("a change is recorded as finished, but it had not started")]
    FinishWithoutStart,
    /// An effect is undone, but it never started or is already undone.
    #[error("a change is recorded as undone, but it was not applied")]
    NothingToUndo,
    /// An effect is reported as not applied, but neither it nor its undo is in progress.
    #[error("a change is recorded as not applied, but it was not in progress")]
    NotInProgress,
}

impl Rotation {
    /// Returns a rotation that has no records yet.
    pub fn new(header: Header) -> Self {
        let header = Arc::new(header);
        Self {
            effects: BTreeMap::new(),
            watch: header.plan.watch.clone(),
            cleanup: header.plan.cleanup.clone(),
            consent: Consent::default(),
            last_search: None,
            has_added_readers_since_search: false,
            restored: BTreeMap::new(),
            may_have_new_value: BTreeSet::new(),
            first_overwritten_at: None,
            failure_hooks_started: 0,
            goal: None,
            needs_final_check: false,
            stop_reason: None,
            failure: None,
            abandoned: false,
            exported: false,
            note: header.plan.note.clone().map(|text| (header.by.clone(), text)),
            last_operator: header.by.clone(),
            record_count: 0,
            changed_at: header.started_at,
            stored_header: header.clone(),
            header,
        }
    }

    /// Returns whether a service, rule or schedule has joined the rotation after it started.
    pub fn has_added_readers(&self) -> bool {
        self.header.scope != self.stored_header.scope
    }

    /// Returns whether readers have joined the rotation since the last search for readers.
    pub fn has_added_readers_since_search(&self) -> bool {
        self.has_added_readers_since_search
    }

    /// Applies the next record. If the record is illegal, the rotation is left unchanged.
    pub fn apply(&mut self, record: &Record) -> Result<(), IllegalEvent> {
        self.check(record)?;
        let at = record.at;
        match &record.event {
            Event::GoalSet { goal, by, consent, final_check } => {
                self.needs_final_check = *final_check;
                self.consent = consent.clone();
                self.failure_hooks_started = 0;
                self.goal = Some(*goal);
                self.stop_reason = None;
                self.abandoned = false;
                if !goal.is_rollback() {
                    self.clear_failure();
                }
                self.last_operator = by.clone();
            }
            Event::WatchRulesChanged { watch } => self.watch = watch.clone(),
            Event::CleanupChanged { cleanup } => self.cleanup = cleanup.clone(),
            Event::ReadersAdded { readers, .. } => {
                readers.add_to(&mut Arc::make_mut(&mut self.header).scope);
                self.stop_reason = None;
                self.has_added_readers_since_search = true;
            }
            Event::ReadersSearched { evidence } => {
                self.last_search = Some(Arc::new(evidence.clone()));
                self.has_added_readers_since_search = false;
            }
            Event::EffectStarted { key, intent } => self.start_effect(key, intent, at),
            Event::EffectFinished { key, outcome } => self.finish_effect(key, outcome, at),
            Event::UndoStarted { key } => self.set_phase(&key.id, at, EffectPhase::Undoing),
            Event::UndoFinished { key, outcome } => self.finish_undo(key, outcome, at),
            Event::NotApplied { key } => self.mark_not_applied(key, at),
            Event::Stopped(reason) => self.record_stop(reason.clone()),
            Event::Abandoned { by } => {
                self.abandoned = true;
                self.last_operator = by.clone();
            }
            Event::Exported { by } => {
                self.exported = true;
                self.last_operator = by.clone();
            }
            Event::Imported { .. } => self.exported = false,
            Event::NoteAdded { by, text } => self.note = Some((by.clone(), text.clone())),
            Event::PurgeRequested { .. } => {}
        }
        self.record_count = record.seq;
        self.changed_at = at;
        Ok(())
    }

    /// Checks that `record` may be the next record, without applying it.
    pub fn check(&self, record: &Record) -> Result<(), IllegalEvent> {
        let require = |is_legal: bool, error| if is_legal { Ok(()) } else { Err(error) };
        require(record.seq == self.record_count + 1, IllegalEvent::OutOfSequence)?;
        match &record.event {
            Event::EffectStarted { key, .. } => {
                let is_expected_attempt = *key == self.effect_key(&key.id);
                let is_being_undone = self.active_phase(key) == Some(EffectPhase::Undoing);
                require(is_expected_attempt && !is_being_undone, IllegalEvent::UnexpectedStart)
            }
            Event::EffectFinished { key, .. } => {
                let has_started = self.active_phase(key) == Some(EffectPhase::Doing);
                require(has_started, IllegalEvent::FinishWithoutStart)
            }
            Event::UndoStarted { key } | Event::UndoFinished { key, .. } => {
                require(self.active_phase(key).is_some(), IllegalEvent::NothingToUndo)
            }
            Event::NotApplied { key } => {
                let is_in_progress = matches!(
                    self.active_phase(key),
                    Some(EffectPhase::Doing | EffectPhase::Undoing)
                );
                require(is_in_progress, IllegalEvent::NotInProgress)
            }
            Event::GoalSet { .. }
            | Event::WatchRulesChanged { .. }
            | Event::CleanupChanged { .. }
            | Event::ReadersAdded { .. }
            | Event::ReadersSearched { .. }
            | Event::Stopped(_)
            | Event::Abandoned { .. }
            | Event::NoteAdded { .. }
            | Event::PurgeRequested { .. }
            | Event::Exported { .. }
            | Event::Imported { .. } => Ok(()),
        }
    }

    /// Returns the phase of the attempt `key`, if it is the latest attempt and is not undone.
    fn active_phase(&self, key: &EffectKey) -> Option<EffectPhase> {
        let effect = self.active_effect(&key.id)?;
        if effect.attempt == key.attempt { Some(effect.phase) } else { None }
    }

    fn start_effect(&mut self, key: &EffectKey, intent: &Intent, at: Timestamp) {
        match (&key.id.resource, intent) {
            (Resource::Hook(hook), _) if hook.point == HookPoint::OnFailure => {
                self.failure_hooks_started = hook.index + 1;
            }
            (Resource::Secret(_), Intent::Overwrite { .. }) => self.invalidate_for_new_value(at),
            _ => {}
        }
        if self.active_effect(&key.id).is_some() {
            self.update_effect(&key.id, at, |effect| {
                effect.phase = EffectPhase::Doing;
                effect.intent = intent.clone();
            });
            return;
        }
        let effect = Effect {
            attempt: key.attempt,
            phase: EffectPhase::Doing,
            intent: intent.clone(),
            outcome: None,
            undo_outcome: None,
            needs_redo: false,
            undo_failed: false,
            changed_at: at,
            position: self.effects.len(),
        };
        self.effects.insert(key.id.clone(), effect);
    }

    /// Marks the work that must be repeated because an existing secret is being overwritten.
    fn invalidate_for_new_value(&mut self, at: Timestamp) {
        // An earlier deployment cannot verify a value that is written now.
        let header = Arc::clone(&self.header);
        for target in &header.scope.targets {
            self.may_have_new_value.insert(target.service.clone());
            let deployment = Step::Update.service(&target.service);
            self.update_effect(&deployment, at, |effect| effect.needs_redo = true);
        }
        // Without the trash, this value may differ from the one that the hooks were given.
        if self.cleanup.trash.is_none() {
            for (id, effect) in &mut self.effects {
                if let Resource::Hook(hook) = id.resource
                    && hook.point > HookPoint::BeforeCreate
                {
                    effect.needs_redo = true;
                }
            }
        }
    }

    fn finish_effect(&mut self, key: &EffectKey, outcome: &Outcome, at: Timestamp) {
        self.update_effect(&key.id, at, |effect| {
            effect.phase = EffectPhase::Done;
            effect.outcome = Some(outcome.clone());
            effect.needs_redo = matches!(outcome, Outcome::Failed(_));
        });
        self.discard_outdated_watches(key, outcome, at);
        if self.header.plan.in_place
            && key.id.step == Step::Create
            && matches!(key.id.resource, Resource::Secret(_))
            && let Outcome::Written(version) = outcome
        {
            self.first_overwritten_at = self.first_overwritten_at.or(version.written_at);
        }
        if self.final_check_id().as_ref() == Some(&key.id) {
            self.needs_final_check = false;
        }
        if let Outcome::Watched(Verdict::Failed { problem, .. }) = outcome {
            self.fail_watch(&key.id, problem, at);
        }
    }

    /// Stops the rotation after a failed watch. The watch, and the deployment or revert that it
    /// watched, must both be repeated.
    fn fail_watch(&mut self, watch: &EffectId, problem: &Problem, at: Timestamp) {
        self.set_phase(watch, at, EffectPhase::Undone);
        match &watch.resource {
            Resource::Service(service) => {
                let deployment = Step::Update.service(service);
                self.update_effect(&deployment, at, |effect| effect.needs_redo = true);
            }
            Resource::RollbackWatch(service) => {
                self.set_phase(&Step::Update.service(service), at, EffectPhase::Undoing);
            }
            Resource::Secret(_)
            | Resource::Trash(_)
            | Resource::Purge(_)
            | Resource::Retained(_)
            | Resource::NewerValueCopy(_)
            | Resource::Revision(_)
            | Resource::Trigger(_)
            | Resource::Hook(_)
            | Resource::Credential(_)
            | Resource::KeyDeletion(_)
            | Resource::FinalCheck => {}
        }
        self.record_stop(StopReason::Failed(problem.clone()));
    }

    fn finish_undo(&mut self, key: &EffectKey, outcome: &Outcome, at: Timestamp) {
        self.remember_restored_version(key, outcome);
        // A service that is reverted after the values were restored starts with the old values.
        if key.id.step == Step::Update
            && let Resource::Service(service) = &key.id.resource
            && self.overwritten_secrets().is_none()
        {
            self.may_have_new_value.remove(service);
        }
        self.update_effect(&key.id, at, |effect| {
            effect.phase = EffectPhase::Undone;
            effect.undo_outcome = Some(outcome.clone());
        });
        self.discard_outdated_watches(key, outcome, at);
    }

    /// Returns an effect to the phase that it had before its latest write or undo started.
    fn mark_not_applied(&mut self, key: &EffectKey, at: Timestamp) {
        self.update_effect(&key.id, at, |effect| {
            let was_undoing = effect.phase == EffectPhase::Undoing;
            effect.needs_redo |=
                matches!(key.id.resource, Resource::Hook(_) | Resource::Credential(_));
            effect.undo_failed |= was_undoing;
            effect.phase = if effect.outcome.is_some() {
                EffectPhase::Done
            } else if was_undoing {
                EffectPhase::Doing
            } else {
                EffectPhase::Undone
            };
        });
    }

    /// Remembers the version of an old secret that was recreated with its value from step 1.
    fn remember_restored_version(&mut self, key: &EffectKey, outcome: &Outcome) {
        let tombstone = self.effect(&key.id).and_then(Effect::tombstone);
        if let Resource::Secret(name) = &key.id.resource
            && let Outcome::Written(version) = outcome
            && tombstone.is_some_and(|tombstone| !tombstone.edited)
        {
            self.restored.insert(name.clone(), *version);
        }
    }

    /// Discards a service's watches when it gets a new deployment, because the health of an
    /// earlier deployment says nothing about the new one.
    fn discard_outdated_watches(&mut self, key: &EffectKey, outcome: &Outcome, at: Timestamp) {
        if let Resource::Service(service) = &key.id.resource
            && matches!(outcome, Outcome::Deployed(_))
        {
            for watched in
                [Resource::Service(service.clone()), Resource::RollbackWatch(service.clone())]
            {
                self.set_phase(&Step::Watch.on(watched), at, EffectPhase::Undone);
            }
        }
    }

    /// Forgets the failure, and the result of every failed watch.
    fn clear_failure(&mut self) {
        self.failure = None;
        for effect in self.effects.values_mut() {
            if matches!(&effect.outcome, Some(Outcome::Watched(verdict)) if verdict.has_failed()) {
                effect.outcome = None;
            }
        }
    }

    fn record_stop(&mut self, reason: StopReason) {
        if let StopReason::Failed(problem) = &reason
            && !self.has_rollback_goal()
        {
            let step = self.step();
            self.failure.get_or_insert_with(|| (step, problem.clone()));
        }
        self.stop_reason = Some(reason);
    }

    fn set_phase(&mut self, id: &EffectId, at: Timestamp, phase: EffectPhase) {
        self.update_effect(id, at, |effect| effect.phase = phase);
    }

    /// Changes an effect and its timestamp. Does nothing if the effect never started.
    fn update_effect(&mut self, id: &EffectId, at: Timestamp, change: impl FnOnce(&mut Effect)) {
        if let Some(effect) = self.effects.get_mut(id) {
            change(effect);
            effect.changed_at = at;
        }
    }
}
