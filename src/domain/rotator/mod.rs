//! Rotators, which change a credential in the system that checks it.

mod credential;
mod database;
mod outputs;
mod url;

use std::fmt;

pub use credential::{Credential, CredentialError, CredentialFormat, generate_password};
pub use database::{AdminSource, DatabaseEngine, DatabaseRotator, Tls};
use jiff::SignedDuration;
pub use outputs::{ActiveRotator, RotatorOutput};
use serde::{Deserialize, Serialize};

/// The settings of one rotator. The variables that receive its credential are entries of the plan,
/// with a [`ValueSource::Rotator`](super::ValueSource::Rotator).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rotator {
    /// Changes the password with which the services log in to a database.
    Database(DatabaseRotator),
    /// Replaces the access key of an IAM user.
    AccessKey(AccessKeyRotator),
}

/// The settings of a rotator for the access keys of an IAM user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessKeyRotator {
    /// The name of the IAM user, without its path.
    pub user: String,
    /// How long ago the old key must have been last used, before it is deactivated.
    pub unused_for: SignedDuration,
}

impl AccessKeyRotator {
    /// The value of `type` in a plan file.
    pub const TYPE: &str = "aws-access-key";

    /// IAM records only the first use of a key in each 15 minutes. The other 15 minutes allow for
    /// the delay until it shows that use, for which AWS states no limit.
    pub const DEFAULT_UNUSED_FOR: SignedDuration = SignedDuration::from_mins(30);

    /// The IAM actions that the rotator, its rollback and a purge need on the user.
    pub const ACTIONS: &[&str] = &[
        "iam:ListAccessKeys",
        "iam:GetAccessKeyLastUsed",
        "iam:CreateAccessKey",
        "iam:UpdateAccessKey",
        "iam:DeleteAccessKey",
    ];

    /// Checks the name of an IAM user. The error says what to write.
    pub fn parse_user(text: &str) -> Result<String, &'static str> {
        let name = text.trim();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c);
        if (1..=64).contains(&name.len()) && name.chars().all(is_allowed) {
            Ok(name.into())
        } else {
            Err("write the name of the IAM user, without its path or ARN")
        }
    }
}

/// Checks the name of a rotator. The error says what to write.
pub fn parse_rotator_name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    if (1..=64).contains(&text.len()) && text.chars().all(is_allowed) {
        Ok(text.into())
    } else {
        Err("name the rotator with 1 to 64 letters, digits, hyphens or underscores")
    }
}

/// One of the two credentials of a rotator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// The credential that the services had before the rotation.
    Old,
    /// The credential that step 1 makes valid.
    New,
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Old => "old",
            Self::New => "new",
        })
    }
}

impl Rotator {
    /// Returns the value of `type` in a plan file.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Database(database) => database.engine.type_name(),
            Self::AccessKey(_) => AccessKeyRotator::TYPE,
        }
    }

    /// Returns the settings of a database rotator.
    pub fn database(&self) -> Option<&DatabaseRotator> {
        match self {
            Self::Database(database) => Some(database),
            Self::AccessKey(_) => None,
        }
    }

    /// Returns the user that has both the old and the new password, if there is only one user.
    pub fn only_user(&self) -> Option<&str> {
        self.database()?.only_user()
    }

    /// Returns whether both rotators may change the same credential.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Database(ours), Self::Database(theirs)) => ours.shares_a_user_with(theirs),
            (Self::AccessKey(ours), Self::AccessKey(theirs)) => {
                ours.user.eq_ignore_ascii_case(&theirs.user)
            }
            (Self::Database(_), Self::AccessKey(_)) | (Self::AccessKey(_), Self::Database(_)) => {
                false
            }
        }
    }

    /// Names the credential with this user name or key ID, as in `the old user orders_a`.
    pub fn describe_credential(&self, generation: Generation, id: &str) -> String {
        match self {
            Self::Database(database) if database.only_user().is_some() => {
                format!("the {generation} password of {id}")
            }
            Self::Database(_) => format!("the {generation} user {id}"),
            Self::AccessKey(_) => format!("the {generation} access key {id}"),
        }
    }
}

/// Names the system that checks the credential.
impl fmt::Display for Rotator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Database(database) => database.fmt(f),
            Self::AccessKey(keys) => write!(f, "IAM user {}", keys.user),
        }
    }
}

/// What was known about the use of an old credential when step 5 revoked it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RevocationEvidence {
    /// The database had no session of the old user, or IAM showed no recent use of the old key.
    Unused,
    /// The database cannot tell which of a user's two passwords a session used.
    Unknown,
    /// The operator chose to revoke the credential even if it was in use.
    Waived,
}
