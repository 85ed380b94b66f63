//! The versions of a secret.

use std::fmt;

use arrayvec::ArrayString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Account, SecretName, SecretValue};

/// A value that was read from AWS, with its version.
#[derive(Clone, Debug)]
pub struct StoredValue {
    pub value: SecretValue,
    pub version: SecretVersion,
}

/// Identifies one write to a secret. The version ID is not enough, because an SSM parameter that is
/// deleted and created again restarts at version 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretVersion {
    #[serde(rename = "version")]
    pub id: VersionId,
    /// When it was written, by AWS's clock.
    pub written_at: Option<Timestamp>,
    /// The six random characters at the end of a Secrets Manager ARN.
    #[serde(default, rename = "suffix", skip_serializing_if = "Option::is_none")]
    pub arn_suffix: Option<ArrayString<6>>,
}

impl SecretVersion {
    /// Returns whether both identify the same write. The times are compared only for SSM, and only
    /// if both are known.
    pub fn is_same_write(self, other: Self) -> bool {
        let times_match = match (self.id, self.written_at, other.written_at) {
            (VersionId::Number(_), Some(time), Some(other_time)) => time == other_time,
            _ => true,
        };
        self.id == other.id && self.arn_suffix == other.arn_suffix && times_match
    }

    /// Returns whether this could be a later version of the same secret as `other`.
    pub fn could_be_later_than(self, other: Self) -> bool {
        match (self.id, other.id) {
            (VersionId::Number(number), VersionId::Number(other_number)) => number > other_number,
            (id, other_id) => id != other_id,
        }
    }

    /// Returns the full ARN of the secret `name` that this is a version of.
    pub fn arn(self, name: &SecretName, account: &Account) -> String {
        name.arn_with_suffix(self.arn_suffix.as_deref(), account)
    }
}

/// The ID that AWS gives to a version of a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum VersionId {
    /// An SSM version, which counts up from 1.
    Number(i64),
    /// A Secrets Manager version, which is the request token of the write that created it.
    Id(ArrayString<64>),
}

impl VersionId {
    /// Returns the ID that the first version of `name` gets, if it is created with `token`.
    pub fn first_of(name: &SecretName, token: &str) -> Self {
        if name.is_in_ssm() { Self::Number(1) } else { Self::Id(token.parse().unwrap_or_default()) }
    }

    /// Returns the ID that the next write will create, if it uses the request token `token`.
    pub fn after_write(self, token: &str) -> Self {
        match self {
            Self::Number(number) => Self::Number(number.saturating_add(1)),
            Self::Id(_) => Self::Id(token.parse().unwrap_or_default()),
        }
    }
}

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Id(id) => id.fmt(f),
        }
    }
}
