//! The dialogs that confirm running or abandoning a rotation, and the engine's questions.

use super::RotationScreen;
use super::actions::RotationPrompt;
use super::rollback_dialog::{REBASE_EXPLANATION, REBASE_TITLE};
use crate::domain::{CodeDeployWait, Problem};
use crate::exec::{GoalRequest, Question};
use crate::machine::{Goal, State, Step};
use crate::tui::dialog::{Choice, Dialog};
use crate::tui::keys::Key;
use crate::tui::screens::run_choices::{allows_automatic_rollback, run_choices};
use crate::view::{Line, Surface, Tone, describe_step};

/// Returns the usual answer of a dialog, which sends `request` to the engine.
fn yes_to(label: &str, request: impl Into<GoalRequest>) -> Choice<RotationPrompt> {
    Choice::yes(label, RotationPrompt::send_goal(request))
}

impl RotationScreen {
    /// Returns the first line of a confirmation: the services and the account that it affects.
    pub(super) fn target_line(&self) -> Line {
        let header = &self.rotation().header;
        Tone::Heading.line(format!("{}, account {}", header.scope.title(), header.account))
    }

    /// Returns a dialog that shows the rotation's target and `lines`, and offers `choices`.
    pub(super) fn confirmation(
        &self,
        title: impl Into<String>,
        lines: impl IntoIterator<Item = Line>,
        choices: Vec<Choice<RotationPrompt>>,
    ) -> Dialog<RotationPrompt> {
        let lines = std::iter::once(self.target_line()).chain(lines).collect();
        Dialog::choice(title, lines, choices)
    }

    /// Returns the dialog that confirms running the next step.
    pub(super) fn forward_dialog(&self) -> Dialog<RotationPrompt> {
        let rotation = self.rotation();
        let step = rotation.next_forward_step();
        let through_watch = Goal::through(Step::Watch);
        let choices = match step {
            Step::Create | Step::Register | Step::Update | Step::Watch => {
                let may_be_automatic = allows_automatic_rollback(&rotation.header.plan)
                    && !rotation.has_added_readers();
                run_choices(step, may_be_automatic, RotationPrompt::Run)
            }
            Step::Delete if self.is_at_deletion() => return self.deletion_dialog(),
            Step::Delete if rotation.remaining_old_secrets().next().is_none() => {
                vec![yes_to("Finish", self.step_5_goal())]
            }
            // The rotation is abandoned or rolling back. It first has to return to the point just
            // before step 5, where the table of old secrets is shown.
            Step::Delete => vec![yes_to("Review the deletion", through_watch)],
        };
        let mut lines: Vec<_> = describe_step(rotation, step).into_iter().take(2).collect();
        if step == Step::Delete {
            lines.extend(self.step_5_warnings());
        }
        if rotation.state() == State::Failed {
            let warning = "The last attempt failed. Fix the cause first, or roll back instead.";
            lines.push(Tone::Warning.line(warning));
        }
        let dialog = self.confirmation(format!("Run {step}?"), lines, choices);
        if rotation.progress(Step::Update).complete { dialog } else { dialog.dangerous() }
    }

    /// Returns the dialog that confirms watching someone else's deployment instead of ours.
    pub(super) fn adopt_dialog(&self) -> Dialog<RotationPrompt> {
        let text = "If their deployment references all the new secrets, it is watched instead of \
                    ours. A later rollback then needs a rebase, which deploys a copy of their \
                    task definition with the old references.";
        let request = GoalRequest { adopt: true, ..Goal::through(Step::Watch).into() };
        let choices = vec![yes_to("Adopt it", request)];
        self.confirmation("Adopt someone else's deployment?", [Tone::Plain.line(text)], choices)
    }

    /// Returns the dialog that confirms ending CodeDeploy's `wait`, if the rotation has a goal.
    pub(super) fn code_deploy_dialog(
        &self,
        wait: CodeDeployWait,
    ) -> Option<Dialog<RotationPrompt>> {
        let goal = self.rotation().goal()?;
        let (title, text) = match wait {
            CodeDeployWait::Reroute => (
                "Reroute traffic now?",
                "CodeDeploy will reroute production traffic to the replacement task set.",
            ),
            CodeDeployWait::Termination => (
                "Terminate the original task set now?",
                "After that, a rollback needs a whole new deployment.",
            ),
        };
        let mut lines = vec![Tone::Plain.line(text)];
        if self.watches.has_several() {
            lines.push(Tone::Plain.line("This also applies to the rotation's other services."));
        }
        let mut consent = self.rotation().consent().clone();
        consent.continue_at.insert(wait);
        let request = Box::new(GoalRequest { consent, ..goal.into() });
        let choices = vec![Choice::yes("Continue", RotationPrompt::Proceed(request))];
        Some(self.confirmation(title, lines, choices).dangerous())
    }

    /// Returns the dialog that confirms abandoning the rotation.
    pub(super) fn abandon_dialog(&self) -> Dialog<RotationPrompt> {
        let text = "Nothing is changed or cleaned up in AWS. It stays in this state:";
        let mut lines = vec![Tone::Plain.line(text)];
        lines.extend(
            self.status().describe_aws_state().into_iter().map(|fact| Tone::Plain.line(fact)),
        );
        let choices = vec![Choice::yes("Abandon it", RotationPrompt::Abandon)];
        self.confirmation("Abandon the rotation?", lines, choices)
    }

    /// Returns the dialog for a question from the engine. `request` contains the answer "yes".
    ///
    /// It appears just after another dialog, so it must share no key with any.
    pub(super) fn engine_question_dialog(
        &self,
        question: &Question,
        problem: &Problem,
        mut request: GoalRequest,
    ) -> Dialog<RotationPrompt> {
        let mut lines = Line::from_problem(problem, Surface::Dialog);
        let (title, label) = match question {
            Question::ApproveCommands => ("Run these commands with your credentials?", "Run them"),
            Question::PassIrreversibleHooks => {
                ("Roll back although some hooks cannot be undone?", "Roll back anyway")
            }
            Question::AcceptOlderValue => {
                ("Roll back to a value that may be revoked?", "Roll back anyway")
            }
            Question::RevokeValueInUse => {
                ("Risk revoking a value that tasks still use?", "Roll back anyway")
            }
            Question::AcceptSearchGaps(_) => {
                ("Continue although the search was incomplete?", "Continue anyway")
            }
            Question::AcceptPossibleReaders(_) => {
                ("Continue although a secret may be in use?", "Continue anyway")
            }
            Question::RevokeOldInUse => {
                ("Revoke a credential that may be in use?", "Revoke it anyway")
            }
            Question::RerunHook => ("Run the interrupted hook again?", "Run it again"),
            Question::Rebase => {
                lines.push(Tone::Plain.line(REBASE_EXPLANATION));
                (REBASE_TITLE, "Roll back")
            }
        };
        let answer = |key, label, request: &GoalRequest| {
            Choice::new(key, label, RotationPrompt::Proceed(Box::new(request.clone())))
        };
        let mut choices = vec![answer(Key::AcceptRisk, label, &request)];
        if matches!(question, Question::RerunHook) {
            request.consent.rerun_interrupted_hook = Some(false);
            choices.push(answer(Key::Skip, "Skip it", &request));
        }
        self.confirmation(title, lines, choices).dangerous()
    }
}
