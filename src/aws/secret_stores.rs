//! One client for both Parameter Store and Secrets Manager. A secret's name selects the backend.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_config::SdkConfig;

use super::call::Caller;
use super::secret_api::{OnPage, SecretApi};
use super::secrets_manager::SecretsManager;
use super::ssm::Ssm;
use super::{AwsError, AwsResult, DeletionMode, PolicyStatements, SecretFilter};
use crate::domain::{
    Account, Metadata, SecretBackend, SecretListing, SecretName, SecretValue, SecretVersion,
    StoredValue, Tags, VersionId, VersionSelector, without_aws_tags,
};

/// Reads secrets from both backends. A name that does not exist is left out of every returned map.
pub struct SecretStores {
    ssm: Ssm,
    secrets_manager: SecretsManager,
}

impl SecretStores {
    /// Creates a client that sends its calls through `caller`.
    pub(super) fn new(config: &SdkConfig, caller: &Caller) -> Self {
        Self { ssm: Ssm::new(config, caller), secrets_manager: SecretsManager::new(config, caller) }
    }

    fn api(&self, backend: SecretBackend) -> &dyn SecretApi {
        match backend {
            SecretBackend::Ssm => &self.ssm,
            SecretBackend::SecretsManager => &self.secrets_manager,
        }
    }

    /// Groups `names` by backend. A backend with none of them is left out, so that it is not called
    /// and the operator needs no permissions for it.
    fn group_by_backend(&self, names: &[SecretName]) -> Vec<(&dyn SecretApi, Vec<SecretName>)> {
        let mut groups = Vec::new();
        for backend in [SecretBackend::Ssm, SecretBackend::SecretsManager] {
            let group: Vec<_> =
                names.iter().filter(|name| name.backend() == backend).cloned().collect();
            if !group.is_empty() {
                groups.push((self.api(backend), group));
            }
        }
        groups
    }

    /// Returns the current values of the secrets.
    pub async fn read(&self, names: &[SecretName]) -> AwsResult<BTreeMap<SecretName, StoredValue>> {
        let mut values = BTreeMap::new();
        for (api, names) in self.group_by_backend(names) {
            values.extend(api.read(&names).await?);
        }
        Ok(values)
    }

    /// Returns the version of a secret that `selector` selects, if it exists.
    pub async fn read_selected(
        &self,
        name: &SecretName,
        selector: &VersionSelector,
    ) -> AwsResult<Option<StoredValue>> {
        self.api(name.backend()).read_selected(name, selector).await
    }

    /// Returns one version of a secret, if it exists.
    pub async fn read_version(
        &self,
        name: &SecretName,
        version: VersionId,
    ) -> AwsResult<Option<StoredValue>> {
        let selector = VersionSelector { version: Some(version.to_string()), stage: None };
        self.read_selected(name, &selector).await
    }

    /// Returns the metadata and current version of the secrets that match `filter`.
    ///
    /// Tags would cost another call for each secret, so only deleted secrets come with theirs.
    pub async fn list(
        &self,
        filter: SecretFilter<'_>,
    ) -> AwsResult<BTreeMap<SecretName, SecretListing>> {
        let mut listings = BTreeMap::new();
        match filter {
            SecretFilter::Named(names) => {
                for (api, names) in self.group_by_backend(names) {
                    listings.extend(api.list(SecretFilter::Named(&names)).await?);
                }
            }
            SecretFilter::Deleted(names) => {
                for (api, names) in self.group_by_backend(names) {
                    listings.extend(api.list(SecretFilter::Deleted(&names)).await?);
                }
            }
            SecretFilter::UnderPath(path) => {
                listings = self.api(SecretBackend::from_name(path)).list(filter).await?;
            }
            SecretFilter::Tagged(backend, _) => listings = self.api(backend).list(filter).await?,
        }
        Ok(listings)
    }

    /// Returns every parameter in the region, and passes each page to `on_page` as it arrives.
    pub async fn all_parameters(
        &self,
        on_page: OnPage<'_, (SecretName, SecretListing)>,
    ) -> AwsResult<Vec<(SecretName, SecretListing)>> {
        self.ssm.all(on_page).await
    }

    /// Returns every name in Secrets Manager, and passes each page to `on_page` as it arrives.
    pub async fn all_secret_names(
        &self,
        on_page: OnPage<'_, SecretName>,
    ) -> AwsResult<Vec<SecretName>> {
        self.secrets_manager.all_names(on_page).await
    }

    /// Returns the names of the Secrets Manager secrets that may match `filter`. Unlike
    /// [`Self::list`], this needs no permission on any one secret.
    pub async fn names_in_secrets_manager(
        &self,
        filter: SecretFilter<'_>,
    ) -> AwsResult<Vec<SecretName>> {
        self.secrets_manager.list_names(filter).await
    }

    /// Returns the version of a secret that `selector` selects, if it exists. `current` is the
    /// secret's current version. Nothing is decrypted.
    pub async fn find_version(
        &self,
        name: &SecretName,
        current: SecretVersion,
        selector: &VersionSelector,
    ) -> AwsResult<Option<SecretVersion>> {
        match name.backend() {
            SecretBackend::Ssm => self.ssm.find_version(name, current, selector).await,
            SecretBackend::SecretsManager => {
                self.secrets_manager.find_version(name, current, selector).await
            }
        }
    }

    /// Returns the selected version of one of AWS's public parameters, if it exists.
    pub async fn public_version(
        &self,
        name: &SecretName,
        selector: Option<&VersionSelector>,
    ) -> AwsResult<Option<SecretVersion>> {
        self.ssm.public_version(name, selector).await
    }

