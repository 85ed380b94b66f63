//! Builds a proposal from a plan. This writes nothing, and runs none of the plan's commands.

use std::collections::BTreeSet;

use super::error::PlanError;
use super::included_readers::{
    IncludableReaders, add_included_readers, check_readers_not_added_too_late,
};
use super::metadata::{MetadataByName, find_service_tools, load_secret_tags};
use super::old_secrets::plan_cleanup;
use super::preflight::{Preflight, SecretFacts};
use super::resolution::resolve_plan;
use super::rotators::{check_rotators, store_ids_last, validate_rotators};
use super::service_lock::check_services_unlocked;
use super::targets::select_targets;
use super::triggers::load_own_triggers;
use super::unrotatable::exclude_unrotatable_secrets;
use super::{EnteredValues, Proposal};
use crate::aws::concurrently;
use crate::context::{Context, ServiceSecrets};
use crate::domain::{
    Account, CheckName, DiffLine, Plan, PlanWorkloads, Problem, RevisionArn, Scope, TaskDefinition,
    ValueOrigin, Workload, masked_diff,
};
use crate::store::JournalSummary;

impl Context {
    /// Works out exactly what `plan` would change in this account, and runs the preflight checks.
    /// `values` are the new values that were typed, or read from the plan's values file.
    pub async fn propose(
        &self,
        mut plan: Plan,
        values: EnteredValues,
    ) -> Result<Proposal, Problem> {
        let account = self.account();
        validate_plan(&plan, account)?;
        validate_rotators(&plan)?;
        let mut seen = BTreeSet::new();
        plan.services.retain(|service| seen.insert(service.clone()));
        let mut services =
            concurrently(plan.services.iter().map(|id| self.service_secrets(id))).await?;
        let journals = self.store.list().await?;
        let triggers = load_own_triggers(self, &plan).await?;
        let of_services = services
            .iter()
            .map(|secrets| (Workload::Service(secrets.service.id.clone()), &secrets.definition));
        let of_triggers = triggers
            .iter()
            .map(|trigger| (Workload::Trigger(trigger.target.id.clone()), &trigger.definition));
        let workloads = PlanWorkloads::new(of_services.chain(of_triggers), account);
        let mut proposal = Proposal { values, ..Proposal::new(plan, Scope::default()) };

        for journal in &journals {
            if let Err(problem) = &journal.rotation {
                let cause = problem.summary_and_cause();
                let warning = format!("Another rotation may be using the service: {cause}.");
                proposal.warnings.push(warning);
            }
        }
        let lock_check = check_services_unlocked(&journals, account, &workloads.ids());
        let resolution = resolve_plan(self, &mut proposal, &workloads, &services, &journals);
        let (resolved, existing) = match resolution.await {
            Ok(resolution) => resolution,
            Err(problem) => {
                // A plan may no longer fit its service because an unfinished run of the same plan
                // has changed the service. The lock is then the more useful error.
                lock_check?;
                return Err(problem);
            }
        };
        proposal.already_applied.extend(resolved.already_applied);
        if resolved.changes.is_empty() && resolved.reference_changes.is_empty() {
            check_readers_not_added_too_late(&proposal.plan, &workloads.ids(), account, &journals)?;
            lock_check?;
            if proposal.plan.emergency {
                let warning = "No value is replaced. If the current one has leaked, give another.";
                proposal.warnings.push(warning.into());
            }
            return Ok(proposal);
        }
        for change in &resolved.changes {
            if change.origin == ValueOrigin::PlainText {
                let value = change.plain_value(workloads.definitions())?;
                proposal.values.insert(change.label(), value);
            }
        }
        // With hundreds of services, their references are most of the memory in use.
        drop(workloads);
        proposal.scope = Scope {
            changes: resolved.changes,
            reference_changes: resolved.reference_changes,
            ..Scope::default()
        };
        store_ids_last(&proposal.plan, &mut proposal.scope);

        let readers = IncludableReaders::find(self, &proposal).await?;
        let trigger_definitions =
            add_included_readers(self, &mut proposal, &mut services, triggers, readers).await?;
        select_targets(self, &mut proposal, &mut services).await?;
        let definitions = distinct_definitions(&services, &trigger_definitions);
        proposal.diff = diff_definitions(&proposal.scope, account, &definitions);
        plan_cleanup(&mut proposal, account, &services, &definitions)?;
        check_against_aws(
            self,
            &mut proposal,
            &services,
            &trigger_definitions,
            existing,
            &journals,
        )
        .await?;
        Box::pin(check_rotators(self, &mut proposal, &journals)).await?;
        Ok(proposal)
    }
}

