//! Decides which keys work on the rotation screen. The footer drops the later ones first.

use crossterm::event::KeyCode;

use super::RotationScreen;
use super::actions::{Pane, RotationAction};
use crate::exec::NextAction;
use crate::machine::{State, Step};
use crate::tui::keys::{Bindings, NOT_IN_FOOTER};

type Keys = Bindings<RotationAction>;

impl RotationScreen {
    /// Returns the keys that currently work.
    pub(super) fn bindings(&self) -> Keys {
        let mut keys = Keys::default();
        if self.shows_deletion_table() {
            self.bind_deletion_keys(&mut keys);
        }
        if let Some(wait) = self.watches.current().code_deploy_wait() {
            let description = "Tell CodeDeploy to continue now (asks first)";
            keys.letter('C', RotationAction::ContinueCodeDeploy(wait), "continue", description);
        }
        self.bind_pane_keys(&mut keys);
        self.bind_recovery_keys(&mut keys);
        self.bind_undo_keys(&mut keys);
        self.bind_navigation_keys(&mut keys);
        self.bind_occasional_keys(&mut keys);
        keys
    }

    /// Binds the keys of the table of old secrets before step 5.
    fn bind_deletion_keys(&self, keys: &mut Keys) {
        let has_deletions = self.deletion_count() > 0;
        if !self.deletion.is_searching() {
            let label = if has_deletions {
                "delete"
            } else if self.retains_all() {
                "finish"
            } else {
                "resume"
            };
            keys.key(KeyCode::Enter, RotationAction::Resume, label, "Run step 5 (asks first)");
        }
        self.bind_strict_mode_key(keys);
        if self.current_old_secret().is_some_and(|old| self.deletion_summary().is_edited(&old)) {
            let description = "Choose whether to copy this secret's newer value";
            keys.letter('c', RotationAction::DecideNewerValue, "newer value", description);
        }

        let description = "Switch between retaining and deleting this secret";
        keys.letter(' ', RotationAction::ToggleRetain, "retain", description);
        let description = "Show all search results for this secret";
        keys.letter('i', RotationAction::ShowSecretDetails, "details", description);
        let label = if has_deletions { NOT_IN_FOOTER } else { "retain all" };
        keys.letter('a', RotationAction::ToggleRetainAll, label, "Retain all old secrets, or none");
        keys.letter('r', RotationAction::SearchAgain, NOT_IN_FOOTER, "Search for readers again");
    }

    fn bind_strict_mode_key(&self, keys: &mut Keys) {
        if self.is_blocked_by_strict_mode() {
            let description = "Turn strict mode off for this rotation (asks first)";
            keys.letter('S', RotationAction::TurnStrictOff, "strict mode off", description);
        }
    }

    /// Binds Enter, and Esc where it returns from a service's tasks to the list of services.
    fn bind_pane_keys(&self, keys: &mut Keys) {
        match self.pane {
            Pane::Services => {
                if self.watches.current().view.is_some() {
                    let action = RotationAction::ShowPane(Pane::Tasks);
                    keys.key(KeyCode::Enter, action, "tasks", "Show this service's tasks");
                }
            }
            Pane::Tasks => {
                if self.watches.has_several() {
                    let action = RotationAction::ShowPane(Pane::Services);
                    keys.key(KeyCode::Esc, action, "services", "Go to the list of services");
                }
                let description = "Show the details of the current task";
                keys.key(KeyCode::Enter, RotationAction::ShowTaskDetails, "details", description);
            }
            Pane::Overview if self.shows_deletion_table() => {}
            Pane::Overview | Pane::Events | Pane::AwsCalls => {
                if self.has_resume_key() {
                    let label = self.resume_label();
                    keys.key(KeyCode::Enter, RotationAction::Resume, label, "Resume (asks first)");
                }
                // Strict mode can also block a rollback or a revocation, which have no table.
                self.bind_strict_mode_key(keys);
            }
        }
    }

    fn has_resume_key(&self) -> bool {
        if !self.is_idle() || self.status().state == State::Done {
            false
        } else if !self.required_values.is_empty() {
            true
        } else if self.rotation().has_unfinished_rollback() {
            self.is_available(NextAction::Resume)
        } else {
            self.can_resume()
        }
    }

