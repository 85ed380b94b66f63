//! What the records add up to.

use jiff::Timestamp;

use super::{
    Consent, Effect, EffectKey, EffectPhase, Goal, Intent, Outcome, Resource, Rotation, Slot, Step,
    StopReason, TrackedDeployment,
};
use crate::domain::verdict::Verdict;
use crate::domain::{
    Cleanup, Hook, HookId, HookPoint, Operator, Problem, ReaderSearch, RevisionArn, SecretName,
    SecretVersion, ServiceRef, TargetService, WatchRules,
};

/// A value that is in the trash now.
pub struct Trashed<'a> {
    pub slot: &'a Slot,
    pub copy: &'a SecretName,
    pub of: &'a SecretName,
    pub since: Timestamp,
}

impl Rotation {
    pub fn id(&self) -> &str {
        &self.header.id
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    pub fn changed_at(&self) -> Timestamp {
        self.changed_at
    }

    /// Who last set it in motion.
    pub fn driver(&self) -> &Operator {
        &self.driver
    }

    pub fn goal(&self) -> Option<Goal> {
        self.goal
    }

    pub fn is_going_back(&self) -> bool {
        self.goal.is_some_and(Goal::is_back)
    }

    /// Whether a rollback has begun and has something left to do.
    pub fn is_returning(&self) -> bool {
        self.is_going_back() && self.outstanding().is_some()
    }

    /// Whether CodeDeploy deploys one of the services, and its watch has not ended.
    pub fn may_keep_code_deploy_waiting(&self) -> bool {
        let mut steered = self.targets().iter().filter(|it| it.group.is_some());
        steered.any(|it| self.launch(&it.service).is_some() && self.verdict(&it.service).is_none())
    }

    pub fn is_closed(&self) -> bool {
        self.closed || self.exported
    }

    pub fn is_exported(&self) -> bool {
        self.exported
    }

    /// The latest, and who left it.
    pub fn note(&self) -> Option<&(Operator, String)> {
        self.note.as_ref()
    }

    pub fn stop(&self) -> Option<&StopReason> {
        self.stop.as_ref()
    }

    /// What made it fail on the way forward. A rollback does not forget it.
    pub fn failure(&self) -> Option<&Problem> {
        self.failure.as_ref().map(|(_, problem)| problem)
    }

    pub fn watch_rules(&self) -> &WatchRules {
        &self.watch
    }

    pub fn cleanup(&self) -> &Cleanup {
        &self.cleanup
    }

    pub fn consent(&self) -> &Consent {
        &self.consent
    }

    /// What the gate found last.
    pub fn evidence(&self) -> Option<&ReaderSearch> {
        self.evidence.as_deref()
    }

    pub fn targets(&self) -> &[TargetService] {
        &self.header.scope.targets
    }

    pub fn effect(&self, slot: &Slot) -> Option<&Effect> {
        self.effects.get(slot)
    }

    pub fn live(&self, slot: &Slot) -> Option<&Effect> {
        self.effect(slot).filter(|effect| effect.is_live())
    }

    pub fn effects(&self) -> impl Iterator<Item = (&Slot, &Effect)> {
        self.effects.iter()
    }

    /// The attempt under way at `slot`, or else the next one.
    pub fn key(&self, slot: &Slot) -> EffectKey {
        let attempt = self.effect(slot).map_or(1, |it| it.attempt + u32::from(!it.is_live()));
        EffectKey { slot: slot.clone(), attempt }
    }

    /// The copy of `source` that `step` registered, while it stands.
    pub fn copy_of(&self, step: Step, source: &RevisionArn) -> Option<&RevisionArn> {
        match &self.live(&step.revision(source))?.outcome {
            Some(Outcome::Registered { revision }) => Some(revision),
            _ => None,
        }
    }

    /// Other people's revisions that a rollback has copied, or begun to, with the old references.
    pub fn rebased(&self) -> impl Iterator<Item = &RevisionArn> {
        let sources = self.header.scope.sources();
        self.effects().filter_map(move |(slot, effect)| match &slot.resource {
            Resource::Revision(source) if effect.is_live() && !sources.contains(&source) => {
                Some(source)
            }
            _ => None,
        })
    }

    /// Where the final check is recorded. A sweep has no services, and so no such check.
    pub fn final_check(&self) -> Option<Slot> {
        Some(Step::Delete.on(Resource::Return(self.targets().first()?.service.clone())))
    }

    /// Whether a hook with an undo has run since the services were updated. It may have switched
    /// the one password that a database accepts, and its undo may switch that back.
    pub fn may_have_switched(&self) -> bool {
        self.hooks_that_ran(Step::Update)
            .any(|(id, hook)| id.moment.may_switch() && hook.has_undo())
    }

    /// When it first wrote a value in place, by AWS's clock. A rollback does not forget that, since
    /// tasks may have the value still.
    pub fn first_overwritten_at(&self) -> Option<Timestamp> {
        self.first_overwritten_at
    }

    /// The version of a new secret that this rotation wrote last.
    pub fn written(&self, new: &SecretName) -> Option<SecretVersion> {
        let carried = self.live(&Step::Delete.carry(new)).and_then(Effect::written);
        let uncarried =
            self.effect(&Step::Delete.carry(new)).and_then(|it| match it.undo_outcome {
                Some(Outcome::Written(edition)) => Some(edition),
                _ => None,
            });
        let created = self.live(&Step::Create.secret(new))?.written();
        let is_current =
            |it: &SecretVersion| created.is_some_and(|created| it.written_at >= created.written_at);
        carried.or(uncarried.filter(is_current)).or(created)
    }

    /// The deployment that step 3 made or adopted, while it stands.
    pub fn launch(&self, service: &ServiceRef) -> Option<&TrackedDeployment> {
        match &self.live(&Step::Update.service(service))?.outcome {
            Some(Outcome::Deployed(launch)) => Some(launch),
            _ => None,
        }
    }

    /// The deployment that took the service back when step 3 was undone.
    pub fn return_launch(&self, service: &ServiceRef) -> Option<&TrackedDeployment> {
        match &self.effect(&Step::Update.service(service))?.undo_outcome {
            Some(Outcome::Deployed(launch)) => Some(launch),
            _ => None,
        }
    }

    /// The service was pointed back, and the watch on that ended in a failure.
    pub fn return_failed(&self, service: &ServiceRef) -> bool {
        let watch = self.effect(&Step::Watch.on(Resource::Return(service.clone())));
        let update = self.effect(&Step::Update.service(service));
        watch.zip(update).is_some_and(|(watch, update)| {
            matches!(&watch.outcome, Some(Outcome::Judged(verdict)) if verdict.has_failed())
                && (update.phase, update.changed_at) == (EffectPhase::Undoing, watch.changed_at)
        })
    }

    /// The verdict that stands, or the failure that ended the last watch.
    pub fn verdict(&self, service: &ServiceRef) -> Option<&Verdict> {
        let watch = self.effect(&Step::Watch.service(service))?;
        match &watch.outcome {
            Some(Outcome::Judged(verdict)) if watch.is_live() => Some(verdict),
            Some(Outcome::Judged(verdict)) if verdict.has_failed() && self.failure.is_some() => {
                Some(verdict)
            }
            _ => None,
        }
    }

    /// Every trash copy that was ever begun, oldest first: its slot, its name and whose value it is.
    pub fn trash(&self) -> Vec<(&Slot, &SecretName, &SecretName)> {
        let mut copies: Vec<_> = self
            .effects()
            .filter_map(|(slot, effect)| match (&slot.resource, &effect.intent) {
                (Resource::Trash(copy), Intent::Trash { of }) => {
                    Some((effect.order, (slot, copy, of)))
                }
                _ => None,
            })
            .collect();
        copies.sort_by_key(|(order, _)| *order);
        copies.into_iter().map(|(_, copy)| copy).collect()
    }

    pub fn in_trash(&self) -> Vec<Trashed<'_>> {
        let copies = self.trash().into_iter().filter_map(|(slot, copy, of)| {
            let effect = self.effect(slot)?;
            let purge = self.effect(&slot.step.on(Resource::Purge(copy.clone())));
            let kept = effect.is_live() || effect.undo_outcome == Some(Outcome::LeftAlone);
            let trashed = Trashed { slot, copy, of, since: effect.changed_at };
            (kept && !purge.is_some_and(Effect::is_done)).then_some(trashed)
        });
        copies.collect()
    }

