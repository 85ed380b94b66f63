//! The config file: a team's connection settings, and the defaults for every plan.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use super::document::Mistakes;
use super::error::PlanFileError;
use super::keys::{CONFIG_KEYS, PLAN_KEYS, SettingKey, TOP_LEVEL};
use super::layers::{self, PlanSettings};
use super::node::Node;
use super::read::read_plan;
use crate::aws::Encryption;
use crate::domain::{Plan, parse_age, parse_region};
use crate::store::S3Location;

/// The contents of a config file. The default value sets nothing.
#[derive(Clone, Default)]
pub struct Config {
    /// The state store: a folder, or an `s3://` URL.
    pub state: Option<PathBuf>,
    /// The encryption that writes to a state store in S3 ask for.
    pub state_encryption: Option<Encryption>,
    /// The AWS profile to use.
    pub profile: Option<String>,
    /// The AWS region to use.
    pub region: Option<String>,
    /// The age above which an audit reports the value of a secret.
    pub max_age: Option<Duration>,
    /// The settings that apply unless a plan file overrides them.
    plan_defaults: PlanSettings,
}

/// A plan that was read from a plan file and the config file's defaults.
pub struct PlanFile {
    pub plan: Plan,
    /// The cluster of any service that is given without one.
    pub cluster: Option<String>,
    /// The file name and line number that each setting came from.
    pub origins: BTreeMap<SettingKey, String>,
}

impl Config {
    /// Reads and validates the config file at `path`.
    pub fn load(path: &Path) -> Result<Self, PlanFileError> {
        let mut mistakes = Mistakes::default();
        let mut settings = layers::load(path, CONFIG_KEYS, &mut mistakes)?;
        let state = take_top_level(&mut settings, "state")
            .and_then(|node| mistakes.record(read_state_location(&node)));
        let state_encryption = take_top_level(&mut settings, "state_encryption")
            .and_then(|node| mistakes.record(node.parse_format(str::parse)));
        let profile = take_top_level(&mut settings, "profile")
            .and_then(|node| mistakes.record(node.string()));
        let region = take_top_level(&mut settings, "region")
            .and_then(|node| mistakes.record(node.parse_format(parse_region)));
        let max_age = take_top_level(&mut settings, "max_age")
            .and_then(|node| mistakes.record(node.parse_format(parse_age)));
        // Report a mistake in the defaults now, and not only when some plan first relies on them.
        interpret(settings.clone(), None, mistakes)?;
        Ok(Self { state, state_encryption, profile, region, max_age, plan_defaults: settings })
    }

    /// Returns the default cluster, if the config file sets one.
    pub fn cluster(&self) -> Option<String> {
        self.plan_defaults
            .get(&(TOP_LEVEL, "cluster".into()))?
            .name()
            .ok()
            .filter(|name| !name.is_empty())
    }

    /// Reads the plan file at `path` on top of these defaults. Without a path, the plan has only
    /// the defaults. `cluster_override` takes precedence over the `cluster` of either file.
    pub fn load_plan(
        &self,
        path: Option<&Path>,
        cluster_override: Option<&str>,
    ) -> Result<PlanFile, PlanFileError> {
        let mut mistakes = Mistakes::default();
        let mut settings = self.plan_defaults.clone();
        if let Some(path) = path {
            settings.append(&mut layers::load(path, PLAN_KEYS, &mut mistakes)?);
        }
        let mut file = interpret(settings, cluster_override, mistakes)?;
        // Without a plan file, the plan's folder is the current one.
        let absolute = path::absolute(path.unwrap_or("plan.toml".as_ref())).unwrap_or_default();
        file.plan.folder = absolute.parent().map(PathBuf::from).unwrap_or_default();
        Ok(file)
    }
}

/// Returns the plan that `settings` describe. Fails with their mistakes and the earlier `mistakes`,
/// if there are any.
fn interpret(
    mut settings: PlanSettings,
    cluster_override: Option<&str>,
    mut mistakes: Mistakes,
) -> Result<PlanFile, Mistakes> {
    let origins = settings.iter().map(|(key, node)| (key.clone(), node.location())).collect();
    // A cluster with a mistake still counts as given, so that no service is blamed for it.
    let cluster_in_file = take_top_level(&mut settings, "cluster")
        .map(|node| mistakes.record(node.name()).unwrap_or_else(|| "invalid".into()))
        .filter(|name| !name.is_empty());
    let cluster = cluster_override.map(String::from).or(cluster_in_file);
    let plan = read_plan(&settings, cluster.as_deref(), &mut mistakes);
    mistakes.check()?;
    Ok(PlanFile { plan, cluster, origins })
}

fn take_top_level(settings: &mut PlanSettings, key: &str) -> Option<Node> {
    settings.remove(&(TOP_LEVEL, key.into()))
}

/// Reads the `state` setting: an S3 URL, a path under `~/`, or a path relative to its file.
fn read_state_location(node: &Node) -> Result<PathBuf, Mistakes> {
    let text = node.string()?;
    if let Some(s3_location) = S3Location::parse(text.trim()) {
        node.parse_name(|_| s3_location)?;
        return Ok(text.trim().into());
    }
    if let Some(relative) = text.strip_prefix("~/")
        && let Some(home) = std::env::home_dir()
    {
        return Ok(home.join(relative));
    }
    Ok(node.dir().join(text))
}
