//! The exact changes that a rotation makes to secrets and to references.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::text::list;
use super::{
    ErrorKind, Metadata, Problem, SecretName, SecretSelector, SecretValue, SecretVersion,
    ServiceFilter, TaskDefinition, Usage, ValueOrigin, VersionSelector,
};

/// One secret that a rotation writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretChange {
    /// The secret that this one replaces. `None` if the variable is new or was plain text.
    pub old: Option<SecretName>,
    /// The secret to write. It equals `old` if the value is changed in place.
    pub new: SecretName,
    /// Where the new value comes from.
    pub origin: ValueOrigin,
    /// The only variable that is pointed at the new secret. If `None`, every reference to `old` is.
    pub variable: Option<String>,
    /// The only container whose variable changes. If `None`, it changes in all of them.
    #[serde(default)]
    pub container: Option<String>,
    /// The services whose variable changes.
    #[serde(default, skip_serializing_if = "ServiceFilter::is_unlimited")]
    pub services: ServiceFilter,
    /// The KMS key to use instead of the old secret's.
    #[serde(default, rename = "key")]
    pub kms_key: Option<String>,
    /// The key of the old JSON secret that the variable reads.
    #[serde(default, rename = "field", skip_serializing_if = "Option::is_none")]
    pub json_key: Option<String>,
    /// With [`ValueOrigin::JsonKeys`], one change for each JSON key that gets a new value.
    #[serde(default, rename = "fields", skip_serializing_if = "Vec::is_empty")]
    pub json_key_changes: Vec<SecretChange>,
    /// The versions of the old secret that references select. They are copied to the new secret.
    #[serde(default, rename = "pins", skip_serializing_if = "BTreeSet::is_empty")]
    pub pinned_versions: BTreeSet<VersionSelector>,
}

impl SecretChange {
    /// Creates a change that copies the value of `old` to `new`, and updates every reference.
    pub fn rename(old: SecretName, new: SecretName) -> Self {
        Self {
            old: Some(old),
            new,
            origin: ValueOrigin::Copy,
            variable: None,
            container: None,
            services: ServiceFilter::default(),
            kms_key: None,
            json_key: None,
            json_key_changes: Vec::new(),
            pinned_versions: BTreeSet::new(),
        }
    }

    /// Returns the changes that need a value to be supplied: this one, those of its JSON keys, or
    /// none if the value is only copied.
    pub fn inputs(&self) -> &[Self] {
        match self.origin {
            ValueOrigin::Copy | ValueOrigin::Extract | ValueOrigin::JsonKeys => {
                &self.json_key_changes
            }
            ValueOrigin::Generate
            | ValueOrigin::Prompt
            | ValueOrigin::File
            | ValueOrigin::Env
            | ValueOrigin::Exec
            | ValueOrigin::PlainText
            | ValueOrigin::ValuesFile
            | ValueOrigin::Rotator => std::slice::from_ref(self),
        }
    }

