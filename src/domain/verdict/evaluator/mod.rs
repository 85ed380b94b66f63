//! Evaluates a series of observations until it can decide whether a deployment is healthy.

mod failure;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::checklist::Checklist;
use super::diagnosis::CHECK_LOG_AND_VALUES;
use super::task_failure::TaskFailure;
use super::{
    Assessment, CheckStatus, ChecklistItem, Diagnosis, Observation, TargetState, TaskCounts, Topic,
    Verdict, WatchSpec,
};
use crate::domain::text::{duration_between, format_duration};
use crate::domain::{CodeDeployWait, Health, Task};

/// The longest time between two observations that still counts as continuous watching.
const MAX_OBSERVATION_GAP: Duration = Duration::from_secs(15);

/// Tracks the health of one deployment across observations.
#[derive(Default)]
pub struct HealthEvaluator {
    spec: WatchSpec,
    last_observed_at: Option<Timestamp>,
    /// The time spent watching, not counting interruptions and pauses.
    elapsed: Duration,
    /// When the current stability period began.
    stable_since: Option<Timestamp>,
    /// Since when the service has not listed our deployment.
    unlisted_since: Option<Timestamp>,
    /// How long ECS has been unable to place a task while the deployment made no other progress.
    unplaced_for: Duration,
    /// Our tasks that have failed, by task ID. They are kept because ECS forgets stopped tasks.
    failures: BTreeMap<String, TaskFailure>,
    /// The IDs of the tasks that an earlier watch has already evaluated.
    ignored_tasks: BTreeSet<String>,
    diagnosis: Option<Diagnosis>,
    /// The first runtime ID of each container, by task ID and container name. A container whose
    /// runtime ID changes has been restarted.
    runtime_ids: BTreeMap<(String, String), String>,
    /// The image digests that the tasks of other deployments ran, by container name.
    old_digests: BTreeMap<String, BTreeSet<String>>,
}

impl HealthEvaluator {
    /// Creates an evaluator that has observed nothing yet.
    pub fn new(spec: WatchSpec) -> Self {
        Self { spec, ..Self::default() }
    }

    /// Evaluates the next observation. The watch is over when the result contains a verdict.
    pub fn observe(&mut self, observation: &Observation) -> Assessment {
        if self.last_observed_at.is_none() {
            self.ignore_earlier_tasks(observation);
        }
        let watched = self.advance_clock(observation);
        let (our_tasks, old_tasks): (Vec<&Task>, Vec<&Task>) = observation
            .tasks
            .iter()
            .map(Arc::as_ref)
            .partition(|task| task.deployment == self.spec.deployment);
        let serving: Vec<_> = our_tasks.iter().copied().filter(|task| task.is_serving()).collect();
        let earlier_failures = self.failures.len();
        for task in &our_tasks {
            self.record_failure(task);
        }

        let counts = TaskCounts {
            desired: observation.service.desired,
            starting: our_tasks.iter().filter(|task| task.is_starting()).count(),
            running: serving.len(),
            healthy: serving.iter().filter(|task| self.is_healthy(task, observation)).count(),
            failed: self.failures.len(),
            old_running: old_tasks
                .iter()
                .filter(|task| !task.stop_requested && !task.is_stopped())
                .count(),
            old_draining: old_tasks.iter().filter(|task| task.is_draining()).count(),
        };
        let crash_count = self.failure_count(TaskFailure::Crashed);
        let mut checklist =
            Checklist { spec: &self.spec, observation, counts, serving: &serving, crash_count }
                .items();
        let ready_for_check_commands = is_ready_for_check_commands(&checklist, observation);
        let nothing_blocks = checklist.iter().all(|item| !item.status.blocks());

        let has_new_failure = self.failures.len() > earlier_failures;
        if has_new_failure || serving.is_empty() {
            self.stable_since = None;
        } else if nothing_blocks {
            self.stable_since.get_or_insert(observation.at);
        } else if !is_only_scaling_out(&checklist) {
            self.stable_since = None;
        }
        let stability = self.stability_item(observation.at);
        let is_stable = !stability.status.blocks();
        checklist.push(stability);
        let placement_diagnosis = self.track_placement(observation, counts, watched);

        let mut assessment = Assessment {
            counts,
            checklist,
            diagnosis: self.diagnosis.clone().or(placement_diagnosis),
            warnings: self.image_change_warnings(&serving, &old_tasks),
            elapsed: self.elapsed,
            timeout: self.spec.timeout,
            ready_for_check_commands,
            verdict: None,
        };
        assessment.verdict = if let Some(failed) = self.failure_verdict(observation, &assessment) {
            Some(failed)
        } else if nothing_blocks && counts.desired == 0 {
            Some(Verdict::NotVerified)
        } else if nothing_blocks && is_stable {
            Some(Verdict::Healthy { evidence: assessment.checklist.clone() })
        } else {
            self.timeout_verdict(&assessment)
        };
        assessment
    }

