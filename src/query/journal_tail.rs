//! Follows the journal of a rotation that another process runs. It takes no lock and never writes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::domain::{Operator, Problem};
use crate::machine::{Record, Rotation};
use crate::store::Store;

/// Reads a rotation's journal records as they are appended, like `tail -f`.
pub struct JournalTail {
    store: Arc<dyn Store>,
    /// The rotation as of the last record that was returned.
    pub rotation: Rotation,
    /// Who had the rotation locked at the last refresh, if anyone.
    pub lock_holder: Option<Operator>,
    /// The records that have been fetched but not yet returned.
    unread: VecDeque<Record>,
}

impl JournalTail {
    /// How long callers should wait between refreshes.
    pub const POLL_INTERVAL: Duration = Duration::from_secs(1);

    /// Starts following `rotation` from its first record.
    pub fn new(store: Arc<dyn Store>, rotation: &Rotation) -> Self {
        Self {
            store,
            rotation: Rotation::new((*rotation.stored_header).clone()),
            lock_holder: None,
            unread: VecDeque::new(),
        }
    }

    /// Fetches the lock holder and any new records from the state store.
    pub async fn refresh(&mut self) -> Result<(), Problem> {
        // The lock is read first: if nobody has it, the records read afterwards are complete.
        let lock_holder = self.store.lock_holder(self.rotation.id()).await?;
        let records = self.store.read(self.rotation.id()).await?.records;
        let applied = self.rotation.record_count();
        self.unread = records.into_iter().filter(|record| record.seq > applied).collect();
        self.lock_holder = lock_holder;
        Ok(())
    }

    /// Applies the next fetched record to the rotation and returns it. Returns `None` if there is
    /// no such record, or if it cannot be applied.
    pub fn next_record(&mut self) -> Option<Record> {
        let record = self.unread.pop_front()?;
        self.rotation.apply(&record).ok()?;
        Some(record)
    }
}
