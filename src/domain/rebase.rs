//! Removes a rotation's changes from a revision that someone else derived from ours.

use serde_json::{Value, json};

use super::{Account, TaskDefinition, Usage};

impl TaskDefinition {
    /// Returns this task definition with a rotation's changes undone. The rotation created `copy`
    /// from `original`. Wherever this definition has a reference from `copy`, the result has the
    /// one from `original`. Nothing else changes.
    pub fn rebased(&self, original: &Self, copy: &Self, account: &Account) -> Self {
        let in_original = original.usages(account);
        let in_copy = copy.usages(account);
        let mut rebased = self.clone();

        // Go in reverse, because removing a variable shifts the ones after it.
        for usage in self.usages(account).iter().rev() {
            let Some(ours) = source_in_copy(usage, &in_original, &in_copy) else { continue };
            match in_original.iter().find(|old| old.is_same_variable(ours)) {
                Some(old) if old.reference.name() == ours.reference.name() => {}
                Some(old) => rebased.set_reference(usage, &old.text),
                None => {
                    rebased.remove_reference(usage);
                    rebased.restore_plain_text(usage, ours, original);
                }
            }
        }
        let in_rebased = rebased.usages(account);
        for old in &in_original {
            if !in_copy.iter().chain(&in_rebased).any(|usage| usage.is_same_variable(old)) {
                rebased.restore_variable(old);
            }
        }
        rebased
    }

    /// Restores the plain-text value that a variable had in `original`, if it had one.
    fn restore_plain_text(&mut self, usage: &Usage, ours: &Usage, original: &Self) {
        let Some(variable) = &usage.variable else { return };
        let Some(value) = original.expose_plain_values(variable, ours.container.as_deref()).next()
        else {
            return;
        };
        if let Some(container) = self.container_mut(usage) {
            push(&mut container["environment"], json!({"name": variable, "value": value}));
        }
    }

    /// Adds back a reference that the rotation removed, if its container still exists and does not
    /// now have that variable in plain text.
    fn restore_variable(&mut self, old: &Usage) {
        let variable = old.variable.as_deref().unwrap_or_default();
        if self.has_plain_variable(variable, old.container.as_deref()) {
            return;
        }
        let Some(container) = self.container_mut(old) else { return };
        let secret = json!({"name": old.variable, "valueFrom": old.text});
        if old.is_registry_credentials() {
            container["repositoryCredentials"] = json!({"credentialsParameter": old.text});
        } else if old.container_field() == "secrets" {
            push(&mut container["secrets"], secret);
        } else if let Some(logging) = container.get_mut("logConfiguration")
            && logging.is_object()
        {
            push(&mut logging["secretOptions"], secret);
        }
    }

    fn container_mut(&mut self, usage: &Usage) -> Option<&mut Value> {
        let name = usage.container.as_deref()?;
        let containers = self.body.whole_mut().get_mut("containerDefinitions")?.as_array_mut()?;
        containers.iter_mut().find(|container| container["name"] == name)
    }
}

impl Usage {
    /// Returns whether the two are the same variable of the same container, in two revisions.
    fn is_same_variable(&self, other: &Self) -> bool {
        if self.variable.is_none() {
            return self.pointer == other.pointer;
        }
        self.variable == other.variable
            && self.container == other.container
            && self.container_field() == other.container_field()
    }
}

/// Finds the reference in our copy that `usage` was derived from. If someone has renamed the
/// variable or its container, it is recognized by a secret that the original did not reference.
fn source_in_copy<'a>(
    usage: &Usage,
    in_original: &[Usage],
    in_copy: &'a [Usage],
) -> Option<&'a Usage> {
    let name = usage.reference.name()?;
    let reads_same_value = |ours: &&Usage| {
        ours.reference.name() == Some(name)
            && ours.reference.json_key() == usage.reference.json_key()
    };
    let candidates = || in_copy.iter().filter(reads_same_value);
    if let Some(ours) = candidates().find(|ours| ours.is_same_variable(usage)) {
        return Some(ours);
    }
    if in_original.iter().any(|old| old.reference.name() == Some(name)) {
        return None;
    }
    let was_in_original = |ours: &&Usage| in_original.iter().any(|old| old.is_same_variable(ours));
    let with_same_name = candidates().find(|ours| ours.variable == usage.variable);
    with_same_name.or_else(|| candidates().find(was_in_original))
}

/// Appends `item` to a JSON array, creating the array if necessary.
fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        other => *other = json!([item]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn definition(container: &str, secrets: &[(&str, &str)]) -> TaskDefinition {
        let secrets: Vec<_> =
            secrets.iter().map(|(name, from)| json!({"name": name, "valueFrom": from})).collect();
        let container = json!({"name": container, "secrets": secrets});
        TaskDefinition::example(json!({"containerDefinitions": [container]}))
    }

    #[test]
    fn an_added_variable_is_removed_from_a_renamed_container() {
        let original = definition("app", &[]);
        let copy = definition("app", &[("KEY", "/key")]);
        let theirs = definition("web", &[("KEY", "/key")]);
        let rebased = theirs.rebased(&original, &copy, &Account::example());
        assert_eq!(rebased.expose_body(), definition("web", &[]).expose_body());
    }

    #[test]
    fn a_removed_variable_is_not_restored_over_their_plain_text_value() {
        let original = definition("app", &[("KEY", "/key")]);
        let copy = definition("app", &[]);
        let mut theirs = copy.clone();
        theirs.body.whole_mut()["containerDefinitions"][0]["environment"] =
            json!([{"name": "KEY", "value": "x"}]);
        assert_eq!(
            theirs.rebased(&original, &copy, &Account::example()).expose_body(),
            theirs.expose_body()
        );
    }

    #[test]
    fn only_what_the_rotation_changed_is_undone() {
        let original = definition("app", &[("DB", "/old"), ("KEY", "/key"), ("URL", "/url")]);
        let copy = definition("app", &[("DB", "/new"), ("KEY", "/url"), ("URL", "/url")]);
        for (theirs, expected) in [
            (
                definition(
                    "app",
                    &[("DB", "/new"), ("KEY", "/url"), ("URL", "/url"), ("MORE", "/url")],
                ),
                definition(
                    "app",
                    &[("DB", "/old"), ("KEY", "/key"), ("URL", "/url"), ("MORE", "/url")],
                ),
            ),
            (
                definition("web", &[("DATABASE", "/new")]),
                definition("web", &[("DATABASE", "/old")]),
            ),
            (definition("app", &[("DB", "/theirs")]), definition("app", &[("DB", "/theirs")])),
        ] {
            assert_eq!(
                theirs.rebased(&original, &copy, &Account::example()).expose_body(),
                expected.expose_body()
            );
        }
    }
}
