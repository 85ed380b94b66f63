//! Every call that changes something in AWS, apart from the journals in S3.

use std::sync::Arc;

use async_trait::async_trait;

use super::{AwsError, AwsResult, DeletionMode, PolicyStatements};
use crate::domain::{
    CodeDeployWait, DeploymentGroup, DeploymentId, Metadata, RevisionArn, SecretName, SecretValue,
    Service, ServiceRef, TaskDefinition, TriggerRef, VersionId, VersionSelector,
};

/// The clients that can write. Only [`Aws::write_before`](super::Aws::write_before) hands them out.
#[derive(Clone)]
pub struct Writers {
    pub secrets: Arc<dyn SecretWriter>,
    pub revisions: Arc<dyn RevisionWriter>,
    pub services: Arc<dyn ServiceWriter>,
    pub deployer: Arc<dyn DeploymentWriter>,
    pub triggers: Arc<dyn TriggerWriter>,
}

/// Changes parameters and secrets.
#[async_trait]
pub trait SecretWriter: Send + Sync {
    /// Never overwrites. A store that takes a `token` names the version by it.
    async fn create(
        &self,
        name: &SecretName,
        value: &SecretValue,
        like: &Metadata,
        token: &str,
    ) -> AwsResult<()>;
    /// Adds a version. Tags and policies stay as they are.
    async fn overwrite(
        &self,
        name: &SecretName,
        value: &SecretValue,
        like: &Metadata,
        token: &str,
    ) -> AwsResult<()>;
    /// `None` takes the tag off. A parameter that is gone is no error.
    async fn set_tag(&self, name: &SecretName, key: &str, value: Option<&str>) -> AwsResult<()>;
    /// At most [`DELETE_BATCH`] names.
    async fn delete(&self, names: &[SecretName], removal: DeletionMode) -> AwsResult<()>;
    async fn label(&self, name: &SecretName, _: VersionId, _: &[String]) -> AwsResult<()> {
        Err(AwsError::unusable("a label", name, "its store has none to restore"))
    }
    async fn recover(&self, name: &SecretName) -> AwsResult<()> {
        Err(AwsError::unusable("a recovery", name, "its store has none"))
    }
    /// This and the next may be repeated.
    async fn copy_policy(
        &self,
        _old: &SecretName,
        new: &SecretName,
        _: PolicyStatements,
    ) -> AwsResult<()> {
        Err(AwsError::unusable("a resource policy", new, "its store cannot copy one"))
    }
    async fn copy_version(
        &self,
        _old: &SecretName,
        new: &SecretName,
        _: &VersionSelector,
    ) -> AwsResult<()> {
        Err(AwsError::unusable("a version", new, "its store cannot copy one"))
    }
}

/// Registers and deregisters task definitions.
#[async_trait]
pub trait RevisionWriter: Send + Sync {
    async fn register(&self, definition: &TaskDefinition) -> AwsResult<RevisionArn>;
    async fn deregister(&self, revision: &RevisionArn) -> AwsResult<()>;
}

/// Deploys services that use the ECS controller.
#[async_trait]
pub trait ServiceWriter: Send + Sync {
    /// `again` starts a new deployment of the revision that the service is already on.
    async fn deploy(
        &self,
        service: &ServiceRef,
        to: &RevisionArn,
        again: bool,
    ) -> AwsResult<Service>;
}

/// Starts, stops and continues CodeDeploy deployments.
#[async_trait]
pub trait DeploymentWriter: Send + Sync {
    async fn start(
        &self,
        group: &DeploymentGroup,
        spec: String,
        description: &str,
    ) -> AwsResult<DeploymentId>;
    /// Stops it, with a rollback.
    async fn take_back(&self, id: &DeploymentId) -> AwsResult<()>;
    async fn proceed(&self, handle: &str, wait: CodeDeployWait) -> AwsResult<()>;
}

/// Changes what a rule or a schedule runs.
#[async_trait]
pub trait TriggerWriter: Send + Sync {
    /// Changes that and nothing else. Gives `false`, and writes nothing, unless it runs `from`.
    async fn repoint(
        &self,
        id: &TriggerRef,
        from: &RevisionArn,
        to: &RevisionArn,
    ) -> AwsResult<bool>;
}
