//! An in-memory cache of the secret references in task definition revisions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::domain::{Mentions, RevisionArn};

/// Revisions never change, so each is described once. Their bodies are not kept.
#[derive(Clone, Default)]
pub struct MentionCache(Arc<Mutex<BTreeMap<RevisionArn, Arc<Mentions>>>>);

impl MentionCache {
    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<RevisionArn, Arc<Mentions>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
