//! From a plan back to settings: to show where each came from, and to save it.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use jiff::SignedDuration;
use toml::Value;

use super::SettingKey;
use crate::domain::{Account, ErrorKind, Hook, Plan, Problem, SecretEntry, ValueSource};

/// What differs from the defaults, in the order of a file. With `whole`, each command has its folder.
pub fn settings(plan: &Plan, whole: bool) -> Vec<(SettingKey, Value)> {
    let defaults = all(&Plan::default(), whole);
    let mut settings = all(plan, whole);
    settings.retain(|setting| !defaults.contains(setting));
    settings
}

/// It is pinned to `here`, and never replaces a file.
pub fn save(plan: &Plan, here: &Account, path: &Path) -> Result<(), Problem> {
    let plan =
        &Plan { account: Some(here.id.clone()), region: Some(here.region.clone()), ..plan.clone() };
    let (mut text, mut current) = (String::new(), "");
    for ((section, key), value) in settings(plan, true) {
        if std::mem::replace(&mut current, section) != section {
            text += &format!("\n[{section}]\n");
        }
        let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        text +=
            &format!("{} = {value}\n", if is_bare { key } else { Value::from(key).to_string() });
    }
    File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| {
        let problem = ErrorKind::Input.problem(format!("cannot write {}", path.display()));
        problem.because(error.to_string()).next("Choose another name. No file is ever replaced.")
    })
}

fn all(plan: &Plan, whole: bool) -> Vec<(SettingKey, Value)> {
    let Plan { watch, cleanup, waves, .. } = plan;
    let fixed = [
        ("", "account", plan.account.as_ref().map(text)),
        ("", "region", plan.region.as_ref().map(text)),
        ("", "services", texts(&plan.services)),
        ("", "rules", texts(&plan.rules)),
        ("", "schedules", texts(&plan.schedules)),
        ("", "include_readers", flag(plan.include_readers)),
        ("", "values", plan.values_file.as_ref().map(|path| text(path.display()))),
        ("", "keep_newline", flag(plan.keep_newline)),
        ("", "allow_advanced", flag(plan.allow_advanced)),
        ("", "use_existing", flag(plan.use_existing)),
        ("", "in_place", flag(plan.in_place)),
        ("rollout", "canary", waves.canary.try_into().ok().map(Value::Integer)),
        ("rollout", "wave_size", waves.size.try_into().ok().map(Value::Integer)),
        ("rollout", "on_failure", plan.stop_on_failure.then(|| text("stop"))),
        ("watch", "timeout", watch.timeout.map(time)),
        ("watch", "soak", Some(time(watch.soak))),
        ("watch", "checks", texts(&watch.checks)),
        ("watch", "check_timeout", Some(time(watch.check_timeout))),
        ("cleanup", "old", Some(fate(cleanup.retain_all))),
        ("cleanup", "keep", Some(time(cleanup.keep))),
        ("cleanup", "trash", Some(cleanup.trash.as_ref().map_or(false.into(), text))),
        ("cleanup", "retain", texts(&cleanup.retain)),
        ("cleanup", "strict", flag(cleanup.strict)),
        ("cleanup", "search_regions", texts(&cleanup.regions)),
    ];
    let fixed =
        fixed.into_iter().filter_map(|(section, key, value)| Some(((section, key.into()), value?)));
    let renames =
        plan.renames.iter().map(|rule| (("rename", rule.old().into()), text(rule.new_side())));
    let secrets = plan.secrets.iter().map(|it| (("secrets", it.label()), entry(it, whole)));
    let secrets = secrets.filter(|(_, fields)| fields.as_table().is_some_and(|it| !it.is_empty()));
    let hooks = plan.hooks.iter().map(|(moment, hooks)| {
        (
            ("hooks", moment.to_string()),
            Value::Array(hooks.iter().map(|it| hook(it, whole)).collect()),
        )
    });
    fixed.chain(renames).chain(secrets).chain(hooks).collect()
}

fn entry(entry: &SecretEntry, whole: bool) -> Value {
    let dir = match &entry.value {
        Some(ValueSource::Exec { dir, .. }) if whole => Some(text(dir.display())),
        _ => None,
    };
    table([
        ("value", entry.value.as_ref().filter(|source| **source != ValueSource::Values).map(text)),
        ("dir", dir),
        ("name", entry.name.as_ref().map(text)),
        ("key", entry.key.as_ref().map(text)),
        ("parameter", entry.parameter.as_ref().map(text)),
        ("remove", flag(entry.remove)),
        ("old", entry.retain.map(fate)),
    ])
}

fn hook(hook: &Hook, whole: bool) -> Value {
    table([
        ("run", Some(text(&hook.run))),
        ("undo", hook.undo.as_ref().map(text)),
        ("dir", whole.then(|| text(hook.dir.display()))),
        ("timeout", (hook.timeout != Hook::TIMEOUT).then(|| time(hook.timeout))),
        ("values", flag(hook.values)),
        ("idempotent", flag(hook.idempotent)),
    ])
}

fn table<const N: usize>(fields: [(&str, Option<Value>); N]) -> Value {
    Value::Table(fields.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect())
}

fn text(text: impl ToString) -> Value {
    text.to_string().into()
}

fn texts(items: impl IntoIterator<Item: ToString>) -> Option<Value> {
    Some(Value::Array(items.into_iter().map(text).collect()))
}

fn flag(set: bool) -> Option<Value> {
    set.then_some(true.into())
}

fn time(time: SignedDuration) -> Value {
    text(format!("{time:#}"))
}

fn fate(retain: bool) -> Value {
    text(if retain { "retain" } else { "delete" })
}
