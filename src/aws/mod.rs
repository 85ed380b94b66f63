//! Clients for the AWS APIs that changeover uses.
//!
//! They wrap the SDK with pagination, batching, rate limiting and retries, and they return domain
//! types and errors that are safe to show.

mod access;
mod access_keys;
mod ca_bundle;
mod call;
mod call_log;
mod clock;
mod code_deploy;
mod config;
mod connect;
mod convert;
mod diagnosis;
mod ecs;
mod error;
mod managed;
mod monitoring;
mod profile_files;
mod rate_limit;
mod raw;
mod revisions;
mod s3;
mod secret_api;
mod secret_stores;
mod secrets_manager;
mod sharing;
mod sign_in;
mod ssm;
mod triggers;
mod writers;

use std::sync::Arc;

pub use access::{KmsKey, PolicyDecision};
pub use access_keys::{AccessKey, KeyStatus, KeyUse, MAX_ACCESS_KEYS};
use aws_config::SdkConfig;
pub use call::{Caller, Operation, PartialResult, concurrently, in_background};
pub use call_log::{CallLog, CallRecord};
pub use clock::{Clock, Deadline, Stopwatch};
pub use code_deploy::GroupAlarms;
pub use config::{ConnectionSettings, first_env_var, offline_config};
pub use connect::{ConnectError, Connection};
pub use error::{AwsError, AwsErrorKind, none_if_missing};
pub use rate_limit::Quota;
pub use raw::RawReply;
pub use revisions::ActiveRevisions;
pub use s3::{Bucket, ETag, Encryption, ObjectSummary};
pub use secret_api::{DeletionMode, PolicyStatements, SecretFilter};
pub use secrets_manager::{LIST_VERSIONS_ACTION, RECOVERY_DAYS};
pub use sign_in::{SignIn, SignInError, SignInNeed, Terminal};
pub use ssm::{DELETE_BATCH, KEPT_VERSIONS};
pub use triggers::{ListedSchedule, Trigger};
pub use writers::Writers;

use crate::domain::{Identity, Mask};

type AwsResult<T> = Result<T, AwsError>;

/// The clients for one region of one account.
///
/// The public clients can only read. To write, use [`Aws::write_before`]. Reads are retried. A
/// write is sent again only after throttling, the one failure that shows it was not applied.
#[derive(Clone)]
pub struct Aws {
    /// The account, the region, and the principal that the credentials belong to.
    pub identity: Identity,
    /// Reads secrets from Parameter Store and Secrets Manager.
    pub secrets: Arc<secret_stores::SecretStores>,
    /// Reads task definition revisions.
    pub revisions: Arc<revisions::Revisions>,
    /// Reads ECS clusters, services and tasks.
    pub services: Arc<ecs::Services>,
    /// Reads CodeDeploy deployment groups and deployments.
    pub code_deploy: Arc<code_deploy::CodeDeploy>,
    /// Reads ECS managed daemons and Express Mode services.
    pub managed: Arc<managed::ManagedWorkloads>,
    /// Reads the EventBridge rules and schedules that run ECS tasks.
    pub triggers: Arc<triggers::EventBridge>,
    /// Reads IAM roles and KMS keys, and runs the IAM policy simulator.
    pub access: Arc<access::Access>,
    /// Reads and tests the access keys of IAM users.
    pub access_keys: Arc<access_keys::AccessKeys>,
    /// Reads target health, alarms, deployment stages and logs.
    pub monitoring: Arc<monitoring::Monitoring>,
    /// Masks every secret value that these clients have read or written.
    pub mask: Mask,
    /// The most recent calls of these clients.
    pub call_log: CallLog,
    /// The source of the credentials. The simulated account needs none.
    pub sign_in: Option<SignIn>,
    writers: Writers,
    other_regions: Arc<connect::RegionalClients>,
}

impl Aws {
    /// Creates an SDK client for a service that is only read, and returns it with the caller that
    /// must send its calls. Outside this module, only a read can be defined as an [`Operation`].
    pub fn read_only_client<C>(&self, new: impl FnOnce(&SdkConfig) -> C) -> (C, &Caller) {
        (new(&self.other_regions.config), &self.other_regions.caller)
    }

    /// Runs `write` with the clients that can write.
    ///
    /// A write request that has not been sent by `deadline` is never sent. It fails with
    /// [`AwsErrorKind::NotSent`].
    pub async fn write_before<T>(
        &self,
        deadline: Deadline,
        write: impl AsyncFnOnce(Writers) -> T,
    ) -> T {
        call::WRITE_DEADLINE.scope(deadline, write(self.writers.clone())).await
    }
}
