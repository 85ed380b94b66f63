//! Parses JSON values files: a flat object, or the output of `aws ssm get-parameters-by-path`.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use thiserror::Error;

use crate::domain::SecretValue;

/// One key of a values file, with its value.
pub struct ValueEntry {
    pub key: String,
    pub value: SecretValue,
    /// Where the key is, for messages: a line number, a key number or a parameter name.
    pub location: String,
}

/// Why a JSON values file was refused.
#[derive(Debug, Error, PartialEq, Eq)]
pub enum JsonError {
    /// The text is not one JSON object. serde's error is not kept, because it may quote a value.
    #[error("line {line}, column {column}: it is not a single JSON object")]
    NotAnObject { line: usize, column: usize },
    /// A value is a number, or anything else but a string.
    #[error("{key} ({location}) is not a string; a number such as 1.10 would become 1.1")]
    NotAString { key: String, location: String },
    /// The file is one page of a longer listing.
    #[error("it has a NextToken, so it is only the first page")]
    IncompleteListing,
    /// An item of `Parameters` has no `Name`.
    #[error("a parameter has no Name")]
    UnnamedParameter,
}

/// Returns the entries of a JSON values file in file order, including duplicate keys.
pub fn parse(text: &str) -> Result<Vec<ValueEntry>, JsonError> {
    let fields = parse_object(text)
        .map_err(|error| JsonError::NotAnObject { line: error.line(), column: error.column() })?;

    let parameters = fields.iter().find(|(key, _)| key == "Parameters");
    if let Some((_, Value::Array(parameters))) = parameters {
        if fields.iter().any(|(key, token)| key == "NextToken" && !token.is_null()) {
            return Err(JsonError::IncompleteListing);
        }
        return parameters.iter().map(parameter_entry).collect();
    }

    let mut entries = Vec::new();
    for (index, (key, value)) in fields.iter().enumerate() {
        entries.push(string_entry(key, value, format!("key {}", index + 1))?);
    }
    Ok(entries)
}

/// Converts one listed parameter. Its key is the last segment of its name.
fn parameter_entry(parameter: &Value) -> Result<ValueEntry, JsonError> {
    let name = parameter["Name"].as_str().ok_or(JsonError::UnnamedParameter)?;
    let key = name.rsplit('/').next().unwrap_or(name);
    string_entry(key, &parameter["Value"], name.into())
}

fn string_entry(key: &str, value: &Value, location: String) -> Result<ValueEntry, JsonError> {
    let key = key.to_owned();
    match value.as_str() {
        Some(value) => Ok(ValueEntry { key, value: SecretValue::new(value), location }),
        None => Err(JsonError::NotAString { key, location }),
    }
}

fn parse_object(text: &str) -> serde_json::Result<Vec<(String, Value)>> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let fields = deserializer.deserialize_map(FieldListVisitor)?;
    deserializer.end()?;
    Ok(fields)
}

/// Reads an object as a list of fields, because a map would hide duplicate keys.
struct FieldListVisitor;

impl<'de> Visitor<'de> for FieldListVisitor {
    type Value = Vec<(String, Value)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
