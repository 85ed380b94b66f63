//! Searches for the readers of secrets. No AWS API lists them, so every workload is examined.
//!
//! Each kind of reader has a [`ReaderSource`] in `sources`. A [`Scan`] runs them in one region, and
//! `revisions` reads the task definitions that they find.

mod revisions;
mod scan;
mod source;
mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};

use self::scan::Scan;
pub use self::source::ReaderSource;
use self::source::Scope;
pub use self::sources::SOURCES;
use crate::aws::{AwsError, concurrently};
use crate::context::Context;
use crate::domain::{
    Coverage, Inventory, Mentions, Problem, ReaderSearch, RevisionArn, SearchArea, SecretAddress,
    SecretName, SecretReaders, ServiceRef,
};

/// Where to search for workloads. The default is the home region.
#[derive(Clone, Default)]
pub struct SearchRequest {
    /// The regions to search besides the home region.
    pub regions: BTreeSet<String>,
    /// The services that are looked up by name, because a listing may lag behind.
    pub known_services: Vec<ServiceRef>,
    /// Whether a write depends on the result. Such a search waits until it is certain that a
    /// missing task definition was not just registered.
    pub is_for_write: bool,
}

impl SearchRequest {
    /// Returns the request to search the home region and `regions`.
    pub fn in_regions(regions: &BTreeSet<String>) -> Self {
        Self { regions: regions.clone(), ..Self::default() }
    }
}

impl Context {
    /// Lists every workload, with the secrets that it references.
    pub async fn take_inventory(&self, request: &SearchRequest) -> Result<Inventory, Problem> {
        let _saver = self.reader_cache.save_on_drop();
        let inventory = self.scan(request, |source| source.scope() == Scope::Region).await?;
        self.reader_cache.remove_unused(self.clock.now());
        Ok(inventory)
    }

    /// Lists only the services and the running tasks, which change fastest and are quick to read.
    pub async fn scan_services(&self, request: &SearchRequest) -> Result<Inventory, Problem> {
        let areas = [SearchArea::Services, SearchArea::Tasks];
        self.scan(request, |source| areas.contains(&source.area())).await
    }

    /// Lists only what a rotation can update: the home region's services, rules and schedules.
    pub async fn scan_updatable_workloads(&self) -> Result<Inventory, Problem> {
        let _saver = self.reader_cache.save_on_drop();
        let areas = [SearchArea::Services, SearchArea::Rules, SearchArea::Schedules];
        self.scan(&SearchRequest::default(), |source| areas.contains(&source.area())).await
    }

    /// Runs the sources for which `is_selected` returns true, in every region of `request`.
    async fn scan(
        &self,
        request: &SearchRequest,
        is_selected: impl Fn(&dyn ReaderSource) -> bool,
    ) -> Result<Inventory, Problem> {
        // This item keeps the progress counts from restarting between the phases of the search.
        let _whole_search = self.progress.start_item();
        self.reader_cache.load(&self.aws).await?;
        let sources: Vec<_> = SOURCES.into_iter().filter(|source| is_selected(*source)).collect();
        let others = request.regions.iter().filter(|region| **region != self.account().region);
        let regions = [None].into_iter().chain(others.map(|region| Some(region.as_str())));
        let scans: Vec<_> = regions.map(|region| Scan::of_region(self, region, request)).collect();
        let inventories = try_join_all(scans.iter().map(|scan| scan.run(&sources))).await?;
        Ok(inventories.into_iter().fold(Inventory::default(), Inventory::merge))
    }

    /// Searches CloudTrail for the reads of `names` that were made at `since` or later.
    pub async fn scan_reads(
        &self,
        names: &[SecretName],
        since: Timestamp,
    ) -> Result<Inventory, Problem> {
        self.scan_secrets(Scope::History, names, since).await
    }

    async fn scan_secrets(
        &self,
        scope: Scope,
        names: &[SecretName],
        since: Timestamp,
    ) -> Result<Inventory, Problem> {
        let sources: Vec<_> = SOURCES.into_iter().filter(|it| it.scope() == scope).collect();
        Ok(Scan::of_secrets(self, names, since).run(&sources).await?)
    }

    /// Lists every workload, and every read of `names` within `read_window`. With a window of zero,
    /// CloudTrail is not searched.
    pub async fn take_inventory_with_reads(
        &self,
        request: &SearchRequest,
        names: &[SecretName],
        read_window: SignedDuration,
    ) -> Result<Inventory, Problem> {
        let reads = self.scan_recent_reads(names, read_window);
        let (workloads, reads) = futures::try_join!(self.take_inventory(request), reads)?;
        Ok(workloads.merge(reads))
    }

