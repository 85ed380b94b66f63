//! The dialogs of step 5, and the dialog that confirms a purge.
//!
//! A deletion asks up to four questions in a row: whether to accept an incomplete search, whether
//! to accept possible readers, whether the deployment code is updated, and finally for the
//! service's name.

use super::RotationScreen;
use super::actions::RotationPrompt;
use crate::domain::text::{count, list, list_all};
use crate::domain::{ErrorKind, Problem, TriggerRef};
use crate::exec::GoalRequest;
use crate::machine::{Goal, Step};
use crate::tui::dialog::{Choice, Dialog};
use crate::tui::table;
use crate::view::{Line, Tone, describe_pending_revocations};

/// What the operator has to type to confirm a deletion.
struct ConfirmationWord<'a> {
    word: &'a str,
    /// What the word is, such as "the service name".
    description: &'static str,
}

impl RotationScreen {
    /// Returns the first dialog that is shown when the operator asks to run step 5.
    pub(super) fn deletion_dialog(&self) -> Dialog<RotationPrompt> {
        if self.retains_all() {
            return self.finish_without_deleting_dialog();
        }
        if self.deletion_count() == 0 {
            let lines = [
                "Every old secret that is not retained is blocked. Close this dialog, and then:",
                if self.can_add_readers() {
                    "- press I to move the other readers to the new secrets; or"
                } else {
                    "- switch each reader to the new secret, and press Ctrl-R to search again; or"
                },
                "- press O to ignore a reader that does not need the secret; or",
                "- press a to retain all the old secrets, and finish; or",
                "- quit, and resume later.",
            ];
            let lines = lines.into_iter().map(|line| Tone::Plain.line(line)).collect();
            return Dialog::notice("Nothing can be deleted yet", lines);
        }
        let unsearched = self.deletion.unsearched();
        // In strict mode the operator cannot accept an incomplete search, so do not ask.
        if unsearched.is_empty() || self.deletion.cleanup.strict {
            return self.possible_readers_dialog();
        }
        let text = format!(
            "Could not be searched: {}. Something there may start a task that needs an old secret.",
            list_all(unsearched)
        );
        let choices = vec![Choice::yes("Continue anyway", RotationPrompt::AcceptSearchGaps)];
        let title = "Continue although the search was incomplete?";
        self.confirmation(title, [Tone::Plain.line(text)], choices)
    }

    /// Returns the dialog that asks whether to accept the possible readers, or else the next one.
    pub(super) fn possible_readers_dialog(&self) -> Dialog<RotationPrompt> {
        let summary = self.deletion_summary();
        let readers = summary.possible_readers();
        if readers.is_empty() {
            return self.deployment_code_dialog();
        }
        let mut lines = vec![Tone::Plain.line(
            "These may read an old secret directly, and would then fail once it is deleted:",
        )];
        lines.extend(readers.iter().map(|reader| Tone::Warning.line(format!("- {reader}"))));
        let names = readers.iter().map(|reader| reader.kind.qualified_name()).collect();
        let choices =
            vec![Choice::yes("Continue anyway", RotationPrompt::AcceptPossibleReaders(names))];
        self.confirmation("Continue although a secret may be in use?", lines, choices)
    }

    /// Returns the dialog that asks for the name of a reader to overrule.
    pub(super) fn ignore_reader_dialog(&self) -> Dialog<RotationPrompt> {
        let mut lines = vec![Tone::Plain.line(
            "If an ignored reader does need the secret, it will fail once that is deleted. Your \
             choice is recorded in the journal. Type the name of the reader to ignore:",
        )];
        let readers = self.ignorable_readers().into_iter();
        lines.extend(readers.map(|name| Tone::Warning.line(format!("  {name}"))));
        Dialog::text("Ignore a reader?", lines, "", RotationPrompt::IgnoreReader).dangerous()
    }

    fn finish_without_deleting_dialog(&self) -> Dialog<RotationPrompt> {
        let retained = count(self.rotation().remaining_old_secrets().count(), "old secret");
        let text = format!("Nothing will be deleted, and {retained} will be retained.");
        let choices = vec![Choice::yes("Finish", RotationPrompt::send_goal(self.step_5_goal()))];
        let lines = self.step_5_warnings().into_iter().chain([Tone::Plain.line(text)]);
        self.confirmation("Finish the rotation?", lines, choices)
    }

    /// Returns the goal of running step 5, for a dialog that shows [`Self::step_5_warnings`].
    pub(super) fn step_5_goal(&self) -> Goal {
        Goal::Forward { through: Step::Delete, allow_unverified: self.status().is_unverified() }
    }

    /// Returns what to know before step 5: that no task has verified the new secrets, and what
    /// happens to each old credential.
    pub(super) fn step_5_warnings(&self) -> Vec<Line> {
        let warning = "Not verified: no task is known to work with the new secrets. Step 5 runs \
                       anyway.";
        let unverified = self.status().is_unverified().then(|| Tone::Warning.line(warning));
        let revocations = describe_pending_revocations(self.rotation(), &self.deletion.cleanup);
        unverified.into_iter().chain(revocations).collect()
    }

