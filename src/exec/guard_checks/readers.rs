//! Checks the guards on who references a secret or runs a revision.

use std::collections::BTreeSet;

use super::error::GuardError;
use super::ignored_readers::{report_ineffective_names, without_ignored};
use super::search::{reads_since, search_reads};
use crate::domain::text::{list, list_all};
use crate::domain::{
    Coverage, Inventory, Problem, Reader, ReaderKind, ReaderSearch, RevisionArn, SecretChange,
    SecretName, SecretReaders,
};
use crate::exec::blocked::{Blocked, Blocker};
use crate::exec::guards::GapPolicy;
use crate::exec::{Question, ReadContext, StepError, StepResult};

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
    match gaps {
        GapPolicy::Block => {
            let search = without_ignored(cx, inventory, find_readers(cx, inventory, names).await?);
            report_ineffective_names(cx, inventory, &search);
            require_unused(cx, &search, "nothing is deleted or revoked").await
        }
        GapPolicy::Ignore => {
            let inventory = cx.context.with_shares(inventory.clone(), names).await?;
            let search = without_ignored(cx, &inventory, inventory.find_readers(names));
            find_secrets_in_use(cx, &search).await?.into_result()
        }
    }
}

/// Journals `search`, and checks that it allows its secrets to be deleted or revoked.
/// `consequence` starts an error message, and says what does not happen otherwise.
pub async fn require_unused(
    cx: &ReadContext,
    search: &ReaderSearch,
    consequence: &'static str,
) -> StepResult {
    cx.check_cache.note_readers(search);
    let mut blocked = find_secrets_in_use(cx, search).await?;
    if cx.rotation.cleanup().strict {
        for SecretReaders { name, hints, .. } in &search.secrets {
            if !hints.is_empty() {
                blocked.add(name, Blocker::PossiblyInUse(hints.iter().cloned().collect()));
            }
        }
    }
    blocked.into_result()?;
    check_search_gaps(cx, &search.coverage, consequence)?;

    let mut possible = search.possible_readers();
    possible.retain(|reader| !cx.rotation.consent().allows_possible_reader(reader));
    if possible.is_empty() {
        return Ok(());
    }
    let names: BTreeSet<_> = possible.iter().map(|it| it.kind.qualified_name()).collect();
    let error = GuardError::PossibleReaders { consequence, readers: list_all(possible) };
    Err(StepError::needs_consent(Question::AcceptPossibleReaders(names), error))
}

/// Returns the secrets that have a reader in `search`.
async fn find_secrets_in_use(cx: &ReadContext, search: &ReaderSearch) -> StepResult<Blocked> {
    let names: Vec<_> = search.secrets_in_use().map(|found| found.name.clone()).collect();
    let present = cx.context.aws.secrets.read(&names).await?;
    let mut blocked = Blocked::default();
    for found in search.secrets_in_use() {
        let blocker =
            if present.contains_key(&found.name) { Blocker::InUse } else { Blocker::Missing };
        blocked.add(&found.name, blocker(found.readers.iter().cloned().collect()));
    }
    Ok(blocked)
}

/// Returns the readers of `names`: those in `inventory`, the accounts that they are shared with,
/// and the principals that have read them.
pub async fn find_readers(
    cx: &ReadContext,
    inventory: &Inventory,
    names: &[SecretName],
) -> Result<ReaderSearch, Problem> {
    let inventory = inventory.clone().merge(search_reads(cx, names).await?);
    let mut search = cx.context.complete_for(inventory, names).await?.find_readers(names);
    // Step 1 copied the old secret's resource policy to the new one. The sharing that comes from
    // that copy must not block the deletion of the new secret in a rollback.
    for SecretChange { old, new, .. } in &cx.rotation.header.scope.changes {
        let found =
            search.secrets.iter_mut().find(|found| found.name == *new && !found.readers.is_empty());
        let old = old.as_ref().filter(|old| *old != new && !old.is_in_ssm());
        if let (Some(found), Some(old)) = (found, old) {
            let copied = cx.context.aws.secrets.shared_with(old, cx.context.account()).await?;
            let is_copied =
                |kind: &_| matches!(kind, ReaderKind::Share(account) if copied.contains(account));
            found.readers.retain(|reader| !is_copied(&reader.kind));
        }
    }
    Ok(search.with_earlier_readers(cx.rotation.last_reader_search(), reads_since(cx, names)))
}

/// Checks `RevisionUnused`. Deregistering cannot be undone, so a revision that anything is pinned
/// to is kept.
pub fn check_revision_unused(
    cx: &ReadContext,
    inventory: &Inventory,
    revision: &RevisionArn,
) -> StepResult {
    let is_pinned = |reader: &Reader| match reader.kind {
        ReaderKind::Service(_) | ReaderKind::Trigger { .. } | ReaderKind::Resource { .. } => {
            !reader.uses_latest_revision
        }
        // A running task outlives its revision, and the others are not pinned to a revision.
        ReaderKind::Task { .. }
        | ReaderKind::Family(_)
        | ReaderKind::Undeployed(_)
        | ReaderKind::ServiceConnect(_)
        | ReaderKind::Express(_)
        | ReaderKind::Daemon { .. }
        | ReaderKind::Share(_)
        | ReaderKind::Principal(_) => false,
    };
    let readers = inventory.workloads.iter().map(|(reader, _)| reader);
    let users: Vec<_> = readers
        .filter(|reader| reader.revision.as_ref() == Some(revision) && is_pinned(reader))
        .collect();
    if users.is_empty() {
        // The field, unlike `coverage()`, leaves out secret references that could not be parsed.
        // They have no bearing on which revision a workload runs.
        let mut coverage = inventory.coverage.clone();
        coverage.gaps.retain(|gap| gap.area.has_task_definitions());
        return check_search_gaps(cx, &coverage, "no revision is deregistered");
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
