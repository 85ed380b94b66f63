//! What guards and steps can see: the rotation, AWS, and the other rotations in the store.

use std::collections::BTreeMap;
use std::slice;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::check_cache::CheckCache;
use super::deployments::follow_recorded_deployments;
use super::rotators::Databases;
use super::{Activity, EngineEvent, StepResult};
use crate::context::{Context, READ_LAG};
use crate::domain::text::duration_between;
use crate::domain::{OwnerTag, Problem, RevisionArn, SecretName, StoredValue};
use crate::machine::{EffectId, EffectPhase, Resource, Rotation, Step};

const WAITING_FOR_AWS: &str = "Waiting for AWS reads to reflect the last write";

/// Read-only access to one rotation and its account. It can neither journal nor write.
pub struct ReadContext {
    /// The AWS clients, the state store and the clock.
    pub context: Context,
    /// The rotation, as of the last journal record.
    pub rotation: Rotation,
    /// The results of guards and searches that may still be valid.
    pub check_cache: CheckCache,
    /// The databases of the rotators.
    pub databases: Databases,
    /// When each effect was last written in AWS, since reads may not show that yet.
    pub(super) wrote_at: BTreeMap<EffectId, Timestamp>,
    pub(super) events: Option<UnboundedSender<EngineEvent>>,
    /// The reads that run beside the steps. They end when this is dropped.
    background_tasks: Mutex<JoinSet<()>>,
}

impl ReadContext {
    /// Creates a context. `events` is the channel to the front end, if there is one.
    pub fn new(
        context: Context,
        rotation: Rotation,
        events: Option<UnboundedSender<EngineEvent>>,
    ) -> Self {
        follow_recorded_deployments(&context, &rotation);
        let is_write = |effect_id: &EffectId| {
            effect_id.step != Step::Watch
                && !matches!(
                    effect_id.resource,
                    Resource::Hook(_) | Resource::RollbackWatch(_) | Resource::FinalCheck
                )
        };
        let writes = rotation.effects().filter(|(effect_id, _)| is_write(effect_id));
        let wrote_at =
            writes.map(|(effect_id, effect)| (effect_id.clone(), effect.changed_at)).collect();
        let (check_cache, databases, background_tasks) = Default::default();
        Self { context, rotation, check_cache, databases, wrote_at, events, background_tasks }
    }

    /// Returns the reads that run beside the steps.
    pub(super) fn background_tasks(&self) -> MutexGuard<'_, JoinSet<()>> {
        self.background_tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends an event to the front end, if there is one.
    pub fn emit(&self, event: EngineEvent) {
        if let Some(events) = &self.events {
            events.send(event).ok();
        }
    }

    /// Tells the front end what the engine is doing now.
    pub fn set_activity(&self, text: impl Into<String>) {
        self.emit(EngineEvent::ActivityChanged(Activity { text: text.into(), until: None }));
    }

    /// Sends the operator a message that needs no answer.
    pub fn notice(&self, text: impl Into<String>) {
        self.emit(EngineEvent::Notice(text.into()));
    }

    /// Returns the current time by this machine's clock.
    pub fn now(&self) -> Timestamp {
        self.context.clock.now()
    }

    /// Returns the owner tag for whatever the current attempt at an effect creates.
    pub fn owner_tag(&self, effect_id: &EffectId) -> OwnerTag {
        let tag = OwnerTag::new(self.rotation.id(), self.rotation.effect_key(effect_id).attempt);
        let sources = self.rotation.header.scope.source_revisions();
        // Readers that are added later must not change the tag of a copy that exists by then.
        let planned = self.rotation.stored_header.scope.source_revisions();
        let shares_family = |revision: &RevisionArn| {
            !planned.contains(&revision)
                || planned.iter().filter(|source| source.family() == revision.family()).count() > 1
        };
        match &effect_id.resource {
            Resource::Revision(theirs) if !sources.contains(&theirs) => {
                tag.for_rebase_of(theirs.number())
            }
            Resource::Revision(source) if shares_family(source) => tag.for_copy_of(source.number()),
            _ => tag,
        }
    }

    /// Returns the phase of an effect, or `None` if it never started or has been undone.
    pub fn phase(&self, effect_id: &EffectId) -> Option<EffectPhase> {
        self.rotation.active_effect(effect_id).map(|effect| effect.phase)
    }

    /// Returns the names of the secrets that step 1 writes.
    pub fn new_names(&self) -> impl Iterator<Item = &SecretName> {
        self.rotation.header.scope.changes.iter().map(|change| &change.new)
    }

    /// Reads the current value of one secret, or returns `None` if it does not exist.
    pub async fn read_one(&self, name: &SecretName) -> StepResult<Option<StoredValue>> {
        Ok(self.context.aws.secrets.read(slice::from_ref(name)).await?.remove(name))
    }

    /// Returns the other rotations of this account and region in the state store, newest first.
    pub async fn other_rotations(&self) -> Result<Vec<Rotation>, Problem> {
        let entries = self.context.store.list().await?;
        self.check_cache.count_journals(entries.len());
        let ours = &self.rotation.header;
        let readable = entries.into_iter().filter_map(|entry| entry.rotation.ok());
        Ok(readable
            .filter(|other| other.id() != ours.id && other.header.account == ours.account)
            .collect())
    }

    /// Whether reads may still show the state from before one of the rotation's writes.
    pub fn has_just_written(&self) -> bool {
        self.wrote_at.values().any(|at| duration_between(*at, self.now()) < READ_LAG)
    }

    /// Waits until reads show every write of `step`. Before that, a read that finds nothing does
    /// not prove that nothing exists.
    pub async fn wait_for_step_writes(&self, step: Step) {
        self.wait_for_step_writes_showing(step, WAITING_FOR_AWS).await;
    }

    /// Like [`Self::wait_for_step_writes`], but shows `activity` during the wait.
    pub async fn wait_for_step_writes_showing(&self, step: Step, activity: &str) {
        self.wait_for_writes(|effect_id| effect_id.step == step, activity).await;
    }

    /// Waits until reads show the writes to one resource only, so that many services do not wait
    /// for each other.
    pub async fn wait_for_effect_write(&self, effect_id: &EffectId) {
        self.wait_for_writes(|other| other == effect_id, WAITING_FOR_AWS).await;
    }

    /// Waits until reads show every write of the rotation.
    pub async fn wait_for_all_writes(&self) {
        self.wait_for_writes(|_| true, WAITING_FOR_AWS).await;
    }

    /// Waits until reads show a write that another rotation made at `time`.
    pub async fn wait_for_write_made_at(&self, time: Option<Timestamp>) {
        self.wait_since(time, READ_LAG, WAITING_FOR_AWS).await;
    }

    async fn wait_for_writes(&self, wanted: impl Fn(&EffectId) -> bool, activity: &str) {
        let since = self
            .wrote_at
            .iter()
            .filter(|(effect_id, _)| wanted(effect_id))
            .map(|(_, at)| *at)
            .max();
        self.wait_since(since, READ_LAG, activity).await;
    }

    /// Waits until `pause` has passed after `since`, but never for longer than `pause`. Shows
    /// `activity` during the wait.
    pub async fn wait_since(&self, since: Option<Timestamp>, pause: Duration, activity: &str) {
        let Some(since) = since else { return };
        let remaining = pause.saturating_sub(duration_between(since, self.now()));
        if !remaining.is_zero() {
            let until = Some(self.now() + remaining);
            self.emit(EngineEvent::ActivityChanged(Activity { text: activity.into(), until }));
            sleep(remaining).await;
        }
    }
}
