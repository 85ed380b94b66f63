//! The exact changes of a rotation.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::entry::label;
use super::{
    ErrorKind, Metadata, Problem, SecretName, SecretValue, SecretVersion, TaskDefinition, Usage,
    VersionSelector,
};

/// One parameter that is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretChange {
    /// Whose references it takes over; `None` for a variable that is added or was plain text.
    pub old: Option<SecretName>,
    pub new: SecretName,
    pub origin: ValueOrigin,
    /// Only this variable moves. Without one, every reference to `old` does.
    pub variable: Option<String>,
    #[serde(default)]
    pub container: Option<String>,
    /// In place of the old one's KMS key.
    #[serde(default)]
    pub key: Option<String>,
    /// The key of the old JSON secret that its variable reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// With [`ValueOrigin::Fields`]: a change for each key that gets a new value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<SecretChange>,
    /// The earlier versions of a secret that references select, which the new one gets too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pins: BTreeSet<VersionSelector>,
}

/// A variable that is removed, or that refers to a parameter which exists. Nothing is written for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReferenceChange {
    pub variable: String,
    pub container: Option<String>,
    pub old: Option<SecretName>,
    /// The old parameter as it was when the rotation was planned.
    pub edition: Option<SecretVersion>,
    pub to: Option<SecretName>,
}

/// Where a new parameter's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValueOrigin {
    Copy,
    /// A copy of a JSON secret in which some keys differ.
    Fields,
    /// One key of a JSON secret, by itself.
    Extract,
    Generate,
    Prompt,
    File,
    Env,
    Exec,
    Environment,
    Values,
}

impl ValueOrigin {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Copy => "same value",
            Self::Fields => "other keys unchanged",
            Self::Extract => "one key of it",
            Self::Generate => "generated",
            Self::Prompt => "typed",
            Self::File | Self::Values => "from a file",
            Self::Env => "from your environment",
            Self::Exec => "from a command",
            Self::Environment => "was plain text",
        }
    }
}

impl SecretChange {
    pub fn rename(old: SecretName, new: SecretName) -> Self {
        Self {
            old: Some(old),
            new,
            origin: ValueOrigin::Copy,
            variable: None,
            container: None,
            key: None,
            field: None,
            fields: Vec::new(),
            pins: BTreeSet::new(),
        }
    }

    /// Itself or its fields, as far as each needs a value from outside.
    pub fn inputs(&self) -> &[Self] {
        match self.origin {
            ValueOrigin::Copy | ValueOrigin::Extract | ValueOrigin::Fields => &self.fields,
            _ => std::slice::from_ref(self),
        }
    }

