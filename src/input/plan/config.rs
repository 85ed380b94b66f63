//! A team's defaults: where to connect, and the layer under every plan.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::node::Node;
use super::{SettingKey, layer};
use crate::domain::{Problem, parse_region};
use crate::store::S3Location;

const KEYS: &[&str] =
    &["state", "profile", "region", "account", "cluster", "rollout", "watch", "cleanup"];

#[derive(Clone, Default)]
pub struct Config {
    pub state: Option<PathBuf>,
    pub profile: Option<String>,
    pub region: Option<String>,
    pub(super) settings: BTreeMap<SettingKey, Node>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Problem> {
        let mut settings = BTreeMap::new();
        layer(path, KEYS, &mut Vec::new(), &mut settings)?;
        let mut take = |key: &str| settings.remove(&("", key.into()));
        let config = Self {
            state: take("state")
                .map(|node| node.checked(|text| state(text, node.dir())))
                .transpose()?,
            profile: take("profile").map(|node| node.text()).transpose()?,
            region: take("region").map(|node| node.parsed(parse_region)).transpose()?,
            settings,
        };
        // A mistake shows at once, and not only on the night when a plan needs that key.
        config.plan(None, None).map(|_| config)
    }
}

fn state(text: &str, dir: &Path) -> Result<PathBuf, Problem> {
    match (S3Location::parse(text), text.strip_prefix("~/").zip(std::env::home_dir())) {
        (Some(address), _) => address.map(|_| text.into()),
        (None, Some((rest, home))) => Ok(home.join(rest)),
        (None, None) => Ok(dir.join(text)),
    }
}
