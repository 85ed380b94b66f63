//! Walks the JSON of a resource, so that a reference is found wherever AWS allows one.

use serde_json::Value;

/// Returns `root` and every value inside it, each with the name of the field that it is in.
pub fn descendants(root: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let mut remaining = vec![("", root)];
    std::iter::from_fn(move || {
        let (field, value) = remaining.pop()?;
        match value {
            Value::Object(fields) => remaining.extend(fields.iter().map(|(k, v)| (k.as_str(), v))),
            Value::Array(items) => remaining.extend(items.iter().map(|item| (field, item))),
            _ => {}
        }
        Some((field, value))
    })
}

/// Returns every string in `root`, each with the name of the field that it is in.
pub fn strings(root: &Value) -> impl Iterator<Item = (&str, &str)> {
    descendants(root).filter_map(|(field, value)| Some((field, value.as_str()?)))
}
