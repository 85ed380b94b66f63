//! The SDK behind a few narrow traits, with paging, batching, pacing and errors in plain words.

mod access;
mod call;
mod clock;
mod code_deploy;
mod connect;
mod convert;
mod ecs;
mod error;
mod managed;
mod monitoring;
mod rate_limit;
mod raw;
mod revisions;
mod s3;
mod secret_stores;
mod secrets_manager;
mod sharing;
mod ssm;
mod triggers;
mod writers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use access::{KmsKey, PolicyDecision};
use async_trait::async_trait;
pub use call::{CallLog, CallRecord, PartialResult, concurrently};
pub use clock::{Clock, Deadline, Stopwatch};
pub use connect::{ConnectionSettings, offline_config};
pub use error::{AwsError, AwsErrorKind};
pub use s3::{Bucket, ETag, ObjectSummary};
pub use secrets_manager::RECOVERY_DAYS;
pub use ssm::DELETE_BATCH;
pub use triggers::Trigger;
pub use writers::Writers;

use crate::domain::verdict::{Alarm, DeploymentStage, TargetHealth};
use crate::domain::{
    Account, AppSpec, DeploymentGroup, Identity, Mask, Metadata, RevisionArn, SecretBackend,
    SecretListing, SecretName, Service, ServiceRef, StoredValue, Tags, Task, TaskDefinition,
    TriggerRef, VersionId, VersionSelector, copyable,
};

type AwsResult<T> = Result<T, AwsError>;

/// One region of one account. Reads are retried; a write is sent again only after throttling,
/// which is the one failure that proves it did not land.
#[derive(Clone)]
pub struct Aws {
    pub identity: Identity,
    pub secrets: Arc<dyn Secrets>,
    pub revisions: Arc<dyn Revisions>,
    pub services: Arc<dyn Services>,
    pub deployer: Arc<dyn Deployer>,
    pub managed: Arc<dyn Managed>,
    pub triggers: Arc<dyn Triggers>,
    pub access: Arc<dyn Access>,
    pub signals: Arc<dyn Signals>,
    /// Knows every value that was read or written through here.
    pub mask: Mask,
    pub calls: CallLog,
    writers: Writers,
    abroad: Arc<connect::RegionalClients>,
}

impl Aws {
    /// Runs `write` with the clients that can write. A request that is not on its way by
    /// `deadline` is never sent, and fails as a throttled one does.
    pub async fn write_before<T>(
        &self,
        deadline: Deadline,
        write: impl AsyncFnOnce(Writers) -> T,
    ) -> T {
        call::SEND_BEFORE.scope(deadline, write(self.writers.clone())).await
    }
}

