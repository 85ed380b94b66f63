//! Chooses the next action, by comparing the goal with the effects so far.
//!
//! This file has the entry points and the forward direction. Undo actions are in `next_undo`.

use super::select::collect_non_empty;
use super::{Action, Effect, EffectId, EffectPhase, Goal, Rotation, Step, StopReason};
use crate::domain::{HookPoint, SecretChange, SecretName, TargetService, ValueOrigin};

impl Rotation {
    /// Returns the action that the executor should perform now.
    ///
    /// Returns `None` if the rotation is closed, has reached its goal, or is stopped and has no
    /// failure handling left to do.
    pub fn next_action(&self) -> Option<Action> {
        if self.is_closed() {
            return None;
        }
        match self.stop_reason() {
            None => self.pending_action(),
            Some(StopReason::Failed(_)) => self.next_action_after_failure(),
            Some(StopReason::Interrupted | StopReason::Paused(_) | StopReason::Blocked(_)) => None,
        }
    }

    fn next_action_after_failure(&self) -> Option<Action> {
        // Tasks keep reading a bad value that was written in place even while the rotation is
        // stopped, so the previous value is restored without waiting for a rollback.
        if let Some(restore) = self.next_restore_action()
            && self.may_roll_back_automatically()
            && !self.may_have_switched_credential()
        {
            return Some(restore);
        }
        let mut hooks = self.header.plan.hooks_at(HookPoint::OnFailure);
        hooks.nth(self.failure_hooks_started).map(Action::RunHook)
    }

    /// Returns the next action that the goal requires, even if the rotation is stopped.
    pub fn pending_action(&self) -> Option<Action> {
        match self.goal()? {
            Goal::Forward { through, .. } => {
                let mut steps = Step::ALL.into_iter().filter(|step| *step <= through);
                let action = steps.find_map(|step| self.next_forward_action(step));
                if action.is_none() && through == Step::Delete && self.needs_final_check {
                    return Some(Action::Finish);
                }
                action
            }
            Goal::Rollback { to, .. } => {
                if to == Step::Create
                    && let Some(restore) = self.next_restore_action()
                {
                    return Some(restore);
                }
                let mut steps = Step::ALL.into_iter().rev().filter(|step| *step >= to);
                steps.find_map(|step| self.next_undo_action(step))
            }
        }
    }

    /// Returns the next action that is needed to complete `step`, including its hooks.
    pub(super) fn next_forward_action(&self, step: Step) -> Option<Action> {
        let [before, after] = step.hook_points();
        if let Some(undo) = self.interrupted_undo(step) {
            return Some(undo);
        }
        if let Some(hook) = self.next_hook(before)
            && !self.skips_hooks_at(before)
        {
            return Some(hook);
        }
        if step == Step::Delete
            && let Some(hook) = self.next_early_after_delete_hook()
        {
            return Some(hook);
        }
        if let Some(action) = self.next_main_action(step) {
            return Some(action);
        }
        if let Some(hook) = self.next_hook(after)
            && self.may_run_hooks_after(step)
        {
            return Some(hook);
        }
        if step == Step::Update { self.next_trigger_update() } else { None }
    }

    /// Returns an undo of `step` that was interrupted. It must finish before the step is redone.
    fn interrupted_undo(&self, step: Step) -> Option<Action> {
        let [before, after] = step.hook_points();
        let is_being_undone = |effect: &Effect| effect.phase == EffectPhase::Undoing;
        self.next_hook_undo(after, is_being_undone)
            .or_else(|| self.next_main_undo(step, is_being_undone))
            .or_else(|| self.next_hook_undo(before, is_being_undone))
    }

    /// Returns the index of the wave that is being deployed, or `None` if every service is
    /// deployed and watched. A wave starts only when all earlier waves are healthy.
    pub fn current_wave(&self) -> Option<usize> {
        let has_work_left = |target: &&TargetService| {
            self.is_pending(Step::Update.service(&target.service))
                || self.is_pending(Step::Watch.service(&target.service))
        };
        self.targets().iter().find(has_work_left).map(|target| target.wave)
    }

    /// Returns whether an effect has not finished, or has to be done again.
    pub(super) fn is_pending(&self, id: EffectId) -> bool {
        !self.effect(&id).is_some_and(Effect::is_done)
    }

    /// Returns the next part of the step's own work, without its hooks or the triggers that
    /// follow its services.
    fn next_main_action(&self, step: Step) -> Option<Action> {
        match step {
            Step::Create => {
                match self.changes_where(|change| self.is_pending(step.secret(&change.new))) {
                    Some(changes) if self.header.plan.in_place => Some(Action::Overwrite(changes)),
                    Some(changes) => Some(Action::Create(changes)),
                    None => {
                        self.next_credential_to_enable().or_else(|| self.next_trash_cleanup(step))
                    }
                }
            }
            Step::Register => self
                .find_source_revision(|source| self.is_pending(step.revision(source)))
                .map(Action::Register),
            Step::Update if self.targets().is_empty() => self.next_trigger_update(),
            Step::Update => self.pending_in_current_wave(step).map(Action::Update),
            Step::Watch => self.pending_in_current_wave(step).map(Action::Watch),
            Step::Delete => {
                // The old secrets stay until their credential is revoked, so that nothing is
                // deleted while it is in use, and an undo finds its value.
                if let Some(revocation) = self.next_credential_to_revoke() {
                    return Some(revocation);
                }
                // Retaining comes before deleting, which may be blocked for days.
                if let Some(names) = self.old_secrets_where(|name| self.needs_retain_tag(name)) {
                    return Some(Action::Retain(names));
                }
                self.old_secrets_where(|name| self.needs_deletion(name)).map(Action::Delete)
            }
        }
    }

