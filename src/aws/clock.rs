//! Wall time, from the same source that the SDK signs with. Sleeping goes through tokio, whose
//! clock tests can pause.

use std::time::Duration;

use aws_smithy_async::time::SharedTimeSource;
use jiff::Timestamp;
use tokio::time::Instant;

/// The default is the system's clock.
#[derive(Clone, Debug, Default)]
pub struct Clock(pub SharedTimeSource);

impl Clock {
    pub fn now(&self) -> Timestamp {
        self.0.now().try_into().unwrap_or_default()
    }

    /// Starts a stopwatch.
    pub fn stopwatch(&self) -> Stopwatch {
        Stopwatch { clock: self.clone(), wall: self.now(), monotonic: Instant::now() }
    }
}

/// Measures time by whichever of two clocks shows more. The wall clock advances while a laptop
/// sleeps, and the monotonic one cannot be set back.
#[derive(Clone, Debug)]
pub struct Stopwatch {
    clock: Clock,
    wall: Timestamp,
    monotonic: Instant,
}

impl Stopwatch {
    pub fn elapsed(&self) -> Duration {
        let by_the_wall = self.clock.now().duration_since(self.wall).unsigned_abs();
        by_the_wall.max(self.monotonic.elapsed())
    }

    /// The moment at which this stopwatch will show `limit`.
    pub fn deadline(&self, limit: Duration) -> Deadline {
        Deadline { stopwatch: self.clone(), limit }
    }
}

/// A moment after which something is too old to act on.
#[derive(Clone, Debug)]
pub struct Deadline {
    stopwatch: Stopwatch,
    limit: Duration,
}

impl Deadline {
    pub fn remaining(&self) -> Duration {
        self.limit.saturating_sub(self.stopwatch.elapsed())
    }

    pub fn has_passed(&self) -> bool {
        self.remaining().is_zero()
    }

    /// Whichever of the two comes first.
    pub fn earlier(self, other: Self) -> Self {
        if self.remaining() <= other.remaining() { self } else { other }
    }
}
