//! Adds the services, rules and schedules that are in a rotation only because they use an old
//! secret.

use std::collections::BTreeSet;

use super::error::PlanError;
use super::proposal::Proposal;
use super::service_lock::find_shared_workload;
use super::split_secrets::check_replacement_is_clear;
use super::targets::explain_unaffected;
use super::triggers::{PlannedTrigger, find_listed_triggers};
use crate::aws::concurrently;
use crate::context::{Context, ServiceSecrets};
use crate::domain::{
    Account, ErrorKind, Inventory, Plan, Problem, SecretName, ServiceRef, TaskDefinition,
    TriggerRef, Workload,
};
use crate::machine::State;
use crate::store::JournalSummary;

const SECRETS_PER_SEARCH: usize = 50;

/// The readers of the old secrets that a rotation can update, other than the plan's own services.
#[derive(Default)]
pub(super) struct IncludableReaders {
    services: BTreeSet<ServiceRef>,
    triggers: BTreeSet<TriggerRef>,
}

impl IncludableReaders {
    /// Searches for the readers of the proposal's old secrets, if its plan includes them.
    pub async fn find(context: &Context, proposal: &Proposal) -> Result<Self, Problem> {
        if !proposal.plan.include_readers {
            return Ok(Self::default());
        }
        let changes = proposal.scope.changes_for_readers().into_iter();
        let old_names: Vec<_> = changes.filter_map(|change| change.old).collect();
        let inventory = context.scan_updatable_workloads().await?;
        let own: Vec<_> = proposal.plan.services.iter().cloned().map(Workload::Service).collect();
        Ok(Self::of(&old_names, &inventory, &own))
    }

    /// Returns the readers of `secrets` that can be updated, and are not already `included`.
    pub fn of(secrets: &[SecretName], inventory: &Inventory, included: &[Workload]) -> Self {
        let mut readers = Self::default();
        // A result has a copy of each reader for each secret, which adds up in a large fleet.
        let searches = secrets.chunks(SECRETS_PER_SEARCH).map(|some| inventory.find_readers(some));
        for workload in searches.flat_map(|search| search.movable_workloads(included)) {
            match workload {
                Workload::Service(id) => readers.services.insert(id),
                Workload::Trigger(id) => readers.triggers.insert(id),
            };
        }
        readers
    }
}

/// Adds the services of `readers` to `services`, and `own_triggers` and the included triggers to
/// the proposal's scope. Returns the task definitions that those triggers run.
pub(super) async fn add_included_readers(
    context: &Context,
    proposal: &mut Proposal,
    services: &mut Vec<ServiceSecrets>,
    own_triggers: Vec<PlannedTrigger>,
    mut readers: IncludableReaders,
) -> Result<Vec<TaskDefinition>, Problem> {
    let account = context.account();
    let mut own_revisions: BTreeSet<_> =
        services.iter().map(|secrets| secrets.definition.arn.clone()).collect();
    own_revisions.extend(own_triggers.iter().map(|trigger| trigger.definition.arn.clone()));
    let listed_triggers: BTreeSet<_> = if own_triggers.is_empty() {
        let listed = find_listed_triggers(context, &proposal.plan).await?;
        listed.into_iter().map(|trigger| trigger.id).collect()
    } else {
        own_triggers.iter().map(|trigger| trigger.target.id.clone()).collect()
    };
    readers.triggers.extend(listed_triggers.iter().cloned());
    readers.triggers.retain(|id| own_triggers.iter().all(|own| own.target.id != *id));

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
            let reader = Workload::Service(secrets.service.id.clone());
            check_replacement_is_clear(reader, &secrets.definition, &proposal.scope, account)?;
        }
    }

    // In place, the next task that a trigger starts gets the new value without any update.
    if proposal.plan.in_place {
        readers.triggers.clear();
    }
    let mut triggers = own_triggers;
    for id in readers.triggers {
        let described = context.aws.triggers.describe(&id).await?;
        let specific_revision = described.filter(|(revision, _)| !revision.is_family_only());
        let Some((revision, timing_change)) = specific_revision else {
            let warning = format!("{id} is not updated: it does not run a specific revision.");
            proposal.warnings.push(warning);
            continue;
        };
        let trigger = PlannedTrigger::load(context, id, revision, timing_change).await?;
        if !own_revisions.contains(&trigger.definition.arn) {
            proposal.scope.included_readers.insert(trigger.definition.arn.clone());
            let reader = Workload::Trigger(trigger.target.id.clone());
            check_replacement_is_clear(reader, &trigger.definition, &proposal.scope, account)?;
        }
        triggers.push(trigger);
    }

    let mut definitions = Vec::new();
    for trigger in triggers {
        let id = trigger.target.id.clone();
        let revision = trigger.target.revision.clone();
        if let Some(definition) = trigger.add_to(proposal, account) {
            definitions.push(definition);
        } else if listed_triggers.contains(&id) {
            explain_unaffected(proposal, &Workload::Trigger(id), &revision);
        }
    }
    Ok(definitions)
}

/// Fails if `plan` includes readers, but an earlier rotation has already updated its services
/// without them. Included readers get the same changes as the plan's services, so they cannot be
/// added once those services need no change.
pub(super) fn check_readers_not_added_too_late(
    plan: &Plan,
    own_workloads: &[Workload],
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
            && find_shared_workload(rotation, account, own_workloads).is_some()
        {
            return Err(PlanError::ReadersAddedTooLate { rotation_id: rotation.id().into() });
        }
    }
    Ok(())
}
