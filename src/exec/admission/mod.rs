//! Admission: decides whether a goal can be reached, before anything is journaled or written.

mod added_readers;
mod adoption;
mod credentials;
mod error;
mod rollback;

pub use added_readers::check_can_move;
pub use adoption::{find_adoptions, record_deployment};
pub use credentials::old_key_deleted;
pub use rollback::RollbackPlan;

use super::deployment_error::{Conflict, DeploymentError};
use super::deployments::{find_owner, started_later};
use super::{
    DeploymentOwner, GoalRequest, Question, ReadContext, StepContext, StepError, StepResult,
    approval,
};
use crate::domain::Problem;
use crate::machine::{Event, Goal, Step};
use crate::plan::{ReaderProposal, service_lock};
use crate::store::JournalSummary;

/// Checks `request`, locks the rotation's services, and journals the new goal.
pub async fn admit(cx: &mut StepContext, request: GoalRequest) -> StepResult {
    let GoalRequest { goal, adopt, added_readers, watch, cleanup, mut consent, values } = request;
    cx.values_mut().extend(values);
    cx.check_cache.clear();
    if !goal.is_rollback() {
        approval::check_scripts_exist(&cx.rotation.header.plan)?;
    }
    approval::require_approval(&cx.context, &cx.rotation, watch.as_ref(), &consent)
        .map_err(|error| StepError::needs_consent(Question::ApproveCommands, error))?;

    let adoptions = match goal {
        Goal::Rollback { to, .. } => rollback::check(cx, to, &mut consent).await?,
        Goal::Forward { .. } => {
            check_can_restart(cx).await?;
            if adopt { find_adoptions(cx).await? } else { Vec::new() }
        }
    };

    // No other rotation can claim the services until the record that claims them is written.
    let context = cx.context.clone();
    let added = added_readers.iter().flat_map(|proposal| proposal.readers.workloads());
    let added: Vec<_> = added.collect();
    let services = [&cx.rotation.header.scope.workloads()[..], &added].concat();
    let _services_lock =
        context.store.lock_services(context.account(), &services, &context.operator).await?;
    let others = check_services_are_free(cx).await?;
    if let Some(ReaderProposal { readers, checks, .. }) = added_readers {
        added_readers::check(cx, &readers, &others).await?;
        let by = context.operator.clone();
        cx.record(Event::ReadersAdded { by, readers, preflight: checks }).await?;
    }
    let others = others.iter().filter_map(|entry| entry.rotation.as_ref().ok());
    cx.note_deletions_by(others.filter(|other| other.header.account == *context.account()));

    if let Some(watch) = watch.filter(|watch| watch != cx.rotation.watch_rules()) {
        cx.record(Event::WatchRulesChanged { watch }).await?;
    }
    if let Some(cleanup) = cleanup.filter(|cleanup| cleanup != cx.rotation.cleanup()) {
        cx.record(Event::CleanupChanged { cleanup }).await?;
    }
    for (service, tracked) in adoptions {
        record_deployment(cx, &service, tracked).await?;
    }
    let final_check = matches!(goal, Goal::Forward { through: Step::Delete, .. })
        && cx.rotation.final_check_id().is_some();
    Ok(cx
        .record(Event::GoalSet { goal, consent, final_check, by: context.operator.clone() })
        .await?)
}

/// Checks that no other rotation has locked one of the services, and returns the other rotations.
pub async fn check_services_are_free(cx: &ReadContext) -> Result<Vec<JournalSummary>, Problem> {
    let mut others = cx.context.store.list().await?;
    others.retain(|entry| entry.id != cx.rotation.id());
    // An earlier rotation whose rollback stopped because of this one must not prevent this one
    // from being rolled back first.
    let waits_for_us = |entry: &JournalSummary| {
        entry.lock_holder.is_none()
            && entry.rotation.as_ref().is_ok_and(|other| {
                other.has_unfinished_rollback() && started_later(&cx.rotation, other)
            })
    };
    let competing: Vec<_> = others.iter().filter(|entry| !waits_for_us(entry)).cloned().collect();
    service_lock::check_services_unlocked(
        &competing,
        cx.context.account(),
        &cx.rotation.header.scope.workloads(),
    )?;
    Ok(others)
}

/// Refuses at once to start a rolled-back rotation again if step 3 would refuse to deploy.
async fn check_can_restart(cx: &ReadContext) -> Result<(), Problem> {
    if cx.rotation.record_count() == 0 || cx.rotation.next_step_to_undo().is_some() {
        return Ok(());
    }
    for target in cx.rotation.targets() {
        let (_, primary) = cx.context.service_and_primary(&target.service).await?;
        let conflict = Conflict::new(target, &primary);
        match find_owner(cx, target, &primary).await? {
            DeploymentOwner::Theirs => return Err(DeploymentError::OutdatedCopy(conflict).into()),
            DeploymentOwner::Rebased => {
                return Err(DeploymentError::AlreadyRebased(conflict).into());
            }
            DeploymentOwner::Original | DeploymentOwner::Ours | DeploymentOwner::BuiltOnOurs => {}
        }
    }
    Ok(())
}
