//! The secrets that may not be deleted, each with its reason.

use std::collections::BTreeMap;
use std::fmt;

use crate::domain::text::{count, list};
use crate::domain::{
    ErrorKind, Problem, Reader, ReaderKind, Remedy, SecretName, UnsupportedReason, Workload,
};

/// Why one secret is not deleted.
#[derive(Debug, PartialEq)]
pub enum Blocker {
    /// These readers still reference it.
    InUse(Vec<Reader>),
    /// These may read it directly, which strict mode does not allow.
    PossiblyInUse(Vec<Reader>),
    /// Someone else has deleted it, although these readers reference it.
    Missing(Vec<Reader>),
    /// These readers appeared just as it was deleted, so it has been restored.
    Restored(Vec<Reader>),
    /// These readers appeared just as it was deleted, and it could not be restored.
    Lost(Vec<Reader>),
    /// The rotation with this id needs it in order to roll back.
    NeededBy(String),
    /// This rotation did not create it.
    NotOurs,
    /// Its value has changed since step 1, and no other secret has the newer value.
    Edited,
    /// Both it and its new secret have changed since step 1, so it is unclear which value is right.
    BothEdited,
    /// It, or the copy of its value, changed just before the deletion.
    JustChanged,
    /// Something else has taken charge of it since the rotation was planned.
    Unsupported(UnsupportedReason),
}

impl Blocker {
    /// Returns the next step for the operator, and the remedies that the tool offers.
    fn advice(&self) -> (Option<&'static str>, &'static [Remedy]) {
        match self {
            Self::Missing(_) | Self::Lost(_) => {
                (Some("Recreate the secret by hand or update its readers now. Then resume."), &[])
            }
            Self::InUse(readers) if readers.iter().all(is_principal) => (
                Some(
                    "Make sure that each principal from CloudTrail no longer reads the secret. Its \
                     last read blocks the deletion until it is older than the read window.",
                ),
                &[Remedy::IgnoreReader],
            ),
            Self::InUse(_) | Self::Restored(_) => (
                Some("Update each reader so that it no longer uses the secret, then resume."),
                &[Remedy::IgnoreReader],
            ),
            Self::PossiblyInUse(_) => (
                Some("Check whether each possible reader needs the secret."),
                &[Remedy::IgnoreReader, Remedy::TurnStrictOff],
            ),
            Self::NeededBy(_) => (
                Some(
                    "Let that rotation finish step 4, or approve its step 5 as unverified if it \
                     had no task to watch. Or roll it back or abandon it. Then resume.",
                ),
                &[],
            ),
            Self::Edited => (None, &[Remedy::CopyNewerValue, Remedy::DiscardNewerValue]),
            Self::BothEdited => (
                Some("Write the correct value to the new secret yourself."),
                &[Remedy::DiscardNewerValue],
            ),
            Self::Unsupported(_) => {
                (Some("To delete it, first turn off its rotation or replication in AWS."), &[])
            }
            Self::NotOurs | Self::JustChanged => (None, &[]),
        }
    }
}

fn is_principal(reader: &Reader) -> bool {
    matches!(reader.kind, ReaderKind::Principal(_))
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InUse(readers) => write!(f, "still used by {}", list(readers)),
            Self::PossiblyInUse(readers) => {
                write!(f, "possibly read by {}, which strict mode forbids", list(readers))
            }
            Self::Missing(readers) => {
                write!(f, "already DELETED, so {} cannot start tasks", list(readers))
            }
            Self::Restored(readers) => {
                write!(f, "deleted and then restored, because it is now used by {}", list(readers))
            }
            Self::Lost(readers) => {
                write!(f, "DELETED with no copy kept, and now used by {}", list(readers))
            }
            Self::NeededBy(id) => {
                write!(f, "rotation {id} is not verified yet, and needs it to roll back")
            }
            Self::NotOurs => f.write_str("this rotation did not create it"),
            Self::Edited => {
                f.write_str("its value has changed, and no other secret has the newer value")
            }
            Self::BothEdited => f.write_str("its value has changed, and so has the new secret's"),
            Self::JustChanged => f.write_str("it, or the copy of its value, has just changed"),
            Self::Unsupported(reason) => write!(f, "{reason}"),
        }
    }
}

/// The secrets whose deletion is blocked. The other secrets of the same deletion are deleted.
#[derive(Debug, Default)]
pub struct Blocked(BTreeMap<SecretName, Blocker>);

impl Blocked {
    /// Blocks `name`. The first reason is kept, unless the secret has been deleted since.
    pub fn add(&mut self, name: &SecretName, blocker: Blocker) {
        if !self.contains(name) || matches!(blocker, Blocker::Restored(_) | Blocker::Lost(_)) {
            self.0.insert(name.clone(), blocker);
        }
    }

    /// Adds all the secrets that `other` blocks.
    pub fn merge(&mut self, other: Self) {
        for (name, blocker) in other.0 {
            self.add(&name, blocker);
        }
    }

    /// Whether the deletion of `name` is blocked.
    pub fn contains(&self, name: &SecretName) -> bool {
        self.0.contains_key(name)
    }

    /// Removes the secrets that this rotation did not create, and returns their names.
    pub fn take_not_ours(&mut self) -> Vec<SecretName> {
        self.0
            .extract_if(.., |_, blocker| *blocker == Blocker::NotOurs)
            .map(|(name, _)| name)
            .collect()
    }

    /// Whether something references a secret that no longer exists.
    pub fn has_deleted_secret_in_use(&self) -> bool {
        self.0.values().any(|blocker| matches!(blocker, Blocker::Missing(_) | Blocker::Lost(_)))
    }

    /// Whether a secret is blocked by a reader that could be updated, and is not in `included`.
    pub fn has_movable_reader(&self, included: &[Workload]) -> bool {
        let is_movable = |reader: &Reader| {
            reader.can_be_updated() && reader.workload().is_some_and(|it| !included.contains(&it))
        };
        self.0.values().any(|blocker| match blocker {
            Blocker::InUse(readers) | Blocker::Restored(readers) => readers.iter().any(is_movable),
            _ => false,
        })
    }

    /// Whether no secret is blocked.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the summary of the problem that [`Self::into_problem`] gives.
    pub fn summary(&self) -> String {
        if self.has_deleted_secret_in_use() {
            "a deleted secret is still in use".into()
        } else {
            format!("the deletion of {} is blocked", count(self.0.len(), "secret"))
        }
    }

    /// Describes every blocked secret, with the next steps and remedies for each kind of reason.
    pub fn into_problem(self) -> Problem {
        let reasons: Vec<_> =
            self.0.iter().map(|(name, blocker)| format!("{name}: {blocker}")).collect();
        let mut problem = ErrorKind::Refused.problem(self.summary()).because(reasons.join("\n"));
        let mut fixes = Vec::new();
        for (fix, remedies) in self.0.values().map(Blocker::advice) {
            if let Some(fix) = fix
                && !fixes.contains(&fix)
            {
                fixes.push(fix);
            }
            problem = problem.offering_all(remedies.iter().copied());
        }
        if fixes.is_empty() { problem } else { problem.next(fixes.join("\n")) }
    }
}
