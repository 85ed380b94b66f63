//! Lines and tables of text, which each front end renders in its own way.

use super::remedies::{Surface, describe_fix};
use crate::domain::Problem;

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

/// Capitalizes `text` if it starts with an ordinary word, which is one that has only lower-case
/// letters. Resource names are case-sensitive, and usually contain a slash, colon, digit, hyphen,
/// period or underscore, so they are left unchanged. So is the name of this program.
pub(super) fn capitalize(text: &str) -> String {
    let first_word = text.split(' ').next().unwrap_or_default().trim_end_matches([',', ';']);
    let is_ordinary_word = first_word.chars().all(|c| c.is_ascii_lowercase() || c == '\'');
    let mut text = text.to_owned();
    if is_ordinary_word
        && first_word != "changeover"
        && let Some(first_letter) = text.get_mut(..1)
    {
        first_letter.make_ascii_uppercase();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_first_word_is_capitalized() {
        for (text, expected) in [
            ("access was denied", "Access was denied"),
            ("interrupted", "Interrupted"),
            ("someone's deployment replaced ours", "Someone's deployment replaced ours"),
            ("meanwhile, it was deleted", "Meanwhile, it was deleted"),
        ] {
            assert_eq!(capitalize(text), expected);
        }
    }

    #[test]
    fn a_name_is_not_capitalized() {
        for name in [
            "prod/api",
            "api:41",
            "web2",
            "my-rule",
            "after_delete",
            "plan.toml",
            "é",
            "changeover",
        ] {
            let text = format!("{name} failed");
            assert_eq!(capitalize(&text), text);
        }
        assert_eq!(capitalize(""), "");
    }
}
