//! Reads and changes the keys of a JSON secret. Changing one key leaves every other byte as it was.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::SecretValue;

impl SecretValue {
    /// Returns the unparsed value of each top-level key. It is empty unless this is a JSON object.
    fn raw_json_values(&self) -> BTreeMap<String, &RawValue> {
        serde_json::from_str(self.expose()).unwrap_or_default()
    }

    /// Returns the value of each top-level key, or nothing if this is not a JSON object.
    pub fn json_values(&self) -> Vec<Self> {
        self.raw_json_values().into_values().map(as_environment_value).collect()
    }

    /// Returns the value of `key`, or `None` if this is not a JSON object with that key.
    pub fn json_value(&self, key: &str) -> Option<Self> {
        self.raw_json_values().remove(key).map(as_environment_value)
    }

    /// Returns a copy in which `key` is set to the string `value`, or `None` if this is not a JSON
    /// object with that key.
    pub fn with_json_value(&self, key: &str, value: &Self) -> Option<Self> {
        let json = self.expose();
        // `old` is a slice of `json`, so its address gives its position.
        let old = self.raw_json_values().remove(key)?.get();
        let start = old.as_ptr().addr() - json.as_ptr().addr();
        let quoted = zeroize::Zeroizing::new(serde_json::to_string(value.expose()).ok()?);
        Some(Self::new([&json[..start], &quoted, &json[start + old.len()..]].concat()))
    }
}

/// Converts a JSON value to the text that a container receives: a string loses its quotes, and
/// anything else stays as it is written.
fn as_environment_value(raw: &RawValue) -> SecretValue {
    SecretValue::new(serde_json::from_str::<String>(raw.get()).unwrap_or_else(|_| raw.get().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changing_a_key_keeps_the_order_spacing_numbers_and_escapes_of_the_others() {
        let template = "{ \"z\": 1.10,\n \"password\" : @, \"in\": {\"password\": \"\\u00e9\"} }";
        let original = SecretValue::new(template.replace('@', r#""old""#));
        let changed = original.with_json_value("password", &SecretValue::new("a\"b")).unwrap();
        assert_eq!(changed.expose(), template.replace('@', r#""a\"b""#));
        assert_eq!(changed.json_value("password").unwrap().expose(), "a\"b");
        assert_eq!(changed.json_value("z").unwrap().expose(), "1.10");
    }

    #[test]
    fn a_key_that_does_not_exist_is_never_added() {
        let value = SecretValue::new("x");
        for text in ["{\"other\": 1}", "password", "[\"password\"]"] {
            assert!(SecretValue::new(text).with_json_value("password", &value).is_none());
        }
    }
}
