//! Both stores of secrets as one: each name says which it is in.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::secrets_manager::SecretsManager;
use super::ssm::Ssm;
use super::writers::SecretWriter;
use super::{Removal, Reply, Secrets, Statements, Which};
use crate::domain::{
    Account, Listing, Metadata, Pin, SecretName, SecretValue, Stored, Tags, Vault, Version,
};

pub struct Vaults {
    pub ssm: Ssm,
    pub manager: SecretsManager,
}

impl Vaults {
    fn of(&self, vault: Vault) -> &dyn Secrets {
        match vault {
            Vault::Ssm => &self.ssm,
            Vault::SecretsManager => &self.manager,
        }
    }

    fn writer(&self, vault: Vault) -> &dyn SecretWriter {
        match vault {
            Vault::Ssm => &self.ssm,
            Vault::SecretsManager => &self.manager,
        }
    }

    /// A store that has none of `names` is left out, so it needs no permission.
    fn split(&self, names: &[SecretName]) -> Vec<(&dyn Secrets, Vec<SecretName>)> {
        let own = |vault| {
            (self.of(vault), Vec::from_iter(names.iter().filter(|it| it.vault() == vault).cloned()))
        };
        [Vault::Ssm, Vault::SecretsManager]
            .map(own)
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .collect()
    }
}

#[async_trait]
impl Secrets for Vaults {
    async fn read(&self, names: &[SecretName]) -> Reply<BTreeMap<SecretName, Stored>> {
        let mut all = BTreeMap::new();
        for (store, names) in self.split(names) {
            all.extend(store.read(&names).await?);
        }
        Ok(all)
    }

    async fn read_pinned(&self, name: &SecretName, pin: &Pin) -> Reply<Option<Stored>> {
        self.of(name.vault()).read_pinned(name, pin).await
    }

    async fn list(&self, which: Which<'_>) -> Reply<BTreeMap<SecretName, Listing>> {
        let mut all = BTreeMap::new();
        match which {
            Which::Named(names) | Which::Deleted(names) => {
                for (store, names) in self.split(names) {
                    let own = if matches!(which, Which::Named(_)) {
                        Which::Named(&names)
                    } else {
                        Which::Deleted(&names)
                    };
                    all.extend(store.list(own).await?);
                }
            }
            Which::Under(path) => all = self.of(Vault::of(path)).list(which).await?,
            Which::Tagged(vault, _) => all = self.of(vault).list(which).await?,
        }
        Ok(all)
    }

    async fn shares(&self, name: &SecretName, here: &Account) -> Reply<Vec<String>> {
        self.of(name.vault()).shares(name, here).await
    }

    async fn all_tags(&self, name: &SecretName) -> Reply<Option<Tags>> {
        self.of(name.vault()).all_tags(name).await
    }

    async fn labels(&self, name: &SecretName, version: Version) -> Reply<Vec<String>> {
        self.of(name.vault()).labels(name, version).await
    }

    async fn has_policy(&self, name: &SecretName) -> Reply<bool> {
        self.of(name.vault()).has_policy(name).await
    }
}

#[async_trait]
impl SecretWriter for Vaults {
    async fn create(
        &self,
        name: &SecretName,
        value: &SecretValue,
        like: &Metadata,
        token: &str,
    ) -> Reply<()> {
        self.writer(name.vault()).create(name, value, like, token).await
    }

    async fn overwrite(
        &self,
        name: &SecretName,
        value: &SecretValue,
        like: &Metadata,
        token: &str,
    ) -> Reply<()> {
        self.writer(name.vault()).overwrite(name, value, like, token).await
    }

    async fn set_tag(&self, name: &SecretName, key: &str, value: Option<&str>) -> Reply<()> {
        self.writer(name.vault()).set_tag(name, key, value).await
    }

    async fn delete(&self, names: &[SecretName], removal: Removal) -> Reply<()> {
        for (_, names) in self.split(names) {
            self.writer(names[0].vault()).delete(&names, removal).await?;
        }
        Ok(())
    }

    async fn label(&self, name: &SecretName, version: Version, labels: &[String]) -> Reply<()> {
        self.writer(name.vault()).label(name, version, labels).await
    }

    async fn recover(&self, name: &SecretName) -> Reply<()> {
        self.writer(name.vault()).recover(name).await
    }

    async fn copy_policy(
        &self,
        old: &SecretName,
        new: &SecretName,
        which: Statements,
    ) -> Reply<()> {
        self.writer(new.vault()).copy_policy(old, new, which).await
    }

    async fn copy_version(&self, old: &SecretName, new: &SecretName, pin: &Pin) -> Reply<()> {
        self.writer(new.vault()).copy_version(old, new, pin).await
    }
}
