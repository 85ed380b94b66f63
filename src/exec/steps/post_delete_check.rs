//! The check just after a deletion. AWS has no conditional delete, so a reader can appear between the
//! last search and the deletion. What it references is brought back.
//!
//! A deletion gets its outcome only here, so one that is cut off is looked at after a resume too.

use std::collections::BTreeSet;

use super::secrets::{COOLING, NAME_COOLDOWN, put, stamped_for, with_tags};
use super::trash::find_in_trash;
use super::undelete::undelete;
use super::values::value_for;
use crate::aws::{DeletionMode, SecretFilter};
use crate::context::eventually;
use crate::domain::text::list;
use crate::domain::{ErrorKind, Problem, SecretChange, SecretName, SecretValue};
use crate::exec::guards::{Blocked, Blocker, Reuse, Write, accept_gaps, search};
use crate::exec::{StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{Effect, Outcome, Step};

const UNCONFIRMED: &str = "the deletion is made but not confirmed";

/// `gone` were deleted by `step`, or for step 1 by its undo.
pub async fn check_after_deleting(
    cx: &mut StepContext,
    step: Step,
    gone: &[SecretName],
    blocked: &mut Blocked,
) -> StepResult {
    if gone.is_empty() {
        return Ok(());
    }
    cx.let_reads_catch_up_for(step, "Deleted; about to look for readers once more").await;
    cx.evidence.forget_search();
    let (census, _) = search(cx, Reuse::IfRecent).await.map_err(|problem| {
        let summary = format!("{UNCONFIRMED}, because the search for readers failed");
        if problem.kind == ErrorKind::Refused {
            pause(Problem { summary, ..problem })
        } else {
            problem
        }
    })?;
    let evidence = census.evidence(gone);
    let (read, unread): (Vec<_>, Vec<_>) =
        evidence.parameters.into_iter().partition(|it| !it.readers.is_empty());

    for late in &read {
        let (readers, name) = (list(&late.readers), &late.name);
        cx.notice(format!("{readers} began to name {name} as it was deleted."));
    }
    let wanted = Vec::from_iter(read.iter().map(|it| it.name.clone()));
    let back = match step {
        Step::Delete => restore_old(cx, wanted).await?,
        _ => restore_new(cx, &wanted).await?,
    };
    // One that cannot come back gets no outcome, so every resume finds it while it has a reader.
    for late in read {
        let why = if back.contains(&late.name) { Blocker::Restored } else { Blocker::Lost };
        blocked.add(&late.name, why(Vec::from_iter(late.readers)));
    }

    accept_gaps(cx, &evidence.coverage, UNCONFIRMED).map_err(|halt| match halt {
        StepError::Problem(problem) => pause(problem).into(),
        asks => asks,
    })?;
    confirm_gone(cx, step, &Vec::from_iter(unread.into_iter().map(|it| it.name))).await
}

async fn confirm_gone(cx: &mut StepContext, step: Step, names: &[SecretName]) -> StepResult {
    if step == Step::Create {
        free_names(cx, names).await?;
    }
    for slot in names.iter().map(|name| step.secret(name)) {
        match step {
            Step::Delete => cx.finish(&slot, Outcome::Removed).await?,
            _ => cx.undone(&slot, Outcome::Removed).await?,
        }
    }
    Ok(())
}

/// A secret keeps its name for as long as it can be recovered, and the next try wants that name.
async fn free_names(cx: &mut StepContext, names: &[SecretName]) -> StepResult {
    let secrets = cx.context.aws.secrets.clone();
    let mut ours = secrets.list(SecretFilter::Deleted(names)).await?;
    ours.retain(|name, it| {
        let is_journaled = cx
            .rotation
            .written(name)
            .is_some_and(|ours| ours.suffix.is_some() && ours.suffix == it.edition.suffix);
        is_journaled || cx.stamp(&Step::Create.secret(name)).is_on(&it.metadata.tags)
    });
    let ours = Vec::from_iter(ours.into_keys());
    for name in ours.chunks(1) {
        let intent = WriteIntent::Undo(Step::Create.secret(&name[0]));
        cx.write(Write::FreeName, [intent], async |aws| {
            aws.secrets.delete(name, DeletionMode::Final).await
        })
        .await?;
    }
    if !ours.is_empty() {
        cx.let_reads_catch_up(Step::Create).await;
        let is_free = || async {
            Ok(secrets.list(SecretFilter::Deleted(&ours)).await?.is_empty().then_some(()))
        };
        eventually(is_free).await?;
    }
    Ok(())
}

/// Restores old secrets, and returns those that it restored. No copy of the others was kept.
async fn restore_old(
    cx: &mut StepContext,
    mut names: Vec<SecretName>,
) -> StepResult<BTreeSet<SecretName>> {
    names.retain(|name| {
        let effect = cx.rotation.live(&Step::Delete.secret(name));
        let tombstone = effect.and_then(Effect::tombstone);
        tombstone.is_some_and(|it| it.survivor.is_some() || it.recoverable.is_some())
    });
    undelete(cx, &names).await?;
    Ok(names.into_iter().collect())
}

async fn restore_new(
    cx: &mut StepContext,
    names: &[SecretName],
) -> StepResult<BTreeSet<SecretName>> {
    let header = cx.rotation.header.clone();
    let (parameters, recoverable): (Vec<_>, Vec<_>) = (header.scope.changes.iter())
        .filter(|it| names.contains(&it.new))
        .partition(|it| it.new.is_in_ssm());
    // A read after a write has to wait, so all values are found first.
    let mut values = Vec::new();
    for change in parameters {
        values.extend(surviving_new_value(cx, change).await?.map(|value| (change, value)));
    }
    let mut back = BTreeSet::new();
    for SecretChange { new, .. } in recoverable {
        let slot = Step::Create.secret(new);
        cx.write(Write::RecoverSecret, [WriteIntent::Undo(slot.clone())], async |aws| {
            aws.secrets.recover(new).await
        })
        .await?;
        cx.withdraw(&slot).await?;
        back.insert(new.clone());
    }
    for (change, value) in values {
        create_again(cx, change, &value).await?;
        back.insert(change.new.clone());
    }
    Ok(back)
}

async fn surviving_new_value(
    cx: &mut StepContext,
    change: &SecretChange,
) -> StepResult<Option<SecretValue>> {
    Ok(match find_in_trash(cx, Step::Create, &change.new).await? {
        Some((_, kept)) => Some(kept.value),
        None if change.inputs().is_empty() => {
            cx.notice(format!("{} is copied from {} again.", change.new, list(&change.old)));
            Some(value_for(cx, change).await?.0)
        }
        None => None,
    })
}

async fn create_again(
    cx: &mut StepContext,
    change: &SecretChange,
    value: &SecretValue,
) -> StepResult {
    let slot = Step::Create.secret(&change.new);
    let deleted_at = cx.rotation.live(&slot).map(|effect| effect.changed_at);
    cx.wait_out(deleted_at, NAME_COOLDOWN, COOLING).await;
    let described = cx.context.aws.secrets.describe(change.old.as_slice()).await?;
    let was = match described.keys().next() {
        Some(old) => Some(with_tags(cx, old, &described).await?),
        None => None,
    };
    let like = stamped_for(cx, &slot, change.becoming(was.as_ref()), value);
    put(cx, WriteIntent::Undo(slot.clone()), &change.new, value, &like, "").await?;
    cx.withdraw(&slot).await
}

/// A refusal would leave step 5 waiting, as if it had deleted nothing.
fn pause(problem: Problem) -> Problem {
    match problem.kind {
        ErrorKind::Refused => Problem { kind: ErrorKind::Unavailable, ..problem },
        _ => problem,
    }
}
