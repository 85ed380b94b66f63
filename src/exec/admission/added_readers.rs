//! Checks that readers can join a rotation. They cannot leave it again, so whatever would be sure
//! to stop their deployment has to refuse them now.

use thiserror::Error;

use crate::domain::{AddedReaders, ErrorKind, Problem, SecretName, ServiceRef, Workload};
use crate::exec::guards::Guard;
use crate::exec::{ReadContext, StepResult, guard_checks};
use crate::machine::{Rotation, State};
use crate::plan::{check_readers_can_join, service_lock};
use crate::store::JournalSummary;

/// Why readers that passed the preflight checks cannot join.
#[derive(Debug, Error)]
enum JoinError {
    /// Another rotation replaces one of the new secrets, perhaps because it has leaked.
    #[error("no reader is moved to {secret}, because rotation {rotation} replaces that secret")]
    Replaced { secret: SecretName, rotation: String },
    /// Someone has deployed the service since the preflight checks.
    #[error("{0} was deployed after it was checked, so no reader was added")]
    Redeployed(ServiceRef),
}

impl From<JoinError> for Problem {
    fn from(error: JoinError) -> Self {
        let next = match error {
            JoinError::Replaced { .. } => {
                "Rotate the old secret by its name, or point its readers at the latest secret."
            }
            JoinError::Redeployed(_) => "Wait for that deployment to finish, and try again.",
        };
        ErrorKind::Refused.problem(error.to_string()).next(next).with_source(error)
    }
}

/// Checks that `readers` can join the rotation. `others` are the other rotations of the store.
pub async fn check(
    cx: &ReadContext,
    readers: &AddedReaders,
    others: &[JournalSummary],
) -> StepResult {
    check_can_move(cx, &readers.workloads(), others).await?;
    for target in &readers.targets {
        let (_, primary) = cx.context.service_and_primary(&target.service).await?;
        if primary.id != target.deployment {
            return Err(Problem::from(JoinError::Redeployed(target.service.clone())).into());
        }
    }
    Ok(())
}

/// Checks that `workloads` are not locked, and that the new secrets are still the ones to move to.
pub async fn check_can_move(
    cx: &ReadContext,
    workloads: &[Workload],
    others: &[JournalSummary],
) -> StepResult {
    check_readers_can_join(&cx.rotation)?;
    service_lock::check_services_unlocked(others, cx.context.account(), workloads)?;
    for other in others.iter().filter_map(|journal| journal.rotation.as_ref().ok()) {
        check_not_replaced(&cx.rotation, other).map_err(Problem::from)?;
    }
    guard_checks::check(cx, &Guard::NewValuesIntact).await
}

fn check_not_replaced(ours: &Rotation, other: &Rotation) -> Result<(), JoinError> {
    let is_history = other.state().is_finished() && other.changed_at() < ours.header.started_at;
    if other.header.account != ours.header.account
        || other.state() == State::RolledBack
        || is_history
    {
        return Ok(());
    }
    let replaced = other.header.scope.old_secrets();
    match ours.header.scope.required_secrets().find(|name| replaced.contains(name)) {
        Some(name) => {
            Err(JoinError::Replaced { secret: name.clone(), rotation: other.id().into() })
        }
        None => Ok(()),
    }
}
