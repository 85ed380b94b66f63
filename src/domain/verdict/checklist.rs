//! The conditions for "healthy", each judged by itself.

use serde::{Deserialize, Serialize};

use super::{AlarmState, Observation, TargetState, TaskCounts, WatchSpec};
use crate::domain::text::{count, list};
use crate::domain::{Health, Rollout, Task};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChecklistItem {
    pub topic: Topic,
    pub mark: CheckStatus,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Deployment,
    NewTasks,
    OldTasks,
    Crashes,
    Health,
    Targets,
    Alarms,
    Checks,
    Soak,
}

impl Topic {
    pub fn label(self) -> &'static str {
        match self {
            Self::Deployment => "deployment",
            Self::NewTasks => "new tasks",
            Self::OldTasks => "old tasks",
            Self::Crashes => "crashes",
            Self::Health => "health",
            Self::Targets => "targets",
            Self::Alarms => "alarms",
            Self::Checks => "checks",
            Self::Soak => "soak",
        }
    }

    /// In a rollback, it is the old tasks that have to come and the new ones that have to go.
    pub fn label_when(self, returning: bool) -> &'static str {
        match self {
            Self::NewTasks if returning => Self::OldTasks.label(),
            Self::OldTasks if returning => Self::NewTasks.label(),
            topic => topic.label(),
        }
    }

    pub(super) fn is(self, mark: CheckStatus, detail: impl Into<String>) -> ChecklistItem {
        ChecklistItem { topic: self, mark, detail: detail.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    Passed,
    Waiting,
    Failed,
    /// It could not be checked. That does not block a verdict, and is never shown as passed.
    Unknown,
}

impl CheckStatus {
    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Waiting => "waiting",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }

    pub fn blocks(self) -> bool {
        matches!(self, Self::Waiting | Self::Failed)
    }

    fn once(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::Waiting }
    }
}

pub(super) struct Checklist<'a> {
    pub brief: &'a WatchSpec,
    pub seen: &'a Observation,
    pub tally: TaskCounts,
    /// Our tasks that run and are meant to.
    pub serving: &'a [&'a Task],
    pub crashes: usize,
}

