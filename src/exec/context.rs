//! The only ways in which a step can journal, write to AWS or a database, or run a hook.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep, timeout};

use super::check_cache::MAX_LOCK_AGE;
use super::guard_checks::{authorize, check_ahead};
use super::guards::Write;
use super::{EngineEvent, ReadContext, StepError, StepResult, logging};
use crate::aws::{AwsError, AwsErrorKind, Deadline, Writers};
use crate::context::Context;
use crate::database::{AdminPrompts, Database, DatabaseErrorKind, UserChange};
use crate::domain::{ErrorKind, HookId, Problem, SecretName};
use crate::input::{CommandOutcome, Shell};
use crate::machine::{EffectId, Event, Intent, Outcome, Record, Rotation, Step, StopReason};
use crate::plan::EnteredValues;
use crate::store::{Journal, WRITE_LIMIT};

/// The longest time that the guards are expected to take between an intent and its write.
const MAX_GUARD_TIME: Duration = Duration::from_mins(15);

/// What is journaled before a write, so that a resumed rotation knows that the write may have
/// happened.
#[derive(Clone)]
pub enum WriteIntent {
    /// The write applies this effect.
    Apply(EffectId, Intent),
    /// The write undoes this effect.
    Undo(EffectId),
}

impl WriteIntent {
    /// Returns the ID of the effect that the write is for.
    pub fn effect_id(&self) -> &EffectId {
        let (Self::Apply(effect_id, _) | Self::Undo(effect_id)) = self;
        effect_id
    }
}

/// The permission to send one write.
struct Authorization {
    /// When the results of its guards expire.
    deadline: Deadline,
    /// The effects whose write has not been tried before.
    first_tries: Vec<EffectId>,
    _uncancellable: OwnedMutexGuard<()>,
}

/// A [`ReadContext`] that also owns the journal, and so may write.
pub struct StepContext {
    // Declared before `reads`, so that the lock is released before a front end sees the event
    // channel close.
    journal: Box<dyn Journal>,
    reads: ReadContext,
    /// Entered and generated values that have not reached AWS yet.
    values: EnteredValues,
    /// When other rotations deleted the names that this one creates.
    deleted_elsewhere: BTreeMap<SecretName, Timestamp>,
    /// Locked during each journal append, AWS write and hook. The driver may cancel a step at any
    /// other time.
    cancel_lock: Arc<Mutex<()>>,
}

/// There is no `DerefMut`: the rotation changes only by what is journaled.
impl Deref for StepContext {
    type Target = ReadContext;

    fn deref(&self) -> &ReadContext {
        &self.reads
    }
}

impl StepContext {
    /// Creates the context for a rotation whose journal this process has locked.
    pub fn new(
        context: Context,
        journal: Box<dyn Journal>,
        rotation: Rotation,
        values: EnteredValues,
        events: UnboundedSender<EngineEvent>,
    ) -> Self {
        let previous = rotation.last_operator();
        let ran_elsewhere =
            previous.user != context.operator.user || previous.host != context.operator.host;
        let now = context.clock.now();
        let mut reads = ReadContext::new(context, rotation, Some(events));
        // A process that left an effect unfinished may have been writing a moment ago. So may
        // another machine, whose clock need not agree with ours.
        for (effect_id, at) in &mut reads.wrote_at {
            if ran_elsewhere
                || reads.rotation.effect(effect_id).is_some_and(|effect| effect.is_in_progress())
            {
                *at = now;
            }
        }
        Self {
            journal,
            reads,
            values,
            deleted_elsewhere: BTreeMap::new(),
            cancel_lock: Arc::default(),
        }
    }

    /// Returns the entered and generated values that have not reached AWS yet.
    pub fn values(&self) -> &EnteredValues {
        &self.values
    }

    /// Gives mutable access to [`Self::values`].
    pub fn values_mut(&mut self) -> &mut EnteredValues {
        &mut self.values
    }

    /// Returns the lock that the driver takes before it cancels a step.
    pub fn cancel_lock(&self) -> Arc<Mutex<()>> {
        self.cancel_lock.clone()
    }

