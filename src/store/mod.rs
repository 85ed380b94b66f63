//! Journals and their locks.

mod approvals;
mod cache;
pub mod format;
mod local;
mod lock;
mod shared;

use std::cmp::Reverse;
use std::time::Duration;

pub use approvals::Approvals;
use async_trait::async_trait;
pub use cache::{Cache, CachedRevisions};
pub use format::Replay;
pub use local::LocalStore;
pub use shared::{S3Location, SharedStore};

use crate::domain::{Account, Operator, Problem, ServiceRef};
use crate::machine::{Header, Record, Rotation, State};

/// How long after [`Journal::confirm`] a write may still be sent. No lease can lapse sooner.
pub const WRITE_LIMIT: Duration = Duration::from_secs(30);

#[async_trait]
pub trait Store: Send + Sync {
    /// Makes a journal appear whole, and holds it.
    async fn create(
        &self,
        header: &Header,
        records: &[Record],
        by: &Operator,
    ) -> Result<Box<dyn Journal>, Problem>;
    /// Holds a journal and replays it, or says who holds it.
    async fn open(&self, id: &str, by: &Operator) -> Result<(Box<dyn Journal>, Rotation), Problem>;
    /// Like the two after it, this takes no hold and changes nothing.
    async fn read(&self, id: &str) -> Result<Replay, Problem>;
    async fn holder(&self, id: &str) -> Result<Option<Operator>, Problem>;
    /// Every rotation, newest first.
    async fn list(&self) -> Result<Vec<JournalSummary>, Problem>;
    /// Whoever is about to take services waits here, so that two cannot both find one free.
    async fn turnstile(
        &self,
        account: &Account,
        services: &[ServiceRef],
        by: &Operator,
    ) -> Result<Box<dyn Send>, Problem>;
    /// After how long a process that is doing nothing has to let go.
    fn longest_idle_hold(&self) -> Option<Duration> {
        None
    }
    /// Waits a moment for holds that were dropped to be let go, before the process ends.
    async fn settle(&self) {}
}

/// The right to extend one rotation's journal. Dropping it lets go.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Returns once the records are durable. Refuses them unless they are the next in sequence.
    async fn append(&mut self, records: &[Record]) -> Result<(), Problem>;
    /// Checks that the journal is still ours. Called before each AWS write.
    async fn confirm(&self) -> Result<(), Problem>;
}

fn newest_first(mut entries: Vec<JournalSummary>) -> Vec<JournalSummary> {
    entries.sort_by_cached_key(|entry| {
        (Reverse(entry.rotation.as_ref().ok().map(|it| it.header.started_at)), entry.id.clone())
    });
    entries
}

#[derive(Clone, Debug)]
pub struct JournalSummary {
    pub id: String,
    pub rotation: Result<Rotation, Problem>,
    /// The process that has it open right now.
    pub holder: Option<Operator>,
}

impl JournalSummary {
    /// A journal that says "running" while nobody holds it was cut off.
    pub fn state(&self) -> Option<State> {
        let state = self.rotation.as_ref().ok()?.state();
        Some(if state.is_moving() && self.holder.is_none() { State::Paused } else { state })
    }

    pub fn is_unfinished(&self) -> bool {
        !self.state().is_some_and(State::is_finished)
    }
}
