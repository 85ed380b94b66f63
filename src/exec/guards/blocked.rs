//! The secrets that may not be deleted, each with its reason.

use std::collections::BTreeMap;
use std::fmt;

use crate::domain::text::{count, list};
use crate::domain::{ErrorKind, Problem, Reader, Remedy, SecretName};
use crate::exec::{StepError, StepResult};

/// Why one secret is not deleted.
#[derive(Debug, PartialEq)]
pub enum Blocker {
    Read(Vec<Reader>),
    /// Someone else has deleted it, although these reference it.
    Missing(Vec<Reader>),
    /// These appeared as it was deleted, and it has been brought back.
    Restored(Vec<Reader>),
    /// These appeared as it was deleted, and it could not be brought back.
    Lost(Vec<Reader>),
    /// The rotation with this id needs it in order to roll back.
    NeededBy(String),
    /// This rotation did not create it.
    NotOurs,
    Edited,
    /// Its successor has changed too, so neither is plainly the newer.
    BothEdited,
    JustChanged,
}

impl Blocker {
    fn advice(&self) -> (Option<&'static str>, &'static [Remedy]) {
        match self {
            Self::Missing(_) | Self::Lost(_) => (
                Some("Create what is gone by hand, or move its reader, at once. Then resume."),
                &[],
            ),
            Self::Read(_) | Self::Restored(_) => {
                (Some("Move each reader to the other name, then resume."), &[])
            }
            Self::NeededBy(_) => (
                Some(
                    "Let that rotation pass its watch, or roll it back or abandon it. Then resume.",
                ),
                &[],
            ),
            Self::Edited => (None, &[Remedy::CarryNewerValue, Remedy::DiscardNewerValue]),
            Self::BothEdited => (
                Some("Put the right value in the new name yourself."),
                &[Remedy::DiscardNewerValue],
            ),
            Self::NotOurs | Self::JustChanged => (None, &[]),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(readers) => write!(f, "still named by {}", list(readers)),
            Self::Missing(readers) => {
                write!(f, "already DELETED, so {} cannot start tasks", list(readers))
            }
            Self::Restored(readers) => {
                write!(f, "deleted and brought back, since {} names it now", list(readers))
            }
            Self::Lost(readers) => {
                write!(f, "DELETED with no copy kept, and {} names it now", list(readers))
            }
            Self::NeededBy(id) => {
                write!(f, "rotation {id} is not verified yet, and needs it to roll back")
            }
            Self::NotOurs => f.write_str("this rotation did not create it"),
            Self::Edited => {
                f.write_str("its value has changed, and nothing else has the newer one")
            }
            Self::BothEdited => f.write_str("its value has changed, and so has its successor's"),
            Self::JustChanged => {
                f.write_str("it, or the other copy of its value, has just changed")
            }
        }
    }
}

/// The secrets that are blocked. The others of the same deletion go ahead.
#[derive(Debug, Default)]
pub struct Blocked(BTreeMap<SecretName, Blocker>);

impl Blocked {
    /// The first reason stands, unless the secret has been deleted since.
    pub fn add(&mut self, name: &SecretName, why: Blocker) {
        if !self.contains(name) || matches!(why, Blocker::Restored(_) | Blocker::Lost(_)) {
            self.0.insert(name.clone(), why);
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(name, why)| self.add(&name, why));
    }

    pub fn contains(&self, name: &SecretName) -> bool {
        self.0.contains_key(name)
    }

    /// Removes the secrets that this rotation did not create, and returns their names.
    pub fn take_foreign(&mut self) -> Vec<SecretName> {
        self.0.extract_if(.., |_, why| *why == Blocker::NotOurs).map(|(name, _)| name).collect()
    }

    /// Whether something references a secret that no longer exists.
    pub fn has_stranded_readers(&self) -> bool {
        self.0.values().any(|why| matches!(why, Blocker::Missing(_) | Blocker::Lost(_)))
    }

    /// An error if anything is blocked.
    pub fn into_result(self) -> StepResult {
        if self.0.is_empty() { Ok(()) } else { Err(StepError::Blocked(self)) }
    }

    pub fn into_problem(self) -> Problem {
        let summary = if self.has_stranded_readers() {
            "a parameter that was deleted has a reader".into()
        } else {
            format!("{} held, not deleted", count(self.0.len(), "parameter"))
        };
        let reasons: Vec<_> = self.0.iter().map(|(name, why)| format!("{name}: {why}")).collect();
        let mut problem = ErrorKind::Refused.problem(summary).because(reasons.join("\n"));
        let mut fixes = Vec::new();
        for (fix, remedies) in self.0.values().map(Blocker::advice) {
            fixes.extend(fix.filter(|it| !fixes.contains(it)));
            problem = remedies.iter().copied().fold(problem, Problem::offering);
        }
        Problem { next: (!fixes.is_empty()).then(|| fixes.join("\n")), ..problem }
    }
}