    /// Builds the new value from the `old` value and from the value that `supplied` returns for
    /// each input's label. Returns `None` if a value that it needs is not available.
    pub fn build_value<'a>(
        &self,
        old: Option<&SecretValue>,
        supplied: impl Fn(&str) -> Option<&'a SecretValue>,
    ) -> Result<Option<SecretValue>, ChangeError> {
        let missing_key =
            |key: &str| ChangeError::MissingJsonKey { secret: self.old.clone(), key: key.into() };
        match self.origin {
            ValueOrigin::Copy => Ok(old.cloned()),
            ValueOrigin::Extract => {
                let Some(old) = old else { return Ok(None) };
                let key = self.json_key.as_deref().unwrap_or_default();
                old.json_value(key).map(Some).ok_or_else(|| missing_key(key))
            }
            ValueOrigin::JsonKeys => {
                let Some(mut json) = old.cloned() else { return Ok(None) };
                for change in &self.json_key_changes {
                    let Some(value) = supplied(&change.label()) else { return Ok(None) };
                    let key = change.json_key.as_deref().unwrap_or_default();
                    json = json.with_json_value(key, value).ok_or_else(|| missing_key(key))?;
                }
                Ok(Some(json))
            }
            ValueOrigin::Generate
            | ValueOrigin::Prompt
            | ValueOrigin::File
            | ValueOrigin::Env
            | ValueOrigin::Exec
            | ValueOrigin::PlainText
            | ValueOrigin::ValuesFile
            | ValueOrigin::Rotator => Ok(supplied(&self.label()).cloned()),
        }
    }

    /// Returns the value that undoes this change, where `written` replaced `original` and the
    /// secret now contains `current`. JSON keys that someone else has changed since are kept.
    /// Returns `None` if someone else has replaced everything that this change wrote.
    pub fn value_after_undo(
        &self,
        original: &SecretValue,
        written: &SecretValue,
        current: &SecretValue,
    ) -> Option<SecretValue> {
        if current == written || current == original {
            return Some(original.clone());
        }
        let is_untouched_by_others = |key: &&str| {
            let value = current.json_value(key);
            value == written.json_value(key) || value == original.json_value(key)
        };
        let changed_keys =
            self.json_key_changes.iter().filter_map(|change| change.json_key.as_deref());
        let keys_to_restore: Vec<_> = changed_keys.filter(is_untouched_by_others).collect();
        if keys_to_restore.is_empty() {
            return None;
        }
        let mut restored = current.clone();
        for key in keys_to_restore {
            restored = restored.with_json_value(key, &original.json_value(key)?)?;
        }
        Some(restored)
    }

    /// Returns the reason, if there is one, why the new secret cannot give `usage` what it reads.
    pub(super) fn incompatibility(&self, usage: &Usage) -> Option<Incompatibility> {
        let keeps_json_keys = !self.new.is_in_ssm()
            && matches!(self.origin, ValueOrigin::Copy | ValueOrigin::JsonKeys);
        if usage.is_registry_credentials() && self.new.is_in_ssm() {
            return Some(Incompatibility::RegistryCredentialsInSsm);
        }
        if !keeps_json_keys && usage.reference.json_key() != self.json_key.as_deref() {
            return Some(Incompatibility::DifferentJsonKey);
        }
        let selector = usage.reference.pinned_version()?;
        if !self.is_in_place() && !self.pinned_versions.contains(&selector) {
            Some(Incompatibility::VersionNotCopied)
        } else if self.is_in_place() && selector.stage.as_deref() == Some("AWSPREVIOUS") {
            Some(Incompatibility::SelectsPreviousVersion)
        } else {
            None
        }
    }

    /// Returns whether `usage` is one of the references that this change updates.
    pub fn applies_to(&self, usage: &Usage) -> bool {
        let is_selected = |variable: &String| usage.is_for(variable, self.container.as_deref());
        self.old.is_some()
            && usage.reference.name() == self.old.as_ref()
            && self.variable.as_ref().is_none_or(is_selected)
            && self.services.includes(&usage.revision)
    }

    /// Returns `[SERVICE:][CONTAINER/]VAR`, or the secret's name if the change has no variable.
    pub fn label(&self) -> String {
        match &self.variable {
            Some(variable) => self.services.label(self.container.as_deref(), variable),
            None if self.inputs().is_empty() || self.origin == ValueOrigin::JsonKeys => {
                self.old.as_ref().unwrap_or(&self.new).to_string()
            }
            None => {
                let name = self.old.as_ref().unwrap_or(&self.new).clone();
                SecretSelector { name, json_key: self.json_key.clone() }.to_string()
            }
        }
    }

    /// Returns whether the new secret gets a different value from the old one.
    pub fn changes_value(&self) -> bool {
        match self.origin {
            ValueOrigin::Copy | ValueOrigin::Extract | ValueOrigin::PlainText => false,
            ValueOrigin::JsonKeys
            | ValueOrigin::Generate
            | ValueOrigin::Prompt
            | ValueOrigin::File
            | ValueOrigin::Env
            | ValueOrigin::Exec
            | ValueOrigin::ValuesFile
            | ValueOrigin::Rotator => true,
        }
    }

    /// Returns the parts of `value` that this change sets: some JSON keys, or the whole value.
    /// A part is `None` if `value` does not have that key.
    pub fn affected_parts(&self, value: &SecretValue) -> Vec<Option<SecretValue>> {
        if self.origin != ValueOrigin::JsonKeys {
            return vec![Some(value.clone())];
        }
        self.json_key_changes
            .iter()
            .map(|change| value.json_value(change.json_key.as_deref()?))
            .collect()
    }

    /// Returns the parts of the old secret's `value` that this change replaces. That is a single
    /// JSON key if the new secret stores only that key.
    pub fn affected_old_parts(&self, value: &SecretValue) -> Vec<Option<SecretValue>> {
        match &self.json_key {
            Some(key) if self.origin != ValueOrigin::JsonKeys => vec![value.json_value(key)],
            _ => self.affected_parts(value),
        }
    }

    /// Returns whether the parts that this change sets are the same in `new` as they were in `old`.
    pub fn has_same_parts(&self, old: &SecretValue, new: &SecretValue) -> bool {
        self.affected_old_parts(old) == self.affected_parts(new)
    }

    /// Returns whether the new value is written under the old name.
    pub fn is_in_place(&self) -> bool {
        self.old.as_ref() == Some(&self.new)
    }

    /// Returns the settings of the new secret, given those of the old one.
    pub fn new_metadata(&self, old: Option<&Metadata>) -> Metadata {
        let defaults = Metadata::default_for(&self.new);
        let inherited = old.map_or(defaults.clone(), |old| old.for_copy_named(&self.new));
        match &self.kms_key {
            Some(key) => Metadata { kind: defaults.kind, kms_key: Some(key.clone()), ..inherited },
            None => inherited,
        }
    }

    /// Returns the variable's plain-text value in the `environment` of `definitions`. Fails unless
    /// there is exactly one such value.
    pub fn plain_value<'a>(
        &self,
        definitions: impl IntoIterator<Item = &'a TaskDefinition>,
    ) -> Result<SecretValue, ChangeError> {
        let variable = self.variable.as_deref().unwrap_or_default();
        let values: BTreeSet<_> = definitions
            .into_iter()
            .filter(|definition| self.services.includes(&definition.arn))
            .flat_map(|definition| {
                definition.expose_plain_values(variable, self.container.as_deref())
            })
            .collect();
        match values.first() {
            Some(value) if values.len() == 1 => Ok(SecretValue::new(*value)),
            _ => Err(ChangeError::AmbiguousPlainValue { variable: self.label() }),
        }
    }

    /// Returns the change that points references from the new secret back to the old one. Returns
    /// `None` unless both are in SSM, because a Secrets Manager reference has an ARN suffix and
    /// selectors that cannot be reconstructed.
    pub fn reversed(&self) -> Option<Self> {
        let old = self.old.clone()?;
        if !old.is_in_ssm() || !self.new.is_in_ssm() {
            return None;
        }
        Some(Self { old: Some(self.new.clone()), new: old, ..self.for_any_service() })
    }

    /// Returns this change without its limit to some services.
    pub(super) fn for_any_service(&self) -> Self {
        Self { services: ServiceFilter::default(), ..self.clone() }
    }
}

