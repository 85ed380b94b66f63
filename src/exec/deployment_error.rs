//! The errors that arise when someone else has deployed a service during a rotation.

use std::fmt;

use super::DeploymentOwner;
use crate::domain::{
    Deployment, ErrorKind, Problem, Remedy, RevisionArn, ServiceRef, TargetService,
};

/// A deployment that someone else made to one of the rotation's services.
#[derive(Debug)]
pub struct Conflict {
    service: ServiceRef,
    /// The revision that they deployed.
    theirs: RevisionArn,
    /// The revision that this rotation copied.
    copied: RevisionArn,
}

impl Conflict {
    /// Describes the deployment `theirs` of `target`.
    pub fn new(target: &TargetService, theirs: &Deployment) -> Self {
        Self {
            service: target.service.clone(),
            theirs: theirs.revision.clone(),
            copied: target.revision.clone(),
        }
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "someone else deployed {} to {}", self.theirs, self.service)
    }
}

/// Why a service cannot be updated or rolled back without undoing someone else's work.
#[derive(Debug, thiserror::Error)]
pub enum DeploymentError {
    /// Their revision already includes this rotation's changes.
    #[error("{0}")]
    BuiltOnOurs(Conflict),
    /// Our copy is older than their revision.
    #[error("{0}")]
    OutdatedCopy(Conflict),
    /// An earlier rollback rebased their revision, and our copy is older than that.
    #[error("{} was rolled back on top of someone else's deployment", .0.service)]
    AlreadyRebased(Conflict),
    /// Their tasks have the new values, so only a rebase can roll the service back.
    #[error("{0}")]
    NeedsRebase(Conflict),
    /// Their revision uses a new secret in a way that has no counterpart among the old references.
    #[error("{0}")]
    CannotRebase(Conflict),
    /// Their deployment is still in progress.
    #[error("someone else is redeploying {0}")]
    InProgress(ServiceRef),
    /// The rotation with this id has updated the service since.
    #[error("the later rotation {0} depends on this one")]
    LaterRotation(String),
}

impl From<DeploymentError> for Problem {
    fn from(error: DeploymentError) -> Self {
        use DeploymentError::*;
        let conflicting = ErrorKind::ExternalDeployment.problem(error.to_string());
        let refused = ErrorKind::Refused.problem(error.to_string());
        let undoes_their_work = |conflict: &Conflict| {
            format!("our revision is a copy of {}, so it would undo their work", conflict.copied)
        };
        let problem = match &error {
            BuiltOnOurs(_) => DeploymentOwner::BuiltOnOurs.advise(conflicting),
            OutdatedCopy(conflict) => conflicting
                .because(undoes_their_work(conflict))
                .next("Roll back to remove what this rotation created, then start a new one."),
            AlreadyRebased(conflict) => {
                conflicting.because(undoes_their_work(conflict)).next("Start a new rotation.")
            }
            NeedsRebase(_) => conflicting
                .because(
                    "its tasks have the new values, and a plain rollback would undo their work",
                )
                .offering(Remedy::Rebase),
            CannotRebase(_) => refused
                .because("it references a new secret in a place that this rotation did not change")
                .next("Deploy a revision without that reference, then roll back."),
            InProgress(_) => conflicting.next("Resume once their deployment has finished."),
            LaterRotation(id) => refused.next(format!("Roll back {id} first.")),
        };
        problem.with_source(error)
    }
}
