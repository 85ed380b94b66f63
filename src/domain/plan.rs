//! The plan: what the operator asks a rotation to do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::iac::ManagedResources;
use super::text::list;
use super::{
    AdminSource, CheckName, Cleanup, ErrorKind, Hook, HookId, HookPoint, Problem, Rename, Rotator,
    SecretChange, SecretEntry, ServiceRef, ValueSource,
};

/// The length of the longest note that a rotation can have.
const MAX_NOTE_CHARACTERS: usize = 2000;

/// A note is empty or too long.
#[derive(Debug, thiserror::Error)]
#[error("a note must have 1 to {MAX_NOTE_CHARACTERS} characters")]
pub struct InvalidNote;

impl From<InvalidNote> for Problem {
    fn from(error: InvalidNote) -> Self {
        ErrorKind::Input.problem(error.to_string())
    }
}

/// Trims a note, and checks its length.
pub fn validate_note(text: &str) -> Result<String, InvalidNote> {
    let text = text.trim();
    let has_valid_length = (1..=MAX_NOTE_CHARACTERS).contains(&text.chars().count());
    if has_valid_length { Ok(text.into()) } else { Err(InvalidNote) }
}

/// What the operator asks for. The command line, plan files and the TUI's editor all build one.
/// It never contains a secret value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// The ID of the only AWS account that the plan may run in.
    pub account: Option<String>,
    pub region: Option<String>,
    /// The services to update. With none, the plan is for its rules and schedules.
    pub services: Vec<ServiceRef>,
    /// The EventBridge rules to update, as `BUS/NAME`, or as `NAME` on the default bus.
    pub rules: BTreeSet<String>,
    /// The schedules to update, as `GROUP/NAME`, or as `NAME` in the default group.
    pub schedules: BTreeSet<String>,
    /// Whether to also update the other services and triggers that reference an old secret.
    pub include_readers: bool,
    /// The secrets and paths to rename.
    pub renames: Vec<Rename>,
    /// The changes to individual variables.
    pub secrets: Vec<SecretEntry>,
    /// A file that contains new values, by variable name.
    pub values_file: Option<PathBuf>,
    /// Whether the keys of the values file that match no secret variable are ignored.
    pub only_known: bool,
    /// Whether a one-line value from a file or a command keeps its line ending.
    pub keep_newline: bool,
    /// Whether a parameter may move to the paid Advanced tier to fit a long value.
    pub allow_advanced: bool,
    /// Whether to skip a variable that an earlier run of this plan already gave a new value.
    #[serde(rename = "once")]
    pub skip_if_already_applied: bool,
    /// Whether the new secrets were created outside this tool.
    pub use_existing: bool,
    /// Whether new values are written under the existing names.
    pub in_place: bool,
    /// Whether to rotate even if a service is unhealthy or an old secret is missing.
    pub emergency: bool,
    /// How the services are divided into waves.
    pub waves: Waves,
    /// Whether an unattended rotation stops after a failure, instead of rolling back.
    pub stop_on_failure: bool,
    /// The settings for step 4, which watches each deployment.
    pub watch: WatchRules,
    /// The settings for step 5, which deletes or retains the old secrets.
    pub cleanup: Cleanup,
    pub hooks: BTreeMap<HookPoint, Vec<Hook>>,
    /// The rotators, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rotators: BTreeMap<String, Rotator>,
    /// The preflight checks that do not block the rotation if they fail.
    pub overrides: BTreeSet<CheckName>,
    /// The directory that contains the plan file.
    pub folder: PathBuf,
    /// The reason for the rotation, such as a ticket number.
    pub note: Option<String>,
    /// The resources in the Terraform plan or the Pulumi preview that this plan was derived from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_resources: Option<ManagedResources>,
}

/// A shell command that a plan may run.
pub struct PlanCommand<'a> {
    /// When the command runs, such as `undo of after_create`. Stored approvals and JSON output
    /// depend on this exact text.
    pub when: String,
    /// Whether it is a check command, and not a hook or the source of a value.
    pub is_check: bool,
    pub command: &'a str,
    /// The directory that it runs in.
    pub dir: Option<&'a PathBuf>,
}

