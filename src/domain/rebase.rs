//! Takes a rotation's changes out of a revision that someone else built on ours.

use serde_json::{Value, json};

use super::{Account, TaskDefinition, Usage};

impl TaskDefinition {
    /// This definition with the references of `original` wherever it has those of `copy`, which
    /// is what a rotation made of `original`. Nothing else changes.
    pub fn rebased(&self, original: &Self, copy: &Self, here: &Account) -> Self {
        let before = original.usages(here);
        let after = copy.usages(here);
        let mut rebased = self.clone();

        // From the end, since removing a variable moves those after it.
        for usage in self.usages(here).iter().rev() {
            let Some(ours) = counterpart(usage, &before, &after) else { continue };
            match before.iter().find(|it| it.is_in_place_of(ours)) {
                Some(old) if old.reference.name() == ours.reference.name() => {}
                Some(old) => rebased.set_reference(usage, &old.text),
                None => {
                    rebased.remove(usage);
                    rebased.restore_plain_text(usage, ours, original);
                }
            }
        }
        let present = rebased.usages(here);
        for old in &before {
            if !after.iter().chain(&present).any(|it| it.is_in_place_of(old)) {
                rebased.restore_variable(old);
            }
        }
        rebased
    }

    fn set_reference(&mut self, usage: &Usage, text: &str) {
        if let Some(slot) = self.body.pointer_mut(&usage.pointer) {
            *slot = format!("{}{text}", usage.prefix).into();
        }
    }

    /// Gives a variable back the plain-text value that it had in `original`, if it had one.
    fn restore_plain_text(&mut self, usage: &Usage, ours: &Usage, original: &Self) {
        let Some(variable) = &usage.variable else { return };
        let Some(value) = original.expose_plain(variable, ours.container.as_deref()).next() else {
            return;
        };
        if let Some(container) = self.container_mut(usage) {
            push(&mut container["environment"], json!({"name": variable, "value": value}));
        }
    }

    /// Adds a reference that the rotation removed, if its container is still there and has not
    /// been given that variable in plain text.
    fn restore_variable(&mut self, old: &Usage) {
        let variable = old.variable.as_deref().unwrap_or_default();
        if self.expose_plain(variable, old.container.as_deref()).next().is_some() {
            return;
        }
        let Some(container) = self.container_mut(old) else { return };
        let secret = json!({"name": old.variable, "valueFrom": old.text});
        if old.is_for_a_registry() {
            container["repositoryCredentials"] = json!({"credentialsParameter": old.text});
        } else if old.list() == "secrets" {
            push(&mut container["secrets"], secret);
        } else if let Some(logging) =
            container.get_mut("logConfiguration").filter(|it| it.is_object())
        {
            push(&mut logging["secretOptions"], secret);
        }
    }

    fn container_mut(&mut self, usage: &Usage) -> Option<&mut Value> {
        let name = usage.container.as_deref()?;
        let containers = self.body.get_mut("containerDefinitions")?.as_array_mut()?;
        containers.iter_mut().find(|it| it["name"] == name)
    }
}

impl Usage {
    /// The field of its container that it is in, such as `secrets`.
    fn list(&self) -> &str {
        self.pointer.split('/').nth(3).unwrap_or_default()
    }

    /// Whether the two are the same variable of the same container, in two revisions.
    fn is_in_place_of(&self, other: &Self) -> bool {
        match self.variable {
            Some(_) => {
                (&self.variable, &self.container, self.list())
                    == (&other.variable, &other.container, other.list())
            }
            None => self.pointer == other.pointer,
        }
    }
}

/// The reference in our copy that `usage` was derived from. If they have renamed the variable or
/// its container, it is known by a secret that only our copy references.
fn counterpart<'a>(usage: &Usage, before: &[Usage], after: &'a [Usage]) -> Option<&'a Usage> {
    let name = usage.reference.name()?;
    let reads_the_same = |it: &&Usage| {
        it.reference.name() == Some(name) && it.reference.json_key() == usage.reference.json_key()
    };
    let candidates = || after.iter().filter(reads_the_same);
    let is_new = before.iter().all(|it| it.reference.name() != Some(name));
    let had_a_reference = |ours: &&Usage| before.iter().any(|it| it.is_in_place_of(ours));
    let same_variable = candidates().find(|it| it.is_in_place_of(usage));
    let renamed = candidates()
        .find(|it| it.variable == usage.variable)
        .or_else(|| candidates().find(had_a_reference));
    same_variable.or(renamed.filter(|_| is_new))
}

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
        let secrets = secrets.iter().map(|(name, from)| json!({"name": name, "valueFrom": from}));
        let container = json!({"name": container, "secrets": Vec::from_iter(secrets)});
        TaskDefinition::example(json!({"containerDefinitions": [container]}))
    }

    #[test]
    fn an_added_variable_goes_from_a_renamed_container_and_their_plain_text_stays() {
        let here = Account::example();
        let without = definition("app", &[]);
        let with = definition("app", &[("KEY", "/key")]);
        let rebased = definition("web", &[("KEY", "/key")]).rebased(&without, &with, &here);
        assert_eq!(rebased.body, definition("web", &[]).body);

        let mut plain = without.clone();
        plain.body["containerDefinitions"][0]["environment"] =
            json!([{"name": "KEY", "value": "x"}]);
        assert_eq!(plain.rebased(&with, &without, &here).body, plain.body);
    }

    #[test]
    fn only_what_the_rotation_changed_goes_back() {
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
            assert_eq!(theirs.rebased(&original, &copy, &Account::example()).body, expected.body);
        }
    }
}
