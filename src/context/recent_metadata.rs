//! Remembers the tags and labels of secrets for a minute, because each takes a call of its own.
//!
//! They are only copied, to a new secret or to the record from which a deleted one is restored. No
//! guard relies on them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::Context;
use crate::aws::{AwsError, Deadline};
use crate::domain::{SecretName, SecretVersion, Tags};

/// How long tags and labels are used after they were read.
pub const MAX_METADATA_AGE: Duration = Duration::from_secs(60);

/// The tags and labels that were read recently. Clones share them.
#[derive(Clone, Default)]
pub struct RecentMetadata(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    tags: BTreeMap<SecretName, (Deadline, Tags)>,
    labels: BTreeMap<SecretName, (Deadline, SecretVersion, Vec<String>)>,
}

impl RecentMetadata {
    /// Forgets everything, because something may have changed it.
    pub fn clear(&self) {
        *self.lock() = Entries::default();
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Context {
    /// Reads all the tags of a secret, or returns `None` if it does not exist.
    pub async fn read_tags(&self, name: &SecretName) -> Result<Option<Tags>, AwsError> {
        let expires = self.clock.stopwatch().deadline(MAX_METADATA_AGE);
        let tags = self.aws.secrets.all_tags(name).await?;
        let recent = &mut self.recent_metadata.lock().tags;
        match &tags {
            Some(tags) => recent.insert(name.clone(), (expires, tags.clone())),
            None => recent.remove(name),
        };
        Ok(tags)
    }

    /// Returns the tags of a secret as they were within the last minute.
    pub async fn recent_tags(&self, name: &SecretName) -> Result<Option<Tags>, AwsError> {
        let earlier = self.recent_metadata.lock().tags.get(name).cloned();
        match earlier {
            Some((expires, tags)) if !expires.has_passed() => Ok(Some(tags)),
            Some(_) | None => self.read_tags(name).await,
        }
    }

    /// Returns the labels of one version of a secret as they were within the last minute.
    pub async fn recent_labels(
        &self,
        name: &SecretName,
        version: SecretVersion,
    ) -> Result<Vec<String>, AwsError> {
        let earlier = self.recent_metadata.lock().labels.get(name).cloned();
        if let Some((expires, of_version, labels)) = earlier
            && !expires.has_passed()
            && of_version.is_same_write(version)
        {
            return Ok(labels);
        }
        let expires = self.clock.stopwatch().deadline(MAX_METADATA_AGE);
        let labels = self.aws.secrets.labels(name, version.id).await?;
        self.recent_metadata.lock().labels.insert(name.clone(), (expires, version, labels.clone()));
        Ok(labels)
    }
}
