//! The ECS service scheduler, which starts and stops tasks and moves deployments through stages.

use serde_json::Value;

use super::resources::Resources;
use super::service::{LifecycleStage, RolloutState, Service};
use super::task::{Task, TaskEvent, TaskFault, TaskStatus};
use super::time::{MINUTE, Millis, from_seconds};

/// How long a stopped task can still be described.
const STOPPED_TASK_RETENTION: Millis = 60 * MINUTE;
/// The longest delay between launches after repeated task failures.
const MAX_LAUNCH_BACKOFF: Millis = 27 * MINUTE;
/// The delay before the scheduler tries again to place a task in a full cluster.
const PLACEMENT_RETRY_DELAY: Millis = 10_000;

/// The reason that ECS fails a deployment, in the words of ECS's messages.
struct DeploymentFailure {
    /// The feature that detected the failure.
    detector: &'static str,
    cause: &'static str,
    /// Whether that feature is configured to roll back.
    rolls_back: bool,
}

impl Service {
    /// Advances the service by one simulation step.
    pub fn tick(&mut self, resources: &mut Resources, now: Millis) {
        self.autoscale(now);
        self.tick_tasks(resources, now);
        if self.deployment_group.is_some() {
            self.tick_code_deploy(resources, now);
            return;
        }
        if let Some(failure) = self.detect_failure() {
            self.fail_deployment(failure, resources, now);
        }
        self.advance_stage(resources, now);
        self.scale_deployments(resources, now);
    }

    /// Sets the desired count from the time, so that it rises and falls between its limits.
    fn autoscale(&mut self, now: Millis) {
        if let Some(scaling) = self.simulation.autoscaling
            && scaling.max_tasks > scaling.min_tasks
        {
            let range = scaling.max_tasks - scaling.min_tasks;
            let interval = from_seconds(scaling.interval_seconds).max(1);
            let position_in_cycle = (now / interval) as usize % (2 * range);
            self.desired = scaling.min_tasks + position_in_cycle.abs_diff(range);
        }
    }

    /// Advances each task, and updates the failure counts and the alarm state.
    fn tick_tasks(&mut self, resources: &mut Resources, now: Millis) {
        self.tasks.retain(|task| {
            task.status != TaskStatus::Stopped || now < task.status_since + STOPPED_TASK_RETENTION
        });
        let mut messages = Vec::new();
        for task in &mut self.tasks {
            if let Some(TaskFault::RaisesAlarm { after }) = task.fault
                && task.stop.is_none()
                && task.has_run_for(after, now)
            {
                self.in_alarm_since.get_or_insert(now);
            }
            let Some(event) = task.tick(&self.simulation.role, resources, now) else { continue };
            let deployment =
                self.deployments.iter_mut().find(|deployment| deployment.id == task.deployment);
            let Some(deployment) = deployment else { continue };
            match &event {
                TaskEvent::BecameHealthy => deployment.failures_in_a_row = 0,
                // ECS does not count a container that starts and then exits as a failure.
                TaskEvent::Exited => {}
                TaskEvent::FailedToStart(_) | TaskEvent::FailedHealthCheck => {
                    deployment.failed_tasks += 1;
                    deployment.failures_in_a_row += 1;
                    let doublings = (deployment.failures_in_a_row / self.desired.max(1)).min(20);
                    deployment.next_launch = now + MAX_LAUNCH_BACKOFF.min(500 << doublings);
                }
            }
            if let TaskEvent::FailedToStart(reason) = event {
                messages.push(format!("was unable to place a task. Reason: {reason}."));
            }
        }
        for message in &messages {
            self.add_event(message, resources, now);
        }

        // The alarm returns to OK once every task that causes it has stopped.
        let raises_alarm = |fault| matches!(fault, Some(TaskFault::RaisesAlarm { .. }));
        let causes_alarm =
            |task: &Task| raises_alarm(task.fault) && task.status != TaskStatus::Stopped;
        if raises_alarm(self.simulation.fault) && !self.tasks.iter().any(causes_alarm) {
            self.in_alarm_since = None;
        }
    }

