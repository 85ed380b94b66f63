//! A rotation's status, written for an operator who knows nothing about the rotation yet.

mod aws_state;
mod next_steps;
mod safety;

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{HealthSummary, Line, Surface, Tone};
use crate::domain::text::format_age;
use crate::domain::verdict::Verdict;
use crate::domain::{
    ErrorKind, HookPoint, Impact, Operator, Problem, Remedy, RevisionArn, SecretName,
};
use crate::exec::{LiveState, NextAction, available_actions};
use crate::machine::{Outcome, Resource, Rotation, State, Step, StopReason};
use crate::query::LiveHealth;

/// Describes a rotation's status: what happened, what is in AWS, whether it is safe to quit, and
/// the next steps.
pub struct StatusSummary<'a> {
    pub rotation: &'a Rotation,
    /// The journal's state, or `Paused` if the journal says that the rotation is in progress but
    /// no process is running it.
    pub state: State,
    /// What AWS shows now, if it was checked.
    pub aws: Option<&'a LiveState>,
    /// Whether the services are up, if that was checked.
    pub health: Option<HealthSummary<'a>>,
}

/// The resources that a rotation has changed, according to its journal. A write that started but
/// did not finish counts as applied.
#[derive(Default)]
pub struct ChangedResources<'a> {
    /// The secrets that step 1 created or overwrote.
    pub created: Vec<&'a SecretName>,
    /// The old secrets that step 5 deleted.
    pub deleted: Vec<&'a SecretName>,
    /// The old secrets that are not deleted.
    pub remaining_old: Vec<&'a SecretName>,
    /// The remaining old secrets that step 5 has tagged as retained.
    pub retained: Vec<&'a SecretName>,
    /// The task definition revisions that were registered.
    pub revisions: Vec<&'a RevisionArn>,
    /// The copies in the trash.
    pub trash: Vec<&'a SecretName>,
}

impl<'a> StatusSummary<'a> {
    /// Summarizes `rotation` from its journal. `is_locked` says whether a process has it open.
    pub fn new(rotation: &'a Rotation, is_locked: bool) -> Self {
        let state = rotation.state();
        let state = if state.is_in_progress() && !is_locked { State::Paused } else { state };
        Self { rotation, state, aws: None, health: None }
    }

    /// Adds what AWS shows now, if it was checked.
    pub fn with_live_state(self, aws: Option<&'a LiveState>) -> Self {
        Self { aws, ..self }
    }

    /// Adds whether the services are up, if that was checked.
    pub fn with_health(self, health: Option<&'a LiveHealth>) -> Self {
        let health = health.map(|health| HealthSummary { rotation: self.rotation, health });
        Self { health, ..self }
    }

    /// Says whether the services are up or, if that was not checked, how old the journal's view is.
    /// Returns `None` if the rotation has no service.
    pub fn describe_health(&self, now: Timestamp) -> Option<String> {
        if let Some(health) = self.health {
            return Some(health.headline(now).text);
        }
        if self.rotation.targets().is_empty() {
            return None;
        }
        let age = format_age(self.rotation.changed_at(), now);
        Some(format!("Health was not checked in AWS. This is the journal's view, from {age} ago."))
    }

    /// Returns whether a service is known to be down or degraded.
    fn has_impact(&self) -> bool {
        self.health.is_some_and(|summary| summary.health.impact() != Impact::None)
    }

    /// Returns the status in one line, without a final period.
    pub fn headline(&self) -> Line {
        let rotation = self.rotation;
        let step = rotation.step();
        match self.state {
            State::Running => Tone::Heading.line(format!("Running {step}")),
            State::RollingBack => Tone::Heading.line(format!("Undoing {step}")),
            State::Paused if rotation.has_unfinished_rollback() => {
                Tone::Warning.line(format!("Paused while undoing {step}"))
            }
            State::Paused if rotation.pending_action().is_some() => {
                Tone::Warning.line(format!("Paused in {step}"))
            }
            State::Paused => Tone::Heading.line(format!("Paused before {step}")),
            State::Failed => Tone::Bad.line(format!("Failed in {step}")),
            State::AwaitingDeletion => self.awaiting_deletion_headline(),
            State::Done => Tone::Good.line("Done"),
            State::RolledBack if rotation.failure().is_some() => {
                Tone::Undone.line("Failed, and was rolled back")
            }
            State::RolledBack => Tone::Undone.line("Rolled back"),
            State::RollbackFailed => {
                Tone::Bad.line(format!("The rollback failed in {step} and needs attention"))
            }
            State::Closed if rotation.is_exported() => {
                Tone::Warning.line("Exported; import the file to resume the rotation")
            }
            State::Closed => Tone::Warning.line("Abandoned, with its changes left as they were"),
        }
    }

