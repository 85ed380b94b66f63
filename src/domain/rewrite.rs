//! Copies of a task definition in which references change, and nothing else differs.

use serde_json::{Value, json};

use super::{
    Account, ReferenceChange, SecretChange, SecretName, TaskDefinition, Usage, ValueOrigin,
};

impl TaskDefinition {
    /// References follow `changes`, each keeping its form.
    pub fn rewritten(&self, changes: &[SecretChange], here: &Account) -> Self {
        let (mut copy, usages) = (self.clone(), self.usages(here));
        // Another service may read the same secret under another variable.
        let by_alias = |change: &SecretChange, usage: &Usage| {
            change.container.is_none()
                && change.old.as_ref() == usage.reference.name()
                && !usages.iter().any(|other| change.applies_to(other))
        };
        for usage in usages.iter().filter(|usage| usage.reference.obstacle().is_none()) {
            let applying = changes.iter().filter(|it| {
                (it.applies_to(usage) || by_alias(it, usage)) && it.misfit(usage).is_none()
            });
            let narrowest = applying.max_by_key(|it| {
                (it.applies_to(usage), it.container.is_some(), it.variable.is_some())
            });
            if let Some(change) = narrowest.filter(|it| !it.is_in_place()) {
                copy.point(usage, &change.new, here);
            }
        }
        copy
    }

    /// Variables are added, removed, or referred to parameters that exist.
    pub fn rewired(
        mut self,
        changes: &[SecretChange],
        rewires: &[ReferenceChange],
        here: &Account,
    ) -> Self {
        for ReferenceChange { variable, container, old, to, .. } in rewires {
            let mut uses = self.usages(here);
            uses.retain(|usage| usage.is_for(variable, container.as_deref()));
            match to {
                Some(to) if uses.is_empty() && old.is_none() => {
                    self.add(variable, container.as_deref(), to, here)
                }
                Some(to) => uses.iter().for_each(|usage| self.point(usage, to, here)),
                None => uses.iter().rev().for_each(|usage| self.remove(usage)),
            }
        }
        for change in changes.iter().filter(|change| change.old.is_none()) {
            let (variable, container) =
                (change.variable.as_deref().unwrap_or_default(), change.container.as_deref());
            if change.origin != ValueOrigin::Environment
                || self.expose_plain(variable, container).next().is_some()
            {
                self.add(variable, container, &change.new, here);
            }
        }
        self
    }

    /// The secrets whose ARNs it does not know yet, since they did not exist when it was planned.
    pub fn unresolved(&self, here: &Account) -> Vec<SecretName> {
        let open =
            self.usages(here).into_iter().filter(|it| it.text.contains(SecretName::ANY_SUFFIX));
        open.filter_map(|usage| usage.reference.name().cloned()).collect()
    }

    pub fn resolve_arn(&mut self, name: &SecretName, arn: &str, here: &Account) {
        for usage in self.usages(here) {
            if let Some(Value::String(text)) = self.body.pointer_mut(&usage.pointer) {
                *text = text.replace(&name.arn(here), arn);
            }
        }
    }

    fn point(&mut self, usage: &Usage, to: &SecretName, here: &Account) {
        if let Some(slot) = self.body.pointer_mut(&usage.pointer) {
            *slot = format!("{}{}", usage.prefix, usage.reference.spell(to, here)).into();
        }
    }

    pub(super) fn remove(&mut self, usage: &Usage) {
        let container = String::from_iter(usage.pointer.split_inclusive('/').take(3));
        if let Some(Value::Object(container)) = self
            .body
            .pointer_mut(container.trim_end_matches('/'))
            .filter(|_| usage.is_for_a_registry())
        {
            container.remove("repositoryCredentials");
        }
        let place = usage.pointer.trim_end_matches("/valueFrom").rsplit_once('/');
        if let Some((list, index)) = place
            && let (Some(Value::Array(secrets)), Ok(index)) =
                (self.body.pointer_mut(list), index.parse())
        {
            secrets.remove(index);
        }
    }

    /// The secret takes the place of any plain-text variable of that name.
    fn add(&mut self, variable: &str, container: Option<&str>, from: &SecretName, here: &Account) {
        let from = if from.is_in_ssm() { from.to_string() } else { from.arn(here) };
        for index in self.homes(variable, container) {
            let Some(home) = self.body["containerDefinitions"][index].as_object_mut() else {
                continue;
            };
            if let Some(Value::Array(plain)) = home.get_mut("environment") {
                plain.retain(|other| other["name"] != variable);
            }
            if let Value::Array(secrets) = home.entry("secrets").or_insert(json!([])) {
                secrets.push(json!({"name": variable, "valueFrom": from}));
            }
        }
    }

    /// The containers that would get a new variable: the one that is named, or else those that have
    /// it in plain text, or have other secrets, or are essential.
    pub fn homes(&self, variable: &str, container: Option<&str>) -> Vec<usize> {
        let those = |wanted: &dyn Fn(&Value) -> bool| {
            Vec::from_iter(
                self.containers().enumerate().filter(|(_, it)| wanted(it)).map(|(index, _)| index),
            )
        };
        let candidates = match container {
            Some(name) => vec![those(&|it| it["name"] == name)],
            None => vec![
                those(&|it| plain_values(it, variable).next().is_some()),
                those(&|it| it["secrets"].get(0).is_some()),
                those(&|it| it["essential"] != false),
            ],
        };
        candidates.into_iter().find(|homes| !homes.is_empty()).unwrap_or_default()
    }

    pub fn container_names(&self) -> impl Iterator<Item = &str> {
        self.containers().filter_map(|container| container["name"].as_str())
    }

    /// What `variable` is set to in `environment`.
    pub fn expose_plain<'a>(
        &'a self,
        variable: &'a str,
        container: Option<&'a str>,
    ) -> impl Iterator<Item = &'a str> {
        let containers =
            self.containers().filter(move |it| container.is_none_or(|name| it["name"] == name));
        containers.flat_map(move |it| plain_values(it, variable))
    }
}

fn plain_values<'a>(container: &'a Value, variable: &'a str) -> impl Iterator<Item = &'a str> {
    let variables = container["environment"].as_array().into_iter().flatten();
    variables.filter(move |it| it["name"] == variable).filter_map(|it| it["value"].as_str())
}
