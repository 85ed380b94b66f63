//! The words in which a rotation is told. Every front end uses these, so none says more than another.

mod audit_trail;
mod commands;
mod deletion;
mod handoff;
mod preview;
mod readers;
mod remedies;
mod status;
mod tables;
mod timeline;

pub use audit_trail::{AuditEntry, AuditTrail, VerdictEntry};
pub use commands::CommandBuilder;
pub use deletion::{DeletionDecision, DeletionSummary};
pub use handoff::{Handoff, MovedReference};
pub use preview::{describe_check, describe_proposal, describe_step, describe_undo, describe_wait};
pub use readers::{describe_readers, progress_bar};
pub use remedies::{Surface, describe_check_fix, describe_fix};
pub use status::StatusSummary;
pub use tables::{describe_audit, describe_inspection};
pub use timeline::{narrate, narrate_history};

use crate::domain::Problem;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub tone: Tone,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Quiet,
    Heading,
    Good,
    Undone,
    Warning,
    Unknown,
    Bad,
    Added,
    Removed,
}

/// Rows that each have more to say, and notes on them all.
pub struct Table {
    pub title: String,
    pub heading: &'static [&'static str],
    pub rows: Vec<Row>,
    pub notes: Vec<Line>,
}

pub struct Row {
    pub tone: Tone,
    pub cells: Vec<String>,
    pub details: Vec<Line>,
}

impl Tone {
    pub fn says(self, text: impl Into<String>) -> Line {
        Line { tone: self, text: text.into() }
    }
}

impl Line {
    pub fn blank() -> Self {
        Tone::Plain.says("")
    }

    /// `Cause: …`, with further lines aligned under the first.
    pub fn labelled<'a>(
        label: &str,
        texts: impl IntoIterator<Item = &'a str>,
    ) -> impl Iterator<Item = Self> {
        let labels = std::iter::once(format!("{label}:")).chain(std::iter::repeat(String::new()));
        labels.zip(texts).map(|(label, text)| Tone::Plain.says(format!("{label:<7}{text}")))
    }

    pub fn of_problem(problem: &Problem, surface: Surface) -> Vec<Self> {
        let cause = Self::labelled("Cause", problem.cause.iter().flat_map(|cause| cause.lines()));
        let fix = describe_fix(problem, surface);
        let next = Self::labelled("Fix", fix.iter().flat_map(|fix| fix.lines()));
        [Tone::Bad.says(sentence(&problem.summary))].into_iter().chain(cause).chain(next).collect()
    }
}

/// Capitalises a plain first word, and leaves a name as it is.
fn sentence(text: &str) -> String {
    const OPENERS: [&str; 12] = [
        "a",
        "cannot",
        "no",
        "nothing",
        "only",
        "rotation",
        "someone",
        "the",
        "there",
        "this",
        "you",
        "container",
    ];
    match text.split_once(' ') {
        Some((first, _)) if OPENERS.contains(&first) => {
            format!("{}{}", text[..1].to_uppercase(), &text[1..])
        }
        _ => text.into(),
    }
}
