//! Decides which keys work on the rotation screen. The footer drops the later ones first.

use super::RotationScreen;
use super::actions::{Pane, RotationAction};
use crate::exec::NextAction;
use crate::machine::{State, Step};
use crate::tui::keys::{Bindings, Key, NOT_IN_FOOTER};
use crate::tui::widgets::Filter;

type Keys = Bindings<RotationAction>;

impl RotationScreen {
    /// Returns the keys that currently work.
    pub(super) fn bindings(&self) -> Keys {
        let mut keys = Keys::default();
        if self.is_idle() && self.is_available(NextAction::HandOff) {
            let description = "Write the files that let Terraform or Pulumi adopt this rotation";
            keys.bind(Key::HandOff, RotationAction::HandOff, "hand off", description);
        }
        if self.shows_deletion_table() {
            self.bind_deletion_keys(&mut keys);
        }
        if let Some(wait) = self.watches.current().code_deploy_wait() {
            let description = "Tell CodeDeploy to continue now (asks first)";
            keys.bind(
                Key::Continue,
                RotationAction::ContinueCodeDeploy(wait),
                "continue",
                description,
            );
        }
        self.bind_pane_keys(&mut keys);
        self.bind_recovery_keys(&mut keys);
        self.bind_navigation_keys(&mut keys);
        self.bind_occasional_keys(&mut keys);
        let has_failed = self.is_idle() && self.status().state == State::Failed;
        if has_failed || self.impact.calls_for_rollback(self.rotation()) {
            keys.put_first(Key::RollBack);
        }
        keys
    }

    /// Binds the keys of the table of old secrets before step 5.
    fn bind_deletion_keys(&self, keys: &mut Keys) {
        let has_deletions = self.deletion_count() > 0;
        if self.can_add_readers() && !self.is_searching() {
            let description = "Move the other readers to the new secrets (asks first)";
            keys.bind(
                Key::IncludeReaders,
                RotationAction::IncludeReaders,
                "move readers",
                description,
            );
        }
        if !self.is_searching() {
            let label = if has_deletions {
                "delete"
            } else if self.retains_all() {
                "finish"
            } else {
                "resume"
            };
            keys.bind(Key::Enter, RotationAction::Resume, label, "Run step 5 (asks first)");
        }
        self.bind_override_keys(keys);
        if self.current_old_secret().is_some_and(|old| self.deletion_summary().is_edited(&old)) {
            let description = "Choose whether to copy this secret's newer value";
            keys.bind(
                Key::NewerValue,
                RotationAction::DecideNewerValue,
                "newer value",
                description,
            );
        }

        let description = "Switch between retaining and deleting this secret";
        keys.bind(Key::Select, RotationAction::ToggleRetain, "retain", description);
        let description = "Show all search results for this secret";
        keys.bind(Key::Inspect, RotationAction::ShowSecretDetails, "details", description);
        let label = if has_deletions { NOT_IN_FOOTER } else { "retain all" };
        keys.bind(
            Key::SelectAll,
            RotationAction::ToggleRetainAll,
            label,
            "Retain all old secrets, or none",
        );
        keys.bind(
            Key::Refresh,
            RotationAction::SearchAgain,
            NOT_IN_FOOTER,
            "Search for readers again",
        );
    }

    fn bind_override_keys(&self, keys: &mut Keys) {
        if !self.ignorable_readers().is_empty() {
            let description = "Ignore a reader that does not need the secret (asks first)";
            keys.bind(Key::Override, RotationAction::IgnoreReader, "ignore reader", description);
        }
        if self.is_blocked_by_strict_mode() {
            let description = "Turn strict mode off for this rotation (asks first)";
            keys.bind(
                Key::StrictOff,
                RotationAction::TurnStrictOff,
                "strict mode off",
                description,
            );
        }
    }

