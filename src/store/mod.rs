//! The state store, which keeps the journal of each rotation and its lock in a folder or in S3.

mod approvals;
mod cache;
mod error;
pub mod format;
mod local;
mod lock;
mod read_only;
mod shared;

use std::cmp::Reverse;
use std::time::Duration;

pub use approvals::Approvals;
use async_trait::async_trait;
pub use cache::Cache;
pub use format::Replay;
pub use local::{LOCKS_FOLDER, LocalStore};
pub use read_only::ReadOnlyStore;
pub use shared::{S3Location, SharedStore};

use crate::domain::{Account, Operator, Problem, Workload};
use crate::machine::{Event, Header, Record, Rotation, State};

/// How long after [`Journal::confirm_lock`] a write may still be sent. No lease can expire sooner.
pub const WRITE_LIMIT: Duration = Duration::from_secs(30);

/// A place where journals are kept and locked.
///
/// The source of each returned [`Problem`] is a [`StoreError`](error::StoreError).
#[async_trait]
pub trait Store: Send + Sync {
    /// Creates a journal atomically, and locks it.
    async fn create(
        &self,
        header: &Header,
        records: &[Record],
        operator: &Operator,
    ) -> Result<Box<dyn Journal>, Problem>;

    /// Locks a journal and replays it. Fails if another process has the lock.
    async fn open(
        &self,
        id: &str,
        operator: &Operator,
    ) -> Result<(Box<dyn Journal>, Rotation), Problem>;

    /// Replays a journal without locking or changing it.
    async fn read(&self, id: &str) -> Result<Replay, Problem>;

    /// Returns the operator whose process has locked the rotation, if any.
    async fn lock_holder(&self, id: &str) -> Result<Option<Operator>, Problem>;

    /// Returns every rotation, newest first, without locking any.
    async fn list(&self) -> Result<Vec<JournalSummary>, Problem>;

    /// Locks `services` until the returned value is dropped.
    ///
    /// A process takes this lock while it checks that no other rotation uses the services and
    /// records its own. Otherwise two processes could both find the same service free.
    async fn lock_services(
        &self,
        account: &Account,
        services: &[Workload],
        operator: &Operator,
    ) -> Result<Box<dyn Send>, Problem>;

    /// Returns how long an idle process may keep a rotation locked, or `None` for no limit.
    fn idle_lock_limit(&self) -> Option<Duration> {
        None
    }

    /// Waits briefly until the locks that were dropped are released, and saves whatever makes the
    /// next listing faster. Call it before exiting.
    async fn close(&self) {}
}

/// The locked journal of one rotation, open for appending. Dropping it releases the lock.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Appends records, and returns once they are durable. Fails unless they are next in sequence.
    async fn append(&mut self, records: &[Record]) -> Result<(), Problem>;

    /// Checks that this process still has the lock. It is called before each AWS write.
    async fn confirm_lock(&self) -> Result<(), Problem>;
}

/// One journal in the listing of a state store.
#[derive(Clone, Debug)]
pub struct JournalSummary {
    /// The rotation's ID.
    pub id: String,
    /// The replayed rotation, or why its journal cannot be read.
    pub rotation: Result<Rotation, Problem>,
    /// The operator whose process has the rotation locked right now.
    pub lock_holder: Option<Operator>,
}

impl JournalSummary {
    /// Returns the rotation's state, or `None` if its journal cannot be read.
    ///
    /// A rotation that is in progress according to its journal, but is not locked, was interrupted.
    /// It is reported as paused.
    pub fn state(&self) -> Option<State> {
        let state = self.rotation.as_ref().ok()?.state();
        let was_interrupted = state.is_in_progress() && self.lock_holder.is_none();
        Some(if was_interrupted { State::Paused } else { state })
    }

    /// Returns whether the rotation has not finished. An unreadable journal counts as unfinished.
    pub fn is_unfinished(&self) -> bool {
        !self.state().is_some_and(State::is_finished)
    }
}

fn newest_first(mut summaries: Vec<JournalSummary>) -> Vec<JournalSummary> {
    summaries.sort_by_cached_key(|summary| {
        let started_at = summary.rotation.as_ref().ok().map(|rotation| rotation.header.started_at);
        (Reverse(started_at), summary.id.clone())
    });
    summaries
}

/// Logs the sequence number and event kind of each appended record, and none of its content.
fn trace_appended(records: &[Record]) {
    for record in records {
        tracing::debug!(seq = record.seq, event = event_kind(&record.event), "journal appended");
    }
}

/// Returns the name that the journal stores the event under, such as `began`.
fn event_kind(event: &Event) -> Option<String> {
    serde_json::to_value(event).ok()?.as_object()?.keys().next().cloned()
}
