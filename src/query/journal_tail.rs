//! Follows a rotation that someone else drives. It takes no hold and writes nothing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::domain::{Operator, Problem};
use crate::machine::{Record, Rotation};
use crate::store::Store;

pub struct JournalTail {
    store: Arc<dyn Store>,
    /// As of the last record that was taken.
    pub rotation: Rotation,
    pub holder: Option<Operator>,
    unread: VecDeque<Record>,
}

impl JournalTail {
    pub const PAUSE: Duration = Duration::from_secs(1);

    /// From its first record.
    pub fn new(store: Arc<dyn Store>, rotation: &Rotation) -> Self {
        Self {
            store,
            rotation: Rotation::new((*rotation.header).clone()),
            holder: None,
            unread: VecDeque::new(),
        }
    }

    /// The holder is read first, so that a journal which nobody holds is read to its end.
    pub async fn look(&mut self) -> Result<(), Problem> {
        let holder = self.store.holder(self.rotation.id()).await?;
        let records = self.store.read(self.rotation.id()).await?.records;
        self.unread = records.into_iter().filter(|it| it.seq > self.rotation.records()).collect();
        self.holder = holder;
        Ok(())
    }

    pub fn take(&mut self) -> Option<Record> {
        self.unread.pop_front().filter(|record| self.rotation.apply(record).is_ok())
    }
}
