//! The operations that both Parameter Store and Secrets Manager implement.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::AwsResult;
use crate::domain::{
    Account, Metadata, SecretBackend, SecretListing, SecretName, SecretValue, StoredValue, Tags,
    VersionSelector,
};

/// Selects which secrets to list.
#[derive(Clone, Copy)]
pub enum SecretFilter<'a> {
    /// The secrets with these names.
    Named(&'a [SecretName]),
    /// The secrets with these names that are scheduled for deletion. No other filter returns such
    /// secrets.
    Deleted(&'a [SecretName]),
    /// The secrets under this path, at any depth.
    UnderPath(&'a str),
    /// The secrets in this backend that have a tag with this key.
    Tagged(SecretBackend, &'a str),
}

/// Receives the items of each page of a listing as it arrives.
pub type OnPage<'a, T> = &'a (dyn Fn(&[T]) + Sync);

/// Selects which statements of a resource policy to copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PolicyStatements {
    /// Every statement.
    All,
    /// Only the statements whose effect is `Deny`.
    DenyOnly,
}

/// Selects how Secrets Manager deletes a secret. Parameter Store always deletes permanently.
#[derive(Clone, Copy)]
pub enum DeletionMode {
    /// Schedules the deletion. The secret can be restored, and keeps its name, until then.
    Recoverable,
    /// Deletes without a recovery window, which frees the name.
    Permanent,
}

/// Turns an empty setting into `None`. Tools such as Terraform send an empty string for a setting
/// that is not set, and AWS returns it.
pub(super) fn non_empty(setting: Option<String>) -> Option<String> {
    setting.filter(|text| !text.is_empty())
}

/// One backend that stores secrets. A name that does not exist is left out of every returned map.
#[async_trait]
pub(super) trait SecretApi: Send + Sync {
    /// Returns the current values of the secrets.
    async fn read(&self, names: &[SecretName]) -> AwsResult<BTreeMap<SecretName, StoredValue>>;

    /// Returns the version of a secret that `selector` selects, if it exists.
    async fn read_selected(
        &self,
        name: &SecretName,
        selector: &VersionSelector,
    ) -> AwsResult<Option<StoredValue>>;

    /// Returns the metadata and current version of the secrets that match `filter`.
    async fn list(
        &self,
        filter: SecretFilter<'_>,
    ) -> AwsResult<BTreeMap<SecretName, SecretListing>>;

    /// Returns, for each resource policy that shares the secret outside `own_account`, who it is
    /// shared with.
    async fn shared_with(&self, name: &SecretName, own_account: &Account)
    -> AwsResult<Vec<String>>;

    /// Returns all the tags of a secret, or `None` if it does not exist.
    async fn tags(&self, name: &SecretName) -> AwsResult<Option<Tags>>;

    /// Creates a secret, and fails if it already exists. Secrets Manager uses `token` as the
    /// version ID.
    async fn create(
        &self,
        name: &SecretName,
        value: &SecretValue,
        metadata: &Metadata,
        token: &str,
    ) -> AwsResult<()>;

    /// Adds a version to a secret. Its tags and policies do not change.
    async fn overwrite(
        &self,
        name: &SecretName,
        value: &SecretValue,
        metadata: &Metadata,
        token: &str,
    ) -> AwsResult<()>;

    /// Sets a tag, or removes it if `value` is `None`. Succeeds if the secret does not exist.
    async fn set_tag(&self, name: &SecretName, key: &str, value: Option<&str>) -> AwsResult<()>;

    /// Deletes the secrets. Succeeds if some of them do not exist.
    async fn delete(&self, names: &[SecretName], mode: DeletionMode) -> AwsResult<()>;
}
