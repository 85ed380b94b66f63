//! Handles AWS's eventual consistency: a read may not show a write that has just succeeded.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::aws::AwsError;

/// How long a read may still show the state from before a write. AWS documents no limit. This is
/// several times the delay that its users report.
pub const READ_LAG: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// Repeats `read` until it returns `Some`. Returns `None` after twice [`READ_LAG`], by when any
/// recent write would be visible.
pub async fn retry_until_found<T, F>(read: impl Fn() -> F) -> Result<Option<T>, AwsError>
where
    F: Future<Output = Result<Option<T>, AwsError>>,
{
    let deadline = Instant::now() + 2 * READ_LAG;
    loop {
        match read().await? {
            None if Instant::now() < deadline => {}
            found => return Ok(found),
        }
        sleep(RETRY_INTERVAL).await;
    }
}
