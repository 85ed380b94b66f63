//! Step 5: deletes the old secrets.

use std::collections::BTreeSet;

use super::Reversible;
use super::delete_batch::{PendingDeletion, delete_secrets, find_blocked};
use super::post_delete_check::check_after_deleting;
use super::secrets::with_tags;
use super::sync_edited_value::{
    CurrentValues, copy_newer_value, newer_value_was_copied, replacement_was_edited,
    replacement_with_same_value, resolve_interrupted_copies, was_edited,
};
use super::trash::keep_in_trash;
use super::undelete::undelete;
use crate::aws::AwsErrorKind;
use crate::domain::{Problem, Remedy, SecretName, SecretVersion, value_changed_at};
use crate::exec::blocked::{Blocked, Blocker};
use crate::exec::check_cache::Reuse;
use crate::exec::guard_checks::{find_readers, search_reads, search_workloads};
use crate::exec::guards::{ExpectedVersion, Write};
use crate::exec::{DeletionPreview, ReadContext, StepContext, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Intent, Outcome, Step, Tombstone};
use crate::plan::check_readers_can_join;

/// Step 5: deletes the old secrets. Its undo restores them.
pub struct DeleteSecrets<'a>(pub &'a [SecretName]);

impl Reversible for DeleteSecrets<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(names) = *self;
        cx.wait_for_step_writes(Step::Delete).await;
        resolve_interrupted_copies(cx).await?;
        let present = cx.context.aws.secrets.read(names).await?;

        let mut deleted = Vec::new();
        let mut remaining = Vec::new();
        for name in names {
            let effect_id = Step::Delete.secret(name);
            let has_started = cx.rotation.tombstone(name).is_some();
            if has_started && !present.contains_key(name) {
                deleted.push(name.clone());
            } else if !cx.rotation.cleanup().retains(name) {
                remaining.push(name.clone());
            } else if cx.phase(&effect_id) == Some(EffectPhase::Doing) {
                cx.mark_not_applied(&effect_id).await?;
            }
        }

        let mut blocked = Blocked::default();
        check_after_deleting(cx, Step::Delete, &deleted, &mut blocked).await?;
        find_blocked(cx, Write::DeleteOld, &remaining, &mut blocked).await?;
        copy_and_delete(cx, &remaining, &mut blocked).await?;
        if blocked.is_empty() {
            return Ok(());
        }
        Err(explain_blocked(cx, blocked).into())
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        undelete(cx, self.0).await
    }
}

/// Returns the problem of a step 5 that is `blocked`, with the remedies that would work.
pub fn explain_blocked(cx: &ReadContext, blocked: Blocked) -> Problem {
    let may_retain = !blocked.has_deleted_secret_in_use();
    let may_include_readers = check_readers_can_join(&cx.rotation).is_ok()
        && blocked.has_movable_reader(&cx.rotation.header.scope.workloads());
    let mut problem = blocked.into_problem();
    if may_include_readers {
        problem = problem.offering(Remedy::IncludeReaders);
    }
    if may_retain {
        problem = problem.offering(Remedy::RetainOld);
    }
    problem
}

/// Checks that the services still run our values, and journals that the rotation is done.
pub async fn finish(cx: &mut StepContext) -> StepResult {
    let Some(effect_id) = cx.rotation.final_check_id() else { return Ok(()) };
    let intent = WriteIntent::Apply(effect_id.clone(), Intent::Watch);
    // Nothing is sent to AWS. The write exists only so that its guards are checked.
    cx.write(Write::Finish, [intent], async |_| Ok(())).await?;
    cx.finish(&effect_id, Outcome::Ran).await
}

