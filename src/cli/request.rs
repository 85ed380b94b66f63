//! One plan from a plan file, the flags that win over it, and a file of values.

use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};

use super::args::Change;
use crate::domain::{ErrorKind, Plan, Problem, Rename, SecretEntry, SecretName, ValueSource};
use crate::input::plan::{Config, settings};
use crate::input::{ValueFile, is_standard_input};
use crate::plan::EnteredValues;

pub struct Request {
    pub plan: Plan,
    pub values: EnteredValues,
    pub notices: Vec<String>,
    /// With a plan or a config file: each key, its value, and where that came from.
    pub merged: Vec<[String; 3]>,
}

impl Change {
    pub fn request(&self, config: &Config) -> Result<Request, Problem> {
        let file = config.plan(self.file.as_deref(), self.services.cluster.as_deref())?;
        let mut plan = self.over(file.plan.clone())?;
        if !self.services.service.is_empty() {
            plan.services = self.services.refs(file.cluster.as_deref())?;
        }
        let set = self.edit(&mut plan)?;
        let mut values =
            plan.values_file.as_deref().map(ValueFile::read).transpose()?.unwrap_or_default();
        for key in values.values.keys() {
            let entry = plan.entry(key);
            let Some(earlier) = entry.value.replace(ValueSource::Values) else { continue };
            values
                .notices
                .push(format!("{key} comes from --values, in place of the plan's {earlier}."));
            if self.values.is_none() || set.contains(key) {
                let problem = ErrorKind::Input
                    .problem(format!("{key} is set twice: in the file of values too"));
                return Err(problem.next("Keep one of the two."));
            }
        }
        let from_file = settings(&file.plan, false);
        let merged = settings(&plan, false).into_iter().filter(|_| !file.origins.is_empty()).map(
            |setting| {
                let origin = file.origins.get(&setting.0).filter(|_| from_file.contains(&setting));
                let ((section, key), value) = setting;
                let key = if section.is_empty() { key } else { format!("{section}.{key}") };
                [key, value.to_string(), origin.cloned().unwrap_or_else(|| "command line".into())]
            },
        );
        Ok(Request {
            merged: merged.collect(),
            plan,
            values: values.values,
            notices: values.notices,
        })
    }

    fn over(&self, mut plan: Plan) -> Result<Plan, Problem> {
        plan.cleanup = self.retention.over(self.search.over(self.trash.over(plan.cleanup)?))?;
        plan.watch = self.watch.over(&plan.watch);
        plan.waves.canary = self.canary.unwrap_or(plan.waves.canary);
        plan.waves.size = self.wave_size.map_or(plan.waves.size, Into::into);
        plan.rules.extend(self.rule.iter().cloned());
        plan.schedules.extend(self.schedule.iter().cloned());
        plan.overrides.extend(&self.overrides);
        plan.include_readers |= self.include_readers;
        plan.in_place |= self.in_place;
        plan.use_existing |= self.use_existing;
        plan.keep_newline |= self.keep_newline;
        plan.allow_advanced |= self.allow_advanced;
        plan.emergency = self.emergency;
        plan.once = self.file.is_some() && !self.again && self.set.is_empty();
        if let Some(path) = &self.values {
            plan.values_file =
                Some(if is_standard_input(path) { path.clone() } else { here().join(path) });
        }
        let flagged = pairs("rename", "OLD=NEW", &self.rename)?
            .into_iter()
            .map(|(old, new)| Rename::parse(old, new));
        let flagged: Vec<_> = flagged.collect::<Result<_, _>>()?;
        plan.renames.retain(|rule| flagged.iter().all(|other| other.old() != rule.old()));
        plan.renames.extend(flagged);
        Ok(plan)
    }

    /// Gives the variables that `--set` names.
    fn edit(&self, plan: &mut Plan) -> Result<BTreeSet<String>, Problem> {
        let (mut set, mut edited) = (BTreeSet::new(), Plan::default());
        for ((label, source), place) in pairs("set", "VAR=SOURCE", &self.set)?.into_iter().zip(1..)
        {
            let source = ValueSource::parse(source, &here()).map_err(|why| {
                let next = "A value itself is never an argument; if you typed one, it is now in your shell's history.";
                ErrorKind::Input.problem(format!("--set number {place} names no source")).because(why).next(next)
            })?;
            if edited
                .entry(label)
                .value
                .replace(source.clone())
                .is_some_and(|earlier| earlier != source)
            {
                return Err(ErrorKind::Input
                    .problem(format!("{label} is set twice"))
                    .next("Keep one of the two."));
            }
            set.insert(label.to_owned());
        }
        for (label, name) in pairs("name", "VAR=NAME", &self.name)? {
            edited.entry(label).name = Some(SecretName::parse(name)?);
        }
        for (label, key) in pairs("key", "VAR=KEY", &self.key)? {
            edited.entry(label).key = Some(key.trim().into());
        }
        for (label, name) in pairs("refer", "VAR=NAME", &self.refer)? {
            edited.entry(label).parameter = Some(SecretName::parse(name)?);
        }
        self.remove.iter().for_each(|label| edited.entry(label).remove = true);
        for flagged in edited.secrets {
            flagged.check()?;
            let entry = plan.entry(&flagged.label());
            let (retain, kept) = (
                entry.retain,
                if flagged.creates() { entry.clone() } else { SecretEntry::default() },
            );
            let (value, name, key) = (
                flagged.value.or(kept.value),
                flagged.name.or(kept.name),
                flagged.key.or(kept.key),
            );
            *entry = SecretEntry { value, name, key, retain, ..flagged };
        }
        Ok(set)
    }
}

/// Paths are journaled whole, so that a rotation can be resumed from another folder.
fn here() -> PathBuf {
    path::absolute(".").unwrap_or_else(|_| Path::new(".").into())
}

/// What was typed is not repeated: it may well be a value.
fn pairs<'a>(
    flag: &str,
    form: &str,
    given: &'a [String],
) -> Result<Vec<(&'a str, &'a str)>, Problem> {
    let pair = |(text, place): (&'a String, usize)| {
        let usage = || {
            ErrorKind::Input
                .problem(format!("--{flag} number {place} has no ="))
                .next(format!("Write --{flag} {form}."))
        };
        text.split_once('=').map(|(left, right)| (left.trim(), right)).ok_or_else(usage)
    };
    given.iter().zip(1..).map(pair).collect()
}
