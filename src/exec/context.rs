//! The only ways in which a step can journal, write to AWS or run a hook.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{sleep, timeout};

use super::guards::{self, Write};
use super::{EngineEvent, ReadContext, StepError, StepResult};
use crate::aws::{AwsError, AwsErrorKind, Deadline, Writers};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem, SecretName};
use crate::input::{CommandOutcome, Shell};
use crate::machine::{Event, Intent, Outcome, Record, Rotation, Slot, StopReason};
use crate::plan::EnteredValues;
use crate::store::{Journal, WRITE_LIMIT};

/// What is journaled before a write.
#[derive(Clone)]
pub enum WriteIntent {
    Apply(Slot, Intent),
    Undo(Slot),
}

impl WriteIntent {
    pub fn slot(&self) -> &Slot {
        let (Self::Apply(slot, _) | Self::Undo(slot)) = self;
        slot
    }
}

/// A [`ReadContext`] that also holds the journal, and so may write.
pub struct StepContext {
    // Declared before `reads`, so that the lock is free by the time a front end sees the end.
    journal: Box<dyn Journal>,
    reads: ReadContext,
    /// Typed and generated values that have not reached AWS yet.
    values: EnteredValues,
    /// When other rotations deleted a name.
    deleted_elsewhere: BTreeMap<SecretName, Timestamp>,
    /// Held across each append, AWS write and hook. A step can be dropped anywhere else.
    shield: Arc<Mutex<()>>,
}

/// There is no `DerefMut`: the rotation changes only by what is journaled.
impl Deref for StepContext {
    type Target = ReadContext;

    fn deref(&self) -> &ReadContext {
        &self.reads
    }
}

impl StepContext {
    pub fn new(
        context: Context,
        journal: Box<dyn Journal>,
        rotation: Rotation,
        values: EnteredValues,
        updates: UnboundedSender<EngineEvent>,
    ) -> Self {
        let last = rotation.driver();
        let is_foreign =
            (&last.user, &last.host) != (&context.operator.user, &context.operator.host);
        let now = context.clock.now();
        let mut reads = ReadContext::new(context, rotation, Some(updates));
        // The process that left an effect unsettled may have been writing a moment ago, and so may
        // another machine, whose clock need not agree with ours.
        for (slot, at) in &mut reads.wrote_at {
            if is_foreign || reads.rotation.effect(slot).is_some_and(|it| it.is_unsettled()) {
                *at = now;
            }
        }
        Self { journal, reads, values, deleted_elsewhere: BTreeMap::new(), shield: Arc::default() }
    }

    pub fn values(&self) -> &EnteredValues {
        &self.values
    }

    pub fn values_mut(&mut self) -> &mut EnteredValues {
        &mut self.values
    }

    /// The lock that the driver takes before it drops a step.
    pub fn shield(&self) -> Arc<Mutex<()>> {
        self.shield.clone()
    }

