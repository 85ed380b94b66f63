//! Reads one secret value from its source: a file, an environment variable or a command.

use std::path::Path;
use std::time::Duration;

use thiserror::Error;
use zeroize::Zeroizing;

use super::file::{self, DecodeError, FileError};
use super::shell::{CommandError, Shell, resolve_working_dir};
use super::values::{ValuesFile, ValuesFileError};
use crate::domain::{ErrorKind, Plan, Problem, SecretValue, ValueSource, normalize_variable_name};

/// How long a command may take to print a value.
const COMMAND_TIMEOUT: Duration = Duration::from_mins(2);

/// A value that was read from its source.
pub struct FetchedValue {
    pub value: SecretValue,
    /// Whether a line ending was removed from the end of the value.
    pub newline_removed: bool,
}

impl FetchedValue {
    fn unchanged(value: SecretValue) -> Self {
        Self { value, newline_removed: false }
    }
}

/// A value could not be read from its source. `label` is the variable that needs the value.
#[derive(Debug, Error)]
pub enum SourceError {
    /// The file that contains the value could not be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// The plan's values file could not be read or used.
    #[error(transparent)]
    ValuesFile(#[from] ValuesFileError),
    /// The environment variable `name` is not set, or is not UTF-8. The underlying error is not
    /// kept, because it may contain the value.
    #[error("cannot get the value of {label}")]
    Environment { label: String, name: String },
    /// The command did not print a usable value.
    #[error("cannot get the value of {label}")]
    Command { label: String, command: String, source: OutputError },
}

/// Why a command gave no value. Each message is written to follow the command in a sentence.
#[derive(Debug, Error)]
pub enum OutputError {
    /// The command did not succeed.
    #[error(transparent)]
    Failed(#[from] CommandError),
    /// The command printed more than the output limit.
    #[error("printed too much output for a secret value")]
    TooLong,
    /// The command's output is not valid text.
    #[error("did not print valid text: {0}")]
    NotText(#[from] DecodeError),
}

impl From<SourceError> for Problem {
    fn from(error: SourceError) -> Self {
        let problem = ErrorKind::Input.problem(error.to_string());
        let problem = match error {
            SourceError::File(error) => return error.into(),
            SourceError::ValuesFile(error) => return error.into(),
            SourceError::Environment { ref name, .. } => problem
                .because(format!("the environment variable {name} is not set, or is not UTF-8"))
                .next("Export it, then try again."),
            SourceError::Command { ref command, ref source, .. } => {
                problem.because(format!("`{command}` {source}")).next(
                    "Run the command yourself. Its output is not shown, because it may be the \
                     value.",
                )
            }
        };
        problem.with_source(error)
    }
}

/// Reads the value of the variable `label` from `source`.
///
/// Returns `None` if the caller must get the value in another way: it is generated, typed, taken
/// from the task definition, was on standard input, or is missing from the values file.
pub async fn fetch_value(
    label: &str,
    source: &ValueSource,
    plan: &Plan,
) -> Result<Option<FetchedValue>, SourceError> {
    let text = match source {
        ValueSource::Generate(_) | ValueSource::Prompt | ValueSource::PlainText => {
            return Ok(None);
        }
        ValueSource::ValuesFile => {
            return Ok(find_in_values_file(label, plan)?.map(FetchedValue::unchanged));
        }
        ValueSource::Env(name) => {
            let Ok(value) = std::env::var(name) else {
                return Err(SourceError::Environment { label: label.into(), name: name.clone() });
            };
            return Ok(Some(FetchedValue::unchanged(SecretValue::new(value))));
        }
        ValueSource::File(path) => file::read(path)?,
        ValueSource::Exec { command, dir } => {
            capture_output(command, dir, plan).await.map_err(|source| SourceError::Command {
                label: label.into(),
                command: command.clone(),
                source,
            })?
        }
    };
    if plan.keep_newline {
        return Ok(Some(FetchedValue::unchanged(SecretValue::new(text.as_str()))));
    }
    Ok(Some(remove_trailing_newline(&text)))
}

/// Looks for `label` in the plan's values file, first as spelled and then in normalized form.
fn find_in_values_file(label: &str, plan: &Plan) -> Result<Option<SecretValue>, ValuesFileError> {
    let Some(path) = &plan.values_file else { return Ok(None) };
    if file::is_standard_input(path) {
        return Ok(None);
    }
    let values = ValuesFile::read(path)?.values;
    if let Some(value) = values.get(label) {
        return Ok(Some(value.clone()));
    }
    let normalized_label = normalize_variable_name(label);
    let similar = values.iter().find(|(key, _)| normalize_variable_name(key) == normalized_label);
    Ok(similar.map(|(_, value)| value.clone()))
}

/// Runs `command` and returns its standard output.
async fn capture_output(
    command: &str,
    dir: &Path,
    plan: &Plan,
) -> Result<Zeroizing<String>, OutputError> {
    let shell = Shell {
        dir: Some(resolve_working_dir(dir, plan)),
        hidden_variables: plan.secret_env_vars(),
        discard_stderr: true,
        timeout: COMMAND_TIMEOUT,
        ..Shell::default()
    };
    let outcome = shell.run(command.into()).await;
    outcome.result?;
    if outcome.output.is_truncated {
        return Err(OutputError::TooLong);
    }
    Ok(file::decode(&outcome.output.bytes)?)
}

/// Removes the line ending that `echo` adds to a single line. Text with several lines, such as a
/// PEM key, is kept exactly.
fn remove_trailing_newline(text: &str) -> FetchedValue {
    match text.strip_suffix("\r\n").or(text.strip_suffix('\n')) {
        Some(line) if !line.contains('\n') => {
            FetchedValue { value: SecretValue::new(line), newline_removed: true }
        }
        _ => FetchedValue::unchanged(SecretValue::new(text)),
    }
}
