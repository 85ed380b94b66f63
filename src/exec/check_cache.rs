//! How long the result of a check stays valid, and a cache of the results that still are.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::guards::Guard;
use crate::aws::Deadline;
use crate::domain::{DeploymentId, Inventory, ReaderSearch, SecretName};

/// How old a check of the very resource that is written may be, from its start.
pub const MAX_RESOURCE_CHECK_AGE: Duration = Duration::from_secs(3);
/// How old any other check may be, from its end.
pub const MAX_CHECK_AGE: Duration = Duration::from_secs(10);
/// How old the last observation of a healthy service may be.
pub const MAX_HEALTH_AGE: Duration = Duration::from_secs(30);
/// How old a search of CloudTrail may be. Its events are several minutes old when they appear.
pub const MAX_READS_AGE: Duration = Duration::from_mins(1);
/// How long after the lock was confirmed a write may be sent.
pub const MAX_LOCK_AGE: Duration = Duration::from_secs(15);

/// When an earlier result may be used in place of a new check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    /// If checking again would gain almost nothing.
    IfRecent,
    /// Until it expires, so that several slow checks can all be valid at once.
    UntilExpired,
}

/// How long the result of one check may be used.
#[derive(Clone)]
pub struct Validity {
    /// Until then, checking again would gain almost nothing.
    pub recent_until: Deadline,
    /// After this, no write may rely on the result.
    pub expires: Deadline,
}

impl Validity {
    /// Whether the result may be used now under the rule `reuse`.
    pub fn allows(&self, reuse: Reuse) -> bool {
        !self.expires.has_passed()
            && (reuse == Reuse::UntilExpired || !self.recent_until.has_passed())
    }

    /// Returns the validity of a result that depends on both checks.
    pub fn and(self, other: Self) -> Self {
        Self {
            recent_until: self.recent_until.earlier(other.recent_until),
            expires: self.expires.earlier(other.expires),
        }
    }
}

/// The workloads that a search found, and how long that result is valid.
pub type InventoryWithValidity = (Arc<Inventory>, Validity);

/// A search of CloudTrail.
pub struct RecentReads {
    /// The secrets that were searched for.
    pub names: Vec<SecretName>,
    pub found: Inventory,
    pub expires: Deadline,
}

impl RecentReads {
    /// Returns what was found, without the reads from before `time`.
    pub fn found_since(&self, time: Timestamp) -> Inventory {
        let mut found = self.found.clone();
        found.read_events.retain(|event| event.read.at >= time);
        found
    }
}

/// The checks that have passed, and the last search for readers.
#[derive(Default)]
pub struct CheckCache(Mutex<CachedResults>);

#[derive(Default)]
struct CachedResults {
    passed: Vec<(Guard, Validity)>,
    /// The last full search, which includes the slow sources: task definitions with no service,
    /// triggers and daemons.
    search: Option<InventoryWithValidity>,
    /// The last full search, updated with the latest scan of services and running tasks.
    scan: Option<InventoryWithValidity>,
    /// The last search of CloudTrail. It is locked while the next one runs.
    reads: Arc<tokio::sync::Mutex<Option<RecentReads>>>,
    /// Deployments that have passed the stability period, and need not pass it again.
    stable: BTreeSet<DeploymentId>,
    /// What has been found out about readers since the goal was set.
    readers: Option<ReaderSearch>,
    /// Whether the conclusion of `readers` has changed since it was last journaled.
    readers_changed: bool,
    journals_read: u32,
}

impl CheckCache {
    fn lock(&self) -> MutexGuard<'_, CachedResults> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets everything, for a new goal.
    pub fn clear(&self) {
        *self.lock() = CachedResults::default();
    }

    /// Discards the search, and the checks that may depend on it.
    pub fn invalidate_search(&self) {
        let mut results = self.lock();
        results.passed.retain(|(guard, _)| !guard.uses_search());
        results.search = None;
        results.scan = None;
    }

    /// Discards every check. The slow sources of the search stay valid until they expire.
    pub fn invalidate_checks(&self) {
        let mut results = self.lock();
        results.passed.clear();
        results.scan = None;
    }

    /// Counts journals that were read, since each read explains some of a check's duration.
    pub fn count_journals(&self, count: usize) {
        self.lock().journals_read += count as u32;
    }

    /// Returns how many journals have been read since the goal was set.
    pub fn journals_read(&self) -> u32 {
        self.lock().journals_read
    }

    /// Returns the last full search, if `reuse` allows it to be used.
    pub fn full_search(&self, reuse: Reuse) -> Option<InventoryWithValidity> {
        self.lock().search.clone().filter(|(_, validity)| validity.allows(reuse))
    }

    /// Stores the result of a full search.
    pub fn set_full_search(&self, result: InventoryWithValidity) {
        self.lock().search = Some(result);
    }

    /// Returns the last scan of services and running tasks, if `reuse` allows it to be used.
    pub fn service_scan(&self, reuse: Reuse) -> Option<InventoryWithValidity> {
        self.lock().scan.clone().filter(|(_, validity)| validity.allows(reuse))
    }

    /// Stores or clears the result of a scan of services and running tasks.
    pub fn set_service_scan(&self, result: Option<InventoryWithValidity>) {
        self.lock().scan = result;
    }

    /// Returns the place of the last search of CloudTrail.
    pub fn recent_reads(&self) -> Arc<tokio::sync::Mutex<Option<RecentReads>>> {
        self.lock().reads.clone()
    }

    /// Discards the last search of CloudTrail.
    pub fn invalidate_reads(&self) {
        self.lock().reads = Arc::default();
    }

    /// Returns the validity of the last time that `guard` passed, which may have expired.
    pub fn passed(&self, guard: &Guard) -> Option<Validity> {
        self.lock()
            .passed
            .iter()
            .find(|(passed, _)| passed == guard)
            .map(|(_, validity)| validity.clone())
    }

    /// Records that `guard` has passed.
    pub fn note_passed(&self, guard: &Guard, validity: Validity) {
        let mut results = self.lock();
        results
            .passed
            .retain(|(passed, validity)| passed != guard && !validity.expires.has_passed());
        results.passed.push((guard.clone(), validity));
    }

    /// Whether `deployment` has passed the stability period since the goal was set.
    pub fn was_stable(&self, deployment: &DeploymentId) -> bool {
        self.lock().stable.contains(deployment)
    }

    /// Records that `deployment` has passed the stability period.
    pub fn note_stable(&self, deployment: DeploymentId) {
        self.lock().stable.insert(deployment);
    }

    /// Adds what a search found for some secrets to what is known about the others.
    pub fn note_readers(&self, found: &ReaderSearch) {
        let mut results = self.lock();
        let mut all = found.clone();
        let earlier = results.readers.iter().flat_map(|known| &known.secrets);
        all.secrets
            .extend(earlier.filter(|secret| found.for_secret(&secret.name).is_none()).cloned());
        all.secrets.sort_by(|a, b| a.name.cmp(&b.name));
        results.readers_changed |=
            results.readers.as_ref().is_none_or(|known| !known.has_same_conclusion(&all));
        results.readers = Some(all);
    }

    /// Returns what is known about readers, if its conclusion has changed since the last call.
    pub fn take_changed_readers(&self) -> Option<ReaderSearch> {
        let mut results = self.lock();
        if std::mem::take(&mut results.readers_changed) { results.readers.clone() } else { None }
    }
}
