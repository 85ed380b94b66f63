//! Finds the copies that a rotation has in the trash.

use crate::domain::{SecretName, StoredValue};
use crate::exec::{ReadContext, StepContext, StepResult};
use crate::machine::{EffectId, EffectPhase, Outcome, Step};

/// Returns the copies that `step` has in the trash, oldest first. Each entry has the effect that
/// created the copy, the name of the copy, and the secret whose value it stores.
pub fn trash_copies(cx: &ReadContext, step: Step) -> Vec<(EffectId, SecretName, SecretName)> {
    let copies = cx.rotation.all_trash_copies().into_iter();
    let current =
        copies.filter(|(effect_id, ..)| effect_id.step == step && cx.phase(effect_id).is_some());
    current
        .map(|(effect_id, copy, original)| (effect_id.clone(), copy.clone(), original.clone()))
        .collect()
}

/// Returns the newest existing copy of the value of `name`. Along the way, it journals the outcome
/// of copies whose write was interrupted.
pub async fn find_in_trash(
    cx: &mut StepContext,
    step: Step,
    name: &SecretName,
) -> StepResult<Option<(SecretName, StoredValue)>> {
    let newest_first = trash_copies(cx, step).into_iter().rev();
    for (effect_id, copy, _) in newest_first.filter(|(.., original)| original == name) {
        cx.wait_for_step_writes(step).await;
        let Some(stored) = cx.read_one(&copy).await? else {
            cx.finish_undo(&effect_id, Outcome::Unneeded).await?;
            continue;
        };
        if cx.phase(&effect_id) == Some(EffectPhase::Undoing) {
            cx.mark_not_applied(&effect_id).await?;
        }
        if cx.phase(&effect_id) == Some(EffectPhase::Doing) {
            cx.finish(&effect_id, Outcome::Written(stored.version)).await?;
        }
        return Ok(Some((copy, stored)));
    }
    Ok(None)
}
