//! The environment in which a command runs: AWS, the state store and the user's settings.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use etcetera::BaseStrategy;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use tokio::time::timeout;

use super::args::{CliCommand, GlobalArgs};
use super::{Cli, Interrupts};
use crate::aws::{
    Aws, Bucket, Clock, ConnectError, Connection, ConnectionSettings, Encryption, SignIn,
    SignInError, Terminal, first_env_var,
};
use crate::context::{Context, ContextParts, Random};
use crate::domain::text::capitalize;
use crate::domain::{ErrorKind, Operator, Problem};
use crate::input::plan::Config;
use crate::input::sign_in_terminal;
use crate::store::{Approvals, Cache, LocalStore, ReadOnlyStore, S3Location, SharedStore, Store};
use crate::view::CommandBuilder;

/// How long a command waits for an answer from AWS that it can do without.
pub const OPTIONAL_CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// Whether signing in may use the terminal, for example to ask for an MFA code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prompts {
    Allowed,
    /// A sign-in that needs the operator fails instead.
    Forbidden,
}

/// The environment in which a command runs. The demo and the tests replace parts of it.
#[derive(Clone)]
pub struct Host {
    /// How to connect to AWS. The region is set here only by a flag or an environment variable,
    /// because those override the region of a plan.
    pub connection: ConnectionSettings,
    /// The credentials, which the state store and all other clients share.
    pub sign_in: SignIn,
    /// The SDK configuration for a simulated account. If set, the two fields above are ignored.
    pub simulator_config: Option<SdkConfig>,
    /// The defaults from the config file.
    pub config: Config,
    /// The state store, which contains the journals.
    pub store: Arc<dyn Store>,
    /// The location of the state store, if it is in S3.
    pub s3_location: Option<S3Location>,
    /// The encryption that writes to that location ask for.
    pub state_encryption: Encryption,
    /// The record of the shell commands that the operator has approved.
    pub approvals: Approvals,
    /// The cache that speeds up searches for readers.
    pub cache: Cache,
    /// A folder for files that concern only this machine, even when the journals are in S3.
    pub local_folder: Option<PathBuf>,
    /// The source of the current time.
    pub clock: Clock,
    /// The source of randomness for IDs and generated values.
    pub random: Random,
    /// Who is running the command.
    pub operator: Operator,
    /// Builds the command lines that the output suggests.
    pub commands: CommandBuilder,
    /// The signals that the process has received.
    pub interrupts: Interrupts,
    /// Whether signing in may use the terminal.
    pub prompts: Prompts,
    /// Whether `store` refuses every change, which also prevents every write to AWS.
    pub is_read_only: bool,
}

impl Host {
    /// Creates a host that stores its journals in `folder` and has none of the user's settings.
    pub fn with_local_store(folder: PathBuf, interrupts: Interrupts) -> Self {
        Self {
            connection: ConnectionSettings::default(),
            sign_in: SignIn::new(ConnectionSettings::default(), Clock::default()),
            simulator_config: None,
            config: Config::default(),
            approvals: Approvals::in_folder(Some(folder.clone())),
            cache: Cache::in_folder(Some(folder.clone())),
            local_folder: Some(folder.clone()),
            store: Arc::new(LocalStore::new(folder)),
            s3_location: None,
            state_encryption: Encryption::default(),
            clock: Clock::default(),
            random: Random::new(UnwrapErr(SysRng)),
            operator: current_operator(),
            commands: CommandBuilder::default(),
            interrupts,
            prompts: Prompts::Allowed,
            is_read_only: false,
        }
    }

    /// Creates the host for real AWS. Flags override environment variables, and environment
    /// variables override the config file.
    pub async fn from_command_line(cli: &Cli, interrupts: Interrupts) -> Result<Self, Problem> {
        let load_config = || config_path(&cli.options).as_deref().map(Config::load).transpose();
        let config = interrupts.exit_if_interrupted_during(load_config)?;
        let is_status = matches!(cli.command, Some(CliCommand::Status { .. }));
        let prompts = if is_status { Prompts::Forbidden } else { Prompts::Allowed };
        Self::with_config(&cli.options, config.unwrap_or_default(), prompts, interrupts).await
    }

    /// Creates the host for real AWS from a config file that is already loaded. Fails only if the
    /// state store cannot be used.
    pub async fn with_config(
        options: &GlobalArgs,
        config: Config,
        prompts: Prompts,
        interrupts: Interrupts,
    ) -> Result<Self, Problem> {
        let connection = connection_settings(options, &config);
        let state = explicit_state_location(options).or(config.state.clone());
        let state_text = state.as_deref().and_then(|path| path.to_str());
        let s3_location = state_text.and_then(S3Location::parse).transpose()?;

        let local_folder = match (&s3_location, state) {
            (Some(_), _) => default_state_folder().ok(),
            (None, Some(folder)) => Some(folder),
            (None, None) => Some(default_state_folder()?),
        };
        let mut host = Self {
            sign_in: SignIn::new(connection.clone(), Clock::default()),
            connection,
            config,
            commands: command_builder(options),
            approvals: Approvals::in_folder(local_folder.clone()),
            cache: Cache::in_folder(local_folder.clone()),
            local_folder: local_folder.clone(),
            prompts,
            ..Self::with_local_store(local_folder.unwrap_or_default(), interrupts)
        };
        if let Some(location) = s3_location {
            host.use_s3_store(location).await?;
        }
        Ok(host)
    }

