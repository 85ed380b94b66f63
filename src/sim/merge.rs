//! Merges one JSON value into another.

use serde_json::Value;

/// Merges `overrides` into `base`.
///
/// Objects are merged recursively, and other values are replaced. A null override changes nothing,
/// and `false` in place of an object removes that object.
pub fn merge(base: &mut Value, overrides: &Value) {
    match (base, overrides) {
        (Value::Object(base), Value::Object(overrides)) => {
            for (key, value) in overrides {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
            base.retain(|_, value| !value.is_null());
        }
        (_, Value::Null) => {}
        (base @ Value::Object(_), Value::Bool(false)) => *base = Value::Null,
        (base, overrides) => *base = overrides.clone(),
    }
}