/// A variable that is removed, or pointed at a secret that already exists. No secret is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReferenceChange {
    pub variable: String,
    /// The only container whose variable changes. If `None`, it changes in all of them.
    pub container: Option<String>,
    /// The services whose variable changes.
    #[serde(default, skip_serializing_if = "ServiceFilter::is_unlimited")]
    pub services: ServiceFilter,
    /// The secret that the variable referenced before, if any.
    pub old: Option<SecretName>,
    /// The reference that the variable had before, as it was written. It shows which version and
    /// JSON key the variable read, and is the only record of a secret that is stored elsewhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_reference: Option<String>,
    /// The version that the old secret had when the rotation was planned.
    #[serde(rename = "edition")]
    pub old_version: Option<SecretVersion>,
    /// The existing secret to reference, or `None` to remove the variable.
    pub to: Option<SecretName>,
}

impl ReferenceChange {
    /// Returns `[SERVICE:][CONTAINER/]VAR`.
    pub fn label(&self) -> String {
        self.services.label(self.container.as_deref(), &self.variable)
    }

    /// Returns whether `usage` is the variable that this change is for, in any revision.
    pub fn is_for(&self, usage: &Usage) -> bool {
        usage.is_for(&self.variable, self.container.as_deref())
    }

    /// Returns whether `usage`, in a revision that should have this change, contradicts it.
    pub fn is_undone_by(&self, usage: &Usage) -> bool {
        self.is_for(usage) && (self.to.is_none() || usage.reference.name() == self.old.as_ref())
    }
}

/// The reason why a reference cannot be pointed at a new secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Incompatibility {
    /// The reference is a private registry's credentials, and the new secret is in SSM.
    #[error("ECS reads private registry credentials only from Secrets Manager")]
    RegistryCredentialsInSsm,
    /// The reference reads a part of a JSON secret that the new secret will not contain.
    #[error("it reads a different part of the JSON secret, so each variable needs its own name")]
    DifferentJsonKey,
    /// The reference selects a version that is not copied to the new secret.
    #[error("it selects a version that the new secret would not have")]
    VersionNotCopied,
    /// The reference selects `AWSPREVIOUS` of a secret that is changed in place.
    #[error("it selects AWSPREVIOUS, which after a rollback would be the rolled-back value")]
    SelectsPreviousVersion,
}

/// The reason why the new value of a [`SecretChange`] cannot be determined.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChangeError {
    /// The old secret does not have the JSON key that a variable reads.
    #[error("{} is not a JSON object with the key {key}", list(.secret))]
    MissingJsonKey { secret: Option<SecretName>, key: String },
    /// A plain-text variable does not have exactly one value.
    #[error("{variable} does not have the same plain-text value in every container")]
    AmbiguousPlainValue { variable: String },
}

impl From<ChangeError> for Problem {
    fn from(error: ChangeError) -> Self {
        let problem = match &error {
            ChangeError::MissingJsonKey { .. } => ErrorKind::Error
                .problem(error.to_string())
                .next("No task can start with that reference. Fix the secret, then try again."),
            ChangeError::AmbiguousPlainValue { .. } => ErrorKind::Input
                .problem(error.to_string())
                .next("Move each value separately, as SERVICE:VAR or CONTAINER/VAR."),
        };
        problem.with_source(error)
    }
}