    /// Binds Enter, and Esc where it returns from a service's tasks to the list of services.
    fn bind_pane_keys(&self, keys: &mut Keys) {
        match self.pane {
            Pane::Services => {
                if self.watches.current().view.is_some() {
                    let action = RotationAction::ShowPane(Pane::Tasks);
                    keys.bind(Key::Enter, action, "tasks", "Show this service's tasks");
                }
            }
            Pane::Tasks => {
                if self.watches.has_several() {
                    let action = RotationAction::ShowPane(Pane::Services);
                    keys.bind(Key::Back, action, "services", "Go to the list of services");
                }
                let description = "Show the details of the current task";
                keys.bind(Key::Enter, RotationAction::ShowTaskDetails, "details", description);
            }
            Pane::Overview if self.shows_deletion_table() => {}
            Pane::Overview | Pane::Events => {
                if self.has_resume_key() {
                    let label = self.resume_label();
                    keys.bind(Key::Enter, RotationAction::Resume, label, "Resume (asks first)");
                }
                // A rollback or a revocation can be blocked too, and they have no table.
                self.bind_override_keys(keys);
            }
        }
    }

    fn has_resume_key(&self) -> bool {
        if self.is_idle() && !self.required_values.is_empty() {
            true
        } else if self.rotation().has_unfinished_rollback() {
            self.rollback_to_resume().is_some()
                || (self.accepts_commands() && self.is_available(NextAction::Forward))
        } else {
            self.is_idle() && self.status().state != State::Done && self.can_resume()
        }
    }

    fn resume_label(&self) -> &'static str {
        let state = self.status().state;
        if !self.required_values.is_empty() {
            "type the value"
        } else if self.rollback_to_resume().is_some() {
            "resume rollback"
        } else if self.is_busy() {
            NOT_IN_FOOTER
        } else if state == State::Failed {
            "try again"
        } else if self.rotation().has_unfinished_rollback()
            || matches!(state, State::RolledBack | State::Closed)
        {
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
        let rotation = self.rotation();
        let can_roll_back = self.is_available(NextAction::RollBack)
            || self.is_available(NextAction::Rebase)
            || rotation.has_unfinished_rollback();
        if self.accepts_commands() && (can_roll_back || rotation.next_step_to_undo().is_some()) {
            let is_rolling_back = self.is_busy() && rotation.has_rollback_goal();
            let label = if can_roll_back && !is_rolling_back { "roll back" } else { NOT_IN_FOOTER };
            let description = "Roll back some or all steps (asks first)";
            keys.bind(Key::RollBack, RotationAction::RollBack, label, description);
        }
        if self.is_idle() && self.is_available(NextAction::Adopt) {
            let description = "Watch someone else's deployment instead of ours";
            keys.bind(Key::Adopt, RotationAction::Adopt, "adopt", description);
        }
        if self.task_for_logs().is_some() {
            let description = "Show the logs of the current task, or of the one that failed";
            keys.bind(Key::Logs, RotationAction::ShowTaskLogs, "logs", description);
        }
    }

    fn bind_navigation_keys(&self, keys: &mut Keys) {
        let description = "Switch pane: overview, tasks, events";
        keys.bind(Key::Next, RotationAction::NextPane, "panes", description);
        let esc_shows_services = self.pane == Pane::Tasks && self.watches.has_several();
        if !self.is_busy() && !esc_shows_services {
            keys.bind(Key::Back, RotationAction::Leave, "back", "Go to the list of rotations");
        }
    }

    /// Binds the keys that are needed least often.
    fn bind_occasional_keys(&self, keys: &mut Keys) {
        let rotation = self.rotation();
        keys.bind(Key::Report, RotationAction::ShowReport, "report", "Read this rotation's report");
        if self.is_idle() {
            keys.bind(Key::Note, RotationAction::AddNote, "note", "Add a note to the journal");
        }
        if self.shows_text() {
            keys.list(self.scroll.key_help());
        }
        if self.pane == Pane::Tasks {
            keys.bind(
                Key::Sort,
                RotationAction::SortTasks,
                "sort",
                "Change the order of the tasks",
            );
            keys.list([Filter::KEY_HELP]);
        }

        let state = self.status().state;
        let can_purge = state.is_finished() || state == State::AwaitingDeletion;
        if self.is_idle() && can_purge && rotation.has_something_to_purge() {
            let description = "Permanently delete this rotation's trash (asks first)";
            keys.bind(Key::Purge, RotationAction::Purge, "purge trash", description);
        }
        if self.is_idle() && self.is_available(NextAction::Abandon) {
            let description = "Abandon the rotation and leave AWS as it is (asks first)";
            keys.bind(Key::Abandon, RotationAction::Abandon, "abandon", description);
        }
    }

    fn accepts_commands(&self) -> bool {
        self.is_idle() || self.is_busy()
    }
}
