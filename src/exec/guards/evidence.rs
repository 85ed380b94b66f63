//! How long the result of a check counts, and the results that still do.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::Guard;
use crate::aws::{Deadline, Stopwatch};
use crate::domain::{DeploymentId, ErrorKind, Inventory, Problem, ReaderSearch};
use crate::exec::ReadContext;

/// How old a check of the very resource that is written may be, from its start.
pub const RESOURCE_AGE: Duration = Duration::from_secs(3);
/// How old any other check may be, from its end.
pub const SUPPORTING_AGE: Duration = Duration::from_secs(10);
/// How old the last observation of a healthy service may be.
pub const HEALTH_AGE: Duration = Duration::from_secs(30);
/// How long after the lock was confirmed a write may be sent.
pub const LOCK_AGE: Duration = Duration::from_secs(15);
/// The time that a check may take for each call. One that took longer was held up, perhaps by a
/// suspension, so what it read first is older than its end suggests.
const TIME_PER_CALL: Duration = Duration::from_millis(250);
/// A check is made again for the next write, unless it is this recent or took longer than its age.
const JUST_NOW: Duration = Duration::from_secs(1);
/// After a search that took longer than this, services and running tasks are read once more.
const QUICK_SEARCH: Duration = Duration::from_secs(2);

/// When an earlier result may stand in for a new check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    /// If checking again would gain almost nothing.
    IfRecent,
    /// Until it expires, so that several slow checks can all be valid at once.
    UntilExpired,
}

/// How long one result counts.
#[derive(Clone)]
pub struct Validity {
    pub recent_until: Deadline,
    pub expires: Deadline,
}

impl Validity {
    pub fn allows(&self, reuse: Reuse) -> bool {
        !self.expires.has_passed()
            && (reuse == Reuse::UntilExpired || !self.recent_until.has_passed())
    }

    /// For a result that rests on both.
    pub fn and(self, other: Self) -> Self {
        Self {
            recent_until: self.recent_until.earlier(other.recent_until),
            expires: self.expires.earlier(other.expires),
        }
    }
}

/// Times a check, and counts the calls that it makes.
pub struct CheckTimer {
    pub started: Stopwatch,
    reads_before: u32,
}

impl CheckTimer {
    pub fn start(cx: &ReadContext) -> Self {
        Self { started: cx.context.clock.stopwatch(), reads_before: reads(cx) }
    }

    /// How much of the time since the start is explained by the calls that were made.
    fn time_at_work(&self, cx: &ReadContext) -> Duration {
        self.started.elapsed().min(TIME_PER_CALL * (reads(cx) - self.reads_before))
    }

    /// The validity of a check that has just ended, and may become `age` old.
    pub fn stop(&self, cx: &ReadContext, age: Duration) -> Validity {
        let at_work = self.time_at_work(cx);
        Validity {
            recent_until: self.started.deadline(at_work + at_work.max(JUST_NOW)),
            expires: self.started.deadline(at_work + age),
        }
    }
}

fn reads(cx: &ReadContext) -> u32 {
    cx.context.aws.calls.answered() + cx.evidence.lock().journals_read
}

/// The checks that have passed, and the last search for readers.
#[derive(Default)]
pub struct EvidenceCache(Mutex<Results>);

#[derive(Default)]
struct Results {
    passed: Vec<(Guard, Validity)>,
    /// The last whole search, with its slow sources: families, rules, schedules and daemons.
    search: Option<(Arc<Inventory>, Validity)>,
    /// The same with the latest scan of services and running tasks.
    scan: Option<(Arc<Inventory>, Validity)>,
    /// Deployments that have been healthy for the soak time, and need not soak again.
    soaked: BTreeSet<DeploymentId>,
    /// What was found out about readers since the goal was set, and whether that is journaled.
    readers: Option<ReaderSearch>,
    has_news: bool,
    journals_read: u32,
}

impl EvidenceCache {
    fn lock(&self) -> MutexGuard<'_, Results> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets everything, for a new goal.
    pub fn clear(&self) {
        *self.lock() = Results::default();
    }

    /// Forgets the search, and the checks that may rest on it.
    pub fn forget_search(&self) {
        let mut results = self.lock();
        results.passed.retain(|(guard, _)| !guard.uses_search());
        results.search = None;
        results.scan = None;
    }

