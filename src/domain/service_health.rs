//! Decides whether a service is up, whichever revision its tasks run.
//!
//! The verdict of step 4 says whether a deployment works. This says whether users are affected.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::text::duration_between;
use super::verdict::{OptionalSignal, TargetHealth, TargetState, is_essential, task_has_failed};
use super::{Health, RevisionArn, Service, Task};

/// How long a task's failure counts as recent, and how long a task may take to start.
const RECENT: Duration = Duration::from_mins(5);
/// A task that ran for this long is assumed to have served requests.
const MIN_SERVING_TIME: Duration = Duration::from_mins(1);

/// How much of a service is unavailable, ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    /// It has all its healthy tasks, or is only scaling out.
    None,
    /// It has lost some of its healthy tasks.
    Degraded,
    /// It has no healthy task.
    Down,
}

/// The state of one service and its tasks at one moment.
#[derive(Clone, Debug)]
pub struct ServiceHealth {
    pub service: Service,
    /// The running tasks, and those that stopped recently.
    pub tasks: Vec<Arc<Task>>,
    /// The load balancer health of each task, by task ID.
    pub targets: OptionalSignal<BTreeMap<String, TargetHealth>>,
    pub checked_at: Timestamp,
}

/// How far a task that is meant to run has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Readiness {
    Starting,
    Healthy,
    Unhealthy,
}

impl ServiceHealth {
    /// Returns the tasks that are running, and pass their container and load balancer checks.
    pub fn healthy_tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.tasks_that_are(Readiness::Healthy)
    }

    /// Returns the number of healthy tasks of each revision that the service has a deployment of.
    pub fn healthy_by_revision(&self) -> BTreeMap<&RevisionArn, usize> {
        let mut counts: BTreeMap<_, _> =
            self.service.revisions().map(|revision| (revision, 0)).collect();
        for task in self.healthy_tasks() {
            *counts.entry(&task.revision).or_default() += 1;
        }
        counts
    }

    /// Returns the task that is failing its health check, or else the one that failed last.
    pub fn latest_failure(&self) -> Option<&Arc<Task>> {
        let is_recent = |task: &&Arc<Task>| task.ended_at.is_some_and(|at| self.is_recent(at));
        let failed = self.tasks.iter().filter(|task| task_has_failed(task)).filter(is_recent);
        let unhealthy = self.tasks_that_are(Readiness::Unhealthy).next();
        unhealthy.or_else(|| failed.max_by_key(|task| task.ended_at))
    }

    /// Returns how much of the service is unavailable.
    pub fn impact(&self) -> Impact {
        let healthy = self.healthy_tasks().count();
        if healthy >= self.service.desired {
            Impact::None
        } else if healthy == 0 {
            Impact::Down
        } else if self.is_only_scaling_out(healthy) {
            Impact::None
        } else {
            Impact::Degraded
        }
    }

    /// Returns whether the missing tasks are on their way, and replace none that was lost.
    fn is_only_scaling_out(&self, healthy: usize) -> bool {
        let starting = self
            .tasks_that_are(Readiness::Starting)
            .filter(|task| task.created_at.is_some_and(|at| self.is_recent(at)));
        healthy + starting.count() >= self.service.desired
            && self.latest_failure().is_none()
            && !self.tasks.iter().any(|task| task.is_draining())
    }

    /// Estimates when the service lost the last task that had served requests. Returns `None` if
    /// the tasks do not show that, as when one became unhealthy but has not been stopped.
    pub fn estimated_start_of_impact(&self) -> Option<Timestamp> {
        let ran_long = |task: &Task| {
            let end = task.ended_at.unwrap_or(self.checked_at);
            task.started_at.is_some_and(|start| duration_between(start, end) >= MIN_SERVING_TIME)
        };
        if self.tasks_that_are(Readiness::Unhealthy).any(|task| ran_long(task)) {
            return None;
        }
        self.tasks.iter().filter(|task| ran_long(task)).filter_map(|task| task.ended_at).max()
    }

    fn is_recent(&self, time: Timestamp) -> bool {
        duration_between(time, self.checked_at) < RECENT
    }

    fn tasks_that_are(&self, readiness: Readiness) -> impl Iterator<Item = &Arc<Task>> {
        let wanted = self.tasks.iter().filter(|task| !task.stop_requested && !task.is_stopped());
        wanted.filter(move |task| self.readiness(task) == readiness)
    }

    fn readiness(&self, task: &Task) -> Readiness {
        let targets = self.targets.as_ref().ok();
        let target = targets.and_then(|targets| targets.get(&task.id)).map(|target| target.state);
        if task.health == Health::Unhealthy
            || matches!(target, Some(TargetState::Unhealthy | TargetState::Suspect))
        {
            return Readiness::Unhealthy;
        }
        let mut containers = task.containers.iter();
        let awaits_health_check = task.health == Health::Unknown
            && containers.any(|container| container.has_health_check && is_essential(container));
        let awaits_target = targets.is_some()
            && !self.service.load_balancers.is_empty()
            && !target.is_some_and(TargetState::is_acceptable);
        if !task.is_serving() || awaits_health_check || awaits_target {
            Readiness::Starting
        } else {
            Readiness::Healthy
        }
    }
}
