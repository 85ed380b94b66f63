//! Converts a [`Plan`] back into settings, to display them or to save them as a plan file.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use jiff::SignedDuration;
use toml::{Table, Value};

use super::error::PlanFileError;
use super::keys::{SettingKey, TOP_LEVEL};
use super::rotators::rotator_table;
use crate::domain::{Account, DEFAULT_READ_WINDOW, Hook, Plan, SecretEntry, ValueSource};

/// Whether the settings include the folder in which each command runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WorkingDirs {
    /// Include them, so that a saved plan works wherever the file is put.
    Include,
    /// Omit them, to keep the display short.
    Omit,
}

/// Returns the settings of `plan` that differ from the defaults, in file order, for display.
pub fn settings_for_display(plan: &Plan) -> Vec<(SettingKey, Value)> {
    non_default_settings(plan, WorkingDirs::Omit)
}

/// Saves `plan` to a new file, restricted to the account and region of `account`. Fails if the file
/// exists.
pub fn save(plan: &Plan, account: &Account, path: &Path) -> Result<(), PlanFileError> {
    let plan = Plan {
        account: Some(account.id.clone()),
        region: Some(account.region.clone()),
        ..plan.clone()
    };
    let text = to_toml(&plan);
    File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|source| PlanFileError::Unwritable { path: path.into(), source })
}

fn to_toml(plan: &Plan) -> String {
    let mut text = String::new();
    let mut current_section = TOP_LEVEL;
    for ((section, key), value) in non_default_settings(plan, WorkingDirs::Include) {
        if section != current_section {
            text += &format!("\n[{section}]\n");
            current_section = section;
        }
        let needs_quotes = !key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let key = if needs_quotes { Value::from(key).to_string() } else { key };
        text += &format!("{key} = {value}\n");
    }
    text
}

fn non_default_settings(plan: &Plan, dirs: WorkingDirs) -> Vec<(SettingKey, Value)> {
    let defaults = all_settings(&Plan::default(), dirs);
    let mut settings = all_settings(plan, dirs);
    settings.retain(|setting| !defaults.contains(setting));
    settings
}

fn all_settings(plan: &Plan, dirs: WorkingDirs) -> Vec<(SettingKey, Value)> {
    let Plan { watch, cleanup, waves, .. } = plan;
    let on_failure = if plan.stop_on_failure { "stop" } else { "rollback" };
    let fixed_keys = [
        (TOP_LEVEL, "account", plan.account.as_ref().map(string)),
        (TOP_LEVEL, "region", plan.region.as_ref().map(string)),
        (TOP_LEVEL, "services", Some(string_array(&plan.services))),
        (TOP_LEVEL, "rules", Some(string_array(&plan.rules))),
        (TOP_LEVEL, "schedules", Some(string_array(&plan.schedules))),
        (TOP_LEVEL, "include_readers", omit_if_false(plan.include_readers)),
        (TOP_LEVEL, "values", plan.values_file.as_ref().map(|path| string(path.display()))),
        (TOP_LEVEL, "only_known", omit_if_false(plan.only_known)),
        (TOP_LEVEL, "keep_newline", omit_if_false(plan.keep_newline)),
        (TOP_LEVEL, "allow_advanced", omit_if_false(plan.allow_advanced)),
        (TOP_LEVEL, "use_existing", omit_if_false(plan.use_existing)),
        (TOP_LEVEL, "in_place", omit_if_false(plan.in_place)),
        ("rollout", "canary", waves.canary.try_into().ok().map(Value::Integer)),
        ("rollout", "wave_size", waves.size.try_into().ok().map(Value::Integer)),
        ("rollout", "on_failure", Some(string(on_failure))),
        ("watch", "timeout", watch.timeout.map(duration)),
        ("watch", "soak", Some(duration(watch.stability_period))),
        ("watch", "checks", Some(string_array(&watch.checks))),
        ("watch", "check_timeout", Some(duration(watch.check_timeout))),
        ("watch", "allow_exit_zero", omit_if_false(watch.allow_exit_zero)),
        ("cleanup", "old", Some(retain_or_delete(cleanup.retain_all))),
        ("cleanup", "keep", Some(duration(cleanup.keep_trash_for))),
        ("cleanup", "trash", Some(cleanup.trash.as_ref().map_or(Value::Boolean(false), string))),
        ("cleanup", "retain", Some(string_array(&cleanup.retain))),
        ("cleanup", "strict", omit_if_false(cleanup.strict)),
        (
            "cleanup",
            "read_window",
            (cleanup.read_window != DEFAULT_READ_WINDOW).then(|| duration(cleanup.read_window)),
        ),
        ("cleanup", "search_regions", Some(string_array(&cleanup.regions))),
    ];

    let mut settings = Vec::new();
    for (section, key, value) in fixed_keys {
        if let Some(value) = value {
            settings.push(((section, key.into()), value));
        }
    }
    for rename in &plan.renames {
        settings.push((("rename", rename.old_side().into()), string(rename.new_side())));
    }
    for entry in &plan.secrets {
        let fields = secret_table(entry, dirs);
        if !fields.is_empty() {
            settings.push((("secrets", entry.label()), Value::Table(fields)));
        }
    }
    for (name, rotator) in &plan.rotators {
        let table = rotator_table(plan, name, rotator);
        settings.push((("rotators", name.clone()), Value::Table(table)));
    }
    for (hook_point, hooks) in &plan.hooks {
        let tables = hooks.iter().map(|hook| Value::Table(hook_table(hook, dirs))).collect();
        settings.push((("hooks", hook_point.to_string()), Value::Array(tables)));
    }
    settings
}

