//! Adds the services, rules and schedules that are in a rotation only because they use an old
//! secret.

use std::collections::BTreeSet;

use super::error::PlanError;
use super::proposal::{Proposal, can_be_included};
use super::service_lock::find_shared_service;
use super::targets::is_affected;
use crate::aws::{PartialResult, Trigger, concurrently};
use crate::context::{Context, ServiceSecrets};
use crate::domain::{
    Account, ErrorKind, Plan, Problem, ReaderKind, ServiceRef, TargetTrigger, TaskDefinition,
    TriggerRef,
};
use crate::machine::State;
use crate::store::JournalSummary;

/// The readers of the old secrets that a rotation can update, other than the plan's own services.
#[derive(Default)]
struct IncludableReaders {
    services: BTreeSet<ServiceRef>,
    triggers: BTreeSet<TriggerRef>,
}

/// Adds the included services to `services`, and the included triggers to the proposal's scope.
/// Returns the task definitions that those triggers run.
pub(super) async fn add_included_readers(
    context: &Context,
    proposal: &mut Proposal,
    services: &mut Vec<ServiceSecrets>,
) -> Result<Vec<TaskDefinition>, Problem> {
    let own_revisions: BTreeSet<_> =
        services.iter().map(|secrets| secrets.definition.arn.clone()).collect();
    let listed_triggers = find_listed_triggers(context, &proposal.plan).await?;
    let mut readers = if proposal.plan.include_readers {
        find_includable_readers(context, proposal).await?
    } else {
        IncludableReaders::default()
    };
    readers.triggers.extend(listed_triggers.iter().cloned());

    // Each result is wrapped in `Ok`, so that a service that is refused does not cancel the rest.
    let lookups = readers
        .services
        .iter()
        .map(|id| async { Ok::<_, Problem>(context.service_secrets(id).await) });
    for lookup in concurrently(lookups).await? {
        match lookup {
            Ok(secrets) => services.push(secrets),
            Err(problem) if problem.kind == ErrorKind::Refused => {
                proposal.warnings.push(format!("Not included: {}.", problem.summary));
            }
            Err(problem) => return Err(problem),
        }
    }
    for secrets in services.iter() {
        if !own_revisions.contains(&secrets.definition.arn) {
            proposal.scope.included_readers.insert(secrets.definition.arn.clone());
        }
    }

    // In place, the next task that a trigger starts gets the new value without any update.
    if proposal.plan.in_place {
        return Ok(Vec::new());
    }
    let mut definitions = Vec::new();
    for id in readers.triggers {
        let configured = context.aws.triggers.task_definition(&id).await?;
        let specific_revision = configured.filter(|revision| !revision.is_family_only());
        let Some(revision_as_written) = specific_revision else {
            let warning = format!("{id} is not updated: it does not run a specific revision.");
            proposal.warnings.push(warning);
            continue;
        };
        let definition = context.task_definition(&revision_as_written).await?;
        if !own_revisions.contains(&definition.arn) {
            proposal.scope.included_readers.insert(definition.arn.clone());
        }
        if is_affected(&definition, &proposal.scope, context.account()) {
            let revision = definition.arn.clone();
            proposal.scope.triggers.push(TargetTrigger { id, revision, revision_as_written });
            definitions.push(definition);
        } else if listed_triggers.contains(&id) {
            proposal.already_applied.push(format!("{id} needs no change"));
        }
    }
    Ok(definitions)
}

async fn find_includable_readers(
    context: &Context,
    proposal: &Proposal,
) -> Result<IncludableReaders, Problem> {
    let old_names: Vec<_> =
        proposal.scope.changes_for_readers().into_iter().filter_map(|change| change.old).collect();
    let search = context.take_inventory(&BTreeSet::new(), &[]).await?.find_readers(&old_names);
    let mut readers = IncludableReaders::default();
    for reader in search.readers().filter(|reader| can_be_included(reader)) {
        match &reader.kind {
            ReaderKind::Service(id) if !proposal.plan.services.contains(id) => {
                readers.services.insert(id.clone());
            }
            ReaderKind::Trigger { id, .. } => {
                readers.triggers.insert(id.clone());
            }
            _ => {}
        }
    }
    Ok(readers)
}

/// Fails if `plan` includes readers, but an earlier rotation has already updated its services
/// without them. Included readers get the same changes as the plan's services, so they cannot be
/// added once those services need no change.
pub(super) fn check_readers_not_added_too_late(
    plan: &Plan,
    account: &Account,
    journals: &[JournalSummary],
) -> Result<(), PlanError> {
    if !plan.include_readers && plan.rules.is_empty() && plan.schedules.is_empty() {
        return Ok(());
    }
    for rotation in journals.iter().filter_map(|journal| journal.rotation.as_ref().ok()) {
        let earlier = &rotation.header.plan;
        let adds_readers = plan.include_readers
            || earlier.rules != plan.rules
            || earlier.schedules != plan.schedules;
        if rotation.state() == State::AwaitingDeletion
            && !earlier.include_readers
            && adds_readers
            && find_shared_service(rotation, account, &plan.services).is_some()
        {
            return Err(PlanError::ReadersAddedTooLate { rotation_id: rotation.id().into() });
        }
    }
    Ok(())
}

/// Returns the triggers that `plan` lists by name. A rule gives one for each of its ECS targets.
async fn find_listed_triggers(
    context: &Context,
    plan: &Plan,
) -> Result<BTreeSet<TriggerRef>, Problem> {
    let mut triggers = BTreeSet::new();
    if !plan.rules.is_empty() {
        let cluster_arn = |cluster| context.account().arn("ecs", &format!("cluster/{cluster}"));
        let cluster_arns: Vec<_> = context.clusters().await?.into_iter().map(cluster_arn).collect();
        let rules = context.aws.triggers.rules(&cluster_arns).await;
        triggers.extend(select_by_name("rule", &plan.rules, rules)?);
    }
    if !plan.schedules.is_empty() {
        let schedules = context.aws.triggers.schedules().await;
        triggers.extend(select_by_name("schedule", &plan.schedules, schedules)?);
    }
    Ok(triggers)
}

/// Returns the triggers in `listing` that have one of `names`. Fails if a name matches none.
fn select_by_name(
    kind: &'static str,
    names: &BTreeSet<String>,
    listing: PartialResult<Trigger>,
) -> Result<Vec<TriggerRef>, Problem> {
    let names: Vec<_> = names.iter().map(|name| name.trim_start_matches("default/")).collect();
    let known: Vec<_> = listing.found.iter().map(|trigger| trigger.id.name()).collect();
    if let Some(&name) = names.iter().find(|name| !known.iter().any(|other| other == *name)) {
        // If the listing is incomplete, the trigger may exist after all.
        return Err(match listing.failure {
            Some(failure) => failure.into(),
            None => PlanError::UnknownTrigger { kind, name: name.into(), known }.into(),
        });
    }
    let ids = listing.found.into_iter().map(|trigger| trigger.id);
    Ok(ids.filter(|id| names.contains(&id.name().as_str())).collect())
}
