//! The edits that the operator has made so far, and the plan that they add up to.

use std::collections::{BTreeMap, BTreeSet};

use crate::context::ServiceSecrets;
use crate::domain::{
    Account, ErrorKind, Plan, Problem, Rename, Resolved, SecretEntry, SecretName, Usage, resolve,
};
use crate::plan::EnteredValues;

#[derive(Clone, Default)]
pub struct Draft {
    pub renames: BTreeMap<SecretName, SecretName>,
    pub entries: BTreeMap<String, SecretEntry>,
    pub typed: EnteredValues,
}

impl Draft {
    pub fn plan(&self, subject: &ServiceSecrets, defaults: &Plan) -> Plan {
        Plan {
            services: vec![subject.service.id.clone()],
            renames: self
                .renames
                .clone()
                .into_iter()
                .map(|(old, new)| Rename::One { old, new })
                .collect(),
            secrets: self.entries.values().cloned().collect(),
            ..defaults.clone()
        }
    }

    /// A default name may still move on when the plan is checked against SSM.
    pub fn resolve(&self, subject: &ServiceSecrets, here: &Account) -> Result<Resolved, Problem> {
        resolve(
            &self.plan(subject, &Plan::default()),
            &[&subject.definition],
            here,
            &BTreeSet::new(),
        )
    }

    /// The variable's entry, which from here on makes a new parameter.
    pub fn creating(&mut self, variable: &str) -> &mut SecretEntry {
        let entry =
            self.entries.entry(variable.into()).or_insert_with(|| SecretEntry::named(variable));
        (entry.parameter, entry.remove) = (None, false);
        entry
    }

    /// It is removed, or refers to a parameter that exists.
    pub fn rewire(&mut self, variable: &str, parameter: Option<SecretName>) {
        self.typed.remove(variable);
        self.entries.insert(
            variable.into(),
            SecretEntry { remove: parameter.is_none(), parameter, ..SecretEntry::named(variable) },
        );
    }

    /// Renames those of `usages` that `rule` fits.
    pub fn rename<'a>(
        &mut self,
        rule: Rename,
        usages: impl Iterator<Item = &'a Usage>,
    ) -> Result<(), Problem> {
        let (rules, mut fitted) = ([rule], false);
        for old in usages
            .filter(|usage| usage.reference.obstacle().is_none())
            .filter_map(|it| it.reference.name())
        {
            if let Some(new) = Rename::apply(&rules, old).transpose()? {
                self.renames.insert(old.clone(), new);
                fitted = true;
            }
        }
        if fitted {
            Ok(())
        } else {
            Err(ErrorKind::Input.problem(format!("no parameter here is under {}", rules[0].old())))
        }
    }

    pub fn clear(&mut self, usage: &Usage) {
        usage.reference.name().map(|name| self.renames.remove(name));
        self.entries.remove(usage.label());
        self.typed.remove(usage.label());
    }
}
