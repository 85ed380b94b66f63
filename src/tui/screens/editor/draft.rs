//! The operator's edits so far, and their conversion to a plan.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::Row;
use crate::context::ServiceSecrets;
use crate::domain::{
    Account, ErrorKind, Plan, PlanWorkloads, Problem, Rename, Resolved, SecretEntry, SecretName,
    Usage, Workload, combine_problems, resolve,
};
use crate::plan::EnteredValues;

/// The edits that the operator has made in the editor.
#[derive(Clone, Default)]
pub struct Draft {
    /// The new name of each renamed secret, by its old name.
    pub renames: BTreeMap<SecretName, SecretName>,
    /// The plan entry of each edited variable, by its label: `VAR` or `SERVICE:VAR`.
    pub entries: BTreeMap<String, SecretEntry>,
    /// The values that the operator has typed, by the variable's label.
    pub typed_values: EnteredValues,
}

impl Draft {
    /// Returns the plan that makes these edits. All its other settings come from `defaults`.
    pub fn to_plan(&self, services: &[ServiceSecrets], defaults: &Plan) -> Plan {
        let renames = self.renames.clone().into_iter().map(|(old, new)| Rename::One { old, new });
        Plan {
            services: services.iter().map(|secrets| secrets.service.id.clone()).collect(),
            renames: renames.collect(),
            secrets: self.entries.values().cloned().collect(),
            ..defaults.clone()
        }
    }

    /// Works out the changes that these edits result in, without calling AWS.
    ///
    /// A default name for a new secret can still change in the review, if that name is taken.
    pub fn resolve(
        &self,
        services: &[ServiceSecrets],
        account: &Account,
    ) -> Result<Resolved, Problem> {
        let members = services
            .iter()
            .map(|secrets| (Workload::Service(secrets.service.id.clone()), &secrets.definition));
        let workloads = PlanWorkloads::new(members, account);
        let mut plan = self.to_plan(services, &Plan::default());
        let mut errors = workloads.read_labels(&mut plan);
        let (secrets, split_errors) = workloads.split_entries(&plan);
        errors.extend(split_errors);
        if !errors.is_empty() {
            return Err(combine_problems(errors));
        }
        resolve(&Plan { secrets, ..plan }, &workloads, account, &BTreeSet::new())
            .map_err(combine_problems)
    }

    /// Plans a new secret for `variable`, and returns its entry for the caller to fill in.
    pub fn new_secret_entry(&mut self, variable: &str) -> &mut SecretEntry {
        let entry = self
            .entries
            .entry(variable.into())
            .or_insert_with(|| SecretEntry::from_label(variable));
        entry.existing_secret = None;
        entry.remove = false;
        entry
    }

    /// Plans to point `variable` at the existing secret `name`.
    pub fn use_existing_secret(&mut self, variable: &str, name: SecretName) {
        let entry =
            SecretEntry { existing_secret: Some(name), ..SecretEntry::from_label(variable) };
        self.replace_entry(variable, entry);
    }

    /// Plans to remove `variable` from the task definition.
    pub fn remove_variable(&mut self, variable: &str) {
        self.replace_entry(
            variable,
            SecretEntry { remove: true, ..SecretEntry::from_label(variable) },
        );
    }

    fn replace_entry(&mut self, variable: &str, entry: SecretEntry) {
        self.typed_values.remove(variable);
        self.entries.insert(variable.into(), entry);
    }

    /// Renames each secret in `usages` that `rule` matches. Fails if it matches none of them.
    pub fn rename_matching<'a>(
        &mut self,
        rule: Rename,
        usages: impl Iterator<Item = &'a Usage>,
    ) -> Result<(), Problem> {
        let renamable_names = usages
            .filter(|usage| usage.reference.unsupported_reason().is_none())
            .filter_map(|usage| usage.reference.name());
        let mut has_match = false;
        for old in renamable_names {
            if let Some(new) = Rename::apply(std::slice::from_ref(&rule), old).transpose()? {
                self.renames.insert(old.clone(), new);
                has_match = true;
            }
        }
        if !has_match {
            let summary = format!("there is no secret to rename under {}", rule.old_side());
            return Err(ErrorKind::Input.problem(summary));
        }
        Ok(())
    }

    /// Discards all edits to the variable and the secret of `row`.
    pub fn reset(&mut self, row: &Row) {
        if let Some(name) = row.usage.reference.name() {
            self.renames.remove(name);
        }
        self.entries.remove(&row.label);
        self.typed_values.remove(&row.label);
    }
}
