//! The undo of step 5: re-create the old parameters from their tombstones.

use super::secrets::{let_name_cool, not_read_back, put};
use crate::aws::{AwsErrorKind, Writers};
use crate::domain::text::list;
use crate::domain::{ErrorKind, SecretName, SecretVersion};
use crate::exec::guards::Write;
use crate::exec::history::surviving_value;
use crate::exec::{StepContext, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Outcome, Step, Tombstone};

pub async fn undelete(cx: &mut StepContext, names: &[SecretName]) -> StepResult {
    cx.let_reads_catch_up(Step::Delete).await;
    let live = cx.context.aws.secrets.read(names).await?;
    // Secrets come back at once and together, without waiting for SSM to take a name again.
    for name in names.iter().filter(|name| !live.contains_key(name)) {
        recover(cx, name).await?;
    }
    for name in names {
        let slot = Step::Delete.secret(name);
        let tombstone = cx.rotation.live(&slot).and_then(|effect| effect.tombstone()).cloned();
        let (tombstone, edition) = match (tombstone, live.get(name)) {
            (Some(tombstone), None) => {
                let edition = restore(cx, name, &tombstone).await?;
                (tombstone, edition)
            }
            (Some(tombstone), Some(restored)) if cx.phase(&slot) == Some(EffectPhase::Undoing) => {
                (tombstone, restored.edition)
            }
            _ => {
                cx.undone(&slot, Outcome::Unneeded).await?;
                continue;
            }
        };
        if !tombstone.labels.is_empty() {
            // The label call, too, may not see a parameter that was only just written.
            cx.let_reads_catch_up(Step::Delete).await;
            let label = async |aws: Writers| match aws
                .secrets
                .label(name, edition.version, &tombstone.labels)
                .await
            {
                Err(error) if error.fault == AwsErrorKind::Denied => Ok(Some(error.in_brief())),
                reply => reply.map(|()| None),
            };
            if let Some(why) =
                cx.write(Write::Annotate, [WriteIntent::Undo(slot.clone())], label).await?
            {
                cx.notice(format!(
                    "{name} is back without its labels ({}): {why}.",
                    list(&tombstone.labels)
                ));
            }
        }
        cx.undone(&slot, Outcome::Written(edition)).await?;
    }
    Ok(())
}

async fn recover(cx: &mut StepContext, name: &SecretName) -> StepResult {
    let slot = Step::Delete.secret(name);
    let tombstone = cx.rotation.live(&slot).and_then(|effect| effect.tombstone());
    if tombstone.is_some_and(|it| it.recoverable.is_some()) {
        cx.doing(format!("Restoring {name}"));
        cx.write(Write::RecoverSecret, [WriteIntent::Undo(slot)], async |aws| {
            aws.secrets.recover(name).await
        })
        .await?;
    }
    Ok(())
}

async fn restore(
    cx: &mut StepContext,
    name: &SecretName,
    tombstone: &Tombstone,
) -> StepResult<SecretVersion> {
    if tombstone.recoverable.is_some() {
        cx.let_reads_catch_up_on(&Step::Delete.secret(name)).await;
        return Ok(cx.read_one(name).await?.ok_or_else(|| not_read_back(name))?.edition);
    }
    let_name_cool(cx, name).await;
    cx.doing(format!("Bringing back {name}"));
    let value = surviving_value(cx, tombstone).await?.ok_or_else(|| {
        ErrorKind::Error
            .problem(format!("no copy of the value of {name} is left"))
            .next("Create it by hand, then roll back again.")
    })?;
    let like = tombstone.metadata.clone().unexpired(cx.now());
    put(cx, WriteIntent::Undo(Step::Delete.secret(name)), name, &value, &like, "").await
}
