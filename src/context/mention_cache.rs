//! An in-memory cache of the secret references in task definition revisions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::domain::{Mentions, RevisionArn};

/// The secret references of each revision, by its full ARN. Clones share one cache.
///
/// A revision never changes, so it needs to be described only once. Its body is not kept.
#[derive(Clone, Default)]
pub struct MentionCache(Arc<Mutex<BTreeMap<RevisionArn, Arc<Mentions>>>>);

impl MentionCache {
    /// Locks the cache for reading or inserting.
    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<RevisionArn, Arc<Mentions>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
