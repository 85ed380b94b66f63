//! Compares the goal with the effects, and names the next action.

use super::{Action, Effect, EffectPhase, Goal, Resource, Rotation, Slot, Step, StopReason};
use crate::domain::{
    HookId, HookPoint, RevisionArn, SecretChange, SecretName, ServiceRef, TargetService,
    TargetTrigger, ValueOrigin,
};

type Select = fn(&Effect) -> bool;

impl Rotation {
    /// `None` when it is closed, at its goal, or stopped with nothing left to do about that.
    pub fn next_action(&self) -> Option<Action> {
        match self.stop() {
            _ if self.is_closed() => None,
            None => self.outstanding(),
            // A bad value that was written in place stays live even while nothing moves.
            Some(StopReason::Failed(_)) => (self
                .restoring()
                .filter(|_| self.may_roll_back_unasked() && !self.may_have_switched()))
            .or_else(|| {
                self.header
                    .plan
                    .hooks_at(HookPoint::OnFailure)
                    .nth(self.reactions)
                    .map(Action::RunHook)
            }),
            Some(_) => None,
        }
    }

    /// What lies between here and the goal, whether or not the rotation is stopped.
    pub fn outstanding(&self) -> Option<Action> {
        let steps = Step::ALL.into_iter();
        match self.goal()? {
            Goal::Forward { through, .. } => {
                let is_last = through == Step::Delete && self.needs_final_check;
                let mut steps = steps.filter(|step| *step <= through);
                steps.find_map(|step| self.to_finish(step)).or(is_last.then_some(Action::Finish))
            }
            Goal::Back { to, .. } => {
                (self.restoring().filter(|_| to == Step::Create)).or_else(|| {
                    steps.rev().filter(|step| *step >= to).find_map(|step| self.to_undo(step))
                })
            }
        }
    }

    /// An undo that was cut off is settled before its step is done again.
    pub(super) fn to_finish(&self, step: Step) -> Option<Action> {
        let [before, after] = step.moments();
        let cut_off: Select = |effect| effect.phase == EffectPhase::Undoing;
        (self.unhooking(after, cut_off).or_else(|| self.undoing(step, cut_off)))
            .or_else(|| self.unhooking(before, cut_off))
            .or_else(|| self.hooking(before).filter(|_| !self.skips_hooks_at(before)))
            .or_else(|| self.revoking_early().filter(|_| step == Step::Delete))
            .or_else(|| self.doing(step))
            .or_else(|| self.hooking(after).filter(|_| self.may_conclude(step)))
            .or_else(|| self.repointing().filter(|_| step == Step::Update))
    }

    pub(super) fn to_undo(&self, step: Step) -> Option<Action> {
        let ([before, after], live) = (step.moments(), Effect::is_live);
        (self.unhooking(after, live).or_else(|| self.undoing(step, live)))
            .or_else(|| match step {
                Step::Delete => self.clearing(step),
                Step::Update => {
                    self.pointing_back(live).or_else(|| self.returning().map(Action::WatchReturn))
                }
                Step::Register => self.unused_rebase().map(Action::DiscardRebase),
                Step::Create | Step::Watch => None,
            })
            .or_else(|| self.unhooking(before, live))
            .or_else(|| self.unhooking(HookPoint::OnFailure, live).filter(|_| step == Step::Create))
    }

    /// The services that roll now. A later wave waits until every one before it is healthy.
    pub fn wave(&self) -> Option<usize> {
        let is_through = |target: &&TargetService| {
            [Step::Update, Step::Watch]
                .iter()
                .all(|step| !self.lacks(step.service(&target.service)))
        };
        self.targets().iter().find(|target| !is_through(target)).map(|target| target.wave)
    }

    fn lacks(&self, slot: Slot) -> bool {
        !self.effect(&slot).is_some_and(Effect::is_done)
    }

    fn doing(&self, step: Step) -> Option<Action> {
        let rolling = || {
            let wave = self.wave();
            self.targets()
                .iter()
                .filter(move |it| Some(it.wave) == wave && self.lacks(step.service(&it.service)))
        };
        match step {
            Step::Create => (self.find_changes(|change| self.lacks(step.secret(&change.new))))
                .map(if self.header.plan.in_place { Action::Overwrite } else { Action::Create })
                .or_else(|| self.clearing(step)),
            Step::Register => {
                self.find_source(|it| self.lacks(step.revision(it))).map(Action::Register)
            }
            Step::Update => some(rolling()).map(Action::Update),
            Step::Watch => some(rolling()).map(Action::Watch),
            // Retaining comes first, since a deletion may be held for days.
            Step::Delete => (self.find_retired(|name| self.is_to_retain(name)).map(Action::Retain))
                .or_else(|| self.find_retired(|name| self.is_to_delete(name)).map(Action::Delete)),
        }
    }

