//! The storage tiers of secrets, and their size limits.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The storage tier of a secret, which limits the length of its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tier {
    /// The free tier of SSM Parameter Store.
    #[default]
    Standard,
    /// The paid tier of SSM Parameter Store.
    Advanced,
    /// Any secret in Secrets Manager, which has no tiers.
    Secret,
}

impl Tier {
    /// Returns the maximum length of a value, in characters.
    pub fn max_length(self) -> usize {
        match self {
            Self::Standard => 4096,
            Self::Advanced => 8192,
            Self::Secret => 65536,
        }
    }
}

/// The text is the name of the variant, and is what PutParameter takes as its `Tier`.
impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
