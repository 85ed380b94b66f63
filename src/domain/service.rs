//! An ECS service, as far as a rotation cares.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CodeDeployState, ErrorKind, Problem, RevisionArn};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServiceRef {
    pub cluster: String,
    pub name: String,
}

impl ServiceRef {
    /// From a name, `CLUSTER/NAME` or an ARN. `cluster` is for a bare name.
    pub fn parse(text: &str, cluster: Option<&str>) -> Result<Self, Problem> {
        let path = text.split_once(":service/").map_or(text, |(_, path)| path).trim();
        let usual = cluster.and_then(|cluster| cluster.trim().rsplit('/').next());
        match path.split_once('/').or(usual.map(|cluster| (cluster, path))) {
            Some((cluster, name))
                if !cluster.is_empty() && !name.is_empty() && !name.contains('/') =>
            {
                Ok(Self { cluster: cluster.into(), name: name.into() })
            }
            Some(_) => Err(ErrorKind::Input
                .problem(format!("\"{text}\" is not a service"))
                .next("Write NAME or CLUSTER/NAME.")),
            None => Err(ErrorKind::Input
                .problem(format!("no cluster is named for {text}"))
                .next("Name the cluster too.")),
        }
    }
}

impl fmt::Display for ServiceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/{}", self.cluster, self.name))
    }
}

/// An opaque handle: only the controller that issued it knows what is inside.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeploymentId(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Controller {
    Ecs,
    CodeDeploy,
    Other(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub id: ServiceRef,
    pub active: bool,
    pub controller: Controller,
    /// Set if ECS manages it in Express Mode, which has secrets of its own.
    pub express_arn: Option<String>,
    pub desired: usize,
    pub running: usize,
    pub deployments: Vec<Deployment>,
    /// Set once CodeDeploy has been asked about it.
    pub steering: Option<CodeDeployState>,
    /// Newest first.
    pub events: Vec<ServiceEvent>,
    pub balancers: Vec<LoadBalancerPort>,
    /// The alarms that guard its deployments.
    pub alarms: Vec<String>,
    /// `rolling`, `blue/green`, `linear`, `canary` or `daemon`.
    pub strategy: String,
    /// How long a deployment is configured to wait, in all its stages together.
    pub bake: Duration,
    /// Old tasks may be left running for days after a deployment succeeds.
    pub defers_cleanup: bool,
    /// The handle under which its controller reports the stage of the current deployment.
    pub stage_handle: Option<String>,
}

impl Service {
    pub fn deployer(&self) -> &'static str {
        if self.controller == Controller::CodeDeploy { "CodeDeploy" } else { "ECS" }
    }

    pub fn primary(&self) -> Option<&Deployment> {
        self.deployments.iter().find(|deployment| deployment.primary)
    }

    pub fn deployment(&self, id: &DeploymentId) -> Option<&Deployment> {
        self.deployments.iter().find(|deployment| deployment.id == *id)
    }

    pub fn is_deploying(&self) -> bool {
        match self.primary().and_then(|primary| primary.rollout) {
            Some(rollout) => rollout == Rollout::InProgress,
            None => self.deployments.len() > 1,
        }
    }

    /// Every revision from which it can still start a task.
    pub fn revisions(&self) -> impl Iterator<Item = &RevisionArn> {
        self.deployments.iter().map(|deployment| &deployment.revision)
    }

    /// References in its Service Connect settings, which no new revision changes.
    pub fn connect_references(&self) -> impl Iterator<Item = &str> {
        self.deployments.iter().flat_map(|it| &it.connect_references).map(String::as_str)
    }
}

/// With any controller but ECS's own, this is a task set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deployment {
    pub id: DeploymentId,
    /// What its tasks say that they were started by, if that is not `id`.
    pub task_set: Option<DeploymentId>,
    pub primary: bool,
    pub revision: RevisionArn,
    pub desired: usize,
    pub running: usize,
    pub pending: usize,
    /// Absent behind a Classic Load Balancer.
    pub rollout: Option<Rollout>,
    pub reason: Option<String>,
    pub created_at: Option<Timestamp>,
    pub connect_references: Vec<String>,
}

impl Deployment {
    pub fn has_failed(&self) -> bool {
        self.rollout == Some(Rollout::Failed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    InProgress,
    Completed,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceEvent {
    pub id: String,
    pub at: Timestamp,
    pub message: String,
}

/// One load-balanced port of the service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadBalancerPort {
    /// A task is in one of these: traffic-shifting strategies alternate between two.
    /// A Classic Load Balancer has none.
    pub target_groups: Vec<String>,
    pub container: String,
    pub port: Option<i32>,
}
