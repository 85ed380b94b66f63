//! Plan files: TOML, layered by `extends`.

mod config;
mod node;
mod read;
mod write;

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

pub use self::config::Config;
use self::node::Node;
pub use self::write::{save, settings};
use super::file;
use crate::domain::{ErrorKind, HookPoint, Plan, Problem};

const DEEPEST: usize = 16;

const TOP: &[&str] = &[
    "extends",
    "account",
    "region",
    "cluster",
    "services",
    "rules",
    "schedules",
    "include_readers",
    "values",
    "keep_newline",
    "allow_advanced",
    "use_existing",
    "in_place",
    "rename",
    "secrets",
    "rollout",
    "watch",
    "cleanup",
    "hooks",
];
const SECTIONS: [(&str, &[&str]); 3] = [
    ("rollout", &["canary", "wave_size", "on_failure"]),
    ("watch", &["timeout", "soak", "checks", "check_timeout"]),
    ("cleanup", &["old", "keep", "trash", "retain", "strict", "search_regions"]),
];
const ENTRY: &[&str] = &[
    "value",
    "length",
    "alphabet",
    "name",
    "key",
    "parameter",
    "remove",
    "container",
    "old",
    "dir",
];
const HOOK: &[&str] = &["run", "undo", "timeout", "values", "idempotent", "dir"];

/// Its section, which is empty at the top, and its key.
pub type SettingKey = (&'static str, String);

pub struct PlanFile {
    pub plan: Plan,
    /// For the services that flags name.
    pub cluster: Option<String>,
    /// The file and line that each setting came from.
    pub origins: BTreeMap<SettingKey, String>,
}

impl Config {
    pub fn cluster(&self) -> Option<String> {
        self.settings.get(&("", "cluster".into()))?.text().ok()
    }

    /// The plan file, if there is one, over these defaults. `cluster` is from a flag, and wins.
    pub fn plan(&self, path: Option<&Path>, cluster: Option<&str>) -> Result<PlanFile, Problem> {
        let (mut settings, mut own) = (self.settings.clone(), BTreeMap::new());
        path.map_or(Ok(()), |path| layer(path, TOP, &mut Vec::new(), &mut own))?;
        settings.append(&mut own);
        let origins = settings.iter().map(|(key, node)| (key.clone(), node.place())).collect();
        let own = settings.remove(&("", "cluster".into())).map(|node| node.text()).transpose()?;
        let cluster = cluster.map(String::from).or(own);
        let folder = path::absolute(path.unwrap_or("plan.toml".as_ref())).unwrap_or_default();
        let plan = Plan {
            folder: folder.parent().map(PathBuf::from).unwrap_or_default(),
            ..read::plan(&settings, cluster.as_deref())?
        };
        Ok(PlanFile { plan, cluster, origins })
    }
}

/// Adds what `path` says, and then what it extends, to what is not set yet.
fn layer(
    path: &Path,
    keys: &[&'static str],
    chain: &mut Vec<PathBuf>,
    settings: &mut BTreeMap<SettingKey, Node>,
) -> Result<(), Problem> {
    let text = file::read(path)?;
    let lost = |error: std::io::Error| {
        ErrorKind::Input.problem(format!("cannot find {}: {error}", path.display()))
    };
    let dir = path::absolute(path).map_err(lost)?.parent().map(PathBuf::from).unwrap_or_default();
    chain.push(path.canonicalize().unwrap_or_else(|_| path.into()));

    let mut base = None;
    for (key, node) in Node::parse(&text, path, dir)?.fields(keys)? {
        let section = SECTIONS.iter().find(|(name, _)| *name == key);
        let fields: Vec<(String, Node)> = match (key, section) {
            ("extends", _) => {
                base = Some(node);
                continue;
            }
            ("rename" | "secrets", _) => node.pairs()?,
            ("hooks", _) => owned(node.fields(&HookPoint::ALL.map(|(_, name)| name))?),
            (_, Some((_, keys))) => owned(node.fields(keys)?),
            (_, None) => {
                settings.entry(("", key.into())).or_insert(node);
                continue;
            }
        };
        fields.into_iter().for_each(|(name, node)| _ = settings.entry((key, name)).or_insert(node));
    }
    let Some(node) = base else { return Ok(()) };
    let base = path.parent().unwrap_or(path).join(node.text()?);
    match base.canonicalize() {
        Err(error) => Err(node
            .refuse(&format!("{} cannot be opened: {error}", base.display()), "Correct the path.")),
        Ok(real) if chain.contains(&real) => {
            Err(node.refuse("these files extend each other in a cycle", "Take one `extends` out."))
        }
        Ok(_) if chain.len() >= DEEPEST => {
            Err(node.refuse(&format!("more than {DEEPEST} files extend each other"), "Merge some."))
        }
        Ok(_) => layer(&base, keys, chain, settings),
    }
}

fn owned(fields: BTreeMap<&str, Node>) -> Vec<(String, Node)> {
    fields.into_iter().map(|(key, node)| (key.into(), node)).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_schema_has_exactly_the_keys_that_are_read() {
        let schema: Value =
            serde_json::from_str(include_str!("../../../assets/plan.schema.json")).unwrap();
        let moments = HookPoint::ALL.map(|(_, name)| name);
        let tables = SECTIONS.map(|(name, keys)| (format!("/properties/{name}"), keys));
        let others = [
            ("", TOP),
            ("/$defs/entry", ENTRY),
            ("/$defs/hook", HOOK),
            ("/properties/hooks", &moments),
        ];
        for (pointer, keys) in tables.into_iter().chain(others.map(|(at, keys)| (at.into(), keys)))
        {
            let listed =
                schema.pointer(&pointer).unwrap()["properties"].as_object().unwrap().keys();
            assert_eq!(
                BTreeSet::from_iter(listed.map(String::as_str)),
                keys.iter().copied().collect(),
                "{pointer}"
            );
        }
    }
}
