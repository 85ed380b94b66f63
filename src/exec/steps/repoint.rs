//! Step 3 for a trigger: points an EventBridge rule or schedule at the new revision.

use super::Reversible;
use super::error::{MissingFromJournal, RevisionError};
use super::register::deployable_original;
use crate::domain::{RevisionArn, TargetTrigger};
use crate::exec::guards::Write;
use crate::exec::{ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{Intent, Outcome, Step};

/// Step 3 for a trigger: points it at our copy. Its undo points it at the original again.
pub struct RepointTrigger<'a>(pub &'a TargetTrigger);

impl Reversible for RepointTrigger<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(trigger) = *self;
        let slot = Step::Update.trigger(&trigger.id);
        let copy = copy_for(cx, trigger)?;
        cx.wait_for_slot_write(&slot).await;
        match cx.context.aws.triggers.task_definition(&trigger.id).await? {
            Some(current) if is_original(cx, trigger, &current) => {
                let intent = WriteIntent::Apply(slot.clone(), Intent::Repoint);
                set_revision(cx, Write::Repoint(copy.clone()), intent, trigger, &current, &copy)
                    .await?;
            }
            Some(current) if current == copy => cx.begin(&slot, Intent::Repoint).await?,
            // Someone else has changed or deleted the trigger, so it is left alone.
            // It blocks the deletion of the old secrets for as long as it references them.
            _ => {
                cx.begin(&slot, Intent::Repoint).await?;
                return cx.finish(&slot, Outcome::LeftAlone).await;
            }
        }
        cx.finish(&slot, Outcome::Repointed { revision: copy }).await
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(trigger) = *self;
        let slot = Step::Update.trigger(&trigger.id);
        let copy = copy_for(cx, trigger)?;
        cx.wait_for_slot_write(&slot).await;
        let outcome = match cx.context.aws.triggers.task_definition(&trigger.id).await? {
            Some(current) if current == copy => {
                let revision =
                    trigger.format_revision(&deployable_original(cx, &trigger.revision).await?);
                let write = Write::RepointRollback(revision.clone());
                let intent = WriteIntent::Undo(slot.clone());
                set_revision(cx, write, intent, trigger, &current, &revision).await?;
                Outcome::Repointed { revision }
            }
            Some(revision) if is_original(cx, trigger, &revision) => {
                Outcome::Repointed { revision }
            }
            _ => Outcome::LeftAlone,
        };
        cx.finish_undo(&slot, outcome).await
    }
}

/// Whether `runs` is the trigger's original revision, or our identical copy of it.
fn is_original(cx: &ReadContext, trigger: &TargetTrigger, runs: &RevisionArn) -> bool {
    let stand_in = cx.rotation.copy_of(Step::Update, &trigger.revision);
    *runs == trigger.revision_as_written
        || stand_in.is_some_and(|copy| trigger.format_revision(copy) == *runs)
}

/// Returns the revision from step 2, written in the form that the trigger uses.
fn copy_for(cx: &ReadContext, trigger: &TargetTrigger) -> StepResult<RevisionArn> {
    let copy = cx.rotation.copy_of(Step::Register, &trigger.revision);
    Ok(trigger.format_revision(copy.ok_or(MissingFromJournal::Revision)?))
}

/// Changes the trigger's revision from `from` to `to`. The step runs again if it is no longer
/// `from`.
async fn set_revision(
    cx: &mut StepContext,
    write: Write,
    intent: WriteIntent,
    trigger: &TargetTrigger,
    from: &RevisionArn,
    to: &RevisionArn,
) -> StepResult {
    cx.set_activity(format!("Pointing {} at {to}", trigger.id));
    let was_updated = cx
        .write(write, [intent], async |aws| {
            aws.triggers.replace_task_definition(&trigger.id, from, to).await
        })
        .await?;
    if was_updated {
        Ok(())
    } else {
        Err(StepError::retry(RevisionError::TriggerKeepsChanging(trigger.id.to_string())))
    }
}
