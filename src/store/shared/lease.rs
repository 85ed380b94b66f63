//! Leases: locks in S3 that expire unless they are renewed, since S3 cannot tell that a process
//! has died.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::aws::{Bucket, Clock, ETag, ObjectSummary, Stopwatch};
use crate::domain::Operator;
use crate::store::WRITE_LIMIT;
use crate::store::error::StoreError;

/// How long a lease lasts after its last renewal.
pub const LEASE_DURATION: Duration = Duration::from_secs(60);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(10);
/// A write may start only if the last successful renewal was sent less than this long ago.
const MAX_RENEWAL_AGE: Duration = Duration::from_secs(20);
/// How long to wait for a lease. It is enough for a holder that is just releasing it.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
const ACQUIRE_RETRY_INTERVAL: Duration = Duration::from_millis(250);
const RELEASE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

// Even the slowest write must end at least 10 seconds before the lease can expire.
const _: () =
    assert!(MAX_RENEWAL_AGE.as_secs() + WRITE_LIMIT.as_secs() + 10 <= LEASE_DURATION.as_secs());

/// The content of a lease's object in S3.
#[derive(Clone, Serialize, Deserialize)]
struct LeaseRecord {
    /// The operator who has the lease, or `None` once it is released.
    holder: Option<Operator>,
    /// Identifies one acquisition, so that its holder can recognize its own writes.
    token: String,
    /// Makes each write differ from the previous one. An ETag is a hash of the content, so it would
    /// not change otherwise.
    #[serde(rename = "turn")]
    write_count: u64,
}

