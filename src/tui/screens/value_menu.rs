//! The dialogs that ask where a new value comes from.

use std::path::Path;

use super::files::expand_home;
use crate::domain::{ErrorKind, Generator, Problem, ValueSource};
use crate::tui::dialog::Dialog;
use crate::view::{Line, Tone};

/// An entry of the menu.
#[derive(Clone, Copy)]
pub enum ValueChoice {
    Type,
    Generate,
    /// Generate it with settings that the operator types.
    GenerateWith,
    /// Read it from a source that the operator types.
    Read,
}

/// What follows a choice.
pub enum NextStep<P> {
    /// The value comes from this source.
    Use(ValueSource),
    /// This dialog asks for the details.
    Ask(Box<Dialog<P>>),
}

/// Returns the menu of sources for `value_count` new values.
pub fn value_menu<P: Clone>(
    title: &str,
    lines: Vec<Line>,
    value_count: usize,
    prompt: impl Fn(ValueChoice) -> P,
) -> Dialog<P> {
    let mut entries = vec![
        ("Type or paste it", ValueChoice::Type),
        ("Generate a random value", ValueChoice::Generate),
        ("Generate one with another length or alphabet", ValueChoice::GenerateWith),
    ];
    // One file or command would give them all the same value.
    if value_count == 1 {
        entries.push(("Read it from a file, a variable or a command", ValueChoice::Read));
    }
    let entries = entries.into_iter().map(|(label, choice)| (label.into(), prompt(choice)));
    Dialog::menu(title, lines, entries.collect())
}

impl ValueChoice {
    /// Returns the source, or the dialog that asks for it. That dialog is answered with `prompt`.
    pub fn next_step<P: Clone>(self, prompt: P) -> NextStep<P> {
        let ask = |title, text: &str, initial: &str| {
            let lines = vec![Tone::Plain.line(text)];
            NextStep::Ask(Box::new(Dialog::text(title, lines, initial, prompt)))
        };
        match self {
            Self::Type => NextStep::Use(ValueSource::Prompt),
            Self::Generate => NextStep::Use(ValueSource::Generate(Generator::default())),
            Self::GenerateWith => ask(
                "Generator settings",
                "Enter LENGTH or LENGTH:ALPHABET, such as 64 or 32:hex.",
                &Generator::default().length.to_string(),
            ),
            Self::Read => ask(
                "Source of the value",
                "Enter file:PATH, env:NAME or exec:COMMAND. Do not enter the value itself.",
                "file:",
            ),
        }
    }

    /// Parses the `text` that was typed in this choice's dialog.
    pub fn parse(self, text: &str) -> Result<ValueSource, Problem> {
        let folder = std::env::current_dir().unwrap_or_else(|_| Path::new(".").into());
        let source = match self {
            Self::GenerateWith => ValueSource::parse(&format!("generate:{text}"), &folder),
            Self::Type | Self::Generate | Self::Read => match text.strip_prefix("file:") {
                Some(path) => ValueSource::parse(&format!("file:{}", expand_home(path)), &folder),
                None => ValueSource::parse(text, &folder),
            },
        };
        source.map_err(|error| ErrorKind::Input.problem(error.to_string()))
    }
}
