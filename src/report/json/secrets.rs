//! JSON for the list of secrets, and for the log of changes to secrets.

use jiff::Timestamp;
use serde::Serialize;

use super::readers::{CoverageJson, ReaderJson};
use crate::domain::{SecretName, Tier};
use crate::query::{CatalogSecret, SecretUse};
use crate::view::{CatalogView, ChangeEntry, ChangeLog};

/// The output of `changeover secrets`.
#[derive(Serialize)]
pub struct SecretsJson {
    secrets: Vec<SecretJson>,
    /// A sentence about each store that could not be listed.
    gaps: Vec<String>,
    /// What was searched for readers, and what could not be searched.
    coverage: Option<CoverageJson>,
}

#[derive(Serialize)]
struct SecretJson {
    name: String,
    /// `ssm` or `secretsmanager`.
    store: &'static str,
    #[serde(rename = "type")]
    secret_type: Option<String>,
    tier: Option<Tier>,
    kms_key: Option<String>,
    /// When the value last changed, or null if that is unknown. A rename does not reset it.
    value_changed_at: Option<Timestamp>,
    /// Whether the value is older than `max_age`.
    too_old: bool,
    readers: Vec<SecretUseJson>,
    /// Workloads whose environment or command contains the name, if nothing references it.
    hints: Vec<ReaderJson>,
    unused: bool,
}

#[derive(Serialize)]
struct SecretUseJson {
    #[serde(flatten)]
    reader: ReaderJson,
    variable: Option<String>,
    json_key: Option<String>,
}

impl SecretsJson {
    /// Converts `secrets`, which are a part of the catalog in `view`, to JSON.
    pub fn new(view: CatalogView, secrets: &[&CatalogSecret]) -> Self {
        let catalog = view.catalog;
        let use_json = |used: &SecretUse| SecretUseJson {
            reader: (&used.reader).into(),
            variable: used.variable.clone(),
            json_key: used.json_key.clone(),
        };
        let secret_json = |secret: &&CatalogSecret| {
            let metadata = secret.metadata.as_ref();
            SecretJson {
                name: secret.name.to_string(),
                store: secret.name.backend().as_str(),
                secret_type: metadata.map(|metadata| metadata.kind.clone()),
                tier: metadata.map(|metadata| metadata.tier),
                kms_key: metadata.and_then(|metadata| metadata.kms_key.clone()),
                value_changed_at: secret.value_changed_at,
                too_old: view.is_too_old(secret),
                readers: catalog.uses(&secret.name).into_iter().flatten().map(use_json).collect(),
                hints: secret.mentioned_by.iter().map(Into::into).collect(),
                unused: catalog.is_unused(secret),
            }
        };
        Self {
            secrets: secrets.iter().map(secret_json).collect(),
            gaps: catalog.gaps.clone(),
            coverage: catalog.coverage().map(Into::into),
        }
    }
}

/// The output of `changeover report --since`.
#[derive(Serialize)]
pub struct ChangeLogJson {
    since: Timestamp,
    changes: Vec<ChangeEntryJson>,
    /// The IDs of the journals that could not be read. Their changes are missing.
    unreadable: Vec<String>,
}

/// One change to a secret. The fields are the columns of the CSV.
#[derive(Serialize)]
struct ChangeEntryJson {
    changed_at: Timestamp,
    old_name: Option<String>,
    new_name: Option<String>,
    change: &'static str,
    deployed: bool,
    rolled_back: bool,
    old_secret: Option<&'static str>,
    old_secret_gone: Option<bool>,
    by: String,
    identity: Option<String>,
    note: Option<String>,
    workloads: Vec<String>,
    rotation: String,
    state: &'static str,
    account: String,
    region: String,
}

impl From<&ChangeLog<'_>> for ChangeLogJson {
    fn from(log: &ChangeLog) -> Self {
        Self {
            since: log.since,
            changes: log.entries.iter().map(Into::into).collect(),
            unreadable: log.unreadable.iter().map(ToString::to_string).collect(),
        }
    }
}

impl From<&ChangeEntry<'_>> for ChangeEntryJson {
    fn from(entry: &ChangeEntry) -> Self {
        let header = &entry.rotation.header;
        Self {
            changed_at: entry.at,
            old_name: entry.old.map(SecretName::to_string),
            new_name: entry.new.map(SecretName::to_string),
            change: entry.kind.as_str(),
            deployed: entry.is_deployed(),
            rolled_back: entry.is_undone,
            old_secret: entry.old_secret.map(|old| old.as_str()),
            old_secret_gone: entry.old_secret.map(|old| old.is_gone()),
            by: header.by.to_string(),
            identity: header.by.arn.clone(),
            note: Some(entry.notes()).filter(|notes| !notes.is_empty()),
            workloads: entry.workloads(),
            rotation: header.id.clone(),
            state: entry.state.as_str(),
            account: header.account.id.clone(),
            region: header.account.region.clone(),
        }
    }
}
