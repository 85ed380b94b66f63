//! Says in one line whether a rotation's services are up, and whether a rollback would help.

use jiff::Timestamp;

use super::{Line, Tone};
use crate::domain::text::{count, duration_between, format_duration, list, list_all};
use crate::domain::{Impact, RevisionArn, ServiceHealth, ServiceRef};
use crate::machine::{Rotation, Step};
use crate::query::LiveHealth;

/// The live health of a rotation's services, in the terms of that rotation.
#[derive(Clone, Copy)]
pub struct HealthSummary<'a> {
    pub rotation: &'a Rotation,
    pub health: &'a LiveHealth,
}

impl HealthSummary<'_> {
    /// Returns the impact at the time `now`, such as `DOWN: 0 of 3 tasks healthy, for 42s.`
    pub fn headline(self, now: Timestamp) -> Line {
        let services = self.health.services.iter().map(|health| &health.service);
        let scaled_to_zero = list(services.filter(|it| it.desired == 0).map(|it| &it.id));
        let mut line = match self.health.impact() {
            Impact::Down => Tone::Bad.line(format!("DOWN: {}.", self.describe_loss(now))),
            Impact::Degraded => {
                Tone::Warning.line(format!("DEGRADED: {}.", self.describe_loss(now)))
            }
            Impact::None if self.health.services.is_empty() => {
                Tone::Unknown.line("Health unknown.")
            }
            Impact::None if !scaled_to_zero.is_empty() => {
                Tone::Warning.line(format!("Scaled to 0: no task of {scaled_to_zero} is serving."))
            }
            Impact::None if self.has_failing_tasks() => {
                let serving = self.describe_serving();
                Tone::Warning.line(format!("No impact now: {serving}, but others have failed."))
            }
            Impact::None => Tone::Good.line(format!("No impact: {}.", self.describe_serving())),
        };
        if !self.health.deleted.is_empty() {
            line.text += &format!(" No longer in ECS: {}.", list(&self.health.deleted));
        }
        if self.health.services.iter().any(|service| service.targets.is_err()) {
            line.text += " Load balancer not checked.";
        }
        line
    }

    /// Returns whether a service is affected and has this rotation's changes, so that rolling back
    /// is the first thing to try. A service whose tasks are only being replaced does not count.
    pub fn rollback_would_help(self) -> bool {
        let rotation = self.rotation;
        let has_our_changes = |health: &ServiceHealth| {
            let ours = rotation.deployment(&health.service.id).map(|ours| &ours.revision);
            rotation.overwritten_secrets().is_some()
                || health.service.revisions().any(|revision| Some(revision) == ours)
        };
        let is_failing = |health: &ServiceHealth| {
            health.latest_failure().is_some() || rotation.failure().is_some()
        };
        let mut affected = self.health.most_affected().into_iter();
        self.health.impact() != Impact::None
            && !rotation.has_rollback_goal()
            && affected.any(|health| has_our_changes(health) && is_failing(health))
    }

    /// Returns `old` or `new` for a revision of `service`, or `other` if someone else deployed it.
    pub fn revision_label(self, service: &ServiceRef, revision: &RevisionArn) -> &'static str {
        let rotation = self.rotation;
        let mut targets = rotation.targets().iter();
        let Some(target) = targets.find(|target| target.service == *service) else {
            return "other";
        };
        let restored = rotation.rollback_deployment(service).map(|tracked| &tracked.revision);
        let adopted = rotation.deployment(service).map(|tracked| &tracked.revision);
        if *revision == target.revision || Some(revision) == restored {
            "old"
        } else if [rotation.copy_of(Step::Register, &target.revision), adopted]
            .contains(&Some(revision))
        {
            "new"
        } else {
            "other"
        }
    }

    /// Returns whether a task has recently failed with a revision that is still deployed.
    fn has_failing_tasks(self) -> bool {
        self.health.services.iter().any(|health| {
            let failed = health.latest_failure().map(|task| &task.revision);
            health.service.revisions().any(|revision| Some(revision) == failed)
        })
    }

    fn describe_loss(self, now: Timestamp) -> String {
        let affected = self.health.most_affected();
        let healthy: usize = affected.iter().map(|health| health.healthy_tasks().count()).sum();
        let desired = affected.iter().map(|health| health.service.desired).sum();
        let mut text = format!("{healthy} of {} healthy", count(desired, "task"));
        if self.rotation.targets().len() > 1 {
            text += &match affected[..] {
                [only] => format!(" in {}", only.service.id),
                _ => format!(" in {}", count(affected.len(), "service")),
            };
        }
        if let Some(since) = self.health.impact_since {
            text += &format!(", for {}", format_duration(duration_between(since, now)));
        }
        text
    }

    fn describe_serving(self) -> String {
        let services = &self.health.services;
        let mut labels = Vec::new();
        for health in services {
            let tasks = health.healthy_tasks();
            labels
                .extend(tasks.map(|task| self.revision_label(&health.service.id, &task.revision)));
        }
        let mut groups = Vec::new();
        for label in ["old", "new", "other"] {
            match labels.iter().filter(|other| **other == label).count() {
                0 => {}
                tasks => groups.push(format!("{tasks} {label}")),
            }
        }
        let verb = if labels.len() == 1 { "task is" } else { "tasks are" };
        let mut text = format!("{} {verb} serving", list_all(groups));
        if services.len() > 1 {
            text += &format!(" in {}", count(services.len(), "service"));
        }
        text
    }
}
