//! Resolves a plan's entries and renames into exact changes, and collects every problem in them.

use std::collections::BTreeSet;

use super::Proposal;
use super::already_applied::remove_applied_entries;
use super::metadata::MetadataByName;
use super::value_sources::{read_value_sources, warn_about_misspelled_variables};
use crate::aws::SecretFilter;
use crate::context::{Context, ServiceSecrets};
use crate::domain::{Plan, PlanWorkloads, Problem, Resolved, combine_problems, resolve};
use crate::store::JournalSummary;

/// Returns the changes that the proposal's plan makes to `workloads`, with those of their new
/// secrets that already exist. If the plan has several problems, the error reports them all.
pub(super) async fn resolve_plan(
    context: &Context,
    proposal: &mut Proposal,
    workloads: &PlanWorkloads<'_>,
    services: &[ServiceSecrets],
    journals: &[JournalSummary],
) -> Result<(Resolved, MetadataByName), Problem> {
    let mut errors = workloads.read_labels(&mut proposal.plan);
    let unknown_keys = workloads.match_value_keys(&mut proposal.plan, &mut proposal.values);
    let mut problems = read_value_sources(context, proposal).await;
    warn_about_misspelled_variables(proposal, workloads);

    let (entries, split_errors) = workloads.split_entries(&proposal.plan);
    errors.extend(split_errors);
    let plan =
        remove_applied_entries(context, proposal, entries, workloads, services, journals).await?;
    let resolved = resolve(&plan, workloads, context.account(), &BTreeSet::new())
        .map_err(|resolve_errors| errors.extend(resolve_errors));
    problems.extend(errors.into_iter().map(Problem::from));
    match unknown_keys.into_warnings(&plan) {
        Ok(warnings) => proposal.warnings.extend(warnings),
        Err(error) => problems.push(error.into()),
    }
    match resolved {
        Ok(resolved) if problems.is_empty() => {
            avoid_taken_names(context, &plan, workloads, resolved).await
        }
        _ => Err(combine_problems(problems)),
    }
}

/// Resolves `plan` again for as long as a default name in `resolved` is taken, so that the next one
/// is tried. Returns the changes with those of their new secrets that already exist.
async fn avoid_taken_names(
    context: &Context,
    plan: &Plan,
    workloads: &PlanWorkloads<'_>,
    mut resolved: Resolved,
) -> Result<(Resolved, MetadataByName), Problem> {
    let account = context.account();
    let mut taken = MetadataByName::new();
    loop {
        let names: Vec<_> = resolved.changes.iter().map(|change| change.new.clone()).collect();
        for name in &names {
            name.check_length(account)?;
        }
        taken.extend(context.aws.secrets.describe(&names).await?);
        // A secret that is scheduled for deletion still occupies its name.
        let deleted = context.aws.secrets.list(SecretFilter::Deleted(&names)).await?;
        taken.extend(deleted.into_iter().map(|(name, listing)| (name, listing.metadata)));

        let taken_names = taken.keys().cloned().collect();
        let avoiding_taken =
            resolve(plan, workloads, account, &taken_names).map_err(combine_problems)?;
        if plan.use_existing || avoiding_taken == resolved {
            taken.retain(|name, _| names.contains(name));
            return Ok((resolved, taken));
        }
        resolved = avoiding_taken;
    }
}
