//! Builds the SDK configuration from the operator's profile, region, endpoint and CA bundle.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_runtime_api::client::http::SharedHttpClient;

use super::profile_files::{ProfileFiles, sdk_name};
use super::{Clock, SignInError, ca_bundle};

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
    /// Returns the profile that these settings or the environment select.
    pub fn profile_name(&self) -> Option<String> {
        self.profile.clone().or_else(|| first_env_var(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]))
    }

    /// Returns the CA bundle that the environment or the profile sets.
    pub async fn ca_bundle(&self) -> Option<PathBuf> {
        if let Some(path) = first_env_var(&["AWS_CA_BUNDLE"]) {
            return Some(path.into());
        }
        // If the files are needed for the credentials, their error is reported then.
        let files = ProfileFiles::load().await.ok();
        let name = self.profile_name().unwrap_or("default".into());
        let in_profile = files.as_ref().and_then(|files| files.profile(&name)?.get("ca_bundle"));
        // The `aws` CLI also honours this variable. Other programs let it be a folder.
        let for_python = first_env_var(&["REQUESTS_CA_BUNDLE"]).map(PathBuf::from);
        in_profile.map(PathBuf::from).or(for_python.filter(|path| path.is_file()))
    }

    /// Loads the SDK's default configuration, with these settings applied and no credentials.
    pub(super) async fn load(&self) -> Result<SdkConfig, SignInError> {
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).no_credentials();
        if let Some(profile) = self.profile_name() {
            loader = loader.profile_name(sdk_name(&profile));
        }
        if let Ok(files) = ProfileFiles::load().await {
            loader = loader.profile_files(files.for_sdk);
        }
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(endpoint) = &self.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        if let Some(path) = self.ca_bundle().await {
            let client = ca_bundle::http_client(&path)
                .map_err(|error| SignInError::CaBundle { path, cause: error.to_string() })?;
            loader = loader.http_client(client);
        }
        Ok(loader.load().await)
    }
}

/// Returns the value of the first of these environment variables that is set and not empty.
pub fn first_env_var(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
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

/// Turns off the SDK's retries, sets short timeouts, and names this tool in the user agent, by
/// which its own reads are recognized in CloudTrail.
///
/// The SDK would repeat a write whose reply was lost, and AWS cannot deduplicate our writes.
pub(super) fn without_sdk_retries(config: SdkConfig) -> SdkConfig {
    let timeouts =
        TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_timeout(REPLY_TIMEOUT);
    config
        .into_builder()
        .retry_config(RetryConfig::disabled())
        .timeout_config(timeouts.build())
        .app_name(AppName::new(env!("CARGO_PKG_NAME")).expect("the name is valid"))
        .build()
}
