//! Which failure it is, if it is one. The first that fits is the fullest story.

use super::{
    Assessment, HealthEvaluator, PLACEMENT_PATIENCE, STALE_READS, STRIKES, TaskCounts, WatchSpec,
};
use crate::domain::ErrorKind;
use crate::domain::Remedy;
use crate::domain::text::{between, count, span};
use crate::domain::verdict::diagnosis::DOUBT_THE_VALUES;
use crate::domain::verdict::task_failure::TaskFailure;
use crate::domain::verdict::{
    CheckStatus, ChecklistItem, Diagnosis, Failure, Observation, Topic, Verdict,
};

impl HealthEvaluator {
    pub(super) fn failure(&self, seen: &Observation, assessment: &Assessment) -> Option<Verdict> {
        let long_unlisted =
            self.unlisted_since.is_some_and(|it| between(it, seen.at) >= STALE_READS);
        let ours = seen.service.deployment(&self.brief.deployment);
        let diagnosis = assessment.diagnosis.clone();
        let ecs_says = || {
            let reasons = ours.into_iter().chain(seen.service.primary());
            let reason =
                reasons.filter_map(|it| it.reason.as_deref()).next().unwrap_or("no reason given");
            let fix = match seen.service.steering {
                Some(_) => format!(
                    "Read the events of deployment {} in CodeDeploy.",
                    self.brief.deployment.0
                ),
                None => "Read the service's events.".into(),
            };
            Diagnosis::new(self.brief.mask.apply(reason), fix)
        };
        let alarm = self.brief.raised_alarm(seen).map(|alarm| {
            Diagnosis::new(format!("alarm {} began to ring", alarm.name), DOUBT_THE_VALUES)
        });
        let tasks = |trouble| match self.brief.returning {
            true => format!("{} of the old revision", count(self.count(trouble), "task")),
            false => count(self.count(trouble), "new task"),
        };
        let striking_out = seen.checks.iter().find(|check| check.failures_in_a_row >= STRIKES);

        // A read with news from after our first task cannot be from before our deployment.
        let first_task = seen
            .tasks
            .iter()
            .filter(|it| it.deployment == self.brief.deployment)
            .filter_map(|it| it.created_at)
            .min();
        let fresh = first_task
            .is_some_and(|first| seen.service.events.iter().any(|event| event.at > first));
        let displaced = ours.map_or(fresh || long_unlisted, |ours| !ours.primary);
        let (failure, summary, diagnosis) = if let Some(primary) =
            seen.service.primary().filter(|_| displaced)
        {
            let earlier = ours.is_some_and(|ours| primary.created_at < ours.created_at);
            if earlier || Some(&primary.id) == self.brief.replaced.as_ref() {
                let summary =
                    format!("{} rolled back to {}", seen.service.deployer(), primary.revision);
                (Failure::RolledBack, summary, diagnosis.or(alarm).or_else(|| Some(ecs_says())))
            } else {
                let diagnosis = Diagnosis::new(
                    format!("the service is now on {}, not on our deployment", primary.revision),
                    "Their work is left alone. Adopt it if it names the new parameters, or else roll back.",
                );
                (Failure::Overtaken, "someone else deployed".into(), Some(diagnosis))
            }
        } else if self.count(TaskFailure::Crashed) > 0 {
            (Failure::CrashLoop, format!("{} crashed", tasks(TaskFailure::Crashed)), diagnosis)
        } else if self.count(TaskFailure::FailedToStart) >= STRIKES {
            (
                Failure::CannotStart,
                format!("{} could not start", tasks(TaskFailure::FailedToStart)),
                diagnosis,
            )
        } else if self.count(TaskFailure::FailedTargetCheck) >= STRIKES {
            let summary = format!(
                "the load balancer found {} unhealthy",
                tasks(TaskFailure::FailedTargetCheck)
            );
            (Failure::UnhealthyTargets, summary, diagnosis)
        } else if self.count(TaskFailure::FailedHealthCheck) >= STRIKES {
            (
                Failure::Unhealthy,
                format!("{} turned unhealthy", tasks(TaskFailure::FailedHealthCheck)),
                diagnosis,
            )
        } else if alarm.is_some() {
            (Failure::Alarm, "a deployment alarm went off".into(), alarm)
        } else if ours.is_some_and(|ours| ours.has_failed()) {
            (
                Failure::DeploymentFailed,
                format!("{} gave the deployment up", seen.service.deployer()),
                diagnosis.or_else(|| Some(ecs_says())),
            )
        } else if let Some(check) = striking_out {
            let how = check.latest.as_ref().and_then(|(result, _)| result.clone().err());
            let cause = format!("`{}` {}", check.command, how.unwrap_or_default());
            let diagnosis = Diagnosis::new(cause, "Read its output, and run it by hand.");
            (
                Failure::CheckFailed,
                format!("a check failed {STRIKES} times in a row"),
                Some(diagnosis),
            )
        } else if self.unplaced_for >= PLACEMENT_PATIENCE {
            (Failure::NoCapacity, "ECS has no capacity to place new tasks".into(), diagnosis)
        } else {
            return None;
        };
        Some(failed(failure, summary, diagnosis))
    }

    /// A soak that is under way may finish, and a tenth of the timeout again is its margin.
    pub(super) fn timeout(&self, assessment: &Assessment) -> Option<Verdict> {
        let WatchSpec { timeout, soak, .. } = self.brief;
        let limit =
            if self.soaking_since.is_some() { timeout + soak + timeout / 10 } else { timeout };
        if self.elapsed < limit {
            return None;
        }
        // Deferred clean-up and scale-in protection keep old tasks for days. A rollback mends neither.
        let TaskCounts { healthy, desired, failed, old_running, old_draining, .. } =
            assessment.tally;
        let lingering = |item: &ChecklistItem| match item.mark {
            CheckStatus::Waiting => matches!(
                item.topic,
                Topic::Deployment | Topic::OldTasks | Topic::Checks | Topic::Soak
            ),
            mark => !mark.blocks(),
        };
        let only_old_tasks = healthy >= desired
            && failed == 0
            && old_running + old_draining > 0
            && assessment.checklist.iter().all(lingering);
        let summary = format!("no verdict within {}", span(timeout));
        let problem = if only_old_tasks {
            ErrorKind::Refused
                .problem(summary)
                .next("The new tasks are healthy. Resume once the old ones are gone.")
        } else {
            ErrorKind::Error.problem(summary).offering(Remedy::ExtendTimeout)
        };
        let problem = problem
            .because(format!("still waiting for {}", assessment.outstanding(self.brief.returning)));
        Some(Verdict::Failed { failure: Failure::Timeout, problem })
    }
}

fn failed(failure: Failure, summary: String, diagnosis: Option<Diagnosis>) -> Verdict {
    let kind = if failure == Failure::Overtaken { ErrorKind::Overtaken } else { ErrorKind::Error };
    let problem = match diagnosis {
        Some(Diagnosis { cause, fix, .. }) => kind.problem(summary).because(cause).next(fix),
        None => kind.problem(summary),
    };
    Verdict::Failed { failure, problem }
}
