//! From the operator's settings to clients whose credentials are known to work.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_config::default_provider::region::DefaultRegionChain;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_runtime_api::client::http::SharedHttpClient;

use super::access::Iam;
use super::call::{Caller, Operation};
use super::code_deploy::CodeDeploy;
use super::ecs::Ecs;
use super::monitoring::Monitors;
use super::rate_limit::Quota;
use super::secret_stores::SecretStores;
use super::secrets_manager::SecretsManager;
use super::ssm::Ssm;
use super::triggers::EventBridge;
use super::{Aws, AwsError, Clock, Writers};
use crate::domain::text::inert;
use crate::domain::{Account, ErrorKind, Identity, Problem, Remedy};

const GET_CALLER_IDENTITY: Operation = Operation::read("sts:GetCallerIdentity", Quota::Unpublished);

/// The SDK would wait up to 15 minutes for a reply.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// What overrides aws-config's usual chain.
#[derive(Clone, Debug, Default)]
pub struct ConnectionSettings {
    pub profile: Option<String>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
}

impl ConnectionSettings {
    pub async fn load(&self) -> SdkConfig {
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(profile) = &self.profile {
            loader = loader
                .profile_name(profile)
                .credentials_provider(self.credentials_of(profile).await);
        }
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(endpoint) = &self.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        loader.load().await
    }

    /// The credentials of a profile that was chosen by name. The SDK's own chain would prefer keys
    /// in the environment, which may belong to another account. The `aws` CLI ignores those.
    async fn credentials_of(&self, profile: &str) -> CredentialsProviderChain {
        let region = match &self.region {
            Some(region) => Some(Region::new(region.clone())),
            None => DefaultRegionChain::builder().profile_name(profile).build().region().await,
        };
        let config = ProviderConfig::without_region().with_region(region);
        let provider =
            ProfileFileCredentialsProvider::builder().configure(&config).profile_name(profile);
        let chain = CredentialsProviderChain::first_try("Profile", provider.build());
        if !profile_exists(profile).await {
            return chain;
        }
        // A profile may only set a region, and leave the credentials to the machine's role.
        chain
            .or_else("EcsContainer", EcsCredentialsProvider::builder().configure(&config).build())
            .or_else(
                "Ec2InstanceMetadata",
                ImdsCredentialsProvider::builder().configure(&config).build(),
            )
    }
}

async fn profile_exists(name: &str) -> bool {
    let (files, environment, locations) = Default::default();
    let profiles = aws_config::profile::load(&files, &environment, &locations, None).await;
    profiles.is_ok_and(|profiles| profiles.get_profile(name).is_some())
}

/// Sends every request to `http` with dummy credentials, and reads none of the user's settings.
pub fn offline_config(http: SharedHttpClient, region: &str, clock: &Clock) -> SdkConfig {
    let credentials = Credentials::new("simulated", "simulated", None, None, "simulated");
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .region(Region::new(region.to_owned()))
        .endpoint_url("http://127.0.0.1:1")
        .http_client(http)
        .sleep_impl(TokioSleep::new())
        .time_source(clock.0.clone())
        .build()
}

/// The SDK would repeat a write whose reply was lost, and none of ours can be deduplicated.
pub(super) fn impatient(config: SdkConfig) -> SdkConfig {
    let timeouts =
        TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_timeout(REPLY_TIMEOUT);
    config
        .into_builder()
        .retry_config(RetryConfig::disabled())
        .timeout_config(timeouts.build())
        .build()
}

impl Aws {
    pub async fn connect(config: SdkConfig, clock: Clock) -> Result<Self, Problem> {
        let region = config.region().map(ToString::to_string).ok_or_else(|| {
            ErrorKind::Error
                .problem("no AWS region is set")
                .next("Set AWS_REGION, or use an AWS profile that has a region.")
                .offering(Remedy::ChooseRegion)
        })?;
        let (config, caller) = (impatient(config), Caller::new(clock));
        let identity = identify(&config, &caller, region).await?;
        Ok(Self::assemble(config, caller, identity))
    }

    /// The same account in another region.
    pub fn in_region(&self, region: &str) -> Self {
        let RegionalClients { config, caller, regions } = &*self.abroad;
        let mut regions = regions.lock().unwrap_or_else(PoisonError::into_inner);
        let connect = || {
            let mut identity = self.identity.clone();
            identity.account.region = region.into();
            let config = config.to_builder().region(Region::new(region.to_owned())).build();
            Self::assemble(config, caller.for_another_region(), identity)
        };
        regions.entry(region.into()).or_insert_with(connect).clone()
    }

    fn assemble(config: SdkConfig, caller: Caller, identity: Identity) -> Self {
        let ecs =
            Arc::new(Ecs { client: aws_sdk_ecs::Client::new(&config), caller: caller.clone() });
        let secrets = Arc::new(SecretStores {
            ssm: Ssm { client: aws_sdk_ssm::Client::new(&config), caller: caller.clone() },
            manager: SecretsManager {
                client: aws_sdk_secretsmanager::Client::new(&config),
                caller: caller.clone(),
            },
        });
        let deployer = Arc::new(CodeDeploy::new(&config, &caller));
        let triggers = Arc::new(EventBridge::new(&config, &caller));
        Self {
            identity,
            writers: Writers {
                secrets: secrets.clone(),
                revisions: ecs.clone(),
                services: ecs.clone(),
                deployer: deployer.clone(),
                triggers: triggers.clone(),
            },
            secrets,
            deployer,
            signals: Arc::new(Monitors::new(&config, &ecs)),
            triggers,
            access: Arc::new(Iam::new(&config, &caller)),
            revisions: ecs.clone(),
            managed: ecs.clone(),
            services: ecs,
            mask: caller.mask.clone(),
            calls: caller.log.clone(),
            abroad: Arc::new(RegionalClients { config, caller, regions: Mutex::default() }),
        }
    }
}

/// Clients for other regions are kept, so that each has one pacer.
pub(super) struct RegionalClients {
    config: SdkConfig,
    caller: Caller,
    regions: Mutex<BTreeMap<String, Aws>>,
}

async fn identify(
    config: &SdkConfig,
    caller: &Caller,
    region: String,
) -> Result<Identity, AwsError> {
    let sts = aws_sdk_sts::Client::new(config);
    let reply = caller.call(GET_CALLER_IDENTITY, "", || sts.get_caller_identity().send()).await?;
    let identity = || {
        let (id, arn) = (inert(reply.account()?), inert(reply.arn()?));
        let partition = arn.split(':').nth(1)?.to_owned();
        Some(Identity { account: Account { partition, id, region }, arn })
    };
    identity().ok_or_else(|| AwsError::malformed(GET_CALLER_IDENTITY.action, ""))
}
