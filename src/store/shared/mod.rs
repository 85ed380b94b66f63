//! The state store in S3, which a team can share.

mod index;
mod journal;
mod lease;
mod location;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
pub use location::S3Location;
use tokio::time::timeout;

use self::index::Index;
use self::journal::{JournalReader, LastPart, SharedJournal};
use self::lease::{Acquisition, Lease, Leases};
use super::error::StoreError;
use super::{Cache, Journal, JournalSummary, Replay, Store, format, newest_first};
use crate::aws::{Bucket, Clock, ObjectSummary, concurrently};
use crate::domain::{Account, Operator, Problem, Workload};
use crate::machine::{Header, Record, Rotation};

/// How long an exiting process waits for its leases to be released.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);
/// How long it then waits for the index to be written.
const INDEX_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_LOCK_LIMIT: Duration = Duration::from_mins(10);

/// A state store in S3. Its locks are leases, which expire unless they are renewed.
pub struct SharedStore {
    bucket: Arc<Bucket>,
    prefix: String,
    leases: Leases,
    journal_reader: JournalReader,
    index: Index,
    /// Whether this process has locked a rotation. One that only reads never writes the index.
    has_written: AtomicBool,
}

impl SharedStore {
    /// Creates a store that keeps its objects under `prefix`, which is empty or ends with `/`.
    pub fn new(bucket: Bucket, prefix: String, clock: Clock, cache: Cache) -> Self {
        let bucket = Arc::new(bucket);
        let leases = Leases::new(bucket.clone(), clock);
        let journal_reader = JournalReader::new(bucket.clone());
        let index = Index::new(bucket.clone(), &format!("{prefix}journals/"), cache);
        Self { bucket, prefix, leases, journal_reader, index, has_written: false.into() }
    }

    /// Returns the key prefix of the parts of one journal.
    fn journal_prefix(&self, id: &str) -> String {
        format!("{}journals/{id}/", self.prefix)
    }

    fn rotation_lease_key(&self, id: &str) -> String {
        format!("{}leases/rotations/{id}", self.prefix)
    }

    fn service_lease_key(&self, account: &Account, service: &Workload) -> String {
        let (folder, name) = match service {
            Workload::Service(service) => ("services", service.to_string()),
            Workload::Trigger(_) => ("triggers", service.full_name()),
        };
        format!("{}leases/{folder}/{}/{}/{name}", self.prefix, account.id, account.region)
    }

    async fn lock_rotation(&self, id: &str, operator: &Operator) -> Result<Lease, StoreError> {
        let lease = match self.leases.acquire(self.rotation_lease_key(id), operator).await? {
            Acquisition::Acquired(lease) => lease,
            Acquisition::Unavailable { holder, expires_in } => {
                return Err(StoreError::Locked {
                    id: id.into(),
                    holder: Some(holder),
                    expires_in: Some(expires_in),
                });
            }
        };
        if !lease.is_exclusive().await? {
            let url = self.bucket.url(&self.prefix);
            return Err(StoreError::ConditionalWritesIgnored { url });
        }
        self.has_written.store(true, Ordering::Relaxed);
        Ok(lease)
    }

    /// Reads one journal from its own objects, and never from the index.
    async fn read_journal(&self, id: &str) -> Result<(Replay, LastPart), StoreError> {
        let prefix = self.journal_prefix(id);
        self.journal_reader.discard_copies(&prefix);
        let objects = self.bucket.list(&prefix).await?;
        self.journal_reader.read(id, &prefix, &objects).await
    }

    async fn list_journals(&self) -> Result<Vec<JournalSummary>, StoreError> {
        let journals_prefix = format!("{}journals/", self.prefix);
        let leases_prefix = self.rotation_lease_key("");
        let (parts, leases) = futures::try_join!(
            self.bucket.list(&journals_prefix),
            self.bucket.list(&leases_prefix),
        )?;
        let lacking = self.index.load(&self.journal_reader, &parts).await;
        let mut parts_by_id: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for part in &parts {
            if let Some(id) = part.key.strip_prefix(&journals_prefix).and_then(journal::rotation_id)
            {
                parts_by_id.entry(id).or_default().push(part.clone());
            }
        }
        let summaries = parts_by_id.iter().map(|(id, parts)| self.summarize(id, parts, &leases));
        let summaries = newest_first(concurrently(summaries).await?);

        let finished = summaries.iter().filter(|summary| !summary.is_unfinished());
        let finished = finished.filter_map(|summary| parts_by_id.remove(summary.id.as_str()));
        self.index.update(&self.journal_reader, &parts, finished.flatten().collect(), lacking);
        Ok(summaries)
    }

