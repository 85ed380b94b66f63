//! What the operator asks for. Flags, plan files and the editor all build this. It holds no value.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

use super::{
    CheckName, Cleanup, ErrorKind, Hook, HookId, HookPoint, Problem, SecretChange, SecretEntry,
    SecretName, ServiceRef, ValueSource,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// It runs in no other.
    pub account: Option<String>,
    pub region: Option<String>,
    pub services: Vec<ServiceRef>,
    /// Rules and schedules to repoint, each with its bus or group unless that is the default one.
    pub rules: BTreeSet<String>,
    pub schedules: BTreeSet<String>,
    pub include_readers: bool,
    pub renames: Vec<Rename>,
    pub secrets: Vec<SecretEntry>,
    pub values_file: Option<PathBuf>,
    /// A one-line value from a file or a command keeps its line ending.
    pub keep_newline: bool,
    /// A long value may move its parameter to the paid tier.
    pub allow_advanced: bool,
    /// A value that an earlier run of this plan made is not made again.
    pub once: bool,
    pub use_existing: bool,
    pub in_place: bool,
    pub emergency: bool,
    pub waves: Waves,
    /// With nobody to ask, a failure stops instead of rolling back.
    pub stop_on_failure: bool,
    pub watch: WatchRules,
    pub cleanup: Cleanup,
    pub hooks: BTreeMap<HookPoint, Vec<Hook>>,
    /// Preflight checks that do not block if they fail.
    pub overrides: BTreeSet<CheckName>,
    /// Where its file is.
    pub folder: PathBuf,
    /// Why, or under which ticket.
    pub note: Option<String>,
}

pub struct PlanCommand<'a> {
    pub when: String,
    /// It is one of the watch's checks, not a hook or the source of a value.
    pub is_check: bool,
    pub command: &'a str,
    pub dir: Option<&'a PathBuf>,
}

impl Plan {
    /// The entry for `VAR` or `CONTAINER/VAR`, which is added if need be.
    pub fn entry(&mut self, label: &str) -> &mut SecretEntry {
        let entry = SecretEntry::named(label);
        let index = self.secrets.iter().position(|other| other.label() == entry.label());
        let index = index.unwrap_or_else(|| {
            self.secrets.push(entry);
            self.secrets.len() - 1
        });
        &mut self.secrets[index]
    }

    pub fn source(&self, change: &SecretChange) -> Option<&ValueSource> {
        self.secrets.iter().find(|entry| entry.label() == change.label())?.value.as_ref()
    }

    pub fn hooks_at(&self, moment: HookPoint) -> impl DoubleEndedIterator<Item = HookId> + use<> {
        (0..self.hooks.get(&moment).map_or(0, Vec::len)).map(move |index| HookId { moment, index })
    }

    pub fn hook(&self, HookId { moment, index }: HookId) -> Option<&Hook> {
        self.hooks.get(&moment)?.get(index)
    }

    /// The first moment with a hook that nothing can take back.
    pub fn point_of_no_return(&self) -> Option<HookPoint> {
        let irreversible =
            self.hooks.iter().filter(|(_, hooks)| hooks.iter().any(|it| it.undo.is_none()));
        irreversible.map(|(moment, _)| *moment).find(|moment| *moment != HookPoint::OnFailure)
    }

    /// Every command that it may run, and when.
    pub fn commands(&self) -> Vec<PlanCommand<'_>> {
        let mut commands = Vec::new();
        let mut add =
            |when, command, dir| commands.push(PlanCommand { when, is_check: false, command, dir });
        for entry in &self.secrets {
            if let Some(ValueSource::Exec { command, dir }) = &entry.value {
                add(format!("value of {}", entry.label()), command, Some(dir));
            }
        }
        for (moment, hook) in
            self.hooks.iter().flat_map(|(moment, all)| all.iter().map(move |it| (moment, it)))
        {
            let values = if hook.values { ", given the values" } else { "" };
            let irreversible = hook.undo.is_none() && *moment != HookPoint::OnFailure;
            add(
                format!("{moment}{values}{}", if irreversible { ", with NO undo" } else { "" }),
                &hook.run,
                Some(&hook.dir),
            );
            if let Some(undo) = hook.undo.as_deref().filter(|it| !it.is_empty()) {
                add(format!("undo of {moment}"), undo, Some(&hook.dir));
            }
        }
        let dir = self.watch.dir.as_ref();
        commands.extend(self.watch.checks.iter().map(|command| PlanCommand {
            when: "check".into(),
            is_check: true,
            command,
            dir,
        }));
        commands
    }

    /// Variables of our own environment that hold a value, which no child should inherit.
    pub fn secret_variables(&self) -> Vec<String> {
        let names = self.secrets.iter().filter_map(|entry| match &entry.value {
            Some(ValueSource::Env(name)) => Some(name.clone()),
            _ => None,
        });
        names.collect()
    }
}

