//! What a plan asks for one variable, or for everything that uses one secret.

use serde::{Deserialize, Serialize};

use super::{ErrorKind, Problem, SecretName, SecretSelector, ServiceFilter, Usage, ValueSource};

/// A name within this many edits of another may be a typo.
const MAX_TYPO_DISTANCE: usize = 2;

/// A plan's entry for one variable, or for every reference to one secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretEntry {
    /// The name of the environment variable in the container, or a [`SecretSelector`].
    pub variable: String,
    /// The only container that the entry applies to. If `None`, it applies to all of them.
    pub container: Option<String>,
    /// The services that the entry applies to. It is set when the plan is resolved, because only
    /// then is it known whether a colon follows a service or is a part of the variable's name.
    #[serde(skip_serializing_if = "ServiceFilter::is_unlimited")]
    pub services: ServiceFilter,
    /// Where the new value comes from. If `None`, the value does not change.
    pub value: Option<ValueSource>,
    /// The name of the secret to create.
    pub name: Option<SecretName>,
    /// The KMS key that encrypts the new secret.
    #[serde(rename = "key")]
    pub kms_key: Option<String>,
    /// An existing secret to point the variable at.
    #[serde(rename = "parameter")]
    pub existing_secret: Option<SecretName>,
    /// Whether to remove the variable.
    pub remove: bool,
    /// Whether to retain the old secret. If set, it overrides the plan's general setting.
    pub retain: Option<bool>,
}

impl SecretEntry {
    /// Creates an entry that changes nothing, for `VAR`, `CONTAINER/VAR` or a secret's name.
    pub fn from_label(label: &str) -> Self {
        if let Some(selector) = selector_in(label.trim()) {
            return Self { variable: selector.to_string(), ..Self::default() };
        }
        let (container, variable) = match label.split_once('/') {
            Some((container, variable)) => (Some(container.to_owned()), variable),
            None => (None, label),
        };
        Self { variable: variable.trim().into(), container, ..Self::default() }
    }

    /// Returns `[SERVICE:][CONTAINER/]VAR`.
    pub fn label(&self) -> String {
        self.services.label(self.container.as_deref(), &self.variable)
    }

    /// Returns the secret that the entry is for, or `None` if it is for a variable.
    pub fn secret(&self) -> Option<SecretSelector> {
        selector_in(&self.variable)
    }

    /// Returns whether the entry asks for a secret to be written.
    pub fn writes_secret(&self) -> bool {
        self.value.is_some() || self.name.is_some() || self.kms_key.is_some()
    }

    /// Returns whether the entry changes its variable in any way.
    pub fn is_change(&self) -> bool {
        self.writes_secret() || self.existing_secret.is_some() || self.remove
    }

    /// Returns whether `usage` is this entry's variable, or references its secret.
    pub fn applies_to(&self, usage: &Usage) -> bool {
        if let Some(selector) = self.secret() {
            return usage.reference.name() == Some(&selector.name);
        }
        usage.is_for(&self.variable, self.container.as_deref())
            && self.services.includes(&usage.revision)
    }

    /// Returns whether both entries are for the same variable and container, in any service.
    pub fn has_same_variable(&self, other: &Self) -> bool {
        self.variable == other.variable && self.container == other.container
    }

    /// Returns whether the entry has what it takes to add its variable to a service.
    pub fn can_add_variable(&self) -> bool {
        (self.value.is_some() && self.name.is_some()) || self.existing_secret.is_some()
    }

    /// Returns the name of the rotator that gives the variable its value, if one does.
    pub fn rotator(&self) -> Option<&str> {
        match &self.value {
            Some(ValueSource::Rotator { rotator, .. }) => Some(rotator),
            _ => None,
        }
    }

    /// Checks that the variable's name is valid and that the settings do not conflict.
    pub fn validate(&self) -> Result<(), EntryError> {
        if self.variable.is_empty() || self.variable.contains(['=', '\0']) {
            return Err(EntryError::InvalidVariableName { label: self.label() });
        }
        let only_sets_value = self.value.as_ref().is_some_and(|it| *it != ValueSource::PlainText)
            && self.name.is_none()
            && self.container.is_none();
        if self.secret().is_some() && !only_sets_value {
            return Err(EntryError::NotAValueForSecret { label: self.label() });
        }
        let actions = [self.writes_secret(), self.existing_secret.is_some(), self.remove];
        if actions.into_iter().filter(|is_requested| *is_requested).count() > 1 {
            return Err(EntryError::ConflictingActions { label: self.label() });
        }
        Ok(())
    }
}

fn selector_in(label: &str) -> Option<SecretSelector> {
    if SecretSelector::matches(label) { SecretSelector::parse(label).ok() } else { None }
}

/// An invalid [`SecretEntry`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EntryError {
    /// The variable's name is empty, or contains `=` or NUL.
    #[error("\"{label}\" is not a valid variable name")]
    InvalidVariableName { label: String },
    /// The entry is for a secret, but has a setting that applies only to a variable.
    #[error("\"{label}\" is a secret, and not a variable")]
    NotAValueForSecret { label: String },
    /// The entry asks for actions that exclude each other.
    #[error("the plan has conflicting settings for \"{label}\"")]
    ConflictingActions { label: String },
}

impl From<EntryError> for Problem {
    fn from(error: EntryError) -> Self {
        let cause = match error {
            EntryError::InvalidVariableName { .. } => "it is empty, or contains = or NUL",
            EntryError::NotAValueForSecret { .. } => {
                "its entry must give it a new value, and can give it no name or container"
            }
            EntryError::ConflictingActions { .. } => {
                "a variable can get a new secret, reference an existing one, or be removed, but \
                 only one of these"
            }
        };
        let problem = ErrorKind::Input.problem(error.to_string());
        problem.because(cause).next("Correct that entry.").with_source(error)
    }
}

/// Returns the form in which variable names are compared. Tools that export secrets may write
/// `DB_PASSWORD` as `db_password`, `db-password` or `db.password`.
pub fn normalize_variable_name(name: &str) -> String {
    name.to_uppercase().replace(['-', '.'], "_")
}

/// Returns whether one of two variable names may be a misspelling of the other.
pub fn is_likely_typo(one: &str, other: &str) -> bool {
    one.len().abs_diff(other.len()) <= MAX_TYPO_DISTANCE
        && strsim::damerau_levenshtein(
            &normalize_variable_name(one),
            &normalize_variable_name(other),
        ) <= MAX_TYPO_DISTANCE
}
