//! The errors of reading and writing plan files and config files.

use std::io;
use std::path::PathBuf;

use thiserror::Error;

use crate::domain::look_alike::LookAlike;
use crate::domain::text::{capitalize, did_you_mean};
use crate::domain::{ErrorKind, Problem};
use crate::input::file::FileError;

/// The most mistakes that one error shows.
pub const MAX_SHOWN_MISTAKES: usize = 20;

/// A plan file or config file could not be read or written.
#[derive(Debug, Error)]
pub enum PlanFileError {
    /// The file could not be read as text.
    #[error(transparent)]
    Unreadable(#[from] FileError),
    /// The file's absolute path could not be determined.
    #[error("cannot find {}: {source}", .path.display())]
    NoAbsolutePath { path: PathBuf, source: io::Error },
    /// The file and those that it extends contain `total` mistakes. The first ones are `shown`.
    #[error("{}", summarize(.shown, *.total))]
    Invalid { shown: Vec<ShownMistake>, total: usize },
    /// The plan could not be saved to a new file.
    #[error("cannot write {}", .path.display())]
    Unwritable { path: PathBuf, source: io::Error },
}

impl From<PlanFileError> for Problem {
    fn from(error: PlanFileError) -> Self {
        let problem = ErrorKind::Input.problem(error.to_string());
        let problem = match error {
            PlanFileError::Unreadable(error) => return error.into(),
            PlanFileError::NoAbsolutePath { .. } => problem,
            PlanFileError::Invalid { ref shown, total } => match &shown[..] {
                [only] => problem.because(&only.excerpt).next(only.error.next_step()),
                _ => problem.because(describe_each(shown, total)).next("Correct each of them."),
            },
            PlanFileError::Unwritable { ref source, .. } => problem
                .because(source.to_string())
                .next("Choose another file name. An existing file is never overwritten."),
        };
        problem.with_source(error)
    }
}

/// A mistake and its place in a plan file or config file.
#[derive(Debug)]
pub struct ShownMistake {
    /// The file name and line number.
    pub location: String,
    /// The line, with the mistake underlined and possible secrets masked.
    pub excerpt: String,
    pub error: SettingError,
}

fn summarize(shown: &[ShownMistake], total: usize) -> String {
    match shown {
        [only] => format!("{}: {}", only.location, only.error),
        _ => format!("the settings have {total} mistakes"),
    }
}

/// Returns a few lines for each mistake. Advice that is the same as the last is left out.
fn describe_each(shown: &[ShownMistake], total: usize) -> String {
    let mut lines = Vec::new();
    let mut last_advice = String::new();
    for ShownMistake { location, excerpt, error } in shown {
        lines.extend([format!("{location}: {error}"), excerpt.clone()]);
        let advice = error.next_step();
        if advice != last_advice {
            lines.push(format!("| {advice}"));
            last_advice = advice;
        }
    }
    if total > shown.len() {
        lines.push(format!("and {} more", total - shown.len()));
    }
    lines.join("\n")
}

/// The error of a parser for one kind of value, such as a duration.
pub type ParseError = Box<dyn std::error::Error + Send + Sync>;

/// A mistake at one place in a plan file or config file.
#[derive(Debug, Error)]
pub enum SettingError {
    /// The text is not TOML. Only the parser's message is kept, because its error contains the
    /// whole file, which may contain secrets.
    #[error("{message}")]
    Syntax { message: String },
    /// A character only looks like the one that is needed, or cannot be seen.
    #[error("this contains {0}")]
    LookAlike(LookAlike),
    /// The line starts or ends a Markdown code block.
    #[error("this is a Markdown code fence")]
    CodeFence,
    /// A value has the wrong TOML type.
    #[error("expected {expected}, but this value has the type {found}")]
    WrongType { expected: &'static str, found: &'static str },
    /// A table contains `key`, which is not one of the `known` keys.
    #[error("unknown key")]
    UnknownKey { key: String, known: Vec<&'static str> },
    /// Two spellings of the same key or variable are both set.
    #[error("{key} is set twice")]
    Duplicate { key: String },
    /// A value is neither of the two words that its key allows.
    #[error("this is not one of the allowed values")]
    UnknownChoice { allowed: [&'static str; 2] },
    /// A duration, region or account ID has the wrong format. The source says what to write.
    #[error("this value has the wrong format")]
    WrongFormat(#[source] ParseError),
    /// A name or path is not valid.
    #[error("{}", .0.summary_and_cause())]
    InvalidName(#[source] Problem),
    /// The `value` of a secret is not a source, so it may be the secret itself.
    #[error("this is not a value source: {0}")]
    InvalidSource(#[source] ParseError),
    /// The `length` or `alphabet` of a generated value is not valid.
    #[error("{0}")]
    InvalidGenerator(#[source] ParseError),
    /// `length` or `alphabet` is set for a value that is not generated.
    #[error("this key applies only to a generated value")]
    NotGenerated,
    /// An entry in `[secrets]` is not valid as a whole, for example because its keys conflict.
    #[error("{}", .0.summary_and_cause())]
    InvalidEntry(#[source] Problem),
    /// `wave_size` is 0.
    #[error("a wave must contain at least one service")]
    EmptyWave,
    /// `dir` is not an existing folder.
    #[error("this folder does not exist")]
    MissingFolder,
    /// A hook has no `run` command.
    #[error("this hook has no command")]
    MissingHookCommand,
    /// A rotator lacks this key.
    #[error("this rotator has no `{0}`")]
    MissingRotatorKey(&'static str),
    /// The `host` of a rotator is not a host, so it may be a URL with a password.
    #[error("this is not a host")]
    InvalidHost(&'static str),
    /// A setting for the certificate is given, but TLS is turned off.
    #[error("this key has no effect with tls = \"off\"")]
    NeedsTls,
    /// The file given in `extends` cannot be opened.
    #[error("{} cannot be opened: {source}", .path.display())]
    MissingBaseFile { path: PathBuf, source: io::Error },
    /// A file extends itself, directly or through other files.
    #[error("these files extend each other in a cycle")]
    ExtendsCycle,
    /// The chain of `extends` is longer than `limit` files.
    #[error("more than {limit} files extend each other")]
    ExtendsTooDeep { limit: usize },
}

impl SettingError {
    /// Returns whether the underlined text may be a secret that was written there by mistake, and
    /// must therefore be masked.
    pub(super) fn may_underline_secret(&self) -> bool {
        match self {
            Self::Syntax { .. }
            | Self::LookAlike(_)
            | Self::CodeFence
            | Self::WrongType { .. }
            | Self::InvalidHost(_)
            | Self::InvalidSource(_) => true,
            Self::UnknownKey { .. }
            | Self::Duplicate { .. }
            | Self::UnknownChoice { .. }
            | Self::WrongFormat(_)
            | Self::InvalidName(_)
            | Self::InvalidGenerator(_)
            | Self::NotGenerated
            | Self::InvalidEntry(_)
            | Self::EmptyWave
            | Self::MissingFolder
            | Self::MissingHookCommand
            | Self::MissingRotatorKey(_)
            | Self::NeedsTls
            | Self::MissingBaseFile { .. }
            | Self::ExtendsCycle
            | Self::ExtendsTooDeep { .. } => false,
        }
    }

    /// Returns whether a look-alike character in the underlined text would be the real cause.
    pub(super) fn may_come_from_look_alike(&self) -> bool {
        matches!(
            self,
            Self::UnknownKey { .. }
                | Self::UnknownChoice { .. }
                | Self::WrongType { found: "string", .. }
                | Self::WrongFormat(_)
                | Self::InvalidSource(_)
                | Self::MissingFolder
                | Self::MissingBaseFile { .. }
        )
    }

    fn next_step(&self) -> String {
        match self {
            Self::Syntax { .. } => "Correct the TOML syntax. Text must be in quotes.".into(),
            Self::LookAlike(look_alike) => look_alike.next_step().into(),
            Self::CodeFence => "Remove the fence, and keep only the text inside it.".into(),
            Self::WrongType { expected, .. } => format!("Write {expected}."),
            Self::UnknownKey { key, known } => {
                let suggestion = did_you_mean(key, known.iter().copied());
                if !suggestion.is_empty() {
                    suggestion.trim().into()
                } else if known.is_empty() {
                    "Remove it.".into()
                } else {
                    format!("The valid keys here are {}.", known.join(", "))
                }
            }
            Self::Duplicate { .. } => "Remove one of the two.".into(),
            Self::UnknownChoice { allowed: [first, second] } => {
                format!("Write \"{first}\" or \"{second}\".")
            }
            Self::WrongFormat(advice) => capitalize(&format!("{advice}.")),
            Self::InvalidName(problem) => {
                problem.next.clone().unwrap_or_else(|| "Correct it.".into())
            }
            Self::InvalidSource(_) => {
                "Say where the value comes from. A plan contains no secrets, so it can be \
                 committed."
                    .into()
            }
            Self::InvalidGenerator(_) => "Correct it.".into(),
            Self::NotGenerated => "Add value = \"generate\".".into(),
            Self::InvalidEntry(_) => "Correct that entry.".into(),
            Self::EmptyWave => "Write 1 or more.".into(),
            Self::MissingFolder | Self::MissingBaseFile { .. } => "Correct the path.".into(),
            Self::MissingHookCommand => "Add run = \"COMMAND\".".into(),
            Self::MissingRotatorKey(key) => format!("Add `{key}`."),
            Self::InvalidHost(advice) => capitalize(&format!("{advice}.")),
            Self::NeedsTls => "Remove one of the two.".into(),
            Self::ExtendsCycle => "Remove one `extends`.".into(),
            Self::ExtendsTooDeep { .. } => "Merge some of the files.".into(),
        }
    }
}