    fn may_conclude(&self, step: Step) -> bool {
        match step {
            Step::Update => self.targets().iter().all(|it| !self.lacks(step.service(&it.service))),
            // Its hooks may revoke what a reader still uses.
            Step::Delete => self.spared().next().is_none(),
            _ => true,
        }
    }

    /// Nothing watches a rule or a schedule, so they move only once every service is healthy.
    fn repointing(&self) -> Option<Action> {
        let pinned = self.find_trigger(|it| self.lacks(Step::Update.trigger(&it.id)));
        pinned.filter(|_| self.wave().is_none()).map(Action::Repoint)
    }

    fn undoing(&self, step: Step, select: Select) -> Option<Action> {
        let wanted = |slot: Slot| self.effect(&slot).is_some_and(select);
        let target =
            || self.targets().iter().rfind(|it| wanted(step.service(&it.service))).cloned();
        match step {
            Step::Create => (self.find_changes(|it| wanted(step.secret(&it.new))))
                .map(if self.header.plan.in_place { Action::Restore } else { Action::Remove }),
            Step::Register => {
                self.find_source(|it| wanted(step.revision(it))).map(Action::Deregister)
            }
            Step::Update => {
                let is_wanted = target().is_some()
                    || self.find_trigger(|it| wanted(step.trigger(&it.id))).is_some();
                self.pointing_back(select).filter(|_| is_wanted)
            }
            Step::Watch => target().map(Action::DropVerdict),
            Step::Delete => (self.find_retired(|it| wanted(step.secret(it))).map(Action::Undelete))
                .or_else(|| {
                    self.find_changes(|it| wanted(step.carry(&it.new))).map(Action::Uncarry)
                })
                .or_else(|| self.find_retired(|it| wanted(step.retained(it))).map(Action::Release)),
        }
    }

    /// The values that are in place instead of the earlier ones, if there are any.
    pub fn overwritten(&self) -> Option<Vec<SecretChange>> {
        self.find_changes(|it| {
            it.is_in_place() && self.live(&Step::Create.secret(&it.new)).is_some()
        })
    }

    /// In place, the values go back before any service does. What step 5's hooks revoked comes first.
    fn restoring(&self) -> Option<Action> {
        let values = self.overwritten()?;
        let mut revoking = Step::Delete.moments().into_iter().rev();
        revoking
            .find_map(|moment| self.unhooking(moment, Effect::is_live))
            .or(Some(Action::Restore(values)))
    }

    /// Whether `service` may have read a value that was written in place, and has not gone back since.
    pub fn is_exposed(&self, service: &ServiceRef) -> bool {
        self.exposed.contains(service)
    }

    /// In place, a service that was never updated goes back too: it may have started a task with
    /// the value that is gone.
    fn pointing_back(&self, select: Select) -> Option<Action> {
        let wanted = |slot: Slot| self.effect(&slot).is_some_and(select);
        let is_restored = self.overwritten().is_none();
        let is_exposed = |it: &TargetService| is_restored && self.is_exposed(&it.service);
        let targets = self.targets().iter().rev();
        let services =
            targets.filter(|it| wanted(Step::Update.service(&it.service)) || is_exposed(it));
        let triggers = self.header.scope.triggers.iter();
        let triggers = triggers.filter(|it| wanted(Step::Update.trigger(&it.id)));
        let services: Vec<_> = services.cloned().collect();
        let triggers: Vec<_> = triggers.cloned().collect();
        (services.len() + triggers.len() > 0).then_some(Action::PointBack { services, triggers })
    }

    /// The services that were pointed back, and have not been seen to be healthy since.
    pub fn returning(&self) -> Option<Vec<TargetService>> {
        some(self.targets().iter().filter(|target| self.awaits_return_watch(target)))
    }

    /// A revision whose copy was made for a rebase, and then overtaken by another deployment.
    fn unused_rebase(&self) -> Option<RevisionArn> {
        let returns = || self.targets().iter().filter_map(|it| self.return_launch(&it.service));
        let is_used =
            |source| returns().any(|it| Some(&it.revision) == self.copy_of(Step::Update, source));
        self.rebased().find(|source| !is_used(source)).cloned()
    }