    /// Returns the dialog that asks whether the deployment code uses the new names. A sweep has no
    /// service, so it gets the final confirmation instead.
    pub(super) fn deployment_code_dialog(&self) -> Dialog<RotationPrompt> {
        if self.rotation().header.scope.is_sweep() {
            return self.final_deletion_dialog();
        }
        let advice = if self.rotation().header.plan.emergency {
            "But if the old value has leaked, revoke it now."
        } else {
            "The deletion can safely wait for days."
        };
        let is_from_plan = self.rotation().header.plan.managed_resources.is_some();
        let where_to_look = if is_from_plan { "The handoff (H)" } else { "The report (t)" };
        let text = format!(
            "If a pipeline, Terraform or Pulumi still uses the old secret names, it will deploy \
             tasks that cannot start. If that code is not updated yet, answer no. {advice} \
             {where_to_look} lists what to change."
        );
        let choices =
            vec![Choice::yes("Yes, it is updated", RotationPrompt::DeploymentCodeUpdated)];
        let title = "Does your deployment code use the new secret names?";
        self.confirmation(title, [Tone::Plain.line(text)], choices)
    }

    fn confirmation_word(&self) -> ConfirmationWord<'_> {
        let scope = &self.rotation().header.scope;
        if let Some(target) = scope.targets.first() {
            return ConfirmationWord {
                word: &target.service.name,
                description: "the service name",
            };
        }
        let (word, description) = match scope.all_triggers().next().map(|trigger| &trigger.id) {
            Some(TriggerRef::Rule { name, .. }) => (name.as_str(), "the rule's name"),
            Some(TriggerRef::Schedule { name, .. }) => (name.as_str(), "the schedule's name"),
            None => ("orphans", "the confirmation word"),
        };
        ConfirmationWord { word, description }
    }

    /// Returns the last dialog before the deletion, in which the operator types a word to confirm.
    pub(super) fn final_deletion_dialog(&self) -> Dialog<RotationPrompt> {
        let mut lines = vec![self.target_line()];
        lines.extend(self.step_5_warnings());
        let lost = list(self.deletion_summary().unrecoverable());
        if !lost.is_empty() {
            let warning = format!("This cannot be undone: no copy is kept of {lost}.");
            lines.push(Tone::Warning.line(warning));
        }
        lines.push(Tone::Plain.line(
            "Service health and readers are checked again first. A secret is kept if it has a \
             reader that you have not ignored.",
        ));
        let ConfirmationWord { word, description } = self.confirmation_word();
        lines.push(Tone::Plain.line(format!("To confirm, type {description}: {word}")));

        let title = format!("Delete {}?", count(self.deletion_count(), "secret"));
        Dialog::text(title, lines, "", RotationPrompt::ConfirmDeletion).dangerous()
    }

    /// Starts step 5 if `typed` is the word that the final dialog asked for.
    pub(super) fn confirm_deletion(&mut self, typed: &str) -> Result<(), Problem> {
        let ConfirmationWord { word, description } = self.confirmation_word();
        if typed != word {
            return Err(ErrorKind::Input.problem(format!("this is not {description}")));
        }
        let goal = self.step_5_goal();
        let consent = std::mem::take(&mut self.deletion.consent);
        self.send_goal(GoalRequest { consent, ..goal.into() });
        Ok(())
    }

    /// Returns the dialog that confirms turning strict mode off.
    pub(super) fn strict_mode_dialog(&self) -> Dialog<RotationPrompt> {
        let mut lines = vec![Tone::Plain.line(
            "Strict mode blocks every deletion while anything cannot be searched for readers. \
             Without it, you can accept an incomplete search, and possible readers. A reader \
             could then fail once the secret is deleted.",
        )];
        let unsearched = self.deletion.unsearched();
        if !unsearched.is_empty() {
            let warning = format!("Could not be searched: {}.", list_all(unsearched));
            lines.push(Tone::Warning.line(warning));
        }
        lines.push(Tone::Plain.line("Nothing is deleted until you confirm that separately."));
        let choices = vec![Choice::yes("Turn it off", RotationPrompt::TurnStrictOff)];
        self.confirmation("Turn strict mode off for this rotation?", lines, choices)
    }

    /// Returns the dialog that asks what to do with the newer value of the current old secret.
    pub(super) fn newer_value_dialog(&self) -> Option<Dialog<RotationPrompt>> {
        let old = self.current_old_secret()?;
        let text = format!(
            "Someone has changed {old} since step 1. Copying its newer value overwrites the new \
             secret. Running tasks get that value only when they are replaced."
        );
        let choices = vec![
            Choice::numbered(1, "Copy it", RotationPrompt::CopyNewerValue(old.clone())),
            Choice::numbered(2, "Discard it", RotationPrompt::DiscardNewerValue(old)),
        ];
        let title = "Copy the newer value to the new secret?";
        Some(self.confirmation(title, [Tone::Plain.line(text)], choices))
    }

    /// Returns the dialog that shows all search results for the current old secret.
    pub(super) fn secret_details_dialog(&self) -> Dialog<RotationPrompt> {
        let table = self.deletion_summary().table();
        table::details_dialog(&table, &self.deletion.cursor, &self.deletion_alerts())
    }

    /// Returns the dialog that confirms permanently deleting the rotation's trash.
    pub(super) fn purge_dialog(&self) -> Dialog<RotationPrompt> {
        let id = self.rotation().id();
        let trash = self.rotation().in_trash();
        let mut lines = vec![
            self.target_line(),
            Tone::Warning.line("The values below will be deleted permanently. There is no undo."),
            Tone::Plain.line(format!("To confirm, type the rotation ID: {id}")),
        ];
        for copy in trash.iter() {
            lines.push(Tone::Quiet.line(format!("  the value of {}", copy.original)));
        }
        let keys = self.rotation().deactivated_keys();
        for key in &keys {
            lines.push(Tone::Quiet.line(format!("  the access key {} of {}", key.id, key.user)));
        }
        let title = format!("Purge {} from the trash?", count(trash.len() + keys.len(), "value"));
        Dialog::text(title, lines, "", RotationPrompt::ConfirmPurge).dangerous()
    }
}
