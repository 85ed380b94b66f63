//! Changes to one key of a JSON secret, and the versions that references select.

use std::collections::BTreeSet;

use super::{Resolver, change, refusal};
use crate::domain::{Problem, SecretChange, SecretEntry, SecretName, Usage, ValueOrigin};

impl Resolver<'_> {
    /// The key of a JSON secret that the entry's variable reads.
    pub(super) fn field_of(
        &self,
        entry: &SecretEntry,
        uses: &[Usage],
    ) -> Result<Option<String>, Problem> {
        let label = entry.label();
        if entry.value.is_some() && uses.iter().any(|usage| usage.reference.pin().is_some()) {
            return Err(refusal(
                format!("{label} selects a version, so it would not get a new value"),
                "Take the selector out of the task definition first.",
            ));
        }
        match Vec::from_iter(BTreeSet::from_iter(
            uses.iter().map(|usage| usage.reference.json_key()),
        ))[..]
        {
            [key] => Ok(key.map(String::from)),
            _ => Err(refusal(
                format!("{label} means different keys in different containers"),
                "Narrow it to one container, as CONTAINER/VAR.",
            )),
        }
    }

    /// The whole secret moves, with all its references, and only this key differs.
    pub(super) fn change_field(
        &mut self,
        entry: &SecretEntry,
        old: &SecretName,
        renamed: Option<SecretName>,
        field: Option<String>,
    ) -> Result<(), Problem> {
        let is_whole =
            |it: &mut SecretChange| it.old.as_ref() == Some(old) && it.variable.is_none();
        let earlier = self.found.changes.extract_if(.., is_whole).next();
        let default = || {
            if self.plan.in_place {
                old.clone()
            } else {
                renamed.unwrap_or_else(|| self.free(old.successor()))
            }
        };
        let mut whole = earlier.unwrap_or_else(|| SecretChange::rename(old.clone(), default()));
        let named = self
            .plan
            .secrets
            .iter()
            .filter(|other| whole.fields.iter().any(|it| it.label() == other.label()));
        if whole.fields.iter().any(|other| other.field == field)
            || named.flat_map(|it| &it.name).any(|it| entry.name.iter().any(|own| own != it))
        {
            return Err(refusal(
                format!("{} disagrees with another entry about {old}", entry.label()),
                "Set each key once, and give the secret one name.",
            ));
        }
        (whole.origin, whole.new, whole.key) = (
            ValueOrigin::Fields,
            entry.name.clone().unwrap_or(whole.new),
            entry.key.clone().or(whole.key),
        );
        whole
            .fields
            .push(SecretChange { field, ..change(entry, Some(old.clone()), whole.new.clone()) });
        whole.fields.iter_mut().for_each(|field| field.new = whole.new.clone());
        self.found.changes.push(whole);
        Ok(())
    }

    pub(super) fn keep_selected_versions(&mut self) {
        let keeps = |it: &&mut SecretChange| {
            !it.new.is_in_ssm()
                && !it.is_in_place()
                && matches!(it.origin, ValueOrigin::Copy | ValueOrigin::Fields)
        };
        for change in self.found.changes.iter_mut().filter(keeps) {
            change.pins = self
                .usages
                .iter()
                .filter(|usage| change.applies_to(usage))
                .filter_map(|usage| usage.reference.pin())
                .collect();
        }
    }
}
