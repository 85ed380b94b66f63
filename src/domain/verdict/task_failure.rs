//! Distinguishes a task that failed from one that was stopped for a normal reason.

use crate::domain::{Container, Health, StopCode, Task};

/// The way in which a task failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskFailure {
    /// The task could not start.
    FailedToStart,
    /// An essential container exited, or another container failed.
    Crashed,
    /// A container health check failed.
    FailedHealthCheck,
    /// The load balancer's health check failed.
    FailedTargetCheck,
}

impl TaskFailure {
    /// Returns how `task` failed, or `None` if it did not.
    pub fn from_task(task: &Task) -> Option<Self> {
        // ECS uses the same stop code for scale-in and for a failed health check. Only the text of
        // the reason differs.
        let reason = task.stop_reason.as_deref().unwrap_or_default();
        if task.stop_code == Some(StopCode::FailedToStart) {
            return Some(Self::FailedToStart);
        }
        if task.stop_code == Some(StopCode::External) {
            return None;
        }
        if reason.contains("ELB health check") {
            return Some(Self::FailedTargetCheck);
        }
        if reason.contains("health check") {
            return Some(Self::FailedHealthCheck);
        }
        if task.stop_code == Some(StopCode::EssentialContainerExited) {
            return Some(Self::Crashed);
        }
        if task.stop_code == Some(StopCode::Scheduler) && !reason.contains("Scaling activity") {
            return (task.health == Health::Unhealthy).then_some(Self::FailedHealthCheck);
        }
        // The exit codes of a task that is being stopped come from the signal, and mean nothing.
        if task.stop_requested {
            return None;
        }
        crashed_container(task).map(|_| Self::Crashed)
    }
}

/// Returns whether `task` failed to start, crashed, or failed a health check.
pub fn task_has_failed(task: &Task) -> bool {
    TaskFailure::from_task(task).is_some()
}

/// Returns the container that most likely failed first. One that exited only because of a stop
/// signal is the last choice.
pub fn crashed_container(task: &Task) -> Option<&Container> {
    /// The exit codes that SIGKILL and SIGTERM cause.
    const SIGNAL_EXIT_CODES: [i32; 2] = [137, 143];
    let was_signaled = |container: &&Container| {
        container.reason.is_none()
            && container.exit_code.is_some_and(|code| SIGNAL_EXIT_CODES.contains(&code))
    };
    task.containers.iter().filter(|container| container.has_failed()).min_by_key(was_signaled)
}
