//! The permissions of a task execution role.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Limits which secrets a task execution role may read. An omitted field allows everything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RolePermissions {
    /// The name prefixes that the role may read. For Secrets Manager, they start with
    /// `secretsmanager:`.
    pub paths: Option<Vec<String>>,
    /// The KMS keys that the role may decrypt with.
    #[serde(rename = "keys")]
    pub kms_keys: Option<Vec<String>>,
    /// The name prefixes of the parameters that the role may decrypt. This models a KMS condition
    /// on the encryption context, which is the parameter's ARN.
    pub decrypt_paths: Option<Vec<String>>,
    /// The tags that a parameter must have for the role to read it.
    #[serde(rename = "tags")]
    pub required_tags: BTreeMap<String, String>,
}

impl RolePermissions {
    /// Returns whether `paths` allows reading the secret with this name.
    pub fn allows_reading(&self, name: &str) -> bool {
        prefixes_allow(self.paths.as_deref(), name)
    }

    /// Returns whether `decrypt_paths` allows decrypting the parameter with this name.
    pub fn allows_decrypting(&self, name: &str) -> bool {
        prefixes_allow(self.decrypt_paths.as_deref(), name)
    }

    /// Returns whether the role may use a KMS key, which `is_key` recognizes among `kms_keys`.
    pub fn allows_kms_key(&self, is_key: impl Fn(&str) -> bool) -> bool {
        self.kms_keys.as_ref().is_none_or(|keys| keys.iter().any(|key| is_key(key)))
    }
}

fn prefixes_allow(prefixes: Option<&[String]>, name: &str) -> bool {
    prefixes.is_none_or(|prefixes| prefixes.iter().any(|prefix| name.starts_with(prefix)))
}
