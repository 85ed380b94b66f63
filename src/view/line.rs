//! Lines and tables of text, which each front end renders in its own way.

use super::remedies::{Surface, describe_fix};
use crate::domain::Problem;
use crate::domain::text::capitalize;

/// One line of text, with a tone that decides its color and symbol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub tone: Tone,
    pub text: String,
}

/// The kind of information in a line or a table row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// Ordinary text.
    Plain,
    /// Secondary information.
    Quiet,
    /// A heading.
    Heading,
    /// Something succeeded.
    Good,
    /// Something was undone, or is kept as it was.
    Undone,
    /// Something needs attention.
    Warning,
    /// Something is waiting for the operator.
    Waiting,
    /// A row that the operator has selected.
    Selected,
    /// Something could not be checked.
    Unknown,
    /// Something failed.
    Bad,
    /// A line that a diff adds.
    Added,
    /// A line that a diff removes.
    Removed,
}

/// A table whose rows can have details, followed by notes.
pub struct Table {
    pub title: String,
    /// The name of each column.
    pub heading: &'static [&'static str],
    pub rows: Vec<Row>,
    /// Lines that apply to the whole table.
    pub notes: Vec<Line>,
}

/// One row of a [`Table`].
#[derive(Clone)]
pub struct Row {
    pub tone: Tone,
    /// The text of each column.
    pub cells: Vec<String>,
    /// Lines that explain this row.
    pub details: Vec<Line>,
}

impl Tone {
    /// Returns a line of `text` in this tone.
    pub fn line(self, text: impl Into<String>) -> Line {
        Line { tone: self, text: text.into() }
    }
}

impl Line {
    /// Returns an empty line.
    pub fn blank() -> Self {
        Tone::Plain.line("")
    }

    /// Returns a line for each text. The first starts with `label`, as in `Cause: …`, and the
    /// others are aligned under it.
    pub fn labelled<'a>(
        label: &str,
        texts: impl IntoIterator<Item = &'a str>,
    ) -> impl Iterator<Item = Self> {
        let labels = std::iter::once(format!("{label}:")).chain(std::iter::repeat(String::new()));
        labels.zip(texts).map(|(label, text)| Tone::Plain.line(format!("{label:<7}{text}")))
    }

    /// Returns the lines that describe a problem: its summary, its cause and how to fix it.
    pub fn from_problem(problem: &Problem, surface: Surface) -> Vec<Self> {
        let mut lines = vec![Tone::Bad.line(capitalize(&problem.summary))];
        if let Some(cause) = &problem.cause {
            lines.extend(Self::labelled("Cause", cause.lines()));
        }
        if let Some(fix) = describe_fix(problem, surface) {
            lines.extend(Self::labelled("Fix", fix.lines()));
        }
        lines
    }
}
