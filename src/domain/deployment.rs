//! One deployment of an ECS service.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::RevisionArn;

/// The ID of a deployment. Its format depends on the deployment controller, so it is opaque.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeploymentId(pub String);

/// A deployment of a service. With any deployment controller other than ECS, this is a task set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deployment {
    pub id: DeploymentId,
    /// The ID that its tasks report in `startedBy`, if that is not `id`.
    pub task_set: Option<DeploymentId>,
    /// Whether this is the deployment that the service is running or moving to.
    pub primary: bool,
    pub revision: RevisionArn,
    /// The desired number of tasks.
    pub desired: usize,
    /// The number of running tasks.
    pub running: usize,
    /// The number of pending tasks.
    pub pending: usize,
    /// The rollout state. ECS reports none for a service behind a Classic Load Balancer.
    pub rollout: Option<Rollout>,
    /// The reason that AWS gives for the rollout state.
    pub reason: Option<String>,
    pub created_at: Option<Timestamp>,
    /// The secret references in its Service Connect configuration.
    pub service_connect_references: Vec<String>,
}

impl Deployment {
    /// Returns whether the rollout has failed.
    pub fn has_failed(&self) -> bool {
        self.rollout == Some(Rollout::Failed)
    }
}

/// The rollout state of a deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// The deployment has not finished.
    InProgress,
    /// The deployment has finished.
    Completed,
    /// The deployment failed or was stopped.
    Failed,
}