/// How many services roll at once: first the canary, and then `size` at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waves {
    pub canary: usize,
    pub size: usize,
}

impl Default for Waves {
    fn default() -> Self {
        Self { canary: 1, size: 4 }
    }
}

impl Waves {
    /// The wave of the service at `index`, counting both from 0.
    pub fn of(self, index: usize) -> usize {
        let later = index.checked_sub(self.canary);
        later.map_or(0, |later| usize::from(self.canary > 0) + later / self.size.max(1))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rename {
    One {
        old: SecretName,
        new: SecretName,
    },
    /// Both start and end with `/`.
    Path {
        old: String,
        new: String,
    },
}

impl Rename {
    pub fn parse(old: &str, new: &str) -> Result<Self, Problem> {
        let (old, new) = (old.trim(), new.trim());
        match (old.ends_with('/'), new.ends_with('/')) {
            (false, false) => {
                Ok(Self::One { old: SecretName::parse(old)?, new: SecretName::parse(new)? })
            }
            (true, true) => Ok(Self::Path { old: parse_path(old)?, new: parse_path(new)? }),
            _ => Err(ErrorKind::Input
                .problem(format!("only one of {old} and {new} ends with /"))
                .next("End both with / to rename a path, or neither to rename one parameter.")),
        }
    }

    pub fn old(&self) -> &str {
        match self {
            Self::One { old, .. } => old.as_str(),
            Self::Path { old, .. } => old,
        }
    }

    /// How closely this rule fits `name`, if at all: one name beats a long path beats a short one.
    pub fn fit(&self, name: &SecretName) -> Option<usize> {
        match self {
            Self::One { old, .. } => (old == name).then_some(usize::MAX),
            // What has already moved to a path inside the old one must not move again.
            Self::Path { old, new } if new.len() > old.len() && name.path().starts_with(new) => {
                None
            }
            Self::Path { old, .. } => name.path().starts_with(old).then_some(old.len()),
        }
    }

    pub fn new_side(&self) -> &str {
        match self {
            Self::One { new, .. } => new.as_str(),
            Self::Path { new, .. } => new,
        }
    }

    /// Whether `name` is one that this rule would give.
    pub fn gives(&self, name: &SecretName) -> bool {
        match self {
            Self::One { new, .. } => new == name,
            Self::Path { new, .. } => name.path().starts_with(new),
        }
    }

    /// The new name of `name` under the closest of `rules`.
    pub fn apply(rules: &[Self], name: &SecretName) -> Option<Result<SecretName, Problem>> {
        let fitting = rules.iter().filter_map(|rule| Some((rule.fit(name)?, rule)));
        Some(match fitting.max_by_key(|(fit, _)| *fit)?.1 {
            Self::One { new, .. } => Ok(new.clone()),
            Self::Path { old, new } => SecretName::parse(&name.path().replacen(old, new, 1)),
        })
    }
}

/// With a `/` at both ends.
pub fn parse_path(path: &str) -> Result<String, Problem> {
    if path == "/" {
        return Ok(path.into());
    }
    let name = SecretName::parse(path.strip_suffix('/').unwrap_or(path))?;
    Ok(format!("{}/", name.path()))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WatchRules {
    /// Left out, it is 15 minutes plus the service's own bake and drain times.
    pub timeout: Option<SignedDuration>,
    pub soak: SignedDuration,
    pub checks: Vec<String>,
    pub check_timeout: SignedDuration,
    /// Where the checks run.
    pub dir: Option<PathBuf>,
}

impl WatchRules {
    pub fn timeout(&self, allowance: Duration) -> Duration {
        self.timeout.map_or(Duration::from_mins(15) + allowance, SignedDuration::unsigned_abs)
    }
}

pub fn parse_duration(text: &str) -> Result<SignedDuration, &'static str> {
    let text = text.trim().to_lowercase();
    let span: Result<Span, _> = if text == "0" { Ok(Span::new()) } else { text.parse() };
    match span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())) {
        Ok(time) if !time.is_negative() && time <= SignedDuration::from_hours(365 * 24) => Ok(time),
        _ => Err("write a time with its unit, from 0s to 365d, such as 90s, 1h30m or 7d"),
    }
}

impl Default for WatchRules {
    fn default() -> Self {
        Self {
            timeout: None,
            soak: SignedDuration::from_secs(60),
            checks: Vec::new(),
            dir: None,
            check_timeout: SignedDuration::from_secs(30),
        }
    }
}
