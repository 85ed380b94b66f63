//! Whether a deployment works, as a pure function of what was observed.

mod checklist;
mod diagnosis;
mod judge;
mod observation;
mod task_failure;

pub use checklist::{CheckStatus, ChecklistItem, Topic};
pub use diagnosis::{Diagnosis, ExecutionRole};
pub use judge::{Assessment, HealthEvaluator, TaskCounts, WatchSpec};
pub use observation::{
    Alarm, AlarmState, CheckRun, DeploymentStage, Observation, OptionalSignal, TargetHealth,
    TargetState,
};
use serde::{Deserialize, Serialize};
pub use task_failure::went_wrong;

use super::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "kebab-case")]
pub enum Verdict {
    Healthy {
        evidence: Vec<ChecklistItem>,
    },
    /// The service wants no tasks, so none has tried the parameters.
    Unproven,
    Failed {
        failure: Failure,
        problem: Problem,
    },
}

impl Verdict {
    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed { .. })
    }

    /// One stable word, for programs.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Healthy { .. } => "healthy",
            Self::Unproven => "unproven",
            Self::Failed { failure, .. } => failure.word(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Failure {
    RolledBack,
    DeploymentFailed,
    CannotStart,
    CrashLoop,
    Unhealthy,
    UnhealthyTargets,
    Alarm,
    CheckFailed,
    NoCapacity,
    Overtaken,
    Timeout,
}

impl Failure {
    fn word(self) -> &'static str {
        match self {
            Self::RolledBack => "rolled-back",
            Self::DeploymentFailed => "deployment-failed",
            Self::CannotStart => "cannot-start",
            Self::CrashLoop => "crash-loop",
            Self::Unhealthy => "unhealthy",
            Self::UnhealthyTargets => "unhealthy-targets",
            Self::Alarm => "alarm",
            Self::CheckFailed => "check-failed",
            Self::NoCapacity => "no-capacity",
            Self::Overtaken => "overtaken",
            Self::Timeout => "timeout",
        }
    }
}

#[cfg(test)]
mod tests;
