//! The "Next" part of a rotation's status: the commands that the operator can run.

use super::StatusSummary;
use crate::exec::NextAction;
use crate::machine::{State, Step};
use crate::view::CommandBuilder;

/// A command that the operator can run next.
pub struct NextCommand {
    /// The action that the command performs.
    pub action: NextAction,
    /// What the command is for, in a few words.
    pub purpose: &'static str,
    /// The command line, ready to paste into a shell.
    pub command: String,
}

impl StatusSummary<'_> {
    /// Returns a command for each action that is available.
    pub fn next_commands(&self, commands: &CommandBuilder) -> Vec<NextCommand> {
        let next_command = |action| NextCommand {
            action,
            purpose: self.purpose(action),
            command: self.command(action, commands),
        };
        self.actions().into_iter().map(next_command).collect()
    }

    fn purpose(&self, action: NextAction) -> &'static str {
        let rotation = self.rotation;
        match (action, self.state) {
            (NextAction::Follow, _) => "follow its progress",
            (NextAction::Resume, _) if rotation.has_unfinished_rollback() => "finish the rollback",
            (NextAction::Resume, State::Paused) if rotation.code_deploy_may_be_waiting() => {
                "resume watching"
            }
            (NextAction::Resume, State::Failed) if rotation.step() == Step::Watch => {
                "resume after fixing the cause"
            }
            (NextAction::Resume, _) => "resume",
            (NextAction::Continue, _) => "resume, and tell CodeDeploy to continue",
            (NextAction::Forward, State::RolledBack) => "try again",
            (NextAction::Forward, State::Closed) => "reopen",
            (NextAction::Forward, _) => "resume the rotation instead",
            (NextAction::Adopt, _) => "adopt their deployment",
            (NextAction::ReviewDeletion, _) => "review and delete",
            (NextAction::Delete, State::AwaitingDeletion) => "delete now",
            (NextAction::Delete, _) => "resume and delete",
            (NextAction::IncludeReaders, _) => "move the other readers too",
            (NextAction::Retain, _) => "keep the old secrets",
            (NextAction::DeleteRetained, _) => "delete the retained secrets",
            (NextAction::RollBack, State::Done) => "roll back everything",
            (NextAction::RollBack, _) => "roll back",
            (NextAction::Rebase, _) => "roll back, keeping their changes",
            (NextAction::Abandon, _) => "abandon",
            (NextAction::Purge, _) if rotation.deactivated_keys().is_empty() => "empty the trash",
            (NextAction::Purge, _) => "delete the inactive key, empty the trash",
            (NextAction::Report, _) => "update your infrastructure code",
            (NextAction::HandOff, _) => "hand off to your code, if not done yet",
            (NextAction::Import, _) => "import it on the other machine",
            (NextAction::Export, _) => "export it again",
        }
    }

    /// Returns the command line for an action. These commands are also values in the JSON output,
    /// so a flag that has a newer name keeps its original name here.
    fn command(&self, action: NextAction, commands: &CommandBuilder) -> String {
        let command =
            |subcommand, flags: &[&str]| commands.for_rotation(subcommand, self.rotation, flags);
        match action {
            NextAction::Follow => command("status", &["--follow"]),
            NextAction::Resume | NextAction::ReviewDeletion => command("resume", &[]),
            NextAction::Continue => {
                command("resume", &["--yes", "--continue", "reroute,termination"])
            }
            NextAction::Forward => command("resume", &["--forward"]),
            NextAction::Adopt => command("resume", &["--adopt"]),
            NextAction::Delete if self.is_unverified() => {
                command("resume", &["--yes", "--delete-old", "--allow-unproven"])
            }
            NextAction::Delete => command("resume", &["--yes", "--delete-old"]),
            NextAction::IncludeReaders => command("resume", &["--include-readers"]),
            NextAction::Retain => command("resume", &["--yes", "--retain-old"]),
            NextAction::DeleteRetained => command("resume", &["--no-retain"]),
            NextAction::RollBack => command("rollback", &[]),
            NextAction::Rebase => command("rollback", &["--rebase"]),
            NextAction::Abandon => command("abandon", &[]),
            NextAction::Purge => command("purge", &[]),
            NextAction::Report => command("report", &[]),
            NextAction::HandOff => commands.for_handoff(self.rotation),
            NextAction::Import => commands.line(["import", "FILE"]),
            NextAction::Export => command("export", &["--output", "FILE"]),
        }
    }
}
