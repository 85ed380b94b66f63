//! Turns a plan's entries into ones that each concern a single secret, when several services have
//! a variable of the same name.

use std::collections::BTreeSet;

use super::ResolveError;
use super::error::Sharing;
use super::overlap::check_services_do_not_overlap;
use super::workloads::{Member, PlanWorkloads, revisions_of};
use crate::domain::{Plan, SecretEntry, SecretName, ServiceFilter, Usage, ValueSource};

/// What a reference reads: a secret of this account and region, and one of its JSON keys.
type ValueId<'a> = (Option<&'a SecretName>, Option<&'a str>);

fn value_id(usage: &Usage) -> ValueId<'_> {
    (usage.reference.name(), usage.reference.json_key())
}

impl PlanWorkloads<'_> {
    /// Returns the entries to resolve in place of those of `plan`, and the errors of the others.
    ///
    /// An entry for some services takes precedence over the entry for all of them. If the remaining
    /// services reference different secrets, that entry becomes one for each secret.
    pub fn split_entries(&self, plan: &Plan) -> (Vec<SecretEntry>, Vec<ResolveError>) {
        let (limited, general): (Vec<_>, Vec<_>) =
            plan.secrets.iter().partition(|entry| entry.services.names.is_some());
        let for_containers: Vec<_> =
            plan.secrets.iter().filter(|entry| entry.container.is_some()).collect();
        let check_containers =
            |entry: &SecretEntry| self.check_containers_do_not_overlap(entry, &for_containers);
        let split_general = general.iter().map(|entry| {
            check_containers(entry)?;
            self.split(entry, &limited)
        });
        let split_limited = limited.iter().enumerate().map(|(index, entry)| {
            check_services_do_not_overlap(entry, &limited[..index])?;
            check_containers(entry)?;
            let entry = inherit(entry, &general)?;
            self.check_separable(&entry, plan)?;
            let selected = self.select(entry.services.names.as_deref().unwrap_or_default())?;
            self.split_by_secret(entry, selected)
        });

        let mut entries = Vec::new();
        let mut errors = Vec::new();
        for split in split_general.chain(split_limited) {
            match split {
                // A part is not needed if each of its containers has its own entry.
                Ok(parts) => {
                    entries.extend(parts.into_iter().filter(|part| check_containers(part).is_ok()));
                }
                Err(error) => errors.push(error),
            }
        }
        (entries, errors)
    }

    /// Splits an entry for all services, leaving out those that a `limited` entry changes.
    fn split(
        &self,
        entry: &SecretEntry,
        limited: &[&SecretEntry],
    ) -> Result<Vec<SecretEntry>, ResolveError> {
        let has_own_entry = |member: &Member| {
            limited.iter().any(|other| {
                other.is_change()
                    && other.has_same_variable(entry)
                    && other.services.includes(&member.definition.arn)
            })
        };
        let remaining: Vec<_> =
            self.members.iter().filter(|member| !has_own_entry(member)).collect();
        let mut entry = entry.clone();
        let moves_plain_text = entry.value == Some(ValueSource::PlainText);
        if remaining.len() < self.members.len() {
            let is_affected = |member: &&Member| {
                entry.can_add_variable()
                    || member.has_secret(&entry)
                    || (moves_plain_text && member.has_plain_text(&entry))
            };
            if !remaining.iter().any(is_affected) {
                return Ok(Vec::new());
            }
            entry.services.revisions = Some(revisions_of(&remaining));
        }
        self.split_by_secret(entry, remaining)
    }

    /// Turns an entry for `members` into one for each secret that its variable references there.
    /// Fails if those secrets would get the same value or name.
    fn split_by_secret(
        &self,
        entry: SecretEntry,
        members: Vec<&Member>,
    ) -> Result<Vec<SecretEntry>, ResolveError> {
        if !entry.writes_secret() || entry.value == Some(ValueSource::PlainText) {
            return Ok(vec![entry]);
        }
        let (with_variable, without_variable): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|member| member.has_secret(&entry));
        check_targets_agree(&with_variable, &entry)?;
        let groups = group_by_value(&with_variable, &entry);
        if groups.len() < 2 {
            return Ok(vec![entry]);
        }
        let entry_for = |group: &Vec<&Member>| {
            // A service without the variable may read the same secret under another name.
            let revisions = revisions_of(&[&group[..], &without_variable].concat());
            let services =
                ServiceFilter { names: Some(self.names_of(group)), revisions: Some(revisions) };
            SecretEntry { services, ..entry.clone() }
        };
        let parts: Vec<_> = groups.iter().map(entry_for).collect();
        // An entry that names its services asks for one secret for all of them.
        if entry.services.names.is_none()
            && entry.name.is_none()
            && entry.value.as_ref().is_none_or(ValueSource::can_serve_several_secrets)
        {
            return Ok(parts);
        }
        let reference = |part: &SecretEntry| {
            let usage = self.usages().find(|usage| part.applies_to(usage))?;
            Some((part.label(), usage.text.clone()))
        };
        let references = parts.iter().filter_map(reference).collect();
        Err(ResolveError::DifferentSecrets { label: entry.label(), references })
    }

    /// Checks that an entry for some services would not change the variable of the others too.
    fn check_separable(&self, entry: &SecretEntry, plan: &Plan) -> Result<(), ResolveError> {
        let Some(names) = &entry.services.names else { return Ok(()) };
        let selected = self.select(names)?;
        let values: BTreeSet<_> =
            selected.iter().flat_map(|member| member.usages_of(entry)).map(value_id).collect();
        // A new value for a JSON key moves every reference to that secret, unless it goes to SSM.
        let moves_to_ssm = entry.name.as_ref().is_some_and(SecretName::is_in_ssm);
        let gets_the_value = |usage: &Usage| {
            entry.value.is_some()
                && values.contains(&value_id(usage))
                && (plan.in_place || (usage.reference.json_key().is_some() && !moves_to_ssm))
        };
        let sharing_of = |member: &Member| {
            if selected.iter().any(|chosen| chosen.workload == member.workload) {
                None
            } else if entry.is_change() && entry.services.includes(&member.definition.arn) {
                Some(Sharing::Revision)
            } else {
                member.usages_of(entry).any(gets_the_value).then_some(Sharing::Value)
            }
        };
        let Some(sharing) = self.members.iter().find_map(sharing_of) else { return Ok(()) };
        let others: Vec<_> =
            self.members.iter().filter(|member| sharing_of(member).is_some()).collect();
        let others = self.names_of(&others);
        let mut together = entry.clone();
        together.services.names =
            Some([names.as_str(), &others].join(ServiceFilter::NAME_SEPARATOR));
        Err(ResolveError::Inseparable { label: entry.label(), together: together.label(), sharing })
    }
}

