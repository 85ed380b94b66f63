//! A rotation's overall state and the progress of each step, derived from its effects.

use super::{EffectId, EffectPhase, Goal, Resource, Rotation, Step, StopReason};
use crate::domain::ErrorKind;
use crate::domain::verdict::{Failure, Verdict};

/// The overall state of a rotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is performing steps.
    Running,
    /// It is undoing steps.
    RollingBack,
    /// It is stopped without a failure, and can be resumed.
    Paused,
    /// A step failed.
    Failed,
    /// Steps 1 to 4 are complete, and step 5 is not approved yet or is blocked.
    AwaitingDeletion,
    /// All five steps are complete.
    Done,
    /// Every step has been undone.
    RolledBack,
    /// A rollback stopped before it was complete.
    RollbackFailed,
    /// It was abandoned or exported.
    Closed,
}

impl State {
    /// Returns the state's name as it appears in JSON and in lists.
    pub fn as_str(self) -> &'static str {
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

    /// Returns whether the rotation has ended and needs nothing more from an operator.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::RolledBack | Self::Closed)
    }

    /// Returns whether the rotation is performing or undoing steps.
    pub fn is_in_progress(self) -> bool {
        matches!(self, Self::Running | Self::RollingBack)
    }

    /// Returns whether another rotation of the same service has to wait for this one.
    pub fn locks_service(self) -> bool {
        !self.is_finished() && self != Self::AwaitingDeletion
    }
}

/// The progress of one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepProgress {
    /// How many of the step's resources are done.
    pub done: usize,
    /// How many resources the step acts on.
    pub total: usize,
    /// Whether the step is complete.
    pub complete: bool,
    /// Whether some of the step is applied, so that there is something to undo.
    pub has_changes: bool,
    /// Whether the step was applied and has since been undone.
    pub undone: bool,
}

impl Rotation {
    /// Returns the overall state according to the journal.
    pub fn state(&self) -> State {
        if self.is_closed() {
            return State::Closed;
        }
        let is_rollback = self.has_rollback_goal();
        match self.stop_reason() {
            Some(StopReason::Failed(_) | StopReason::Blocked(_)) if is_rollback => {
                State::RollbackFailed
            }
            Some(StopReason::Blocked(_)) if self.step() == Step::Delete => State::AwaitingDeletion,
            Some(StopReason::Failed(_) | StopReason::Blocked(_)) => State::Failed,
            Some(StopReason::Interrupted | StopReason::Paused(_)) => State::Paused,
            None if self.pending_action().is_none() => self.state_at_goal(),
            None if is_rollback => State::RollingBack,
            None => State::Running,
        }
    }

    /// Returns the state of a rotation that has reached its goal, or has no goal yet.
    fn state_at_goal(&self) -> State {
        match self.goal() {
            Some(Goal::Forward { through: Step::Delete, .. }) => State::Done,
            Some(Goal::Rollback { to: Step::Create, .. }) => State::RolledBack,
            Some(Goal::Forward { .. } | Goal::Rollback { .. }) | None => {
                if self.next_forward_step() == Step::Delete {
                    State::AwaitingDeletion
                } else {
                    State::Paused
                }
            }
        }
    }

    /// Returns the current step: the one that is in progress, that stopped, or that comes next.
    pub fn step(&self) -> Step {
        if !self.has_rollback_goal() {
            if self.verdicts().any(Verdict::has_failed) {
                return Step::Watch;
            }
            if let Some((step, _)) = &self.failure {
                return *step;
            }
        }
        match self.pending_action() {
            Some(action) => action.step(),
            None => self.next_forward_step(),
        }
    }

    /// Returns the first step that has work left, or the last step if none has.
    pub fn next_forward_step(&self) -> Step {
        let has_work_left = |step: &Step| self.next_forward_action(*step).is_some();
        Step::ALL.into_iter().find(has_work_left).unwrap_or(Step::Delete)
    }

    /// Returns the step that a rollback would undo first, if there is anything to undo.
    pub fn next_step_to_undo(&self) -> Option<Step> {
        Step::ALL.into_iter().rev().find(|step| self.next_undo_action(*step).is_some())
    }

    /// Returns the progress of `step`.
    pub fn progress(&self, step: Step) -> StepProgress {
        let counted_effects = || {
            self.effects()
                .filter(|(id, _)| id.step == step && self.counts_as_progress(id))
                .map(|(_, effect)| effect)
        };
        let scope = &self.header.scope;
        let total = match step {
            Step::Create => scope.changes.len(),
            Step::Register => scope.source_revisions().len(),
            Step::Update => scope.targets.len() + scope.triggers.len(),
            Step::Watch => scope.targets.len(),
            Step::Delete => scope.to_clean_up.len(),
        };
        let done = counted_effects().filter(|effect| effect.phase == EffectPhase::Done).count();
        // A step with no resources is complete only once the rotation has passed it.
        let complete = done == total
            && (total > 0 || self.next_forward_step() > step || self.state() == State::Done);
        let has_changes = self.next_undo_action(step).is_some();
        let undone = !has_changes && counted_effects().any(|effect| effect.undo_outcome.is_some());
        StepProgress { done, total, complete, has_changes, undone }
    }

    /// Returns whether an effect is one of the resources that its step's progress counts.
    fn counts_as_progress(&self, id: &EffectId) -> bool {
        match &id.resource {
            Resource::Secret(_) | Resource::Service(_) | Resource::Trigger(_) => true,
            Resource::Revision(_) => id.step == Step::Register,
            Resource::Retained(name) => {
                self.cleanup().retains(name) && self.active_effect(&id.step.secret(name)).is_none()
            }
            Resource::Trash(_)
            | Resource::Purge(_)
            | Resource::NewerValueCopy(_)
            | Resource::Hook(_)
            | Resource::Credential(_)
            | Resource::KeyDeletion(_)
            | Resource::RollbackWatch(_)
            | Resource::FinalCheck => false,
        }
    }

    /// Returns whether someone else deployed during the watch, perhaps to revert our change.
    pub fn someone_else_deployed(&self) -> bool {
        self.verdicts().any(|verdict| {
            matches!(verdict, Verdict::Failed { failure: Failure::ExternalDeployment, .. })
        })
    }

    fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.targets().iter().filter_map(|target| self.verdict(&target.service))
    }

    /// Returns whether the rotation has failed and may be rolled back without asking anyone.
    ///
    /// An operator must decide if:
    /// - step 5 has started;
    /// - someone else deployed, because a rollback would overwrite their deployment;
    /// - the rotation is an emergency, because the old value may have leaked;
    /// - readers were added later, because the first services may have relied on the new value for
    ///   days;
    /// - a hook that has no undo command has run;
    /// - the failure is a refusal, as when the new tasks are healthy but the old ones do not stop.
    pub fn may_roll_back_automatically(&self) -> bool {
        let is_deleting = matches!(self.goal(), Some(Goal::Forward { through: Step::Delete, .. }))
            && self.next_forward_step() == Step::Delete;
        self.state() == State::Failed
            && self.failure().is_some_and(|problem| {
                !matches!(problem.kind, ErrorKind::ExternalDeployment | ErrorKind::Refused)
            })
            && !self.header.plan.emergency
            && !is_deleting
            && !self.has_added_readers()
            && self.irreversible_hooks(Step::Create).next().is_none()
            && !self.progress(Step::Delete).has_changes
    }
}