    fn pending_in_current_wave(&self, step: Step) -> Option<Vec<TargetService>> {
        let wave = self.current_wave()?;
        let is_pending = |target: &&TargetService| {
            target.wave == wave && self.is_pending(step.service(&target.service))
        };
        collect_non_empty(self.targets().iter().filter(is_pending))
    }

    fn may_run_hooks_after(&self, step: Step) -> bool {
        match step {
            Step::Update => {
                self.targets().iter().all(|target| !self.is_pending(step.service(&target.service)))
            }
            // These hooks may revoke a value that the reader of a kept secret still uses.
            Step::Delete => {
                self.kept_old().next().is_none() && !self.header.scope.keeps_old_secret()
            }
            Step::Create | Step::Register | Step::Watch => true,
        }
    }

    /// Returns the update of the next EventBridge rule or schedule. Nothing watches their tasks,
    /// so they are updated only once every service is healthy.
    fn next_trigger_update(&self) -> Option<Action> {
        let mut triggers = self.header.scope.triggers.iter();
        let trigger =
            triggers.find(|trigger| self.is_pending(Step::Update.trigger(&trigger.id)))?;
        if self.current_wave().is_some() {
            return None;
        }
        Some(Action::Repoint(trigger.clone()))
    }

    /// Returns whether the hooks at `point` are skipped. Only `before_delete` ever is: it may
    /// revoke a value, so it is skipped if the plan keeps such a value, or if every old secret is
    /// retained and one still has a reader.
    pub fn skips_hooks_at(&self, point: HookPoint) -> bool {
        let old_secrets = &self.header.scope.to_clean_up;
        let has_reader = |name| {
            let found = self.last_reader_search().and_then(|search| search.for_secret(name));
            found.is_some_and(|found| !found.readers.is_empty())
        };
        let retains_all_for_a_reader = old_secrets.iter().all(|name| self.cleanup().retains(name))
            && old_secrets.iter().any(has_reader);
        point == HookPoint::BeforeDelete
            && (retains_all_for_a_reader || self.header.scope.keeps_revocable_secret())
    }

    /// Returns an `after_delete` hook that has to run just before the deletion.
    ///
    /// If the deletion keeps no copy of an old value, the hooks that need the value run first.
    /// Otherwise a process that is killed between the deletion and the hook would lose the value.
    fn next_early_after_delete_hook(&self) -> Option<Action> {
        let plan = &self.header.plan;
        let scope = &self.header.scope;
        let keeps_copies = self.cleanup().trash.is_some() && !plan.emergency;
        let deletes_all = !scope.keeps_old_secret()
            && !scope.old_secrets().into_iter().any(|old| self.cleanup().retains(old));
        let is_renamed =
            |old| scope.changes_replacing(old).any(|change| change.origin == ValueOrigin::Copy);
        if keeps_copies || !deletes_all || self.remaining_old_secrets().all(is_renamed) {
            return None;
        }
        let hooks = || plan.hooks_at(HookPoint::AfterDelete);
        let last_to_need_values =
            hooks().rfind(|id| plan.hook(*id).is_some_and(|hook| hook.receives_values))?;
        hooks()
            .find(|id| *id <= last_to_need_values && self.is_pending((*id).into()))
            .map(Action::RunHook)
    }

    fn next_hook(&self, point: HookPoint) -> Option<Action> {
        self.header
            .plan
            .hooks_at(point)
            .find(|id| self.is_pending((*id).into()))
            .map(Action::RunHook)
    }

    fn needs_retain_tag(&self, name: &SecretName) -> bool {
        match self.active_effect(&Step::Delete.retained(name)) {
            Some(tagging) => !tagging.is_done(),
            None => {
                self.cleanup().retains(name)
                    && self.active_effect(&Step::Delete.secret(name)).is_none()
            }
        }
    }

    /// Returns whether the delete action has work to do for an old secret. An interrupted write
    /// must be finished even if the operator has since chosen to retain the secret.
    fn needs_deletion(&self, name: &SecretName) -> bool {
        if let Some(deletion) = self.active_effect(&Step::Delete.secret(name)) {
            return !deletion.is_done();
        }
        let is_being_copied_to = |change: &SecretChange| {
            self.active_effect(&Step::Delete.newer_value_copy(&change.new))
                .is_some_and(Effect::is_in_progress)
        };
        !self.cleanup().retains(name)
            || self.header.scope.changes_replacing(name).any(is_being_copied_to)
    }
}