/// Keeps a copy of each of `names` that is not blocked, and deletes it.
async fn copy_and_delete(
    cx: &mut StepContext,
    names: &[SecretName],
    blocked: &mut Blocked,
) -> StepResult {
    if names.is_empty() {
        return Ok(());
    }
    let mut current = read_with_replacements(cx, names).await?;
    let described = cx.context.aws.secrets.describe(names).await?;
    let mut pending = Vec::new();
    for name in names {
        let Some(stored) = current.get(name).cloned() else {
            // Someone else has deleted it.
            if !blocked.contains(name) {
                let effect_id = Step::Delete.secret(name);
                cx.begin(&effect_id, Intent::Delete { tombstone: None }).await?;
                cx.finish(&effect_id, Outcome::Unneeded).await?;
            }
            continue;
        };
        let edited = was_edited(cx, name, &current).await?;
        if edited && !cx.rotation.consent().discard_newer_value.contains(name) {
            if replacement_was_edited(cx, name, &current).await? {
                blocked.add(name, Blocker::BothEdited);
            } else if cx.rotation.consent().copy_newer_value.contains(name) {
                copy_newer_value(cx, name, &stored.value, &mut current).await?;
            } else {
                blocked.add(name, Blocker::Edited);
            }
        }
        if blocked.contains(name) {
            continue;
        }
        let plan = &cx.rotation.header.plan;
        // Secrets Manager can recover a deleted secret, so it needs no copy. But it cannot be read
        // until then, so a copy is still kept if a hook may ask for its value.
        let hooks_need_values = plan.hooks.values().flatten().any(|hook| hook.receives_values);
        let needs_copy = !plan.emergency && (name.is_in_ssm() || hooks_need_values);
        let survivor = match replacement_with_same_value(cx, name, &current) {
            None if needs_copy => {
                keep_in_trash(cx, Step::Delete, name, &stored.value, &described).await?
            }
            replacement => replacement,
        };
        cx.set_activity(format!("Recording how to restore {name}"));
        let (metadata, labels) = futures::try_join!(
            with_tags(cx, name, &described),
            read_labels(cx, name, stored.version)
        )?;
        let tombstone = Tombstone {
            value_changed_at: value_changed_at(stored.version, &metadata.tags),
            metadata,
            labels,
            survivor: survivor.clone(),
            recoverable: if name.is_in_ssm() { None } else { Some(stored.version) },
            edited: edited || newer_value_was_copied(cx, name),
        };
        let intent = Intent::Delete { tombstone: Some(tombstone.into()) };
        let intent = WriteIntent::Apply(Step::Delete.secret(name), intent);
        let secret = ExpectedVersion { name: name.clone(), version: stored.version, survivor };
        pending.push(PendingDeletion { secret, intent });
    }
    delete_secrets(cx, Write::DeleteOld, pending, blocked).await
}

/// Returns what step 5 would find if it ran now, before any reader is overruled.
pub async fn preview(cx: &ReadContext) -> StepResult<DeletionPreview> {
    let names: Vec<_> = cx.rotation.remaining_old_secrets().cloned().collect();
    cx.check_cache.invalidate_search();
    cx.check_cache.invalidate_reads();
    let ((inventory, _), _) =
        futures::try_join!(search_workloads(cx, Reuse::IfRecent), search_reads(cx, &names))?;
    let search = find_readers(cx, &inventory, &names).await?;
    let current = read_with_replacements(cx, &names).await?;
    let mut edited = BTreeSet::new();
    for name in names {
        if was_edited(cx, &name, &current).await? {
            edited.insert(name);
        }
    }
    Ok(DeletionPreview { reader_search: search, edited })
}

/// Reads the old secrets `names`, and all the new secrets.
async fn read_with_replacements(
    cx: &ReadContext,
    names: &[SecretName],
) -> Result<CurrentValues, Problem> {
    let names: Vec<_> =
        names.iter().chain(cx.rotation.header.scope.required_secrets()).cloned().collect();
    Ok(cx.context.aws.secrets.read(&names).await?)
}

/// Returns the labels of a version, or none, with a notice, if reading them is not permitted.
async fn read_labels(
    cx: &ReadContext,
    name: &SecretName,
    version: SecretVersion,
) -> StepResult<Vec<String>> {
    match cx.context.recent_labels(name, version).await {
        Err(error) if error.kind == AwsErrorKind::Denied => {
            cx.notice(format!(
                "A rollback will not restore the labels of {name}: {}.",
                error.short_reason()
            ));
            Ok(Vec::new())
        }
        labels => Ok(labels?),
    }
}