    /// Reads one journal for the listing. An unreadable journal is listed with its problem, but a
    /// failure of S3 fails the whole listing.
    async fn summarize(
        &self,
        id: &str,
        parts: &[ObjectSummary],
        leases: &[ObjectSummary],
    ) -> Result<JournalSummary, StoreError> {
        let prefix = self.journal_prefix(id);
        let mut read = self.journal_reader.read(id, &prefix, parts).await;
        if read.is_err() && self.journal_reader.discard_copies(&prefix) {
            read = self.journal_reader.read(id, &prefix, parts).await;
        }
        let rotation = match read {
            Ok((replay, _)) => Ok(replay.rotation),
            Err(StoreError::Unreadable(error)) => Err(error.into()),
            Err(error) => return Err(error),
        };
        let lease_key = self.rotation_lease_key(id);
        let lock_holder = match leases.iter().find(|lease| lease.key == lease_key) {
            Some(lease) => self.leases.holder_of(lease).await?,
            None => None,
        };
        Ok(JournalSummary { id: id.into(), rotation, lock_holder })
    }
}

#[async_trait]
impl Store for SharedStore {
    async fn create(
        &self,
        header: &Header,
        records: &[Record],
        operator: &Operator,
    ) -> Result<Box<dyn Journal>, Problem> {
        let lease = self.lock_rotation(&header.id, operator).await?;
        let prefix = self.journal_prefix(&header.id);
        let mut journal =
            SharedJournal::new(self.bucket.clone(), prefix, lease, LastPart::default());
        journal.append_lines(&format::encode_journal(header, records)?, records.len()).await?;
        Ok(Box::new(journal))
    }

    async fn open(
        &self,
        id: &str,
        operator: &Operator,
    ) -> Result<(Box<dyn Journal>, Rotation), Problem> {
        let lease = self.lock_rotation(id, operator).await?;
        let (mut replay, mut last_part) = self.read_journal(id).await?;
        if self.journal_reader.upgrade(&self.journal_prefix(id)).await? {
            (replay, last_part) = self.read_journal(id).await?;
        }
        let journal =
            SharedJournal::new(self.bucket.clone(), self.journal_prefix(id), lease, last_part);
        Ok((Box::new(journal), replay.rotation))
    }

    async fn read(&self, id: &str) -> Result<Replay, Problem> {
        let (replay, _) = self.read_journal(id).await?;
        Ok(replay)
    }

    async fn lock_holder(&self, id: &str) -> Result<Option<Operator>, Problem> {
        Ok(self.leases.holder(&self.rotation_lease_key(id)).await?)
    }

    async fn list(&self) -> Result<Vec<JournalSummary>, Problem> {
        Ok(self.list_journals().await?)
    }

    async fn lock_services(
        &self,
        account: &Account,
        services: &[Workload],
        operator: &Operator,
    ) -> Result<Box<dyn Send>, Problem> {
        // Every process locks in sorted order. Of two that need the same services, one therefore
        // gets them all.
        let mut services = services.to_vec();
        services.sort();
        services.dedup_by_key(|workload| (workload.is_service(), workload.full_name()));
        let mut leases = Vec::new();
        for service in services {
            let key = self.service_lease_key(account, &service);
            match self.leases.acquire(key, operator).await? {
                Acquisition::Acquired(lease) => leases.push(lease),
                Acquisition::Unavailable { holder, expires_in } => {
                    return Err(StoreError::ServiceLocked { service, holder, expires_in }.into());
                }
            }
        }
        Ok(Box::new(leases))
    }

    fn idle_lock_limit(&self) -> Option<Duration> {
        Some(IDLE_LOCK_LIMIT)
    }

    async fn close(&self) {
        timeout(RELEASE_TIMEOUT, self.leases.all_released()).await.ok();
        if self.has_written.load(Ordering::Relaxed) {
            timeout(INDEX_TIMEOUT, self.index.save(&self.journal_reader)).await.ok();
        }
    }
}
