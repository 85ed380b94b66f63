//! Decides whether the colon in a label follows a service, or is a part of the variable's name.
//!
//! Names such as `Redis:Password` are common in .NET applications, so the text alone does not say.

use super::ResolveError;
use super::workloads::{Member, PlanWorkloads, revisions_of};
use crate::domain::{Plan, SecretEntry, ValueSource, normalize_variable_name};

impl PlanWorkloads<'_> {
    /// Limits each entry of `plan` to the services that its label names. An entry for which that
    /// fails is removed, and its error is returned.
    pub fn read_labels(&self, plan: &mut Plan) -> Vec<ResolveError> {
        let mut errors = Vec::new();
        for entry in std::mem::take(&mut plan.secrets) {
            match self.read_label(entry) {
                Ok(entry) => plan.secrets.push(entry),
                Err(error) => errors.push(error),
            }
        }
        errors
    }

    /// Returns whether the entry is for a variable that does not exist and has a colon in its name,
    /// although it was probably meant for one service's variable.
    pub fn may_be_meant_for_one_service(&self, entry: &SecretEntry) -> bool {
        entry.services.names.is_none()
            && !self.has_variable(entry)
            && self.with_services(entry).is_some_and(|(names, rest)| {
                self.has_variable(&rest) || self.select(&names).is_ok_and(|found| !found.is_empty())
            })
    }

    fn read_label(&self, entry: SecretEntry) -> Result<SecretEntry, ResolveError> {
        let Some((names, mut limited)) = self.with_services(&entry) else { return Ok(entry) };
        if entry.services.names.is_none() && self.has_variable(&entry) {
            return Ok(entry);
        }
        let selected = self.select(&names)?;
        if selected.is_empty() {
            let must_exist = !entry.can_add_variable()
                && !entry.remove
                && entry.value != Some(ValueSource::ValuesFile);
            if must_exist && self.has_variable(&limited) {
                return Err(ResolveError::UnknownService { names, known: self.ids() });
            }
            return Ok(entry);
        }
        // A plan of one service has no need to name it, so its new variable keeps the whole name.
        if let [only] = &self.members[..]
            && only.workload.short_name() == names
            && entry.can_add_variable()
            && !self.has_variable(&limited)
        {
            return Ok(entry);
        }
        limited.services.names = Some(names);
        limited.services.revisions = Some(revisions_of(&selected));
        Ok(limited)
    }

    /// Reads the entry's label as `SERVICES:REST`. Returns those services, and the entry for the
    /// rest of the label.
    pub(super) fn with_services(&self, entry: &SecretEntry) -> Option<(String, SecretEntry)> {
        if entry.secret().is_some() {
            return None;
        }
        if let Some(names) = &entry.services.names {
            return Some((names.clone(), entry.clone()));
        }
        let label = entry.label();
        let (mut names, rest) = label.split_once(':')?;
        let SecretEntry { variable, mut container, .. } = SecretEntry::from_label(rest);
        // A plan file can give the container in its own key, which puts it first in the label.
        if let Some((first, others)) = names.split_once('/')
            && container.is_none()
            && self.has_container(first)
            && self.select(names).is_ok_and(|selected| selected.is_empty())
        {
            container = Some(first.into());
            names = others;
        }
        Some((names.into(), SecretEntry { variable, container, ..entry.clone() }))
    }

    fn has_container(&self, name: &str) -> bool {
        self.members
            .iter()
            .any(|member| member.definition.container_names().any(|other| other == name))
    }

    /// Returns whether any workload has the entry's variable, in a secret or in plain text. A key
    /// of the values file may spell it differently.
    fn has_variable(&self, entry: &SecretEntry) -> bool {
        let has_it = |member: &Member| member.has_secret(entry) || member.has_plain_text(entry);
        if self.members.iter().any(has_it) {
            return true;
        }
        let normalized = normalize_variable_name(&entry.variable);
        entry.value == Some(ValueSource::ValuesFile)
            && self.usages().any(|usage| {
                usage.is_for(usage.label(), entry.container.as_deref())
                    && normalize_variable_name(usage.label()) == normalized
            })
    }
}
