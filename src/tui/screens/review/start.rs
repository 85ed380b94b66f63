//! The questions between the review of a plan and its first step.

use super::rotator_form::suits_a_rotator;
use super::{ReviewPrompt, ReviewScreen};
use crate::domain::ValueSource;
use crate::domain::text::list;
use crate::exec::Session;
use crate::machine::Step;
use crate::tui::dialog::{Choice, Dialog};
use crate::tui::keys::Key;
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::tui::screens::rotation::RotationScreen;
use crate::tui::screens::run_choices::{Run, allows_automatic_rollback, run_choices};
use crate::view::{Tone, describe_commands};

impl ReviewScreen {
    /// Asks the next question before the start: for a missing value, about the generated values, or
    /// for the confirmation.
    pub(super) fn offer_to_start(&mut self, cx: &ScreenContext) -> AppRequest {
        // A sweep changes nothing before its deletion step, which has its own confirmation.
        if self.proposal.scope.is_sweep() {
            return self.start(Run { last_step: Step::Watch, rolls_back_on_failure: false }, cx);
        }
        let generated = self.proposal.unshared_generated_values();
        let required = self.proposal.required_values().into_iter().next();
        let needs_login = required.as_ref().is_some_and(|it| it.is_admin_login);
        self.dialog = if self.proposal.check_can_start().is_err() && !needs_login {
            // A value that was just typed has failed its preflight check.
            None
        } else if let Some(required) = required {
            Some(Dialog::required_value(&required.clone(), ReviewPrompt::Value(required)))
        } else if generated.is_empty() {
            Some(self.start_dialog(cx))
        } else {
            Some(generated_values_dialog(&generated))
        };
        AppRequest::Nothing
    }

    /// Returns the request that plans again, with typed values in place of the generated ones.
    pub(super) fn type_generated_values(&self, cx: &ScreenContext) -> AppRequest {
        let mut plan = self.proposal.plan.clone();
        for entry in &mut plan.secrets {
            if matches!(entry.value, Some(ValueSource::Generate(_))) {
                entry.value = Some(ValueSource::Prompt);
            }
        }
        self.replan(plan, cx)
    }

    /// Returns the request that creates the journal and runs the rotation.
    pub(super) fn start(&self, run: Run, cx: &ScreenContext) -> AppRequest {
        let context = cx.context.clone();
        let proposal = self.proposal.clone();
        AppRequest::load("Creating the journal", async move {
            let session = Session::start(&context, &proposal).await?;
            Ok(AppRequest::ReplaceAll(Box::new(RotationScreen::start(session, run, &context))))
        })
    }

    /// Returns the dialog that confirms the start.
    pub(super) fn start_dialog(&self, cx: &ScreenContext) -> Dialog<ReviewPrompt> {
        let plan = &self.proposal.plan;
        let target = format!("{}, account {}", self.proposal.scope.title(), cx.context.account());
        let has_services = !self.proposal.scope.targets.is_empty();
        let steps: &[&str] = if plan.in_place && !has_services {
            &["Step 1 overwrites the secret values, and the next scheduled task gets the new ones."]
        } else if !has_services {
            &[
                "Step 1 creates the new secrets, which does not affect any task.",
                "Step 3 updates the rules and schedules. Their tasks are not watched.",
                "Step 5 deletes the old secrets, and always needs its own confirmation.",
            ]
        } else if plan.in_place {
            &[
                "Step 1 overwrites the secret values, and any task that starts after that gets \
                 the new values.",
                "Step 3 replaces the remaining tasks.",
            ]
        } else {
            &[
                "Step 1 creates the new secrets, which does not affect the service.",
                "Step 3 replaces the service's tasks.",
                "Step 5 deletes the old secrets, and always needs its own confirmation.",
            ]
        };
        let mut lines = vec![Tone::Heading.line(target)];
        lines.extend(steps.iter().map(|&step| Tone::Plain.line(step)));
        for rotator in plan.active_rotators(&self.proposal.scope) {
            let text =
                format!("Step 1 also makes a new credential valid for {}.", rotator.settings);
            lines.push(Tone::Warning.line(text));
        }
        let commands = describe_commands(plan);
        if !commands.is_empty() {
            lines.push(Tone::Warning.line("The plan runs these commands with your credentials:"));
            lines.extend(commands);
        }
        let choices =
            run_choices(Step::Create, allows_automatic_rollback(plan), ReviewPrompt::Start);
        Dialog::choice("Start the rotation?", lines, choices).dangerous()
    }
}

fn generated_values_dialog(labels: &[String]) -> Dialog<ReviewPrompt> {
    let lines = vec![
        Tone::Heading.line(list(labels)),
        Tone::Plain.line(
            "A generated value is never shown, and this plan has no hook that tells another system \
             about it. That suits a session or signing key. A database or an API provider would \
             reject it.",
        ),
    ];
    let mut choices = vec![
        Choice::numbered(1, "Another system checks it: let me type it", ReviewPrompt::TypeInstead),
        Choice::new(
            Key::AcceptRisk,
            "Only these services use it: generate it",
            ReviewPrompt::KeepGenerated,
        ),
    ];
    if labels.iter().any(|label| suits_a_rotator(label)) {
        let label = "PostgreSQL, MySQL or IAM checks it: set up a rotator";
        choices.insert(1, Choice::numbered(2, label, ReviewPrompt::SetUpRotator));
    }
    Dialog::choice("Generate a value that nothing else will know?", lines, choices)
}