#[derive(Clone, Copy)]
pub enum SecretFilter<'a> {
    Named(&'a [SecretName]),
    /// Those of these that are scheduled for deletion, which no other listing has.
    Deleted(&'a [SecretName]),
    Under(&'a str),
    /// With a tag of this key.
    Tagged(SecretBackend, &'a str),
}

/// Of a resource policy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PolicyStatements {
    All,
    Denials,
}

/// SSM knows no difference.
#[derive(Clone, Copy)]
pub enum DeletionMode {
    Recoverable,
    /// It frees the name.
    Final,
}

/// In every map that comes back, a name that does not exist is left out.
#[async_trait]
pub trait Secrets: Send + Sync {
    async fn read(&self, names: &[SecretName]) -> AwsResult<BTreeMap<SecretName, StoredValue>>;
    async fn read_pinned(
        &self,
        name: &SecretName,
        pin: &VersionSelector,
    ) -> AwsResult<Option<StoredValue>>;

    async fn read_version(
        &self,
        name: &SecretName,
        version: VersionId,
    ) -> AwsResult<Option<StoredValue>> {
        self.read_pinned(name, &VersionSelector { version: Some(version.to_string()), stage: None })
            .await
    }

    /// All but the tags, which cost a call each.
    async fn list(&self, which: SecretFilter<'_>)
    -> AwsResult<BTreeMap<SecretName, SecretListing>>;

    async fn describe(&self, names: &[SecretName]) -> AwsResult<BTreeMap<SecretName, Metadata>> {
        let listed = self.list(SecretFilter::Named(names)).await?;
        Ok(listed.into_iter().map(|(name, listing)| (name, listing.metadata)).collect())
    }

    /// For each of its resource policies, whom that lets in.
    async fn shares(&self, name: &SecretName, here: &Account) -> AwsResult<Vec<String>>;

    async fn all_tags(&self, name: &SecretName) -> AwsResult<Option<Tags>>;

    async fn tags(&self, name: &SecretName) -> AwsResult<Option<Tags>> {
        Ok(self.all_tags(name).await?.map(copyable))
    }

    /// Those that a deletion loses, and so none where it can be recovered.
    async fn labels(&self, _: &SecretName, _: VersionId) -> AwsResult<Vec<String>> {
        Ok(Vec::new())
    }

    async fn has_policy(&self, _: &SecretName) -> AwsResult<bool> {
        Ok(false)
    }
}

#[async_trait]
pub trait Revisions: Send + Sync {
    async fn describe(&self, revision: &RevisionArn) -> AwsResult<Option<TaskDefinition>>;
    /// The ACTIVE revisions of the same family with a higher number, newest first.
    async fn newer_than(&self, revision: &RevisionArn) -> AwsResult<Vec<RevisionArn>>;
    /// Those with an ACTIVE revision.
    async fn families(&self) -> AwsResult<BTreeSet<String>>;
}

#[async_trait]
pub trait Services: Send + Sync {
    async fn clusters(&self) -> AwsResult<Vec<String>>;
    /// `None` if there is no such cluster.
    async fn in_cluster(&self, cluster: &str) -> AwsResult<Option<Vec<Service>>>;
    async fn describe(&self, service: &ServiceRef) -> AwsResult<Option<Service>>;
    async fn tags(&self, service_arn: &str) -> AwsResult<Tags>;
    /// The ids of the tasks that ECS wants running, or else of those it wants stopped.
    async fn task_ids(&self, service: &ServiceRef, wanted: bool) -> AwsResult<Vec<String>>;
    async fn tasks(&self, service: &ServiceRef, ids: &[String]) -> AwsResult<Vec<Task>>;
    /// Every task that ECS wants running, whatever started it.
    async fn tasks_in(&self, cluster: &str) -> AwsResult<Vec<Task>>;
}

/// CodeDeploy.
#[async_trait]
pub trait Deployer: Send + Sync {
    /// Adds what its deployment group says, if it has one.
    async fn steer(&self, service: &mut Service) -> AwsResult<()>;
    /// That of the last deployment that succeeded.
    async fn app_spec(&self, service: &Service, group: &DeploymentGroup) -> AwsResult<AppSpec>;
    async fn stage(&self, service: &ServiceRef, handle: &str) -> AwsResult<DeploymentStage>;
}

#[async_trait]
pub trait Managed: Send + Sync {
    /// Each daemon's name, and the definitions that it runs.
    async fn daemons(&self, cluster_arn: &str) -> AwsResult<Vec<(String, Vec<TaskDefinition>)>>;
    /// The primary containers of all its active configurations.
    async fn express(&self, service_arn: &str) -> AwsResult<TaskDefinition>;
}

/// Disabled ones count too: one click enables them.
#[async_trait]
pub trait Triggers: Send + Sync {
    async fn rules(&self, cluster_arns: &[String]) -> PartialResult<Trigger>;
    async fn schedules(&self) -> PartialResult<Trigger>;
    /// What it runs, as it spells that; `None` if it is gone.
    async fn runs(&self, id: &TriggerRef) -> AwsResult<Option<RevisionArn>>;
}

#[async_trait]
pub trait Access: Send + Sync {
    async fn simulate(
        &self,
        principal: &str,
        actions: &[&str],
        resources: &[String],
        context: &Tags,
    ) -> AwsResult<Vec<PolicyDecision>>;
    /// With its path, which the ARN of a session leaves out.
    async fn role_arn(&self, name: &str) -> AwsResult<String>;
    async fn key(&self, id: &str) -> AwsResult<Option<KmsKey>>;
}

/// Evidence that sharpens a verdict. The operator may lack the permission for any of it.
#[async_trait]
pub trait Signals: Send + Sync {
    async fn targets(&self, target_group: &str) -> AwsResult<Vec<TargetHealth>>;
    async fn drain_time(&self, target_group: &str) -> AwsResult<Option<Duration>>;
    async fn alarms(&self, names: &[String]) -> AwsResult<Vec<Alarm>>;
    async fn stage(&self, handle: &str) -> AwsResult<DeploymentStage>;
    /// The last lines of a stream, masked; `None` if there is no such stream.
    async fn log_tail(
        &self,
        group: &str,
        stream: &str,
        lines: i32,
    ) -> AwsResult<Option<Vec<String>>>;
}
