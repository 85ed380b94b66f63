//! Acts on the keys and the dialog replies of the rotation screen.

use super::actions::{Pane, RotationAction, RotationPrompt};
use super::{EngineState, RotationScreen};
use crate::domain::{ErrorKind, Problem};
use crate::exec::EngineCommand;
use crate::machine::{Goal, Step};
use crate::tui::dialog::{Dialog, Reply};
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::view::Tone;

impl RotationScreen {
    /// Runs `action`. An action that would change the rotation only opens its confirmation.
    pub(super) fn run_action(&mut self, action: RotationAction, cx: &ScreenContext) -> AppRequest {
        use RotationAction::*;
        match action {
            Resume => self.offer_to_resume(),
            ResumeForward => self.dialog = Some(self.forward_dialog()),
            UndoLastStep => self.dialog = Some(self.rollback_dialog(self.last_undoable_step())),
            ChooseRollbackStep => self.dialog = Some(self.rollback_step_dialog()),
            RollBack => self.dialog = Some(self.rollback_dialog(Step::Create)),
            Rebase => {
                let to = self.unfinished_rollback_step().unwrap_or(Step::Create);
                self.dialog = Some(self.rebase_dialog(to));
            }
            Adopt => self.dialog = Some(self.adopt_dialog()),
            ContinueCodeDeploy(wait) => self.dialog = self.code_deploy_dialog(wait),
            Abandon => self.dialog = Some(self.abandon_dialog()),
            Purge => self.dialog = Some(self.purge_dialog()),
            TurnStrictOff => self.dialog = Some(self.strict_mode_dialog()),
            ToggleRetain => self.toggle_retain(),
            ToggleRetainAll => self.toggle_retain_all(),
            DecideNewerValue => self.dialog = self.newer_value_dialog(),
            SearchAgain => self.search_readers_again(),
            ShowSecretDetails => self.dialog = Some(self.secret_details_dialog()),
            NextPane => self.show_pane(self.next_pane()),
            ShowPane(pane) => self.show_pane(pane),
            ShowTaskDetails => return self.watches.current().open_task_details(),
            ShowTaskLogs => return self.watches.current().open_task_logs(cx.context),
            SortTasks => {
                let watch = self.watches.current_mut();
                watch.tasks.cycle_sort_order();
                watch.refresh_tasks();
            }
            FilterTasks => {}
            GoHome if self.engine_state == EngineState::Stopped => return AppRequest::Back,
            GoHome => {
                self.session.close();
                self.engine_state = EngineState::Stopping;
            }
        }
        AppRequest::Nothing
    }

    fn offer_to_resume(&mut self) {
        if !self.required_values.is_empty() {
            self.ask_for_next_value();
        } else if self.is_at_deletion() && !self.shows_deletion_table() {
            // The operator has to see the search results before confirming the deletion.
            self.show_pane(Pane::Overview);
        } else if let Some(to) = self.unfinished_rollback_step() {
            self.dialog = Some(self.rollback_dialog(to));
        } else {
            self.dialog = Some(self.forward_dialog());
        }
    }

    /// Returns the earliest step that the unfinished rollback undoes, if there is such a rollback.
    fn unfinished_rollback_step(&self) -> Option<Step> {
        match self.rotation().goal() {
            Some(Goal::Rollback { to, .. }) if self.rotation().has_unfinished_rollback() => {
                Some(to)
            }
            Some(Goal::Rollback { .. } | Goal::Forward { .. }) | None => None,
        }
    }

    fn next_pane(&self) -> Pane {
        match self.pane {
            Pane::Overview if self.watches.has_several() => Pane::Services,
            Pane::Overview if self.watches.current().view.is_some() => Pane::Tasks,
            Pane::Overview | Pane::Services | Pane::Tasks => Pane::Events,
            Pane::Events => Pane::AwsCalls,
            Pane::AwsCalls => Pane::Overview,
        }
    }

    /// Asks for the next value that the engine needs. Once all are typed, sends them to the engine.
    pub(super) fn ask_for_next_value(&mut self) {
        let missing = self
            .required_values
            .iter()
            .find(|required| !self.typed_values.contains_key(&required.variable));
        if let Some(required) = missing {
            let prompt = RotationPrompt::Value(required.clone());
            self.dialog = Some(Dialog::secret(&required.variable, prompt));
        } else {
            let values = std::mem::take(&mut self.typed_values);
            self.required_values.clear();
            self.send_command(EngineCommand::SupplyValues(values));
        }
    }

    /// Acts on the reply to a dialog. If this fails, the dialog stays open and shows the error.
    pub(super) fn handle_reply(
        &mut self,
        reply: Reply<RotationPrompt>,
        cx: &ScreenContext,
    ) -> Result<(), Problem> {
        if self.engine_state == EngineState::Stopped {
            return Ok(());
        }
        match reply {
            Reply::Chose(prompt) => self.handle_choice(prompt, cx),
            Reply::Typed(RotationPrompt::ConfirmDeletion, word) => self.confirm_deletion(&word)?,
            Reply::Typed(RotationPrompt::ConfirmPurge, id) => {
                if id != self.rotation().id() {
                    return Err(ErrorKind::Input.problem("this is not the rotation's ID"));
                }
                self.send_command(EngineCommand::Purge);
            }
            Reply::TypedSecret(RotationPrompt::Value(required), value) => {
                value.validate(&required.variable, required.tier)?;
                self.typed_values.insert(required.variable, value);
                self.ask_for_next_value();
            }
            Reply::Dismissed | Reply::Typed(..) | Reply::TypedSecret(..) => {}
        }
        Ok(())
    }

    fn handle_choice(&mut self, prompt: RotationPrompt, cx: &ScreenContext) {
        match prompt {
            RotationPrompt::SendGoal(request) => self.send_goal(*request),
            RotationPrompt::RollbackStep(step) => self.dialog = Some(self.rollback_dialog(step)),
            RotationPrompt::Abandon => {
                self.required_values.clear();
                self.send_command(EngineCommand::Abandon);
            }
            RotationPrompt::CopyNewerValue(old) => self.deletion.copy_newer_value(old),
            RotationPrompt::DiscardNewerValue(old) => self.deletion.discard_newer_value(old),
            RotationPrompt::TurnStrictOff => {
                self.deletion.cleanup.strict = false;
                let text = "Strict mode will be turned off when you resume";
                self.add_events(cx.settings.clock.now(), [Tone::Warning.line(text)]);
            }
            RotationPrompt::AcceptSearchGaps => {
                self.deletion.accept_search_gaps();
                self.dialog = Some(self.deployment_code_dialog());
            }
            RotationPrompt::DeploymentCodeUpdated => {
                self.dialog = Some(self.final_deletion_dialog());
            }
            // These are answered by typing.
            RotationPrompt::Value(_)
            | RotationPrompt::ConfirmDeletion
            | RotationPrompt::ConfirmPurge => {}
        }
    }
}
