//! Runs the plan's hooks before and after the steps. They are journaled and guarded like any other
//! write.

use super::Reversible;
use super::delete_batch::wait_for_replaced_deployments;
use super::error::{HookError, MissingFromJournal};
use super::hook_input::{HookDirection, prepare_shell};
use crate::domain::{ErrorKind, Hook, HookId, HookPoint, Problem, Remedy};
use crate::exec::{Question, ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::input::CommandOutcome;
use crate::machine::{EffectId, EffectPhase, Event, Intent, Outcome, Step};

/// Runs one hook. Its undo runs the hook's `undo` command, if it has one.
pub struct RunHook(pub HookId);

impl Reversible for RunHook {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(id) = *self;
        let effect_id = EffectId::from(id);
        let hook = find_hook(cx, id)?;
        let was_interrupted =
            cx.phase(&effect_id) == Some(EffectPhase::Doing) && id.point != HookPoint::OnFailure;
        if was_interrupted && !may_rerun(cx, id, &hook, &hook.run)? {
            return cx.finish(&effect_id, Outcome::Unneeded).await;
        }

        let (shell, _context_file) = prepare_shell(cx, id, &hook, HookDirection::Run).await?;
        let key = cx.rotation.effect_key(&effect_id);
        let failure = |exit: &CommandOutcome| {
            let problem =
                describe_failure(exit, format!("a hook failed ({})", id.point), &hook.run)?;
            Some(problem.next(
                "Fix the cause and resume, which runs the hook again. To change the command \
                 itself, roll back and start a new rotation.",
            ))
        };
        let to_event = |exit: &CommandOutcome| {
            // An interrupted hook gets no outcome, so that resuming asks whether to run it again.
            if exit.interrupted {
                return None;
            }
            let outcome = failure(exit).map_or(Outcome::Ran, Outcome::Failed);
            Some(Event::EffectFinished { key, outcome })
        };
        let intent = WriteIntent::Apply(effect_id, Intent::Run);
        let exit = match cx.run_hook(id, intent, shell, &hook.run, to_event).await {
            Err(StepError::Blocked(_)) if cx.rotation.skips_hooks_at(id.point) => return Ok(()),
            Err(StepError::Blocked(blocked)) => {
                let summary = format!(
                    "the {} hook does not run, because it may revoke a value that is still needed",
                    id.point
                );
                let mut problem = Problem { summary, ..blocked.into_problem() };
                if cx.rotation.progress(Step::Delete).done == 0 {
                    problem = problem.offering(Remedy::RetainOld);
                }
                return Err(problem.into());
            }
            result => result?,
        };
        match failure(&exit) {
            // A failing `on_failure` hook must not hide the failure that it was run for.
            Some(problem) if id.point == HookPoint::OnFailure => {
                cx.notice(problem.summary_and_cause())
            }
            Some(problem) => return Err(problem.into()),
            None => {}
        }
        Ok(())
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(id) = *self;
        let effect_id = EffectId::from(id);
        let hook = find_hook(cx, id)?;
        let Some(undo) = hook.undo.as_ref().filter(|undo| !undo.is_empty()) else {
            let is_harmless = hook.undo.is_some() || id.point == HookPoint::OnFailure;
            let outcome = if is_harmless { Outcome::Unneeded } else { Outcome::LeftAlone };
            return cx.finish_undo(&effect_id, outcome).await;
        };
        let is_skipped = cx.rotation.consent().rerun_interrupted_hook == Some(false)
            && cx.rotation.active_effect(&effect_id).is_some_and(|effect| effect.undo_failed);
        if is_skipped
            || (cx.phase(&effect_id) == Some(EffectPhase::Undoing)
                && !may_rerun(cx, id, &hook, undo)?)
        {
            return cx.finish_undo(&effect_id, Outcome::Unneeded).await;
        }
        if id.point <= HookPoint::BeforeUpdate && cx.rotation.has_rollback_goal() {
            wait_for_replaced_deployments(cx).await?;
        }

        let (shell, _context_file) = prepare_shell(cx, id, &hook, HookDirection::Undo).await?;
        let key = cx.rotation.effect_key(&effect_id);
        let to_event = |exit: &CommandOutcome| match exit.result {
            Ok(()) => Some(Event::UndoFinished { key, outcome: Outcome::Ran }),
            Err(_) if exit.interrupted => None,
            Err(_) => Some(Event::NotApplied { key }),
        };
        let exit = match cx.run_hook(id, WriteIntent::Undo(effect_id), shell, undo, to_event).await
        {
            Err(StepError::Blocked(blocked)) => {
                let summary = format!(
                    "the {} hook is not undone, because that may revoke a value that is still in \
                     use",
                    id.point
                );
                return Err(Problem { summary, ..blocked.into_problem() }.into());
            }
            result => result?,
        };
        match describe_failure(&exit, format!("the undo of a hook failed ({})", id.point), undo) {
            Some(problem) => Err(problem
                .next("Fix the cause and resume, which runs the undo command again.")
                .offering(Remedy::SkipHookUndo)
                .into()),
            None => Ok(()),
        }
    }
}

/// Returns the problem with `summary` if `command` failed, or `None` if it succeeded.
fn describe_failure(exit: &CommandOutcome, summary: String, command: &str) -> Option<Problem> {
    let failure = exit.result.as_ref().err()?;
    let kind = if exit.was_not_found() { ErrorKind::Unavailable } else { ErrorKind::Error };
    Some(kind.problem(summary).because(format!("`{command}` {failure}")))
}

fn find_hook(cx: &ReadContext, id: HookId) -> Result<Hook, MissingFromJournal> {
    cx.rotation.header.plan.hook(id).cloned().ok_or(MissingFromJournal::Hook)
}

/// Whether an interrupted `command` is run again, as opposed to being skipped. Unless the hook is
/// idempotent, the operator has to decide.
fn may_rerun(cx: &ReadContext, id: HookId, hook: &Hook, command: &str) -> StepResult<bool> {
    if let Some(rerun) = cx.rotation.consent().rerun_interrupted_hook {
        return Ok(rerun);
    }
    if hook.idempotent {
        return Ok(true);
    }
    let error = HookError::Interrupted { command: command.into(), hook_point: id.point };
    Err(StepError::needs_consent(Question::RerunHook, error))
}
