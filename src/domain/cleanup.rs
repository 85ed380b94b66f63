//! The settings for step 5, which deletes or retains the old secrets.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::duration::DurationError;
use super::{NameError, SecretName, parse_duration};

/// The start of the description of every secret in the trash.
pub const TRASH_DESCRIPTION_PREFIX: &str = "Trash of ";

/// How far back CloudTrail is searched for reads, unless a setting says otherwise.
pub const DEFAULT_READ_WINDOW: SignedDuration = SignedDuration::from_hours(7 * 24);
/// How long CloudTrail keeps its event history.
const MAX_READ_WINDOW: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Text that is not a period for which CloudTrail can be searched.
#[derive(Debug, thiserror::Error)]
pub enum ReadWindowError {
    /// It is not a length of time.
    #[error(transparent)]
    Invalid(#[from] DurationError),
    /// It reaches back further than CloudTrail's history.
    #[error("CloudTrail keeps events for 90 days, so use 90d or less")]
    TooLong,
}

/// Parses the length of time for which CloudTrail is searched for reads.
pub fn parse_read_window(text: &str) -> Result<SignedDuration, ReadWindowError> {
    let window = parse_duration(text)?;
    if window > MAX_READ_WINDOW { Err(ReadWindowError::TooLong) } else { Ok(window) }
}

/// What happens to the old secrets, and how thoroughly their readers are searched for first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cleanup {
    /// The path under which the last copy of a deleted value is kept. With `None`, no copy is kept
    /// to restore it from.
    pub trash: Option<String>,
    /// The age after which a copy in the trash is reported. It is never deleted automatically.
    #[serde(rename = "keep")]
    pub keep_trash_for: SignedDuration,
    /// Whether to keep all of the old secrets.
    pub retain_all: bool,
    /// The old secrets to keep.
    pub retain: BTreeSet<SecretName>,
    /// Whether a possible reader blocks a deletion, and an area that could not be searched for
    /// readers blocks them all.
    pub strict: bool,
    /// The regions to search for readers, in addition to the rotation's own region.
    pub regions: BTreeSet<String>,
    /// For how long after a workload has read a secret its deletion is blocked. With zero,
    /// CloudTrail is not searched.
    pub read_window: SignedDuration,
    /// The names of the readers of the old secrets that the operator has overruled.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ignored_readers: BTreeSet<String>,
    /// The same for the new secrets. A reader that has left an old secret may need the new one.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ignored_in_rollback: BTreeSet<String>,
}

impl Cleanup {
    /// Validates a trash path, and returns it with a leading slash and no trailing slash.
    pub fn parse_trash_prefix(prefix: &str) -> Result<String, NameError> {
        let prefix = SecretName::parse(prefix.trim_end_matches('/'))?;
        // Each backend has its own trash, under the same path.
        let prefix = format!("/{}", prefix.without_prefix().trim_start_matches('/'));
        // A name in the trash has two more levels. Check now that they fit, not in step 5.
        SecretName::parse(&format!("{prefix}/id/1"))?;
        Ok(prefix)
    }

    /// Returns these settings with nothing retained, because a sweep exists only to delete.
    pub fn for_sweep(&self) -> Self {
        Self { retain_all: false, retain: BTreeSet::new(), ..self.clone() }
    }

    /// Returns whether the old secret `name` is kept.
    pub fn retains(&self, name: &SecretName) -> bool {
        self.retain_all || self.retain.contains(name)
    }

    /// Switches `name`, which is one of `old_secrets`, between being retained and being deleted.
    pub fn toggle_retain(&mut self, name: &SecretName, old_secrets: &[SecretName]) {
        if self.retain_all {
            self.retain_all = false;
            self.retain.extend(old_secrets.iter().cloned());
        }
        if !self.retain.remove(name) {
            self.retain.insert(name.clone());
        }
    }
}

impl Default for Cleanup {
    fn default() -> Self {
        Self {
            trash: Some("/changeover/trash".into()),
            keep_trash_for: SignedDuration::from_hours(7 * 24),
            retain_all: false,
            retain: BTreeSet::new(),
            strict: false,
            regions: BTreeSet::new(),
            read_window: DEFAULT_READ_WINDOW,
            ignored_readers: BTreeSet::new(),
            ignored_in_rollback: BTreeSet::new(),
        }
    }
}