    fn awaiting_deletion_headline(&self) -> Line {
        if self.rotation.has_unverified_triggers() {
            Tone::Warning.line("Awaiting deletion, but no task has verified the new secrets")
        } else if self.is_unverified() {
            Tone::Warning.line("Awaiting deletion, but no task has run with the new secrets")
        } else if self.rotation.stop_reason().is_some() {
            Tone::Warning.line("Step 5 cannot finish")
        } else if !self.actions().contains(&NextAction::ReviewDeletion) {
            Tone::Warning.line("The old secrets cannot be deleted right now")
        } else if self.has_impact() {
            Tone::Warning.line("Step 4 passed, but a service is not healthy now")
        } else if self.rotation.header.scope.is_sweep() {
            Tone::Heading.line("The unused secrets are awaiting deletion")
        } else {
            Tone::Good.line("Healthy with the new secrets; the old ones are awaiting deletion")
        }
    }

    /// Returns the note that the rotation started with and the latest note, with their authors.
    pub fn notes(&self) -> Vec<String> {
        let header = &self.rotation.header;
        let quote = |text: &str, author: &Operator| format!("\"{text}\" ({author})");
        let mut notes = Vec::new();
        if let Some(text) = &header.plan.note {
            notes.push(quote(text, &header.by));
        }
        if let Some((author, text)) = self.rotation.note() {
            notes.push(quote(text, author));
        }
        notes.dedup();
        notes
    }

    /// Says who holds the rotation's lock or who ran it last, and whether its trash is overdue.
    pub fn describe_last_activity(&self, lock_holder: Option<&Operator>, now: Timestamp) -> String {
        let elapsed = format_age(self.rotation.changed_at(), now);
        let mut text = match lock_holder {
            Some(lock_holder) => format!(
                "It is locked by {lock_holder} (process {}), and last changed {elapsed} ago.",
                lock_holder.pid
            ),
            None => format!("Last run by {}, {elapsed} ago.", self.rotation.last_operator()),
        };
        if self.rotation.has_overdue_trash(now) {
            text += " Its trash is past the retention period.";
        }
        text
    }

    /// Returns whether step 4 could not verify the new secrets, because a service's desired count
    /// is 0 or the rotation is for scheduled tasks.
    pub fn is_unverified(&self) -> bool {
        let rotation = self.rotation;
        let mut verdicts =
            rotation.targets().iter().map(|target| rotation.verdict(&target.service));
        rotation.has_unverified_triggers()
            || verdicts.any(|verdict| verdict == Some(&Verdict::NotVerified))
    }