impl Checklist<'_> {
    /// What does not apply to this service, such as targets without a load balancer, is left out.
    pub fn items(&self) -> Vec<ChecklistItem> {
        let always = [self.deployment(), self.new_tasks(), self.old_tasks(), self.crashes()];
        let optional = [self.health(), self.targets(), self.alarms(), self.checks()];
        always.into_iter().chain(optional.into_iter().flatten()).collect()
    }

    fn deployment(&self) -> ChecklistItem {
        let service = &self.seen.service;
        let stage = self.seen.stage.as_ref();
        let (mark, detail) = match service.deployment(&self.brief.deployment) {
            None => (CheckStatus::Waiting, "not listed by ECS yet".into()),
            Some(ours) if ours.has_failed() => (CheckStatus::Failed, "failed".into()),
            Some(ours) if !ours.primary => (CheckStatus::Failed, "no longer primary".into()),
            Some(ours) if ours.rollout == Some(Rollout::Completed) || !service.is_deploying() => {
                (CheckStatus::Passed, "primary and complete".into())
            }
            Some(_) => (
                CheckStatus::Waiting,
                match stage.map(|stage| (&stage.name, &stage.paused_at)) {
                    Ok((_, Some(_))) => "paused by a hook".into(),
                    Ok((Some(name), None)) => format!("{}: {name}", service.strategy),
                    Ok((None, None)) => format!("{}: in progress", service.strategy),
                    Err(_) => format!("{}: stage unknown", service.strategy),
                },
            ),
        };
        Topic::Deployment.is(mark, detail)
    }

    fn new_tasks(&self) -> ChecklistItem {
        let TaskCounts { running, desired, .. } = self.tally;
        match desired {
            0 => Topic::NewTasks.is(CheckStatus::Unknown, "none is desired"),
            _ => Topic::NewTasks.is(
                CheckStatus::once(running >= desired),
                format!("{running} of {desired} running"),
            ),
        }
    }

    fn old_tasks(&self) -> ChecklistItem {
        // A deployment that is still listed can start a task, even when it has none now.
        let others = self.seen.service.deployments.iter().any(|it| it.id != self.brief.deployment);
        match self.tally.old_running + self.tally.old_draining {
            0 if self.seen.unseen > 0 => {
                Topic::OldTasks.is(CheckStatus::Waiting, "some not described yet")
            }
            0 if others => Topic::OldTasks.is(CheckStatus::Waiting, "still listed by ECS"),
            0 => Topic::OldTasks.is(CheckStatus::Passed, "all stopped"),
            alive => Topic::OldTasks.is(CheckStatus::Waiting, format!("{alive} still alive")),
        }
    }

    fn crashes(&self) -> ChecklistItem {
        match &self.brief.self_restarting[..] {
            _ if self.crashes > 0 => Topic::Crashes
                .is(CheckStatus::Failed, format!("{} crashed", count(self.crashes, "task"))),
            _ if self.serving.is_empty() && self.tally.desired > 0 => {
                Topic::Crashes.is(CheckStatus::Waiting, "no task runs yet")
            }
            _ if !self.brief.faults.containers.is_empty() => Topic::Crashes.is(
                CheckStatus::Unknown,
                format!("{} crashed before too", list(&self.brief.faults.containers)),
            ),
            [] => Topic::Crashes.is(CheckStatus::Passed, "none"),
            names => Topic::Crashes.is(
                CheckStatus::Unknown,
                format!("ECS does not report restarts of {}", list(names)),
            ),
        }
    }

    fn health(&self) -> Option<ChecklistItem> {
        let with = |health| self.serving.iter().filter(|task| task.health == health).count();
        let sick = |task: &&&Task| task.containers.iter().any(|it| it.health == Health::Unhealthy);
        let unhealthy = with(Health::Unhealthy).max(self.serving.iter().filter(sick).count());
        (self.brief.health_checked || unhealthy > 0).then(|| {
            let healthy = if self.brief.health_checked { with(Health::Healthy) } else { 0 };
            self.all_healthy(Topic::Health, healthy, unhealthy)
        })
    }

    fn targets(&self) -> Option<ChecklistItem> {
        if self.seen.service.balancers.is_empty() {
            return None;
        }
        let with = |state| {
            let targets = self.serving.iter().filter_map(|task| self.seen.target_of(task));
            targets.filter(|target| target.state == state).count()
        };
        let (unhealthy, unchecked) = (with(TargetState::Unhealthy), with(TargetState::Unchecked));
        let healthy = with(TargetState::Healthy);
        Some(match &self.seen.targets {
            Err(why) => Topic::Targets.is(CheckStatus::Unknown, why),
            Ok(_) if unchecked > 0 && unchecked + healthy == self.serving.len() => {
                Topic::Targets.is(CheckStatus::Unknown, "the load balancer does not check them")
            }
            Ok(_) => self.all_healthy(Topic::Targets, healthy, unhealthy),
        })
    }

    fn all_healthy(&self, topic: Topic, healthy: usize, unhealthy: usize) -> ChecklistItem {
        let wanted = self.serving.len().max(self.tally.desired);
        match unhealthy {
            0 if wanted == 0 => topic.is(CheckStatus::Unknown, "no task to check"),
            0 => topic
                .is(CheckStatus::once(healthy == wanted), format!("{healthy} of {wanted} healthy")),
            _ => topic.is(CheckStatus::Failed, format!("{unhealthy} unhealthy")),
        }
    }

    fn alarms(&self) -> Option<ChecklistItem> {
        if self.seen.service.alarms.is_empty() {
            return None;
        }
        let alarms = match &self.seen.alarms {
            Ok(alarms) => alarms,
            Err(why) => return Some(Topic::Alarms.is(CheckStatus::Unknown, why)),
        };
        let named = |state| list(alarms.iter().filter(|it| it.state == state).map(|it| &it.name));
        let (ringing, silent) = (named(AlarmState::Ringing), named(AlarmState::NoData));
        Some(if ringing.is_empty() && silent.is_empty() {
            Topic::Alarms.is(CheckStatus::Passed, "quiet")
        } else if ringing.is_empty() {
            Topic::Alarms.is(CheckStatus::Unknown, format!("no data for {silent}"))
        } else if self.brief.raised_alarm(self.seen).is_some() {
            Topic::Alarms.is(CheckStatus::Failed, format!("{ringing} is ringing"))
        } else {
            let mut ringing_now = alarms.iter().filter(|it| it.state == AlarmState::Ringing);
            let rang_before = ringing_now.all(|it| self.brief.faults.alarms.contains(&it.name));
            let mark = if self.brief.emergency || rang_before {
                CheckStatus::Unknown
            } else {
                CheckStatus::Waiting
            };
            Topic::Alarms.is(mark, format!("{ringing} still rings"))
        })
    }

    fn checks(&self) -> Option<ChecklistItem> {
        let checks = &self.seen.checks;
        let results = || checks.iter().filter_map(|check| Some(&check.latest.as_ref()?.0));
        let passed = results().filter(|result| result.is_ok()).count();
        (!checks.is_empty()).then(|| match results().find_map(|result| result.as_ref().err()) {
            Some(how) => Topic::Checks.is(CheckStatus::Failed, how),
            None => Topic::Checks.is(
                CheckStatus::once(passed == checks.len()),
                format!("{passed} of {} passed", checks.len()),
            ),
        })
    }
}