    /// `before_delete` may revoke a value. It is left out if everything is retained for a reader.
    pub fn skips_hooks_at(&self, moment: HookPoint) -> bool {
        let retire = &self.header.scope.retire;
        let is_read = |name| {
            self.evidence().and_then(|it| it.of(name)).is_some_and(|it| !it.readers.is_empty())
        };
        moment == HookPoint::BeforeDelete
            && retire.iter().all(|name| self.cleanup().retains(name))
            && retire.iter().any(is_read)
    }

    /// If a deletion keeps no copy of an old value, the `after_delete` hooks that need the value
    /// run just before it. A process that is killed in between could never give it to them.
    fn revoking_early(&self) -> Option<Action> {
        let plan = &self.header.plan;
        let scope = &self.header.scope;
        let keeps_copies = self.cleanup().trash.is_some() && !plan.emergency;
        let deletes_all = scope
            .olds()
            .into_iter()
            .all(|old| scope.retire.contains(old) && !self.cleanup().retains(old));
        let is_renamed = |old| scope.successors(old).any(|it| it.origin == ValueOrigin::Copy);
        if keeps_copies || !deletes_all || self.undeleted().all(is_renamed) {
            return None;
        }
        let hooks = || plan.hooks_at(HookPoint::AfterDelete);
        let last = hooks().rfind(|id| plan.hook(*id).is_some_and(|it| it.values))?;
        hooks().find(|id| *id <= last && self.lacks((*id).into())).map(Action::RunHook)
    }

    fn hooking(&self, moment: HookPoint) -> Option<Action> {
        self.header.plan.hooks_at(moment).find(|id| self.lacks((*id).into())).map(Action::RunHook)
    }

    fn unhooking(&self, moment: HookPoint, select: Select) -> Option<Action> {
        let wanted = |id: &HookId| self.effect(&(*id).into()).is_some_and(select);
        self.header.plan.hooks_at(moment).rfind(wanted).map(Action::UndoHook)
    }

    fn is_to_retain(&self, name: &SecretName) -> bool {
        match self.live(&Step::Delete.retained(name)) {
            Some(tagging) => !tagging.is_done(),
            None => self.cleanup().retains(name) && self.live(&Step::Delete.secret(name)).is_none(),
        }
    }

    /// A write that was cut off has to be settled, even if the operator has changed their mind.
    fn is_to_delete(&self, name: &SecretName) -> bool {
        let mut carries = self.header.scope.successors(name).map(|it| Step::Delete.carry(&it.new));
        match self.live(&Step::Delete.secret(name)) {
            Some(deletion) => !deletion.is_done(),
            None if !self.cleanup().retains(name) => true,
            None => carries.any(|slot| self.live(&slot).is_some_and(Effect::is_unsettled)),
        }
    }

    fn clearing(&self, step: Step) -> Option<Action> {
        let in_trash =
            |slot: &Slot| slot.step == step && matches!(slot.resource, Resource::Trash(_));
        let any = self.effects().any(|(slot, effect)| in_trash(slot) && effect.is_live());
        any.then_some(Action::ClearTrash(step))
    }

    fn awaits_return_watch(&self, target: &TargetService) -> bool {
        let watch = self.effect(&Step::Watch.on(Resource::Return(target.service.clone())));
        let is_pointed_back = self.live(&Step::Update.service(&target.service)).is_none();
        is_pointed_back
            && self.return_launch(&target.service).is_some()
            && !watch.is_some_and(Effect::is_done)
    }

    fn find_changes(&self, wanted: impl Fn(&SecretChange) -> bool) -> Option<Vec<SecretChange>> {
        some(self.header.scope.changes.iter().filter(|change| wanted(change)))
    }

    fn find_retired(&self, wanted: impl Fn(&SecretName) -> bool) -> Option<Vec<SecretName>> {
        some(self.header.scope.retire.iter().filter(|name| wanted(name)))
    }

    fn find_source(&self, wanted: impl Fn(&RevisionArn) -> bool) -> Option<RevisionArn> {
        self.header.scope.sources().into_iter().find(|source| wanted(source)).cloned()
    }

    fn find_trigger(&self, wanted: impl Fn(&TargetTrigger) -> bool) -> Option<TargetTrigger> {
        self.header.scope.triggers.iter().find(|trigger| wanted(trigger)).cloned()
    }
}

fn some<'a, T: Clone + 'a>(items: impl Iterator<Item = &'a T>) -> Option<Vec<T>> {
    Some(items.cloned().collect::<Vec<_>>()).filter(|items| !items.is_empty())
}
