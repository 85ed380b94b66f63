//! Merges a file with the files that it extends. For each setting, the extending file wins.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use super::error::{PlanFileError, SettingError};
use super::keys::{CLEANUP_KEYS, ROLLOUT_KEYS, SettingKey, TOP_LEVEL, WATCH_KEYS};
use super::node::Node;
use crate::domain::HookPoint;
use crate::input::file;

/// The most files in one chain of `extends`.
const MAX_CHAIN_LENGTH: usize = 16;

/// Settings that have been merged but not yet interpreted.
pub type PlanSettings = BTreeMap<SettingKey, Node>;

/// Reads the settings of the file at `path` and of every file that it extends. Each file may have
/// only the given top-level keys.
pub fn load(path: &Path, top_level_keys: &[&'static str]) -> Result<PlanSettings, PlanFileError> {
    let mut settings = PlanSettings::new();
    let mut chain = Vec::new();
    let mut path = path.to_path_buf();
    loop {
        let root = parse_file(&path)?;
        chain.push(path.canonicalize().unwrap_or_else(|_| path.clone()));

        let mut fields = root.fields(top_level_keys)?;
        let extends = fields.remove("extends");
        for (key, node) in fields {
            add_missing_settings(&mut settings, key, node)?;
        }
        match extends {
            Some(extends) => path = find_base_file(&path, &extends, &chain)?,
            None => return Ok(settings),
        }
    }
}

fn parse_file(path: &Path) -> Result<Node, PlanFileError> {
    let text = file::read(path)?;
    let absolute = path::absolute(path)
        .map_err(|source| PlanFileError::NoAbsolutePath { path: path.into(), source })?;
    let dir = absolute.parent().map(PathBuf::from).unwrap_or_default();
    Node::parse_document(&text, path, dir)
}

/// Adds the settings under the top-level `key`, except those that are already set.
fn add_missing_settings(
    settings: &mut PlanSettings,
    key: &'static str,
    node: Node,
) -> Result<(), PlanFileError> {
    let section_entries = match key {
        "rename" | "secrets" => node.entries()?,
        "hooks" => known_entries(&node, &HookPoint::ALL.map(|(_, name)| name))?,
        "rollout" => known_entries(&node, ROLLOUT_KEYS)?,
        "watch" => known_entries(&node, WATCH_KEYS)?,
        "cleanup" => known_entries(&node, CLEANUP_KEYS)?,
        _ => {
            settings.entry((TOP_LEVEL, key.into())).or_insert(node);
            return Ok(());
        }
    };
    for (name, value) in section_entries {
        settings.entry((key, name)).or_insert(value);
    }
    Ok(())
}

fn known_entries(
    table: &Node,
    known: &[&'static str],
) -> Result<Vec<(String, Node)>, PlanFileError> {
    Ok(table.fields(known)?.into_iter().map(|(key, node)| (key.into(), node)).collect())
}

/// Returns the path of the file that the file at `path` extends. `chain` lists the canonical paths
/// of the files that have been read so far.
fn find_base_file(
    path: &Path,
    extends: &Node,
    chain: &[PathBuf],
) -> Result<PathBuf, PlanFileError> {
    let base = path.parent().unwrap_or(path).join(extends.string()?);
    let canonical = base.canonicalize().map_err(|source| {
        extends.value_error(SettingError::MissingBaseFile { path: base.clone(), source })
    })?;
    if chain.contains(&canonical) {
        return Err(extends.value_error(SettingError::ExtendsCycle));
    }
    if chain.len() >= MAX_CHAIN_LENGTH {
        return Err(extends.value_error(SettingError::ExtendsTooDeep { limit: MAX_CHAIN_LENGTH }));
    }
    Ok(base)
}