    fn resume_label(&self) -> &'static str {
        let state = self.status().state;
        if !self.required_values.is_empty() {
            "type the value"
        } else if self.rotation().has_unfinished_rollback() {
            "resume rollback"
        } else if state == State::Failed {
            "resume"
        } else if matches!(state, State::RolledBack | State::Closed) {
            "resume forward"
        } else if self.is_at_deletion() {
            "review step 5"
        } else if self.rotation().next_forward_step() == Step::Delete {
            "finish"
        } else {
            "resume"
        }
    }

    /// Binds the keys for when someone else has deployed or tasks have failed.
    fn bind_recovery_keys(&self, keys: &mut Keys) {
        if self.is_idle() && self.is_available(NextAction::Rebase) {
            let description = "Roll back, but keep the changes that someone else deployed";
            keys.letter('B', RotationAction::Rebase, "rebase", description);
        }
        if self.is_idle() && self.is_available(NextAction::Adopt) {
            let description = "Watch someone else's deployment instead of ours";
            keys.letter('A', RotationAction::Adopt, "adopt", description);
        }
        let shows_stopped_watch = self.pane == Pane::Overview
            && self.rotation().stop_reason().is_some()
            && self.watches.current().view.is_some();
        if self.pane == Pane::Tasks || shows_stopped_watch {
            let description = "Show the last log lines of the current task";
            keys.letter('l', RotationAction::ShowTaskLogs, "logs", description);
        }
    }

    fn bind_undo_keys(&self, keys: &mut Keys) {
        let rotation = self.rotation();
        let can_roll_back =
            self.is_available(NextAction::RollBack) || rotation.has_unfinished_rollback();
        let is_rolling_back = self.is_busy() && rotation.has_rollback_goal();
        let is_in_footer = can_roll_back && !is_rolling_back;

        if self.can_undo_a_step() {
            let label = if is_in_footer { "undo step" } else { NOT_IN_FOOTER };
            let description = "Undo the last step (asks first)";
            keys.letter('u', RotationAction::UndoLastStep, label, description);
        }
        if self.accepts_commands() && can_roll_back {
            let label = if is_in_footer { "roll back" } else { NOT_IN_FOOTER };
            keys.letter('R', RotationAction::RollBack, label, "Roll back all steps (asks first)");
        }
    }

    fn bind_navigation_keys(&self, keys: &mut Keys) {
        let description = "Switch pane: overview, tasks, events, AWS calls";
        keys.key(KeyCode::Tab, RotationAction::NextPane, "panes", description);
        let esc_shows_services = self.pane == Pane::Tasks && self.watches.has_several();
        if !self.is_busy() && !esc_shows_services {
            keys.key(KeyCode::Esc, RotationAction::GoHome, "home", "Go to the list of rotations");
        }
    }

    /// Binds the keys that are needed least often.
    fn bind_occasional_keys(&self, keys: &mut Keys) {
        let rotation = self.rotation();
        if self.can_undo_a_step() {
            let description = "Choose how many steps to roll back";
            keys.letter('b', RotationAction::ChooseRollbackStep, "undo more", description);
        }
        if self.accepts_commands()
            && rotation.has_unfinished_rollback()
            && self.is_available(NextAction::Forward)
        {
            let description = "Cancel the rollback and resume the rotation (asks first)";
            keys.letter('f', RotationAction::ResumeForward, "resume forward", description);
        }
        if self.pane == Pane::Tasks {
            keys.letter('s', RotationAction::SortTasks, "sort", "Change the order of the tasks");
            keys.letter('/', RotationAction::FilterTasks, "filter", "Filter the tasks");
        }

        let state = self.status().state;
        let can_purge = state.is_finished() || state == State::AwaitingDeletion;
        if self.is_idle() && can_purge && !rotation.in_trash().is_empty() {
            let description = "Permanently delete this rotation's trash (asks first)";
            keys.letter('P', RotationAction::Purge, "purge trash", description);
        }
        if self.is_idle() && self.is_available(NextAction::Abandon) {
            let description = "Abandon the rotation and leave AWS as it is (asks first)";
            keys.letter('X', RotationAction::Abandon, "abandon", description);
        }
    }

    fn accepts_commands(&self) -> bool {
        self.is_idle() || self.is_busy()
    }

    fn can_undo_a_step(&self) -> bool {
        self.accepts_commands() && self.rotation().next_step_to_undo().is_some()
    }
}