/// Groups `members` by what the entry's variable reads. The targets of one rule stay together,
/// because a label cannot tell them apart.
fn group_by_value<'m, 'a>(
    members: &[&'m Member<'a>],
    entry: &SecretEntry,
) -> Vec<Vec<&'m Member<'a>>> {
    let mut groups: Vec<(BTreeSet<ValueId>, Vec<_>)> = Vec::new();
    for parts in members.chunk_by(|one, other| is_same_workload(one, other)) {
        let values = parts.iter().flat_map(|part| part.usages_of(entry)).map(value_id).collect();
        match groups.iter_mut().find(|(other, _)| *other == values) {
            Some((_, group)) => group.extend_from_slice(parts),
            None => groups.push((values, parts.to_vec())),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

/// Checks that the entry's label can select a single value in each rule among `members`.
fn check_targets_agree(members: &[&Member], entry: &SecretEntry) -> Result<(), ResolveError> {
    for (index, member) in members.iter().enumerate() {
        let is_same_rule = |other: &&&Member| is_same_workload(member, other);
        let others = members[..index].iter().filter(is_same_rule);
        for theirs in others.flat_map(|other| other.usages_of(entry)) {
            let differs = |ours: &Usage| {
                ours.container == theirs.container && value_id(ours) != value_id(theirs)
            };
            if member.usages_of(entry).any(differs) {
                let rule = member.workload.clone();
                return Err(ResolveError::AmbiguousTarget { label: entry.label(), rule });
            }
        }
    }
    Ok(())
}

/// Returns whether both are the same service or schedule, or are targets of the same rule.
fn is_same_workload(one: &Member, other: &Member) -> bool {
    one.workload.full_name() == other.workload.full_name()
}

/// Returns an entry for some services with the value source and KMS key of the `general` entry for
/// its variable, unless it has its own. Otherwise, naming one service's new secret would silently
/// leave that service with its old value.
fn inherit(entry: &SecretEntry, general: &[&SecretEntry]) -> Result<SecretEntry, ResolveError> {
    let mut entry = entry.clone();
    let parent = general.iter().find(|other| other.has_same_variable(&entry));
    let Some(parent) = parent.filter(|_| entry.writes_secret()) else { return Ok(entry) };
    if entry.value.is_none()
        && !parent.value.as_ref().is_none_or(ValueSource::can_serve_several_secrets)
    {
        return Err(ResolveError::ValueNotInherited { label: entry.label(), from: parent.label() });
    }
    entry.value = entry.value.or_else(|| parent.value.clone());
    entry.kms_key = entry.kms_key.or_else(|| parent.kms_key.clone());
    Ok(entry)
}