    fn ignore_earlier_tasks(&mut self, observation: &Observation) {
        let Some(cutoff) = self.spec.ignore_failures_before else { return };
        for task in &observation.tasks {
            if task.ended_at.is_some_and(|ended_at| ended_at < cutoff) {
                self.ignored_tasks.insert(task.id.clone());
            }
        }
    }

    /// Updates the timers, and returns how much time counts as watched since the last observation.
    fn advance_clock(&mut self, observation: &Observation) -> Duration {
        let now = observation.at;
        let previous = self.last_observed_at.replace(now).unwrap_or(now);
        let gap = duration_between(previous, now);
        let max_gap = MAX_OBSERVATION_GAP * self.spec.poll_interval_factor.max(1);
        if gap > max_gap {
            self.stable_since = None;
            self.unlisted_since = None;
        }
        let watched = if observation.is_paused() { Duration::ZERO } else { gap.min(max_gap) };
        self.elapsed += watched;
        if observation.service.deployment(&self.spec.deployment).is_some() {
            self.unlisted_since = None;
        } else {
            self.unlisted_since.get_or_insert(now);
        }
        watched
    }

    /// Records the failure of `task`, if it has failed and that has not been recorded yet.
    fn record_failure(&mut self, task: &Task) {
        if self.ignored_tasks.contains(&task.id) || self.failures.contains_key(&task.id) {
            return;
        }
        let task = &*self.spec.without_existing_faults(task);
        if let Some(failure) = TaskFailure::from_task(task) {
            self.failures.insert(task.id.clone(), failure);
            // A crash ends the watch, so it matters more than an earlier failed start.
            let is_first_crash =
                failure == TaskFailure::Crashed && self.failure_count(failure) == 1;
            if self.diagnosis.is_none() || is_first_crash {
                self.diagnosis = Diagnosis::from_task(task, &self.spec.role, &self.spec.mask);
            }
        } else if let Some(container) = self.restarted_container(task) {
            self.failures.insert(task.id.clone(), TaskFailure::Crashed);
            let cause = format!("container {container} was restarted");
            let diagnosis = Diagnosis::new(cause, CHECK_LOG_AND_VALUES);
            self.diagnosis = Some(diagnosis.with_log(task, Some(&container)));
        }
    }

    /// Returns the name of a container of `task` that has restarted since it was first observed.
    fn restarted_container(&mut self, task: &Task) -> Option<String> {
        if !task.is_serving() {
            return None;
        }
        for container in &task.containers {
            let Some(runtime_id) = &container.runtime_id else { continue };
            let key = (task.id.clone(), container.name.clone());
            let first_id = self.runtime_ids.entry(key).or_insert_with(|| runtime_id.clone());
            if first_id != runtime_id {
                return Some(container.name.clone());
            }
        }
        None
    }

    fn failure_count(&self, kind: TaskFailure) -> usize {
        self.failures.values().filter(|&&failure| failure == kind).count()
    }

    /// Returns whether `task` passes the container and load balancer health checks that apply.
    fn is_healthy(&self, task: &Task, observation: &Observation) -> bool {
        if self.spec.has_health_check && task.health != Health::Healthy {
            return false;
        }
        if observation.service.load_balancers.is_empty() || observation.targets.is_err() {
            return true;
        }
        observation.target_of(task).is_some_and(|target| target.state >= TargetState::Unchecked)
    }

    /// Returns the checklist item for the stability period.
    fn stability_item(&self, now: Timestamp) -> ChecklistItem {
        let required = self.spec.stability_period;
        let Some(since) = self.stable_since else {
            let detail = format!("{} after checks pass", format_duration(required));
            return ChecklistItem::new(Topic::StabilityPeriod, CheckStatus::Waiting, detail);
        };
        let stable_for = duration_between(since, now).min(required);
        let status =
            if stable_for == required { CheckStatus::Passed } else { CheckStatus::Waiting };
        let detail = format!("{} of {}", format_duration(stable_for), format_duration(required));
        ChecklistItem::new(Topic::StabilityPeriod, status, detail)
    }

