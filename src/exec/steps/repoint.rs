//! Step 3 for a rule or a schedule: pin it to the copy. Its undo pins it back.

use super::Reversible;
use super::revert_service::deployable_original;
use crate::domain::{ErrorKind, RevisionArn, TargetTrigger};
use crate::exec::guards::Write;
use crate::exec::{ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{Intent, Outcome, Step};

/// Step 3 for a rule or a schedule: points it at the copy. Its undo points it back.
pub struct RepointTrigger<'a>(pub &'a TargetTrigger);

impl Reversible for RepointTrigger<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(pinned) = *self;
        let (slot, id, copy) =
            (Step::Update.trigger(&pinned.id), &pinned.id, copy_for(cx, pinned)?);
        cx.let_reads_catch_up_on(&slot).await;
        match cx.context.aws.triggers.runs(id).await? {
            Some(now) if is_original(cx, pinned, &now) => {
                pin(
                    cx,
                    Write::Repoint(copy.clone()),
                    WriteIntent::Apply(slot.clone(), Intent::Repoint),
                    pinned,
                    &now,
                    &copy,
                )
                .await?;
            }
            Some(now) if now == copy => cx.begin(&slot, Intent::Repoint).await?,
            // It blocks the deletion of the old secrets for as long as it references them.
            _ => {
                cx.begin(&slot, Intent::Repoint).await?;
                return cx.finish(&slot, Outcome::LeftAlone).await;
            }
        }
        cx.finish(&slot, Outcome::Repointed { revision: copy }).await
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(pinned) = *self;
        let (slot, copy) = (Step::Update.trigger(&pinned.id), copy_for(cx, pinned)?);
        cx.let_reads_catch_up_on(&slot).await;
        let outcome = match cx.context.aws.triggers.runs(&pinned.id).await? {
            Some(now) if now == copy => {
                let revision = pinned.spell(&deployable_original(cx, &pinned.revision).await?);
                pin(
                    cx,
                    Write::RepointBack(revision.clone()),
                    WriteIntent::Undo(slot.clone()),
                    pinned,
                    &now,
                    &revision,
                )
                .await?;
                Outcome::Repointed { revision }
            }
            Some(revision) if is_original(cx, pinned, &revision) => Outcome::Repointed { revision },
            _ => Outcome::LeftAlone,
        };
        cx.undone(&slot, outcome).await
    }
}

fn is_original(cx: &ReadContext, pinned: &TargetTrigger, runs: &RevisionArn) -> bool {
    let stand_in = cx.rotation.copy_of(Step::Update, &pinned.revision);
    *runs == pinned.spelled || stand_in.is_some_and(|it| pinned.spell(it) == *runs)
}

fn copy_for(cx: &ReadContext, pinned: &TargetTrigger) -> StepResult<RevisionArn> {
    let copy = cx.rotation.copy_of(Step::Register, &pinned.revision);
    Ok(pinned.spell(
        copy.ok_or_else(|| ErrorKind::Error.problem("the journal has no revision from step 2"))?,
    ))
}

async fn pin(
    cx: &mut StepContext,
    write: Write,
    intent: WriteIntent,
    pinned: &TargetTrigger,
    from: &RevisionArn,
    to: &RevisionArn,
) -> StepResult {
    cx.doing(format!("Pointing {} at {to}", pinned.id));

    match cx
        .write(write, [intent], async |aws| aws.triggers.repoint(&pinned.id, from, to).await)
        .await?
    {
        true => Ok(()),
        false => {
            Err(StepError::Retry(ErrorKind::Error.problem(format!("{} keeps changing", pinned.id))))
        }
    }
}
