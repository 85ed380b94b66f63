//! One ECS task, as DescribeTasks shows it.

use jiff::Timestamp;

use super::{DeploymentId, RevisionArn};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Task {
    pub id: String,
    pub deployment: DeploymentId,
    /// `service:NAME` for a service's task.
    pub group: String,
    pub revision: RevisionArn,
    /// ECS's `lastStatus`.
    pub status: String,
    /// ECS wants it stopped; it may still be draining.
    pub leaving: bool,
    pub health: Health,
    pub created_at: Option<Timestamp>,
    /// When ECS decided to stop it.
    pub ended_at: Option<Timestamp>,
    pub stop_code: Option<StopCode>,
    pub stop_reason: Option<String>,
    pub zone: Option<String>,
    pub containers: Vec<Container>,
    pub endpoint: Endpoint,
}

impl Task {
    pub fn short_id(&self) -> &str {
        self.id.get(..8).unwrap_or(&self.id)
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.status.as_str(), "STOPPED" | "DELETED")
    }

    pub fn is_serving(&self) -> bool {
        self.status == "RUNNING" && !self.leaving
    }

    pub fn is_starting(&self) -> bool {
        !self.leaving && !self.is_serving() && !self.is_stopped()
    }

    pub fn is_draining(&self) -> bool {
        self.leaving && !self.is_stopped()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Container {
    pub name: String,
    pub stopped: bool,
    pub exit_code: Option<i32>,
    pub reason: Option<String>,
    pub health: Health,
    pub digest: Option<String>,
    pub runtime_id: Option<String>,
}

impl Container {
    /// One that ran once and exited 0 did not fail.
    pub fn has_failed(&self) -> bool {
        self.exit_code.map_or(self.stopped && self.reason.is_some(), |code| code != 0)
    }
}

/// How a load balancer reaches the task.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    /// Its own addresses, with `awsvpc` networking.
    pub addresses: Vec<String>,
    /// Its ports on the host, with any other.
    pub bindings: Vec<PortBinding>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortBinding {
    pub container: String,
    pub port: i32,
    pub host_port: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Unhealthy,
    #[default]
    Unknown,
    Healthy,
}

impl Health {
    pub fn word(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Unhealthy => "unhealthy",
            Self::Unknown => "-",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCode {
    FailedToStart,
    EssentialContainerExited,
    /// Scale-in, a deployment, or a failed health check.
    Scheduler,
    /// A person, a Spot interruption or the infrastructure: nothing that the task did.
    Outside,
}
