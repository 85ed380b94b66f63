//! Detects an old secret whose value changed after step 1, and copies that newer value to the new
//! secret.

use std::collections::BTreeMap;

use super::error::SecretError;
use super::overwrite::overwrite;
use crate::aws::AwsError;
use crate::domain::text::duration_between;
use crate::domain::{SecretChange, SecretName, SecretValue, StoredValue, ValueOrigin};
use crate::exec::guards::Write;
use crate::exec::history::written_value;
use crate::exec::{ReadContext, StepContext, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Intent, Outcome, Step, SurvivingCopy};
use crate::query::MIN_ORPHAN_AGE;

/// The current values of old secrets and of the new secrets that replace them.
pub type CurrentValues = BTreeMap<SecretName, StoredValue>;

/// Whether `old` has a value that this rotation has not seen, and that none of its new secrets has.
pub async fn was_edited(
    cx: &ReadContext,
    old: &SecretName,
    current: &CurrentValues,
) -> Result<bool, AwsError> {
    let Some(latest) = current.get(old) else { return Ok(false) };
    let known: Vec<_> = cx.rotation.original_versions(old).collect();
    if replacement_with_same_value(cx, old, current).is_some()
        || known.iter().any(|earlier| earlier.is_same_write(latest.version))
    {
        return Ok(false);
    }
    if cx.rotation.header.scope.is_sweep() {
        return Ok(latest
            .version
            .written_at
            .is_none_or(|at| duration_between(at, cx.now()) < MIN_ORPHAN_AGE));
    }
    // Writing the same value again, as infrastructure tools do, adds a version too.
    for earlier in known.into_iter().filter(|earlier| latest.version.could_be_later_than(*earlier))
    {
        let stored = cx.context.aws.secrets.read_version(old, earlier.id).await?;
        if stored.is_some_and(|stored| {
            stored.version.is_same_write(earlier) && stored.value == latest.value
        }) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether a new secret that replaces `old` no longer has the value that this rotation last gave
/// it.
pub async fn replacement_was_edited(
    cx: &ReadContext,
    old: &SecretName,
    current: &CurrentValues,
) -> Result<bool, AwsError> {
    for SecretChange { new, .. } in cx.rotation.header.scope.changes_replacing(old) {
        if let Some(latest) = current.get(new)
            && cx.rotation.last_written_version(new).is_some()
            && written_value(cx, new).await?.is_none_or(|ours| ours != latest.value)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether step 5 has copied a newer value of `old` to one of its new secrets.
pub fn newer_value_was_copied(cx: &ReadContext, old: &SecretName) -> bool {
    let mut replacements = cx.rotation.header.scope.changes_replacing(old);
    replacements.any(|change| cx.phase(&Step::Delete.newer_value_copy(&change.new)).is_some())
}

/// Copies `value`, the newer value of `old`, to the secret that it was renamed to, or else to the
/// secrets that replace it with a new value. Updates `current` to match.
pub async fn copy_newer_value(
    cx: &mut StepContext,
    old: &SecretName,
    value: &SecretValue,
    current: &mut CurrentValues,
) -> StepResult {
    let mut replacements: Vec<_> =
        cx.rotation.header.scope.changes_replacing(old).cloned().collect();
    if replacements.iter().any(|change| change.origin == ValueOrigin::Copy) {
        replacements.retain(|change| change.origin == ValueOrigin::Copy);
    }
    let is_partial =
        |change: &SecretChange| change.json_key.is_some() || !change.json_key_changes.is_empty();
    if cx.rotation.header.plan.use_existing
        || replacements.is_empty()
        || replacements.iter().any(is_partial)
        // The newer value belongs to the old user or key, which step 5 revokes.
        || replacements.iter().any(|change| change.origin == ValueOrigin::Rotator)
    {
        return Err(SecretError::NowhereToCopy(old.clone()).into());
    }
    for SecretChange { new, .. } in replacements {
        let Some(overwritten) = current.get(&new) else { continue };
        let effect_id = Step::Delete.newer_value_copy(&new);
        // After a second edit, an undo still restores the value from before the first.
        let first = cx.rotation.active_effect(&effect_id).map(|effect| effect.intent.clone());
        let intent = first.unwrap_or(Intent::Overwrite { previous: overwritten.version });
        let intent = WriteIntent::Apply(effect_id.clone(), intent);
        let stored =
            overwrite(cx, Write::CopyNewerValue, intent, &new, overwritten.version, value).await?;
        cx.finish(&effect_id, Outcome::Written(stored.version)).await?;
        current.insert(new, stored);
    }
    Ok(())
}

/// Journals the outcome of each copy of a newer value that was interrupted.
pub async fn resolve_interrupted_copies(cx: &mut StepContext) -> StepResult {
    for SecretChange { new, .. } in cx.rotation.header.scope.changes.clone() {
        let effect_id = Step::Delete.newer_value_copy(&new);
        let Some(effect) = cx
            .rotation
            .active_effect(&effect_id)
            .filter(|effect| effect.phase == EffectPhase::Doing)
        else {
            continue;
        };
        let Intent::Overwrite { previous } = effect.intent else { continue };
        match cx.read_one(&new).await?.filter(|latest| !latest.version.is_same_write(previous)) {
            Some(latest) => cx.finish(&effect_id, Outcome::Written(latest.version)).await?,
            None => cx.mark_not_applied(&effect_id).await?,
        }
    }
    Ok(())
}

/// Undoes [`copy_newer_value`], but only while the old secret has the copied value too. Any other
/// value is someone's later edit, and is left alone.
pub async fn undo_copy_newer_value(cx: &mut StepContext, changes: &[SecretChange]) -> StepResult {
    cx.wait_for_step_writes(Step::Delete).await;
    let secrets = cx.context.aws.secrets.clone();
    for SecretChange { old, new, .. } in changes {
        let effect_id = Step::Delete.newer_value_copy(new);
        let earlier = match cx.rotation.active_effect(&effect_id).map(|effect| &effect.intent) {
            Some(&Intent::Overwrite { previous }) => secrets.read_version(new, previous.id).await?,
            _ => None,
        };
        let names: Vec<_> = old.iter().chain([new]).cloned().collect();
        let current = secrets.read(&names).await?;
        let outcome = match (earlier, current.get(new)) {
            (Some(earlier), Some(latest)) if earlier.value == latest.value => Outcome::Unneeded,
            (Some(earlier), Some(latest))
                if old
                    .iter()
                    .filter_map(|old| current.get(old))
                    .any(|stored| stored.value == latest.value) =>
            {
                let intent = WriteIntent::Undo(effect_id.clone());
                let written = overwrite(
                    cx,
                    Write::CopyNewerValue,
                    intent,
                    new,
                    latest.version,
                    &earlier.value,
                )
                .await?;
                Outcome::Written(written.version)
            }
            _ => Outcome::LeftAlone,
        };
        cx.finish_undo(&effect_id, outcome).await?;
    }
    Ok(())
}

/// Returns a new secret that has the same value as `old`, and so preserves it after the deletion.
pub fn replacement_with_same_value(
    cx: &ReadContext,
    old: &SecretName,
    current: &CurrentValues,
) -> Option<SurvivingCopy> {
    let mut replacements = cx.rotation.header.scope.changes_replacing(old);
    replacements.find_map(|change| {
        let replacement = current.get(&change.new)?;
        if replacement.value != current.get(old)?.value {
            return None;
        }
        Some(SurvivingCopy { name: change.new.clone(), version: replacement.version })
    })
}
