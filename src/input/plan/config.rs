//! The config file: a team's connection settings, and the defaults for every plan.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use super::error::PlanFileError;
use super::keys::{CONFIG_KEYS, PLAN_KEYS, SettingKey, TOP_LEVEL};
use super::layers::{self, PlanSettings};
use super::node::Node;
use super::read::read_plan;
use crate::domain::{Plan, Problem, parse_region};
use crate::store::S3Location;

/// The contents of a config file. The default value sets nothing.
#[derive(Clone, Default)]
pub struct Config {
    /// The state store: a folder, or an `s3://` URL.
    pub state: Option<PathBuf>,
    /// The AWS profile to use.
    pub profile: Option<String>,
    /// The AWS region to use.
    pub region: Option<String>,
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
        let mut settings = layers::load(path, CONFIG_KEYS)?;
        let mut config = Self::default();
        if let Some(node) = take_top_level(&mut settings, "state") {
            config.state = Some(node.parse_name(|text| parse_state_location(text, node.dir()))?);
        }
        if let Some(node) = take_top_level(&mut settings, "profile") {
            config.profile = Some(node.string()?);
        }
        if let Some(node) = take_top_level(&mut settings, "region") {
            config.region = Some(node.parse_format(parse_region)?);
        }
        config.plan_defaults = settings;
        // Report a mistake in the defaults now, and not only when some plan first relies on them.
        config.load_plan(None, None)?;
        Ok(config)
    }

    /// Returns the default cluster, if the config file sets one.
    pub fn cluster(&self) -> Option<String> {
        self.plan_defaults.get(&(TOP_LEVEL, "cluster".into()))?.string().ok()
    }

    /// Reads the plan file at `path` on top of these defaults. Without a path, the plan has only
    /// the defaults. `cluster_override` takes precedence over the `cluster` of either file.
    pub fn load_plan(
        &self,
        path: Option<&Path>,
        cluster_override: Option<&str>,
    ) -> Result<PlanFile, PlanFileError> {
        let mut settings = self.plan_defaults.clone();
        if let Some(path) = path {
            settings.append(&mut layers::load(path, PLAN_KEYS)?);
        }
        let origins = settings.iter().map(|(key, node)| (key.clone(), node.location())).collect();

        let cluster_node = take_top_level(&mut settings, "cluster");
        let cluster_in_file = cluster_node.as_ref().map(Node::string).transpose()?;
        let cluster = cluster_override.map(String::from).or(cluster_in_file);

        let mut plan = read_plan(&settings, cluster.as_deref())?;
        // Without a plan file, the plan's folder is the current one.
        let absolute = path::absolute(path.unwrap_or("plan.toml".as_ref())).unwrap_or_default();
        plan.folder = absolute.parent().map(PathBuf::from).unwrap_or_default();
        Ok(PlanFile { plan, cluster, origins })
    }
}

fn take_top_level(settings: &mut PlanSettings, key: &str) -> Option<Node> {
    settings.remove(&(TOP_LEVEL, key.into()))
}

/// Parses the `state` setting: an S3 URL, a path under `~/`, or a path relative to `dir`.
fn parse_state_location(text: &str, dir: &Path) -> Result<PathBuf, Problem> {
    if let Some(s3_location) = S3Location::parse(text) {
        s3_location?;
        return Ok(text.into());
    }
    if let Some(relative) = text.strip_prefix("~/")
        && let Some(home) = std::env::home_dir()
    {
        return Ok(home.join(relative));
    }
    Ok(dir.join(text))
}
