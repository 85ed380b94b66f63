//! The dialog in which every rollback is confirmed, however far it goes.

use super::RotationScreen;
use super::actions::RotationPrompt;
use crate::exec::{GoalRequest, NextAction};
use crate::machine::{Goal, Step};
use crate::tui::dialog::{Choice, Dialog};
use crate::view::{Tone, describe_undo};

/// The title of a dialog that confirms a rebase.
pub const REBASE_TITLE: &str = "Roll back on top of someone else's deployment?";
/// What a rebase does.
pub const REBASE_EXPLANATION: &str = "This copies the task definition that is running now, \
    restores the old secret references in the copy, and deploys it. Nothing else in it changes.";

impl RotationScreen {
    /// Returns the earliest step that the unfinished rollback undoes, if there is such a rollback.
    pub(super) fn unfinished_rollback_step(&self) -> Option<Step> {
        match self.rotation().goal() {
            Some(Goal::Rollback { to, .. }) if self.rotation().has_unfinished_rollback() => {
                Some(to)
            }
            Some(Goal::Rollback { .. } | Goal::Forward { .. }) | None => None,
        }
    }

    /// Returns the dialog that confirms undoing the step `to` and all later steps. A step's number
    /// switches it to that step. It confirms a rebase if `wants_rebase` is set, or if someone
    /// else has deployed and a plain rollback would be refused.
    pub(super) fn rollback_dialog(&self, to: Step, wants_rebase: bool) -> Dialog<RotationPrompt> {
        let steps = self.undoable_steps();
        let switch_to = |&step: &Step| {
            let label = match step {
                Step::Create => "Instead, roll back everything".into(),
                _ if steps.last() == Some(&step) => format!("Instead, undo only {step}"),
                _ => format!("Instead, undo only {step} and the later steps"),
            };
            Choice::numbered(step.number() as u8, label, RotationPrompt::RollbackStep(step))
        };
        let others = steps.iter().filter(|step| **step != to).map(switch_to);
        self.confirm_rollback(to, wants_rebase, others.collect())
    }

    /// Returns the dialog that confirms resuming the rollback to `to`, or cancels it.
    pub(super) fn resume_rollback_dialog(&self, to: Step) -> Dialog<RotationPrompt> {
        let label = "Instead, cancel the rollback and resume the rotation";
        let cancel = Choice::numbered(1, label, RotationPrompt::ResumeForward);
        let others = self.is_available(NextAction::Forward).then_some(cancel);
        self.confirm_rollback(to, false, others.into_iter().collect())
    }

    fn confirm_rollback(
        &self,
        to: Step,
        wants_rebase: bool,
        other_choices: Vec<Choice<RotationPrompt>>,
    ) -> Dialog<RotationPrompt> {
        let rotation = self.rotation();
        let needs_rebase = self.is_idle() && self.is_available(NextAction::Rebase);
        let is_rebase = (wants_rebase || needs_rebase) && to <= Step::Update;
        let goal = Goal::Rollback { to, after_failure: rotation.failure().is_some() };
        let mut request = GoalRequest::from(goal);
        request.consent.rebase = is_rebase;

        let mut lines = describe_undo(rotation, to);
        let title = if is_rebase {
            lines = vec![
                Tone::Plain.line(REBASE_EXPLANATION),
                Tone::Plain.line("The rest of the rollback runs once that deployment is healthy."),
            ]
            .into_iter()
            .chain(lines.into_iter().filter(|line| line.tone == Tone::Warning))
            .collect();
            REBASE_TITLE.into()
        } else if to == Step::Create {
            "Roll back everything?".into()
        } else if self.undoable_steps().last() == Some(&to) {
            format!("Undo {to}?")
        } else {
            format!("Roll back {to} and all later steps?")
        };
        let mut choices = vec![Choice::yes("Roll back", RotationPrompt::send_goal(request))];
        choices.extend(other_choices);
        self.confirmation(title, lines, choices).dangerous()
    }

    /// Returns the steps that have something to undo. A watch without a result has nothing.
    fn undoable_steps(&self) -> Vec<Step> {
        let has_changes = |step: &Step| {
            let progress = self.rotation().progress(*step);
            progress.has_changes && (*step != Step::Watch || progress.complete)
        };
        Step::ALL.into_iter().filter(has_changes).collect()
    }
}
