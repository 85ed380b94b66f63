//! Turns a plan's rename rules and entries into exact changes to secrets and references.

mod error;
mod json_keys;
mod labels;
mod overlap;
mod resolver;
mod split;
#[cfg(test)]
mod tests;
mod validation;
mod value_keys;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

pub use error::{NameConflict, ResolveError, combine_problems};
use json_keys::json_key_of;
pub use resolver::Resolved;
use resolver::{Resolver, change_for_entry};
pub use workloads::PlanWorkloads;

use super::text::did_you_mean;
use super::{
    Account, Plan, ReferenceChange, Rename, SecretChange, SecretEntry, SecretName, Usage,
    ValueOrigin, ValueSource,
};

/// Returns the changes that `plan` makes to `workloads`. Where the plan gives no new name, one is
/// chosen that is not in `taken`. If that fails, returns every error, not only the first.
pub fn resolve(
    plan: &Plan,
    workloads: &PlanWorkloads,
    account: &Account,
    taken: &BTreeSet<SecretName>,
) -> Result<Resolved, Vec<ResolveError>> {
    let definitions = &workloads.definitions();
    let usages: Vec<_> = workloads.usages().collect();
    let mut usages_by_secret: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, usage) in usages.iter().filter_map(|it| Some((it.reference.name()?, *it))) {
        usages_by_secret.entry(name).or_default().push(usage);
    }
    let mut resolver = Resolver {
        plan,
        definitions,
        account,
        usages,
        in_use: usages_by_secret.keys().copied().cloned().collect(),
        usages_by_secret,
        taken,
        resolved: Resolved::default(),
    };
    // Nothing else can be judged in a plan that contradicts its own mode.
    resolver.check_modes().map_err(|error| vec![error])?;
    let mut errors = resolver.match_rename_rules();
    errors.extend(resolver.add_renames());
    for entry in &plan.secrets {
        errors.extend(resolver.resolve_entry(entry).err());
    }
    resolver.record_pinned_versions();
    resolver.resolved.changes.sort_by(|a, b| a.old.cmp(&b.old));
    errors.extend(resolver.check_changes());
    if errors.is_empty() { Ok(resolver.resolved) } else { Err(errors) }
}

