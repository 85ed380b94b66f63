//! The list of recent AWS calls that the operator can view.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;

/// How many records the log keeps.
const MAX_RECORDS: usize = 2000;
/// How many of the latest records are searched for one that a new call repeats.
const MERGE_WINDOW: usize = 32;

/// One AWS call, as shown to the operator. It contains names, never secret values.
#[derive(Clone, Debug)]
pub struct CallRecord {
    /// When the call first completed.
    pub at: Timestamp,
    /// The IAM action, such as `ssm:PutParameter`.
    pub action: &'static str,
    /// The name of the resource that the call was about. It is empty if there was none.
    pub resource: String,
    /// Whether the call changes something.
    pub is_write: bool,
    /// The error code, or `None` if the call succeeded.
    pub failure: Option<String>,
    /// How many identical calls this record stands for.
    pub times: usize,
}

impl CallRecord {
    fn is_same_call(&self, other: &Self) -> bool {
        self.action == other.action
            && self.resource == other.resource
            && self.failure == other.failure
    }
}

/// The most recent AWS calls. Clones share one log.
#[derive(Clone, Default)]
pub struct CallLog {
    records: Arc<Mutex<VecDeque<CallRecord>>>,
    answered: Arc<AtomicU32>,
}

impl CallLog {
    /// Adds a call. Reads that repeat since the last write share one record, so that polling does
    /// not push the writes out of the log.
    pub(super) fn add(&self, call: CallRecord) {
        let mut records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        let latest = records.iter_mut().rev().take(MERGE_WINDOW);
        let mut reads_since_last_write = latest.take_while(|record| !record.is_write);
        match reads_since_last_write.find(|record| record.is_same_call(&call)) {
            Some(earlier) => earlier.times += 1,
            None => records.push_back(call),
        }
        if records.len() > MAX_RECORDS {
            records.pop_front();
        }
    }

    /// Counts one more call that ended with a success or a permanent error.
    pub(super) fn count_answer(&self) {
        self.answered.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns how many calls have ended with a success or a permanent error so far.
    pub fn answered_count(&self) -> u32 {
        self.answered.load(Ordering::Relaxed)
    }

    /// Returns the most recent calls, oldest first.
    pub fn recent(&self) -> Vec<CallRecord> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}
