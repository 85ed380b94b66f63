//! The check just after a deletion. AWS has no conditional delete, so a reader can appear between
//! the last search and the deletion. Any secret that such a reader references is restored.
//!
//! A deletion's outcome is journaled only here, so an interrupted one is checked on resume too.

use std::collections::BTreeSet;

use super::secrets::{NAME_REUSE_DELAY, WAITING_FOR_NAME, create_secret, metadata_for, with_tags};
use super::trash_lookup::find_in_trash;
use super::undelete::undelete;
use super::values::value_for;
use crate::aws::{DeletionMode, SecretFilter};
use crate::context::retry_until_found;
use crate::domain::text::list;
use crate::domain::{ErrorKind, Problem, SecretChange, SecretName, SecretValue};
use crate::exec::blocked::{Blocked, Blocker};
use crate::exec::check_cache::Reuse;
use crate::exec::guard_checks::{check_search_gaps, search_workloads, without_ignored};
use crate::exec::guards::Write;
use crate::exec::{StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{Outcome, Step};

/// The start of the message for a deletion whose follow-up search failed or was incomplete.
const UNCONFIRMED: &str = "the secrets were deleted, but could not be confirmed as unused";

/// Searches for readers of the secrets that were just deleted, restores those that have one, and
/// journals the others as deleted. `step` is step 5, or step 1 if its undo deleted them.
pub async fn check_after_deleting(
    cx: &mut StepContext,
    step: Step,
    deleted: &[SecretName],
    blocked: &mut Blocked,
) -> StepResult {
    if deleted.is_empty() {
        return Ok(());
    }
    let activity = if step == Step::Create {
        "The new secrets are deleted. Waiting to search for readers once more"
    } else {
        "The deletion is done. Waiting to search for readers once more"
    };
    cx.wait_for_step_writes_showing(step, activity).await;
    cx.check_cache.invalidate_search();
    let (inventory, _) = search_workloads(cx, Reuse::IfRecent).await.map_err(|problem| {
        let summary = format!("{UNCONFIRMED}, because the search for readers failed");
        if problem.kind == ErrorKind::Refused {
            refusal_to_pause(Problem { summary, ..problem })
        } else {
            problem
        }
    })?;
    let search = without_ignored(cx, &inventory, inventory.find_readers(deleted));
    let (in_use, unused): (Vec<_>, Vec<_>) =
        search.secrets.into_iter().partition(|found| !found.readers.is_empty());

    for found in &in_use {
        let readers = list(&found.readers);
        cx.notice(format!("{readers} started to use {} just as it was deleted.", found.name));
    }
    let wanted: Vec<_> = in_use.iter().map(|found| found.name.clone()).collect();
    let restored = if step == Step::Delete {
        restore_old(cx, wanted).await?
    } else {
        restore_new(cx, &wanted).await?
    };
    // A secret that cannot be restored gets no outcome, so that every resume reports it for as
    // long as it has a reader.
    for found in in_use {
        let readers = found.readers.into_iter().collect();
        let blocker = if restored.contains(&found.name) {
            Blocker::Restored(readers)
        } else {
            Blocker::Lost(readers)
        };
        blocked.add(&found.name, blocker);
    }

    check_search_gaps(cx, &search.coverage, UNCONFIRMED).map_err(|error| match error {
        StepError::Problem(problem) => refusal_to_pause(problem).into(),
        other => other,
    })?;
    let unused: Vec<_> = unused.into_iter().map(|found| found.name).collect();
    record_deleted(cx, step, &unused).await
}

/// Journals that `names` are deleted.
async fn record_deleted(cx: &mut StepContext, step: Step, names: &[SecretName]) -> StepResult {
    if step == Step::Create {
        free_names(cx, names).await?;
    }
    for effect_id in names.iter().map(|name| step.secret(name)) {
        if step == Step::Delete {
            cx.finish(&effect_id, Outcome::Removed).await?;
        } else {
            cx.finish_undo(&effect_id, Outcome::Removed).await?;
        }
    }
    Ok(())
}

/// Ends the recovery window of the new secrets that a rollback deleted. A secret keeps its name for
/// as long as it can be recovered, and the next try needs that name.
async fn free_names(cx: &mut StepContext, names: &[SecretName]) -> StepResult {
    let secrets = cx.context.aws.secrets.clone();
    let mut ours = secrets.list(SecretFilter::Deleted(names)).await?;
    ours.retain(|name, listing| {
        let is_journaled = cx.rotation.last_written_version(name).is_some_and(|ours| {
            ours.arn_suffix.is_some() && ours.arn_suffix == listing.version.arn_suffix
        });
        is_journaled || cx.owner_tag(&Step::Create.secret(name)).is_in(&listing.metadata.tags)
    });
    let ours: Vec<_> = ours.into_keys().collect();
    for name in ours.chunks(1) {
        let intent = WriteIntent::Undo(Step::Create.secret(&name[0]));
        cx.write(Write::FreeName, [intent], async |aws| {
            aws.secrets.delete(name, DeletionMode::Permanent).await
        })
        .await?;
    }
    if !ours.is_empty() {
        cx.wait_for_step_writes(Step::Create).await;
        let is_free = || async {
            Ok(secrets.list(SecretFilter::Deleted(&ours)).await?.is_empty().then_some(()))
        };
        retry_until_found(is_free).await?;
    }
    Ok(())
}

/// Restores those of the old secrets `names` that can be restored, and returns their names.
async fn restore_old(
    cx: &mut StepContext,
    mut names: Vec<SecretName>,
) -> StepResult<BTreeSet<SecretName>> {
    names.retain(|name| {
        cx.rotation.tombstone(name).is_some_and(|tombstone| {
            tombstone.survivor.is_some() || tombstone.recoverable.is_some()
        })
    });
    undelete(cx, &names).await?;
    Ok(names.into_iter().collect())
}

/// Restores those of the new secrets `names` that can be restored, and returns their names.
async fn restore_new(
    cx: &mut StepContext,
    names: &[SecretName],
) -> StepResult<BTreeSet<SecretName>> {
    let header = cx.rotation.header.clone();
    let (parameters, recoverable): (Vec<_>, Vec<_>) = header
        .scope
        .changes
        .iter()
        .filter(|change| names.contains(&change.new))
        .partition(|change| change.new.is_in_ssm());
    // A read after a write has to wait, so all values are found first.
    let mut values = Vec::new();
    for change in parameters {
        if let Some(value) = surviving_new_value(cx, change).await? {
            values.push((change, value));
        }
    }
    let mut restored = BTreeSet::new();
    for SecretChange { new, .. } in recoverable {
        let effect_id = Step::Create.secret(new);
        cx.write(Write::RecoverSecret, [WriteIntent::Undo(effect_id.clone())], async |aws| {
            aws.secrets.cancel_deletion(new).await
        })
        .await?;
        cx.mark_not_applied(&effect_id).await?;
        restored.insert(new.clone());
    }
    for (change, value) in values {
        create_again(cx, change, &value).await?;
        restored.insert(change.new.clone());
    }
    Ok(restored)
}

/// Returns the value of a deleted new secret, from the trash or from the secret that it was copied
/// from.
async fn surviving_new_value(
    cx: &mut StepContext,
    change: &SecretChange,
) -> StepResult<Option<SecretValue>> {
    Ok(match find_in_trash(cx, Step::Create, &change.new).await? {
        Some((_, kept)) => Some(kept.value),
        None if change.inputs().is_empty() => {
            cx.notice(format!("Copying {} from {} again.", change.new, list(&change.old)));
            Some(value_for(cx, change).await?.0)
        }
        None => None,
    })
}

/// Recreates a new secret that a rollback deleted, and journals that undo as not applied.
async fn create_again(
    cx: &mut StepContext,
    change: &SecretChange,
    value: &SecretValue,
) -> StepResult {
    let effect_id = Step::Create.secret(&change.new);
    cx.wait_since(cx.latest_write_time(&effect_id), NAME_REUSE_DELAY, WAITING_FOR_NAME).await;
    let described = cx.context.aws.secrets.describe(change.old.as_slice()).await?;
    let old_metadata = match described.keys().next() {
        Some(old) => Some(with_tags(cx, old, &described).await?),
        None => None,
    };
    let metadata = metadata_for(cx, &effect_id, change.new_metadata(old_metadata.as_ref()), value);
    let intent = WriteIntent::Undo(effect_id.clone());
    create_secret(cx, intent, &change.new, value, &metadata, "").await?;
    cx.mark_not_applied(&effect_id).await
}

/// Turns a refusal into a pause. A refusal would leave step 5 waiting as if it had deleted nothing.
fn refusal_to_pause(problem: Problem) -> Problem {
    if problem.kind == ErrorKind::Refused {
        Problem { kind: ErrorKind::Unavailable, ..problem }
    } else {
        problem
    }
}
