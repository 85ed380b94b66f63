//! The lifecycle of one ECS task, from PROVISIONING to STOPPED.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::resources::Resources;
use super::role::RolePermissions;
use super::task_profile::TaskProfile;
use super::time::{Millis, from_seconds};

/// How long a task with no health check of any kind must be RUNNING before ECS counts it healthy.
const HEALTHY_WITHOUT_CHECKS_AFTER: Millis = 40_000;
/// How long ECS takes to stop a task after a health check fails.
const HEALTH_CHECK_REACTION_TIME: Millis = 2000;
/// A secret value that makes any task that reads it crash.
const WRONG_PASSWORD: &str = "wrong-password";
/// The fault of a task whose password is wrong or has been revoked.
const LOGIN_FAILURE: TaskFault = TaskFault::Crash { after: 0.2 };

/// A fault that is injected into a task. `after` is the number of seconds since it became RUNNING.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum TaskFault {
    /// The main container exits with code 1.
    Crash { after: f64 },
    /// The main container exits with code 0.
    ExitZero { after: f64 },
    /// Each init container exits with code 1.
    InitFails,
    /// The main container is killed for using too much memory.
    OutOfMemory { after: f64 },
    /// The non-essential second container exits, and the task keeps running.
    SidecarCrash { after: f64 },
    /// The container health check starts to fail.
    Unhealthy { after: f64 },
    /// The load balancer's health check always fails.
    UnhealthyTarget,
    /// The task keeps running, but puts the service's CloudWatch alarms in ALARM.
    RaisesAlarm { after: f64 },
    /// The task cannot be placed, because the cluster has no capacity.
    NoCapacity,
    /// The image cannot be pulled.
    NoImage,
    /// The task has no network route to SSM.
    NoRoute,
    /// The image tag now points to a different digest.
    MovedTag,
    /// The task never leaves PROVISIONING.
    NeverStarts,
}

/// A task's `lastStatus` in ECS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TaskStatus {
    /// ECS is preparing the task's resources.
    Provisioning,
    /// The agent is pulling the image and the secrets.
    Pending,
    /// The containers have started.
    Running,
    /// The load balancer is draining the task's connections.
    Deactivating,
    /// The containers are shutting down.
    Stopping,
    /// The task has ended.
    Stopped,
}

/// A simulated ECS task.
#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    /// The task's `startedBy` value. For a service's task, this is the ID of its deployment.
    pub deployment: String,
    /// The ARN of the task definition revision.
    pub revision: String,
    #[serde(rename = "address")]
    pub ip_address: String,
    pub status: TaskStatus,
    /// When the task entered its current status.
    #[serde(rename = "since")]
    pub status_since: Millis,
    pub created_at: Millis,
    /// When the task became RUNNING, if it has.
    pub started_at: Option<Millis>,
    /// The fault that is injected into the task, if any.
    #[serde(rename = "trouble")]
    pub fault: Option<TaskFault>,
    /// How the task behaves apart from its fault.
    #[serde(default)]
    pub profile: TaskProfile,
    /// The number of seconds after its start during which ECS ignores failed health checks.
    #[serde(default)]
    pub grace_period: f64,
    /// Whether an essential container has a health check.
    #[serde(rename = "health_checked")]
    pub has_health_check: bool,
    /// Whether the task is registered with a load balancer.
    #[serde(rename = "balanced")]
    pub load_balanced: bool,
    /// Whether the task has been healthy at any time.
    pub was_healthy: bool,
    /// When and why the task was told to stop. `None` while its desired status is RUNNING.
    pub stop: Option<StopDetails>,
    /// The main container's log lines, each with its time.
    pub log: Vec<(Millis, String)>,
    /// The secret values that the task read when it started.
    pub values: Vec<String>,
}

/// When and why a task was told to stop.
#[derive(Clone, Serialize, Deserialize)]
pub struct StopDetails {
    pub at: Millis,
    /// The task's `stopCode`.
    pub code: String,
    /// The task's `stoppedReason`.
    pub reason: String,
}

/// A change in a task that the service scheduler reacts to.
pub enum TaskEvent {
    /// The task became healthy for the first time.
    BecameHealthy,
    /// The task stopped before it was RUNNING, with this `stoppedReason`.
    FailedToStart(String),
    /// The task was stopped because a container or load balancer health check failed.
    FailedHealthCheck,
    /// The task's essential container exited.
    Exited,
}

