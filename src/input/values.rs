//! Reads a values file: a `.env` or JSON file that contains the new values of several secrets.

use std::collections::BTreeMap;
use std::path::Path;

use thiserror::Error;

use super::dotenv::{self, DotenvError, LineError};
use super::file::{self, FileError};
use super::json_values::{self, JsonError, ValueEntry};
use crate::domain::{ErrorKind, Problem, SecretValue, normalize_variable_name};

/// The contents of a values file.
#[derive(Default)]
pub struct ValuesFile {
    /// The values, by their keys as the file spells them.
    pub values: BTreeMap<String, SecretValue>,
    /// Warnings about lines that may not have been read as the author intended.
    pub warnings: Vec<String>,
}

/// A values file could not be read or used. It never contains a value.
#[derive(Debug, Error)]
pub enum ValuesFileError {
    /// The file could not be read as text.
    #[error(transparent)]
    Unreadable(#[from] FileError),
    /// The file was read, but its contents were refused.
    #[error("cannot use the values in {name}")]
    Invalid { name: String, source: ContentError },
}

/// Why the contents of a values file were refused. A `key` is `None` if it may be part of a value.
#[derive(Debug, Error, PartialEq, Eq)]
pub enum ContentError {
    /// The file looks like JSON, but is not a valid JSON values file.
    #[error(transparent)]
    Json(#[from] JsonError),
    /// A line of a `.env` file is invalid or ambiguous.
    #[error(transparent)]
    Dotenv(#[from] DotenvError),
    /// Two keys match the same variable.
    #[error("{} is set twice: {first} and {second}", describe_key(.key))]
    DuplicateKey { key: Option<String>, first: String, second: String },
    /// A value was exported from SSM without being decrypted.
    #[error("the value of {} ({location}) looks encrypted", describe_key(.key))]
    Encrypted { key: Option<String>, location: String },
    /// The file contains no values.
    #[error("it contains no values")]
    NoValues,
}

fn describe_key(key: &Option<String>) -> &str {
    key.as_deref().unwrap_or("a key")
}

impl From<ValuesFileError> for Problem {
    fn from(error: ValuesFileError) -> Self {
        match error {
            ValuesFileError::Unreadable(error) => error.into(),
            ValuesFileError::Invalid { ref source, .. } => {
                let problem = ErrorKind::Input.problem(error.to_string());
                let problem = problem.because(source.to_string()).next(source.next_step());
                problem.with_source(error)
            }
        }
    }
}

impl ContentError {
    fn next_step(&self) -> &'static str {
        match self {
            Self::Json(JsonError::IncompleteListing) => {
                "Export it again with the AWS CLI, without --max-items or --no-paginate."
            }
            Self::Json(_) => "Use one flat JSON object of strings, with no comments.",
            Self::Dotenv(DotenvError { reason: LineError::EmptyValue, .. }) => {
                "Give it a value, or remove the line."
            }
            Self::Dotenv(_) => "Put the whole value in single quotes, or use a JSON file.",
            Self::DuplicateKey { .. } => "Remove one of the two.",
            Self::Encrypted { .. } => "Export it again with the AWS CLI, using --with-decryption.",
            Self::NoValues => "Write KEY=VALUE lines, or a JSON object.",
        }
    }
}

impl ValuesFile {
    /// Reads the values file at `path`, or standard input if `path` is `-`.
    pub fn read(path: &Path) -> Result<Self, ValuesFileError> {
        let (text, name) = file::read_file_or_stdin(path)?;
        Self::parse(&text, &name).map_err(|source| ValuesFileError::Invalid { name, source })
    }

