//! Why a plan cannot be used for a rotation or a handoff.

use std::collections::BTreeSet;

use thiserror::Error;

use crate::domain::iac::{Place, PlanTool};
use crate::domain::text::{count, list};
use crate::domain::{Account, ErrorKind, Problem, Remedy, SecretName};

/// Why a plan cannot be used.
#[derive(Debug, Error)]
pub enum IacError {
    /// None of the plan's resources is where the credentials and settings point.
    #[error("the {} is for {}", .tool.plan_name(), list(.places))]
    Elsewhere { tool: PlanTool, places: Vec<Place>, actual: Account },
    /// The plan gives no reason for a rotation.
    #[error("the {} renames no secret that a service, rule or schedule references", .0.plan_name())]
    NoRenames(PlanTool),
    /// The operator paired a secret with a name that the code does not have.
    #[error("the plan declares no secret {new} to take the place of {old}")]
    NotDeclared { old: SecretName, new: SecretName },
}

impl From<IacError> for Problem {
    fn from(error: IacError) -> Self {
        let summary = error.to_string();
        let problem = match &error {
            IacError::Elsewhere { actual, .. } => ErrorKind::Refused
                .problem(summary)
                .because(format!("the current credentials and settings are for {actual}"))
                .next("Sign in to the plan's account and region.")
                .offering_all([Remedy::ChooseProfile, Remedy::ChooseRegion]),
            IacError::NoRenames(_) => ErrorKind::Input.problem(summary).next(
                "Edit the names in your code, do not apply it, and make a new plan. To find out \
                 whether this plan is safe to apply as it is, run `changeover check-plan`.",
            ),
            IacError::NotDeclared { .. } => ErrorKind::Input
                .problem(summary)
                .next("Use the same new name as your code, or the code cannot import it."),
        };
        problem.with_source(error)
    }
}

/// A plan drops secrets that are in use, and does not show what takes their place.
#[derive(Debug, Error)]
#[error("the plan does not show what replaces {}", count(.0.len(), "secret"))]
pub struct UnpairedSecrets(pub Vec<UnpairedSecret>);

/// One of the [`UnpairedSecrets`].
#[derive(Debug)]
pub struct UnpairedSecret {
    pub old: SecretName,
    /// The new secrets that could be meant.
    pub candidates: Vec<SecretName>,
    /// The variables that reference the old secret.
    pub variables: BTreeSet<String>,
}

impl From<UnpairedSecrets> for Problem {
    fn from(error: UnpairedSecrets) -> Self {
        let describe = |UnpairedSecret { old, candidates, .. }: &UnpairedSecret| {
            if candidates.is_empty() {
                format!("{old} is in use, and the plan has no new name for it")
            } else {
                format!("{old} is in use, and its new name could be: {}", list(candidates))
            }
        };
        let causes: Vec<_> = error.0.iter().map(describe).collect();
        ErrorKind::Input.problem(error.to_string()).because(causes.join("\n")).with_source(error)
    }
}
