//! Read-only queries about a rotation: its settings, effects, deployments and hooks.

use jiff::Timestamp;

use super::{
    Consent, Effect, EffectId, EffectKey, EffectPhase, Goal, Outcome, Resource, Rotation, Step,
    StopReason, TrackedDeployment,
};
use crate::domain::verdict::Verdict;
use crate::domain::{
    Cleanup, DeploymentId, Hook, HookId, HookPoint, Operator, Problem, ReaderSearch, RevisionArn,
    ServiceRef, TargetService, WatchRules,
};

impl Rotation {
    /// Returns the rotation's ID.
    pub fn id(&self) -> &str {
        &self.header.id
    }

    /// Returns how many records have been applied.
    pub fn record_count(&self) -> u64 {
        self.record_count
    }

    /// Returns the time of the latest record, or the start time if there is none.
    pub fn changed_at(&self) -> Timestamp {
        self.changed_at
    }

    /// Returns who last started, resumed, rolled back, abandoned or exported the rotation.
    pub fn last_operator(&self) -> &Operator {
        &self.last_operator
    }

    /// Returns the current goal, or `None` if no step has been approved yet.
    pub fn goal(&self) -> Option<Goal> {
        self.goal
    }

    /// Returns whether the current goal is a rollback, finished or not.
    pub fn has_rollback_goal(&self) -> bool {
        self.goal.is_some_and(Goal::is_rollback)
    }

    /// Returns whether a rollback has started and has work left.
    pub fn has_unfinished_rollback(&self) -> bool {
        self.has_rollback_goal() && self.pending_action().is_some()
    }

    /// Returns whether CodeDeploy may be waiting to be told to continue. That is possible while a
    /// service that it deploys has been updated, and its watch has not ended.
    pub fn code_deploy_may_be_waiting(&self) -> bool {
        self.targets().iter().any(|target| {
            target.group.is_some()
                && self.deployment(&target.service).is_some()
                && self.verdict(&target.service).is_none()
        })
    }

    /// Returns whether the rotation was abandoned or exported.
    pub fn is_closed(&self) -> bool {
        self.abandoned || self.exported
    }

    /// Returns whether the journal was exported and has not been imported here since.
    pub fn is_exported(&self) -> bool {
        self.exported
    }

    /// Returns the latest note and its author.
    pub fn note(&self) -> Option<&(Operator, String)> {
        self.note.as_ref()
    }

    /// Returns why the rotation is stopped, if it is.
    pub fn stop_reason(&self) -> Option<&StopReason> {
        self.stop_reason.as_ref()
    }

    /// Returns the problem that made a forward step fail. It is still returned after a rollback.
    pub fn failure(&self) -> Option<&Problem> {
        self.failure.as_ref().map(|(_, problem)| problem)
    }

    /// Returns the current watch rules, including changes since the start.
    pub fn watch_rules(&self) -> &WatchRules {
        &self.watch
    }

    /// Returns the current cleanup settings, including changes since the start.
    pub fn cleanup(&self) -> &Cleanup {
        &self.cleanup
    }

    /// Returns the risks that the operator accepted for the current goal.
    pub fn consent(&self) -> &Consent {
        &self.consent
    }

    /// Returns the result of the deletion check's latest search for readers.
    pub fn last_reader_search(&self) -> Option<&ReaderSearch> {
        self.last_search.as_deref()
    }

    /// Returns the services that the rotation updates, in the order of their waves.
    pub fn targets(&self) -> &[TargetService] {
        &self.header.scope.targets
    }

    /// Returns the latest attempt at an effect, even if it has been undone.
    pub fn effect(&self, id: &EffectId) -> Option<&Effect> {
        self.effects.get(id)
    }

    /// Returns an effect if it has started and is not fully undone.
    pub fn active_effect(&self, id: &EffectId) -> Option<&Effect> {
        self.effect(id).filter(|effect| effect.is_active())
    }

    /// Returns the latest attempt at every effect that has ever started.
    pub fn effects(&self) -> impl Iterator<Item = (&EffectId, &Effect)> {
        self.effects.iter()
    }

    /// Returns the key of the active attempt at an effect, or else the key of its next attempt.
    pub fn effect_key(&self, id: &EffectId) -> EffectKey {
        let attempt = match self.effect(id) {
            None => 1,
            Some(effect) if effect.is_active() => effect.attempt,
            Some(undone) => undone.attempt + 1,
        };
        EffectKey { id: id.clone(), attempt }
    }

    /// Returns the copy of the revision `source` that `step` registered, unless that was undone.
    pub fn copy_of(&self, step: Step, source: &RevisionArn) -> Option<&RevisionArn> {
        match &self.active_effect(&step.revision(source))?.outcome {
            Some(Outcome::Registered { revision }) => Some(revision),
            _ => None,
        }
    }

    /// Returns other people's revisions that a rebase has copied, or started to copy.
    pub fn rebased_revisions(&self) -> impl Iterator<Item = &RevisionArn> {
        let own_sources = self.header.scope.source_revisions();
        self.effects().filter_map(move |(id, effect)| match &id.resource {
            Resource::Revision(source) if effect.is_active() && !own_sources.contains(&source) => {
                Some(source)
            }
            _ => None,
        })
    }

