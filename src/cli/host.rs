//! What a command runs against: real AWS and this machine, the demo, or a test.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_config::SdkConfig;
use etcetera::BaseStrategy;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;

use super::Interrupts;
use super::args::Options;
use crate::aws::{Aws, Bucket, Clock, ConnectionSettings};
use crate::context::{Context, Random};
use crate::domain::{ErrorKind, Operator, Problem};
use crate::input::plan::Config;
use crate::store::{Approvals, Cache, LocalStore, S3Location, SharedStore, Store};
use crate::view::CommandBuilder;

#[derive(Clone)]
pub struct Host {
    /// Its region is set only by a flag or the environment, which win over a plan's.
    pub connection: ConnectionSettings,
    /// Used in place of `connection`: the simulator's, which ignores the user's settings.
    pub simulated: Option<SdkConfig>,
    pub config: Config,
    pub store: Arc<dyn Store>,
    /// Where the store is, if it is in S3.
    pub shared: Option<S3Location>,
    pub trust: Approvals,
    pub cache: Cache,
    /// A folder for files that concern only this machine, even when the journals are in S3.
    pub local_folder: Option<PathBuf>,
    pub clock: Clock,
    pub random: Random,
    pub operator: Operator,
    pub commands: CommandBuilder,
    pub interrupts: Interrupts,
}

impl Host {
    /// With journals in `folder`, and none of the user's settings.
    pub fn bare(folder: PathBuf, interrupts: Interrupts) -> Self {
        Self {
            connection: ConnectionSettings::default(),
            simulated: None,
            config: Config::default(),
            trust: Approvals::kept_in(Some(folder.clone())),
            cache: Cache::kept_in(Some(folder.clone())),
            local_folder: Some(folder.clone()),
            store: Arc::new(LocalStore::new(folder)),
            shared: None,
            clock: Clock::default(),
            random: Random::new(UnwrapErr(SysRng)),
            operator: operator(),
            commands: CommandBuilder::default(),
            interrupts,
        }
    }

    /// A flag wins over the environment, and that over the config file.
    pub async fn real(options: &Options, interrupts: Interrupts) -> Result<Self, Problem> {
        let config = config(options)?;
        let has_credentials = variable(&["AWS_PROFILE", "AWS_ACCESS_KEY_ID"]).is_some();
        let connection = ConnectionSettings {
            profile: options
                .profile
                .clone()
                .or(config.profile.clone().filter(|_| !has_credentials)),
            region: options
                .region
                .clone()
                .or_else(|| variable(&["AWS_REGION", "AWS_DEFAULT_REGION"])),
            endpoint: options.endpoint_url.clone(),
        };
        let state = named_state(options).or(config.state.clone());
        let shared = state.as_deref().and_then(|it| S3Location::parse(it.to_str()?)).transpose()?;
        let mut host = match &shared {
            None => Self::bare(state.map_or_else(own_folder, Ok)?, interrupts),
            Some(S3Location { bucket, prefix }) => {
                let host = Self::bare(PathBuf::new(), interrupts);
                let region = connection.region.clone().or(config.region.clone());
                let bucket = Bucket::new(
                    ConnectionSettings { region, ..connection.clone() }.load().await,
                    bucket,
                    host.clock.clone(),
                );
                let store = Arc::new(SharedStore::new(bucket, prefix.clone(), host.clock.clone()));
                let own = own_folder().ok();
                Self {
                    store,
                    trust: Approvals::kept_in(own.clone()),
                    cache: Cache::kept_in(own.clone()),
                    local_folder: own,
                    ..host
                }
            }
        };
        (host.commands, host.connection, host.config, host.shared) =
            (commands(options), connection, config, shared);
        Ok(host)
    }

    pub async fn connect(&self) -> Result<Context, Problem> {
        self.connect_in(None).await
    }

    /// `region` is a plan's or a rotation's. It comes before the config file's and the profile's.
    pub async fn connect_in(&self, region: Option<String>) -> Result<Context, Problem> {
        let region = self.connection.region.clone().or(region).or(self.config.region.clone());
        let config = match &self.simulated {
            Some(config) => config.clone(),
            None => Box::pin(ConnectionSettings { region, ..self.connection.clone() }.load()).await,
        };
        let aws = Aws::connect(config, self.clock.clone()).await?;
        let Self { store, trust, clock, random, operator, .. } = self.clone();
        let defaults = self.config.plan(None, None)?.plan;
        let mut context = Context::new(aws, store, trust, clock, random, operator, defaults);
        context.cache = self.cache.clone();
        context.local_folder = self.local_folder.clone();
        Ok(context)
    }
}

/// The first of these that is set.
fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()))
}

fn operator() -> Operator {
    let user = variable(&["GITHUB_TRIGGERING_ACTOR", "GITHUB_ACTOR", "USER", "LOGNAME"]);
    let run = variable(&["GITHUB_RUN_ID"]).map(|id| format!("github-run-{id}"));
    Operator {
        user: user.unwrap_or_else(|| format!("uid{}", rustix::process::getuid().as_raw())),
        host: run.unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into_owned()),
        pid: std::process::id(),
        arn: None,
    }
}

fn commands(
    Options { state, config, profile, endpoint_url, region, .. }: &Options,
) -> CommandBuilder {
    let [state, config] =
        [state, config].map(|path| path.as_ref().map(|it| it.display().to_string()));
    let flags = [
        ("--state", state),
        ("--config", config),
        ("--profile", profile.clone()),
        ("--endpoint-url", endpoint_url.clone()),
    ];
    let after = flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten();
    CommandBuilder { before: Vec::new(), after: after.collect(), names_region: region.is_some() }
}

/// One in the current folder is never read unasked, since it can name commands to run.
fn config(options: &Options) -> Result<Config, Problem> {
    let usual =
        || Some(etcetera::choose_base_strategy().ok()?.config_dir().join("changeover/config.toml"));
    let named =
        options.config.clone().or_else(|| variable(&["CHANGEOVER_CONFIG"]).map(PathBuf::from));
    let path = named.or_else(|| usual().filter(|it| it.exists()));
    path.as_deref().map_or_else(|| Ok(Config::default()), Config::load)
}

fn named_state(options: &Options) -> Option<PathBuf> {
    options
        .state
        .clone()
        .or_else(|| env::var_os("CHANGEOVER_STATE").filter(|it| !it.is_empty()).map(PathBuf::from))
}

fn own_folder() -> Result<PathBuf, Problem> {
    let folder = etcetera::choose_base_strategy().ok().and_then(|it| it.state_dir());
    folder.map(|it| it.join("changeover")).ok_or_else(|| {
        ErrorKind::Error
            .problem("there is no home folder to keep journals in")
            .next("Pass --state DIR.")
    })
}

/// Always on this machine, whatever the team shares.
pub fn demo_folder(options: &Options) -> Result<PathBuf, Problem> {
    let is_folder = |path: &Path| S3Location::parse(&path.to_string_lossy()).is_none();
    Ok(named_state(options).filter(|it| is_folder(it)).map_or_else(own_folder, Ok)?.join("demo"))
}
