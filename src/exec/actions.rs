//! What an operator can do next with a rotation. Every front end offers exactly these.

use super::LiveState;
use crate::domain::{ErrorKind, Remedy};
use crate::machine::{Goal, Rotation, State, Step, StopReason};

/// Something that an operator can do with a rotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextAction {
    /// Watch the process that is running it.
    Follow,
    /// Resume the rotation in the direction that it was going.
    Resume,
    /// Resume, and tell CodeDeploy to continue wherever it is waiting.
    Continue,
    /// Go forward, although it is rolling back, rolled back or abandoned.
    Forward,
    /// Watch someone else's deployment in place of ours.
    Adopt,
    /// Review the readers of the old secrets, and then decide about step 5.
    ReviewDeletion,
    /// Run step 5, which deletes the old secrets.
    Delete,
    /// Move the readers that block step 5 to the new secrets too.
    IncludeReaders,
    /// Finish the rotation, but keep the old secrets.
    Retain,
    /// Delete the old secrets that step 5 kept.
    DeleteRetained,
    /// Undo the rotation.
    RollBack,
    /// Roll back by putting the old references on the revision that someone else deployed.
    Rebase,
    /// Close the rotation as it is.
    Abandon,
    /// Empty the rotation's trash permanently.
    Purge,
    /// Show the audit trail.
    Report,
    /// Write the files that let Terraform or Pulumi adopt the result.
    HandOff,
    /// Import the exported journal into a state store.
    Import,
    /// Write the export file again.
    Export,
}

impl NextAction {
    /// Returns the action's stable name, as used in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Follow => "follow",
            Self::Resume => "resume",
            Self::Continue => "continue",
            Self::Forward => "forward",
            Self::Adopt => "adopt",
            Self::ReviewDeletion => "review-deletion",
            Self::Delete => "delete",
            Self::IncludeReaders => "include-readers",
            Self::Retain => "retain",
            Self::DeleteRetained => "delete-retained",
            Self::RollBack => "rollback",
            Self::Rebase => "rebase",
            Self::Abandon => "abandon",
            Self::Purge => "purge",
            Self::Report => "report",
            Self::HandOff => "handoff",
            Self::Import => "import",
            Self::Export => "export",
        }
    }
}

/// Returns the actions that would be accepted, the most likely first.
///
/// `state` is the rotation's, or `Paused` if it says "running" and nobody is running it. Without
/// `live`, only the journal is known, and AWS may still refuse one.
pub fn available_actions(
    rotation: &Rotation,
    state: State,
    live: Option<&LiveState>,
) -> Vec<NextAction> {
    let mut actions = candidates(rotation, state);
    if state.is_finished() && !rotation.is_exported() && rotation.has_something_to_purge() {
        actions.push(NextAction::Purge);
    }
    let is_settled = matches!(state, State::AwaitingDeletion | State::Done | State::RolledBack);
    if is_settled && rotation.header.plan.managed_resources.is_some() {
        actions.retain(|action| *action != NextAction::Report);
        if rotation.is_verified() || rotation.is_reverted() {
            actions.insert(0, NextAction::HandOff);
        }
    }
    actions.retain(|action| match live {
        Some(live) => live_state_allows(rotation, live, *action),
        None => journal_allows(rotation, *action),
    });
    actions
}

