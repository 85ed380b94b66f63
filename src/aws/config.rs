//! Builds the SDK configuration from the operator's profile, region and endpoint.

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

use super::Clock;

/// How long to wait for a reply. By default the SDK would wait up to 15 minutes.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// The settings that override what the SDK would find in the environment and the AWS config files.
#[derive(Clone, Debug, Default)]
pub struct ConnectionSettings {
    /// The name of an AWS profile.
    pub profile: Option<String>,
    /// The AWS region.
    pub region: Option<String>,
    /// A URL to send every request to, in place of AWS's own endpoints.
    pub endpoint: Option<String>,
}

impl ConnectionSettings {
    /// Loads the SDK's default configuration, with these settings applied on top.
    pub async fn load(&self) -> SdkConfig {
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(profile) = &self.profile {
            let credentials = self.profile_credentials(profile).await;
            loader = loader.profile_name(profile).credentials_provider(credentials);
        }
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(endpoint) = &self.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        loader.load().await
    }

    /// Returns the credentials provider for a profile that was chosen by name.
    ///
    /// The SDK's default chain would prefer access keys in the environment, which may belong to
    /// another account. Like the `aws` CLI, this ignores them.
    async fn profile_credentials(&self, profile: &str) -> CredentialsProviderChain {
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
        // A profile may set only a region, and leave the credentials to the machine's role.
        let task_role = EcsCredentialsProvider::builder().configure(&config).build();
        let instance_role = ImdsCredentialsProvider::builder().configure(&config).build();
        chain.or_else("EcsContainer", task_role).or_else("Ec2InstanceMetadata", instance_role)
    }
}

async fn profile_exists(name: &str) -> bool {
    let file_system = Default::default();
    let environment = Default::default();
    let config_files = Default::default();
    let profiles = aws_config::profile::load(&file_system, &environment, &config_files, None).await;
    profiles.is_ok_and(|profiles| profiles.get_profile(name).is_some())
}

/// Returns a configuration for the simulator. It sends every request to `http` with dummy
/// credentials, and reads none of the user's settings.
pub fn offline_config(http: SharedHttpClient, region: &str, clock: &Clock) -> SdkConfig {
    let credentials = Credentials::new("simulated", "simulated", None, None, "simulated");
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .region(Region::new(region.to_owned()))
        .endpoint_url("http://127.0.0.1:1")
        .http_client(http)
        .sleep_impl(TokioSleep::new())
        .time_source(clock.time_source())
        .build()
}

/// Turns off the SDK's retries, and sets short timeouts.
///
/// The SDK would repeat a write whose reply was lost, and AWS cannot deduplicate our writes.
pub(super) fn without_sdk_retries(config: SdkConfig) -> SdkConfig {
    let timeouts =
        TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_timeout(REPLY_TIMEOUT);
    config
        .into_builder()
        .retry_config(RetryConfig::disabled())
        .timeout_config(timeouts.build())
        .build()
}
