//! The reasons why a plan cannot be turned into a proposal.

use thiserror::Error;

use crate::domain::text::did_you_mean;
use crate::domain::{Account, ErrorKind, Problem, Remedy, RevisionArn, TriggerRef};

/// A plan is incomplete, or cannot run in this account.
#[derive(Debug, Error)]
pub enum PlanError {
    /// The plan is restricted to another account.
    #[error("the plan is for account {expected}")]
    WrongAccount { expected: String, actual: Account },
    /// The plan is restricted to another region.
    #[error("the plan is for region {expected}")]
    WrongRegion { expected: String, actual: Account },
    /// The plan lists no service, rule or schedule.
    #[error("the plan has no service")]
    NoServices,
    /// The plan neither renames a secret nor changes a variable.
    #[error("the plan changes nothing")]
    NoChanges,
    /// The plan lists a rule or schedule that is not among the `known` ones that run ECS tasks.
    #[error("there is no {kind} {name} that runs an ECS task")]
    UnknownTrigger { kind: &'static str, name: String, known: Vec<String> },
    /// A trigger of a plan with no service runs the latest revision of `family`.
    #[error("{trigger} cannot be moved to a new revision")]
    TriggerRunsLatest { trigger: TriggerRef, family: RevisionArn },
    /// The plan adds readers, but an earlier rotation has already updated its service without them.
    #[error("rotation {rotation_id} has already updated the service, but not the other readers")]
    ReadersAddedTooLate { rotation_id: String },
}

impl From<PlanError> for Problem {
    fn from(error: PlanError) -> Self {
        let summary = error.to_string();
        let problem = match &error {
            PlanError::WrongAccount { actual, .. } | PlanError::WrongRegion { actual, .. } => {
                ErrorKind::Refused
                    .problem(summary)
                    .because(format!("the current credentials and settings are for {actual}"))
                    .next("Sign in to the plan's account and region.")
                    .offering(Remedy::ChooseProfile)
                    .offering(Remedy::ChooseRegion)
            }
            PlanError::NoServices => ErrorKind::Input
                .problem(summary)
                .next("Choose a service.")
                .offering(Remedy::ChooseService),
            PlanError::NoChanges => ErrorKind::Input
                .problem(summary)
                .next("Rename a secret, or give one a new value.")
                .offering(Remedy::RenameSecret)
                .offering(Remedy::SetValue),
            PlanError::UnknownTrigger { name, known, .. } => {
                let suggestion = did_you_mean(name, known.iter().map(String::as_str));
                ErrorKind::Input.problem(summary).next(format!(
                    "Check its name, and its event bus or schedule group.{suggestion}"
                ))
            }
            PlanError::TriggerRunsLatest { family, .. } => ErrorKind::Refused
                .problem(summary)
                .because(format!(
                    "it always runs the latest revision of {family}, so registering one would \
                     deploy it, even over a revision that someone else has just registered"
                ))
                .next("Point it at a specific revision first.")
                .offering(Remedy::OverwriteInPlace),
            PlanError::ReadersAddedTooLate { .. } => ErrorKind::Refused
                .problem(summary)
                .next("Add the readers to that rotation instead.")
                .offering(Remedy::IncludeReaders),
        };
        problem.with_source(error)
    }
}