/// Returns the actions that make sense in `state`, before any are ruled out.
fn candidates(rotation: &Rotation, state: State) -> Vec<NextAction> {
    use NextAction::*;
    let has_retained = rotation
        .remaining_old_secrets()
        .any(|old| rotation.active_effect(&Step::Delete.retained(old)).is_some());
    let is_deleting = matches!(rotation.goal(), Some(Goal::Forward { through: Step::Delete, .. }));
    let is_blocked = matches!(rotation.stop_reason(), Some(StopReason::Blocked(_)));
    match state {
        State::Running | State::RollingBack => vec![Follow],
        State::Done if has_retained => vec![DeleteRetained, RollBack, Rebase],
        State::Done => vec![Report, RollBack, Rebase],
        State::RolledBack => vec![Forward],
        State::Closed if rotation.is_exported() => vec![Import, Export],
        State::Closed => vec![Forward, RollBack, Rebase],
        State::AwaitingDeletion | State::Paused | State::Failed | State::RollbackFailed
            if rotation.has_unfinished_rollback() =>
        {
            vec![Resume, Rebase, Forward, Adopt, Abandon]
        }
        State::AwaitingDeletion if offers(rotation, Remedy::IncludeReaders) => {
            vec![ReviewDeletion, IncludeReaders, Retain, RollBack, Rebase, Abandon]
        }
        State::AwaitingDeletion if is_blocked => {
            vec![ReviewDeletion, Retain, RollBack, Rebase, Abandon]
        }
        State::AwaitingDeletion => vec![ReviewDeletion, Delete, Retain, RollBack, Rebase, Abandon],
        State::Paused if rotation.code_deploy_may_be_waiting() => {
            vec![Adopt, Resume, Continue, RollBack, Rebase, Abandon]
        }
        State::Paused if is_deleting => vec![Adopt, Resume, Delete, RollBack, Rebase, Abandon],
        State::Failed if rotation.step() == Step::Watch => {
            vec![Adopt, RollBack, Rebase, Resume, Abandon]
        }
        State::Paused | State::Failed | State::RollbackFailed => {
            vec![Adopt, Resume, RollBack, Rebase, Abandon]
        }
    }
}

/// Whether the executor would accept `action`, judging by what AWS shows now.
fn live_state_allows(rotation: &Rotation, live: &LiveState, action: NextAction) -> bool {
    use NextAction::*;
    // After someone else's deployment, `resume` waits for the operator to adopt it or roll back.
    let awaits_choice = rotation.state() == State::Failed && rotation.someone_else_deployed();
    let can_go_forward = live.can_go_forward && !awaits_choice;
    let is_possible = match action {
        // These change no service, so it does not matter whether the services are free.
        Follow | Abandon | Purge | Report | HandOff | Import | Export => return true,
        Resume if rotation.has_unfinished_rollback() => {
            live.can_roll_back || live.can_resume_rollback
        }
        Resume | Continue | Forward | ReviewDeletion | Delete | Retain | DeleteRetained => {
            can_go_forward
        }
        IncludeReaders => can_go_forward && live.can_include_readers,
        Adopt => live.can_adopt,
        RollBack => live.can_roll_back,
        Rebase => live.can_rebase,
    };
    live.services_are_free && is_possible
}

/// Whether the executor would accept `action`, judging by the journal alone.
fn journal_allows(rotation: &Rotation, action: NextAction) -> bool {
    use NextAction::*;
    let problem = rotation.stop_reason().and_then(StopReason::problem);
    let offers = |remedy| offers(rotation, remedy);
    let someone_else_deployed =
        problem.is_some_and(|problem| problem.kind == ErrorKind::ExternalDeployment);
    match action {
        Follow | Abandon | Purge | Report | HandOff | Import | Export | DeleteRetained => true,
        Resume if rotation.has_unfinished_rollback() => !offers(Remedy::Rebase),
        Forward
            if rotation.next_step_to_undo().is_none()
                && rotation.rebased_revisions().next().is_some() =>
        {
            false
        }
        Resume | Continue | Forward | ReviewDeletion | Delete | IncludeReaders | Retain => {
            !someone_else_deployed
        }
        Adopt => offers(Remedy::Adopt),
        RollBack => {
            let is_stuck = offers(Remedy::Rebase) && rotation.targets().len() == 1;
            !is_stuck && !rotation.has_lost_a_value()
        }
        Rebase => offers(Remedy::Rebase),
    }
}

/// Whether the problem that stopped `rotation` offers `remedy`.
fn offers(rotation: &Rotation, remedy: Remedy) -> bool {
    let problem = rotation.stop_reason().and_then(StopReason::problem);
    problem.is_some_and(|problem| problem.offers(remedy))
}