    /// Stores the journals in S3. Approvals and the cache stay on this machine.
    async fn use_s3_store(&mut self, location: S3Location) -> Result<(), Problem> {
        self.state_encryption = state_encryption(&self.config)?;
        let connection = self.sign_in.connection(self.select_region(None)).await?;
        // A failure is kept, and is reported by the first call that needs the credentials.
        let sign_in = self.sign_in.start(self.terminal());
        if self.interrupts.run_unless_interrupted(sign_in).await.is_none() {
            return Err(SignInError::Cancelled.into());
        }
        let bucket = Bucket::new(connection, &location.bucket, self.clock.clone())
            .with_encryption(self.state_encryption.clone());
        self.store = Arc::new(SharedStore::new(
            bucket,
            location.prefix.clone(),
            self.clock.clone(),
            self.cache.clone(),
        ));
        self.s3_location = Some(location);
        Ok(())
    }

    /// Returns this host with a state store that refuses every change.
    pub fn read_only(&self) -> Self {
        let store = Arc::new(ReadOnlyStore(self.store.clone()));
        Self { store, is_read_only: true, ..self.clone() }
    }

    /// Returns the name of the AWS profile that supplies the credentials, if one does.
    pub fn profile_name(&self) -> Option<String> {
        let uses_exported_keys =
            self.connection.profile.is_none() && first_env_var(&["AWS_ACCESS_KEY_ID"]).is_some();
        if self.simulator_config.is_some() || uses_exported_keys {
            return None;
        }
        self.connection.profile_name()
    }

    /// Makes later connections use `profile`. They stay in the current region, unless the profile
    /// has its own and no flag or variable overrides that. The state store does not change.
    pub async fn use_profile(&mut self, profile: String) -> Result<(), Problem> {
        let current_region = self.sign_in.connection(self.select_region(None)).await?.region();
        self.commands.set_global_flag("--profile", &profile);
        self.connection.profile = Some(profile);
        self.sign_in = SignIn::new(self.connection.clone(), self.clock.clone());
        if self.sign_in.connection(self.select_region(None)).await?.region().is_none()
            && let Some(region) = current_region
        {
            self.use_region(region);
        }
        Ok(())
    }

    /// Makes later connections use `region`.
    pub fn use_region(&mut self, region: String) {
        self.connection.region = Some(region);
        self.commands.needs_region_flag = true;
    }

    fn terminal(&self) -> Option<&'static dyn Terminal> {
        if self.prompts == Prompts::Allowed { sign_in_terminal() } else { None }
    }

    /// Returns the region that the settings select, given the `region` of a plan or rotation.
    ///
    /// That region overrides the config file and the AWS profile, but not `--region` or the
    /// environment.
    pub fn select_region(&self, region: Option<String>) -> Option<String> {
        self.connection.region.clone().or(region).or(self.config.region.clone())
    }

    /// Signs in, unless that is done already. This may prompt, so the terminal must be free.
    pub async fn sign_in(&self, region: Option<String>) -> Result<Connection, Problem> {
        if let Some(sdk_config) = &self.simulator_config {
            return Ok(sdk_config.clone().into());
        }
        let connection = self.sign_in.connection(self.select_region(region)).await?;
        if connection.region().is_none() {
            // A misspelled profile has no region either, and is the more useful error.
            self.sign_in.find_source().await?;
            return Err(ConnectError::NoRegion.into());
        }
        self.sign_in.start(self.terminal()).await?;
        Ok(connection)
    }

    /// Signs in and connects, for a command that also works without AWS. Returns `None` if that
    /// fails or is interrupted, or if AWS does not answer within [`OPTIONAL_CALL_TIMEOUT`].
    pub async fn connect_if_possible(&self, region: &str) -> Option<Context> {
        let connect = async {
            // Signing in has no time limit, because it may wait for the operator.
            self.sign_in(Some(region.into())).await.ok()?;
            timeout(OPTIONAL_CALL_TIMEOUT, self.connect_with_region(Some(region.into())))
                .await
                .ok()?
                .ok()
        };
        self.interrupts.run_unless_interrupted(connect).await?
    }

    /// Connects to AWS in the region that the user's settings select.
    pub async fn connect(&self) -> Result<Context, Problem> {
        self.connect_with_region(None).await
    }

    /// Connects to AWS in the `region` of a plan or rotation, unless the settings override that.
    pub async fn connect_with_region(&self, region: Option<String>) -> Result<Context, Problem> {
        let aws = Aws::connect(self.sign_in(region).await?, self.clock.clone()).await?;
        let defaults = self.config.load_plan(None, None)?.plan;
        Ok(Context::new(ContextParts {
            aws,
            store: self.store.clone(),
            approvals: self.approvals.clone(),
            cache: self.cache.clone(),
            local_folder: self.local_folder.clone(),
            clock: self.clock.clone(),
            random: self.random.clone(),
            operator: self.operator.clone(),
            defaults,
        }))
    }
}

