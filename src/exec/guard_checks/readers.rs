//! Checks the guards on who references a secret or runs a revision.

use super::error::GuardError;
use crate::domain::text::{list, list_all};
use crate::domain::{
    Coverage, Inventory, Problem, Reader, ReaderKind, ReaderSearch, RevisionArn, SecretChange,
    SecretName,
};
use crate::exec::blocked::{Blocked, Blocker};
use crate::exec::guards::GapPolicy;
use crate::exec::{Question, ReadContext, StepError, StepResult};
use crate::readers::with_shares;

/// Checks `NoReaders`: blocks each of `names` that something in `inventory` references.
pub async fn check_no_readers(
    cx: &ReadContext,
    inventory: &Inventory,
    names: &[SecretName],
    gaps: GapPolicy,
) -> StepResult {
    if names.is_empty() {
        return Ok(());
    }
    let search = find_readers(cx, inventory, names).await?;
    if gaps == GapPolicy::Block {
        cx.check_cache.note_readers(&search);
    }
    block_secrets_in_use(cx, &search).await?;
    match gaps {
        GapPolicy::Block => {
            check_search_gaps(cx, &search.coverage, "nothing is deleted or revoked")
        }
        GapPolicy::Ignore => Ok(()),
    }
}

/// Blocks each secret that has a reader in `search`.
pub async fn block_secrets_in_use(cx: &ReadContext, search: &ReaderSearch) -> StepResult {
    let names: Vec<_> = search.secrets_in_use().map(|found| found.name.clone()).collect();
    let present = cx.context.aws.secrets.read(&names).await?;
    let mut blocked = Blocked::default();
    for found in search.secrets_in_use() {
        let blocker =
            if present.contains_key(&found.name) { Blocker::InUse } else { Blocker::Missing };
        blocked.add(&found.name, blocker(found.readers.iter().cloned().collect()));
    }
    blocked.into_result()
}

/// Returns the readers of `names` in `inventory`, and the accounts that they are shared with.
pub async fn find_readers(
    cx: &ReadContext,
    inventory: &Inventory,
    names: &[SecretName],
) -> Result<ReaderSearch, Problem> {
    let mut search =
        with_shares(inventory.find_readers(names), cx.context.find_shares(names).await)?;
    // Step 1 copied the old secret's resource policy to the new one. The sharing that comes from
    // that copy must not block the deletion of the new secret in a rollback.
    for SecretChange { old, new, .. } in &cx.rotation.header.scope.changes {
        let found =
            search.secrets.iter_mut().find(|found| found.name == *new && !found.readers.is_empty());
        let old = old.as_ref().filter(|old| *old != new && !old.is_in_ssm());
        if let (Some(found), Some(old)) = (found, old) {
            let copied = cx.context.aws.secrets.shared_with(old, cx.context.account()).await?;
            found.readers.retain(|reader| {
!matches!(&reader.kind, ReaderKind::Share(account) if copied.contains(account))
});
        }
    }
    Ok(search.with_earlier_readers(cx.rotation.last_reader_search()))
}

/// Checks `RevisionUnused`. Deregistering cannot be undone, so a revision that anything is pinned
/// to is kept.
pub fn check_revision_unused(
    cx: &ReadContext,
    inventory: &Inventory,
    revision: &RevisionArn,
) -> StepResult {
    let is_pinned = |reader: &Reader| match reader.kind {
        ReaderKind::Service(_) | ReaderKind::Trigger { .. } => !reader.uses_latest_revision,
        // A running task outlives its revision, and the others are not pinned to a revision.
        ReaderKind::Task { .. }
        | ReaderKind::Family(_)
        | ReaderKind::Undeployed(_)
        | ReaderKind::ServiceConnect(_)
        | ReaderKind::Express(_)
        | ReaderKind::Daemon { .. }
        | ReaderKind::Share(_) => false,
    };
    let readers = inventory.workloads.iter().map(|(reader, _)| reader);
    let users: Vec<_> = readers
        .filter(|reader| reader.revision.as_ref() == Some(revision) && is_pinned(reader))
        .collect();
    if users.is_empty() {
        // The field, unlike `coverage()`, leaves out secret references that could not be parsed.
        // They have no bearing on which revision a workload runs.
        return check_search_gaps(cx, &inventory.coverage, "no revision is deregistered");
    }
    Err(GuardError::RevisionInUse { revision: revision.clone(), users: list(users) }.into())
}

/// Checks that a write may rely on a search with this coverage. `consequence` starts the error
/// message, and says what does not happen otherwise.
pub fn check_search_gaps(
    cx: &ReadContext,
    coverage: &Coverage,
    consequence: &'static str,
) -> StepResult {
    let gaps = coverage.gaps.iter().map(|gap| gap.area).collect();
    let is_strict = cx.rotation.cleanup().strict;
    let is_accepted = cx.rotation.consent().allow_unsearched.is_superset(&gaps);
    if coverage.unsearched().is_empty() || (is_accepted && !is_strict) {
        return Ok(());
    }
    let places = list_all(coverage.unsearched());
    if is_strict {
        return Err(GuardError::SearchIncompleteInStrictMode { consequence, places }.into());
    }
    let error = GuardError::SearchIncomplete { consequence, places };
    Err(StepError::needs_consent(Question::AcceptSearchGaps(gaps), error))
}
