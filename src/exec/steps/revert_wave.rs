//! The undo of step 3 for several services and triggers. Each is handled by itself, so that one
//! which cannot be rolled back does not keep the others on a failing revision.

use super::Reversible;
use super::repoint::RepointTrigger;
use super::update::UpdateService;
use super::watch::watch_rollback;
use crate::domain::{ErrorKind, Problem, Remedy, TargetService, TargetTrigger};
use crate::exec::{Question, StepContext, StepError, StepResult};

/// Rolls back every service and trigger that can be rolled back. If some cannot, the others are
/// watched before the error is returned.
pub async fn roll_back_all(
    cx: &mut StepContext,
    services: &[TargetService],
    triggers: &[TargetTrigger],
) -> StepResult {
    let mut blockers = Vec::new();
    for trigger in triggers {
        blockers.extend(blocker_in(RepointTrigger(trigger).undo(cx).await)?);
    }
    for target in services {
        blockers.extend(blocker_in(UpdateService(target).undo(cx).await)?);
    }
    let Some(problem) = blockers.into_iter().reduce(combine) else { return Ok(()) };
    if cx.rotation.has_rollback_goal()
        && let Some(rolling_back) = cx.rotation.awaiting_rollback_watch()
    {
        watch_rollback(cx, &rolling_back).await?;
    }
    if cx.rotation.stop_reason().is_some() {
        cx.notice(problem.summary_and_cause());
        return Ok(());
    }
    Err(if problem.offers(Remedy::Rebase) {
        StepError::needs_consent(Question::Rebase, problem)
    } else {
        problem.into()
    })
}

/// Returns the problem in `result` if it concerns only one service or trigger. Any other error ends
/// the whole action.
fn blocker_in(result: StepResult) -> StepResult<Option<Problem>> {
    match result {
        Ok(()) => Ok(None),
        Err(StepError::Problem(problem))
            if matches!(
                problem.kind,
                ErrorKind::Refused | ErrorKind::ExternalDeployment | ErrorKind::Error
            ) =>
        {
            Ok(Some(problem))
        }
        Err(error) => Err(error),
    }
}

/// Merges two problems into one that has the summary of the first.
fn combine(mut first: Problem, other: Problem) -> Problem {
    let causes: Vec<_> = first.cause.into_iter().chain([other.summary_and_cause()]).collect();
    first.cause = Some(causes.join("\n"));
    first.next = first.next.or(other.next);
    first.offering_all(other.remedies)
}