    /// Returns the ID of the effect that records the final check. A sweep has none.
    pub fn final_check_id(&self) -> Option<EffectId> {
        let resource = match self.targets().first() {
            Some(first) => Resource::RollbackWatch(first.service.clone()),
            None if self.header.scope.is_sweep() => return None,
            None => Resource::FinalCheck,
        };
        Some(Step::Delete.on(resource))
    }

    /// Returns whether a hook that has an undo command has run since the services were updated.
    /// Such a hook may have switched the only password that a database accepts, and its undo
    /// command may switch it back.
    pub fn may_have_switched_credential(&self) -> bool {
        self.hooks_that_ran(Step::Update)
            .any(|(id, hook)| id.point.is_between_update_and_delete() && hook.has_undo())
    }

    /// Returns whether tasks of `service` may have read a value that was written in place. This
    /// stays true until the service is redeployed after the previous value has been restored.
    pub fn may_have_read_new_value(&self, service: &ServiceRef) -> bool {
        self.may_have_new_value.contains(service)
    }

    /// Returns the deployment that step 3 started or adopted, unless that was undone.
    pub fn deployment(&self, service: &ServiceRef) -> Option<&TrackedDeployment> {
        match &self.active_effect(&Step::Update.service(service))?.outcome {
            Some(Outcome::Deployed(deployment)) => Some(deployment),
            _ => None,
        }
    }

    /// Returns the deployment that reverted the service when step 3 was undone.
    pub fn rollback_deployment(&self, service: &ServiceRef) -> Option<&TrackedDeployment> {
        match &self.effect(&Step::Update.service(service))?.undo_outcome {
            Some(Outcome::Deployed(deployment)) => Some(deployment),
            _ => None,
        }
    }

    /// Returns the deployments of a service that step 3 and its undo have recorded.
    pub fn recorded_deployments(
        &self,
        service: &ServiceRef,
    ) -> impl Iterator<Item = &DeploymentId> {
        let recorded = [self.deployment(service), self.rollback_deployment(service)];
        recorded.into_iter().flatten().map(|tracked| &tracked.deployment)
    }

    /// Returns whether the service was reverted, and the watch of that deployment failed.
    pub fn rollback_watch_failed(&self, service: &ServiceRef) -> bool {
        let watch = self.effect(&Step::Watch.on(Resource::RollbackWatch(service.clone())));
        let update = self.effect(&Step::Update.service(service));
        let (Some(watch), Some(update)) = (watch, update) else {
            return false;
        };
        // Equal times mean that the revert has not been retried since the watch failed.
        matches!(&watch.outcome, Some(Outcome::Watched(verdict)) if verdict.has_failed())
            && update.phase == EffectPhase::Undoing
            && update.changed_at == watch.changed_at
    }

    /// Returns the service's current health check result, or the failure that ended its last watch.
    pub fn verdict(&self, service: &ServiceRef) -> Option<&Verdict> {
        let watch = self.effect(&Step::Watch.service(service))?;
        let Some(Outcome::Watched(verdict)) = &watch.outcome else {
            return None;
        };
        let is_current = watch.is_active() || (verdict.has_failed() && self.failure.is_some());
        is_current.then_some(verdict)
    }

    /// Returns whether step 4 found the service healthy, and that result is still current.
    pub fn passed_watch(&self, service: &ServiceRef) -> bool {
        matches!(self.verdict(service), Some(Verdict::Healthy { .. }))
    }

    /// Returns whether every workload has passed step 4, and no rollback is under way.
    pub fn is_verified(&self) -> bool {
        let is_sweep = self.header.scope.is_sweep();
        !is_sweep && self.progress(Step::Watch).complete && !self.has_unfinished_rollback()
    }

    /// Returns whether a rollback has put every workload back on its old references.
    pub fn is_reverted(&self) -> bool {
        self.has_rollback_goal()
            && !self.header.scope.is_sweep()
            && self.next_step_to_undo().is_none_or(|step| step < Step::Update)
    }

    /// Returns whether this is a rotation of scheduled tasks that has passed step 4. That step
    /// watches only services, so it has not verified them.
    pub fn has_unverified_triggers(&self) -> bool {
        self.header.plan.has_only_triggers() && self.next_forward_step() == Step::Delete
    }

    /// Returns the hooks of step `from` and later steps that ran and have no undo command.
    pub fn irreversible_hooks(&self, from: Step) -> impl Iterator<Item = (HookId, &Hook)> {
        self.hooks_that_ran(from).filter(|(_, hook)| hook.undo.is_none())
    }

    /// Returns the hooks of step `from` and later steps that ran, fully or partly, and have not
    /// been undone. `on_failure` hooks are not included.
    pub fn hooks_that_ran(&self, from: Step) -> impl Iterator<Item = (HookId, &Hook)> {
        self.effects().filter_map(move |(id, effect)| {
            let Resource::Hook(hook_id) = id.resource else {
                return None;
            };
            if !effect.is_active() || id.step < from || hook_id.point == HookPoint::OnFailure {
                return None;
            }
            Some((hook_id, self.header.plan.hook(hook_id)?))
        })
    }
}
