//! Converts merged settings into a [`Plan`].

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::document::Mistakes;
use super::error::SettingError;
use super::keys::{HOOK_KEYS, SECRET_KEYS, TOP_LEVEL};
use super::layers::PlanSettings;
use super::node::{Fields, Node};
use super::rotators::add_rotator;
use crate::domain::{
    Cleanup, Hook, HookPoint, Plan, Rename, SecretEntry, SecretName, ServiceRef, ValueSource,
    parse_duration, parse_read_window, parse_region,
};

/// The values of `old`, each with whether it retains the old secret.
const RETAIN_CHOICES: [(&str, bool); 2] = [("delete", false), ("retain", true)];

/// The values of `rollout.on_failure`, each with whether it stops the rotation.
const STOP_CHOICES: [(&str, bool); 2] = [("rollback", false), ("stop", true)];

/// Returns the plan that `settings` describe, and adds what is wrong with them to `mistakes`.
/// `cluster` applies to services given without one.
pub fn read_plan(settings: &PlanSettings, cluster: Option<&str>, mistakes: &mut Mistakes) -> Plan {
    let mut plan = Plan::default();
    let mut labels = BTreeSet::new();
    // A rotator adds to the entries of `[secrets]`, so it is read after them.
    let (rotators, others): (Vec<_>, Vec<_>) =
        settings.iter().partition(|((section, _), _)| *section == "rotators");
    for ((section, key), node) in others.into_iter().chain(rotators) {
        mistakes.record(match *section {
            TOP_LEVEL => read_top_level(&mut plan, key, node, cluster),
            "rename" => add_rename(&mut plan, key, node),
            "secrets" => add_secret(&mut plan, &mut labels, key, node),
            "rollout" => read_rollout(&mut plan, key, node),
            "watch" => read_watch(&mut plan, key, node),
            "cleanup" => read_cleanup(&mut plan.cleanup, key, node),
            "hooks" => add_hooks(&mut plan, key, node),
            "rotators" => add_rotator(&mut plan, key, node),
            _ => Err(unknown_key(key, node)),
        });
    }
    plan
}

/// Returns the error for a key that is not handled here. Loading has already refused any key that
/// is not listed in `keys.rs`, so this guards against the two files disagreeing.
fn unknown_key(key: &str, node: &Node) -> Mistakes {
    node.key_error(SettingError::UnknownKey { key: key.into(), known: Vec::new() })
}

fn read_top_level(
    plan: &mut Plan,
    key: &str,
    node: &Node,
    cluster: Option<&str>,
) -> Result<(), Mistakes> {
    match key {
        "account" => plan.account = Some(node.parse_format(parse_account_id)?),
        "region" => plan.region = Some(node.parse_format(parse_region)?),
        "services" => {
            plan.services =
                node.list(|item| item.parse_name(|name| ServiceRef::parse(name, cluster)))?;
        }
        "rules" => plan.rules = node.list(Node::name)?,
        "schedules" => plan.schedules = node.list(Node::name)?,
        "include_readers" => plan.include_readers = node.boolean()?,
        "values" => plan.values_file = Some(node.dir().join(node.string()?)),
        "only_known" => plan.only_known = node.boolean()?,
        "keep_newline" => plan.keep_newline = node.boolean()?,
        "allow_advanced" => plan.allow_advanced = node.boolean()?,
        "use_existing" => plan.use_existing = node.boolean()?,
        "in_place" => plan.in_place = node.boolean()?,
        _ => return Err(unknown_key(key, node)),
    }
    Ok(())
}

fn parse_account_id(text: &str) -> Result<String, &'static str> {
    let digits = text.trim().replace('-', "");
    let is_valid = digits.len() == 12 && digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_valid { Ok(digits) } else { Err("write the 12-digit account ID, in quotes") }
}

