//! What a rotation does to each parameter and secret, and the IAM actions that it takes.

use std::collections::BTreeMap;

use super::{Plan, Scope, SecretBackend, SecretName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecretOperation {
    /// And removed again, in a rollback.
    Create,
    /// And brought back, in a rollback.
    Delete,
    Overwrite,
    Retain,
    Read,
}

impl SecretOperation {
    pub fn all<'a>(plan: &Plan, scope: &'a Scope) -> BTreeMap<&'a SecretName, Self> {
        let read = scope.olds().into_iter().chain(scope.needed()).map(|name| (name, Self::Read));
        let how = if plan.in_place { Self::Overwrite } else { Self::Create };
        let written = scope.changes.iter().filter(|_| !plan.use_existing).map(|it| (&it.new, how));
        let retired = scope
            .retire
            .iter()
            .map(|it| (it, if plan.cleanup.retains(it) { Self::Retain } else { Self::Delete }));
        read.chain(written).chain(retired).collect()
    }

    pub fn writes(self) -> bool {
        self <= Self::Overwrite
    }

    pub fn actions(self, vault: SecretBackend) -> &'static [&'static str] {
        macro_rules! ssm {
            ($($action:literal)*) => { &["ssm:GetParameters", "ssm:ListTagsForResource", $(concat!("ssm:", $action)),*] };
        }
        macro_rules! manager {
            ($($action:literal)*) => {
                &["secretsmanager:GetSecretValue", "secretsmanager:DescribeSecret", $(concat!("secretsmanager:", $action)),*]
            };
        }
        match (vault, self) {
            (SecretBackend::Ssm, Self::Create | Self::Delete) => {
                ssm!["PutParameter" "AddTagsToResource" "DeleteParameters"]
            }
            (SecretBackend::Ssm, Self::Overwrite) => ssm!["PutParameter"],
            (SecretBackend::Ssm, Self::Retain) => {
                ssm!["AddTagsToResource" "RemoveTagsFromResource"]
            }
            (SecretBackend::Ssm, Self::Read) => ssm![],
            (SecretBackend::SecretsManager, Self::Create) => {
                manager!["GetResourcePolicy" "CreateSecret" "PutSecretValue" "TagResource" "DeleteSecret" "RestoreSecret"]
            }
            (SecretBackend::SecretsManager, Self::Delete) => {
                manager!["GetResourcePolicy" "DeleteSecret" "RestoreSecret"]
            }
            (SecretBackend::SecretsManager, Self::Overwrite) => {
                manager!["GetResourcePolicy" "PutSecretValue"]
            }
            (SecretBackend::SecretsManager, Self::Retain) => {
                manager!["GetResourcePolicy" "TagResource" "UntagResource"]
            }
            (SecretBackend::SecretsManager, Self::Read) => manager!["GetResourcePolicy"],
        }
    }
}
