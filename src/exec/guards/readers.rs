//! Guards on who references a secret or runs a revision.

use super::{Blocked, Blocker, GapPolicy};
use crate::domain::text::{all_of, list};
use crate::domain::{
    Coverage, ErrorKind, Inventory, Problem, Reader, ReaderKind, ReaderSearch, Remedy, RevisionArn,
    SecretChange, SecretName,
};
use crate::exec::{Question, ReadContext, StepError, StepResult};
use crate::readers::with_shares;

pub async fn there_are_none(
    cx: &ReadContext,
    census: &Inventory,
    names: &[SecretName],
    gaps: GapPolicy,
) -> StepResult {
    if names.is_empty() {
        return Ok(());
    }
    let evidence = find_readers(cx, census, names).await?;
    if gaps == GapPolicy::Block {
        cx.evidence.note_readers(&evidence);
    }
    block_what_is_read(cx, &evidence).await?;
    match gaps {
        GapPolicy::Block => accept_gaps(cx, &evidence.coverage, "nothing is deleted or revoked"),
        GapPolicy::Ignore => Ok(()),
    }
}

/// Blocks each secret that has a reader in `evidence`.
pub async fn block_what_is_read(cx: &ReadContext, evidence: &ReaderSearch) -> StepResult {
    let names: Vec<_> = evidence.read().map(|it| it.name.clone()).collect();
    let present = cx.context.aws.secrets.read(&names).await?;
    let mut blocked = Blocked::default();
    for found in evidence.read() {
        let why = if present.contains_key(&found.name) { Blocker::Read } else { Blocker::Missing };
        blocked.add(&found.name, why(found.readers.iter().cloned().collect()));
    }
    blocked.into_result()
}

/// The readers of `names` in `census`, and the accounts with which they are shared.
pub async fn find_readers(
    cx: &ReadContext,
    census: &Inventory,
    names: &[SecretName],
) -> Result<ReaderSearch, Problem> {
    let mut evidence = with_shares(census.evidence(names), cx.context.shares(names).await)?;
    // We gave a new secret the old one's policy ourselves, and that must not block its removal.
    for SecretChange { old, new, .. } in &cx.rotation.header.scope.changes {
        let found =
            evidence.parameters.iter_mut().find(|it| it.name == *new && !it.readers.is_empty());
        let old = old.as_ref().filter(|old| *old != new && !old.is_in_ssm());
        if let (Some(found), Some(old)) = (found, old) {
            let copied = cx.context.aws.secrets.shares(old, cx.context.account()).await?;
            found.readers.retain(
                |it| !matches!(&it.launcher, ReaderKind::Share(with) if copied.contains(with)),
            );
        }
    }
    Ok(evidence.remembering(cx.rotation.evidence()))
}

/// Deregistering cannot be undone, so a revision that anything is pinned to stays.
pub fn revision_is_unused(
    cx: &ReadContext,
    census: &Inventory,
    revision: &RevisionArn,
) -> StepResult {
    let is_pinned = |reader: &Reader| match reader.launcher {
        ReaderKind::Service(_) | ReaderKind::Trigger { .. } => !reader.floating,
        // A running task outlives its revision, and the others do not name one that they would start.
        ReaderKind::Task { .. }
        | ReaderKind::Family(_)
        | ReaderKind::Undeployed(_)
        | ReaderKind::ServiceConnect(_)
        | ReaderKind::Express(_)
        | ReaderKind::Daemon { .. }
        | ReaderKind::Share(_) => false,
    };
    let readers = census.launchers.iter().map(|(reader, _)| reader);
    let users: Vec<_> =
        readers.filter(|it| it.revision.as_ref() == Some(revision) && is_pinned(it)).collect();
    if users.is_empty() {
        return accept_gaps(cx, &census.coverage, "no revision is deregistered");
    }
    Err(ErrorKind::Refused
        .problem(format!("{revision} is not deregistered, because it is in use"))
        .because(format!("still named by {}", list(users)))
        .next("Resume once that has changed, or abandon the rotation to keep it.")
        .into())
}

/// Whether a write may go ahead on a search with this coverage. `otherwise` says what follows if not.
pub fn accept_gaps(cx: &ReadContext, coverage: &Coverage, otherwise: &str) -> StepResult {
    let places = coverage.gaps.iter().map(|gap| gap.place).collect();
    let is_strict = cx.rotation.cleanup().strict;
    let is_accepted = cx.rotation.consent().unchecked.is_superset(&places);
    if coverage.unchecked().is_empty() || (is_accepted && !is_strict) {
        return Ok(());
    }
    let problem = ErrorKind::Refused
        .problem(format!("{otherwise}, because the search for readers was not complete"))
        .because(format!("not checked: {}", all_of(coverage.unchecked())));
    if is_strict {
        return Err(problem
            .next("Grant what is missing, then resume.")
            .offering(Remedy::TurnStrictOff)
            .into());
    }
    let problem = problem.next("Go ahead only if none of those runs a task that needs it.");
    Err(StepError::asking(Question::AcceptSearchGaps(places), problem))
}