    /// Notes when `others` deleted the names that this rotation creates.
    pub fn note_deletions_by<'a>(&mut self, others: impl Iterator<Item = &'a Rotation> + Clone) {
        let deleted_at = |name| others.clone().filter_map(|other| other.deleted_at(name)).max();
        let deletions =
            self.reads.new_names().filter_map(|name| Some((name.clone(), deleted_at(name)?)));
        self.deleted_elsewhere = deletions.collect();
    }

    /// Returns when this rotation or another in the state store last deleted `name`.
    pub fn deleted_at(&self, name: &SecretName) -> Option<Timestamp> {
        let journaled = self.rotation.deleted_at(name);
        let own = journaled.and(self.latest_write_time(&Step::Delete.secret(name))).max(journaled);
        own.max(self.deleted_elsewhere.get(name).copied())
    }

    /// Returns the latest time at which an active effect can have been written. Until it has an
    /// outcome, the journal has only the time of the intent, and the guards run after that.
    pub fn latest_write_time(&self, effect_id: &EffectId) -> Option<Timestamp> {
        let effect = self.rotation.active_effect(effect_id)?;
        Some(match self.wrote_at.get(effect_id) {
            Some(at) if effect.is_in_progress() => (effect.changed_at + MAX_GUARD_TIME).min(*at),
            _ => effect.changed_at,
        })
    }

    /// Appends `event` to the journal, and applies it to the rotation.
    pub async fn record(&mut self, event: Event) -> Result<(), Problem> {
        let _uncancellable = self.cancel_lock().lock_owned().await;
        self.append(event).await
    }

    /// Journals why the rotation stopped. If that fails, the front end is still told the reason,
    /// but the engine must then end, because the journal has fallen behind.
    pub async fn stop(&mut self, reason: StopReason) -> Result<(), Problem> {
        let recorded = self.record(Event::Stopped(reason.clone())).await;
        if recorded.is_err() {
            self.accept(self.next_record(Event::Stopped(reason)));
        }
        recorded
    }

    /// Journals the start of an effect that needs no write to AWS.
    pub async fn begin(&mut self, effect_id: &EffectId, intent: Intent) -> Result<(), Problem> {
        self.record(Event::EffectStarted { key: self.rotation.effect_key(effect_id), intent }).await
    }

    /// Journals the outcome of an effect.
    pub async fn finish(&mut self, effect_id: &EffectId, outcome: Outcome) -> StepResult {
        Ok(self
            .record(Event::EffectFinished { key: self.rotation.effect_key(effect_id), outcome })
            .await?)
    }

    /// Journals the outcome of undoing an effect.
    pub async fn finish_undo(&mut self, effect_id: &EffectId, outcome: Outcome) -> StepResult {
        Ok(self
            .record(Event::UndoFinished { key: self.rotation.effect_key(effect_id), outcome })
            .await?)
    }

    /// Journals that an effect or undo which was started was not applied.
    pub async fn mark_not_applied(&mut self, effect_id: &EffectId) -> StepResult {
        Ok(self.record(Event::NotApplied { key: self.rotation.effect_key(effect_id) }).await?)
    }

    /// Checks the guards of `write` ahead of time, before a step prepares for it.
    pub async fn check(&mut self, write: &Write) -> StepResult {
        let checked = check_ahead(self, write).await;
        let _uncancellable = self.cancel_lock().lock_owned().await;
        self.append_search().await?;
        checked
    }

    /// Sends a write to AWS, if its guards allow it.
    ///
    /// The intents are journaled first, so that a slow journal cannot make the checks old. Then
    /// the guards and the lock are checked until all are recent at once, and only then does `send`
    /// get the clients. A write that certainly did not happen is journaled as not applied.
    pub async fn write<T>(
        &mut self,
        write: Write,
        intents: impl IntoIterator<Item = WriteIntent>,
        send: impl AsyncFnOnce(Writers) -> Result<T, AwsError>,
    ) -> StepResult<T> {
        let intents: Vec<_> = intents.into_iter().collect();
        let Authorization { deadline, first_tries, _uncancellable } =
            self.journal_and_authorize(&write, &intents).await?;
        let reply = self.send(deadline, send).await;
        let now = self.now();
        self.reads.wrote_at.extend(intents.iter().map(|intent| (intent.effect_id().clone(), now)));
        if write.changes_readers() {
            self.check_cache.invalidate_search();
        }
        if !write.keeps_metadata() {
            self.context.recent_metadata.clear();
        }

        let error = match reply {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        // If this is not the first try, an earlier one of ours may have taken effect late.
        if error.kind == AwsErrorKind::NoReply || (error.is_conflict() && first_tries.is_empty()) {
            return Err(StepError::Retry(error.into()));
        }
        let is_outdated = error.has_code("DeploymentLimitExceededException")
            || error.has_code("DeploymentAlreadyCompletedException");
        let error = if is_outdated || error.is_transient() {
            StepError::Retry(error.into())
        } else {
            error.into()
        };
        self.mark_not_applied_on_error(Err(error), &first_tries).await
    }

    /// Sends a change to a database, with the same journaling and guards as [`Self::write`].
    #[expect(clippy::disallowed_methods, reason = "this is the one place that may write")]
    pub async fn write_to_database(
        &mut self,
        write: Write,
        intent: WriteIntent,
        database: &Database,
        change: UserChange<'_>,
    ) -> StepResult {
        let effect_id = intent.effect_id().clone();
        let Authorization { deadline, first_tries, _uncancellable } =
            self.journal_and_authorize(&write, &[intent]).await?;
        let reply = database.write_before(deadline, &change).await;
        let now = self.now();
        self.reads.wrote_at.insert(effect_id, now);
        let Err(error) = reply else { return Ok(()) };
        let error = match error.kind {
            // A change may have two statements, of which the first may have been applied.
            DatabaseErrorKind::Rejected => return Err(error.into()),
            DatabaseErrorKind::Unreachable => return Err(StepError::retry(error)),
            DatabaseErrorKind::NotSent => StepError::retry(error),
            DatabaseErrorKind::Tls
            | DatabaseErrorKind::LoginRefused
            | DatabaseErrorKind::AdminRefused => error.into(),
        };
        self.mark_not_applied_on_error(Err(error), &first_tries).await
    }

    /// Forgets the administrators' logins that were typed, so that they are asked for again.
    pub fn forget_admin_logins(&mut self) {
        for rotator in self.reads.rotation.header.plan.rotators.keys() {
            AdminPrompts::of(rotator).forget(&mut self.values);
        }
    }

    /// Journals `intents`, and then checks the guards of `write` and the lock.
    async fn journal_and_authorize(
        &mut self,
        write: &Write,
        intents: &[WriteIntent],
    ) -> StepResult<Authorization> {
        self.check(write).await?;
        let first_tries = {
            let _uncancellable = self.cancel_lock().lock_owned().await;
            self.append_intents(intents).await?
        };
        let authorized = authorize(self, write, &*self.journal).await;

        let _uncancellable = self.cancel_lock().lock_owned().await;
        let deadline = self.mark_not_applied_on_error(authorized, &first_tries).await?;
        Ok(Authorization { deadline, first_tries, _uncancellable })
    }

    /// Sends a write that only speeds up what an earlier one started, and so has no intent and no
    /// undo. `observation_expires` is the deadline of the observation that justifies it. The outer
    /// error is a failed guard, and the inner one is AWS's answer.
    pub async fn write_unjournaled(
        &self,
        write: Write,
        observation_expires: Deadline,
        send: impl AsyncFnOnce(Writers) -> Result<(), AwsError>,
    ) -> StepResult<Result<(), AwsError>> {
        let deadline = authorize(self, &write, &*self.journal).await?;
        Ok(self.send(deadline.earlier(observation_expires), send).await)
    }

    /// Runs a hook's command, with the same journaling and guards as [`Self::write`], and journals
    /// the event that `to_event` returns for its outcome. The cancel lock is held throughout, so
    /// that a signal does not interrupt the hook.
    pub async fn run_hook(
        &mut self,
        id: HookId,
        intent: WriteIntent,
        shell: Shell,
        command: &str,
        to_event: impl FnOnce(&CommandOutcome) -> Option<Event>,
    ) -> StepResult<CommandOutcome> {
        let (write, direction) = match intent {
            WriteIntent::Apply(..) => (Write::RunHook(id), "run"),
            WriteIntent::Undo(_) => (Write::UndoHook(id), "undo"),
        };
        self.check(&write).await?;
        let _uncancellable = self.cancel_lock().lock_owned().await;
        let first_tries = self.append_intents(&[intent]).await?;
        let authorized = authorize(self, &write, &*self.journal).await;
        self.mark_not_applied_on_error(authorized, &first_tries).await?;

        self.set_activity(format!("Running `{command}`"));
        let started = Instant::now();
        let outcome = tokio::select! {
            biased;
            outcome = shell.run(command.into()) => outcome,
            problem = self.wait_until_lock_is_unconfirmed() => return Err(problem.into()),
        };
        logging::hook_ended(id, direction, &outcome, started.elapsed());
        // A hook can do anything, so no check from before it counts.
        self.check_cache.invalidate_checks();
        self.context.recent_metadata.clear();
        let lines = outcome.last_lines(&self.context.aws.mask);
        if !lines.is_empty() {
            self.emit(EngineEvent::Output { title: format!("Output of `{command}`"), lines });
        }
        if let Some(event) = to_event(&outcome) {
            self.append(event).await?;
        }
        Ok(outcome)
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place that may write")]
    async fn send<T>(
        &self,
        deadline: Deadline,
        send: impl AsyncFnOnce(Writers) -> Result<T, AwsError>,
    ) -> Result<T, AwsError> {
        let limit = deadline.remaining() + (WRITE_LIMIT - MAX_LOCK_AGE);
        let sending = self.context.aws.write_before(deadline, send);
        timeout(limit, sending).await.unwrap_or_else(|_| Err(AwsError::timed_out()))
    }

    /// Returns once the lock has gone unconfirmed for as long as a write may take.
    async fn wait_until_lock_is_unconfirmed(&self) -> Problem {
        const PAUSE: Duration = Duration::from_secs(5);
        let confirmed = async || {
            sleep(PAUSE).await;
            while self.journal.confirm_lock().await.is_err() {
                sleep(PAUSE).await;
            }
        };
        while timeout(WRITE_LIMIT, confirmed()).await.is_ok() {}
        ErrorKind::Unavailable
            .problem("a hook was interrupted, because the rotation's lock could not be confirmed")
            .because("someone else may be about to take over the rotation")
            .next("Check the rotation's status once the state store can be reached.")
    }

    // The methods below expect the caller to hold the cancel lock.

    /// Journals `intents`, and returns the effects whose write has not been tried before.
    async fn append_intents(&mut self, intents: &[WriteIntent]) -> Result<Vec<EffectId>, Problem> {
        let mut first_tries = Vec::new();
        for intent in intents {
            let effect_id = intent.effect_id();
            let before = self.phase(effect_id);
            let key = self.rotation.effect_key(effect_id);
            let event = match intent {
                WriteIntent::Apply(_, intent) => {
                    Event::EffectStarted { key, intent: intent.clone() }
                }
                WriteIntent::Undo(_) => Event::UndoStarted { key },
            };
            self.append(event).await?;
            if self.phase(effect_id) != before {
                first_tries.push(effect_id.clone());
            }
        }
        Ok(first_tries)
    }

    /// If `result` is an error, journals that the effects were not applied.
    async fn mark_not_applied_on_error<T>(
        &mut self,
        result: StepResult<T>,
        effect_ids: &[EffectId],
    ) -> StepResult<T> {
        if result.is_err() {
            self.append_search().await?;
            for effect_id in effect_ids {
                self.append(Event::NotApplied { key: self.rotation.effect_key(effect_id) }).await?;
            }
        }
        result
    }

    /// Journals what the guards have found out about readers, if it has changed.
    async fn append_search(&mut self) -> Result<(), Problem> {
        match self.check_cache.take_changed_readers() {
            Some(search) => self.append(Event::ReadersSearched { evidence: search }).await,
            None => Ok(()),
        }
    }

    async fn append(&mut self, event: Event) -> Result<(), Problem> {
        let record = self.next_record(event);
        self.rotation.check(&record).map_err(|illegal| {
            let problem = ErrorKind::Error.problem(format!("this is a bug: {illegal}"));
            problem.next("Please report it.").with_source(illegal)
        })?;
        self.journal.append(std::slice::from_ref(&record)).await?;
        self.accept(record);
        Ok(())
    }

    fn next_record(&self, event: Event) -> Record {
        Record { seq: self.rotation.record_count() + 1, at: self.now(), event }
    }

    fn accept(&mut self, record: Record) {
        self.reads.rotation.apply(&record).expect("the record was checked");
        self.emit(EngineEvent::Recorded(record));
    }
}
