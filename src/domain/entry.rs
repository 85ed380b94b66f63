//! What a plan says about one variable, and where a new value comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{ErrorKind, Generator, Problem, SecretName, Usage, ValueOrigin};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretEntry {
    /// As the container sees it.
    pub variable: String,
    pub container: Option<String>,
    pub value: Option<ValueSource>,
    /// Of the parameter to create.
    pub name: Option<SecretName>,
    pub key: Option<String>,
    /// One that exists, to refer to.
    pub parameter: Option<SecretName>,
    pub remove: bool,
    /// Whether its old parameter is kept, whatever the plan says of the others.
    pub retain: Option<bool>,
}

impl SecretEntry {
    /// From `VAR`, or `CONTAINER/VAR`.
    pub fn named(label: &str) -> Self {
        let (container, variable) =
            label.split_once('/').map_or((None, label), |(it, rest)| (Some(it), rest));
        Self {
            variable: variable.trim().into(),
            container: container.map(String::from),
            ..Self::default()
        }
    }

    pub fn label(&self) -> String {
        label(self.container.as_deref(), &self.variable)
    }

    pub fn creates(&self) -> bool {
        self.value.is_some() || self.name.is_some() || self.key.is_some()
    }

    pub fn is_change(&self) -> bool {
        self.creates() || self.parameter.is_some() || self.remove
    }

    pub fn covers(&self, usage: &Usage) -> bool {
        usage.is_for(&self.variable, self.container.as_deref())
    }

    pub fn check(&self) -> Result<(), Problem> {
        let wishes = [self.creates(), self.parameter.is_some(), self.remove];
        let flaw = if self.variable.is_empty() || self.variable.contains(['=', '\0']) {
            "it is no variable's name"
        } else if wishes.into_iter().filter(|wish| *wish).count() > 1 {
            "it can get a new parameter, refer to one that exists, or be removed, but only one of those"
        } else {
            return Ok(());
        };
        let problem = ErrorKind::Input
            .problem(format!("the plan cannot be right about \"{}\"", self.label()));
        Err(problem.because(flaw).next("Correct that entry."))
    }
}

pub(super) fn label(container: Option<&str>, variable: &str) -> String {
    container.map_or(variable.into(), |container| format!("{container}/{variable}"))
}

/// Exporters spell `DB_PASSWORD` as `db_password` or `db-password`.
pub fn fold(key: &str) -> String {
    key.to_uppercase().replace(['-', '.'], "_")
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValueSource {
    Generate(Generator),
    Prompt,
    File(PathBuf),
    Env(String),
    Exec {
        command: String,
        dir: PathBuf,
    },
    /// The variable's plain-text value in the task definition.
    Environment,
    /// The plan's file of values.
    Values,
}

impl ValueSource {
    /// `dir` is what a path or a command is relative to. No error repeats `text`, which may well be
    /// the value itself.
    pub fn parse(text: &str, dir: &Path) -> Result<Self, &'static str> {
        let (word, rest) = text.split_once(':').unwrap_or((text, ""));
        Ok(match (word.trim().to_lowercase().as_str(), rest.trim()) {
            ("generate", _) => Self::Generate(Generator::parse(rest)?),
            ("prompt", "") => Self::Prompt,
            ("environment", "") => Self::Environment,
            ("file" | "env" | "exec", "") => return Err("write what to read after the colon"),
            ("file", path) => Self::File(dir.join(path).components().collect()),
            ("env", name) if !name.contains(['=', '\0']) => Self::Env(name.into()),
            ("exec", command) => Self::Exec { command: command.into(), dir: dir.into() },
            _ => {
                return Err(
                    "write generate, prompt, file:PATH, env:NAME, exec:COMMAND or environment, never the value itself",
                );
            }
        })
    }

    pub fn origin(&self) -> ValueOrigin {
        match self {
            Self::Generate(_) => ValueOrigin::Generate,
            Self::Prompt => ValueOrigin::Prompt,
            Self::File(_) => ValueOrigin::File,
            Self::Env(_) => ValueOrigin::Env,
            Self::Exec { .. } => ValueOrigin::Exec,
            Self::Environment => ValueOrigin::Environment,
            Self::Values => ValueOrigin::Values,
        }
    }
}

impl fmt::Display for ValueSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Generate(generator) if *generator == Generator::default() => {
                f.write_str("generate")
            }
            Self::Generate(Generator { length, alphabet }) => {
                write!(f, "generate:{length}:{alphabet}")
            }
            Self::Prompt => f.write_str("prompt"),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Env(name) => write!(f, "env:{name}"),
            Self::Exec { command, .. } => write!(f, "exec:{command}"),
            Self::Environment => f.write_str("environment"),
            Self::Values => f.write_str("values"),
        }
    }
}
