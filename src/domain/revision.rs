//! The identifier of a task definition revision.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The ARN of a task definition revision. It may also be the short form `family:revision`, or have
/// no revision number. It is displayed in the short form.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RevisionArn(pub String);

impl RevisionArn {
    /// Returns the family and the revision number, such as `api:42`.
    pub fn short(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or(&self.0)
    }

    /// Returns the name of the task definition family.
    pub fn family(&self) -> &str {
        self.short().rsplit_once(':').map_or(self.short(), |(family, _)| family)
    }

    /// Returns whether there is no revision number, which means the family's latest revision.
    pub fn is_family_only(&self) -> bool {
        !self.short().contains(':')
    }

    /// Returns the revision number, or 0 if there is none.
    pub fn number(&self) -> u64 {
        self.short().rsplit(':').next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }
}

impl fmt::Display for RevisionArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.short())
    }
}
