//! The undo of step 5: restores the old secrets from what the journal recorded about them.

use super::error::SecretError;
use super::secrets::{create_secret, wait_for_name_reuse};
use crate::aws::{AwsErrorKind, Writers};
use crate::domain::text::list;
use crate::domain::{SecretName, SecretVersion, VersionId, record_value_change};
use crate::exec::guards::Write;
use crate::exec::history::surviving_value;
use crate::exec::{StepContext, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Outcome, Step, Tombstone};

/// Restores those of `names` that step 5 deleted, with their metadata and labels.
pub async fn undelete(cx: &mut StepContext, names: &[SecretName]) -> StepResult {
    cx.wait_for_step_writes(Step::Delete).await;
    let current = cx.context.aws.secrets.read(names).await?;
    // Secrets Manager secrets are recovered first, because they need not wait for a name.
    for name in names.iter().filter(|name| !current.contains_key(name)) {
        recover(cx, name).await?;
    }
    for name in names {
        let effect_id = Step::Delete.secret(name);
        let tombstone = cx.rotation.tombstone(name).cloned();
        let (tombstone, version) = match (tombstone, current.get(name)) {
            (Some(tombstone), None) => {
                let version = restore(cx, name, &tombstone).await?;
                (tombstone, version)
            }
            (Some(tombstone), Some(restored))
                if cx.phase(&effect_id) == Some(EffectPhase::Undoing) =>
            {
                (tombstone, restored.version)
            }
            _ => {
                cx.finish_undo(&effect_id, Outcome::Unneeded).await?;
                continue;
            }
        };
        if !tombstone.labels.is_empty() {
            // The label call, too, may not see a parameter that was only just written.
            cx.wait_for_step_writes(Step::Delete).await;
            let labels = &tombstone.labels;
            let add_labels =
                async |aws: Writers| match aws.secrets.add_labels(name, version.id, labels).await {
                    Ok(()) => Ok(None),
                    Err(error) if error.kind == AwsErrorKind::Denied => {
                        Ok(Some(error.short_reason()))
                    }
                    Err(error) => Err(error),
                };
            let intent = WriteIntent::Undo(effect_id.clone());
            if let Some(denial) = cx.write(Write::Annotate, [intent], add_labels).await? {
                let labels = list(labels);
                cx.notice(format!("{name} was restored without its labels ({labels}): {denial}."));
            }
        }
        cx.finish_undo(&effect_id, Outcome::Written(version)).await?;
    }
    Ok(())
}

/// Cancels the scheduled deletion of `name`, if it is a Secrets Manager secret.
async fn recover(cx: &mut StepContext, name: &SecretName) -> StepResult {
    let effect_id = Step::Delete.secret(name);
    let tombstone = cx.rotation.tombstone(name);
    if tombstone.is_some_and(|tombstone| tombstone.recoverable.is_some()) {
        cx.set_activity(format!("Restoring {name}"));
        cx.write(Write::RecoverSecret, [WriteIntent::Undo(effect_id)], async |aws| {
            aws.secrets.cancel_deletion(name).await
        })
        .await?;
    }
    Ok(())
}

/// Recreates a deleted parameter, or reads back a secret that was recovered. Returns its version.
async fn restore(
    cx: &mut StepContext,
    name: &SecretName,
    tombstone: &Tombstone,
) -> StepResult<SecretVersion> {
    if tombstone.recoverable.is_some() {
        cx.wait_for_effect_write(&Step::Delete.secret(name)).await;
        let stored = cx.read_one(name).await?;
        return Ok(stored.ok_or_else(|| SecretError::NotReadBack(name.clone()))?.version);
    }
    wait_for_name_reuse(cx, name).await;
    cx.set_activity(format!("Restoring {name}"));
    let value =
        surviving_value(cx, tombstone).await?.ok_or_else(|| SecretError::NoCopy(name.clone()))?;
    let mut metadata = tombstone.metadata.clone().without_expired_policies(cx.now());
    record_value_change(&mut metadata.tags, VersionId::Number(1), tombstone.value_changed_at);
    create_secret(cx, WriteIntent::Undo(Step::Delete.secret(name)), name, &value, &metadata, "")
        .await
}
