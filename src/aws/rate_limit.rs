//! Keeps the rate of calls within AWS's quotas. It uses tokio's clock, which tests can pause.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// A group of API calls that share one rate limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quota {
    /// Reading parameter values.
    ParameterRead,
    /// Writing and labelling parameters, and reading their metadata and history.
    ParameterWrite,
    /// Deleting parameters.
    ParameterDelete,
    /// Reading and changing the tags of parameters.
    ParameterTags,
    /// Listing and describing task definitions.
    RevisionRead,
    /// Registering and deregistering task definitions.
    RevisionWrite,
    /// Listing and describing ECS services.
    ServiceRead,
    /// Updating ECS services.
    ServiceWrite,
    /// Listing and describing ECS tasks.
    TaskRead,
    /// Listing ECS clusters.
    ClusterRead,
    /// Describing ECS service deployments.
    DeploymentRead,
    /// All EventBridge calls.
    Rules,
    /// Listing and updating EventBridge Scheduler schedules.
    Schedules,
    /// Reading one schedule.
    ScheduleRead,
    /// All IAM calls.
    Policies,
    /// All S3 calls.
    Objects,
    /// Reads from Secrets Manager.
    SecretRead,
    /// Writes to Secrets Manager.
    SecretWrite,
    /// All CodeDeploy calls.
    CodeDeploy,
    /// A rate limit that a source of readers defines for its own calls.
    Named { name: &'static str, per_second: u32, burst: u32 },
    /// All other calls, for which no quota is known.
    Unpublished,
}

impl Quota {
    /// Returns the calls allowed per second, and the burst size. Bursts are smaller than AWS
    /// allows, because calls arrive with jitter.
    fn rate_and_burst(self) -> (u32, u32) {
        match self {
            // Half of AWS's quota, because starting tasks need the same quota to read secrets.
            Self::ParameterRead => (20, 10),
            Self::ParameterWrite | Self::ParameterDelete => (3, 2),
            // AWS has a quota for these, but no single figure applies to every region.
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
            // Secrets Manager's lowest quota for any of these calls is 50 per second.
            Self::SecretRead | Self::SecretWrite => (25, 25),
            Self::CodeDeploy => (8, 10),
            // AWS allows 250 per second in the smallest regions.
            Self::ScheduleRead => (200, 100),
            Self::Named { per_second, burst, .. } => (per_second, burst),
        }
    }
}

/// A token bucket for each quota, stored as the time at which the bucket will be full again.
#[derive(Default)]
pub struct RateLimiter(Mutex<HashMap<Quota, Instant>>);

impl RateLimiter {
    /// Waits until at least half of the burst of `quota` is unused.
    pub async fn wait_until_idle(&self, quota: Quota) {
        let (rate, burst) = quota.rate_and_burst();
        let half_burst = Duration::from_secs(1) / rate * burst / 2;
        let full_at = || self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&quota).copied();
        while let Some(full_at) = full_at().filter(|time| *time > Instant::now() + half_burst) {
            sleep_until(full_at - half_burst).await;
        }
    }

    /// Waits until `quota` allows one more call.
    pub async fn wait_for(&self, quota: Quota) {
        let (rate, burst) = quota.rate_and_burst();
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
    async fn only_calls_beyond_the_burst_are_delayed() {
        let limiter = RateLimiter::default();
        let start = Instant::now();
        for _ in 0..21 {
            limiter.wait_for(Quota::RevisionWrite).await;
        }
        assert_eq!(start.elapsed().as_secs(), 3);
    }
}
