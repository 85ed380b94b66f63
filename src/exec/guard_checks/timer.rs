//! Works out how long the result of a check stays valid, from how long the check took.

use std::time::Duration;

use crate::aws::Stopwatch;
use crate::exec::ReadContext;
use crate::exec::check_cache::Validity;

/// The time that a check may take for each call. One that took longer was delayed, perhaps because
/// the process was suspended, so what it read first is older than its end suggests.
const TIME_PER_CALL: Duration = Duration::from_millis(250);
/// A check is repeated for the next write, unless its age is below this or below its own duration.
const MIN_REUSE_TIME: Duration = Duration::from_secs(1);

/// Times a check, and counts the calls that it makes.
pub struct CheckTimer {
    /// Started when the check began.
    pub started: Stopwatch,
    reads_before: u32,
}

impl CheckTimer {
    /// Starts timing a check.
    pub fn start(cx: &ReadContext) -> Self {
        Self { started: cx.context.clock.stopwatch(), reads_before: read_count(cx) }
    }

    /// Returns how much of the time since the start is explained by the calls that were made.
    pub fn working_time(&self, cx: &ReadContext) -> Duration {
        self.started.elapsed().min(TIME_PER_CALL * (read_count(cx) - self.reads_before))
    }

    /// Returns the validity of a check that has just ended, and may become `max_age` old.
    pub fn stop(&self, cx: &ReadContext, max_age: Duration) -> Validity {
        let working_time = self.working_time(cx);
        Validity {
            recent_until: self.started.deadline(working_time + working_time.max(MIN_REUSE_TIME)),
            expires: self.started.deadline(working_time + max_age),
        }
    }
}

/// Returns how many AWS calls and journal reads have been made so far.
fn read_count(cx: &ReadContext) -> u32 {
    cx.context.aws.call_log.answered_count() + cx.check_cache.journals_read()
}