    /// Checks the primary deployment against the circuit breaker and the deployment alarms.
    fn detect_failure(&self) -> Option<DeploymentFailure> {
        let primary = self.primary();
        if primary.rollout != RolloutState::InProgress {
            return None;
        }
        let breaker = &self.deployment_config()["deploymentCircuitBreaker"];
        let threshold = self.desired.div_ceil(2).clamp(3, 200);
        if breaker["enable"] == true && primary.failures_in_a_row >= threshold {
            return Some(DeploymentFailure {
                detector: "circuit breaker",
                cause: "tasks failed to start",
                rolls_back: breaker["rollback"] == true,
            });
        }
        let alarms = &self.deployment_config()["alarms"];
        // ECS ignores an alarm that was already in ALARM when the deployment began.
        let has_new_alarm = self.in_alarm_since.is_some_and(|since| since > primary.created_at);
        if alarms["enable"] == true && !primary.was_completed && has_new_alarm {
            return Some(DeploymentFailure {
                detector: "alarm",
                cause: "alarm detected",
                rolls_back: alarms["rollback"] == true,
            });
        }
        None
    }

    /// Marks the primary deployment FAILED. If so configured, rolls back by making the most recent
    /// completed deployment the primary again.
    fn fail_deployment(
        &mut self,
        failure: DeploymentFailure,
        resources: &mut Resources,
        now: Millis,
    ) {
        let DeploymentFailure { detector, cause, rolls_back } = failure;
        let failed = &mut self.deployments[0];
        failed.rollout = RolloutState::Failed;
        failed.reason = format!("ECS deployment {detector}: {cause}.");
        let message = format!("(deployment {}) deployment failed: {cause}.", failed.id);
        self.add_event(&message, resources, now);

        let last_completed = self.deployments[1..].iter().position(|older| older.was_completed);
        if rolls_back && let Some(index) = last_completed {
            let mut restored = self.deployments.remove(index + 1);
            let id = restored.id.clone();
            restored.reason =
                format!("ECS deployment {detector}: rolling back to deploymentId {id}.");
            restored.rollout = RolloutState::InProgress;
            restored.stage = LifecycleStage::CleanUp;
            restored.failures_in_a_row = 0;
            self.add_event(&format!("rolling back to deployment {id}."), resources, now);
            self.deployments.insert(0, restored);
        }
    }

    /// Returns whether the strategy is blue/green, linear or canary. These keep all of the old
    /// tasks running until the CLEAN_UP stage.
    fn shifts_traffic(&self) -> bool {
        let strategy = self.deployment_config()["strategy"].as_str();
        strategy.is_some_and(|strategy| strategy != "ROLLING")
    }

    /// Returns the minimum time that a deployment stays in `stage`.
    fn stage_duration(&self, stage: LifecycleStage) -> Millis {
        let config = self.deployment_config();
        let minutes_or = |value: &Value, default: f64| {
            (value.as_f64().unwrap_or(default) * MINUTE as f64) as Millis
        };
        let has_bake_time = self.shifts_traffic() || config["alarms"]["enable"] == true;
        match (stage, config["strategy"].as_str()) {
            (LifecycleStage::ProductionTrafficShift, Some("LINEAR")) => {
                let linear = &config["linearConfiguration"];
                let step_percent = linear["stepPercent"].as_f64().unwrap_or(10.0).max(3.0);
                let steps = (100.0 / step_percent).ceil() as Millis;
                minutes_or(&linear["stepBakeTimeInMinutes"], 6.0).saturating_mul(steps - 1)
            }
            (LifecycleStage::ProductionTrafficShift, Some("CANARY")) => {
                minutes_or(&config["canaryConfiguration"]["canaryBakeTimeInMinutes"], 10.0)
            }
            (LifecycleStage::BakeTime, _) if has_bake_time => {
                minutes_or(&config["bakeTimeInMinutes"], 3.0)
            }
            _ => 0,
        }
    }

    fn has_pause_hook(&self) -> bool {
        let hooks = self.deployment_config()["lifecycleHooks"].as_array();
        hooks.is_some_and(|hooks| hooks.iter().any(|hook| hook["targetType"] == "PAUSE"))
    }

