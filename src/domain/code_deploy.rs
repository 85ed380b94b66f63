//! A CodeDeploy service in the terms of any other: deployments, of which one is primary.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Account, Deployment, DeploymentId, RevisionArn, Rollout, Service};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeploymentGroup {
    pub application: String,
    pub name: String,
}

impl DeploymentGroup {
    pub fn arn(&self, here: &Account) -> String {
        here.arn("codedeploy", &format!("deploymentgroup:{self}"))
    }

    pub fn application_arn(&self, here: &Account) -> String {
        here.arn("codedeploy", &format!("application:{}", self.application))
    }
}

impl fmt::Display for DeploymentGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.application, self.name)
    }
}

/// Where a deployment waits, and a person may tell it to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CodeDeployWait {
    /// Before traffic moves to the new tasks.
    Reroute,
    /// Before the old task set ends.
    Termination,
}

/// A group's latest deployment, as CodeDeploy tells it.
#[derive(Clone, Debug)]
pub struct CodeDeployDeployment {
    pub id: DeploymentId,
    pub rollout: Rollout,
    /// From its AppSpec, if that could be read.
    pub revision: Option<RevisionArn>,
    pub created_at: Option<Timestamp>,
    /// Why it failed, or why the one that it takes back did.
    pub reason: Option<String>,
    /// It is the rollback of that one.
    pub undoes: Option<DeploymentId>,
}

/// What CodeDeploy adds to a service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeDeployState {
    pub group: DeploymentGroup,
    /// A group has one at a time.
    pub under_way: Option<DeploymentId>,
    /// Where stopping that one leads back to.
    pub way_back: Option<RevisionArn>,
}

impl Service {
    /// So far its deployments are its task sets, and the primary is the one with the traffic. From
    /// here on, as with ECS's own controller, the primary is the one that it is meant to end up on.
    pub fn steer(&mut self, group: DeploymentGroup, latest: Option<CodeDeployDeployment>) {
        let (mut under_way, mut way_back) = (None, None);
        if let Some(CodeDeployDeployment { id, rollout, revision, created_at, reason, undoes }) =
            latest
        {
            let is_active = rollout == Rollout::InProgress;
            if let Some(revision) =
                revision.filter(|_| is_active && undoes.is_none() && self.deployment(&id).is_none())
            {
                self.deployments.push(Deployment {
                    id: id.clone(),
                    revision,
                    created_at,
                    ..Deployment::default()
                });
            }
            let others = || {
                self.deployments.iter().filter(|it| it.id != id && Some(&it.id) != undoes.as_ref())
            };
            let original = others().max_by_key(|it| it.primary);
            way_back =
                original.filter(|_| is_active && undoes.is_none()).map(|it| it.revision.clone());
            let aim = self.deployment(&id).or(original).map(|it| it.id.clone());
            for deployment in &mut self.deployments {
                deployment.primary = Some(&deployment.id) == aim.as_ref();
                deployment.reason.clone_from(&reason);
                deployment.rollout = Some(match rollout {
                    _ if Some(&deployment.id) == undoes.as_ref() => Rollout::Failed,
                    // One that failed and left no task set has changed nothing.
                    Rollout::Failed if deployment.id != id => Rollout::Completed,
                    rollout if deployment.primary => rollout,
                    _ => Rollout::Completed,
                });
            }
            under_way = is_active.then_some(id);
        }
        self.stage_handle = under_way.as_ref().map(|id| id.0.clone());
        self.steering = Some(CodeDeployState { group, under_way, way_back });
    }
}
