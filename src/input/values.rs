//! A file of many values: `.env`, a flat JSON object, or what `get-parameters-by-path` prints.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::{dotenv, file};
use crate::domain::{ErrorKind, Problem, SecretValue, fold};

#[derive(Default)]
pub struct ValueFile {
    pub values: BTreeMap<String, SecretValue>,
    pub notices: Vec<String>,
}

/// A key with its value, and where it stands.
type Pair = (String, SecretValue, String);

impl ValueFile {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        file::read_file_or_input(path).and_then(|(text, name)| Self::parse(&text, &name))
    }

    fn parse(text: &str, name: &str) -> Result<Self, Problem> {
        let refusal = |cause: String, next| {
            ErrorKind::Input
                .problem(format!("cannot use the values in {name}"))
                .because(cause)
                .next(next)
        };
        let mut file = Self::default();
        let first =
            text.lines().map(str::trim).find(|it| !it.is_empty() && !it.starts_with(['#', '/']));
        let pairs = match first.is_some_and(|line| line.starts_with(['{', '['])) {
            true => json(text).map_err(|cause| match cause.contains("NextToken") {
                true => refusal(cause, "Export it again, without --max-items or --no-paginate."),
                false => refusal(cause, "Give one flat JSON object of strings, with no comments."),
            })?,
            false => {
                file.dotenv(text, name).map_err(|cause| match cause.ends_with(dotenv::EMPTY) {
                    true => refusal(cause, "Give it a value, or take the line out."),
                    false => {
                        refusal(cause, "Put the whole value in single quotes, or use a JSON file.")
                    }
                })?
            }
        };
        let mut places = BTreeMap::new();
        for (key, value, place) in pairs {
            let shown = if dotenv::may_be_base64(&key) { "a key" } else { &key };
            if let Some(first) = places.insert(fold(&key), place.clone()) {
                return Err(refusal(
                    format!("{shown} is set twice: {first} and {place}"),
                    "Keep one of the two.",
                ));
            }
            if value.length() > 100 && value.expose().starts_with("AQICAH") {
                return Err(refusal(
                    format!("{shown} ({place}) looks like ciphertext"),
                    "Export it again, with --with-decryption.",
                ));
            }
            file.values.insert(key, value);
        }
        match file.values.is_empty() {
            true => Err(refusal("it has none".into(), "Write KEY=VALUE lines, or a JSON object.")),
            false => Ok(file),
        }
    }

    fn dotenv(&mut self, text: &str, name: &str) -> Result<Vec<Pair>, String> {
        let found =
            dotenv::parse(text).map_err(|dotenv::Refusal { line, key, why }| match key {
                Some(key) => format!("line {line} ({key}): {why}"),
                None => format!("line {line}: {why}"),
            })?;
        self.notices.extend(found.iter().filter(|it| it.lost_comment).map(|it| {
            format!("In line {} of {name}, what follows \" #\" is taken for a comment.", it.line)
        }));
        Ok(found.into_iter().map(|it| (it.key, it.value, format!("line {}", it.line))).collect())
    }
}

/// Keeps keys that repeat, which a map would hide.
struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Vec<(String, Value)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

fn json(text: &str) -> Result<Vec<Pair>, String> {
    let mut reader = serde_json::Deserializer::from_str(text);
    // serde's own message may quote a value.
    let fields = (reader.deserialize_map(Fields).and_then(|fields| reader.end().map(|()| fields)))
        .map_err(|error| {
            format!("line {}, column {}: it is not one JSON object", error.line(), error.column())
        })?;
    let pair = |key: &str, value: &Value, place: String| match value {
        Value::String(value) => Ok((key.to_owned(), SecretValue::new(value.as_str()), place)),
        _ => Err(format!("{key} ({place}) is not a string, and 1.10 would become 1.1")),
    };
    let Some(parameters) =
        fields.iter().find(|(key, _)| key == "Parameters").and_then(|(_, it)| it.as_array())
    else {
        return fields
            .iter()
            .zip(1..)
            .map(|((key, value), n)| pair(key, value, format!("key {n}")))
            .collect();
    };
    if fields.iter().any(|(key, token)| key == "NextToken" && !token.is_null()) {
        return Err("it has a NextToken, so it is only the first page".into());
    }
    let parameter = |parameter: &Value| {
        let name = parameter["Name"].as_str().ok_or("a parameter has no Name")?;
        pair(name.rsplit('/').next().unwrap_or(name), &parameter["Value"], name.into())
    };
    parameters.iter().map(parameter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
        let file =
            ValueFile::parse(&file::decode(bytes.as_ref())?, "f").map_err(|it| it.in_brief())?;
        Ok(file.values.iter().map(|(key, value)| format!("{key}={}", value.expose())).collect())
    }

    #[test]
    fn each_format_and_encoding_gives_the_same() {
        let listing = r#"{"Parameters": [{"Name": "/a/K", "Value": "é\"$x"}], "NextToken": null}"#;
        for text in ["K='é\"$x'\r\n", r#" {"K": "é\"$x"}"#, listing] {
            let marked = format!("\u{feff}{text}");
            let wide = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
            let forms: [Vec<u8>; 4] = [
                text.into(),
                marked.clone().into(),
                wide(u16::to_le_bytes),
                wide(u16::to_be_bytes),
            ];
            for bytes in forms {
                assert_eq!(read(bytes).unwrap(), ["K=é\"$x"]);
            }
        }
    }

    #[test]
    fn a_refusal_names_the_place_and_never_the_value() {
        let ciphertext = format!("K=AQICAH{}", "canary".repeat(30));
        for (bytes, place) in [
            (&b"K=canary\n\nk=canary"[..], "line 1 and line 3"),
            (b"A=1\nK=canary\xff", "line 2 is not valid UTF-8"),
            (b"K=canary\rB=2", "lone carriage return"),
            (b"K\0=\0c\0", "holds a NUL"),
            (br#"{"K": "canary", "K": "canary"}"#, "key 1 and key 2"),
            (br#"{"K": 1.10}"#, "not a string"),
            (br#"["canary"]"#, "not one JSON object"),
            (br#"{"K": "canary"} {}"#, "not one JSON object"),
            (br#"{"Parameters": [], "NextToken": "canary"}"#, "first page"),
            (br#"{"Parameters": [{"Name": "/a/k", "Value": "canary"}, {"Name": "/b/k", "Value": "canary"}]}"#, "/a/k and /b/k"),
            (ciphertext.as_bytes(), "ciphertext"),
            (b"# only a note", "it has none"),
        ] {
            let refusal = read(bytes).unwrap_err();
            assert!(refusal.contains(place) && !refusal.contains("canary"), "{refusal}");
        }
    }
}
