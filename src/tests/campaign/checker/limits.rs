//! How old a check may be, and so which races are excused. No fault or suspension widens a limit.

use super::Referee;
use super::facts::Facts;
use crate::sim::Account;

/// The calls of a search in one cluster, apart from those that describe revisions.
const SEARCH_CALLS: i64 = 12;

#[derive(Clone, Copy)]
pub enum Limit {
    /// The resource that is written: its service for a deployment, its value for a deletion.
    Resource,
    /// Other services, running tasks, the values of new secrets, and other journals.
    OtherFacts,
    Health,
    /// Rules and schedules, which are read once in each search.
    SlowSources,
}

/// The moment at which the product sent a write, started a hook or began to append a record.
#[derive(Clone, Copy)]
pub struct Sent {
    pub operator: usize,
    pub at: i64,
    /// When the same process last began to read the slow sources.
    pub searched_at: Option<i64>,
    pub is_going_back: bool,
}

/// Something that must not be true when the product acts.
#[derive(Clone, Copy)]
pub struct Rule {
    pub promise: u8,
    pub limit: Limit,
    /// The name under which an excused race is counted.
    pub race: &'static str,
}

impl Referee {
    /// The product's check need not show what happened after this time.
    pub(super) fn horizon(&self, sent: Sent, limit: Limit, account: &Account) -> i64 {
        let age = match limit {
            Limit::Resource => 3_000,
            Limit::OtherFacts => 10_000 + 250 * self.resources_read(sent.operator, account),
            Limit::Health => 30_000,
            Limit::SlowSources => {
                let longest_search =
                    250 * (SEARCH_CALLS + account.resources.revisions.len() as i64);
                let since_last_search = sent.searched_at.map_or(0, |start| sent.at - start);
                since_last_search.min(10_000 + 2 * longest_search)
            }
        };
        sent.at - age - account.consistency.lag
    }

    /// The services, the revisions in use, the rotation's secrets, and the journals.
    fn resources_read(&self, operator: usize, account: &Account) -> i64 {
        let revisions: usize = account.services.iter().map(|it| it.deployments.len()).sum();
        let secrets = self.rotation(operator).map_or(0, |it| 2 * it.header.scope.changes.len());
        let journals = self.work.iter().filter(|it| it.rotation.is_some()).count();
        (account.services.len() + revisions + secrets + journals) as i64
    }

    /// If `is_wrong` is true now, that is a race when it became true within the rule's limit, and
    /// otherwise a violation. Returns whether it is true now.
    pub(super) fn forbid(
        &mut self,
        rule: Rule,
        sent: Sent,
        account: &Account,
        is_wrong: impl Fn(&Facts) -> bool,
        violation: impl FnOnce() -> String,
    ) -> bool {
        if !is_wrong(self.history.latest()) {
            return false;
        }
        let horizon = self.horizon(sent, rule.limit, account);
        let is_race = !self.history.since(horizon).all(is_wrong);
        self.excuse(rule, is_race, violation);
        true
    }

    pub(super) fn excuse(&mut self, rule: Rule, is_race: bool, violation: impl FnOnce() -> String) {
        if is_race {
            self.count(rule.race);
        }
        self.require(rule.promise, is_race, violation);
    }
}