impl LeaseRecord {
    /// Counts one more write, and returns the bytes to send.
    fn next_write(&mut self) -> Vec<u8> {
        self.write_count += 1;
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// Returns the holder of the lease stored in `bytes`, or `None` if it is released or has expired.
/// A lease that cannot be parsed is respected until it expires.
fn current_holder(bytes: &[u8], age: Duration) -> Option<Operator> {
    if age > LEASE_DURATION {
        return None;
    }
    match serde_json::from_slice::<LeaseRecord>(bytes) {
        Ok(record) => record.holder,
        Err(_) => Some(unknown_holder()),
    }
}

fn unknown_holder() -> Operator {
    Operator::unknown("elsewhere")
}

/// The result of trying to acquire a lease.
pub enum Acquisition {
    /// This process now has the lease.
    Acquired(Lease),
    /// Someone else has the lease. Unless they renew it, it ends after `expires_in`.
    Unavailable { holder: Box<Operator>, expires_in: Duration },
}

/// Acquires and reads the leases in one bucket.
pub struct Leases {
    bucket: Arc<Bucket>,
    clock: Clock,
    /// Each lease keeps a receiver of this channel until it is released. Nothing is ever sent.
    unreleased: watch::Sender<()>,
    /// The ETag that each lease had when it was last seen to be free, by its key.
    free: Mutex<BTreeMap<String, ETag>>,
}

impl Leases {
    /// Creates a client for the leases in `bucket`.
    pub fn new(bucket: Arc<Bucket>, clock: Clock) -> Self {
        Self { bucket, clock, unreleased: watch::Sender::new(()), free: Mutex::default() }
    }

    /// Returns who has the lease at `key`, if anyone.
    pub async fn holder(&self, key: &str) -> Result<Option<Operator>, StoreError> {
        let object = self.bucket.get(key).await?;
        Ok(object.and_then(|object| current_holder(&object.bytes, object.age)))
    }

    /// Does the same for a lease in a listing. One that was free is read only if it has changed.
    pub async fn holder_of(&self, listed: &ObjectSummary) -> Result<Option<Operator>, StoreError> {
        let mut free = self.free.lock().await;
        if listed.age > LEASE_DURATION || free.get(&listed.key) == Some(&listed.etag) {
            return Ok(None);
        }
        let Some(object) = self.bucket.get(&listed.key).await? else { return Ok(None) };
        let holder = current_holder(&object.bytes, object.age);
        if holder.is_none() {
            free.insert(listed.key.clone(), object.etag);
        }
        Ok(holder)
    }

    /// Acquires the lease at `key` if it is new, released or expired. Retries for a few seconds.
    pub async fn acquire(
        &self,
        key: String,
        operator: &Operator,
    ) -> Result<Acquisition, StoreError> {
        let token = self.new_token(operator);
        let mut record = LeaseRecord { holder: Some(operator.clone()), token, write_count: 0 };
        let deadline = Instant::now() + ACQUIRE_TIMEOUT;
        loop {
            // This is decided before the read, because a slow reply may show a holder who has
            // released the lease since.
            let is_last_attempt = Instant::now() >= deadline;
            let existing = self.bucket.get(&key).await?;
            let holder_and_expiry = existing.as_ref().and_then(|object| {
                let holder = current_holder(&object.bytes, object.age)?;
                Some((holder, LEASE_DURATION - object.age))
            });
            if holder_and_expiry.is_none() {
                let since_renewal = self.clock.stopwatch();
                let expected = existing.as_ref().map(|object| &object.etag);
                let bytes = record.next_write();
                if let Some(etag) = self.bucket.compare_and_swap(&key, expected, &bytes).await? {
                    tracing::debug!(key, "lease acquired");
                    return Ok(Acquisition::Acquired(self.start_renewing(LeaseState {
                        bucket: self.bucket.clone(),
                        clock: self.clock.clone(),
                        key,
                        record,
                        etag,
                        since_renewal,
                        ownership: Ownership::Ours,
                    })));
                }
            }
            if is_last_attempt {
                tracing::debug!(key, "lease not acquired: another process has it");
                let (holder, expires_in) =
                    holder_and_expiry.unwrap_or((unknown_holder(), LEASE_DURATION));
                return Ok(Acquisition::Unavailable { holder: Box::new(holder), expires_in });
            }
            sleep(ACQUIRE_RETRY_INTERVAL).await;
        }
    }

    /// Waits until every lease that was acquired here has been dropped and released.
    pub async fn all_released(&self) {
        self.unreleased.closed().await;
    }

    /// Returns a token that is unique to one acquisition.
    fn new_token(&self, operator: &Operator) -> String {
        static COUNTER: AtomicU64 = AtomicU64::new(0);
        let number = COUNTER.fetch_add(1, Ordering::Relaxed);
        format!("{operator} {} {} {number}", operator.pid, self.clock.now())
    }

    /// Starts the task that renews the lease until it is dropped, and then releases it.
    fn start_renewing(&self, state: LeaseState) -> Lease {
        let unreleased = self.unreleased.subscribe();
        let (drop_signal, mut dropped) = oneshot::channel();
        let state = Arc::new(Mutex::new(state));
        let task_state = state.clone();
        tokio::spawn(async move {
            while timeout(RENEWAL_INTERVAL, &mut dropped).await.is_err() {
                // A failure is ignored here. The next user of the lease renews it and gets the
                // error itself.
                task_state.lock().await.renew().await.ok();
            }
            let mut state = task_state.lock().await;
            let mut result = state.release().await;
            drop(unreleased);
            // The operator may sign in again, and should not then have to wait for their own lease.
            while matches!(&result, Err(StoreError::S3(error)) if error.is_not_signed_in())
                && state.since_renewal.elapsed() < LEASE_DURATION
            {
                sleep(RELEASE_RETRY_INTERVAL).await;
                result = state.release().await;
            }
        });
        Lease { state, _drop_signal: drop_signal }
    }
}

/// A lease that this process acquired. It is renewed in the background, and released when dropped.
pub struct Lease {
    state: Arc<Mutex<LeaseState>>,
    /// Dropping this tells the background task to release the lease.
    _drop_signal: oneshot::Sender<()>,
}

impl Lease {
    /// Renews the lease now. After a success, nobody else can acquire it for at least
    /// [`WRITE_LIMIT`].
    pub async fn confirm(&self) -> Result<(), StoreError> {
        let mut state = self.state.lock().await;
        state.renew().await?;
        if !state.is_recently_renewed() {
            return Err(StoreError::RenewalTooSlow);
        }
        Ok(())
    }

    /// Does the same as [`Lease::confirm`], but skips the call to S3 if the last renewal is recent.
    pub async fn confirm_unless_recent(&self) -> Result<(), StoreError> {
        let is_recent = self.state.lock().await.is_recently_renewed();
        if is_recent { Ok(()) } else { self.confirm().await }
    }

    /// Returns whether the server enforces conditional writes, by sending two that must fail.
    ///
    /// Some S3-compatible servers ignore the conditions, and would give everyone the lease.
    pub async fn is_exclusive(&self) -> Result<bool, StoreError> {
        let LeaseState { bucket, key, record, .. } = &mut *self.state.lock().await;
        if bucket.compare_and_swap(key, None, &record.next_write()).await?.is_some() {
            return Ok(false);
        }
        let wrong_etag = ETag::nonexistent();
        Ok(bucket.compare_and_swap(key, Some(&wrong_etag), &record.next_write()).await?.is_none())
    }
}

/// The state that a [`Lease`] shares with its background task.
struct LeaseState {
    bucket: Arc<Bucket>,
    clock: Clock,
    key: String,
    record: LeaseRecord,
    /// The ETag of the last write that is known to have been applied.
    etag: ETag,
    /// Started when the last successful renewal was sent.
    since_renewal: Stopwatch,
    ownership: Ownership,
}

/// Whether this process still has a lease. A lost lease is never regained.
enum Ownership {
    Ours,
    Lost { new_holder: Option<Box<Operator>> },
}

impl LeaseState {
    fn is_recently_renewed(&self) -> bool {
        matches!(self.ownership, Ownership::Ours) && self.since_renewal.elapsed() < MAX_RENEWAL_AGE
    }

    /// Writes the record again, unless someone else has acquired the lease.
    async fn renew(&mut self) -> Result<(), StoreError> {
        loop {
            if let Ownership::Lost { new_holder } = &self.ownership {
                return Err(StoreError::LeaseLost { new_holder: new_holder.clone() });
            }
            let since_sent = self.clock.stopwatch();
            let bytes = self.record.next_write();
            let written = self.bucket.compare_and_swap(&self.key, Some(&self.etag), &bytes).await?;
            if let Some(etag) = written {
                self.etag = etag;
                self.since_renewal = since_sent;
                return Ok(());
            }
            let stored = self.bucket.get(&self.key).await?.and_then(|object| {
                let record: LeaseRecord = serde_json::from_slice(&object.bytes).ok()?;
                Some((record, object.etag))
            });
            match stored {
                // An earlier renewal that seemed to have failed was applied after all.
                Some((record, etag)) if record.token == self.record.token && etag != self.etag => {
                    self.etag = etag;
                }
                stored => {
                    tracing::debug!(key = self.key, "lease lost");
                    let new_holder = stored.and_then(|(record, _)| record.holder).map(Box::new);
                    self.ownership = Ownership::Lost { new_holder };
                }
            }
        }
    }

    /// Writes the record without a holder. If that fails, the lease expires by itself.
    async fn release(&mut self) -> Result<(), StoreError> {
        self.record.holder = None;
        let result = self.renew().await;
        match &result {
            Ok(()) => tracing::debug!(key = self.key, "lease released"),
            Err(error) => tracing::debug!(key = self.key, %error, "lease not released"),
        }
        result
    }
}