fn secret_table(entry: &SecretEntry, dirs: WorkingDirs) -> Table {
    let dir = match &entry.value {
        Some(ValueSource::Exec { dir, .. }) => working_dir(dir, dirs),
        _ => None,
    };
    // The top-level `values` setting and the rotators' tables already cover these sources.
    let is_covered =
        |it: &ValueSource| matches!(it, ValueSource::ValuesFile | ValueSource::Rotator { .. });
    let source = entry.value.as_ref().filter(|source| !is_covered(source));
    table([
        ("value", source.map(string)),
        ("dir", dir),
        ("name", entry.name.as_ref().map(string)),
        ("key", entry.kms_key.as_ref().map(string)),
        ("parameter", entry.existing_secret.as_ref().map(string)),
        ("remove", omit_if_false(entry.remove)),
        ("old", entry.retain.map(retain_or_delete)),
    ])
}

fn hook_table(hook: &Hook, dirs: WorkingDirs) -> Table {
    let timeout =
        if hook.timeout == Hook::DEFAULT_TIMEOUT { None } else { Some(duration(hook.timeout)) };
    table([
        ("run", Some(string(&hook.run))),
        ("undo", hook.undo.as_ref().map(string)),
        ("dir", working_dir(&hook.dir, dirs)),
        ("timeout", timeout),
        ("values", omit_if_false(hook.receives_values)),
        ("idempotent", omit_if_false(hook.idempotent)),
    ])
}

/// Builds a table from the fields that have a value.
fn table<const N: usize>(fields: [(&str, Option<Value>); N]) -> Table {
    fields.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}

fn working_dir(dir: &Path, dirs: WorkingDirs) -> Option<Value> {
    match dirs {
        WorkingDirs::Include => Some(string(dir.display())),
        WorkingDirs::Omit => None,
    }
}

fn string(text: impl ToString) -> Value {
    text.to_string().into()
}

fn string_array(items: impl IntoIterator<Item: ToString>) -> Value {
    Value::Array(items.into_iter().map(string).collect())
}

fn omit_if_false(is_set: bool) -> Option<Value> {
    if is_set { Some(Value::Boolean(true)) } else { None }
}

fn duration(duration: SignedDuration) -> Value {
    string(format!("{duration:#}"))
}

fn retain_or_delete(retain: bool) -> Value {
    string(if retain { "retain" } else { "delete" })
}