impl Plan {
    /// Returns whether the plan is for scheduled tasks: it has rules or schedules, and no service.
    pub fn has_only_triggers(&self) -> bool {
        self.services.is_empty() && !(self.rules.is_empty() && self.schedules.is_empty())
    }

    /// Returns whether the plan renames a secret or changes a variable.
    pub fn has_changes(&self) -> bool {
        !self.renames.is_empty() || self.secrets.iter().any(SecretEntry::is_change)
    }

    /// Lists the plan's services, or its rules and schedules if it has no service.
    pub fn title(&self) -> String {
        if !self.has_only_triggers() {
            return list(&self.services);
        }
        let rules = self.rules.iter().map(|name| format!("rule {name}"));
        list(rules.chain(self.schedules.iter().map(|name| format!("schedule {name}"))))
    }

    /// Returns the entry for `VAR` or `CONTAINER/VAR`, adding an empty one if there is none.
    pub fn entry(&mut self, label: &str) -> &mut SecretEntry {
        let entry = SecretEntry::from_label(label);
        let index = self.secrets.iter().position(|other| other.label() == entry.label());
        let index = index.unwrap_or_else(|| {
            self.secrets.push(entry);
            self.secrets.len() - 1
        });
        &mut self.secrets[index]
    }

    /// Makes the values file the source of the variable of each of its `keys`. Returns the keys
    /// whose variables had another source, with that source.
    pub fn use_values_file<'a>(
        &mut self,
        keys: impl IntoIterator<Item = &'a String>,
    ) -> Vec<(&'a String, ValueSource)> {
        let mut positions = self.entry_positions();
        let mut replaced = Vec::new();
        for key in keys {
            let entry = SecretEntry::from_label(key);
            let position = *positions.entry(entry.label()).or_insert_with(|| {
                self.secrets.push(entry);
                self.secrets.len() - 1
            });
            let source = self.secrets[position].value.replace(ValueSource::ValuesFile);
            replaced.extend(source.map(|source| (key, source)));
        }
        replaced
    }

    /// Returns the index in `secrets` of each entry, by its label.
    pub(super) fn entry_positions(&self) -> BTreeMap<String, usize> {
        self.secrets.iter().map(SecretEntry::label).zip(0..).collect()
    }

    /// Returns the source that the plan gives for the new value of `change`: that of the entry for
    /// its services, or else that of the entry for all services.
    pub fn value_source(&self, change: &SecretChange) -> Option<&ValueSource> {
        if change.variable.is_none() {
            let label = change.label();
            return self.secrets.iter().find(|entry| entry.label() == label)?.value.as_ref();
        }
        let source_for = |services: Option<&String>| {
            let entry = self.secrets.iter().find(|entry| {
                change.variable.as_ref() == Some(&entry.variable)
                    && change.container == entry.container
                    && entry.services.names.as_ref() == services
            });
            entry?.value.as_ref()
        };
        source_for(change.services.names.as_ref()).or_else(|| source_for(None))
    }

    /// Returns the IDs of the hooks at `point`, in the order in which they run.
    pub fn hooks_at(&self, point: HookPoint) -> impl DoubleEndedIterator<Item = HookId> + use<> {
        let count = self.hooks.get(&point).map_or(0, Vec::len);
        (0..count).map(move |index| HookId { point, index })
    }

    /// Returns the hook with the given ID.
    pub fn hook(&self, id: HookId) -> Option<&Hook> {
        self.hooks.get(&id.point)?.get(id.index)
    }

    /// Returns whether a hook gets the new values in time to tell another system about them.
    pub fn hooks_get_new_values(&self) -> bool {
        let before_step_5 = self.hooks.range(..HookPoint::BeforeDelete);
        before_step_5.flat_map(|(_, hooks)| hooks).any(|hook| hook.receives_values)
    }

    /// Returns the first hook point that has a hook that cannot be undone.
    pub fn first_irreversible_hook_point(&self) -> Option<HookPoint> {
        self.hooks
            .iter()
            .find(|(point, hooks)| hooks.iter().any(|hook| is_irreversible(**point, hook)))
            .map(|(point, _)| *point)
    }

    /// Returns every command that the plan may run: value sources, hooks and check commands.
    pub fn commands(&self) -> Vec<PlanCommand<'_>> {
        let mut commands = Vec::new();
        let mut add = |when, command, dir| {
            commands.push(PlanCommand { when, is_check: false, command, dir: Some(dir) });
        };
        for entry in &self.secrets {
            if let Some(ValueSource::Exec { command, dir }) = &entry.value {
                add(format!("value of {}", entry.label()), command, dir);
            }
        }
        for (point, hooks) in &self.hooks {
            for hook in hooks {
                let values = if hook.receives_values { ", given the values" } else { "" };
                let warning = if is_irreversible(*point, hook) { ", with NO undo" } else { "" };
                add(format!("{point}{values}{warning}"), &hook.run, &hook.dir);
                if let Some(undo) = &hook.undo
                    && !undo.is_empty()
                {
                    add(format!("undo of {point}"), undo, &hook.dir);
                }
            }
        }
        commands.extend(self.watch.checks.iter().map(|command| PlanCommand {
            when: "check".into(),
            is_check: true,
            command,
            dir: self.watch.dir.as_ref(),
        }));
        commands
    }

    /// Returns the environment variables of this process that contain a new value or an
    /// administrator's password. Child processes must not inherit them.
    pub fn secret_env_vars(&self) -> Vec<String> {
        let names = self.secrets.iter().filter_map(|entry| match &entry.value {
            Some(ValueSource::Env(name)) => Some(name.clone()),
            _ => None,
        });
        let databases = self.rotators.values().filter_map(Rotator::database);
        let admins = databases.filter_map(|database| match &database.admin {
            AdminSource::Env(name) => Some(name.clone()),
            AdminSource::Secret(_) | AdminSource::File(_) | AdminSource::Prompt => None,
        });
        names.chain(admins).collect()
    }
}

