//! Reads the catalog from AWS. The two stores and the search for readers run side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use super::{Catalog, CatalogSecret, CatalogUpdate, SecretUse};
use crate::aws::{AwsError, AwsErrorKind, SecretFilter};
use crate::context::Context;
use crate::domain::{
    Inventory, Problem, SecretBackend, SecretListing, SecretName, VALUE_CHANGED_TAG,
};
use crate::readers::SearchRequest;
use crate::store::JournalSummary;

/// How many secrets are looked up for each update.
const BATCH_SIZE: usize = 50;

/// Receives each part of the catalog as soon as it has been read.
type Emit<'a> = &'a (dyn Fn(CatalogUpdate) + Sync);

impl Context {
    /// Returns the whole catalog. Readers are searched for in this region and in `regions`.
    pub async fn catalog(&self, regions: &BTreeSet<String>) -> Result<Catalog, Problem> {
        let catalog = Mutex::new(Catalog::default());
        let apply = |update| catalog.lock().unwrap_or_else(PoisonError::into_inner).apply(update);
        self.load_catalog(regions, &apply).await?;
        Ok(catalog.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Reads the catalog, and passes each part of it to `emit`. A store that the operator may not
    /// list is a gap, and not an error.
    pub async fn load_catalog(
        &self,
        regions: &BTreeSet<String>,
        emit: Emit<'_>,
    ) -> Result<(), Problem> {
        let loader = Loader { context: self, journals: self.store.list().await?, emit };
        let search = async {
            let inventory = self.take_inventory(&SearchRequest::in_regions(regions)).await?;
            emit(CatalogUpdate::Uses(uses_by_secret(&inventory), inventory.coverage()));
            Ok::<_, Problem>(inventory)
        };
        let (parameters, secrets, inventory) = futures::join!(
            loader.load_store(SecretBackend::Ssm),
            loader.load_store(SecretBackend::SecretsManager),
            search,
        );
        let names = [parameters?, secrets?].concat();
        let inventory = inventory?;
        let found = inventory.find_readers(&names).secrets.into_iter();
        let unused: Vec<_> = found.filter(|it| it.readers.is_empty()).map(|it| it.name).collect();
        let found =
            self.with_hints(inventory, &unused).await?.find_readers(&unused).secrets.into_iter();
        let mentioned = found.filter(|found| !found.hints.is_empty());
        let mentions = mentioned.map(|found| (found.name, found.hints.into_iter().collect()));
        emit(CatalogUpdate::Mentions(mentions.collect()));
        Ok(())
    }
}

struct Loader<'a> {
    context: &'a Context,
    journals: Vec<JournalSummary>,
    emit: Emit<'a>,
}

impl Loader<'_> {
    /// Lists the secrets of one store with their ages, and returns their names.
    async fn load_store(&self, backend: SecretBackend) -> Result<Vec<SecretName>, AwsError> {
        let (store, listed) = match backend {
            SecretBackend::Ssm => ("Parameter Store", self.list_parameters().await),
            SecretBackend::SecretsManager => ("Secrets Manager", self.list_secrets().await),
        };
        let listed = match listed {
            Err(error) if error.kind == AwsErrorKind::Denied || error.is_unsupported() => {
                let reason = error.short_reason();
                (self.emit)(CatalogUpdate::Gap(format!("{store} could not be listed: {reason}.")));
                return Ok(Vec::new());
            }
            listed => listed?,
        };
        self.read_carried_ages(backend).await?;
        Ok(listed)
    }

    async fn list_parameters(&self) -> Result<Vec<SecretName>, AwsError> {
        let emit_page = |page: &[(SecretName, SecretListing)]| self.emit_listings(page.to_vec());
        let listed = self.context.aws.secrets.all_parameters(&emit_page).await?;
        Ok(listed.into_iter().map(|(name, _)| name).collect())
    }

    /// Lists the names in Secrets Manager, and then describes each secret.
    async fn list_secrets(&self) -> Result<Vec<SecretName>, AwsError> {
        let emit_names = |names: &[SecretName]| {
            let undescribed = names.iter().map(|name| CatalogSecret {
                name: name.clone(),
                metadata: None,
                value_changed_at: None,
                mentioned_by: Vec::new(),
            });
            (self.emit)(CatalogUpdate::Listed(undescribed.collect()));
        };
        let names = self.context.aws.secrets.all_secret_names(&emit_names).await?;
        for batch in names.chunks(BATCH_SIZE) {
            let lookup = self.context.look_up_secrets(batch.to_vec()).await?;
            let deleted = batch.iter().filter(|name| lookup.is_missing(name));
            (self.emit)(CatalogUpdate::Deleted(deleted.cloned().collect()));
            self.emit_listings(lookup.listed.into_iter().collect());
        }
        Ok(names)
    }

    fn emit_listings(&self, listings: Vec<(SecretName, SecretListing)>) {
        let secrets = listings.into_iter().map(|(name, SecretListing { metadata, version })| {
            let value_changed_at =
                self.context.value_time_in_journals(&name, version, &self.journals);
            CatalogSecret {
                name,
                metadata: Some(metadata),
                value_changed_at,
                mentioned_by: Vec::new(),
            }
        });
        (self.emit)(CatalogUpdate::Listed(secrets.collect()));
    }

    /// Corrects the ages of the secrets whose tags say that their values were copied.
    async fn read_carried_ages(&self, backend: SecretBackend) -> Result<(), AwsError> {
        let filter = SecretFilter::Tagged(backend, VALUE_CHANGED_TAG);
        let tagged = self.context.look_up_matching(filter).await?.listed.into_iter();
        let tagged: Vec<_> = tagged.map(|(name, listing)| (name, listing.version)).collect();
        for batch in tagged.chunks(BATCH_SIZE) {
            let times = self.context.value_times(batch.to_vec(), &self.journals).await?;
            (self.emit)(CatalogUpdate::ValueTimes(times));
        }
        Ok(())
    }
}

/// Returns the references to each secret, sorted by reader.
fn uses_by_secret(inventory: &Inventory) -> BTreeMap<SecretName, Vec<SecretUse>> {
    let mut uses: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (reader, mentions) in &inventory.workloads {
        for mention in &mentions.secrets {
            for name in mention.alias.iter().chain([&mention.name]) {
                uses.entry(name.clone()).or_default().insert(SecretUse {
                    reader: reader.clone(),
                    variable: mention.variable.clone(),
                    json_key: mention.json_key.clone(),
                });
            }
        }
    }
    uses.into_iter().map(|(name, uses)| (name, uses.into_iter().collect())).collect()
}
