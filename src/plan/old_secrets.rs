//! Decides which old secrets step 5 deletes, and which it retains.

use std::collections::BTreeSet;

use super::Proposal;
use crate::context::ServiceSecrets;
use crate::domain::{Account, Plan, Problem, Reference, SecretName, TaskDefinition, Usage};

/// Lists the old secrets that step 5 handles in the proposal's scope, and records in its plan which
/// of them are retained. `definitions` are all the task definitions that the rotation copies.
pub(super) fn plan_cleanup(
    proposal: &mut Proposal,
    account: &Account,
    services: &[ServiceSecrets],
    definitions: &[&TaskDefinition],
) -> Result<(), Problem> {
    let Proposal { plan, scope, warnings, .. } = proposal;
    let still_referenced: BTreeSet<_> = definitions
        .iter()
        .flat_map(|definition| scope.rewrite(definition, account).referenced_secrets(account))
        .collect();
    let (in_use, unused): (Vec<_>, Vec<_>) =
        scope.old_secrets().into_iter().cloned().partition(|old| still_referenced.contains(old));
    for old in in_use {
        warnings.push(format!("{old} is kept: another variable still uses it."));
    }
    scope.to_clean_up = unused;

    let used_by_service_connect: BTreeSet<_> = services
        .iter()
        .flat_map(|secrets| secrets.service.service_connect_references())
        .filter_map(|text| Reference::parse(text, account).name().cloned())
        .collect();
    let usages: Vec<_> =
        definitions.iter().flat_map(|definition| definition.usages(account)).collect();
    for old in &scope.to_clean_up {
        let should_retain = if used_by_service_connect.contains(old) {
            warnings.push(format!(
                "{old} is retained: the service's Service Connect configuration uses it, and a \
                 new task definition does not change that."
            ));
            Some(true)
        } else {
            retention_set_by_entries(plan, old, &usages)
        };
        if should_retain.is_some_and(|retain| retain != plan.cleanup.retains(old)) {
            plan.cleanup.toggle_retain(old, &scope.to_clean_up);
        }
    }
    if plan.in_place && plan.secrets.iter().any(|entry| entry.retain == Some(true)) {
        plan.cleanup.retain_all = true;
    }
    Ok(scope.check_retained(&plan.cleanup)?)
}

/// Returns whether the entries for the variables that use `old` ask to retain it, or `None` if none
/// of them says. If they disagree, the secret is retained.
fn retention_set_by_entries(plan: &Plan, old: &SecretName, usages: &[Usage]) -> Option<bool> {
    let usages_of_old: Vec<_> =
        usages.iter().filter(|usage| usage.reference.name() == Some(old)).collect();
    plan.secrets
        .iter()
        .filter(|entry| usages_of_old.iter().any(|usage| entry.applies_to(usage)))
        .filter_map(|entry| entry.retain)
        .max()
}
