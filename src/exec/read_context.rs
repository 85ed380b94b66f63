//! What guards and steps can see: the rotation, AWS, and the other rotations in the store.

use std::collections::BTreeMap;
use std::slice;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;

use super::guards::EvidenceCache;
use super::{Activity, EngineEvent, StepResult};
use crate::context::Context;
use crate::context::READ_LAG;
use crate::domain::text::between;
use crate::domain::{OwnerTag, Problem, RevisionArn, SecretName, StoredValue};
use crate::machine::{EffectPhase, Resource, Rotation, Slot, Step};

const CATCHING_UP: &str = "Waiting for AWS to show the last change";

/// Read-only access to one rotation and its account. It can neither journal nor write.
pub struct ReadContext {
    pub context: Context,
    pub rotation: Rotation,
    pub evidence: EvidenceCache,
    /// When each slot was last written in AWS, since reads may not show that yet.
    pub(super) wrote_at: BTreeMap<Slot, Timestamp>,
    updates: Option<UnboundedSender<EngineEvent>>,
}

impl ReadContext {
    /// `updates` leads to the front end, if there is one.
    pub fn new(
        context: Context,
        rotation: Rotation,
        updates: Option<UnboundedSender<EngineEvent>>,
    ) -> Self {
        let is_write = |slot: &Slot| {
            slot.step != Step::Watch
                && !matches!(slot.resource, Resource::Hook(_) | Resource::Return(_))
        };
        let writes = rotation.effects().filter(|(slot, _)| is_write(slot));
        let wrote_at = writes.map(|(slot, effect)| (slot.clone(), effect.changed_at)).collect();
        Self { context, rotation, evidence: EvidenceCache::default(), wrote_at, updates }
    }

    pub fn tell(&self, update: EngineEvent) {
        if let Some(updates) = &self.updates {
            updates.send(update).ok();
        }
    }

    pub fn doing(&self, text: impl Into<String>) {
        self.tell(EngineEvent::Doing(Activity { text: text.into(), until: None }));
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.tell(EngineEvent::Notice(text.into()));
    }

    pub fn now(&self) -> Timestamp {
        self.context.clock.now()
    }

    /// The tags that mark what the current attempt at `slot` creates.
    pub fn stamp(&self, slot: &Slot) -> OwnerTag {
        let stamp = OwnerTag::new(self.rotation.id(), self.rotation.key(slot).attempt);
        let sources = self.rotation.header.scope.sources();
        let shares_family =
            |of: &RevisionArn| sources.iter().filter(|it| it.family() == of.family()).count() > 1;
        match &slot.resource {
            Resource::Revision(theirs) if !sources.contains(&theirs) => {
                stamp.for_rebase_of(theirs.number())
            }
            Resource::Revision(source) if shares_family(source) => {
                stamp.for_copy_of(source.number())
            }
            _ => stamp,
        }
    }

    pub fn phase(&self, slot: &Slot) -> Option<EffectPhase> {
        self.rotation.live(slot).map(|effect| effect.phase)
    }

    /// The secrets that step 1 writes.
    pub fn new_names(&self) -> impl Iterator<Item = &SecretName> {
        self.rotation.header.scope.changes.iter().map(|change| &change.new)
    }

    pub async fn read_one(&self, name: &SecretName) -> StepResult<Option<StoredValue>> {
        Ok(self.context.aws.secrets.read(slice::from_ref(name)).await?.remove(name))
    }

    /// The other rotations of this account and region in the same store, newest first.
    pub async fn other_rotations(&self) -> Result<Vec<Rotation>, Problem> {
        let entries = self.context.store.list().await?;
        self.evidence.count_journals(entries.len());
        let ours = &self.rotation.header;
        let readable = entries.into_iter().filter_map(|entry| entry.rotation.ok());
        Ok(readable.filter(|it| it.id() != ours.id && it.header.account == ours.account).collect())
    }

    /// Whether reads may still show the state from before one of the rotation's writes.
    pub fn has_just_written(&self) -> bool {
        self.wrote_at.values().any(|at| between(*at, self.now()) < READ_LAG)
    }

    /// Waits until reads show every write of `step`. Before that, "not there" proves nothing.
    pub async fn let_reads_catch_up(&self, step: Step) {
        self.let_reads_catch_up_for(step, CATCHING_UP).await;
    }

    /// The same, and `why` is what the operator is told meanwhile.
    pub async fn let_reads_catch_up_for(&self, step: Step, why: &str) {
        self.catch_up(|slot| slot.step == step, why).await;
    }

    /// Waits until reads show the writes to one resource, so that many services do not wait for each other.
    pub async fn let_reads_catch_up_on(&self, slot: &Slot) {
        self.catch_up(|other| other == slot, CATCHING_UP).await;
    }

    /// Waits until reads show every write of the rotation.
    pub async fn let_all_reads_catch_up(&self) {
        self.catch_up(|_| true, CATCHING_UP).await;
    }

    /// Waits until reads show a write that another rotation made at `time`.
    pub async fn let_reads_show(&self, time: Option<Timestamp>) {
        self.wait_out(time, READ_LAG, CATCHING_UP).await;
    }

    async fn catch_up(&self, wanted: impl Fn(&Slot) -> bool, why: &str) {
        let since = self.wrote_at.iter().filter(|(slot, _)| wanted(slot)).map(|(_, at)| *at).max();
        self.wait_out(since, READ_LAG, why).await;
    }

    /// Waits until `pause` has passed `since` then, but never for longer than `pause`.
    pub async fn wait_out(&self, since: Option<Timestamp>, pause: Duration, why: &str) {
        let left = since.map(|since| pause.saturating_sub(between(since, self.now())));
        if let Some(left) = left.filter(|left| !left.is_zero()) {
            self.tell(EngineEvent::Doing(Activity {
                text: why.into(),
                until: Some(self.now() + left),
            }));
            sleep(left).await;
        }
    }
}
