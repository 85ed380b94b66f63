//! The editor's rows: one for each variable, unless its secret differs between the services.

use crate::context::ServiceSecrets;
use crate::domain::{Account, ErrorKind, Problem, ServiceFilter, ServiceRef, Usage};

/// A variable, or another reference to a secret, in some of the services.
#[derive(Clone)]
pub struct Row {
    pub usage: Usage,
    /// `VAR`, or `SERVICE:VAR` if another service gives the variable another secret.
    pub label: String,
    /// The services that have this reference.
    pub services: Vec<ServiceRef>,
}

impl Row {
    /// Returns the rows of `services`, and one for each `edited` label that none of them has.
    pub fn all<'a>(
        services: &[ServiceSecrets],
        account: &Account,
        edited: impl Iterator<Item = &'a String>,
    ) -> Vec<Self> {
        let services: &Vec<_> =
            &services.iter().map(|it| (&it.service.id, it.definition.usages(account))).collect();
        let usages = services.iter().flat_map(|(_, usages)| usages.iter().cloned()).collect();
        let existing = Usage::distinct(usages).into_iter();
        let mut rows: Vec<_> = existing.map(|usage| Self::new(usage, services)).collect();
        for label in edited {
            if !rows.iter().any(|row| row.label == *label) {
                rows.push(Self::new(Usage::for_new_variable(label), services));
            }
        }
        rows.sort_by(|a, b| a.usage.label().cmp(b.usage.label()));
        rows
    }

    fn new(usage: Usage, all: &[(&ServiceRef, Vec<Usage>)]) -> Self {
        let is_same_variable = |other: &&Usage| other.label() == usage.label();
        let (having, others): (Vec<_>, Vec<_>) = all.iter().partition(|(_, usages)| {
            let mut same_variable = usages.iter().filter(is_same_variable);
            same_variable.any(|other| other.reference == usage.reference)
        });
        let services: Vec<_> = having.iter().map(|&&(id, _)| id.clone()).collect();
        let mut other_usages = others.iter().flat_map(|(_, usages)| usages);
        let mut label = usage.label().to_owned();
        if other_usages.any(|other| is_same_variable(&other)) {
            let shares_name =
                |id: &ServiceRef| all.iter().filter(|(other, _)| other.name == id.name).count() > 1;
            let name =
                |id: &ServiceRef| if shares_name(id) { id.to_string() } else { id.name.clone() };
            let names: Vec<_> = services.iter().map(name).collect();
            label = format!("{}:{label}", names.join(ServiceFilter::NAME_SEPARATOR));
        }
        Self { usage, label, services }
    }

    /// Returns the row's label, or an error if the row cannot be given a new value.
    pub fn editable_label(&self) -> Result<&str, Problem> {
        // A variable that was added in the editor has only a placeholder for its reference.
        let was_added = self.usage.reference == Usage::for_new_variable("").reference;
        if !was_added {
            self.usage.rotatable_secret()?;
        }
        if self.usage.variable.is_none() {
            let summary = "this row is not a variable, so its secret can only be renamed";
            return Err(ErrorKind::Input.problem(summary));
        }
        Ok(&self.label)
    }
}
