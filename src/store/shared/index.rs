//! Copies of the finished journals in one file, so that a listing need not download each of them.
//!
//! The index is kept in S3, for every machine, and in the local cache. A copy is used only while S3
//! lists the same ETag for the original, so a missing or outdated index only costs time.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::journal::JournalReader;
use crate::aws::{Bucket, ETag, ObjectSummary};
use crate::store::Cache;

/// How many parts may be downloaded one by one before the index is worth reading or rewriting.
const MAX_SINGLE_DOWNLOADS: usize = 5;
/// The most text that the index holds. That is about 3,000 rotations of a few secrets.
const MAX_BYTES: u64 = 24 << 20;

/// The ETag and the text of each part, by its key.
pub type Copies = BTreeMap<String, (ETag, String)>;

/// The index of one state store.
pub struct Index {
    bucket: Arc<Bucket>,
    /// It is among the journals, so that their listing shows it too.
    key: String,
    cache: Cache,
    has_read_cache: AtomicBool,
    has_read_object: AtomicBool,
    /// What to write to S3, if the last listing showed that the index there is outdated.
    update: Mutex<Option<Update>>,
}

struct Update {
    parts: Vec<ObjectSummary>,
    replaces: Option<ETag>,
}

impl Index {
    /// Creates the index of the journals under `journals_prefix`.
    pub fn new(bucket: Arc<Bucket>, journals_prefix: &str, cache: Cache) -> Self {
        let (has_read_cache, has_read_object, update) = Default::default();
        let key = format!("{journals_prefix}index.json");
        Self { bucket, key, cache, has_read_cache, has_read_object, update }
    }

    /// Gives `reader` the copies that spare it downloads of the objects in `listing`. Returns how
    /// many it lacked before the index in S3 was read.
    pub async fn load(&self, reader: &JournalReader, listing: &[ObjectSummary]) -> usize {
        if !self.has_read_cache.swap(true, Ordering::Relaxed) {
            reader.add_copies(self.cache.load(&self.bucket.url(&self.key)).unwrap_or_default());
        }
        let lacking = listing.iter().filter(|it| it.key != self.key && !reader.has(it)).count();
        if lacking > MAX_SINGLE_DOWNLOADS
            && listing.iter().any(|object| object.key == self.key)
            && !self.has_read_object.swap(true, Ordering::Relaxed)
            && let Ok(Some(object)) = self.bucket.get(&self.key).await
        {
            reader.add_copies(serde_json::from_slice(&object.bytes).unwrap_or_default());
        }
        lacking
    }

    /// Takes note of the parts of the `finished` journals in `listing`, and updates the local cache
    /// if the reader was `lacking` many parts.
    pub fn update(
        &self,
        reader: &JournalReader,
        listing: &[ObjectSummary],
        mut finished: Vec<ObjectSummary>,
        lacking: usize,
    ) {
        let mut size = 0;
        finished.retain(|part| {
            size += part.size;
            size <= MAX_BYTES
        });
        if lacking > MAX_SINGLE_DOWNLOADS {
            self.cache.save(&self.bucket.url(&self.key), &reader.copies(&finished));
        }
        let stored = listing.iter().find(|object| object.key == self.key);
        let newer = finished.iter().filter(|part| stored.is_none_or(|it| part.age <= it.age));
        // An index that is much smaller than what it should hold lacks older journals.
        let is_too_small = stored.is_some_and(|index| index.size < size.min(MAX_BYTES) / 2);
        let is_outdated = newer.count() > MAX_SINGLE_DOWNLOADS || is_too_small;
        let replaces = stored.map(|index| index.etag.clone());
        *self.update.lock().unwrap_or_else(PoisonError::into_inner) =
            is_outdated.then_some(Update { parts: finished, replaces });
    }

    /// Rewrites the index in S3 if it is outdated. A failure is ignored.
    pub async fn save(&self, reader: &JournalReader) {
        let update = self.update.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(Update { parts, replaces }) = update
            && let Ok(bytes) = serde_json::to_vec(&reader.copies(&parts))
        {
            self.bucket.compare_and_swap(&self.key, replaces.as_ref(), &bytes).await.ok();
        }
    }
}
