//! The executor's `tracing` events.
//!
//! They are gathered here so that it is easy to see that none can contain a secret value. They log
//! fixed names, resource names and the summaries of problems, and never a whole command or action,
//! nor the text, environment or output of a shell command.

use std::time::Duration;

use tracing::{info, warn};

use super::guards::Guard;
use super::{EngineCommand, StepResult};
use crate::domain::verdict::Verdict;
use crate::domain::{HookId, ServiceRef};
use crate::input::CommandOutcome;
use crate::machine::{Action, StopReason};

/// Logs a command from the front end.
pub fn command_received(rotation: &str, command: &EngineCommand) {
    let command = match command {
        EngineCommand::SetGoal(request) => {
            info!(rotation, command = "set-goal", goal = ?request.goal, "command received");
            return;
        }
        EngineCommand::SupplyValues(_) => "supply-values",
        EngineCommand::PreviewDeletion => "preview-deletion",
        EngineCommand::Refresh => "refresh",
        EngineCommand::MarkInterrupted => "mark-interrupted",
        EngineCommand::Purge => "purge",
        EngineCommand::AddNote(_) => "add-note",
        EngineCommand::Abandon => "abandon",
    };
    info!(rotation, command, "command received");
}

/// Logs that the engine refused a command.
pub fn command_refused(rotation: &str, problem: &str) {
    warn!(rotation, problem, "command refused");
}

/// Logs the start of an action.
pub fn action_started(rotation: &str, action: &str) {
    info!(rotation, action, "action started");
}

/// Logs the end of an action. `result` is `None` if a command cancelled it.
pub fn action_ended(rotation: &str, action: &str, result: Option<&StepResult>, duration: Duration) {
    let duration_ms = millis(duration);
    match result {
        None => info!(rotation, action, outcome = "cancelled", duration_ms, "action ended"),
        Some(Ok(())) => info!(rotation, action, outcome = "completed", duration_ms, "action ended"),
        Some(Err(error)) => {
            let outcome = error.name();
            let problem = error.summary();
            warn!(rotation, action, outcome, duration_ms, problem, "action ended");
        }
    }
}

/// Logs the result of checking a guard.
pub fn guard_checked<T>(guard: &Guard, result: &StepResult<T>, duration: Duration) {
    let guard = guard.name();
    let duration_ms = millis(duration);
    match result {
        Ok(_) => info!(guard, result = "pass", duration_ms, "guard checked"),
        Err(error) => {
            let problem = error.summary();
            warn!(guard, result = "fail", duration_ms, problem, "guard checked");
        }
    }
}

/// Logs that a guard's earlier result was still valid, and was used in place of a new check.
pub fn guard_reused(guard: &Guard) {
    tracing::debug!(guard = guard.name(), result = "pass", "guard result reused");
}

/// Logs the end of a hook. `direction` is "run" or "undo".
pub fn hook_ended(hook: HookId, direction: &str, outcome: &CommandOutcome, duration: Duration) {
    let status = exit_status(outcome);
    info!(?hook, direction, status, duration_ms = millis(duration), "hook ended");
}

/// Logs the end of one run of the check command at position `index` in the watch's rules.
pub fn check_command_ended(index: usize, outcome: &CommandOutcome, duration: Duration) {
    let status = exit_status(outcome);
    info!(index, status, duration_ms = millis(duration), "check command ended");
}

/// Logs the verdict of a watch.
pub fn verdict_reached(service: &ServiceRef, verdict: &Verdict) {
    match verdict {
        Verdict::Healthy { .. } => info!(%service, verdict = "healthy", "watch ended"),
        Verdict::NotVerified => info!(%service, verdict = "not-verified", "watch ended"),
        Verdict::Failed { failure, problem } => {
            let problem = problem.summary.as_str();
            warn!(%service, verdict = "failed", ?failure, problem, "watch ended");
        }
    }
}

/// Logs why a rotation stopped.
pub fn rotation_stopped(rotation: &str, stop_reason: &StopReason) {
    let reason = match stop_reason {
        StopReason::Interrupted => "interrupted",
        StopReason::Paused(_) => "paused",
        StopReason::Blocked(_) => "blocked",
        StopReason::Failed(_) => "failed",
    };
    let problem = stop_reason.problem().map(|problem| problem.summary.as_str());
    warn!(rotation, reason, problem, "rotation stopped");
}

/// Returns the name under which `action` is logged.
pub fn action_name(action: &Action) -> &'static str {
    match action {
        Action::Create(_) => "create-secrets",
        Action::Remove(_) => "delete-new-secrets",
        Action::Overwrite(_) => "overwrite-secrets",
        Action::Restore(_) => "restore-overwritten-values",
        Action::Register(_) => "register-revision",
        Action::Deregister(_) => "deregister-revision",
        Action::DiscardRebase(_) => "deregister-rebased-revision",
        Action::Update(_) => "update-services",
        Action::Repoint(_) => "update-trigger",
        Action::Revert { .. } => "roll-back-services",
        Action::WatchRollback(_) => "watch-rollback",
        Action::Watch(_) => "watch",
        Action::DropVerdict(_) => "discard-watch-result",
        Action::Delete(_) => "delete-old-secrets",
        Action::Undelete(_) => "restore-deleted-secrets",
        Action::UndoNewerValueCopy(_) => "undo-copied-values",
        Action::Retain(_) => "retain-secrets",
        Action::UndoRetain(_) => "undo-retain",
        Action::ClearTrash(_) => "clear-trash",
        Action::EnableCredential(_) => "enable-new-credential",
        Action::DisableCredential(_) => "disable-new-credential",
        Action::RevokeCredential(_) => "revoke-old-credential",
        Action::RestoreCredential(_) => "restore-old-credential",
        Action::RunHook(_) => "run-hook",
        Action::UndoHook(_) => "undo-hook",
        Action::Finish => "finish",
    }
}

fn exit_status(outcome: &CommandOutcome) -> String {
    match &outcome.result {
        Ok(()) => "exited with 0".into(),
        Err(failure) => failure.to_string(),
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
