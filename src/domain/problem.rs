//! The one shape that every error takes by the time a person sees it.

use serde::{Deserialize, Serialize};

/// What went wrong, why, and what to do next. It never holds a secret value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{summary}")]
pub struct Problem {
    pub kind: Kind,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// What the operator can ask the tool to do about it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remedies: Vec<Remedy>,
}

/// A way past a problem that the tool offers. The CLI words it as a flag, and the TUI as a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    /// Watch someone else's deployment in place of ours.
    Adopt,
    /// Roll back by putting the old references on the revision that runs now.
    Rebase,
    ApproveCommands,
    /// Roll back although a value may be revoked.
    AllowStale,
    /// Roll back past hooks that have no undo.
    AllowIrreversible,
    /// Delete although no task has run with the new secrets.
    AllowUnproven,
    /// Run a hook that was cut off again, or count it as done.
    RerunOrSkipHook,
    /// Copy the newer value of an old secret to its successor.
    CarryNewerValue,
    /// Delete an old secret although it has a newer value.
    DiscardNewerValue,
    /// Keep the old secrets, and finish.
    RetainOld,
    TurnStrictOff,
}

/// The kind decides the exit code, and whether a rotation pauses, holds or fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Bad arguments or a bad input.
    Input,
    /// Something did not work.
    Error,
    /// It would work, but is not safe.
    Refused,
    /// Someone else deployed. Nothing automatic may follow.
    Overtaken,
    /// Credentials or the disk are away. That says nothing about the rotation.
    Unavailable,
    /// AWS is out of reach or throttling, which may pass by itself.
    Unreachable,
    /// The operator gave up, or a signal came.
    Interrupted,
}

impl Kind {
    pub fn problem(self, summary: impl Into<String>) -> Problem {
        Problem {
            kind: self,
            summary: summary.into(),
            cause: None,
            next: None,
            remedies: Vec::new(),
        }
    }
}

impl Problem {
    pub fn because(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    pub fn next(self, next: impl Into<String>) -> Self {
        Self { next: Some(next.into()), ..self }
    }

    /// Adds a remedy, unless it is offered already.
    pub fn offering(mut self, remedy: Remedy) -> Self {
        if !self.offers(remedy) {
            self.remedies.push(remedy);
        }
        self
    }

    pub fn offers(&self, remedy: Remedy) -> bool {
        self.remedies.contains(&remedy)
    }

    /// The summary and its cause, for places that have one line to spare.
    pub fn in_brief(&self) -> String {
        match &self.cause {
            Some(cause) => format!("{}: {cause}", self.summary),
            None => self.summary.clone(),
        }
    }
}