    /// Moves the primary deployment to its next stage when it is ready, and removes older
    /// deployments that are no longer needed.
    fn advance_stage(&mut self, resources: &mut Resources, now: Millis) {
        use LifecycleStage::{BakeTime, CleanUp, PostScaleUp, ProductionTrafficShift, ScaleUp};

        let primary = self.primary();
        let older = &self.deployments[1..];
        let can_advance = primary.rollout == RolloutState::InProgress
            && self.healthy_count(&primary.id, resources, now) >= self.desired;

        let mut next_stage = None;
        if can_advance {
            let old_tasks_stopped = older.iter().all(|old| !has_live_tasks(&self.tasks, &old.id));
            let time_is_up = now - primary.stage_since >= self.stage_duration(primary.stage);
            next_stage = match primary.stage {
                ScaleUp if self.shifts_traffic() => {
                    let pauses = self.has_pause_hook() && !older.is_empty();
                    Some(if pauses { PostScaleUp } else { ProductionTrafficShift })
                }
                ScaleUp if old_tasks_stopped => Some(BakeTime),
                ProductionTrafficShift if time_is_up => Some(BakeTime),
                BakeTime if time_is_up => Some(CleanUp),
                CleanUp if old_tasks_stopped => return self.complete_deployment(resources, now),
                ScaleUp | PostScaleUp | ProductionTrafficShift | BakeTime | CleanUp => None,
            };
        }
        // The deployment that ECS would roll back to stays listed, even with no tasks.
        let obsolete: Vec<_> = older
            .iter()
            .filter(|old| !old.was_completed && !has_live_tasks(&self.tasks, &old.id))
            .map(|old| old.id.clone())
            .collect();
        self.deployments.retain(|deployment| !obsolete.contains(&deployment.id));
        if let Some(stage) = next_stage {
            self.deployments[0].set_stage(stage, now);
        }
    }

    /// Marks the primary deployment COMPLETED and removes all others.
    pub fn complete_deployment(&mut self, resources: &mut Resources, now: Millis) {
        self.deployments.truncate(1);
        let primary = &mut self.deployments[0];
        primary.rollout = RolloutState::Completed;
        primary.was_completed = true;
        primary.reason = format!("ECS deployment {} completed.", primary.id);
        primary.set_stage(LifecycleStage::CleanUp, now);
        let message = format!("(deployment {}) deployment completed.", primary.id);
        self.add_event(&message, resources, now);
        self.add_event("has reached a steady state.", resources, now);
    }

    /// Returns the number of healthy tasks in the deployment with this ID.
    pub(super) fn healthy_count(&self, id: &str, resources: &Resources, now: Millis) -> usize {
        let tasks = self.tasks.iter().filter(|task| task.deployment == id);
        tasks.filter(|task| task.is_healthy(resources, now)).count()
    }

    /// Returns the number of tasks in the deployment with this ID that have not been told to stop.
    pub(super) fn active_count(&self, id: &str) -> usize {
        self.tasks.iter().filter(|task| task.deployment == id && task.stop.is_none()).count()
    }

    fn configured_percent(&self, field: &str, default: u64) -> usize {
        self.deployment_config()[field].as_u64().unwrap_or(default).min(10_000) as usize
    }

    /// Returns the number of tasks that must stay healthy during a deployment.
    fn min_healthy_tasks(&self) -> usize {
        let default = if self.is_daemon() { 0 } else { 100 };
        (self.desired * self.configured_percent("minimumHealthyPercent", default)).div_ceil(100)
    }

    /// Returns the number of tasks that may exist at once during a deployment.
    fn max_tasks(&self) -> usize {
        if self.shifts_traffic() {
            return usize::MAX;
        }
        let default = if self.is_daemon() { 100 } else { 200 };
        self.desired * self.configured_percent("maximumPercent", default) / 100
    }

    /// Returns each deployment's index and the number of tasks that it should have.
    ///
    /// Older deployments supply the healthy tasks that the primary does not have yet. So during a
    /// rollout, the last completed deployment still starts tasks with the old revision, both to
    /// replace failed tasks and to scale out.
    fn target_counts(&self, resources: &Resources, now: Millis) -> Vec<(usize, usize)> {
        let primary = self.primary();
        let mut shortfall = if self.shifts_traffic() && primary.stage != LifecycleStage::CleanUp {
            self.desired
        } else {
            let can_double = self.max_tasks() >= 2 * self.desired;
            let needed = if can_double { self.desired } else { self.min_healthy_tasks() };
            needed.saturating_sub(self.healthy_count(&primary.id, resources, now))
        };

        let mut targets = vec![(0, self.desired)];
        // A deployment that never completed only keeps the healthy tasks it has, so it goes first.
        let mut older: Vec<_> = (1..self.deployments.len()).collect();
        older.sort_by_key(|&index| self.deployments[index].was_completed);
        for index in older {
            let deployment = &self.deployments[index];
            let count = if deployment.was_completed {
                shortfall
            } else {
                shortfall.min(self.healthy_count(&deployment.id, resources, now))
            };
            targets.push((index, count));
            shortfall -= count;
        }
        targets
    }

