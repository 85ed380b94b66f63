//! The wall clock, stopwatches and deadlines.
//!
//! The wall clock is the time source that the SDK signs requests with. Sleeping uses tokio's clock,
//! which tests can pause.

use std::time::Duration;

use aws_smithy_async::time::SharedTimeSource;
use jiff::Timestamp;
use tokio::time::Instant;

/// A source of wall-clock time. The default is the system clock.
#[derive(Clone, Debug, Default)]
pub struct Clock(SharedTimeSource);

impl Clock {
    /// Creates a clock that reads `time_source`.
    #[cfg(test)]
    pub fn new(time_source: SharedTimeSource) -> Self {
        Self(time_source)
    }

    /// Returns this clock in the form that the AWS SDK takes.
    pub fn time_source(&self) -> SharedTimeSource {
        self.0.clone()
    }

    /// Returns the current time.
    pub fn now(&self) -> Timestamp {
        self.0.now().try_into().unwrap_or_default()
    }

    /// Starts a stopwatch.
    pub fn stopwatch(&self) -> Stopwatch {
        Stopwatch { clock: self.clone(), wall_start: self.now(), monotonic_start: Instant::now() }
    }
}

/// Measures elapsed time with both the wall clock and the monotonic clock.
///
/// Only the wall clock advances while a laptop sleeps, and only the monotonic clock cannot be set
/// back.
#[derive(Clone, Debug)]
pub struct Stopwatch {
    clock: Clock,
    wall_start: Timestamp,
    monotonic_start: Instant,
}

impl Stopwatch {
    /// Returns the time since the start, by whichever clock shows more.
    pub fn elapsed(&self) -> Duration {
        let wall_elapsed = self.clock.now().duration_since(self.wall_start).unsigned_abs();
        wall_elapsed.max(self.monotonic_start.elapsed())
    }

    /// Returns the deadline that is `limit` after the start of this stopwatch.
    pub fn deadline(&self, limit: Duration) -> Deadline {
        Deadline { stopwatch: self.clone(), limit }
    }
}

/// A point in time after which something, such as a check, is too old to act on.
#[derive(Clone, Debug)]
pub struct Deadline {
    stopwatch: Stopwatch,
    limit: Duration,
}

impl Deadline {
    /// Returns the time that is left, which is zero once the deadline has passed.
    pub fn remaining(&self) -> Duration {
        self.limit.saturating_sub(self.stopwatch.elapsed())
    }

    /// Returns whether no time is left.
    pub fn has_passed(&self) -> bool {
        self.remaining().is_zero()
    }

    /// Returns whichever of the two deadlines comes first.
    pub fn earlier(self, other: Self) -> Self {
        if self.remaining() <= other.remaining() { self } else { other }
    }
}
