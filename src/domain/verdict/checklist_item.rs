//! The items of the checklist that shows whether a deployment is healthy.

use serde::{Deserialize, Serialize};

/// The status of one condition for a healthy deployment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChecklistItem {
    pub topic: Topic,
    #[serde(rename = "mark")]
    pub status: CheckStatus,
    /// A few words that explain the status, such as `2 of 3 running`.
    pub detail: String,
}

impl ChecklistItem {
    /// Creates an item from its three fields.
    pub(super) fn new(topic: Topic, status: CheckStatus, detail: impl Into<String>) -> Self {
        Self { topic, status, detail: detail.into() }
    }
}

/// One condition for a healthy deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    /// The deployment is primary and has completed.
    Deployment,
    /// The desired number of the deployment's tasks is running.
    NewTasks,
    /// The tasks of other deployments have stopped.
    OldTasks,
    /// No task has crashed.
    Crashes,
    /// The container health checks pass.
    Health,
    /// The load balancer's health checks pass.
    Targets,
    /// No deployment alarm is in ALARM.
    Alarms,
    /// The check commands succeed.
    Checks,
    /// The other conditions have passed for the whole stability period.
    #[serde(rename = "soak")]
    StabilityPeriod,
}

impl Topic {
    /// Returns the short name that is shown for this condition.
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
            Self::StabilityPeriod => "stability",
        }
    }

    /// Returns the label, with "new" and "old" swapped in a rollback. There, the tasks that have to
    /// start are those of the old revision.
    pub fn label_for(self, is_rollback: bool) -> &'static str {
        match self {
            Self::NewTasks if is_rollback => Self::OldTasks.label(),
            Self::OldTasks if is_rollback => Self::NewTasks.label(),
            topic => topic.label(),
        }
    }
}

/// The status of a checklist item or a preflight check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    /// The condition is true.
    Passed,
    /// The condition is not true yet.
    Waiting,
    /// The condition is false.
    Failed,
    /// The condition could not be checked. This blocks nothing, but is never shown as passed.
    Unknown,
}

impl CheckStatus {
    /// Returns the stable name that JSON output uses for this status.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Waiting => "waiting",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }

    /// Returns whether this status prevents a healthy result.
    pub fn blocks(self) -> bool {
        match self {
            Self::Waiting | Self::Failed => true,
            Self::Passed | Self::Unknown => false,
        }
    }
}