    /// Notes when `others` deleted the names that this rotation creates.
    pub fn note_deletions_by<'a>(&mut self, others: impl Iterator<Item = &'a Rotation> + Clone) {
        let deleted_at = |name| others.clone().filter_map(|other| other.deleted_at(name)).max();
        let deletions =
            self.reads.new_names().filter_map(|name| Some((name.clone(), deleted_at(name)?)));
        self.deleted_elsewhere = deletions.collect();
    }

    /// When this rotation or another in the store last deleted `name`.
    pub fn deleted_at(&self, name: &SecretName) -> Option<Timestamp> {
        self.rotation.deleted_at(name).max(self.deleted_elsewhere.get(name).copied())
    }

    pub async fn record(&mut self, event: Event) -> Result<(), Problem> {
        let _shielded = self.shield().lock_owned().await;
        self.append(event).await
    }

    /// Returns `false` if the journal cannot take even this. The front end still learns why the
    /// rotation stopped, but the engine must then end, since the journal has fallen behind.
    pub async fn stop(&mut self, stop: StopReason) -> bool {
        let recorded = self.record(Event::Stopped(stop.clone())).await.is_ok();
        if !recorded {
            self.accept(self.next_record(Event::Stopped(stop)));
        }
        recorded
    }

    pub async fn begin(&mut self, slot: &Slot, intent: Intent) -> Result<(), Problem> {
        self.record(Event::Began { key: self.rotation.key(slot), intent }).await
    }

    pub async fn finish(&mut self, slot: &Slot, outcome: Outcome) -> StepResult {
        Ok(self.record(Event::Finished { key: self.rotation.key(slot), outcome }).await?)
    }

    pub async fn undone(&mut self, slot: &Slot, outcome: Outcome) -> StepResult {
        Ok(self.record(Event::Undone { key: self.rotation.key(slot), outcome }).await?)
    }

    pub async fn withdraw(&mut self, slot: &Slot) -> StepResult {
        Ok(self.record(Event::Withdrawn { key: self.rotation.key(slot) }).await?)
    }

    /// Checks the guards of `write` ahead of time, before a step prepares for it.
    pub async fn check(&mut self, write: &Write) -> StepResult {
        let checked = guards::check_ahead(self, write).await;
        let _shielded = self.shield().lock_owned().await;
        self.append_search().await?;
        checked
    }

    /// Sends a write to AWS, if its guards allow it.
    ///
    /// The intents are journaled first, so that a slow journal cannot make the checks old. Then
    /// the guards and the lock are checked until all are recent at once, and only then does `send`
    /// get the clients. Intents of a write that certainly did not happen are withdrawn.
    pub async fn write<T>(
        &mut self,
        write: Write,
        intents: impl IntoIterator<Item = WriteIntent>,
        send: impl AsyncFnOnce(Writers) -> Result<T, AwsError>,
    ) -> StepResult<T> {
        let intents = Vec::from_iter(intents);
        self.check(&write).await?;
        let first_tries = {
            let _shielded = self.shield().lock_owned().await;
            self.append_intents(&intents).await?
        };
        let authorized = guards::authorize(self, &write, &*self.journal).await;

        let _shielded = self.shield().lock_owned().await;
        let deadline = self.withdraw_unless(authorized, &first_tries).await?;
        let reply = self.send(deadline, send).await;
        let now = self.now();
        self.reads.wrote_at.extend(intents.iter().map(|it| (it.slot().clone(), now)));
        if write.changes_readers() {
            self.evidence.forget_search();
        }

        let error = match reply {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        // If this is not the first try, an earlier one of ours may have landed late.
        if error.fault == AwsErrorKind::Lost || (error.is_preempted() && first_tries.is_empty()) {
            return Err(StepError::Retry(error.into()));
        }
        let is_outdated = error.is("DeploymentLimitExceededException")
            || error.is("DeploymentAlreadyCompletedException");
        let error = if is_outdated || error.fault == AwsErrorKind::Throttled {
            StepError::Retry(error.into())
        } else {
            error.into()
        };
        self.withdraw_unless(Err(error), &first_tries).await
    }

    /// Sends a write that only hastens what an earlier one began, and so has no intent and no undo.
    /// `seen` is when the observation that it rests on expires.
    pub async fn hasten(
        &self,
        write: Write,
        seen: Deadline,
        send: impl AsyncFnOnce(Writers) -> Result<(), AwsError>,
    ) -> StepResult<Result<(), AwsError>> {
        let deadline = guards::authorize(self, &write, &*self.journal).await?;
        Ok(self.send(deadline.earlier(seen), send).await)
    }

    /// Runs a hook's command as [`Self::write`] sends a write, and journals what `conclude` makes
    /// of its end. The shield is held throughout, so that a signal does not cut it off.
    pub async fn run_command(
        &mut self,
        write: Write,
        intent: WriteIntent,
        shell: Shell,
        command: &str,
        conclude: impl FnOnce(&CommandOutcome) -> Option<Event>,
    ) -> StepResult<CommandOutcome> {
        self.check(&write).await?;
        let _shielded = self.shield().lock_owned().await;
        let first_tries = self.append_intents(&[intent]).await?;
        let authorized = guards::authorize(self, &write, &*self.journal).await;
        self.withdraw_unless(authorized, &first_tries).await?;

        self.doing(format!("Running `{command}`"));
        let ended = tokio::select! {
            biased;
            ended = shell.run(command.into()) => ended,
            problem = self.lock_in_doubt() => return Err(problem.into()),
        };
        // A hook can do anything, so no check from before it counts.
        self.evidence.forget_checks();
        let lines = ended.last_lines(&self.context.aws.mask);
        if !lines.is_empty() {
            self.tell(EngineEvent::Output { title: format!("`{command}` says"), lines });
        }
        if let Some(event) = conclude(&ended) {
            self.append(event).await?;
        }
        Ok(ended)
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place that may write")]
    async fn send<T>(
        &self,
        deadline: Deadline,
        send: impl AsyncFnOnce(Writers) -> Result<T, AwsError>,
    ) -> Result<T, AwsError> {
        let limit = deadline.remaining() + (WRITE_LIMIT - guards::LOCK_AGE);
        let sending = self.context.aws.write_before(deadline, send);
        timeout(limit, sending).await.unwrap_or_else(|_| Err(AwsError::timed_out()))
    }

    /// Ends once the lock has gone unconfirmed for as long as a write may take.
    async fn lock_in_doubt(&self) -> Problem {
        const PAUSE: Duration = Duration::from_secs(5);
        let confirmed = async || {
            sleep(PAUSE).await;
            while self.journal.confirm().await.is_err() {
                sleep(PAUSE).await;
            }
        };
        while timeout(WRITE_LIMIT, confirmed()).await.is_ok() {}
        ErrorKind::Unavailable
            .problem(
                "a hook was cut off, because someone else may be about to take the rotation over",
            )
            .next("Look at its status once the journal can be reached.")
    }

    // The methods below expect the caller to hold the shield.

    /// Returns the slots whose write has not been tried before.
    async fn append_intents(&mut self, intents: &[WriteIntent]) -> Result<Vec<Slot>, Problem> {
        let mut first_tries = Vec::new();
        for intent in intents {
            let slot = intent.slot();
            let before = self.phase(slot);
            let key = self.rotation.key(slot);
            self.append(match intent {
                WriteIntent::Apply(_, intent) => Event::Began { key, intent: intent.clone() },
                WriteIntent::Undo(_) => Event::UndoBegan { key },
            })
            .await?;
            if self.phase(slot) != before {
                first_tries.push(slot.clone());
            }
        }
        Ok(first_tries)
    }

    /// If `result` is an error, journals that nothing happened at `slots`.
    async fn withdraw_unless<T>(&mut self, result: StepResult<T>, slots: &[Slot]) -> StepResult<T> {
        if result.is_err() {
            self.append_search().await?;
            for slot in slots {
                self.append(Event::Withdrawn { key: self.rotation.key(slot) }).await?;
            }
        }
        result
    }

    /// Journals what the guards have found out about readers, if that is news.
    async fn append_search(&mut self) -> Result<(), Problem> {
        match self.evidence.take_news() {
            Some(evidence) => self.append(Event::Searched { evidence }).await,
            None => Ok(()),
        }
    }

    async fn append(&mut self, event: Event) -> Result<(), Problem> {
        let record = self.next_record(event);
        self.rotation.check(&record).map_err(|illegal| {
            ErrorKind::Error.problem(format!("this is a bug: {illegal}")).next("Please report it.")
        })?;
        self.journal.append(std::slice::from_ref(&record)).await?;
        self.accept(record);
        Ok(())
    }

    fn next_record(&self, event: Event) -> Record {
        Record { seq: self.rotation.records() + 1, at: self.now(), event }
    }

    fn accept(&mut self, record: Record) {
        self.reads.rotation.apply(&record).expect("the record was checked");
        self.tell(EngineEvent::Recorded(record));
    }
}
