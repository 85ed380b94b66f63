//! One value from a file, from the environment or from a command.

use std::time::Duration;

use zeroize::Zeroizing;

use super::{Shell, ValueFile, file, folder_here, is_standard_input};
use crate::domain::{ErrorKind, Plan, Problem, SecretValue, ValueSource, fold};

const COMMAND_LIMIT: Duration = Duration::from_mins(2);

/// The value, and whether a line ending was dropped from it. `None` if it has to come from elsewhere.
pub async fn fetch(
    label: &str,
    source: &ValueSource,
    plan: &Plan,
) -> Result<Option<(SecretValue, bool)>, Problem> {
    let refusal = |cause: String, next| {
        ErrorKind::Input.problem(format!("there is no value for {label}")).because(cause).next(next)
    };
    let text = match source {
        ValueSource::Generate(_) | ValueSource::Prompt | ValueSource::Environment => {
            return Ok(None);
        }
        ValueSource::Values => {
            let Some(path) = plan.values_file.as_deref().filter(|it| !is_standard_input(it)) else {
                return Ok(None);
            };
            let values = ValueFile::read(path)?.values;
            let folded =
                || values.iter().find(|(key, _)| fold(key) == fold(label)).map(|(_, value)| value);
            return Ok(values.get(label).or_else(folded).map(|value| (value.clone(), false)));
        }
        ValueSource::Env(name) => {
            let value = std::env::var(name).map_err(|_| {
                refusal(
                    format!("{name} is not set here, or is not UTF-8"),
                    "Export it, then try again.",
                )
            })?;
            return Ok(Some((SecretValue::new(value), false)));
        }
        ValueSource::File(path) => file::read(path)?,
        ValueSource::Exec { command, dir } => {
            let (dir, hidden) = (Some(folder_here(dir, plan)), plan.secret_variables());
            let shell =
                Shell { dir, hidden, quiet: true, limit: COMMAND_LIMIT, ..Shell::default() };
            let ended = shell.run(command.clone()).await;
            let (bytes, truncated) = &ended.output;
            let printed = match ended.result {
                Ok(()) if *truncated => Err("printed far more than a value".into()),
                Ok(()) => file::decode(bytes).map_err(|why| format!("printed no text: {why}")),
                Err(how) => Err(how),
            };
            let next = "Run it by hand. What it printed is not shown, since that may be the value.";
            printed.map_err(|how| refusal(format!("`{command}` {how}"), next))?
        }
    };
    Ok(Some(trimmed(&text, plan.keep_newline)))
}

/// A single line loses the ending that `echo` adds. Several, such as a PEM key, are kept exactly.
fn trimmed(text: &Zeroizing<String>, keep_newline: bool) -> (SecretValue, bool) {
    let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
    let line = line.filter(|line| !keep_newline && !line.contains('\n'));
    (SecretValue::new(line.unwrap_or(text)), line.is_some())
}
