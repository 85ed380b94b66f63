//! Merges a file with the files that it extends. For each setting, the extending file wins.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use super::document::{Document, Mistakes};
use super::error::{PlanFileError, SettingError};
use super::keys::{CLEANUP_KEYS, ROLLOUT_KEYS, SettingKey, TOP_LEVEL, WATCH_KEYS};
use super::node::Node;
use crate::domain::HookPoint;
use crate::domain::look_alike::LookAlike;
use crate::input::file;

/// The most files in one chain of `extends`.
const MAX_CHAIN_LENGTH: usize = 16;

/// Settings that have been merged but not yet interpreted.
pub type PlanSettings = BTreeMap<SettingKey, Node>;

/// Reads the settings of the file at `path` and of every file that it extends. Each file may have
/// only the given top-level keys. Whatever is added to `mistakes` is left out of the result.
pub fn load(
    path: &Path,
    top_level_keys: &[&'static str],
    mistakes: &mut Mistakes,
) -> Result<PlanSettings, PlanFileError> {
    let mut settings = PlanSettings::new();
    let mut chain = Vec::new();
    let mut next_path = Some(path.to_path_buf());
    while let Some(path) = next_path {
        let Some(root) = mistakes.record(Node::parse_document(&read_document(&path)?)) else {
            break;
        };
        chain.push(path.canonicalize().unwrap_or_else(|_| path.clone()));

        let mut fields = root.fields(top_level_keys, mistakes);
        let extends = fields.remove("extends");
        for (key, node) in fields {
            add_missing_settings(&mut settings, key, node, mistakes);
        }
        next_path =
            extends.and_then(|extends| mistakes.record(find_base_file(&path, &extends, &chain)));
    }
    Ok(settings)
}

fn read_document(path: &Path) -> Result<Arc<Document>, PlanFileError> {
    let text = file::read(path)?;
    let absolute = path::absolute(path)
        .map_err(|source| PlanFileError::NoAbsolutePath { path: path.into(), source })?;
    let dir = absolute.parent().map(PathBuf::from).unwrap_or_default();
    Ok(Document::new(path.display().to_string(), dir, &text))
}

/// Adds the settings under the top-level `key`, except those that are already set.
fn add_missing_settings(
    settings: &mut PlanSettings,
    key: &'static str,
    node: Node,
    mistakes: &mut Mistakes,
) {
    let section_entries = match key {
        "rename" | "secrets" | "rotators" => named_entries(&node, mistakes),
        "hooks" => known_entries(&node, &HookPoint::ALL.map(|(_, name)| name), mistakes),
        "rollout" => known_entries(&node, ROLLOUT_KEYS, mistakes),
        "watch" => known_entries(&node, WATCH_KEYS, mistakes),
        "cleanup" => known_entries(&node, CLEANUP_KEYS, mistakes),
        _ => {
            settings.entry((TOP_LEVEL, key.into())).or_insert(node);
            return;
        }
    };
    for (name, value) in section_entries {
        settings.entry((key, name)).or_insert(value);
    }
}

/// Returns the entries of a table whose keys are the names of secrets, variables or rotators.
fn named_entries(table: &Node, mistakes: &mut Mistakes) -> Vec<(String, Node)> {
    let mut entries = Vec::new();
    for (name, node) in mistakes.record(table.entries()).unwrap_or_default() {
        match LookAlike::find(&name) {
            Some(look_alike) => mistakes.add(node.key_error(SettingError::LookAlike(look_alike))),
            None => entries.push((name, node)),
        }
    }
    entries
}

fn known_entries(
    table: &Node,
    known: &[&'static str],
    mistakes: &mut Mistakes,
) -> Vec<(String, Node)> {
    table.fields(known, mistakes).into_iter().map(|(key, node)| (key.into(), node)).collect()
}

/// Returns the path of the file that the file at `path` extends. `chain` lists the canonical paths
/// of the files that have been read so far.
fn find_base_file(path: &Path, extends: &Node, chain: &[PathBuf]) -> Result<PathBuf, Mistakes> {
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
