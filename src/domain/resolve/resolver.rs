//! The state that is shared while a plan is resolved, and the queries on it.

use std::collections::{BTreeMap, BTreeSet};

use super::ResolveError;
use crate::domain::{
    Account, NameError, Plan, ReferenceChange, Rename, SecretChange, SecretEntry, SecretName,
    TaskDefinition, Usage, ValueOrigin, ValueSource,
};

/// The exact changes that a plan makes to some task definitions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolved {
    /// The secrets to write.
    pub changes: Vec<SecretChange>,
    /// The variables to remove, or to point at existing secrets.
    pub reference_changes: Vec<ReferenceChange>,
    /// A description of each part of the plan that is already applied.
    pub already_applied: Vec<String>,
}

/// The inputs of one call to [`super::resolve`], and its result so far.
pub(super) struct Resolver<'a> {
    /// The plan to resolve.
    pub plan: &'a Plan,
    /// The task definitions that the plan applies to.
    pub definitions: &'a [&'a TaskDefinition],
    /// The account and region in which references are interpreted.
    pub account: &'a Account,
    /// Every reference in `definitions`.
    pub usages: Vec<&'a Usage>,
    /// The same references, by their secret.
    pub usages_by_secret: BTreeMap<&'a SecretName, Vec<&'a Usage>>,
    /// The secrets that `definitions` reference.
    pub in_use: BTreeSet<SecretName>,
    /// Other names that an automatically chosen name must avoid.
    pub taken: &'a BTreeSet<SecretName>,
    /// The changes that have been found so far.
    pub resolved: Resolved,
}

impl Resolver<'_> {
    /// Returns the task definitions of the services that `entry` is for.
    pub fn definitions_for(&self, entry: &SecretEntry) -> impl Iterator<Item = &TaskDefinition> {
        let definitions = self.definitions.iter().copied();
        definitions.filter(|definition| entry.services.includes(&definition.arn))
    }

    /// Returns every reference in the services that `entry` is for.
    fn usages_for(&self, entry: &SecretEntry) -> impl Iterator<Item = &Usage> {
        self.usages.iter().copied().filter(|usage| entry.services.includes(&usage.revision))
    }

    /// Returns whether the entry's variable is set in the `environment` of any of its services.
    pub fn is_plain_text(&self, entry: &SecretEntry) -> bool {
        self.definitions_for(entry).any(|definition| {
            definition.has_plain_variable(&entry.variable, entry.container.as_deref())
        })
    }

    /// Returns the name of each variable that references a secret, in the entry's services.
    pub fn secret_variables(&self, entry: &SecretEntry) -> impl Iterator<Item = &str> {
        self.usages_for(entry).filter_map(|usage| usage.variable.as_deref())
    }

    /// Returns the error for an entry whose variable references no secret.
    pub fn unknown_variable(&self, entry: &SecretEntry) -> ResolveError {
        ResolveError::UnknownVariable {
            label: entry.label(),
            variable: entry.variable.clone(),
            known: self.secret_variables(entry).map(String::from).collect(),
            is_plain_text: self.is_plain_text(entry),
        }
    }

    /// Returns a name for a new variable's secret. It is under the path that most of the service's
    /// secrets will have, because the execution role can probably read that path.
    pub fn default_name(&self, entry: &SecretEntry) -> Result<SecretName, NameError> {
        let mut path_counts = BTreeMap::<_, usize>::new();
        let names = self.usages_for(entry).filter_map(|usage| usage.reference.name());
        for name in names.collect::<BTreeSet<_>>() {
            let name = Rename::apply(&self.plan.renames, name).transpose()?.unwrap_or(name.clone());
            if let Some((path, _)) = name.path().rsplit_once('/') {
                *path_counts.entry(path.to_owned()).or_default() += 1;
            }
        }
        let most_common = path_counts.into_iter().max_by_key(|(_, count)| *count);
        let service = self.plan.services.first().filter(|_| entry.services.names.is_none());
        let own_path = match service {
            Some(service) => Some(format!("/{service}")),
            None => self.definitions_for(entry).next().map(|own| format!("/{}", own.arn.family())),
        };
        let path = most_common.map(|(path, _)| path).or(own_path).unwrap_or_default();
        SecretName::parse(&format!("{path}/{}", entry.variable.to_lowercase()))
    }

    /// Returns the first of `name`, `name-v2`, `name-v3` and so on that is not in use.
    pub fn first_unused_name(&self, mut name: SecretName) -> SecretName {
        let is_assigned =
            |name: &SecretName| self.resolved.changes.iter().any(|change| change.new == *name);
        while self.taken.contains(&name) || self.in_use.contains(&name) || is_assigned(&name) {
            name = name.next_in_sequence();
        }
        name
    }
}

/// Returns the change that writes `new` for the variable of `entry`.
pub(super) fn change_for_entry(
    entry: &SecretEntry,
    old: Option<SecretName>,
    new: SecretName,
) -> SecretChange {
    SecretChange {
        old,
        origin: entry.value.as_ref().map_or(ValueOrigin::Copy, ValueSource::origin),
        variable: entry.secret().is_none().then(|| entry.variable.clone()),
        container: entry.container.clone(),
        services: entry.services.clone(),
        kms_key: entry.kms_key.clone(),
        ..SecretChange::rename(new.clone(), new)
    }
}
