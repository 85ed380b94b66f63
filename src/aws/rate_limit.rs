//! Keeps calls inside AWS's quotas. It runs on tokio's clock, so that tests can pause it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Calls that draw on one token bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quota {
    ParameterRead,
    ParameterWrite,
    ParameterDelete,
    ParameterTags,
    RevisionRead,
    RevisionWrite,
    ServiceRead,
    ServiceWrite,
    TaskRead,
    ClusterRead,
    DeploymentRead,
    Rules,
    Schedules,
    Policies,
    Objects,
    SecretRead,
    SecretWrite,
    CodeDeploy,
    Unpublished,
}

impl Quota {
    /// Calls a second, and the burst. Bursts stay under AWS's, since calls arrive with jitter.
    fn allowance(self) -> (u32, u32) {
        match self {
            // Half of the quota: starting tasks read their secrets from the same bucket.
            Self::ParameterRead => (20, 10),
            Self::ParameterWrite | Self::ParameterDelete => (3, 2),
            // AWS has a quota for these, but no figure that holds in every region.
            Self::ParameterTags
            | Self::Rules
            | Self::Schedules
            | Self::Policies
            | Self::Unpublished => (10, 10),
            Self::RevisionRead | Self::ClusterRead | Self::DeploymentRead => (20, 40),
            Self::RevisionWrite => (1, 18),
            Self::ServiceRead | Self::TaskRead => (20, 80),
            Self::ServiceWrite => (5, 40),
            Self::Objects => (1000, 1000),
            // The lowest that Secrets Manager has for any of these calls is 50.
            Self::SecretRead | Self::SecretWrite => (25, 25),
            Self::CodeDeploy => (8, 10),
        }
    }
}

/// For each quota, when its bucket will be full again.
#[derive(Default)]
pub struct RateLimiter(Mutex<HashMap<Quota, Instant>>);

impl RateLimiter {
    pub async fn admit(&self, quota: Quota) {
        let (rate, burst) = quota.allowance();
        let interval = Duration::from_secs(1) / rate;
        let now = Instant::now();
        let backlog = {
            let mut buckets = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let full_at = buckets.entry(quota).or_insert(now);
            *full_at = now.max(*full_at) + interval;
            *full_at - now
        };
        if let Some(wait) = backlog.checked_sub(interval * burst) {
            sleep_until(now + wait).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_the_rest_is_paced() {
        let (pacer, start) = (RateLimiter::default(), Instant::now());
        for _ in 0..21 {
            pacer.admit(Quota::RevisionWrite).await;
        }
        assert_eq!(start.elapsed().as_secs(), 3);
    }
}
