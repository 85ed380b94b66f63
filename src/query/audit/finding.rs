//! An audit finding, and the fix that it suggests.

use crate::domain::{RevisionArn, SecretAddress, SecretName, ServiceRef};

/// One problem that an audit found.
pub struct Finding {
    /// The category of the problem.
    pub kind: FindingKind,
    /// Whether the finding needs action. Otherwise it is advice.
    pub needs_action: bool,
    /// The secret, service, variable or rotation that the finding is about.
    pub subject: String,
    /// Sentences that explain the finding. "It" refers to the subject.
    pub detail: String,
    /// What the operator can do about it.
    pub fix: FixCommand,
}

/// The category of an audit finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    /// Something references a secret or a version that does not exist.
    MissingSecret,
    /// A rotation has not finished, or its journal cannot be read.
    UnfinishedRotation,
    /// A service again uses a secret that a rotation replaced.
    Drift,
    /// Some tasks started before their secret last changed.
    StaleTasks,
    /// The value of a secret in use is older than the team allows.
    OldValue,
    /// A secret could not be checked, or Secrets Manager could not be searched for orphans.
    NotChecked,
    /// A secret has this tool's tags, but belongs to no rotation in the state store.
    Orphan,
    /// An environment variable looks like a secret.
    PlainTextSecret,
    /// No reader was found for a secret under an audited path.
    NoReaders,
    /// A rotation's trash is older than its retention period.
    OldTrash,
}

impl FindingKind {
    /// Returns the stable name that tables and JSON output use for this kind.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::MissingSecret => "missing",
            Self::UnfinishedRotation => "unfinished",
            Self::Drift => "drift",
            Self::StaleTasks => "stale",
            Self::OldValue => "old-value",
            Self::NotChecked => "unchecked",
            Self::Orphan => "orphan",
            Self::PlainTextSecret => "plain-text",
            Self::NoReaders => "unread",
            Self::OldTrash => "old-trash",
        }
    }
}

/// Something the operator can do about a finding. The view layer turns it into a command line.
#[derive(Debug, PartialEq, Eq)]
pub enum FixCommand {
    /// Show the status of a rotation.
    ShowStatus { rotation_id: String },
    /// Resume an unfinished rotation.
    Resume { rotation_id: String },
    /// Delete the old secrets that a rotation has retained or not yet deleted.
    DeleteOldSecrets { rotation_id: String },
    /// Roll back only step 5 of a rotation, which restores the secrets that it deleted.
    RestoreDeletedSecrets { rotation_id: String },
    /// Permanently delete the trash of a rotation.
    PurgeTrash { rotation_id: String },
    /// Point variables of a service at existing secrets.
    UpdateReferences {
        service: ServiceRef,
        /// Each variable, and the secret that it should reference.
        references: Vec<(String, SecretName)>,
        /// Whether this needs an emergency rotation, because a secret in use does not exist.
        is_emergency: bool,
    },
    /// Type new values for variables whose secrets do not exist, in an emergency rotation.
    ReplaceMissingSecrets { service: ServiceRef, variables: Vec<String> },
    /// Give a secret a new value, in everything that uses it.
    Rotate { name: SecretName },
    /// Move a plain-text environment variable of a service into a secret.
    MoveToSecret { service: ServiceRef, variable: String },
    /// List everything that uses these secrets, each given as a name or an ARN.
    ListReaders { secrets: Vec<String> },
    /// Delete an orphan.
    Sweep { name: SecretName },
    /// Print the IAM policy that the tool needs.
    PrintIamPolicy,
    /// Create an SSM parameter with the AWS CLI. Without a `name`, the operator chooses one.
    CreateParameter { name: Option<SecretName> },
    /// Delete an SSM parameter with the AWS CLI.
    DeleteParameter { name: SecretName },
    /// Delete a Secrets Manager secret with the AWS CLI.
    DeleteSecret { name: SecretName },
    /// Cancel the deletion of a Secrets Manager secret with the AWS CLI.
    RestoreSecret { name: SecretName },
    /// List the versions and labels of a secret with the AWS CLI.
    ListVersions { name: SecretName },
    /// Check with the AWS CLI that a secret exists. This may need other credentials.
    DescribeSecret { address: SecretAddress },
    /// Deregister a task definition revision with the AWS CLI.
    DeregisterRevision { revision: RevisionArn },
    /// Replace the tasks of a service with the AWS CLI.
    ForceNewDeployment { service: ServiceRef },
    /// Replace the tasks of a service that CodeDeploy deploys, with the AWS CLI.
    CreateCodeDeployDeployment,
    /// Run a command of the AWS CLI in the region of the secret that it concerns.
    InRegion { region: String, fix: Box<Self> },
}

impl FixCommand {
    /// Makes this command of the AWS CLI run in the region of `address`.
    pub(super) fn in_region_of(self, address: &SecretAddress) -> Self {
        Self::InRegion { region: address.account.region.clone(), fix: Box::new(self) }
    }

    /// Returns the region that the command must run in, if it has one of its own.
    pub fn region(&self) -> Option<&str> {
        if let Self::InRegion { region, .. } = self { Some(region) } else { None }
    }
}
