//! Detects an old secret whose value changed after step 1, and copies that newer value to the new
//! secret.

use std::collections::BTreeMap;

use super::error::SecretError;
use super::overwrite::overwrite;
use crate::aws::AwsError;
use crate::domain::text::between;
use crate::domain::{SecretChange, SecretName, SecretValue, StoredValue, ValueOrigin};
use crate::exec::guards::Write;
use crate::exec::history::written_value;
use crate::exec::{ReadContext, StepContext, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Intent, Outcome, Step, SurvivingCopy};
use crate::query::YOUNGEST;

/// The current values of old secrets and of the new secrets that replace them.
pub type CurrentValues = BTreeMap<SecretName, StoredValue>;

/// Whether `old` has a value that this rotation has not seen, and that none of its new secrets has.
pub async fn was_edited(
    cx: &ReadContext,
    old: &SecretName,
    current: &CurrentValues,
) -> Result<bool, AwsError> {
    let Some(latest) = current.get(old) else { return Ok(false) };
    let known: Vec<_> = cx.rotation.known_editions(old).collect();
    if successor_with_same_value(cx, old, current).is_some()
        || known.iter().any(|earlier| earlier.is(latest.edition))
    {
        return Ok(false);
    }
    if cx.rotation.header.scope.is_sweep() {
        return Ok(latest.edition.written_at.is_none_or(|at| between(at, cx.now()) < YOUNGEST));
    }
    // Writing the same value again, as infrastructure tools do, adds a version too.
    for earlier in known.into_iter().filter(|earlier| latest.edition.may_follow(*earlier)) {
        let stored = cx.context.aws.secrets.read_version(old, earlier.version).await?;
        if stored.is_some_and(|stored| stored.edition.is(earlier) && stored.value == latest.value) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether a new secret that replaces `old` no longer has the value that this rotation last gave
/// it.
pub async fn successor_was_edited(
    cx: &ReadContext,
    old: &SecretName,
    current: &CurrentValues,
) -> Result<bool, AwsError> {
    for SecretChange { new, .. } in cx.rotation.header.scope.successors(old) {
        if let Some(latest) = current.get(new)
            && cx.rotation.written(new).is_some()
            && written_value(cx, new).await?.is_none_or(|ours| ours != latest.value)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether step 5 has copied a newer value of `old` to one of its new secrets.
pub fn newer_value_was_copied(cx: &ReadContext, old: &SecretName) -> bool {
    let mut successors = cx.rotation.header.scope.successors(old);
    successors.any(|change| cx.phase(&Step::Delete.carry(&change.new)).is_some())
}

/// Copies `value`, the newer value of `old`, to the secret that it was renamed to, or else to the
/// secrets that replace it with a new value. Updates `current` to match.
pub async fn copy_newer_value(
    cx: &mut StepContext,
    old: &SecretName,
    value: &SecretValue,
    current: &mut CurrentValues,
) -> StepResult {
    let mut successors: Vec<_> = cx.rotation.header.scope.successors(old).cloned().collect();
    if successors.iter().any(|change| change.origin == ValueOrigin::Copy) {
        successors.retain(|change| change.origin == ValueOrigin::Copy);
    }
    let is_partial = |change: &SecretChange| change.field.is_some() || !change.fields.is_empty();
    if cx.rotation.header.plan.use_existing
        || successors.is_empty()
        || successors.iter().any(is_partial)
    {
        return Err(SecretError::NowhereToCopy(old.clone()).into());
    }
    for SecretChange { new, .. } in successors {
        let Some(overwritten) = current.get(&new) else { continue };
        let slot = Step::Delete.carry(&new);
        // After a second edit, an undo still restores the value from before the first.
        let first = cx.rotation.live(&slot).map(|effect| effect.intent.clone());
        let intent = first.unwrap_or(Intent::Overwrite { former: overwritten.edition });
        let intent = WriteIntent::Apply(slot.clone(), intent);
        let stored =
            overwrite(cx, Write::CopyNewerValue, intent, &new, overwritten.edition, value).await?;
        cx.finish(&slot, Outcome::Written(stored.edition)).await?;
        current.insert(new, stored);
    }
    Ok(())
}

/// Journals the outcome of each copy of a newer value that was interrupted.
pub async fn resolve_interrupted_copies(cx: &mut StepContext) -> StepResult {
    for SecretChange { new, .. } in cx.rotation.header.scope.changes.clone() {
        let slot = Step::Delete.carry(&new);
        let Some(effect) =
            cx.rotation.live(&slot).filter(|effect| effect.phase == EffectPhase::Doing)
        else {
            continue;
        };
        let Intent::Overwrite { former } = effect.intent else { continue };
        match cx.read_one(&new).await?.filter(|latest| !latest.edition.is(former)) {
            Some(latest) => cx.finish(&slot, Outcome::Written(latest.edition)).await?,
            None => cx.withdraw(&slot).await?,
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
        let slot = Step::Delete.carry(new);
        let earlier = match cx.rotation.live(&slot).map(|effect| &effect.intent) {
            Some(&Intent::Overwrite { former }) => {
                secrets.read_version(new, former.version).await?
            }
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
                let intent = WriteIntent::Undo(slot.clone());
                let written = overwrite(
                    cx,
                    Write::CopyNewerValue,
                    intent,
                    new,
                    latest.edition,
                    &earlier.value,
                )
                .await?;
                Outcome::Written(written.edition)
            }
            _ => Outcome::LeftAlone,
        };
        cx.finish_undo(&slot, outcome).await?;
    }
    Ok(())
}

/// Returns a new secret that has the same value as `old`, and so preserves it after the deletion.
pub fn successor_with_same_value(
    cx: &ReadContext,
    old: &SecretName,
    current: &CurrentValues,
) -> Option<SurvivingCopy> {
    let mut successors = cx.rotation.header.scope.successors(old);
    successors.find_map(|change| {
        let successor = current.get(&change.new)?;
        if successor.value != current.get(old)?.value {
            return None;
        }
        Some(SurvivingCopy { name: change.new.clone(), edition: successor.edition })
    })
}