/// Completes a proposal whose workloads are chosen: checks that no rotation in `journals` has
/// locked them, looks up their secrets, and runs the preflight checks. `existing` has those of the
/// new secrets that exist.
pub(super) async fn check_against_aws(
    context: &Context,
    proposal: &mut Proposal,
    services: &[ServiceSecrets],
    trigger_definitions: &[TaskDefinition],
    existing: MetadataByName,
    journals: &[JournalSummary],
) -> Result<(), Problem> {
    let definitions = distinct_definitions(services, trigger_definitions);
    let lock_check =
        check_services_unlocked(journals, context.account(), &proposal.scope.workloads());
    proposal.lock_conflict = lock_check.err().map(Problem::from);

    let mut facts = look_up_secrets(context, proposal, &definitions, existing).await?;
    record_managing_tools(context, &mut proposal.scope, &definitions, &mut facts.involved).await?;
    if proposal.plan.use_existing {
        load_secret_tags(context, &mut facts.existing_new).await?;
    }
    proposal.new_metadata = predict_new_metadata(proposal, &facts);

    let preflight =
        Preflight { context, proposal, services, definitions: &definitions, secrets: &facts };
    let report = preflight.run().await?;
    proposal.checks = report.checks;
    proposal.checks.retain(|check| check.name != CheckName::Steady || !services.is_empty());
    proposal.warnings.extend(report.warnings);
    proposal.other_readers = report.other_readers;
    proposal.is_search_deferred = report.is_search_deferred;
    proposal.mark_overrides();
    Ok(())
}

/// Checks that `plan` is meant for `account`, and has a workload and something to change.
fn validate_plan(plan: &Plan, account: &Account) -> Result<(), PlanError> {
    if let Some(id) = &plan.account
        && *id != account.id
    {
        return Err(PlanError::WrongAccount { expected: id.clone(), actual: account.clone() });
    }
    if let Some(region) = &plan.region
        && *region != account.region
    {
        return Err(PlanError::WrongRegion { expected: region.clone(), actual: account.clone() });
    }
    if plan.services.is_empty() && !plan.has_only_triggers() {
        return Err(PlanError::NoServices);
    }
    if !plan.has_changes() {
        return Err(PlanError::NoChanges);
    }
    Ok(())
}

/// Returns the task definitions of the services and triggers, each once, ordered by ARN.
fn distinct_definitions<'a>(
    services: &'a [ServiceSecrets],
    trigger_definitions: &'a [TaskDefinition],
) -> Vec<&'a TaskDefinition> {
    let mut definitions: Vec<_> = services.iter().map(|secrets| &secrets.definition).collect();
    definitions.extend(trigger_definitions);
    definitions.sort_by_key(|definition| &definition.arn);
    definitions.dedup_by_key(|definition| &definition.arn);
    definitions
}

