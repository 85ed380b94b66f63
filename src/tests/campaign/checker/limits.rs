//! How old the product's check before an action may be. A change that is more recent than that is
//! excused as a race. Faults and suspensions do not extend these limits.

use super::Checker;
use super::facts::Facts;
use crate::sim::Account;

/// The number of calls in a search of one cluster, apart from those that describe revisions.
const SEARCH_CALLS: i64 = 12 + OTHER_SERVICE_CALLS;
/// The most calls that the search makes to Step Functions, Pipes, Batch, CodeBuild and Lambda.
const OTHER_SERVICE_CALLS: i64 = 8;
/// The time that is allowed for one call, in milliseconds.
const MILLIS_PER_CALL: i64 = 250;

/// The kind of fact that a check reads, which determines how old the check may be.
#[derive(Clone, Copy)]
pub enum AgeLimit {
    /// The resource that is written: the service for a deployment, or the value for a deletion.
    Resource,
    /// Other services, running tasks, the values of new secrets, and other journals.
    OtherFacts,
    /// The health of a service.
    Health,
    /// Rules, schedules and the resources outside ECS, which are read once in each search.
    Triggers,
    /// The reads that CloudTrail shows.
    Reads,
    /// The last use of an access key, which IAM shows late.
    KeyUse,
}

/// The context in which the product sent a write, started a hook or began to append a record.
#[derive(Clone, Copy)]
pub struct Attempt {
    /// The index of the operator whose process it is.
    pub operator: usize,
    /// When the action started.
    pub at: i64,
    /// When the same process last started to search the rules and schedules.
    pub last_search_at: Option<i64>,
    /// The action is a part of a rollback.
    pub is_rollback: bool,
}

/// A condition that must not be true when the product acts.
#[derive(Clone, Copy)]
pub struct Hazard {
    /// The promise that acting anyway breaks.
    pub promise: u8,
    /// How recently the condition must have become true to be excused as a race.
    pub limit: AgeLimit,
    /// The name of an excused race in the totals.
    pub race_label: &'static str,
}

impl Checker {
    /// Returns the time after which a change is too recent for the product to have to notice it.
    pub(super) fn race_window_start(
        &self,
        attempt: Attempt,
        limit: AgeLimit,
        account: &Account,
    ) -> i64 {
        let max_age = match limit {
            AgeLimit::Resource => 3_000,
            AgeLimit::OtherFacts => {
                10_000 + MILLIS_PER_CALL * self.resources_to_read(attempt.operator, account)
            }
            AgeLimit::Health => 30_000,
            AgeLimit::Reads => 70_000,
            AgeLimit::KeyUse => 10_000 + (1000.0 * account.resources.timing.key_use_lag) as i64,
            AgeLimit::Triggers => {
                let calls = SEARCH_CALLS + account.resources.revisions.len() as i64;
                let longest_search = MILLIS_PER_CALL * calls;
                let search_age = attempt.last_search_at.map_or(0, |start| attempt.at - start);
                search_age.min(10_000 + 2 * longest_search)
            }
        };
        attempt.at - max_age - account.consistency.lag
    }

    /// Returns how many resources a check reads: the services, the revisions in use, the rotation's
    /// secrets, and the journals.
    fn resources_to_read(&self, operator: usize, account: &Account) -> i64 {
        let services = &account.services;
        let revisions: usize = services.iter().map(|service| service.deployments.len()).sum();
        let secrets =
            self.rotation(operator).map_or(0, |rotation| 2 * rotation.header.scope.changes.len());
        let journals = self.tracked.iter().filter(|tracked| tracked.rotation.is_some()).count();
        (services.len() + revisions + secrets + journals) as i64
    }

    /// Checks that `is_present` is false now. If it is true, that is a race when it became true
    /// within the hazard's limit, and otherwise a violation. Returns whether it is true.
    pub(super) fn forbid(
        &mut self,
        hazard: Hazard,
        attempt: Attempt,
        account: &Account,
        is_present: impl Fn(&Facts) -> bool,
        describe: impl FnOnce() -> String,
    ) -> bool {
        if !is_present(self.history.latest()) {
            return false;
        }
        let window_start = self.race_window_start(attempt, hazard.limit, account);
        let is_race = !self.history.since(window_start).all(is_present);
        self.require_race(hazard, is_race, describe);
        true
    }

    /// Reports that the product acted despite `hazard`, as either a race or a violation.
    pub(super) fn require_race(
        &mut self,
        hazard: Hazard,
        is_race: bool,
        describe: impl FnOnce() -> String,
    ) {
        if is_race {
            self.count(hazard.race_label);
        }
        self.require(hazard.promise, is_race, describe);
    }
}
