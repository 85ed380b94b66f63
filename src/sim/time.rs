//! The simulator's unit of time.

use std::time::UNIX_EPOCH;

use aws_smithy_async::time::SharedTimeSource;

/// A duration in milliseconds, or a point in time as milliseconds since the Unix epoch.
pub type Millis = i64;

/// One minute, in milliseconds.
pub const MINUTE: Millis = 60_000;
/// One day, in milliseconds.
pub const DAY: Millis = 24 * 60 * MINUTE;

/// Converts seconds to milliseconds.
pub fn from_seconds(seconds: f64) -> Millis {
    (seconds * 1000.0) as Millis
}

/// Returns the current time of `clock`.
pub fn now(clock: &SharedTimeSource) -> Millis {
    clock.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
}
