//! A journal in S3. It has the same lines as a local journal, split into numbered parts.
//!
//! An append rewrites the last part, or starts the next part once the last is full. That choice
//! depends only on the journal's content. Two concurrent writers therefore always write to the same
//! key, and the conditional write of one of them fails.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::index::Copies;
use super::lease::Lease;
use crate::aws::{Bucket, ETag, ObjectSummary};
use crate::domain::Problem;
use crate::machine::Record;
use crate::store::error::{StoreError, UnreadableJournal, UnreadableReason};
use crate::store::{Journal, Replay, format, trace_appended};

/// The size at which a part is full. It limits how much an append sends, and how much a versioned
/// bucket keeps for each append.
const FULL_PART_BYTES: usize = 32 << 10;

fn part_key(journal_prefix: &str, index: usize) -> String {
    format!("{journal_prefix}{index:06}.jsonl")
}

/// Returns the `ID` of a key of the form `ID/000000.jsonl`, and `None` for any other key.
pub fn rotation_id(key: &str) -> Option<&str> {
    let (id, file_name) = key.split_once('/')?;
    file_name.strip_suffix(".jsonl")?.parse::<usize>().ok()?;
    Some(id)
}

/// The last part of a journal, as it was last read or written. The default is an empty journal.
#[derive(Default)]
pub struct LastPart {
    index: usize,
    bytes: Vec<u8>,
    /// `None` if the part does not exist yet.
    etag: Option<ETag>,
    /// The number of records in the whole journal.
    record_count: u64,
}

/// The downloaded content of one part.
#[derive(Clone)]
struct Part {
    bytes: Vec<u8>,
    etag: ETag,
    /// Whether it came from the index, and not from the journal itself.
    is_copy: bool,
}

/// Reads journals. It caches each part by its ETag, so that following a rotation is cheap.
pub struct JournalReader {
    bucket: Arc<Bucket>,
    parts_by_key: Mutex<HashMap<String, Part>>,
}

impl JournalReader {
    /// Creates a reader with an empty cache.
    pub fn new(bucket: Arc<Bucket>) -> Self {
        Self { bucket, parts_by_key: Mutex::default() }
    }

    /// Downloads and replays the journal `id`. `objects` is the listing of `journal_prefix`.
    pub async fn read(
        &self,
        id: &str,
        journal_prefix: &str,
        objects: &[ObjectSummary],
    ) -> Result<(Replay, LastPart), StoreError> {
        let location = self.bucket.url(journal_prefix);
        let unreadable = |reason| UnreadableJournal::new(&location, Some(id), reason);
        let listed_parts: Vec<_> =
            objects.iter().filter(|object| object.key.ends_with(".jsonl")).collect();
        format::check_size(listed_parts.iter().map(|part| part.size).sum()).map_err(unreadable)?;

        let mut bytes = Vec::new();
        let mut last = LastPart::default();
        for (index, listed) in listed_parts.iter().enumerate() {
            let is_last = index + 1 == listed_parts.len();
            // A listing of several pages may show a part as it was before it became full, together
            // with the next part. A cached part that is not the last must therefore be full.
            let cached =
                self.cached(listed).filter(|part| is_last || part.bytes.len() >= FULL_PART_BYTES);
            let part = match cached {
                Some(part) => Some(part),
                None => self.download(&listed.key).await?,
            };
            let has_expected_key = listed.key == part_key(journal_prefix, index);
            let part = match part {
                Some(part) if has_expected_key => part,
                _ => return Err(unreadable(UnreadableReason::MissingPart(index)).into()),
            };
            bytes.extend(&part.bytes);
            last = LastPart { index, bytes: part.bytes, etag: Some(part.etag), record_count: 0 };
        }

        let replay = format::decode_journal(&bytes, Some(id), &location)?;
        // S3 never stores part of a write, but someone may have uploaded a truncated file.
        let invalid_length = bytes.len() - replay.valid_length;
        last.bytes.truncate(last.bytes.len().saturating_sub(invalid_length));
        if last.bytes.last().is_some_and(|byte| *byte != b'\n') {
            last.bytes.push(b'\n');
        }
        last.record_count = replay.rotation.record_count();
        Ok((replay, last))
    }

