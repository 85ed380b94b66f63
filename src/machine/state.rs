//! A rotation's state and progress, derived from its effects.

use super::{Goal, Resource, Rotation, Step, StopReason};
use crate::domain::ErrorKind;
use crate::domain::verdict::{Failure, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    RollingBack,
    Paused,
    Failed,
    AwaitingDeletion,
    Done,
    RolledBack,
    RollbackFailed,
    Closed,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::RollingBack => "rolling-back",
            Self::Paused => "paused",
            Self::Failed => "failed",
            Self::AwaitingDeletion => "awaiting-deletion",
            Self::Done => "done",
            Self::RolledBack => "rolled-back",
            Self::RollbackFailed => "rollback-failed",
            Self::Closed => "closed",
        }
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::RolledBack | Self::Closed)
    }

    pub fn is_moving(self) -> bool {
        matches!(self, Self::Running | Self::RollingBack)
    }

    /// Whether another rotation of the same service has to wait.
    pub fn holds_service(self) -> bool {
        !self.is_finished() && self != Self::AwaitingDeletion
    }
}

/// How far one step has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepProgress {
    pub done: usize,
    pub total: usize,
    pub complete: bool,
    /// Some of it is in place, so there is something to undo.
    pub touched: bool,
    /// It was in place once, and no longer is.
    pub undone: bool,
}

impl Rotation {
    pub fn state(&self) -> State {
        let back = self.is_going_back();
        match self.stop() {
            _ if self.is_closed() => State::Closed,
            Some(StopReason::Failed(_) | StopReason::Held(_)) if back => State::RollbackFailed,
            Some(StopReason::Failed(_)) => State::Failed,
            Some(StopReason::Held(_)) if self.step() == Step::Delete => State::AwaitingDeletion,
            Some(StopReason::Held(_)) => State::Failed,
            Some(StopReason::Interrupted | StopReason::Paused(_)) => State::Paused,
            None if self.outstanding().is_some() && back => State::RollingBack,
            None if self.outstanding().is_some() => State::Running,
            None => match self.goal() {
                Some(Goal::Forward { through: Step::Delete, .. }) => State::Done,
                Some(Goal::Back { to: Step::Create, .. }) => State::RolledBack,
                _ if self.upcoming() == Step::Delete => State::AwaitingDeletion,
                _ => State::Paused,
            },
        }
    }

    /// The step that is under way, that stopped, or that comes next.
    pub fn step(&self) -> Step {
        let watch_failed = self.targets().iter().any(|target| {
            self.verdict(&target.service).is_some_and(|verdict| verdict.has_failed())
        });
        match self.outstanding() {
            _ if watch_failed && !self.is_going_back() => Step::Watch,
            _ if let Some((step, _)) = self.failure.as_ref().filter(|_| !self.is_going_back()) => {
                *step
            }
            Some(action) => action.step(),
            None => self.upcoming(),
        }
    }

    /// The first step that going forward would work on.
    pub fn upcoming(&self) -> Step {
        Step::ALL.into_iter().find(|step| self.to_finish(*step).is_some()).unwrap_or(Step::Delete)
    }

    /// The first step that going back would work on.
    pub fn undoable(&self) -> Option<Step> {
        Step::ALL.into_iter().rev().find(|step| self.to_undo(*step).is_some())
    }

    pub fn progress(&self, step: Step) -> StepProgress {
        let own = || {
            self.effects().filter(|(slot, _)| match &slot.resource {
                _ if slot.step != step => false,
                Resource::Trash(_)
                | Resource::Purge(_)
                | Resource::Carry(_)
                | Resource::Hook(_)
                | Resource::Return(_) => false,
                Resource::Retained(name) => {
                    self.cleanup().retains(name) && self.live(&step.secret(name)).is_none()
                }
                Resource::Revision(_) => step == Step::Register,
                Resource::Secret(_) | Resource::Service(_) | Resource::Trigger(_) => true,
            })
        };
        let scope = &self.header.scope;
        let total = match step {
            Step::Create => scope.changes.len(),
            Step::Register => scope.sources().len(),
            Step::Update => scope.targets.len() + scope.triggers.len(),
            Step::Watch => scope.targets.len(),
            Step::Delete => scope.retire.len(),
        };
        let done = own().filter(|(_, effect)| effect.phase == super::EffectPhase::Done).count();
        let touched = self.to_undo(step).is_some();
        StepProgress {
            done,
            total,
            complete: done == total
                && (total > 0 || self.upcoming() > step || self.state() == State::Done),
            touched,
            undone: !touched && own().any(|(_, effect)| effect.undo_outcome.is_some()),
        }
    }

    /// Someone else deployed during the watch, perhaps to take our change back.
    pub fn was_overtaken(&self) -> bool {
        let mut verdicts = self.targets().iter().filter_map(|it| self.verdict(&it.service));
        verdicts.any(|it| matches!(it, Verdict::Failed { failure: Failure::Overtaken, .. }))
    }

    /// Whether a failure may be answered by a rollback that nobody looked at first. It may not
    /// once step 5 has begun, over someone else's deployment, back to a leaked value, past a hook
    /// that has no undo, or when the new tasks are healthy and only the old ones linger.
    pub fn may_roll_back_unasked(&self) -> bool {
        let deleting = matches!(self.goal(), Some(Goal::Forward { through: Step::Delete, .. }))
            && self.upcoming() == Step::Delete;
        self.state() == State::Failed
            && self.failure().is_some_and(|problem| {
                !matches!(problem.kind, ErrorKind::Overtaken | ErrorKind::Refused)
            })
            && !self.header.plan.emergency
            && !deleting
            && self.irreversible_hooks(Step::Create).next().is_none()
            && !self.progress(Step::Delete).touched
    }
}