impl Resolver<'_> {
    /// Checks that each rename rule either matches a secret that is in use, or is already applied.
    fn match_rename_rules(&mut self) -> Vec<ResolveError> {
        let mut errors = Vec::new();
        let rules = &self.plan.renames;
        for (index, rule) in rules.iter().enumerate() {
            if let Some(name) = self.in_use.iter().find(|name| rule.specificity(name).is_some()) {
                let conflicts = |other: &Rename| {
                    other != rule && other.specificity(name) == rule.specificity(name)
                };
                if rules[..index].iter().any(conflicts) {
                    errors.push(ResolveError::RenamedTwice { old: rule.old_side().into() });
                }
            } else if self.in_use.iter().any(|name| rule.could_produce(name)) {
                let note =
                    format!("the service uses {} instead of {}", rule.new_side(), rule.old_side());
                self.resolved.already_applied.push(note);
            } else {
                errors.push(ResolveError::UnknownSecret {
                    old: rule.old_side().into(),
                    in_use: self.in_use.clone(),
                });
            }
        }
        errors
    }

    /// Adds a change for each secret that a rule renames, unless entries change all its references.
    fn add_renames(&mut self) -> Vec<ResolveError> {
        let is_changed_by_entry = |usage: &Usage| {
            self.plan.secrets.iter().any(|entry| entry.is_change() && entry.applies_to(usage))
        };
        let old_secrets: BTreeSet<_> = self
            .usages
            .iter()
            .filter(|usage| !is_changed_by_entry(usage))
            .filter_map(|usage| usage.reference.name())
            .collect();
        let mut errors = Vec::new();
        for old in old_secrets {
            match Rename::apply(&self.plan.renames, old) {
                Some(Ok(new)) => self.resolved.changes.push(SecretChange::rename(old.clone(), new)),
                Some(Err(error)) => errors.push(error.into()),
                None => {}
            }
        }
        errors
    }

    fn resolve_entry(&mut self, entry: &SecretEntry) -> Result<(), ResolveError> {
        entry.validate()?;
        let usages: Vec<_> =
            self.usages.iter().copied().filter(|usage| entry.applies_to(usage)).cloned().collect();
        if !entry.writes_secret() {
            return self.change_reference(entry, &usages);
        }
        if usages.is_empty() && entry.secret().is_some() {
            let in_use = self.in_use.clone();
            return Err(ResolveError::UnknownSecret { old: entry.label(), in_use });
        }
        let moves_plain_text = entry.value == Some(ValueSource::PlainText);
        if usages.is_empty() || (moves_plain_text && self.is_plain_text(entry)) {
            return self.add_variable(entry);
        }

        let old = only_secret(entry, &usages)?;
        let keeps_name = entry.name.as_ref() == Some(old);
        if keeps_name && !moves_plain_text && (entry.value.is_some() || entry.kms_key.is_some()) {
            return Err(ResolveError::NameUnchanged { label: entry.label(), name: old.clone() });
        }
        if moves_plain_text || keeps_name {
            self.resolved.already_applied.push(format!("{} references {old}", entry.label()));
            return Ok(());
        }
        self.replace_secret(entry, old, &usages)
    }

    /// Adds the change for a variable whose `usages` all reference `old`, and that gets a new
    /// value, name or KMS key.
    fn replace_secret(
        &mut self,
        entry: &SecretEntry,
        old: &SecretName,
        usages: &[Usage],
    ) -> Result<(), ResolveError> {
        let renamed = Rename::apply(&self.plan.renames, old).transpose()?;
        let json_key = json_key_of(entry, usages)?;
        let requested_name = entry.name.as_ref().or(renamed.as_ref());
        let moves_to_ssm = requested_name.is_some_and(SecretName::is_in_ssm);
        if json_key.is_some() && entry.value.is_some() && !moves_to_ssm {
            return self.change_json_key(entry, old, renamed, json_key);
        }

        let new = self.new_name(entry, old, renamed);
        let mut change = change_for_entry(entry, Some(old.clone()), new);
        // An SSM reference cannot select a JSON key, so the parameter stores only that key's value.
        if change.new.is_in_ssm() && json_key.is_some() {
            change.json_key = json_key;
            if change.origin == ValueOrigin::Copy {
                change.origin = ValueOrigin::Extract;
            }
        }
        self.resolved.changes.push(change);
        Ok(())
    }

    /// Chooses the name of the secret that replaces `old`. `renamed` is the name that a rename rule
    /// gives it, if any.
    fn new_name(
        &self,
        entry: &SecretEntry,
        old: &SecretName,
        renamed: Option<SecretName>,
    ) -> SecretName {
        if self.plan.in_place {
            return old.clone();
        }
        if let Some(name) = &entry.name {
            return name.clone();
        }
        // If several variables share a secret, the first change gets the name from the rule.
        let is_shared = self.resolved.changes.iter().any(|change| change.old.as_ref() == Some(old));
        match renamed {
            Some(renamed) if is_shared => self.first_unused_name(renamed.next_in_sequence()),
            Some(renamed) => renamed,
            None => self.first_unused_name(old.next_in_sequence()),
        }
    }

    /// Adds the change for a variable that is new, or that moves from plain text into a secret.
    fn add_variable(&mut self, entry: &SecretEntry) -> Result<(), ResolveError> {
        // A rotator's variable must have a value already. A user name often has it in plain text.
        let moves_plain_text =
            entry.value == Some(ValueSource::PlainText) || entry.rotator().is_some();
        if entry.value.is_none() || (moves_plain_text && !self.is_plain_text(entry)) {
            return Err(self.unknown_variable(entry));
        }
        let new = match &entry.name {
            Some(name) => name.clone(),
            None if moves_plain_text => self.first_unused_name(self.default_name(entry)?),
            None => return Err(self.unknown_variable(entry)),
        };
        // Only the error matters here: it must be clear which container gets the variable.
        self.will_add_variable(entry)?;
        self.resolved.changes.push(change_for_entry(entry, None, new));
        Ok(())
    }

    /// Resolves an entry that writes no secret. It points its variable at an existing secret,
    /// removes the variable, or changes nothing.
    fn change_reference(
        &mut self,
        entry: &SecretEntry,
        usages: &[Usage],
    ) -> Result<(), ResolveError> {
        // `None` stands for a variable that references no secret of this account and region yet.
        let mut old_secrets: BTreeSet<_> =
            usages.iter().map(|usage| usage.reference.name().cloned()).collect();
        if let Some(existing) = &entry.existing_secret {
            if usages.iter().any(|usage| existing.is_in_ssm() && usage.pins(existing)) {
                return Err(ResolveError::PinnedVersion { label: entry.label() });
            }
            old_secrets.retain(|old| *old != entry.existing_secret);
            if self.will_add_variable(entry)? {
                old_secrets.insert(None);
            }
        } else if !entry.remove {
            return if usages.is_empty() { Err(self.unknown_variable(entry)) } else { Ok(()) };
        } else if usages.is_empty() && self.is_plain_text(entry) {
            return Err(self.unknown_variable(entry));
        }

        if old_secrets.is_empty() {
            let note = self.describe_applied_reference_change(entry);
            self.resolved.already_applied.push(note);
        }
        self.resolved.reference_changes.extend(old_secrets.into_iter().map(|old| {
            ReferenceChange {
                variable: entry.variable.clone(),
                container: entry.container.clone(),
                services: entry.services.clone(),
                old_reference: usages
                    .iter()
                    .find(|usage| usage.may_be_secret() && usage.reference.name() == old.as_ref())
                    .map(|usage| usage.text.clone()),
                old,
                old_version: None,
                to: entry.existing_secret.clone(),
            }
        }));
        Ok(())
    }

    fn describe_applied_reference_change(&self, entry: &SecretEntry) -> String {
        let label = entry.label();
        if let Some(name) = &entry.existing_secret {
            return format!("{label} references {name}");
        }
        // The variable to remove may seem to be removed only because its name is misspelled.
        let hint = did_you_mean(&entry.variable, self.secret_variables(entry));
        let separator = if hint.is_empty() { "" } else { "." };
        format!("there is no variable {label}{separator}{hint}")
    }
}

/// Returns the one secret that all `usages` of the entry's variable reference.
fn only_secret<'a>(
    entry: &SecretEntry,
    usages: &'a [Usage],
) -> Result<&'a SecretName, ResolveError> {
    let secrets = usages.iter().map(Usage::rotatable_secret).collect::<Result<BTreeSet<_>, _>>()?;
    match secrets.first() {
        Some(secret) if secrets.len() == 1 => Ok(secret),
        _ => Err(ResolveError::AmbiguousSecret {
            label: entry.label(),
            secrets: secrets.into_iter().cloned().collect(),
        }),
    }
}
