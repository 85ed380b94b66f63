//! The attributes of one resource, under Terraform's names whichever tool wrote them.

use serde_json::{Map, Value};

/// The attributes of a resource. One that is not known until the plan is applied is missing, and
/// so is one that the tool hides.
#[derive(Clone)]
pub struct Attributes(pub Map<String, Value>);

impl Attributes {
    /// Returns the attribute at `path`, such as `ecs_target.task_definition_arn`.
    pub fn get(&self, path: &str) -> Option<&Value> {
        let mut keys = path.split('.');
        let mut value = self.0.get(keys.next()?)?;
        for key in keys {
            // Terraform writes a nested block as a list of one object.
            value = value.get(0).unwrap_or(value).get(key)?;
        }
        Some(value)
    }

    /// Returns the attribute at `path`, if it is text and is not empty.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_str().filter(|text| !text.is_empty())
    }

    /// Returns whether the attribute at `path` is known, and has more than its default value.
    pub fn is_set(&self, path: &str) -> bool {
        self.get(path).is_some_and(|value| !is_default(value))
    }

    /// Returns those of `settings` that are known to be different in `after`.
    pub fn changed(&self, after: &Self, settings: &[&'static str]) -> Vec<&'static str> {
        let is_changed = |setting: &&str| {
            let planned = after.get(setting);
            planned.is_some_and(|planned| differs(self.get(setting).unwrap_or_default(), planned))
        };
        settings.iter().copied().filter(is_changed).collect()
    }
}

/// Returns whether two values differ. The providers write a default as null or as an empty value.
pub fn differs(one: &Value, other: &Value) -> bool {
    one != other && !(is_default(one) && is_default(other))
}

fn is_default(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_true) => !is_true,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}