    fn parse(text: &str, file_name: &str) -> Result<Self, ContentError> {
        let mut file = Self::default();
        let entries = if looks_like_json(text) {
            json_values::parse(text)?
        } else {
            parse_dotenv(text, file_name, &mut file.warnings)?
        };

        let mut locations = BTreeMap::new();
        for ValueEntry { key, value, location } in entries {
            let printable_key = if dotenv::may_be_base64(&key) { None } else { Some(key.clone()) };
            if let Some(first) = locations.insert(normalize_variable_name(&key), location.clone()) {
                let second = location;
                return Err(ContentError::DuplicateKey { key: printable_key, first, second });
            }
            if looks_like_kms_ciphertext(&value) {
                return Err(ContentError::Encrypted { key: printable_key, location });
            }
            file.values.insert(key, value);
        }
        if file.values.is_empty() {
            return Err(ContentError::NoValues);
        }
        Ok(file)
    }
}

/// Returns whether the first line that is neither blank nor a comment opens a JSON object or array.
fn looks_like_json(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    let first_line = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '/']));
    first_line.is_some_and(|line| line.starts_with(['{', '[']))
}

fn looks_like_kms_ciphertext(value: &SecretValue) -> bool {
    value.length() > 100 && value.expose().starts_with("AQICAH")
}

/// Parses a `.env` file, and adds a warning for each unquoted value that a comment cut short.
fn parse_dotenv(
    text: &str,
    file_name: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<ValueEntry>, DotenvError> {
    let mut entries = Vec::new();
    for dotenv::Assignment { line, key, value, ends_at_comment } in dotenv::parse(text)? {
        if ends_at_comment {
            warnings.push(format!(
                "In line {line} of {file_name}, the text after \" #\" is treated as a comment."
            ));
        }
        entries.push(ValueEntry { key, value, location: format!("line {line}") });
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns why `text` is refused, after checking that the error does not contain the value.
    fn error_for(text: &str) -> ContentError {
        let error = ValuesFile::parse(text, "values").err().unwrap();
        assert!(!format!("{error} {error:?}").contains("canary"), "{error:?}");
        error
    }

    #[test]
    fn every_format_gives_the_same_values() {
        let listing = r#"{"Parameters": [{"Name": "/a/K", "Value": "é\"$x"}], "NextToken": null}"#;
        for text in ["K='é\"$x'\r\n", r#" {"K": "é\"$x"}"#, listing] {
            let values = ValuesFile::parse(text, "values").unwrap().values;
            assert_eq!(values.len(), 1);
            assert_eq!(values["K"].expose(), "é\"$x");
        }
    }

    #[test]
    fn a_duplicate_key_is_reported_with_both_locations() {
        let listing = r#"{"Parameters": [
            {"Name": "/a/k", "Value": "canary"}, {"Name": "/b/k", "Value": "canary"}
        ]}"#;
        for (text, key, first, second) in [
            ("K=canary\n\nk=canary", "k", "line 1", "line 3"),
            (r#"{"K": "canary", "K": "canary"}"#, "K", "key 1", "key 2"),
            (listing, "k", "/a/k", "/b/k"),
        ] {
            let expected = ContentError::DuplicateKey {
                key: Some(key.into()),
                first: first.into(),
                second: second.into(),
            };
            assert_eq!(error_for(text), expected);
        }
    }

    #[test]
    fn json_must_be_one_complete_object_of_strings() {
        for text in [r#"["canary"]"#, r#"{"K": "canary"} {}"#] {
            assert!(matches!(error_for(text), ContentError::Json(JsonError::NotAnObject { .. })));
        }
        let number = error_for(r#"{"K": 1.10}"#);
        assert!(matches!(number, ContentError::Json(JsonError::NotAString { .. })));
        let first_page = error_for(r#"{"Parameters": [], "NextToken": "canary"}"#);
        assert_eq!(first_page, ContentError::Json(JsonError::IncompleteListing));
    }

    #[test]
    fn encrypted_values_and_empty_files_are_refused() {
        let ciphertext = format!("K=AQICAH{}", "canary".repeat(30));
        assert!(matches!(error_for(&ciphertext), ContentError::Encrypted { .. }));
        assert_eq!(error_for("# only a comment"), ContentError::NoValues);
    }
}
