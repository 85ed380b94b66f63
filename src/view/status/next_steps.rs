//! Whether it is safe to walk away, and the commands to run next.

use super::StatusSummary;
use crate::domain::HookPoint;
use crate::exec::{DeploymentOwner, NextAction, available_actions};
use crate::machine::{EffectPhase, Resource, State, Step};
use crate::view::CommandBuilder;

/// A command that the operator can run next.
pub struct NextCommand {
    pub action: NextAction,
    pub purpose: &'static str,
    pub command: String,
}

impl StatusSummary<'_> {
    pub(super) fn unfinished_hook(&self) -> Option<HookPoint> {
        self.rotation.effects().find_map(|(slot, effect)| match slot.resource {
            Resource::Hook(id) if effect.is_unsettled() => Some(id.moment),
            _ => None,
        })
    }

    /// Whether AWS shows a service on a revision that this rotation did not leave it on.
    fn was_redeployed(&self) -> bool {
        let mut services = self.aws.iter().flat_map(|aws| &aws.services);
        services.any(|(service, (revision, standing))| {
            let launch = self.rotation.launch(service);
            match standing {
                DeploymentOwner::Theirs | DeploymentOwner::BuiltOnOurs => {
                    launch.is_none_or(|it| it.revision != *revision)
                }
                DeploymentOwner::Ours => {
                    self.rotation.live(&Step::Update.service(service)).is_none()
                }
                DeploymentOwner::Original | DeploymentOwner::Rebased => {
                    launch.is_some() && self.state == State::AwaitingDeletion
                }
            }
        })
    }

    fn has_left_the_new_references(&self) -> bool {
        let mut services = self.aws.iter().flat_map(|aws| aws.services.values());
        !self.rotation.header.plan.in_place
            && services.any(|(_, it)| {
                matches!(
                    it,
                    DeploymentOwner::Original | DeploymentOwner::Rebased | DeploymentOwner::Theirs
                )
            })
    }

    /// Whether it is safe to stop, in one line.
    pub fn safety(&self) -> &'static str {
        let rotation = self.rotation;
        let deploying =
            rotation.progress(Step::Update).touched && !rotation.progress(Step::Watch).complete;
        let deleted = rotation.effects().any(|(slot, it)| {
            slot.step == Step::Delete
                && matches!(slot.resource, Resource::Secret(_))
                && it.phase != EffectPhase::Undone
        });
        match self.state {
            State::Done
                if rotation.effects().any(|(slot, it)| {
                    matches!(slot.resource, Resource::Carry(_)) && it.is_live()
                }) =>
            {
                "Tasks that began before the carry have the earlier value: redeploy them. An audit names the command."
            }
            State::RolledBack if rotation.header.plan.in_place => {
                "Tasks that it did not replace may have the new value; an audit finds them."
            }
            state if state.is_moving() && self.unfinished_hook().is_some() => {
                "A hook is running. Quitting once waits for it; twice cuts it off."
            }
            State::Done if self.has_left_the_new_references() => {
                "A service has left the new parameters. An audit shows whether it can start."
            }
            State::Done | State::RolledBack => "Nothing is left to do.",
            State::Closed if rotation.is_exported() => {
                "This copy of the journal may be out of date."
            }
            State::Closed => "Nothing more will be changed or cleaned up.",
            _ if self.was_redeployed() => {
                "Someone else has deployed since. Quitting changes nothing."
            }
            _ if rotation.header.plan.in_place && rotation.undoable().is_some() => {
                match rotation.overwritten() {
                    Some(_) if self.state == State::RollbackFailed => {
                        "The old value has not been restored. Quitting changes nothing."
                    }
                    Some(_) => {
                        "Every task that starts gets the new value. A rollback restores the old one."
                    }
                    None => "Running tasks may have the new value until a rollback replaces them.",
                }
            }
            State::Failed | State::RollbackFailed if deploying => {
                "This rotation has deleted nothing. The service is not known to be healthy."
            }
            _ if rotation.header.scope.is_sweep() => "No service is touched. It is safe to quit.",
            _ if deleted => {
                "This rotation has deleted only what had no reader. It is safe to quit."
            }
            State::RollingBack | State::RollbackFailed => {
                "It is safe to quit; resuming finishes the rollback."
            }
            State::Paused if rotation.may_keep_code_deploy_waiting() => {
                "This rotation has deleted nothing. Nobody is watching, and CodeDeploy may be waiting to be continued."
            }
            State::Paused if deploying => {
                "This rotation has deleted nothing. ECS continues, but nobody is watching it."
            }
            _ if rotation.progress(Step::Update).touched
                || rotation.progress(Step::Update).undone =>
            {
                "This rotation has deleted nothing. It is safe to quit."
            }
            _ => "This rotation has not changed the service. It is safe to quit.",
        }
    }

    /// What the operator can do next.
    pub fn actions(&self) -> Vec<NextAction> {
        available_actions(self.rotation, self.state, self.aws)
    }

    /// The command for each of those, and what it is for.
    pub fn next(&self, commands: &CommandBuilder) -> Vec<NextCommand> {
        let command = |action| NextCommand {
            action,
            purpose: self.purpose(action),
            command: self.command(action, commands),
        };
        self.actions().into_iter().map(command).collect()
    }

    fn purpose(&self, action: NextAction) -> &'static str {
        let rotation = self.rotation;
        match (action, self.state) {
            (NextAction::Follow, _) => "follow it",
            (NextAction::Resume, _) if rotation.is_returning() => "finish the rollback",
            (NextAction::Resume, State::Paused) if rotation.may_keep_code_deploy_waiting() => {
                "see where it stands"
            }
            (NextAction::Resume, State::Failed) if rotation.step() == Step::Watch => {
                "once it is fixed"
            }
            (NextAction::Resume, _) => "resume",
            (NextAction::Continue, _) => "resume, and continue CodeDeploy",
            (NextAction::Forward, State::RolledBack) => "try again",
            (NextAction::Forward, State::Closed) => "reopen",
            (NextAction::Forward, _) => "go forward",
            (NextAction::Adopt, _) => "watch theirs",
            (NextAction::ReviewDeletion, _) => "review and delete",
            (NextAction::Delete, State::AwaitingDeletion) => "delete now",
            (NextAction::Delete, _) => "resume and delete",
            (NextAction::Retain, _) => "keep them",
            (NextAction::DeleteRetained, _) => "delete the retained",
            (NextAction::RollBack, State::Done) => "undo it all",
            (NextAction::RollBack, _) => "roll back",
            (NextAction::Rebase, _) => "roll back, keeping their changes",
            (NextAction::Abandon, _) => "abandon",
            (NextAction::Purge, _) => "empty the trash",
            (NextAction::Report, _) => "update your code",
            (NextAction::Import, _) => "on the other machine",
            (NextAction::Export, _) => "write the file again",
        }
    }

    fn command(&self, action: NextAction, commands: &CommandBuilder) -> String {
        let on = |verb, flags: &[&str]| commands.on(verb, self.rotation, flags);
        match action {
            NextAction::Follow => on("status", &["--follow"]),
            NextAction::Resume | NextAction::ReviewDeletion => on("resume", &[]),
            NextAction::Continue => on("resume", &["--yes", "--continue", "reroute,termination"]),
            NextAction::Forward => on("resume", &["--forward"]),
            NextAction::Adopt => on("resume", &["--adopt"]),
            NextAction::Delete if self.is_unproven() => {
                on("resume", &["--yes", "--delete-old", "--allow-unproven"])
            }
            NextAction::Delete => on("resume", &["--yes", "--delete-old"]),
            NextAction::Retain => on("resume", &["--yes", "--retain-old"]),
            NextAction::DeleteRetained => on("resume", &["--no-retain"]),
            NextAction::RollBack => on("rollback", &[]),
            NextAction::Rebase => on("rollback", &["--rebase"]),
            NextAction::Abandon => on("abandon", &[]),
            NextAction::Purge => on("purge", &[]),
            NextAction::Report => on("report", &[]),
            NextAction::Import => commands.line(["import", "FILE"]),
            NextAction::Export => on("export", &["--output", "FILE"]),
        }
    }
}