fn read_rollout(plan: &mut Plan, key: &str, node: &Node) -> Result<(), Mistakes> {
    match key {
        "canary" => plan.waves.canary = node.number()?,
        "wave_size" => match node.number()? {
            0 => return Err(node.value_error(SettingError::EmptyWave)),
            size => plan.waves.size = size,
        },
        "on_failure" => plan.stop_on_failure = node.choice(STOP_CHOICES)?,
        _ => return Err(unknown_key(key, node)),
    }
    Ok(())
}

fn read_watch(plan: &mut Plan, key: &str, node: &Node) -> Result<(), Mistakes> {
    match key {
        "timeout" => plan.watch.timeout = Some(node.parse_format(parse_duration)?),
        "soak" => plan.watch.stability_period = node.parse_format(parse_duration)?,
        "allow_exit_zero" => plan.watch.allow_exit_zero = node.boolean()?,
        "checks" => {
            plan.watch.checks = node.list(Node::command)?;
            plan.watch.dir = Some(node.dir().into());
        }
        "check_timeout" => plan.watch.check_timeout = node.parse_format(parse_duration)?,
        _ => return Err(unknown_key(key, node)),
    }
    Ok(())
}

fn read_cleanup(cleanup: &mut Cleanup, key: &str, node: &Node) -> Result<(), Mistakes> {
    match key {
        "old" => cleanup.retain_all = node.choice(RETAIN_CHOICES)?,
        "keep" => cleanup.keep_trash_for = node.parse_format(parse_duration)?,
        // `true` keeps the default path, `false` turns the trash off, and anything else is a path.
        "trash" => match node.boolean() {
            Ok(true) => {}
            Ok(false) => cleanup.trash = None,
            Err(_) => cleanup.trash = Some(node.parse_name(Cleanup::parse_trash_prefix)?),
        },
        "retain" => cleanup.retain = node.list(|item| item.parse_name(SecretName::parse))?,
        "strict" => cleanup.strict = node.boolean()?,
        "read_window" => cleanup.read_window = node.parse_format(parse_read_window)?,
        "search_regions" => cleanup.regions = node.list(|item| item.parse_format(parse_region))?,
        _ => return Err(unknown_key(key, node)),
    }
    Ok(())
}

