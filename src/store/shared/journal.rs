//! A journal in S3: the same lines as on disk, in numbered parts.
//!
//! An append writes the last part again, or starts the next once that is full. Which of the two
//! follows from the journal alone, so two writers always meet at one key, and one of them loses.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;

use super::lease::{Lease, taken_over};
use super::unreachable;
use crate::aws::{Bucket, ETag, ObjectSummary};
use crate::domain::Problem;
use crate::machine::{Header, Record};
use crate::store::{Journal, Replay, format};

/// It bounds what an append sends, and what a versioned bucket keeps of it.
const FULL: usize = 32 << 10;

fn key(folder: &str, part: usize) -> String {
    format!("{folder}{part:06}.jsonl")
}

/// The id in `ID/000000.jsonl`.
pub fn owner(key: &str) -> Option<&str> {
    let (id, name) = key.split_once('/')?;
    name.strip_suffix(".jsonl")?.parse::<usize>().ok().map(|_| id)
}

/// The last part, as it was read or written.
#[derive(Default)]
pub struct LastPart {
    part: usize,
    bytes: Vec<u8>,
    tag: Option<ETag>,
    records: u64,
}

/// Reads parts, and remembers them by their ETags, so that following a rotation costs little.
pub struct Parts {
    bucket: Arc<Bucket>,
    known: Mutex<HashMap<String, (Vec<u8>, ETag)>>,
}

impl Parts {
    pub fn new(bucket: Arc<Bucket>) -> Self {
        Self { bucket, known: Mutex::default() }
    }

    /// The outer error is S3's, and the inner one the journal's own.
    pub async fn read(
        &self,
        id: &str,
        folder: &str,
        listed: &[ObjectSummary],
    ) -> Result<Result<(Replay, LastPart), Problem>, Problem> {
        let (place, mut bytes, mut end) =
            (self.bucket.url(folder), Vec::new(), LastPart::default());
        let listed = Vec::from_iter(listed.iter().filter(|it| it.key.ends_with(".jsonl")));
        if let Err(problem) = format::check_size(listed.iter().map(|it| it.size).sum(), &place) {
            return Ok(Err(problem));
        }
        for (index, part) in listed.iter().enumerate() {
            let Some((more, tag)) = self
                .part(part, index + 1 == listed.len())
                .await?
                .filter(|_| part.key == key(folder, index))
            else {
                let problem = format::unreadable(&place, format!("part {index} is missing"));
                return Ok(Err(problem.next("Restore it from the bucket's versions.")));
            };
            bytes.extend(&more);
            end = LastPart { part: index, bytes: more, tag: Some(tag), records: 0 };
        }
        Ok(format::open(&bytes, Some(id), &place).map(|replay| {
            // S3 never tears a write, but someone may have put a torn file there.
            end.bytes.truncate(end.bytes.len().saturating_sub(bytes.len() - replay.good));
            end.bytes.extend(end.bytes.last().is_some_and(|byte| *byte != b'\n').then_some(b'\n'));
            end.records = replay.rotation.records();
            (replay, end)
        }))
    }

    /// A listing of several pages may show a part from before it was full, and then its successor.
    async fn part(
        &self,
        listed: &ObjectSummary,
        is_last: bool,
    ) -> Result<Option<(Vec<u8>, ETag)>, Problem> {
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let current =
            |(bytes, tag): &(Vec<u8>, ETag)| *tag == listed.tag && (is_last || bytes.len() >= FULL);
        if let Some(part) = known().get(&listed.key).cloned().filter(current) {
            return Ok(Some(part));
        }
        let part =
            self.bucket.get(&listed.key).await.map_err(unreachable)?.map(|it| (it.bytes, it.tag));
        known().extend(part.clone().map(|part| (listed.key.clone(), part)));
        Ok(part)
    }
}

pub struct SharedJournal {
    bucket: Arc<Bucket>,
    folder: String,
    lease: Lease,
    end: LastPart,
}

impl SharedJournal {
    pub fn new(bucket: Arc<Bucket>, folder: String, lease: Lease, end: LastPart) -> Self {
        Self { bucket, folder, lease, end }
    }

    pub async fn create(
        bucket: Arc<Bucket>,
        folder: String,
        lease: Lease,
        header: &Header,
        records: &[Record],
    ) -> Result<Self, Problem> {
        let mut journal = Self::new(bucket, folder, lease, LastPart::default());
        journal.add(&format::whole(header, records)?, records.len()).await?;
        Ok(journal)
    }

    async fn add(&mut self, lines: &str, records: usize) -> Result<(), Problem> {
        self.lease.check().await?;
        let (part, earlier, expected) = match &self.end {
            LastPart { part, bytes, .. } if bytes.len() >= FULL => (part + 1, &[][..], None),
            LastPart { part, bytes, tag, .. } => (*part, &bytes[..], tag.as_ref()),
        };
        let bytes = [earlier, lines.as_bytes()].concat();
        match self
            .bucket
            .swap(&key(&self.folder, part), expected, &bytes)
            .await
            .map_err(unreachable)?
        {
            None => Err(self.lease.confirm().await.err().unwrap_or_else(|| taken_over(None))),
            tag => {
                self.end =
                    LastPart { part, bytes, tag, records: self.end.records + records as u64 };
                Ok(())
            }
        }
    }
}

#[async_trait]
impl Journal for SharedJournal {
    async fn append(&mut self, records: &[Record]) -> Result<(), Problem> {
        self.add(&format::lines(records, self.end.records)?, records.len()).await
    }

    async fn confirm(&self) -> Result<(), Problem> {
        self.lease.confirm().await
    }
}