/// Returns whether a rollback would have to undo `hook`, but cannot.
fn is_irreversible(point: HookPoint, hook: &Hook) -> bool {
    hook.undo.is_none() && point != HookPoint::OnFailure
}

/// How many services are deployed at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waves {
    /// The number of services in the first wave. With 0, there is no canary wave.
    pub canary: usize,
    /// The number of services in each later wave.
    pub size: usize,
}

impl Default for Waves {
    fn default() -> Self {
        Self { canary: 1, size: 4 }
    }
}

impl Waves {
    /// Returns the wave of the service at `index`. Both count from 0.
    pub fn wave_of(self, index: usize) -> usize {
        if index < self.canary {
            return 0;
        }
        let canary_waves = usize::from(self.canary > 0);
        canary_waves + (index - self.canary) / self.size.max(1)
    }
}

/// The settings for step 4, which watches a deployment until it is healthy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WatchRules {
    /// How long to wait. The default is 15 minutes plus the time for the service's rollout.
    pub timeout: Option<SignedDuration>,
    /// The stability period: how long the service must stay healthy after all checks pass.
    #[serde(rename = "soak")]
    pub stability_period: SignedDuration,
    /// The check commands, which must succeed for the service to count as healthy.
    pub checks: Vec<String>,
    /// How long one run of a check command may take.
    pub check_timeout: SignedDuration,
    /// Whether a task may exit with code 0, even if no old task was seen to.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_exit_zero: bool,
    /// The directory that the check commands run in.
    pub dir: Option<PathBuf>,
}

impl WatchRules {
    /// Returns the timeout for a service that is configured to need `rollout_time`.
    pub fn timeout(&self, rollout_time: Duration) -> Duration {
        self.timeout.map_or(Duration::from_mins(15) + rollout_time, SignedDuration::unsigned_abs)
    }
}

impl Default for WatchRules {
    fn default() -> Self {
        Self {
            timeout: None,
            stability_period: SignedDuration::from_secs(60),
            checks: Vec::new(),
            allow_exit_zero: false,
            dir: None,
            check_timeout: SignedDuration::from_secs(30),
        }
    }
}