    /// The new value, from the old one and from what `given` has for each input.
    pub fn compose<'a>(
        &self,
        old: Option<&SecretValue>,
        given: impl Fn(&str) -> Option<&'a SecretValue>,
    ) -> Result<Option<SecretValue>, Problem> {
        let lacks = |key: &str| {
            let problem = ErrorKind::Error.problem(format!(
                "{} is no JSON object with the key {key}",
                super::text::list(&self.old)
            ));
            problem
                .next("No task can start with that reference. Correct the secret, then try again.")
        };
        let key = |change: &Self| change.field.clone().unwrap_or_default();
        match (self.origin, old) {
            (ValueOrigin::Copy, old) => Ok(old.cloned()),
            (ValueOrigin::Extract | ValueOrigin::Fields, None) => Ok(None),
            (ValueOrigin::Extract, Some(old)) => {
                old.field(&key(self)).map(Some).ok_or_else(|| lacks(&key(self)))
            }
            (ValueOrigin::Fields, Some(old)) => {
                self.fields.iter().try_fold(Some(old.clone()), |whole, field| {
                    match whole.zip(given(&field.label())) {
                        Some((whole, value)) => whole
                            .with_field(&key(field), value)
                            .map(Some)
                            .ok_or_else(|| lacks(&key(field))),
                        None => Ok(None),
                    }
                })
            }
            _ => Ok(given(&self.label()).cloned()),
        }
    }

    /// `now` without what was written in place of `then`. `None` if someone has replaced all of that.
    pub fn taken_back(
        &self,
        then: &SecretValue,
        ours: &SecretValue,
        now: &SecretValue,
    ) -> Option<SecretValue> {
        if now == ours || now == then {
            return Some(then.clone());
        }
        let keys = self.fields.iter().filter_map(|it| it.field.as_deref());
        let mut keys = keys
            .filter(|key| [ours, then].iter().any(|it| it.field(key) == now.field(key)))
            .peekable();
        keys.peek()?;
        keys.try_fold(now.clone(), |whole, key| whole.with_field(key, &then.field(key)?))
    }

    /// Why `usage` would not get what it expects from the new parameter, if it would not.
    pub fn misfit(&self, usage: &Usage) -> Option<&'static str> {
        let keeps_keys =
            !self.new.is_in_ssm() && matches!(self.origin, ValueOrigin::Copy | ValueOrigin::Fields);
        if usage.is_for_a_registry() && self.new.is_in_ssm() {
            Some("ECS takes a registry's credentials only from Secrets Manager")
        } else if !keeps_keys && usage.reference.json_key() != self.field.as_deref() {
            Some("it reads another part of the JSON secret; give each variable a name of its own")
        } else if !self.is_in_place()
            && usage.reference.pin().is_some_and(|pin| !self.pins.contains(&pin))
        {
            Some("it selects a version, which the new name would not have")
        } else if self.is_in_place()
            && usage
                .reference
                .pin()
                .is_some_and(|pin| pin.stage.is_some_and(|it| it == "AWSPREVIOUS"))
        {
            Some(
                "it selects AWSPREVIOUS, which after a rollback would be the value that was taken back",
            )
        } else {
            None
        }
    }

    pub fn applies_to(&self, usage: &Usage) -> bool {
        self.old.is_some()
            && usage.reference.name() == self.old.as_ref()
            && self.variable.as_ref().is_none_or(|it| usage.is_for(it, self.container.as_deref()))
    }

    pub fn label(&self) -> String {
        match &self.variable {
            Some(variable) => label(self.container.as_deref(), variable),
            None => self.old.as_ref().unwrap_or(&self.new).to_string(),
        }
    }

    /// Whether the new secret gets another value than the old one has.
    pub fn changes_value(&self) -> bool {
        match self.origin {
            ValueOrigin::Copy | ValueOrigin::Extract | ValueOrigin::Environment => false,
            ValueOrigin::Fields
            | ValueOrigin::Generate
            | ValueOrigin::Prompt
            | ValueOrigin::File
            | ValueOrigin::Env
            | ValueOrigin::Exec
            | ValueOrigin::Values => true,
        }
    }

    /// The parts of `value` that this change is about: the JSON keys that it sets, or all of it.
    pub fn parts_of(&self, value: &SecretValue) -> Vec<Option<SecretValue>> {
        if self.origin != ValueOrigin::Fields {
            return vec![Some(value.clone())];
        }
        self.fields.iter().map(|it| value.field(it.field.as_deref()?)).collect()
    }

    /// The same for a value of the old secret, of which the new one may get only one key.
    pub fn old_parts_of(&self, value: &SecretValue) -> Vec<Option<SecretValue>> {
        match &self.field {
            Some(key) if self.origin != ValueOrigin::Fields => vec![value.field(key)],
            _ => self.parts_of(value),
        }
    }

    pub fn is_in_place(&self) -> bool {
        self.old.as_ref() == Some(&self.new)
    }

    /// The new parameter's settings, from the old one's.
    pub fn becoming(&self, old: Option<&Metadata>) -> Metadata {
        let plain = Metadata::plain_for(&self.new);
        let like = old.map_or(plain.clone(), |old| old.carried_to(&self.new));
        match &self.key {
            Some(key) => Metadata { kind: plain.kind, key: Some(key.clone()), ..like },
            None => like,
        }
    }

    /// The one value that its variable has in the `environment` of `definitions`.
    pub fn plain_value<'a>(
        &self,
        definitions: impl IntoIterator<Item = &'a TaskDefinition>,
    ) -> Result<SecretValue, Problem> {
        let (variable, container) =
            (self.variable.as_deref().unwrap_or_default(), self.container.as_deref());
        let values = definitions.into_iter().flat_map(|it| it.expose_plain(variable, container));
        match Vec::from_iter(BTreeSet::from_iter(values))[..] {
            [value] => Ok(SecretValue::new(value)),
            _ => Err(ErrorKind::Input
                .problem(format!("{} has different values in different containers", self.label()))
                .next("Move each by itself, as CONTAINER/VAR, or rotate the services apart.")),
        }
    }

    pub fn reversed(&self) -> Option<Self> {
        // The old ARN of a secret, and the selectors that SSM has dropped, cannot be told again.
        let new = self.old.clone().filter(|old| old.is_in_ssm() && self.new.is_in_ssm())?;
        Some(Self { old: Some(self.new.clone()), new, ..self.clone() })
    }
}

impl ReferenceChange {
    pub fn label(&self) -> String {
        label(self.container.as_deref(), &self.variable)
    }
}