    /// Forgets every check. The slow sources of the search count until they expire.
    pub fn forget_checks(&self) {
        let mut results = self.lock();
        results.passed.clear();
        results.scan = None;
    }

    pub fn count_journals(&self, count: usize) {
        self.lock().journals_read += count as u32;
    }

    pub(super) fn passed(&self, guard: &Guard) -> Option<Validity> {
        self.lock().passed.iter().find(|(it, _)| it == guard).map(|(_, validity)| validity.clone())
    }

    pub(super) fn note_passed(&self, guard: &Guard, validity: Validity) {
        let mut results = self.lock();
        results.passed.retain(|(it, validity)| it != guard && !validity.expires.has_passed());
        results.passed.push((guard.clone(), validity));
    }

    pub fn has_soaked(&self, deployment: &DeploymentId) -> bool {
        self.lock().soaked.contains(deployment)
    }

    pub fn note_soaked(&self, deployment: DeploymentId) {
        self.lock().soaked.insert(deployment);
    }

    /// Adds what a search found for some secrets to what is known about the others.
    pub(super) fn note_readers(&self, found: &ReaderSearch) {
        let mut results = self.lock();
        let mut all = found.clone();
        let earlier = results.readers.iter().flat_map(|it| &it.parameters);
        all.parameters.extend(earlier.filter(|it| found.of(&it.name).is_none()).cloned());
        all.parameters.sort_by(|a, b| a.name.cmp(&b.name));
        results.has_news |= results.readers.as_ref().is_none_or(|known| {
            known.parameters != all.parameters || known.coverage.gaps != all.coverage.gaps
        });
        results.readers = Some(all);
    }

    /// What is known about readers, if it has changed since this was last called.
    pub fn take_news(&self) -> Option<ReaderSearch> {
        let mut results = self.lock();
        if std::mem::take(&mut results.has_news) { results.readers.clone() } else { None }
    }
}

/// Everything that can start a task. Services and running tasks are read after the slow sources.
pub async fn search(cx: &ReadContext, reuse: Reuse) -> Result<(Arc<Inventory>, Validity), Problem> {
    let regions = &cx.rotation.cleanup().regions;
    let own = cx.rotation.header.scope.services();
    let usable = |result: &Option<(Arc<Inventory>, Validity)>| {
        result.clone().filter(|(_, it)| it.allows(reuse))
    };

    let earlier = usable(&cx.evidence.lock().search);
    let (whole, of_whole) = match earlier {
        Some(earlier) => earlier,
        None => {
            cx.doing("Looking for readers");
            let timer = CheckTimer::start(cx);
            let census = Arc::new(cx.context.census(regions, &own).await.map_err(failed)?);
            // Making a slow search again could never make it more recent than it is long.
            let validity = timer.stop(cx, SUPPORTING_AGE + timer.time_at_work(cx));
            let as_scan =
                Validity { expires: timer.started.deadline(SUPPORTING_AGE), ..validity.clone() };
            let mut results = cx.evidence.lock();
            results.scan =
                (timer.started.elapsed() <= QUICK_SEARCH).then(|| (census.clone(), as_scan));
            results.search.insert((census, validity)).clone()
        }
    };

    let earlier = usable(&cx.evidence.lock().scan);
    let (census, of_scan) = match earlier {
        Some(earlier) => earlier,
        None => {
            let timer = CheckTimer::start(cx);
            let scan = cx.context.scan_services(regions, &own).await.map_err(failed)?;
            let result = (Arc::new(whole.updated_by(scan)), timer.stop(cx, SUPPORTING_AGE));
            cx.evidence.lock().scan.insert(result).clone()
        }
    };
    Ok((census, of_scan.and(of_whole)))
}

fn failed(problem: Problem) -> Problem {
    if matches!(problem.kind, ErrorKind::Unavailable | ErrorKind::Unreachable) {
        return problem;
    }
    ErrorKind::Refused
        .problem("nothing is deleted or revoked, because the search for readers failed")
        .because(problem.in_brief())
        .next("All of ECS in the region must be readable. Fix that, then resume.")
}
