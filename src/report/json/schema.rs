//! Generates `assets/events.schema.json` from the event types, and tests that it stays compatible.

use std::path::Path;
use std::{env, fs};

use schemars::generate::SchemaSettings;
use schemars::json_schema;
use serde_json::Value;

use super::EventLine;

const RELEASED_SCHEMA: &str = include_str!("../../tests/released/0.1.0/events.schema.json");

/// Returns the schema of one line of events.
///
/// schemars describes an enum with `oneOf`, which would reject the events that later versions
/// add. So each variant becomes an `if`/`then` rule for its required fields, and the fields of all
/// variants are listed together. A field therefore has the same type in every event.
fn events_schema() -> Value {
    let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut schema = generator.into_root_schema_for::<EventLine>().to_value();
    let variants = schema.as_object_mut().unwrap().remove("oneOf").expect("one entry per event");

    let fields = schema["properties"].as_object_mut().unwrap();
    let mut event_names = Vec::new();
    let mut rules = Vec::new();
    for variant in elements(&variants) {
        let event_name = &variant["properties"]["event"]["const"];
        event_names.push(event_name);
        let rule = json_schema!({
            "description": variant["description"],
            "if": {"properties": {"event": {"const": event_name}}},
            "then": {"required": variant["required"]},
        });
        rules.push(rule.to_value());
        for (name, field) in variant["properties"].as_object().unwrap() {
            if name != "event" {
                let listed = fields.entry(name).or_insert_with(|| field.clone());
                assert_eq!(without_description(listed), without_description(field), "{name}");
            }
        }
    }

    let event_field = json_schema!({
        "type": "string",
        "description": "The kind of event. The last event is end, unchanged or error.",
        "examples": event_names,
    });
    fields.insert("event".into(), event_field.to_value());
    schema["required"].as_array_mut().unwrap().push("event".into());
    schema["allOf"] = rules.into();
    schema
}

fn without_description(field: &Value) -> Value {
    let mut field = field.clone();
    field.as_object_mut().unwrap().remove("description");
    field
}

/// Returns the elements of a JSON array, or none if `value` is not an array.
fn elements(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Follows `$ref`, and the `anyOf` that makes a type nullable, to the definition of the type.
fn resolve<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    if let Some(reference) = schema["$ref"].as_str() {
        resolve(root.pointer(reference.trim_start_matches('#')).unwrap(), root)
    } else if let Some(non_null) = elements(&schema["anyOf"]).first() {
        resolve(non_null, root)
    } else {
        schema
    }
}

/// Returns the values that `schema` lists with `enum`, `const`, or a `oneOf` of those.
fn allowed_values(schema: &Value) -> Vec<&Value> {
    let mut values: Vec<_> = elements(&schema["enum"]).iter().collect();
    values.extend(schema.get("const"));
    values.extend(elements(&schema["oneOf"]).iter().flat_map(allowed_values));
    values
}

/// The released schema and the generated one.
struct Comparison {
    released: Value,
    current: Value,
}

impl Comparison {
    /// Asserts that `current` has every field and enum value that `released` has, at any depth.
    fn assert_nothing_removed(&self, released: &Value, current: &Value, path: &str) {
        assert!(!current.is_null(), "{path} was removed");
        let released = resolve(released, &self.released);
        let current = resolve(current, &self.current);
        for name in elements(&released["required"]) {
            let is_required = elements(&current["required"]).contains(name);
            assert!(is_required, "{path} no longer requires {name}");
        }
        for value in allowed_values(released) {
            assert!(allowed_values(current).contains(&value), "{path} no longer allows {value}");
        }
        for (name, field) in released["properties"].as_object().into_iter().flatten() {
            let field_path = format!("{path}.{name}");
            self.assert_nothing_removed(field, &current["properties"][name], &field_path);
        }
        if let Some(items) = released.get("items") {
            self.assert_nothing_removed(items, &current["items"], &format!("{path}[]"));
        }
    }
}

#[test]
fn the_published_schema_matches_the_event_types() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/events.schema.json");
    let generated = format!("{:#}\n", events_schema());
    if env::var_os("UPDATE_SCHEMAS").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == generated,
        "assets/events.schema.json is out of date: run this test with UPDATE_SCHEMAS=1"
    );
}

#[test]
fn every_released_event_field_and_enum_value_remains() {
    let released = serde_json::from_str(RELEASED_SCHEMA).unwrap();
    let schemas = Comparison { released, current: events_schema() };
    schemas.assert_nothing_removed(&schemas.released, &schemas.current, "event");

    let current_rules = elements(&schemas.current["allOf"]);
    for released_rule in elements(&schemas.released["allOf"]) {
        let event_name = released_rule["if"]["properties"]["event"]["const"].as_str().unwrap();
        let current_rule = current_rules
            .iter()
            .find(|rule| rule["if"] == released_rule["if"])
            .unwrap_or_else(|| panic!("the event {event_name} was removed"));
        schemas.assert_nothing_removed(&released_rule["then"], &current_rule["then"], event_name);
    }
}

#[test]
fn unknown_events_and_fields_are_allowed_but_missing_fields_are_not() {
    let validator = jsonschema::validator_for(&events_schema()).unwrap();
    let is_valid = |line: &str| validator.is_valid(&serde_json::from_str::<Value>(line).unwrap());
    assert!(is_valid(r#"{"schema": 1, "event": "future"}"#));
    assert!(is_valid(r#"{"schema": 1, "event": "unchanged", "message": "", "exit": 0, "x": 1}"#));
    assert!(!is_valid(r#"{"schema": 1, "event": "unchanged", "message": ""}"#));
}
