//! A secret, or one key of a JSON secret, that gets a new value in everything that uses it.

use std::fmt;

use super::{NameError, SecretBackend, SecretName};

/// A secret, written as `NAME`, or one key of a JSON secret, written as `secretsmanager:NAME:KEY`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretSelector {
    pub name: SecretName,
    pub json_key: Option<String>,
}

impl SecretSelector {
    /// Returns whether `label` is written as a secret's name, and not as a variable's.
    pub fn matches(label: &str) -> bool {
        label.starts_with('/') || SecretBackend::from_name(label) == SecretBackend::SecretsManager
    }

    /// Parses `NAME` or `secretsmanager:NAME:KEY`.
    pub fn parse(text: &str) -> Result<Self, NameError> {
        let text = text.trim();
        if SecretBackend::from_name(text) == SecretBackend::SecretsManager
            && let Some((name, key)) = text[SecretBackend::PREFIX.len()..].split_once(':')
            && !key.is_empty()
        {
            let name = SecretName::in_secrets_manager(name)?;
            return Ok(Self { name, json_key: Some(key.into()) });
        }
        Ok(SecretName::parse(text)?.into())
    }
}

impl From<SecretName> for SecretSelector {
    fn from(name: SecretName) -> Self {
        Self { name, json_key: None }
    }
}

impl fmt::Display for SecretSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.json_key {
            Some(key) => write!(f, "{}:{key}", self.name),
            None => f.write_str(&self.name.path()),
        }
    }
}