    /// Stops and starts tasks to bring each deployment to its target count.
    fn scale_deployments(&mut self, resources: &mut Resources, now: Millis) {
        let max_tasks = self.max_tasks();
        let targets = self.target_counts(resources, now);
        for &(index, target) in &targets {
            self.stop_excess_tasks(index, target, resources, now);
        }
        for (index, target) in targets {
            // A daemon's task occupies its instance until it has fully stopped.
            let uses_capacity = |task: &&Task| {
                if self.is_daemon() {
                    task.status != TaskStatus::Stopped
                } else {
                    task.stop.is_none()
                }
            };
            let room = max_tasks.saturating_sub(self.tasks.iter().filter(uses_capacity).count());
            let missing = target.saturating_sub(self.active_count(&self.deployments[index].id));
            self.launch_tasks(index, missing.min(room), resources, now);
        }
    }

    /// Stops tasks of the deployment at `index` until `target` remain. Tasks that are not healthy
    /// are stopped first, then the newest.
    pub(super) fn stop_excess_tasks(
        &mut self,
        index: usize,
        target: usize,
        resources: &mut Resources,
        now: Millis,
    ) {
        let id = &self.deployments[index].id;
        let excess = self.active_count(id).saturating_sub(target);
        if excess == 0 {
            return;
        }
        let reason = format!("Scaling activity initiated by (deployment {})", self.primary().id);
        let mut tasks: Vec<_> = self
            .tasks
            .iter_mut()
            .rev()
            .filter(|task| task.deployment == *id && task.stop.is_none())
            .collect();
        tasks.sort_by_key(|task| task.is_healthy(resources, now));
        tasks.truncate(excess);
        for task in &mut tasks {
            task.stop("ServiceSchedulerInitiated", &reason, now);
        }
        let list = format_task_list(tasks.iter().map(|task| &**task));
        self.add_event(&format!("has stopped {excess} running tasks: {list}."), resources, now);
    }

    /// Launches `count` tasks for the deployment at `index`, unless it has failed or is backing
    /// off.
    pub(super) fn launch_tasks(
        &mut self,
        index: usize,
        count: usize,
        resources: &mut Resources,
        now: Millis,
    ) {
        let deployment = &self.deployments[index];
        if count == 0 || deployment.rollout == RolloutState::Failed || now < deployment.next_launch
        {
            return;
        }
        let fault = self.fault_for(&deployment.revision, resources);
        if fault == Some(TaskFault::NoCapacity) {
            self.deployments[index].next_launch = now + PLACEMENT_RETRY_DELAY;
            let message = "was unable to place a task because no container instance met all of \
                           its requirements.";
            self.add_event(message, resources, now);
            return;
        }
        let mut tasks = Vec::new();
        for _ in 0..count {
            let mut task = Task::new(&deployment.id, &deployment.revision, resources, now);
            task.fault = fault;
            task.load_balanced = self.load_balancer().is_some();
            tasks.push(task);
        }
        let list = format_task_list(tasks.iter());
        self.add_event(&format!("has started {count} tasks: {list}."), resources, now);
        self.tasks.extend(tasks);
    }
}

/// Returns whether the deployment with this ID has any task that is not yet STOPPED.
pub(super) fn has_live_tasks(tasks: &[Task], deployment_id: &str) -> bool {
    tasks.iter().any(|task| task.deployment == deployment_id && task.status != TaskStatus::Stopped)
}

/// Lists up to ten tasks in the format of a service event.
fn format_task_list<'a>(tasks: impl Iterator<Item = &'a Task>) -> String {
    let labels: Vec<_> = tasks.take(10).map(|task| format!("(task {})", task.id)).collect();
    labels.join(" ")
}
