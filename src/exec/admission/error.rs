//! The reasons for which a goal is refused before anything is written.

use crate::domain::{ErrorKind, Problem, RevisionArn, SecretName, ServiceRef};
use crate::machine::Step;

/// Why someone else's deployment cannot be adopted.
#[derive(Debug, thiserror::Error)]
pub enum AdoptionError {
    /// Step 1 has not finished.
    #[error("the new secrets have not all been created yet")]
    SecretsNotCreated,
    /// The deployed revision does not reference all the new secrets.
    #[error("{service} is on {revision}, which does not reference {missing}")]
    MissingReferences { service: ServiceRef, revision: RevisionArn, missing: String },
    /// The current deployment is older than the new values, or is our own rollback.
    #[error("nobody else has deployed {0} since the new values were written")]
    NoNewDeployment(ServiceRef),
}

impl From<AdoptionError> for Problem {
    fn from(error: AdoptionError) -> Self {
        let next = match error {
            AdoptionError::SecretsNotCreated | AdoptionError::NoNewDeployment(_) => {
                "Resume without adopting."
            }
            AdoptionError::MissingReferences { .. } => {
                "Roll back to remove what this rotation created, then start a new one."
            }
        };
        let problem = ErrorKind::Refused.problem("there is no deployment to adopt");
        problem.because(error.to_string()).next(next).with_source(error)
    }
}

/// Why a rollback is refused, or needs the operator's consent.
#[derive(Debug, thiserror::Error)]
pub enum RollbackError {
    /// The rotation never reached this step.
    #[error("{0} has not started, so there is nothing to undo")]
    StepNotStarted(Step),
    /// These hooks have run and have no undo command.
    #[error("the rollback cannot undo these hooks, because they have no undo command")]
    IrreversibleHooks(Vec<String>),
    /// The listed secrets were only renamed, and have been given newer values since.
    #[error("the service would roll back to an older value, which may be revoked")]
    ChangedSinceRename(String),
    /// Another rotation has replaced the old value, and its hooks or rotators may have revoked it.
    #[error("the service would roll back to an older value, which may be revoked")]
    RevokedByOtherRotation { rotation: String, secret: String },
    /// The secret's recovery window has ended.
    #[error("{0} cannot be restored")]
    RecoveryWindowEnded(SecretName),
    /// The secret was deleted without a copy in the trash.
    #[error("{0} cannot be restored")]
    NoCopyKept(SecretName),
    /// The copy of the deleted secret's value no longer exists.
    #[error("{0} cannot be restored")]
    CopyLost(SecretName),
    /// Someone has created a secret with the same name and another value.
    #[error("{0} cannot be restored")]
    Recreated(SecretName),
}

impl From<RollbackError> for Problem {
    fn from(error: RollbackError) -> Self {
        use RollbackError::*;
        let refused = ErrorKind::Refused.problem(error.to_string());
        let problem = match &error {
            StepNotStarted(_) => {
                ErrorKind::Input.problem(error.to_string()).next("Choose an earlier step.")
            }
            IrreversibleHooks(hooks) => refused
                .because(hooks.join("\n"))
                .next("Undo them by hand, or make sure that the old values still work."),
            ChangedSinceRename(secrets) => refused
                .because(format!("changed since the rename: {secrets}"))
                .next("Unless the older value still works, rename back in a new rotation."),
            RevokedByOtherRotation { rotation, secret } => refused
                .because(format!(
                    "rotation {rotation} has replaced the value of {secret}, and its step 5 may \
                     have revoked it"
                ))
                .next(format!("Roll back step 5 of {rotation} first.")),
            RecoveryWindowEnded(_) => refused
                .because(
                    "its recovery window has ended, and a new secret with that name would not \
                     have the ARN that the old revision references",
                )
                .next("Start a new rotation to a new secret instead."),
            NoCopyKept(_) => refused
                .because("no copy was kept in the trash")
                .next("Create it by hand and then roll back, or start a new rotation."),
            CopyLost(_) => refused
                .because("the copy of its value was purged, deleted or replaced")
                .next("Create it by hand, then roll back."),
            Recreated(_) => refused
                .because("someone has created it again, with another value")
                .next("It will not be overwritten. Delete or correct it, then roll back."),
        };
        problem.with_source(error)
    }
}
