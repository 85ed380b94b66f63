//! Decides which old secrets step 5 deletes, and which it retains.

use std::collections::BTreeSet;

use super::Proposal;
use crate::context::ServiceSecrets;
use crate::domain::{Account, Plan, Problem, Reference, Scope, SecretName, TaskDefinition, Usage};

/// Lists the old secrets that step 5 handles in the proposal's scope, and records in its plan which
/// of them are retained. `definitions` are all the task definitions that the rotation copies.
pub(super) fn plan_cleanup(
    proposal: &mut Proposal,
    account: &Account,
    services: &[ServiceSecrets],
    definitions: &[&TaskDefinition],
) -> Result<(), Problem> {
    let Proposal { plan, scope, warnings, .. } = proposal;
    let mut still_referenced = BTreeSet::new();
    for definition in definitions {
        still_referenced.extend(scope.rewrite(definition, account).referenced_secrets(account));
    }
    let (in_use, unused): (Vec<_>, Vec<_>) =
        scope.old_secrets().into_iter().cloned().partition(|old| still_referenced.contains(old));
    for old in in_use {
        warnings.push(format!("{old} is kept: another variable still uses it."));
    }
    let may_keep_secret = |usage: &Usage| {
        scope.reference_changes.iter().any(|change| change.is_for(usage))
            || plan.secrets.iter().any(|entry| entry.retain.is_some() && entry.applies_to(usage))
    };
    let usages = definitions.iter().flat_map(|definition| definition.usages(account));
    let usages: Vec<_> = usages.filter(may_keep_secret).collect();
    let (pinned, deletable): (Vec<_>, Vec<_>) =
        unused.into_iter().partition(|old| loses_pinned_reference(old, scope, &usages));
    for old in pinned {
        warnings.push(format!(
            "{old} is kept: a rollback needs the version that the old revision selects, and the \
             trash stores only the current one."
        ));
    }
    for text in scope.external_old_references() {
        let reason = Reference::parse(text, account).unsupported_reason().unwrap_or_default();
        warnings.push(format!("{text} is kept: it is {reason}."));
    }
    scope.to_clean_up = deletable;

    let used_by_service_connect: BTreeSet<_> = services
        .iter()
        .flat_map(|secrets| secrets.service.service_connect_references())
        .filter_map(|text| Reference::parse(text, account).name().cloned())
        .collect();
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

/// Returns whether a variable that selects a version of `old` is removed or repointed. A rename
/// does not count, because it copies that version.
fn loses_pinned_reference(old: &SecretName, scope: &Scope, usages: &[Usage]) -> bool {
    let is_changed =
        |usage: &Usage| scope.reference_changes.iter().any(|change| change.is_for(usage));
    usages.iter().any(|usage| usage.pins(old) && is_changed(usage))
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