    /// Returns the problem that stopped the rotation, or else the failure that it was rolled back
    /// for.
    pub fn problem(&self) -> Option<&'a Problem> {
        self.rotation.stop_reason().and_then(StopReason::problem).or(self.rotation.failure())
    }

    /// Returns what the operator can do next. A rollback that would end an outage comes first.
    pub fn actions(&self) -> Vec<NextAction> {
        let mut actions = available_actions(self.rotation, self.state, self.aws);
        if self.health.is_some_and(HealthSummary::rollback_would_help) {
            actions.sort_by_key(|it| !matches!(it, NextAction::RollBack | NextAction::Rebase));
        }
        actions
    }

    /// Returns the resources that the rotation has changed, according to its journal.
    pub fn resources(&self) -> ChangedResources<'a> {
        let rotation = self.rotation;
        let trash = rotation.in_trash().into_iter().map(|entry| entry.copy).collect();
        let mut resources = ChangedResources { trash, ..ChangedResources::default() };
        for (id, effect) in rotation.effects().filter(|(_, effect)| effect.is_active()) {
            match (&id.resource, &effect.outcome) {
                (Resource::Secret(name), _) if id.step == Step::Delete => {
                    resources.deleted.push(name);
                }
                (Resource::Secret(name), _) if !rotation.header.plan.use_existing => {
                    resources.created.push(name);
                }
                (Resource::Revision(_), Some(Outcome::Registered { revision })) => {
                    resources.revisions.push(revision);
                }
                _ => {}
            }
        }
        let scope = &rotation.header.scope;
        let old_secrets: BTreeSet<_> =
            scope.old_secrets().into_iter().chain(&scope.to_clean_up).collect();
        for old in old_secrets {
            if rotation.active_effect(&Step::Delete.secret(old)).is_none() {
                resources.remaining_old.push(old);
                if rotation.active_effect(&Step::Delete.retained(old)).is_some() {
                    resources.retained.push(old);
                }
            }
        }
        resources
    }

    /// Returns what the rotation is waiting for, in a few words for a column of a list.
    pub fn waiting_for(&self, now: Timestamp) -> String {
        let rotation = self.rotation;
        if rotation.is_exported() {
            "exported".into()
        } else if self.state == State::AwaitingDeletion {
            let remaining = rotation.remaining_old_secrets();
            match remaining.filter(|name| !rotation.cleanup().retains(name)).count() {
                0 => "to finish".into(),
                secrets if rotation.stop_reason().is_some() => format!("{secrets} blocked"),
                secrets => format!("{secrets} to delete"),
            }
        } else if !self.state.is_finished() {
            let activity = if rotation.has_unfinished_rollback() { "undoing" } else { "at" };
            format!("{activity} {}", rotation.step().as_str())
        } else if rotation.has_overdue_trash(now) {
            "trash overdue".into()
        } else {
            String::new()
        }
    }

    /// Returns the full status: the headline, the problem, what is in AWS, and the notes. For an
    /// abandoned rotation it also lists the resources that were left behind.
    pub fn lines(&self, surface: Surface) -> Vec<Line> {
        let mut lines = vec![self.headline()];
        if let Some(problem) = self.problem() {
            lines.extend(Line::from_problem(&self.without_outdated_advice(problem), surface));
        }
        lines.extend(Line::labelled("Live", self.describe_aws_state().iter().map(String::as_str)));
        lines.extend(Line::labelled("Note", self.notes().iter().map(String::as_str)));
        if self.state == State::Closed && !self.rotation.is_exported() {
            lines.extend(Line::labelled("Left", self.left_behind().iter().map(String::as_str)));
        }
        lines
    }

    /// Returns a journaled problem without the advice that no longer applies.
    fn without_outdated_advice(&self, problem: &Problem) -> Problem {
        let mut problem = problem.clone();
        if problem.kind == ErrorKind::ExternalDeployment && self.state.is_finished() {
            problem.next = None;
        }
        let actions = self.actions();
        problem.remedies.retain(|remedy| match remedy {
            Remedy::Adopt => actions.contains(&NextAction::Adopt),
            Remedy::Rebase => actions.contains(&NextAction::Rebase),
            // These get a stopped rotation moving again, so a finished one has no use for them.
            Remedy::ApproveCommands
            | Remedy::AllowOutdatedValues
            | Remedy::AllowIrreversible
            | Remedy::AllowUnverified
            | Remedy::RevokeInUse
            | Remedy::RerunOrSkipHook
            | Remedy::CopyNewerValue
            | Remedy::DiscardNewerValue
            | Remedy::IncludeReaders
            | Remedy::RetainOld
            | Remedy::TurnStrictOff => !self.state.is_finished(),
            // The others also help with the next attempt.
            _ => true,
        });
        problem
    }

    fn left_behind(&self) -> Vec<String> {
        let resources = self.resources();
        let mut lines = Vec::new();
        lines.extend(resources.created.iter().map(|name| format!("new secret {name}")));
        lines.extend(resources.remaining_old.iter().map(|name| format!("old secret {name}")));
        lines.extend(resources.trash.iter().map(|name| format!("trash copy {name}")));
        lines.extend(resources.revisions.iter().map(|revision| format!("revision {revision}")));
        lines.extend(super::rotators::credentials_left_valid(self.rotation));
        lines
    }

    /// Returns the hook point of a hook, or a hook's undo, that has started but not finished.
    fn unfinished_hook(&self) -> Option<HookPoint> {
        self.rotation.effects().find_map(|(id, effect)| match id.resource {
            Resource::Hook(hook) if effect.is_in_progress() => Some(hook.point),
            _ => None,
        })
    }
}
