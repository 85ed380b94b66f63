//! Turns the plan of an earlier rotation into one for another environment.

use super::{
    Cleanup, NameError, Plan, Problem, Rename, SecretEntry, SecretName, ServiceRef, ValueSource,
    WatchRules,
};

/// Replaces the name of one environment with that of another, such as `staging` with `prod`.
pub struct Substitution {
    pub from: String,
    pub to: String,
}

impl Substitution {
    fn apply(&self, text: &str) -> String {
        if self.from.is_empty() { text.into() } else { text.replace(&self.from, &self.to) }
    }

    fn apply_to_name(&self, name: Option<&SecretName>) -> Result<Option<SecretName>, NameError> {
        name.map(|name| SecretName::parse(&self.apply(name.as_str()))).transpose()
    }
}

impl Plan {
    /// Returns a plan that makes the same changes, with `names` applied to every name. It has the
    /// settings of `defaults`, but this plan's waves and times.
    ///
    /// Whatever may belong to the original environment is left out: hooks, rotators, check
    /// commands, overrides and the note. A value that came from a file, a variable, a command or a
    /// rotator is asked for.
    pub fn for_environment(&self, names: &Substitution, defaults: &Self) -> Result<Self, Problem> {
        let mut plan = Self {
            rules: self.rules.iter().map(|name| names.apply(name)).collect(),
            schedules: self.schedules.iter().map(|name| names.apply(name)).collect(),
            include_readers: self.include_readers,
            allow_advanced: self.allow_advanced,
            use_existing: self.use_existing,
            in_place: self.in_place,
            waves: self.waves,
            watch: WatchRules {
                checks: defaults.watch.checks.clone(),
                dir: defaults.watch.dir.clone(),
                ..self.watch.clone()
            },
            cleanup: Cleanup { retain_all: self.cleanup.retain_all, ..defaults.cleanup.clone() },
            ..defaults.clone()
        };
        for service in &self.services {
            plan.services.push(ServiceRef::parse(&names.apply(&service.to_string()), None)?);
        }
        for rename in &self.renames {
            let old = names.apply(rename.old_side());
            plan.renames.push(Rename::parse(&old, &names.apply(rename.new_side()))?);
        }
        for entry in &self.secrets {
            // The other environment must not get the same value as the original one.
            let separate = |source: ValueSource| {
                if source.can_serve_several_secrets() && entry.rotator().is_none() {
                    source
                } else {
                    ValueSource::Prompt
                }
            };
            plan.secrets.push(SecretEntry {
                value: entry.value.clone().map(separate),
                name: names.apply_to_name(entry.name.as_ref())?,
                kms_key: entry.kms_key.as_deref().map(|key| names.apply(key)),
                existing_secret: names.apply_to_name(entry.existing_secret.as_ref())?,
                remove: entry.remove,
                retain: entry.retain,
                ..SecretEntry::from_label(&names.apply(&entry.label()))
            });
        }
        Ok(plan)
    }
}