    /// Those that nothing can take back.
    pub fn irreversible_hooks(&self, to: Step) -> impl Iterator<Item = (HookId, &Hook)> {
        self.hooks_that_ran(to).filter(|(_, hook)| hook.undo.is_none())
    }

    /// At `to` and after it, wholly or in part.
    pub fn hooks_that_ran(&self, to: Step) -> impl Iterator<Item = (HookId, &Hook)> {
        self.effects().filter_map(move |(slot, effect)| match slot.resource {
            Resource::Hook(id)
                if effect.is_live() && slot.step >= to && id.moment != HookPoint::OnFailure =>
            {
                self.header.plan.hook(id).map(|hook| (id, hook))
            }
            _ => None,
        })
    }

    /// The old parameters that stay although step 5 has run, so that `after_delete` may not. In
    /// place, retaining one means that its earlier value is to keep working.
    pub fn spared(&self) -> impl Iterator<Item = &SecretName> {
        let scope = &self.header.scope;
        let overwritten =
            scope.changes.iter().filter(|it| it.is_in_place() && self.cleanup.retains(&it.new));
        let left =
            scope.olds().into_iter().filter(|old| self.live(&Step::Delete.secret(old)).is_none());
        left.chain(overwritten.map(|it| &it.new))
    }

    /// Whether it has deleted a value that no undo can bring back.
    pub fn has_lost_a_value(&self) -> bool {
        let purged = |copy: &SecretName| {
            self.live(&Step::Delete.on(Resource::Purge(copy.clone()))).is_some()
        };
        let mut deleted =
            self.effects().filter(|(_, it)| it.is_done()).filter_map(|(_, it)| it.tombstone());
        deleted.any(|tombstone| {
            tombstone.recoverable.is_none()
                && tombstone.survivor.as_ref().is_none_or(|copy| purged(&copy.name))
        })
    }