/// Returns the fields of a table. A value that is not a table sets the first of the `known` keys.
fn fields_or_shorthand(node: &Node, known: &[&'static str], mistakes: &mut Mistakes) -> Fields {
    if node.is_table() { node.fields(known, mistakes) } else { [(known[0], node.clone())].into() }
}

/// Returns the folder given by the `dir` field, or else the folder of the file that has `node`.
fn read_working_dir(node: &Node, fields: &Fields) -> Result<PathBuf, Mistakes> {
    let Some(dir_field) = fields.get("dir") else { return Ok(node.dir().into()) };
    let dir = node.dir().join(dir_field.string()?);
    if !dir.is_dir() {
        return Err(dir_field.value_error(SettingError::MissingFolder));
    }
    Ok(dir)
}

fn add_rename(plan: &mut Plan, old: &str, node: &Node) -> Result<(), Mistakes> {
    plan.renames.push(node.parse_name(|new| Rename::parse(old, new))?);
    Ok(())
}

/// Adds an entry of `[secrets]`. `labels` are those of the entries that were added before.
fn add_secret(
    plan: &mut Plan,
    labels: &mut BTreeSet<String>,
    label: &str,
    node: &Node,
) -> Result<(), Mistakes> {
    let entry = read_secret(label, node)?;
    if !labels.insert(entry.label()) {
        return Err(node.key_error(SettingError::Duplicate { key: entry.label() }));
    }
    plan.secrets.push(entry);
    Ok(())
}

fn read_secret(label: &str, node: &Node) -> Result<SecretEntry, Mistakes> {
    let mut mistakes = Mistakes::default();
    let fields = fields_or_shorthand(node, SECRET_KEYS, &mut mistakes);
    let mut entry = SecretEntry::from_label(label);
    // The source is read first, because `length` and `alphabet` modify it.
    if let Some(field) = fields.get("value") {
        let dir = mistakes.record(read_working_dir(node, &fields)).unwrap_or_default();
        entry.value = mistakes.record(read_source(field, &dir));
    }
    let is_source_in_doubt = entry.value.is_none() && !mistakes.is_empty();
    for (&key, field) in &fields {
        if !(is_source_in_doubt && matches!(key, "length" | "alphabet")) {
            mistakes.record(read_secret_field(&mut entry, key, field));
        }
    }
    if let Err(error) = entry.validate() {
        mistakes.add(node.key_error(SettingError::InvalidEntry(error.into())));
    }
    mistakes.check()?;
    Ok(entry)
}

fn read_source(field: &Node, dir: &Path) -> Result<ValueSource, Mistakes> {
    ValueSource::parse(&field.string()?, dir)
        .map_err(|error| field.value_error(SettingError::InvalidSource(error.into())))
}

fn read_secret_field(entry: &mut SecretEntry, key: &str, field: &Node) -> Result<(), Mistakes> {
    match key {
        "length" | "alphabet" => read_generator_option(entry, key, field)?,
        "name" => entry.name = Some(field.parse_name(SecretName::parse)?),
        "key" => entry.kms_key = Some(field.name()?),
        "parameter" => entry.existing_secret = Some(field.parse_name(SecretName::parse)?),
        "remove" => entry.remove = field.boolean()?,
        "container" => entry.container = Some(field.name()?),
        "old" => entry.retain = Some(field.choice(RETAIN_CHOICES)?),
        // `value` and `dir` have already been read.
        _ => {}
    }
    Ok(())
}

/// Applies the `length` or `alphabet` field to the entry's generator.
fn read_generator_option(entry: &mut SecretEntry, key: &str, field: &Node) -> Result<(), Mistakes> {
    let Some(ValueSource::Generate(generator)) = &mut entry.value else {
        return Err(field.key_error(SettingError::NotGenerated));
    };
    let changed = if key == "length" {
        generator.clone().with_settings(Some(field.number()?), None)
    } else {
        generator.clone().with_settings(None, Some(&field.string()?))
    };
    *generator =
        changed.map_err(|error| field.value_error(SettingError::InvalidGenerator(error.into())))?;
    Ok(())
}

fn add_hooks(plan: &mut Plan, key: &str, node: &Node) -> Result<(), Mistakes> {
    let Some((hook_point, _)) = HookPoint::ALL.iter().find(|(_, name)| *name == key) else {
        return Err(unknown_key(key, node));
    };
    plan.hooks.insert(*hook_point, node.list(read_hook)?);
    Ok(())
}

fn read_hook(node: &Node) -> Result<Hook, Mistakes> {
    let mut mistakes = Mistakes::default();
    let fields = fields_or_shorthand(node, HOOK_KEYS, &mut mistakes);
    let mut hook = Hook {
        run: String::new(),
        undo: None,
        dir: mistakes.record(read_working_dir(node, &fields)).unwrap_or_default(),
        timeout: Hook::DEFAULT_TIMEOUT,
        receives_values: false,
        idempotent: false,
    };
    for (&key, field) in &fields {
        mistakes.record(read_hook_field(&mut hook, key, field));
    }
    // A misspelled or invalid `run` is not also reported as missing.
    mistakes.check()?;
    if hook.run.trim().is_empty() {
        return Err(node.value_error(SettingError::MissingHookCommand));
    }
    Ok(hook)
}

fn read_hook_field(hook: &mut Hook, key: &str, field: &Node) -> Result<(), Mistakes> {
    match key {
        "run" => hook.run = field.command()?,
        "undo" => hook.undo = Some(field.command()?.trim().into()),
        "timeout" => hook.timeout = field.parse_format(parse_duration)?,
        "values" => hook.receives_values = field.boolean()?,
        "idempotent" => hook.idempotent = field.boolean()?,
        // `dir` has already been read.
        _ => {}
    }
    Ok(())
}
