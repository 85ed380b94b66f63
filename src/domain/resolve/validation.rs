//! Rejects plans that are ambiguous, or that would lose or overwrite a value.

use std::collections::BTreeMap;

use super::resolver::Resolver;
use super::{NameConflict, ResolveError};
use crate::domain::{SecretChange, SecretEntry, TaskDefinition, ValueSource};

impl Resolver<'_> {
    /// Checks that the plan's entries are compatible with its `in_place` and `use_existing` modes.
    pub(super) fn check_modes(&self) -> Result<(), ResolveError> {
        let plan = self.plan;
        let only_sets_values = plan.secrets.iter().all(|entry| {
            entry.value.as_ref().is_some_and(|source| *source != ValueSource::PlainText)
                && entry.name.is_none()
                && entry.kms_key.is_none()
        });
        if plan.in_place && (plan.use_existing || !plan.renames.is_empty() || !only_sets_values) {
            return Err(ResolveError::InPlaceWithOtherChanges);
        }
        let generates = |entry: &SecretEntry| {
            matches!(entry.value, Some(ValueSource::Generate(_) | ValueSource::Rotator { .. }))
        };
        if plan.use_existing && plan.secrets.iter().any(generates) {
            return Err(ResolveError::GenerateWithExistingSecrets);
        }
        Ok(())
    }

    /// Returns whether the entry's variable will be added to any task definition that does not have
    /// it yet. Fails if it is not clear which container should get it.
    pub(super) fn will_add_variable(&self, entry: &SecretEntry) -> Result<bool, ResolveError> {
        let lacks_variable = |definition: &&TaskDefinition| {
            !definition.usages(self.account).iter().any(|usage| entry.applies_to(usage))
        };
        let container_count = |definition: &TaskDefinition| {
            let container = entry.container.as_deref();
            definition.containers_for_new_variable(&entry.variable, container).len()
        };
        let has_container = |definition: &&TaskDefinition| container_count(definition) > 0;

        let lacking: Vec<_> = self.definitions_for(entry).filter(lacks_variable).collect();
        let is_container_known = self.is_plain_text(entry)
            || (entry.container.is_some()
                && self.definitions_for(entry).any(|own| has_container(&own)));
        if !is_container_known
            && let Some(definition) =
                lacking.iter().find(|definition| container_count(definition) != 1)
        {
            return Err(ResolveError::AmbiguousContainer {
                label: entry.label(),
                variable: entry.variable.clone(),
                revision: definition.arn.clone(),
                containers: definition.container_names().map(String::from).collect(),
            });
        }
        Ok(lacking.iter().any(has_container))
    }

    /// Checks that every change suits the references that it affects, and has an available name.
    pub(super) fn check_changes(&self) -> Vec<ResolveError> {
        let mut errors = Vec::new();
        let mut old_by_new_name = BTreeMap::new();
        for change in &self.resolved.changes {
            errors.extend(self.check_references(change).err());
            let old = change.old.as_ref().map_or_else(|| change.label(), ToString::to_string);
            let conflict = if let Some(other) = old_by_new_name.insert(&change.new, old.clone()) {
                NameConflict::AssignedTwice(other)
            } else if self.plan.in_place {
                continue;
            } else if change.is_in_place() {
                NameConflict::SameSecret
            } else if self.in_use.contains(&change.new) && !self.plan.use_existing {
                NameConflict::InUse
            } else {
                continue;
            };
            errors.push(ResolveError::NameConflict { old, new: change.new.clone(), conflict });
        }
        errors
    }

    fn check_references(&self, change: &SecretChange) -> Result<(), ResolveError> {
        let usages = change.old.as_ref().and_then(|old| self.usages_by_secret.get(old));
        let usages = usages.map(Vec::as_slice).unwrap_or_default();
        for usage in usages.iter().filter(|usage| change.applies_to(usage)) {
            usage.rotatable_secret()?;
        }
        for usage in usages {
            // In place, every reference gets the new value, even one that is not in the plan.
            let is_affected = change.applies_to(usage) || change.is_in_place();
            if is_affected && let Some(reason) = change.incompatibility(usage) {
                return Err(ResolveError::IncompatibleReference {
                    variable: usage.label().into(),
                    new: change.new.clone(),
                    reason,
                });
            }
        }
        Ok(())
    }
}
