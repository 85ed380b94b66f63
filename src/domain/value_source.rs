//! Where the value of a new secret comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{CredentialFormat, Generator, GeneratorError};

/// The source that a plan gives for a new value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValueSource {
    /// A random value.
    Generate(Generator),
    /// A value that the operator types.
    Prompt,
    /// The contents of a file.
    File(PathBuf),
    /// An environment variable of this process.
    Env(String),
    /// The output of a shell command that runs in `dir`.
    Exec { command: String, dir: PathBuf },
    /// The variable's plain-text value in the task definition's `environment`.
    #[serde(rename = "environment")]
    PlainText,
    /// The plan's values file.
    #[serde(rename = "values")]
    ValuesFile,
    /// The new credential of the rotator with this name.
    Rotator { rotator: String, format: CredentialFormat },
}

impl ValueSource {
    /// Parses a source such as `generate:40` or `file:PATH`. Paths and commands are relative to
    /// `dir`.
    pub fn parse(text: &str, dir: &Path) -> Result<Self, ValueSourceError> {
        let (keyword, argument) = text.split_once(':').unwrap_or((text, ""));
        match (keyword.trim().to_lowercase().as_str(), argument.trim()) {
            ("generate", _) => Ok(Self::Generate(Generator::parse(argument)?)),
            ("prompt", "") => Ok(Self::Prompt),
            ("environment", "") => Ok(Self::PlainText),
            ("file" | "env" | "exec", "") => Err(ValueSourceError::MissingArgument),
            ("file", path) => Ok(Self::File(dir.join(path).components().collect())),
            ("env", name) if !name.contains(['=', '\0']) => Ok(Self::Env(name.into())),
            ("exec", command) => Ok(Self::Exec { command: command.into(), dir: dir.into() }),
            _ => Err(ValueSourceError::Unknown),
        }
    }

    /// Returns whether this source may serve several secrets. It gives each its own value, or is a
    /// rotator, whose preflight checks that they all have the same credential now.
    pub fn can_serve_several_secrets(&self) -> bool {
        match self {
            Self::Generate(_) | Self::Prompt | Self::PlainText | Self::Rotator { .. } => true,
            Self::File(_) | Self::Env(_) | Self::Exec { .. } | Self::ValuesFile => false,
        }
    }

    /// Returns the kind of this source, without its details.
    pub fn origin(&self) -> ValueOrigin {
        match self {
            Self::Generate(_) => ValueOrigin::Generate,
            Self::Prompt => ValueOrigin::Prompt,
            Self::File(_) => ValueOrigin::File,
            Self::Env(_) => ValueOrigin::Env,
            Self::Exec { .. } => ValueOrigin::Exec,
            Self::PlainText => ValueOrigin::PlainText,
            Self::ValuesFile => ValueOrigin::ValuesFile,
            Self::Rotator { .. } => ValueOrigin::Rotator,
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
            Self::PlainText => f.write_str("environment"),
            Self::ValuesFile => f.write_str("values"),
            Self::Rotator { rotator, .. } => write!(f, "rotator {rotator}"),
        }
    }
}

/// Text that is not a valid [`ValueSource`]. The error never contains the text, because that may
/// be a secret value that was given by mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueSourceError {
    /// Nothing follows `file:`, `env:` or `exec:`.
    #[error("a path, variable name or command must follow the colon")]
    MissingArgument,
    /// The text is none of the known sources.
    #[error(
        "use generate, prompt, file:PATH, env:NAME, exec:COMMAND or environment, never the value \
         itself"
    )]
    Unknown,
    /// The settings after `generate:` are invalid.
    #[error(transparent)]
    Generator(#[from] GeneratorError),
}

/// The kind of source that a new secret's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValueOrigin {
    /// The old secret's value, unchanged.
    Copy,
    /// A copy of the old JSON secret in which some keys have new values.
    #[serde(rename = "fields")]
    JsonKeys,
    /// The value of one key of the old JSON secret.
    Extract,
    /// A random value.
    Generate,
    /// A value that the operator types.
    Prompt,
    /// The contents of a file.
    File,
    /// An environment variable of this process.
    Env,
    /// The output of a command.
    Exec,
    /// The variable's plain-text value in the task definition's `environment`.
    #[serde(rename = "environment")]
    PlainText,
    /// The plan's values file.
    #[serde(rename = "values")]
    ValuesFile,
    /// The new credential of a rotator.
    Rotator,
}

impl ValueOrigin {
    /// Returns a few words that describe the new value, to show next to the secret's name.
    pub fn describe(self) -> &'static str {
        if self == Self::Extract { "one JSON key of the old secret" } else { self.json_name() }
    }

    /// Returns the value that stands for this origin in the JSON report. It must never change.
    pub fn json_name(self) -> &'static str {
        match self {
            Self::Copy => "same value",
            Self::JsonKeys => "other keys unchanged",
            Self::Extract => "one key of it",
            Self::Generate => "generated",
            Self::Prompt => "typed",
            Self::File | Self::ValuesFile => "from a file",
            Self::Env => "from your environment",
            Self::Exec => "from a command",
            Self::PlainText => "was plain text",
            Self::Rotator => "from a rotator",
        }
    }
}