fn connection_settings(options: &GlobalArgs, config: &Config) -> ConnectionSettings {
    let environment_has_credentials =
        first_env_var(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_ACCESS_KEY_ID"]).is_some();
    let default_profile = if environment_has_credentials { None } else { config.profile.clone() };
    let environment_region = first_env_var(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
    ConnectionSettings {
        profile: options.profile.clone().or(default_profile),
        region: options.region.clone().or(environment_region),
        endpoint: options.endpoint_url.clone(),
    }
}

fn state_encryption(config: &Config) -> Result<Encryption, Problem> {
    let Some(text) = first_env_var(&["CHANGEOVER_STATE_ENCRYPTION"]) else {
        return Ok(config.state_encryption.clone().unwrap_or_default());
    };
    text.parse::<Encryption>().map_err(|error| {
        ErrorKind::Input
            .problem("CHANGEOVER_STATE_ENCRYPTION is invalid")
            .next(format!("{}.", capitalize(&error.to_string())))
    })
}

/// Identifies the user and machine, or in GitHub Actions, the actor and the workflow run.
fn current_operator() -> Operator {
    let user = first_env_var(&["GITHUB_TRIGGERING_ACTOR", "GITHUB_ACTOR", "USER", "LOGNAME"])
        .unwrap_or_else(|| format!("uid{}", rustix::process::getuid().as_raw()));
    let host = match first_env_var(&["GITHUB_RUN_ID"]) {
        Some(run_id) => format!("github-run-{run_id}"),
        None => gethostname::gethostname().to_string_lossy().into_owned(),
    };
    Operator { user, host, pid: std::process::id(), arn: None }
}

/// Returns a builder for suggested commands that repeat this command's connection and state flags.
fn command_builder(options: &GlobalArgs) -> CommandBuilder {
    let path_text = |path: &PathBuf| path.display().to_string();
    let mut global_flags = Vec::new();
    for (flag, value) in [
        ("--state", options.state.as_ref().map(path_text)),
        ("--config", options.config.as_ref().map(path_text)),
        ("--profile", options.profile.clone()),
        ("--endpoint-url", options.endpoint_url.clone()),
    ] {
        if let Some(value) = value {
            global_flags.extend([flag.into(), value]);
        }
    }
    CommandBuilder { prefix: Vec::new(), global_flags, needs_region_flag: options.region.is_some() }
}

/// Returns the config file from `--config`, `CHANGEOVER_CONFIG` or the user's config folder.
///
/// The current folder is deliberately not searched, because a config file can run shell commands.
pub fn config_path(options: &GlobalArgs) -> Option<PathBuf> {
    let environment_path = first_env_var(&["CHANGEOVER_CONFIG"]).map(PathBuf::from);
    let explicit_path = options.config.clone().or(environment_path);
    explicit_path.or_else(existing_default_config)
}

fn existing_default_config() -> Option<PathBuf> {
    let path = etcetera::choose_base_strategy().ok()?.config_dir().join("changeover/config.toml");
    path.exists().then_some(path)
}

/// Returns the folder or S3 URL from `--state` or `CHANGEOVER_STATE`.
fn explicit_state_location(options: &GlobalArgs) -> Option<PathBuf> {
    let from_environment = env::var_os("CHANGEOVER_STATE").filter(|value| !value.is_empty());
    options.state.clone().or(from_environment.map(PathBuf::from))
}

/// Returns the state folder in the user's home, normally `~/.local/state/changeover`.
fn default_state_folder() -> Result<PathBuf, Problem> {
    match etcetera::choose_base_strategy().ok().and_then(|folders| folders.state_dir()) {
        Some(folder) => Ok(folder.join("changeover")),
        None => Err(ErrorKind::Error
            .problem("there is no home folder to store journals in")
            .next("Choose a folder with --state DIR.")),
    }
}

/// Returns the folder for the demo's files. It is on this machine even if the state store is in S3.
pub fn demo_folder(options: &GlobalArgs) -> Result<PathBuf, Problem> {
    let state_folder = match explicit_state_location(options) {
        Some(path) if S3Location::parse(&path.to_string_lossy()).is_none() => path,
        _ => default_state_folder()?,
    };
    Ok(state_folder.join("demo"))
}
