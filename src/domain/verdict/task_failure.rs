//! Tells a task that went wrong from one that was merely stopped.

use crate::domain::{Container, Health, StopCode, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskFailure {
    FailedToStart,
    Crashed,
    FailedHealthCheck,
    FailedTargetCheck,
}

impl TaskFailure {
    pub fn of(task: &Task) -> Option<Self> {
        // ECS gives scale-in and a failed health check the same code; only the text differs.
        let says = |words| task.stop_reason.as_deref().is_some_and(|it| it.contains(words));
        match task.stop_code {
            Some(StopCode::FailedToStart) => Some(Self::FailedToStart),
            Some(StopCode::Outside) => None,
            _ if says("ELB health check") => Some(Self::FailedTargetCheck),
            _ if says("health check") => Some(Self::FailedHealthCheck),
            Some(StopCode::EssentialContainerExited) => Some(Self::Crashed),
            Some(StopCode::Scheduler) if !says("Scaling activity") => {
                (task.health == Health::Unhealthy).then_some(Self::FailedHealthCheck)
            }
            // Containers of a task that is being stopped exit with whatever the signal gives.
            _ if task.leaving => None,
            _ => crashed_container(task).map(|_| Self::Crashed),
        }
    }
}

pub fn went_wrong(task: &Task) -> bool {
    TaskFailure::of(task).is_some()
}

/// The container that most likely failed first.
pub fn crashed_container(task: &Task) -> Option<&Container> {
    const TOLD_TO_STOP: [i32; 2] = [137, 143];
    let failed = task.containers.iter().filter(|container| container.has_failed());
    failed.min_by_key(|container| {
        container.reason.is_none() && container.exit_code.is_some_and(|c| TOLD_TO_STOP.contains(&c))
    })
}
