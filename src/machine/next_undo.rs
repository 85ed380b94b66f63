//! Chooses the next action of a rollback.

use super::select::collect_non_empty;
use super::{Action, Effect, EffectId, Resource, Rotation, Step};
use crate::domain::{HookPoint, RevisionArn, TargetService};

/// Selects the effects to undo: all active ones in a rollback, or only those whose undo was
/// interrupted when the rotation goes forward again.
pub(super) type EffectFilter = fn(&Effect) -> bool;

impl Rotation {
    /// Returns the next action that is needed to undo `step`, including its hooks.
    pub(super) fn next_undo_action(&self, step: Step) -> Option<Action> {
        let [before, after] = step.hook_points();
        if let Some(undo) = self.next_hook_undo(after, Effect::is_active) {
            return Some(undo);
        }
        if let Some(undo) = self.next_main_undo(step, Effect::is_active) {
            return Some(undo);
        }
        if let Some(follow_up) = self.next_undo_follow_up(step) {
            return Some(follow_up);
        }
        if let Some(undo) = self.next_hook_undo(before, Effect::is_active) {
            return Some(undo);
        }
        if step == Step::Create {
            return self.next_hook_undo(HookPoint::OnFailure, Effect::is_active);
        }
        None
    }

    /// Returns the undo of the step's own work, without its hooks, for the effects that match.
    pub(super) fn next_main_undo(&self, step: Step, filter: EffectFilter) -> Option<Action> {
        let needs_undo = |id: EffectId| self.effect_matches(id, filter);
        let last_target =
            || self.targets().iter().rfind(|target| needs_undo(step.service(&target.service)));
        match step {
            Step::Create => {
                if let Some(rotator) = self.credential_to_undo(step, filter) {
                    return Some(Action::DisableCredential(rotator));
                }
                let changes = self.changes_where(|change| needs_undo(step.secret(&change.new)))?;
                if self.header.plan.in_place {
                    Some(Action::Restore(changes))
                } else {
                    Some(Action::Remove(changes))
                }
            }
            Step::Register => self
                .find_source_revision(|source| needs_undo(step.revision(source)))
                .map(Action::Deregister),
            Step::Update => {
                let mut triggers = self.header.scope.triggers.iter();
                let has_work = last_target().is_some()
                    || triggers.any(|trigger| needs_undo(step.trigger(&trigger.id)));
                if has_work { self.revert_action(filter) } else { None }
            }
            Step::Watch => last_target().cloned().map(Action::DropVerdict),
            Step::Delete => {
                if let Some(names) = self.old_secrets_where(|name| needs_undo(step.secret(name))) {
                    return Some(Action::Undelete(names));
                }
                let copied =
                    self.changes_where(|change| needs_undo(step.newer_value_copy(&change.new)));
                if let Some(changes) = copied {
                    return Some(Action::UndoNewerValueCopy(changes));
                }
                if let Some(names) = self.old_secrets_where(|name| needs_undo(step.retained(name)))
                {
                    return Some(Action::UndoRetain(names));
                }
                self.credential_to_undo(step, filter).map(Action::RestoreCredential)
            }
        }
    }

    /// Returns the work that remains once the step's own effects are undone.
    fn next_undo_follow_up(&self, step: Step) -> Option<Action> {
        match step {
            Step::Delete => self.next_trash_cleanup(step),
            Step::Update => self
                .revert_action(Effect::is_active)
                .or_else(|| self.awaiting_rollback_watch().map(Action::WatchRollback)),
            Step::Register => self.unused_rebase().map(Action::DiscardRebase),
            Step::Create | Step::Watch => None,
        }
    }

    /// Returns the undo of the last hook at `point` whose effect matches.
    pub(super) fn next_hook_undo(&self, point: HookPoint, filter: EffectFilter) -> Option<Action> {
        let mut hooks = self.header.plan.hooks_at(point);
        hooks.rfind(|hook| self.effect_matches((*hook).into(), filter)).map(Action::UndoHook)
    }

    /// Returns the next action that restores values which were overwritten in place.
    ///
    /// The values are restored before any service is reverted. Step 5's hooks and rotators may have
    /// revoked those values, so they are undone first.
    pub(super) fn next_restore_action(&self) -> Option<Action> {
        let changes = self.overwritten_secrets()?;
        if let Some(undo) = self.next_hook_undo(HookPoint::AfterDelete, Effect::is_active) {
            return Some(undo);
        }
        if let Some(rotator) = self.credential_to_undo(Step::Delete, Effect::is_active) {
            return Some(Action::RestoreCredential(rotator));
        }
        let hook_undo = self.next_hook_undo(HookPoint::BeforeDelete, Effect::is_active);
        Some(hook_undo.unwrap_or(Action::Restore(changes)))
    }

    /// Returns the action that deletes the trash copies of `step`, if it has any.
    pub(super) fn next_trash_cleanup(&self, step: Step) -> Option<Action> {
        let has_trash = self.effects().any(|(id, effect)| {
            id.step == step && matches!(id.resource, Resource::Trash(_)) && effect.is_active()
        });
        has_trash.then_some(Action::ClearTrash(step))
    }

    /// Returns the action that reverts the services and triggers whose effects match.
    ///
    /// After values are restored in place, a service that was never updated is redeployed too,
    /// because it may have started a task with the new value.
    fn revert_action(&self, filter: EffectFilter) -> Option<Action> {
        let values_are_restored = self.overwritten_secrets().is_none();
        let needs_revert = |target: &&TargetService| {
            self.effect_matches(Step::Update.service(&target.service), filter)
                || (values_are_restored && self.may_have_read_new_value(&target.service))
        };
        let services: Vec<_> = self.targets().iter().rev().filter(needs_revert).cloned().collect();
        let mut triggers = self.header.scope.triggers.clone();
        triggers.retain(|trigger| self.effect_matches(Step::Update.trigger(&trigger.id), filter));
        if services.is_empty() && triggers.is_empty() {
            return None;
        }
        Some(Action::Revert { services, triggers })
    }

    /// Returns the services that were reverted and have not been found healthy since, or `None`
    /// if there are none.
    pub fn awaiting_rollback_watch(&self) -> Option<Vec<TargetService>> {
        collect_non_empty(self.targets().iter().filter(|target| self.needs_rollback_watch(target)))
    }

    fn needs_rollback_watch(&self, target: &TargetService) -> bool {
        let watch = self.effect(&Step::Watch.on(Resource::RollbackWatch(target.service.clone())));
        let is_reverted = self.active_effect(&Step::Update.service(&target.service)).is_none();
        is_reverted
            && self.rollback_deployment(&target.service).is_some()
            && !watch.is_some_and(Effect::is_done)
    }

    /// Returns a revision that was copied for a rebase, but whose copy no service was reverted
    /// to, because someone deployed again in the meantime.
    fn unused_rebase(&self) -> Option<RevisionArn> {
        let is_used = |source: &RevisionArn| {
            let copy = self.copy_of(Step::Update, source);
            self.targets()
                .iter()
                .filter_map(|target| self.rollback_deployment(&target.service))
                .any(|deployment| Some(&deployment.revision) == copy)
        };
        self.rebased_revisions().find(|source| !is_used(source)).cloned()
    }

    fn effect_matches(&self, id: EffectId, filter: EffectFilter) -> bool {
        self.effect(&id).is_some_and(filter)
    }
}