/// Returns the differences between each task definition and its copy, with values masked. Task
/// definitions that change in the same way share one heading.
fn diff_definitions(
    scope: &Scope,
    account: &Account,
    definitions: &[&TaskDefinition],
) -> Vec<DiffLine> {
    let mut groups: Vec<(Vec<RevisionArn>, Vec<DiffLine>)> = Vec::new();
    for definition in definitions {
        let lines = masked_diff(definition, &scope.rewrite(definition, account));
        match groups.iter_mut().find(|(_, shared)| *shared == lines) {
            Some((revisions, _)) => revisions.push(definition.arn.clone()),
            None => groups.push((vec![definition.arn.clone()], lines)),
        }
    }
    let mut diff = Vec::new();
    for (revisions, lines) in groups {
        diff.extend((definitions.len() > 1).then_some(DiffLine::Heading(revisions)));
        diff.extend(lines);
    }
    diff
}

/// Looks up every secret that `definitions` or their copies reference, and updates the proposal's
/// scope and warnings with the results.
async fn look_up_secrets(
    context: &Context,
    proposal: &mut Proposal,
    definitions: &[&TaskDefinition],
    existing_new: MetadataByName,
) -> Result<SecretFacts, Problem> {
    let mut referenced: BTreeSet<_> =
        proposal.scope.reference_changes.iter().filter_map(|change| change.to.clone()).collect();
    for definition in definitions {
        referenced.extend(definition.referenced_secrets(context.account()));
    }
    let lookup = context.look_up_referenced(referenced, definitions).await?;
    exclude_unrotatable_secrets(proposal, context.account(), definitions, &lookup)?;
    let Proposal { scope, warnings, .. } = proposal;
    let listings = lookup.listed;
    let mut denied = lookup.denied;

    let involved_names: BTreeSet<_> =
        scope.old_secrets().into_iter().chain(scope.required_secrets()).cloned().collect();
    if let Some(denial) = involved_names.iter().find_map(|name| denied.remove(name)) {
        return Err(denial.into());
    }
    for change in &mut scope.reference_changes {
        let old_listing = change.old.as_ref().and_then(|old| listings.get(old));
        change.old_version = old_listing.map(|listing| listing.version);
    }

    let mut present: BTreeSet<_> = listings.keys().cloned().collect();
    for definition in definitions {
        for name in context.recreated_secrets(definition).await? {
            warnings.push(format!(
                "{name} was deleted and created again, and {} still uses its old ARN.",
                definition.arn
            ));
            present.remove(&name);
        }
    }
    let involved = listings
        .into_iter()
        .filter(|(name, _)| involved_names.contains(name))
        .map(|(name, listing)| (name, listing.metadata))
        .collect();
    Ok(SecretFacts { present, denied, involved, existing_new })
}

/// Reads the tags of the `involved` secrets into their metadata, and records in `scope` which
/// secrets, task definitions and services an infrastructure tool manages.
async fn record_managing_tools(
    context: &Context,
    scope: &mut Scope,
    definitions: &[&TaskDefinition],
    involved: &mut MetadataByName,
) -> Result<(), Problem> {
    let services = scope.services();
    let (secret_tools, service_tools) =
        futures::join!(load_secret_tags(context, involved), find_service_tools(context, &services));
    scope.managed_by = secret_tools?;
    // A secret that only gains a reference is not changed, so its tool has nothing to revert.
    for name in scope.reference_changes.iter().filter_map(|change| change.to.as_ref()) {
        scope.managed_by.remove(name.as_str());
    }
    for definition in definitions {
        if let Some(tool) = &definition.managed_by {
            scope.managed_by.insert(definition.arn.to_string(), tool.clone());
        }
    }
    scope.managed_by.extend(service_tools);
    Ok(())
}

/// Returns the metadata that each new secret will have.
fn predict_new_metadata(proposal: &Proposal, facts: &SecretFacts) -> MetadataByName {
    let mut new_metadata = MetadataByName::new();
    for change in &proposal.scope.changes {
        let metadata = match facts.existing_new.get(&change.new) {
            Some(existing) if proposal.plan.use_existing => existing.clone(),
            _ => change.new_metadata(change.old.as_ref().and_then(|old| facts.involved.get(old))),
        };
        new_metadata.insert(change.new.clone(), metadata);
    }
    new_metadata
}