    /// Marks the journal under `journal_prefix`, which has just been read, as being in the current
    /// format. Returns whether that changed it.
    pub async fn upgrade(&self, journal_prefix: &str) -> Result<bool, StoreError> {
        let key = part_key(journal_prefix, 0);
        let Some(mut part) = self.cache().get(&key).cloned() else { return Ok(false) };
        let Some((offset, byte)) = format::upgrade(&part.bytes) else { return Ok(false) };
        part.bytes[offset] = byte;
        match self.bucket.compare_and_swap(&key, Some(&part.etag), &part.bytes).await? {
            Some(_) => Ok(true),
            None => Err(StoreError::LeaseLost { new_holder: None }),
        }
    }

    /// Returns whether the listed part can be read without a download.
    pub fn has(&self, listed: &ObjectSummary) -> bool {
        self.cache().get(&listed.key).is_some_and(|part| part.etag == listed.etag)
    }

    /// Adds copies of parts. They replace other copies, but nothing that was downloaded.
    pub fn add_copies(&self, copies: Copies) {
        let mut cache = self.cache();
        for (key, (etag, text)) in copies {
            if cache.get(&key).is_none_or(|part| part.is_copy) {
                cache.insert(key, Part { bytes: text.into(), etag, is_copy: true });
            }
        }
    }

    /// Forgets the copies of the parts under `journal_prefix`, and returns whether there were any.
    pub fn discard_copies(&self, journal_prefix: &str) -> bool {
        let is_copy =
            |key: &String, part: &mut Part| part.is_copy && key.starts_with(journal_prefix);
        self.cache().extract_if(is_copy).count() > 0
    }

    /// Returns copies of those of `parts` that have been read.
    pub fn copies(&self, parts: &[ObjectSummary]) -> Copies {
        let copy = |listed: &ObjectSummary| {
            let Part { bytes, etag, .. } = self.cached(listed)?;
            Some((listed.key.clone(), (etag, String::from_utf8(bytes).ok()?)))
        };
        parts.iter().filter_map(copy).collect()
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<String, Part>> {
        self.parts_by_key.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the cached part, if it has the ETag that the listing shows.
    fn cached(&self, listed: &ObjectSummary) -> Option<Part> {
        self.cache().get(&listed.key).filter(|part| part.etag == listed.etag).cloned()
    }

    async fn download(&self, key: &str) -> Result<Option<Part>, StoreError> {
        let Some(object) = self.bucket.get(key).await? else { return Ok(None) };
        let part = Part { bytes: object.bytes, etag: object.etag, is_copy: false };
        self.cache().insert(key.to_owned(), part.clone());
        Ok(Some(part))
    }
}

/// A journal in S3, open for appending.
pub struct SharedJournal {
    bucket: Arc<Bucket>,
    prefix: String,
    lease: Lease,
    last: LastPart,
}

impl SharedJournal {
    /// Opens the journal whose parts are under `prefix`, to append after `last`.
    pub fn new(bucket: Arc<Bucket>, prefix: String, lease: Lease, last: LastPart) -> Self {
        Self { bucket, prefix, lease, last }
    }

    /// Appends encoded `lines`, which contain `added_records` records.
    pub async fn append_lines(
        &mut self,
        lines: &str,
        added_records: usize,
    ) -> Result<(), StoreError> {
        self.lease.confirm_unless_recent().await?;
        let (index, mut bytes, expected) = if self.last.bytes.len() >= FULL_PART_BYTES {
            (self.last.index + 1, Vec::new(), None)
        } else {
            (self.last.index, self.last.bytes.clone(), self.last.etag.as_ref())
        };
        bytes.extend_from_slice(lines.as_bytes());
        let key = part_key(&self.prefix, index);
        let Some(etag) = self.bucket.compare_and_swap(&key, expected, &bytes).await? else {
            // Someone else wrote to the journal. If they also took the lease, its error says who.
            self.lease.confirm().await?;
            return Err(StoreError::LeaseLost { new_holder: None });
        };
        let record_count = self.last.record_count + added_records as u64;
        self.last = LastPart { index, bytes, etag: Some(etag), record_count };
        Ok(())
    }
}

#[async_trait]
impl Journal for SharedJournal {
    async fn append(&mut self, records: &[Record]) -> Result<(), Problem> {
        let lines = format::encode_records(records, self.last.record_count)?;
        self.append_lines(&lines, records.len()).await?;
        trace_appended(records);
        Ok(())
    }

    async fn confirm_lock(&self) -> Result<(), Problem> {
        Ok(self.lease.confirm().await?)
    }
}
