//! What a rotation does to each secret, and the IAM actions that this requires.

use std::collections::BTreeMap;

use super::{Plan, Scope, SecretBackend, SecretName};

/// What a rotation does to one secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecretOperation {
    /// Creates the secret, and deletes it in a rollback.
    Create,
    /// Deletes the secret, and restores it in a rollback.
    Delete,
    /// Writes a new value in place.
    Overwrite,
    /// Keeps the old secret, and tags it as replaced.
    Retain,
    /// Only reads the secret.
    Read,
}

impl SecretOperation {
    /// Returns the operation for each secret that the rotation involves.
    pub fn by_secret<'a>(plan: &Plan, scope: &'a Scope) -> BTreeMap<&'a SecretName, Self> {
        let referenced = scope.old_secrets().into_iter().chain(scope.required_secrets());
        let mut operations: Vec<_> = referenced.map(|name| (name, Self::Read)).collect();
        if !plan.use_existing {
            let write = if plan.in_place { Self::Overwrite } else { Self::Create };
            operations.extend(scope.changes.iter().map(|change| (&change.new, write)));
        }
        for name in &scope.to_clean_up {
            let cleanup = if plan.cleanup.retains(name) { Self::Retain } else { Self::Delete };
            operations.push((name, cleanup));
        }
        // If a secret is listed twice, the later operation wins.
        operations.into_iter().collect()
    }

    /// Returns whether the operation, or its rollback, writes a value.
    pub fn writes_value(self) -> bool {
        match self {
            Self::Create | Self::Delete | Self::Overwrite => true,
            Self::Retain | Self::Read => false,
        }
    }

    /// Returns the IAM actions that the operation and its rollback need on the secret.
    pub fn iam_actions(self, backend: SecretBackend) -> &'static [&'static str] {
        match backend {
            SecretBackend::Ssm => self.ssm_actions(),
            SecretBackend::SecretsManager => self.secrets_manager_actions(),
        }
    }

    fn ssm_actions(self) -> &'static [&'static str] {
        macro_rules! read_and {
            ($($action:literal),*) => {
                &["ssm:GetParameters", "ssm:ListTagsForResource", $(concat!("ssm:", $action)),*]
            };
        }
        match self {
            Self::Create | Self::Delete => {
                read_and!["PutParameter", "AddTagsToResource", "DeleteParameters"]
            }
            Self::Overwrite => read_and!["PutParameter"],
            Self::Retain => read_and!["AddTagsToResource", "RemoveTagsFromResource"],
            Self::Read => read_and![],
        }
    }

    fn secrets_manager_actions(self) -> &'static [&'static str] {
        macro_rules! read_and {
            ($($action:literal),*) => {
                &[
                    "secretsmanager:GetSecretValue",
                    "secretsmanager:DescribeSecret",
                    "secretsmanager:GetResourcePolicy",
                    $(concat!("secretsmanager:", $action)),*
                ]
            };
        }
        match self {
            Self::Create => read_and![
                "CreateSecret",
                "PutSecretValue",
                "TagResource",
                "DeleteSecret",
                "RestoreSecret"
            ],
            Self::Delete => read_and!["DeleteSecret", "RestoreSecret"],
            Self::Overwrite => read_and!["PutSecretValue"],
            Self::Retain => read_and!["TagResource", "UntagResource"],
            Self::Read => read_and![],
        }
    }
}
