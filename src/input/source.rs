//! Reads one secret value from its source: a file, an environment variable or a command.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use thiserror::Error;
use zeroize::Zeroizing;

use super::file::{self, DecodeError, FileError};
use super::shell::{CommandError, Shell, resolve_working_dir};
use super::values::{KeyIssues, ValuesFile, ValuesFileError};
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

impl OutputError {
    fn next_step(&self) -> &'static str {
        match self {
            Self::Failed(CommandError::UsedTerminal) => {
                "Sign in to that tool first, so that it does not have to ask."
            }
            Self::Failed(_) | Self::TooLong | Self::NotText(_) => {
                "Run the command yourself. Its output is not shown, because it may be the value."
            }
        }
    }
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
                problem.because(format!("`{command}` {source}")).next(source.next_step())
            }
        };
        problem.with_source(error)
    }
}

/// Reads the value of the variable `label` from `source`.
///
/// Returns `None` if the caller must get the value in another way: it is generated, typed, taken
/// from the task definition or a rotator, or in the values file, which a [`ValueFetcher`] reads.
pub async fn fetch_value(
    label: &str,
    source: &ValueSource,
    plan: &Plan,
) -> Result<Option<FetchedValue>, SourceError> {
    let text = match source {
        ValueSource::Generate(_)
        | ValueSource::Prompt
        | ValueSource::PlainText
        | ValueSource::Rotator { .. }
        | ValueSource::ValuesFile => return Ok(None),
        ValueSource::Env(name) => {
            let Ok(value) = std::env::var(name) else {
                return Err(SourceError::Environment { label: label.into(), name: name.clone() });
            };
            return Ok(Some(FetchedValue::unchanged(SecretValue::new(value))));
        }
        ValueSource::File(path) => file::read_in_background(path, file::read).await?,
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

/// Reads the values of several variables of one plan. It reads the values file at most once.
#[derive(Default)]
pub struct ValueFetcher {
    /// The values of the values file by their normalized keys, once the file has been read.
    values_file: Option<(HashMap<String, SecretValue>, KeyIssues)>,
}

impl ValueFetcher {
    /// Like [`fetch_value`], but also looks in the values file, unless that was standard input.
    pub async fn fetch(
        &mut self,
        label: &str,
        source: &ValueSource,
        plan: &Plan,
    ) -> Result<Option<SecretValue>, SourceError> {
        if *source != ValueSource::ValuesFile {
            return Ok(fetch_value(label, source, plan).await?.map(|fetched| fetched.value));
        }
        if self.values_file.is_none()
            && let Some(path) = &plan.values_file
            && !file::is_standard_input(path)
        {
            let ValuesFile { values, issues } =
                file::read_in_background(path, ValuesFile::read).await?;
            let values =
                values.into_iter().map(|(key, value)| (normalize_variable_name(&key), value));
            self.values_file = Some((values.collect(), issues));
        }
        let Some((values, issues)) = &self.values_file else { return Ok(None) };
        let label = normalize_variable_name(label);
        issues.check(|key| normalize_variable_name(key) == label)?;
        Ok(values.get(&label).cloned())
    }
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
