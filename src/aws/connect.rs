//! Checks that the credentials work, and creates the clients for each region.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use aws_config::{Region, SdkConfig};
use aws_sdk_sts::operation::get_caller_identity::GetCallerIdentityOutput;
use aws_types::service_config::ServiceConfigKey;

use super::access::Access;
use super::access_keys::{AccessKeyWriter, AccessKeys};
use super::call::{Caller, Operation};
use super::code_deploy::{CodeDeploy, DeploymentWriter};
use super::config::without_sdk_retries;
use super::ecs::{ServiceWriter, Services};
use super::managed::ManagedWorkloads;
use super::monitoring::Monitoring;
use super::rate_limit::Quota;
use super::revisions::{RevisionWriter, Revisions};
use super::secret_stores::{SecretStores, SecretWriter};
use super::triggers::{EventBridge, TriggerWriter};
use super::{Aws, AwsError, AwsResult, Clock, SignIn, Writers};
use crate::domain::text::sanitize;
use crate::domain::{Account, ErrorKind, Identity, Problem, Remedy};

pub(super) const GET_CALLER_IDENTITY: Operation =
    Operation::read("sts:GetCallerIdentity", Quota::Unpublished);

/// The SDK's name for each service that changeover calls.
const SERVICE_IDS: [&str; 19] = [
    "Batch",
    "CloudTrail",
    "CloudWatch",
    "CloudWatch Logs",
    "CodeBuild",
    "CodeDeploy",
    "ECS",
    "Elastic Load Balancing v2",
    "EventBridge",
    "IAM",
    "KMS",
    "Lambda",
    "Pipes",
    "S3",
    "Scheduler",
    "Secrets Manager",
    "SFN",
    "SSM",
    "STS",
];

/// What every client needs to reach AWS.
#[derive(Clone)]
pub struct Connection {
    pub(super) config: SdkConfig,
    /// Renews the credentials in `config`. It is `None` if they never change.
    pub(super) sign_in: Option<SignIn>,
}

impl Connection {
    /// Returns the region, if any setting selects one.
    pub fn region(&self) -> Option<String> {
        self.config.region().map(ToString::to_string)
    }

    /// Returns the URL that replaces AWS's own endpoints, if one is set.
    pub fn endpoint(&self) -> Option<&str> {
        self.config.endpoint_url()
    }

    /// Returns each service that has an endpoint setting of its own, and its URL.
    pub fn service_endpoints(&self) -> Vec<(&'static str, String)> {
        // An endpoint that was passed to the SDK directly overrides these settings.
        if self.config.get_origin("endpoint_url").is_client_config() {
            return Vec::new();
        }
        let endpoint_of = |service| {
            let key = ServiceConfigKey::builder().service_id(service);
            let key = key.env("AWS_ENDPOINT_URL").profile("endpoint_url").build().ok()?;
            let url = self.config.service_config()?.load_config(key)?;
            (self.endpoint() != Some(&url)).then_some((service, url))
        };
        SERVICE_IDS.into_iter().filter_map(endpoint_of).collect()
    }
}

impl From<SdkConfig> for Connection {
    fn from(config: SdkConfig) -> Self {
        Self { config, sign_in: None }
    }
}

/// Why changeover could not connect to AWS.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// Neither the settings, the environment nor the profile has a region.
    #[error("no AWS region is set")]
    NoRegion,
    /// STS could not say whose credentials these are.
    #[error("cannot check the AWS credentials")]
    Identity(#[source] AwsError),
}

impl From<ConnectError> for Problem {
    fn from(error: ConnectError) -> Self {
        let problem = match &error {
            ConnectError::NoRegion => ErrorKind::Error
                .problem(error.to_string())
                .next("Set AWS_REGION, or use an AWS profile that has a region.")
                .offering(Remedy::ChooseRegion),
            ConnectError::Identity(source) => source.clone().into(),
        };
        problem.with_source(error)
    }
}

