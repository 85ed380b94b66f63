//! Finds the entries of a plan that are already applied, so that running a plan again is safe.

use std::collections::BTreeSet;
use std::slice;

use super::Proposal;
use crate::aws::AwsErrorKind;
use crate::context::{Context, ServiceSecrets};
use crate::domain::text::list;
use crate::domain::{
    Account, Plan, PlanWorkloads, Problem, Remedy, SecretEntry, SecretName, StoredValue, Usage,
};
use crate::machine::{Rotation, Step};
use crate::store::JournalSummary;

/// Returns the proposal's plan with those of `entries` that are not yet applied to `workloads`. The
/// others are described in `proposal`. `services` are the workloads that have running tasks.
pub(super) async fn remove_applied_entries(
    context: &Context,
    proposal: &mut Proposal,
    entries: Vec<SecretEntry>,
    workloads: &PlanWorkloads<'_>,
    services: &[ServiceSecrets],
    journals: &[JournalSummary],
) -> Result<Plan, Problem> {
    let mut remaining = Plan { secrets: Vec::new(), ..proposal.plan.clone() };
    let mut checked = Vec::new();
    for entry in entries {
        let usages: Vec<_> = workloads.usages().filter(|usage| entry.applies_to(usage)).collect();
        let applied =
            describe_if_applied(context, &entry, &usages, proposal, services, journals).await?;
        if !usages.is_empty() {
            warn_if_only_some_services_have(&entry, proposal, workloads);
        }
        checked.push((entry, applied));
    }
    // The variables of a rotator get their new credential together, or not at all.
    let unapplied = checked.iter().filter(|(_, applied)| applied.is_none());
    let active_rotators: BTreeSet<_> =
        unapplied.filter_map(|(entry, _)| entry.rotator().map(String::from)).collect();
    for (entry, applied) in checked {
        let is_active = entry.rotator().is_some_and(|name| active_rotators.contains(name));
        let Some(description) = applied.filter(|_| !is_active) else {
            remaining.secrets.push(entry);
            continue;
        };
        let label = entry.label();
        proposal.already_applied.push(format!("{label} {description}"));
        let is_value_unknown = entry.value.is_some() && !proposal.values.contains_key(&label);
        if is_value_unknown && entry.name.is_none() {
            proposal.remedies.insert(Remedy::RotateAgain);
        }
    }
    Ok(remaining)
}

/// Warns if `entry` would add a variable that some services already have. An entry with a `name`
/// adds its variable only if no service has it, so the other services do not get it.
fn warn_if_only_some_services_have(
    entry: &SecretEntry,
    proposal: &mut Proposal,
    workloads: &PlanWorkloads,
) {
    let without_variable = workloads.without_variable(entry);
    if entry.name.is_some() && !without_variable.is_empty() {
        proposal.warnings.push(format!(
            "{} is not added to {}, because another service already has it.",
            entry.label(),
            list(without_variable)
        ));
        proposal.remedies.insert(Remedy::ReferenceExistingSecret);
    }
}

/// Returns the secret that `usages` reference, if it is the same one everywhere.
fn current_secret<'a>(usages: &[&'a Usage]) -> Option<&'a SecretName> {
    let names: BTreeSet<_> = usages.iter().map(|usage| usage.reference.name()).collect();
    if names.len() == 1 { *names.first()? } else { None }
}

/// If `entry` is already applied, returns a phrase that says so, to follow the variable's name.
/// `usages` are the references of that variable.
async fn describe_if_applied(
    context: &Context,
    entry: &SecretEntry,
    usages: &[&Usage],
    proposal: &Proposal,
    services: &[ServiceSecrets],
    journals: &[JournalSummary],
) -> Result<Option<String>, Problem> {
    let Some(name) = current_secret(usages) else { return Ok(None) };
    let wants_other_name = entry.name.as_ref().is_some_and(|wanted| wanted != name);
    let cannot_get_value = entry.value.is_some() && usages.iter().any(|usage| usage.pins(name));
    if !entry.writes_secret() || wants_other_name || cannot_get_value {
        return Ok(None);
    }
    if entry.kms_key.is_some() {
        let metadata = context.aws.secrets.describe(slice::from_ref(name)).await?.remove(name);
        if metadata.and_then(|metadata| metadata.kms_key) != entry.kms_key {
            return Ok(None);
        }
    }
    if entry.value.is_none() {
        return Ok(entry.kms_key.as_ref().map(|key| format!("is encrypted with key {key}")));
    }

    if let Some(value) = proposal.values.get(&entry.label()) {
        let stored = match context.aws.secrets.read(slice::from_ref(name)).await {
            Err(error) if error.kind == AwsErrorKind::Denied => return Ok(None),
            result => result?,
        };
        let Some(stored) = stored.get(name) else { return Ok(None) };
        let has_value = usages
            .iter()
            .all(|usage| usage.reference.part_of(&stored.value).as_ref() == Some(value));
        // In place, only the tasks that were deployed after a value was written have that value.
        if has_value && (!proposal.plan.in_place || is_deployed(stored, usages, services)) {
            return Ok(Some("has that value".into()));
        }
        return Ok(None);
    }

    // The new value is not known yet, so it cannot be compared.
    if entry.name.is_some() {
        return Ok(Some(format!("references {name}")));
    }
    if !proposal.plan.skip_if_already_applied {
        return Ok(None);
    }
    let creator = find_creating_rotation(journals, context.account(), entry, name);
    Ok(creator.map(|rotation| format!("got its value in rotation {}", rotation.id())))
}

/// Returns whether every service with one of the `usages` was deployed after `stored` was written.
fn is_deployed(stored: &StoredValue, usages: &[&Usage], services: &[ServiceSecrets]) -> bool {
    services
        .iter()
        .filter(|service| usages.iter().any(|usage| usage.revision == service.definition.arn))
        .all(|service| stored.version.written_at < service.primary.created_at)
}

/// Returns the rotation that created the secret `name` for the same variable and value source.
fn find_creating_rotation<'a>(
    journals: &'a [JournalSummary],
    account: &Account,
    entry: &SecretEntry,
    name: &SecretName,
) -> Option<&'a Rotation> {
    let is_same_entry =
        |other: &SecretEntry| other.has_same_variable(entry) && other.value == entry.value;
    journals.iter().filter_map(|journal| journal.rotation.as_ref().ok()).find(|rotation| {
        rotation.header.plan.secrets.iter().any(is_same_entry)
            && rotation.header.account == *account
            && rotation.active_effect(&Step::Create.secret(name)).is_some()
    })
}
