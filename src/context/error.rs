//! The errors of looking up services and secrets, and how each is explained to the operator.

use crate::domain::text::{did_you_mean, list};
use crate::domain::{Account, ErrorKind, Problem, Remedy, RevisionArn, ServiceRef};

/// Why a cluster, service, task definition or secret cannot be found or used.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    /// The cluster does not exist. `existing` lists the clusters that do.
    #[error("there is no cluster {cluster} in account {account}")]
    NoSuchCluster { cluster: String, account: Account, existing: Vec<String> },
    /// The requested service does not exist. `existing` lists those in its cluster.
    #[error("there is no active service {} in cluster {}", id.name, id.cluster)]
    NoSuchService { id: ServiceRef, existing: Vec<String> },
    /// A service that is part of a rotation no longer exists.
    #[error("there is no active service {} in cluster {}", .0.name, .0.cluster)]
    ServiceDeleted(ServiceRef),
    /// The service has no deployment or task set at all.
    #[error("{0} runs no task definition")]
    NothingDeployed(ServiceRef),
    /// None of the service's deployments is the primary one.
    #[error("ECS lists no primary deployment for {0}")]
    NoPrimaryDeployment(ServiceRef),
    /// The service's deployment controller is neither ECS nor CodeDeploy.
    #[error("{id} uses the {controller} deployment controller")]
    UnsupportedController { id: ServiceRef, controller: String },
    /// The service uses the CodeDeploy controller, but is in no deployment group.
    #[error("no CodeDeploy deployment group deploys {0}")]
    NoDeploymentGroup(ServiceRef),
    /// The revision does not exist, or ECS does not show it.
    #[error("ECS cannot describe task definition {0}")]
    NoSuchTaskDefinition(RevisionArn),
    /// A path that the operator gave contains no secrets.
    #[error("there are no secrets under {0}")]
    EmptyPath(String),
    /// An ARN that the operator gave is not that of a secret in `account`. `description` says what
    /// it is, such as "in another region".
    #[error("{arn} is {description}")]
    UnsupportedArn { arn: String, description: &'static str, account: Account },
}

impl From<LookupError> for Problem {
    fn from(error: LookupError) -> Self {
        let summary = error.to_string();
        let problem = match &error {
            LookupError::NoSuchCluster { cluster, existing, .. } => ErrorKind::Error
                .problem(summary)
                .next(suggest(cluster, existing, "clusters", "Check the account and the region."))
                .offering(Remedy::ChooseProfile)
                .offering(Remedy::ChooseRegion),
            LookupError::NoSuchService { id, existing } => ErrorKind::Error
                .problem(summary)
                .next(suggest(&id.name, existing, "services", "Check the cluster.")),
            LookupError::ServiceDeleted(_) => ErrorKind::Error.problem(summary).next(
                "If the service was deleted, roll back to remove what this rotation created, or \
                 abandon the rotation.",
            ),
            LookupError::NothingDeployed(_) => {
                ErrorKind::Error.problem(summary).next("Deploy the service first.")
            }
            LookupError::NoPrimaryDeployment(_) => {
                ErrorKind::Error.problem(summary).next("Try again.")
            }
            LookupError::UnsupportedController { .. } => ErrorKind::Refused
                .problem(summary)
                .because("another system creates its task sets, so this tool cannot deploy it")
                .next("Rotate its secrets through its own deployment pipeline."),
            LookupError::NoDeploymentGroup(_) => ErrorKind::Refused
                .problem(summary)
                .next("Only a deployment group can change its task definition. Create one first."),
            LookupError::NoSuchTaskDefinition(_) => ErrorKind::Error
                .problem(summary)
                .next("If it was deleted, deploy the service with a task definition that exists."),
            LookupError::EmptyPath(_) => ErrorKind::Input
                .problem(summary)
                .next("Check the path, the account and the region.")
                .offering(Remedy::ChooseProfile)
                .offering(Remedy::ChooseRegion),
            LookupError::UnsupportedArn { account, .. } => ErrorKind::Input
                .problem(summary)
                .next(format!("Specify a secret in account {account}.")),
        };
        problem.with_source(error)
    }
}

/// Returns the problem for a service that is part of a rotation, but no longer exists.
pub fn service_deleted(id: &ServiceRef) -> Problem {
    LookupError::ServiceDeleted(id.clone()).into()
}

/// Returns the next step for a name that does not exist: the most similar existing name, or else
/// the list of existing names followed by `advice`.
fn suggest(typed: &str, existing: &[String], plural_noun: &str, advice: &str) -> String {
    if existing.is_empty() {
        return advice.into();
    }
    let did_you_mean = did_you_mean(typed, existing.iter().map(String::as_str));
    if did_you_mean.is_empty() {
        format!("These {plural_noun} exist: {}. {advice}", list(existing))
    } else {
        did_you_mean.trim().into()
    }
}
