//! Changes the secret references in a task definition, and nothing else.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::definition::containers_in;
use super::usage::container_pointer;
use super::{
    Account, ReferenceChange, SecretChange, SecretName, TaskDefinition, Usage, ValueOrigin,
};

impl TaskDefinition {
    /// Returns a copy whose references point at the new secrets of `changes`. Each reference keeps
    /// its form: a name stays a name, and an ARN stays an ARN.
    pub fn with_new_secrets(&self, changes: &[SecretChange], account: &Account) -> Self {
        let mut copy = self.clone();
        let usages = self.usages(account);
        let mut changes_by_old: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for change in changes {
            changes_by_old.entry(change.old.as_ref()).or_default().push(change);
        }
        // Another service may read the same secret through a variable with a different name.
        let applies_under_other_name = |change: &SecretChange| {
            change.container.is_none()
                && change.services.includes(&self.arn)
                && !usages.iter().any(|other| change.applies_to(other))
        };
        for usage in usages.iter().filter(|usage| usage.reference.unsupported_reason().is_none()) {
            let of_secret = changes_by_old.get(&usage.reference.name()).into_iter().flatten();
            let applicable = of_secret.filter(|change| {
                (change.applies_to(usage) || applies_under_other_name(change))
                    && change.incompatibility(usage).is_none()
            });
            let most_specific = applicable.max_by_key(|change| {
                (change.applies_to(usage), change.container.is_some(), change.variable.is_some())
            });
            if let Some(change) = most_specific
                && !change.is_in_place()
            {
                copy.point_at(usage, &change.new, account);
            }
        }
        copy
    }

    /// Adds the new variables of `changes`, and removes or repoints those of `reference_changes`.
    pub(super) fn with_variable_changes(
        mut self,
        changes: &[SecretChange],
        reference_changes: &[ReferenceChange],
        account: &Account,
    ) -> Self {
        for ReferenceChange { variable, container, services, old, to, .. } in reference_changes {
            if !services.includes(&self.arn) {
                continue;
            }
            let container = container.as_deref();
            let mut usages = self.usages(account);
            usages.retain(|usage| usage.is_for(variable, container));
            match to {
                Some(to) if usages.is_empty() && old.is_none() => {
                    self.add_variable(variable, container, to, account);
                }
                Some(to) => {
                    for usage in &usages {
                        self.point_at(usage, to, account);
                    }
                }
                None => {
                    // Go in reverse, because removing a variable shifts the ones after it.
                    for usage in usages.iter().rev() {
                        self.remove_reference(usage);
                    }
                }
            }
        }
        for change in changes.iter().filter(|change| change.old.is_none()) {
            let variable = change.variable.as_deref().unwrap_or_default();
            let container = change.container.as_deref();
            let was_plain_text = change.origin == ValueOrigin::PlainText;
            if change.services.includes(&self.arn)
                && (!was_plain_text || self.has_plain_variable(variable, container))
            {
                self.add_variable(variable, container, &change.new, account);
            }
        }
        self
    }

    /// Returns the secrets whose ARNs still end with a placeholder, because the secrets did not
    /// exist when the rotation was planned.
    pub fn secrets_with_placeholder_arns(&self, account: &Account) -> Vec<SecretName> {
        self.usages(account)
            .into_iter()
            .filter(|usage| usage.text.contains(SecretName::ANY_SUFFIX))
            .filter_map(|usage| usage.reference.name().cloned())
            .collect()
    }

    /// Replaces the placeholder ARN of the secret `name` with its real `arn`.
    pub fn resolve_arn(&mut self, name: &SecretName, arn: &str, account: &Account) {
        for usage in self.usages(account) {
            if let Some(Value::String(text)) = self.body.whole_mut().pointer_mut(&usage.pointer) {
                *text = text.replace(&name.arn(account), arn);
            }
        }
    }

    fn point_at(&mut self, usage: &Usage, secret: &SecretName, account: &Account) {
        self.set_reference(usage, &usage.reference.format_for(secret, account));
    }

