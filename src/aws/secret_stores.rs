//! Both stores of secrets as one: each name says which it is in.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::secrets_manager::SecretsManager;
use super::ssm::Ssm;
use super::writers::SecretWriter;
use super::{AwsResult, DeletionMode, PolicyStatements, SecretFilter, Secrets};
use crate::domain::{
    Account, Metadata, SecretBackend, SecretListing, SecretName, SecretValue, StoredValue, Tags,
    VersionId, VersionSelector,
};

pub struct SecretStores {
    pub ssm: Ssm,
    pub manager: SecretsManager,
}

impl SecretStores {
    fn of(&self, vault: SecretBackend) -> &dyn Secrets {
        match vault {
            SecretBackend::Ssm => &self.ssm,
            SecretBackend::SecretsManager => &self.manager,
        }
    }

    fn writer(&self, vault: SecretBackend) -> &dyn SecretWriter {
        match vault {
            SecretBackend::Ssm => &self.ssm,
            SecretBackend::SecretsManager => &self.manager,
        }
    }

    /// A store that has none of `names` is left out, so it needs no permission.
    fn split(&self, names: &[SecretName]) -> Vec<(&dyn Secrets, Vec<SecretName>)> {
        let own = |vault| {
            (self.of(vault), Vec::from_iter(names.iter().filter(|it| it.vault() == vault).cloned()))
        };
        [SecretBackend::Ssm, SecretBackend::SecretsManager]
            .map(own)
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .collect()
    }
}

#[async_trait]
impl Secrets for SecretStores {
    async fn read(&self, names: &[SecretName]) -> AwsResult<BTreeMap<SecretName, StoredValue>> {
        let mut all = BTreeMap::new();
        for (store, names) in self.split(names) {
            all.extend(store.read(&names).await?);
        }
        Ok(all)
    }

    async fn read_pinned(
        &self,
        name: &SecretName,
        pin: &VersionSelector,
    ) -> AwsResult<Option<StoredValue>> {
        self.of(name.vault()).read_pinned(name, pin).await
    }

    async fn list(
        &self,
        which: SecretFilter<'_>,
    ) -> AwsResult<BTreeMap<SecretName, SecretListing>> {
        let mut all = BTreeMap::new();
        match which {
            SecretFilter::Named(names) | SecretFilter::Deleted(names) => {
                for (store, names) in self.split(names) {
                    let own = if matches!(which, SecretFilter::Named(_)) {
                        SecretFilter::Named(&names)
                    } else {
                        SecretFilter::Deleted(&names)
                    };
                    all.extend(store.list(own).await?);
                }
            }
            SecretFilter::Under(path) => all = self.of(SecretBackend::of(path)).list(which).await?,
            SecretFilter::Tagged(vault, _) => all = self.of(vault).list(which).await?,
        }
        Ok(all)
    }

    async fn shares(&self, name: &SecretName, here: &Account) -> AwsResult<Vec<String>> {
        self.of(name.vault()).shares(name, here).await
    }

    async fn all_tags(&self, name: &SecretName) -> AwsResult<Option<Tags>> {
        self.of(name.vault()).all_tags(name).await
    }

    async fn labels(&self, name: &SecretName, version: VersionId) -> AwsResult<Vec<String>> {
        self.of(name.vault()).labels(name, version).await
    }

    async fn has_policy(&self, name: &SecretName) -> AwsResult<bool> {
        self.of(name.vault()).has_policy(name).await
    }
}

#[async_trait]
impl SecretWriter for SecretStores {
    async fn create(
        &self,
        name: &SecretName,
        value: &SecretValue,
        like: &Metadata,
        token: &str,
    ) -> AwsResult<()> {
        self.writer(name.vault()).create(name, value, like, token).await
    }

    async fn overwrite(
        &self,
        name: &SecretName,
        value: &SecretValue,
        like: &Metadata,
        token: &str,
    ) -> AwsResult<()> {
        self.writer(name.vault()).overwrite(name, value, like, token).await
    }

    async fn set_tag(&self, name: &SecretName, key: &str, value: Option<&str>) -> AwsResult<()> {
        self.writer(name.vault()).set_tag(name, key, value).await
    }

    async fn delete(&self, names: &[SecretName], removal: DeletionMode) -> AwsResult<()> {
        for (_, names) in self.split(names) {
            self.writer(names[0].vault()).delete(&names, removal).await?;
        }
        Ok(())
    }

    async fn label(
        &self,
        name: &SecretName,
        version: VersionId,
        labels: &[String],
    ) -> AwsResult<()> {
        self.writer(name.vault()).label(name, version, labels).await
    }

    async fn recover(&self, name: &SecretName) -> AwsResult<()> {
        self.writer(name.vault()).recover(name).await
    }

    async fn copy_policy(
        &self,
        old: &SecretName,
        new: &SecretName,
        which: PolicyStatements,
    ) -> AwsResult<()> {
        self.writer(new.vault()).copy_policy(old, new, which).await
    }

    async fn copy_version(
        &self,
        old: &SecretName,
        new: &SecretName,
        pin: &VersionSelector,
    ) -> AwsResult<()> {
        self.writer(new.vault()).copy_version(old, new, pin).await
    }
}
