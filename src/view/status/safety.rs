//! The "Risk" part of a rotation's status: whether the operator can quit and leave it as it is.

use super::StatusSummary;
use crate::domain::{Generation, ValueOrigin};
use crate::exec::DeploymentOwner;
use crate::machine::{Resource, State, Step};
use crate::view::{Validity, credential_validity};

impl StatusSummary<'_> {
    /// Says whether it is safe to quit, and what risk remains, in one line.
    pub fn safety(&self) -> &'static str {
        self.remaining_risk().unwrap_or("Nothing is left to do.")
    }

    /// Says what is at risk if the operator leaves now, for the "Risk:" line of `status`.
    pub fn risk(&self) -> &'static str {
        self.remaining_risk().unwrap_or("None. Nothing is left to do.")
    }

    /// Describes the risk that remains. Returns `None` if the rotation has finished with none.
    fn remaining_risk(&self) -> Option<&'static str> {
        let is_emergency = self.rotation.header.plan.emergency;
        let risk = match self.state {
            State::Done | State::AwaitingDeletion if self.leaked_value_is_still_in_use() => {
                "NOT SAFE: other readers still use the old value, which may have leaked."
            }
            State::AwaitingDeletion if is_emergency => {
                "The old value may have leaked, and has not been deleted or revoked."
            }
            State::Done
                if is_emergency && self.rotation.remaining_old_secrets().next().is_some() =>
            {
                "The old secret was kept. If its value has leaked, rotate it in its other readers."
            }
            State::RolledBack if is_emergency => {
                "The old value is in use again. If it has leaked, it still has to be replaced."
            }
            State::RolledBack if self.rotation.header.plan.managed_resources.is_some() => {
                "Your code must have the old names again before anyone applies it."
            }
            State::Done if self.has_copied_a_newer_value() => {
                "Redeploy tasks that started before the newer value was copied. An audit shows how."
            }
            State::Done if self.a_service_lacks_the_new_references() => {
                "A service no longer uses the new secrets. Run an audit to see if it can start."
            }
            State::Done if self.old_credentials().any(|it| it == Validity::Valid) => {
                "An old credential is still valid, because a secret that has it was kept."
            }
            State::Done if is_emergency && self.has_revoked_every_old_value() => {
                "The old credentials are revoked. End any sessions that are still open with them."
            }
            State::Done if is_emergency && self.rotation.header.plan.in_place => {
                "If the old value has leaked, revoke it in the system that accepts it."
            }
            State::Done if is_emergency => {
                "If the old value has leaked, revoke it. Also update your infrastructure code."
            }
            State::Done if !self.rotation.header.scope.old_secrets().is_empty() => {
                "Make sure that your infrastructure code no longer uses the old names."
            }
            State::RolledBack if self.rotation.header.plan.in_place => {
                "Tasks that were not replaced may have the new value. An audit finds them."
            }
            State::Done | State::RolledBack => return None,
            State::Closed if self.rotation.is_exported() => {
                "This copy of the journal may be out of date."
            }
            State::Closed => "Nothing more will be changed or cleaned up.",
            State::Running
            | State::RollingBack
            | State::Paused
            | State::Failed
            | State::AwaitingDeletion
            | State::RollbackFailed => self.unfinished_safety(),
        };
        Some(risk)
    }

    /// Says whether it is safe to leave an unfinished rotation. The first case that applies wins.
    fn unfinished_safety(&self) -> &'static str {
        let rotation = self.rotation;
        let update = rotation.progress(Step::Update);
        let is_deploying = update.has_changes
            && !rotation.targets().is_empty()
            && !rotation.progress(Step::Watch).complete;
        let is_paused = self.state == State::Paused;
        if self.state.is_in_progress() && self.unfinished_hook().is_some() {
            "A hook is running. Quit once to wait for it, or twice to interrupt it."
        } else if self.someone_else_has_deployed_since() {
            "Someone else has deployed since this rotation ran. Quitting changes nothing."
        } else if self.has_impact() && self.state.is_in_progress() {
            "A service is not healthy. If you quit, nothing watches its deployment."
        } else if self.has_impact() {
            "A service is not healthy. Quitting does not fix that."
        } else if rotation.header.plan.in_place && rotation.next_step_to_undo().is_some() {
            self.in_place_safety()
        } else if matches!(self.state, State::Failed | State::RollbackFailed) && is_deploying {
            match self.health {
                Some(_) => "This rotation has deleted nothing. Its deployment is still in ECS.",
                None => "This rotation has deleted nothing. The service may be unhealthy.",
            }
        } else if rotation.header.plan.emergency && !self.state.is_in_progress() && !is_deploying {
            "The old value may have leaked, and this rotation has not finished replacing it."
        } else if rotation.header.scope.is_sweep() {
            "This sweep does not change any service. It is safe to quit."
        } else if self.state == State::AwaitingDeletion
            && rotation.header.plan.managed_resources.is_some()
        {
            "It is safe to quit. Let nobody apply the code until the handoff is done."
        } else if rotation.has_revoked_a_credential() && !self.has_deleted_an_old_secret() {
            "An old credential is revoked, and a rollback enables it again. It is safe to quit."
        } else if self.has_deleted_an_old_secret() && !rotation.cleanup().ignored_readers.is_empty()
        {
            "A deleted secret may have a reader that was ignored. It is safe to quit."
        } else if self.has_deleted_an_old_secret() {
            "This rotation has deleted only secrets with no readers. It is safe to quit."
        } else if matches!(self.state, State::RollingBack | State::RollbackFailed) {
            "It is safe to quit. Resume later to finish the rollback."
        } else if is_paused && rotation.code_deploy_may_be_waiting() {
            "This rotation has deleted nothing. Nobody is watching the deployment, and CodeDeploy \
             may be waiting for approval to continue."
        } else if is_paused && is_deploying {
            "This rotation has deleted nothing. The deployment continues unwatched."
        } else if update.has_changes || update.undone {
            "This rotation has deleted nothing. It is safe to quit."
        } else if rotation.targets().is_empty() {
            "This rotation has not changed any rule or schedule. It is safe to quit."
        } else {
            "This rotation has not changed the service. It is safe to quit."
        }
    }

    fn in_place_safety(&self) -> &'static str {
        if self.rotation.overwritten_secrets().is_none() {
            "Running tasks may have the new value until a rollback replaces them."
        } else if self.state == State::RollbackFailed {
            "The old value has not been restored. Quitting changes nothing."
        } else {
            "Every task that starts gets the new value. A rollback restores the old one."
        }
    }

    /// Returns whether this is an emergency, and the last search found a reader of an old secret.
    fn leaked_value_is_still_in_use(&self) -> bool {
        let rotation = self.rotation;
        let has_reader = |old| {
            let found = rotation.last_reader_search().and_then(|search| search.for_secret(old));
            found.is_some_and(|found| !found.readers.is_empty())
        };
        rotation.header.plan.emergency
            && !rotation.has_added_readers_since_search()
            && rotation.remaining_old_secrets().any(has_reader)
    }

    fn old_credentials(&self) -> impl Iterator<Item = Validity> {
        let rotators = self.rotation.rotators().into_iter();
        rotators.map(|rotator| credential_validity(self.rotation, rotator.name, Generation::Old))
    }

    fn has_revoked_every_old_value(&self) -> bool {
        let mut inputs = self.rotation.header.scope.inputs();
        self.rotation.has_revoked_a_credential()
            && inputs.all(|it| it.origin == ValueOrigin::Rotator)
    }

    fn has_copied_a_newer_value(&self) -> bool {
        let mut effects = self.rotation.effects();
        effects.any(|(id, effect)| {
            matches!(id.resource, Resource::NewerValueCopy(_)) && effect.is_active()
        })
    }

    fn has_deleted_an_old_secret(&self) -> bool {
        self.rotation.effects().any(|(id, effect)| {
            id.step == Step::Delete
                && matches!(id.resource, Resource::Secret(_))
                && effect.is_active()
        })
    }

    /// Returns whether AWS shows a service on a revision that this rotation did not leave it on.
    fn someone_else_has_deployed_since(&self) -> bool {
        let Some(aws) = self.aws else {
            return false;
        };
        aws.services.iter().any(|(service, (revision, owner))| {
            let deployment = self.rotation.deployment(service);
            match owner {
                DeploymentOwner::Theirs | DeploymentOwner::BuiltOnOurs => {
                    deployment.is_none_or(|deployment| deployment.revision != *revision)
                }
                DeploymentOwner::Ours => {
                    self.rotation.active_effect(&Step::Update.service(service)).is_none()
                }
                DeploymentOwner::Original | DeploymentOwner::Rebased => {
                    deployment.is_some() && self.state == State::AwaitingDeletion
                }
            }
        })
    }

    /// Returns whether AWS shows a service on a revision without the new references. An in-place
    /// rotation has no new references.
    fn a_service_lacks_the_new_references(&self) -> bool {
        let Some(aws) = self.aws else {
            return false;
        };
        let lacks_references = |owner: &DeploymentOwner| match owner {
            DeploymentOwner::Original | DeploymentOwner::Rebased | DeploymentOwner::Theirs => true,
            DeploymentOwner::Ours | DeploymentOwner::BuiltOnOurs => false,
        };
        !self.rotation.header.plan.in_place
            && aws.services.values().any(|(_, owner)| lacks_references(owner))
    }
}