    /// Replaces the text of the reference at `usage`.
    pub(super) fn set_reference(&mut self, usage: &Usage, text: &str) {
        if let Some(reference) = self.body.whole_mut().pointer_mut(&usage.pointer) {
            *reference = format!("{}{text}", usage.prefix).into();
        }
    }

    /// Removes the variable, log option or registry credentials at `usage`.
    pub(super) fn remove_reference(&mut self, usage: &Usage) {
        if usage.is_registry_credentials() {
            let pointer = container_pointer(&usage.pointer);
            if let Some(Value::Object(container)) = self.body.whole_mut().pointer_mut(&pointer) {
                container.remove("repositoryCredentials");
            }
        }
        let item_pointer = usage.pointer.trim_end_matches("/valueFrom");
        if let Some((list_pointer, index)) = item_pointer.rsplit_once('/')
            && let Some(Value::Array(secrets)) = self.body.whole_mut().pointer_mut(list_pointer)
            && let Ok(index) = index.parse()
        {
            secrets.remove(index);
        }
    }

    /// Adds a variable that references `secret`. It replaces a plain-text variable of that name.
    fn add_variable(
        &mut self,
        variable: &str,
        container: Option<&str>,
        secret: &SecretName,
        account: &Account,
    ) {
        let reference = secret.default_reference(account);
        for index in self.containers_for_new_variable(variable, container) {
            let container = &mut self.body.whole_mut()["containerDefinitions"][index];
            let Some(fields) = container.as_object_mut() else { continue };
            if let Some(Value::Array(environment)) = fields.get_mut("environment") {
                environment.retain(|other| other["name"] != variable);
            }
            if let Value::Array(secrets) = fields.entry("secrets").or_insert(json!([])) {
                secrets.push(json!({"name": variable, "valueFrom": reference}));
            }
        }
    }

    /// Returns the indexes of the containers that a new variable would be added to. That is
    /// `container` if it is given. Otherwise it is the first of these groups that is not empty:
    /// containers that have the variable in plain text, those with secrets, and essential ones.
    pub(super) fn containers_for_new_variable(
        &self,
        variable: &str,
        container: Option<&str>,
    ) -> Vec<usize> {
        let body = self.body.whole();
        let indexes_where = |is_match: &dyn Fn(&Value) -> bool| -> Vec<usize> {
            let matching = containers_in(&body).enumerate().filter(|(_, fields)| is_match(fields));
            matching.map(|(index, _)| index).collect()
        };
        if let Some(name) = container {
            return indexes_where(&|container| container["name"] == name);
        }
        let groups = [
            indexes_where(&|container| plain_values(container, variable).next().is_some()),
            indexes_where(&|container| container["secrets"].get(0).is_some()),
            indexes_where(&|container| container["essential"] != false),
        ];
        groups.into_iter().find(|indexes| !indexes.is_empty()).unwrap_or_default()
    }

    /// Returns the names of the containers.
    pub fn container_names(&self) -> impl Iterator<Item = &str> {
        self.containers().filter_map(|container| container["name"].as_str())
    }

    /// Returns each value that `variable` has in `environment`, in `container` or in all of them.
    pub fn expose_plain_values<'a>(
        &'a self,
        variable: &'a str,
        container: Option<&'a str>,
    ) -> impl Iterator<Item = &'a str> {
        self.containers()
            .filter(move |fields| container.is_none_or(|name| fields["name"] == name))
            .flat_map(move |fields| plain_values(fields, variable))
    }

    /// Returns whether `variable` is set in `environment`, in `container` or in any of them.
    pub(super) fn has_plain_variable(&self, variable: &str, container: Option<&str>) -> bool {
        self.expose_plain_values(variable, container).next().is_some()
    }
}

fn plain_values<'a>(container: &'a Value, variable: &'a str) -> impl Iterator<Item = &'a str> {
    let environment = container["environment"].as_array().into_iter().flatten();
    environment
        .filter(move |entry| entry["name"] == variable)
        .filter_map(|entry| entry["value"].as_str())
}
