//! Selects the parts of a rotation's scope that an action applies to.

use super::Rotation;
use crate::domain::{RevisionArn, SecretChange, SecretName};

impl Rotation {
    /// Returns the secret changes that match, or `None` if none does.
    pub(super) fn changes_where(
        &self,
        matches: impl Fn(&SecretChange) -> bool,
    ) -> Option<Vec<SecretChange>> {
        collect_non_empty(self.header.scope.changes.iter().filter(|change| matches(change)))
    }

    /// Returns the old secrets of step 5 that match, or `None` if none does.
    pub(super) fn old_secrets_where(
        &self,
        matches: impl Fn(&SecretName) -> bool,
    ) -> Option<Vec<SecretName>> {
        collect_non_empty(self.header.scope.to_clean_up.iter().filter(|name| matches(name)))
    }

    /// Returns the first matching revision among those that step 2 copies.
    pub(super) fn find_source_revision(
        &self,
        matches: impl Fn(&RevisionArn) -> bool,
    ) -> Option<RevisionArn> {
        self.header.scope.source_revisions().into_iter().find(|source| matches(source)).cloned()
    }
}

/// Returns clones of `items`, or `None` if there are no items.
pub(super) fn collect_non_empty<'a, T: Clone + 'a>(
    items: impl Iterator<Item = &'a T>,
) -> Option<Vec<T>> {
    let items: Vec<_> = items.cloned().collect();
    if items.is_empty() { None } else { Some(items) }
}