impl Task {
    /// Creates a task in PROVISIONING, with no fault and no load balancer.
    pub fn new(started_by: &str, revision: &str, resources: &mut Resources, now: Millis) -> Self {
        let [second, third, fourth, ..] = resources.rng.next_u64().to_le_bytes();
        let has_health_check = |container: &Value| {
            container["healthCheck"].is_object() && container["essential"] != false
        };
        Self {
            id: resources.rng.hex(),
            deployment: started_by.into(),
            revision: revision.into(),
            ip_address: format!("10.{second}.{third}.{fourth}"),
            status: TaskStatus::Provisioning,
            status_since: now,
            created_at: now,
            started_at: None,
            fault: None,
            profile: TaskProfile::default(),
            grace_period: 0.0,
            has_health_check: resources.containers(revision).iter().any(has_health_check),
            load_balanced: false,
            was_healthy: false,
            stop: None,
            log: Vec::new(),
            values: Vec::new(),
        }
    }

    /// Returns whether the task ran for at least `seconds`, up to now or until it was told to stop.
    pub fn has_run_for(&self, seconds: f64, now: Millis) -> bool {
        let until = self.stop.as_ref().map_or(now, |stop| stop.at);
        self.started_at.is_some_and(|started_at| until >= started_at + from_seconds(seconds))
    }

    /// Returns whether the main container has exited with code 0.
    pub fn has_exited_with_zero(&self, now: Millis) -> bool {
        let lifetime = match self.fault {
            Some(TaskFault::ExitZero { after }) => Some(after),
            _ => self.profile.exits_after,
        };
        lifetime.is_some_and(|seconds| self.has_run_for(seconds, now))
    }

    /// Returns the exit code of the task's init containers.
    pub fn init_exit_code(&self) -> i32 {
        if self.fault == Some(TaskFault::InitFails) { 1 } else { self.profile.init_exit_code }
    }

    /// Returns whether the container health check passes, or `None` if there is no result.
    pub fn passes_health_check(&self, resources: &Resources, now: Millis) -> Option<bool> {
        if !self.has_health_check {
            None
        } else if let Some(TaskFault::Unhealthy { after }) = self.fault
            && self.has_run_for(after, now)
        {
            Some(false)
        } else if self.has_run_for(resources.timing.health_check, now) {
            Some(true)
        } else {
            None
        }
    }

    /// Returns whether the load balancer's health check passes, or `None` while the target's state
    /// is `initial`.
    pub fn passes_target_check(&self, resources: &Resources, now: Millis) -> Option<bool> {
        if self.has_run_for(resources.timing.health_check, now) {
            let is_warm = self.has_run_for(self.profile.warm_up, now);
            Some(is_warm && self.fault != Some(TaskFault::UnhealthyTarget))
        } else {
            None
        }
    }

    /// Returns whether the service scheduler counts the task as healthy.
    pub fn is_healthy(&self, resources: &Resources, now: Millis) -> bool {
        if self.stop.is_some() {
            return false;
        }
        if !self.has_health_check && !self.load_balanced {
            return self.started_at.is_some_and(|at| now >= at + HEALTHY_WITHOUT_CHECKS_AFTER);
        }
        (!self.has_health_check || self.passes_health_check(resources, now) == Some(true))
            && (!self.load_balanced || self.passes_target_check(resources, now) == Some(true))
    }

    /// Tells the task to stop, with this `stopCode` and `stoppedReason`.
    pub fn stop(&mut self, code: &str, reason: impl Into<String>, now: Millis) {
        self.stop = Some(StopDetails { at: now, code: code.into(), reason: reason.into() });
        let status = match self.status {
            TaskStatus::Running if self.load_balanced => TaskStatus::Deactivating,
            TaskStatus::Running => TaskStatus::Stopping,
            _ => TaskStatus::Stopped,
        };
        self.set_status(status, now);
    }

    fn set_status(&mut self, status: TaskStatus, now: Millis) {
        self.status = status;
        self.status_since = now;
    }