    /// Whether something has been in the trash for longer than it was meant to be kept.
    pub fn has_overdue_trash(&self, now: Timestamp) -> bool {
        self.in_trash().iter().any(|it| now.duration_since(it.since) > self.cleanup.keep)
    }

    /// The old parameters that step 5 has not deleted, whether or not it is meant to.
    pub fn undeleted(&self) -> impl Iterator<Item = &SecretName> {
        let deleted = |name| self.live(&Step::Delete.secret(name)).is_some_and(Effect::is_done);
        self.header.scope.retire.iter().filter(move |name| !deleted(name))
    }

    /// Each edition of `old` that is known to hold the value which step 1 saw.
    pub fn known_editions(&self, old: &SecretName) -> impl Iterator<Item = SecretVersion> {
        let seen = self.header.scope.successors(old).filter_map(|change| {
            match self.live(&Step::Create.secret(&change.new))?.intent {
                Intent::Create { old } => old,
                _ => None,
            }
        });
        let rewires =
            self.header.scope.rewires.iter().filter(move |it| it.old.as_ref() == Some(old));
        seen.chain(rewires.filter_map(|it| it.edition)).chain(self.restored.get(old).copied())
    }

    /// With the suffix of a secret's, where the journal knows it.
    pub fn arn_of(&self, name: &SecretName) -> String {
        let written = match self.live(&Step::Create.secret(name)).and_then(|it| it.outcome.as_ref())
        {
            Some(Outcome::Written(edition)) => Some(*edition),
            _ => self.known_editions(name).next(),
        };
        name.arn_with(written.and_then(|it| it.suffix).as_deref(), &self.header.account)
    }

    /// When this rotation last deleted `name`, as far as it knows.
    pub fn deleted_at(&self, name: &SecretName) -> Option<Timestamp> {
        let retired = self.live(&Step::Delete.secret(name));
        let retired =
            retired.filter(|it| it.phase != EffectPhase::Undoing && it.tombstone().is_some());
        let removed = self.effect(&Step::Create.secret(name));
        let removed =
            removed.filter(|it| !it.is_live() && it.undo_outcome == Some(Outcome::Removed));
        retired.or(removed).map(|effect| effect.changed_at)
    }
}
