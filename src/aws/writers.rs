//! The clients that change something in AWS, apart from the state store in S3.

use super::access_keys::AccessKeyWriter;
use super::code_deploy::DeploymentWriter;
use super::ecs::ServiceWriter;
use super::revisions::RevisionWriter;
use super::secret_stores::SecretWriter;
use super::triggers::TriggerWriter;

/// The clients that can write. Only [`Aws::write_before`](super::Aws::write_before) provides them.
///
/// Each is a separate type from the client that reads, and cannot be created outside `aws`,
/// so there is no other way to reach a write.
#[derive(Clone)]
pub struct Writers {
    /// Creates, changes and deletes secrets.
    pub secrets: SecretWriter,
    /// Registers and deregisters task definition revisions.
    pub revisions: RevisionWriter,
    /// Deploys services that use the ECS deployment controller.
    pub services: ServiceWriter,
    /// Starts, stops and continues CodeDeploy deployments.
    pub code_deploy: DeploymentWriter,
    /// Changes the task definition that a rule or a schedule runs.
    pub triggers: TriggerWriter,
    /// Creates, activates, deactivates and deletes access keys.
    pub access_keys: AccessKeyWriter,
}
