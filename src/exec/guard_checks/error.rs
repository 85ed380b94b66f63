//! The ways in which a guard can fail, and how each is explained to the operator.

use super::undone::UndoneChanges;
use crate::domain::{ErrorKind, Problem, Remedy, RevisionArn, SecretName, ServiceRef, TriggerRef};

/// Why a guard does not allow a write. Lists of names are already formatted for display.
#[derive(Debug, thiserror::Error)]
pub enum GuardError {
    /// The results of the guards were never all recent at the same time.
    #[error("the safety checks keep expiring before the write can be sent")]
    ChecksKeepExpiring,
    /// The search for readers returned an error.
    #[error("nothing is deleted or revoked, because the search for readers failed")]
    SearchFailed(#[source] Problem),
    /// Some places could not be searched for readers, and the operator has not accepted that.
    #[error("{consequence}, because the search for readers was incomplete")]
    SearchIncomplete { consequence: &'static str, places: String },
    /// Something may read a secret by itself, and the operator has not accepted that.
    #[error("{consequence}, because something may read a secret directly")]
    PossibleReaders { consequence: &'static str, readers: String },
    /// Some places could not be searched for readers, which strict mode does not allow.
    #[error("{consequence}, because the search for readers was incomplete")]
    SearchIncompleteInStrictMode { consequence: &'static str, places: String },

    /// The service is no longer on the deployment that the step saw.
    #[error("someone else keeps deploying {0}")]
    ServiceChanged(ServiceRef),
    /// Someone else deployed a revision without some of the rotation's changes.
    #[error("step 5 is blocked, because {service} is on {revision}")]
    NewReferencesRemoved { service: ServiceRef, revision: RevisionArn, undone: UndoneChanges },
    /// No task of the service has run with the new secrets.
    #[error("step 5 is blocked, because the desired count of {0} is 0")]
    NotVerified(ServiceRef),
    /// The service failed its health check.
    #[error("step 5 is blocked, because {service} is no longer healthy")]
    Unhealthy {
        service: ServiceRef,
        #[source]
        failure: Problem,
    },
    /// A service or a trigger runs the revision.
    #[error("{revision} is not deregistered, because it is in use")]
    RevisionInUse { revision: RevisionArn, users: String },

    /// Someone else pointed a trigger at a revision without some of the rotation's changes.
    #[error("{trigger} runs {revision}, which does not have the new secrets")]
    TriggerLacksReferences { trigger: TriggerRef, revision: RevisionArn, undone: UndoneChanges },
    /// Someone else pointed a trigger at another revision before step 3.
    #[error("{trigger} is not updated, because someone else has pointed it at {revision}")]
    TriggerChanged { trigger: TriggerRef, revision: RevisionArn },
    /// A trigger that the rotation is for has been deleted.
    #[error("{0} no longer exists, or no longer runs an ECS task")]
    TriggerDeleted(TriggerRef),
    /// The rotation is for scheduled tasks, which step 4 does not watch.
    #[error("step 5 is blocked, because no task has verified that the new secrets work")]
    TriggersNotVerified,
    /// A later rotation has pointed a trigger at its own revision.
    #[error("the later rotation {rotation} has also updated {trigger}")]
    RepointedLater { rotation: String, trigger: TriggerRef },

    /// These new secrets were deleted before the services were updated.
    #[error("a new secret has been deleted: {0}")]
    DeletedBeforeDeploy(String),
    /// These new secrets were deleted after the services were updated.
    #[error("step 5 is blocked, because a new secret has been deleted: {0}")]
    DeletedAfterDeploy(String),
    /// Someone else has overwritten a new secret.
    #[error("nothing is deployed, because {0} no longer has the value that this rotation wrote")]
    ValueOverwritten(SecretName),
    /// Someone else has written the old value to a new secret.
    #[error("step 5 is blocked, because {0} has the old value again")]
    ValueReverted(SecretName),
    /// A new secret has changed, and some tasks of the service started before that.
    #[error("nothing is revoked, because {secret} has changed since this rotation wrote it")]
    ValueNotVerified { secret: SecretName, service: ServiceRef },
    /// A later rotation has overwritten a secret that this one wrote.
    #[error("the later rotation {rotation} has also written {secret}")]
    WrittenByLaterRotation { rotation: String, secret: SecretName },

    /// These workloads may still have the old value.
    #[error("step 5 cannot finish, because the old value may still be in use")]
    OldValueInUse(String),
    /// A hook would be told to revoke the value that the new secret has.
    #[error("nothing is revoked, because {0} has the same value as the old secret")]
    OldValueIsCurrent(SecretName),
    /// These workloads will keep the new value after the rollback.
    #[error("the rollback may revoke a new value that is still in use")]
    NewValueInUse(String),
    /// A secret that was restored in place has been given the new value again.
    #[error("nothing is revoked, because {0} has the new value again")]
    NewValueWrittenAgain(SecretName),
}

impl From<GuardError> for Problem {
    fn from(error: GuardError) -> Self {
        use GuardError::*;
        let with_kind = |kind: ErrorKind| kind.problem(error.to_string());
        let refused = with_kind(ErrorKind::Refused);
        let problem = match &error {
            ChecksKeepExpiring => with_kind(ErrorKind::Unavailable)
                .because("AWS, the state store or this machine is responding very slowly")
                .next("The write was not sent. Resume once the connection is better."),
            SearchFailed(failure) => refused
                .because(failure.summary_and_cause())
                .next("All ECS resources in the region must be readable. Fix that, then resume."),
            SearchIncomplete { places, .. } => refused
                .because(format!("could not be searched: {places}"))
                .next("Continue only if nothing there needs what will be deleted."),
            PossibleReaders { readers, .. } => refused
                .because(format!("possible readers: {readers}"))
                .next("Continue only if none of them needs what will be deleted."),
            SearchIncompleteInStrictMode { places, .. } => refused
                .because(format!("could not be searched: {places}"))
                .next("Grant any missing permission, then resume.")
                .offering(Remedy::TurnStrictOff),

            ServiceChanged(_) => with_kind(ErrorKind::Unavailable)
                .next("Resume once their deployments have finished."),
            NewReferencesRemoved { undone, .. } => refused
                .because(format!("someone else deployed that revision, and {undone}"))
                .next("Deploy the new references again and resume, or roll back."),
            NotVerified(_) => refused
                .because("no task has verified that the new secrets work")
                .next("Scale it up, then resume.")
                .offering(Remedy::AllowUnverified),
            Unhealthy { failure, .. } => refused
                .because(failure.summary_and_cause())
                .next("Resume once it is healthy again, or roll back.")
                .offering_all(
                    failure.offers(Remedy::AllowExitZero).then_some(Remedy::AllowExitZero),
                ),
            RevisionInUse { users, .. } => refused
                .because(format!("still used by {users}"))
                .next("Resume once nothing uses it, or abandon the rotation to keep it."),

            TriggerLacksReferences { undone, .. } => refused
                .because(format!("someone else chose that revision, and {undone}"))
                .next("Point it at a revision with the new references and resume, or roll back."),
            TriggerChanged { .. } => {
                refused.next("Roll back, and start a new rotation from their revision.")
            }
            TriggerDeleted(_) => refused.next("Create it again and resume, or roll back."),
            TriggersNotVerified => refused
                .because("the tasks of rules and schedules are not watched")
                .next("Let a scheduled task run, and check that it worked.")
                .offering(Remedy::AllowUnverified),
            RepointedLater { rotation, .. } => refused
                .because("it needs this rotation's secrets in order to roll back")
                .next(format!("Roll back {rotation} first.")),

            DeletedBeforeDeploy(_) => {
                with_kind(ErrorKind::Error).next("Roll back, then go forward again to recreate it.")
            }
            DeletedAfterDeploy(_) => refused
                .because("the service cannot start another task")
                .next("Roll back, or create it again."),
            ValueOverwritten(_) => refused
                .because(
                    "someone else has overwritten it, as an infrastructure tool does with a \
                     value that it manages",
                )
                .next(
                    "Write the new value again and resume, or roll back and start a new rotation.",
                ),
            ValueReverted(_) => refused
                .because(
                    "someone else wrote it back, as Terraform does after an import, and every \
                     task that starts now gets it",
                )
                .next(
                    "Stop whatever manages that value. Then write the new value again and \
                     resume, or roll back.",
                ),
            ValueNotVerified { service, .. } => refused
                .because(format!(
                    "{service} has tasks that started before that change, so its health does not \
                     verify the current value"
                ))
                .next("Redeploy the service and resume, or roll back."),
            WrittenByLaterRotation { rotation, .. } => refused
                .because(
                    "rolling that one back afterwards would restore the value that this rollback \
                     removes",
                )
                .next(format!("Roll back {rotation} first.")),

            OldValueInUse(users) => refused.because(users).next(
                "Give these workloads the new value and redeploy them, or stop them. Then resume.",
            ),
            OldValueIsCurrent(_) => refused
                .next("Revoke the old value by hand if necessary, then abandon the rotation."),
            NewValueInUse(users) => {
                refused.because(users).next("Update or redeploy them, then resume.")
            }
            NewValueWrittenAgain(_) => {
                refused.next("Write the earlier value, redeploy and resume. Or go forward instead.")
            }
        };
        problem.with_source(error)
    }
}