/// The clients for other regions, created on first use. They are kept so that each region has only
/// one rate limiter.
pub(super) struct RegionalClients {
    pub config: SdkConfig,
    pub caller: Caller,
    by_region: Mutex<BTreeMap<String, Aws>>,
}

impl Aws {
    /// Asks STS whose credentials `connection` has, and creates the clients for its region.
    pub async fn connect(connection: Connection, clock: Clock) -> Result<Self, ConnectError> {
        let region = connection.region().ok_or(ConnectError::NoRegion)?;
        let config = without_sdk_retries(connection.config);
        let caller = Caller::new(clock, connection.sign_in);
        let identity =
            get_identity(&config, &caller, region).await.map_err(ConnectError::Identity)?;
        if let Some(sign_in) = &caller.sign_in {
            sign_in.require_account(&identity.account);
        }
        Ok(Self::new(config, caller, identity))
    }

    /// Returns the clients for the same account in another region.
    pub fn in_region(&self, region: &str) -> Self {
        let RegionalClients { config, caller, by_region } = &*self.other_regions;
        let mut by_region = by_region.lock().unwrap_or_else(PoisonError::into_inner);
        let create_clients = || {
            let mut identity = self.identity.clone();
            identity.account.region = region.into();
            let config = config.to_builder().region(Region::new(region.to_owned())).build();
            Self::new(config, caller.for_another_region(), identity)
        };
        by_region.entry(region.into()).or_insert_with(create_clients).clone()
    }

    fn new(config: SdkConfig, caller: Caller, identity: Identity) -> Self {
        let ecs = aws_sdk_ecs::Client::new(&config);
        let secrets = Arc::new(SecretStores::new(&config, &caller));
        let revisions = Arc::new(Revisions::new(&ecs, &caller));
        let services = Arc::new(Services::new(&ecs, &caller));
        let code_deploy = Arc::new(CodeDeploy::new(&config, &caller));
        let triggers = Arc::new(EventBridge::new(&config, &caller));
        let access_keys = Arc::new(AccessKeys::new(&config, &caller));
        let writers = Writers {
            secrets: SecretWriter(secrets.clone()),
            revisions: RevisionWriter(revisions.clone()),
            services: ServiceWriter(services.clone()),
            code_deploy: DeploymentWriter(code_deploy.clone()),
            triggers: TriggerWriter(triggers.clone()),
            access_keys: AccessKeyWriter(access_keys.clone()),
        };
        Self {
            identity,
            secrets,
            revisions,
            services,
            code_deploy,
            managed: Arc::new(ManagedWorkloads::new(&ecs, &caller)),
            triggers,
            access: Arc::new(Access::new(&config, &caller)),
            access_keys,
            monitoring: Arc::new(Monitoring::new(&config, &ecs, &caller)),
            mask: caller.mask.clone(),
            call_log: caller.log.clone(),
            sign_in: caller.sign_in.clone(),
            writers,
            other_regions: Arc::new(RegionalClients {
                config,
                caller,
                by_region: Mutex::default(),
            }),
        }
    }
}

/// Asks STS whose credentials `config` has.
pub(super) async fn get_identity(
    config: &SdkConfig,
    caller: &Caller,
    region: String,
) -> AwsResult<Identity> {
    let sts = aws_sdk_sts::Client::new(config);
    let reply = caller.call(GET_CALLER_IDENTITY, "", || sts.get_caller_identity().send()).await?;
    parse_identity(&reply, region)
        .ok_or_else(|| AwsError::incomplete_reply(GET_CALLER_IDENTITY.action, ""))
}

fn parse_identity(reply: &GetCallerIdentityOutput, region: String) -> Option<Identity> {
    let id = sanitize(reply.account()?);
    let arn = sanitize(reply.arn()?);
    let partition = arn.split(':').nth(1)?.to_owned();
    Some(Identity { account: Account { partition, id, region }, arn })
}
