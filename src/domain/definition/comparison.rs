//! Whether two definitions differ, apart from the defaults and the order that ECS imposes.

use std::fmt;

use serde_json::Value;

use super::TaskDefinition;

impl TaskDefinition {
    /// Where the two differ, as a JSON pointer, ignoring the defaults and order that ECS imposes.
    pub fn difference(&self, other: &Self) -> Option<String> {
        first_difference(&normalised(&self.body, ""), &normalised(&other.body, ""))
    }
}

fn normalised(value: &Value, field: &str) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(field, value)| (field.clone(), normalised(value, field)))
            .filter(|(field, value)| !is_default(field, value))
            .collect(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| normalised(item, "")).collect();
            if matches!(field, "environment" | "secrets" | "secretOptions" | "properties") {
                items.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
            }
            items.into()
        }
        scalar => scalar.clone(),
    }
}

fn is_default(field: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => (field == "cpu" && value == 0) || (field == "essential" && value == true),
    }
}

fn first_difference(a: &Value, b: &Value) -> Option<String> {
    let inside =
        |step: &dyn fmt::Display, a, b| Some(format!("/{step}{}", first_difference(a, b)?));
    match (a, b) {
        (Value::Object(left), Value::Object(right)) => {
            left.keys().chain(right.keys()).find_map(|key| inside(key, &a[key], &b[key]))
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            (0..left.len()).find_map(|index| inside(&index, &a[index], &b[index]))
        }
        _ => (a != b).then(String::new),
    }
}
