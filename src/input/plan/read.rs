//! From merged settings to a plan.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::node::Node;
use super::{ENTRY, HOOK, SettingKey};
use crate::domain::{
    Cleanup, Hook, HookPoint, Plan, Problem, Rename, SecretEntry, SecretName, ServiceRef,
    ValueSource, parse_duration, parse_region,
};

const FATES: [&str; 2] = ["delete", "retain"];

pub fn plan(settings: &BTreeMap<SettingKey, Node>, cluster: Option<&str>) -> Result<Plan, Problem> {
    let mut plan = Plan::default();
    for ((section, key), node) in settings {
        match (*section, key.as_str()) {
            ("", "account") => plan.account = Some(node.parsed(account)?),
            ("", "region") => plan.region = Some(node.parsed(parse_region)?),
            ("", "services") => {
                plan.services =
                    each(node, |it| it.checked(|name| ServiceRef::parse(name, cluster)))?
            }
            ("", "rules") => plan.rules = each(node, Node::text)?,
            ("", "schedules") => plan.schedules = each(node, Node::text)?,
            ("", "include_readers") => plan.include_readers = node.flag()?,
            ("", "values") => plan.values_file = Some(node.dir().join(node.text()?)),
            ("", "keep_newline") => plan.keep_newline = node.flag()?,
            ("", "allow_advanced") => plan.allow_advanced = node.flag()?,
            ("", "use_existing") => plan.use_existing = node.flag()?,
            ("", "in_place") => plan.in_place = node.flag()?,
            ("rename", old) => plan.renames.push(node.checked(|new| Rename::parse(old, new))?),
            ("secrets", label) => {
                let entry = entry(label, node)?;
                if plan.secrets.iter().any(|other| other.label() == entry.label()) {
                    return Err(node.refuse_key(
                        &format!("{} is set twice", entry.label()),
                        "Keep one of the two.",
                    ));
                }
                plan.secrets.push(entry);
            }
            ("rollout", "canary") => plan.waves.canary = node.number()?,
            ("rollout", "wave_size") if node.number()? == 0 => {
                return Err(node.refuse("a wave cannot be empty", "Write 1 or more."));
            }
            ("rollout", "wave_size") => plan.waves.size = node.number()?,
            ("rollout", "on_failure") => {
                plan.stop_on_failure = node.either(["rollback", "stop"])?
            }
            ("watch", "timeout") => plan.watch.timeout = Some(node.parsed(parse_duration)?),
            ("watch", "soak") => plan.watch.soak = node.parsed(parse_duration)?,
            ("watch", "checks") => {
                (plan.watch.checks, plan.watch.dir) =
                    (each(node, Node::text)?, Some(node.dir().into()))
            }
            ("watch", "check_timeout") => plan.watch.check_timeout = node.parsed(parse_duration)?,
            ("cleanup", "old") => plan.cleanup.retain_all = node.either(FATES)?,
            ("cleanup", "keep") => plan.cleanup.keep = node.parsed(parse_duration)?,
            ("cleanup", "trash") => match node.flag() {
                Ok(kept) => _ = plan.cleanup.trash.take_if(|_| !kept),
                Err(_) => plan.cleanup.trash = Some(node.checked(Cleanup::parse_trash)?),
            },
            ("cleanup", "retain") => {
                plan.cleanup.retain = each(node, |it| it.checked(SecretName::parse))?
            }
            ("cleanup", "strict") => plan.cleanup.strict = node.flag()?,
            ("cleanup", "search_regions") => {
                plan.cleanup.regions = each(node, |it| it.parsed(parse_region))?
            }
            (_, name) => match HookPoint::ALL.iter().find(|(_, other)| *other == name) {
                Some((moment, _)) => _ = plan.hooks.insert(*moment, each(node, hook)?),
                None => return Err(node.refuse_key("there is no such key", "Take it out.")),
            },
        }
    }
    Ok(plan)
}

fn each<T, C: FromIterator<T>>(
    node: &Node,
    read: impl Fn(&Node) -> Result<T, Problem>,
) -> Result<C, Problem> {
    node.items().iter().map(read).collect()
}

fn account(text: &str) -> Result<String, &'static str> {
    let digits = text.trim().replace('-', "");
    let is_id = digits.len() == 12 && digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_id { Ok(digits) } else { Err("write the account's twelve digits, in quotes") }
}

/// Text stands for a table with only the first of its keys.
fn fields(
    node: &Node,
    known: &'static [&'static str],
) -> Result<BTreeMap<&'static str, Node>, Problem> {
    if node.is_table() { node.fields(known) } else { Ok([(known[0], node.clone())].into()) }
}

fn dir(node: &Node, fields: &BTreeMap<&str, Node>) -> Result<PathBuf, Problem> {
    let Some(own) = fields.get("dir") else { return Ok(node.dir().into()) };
    let dir = Some(node.dir().join(own.text()?)).filter(|dir| dir.is_dir());
    dir.ok_or_else(|| own.refuse("there is no such folder", "Correct the path."))
}

fn entry(label: &str, node: &Node) -> Result<SecretEntry, Problem> {
    let (fields, mut entry) = (fields(node, ENTRY)?, SecretEntry::named(label));
    if let Some(value) = fields.get("value") {
        let source = ValueSource::parse(&value.text()?, &dir(node, &fields)?);
        entry.value = Some(source.map_err(|why| {
            value.refuse_unseen(
                &format!("this is no source: {why}"),
                "A plan holds no value, so that it can be committed.",
            )
        })?);
    }
    for (&key, field) in &fields {
        match (key, &mut entry.value) {
            ("length" | "alphabet", Some(ValueSource::Generate(generator))) => {
                let (length, alphabet) = if key == "length" {
                    (Some(field.number()?), None)
                } else {
                    (None, Some(field.text()?))
                };
                let changed = generator.clone().with(length, alphabet.as_deref());
                *generator = changed.map_err(|why| field.refuse(why, "Correct it."))?;
            }
            ("length" | "alphabet", _) => {
                return Err(
                    field.refuse_key("nothing is generated here", "Add value = \"generate\".")
                );
            }
            ("name", _) => entry.name = Some(field.checked(SecretName::parse)?),
            ("key", _) => entry.key = Some(field.text()?),
            ("parameter", _) => entry.parameter = Some(field.checked(SecretName::parse)?),
            ("remove", _) => entry.remove = field.flag()?,
            ("container", _) => entry.container = Some(field.text()?),
            ("old", _) => entry.retain = Some(field.either(FATES)?),
            _ => {}
        }
    }
    entry.check().map_err(|problem| node.refuse_key(&problem.in_brief(), "Correct that entry."))?;
    Ok(entry)
}

fn hook(node: &Node) -> Result<Hook, Problem> {
    let fields = fields(node, HOOK)?;
    let flag = |key| fields.get(key).map_or(Ok(false), Node::flag);
    let run = fields.get("run").map(Node::text).transpose()?.filter(|run| !run.trim().is_empty());
    Ok(Hook {
        run: run
            .ok_or_else(|| node.refuse("this hook runs nothing", "Give it run = \"COMMAND\"."))?,
        undo: fields.get("undo").map(Node::text).transpose()?.map(|undo| undo.trim().into()),
        dir: dir(node, &fields)?,
        timeout: fields.get("timeout").map_or(Ok(Hook::TIMEOUT), |it| it.parsed(parse_duration))?,
        values: flag("values")?,
        idempotent: flag("idempotent")?,
    })
}