    /// Advances the task by one simulation step, and returns any event for the scheduler.
    pub fn tick(
        &mut self,
        role: &RolePermissions,
        resources: &mut Resources,
        now: Millis,
    ) -> Option<TaskEvent> {
        let timing = resources.timing;
        let elapsed = now - self.status_since;
        match self.status {
            TaskStatus::Provisioning if self.fault == Some(TaskFault::NeverStarts) => {}
            TaskStatus::Provisioning if elapsed >= from_seconds(timing.start / 3.0) => {
                self.set_status(TaskStatus::Pending, now);
            }
            TaskStatus::Pending if elapsed >= from_seconds(timing.start * 2.0 / 3.0) => {
                return self.start(role, resources, now);
            }
            TaskStatus::Running => return self.tick_running(resources, now),
            TaskStatus::Deactivating if elapsed >= from_seconds(timing.drain) => {
                self.set_status(TaskStatus::Stopping, now);
            }
            TaskStatus::Stopping if elapsed >= from_seconds(timing.stop) => {
                self.set_status(TaskStatus::Stopped, now);
            }
            _ => {}
        }
        None
    }

    /// Starts the containers. As in ECS, this is the only time that the task reads its secrets.
    fn start(
        &mut self,
        role: &RolePermissions,
        resources: &mut Resources,
        now: Millis,
    ) -> Option<TaskEvent> {
        if let Some(reason) = self.start_failure(role, resources) {
            self.stop("TaskFailedToStart", &reason, now);
            return Some(TaskEvent::FailedToStart(reason));
        }
        self.set_status(TaskStatus::Running, now);
        self.started_at = Some(now);
        self.values = resources.values_read_by(&self.revision);
        resources.record_task_start(&self.revision, &self.id, now);
        self.log.push((now, format!("loaded {} secrets", self.values.len())));
        // Many real applications log a secret. This one does too, so that masking can be tested.
        if let Some(secret) = self.values.first() {
            self.log.push((now, format!("connecting with credential {secret}")));
        }
        self.log.push((now, "listening on :8080".into()));
        if self.values.iter().any(|value| value == WRONG_PASSWORD) {
            self.fault = Some(LOGIN_FAILURE);
        }
        None
    }

    /// Stops the task because its main container has exited.
    fn exit(&mut self, now: Millis) -> TaskEvent {
        self.stop("EssentialContainerExited", "Essential container in task exited", now);
        TaskEvent::Exited
    }

    /// Stops a running task that has crashed or failed a health check, or notes that it is healthy.
    fn tick_running(&mut self, resources: &Resources, now: Millis) -> Option<TaskEvent> {
        let has_unusable_key = resources.has_unusable_key(&self.values);
        if has_unusable_key
            || self.values.iter().any(|value| resources.revoked_passwords.contains(value))
        {
            self.fault = Some(LOGIN_FAILURE);
        }
        if let Some(TaskFault::Crash { after } | TaskFault::OutOfMemory { after }) = self.fault
            && self.has_run_for(after, now)
        {
            if has_unusable_key {
                self.log.push((now, "FATAL: InvalidAccessKeyId from s3:PutObject".into()));
            } else if matches!(self.fault, Some(TaskFault::Crash { .. })) {
                let line = "FATAL: password authentication failed for user \"api\"";
                self.log.push((now, line.into()));
            }
            return Some(self.exit(now));
        }
        if self.has_exited_with_zero(now) {
            return Some(self.exit(now));
        }
        let checked_at = now - HEALTH_CHECK_REACTION_TIME;
        let is_past_grace = self.has_run_for(self.grace_period, checked_at);
        if is_past_grace && self.passes_health_check(resources, checked_at) == Some(false) {
            self.stop("ServiceSchedulerInitiated", "Task failed container health checks", now);
            return Some(TaskEvent::FailedHealthCheck);
        }
        if is_past_grace
            && self.load_balanced
            && self.passes_target_check(resources, checked_at) == Some(false)
        {
            let reason = "Task failed ELB health checks in (target-group)";
            self.stop("ServiceSchedulerInitiated", reason, now);
            return Some(TaskEvent::FailedHealthCheck);
        }
        if !self.was_healthy && self.is_healthy(resources, now) {
            self.was_healthy = true;
            return Some(TaskEvent::BecameHealthy);
        }
        None
    }
}
