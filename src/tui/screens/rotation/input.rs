//! Acts on the keys and the dialog replies of the rotation screen.

use std::sync::Arc;

use super::actions::{Pane, RotationAction, RotationPrompt};
use super::task_details::open_logs;
use super::{EngineState, RotationScreen};
use crate::domain::{ErrorKind, Problem, ServiceHealth, Task, validate_note};
use crate::exec::{EngineCommand, NextAction};
use crate::machine::Step;
use crate::tui::dialog::{Dialog, HasDialog, Reply};
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::tui::screens::iac::{HANDOFF_QUESTION, hand_off};
use crate::tui::screens::reports::open_report;
use crate::view::Tone;

impl RotationScreen {
    /// Runs `action`. An action that would change the rotation only opens its confirmation.
    pub(super) fn run_action(&mut self, action: RotationAction, cx: &ScreenContext) -> AppRequest {
        use RotationAction::*;
        match action {
            Resume => self.offer_to_resume(),
            RollBack => {
                let to = self.unfinished_rollback_step().unwrap_or(Step::Create);
                self.dialog = Some(self.rollback_dialog(to, false));
            }
            Adopt => self.dialog = Some(self.adopt_dialog()),
            ContinueCodeDeploy(wait) => self.dialog = self.code_deploy_dialog(wait),
            Abandon => self.dialog = Some(self.abandon_dialog()),
            Purge => self.dialog = Some(self.purge_dialog()),
            TurnStrictOff => self.dialog = Some(self.strict_mode_dialog()),
            IgnoreReader => self.dialog = Some(self.ignore_reader_dialog()),
            ToggleRetain => self.toggle_retain(),
            ToggleRetainAll => self.toggle_retain_all(),
            DecideNewerValue => self.dialog = self.newer_value_dialog(),
            IncludeReaders => self.plan_readers(Vec::new(), cx.context),
            AddNote => {
                let text = "Enter a note for whoever opens this rotation next.";
                self.dialog = Some(Dialog::ask("Add a note", text, "", RotationPrompt::Note));
            }
            ShowReport => return open_report(self.rotation().id(), self.is_busy(), cx),
            HandOff => {
                let prompt = RotationPrompt::HandoffFolder;
                self.dialog = Some(Dialog::ask("Hand off", HANDOFF_QUESTION, ".", prompt));
            }
            SearchAgain => self.search_readers_again(),
            ShowSecretDetails => self.dialog = Some(self.secret_details_dialog()),
            NextPane => self.show_pane(self.next_pane()),
            ShowPane(pane) => self.show_pane(pane),
            ShowTaskDetails => return self.watches.current().open_task_details(),
            ShowTaskLogs => {
                let task = self.task_for_logs().cloned();
                return task.map_or(AppRequest::Nothing, |task| open_logs(task, cx.context));
            }
            SortTasks => {
                let watch = self.watches.current_mut();
                watch.tasks.cycle_sort_order();
                watch.refresh_tasks();
            }
            Leave if self.engine_state == EngineState::Stopped => return AppRequest::Back,
            Leave => {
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
        } else if let Some(to) = self.rollback_to_resume() {
            self.dialog = Some(self.resume_rollback_dialog(to));
        } else {
            self.dialog = Some(self.forward_dialog());
        }
    }

    /// Returns how far the unfinished rollback goes, if it has stopped and can be resumed.
    pub(super) fn rollback_to_resume(&self) -> Option<Step> {
        let can_resume = self.is_idle() && self.is_available(NextAction::Resume);
        self.unfinished_rollback_step().filter(|_| can_resume)
    }

    /// Returns the task whose logs the logs key shows: the current one, or the latest that failed.
    pub(super) fn task_for_logs(&self) -> Option<&Arc<Task>> {
        let watch = self.watches.current();
        if self.pane == Pane::Tasks {
            return watch.tasks.current_task();
        }
        let services = self.impact.health().into_iter().flat_map(|health| &health.services);
        let latest =
            services.filter_map(ServiceHealth::latest_failure).max_by_key(|it| it.ended_at);
        let of_stopped_watch = self.rotation().stop_reason().and(watch.tasks.current_task());
        latest.or(of_stopped_watch)
    }

    fn next_pane(&self) -> Pane {
        match self.pane {
            Pane::Overview if self.watches.has_several() => Pane::Services,
            Pane::Overview if self.watches.current().view.is_some() => Pane::Tasks,
            Pane::Overview | Pane::Services | Pane::Tasks => Pane::Events,
            Pane::Events => Pane::Overview,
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
            self.dialog = Some(Dialog::required_value(required, prompt));
        } else {
            let values = std::mem::take(&mut self.typed_values);
            self.required_values.clear();
            self.send_command(EngineCommand::SupplyValues(values));
        }
    }

    fn handle_choice(&mut self, prompt: RotationPrompt, cx: &ScreenContext) {
        match prompt {
            RotationPrompt::SendGoal(request) => self.send_goal(*request),
            RotationPrompt::Run(run) => self.start_run(run),
            RotationPrompt::Proceed(request) => self.proceed(*request),
            RotationPrompt::ResumeForward => self.dialog = Some(self.forward_dialog()),
            RotationPrompt::OverrideChecks(names) => self.plan_readers(names, cx.context),
            RotationPrompt::RollbackStep(step) => {
                self.dialog = Some(self.rollback_dialog(step, false));
            }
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
                self.dialog = Some(self.possible_readers_dialog());
            }
            RotationPrompt::AcceptPossibleReaders(names) => {
                self.deletion.consent.allow_possible_readers.extend(names);
                self.dialog = Some(self.deployment_code_dialog());
            }
            RotationPrompt::DeploymentCodeUpdated => {
                self.dialog = Some(self.final_deletion_dialog());
            }
            // These are answered by typing.
            RotationPrompt::Value(_)
            | RotationPrompt::Note
            | RotationPrompt::IgnoreReader
            | RotationPrompt::HandoffFolder
            | RotationPrompt::ConfirmDeletion
            | RotationPrompt::ConfirmPurge => {}
        }
    }
}

impl HasDialog for RotationScreen {
    type Prompt = RotationPrompt;

    fn dialog(&mut self) -> &mut Option<Dialog<RotationPrompt>> {
        &mut self.dialog
    }

    fn handle_reply(
        &mut self,
        reply: Reply<RotationPrompt>,
        cx: &ScreenContext,
    ) -> Result<AppRequest, Problem> {
        if self.engine_state == EngineState::Stopped {
            return Ok(AppRequest::Nothing);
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
            Reply::Typed(RotationPrompt::IgnoreReader, name) => {
                self.ignore_reader(&name)?;
                let text = format!("{} will be ignored when you continue", name.trim());
                self.add_events(cx.settings.clock.now(), [Tone::Warning.line(text)]);
            }
            Reply::Typed(RotationPrompt::Note, text) => {
                self.session.send(EngineCommand::AddNote(validate_note(&text)?));
            }
            Reply::Typed(RotationPrompt::HandoffFolder, folder) => {
                return hand_off(self.rotation(), &folder, cx);
            }
            Reply::TypedSecret(RotationPrompt::Value(required), value) => {
                value.validate(&required.variable, required.tier)?;
                self.typed_values.insert(required.variable, value);
                self.ask_for_next_value();
            }
            Reply::Dismissed | Reply::Typed(..) | Reply::TypedSecret(..) => {}
        }
        Ok(AppRequest::Nothing)
    }
}
