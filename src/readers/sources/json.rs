//! Walks the JSON of a resource, so that a reference is found wherever AWS allows one.

use serde_json::Value;

/// Returns `root` and every value inside it, each with the name of the field that it is in. The
/// items of an array keep their order.
pub fn descendants(root: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let mut remaining = vec![("", root)];
    std::iter::from_fn(move || {
        let (field, value) = remaining.pop()?;
        match value {
            Value::Object(fields) => remaining.extend(fields.iter().map(|(k, v)| (k.as_str(), v))),
            Value::Array(items) => remaining.extend(items.iter().rev().map(|item| (field, item))),
            _ => {}
        }
        Some((field, value))
    })
}

/// Returns every string in `root`, each with the name of the field that it is in.
pub fn strings(root: &Value) -> impl Iterator<Item = (&str, &str)> {
    descendants(root).filter_map(|(field, value)| Some((field, value.as_str()?)))
}

/// Returns the name and the value of each variable that the overrides in `root` set.
pub fn overridden_variables(root: &Value) -> Vec<(&str, &str)> {
    let variables = descendants(root).filter_map(|(_, variable)| {
        let field = |names: [&str; 2]| names.into_iter().find_map(|name| variable[name].as_str());
        field(["Name", "name"]).zip(field(["Value", "value"]))
    });
    variables.collect()
}
