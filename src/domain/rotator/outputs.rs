//! Connects a rotator with the secrets that receive its credential.

use super::{Credential, CredentialError, CredentialFormat, Rotator};
use crate::domain::{
    Cleanup, Plan, Scope, SecretChange, SecretName, SecretValue, ValueOrigin, ValueSource,
};

/// A rotator that has something to do in a rotation: it is not already applied.
pub struct ActiveRotator<'a> {
    /// The rotator's name in the plan.
    pub name: &'a str,
    pub settings: &'a Rotator,
    /// The values that it writes.
    pub outputs: Vec<RotatorOutput<'a>>,
}

/// One value that a rotator writes: a whole secret, or one key of a JSON secret.
pub struct RotatorOutput<'a> {
    /// The secret that is written.
    pub change: &'a SecretChange,
    /// The part of `change` that gets the value: itself, or one of its JSON keys.
    pub input: &'a SecretChange,
    pub format: &'a CredentialFormat,
}

impl Plan {
    /// Returns the rotators that write a secret of `scope`.
    pub fn active_rotators<'a>(&'a self, scope: &'a Scope) -> Vec<ActiveRotator<'a>> {
        self.rotators.keys().filter_map(|name| self.active_rotator(name, scope)).collect()
    }

    /// Returns the rotator called `name`, if it writes a secret of `scope`.
    pub fn active_rotator<'a>(&'a self, name: &str, scope: &'a Scope) -> Option<ActiveRotator<'a>> {
        let (name, settings) = self.rotators.get_key_value(name)?;
        let mut outputs = Vec::new();
        for change in &scope.changes {
            for input in change.inputs().iter().filter(|it| it.origin == ValueOrigin::Rotator) {
                if let Some(ValueSource::Rotator { rotator, format }) = self.value_source(input)
                    && rotator == name
                {
                    outputs.push(RotatorOutput { change, input, format });
                }
            }
        }
        (!outputs.is_empty()).then_some(ActiveRotator { name, settings, outputs })
    }

    /// Makes the rotator called `rotator` the source of the variable `label`.
    pub fn add_rotator_output(&mut self, rotator: &str, label: &str, format: CredentialFormat) {
        self.entry(label).value = Some(ValueSource::Rotator { rotator: rotator.into(), format });
    }

    /// Returns the label and the format of each variable whose source is `rotator`.
    pub fn rotator_variables(&self, rotator: &str) -> Vec<(String, &CredentialFormat)> {
        let variables = self.secrets.iter().filter_map(|entry| match &entry.value {
            Some(ValueSource::Rotator { rotator: name, format }) if name == rotator => {
                Some((entry.label(), format))
            }
            _ => None,
        });
        variables.collect()
    }
}

impl ActiveRotator<'_> {
    /// Returns the outputs that contain the password or the secret access key.
    pub fn secret_outputs(&self) -> impl Iterator<Item = &RotatorOutput<'_>> {
        self.outputs.iter().filter(|output| output.format.has_secret())
    }

    /// Returns the secrets that have the old credential.
    pub fn old_secrets(&self) -> impl Iterator<Item = &SecretName> {
        self.outputs.iter().filter_map(|output| output.change.old.as_ref())
    }

    /// Returns whether step 5 keeps one of those secrets, and so does not revoke the credential.
    pub fn is_kept_by(&self, cleanup: &Cleanup, scope: &Scope) -> bool {
        let replaced = scope.old_secrets();
        self.old_secrets().any(|old| {
            cleanup.retains(old) || (replaced.contains(old) && !scope.to_clean_up.contains(old))
        })
    }

    /// Returns whether every secret gets the whole credential in one write, so that a task can
    /// never read one half of the old credential and the other half of the new one.
    pub fn writes_atomically(&self) -> bool {
        let has_both = |output: &RotatorOutput| {
            let in_secret = || self.outputs.iter().filter(|it| it.change.new == output.change.new);
            in_secret().any(|it| it.format.has_id()) && in_secret().any(|it| it.format.has_secret())
        };
        self.settings.only_user().is_some() || self.outputs.iter().all(has_both)
    }

    /// Returns the credential that `values` make up. There is one value for each output, in order.
    pub fn credential_in(&self, values: &[SecretValue]) -> Result<Credential, CredentialError> {
        let mut ids = Vec::new();
        let mut secrets = Vec::new();
        for (output, value) in self.outputs.iter().zip(values) {
            let label = output.input.label();
            let parts = output.format.read(&label, value)?;
            ids.extend(parts.id.map(|id| (label.clone(), id)));
            secrets.extend(parts.secret.map(|secret| (label, secret)));
        }
        let id = common_value(ids)?.or_else(|| self.settings.only_user().map(String::from));
        match id.zip(common_value(secrets)?) {
            Some((id, secret)) => Ok(Credential { id, secret }),
            None => Err(CredentialError::Incomplete(self.name.into())),
        }
    }
}

/// Returns the value that all the labelled `values` have, or `None` if there are none.
fn common_value<T: PartialEq>(values: Vec<(String, T)>) -> Result<Option<T>, CredentialError> {
    let mut values = values.into_iter();
    let Some((first, common)) = values.next() else { return Ok(None) };
    match values.find(|(_, value)| *value != common) {
        Some((second, _)) => Err(CredentialError::Conflict { first, second }),
        None => Ok(Some(common)),
    }
}

impl RotatorOutput<'_> {
    /// Returns what the variable reads from its old secret, whose whole value is `secret`.
    pub fn old_part(&self, secret: Option<&SecretValue>) -> Result<SecretValue, CredentialError> {
        let part = match &self.input.json_key {
            Some(key) => secret.and_then(|json| json.json_value(key)),
            None => secret.cloned(),
        };
        part.ok_or_else(|| {
            let secret = self.change.old.as_ref().unwrap_or(&self.change.new).to_string();
            CredentialError::NoValue { label: self.input.label(), secret }
        })
    }

    /// Returns what the variable reads from its new secret, whose whole value is `secret`.
    pub fn new_part(&self, secret: &SecretValue) -> Result<SecretValue, CredentialError> {
        if self.change.origin == ValueOrigin::JsonKeys {
            self.old_part(Some(secret))
        } else {
            Ok(secret.clone())
        }
    }

    /// Returns the password or the secret access key in the new secret, whose value is `secret`.
    pub fn new_secret_in(&self, secret: &SecretValue) -> Option<SecretValue> {
        let part = self.new_part(secret).ok()?;
        self.format.read(&self.input.label(), &part).ok()?.secret
    }
}
