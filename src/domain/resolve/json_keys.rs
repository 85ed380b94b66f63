//! Resolves changes to one key of a JSON secret, and the versions that references select.

use std::collections::BTreeSet;

use super::ResolveError;
use super::resolver::{Resolver, change_for_entry};
use crate::domain::{SecretChange, SecretEntry, SecretName, SecretSelector, Usage, ValueOrigin};

/// Returns the JSON key that the entry's variable reads, given the `usages` of that variable.
pub(super) fn json_key_of(
    entry: &SecretEntry,
    usages: &[Usage],
) -> Result<Option<String>, ResolveError> {
    if entry.value.is_some()
        && usages.iter().any(|usage| usage.reference.pinned_version().is_some())
    {
        return Err(ResolveError::PinnedVersion { label: entry.label() });
    }
    let keys: BTreeSet<_> = usages.iter().map(|usage| usage.reference.json_key()).collect();
    if let Some(SecretSelector { name, json_key }) = entry.secret() {
        let keys: Vec<_> = keys.into_iter().flatten().map(String::from).collect();
        if json_key.is_none() && !keys.is_empty() {
            return Err(ResolveError::JsonKeyNeeded { secret: name, keys });
        }
        return Ok(json_key);
    }
    match keys.first() {
        Some(key) if keys.len() == 1 => Ok(key.map(String::from)),
        _ => Err(ResolveError::AmbiguousJsonKey { label: entry.label() }),
    }
}

impl Resolver<'_> {
    /// Gives one key of the JSON secret `old` a new value. The whole secret is copied, and all of
    /// its references are updated. `renamed` is the name that a rename rule gives it, if any.
    pub(super) fn change_json_key(
        &mut self,
        entry: &SecretEntry,
        old: &SecretName,
        renamed: Option<SecretName>,
        json_key: Option<String>,
    ) -> Result<(), ResolveError> {
        let existing = self.resolved.changes.iter().position(|change| {
            let keeps_keys = matches!(change.origin, ValueOrigin::Copy | ValueOrigin::JsonKeys);
            change.old.as_ref() == Some(old) && change.variable.is_none() && keeps_keys
        });
        let mut secret_change = if let Some(index) = existing {
            self.resolved.changes.remove(index)
        } else if self.plan.in_place {
            SecretChange::rename(old.clone(), old.clone())
        } else {
            let new = renamed.unwrap_or_else(|| self.first_unused_name(old.next_in_sequence()));
            SecretChange::rename(old.clone(), new)
        };

        let key_changes = &secret_change.json_key_changes;
        let is_key_set_twice = key_changes.iter().any(|other| other.json_key == json_key);
        let has_other_name = self
            .plan
            .secrets
            .iter()
            .filter(|other| key_changes.iter().any(|change| change.label() == other.label()))
            .filter_map(|other| other.name.as_ref())
            .any(|other_name| entry.name.as_ref().is_some_and(|name| name != other_name));
        if is_key_set_twice || has_other_name {
            return Err(ResolveError::ConflictingJsonKeyEntries {
                label: entry.label(),
                secret: old.clone(),
            });
        }

        secret_change.origin = ValueOrigin::JsonKeys;
        if let Some(name) = &entry.name {
            secret_change.new = name.clone();
        }
        if entry.kms_key.is_some() {
            secret_change.kms_key = entry.kms_key.clone();
        }
        let mut key_change = change_for_entry(entry, Some(old.clone()), secret_change.new.clone());
        key_change.json_key = json_key;
        secret_change.json_key_changes.push(key_change);
        for key_change in &mut secret_change.json_key_changes {
            key_change.new = secret_change.new.clone();
        }
        self.resolved.changes.push(secret_change);
        Ok(())
    }

    /// Records, for each copy into Secrets Manager, the versions that references select, so that
    /// those versions are copied too.
    pub(super) fn record_pinned_versions(&mut self) {
        for change in &mut self.resolved.changes {
            let is_copy = matches!(change.origin, ValueOrigin::Copy | ValueOrigin::JsonKeys);
            if is_copy && !change.new.is_in_ssm() && !change.is_in_place() {
                change.pinned_versions = self
                    .usages
                    .iter()
                    .filter(|usage| change.applies_to(usage))
                    .filter_map(|usage| usage.reference.pinned_version())
                    .collect();
            }
        }
    }
}