    /// Returns the metadata of the secrets, without their tags.
    pub async fn describe(
        &self,
        names: &[SecretName],
    ) -> AwsResult<BTreeMap<SecretName, Metadata>> {
        let listings = self.list(SecretFilter::Named(names)).await?;
        Ok(listings.into_iter().map(|(name, listing)| (name, listing.metadata)).collect())
    }

    /// Returns, for each resource policy that shares the secret outside `own_account`, who it is
    /// shared with.
    pub async fn shared_with(
        &self,
        name: &SecretName,
        own_account: &Account,
    ) -> AwsResult<Vec<String>> {
        self.api(name.backend()).shared_with(name, own_account).await
    }

    /// Returns all the tags of a secret, or `None` if it does not exist.
    pub async fn all_tags(&self, name: &SecretName) -> AwsResult<Option<Tags>> {
        self.api(name.backend()).tags(name).await
    }

    /// Returns the tags that can be copied to another secret, or `None` if this one does not exist.
    pub async fn copyable_tags(&self, name: &SecretName) -> AwsResult<Option<Tags>> {
        Ok(self.all_tags(name).await?.map(without_aws_tags))
    }

    /// Returns the labels of a version that deleting the secret would lose. Secrets Manager loses
    /// none, because its deletions are recoverable.
    pub async fn labels(&self, name: &SecretName, version: VersionId) -> AwsResult<Vec<String>> {
        match name.backend() {
            SecretBackend::Ssm => self.ssm.labels(name, version).await,
            SecretBackend::SecretsManager => Ok(Vec::new()),
        }
    }

    /// Returns whether the secret has a resource policy that can be copied, which is possible only
    /// in Secrets Manager.
    pub async fn has_policy(&self, name: &SecretName) -> AwsResult<bool> {
        match name.backend() {
            SecretBackend::Ssm => Ok(false),
            SecretBackend::SecretsManager => self.secrets_manager.has_policy(name).await,
        }
    }
}

/// Creates, changes and deletes secrets in both backends.
#[derive(Clone)]
pub struct SecretWriter(pub(super) Arc<SecretStores>);

impl SecretWriter {
    /// Creates a secret, and fails if it already exists. Secrets Manager uses `token` as the
    /// version ID.
    pub async fn create(
        &self,
        name: &SecretName,
        value: &SecretValue,
        metadata: &Metadata,
        token: &str,
    ) -> AwsResult<()> {
        self.0.api(name.backend()).create(name, value, metadata, token).await
    }

    /// Adds a version to a secret. Its tags and policies do not change.
    pub async fn overwrite(
        &self,
        name: &SecretName,
        value: &SecretValue,
        metadata: &Metadata,
        token: &str,
    ) -> AwsResult<()> {
        self.0.api(name.backend()).overwrite(name, value, metadata, token).await
    }

    /// Sets a tag, or removes it if `value` is `None`. Succeeds if the secret does not exist.
    pub async fn set_tag(
        &self,
        name: &SecretName,
        key: &str,
        value: Option<&str>,
    ) -> AwsResult<()> {
        self.0.api(name.backend()).set_tag(name, key, value).await
    }

    /// Deletes at most [`DELETE_BATCH`](super::DELETE_BATCH) secrets.
    pub async fn delete(&self, names: &[SecretName], mode: DeletionMode) -> AwsResult<()> {
        for (api, names) in self.0.group_by_backend(names) {
            api.delete(&names, mode).await?;
        }
        Ok(())
    }

    /// Attaches labels to a version of a parameter. Parameter Store only.
    pub async fn add_labels(
        &self,
        name: &SecretName,
        version: VersionId,
        labels: &[String],
    ) -> AwsResult<()> {
        match name.backend() {
            SecretBackend::Ssm => self.0.ssm.add_labels(name, version, labels).await,
            SecretBackend::SecretsManager => {
                Err(AwsError::unusable("restoring labels", name, "only parameters have labels"))
            }
        }
    }

    /// Cancels the scheduled deletion of a secret. Secrets Manager only.
    pub async fn cancel_deletion(&self, name: &SecretName) -> AwsResult<()> {
        self.secrets_manager_for("cancelling a deletion", name)?.cancel_deletion(name).await
    }

    /// Copies the resource policy of `old` to `new`. Idempotent. Secrets Manager only.
    pub async fn copy_policy(
        &self,
        old: &SecretName,
        new: &SecretName,
        statements: PolicyStatements,
    ) -> AwsResult<()> {
        let secrets_manager = self.secrets_manager_for("copying a resource policy", new)?;
        secrets_manager.copy_policy(old, new, statements).await
    }

    /// Copies the version of `old` that `selector` selects to `new`. Idempotent. Secrets Manager
    /// only.
    pub async fn copy_version(
        &self,
        old: &SecretName,
        new: &SecretName,
        selector: &VersionSelector,
    ) -> AwsResult<()> {
        self.secrets_manager_for("copying a version", new)?.copy_version(old, new, selector).await
    }

    /// Returns the Secrets Manager client, or an error about `action` if `name` is a parameter.
    fn secrets_manager_for(
        &self,
        action: &'static str,
        name: &SecretName,
    ) -> AwsResult<&SecretsManager> {
        match name.backend() {
            SecretBackend::SecretsManager => Ok(&self.0.secrets_manager),
            SecretBackend::Ssm => {
                Err(AwsError::unusable(action, name, "only Secrets Manager supports this"))
            }
        }
    }
}