    /// Searches CloudTrail for the reads of `names` within `read_window`, unless that is zero.
    pub async fn scan_recent_reads(
        &self,
        names: &[SecretName],
        read_window: SignedDuration,
    ) -> Result<Inventory, Problem> {
        if read_window.is_zero() || names.is_empty() {
            return Ok(Inventory::default());
        }
        self.scan_reads(names, self.clock.now() - read_window).await
    }

    /// Returns `inventory` with what else a search for `names` needs: who they are shared with, and
    /// the hints at them that the cache did not keep.
    pub async fn complete_for(
        &self,
        inventory: Inventory,
        names: &[SecretName],
    ) -> Result<Inventory, Problem> {
        self.with_shares(self.with_hints(inventory, names).await?, names).await
    }

    /// Returns `inventory` with the accounts that `names` are shared with.
    pub async fn with_shares(
        &self,
        inventory: Inventory,
        names: &[SecretName],
    ) -> Result<Inventory, Problem> {
        Ok(inventory.merge(self.scan_secrets(Scope::Secret, names, self.clock.now()).await?))
    }

    /// Returns `inventory` with every hint at `names`. The revisions whose cached words may lack
    /// one are described again.
    pub async fn with_hints(
        &self,
        mut inventory: Inventory,
        names: &[SecretName],
    ) -> Result<Inventory, Problem> {
        let _saver = self.reader_cache.save_on_drop();
        let workloads = inventory.workloads.iter();
        let candidates = workloads.filter_map(|(it, words)| Some((it.revision.as_ref()?, words)));
        let lacking = self.reader_cache.lacking_hints(candidates, names);
        let lookups = lacking.into_iter().cloned().map(|revision| {
            self.progress.track(async move {
                let mentions = revisions::with_all_words(self, &revision).await?;
                Ok::<_, AwsError>(mentions.map(|mentions| (revision, mentions)))
            })
        });
        let described: BTreeMap<_, _> =
            concurrently(lookups).await?.into_iter().flatten().collect();
        for (reader, mentions) in &mut inventory.workloads {
            if let Some(complete) = reader.revision.as_ref().and_then(|arn| described.get(arn)) {
                *mentions = complete.clone();
            }
        }
        Ok(inventory)
    }

    /// Returns the readers of `names` in `inventory`, and looks up those that are found by the
    /// secret: shares, and the reads within `read_window`.
    pub async fn find_readers_in(
        &self,
        inventory: &Inventory,
        names: &[SecretName],
        read_window: SignedDuration,
    ) -> Result<ReaderSearch, Problem> {
        let reads = self.scan_recent_reads(names, read_window);
        let (inventory, reads) =
            futures::try_join!(self.complete_for(inventory.clone(), names), reads)?;
        Ok(inventory.merge(reads).find_readers(names))
    }

    /// Searches the home region and `regions` for the readers of secrets, which may be anywhere.
    pub async fn find_readers(
        &self,
        addresses: &BTreeSet<SecretAddress>,
        regions: &BTreeSet<String>,
        read_window: SignedDuration,
    ) -> Result<(BTreeMap<SecretAddress, SecretReaders>, Coverage), Problem> {
        let home = self.account();
        let at_home = addresses.iter().filter(|address| address.account == *home);
        let names: Vec<_> = at_home.map(|address| address.name.clone()).collect();
        let request = SearchRequest::in_regions(regions);
        let inventory = self.take_inventory_with_reads(&request, &names, read_window).await?;
        let inventory = self.complete_for(inventory, &names).await?;
        let search = inventory.find_readers(&names);

        let mut readers = BTreeMap::new();
        for address in addresses {
            let found = match search.for_secret(&address.name) {
                Some(found) if address.account == *home => found.clone(),
                Some(_) | None => inventory.find_external_readers(address, home),
            };
            readers.insert(address.clone(), found);
        }
        Ok((readers, search.coverage))
    }

    /// Returns the secret references of a revision, or `None` if ECS cannot describe it.
    pub async fn revision_mentions(
        &self,
        revision: &RevisionArn,
    ) -> Result<Option<Arc<Mentions>>, AwsError> {
        self.reader_cache.load(&self.aws).await?;
        let resolved = revisions::resolve_running(self, &self.aws, revision).await?;
        Ok(resolved.map(|(_, mentions)| mentions))
    }

    /// Runs one source on these `clusters` of the home region, only to see whether it works.
    pub async fn try_source(
        &self,
        source: &dyn ReaderSource,
        clusters: &[String],
    ) -> Result<(), AwsError> {
        let names = Vec::from_iter(SecretName::parse("/changeover/doctor").ok());
        let scan = Scan::of_secrets(self, &names, self.clock.now()).limited_to(clusters);
        let findings = source.scan(&scan).await?;
        findings.failure.map_or(Ok(()), Err)
    }
}
