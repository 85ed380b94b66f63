//! The plan's own commands, around each step. They are journaled and guarded like any other write.

use super::Reversible;
use super::delete_batch::let_our_deployments_end;
use super::hook_input::shell;
use crate::domain::{ErrorKind, Hook, HookId, HookPoint, Problem, Remedy};
use crate::exec::guards::Write;
use crate::exec::{Question, ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::input::CommandOutcome;
use crate::machine::{EffectPhase, Event, Intent, Outcome, Slot, Step};

/// Runs one hook. Its undo runs the hook's `undo` command, if it has one.
pub struct RunHook(pub HookId);

impl Reversible for RunHook {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(id) = *self;
        let slot = Slot::from(id);
        let hook = hook(cx, id)?;
        let was_cut_off =
            cx.phase(&slot) == Some(EffectPhase::Doing) && id.moment != HookPoint::OnFailure;
        if was_cut_off && !may_rerun(cx, id, &hook, &hook.run)? {
            return cx.finish(&slot, Outcome::Unneeded).await;
        }

        let (shell, _context_file) = shell(cx, id, &hook, false).await?;
        let key = cx.rotation.key(&slot);
        let failure = |ended: &CommandOutcome| {
            let problem = failure(ended, format!("a hook failed ({})", id.moment), &hook.run)?;
            Some(problem.next("Fix the cause and resume, which runs the hook again. To change the command itself, roll back and start anew."))
        };
        let conclude = |ended: &CommandOutcome| {
            let outcome = failure(ended).map_or(Outcome::Ran, Outcome::Failed);
            (!ended.cut_off).then_some(Event::Finished { key, outcome })
        };
        let intent = WriteIntent::Apply(slot, Intent::Run);
        let ended = match cx
            .run_command(Write::RunHook(id), intent, shell, &hook.run, conclude)
            .await
        {
            Err(StepError::Blocked(_)) if cx.rotation.skips_hooks_at(id.moment) => return Ok(()),
            Err(StepError::Blocked(blocked)) => {
                let problem = blocked.into_problem();
                let summary = format!(
                    "{} does not run, because it may revoke a value that is still needed",
                    id.moment
                );
                let problem = Problem { summary, ..problem };
                let has_deleted = cx.rotation.progress(Step::Delete).done > 0;
                return Err(if has_deleted {
                    problem
                } else {
                    problem.offering(Remedy::RetainOld)
                }
                .into());
            }
            ended => ended?,
        };
        match failure(&ended) {
            // It must not hide the failure that it was told about.
            Some(problem) if id.moment == HookPoint::OnFailure => cx.notice(problem.in_brief()),
            Some(problem) => return Err(problem.into()),
            None => {}
        }
        Ok(())
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(id) = *self;
        let slot = Slot::from(id);
        let hook = hook(cx, id)?;
        let Some(undo) = hook.undo.as_ref().filter(|undo| !undo.is_empty()) else {
            let is_harmless = hook.undo.is_some() || id.moment == HookPoint::OnFailure;
            return cx
                .undone(&slot, if is_harmless { Outcome::Unneeded } else { Outcome::LeftAlone })
                .await;
        };
        let is_waived = cx.rotation.consent().rerun == Some(false)
            && cx.rotation.live(&slot).is_some_and(|it| it.undo_failed);
        if is_waived
            || (cx.phase(&slot) == Some(EffectPhase::Undoing) && !may_rerun(cx, id, &hook, undo)?)
        {
            return cx.undone(&slot, Outcome::Unneeded).await;
        }
        if id.moment <= HookPoint::BeforeUpdate && cx.rotation.is_going_back() {
            let_our_deployments_end(cx).await?;
        }

        let (shell, _context_file) = shell(cx, id, &hook, true).await?;
        let key = cx.rotation.key(&slot);
        let conclude = |ended: &CommandOutcome| match ended.result {
            Ok(()) => Some(Event::Undone { key, outcome: Outcome::Ran }),
            Err(_) => (!ended.cut_off).then_some(Event::Withdrawn { key }),
        };
        let ended = match cx
            .run_command(Write::UndoHook(id), WriteIntent::Undo(slot), shell, undo, conclude)
            .await
        {
            Err(StepError::Blocked(blocked)) => {
                let summary = format!(
                    "the undo of {} does not run, because it may revoke a value that is still in use",
                    id.moment
                );
                return Err(Problem { summary, ..blocked.into_problem() }.into());
            }
            ended => ended?,
        };
        match failure(&ended, format!("the undo of a hook failed ({})", id.moment), undo) {
            Some(problem) => Err(problem
                .next("Fix the cause and resume, which runs the hook again.")
                .offering(Remedy::SkipHookUndo)
                .into()),
            None => Ok(()),
        }
    }
}

fn failure(ended: &CommandOutcome, summary: String, command: &str) -> Option<Problem> {
    let how = ended.result.as_ref().err()?;
    let kind = if ended.was_not_found() { ErrorKind::Unavailable } else { ErrorKind::Error };
    Some(kind.problem(summary).because(format!("`{command}` {how}")))
}

fn hook(cx: &ReadContext, id: HookId) -> Result<Hook, Problem> {
    cx.rotation
        .header
        .plan
        .hook(id)
        .cloned()
        .ok_or_else(|| ErrorKind::Error.problem("the journal has no such hook"))
}

fn may_rerun(cx: &ReadContext, id: HookId, hook: &Hook, command: &str) -> StepResult<bool> {
    let consent = cx.rotation.consent();
    consent.rerun.or(hook.idempotent.then_some(true)).ok_or_else(|| {
        let problem = ErrorKind::Refused
            .problem(format!(
                "a hook was cut off, and may have done part of its work: `{command}` ({})",
                id.moment
            ))
            .next("Look at what it did.");
        StepError::asking(Question::RerunHook, problem)
    })
}
