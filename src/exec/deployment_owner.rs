//! Whose revision a service is running.

use crate::domain::{Problem, Remedy};

/// Whose revision a service is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeploymentOwner {
    /// The revision that we copied, or the identical copy that we registered because it is
    /// INACTIVE.
    Original,
    /// Our copy, or an identical copy that a later rotation registered because ours is INACTIVE.
    Ours,
    /// Our copy of someone else's revision, with the old references.
    Rebased,
    /// Someone else's revision that includes our changes.
    BuiltOnOurs,
    /// Someone else's revision without our changes. In a rotation in place, no revision shows them.
    Theirs,
}

impl DeploymentOwner {
    /// Adds the next steps to `problem`, which says that someone else's deployment replaced ours.
    pub(super) fn advise(self, problem: Problem) -> Problem {
        match self {
            Self::Ours | Self::BuiltOnOurs => problem
                .next("Their revision uses the new secrets, and will not be overwritten.")
                .offering(Remedy::Adopt)
                .offering(Remedy::Rebase),
            Self::Original | Self::Rebased | Self::Theirs => problem.next(
                "Their revision uses the old secrets, so roll back. That leaves their deployment \
                 alone, and removes what this rotation created.",
            ),
        }
    }
}
