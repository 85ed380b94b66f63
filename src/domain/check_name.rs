//! The names of the preflight checks.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Identifies one preflight check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckName {
    /// The services are in a steady state.
    Steady,
    /// The referenced secrets exist.
    Parameters,
    /// The new names are available.
    Names,
    /// The new values are valid for their secrets.
    Values,
    /// The KMS keys are enabled.
    Key,
    /// No SSM expiration policy is about to delete a new parameter.
    Expiry,
    /// The task execution role can read the new secrets.
    Role,
    /// The operator has the IAM permissions that the rotation needs.
    Operator,
    /// Each rotator can change its credential.
    Rotators,
}

impl CheckName {
    /// Every check, in the order in which they are shown.
    pub const ALL: [Self; 9] = [
        Self::Steady,
        Self::Parameters,
        Self::Names,
        Self::Values,
        Self::Key,
        Self::Expiry,
        Self::Role,
        Self::Operator,
        Self::Rotators,
    ];

    /// Returns the stable name that plans and JSON output use for this check.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Steady => "steady",
            Self::Parameters => "parameters",
            Self::Names => "names",
            Self::Values => "values",
            Self::Key => "key",
            Self::Expiry => "expiry",
            Self::Role => "role",
            Self::Operator => "operator",
            Self::Rotators => "rotators",
        }
    }

    /// Returns a sentence, without a final period, that says what is true when this check passes.
    pub fn claim(self) -> &'static str {
        match self {
            Self::Steady => "No deployment is in progress, and no service is failing",
            Self::Parameters => "Every referenced secret exists",
            Self::Names => "The new secret names can be used",
            Self::Values => "The new values meet the size and format limits of their secrets",
            Self::Key => "Every KMS key that is needed is enabled",
            Self::Expiry => "No expiration policy is about to delete a new parameter",
            Self::Role => "The task execution role can read and decrypt the new secrets",
            Self::Operator => "You have permission to run all five steps and to roll them back",
            Self::Rotators => "Every rotator can make a new credential valid beside the old one",
        }
    }
}

impl fmt::Display for CheckName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
