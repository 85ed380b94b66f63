//! Compares two task definitions, ignoring the defaults that ECS adds and the lists it reorders.

use std::fmt;

use serde_json::Value;

use super::TaskDefinition;

/// The lists whose order has no meaning. ECS does not always return them as they were sent.
const UNORDERED_LISTS: [&str; 25] = [
    "add",
    "credentialSpecs",
    "dependsOn",
    "devices",
    "dockerSecurityOptions",
    "drop",
    "environment",
    "extraHosts",
    "ignoredExitCodes",
    "inferenceAccelerators",
    "links",
    "mountPoints",
    "permissions",
    "placementConstraints",
    "portMappings",
    "properties",
    "requiresCompatibilities",
    "resourceRequirements",
    "secretOptions",
    "secrets",
    "systemControls",
    "tmpfs",
    "ulimits",
    "volumes",
    "volumesFrom",
];

impl TaskDefinition {
    /// Returns a JSON pointer to the first difference, or `None` if the two are equivalent.
    pub fn first_difference(&self, other: &Self) -> Option<String> {
        pointer_to_difference(
            &normalized(&self.body.whole(), ""),
            &normalized(&other.body.whole(), ""),
        )
    }
}

/// Returns the `value` of the JSON field `field`, without defaults and with unordered lists sorted.
fn normalized(value: &Value, field: &str) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(field, value)| (field.clone(), normalized(value, field)))
            .filter(|(field, value)| !is_default(field, value))
            .collect(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| normalized(item, "")).collect();
            if UNORDERED_LISTS.contains(&field) {
                // Items with the same name keep their order, because the last of them takes effect.
                items.sort_by_cached_key(|item| item.get("name").unwrap_or(item).to_string());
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

fn pointer_to_difference(a: &Value, b: &Value) -> Option<String> {
    let compare_child = |segment: &dyn fmt::Display, a, b| {
        let rest = pointer_to_difference(a, b)?;
        Some(format!("/{segment}{rest}"))
    };
    match (a, b) {
        (Value::Object(left), Value::Object(right)) => {
            left.keys().chain(right.keys()).find_map(|key| compare_child(key, &a[key], &b[key]))
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            (0..left.len()).find_map(|index| compare_child(&index, &a[index], &b[index]))
        }
        _ => {
            if a == b {
                None
            } else {
                Some(String::new())
            }
        }
    }
}
