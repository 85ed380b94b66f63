//! Finds the copies that a rotation has in the trash.

use crate::domain::{SecretName, StoredValue};
use crate::exec::{ReadContext, StepContext, StepResult};
use crate::machine::{EffectId, EffectPhase, Outcome, Step};

/// Returns the copies that `step` has in the trash, oldest first. Each is given as its slot, its
/// name, and the name of the secret that it is a copy of.
pub fn trash_copies(cx: &ReadContext, step: Step) -> Vec<(EffectId, SecretName, SecretName)> {
    let copies = cx.rotation.all_trash_copies().into_iter();
    let current = copies.filter(|(slot, ..)| slot.step == step && cx.phase(slot).is_some());
    current.map(|(slot, copy, of)| (slot.clone(), copy.clone(), of.clone())).collect()
}

/// Returns the newest existing copy of the value of `name`. Along the way, it journals the outcome
/// of copies whose write was interrupted.
pub async fn find_in_trash(
    cx: &mut StepContext,
    step: Step,
    name: &SecretName,
) -> StepResult<Option<(SecretName, StoredValue)>> {
    for (slot, copy, _) in trash_copies(cx, step).into_iter().rev().filter(|(.., of)| of == name) {
        cx.wait_for_step_writes(step).await;
        let Some(stored) = cx.read_one(&copy).await? else {
            cx.finish_undo(&slot, Outcome::Unneeded).await?;
            continue;
        };
        if cx.phase(&slot) == Some(EffectPhase::Undoing) {
            cx.withdraw(&slot).await?;
        }
        if cx.phase(&slot) == Some(EffectPhase::Doing) {
            cx.finish(&slot, Outcome::Written(stored.version)).await?;
        }
        return Ok(Some((copy, stored)));
    }
    Ok(None)
}