    /// Tracks how long ECS has been unable to place a task, and returns a diagnosis if it currently
    /// is. ECS reports a lack of capacity only in the text of a service event.
    fn track_placement(
        &mut self,
        observation: &Observation,
        counts: TaskCounts,
        watched: Duration,
    ) -> Option<Diagnosis> {
        let start = self.spec.start_time(observation)?;
        // The old revision may scale out meanwhile, so only a new task of our deployment shows that
        // an earlier placement failure is over.
        let last_placed_at = observation
            .tasks
            .iter()
            .filter(|task| task.deployment == self.spec.deployment)
            .filter_map(|task| task.created_at)
            .fold(start, Timestamp::max);
        let events = observation.service.events.iter();
        let failure_event = events
            .take_while(|event| event.at >= last_placed_at)
            .find(|event| is_placement_failure(&event.message));
        let needs_more_tasks = counts.running + counts.starting < counts.desired;
        let event = match failure_event {
            Some(event) if needs_more_tasks => event,
            _ => {
                self.unplaced_for = Duration::ZERO;
                return None;
            }
        };
        let is_stalled =
            counts.starting == 0 && counts.old_draining == 0 && counts.healthy == counts.running;
        if is_stalled {
            self.unplaced_for += watched;
        }
        Some(Diagnosis::new(
            self.spec.mask.apply(&event.message),
            "Add capacity to the cluster, or let the deployment stop an old task first \
             (minimumHealthyPercent, maximumPercent).",
        ))
    }

    /// Returns a warning for each container whose new tasks run a different image than before.
    fn image_change_warnings(&mut self, serving: &[&Task], old_tasks: &[&Task]) -> Vec<String> {
        let active_old_tasks = old_tasks.iter().filter(|task| !task.is_stopped());
        for container in active_old_tasks.flat_map(|task| &task.containers) {
            if let Some(digest) = &container.digest {
                self.old_digests.entry(container.name.clone()).or_default().insert(digest.clone());
            }
        }
        let mut changed = BTreeSet::new();
        for container in serving.iter().flat_map(|task| &task.containers) {
            if let Some(old_digests) = self.old_digests.get(&container.name)
                && let Some(digest) = &container.digest
                && !old_digests.contains(digest)
            {
                changed.insert(&container.name);
            }
        }
        let warning = |name| {
            format!(
                "Container {name} is running a different image digest than before. Its tag has \
                 moved, so this deployment also ships new code."
            )
        };
        changed.into_iter().map(warning).collect()
    }
}

/// Returns whether the deployment is far enough along to run the check commands.
fn is_ready_for_check_commands(checklist: &[ChecklistItem], observation: &Observation) -> bool {
    // While CodeDeploy waits to terminate the old task set, the new tasks have the traffic, and it
    // can still be moved back immediately. That is the best time to run the checks.
    let awaits_termination = observation.code_deploy_wait() == Some(CodeDeployWait::Termination);
    checklist.iter().filter(|item| item.status.blocks()).all(|item| match item.topic {
        Topic::Checks => true,
        Topic::Deployment | Topic::OldTasks => awaits_termination,
        Topic::NewTasks
        | Topic::Crashes
        | Topic::Health
        | Topic::Targets
        | Topic::Alarms
        | Topic::StabilityPeriod => false,
    })
}

/// Returns whether the checklist is waiting only for more tasks to start and become healthy.
///
/// Tasks that auto scaling adds do not restart the stability period, or a busy service would never
/// finish it. The final result still waits for them.
fn is_only_scaling_out(checklist: &[ChecklistItem]) -> bool {
    checklist.iter().filter(|item| item.status.blocks()).all(|item| {
        item.status == CheckStatus::Waiting
            && matches!(item.topic, Topic::NewTasks | Topic::Health | Topic::Targets)
    })
}

fn is_placement_failure(event_message: &str) -> bool {
    (event_message.contains("unable to place") && !event_message.contains("ResourceInit"))
        || event_message.contains("unable to stop or start")
}
