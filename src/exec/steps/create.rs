//! Step 1: creates the new secrets. Its undo deletes those that this rotation created.

use std::collections::BTreeMap;

use futures::future::OptionFuture;

use super::Reversible;
use super::delete_batch::{
    PendingDeletion, delete_secrets, find_blocked, wait_for_replaced_deployments,
};
use super::error::SecretError;
use super::post_delete_check::check_after_deleting;
use super::secrets::{create_secret, metadata_for, wait_for_name_reuse, with_tags};
use super::trash::keep_in_trash;
use super::values::{forget_values, gather_values, value_for};
use crate::aws::PolicyStatements;
use crate::domain::text::list;
use crate::domain::{
    Metadata, SecretChange, SecretName, StoredValue, ValueOrigin, VersionId, record_value_change,
    value_changed_at,
};
use crate::exec::blocked::Blocked;
use crate::exec::guards::{ExpectedVersion, Write};
use crate::exec::history::is_ours;
use crate::exec::{StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Intent, Outcome, Step, SurvivingCopy};
use crate::plan::RequiredValue;

/// Step 1: creates the new secrets. Its undo deletes those that this rotation created.
pub struct CreateSecrets<'a>(pub &'a [SecretChange]);

impl Reversible for CreateSecrets<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(changes) = *self;
        let mut remaining = Vec::new();
        for change in changes {
            if !resolve_interrupted_creation(cx, change).await? {
                remaining.push(change);
            }
        }
        let old_names: Vec<_> = remaining.iter().filter_map(|change| change.old.clone()).collect();
        let described = cx.context.aws.secrets.describe(&old_names).await?;
        gather_values(cx, &remaining, &described).await?;
        for change in remaining {
            if cx.rotation.header.plan.use_existing {
                accept_existing(cx, change).await?;
            } else {
                create_one(cx, change, &described).await?;
            }
        }
        Ok(())
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(changes) = *self;
        if cx.rotation.header.plan.use_existing {
            for change in changes {
                cx.finish_undo(&Step::Create.secret(&change.new), Outcome::LeftAlone).await?;
            }
            return Ok(());
        }
        cx.wait_for_step_writes(Step::Create).await;
        let names =
            changes.iter().flat_map(|change| change.old.iter().chain([&change.new]).cloned());
        let names: Vec<_> = names.collect();
        let current = cx.context.aws.secrets.read(&names).await?;

        let mut ours = Vec::new();
        let mut deleted = Vec::new();
        for change in changes {
            let effect_id = Step::Create.secret(&change.new);
            match current.get(&change.new) {
                None if cx.phase(&effect_id) == Some(EffectPhase::Undoing) => {
                    deleted.push(change.new.clone())
                }
                None => cx.finish_undo(&effect_id, Outcome::Unneeded).await?,
                Some(stored) if cx.rotation.has_rollback_goal() => ours.push((change, stored)),
                // The undo was interrupted before it had any effect, and the rotation is now going
                // forward again.
                Some(stored) if is_ours(cx, &change.new, stored.version).await? => {
                    cx.mark_not_applied(&effect_id).await?
                }
                Some(_) => cx.finish_undo(&effect_id, Outcome::LeftAlone).await?,
            }
        }

        let mut blocked = Blocked::default();
        check_after_deleting(cx, Step::Create, &deleted, &mut blocked).await?;
        let names: Vec<_> = ours.iter().map(|(change, _)| change.new.clone()).collect();
        if !names.is_empty() {
            wait_for_replaced_deployments(cx).await?;
        }
        find_blocked(cx, Write::DeleteNew, &names, &mut blocked).await?;
        ours.retain(|(change, _)| !blocked.contains(&change.new));

        let names: Vec<_> = ours.iter().map(|(change, _)| change.new.clone()).collect();
        let described = cx.context.aws.secrets.describe(&names).await?;
        let mut pending = Vec::new();
        for (change @ SecretChange { old, new, .. }, stored) in ours {
            let old = old.as_ref().and_then(|old| current.get_key_value(old));
            let survivor = match old {
                // A generated or entered value always goes to the trash, even if it equals the old
                // one, because a restore looks for it only there.
                Some((old, copy)) if copy.value == stored.value && change.inputs().is_empty() => {
                    Some(SurvivingCopy { name: old.clone(), version: copy.version })
                }
                Some(_) | None => {
                    keep_in_trash(cx, Step::Create, new, &stored.value, &described).await?
                }
            };
            let intent = WriteIntent::Undo(Step::Create.secret(new));
            let secret = ExpectedVersion { name: new.clone(), version: stored.version, survivor };
            pending.push(PendingDeletion { secret, intent });
        }
        delete_secrets(cx, Write::DeleteNew, pending, &mut blocked).await?;
        for name in blocked.take_not_ours() {
            cx.finish_undo(&Step::Create.secret(&name), Outcome::LeftAlone).await?;
        }
        blocked.into_result()
    }
}

/// Finds out whether an earlier try, whose outcome was never journaled, created the secret. If it
/// did, this completes that try and returns `true`.
async fn resolve_interrupted_creation(
    cx: &mut StepContext,
    change: &SecretChange,
) -> StepResult<bool> {
    let effect_id = Step::Create.secret(&change.new);
    if cx.phase(&effect_id) != Some(EffectPhase::Doing) || cx.rotation.header.plan.use_existing {
        return Ok(false);
    }
    cx.wait_for_step_writes(Step::Create).await;
    let Some(StoredValue { version, .. }) = cx.read_one(&change.new).await? else {
        return Ok(false);
    };
    if !is_ours(cx, &change.new, version).await? {
        cx.mark_not_applied(&effect_id).await?;
        return Err(SecretError::NameTaken(change.new.clone()).into());
    }
    copy_policy_and_versions(cx, change).await?;
    // Someone may have overwritten it since, so the version that we wrote is the first one.
    let first = VersionId::first_of(&change.new, &cx.owner_tag(&effect_id).request_token());
    let ours = if first == version.id {
        None
    } else {
        cx.context.aws.secrets.read_version(&change.new, first).await?
    };
    cx.finish(&effect_id, Outcome::Written(ours.map_or(version, |stored| stored.version))).await?;
    forget_values(cx, change);
    Ok(true)
}

/// Creates the new secret of `change`. `described` has the metadata of the old secrets.
async fn create_one(
    cx: &mut StepContext,
    change: &SecretChange,
    described: &BTreeMap<SecretName, Metadata>,
) -> StepResult {
    let effect_id = Step::Create.secret(&change.new);
    wait_for_name_reuse(cx, &change.new).await;
    cx.set_activity(format!("Creating {}", change.new));
    let old_metadata =
        OptionFuture::from(change.old.as_ref().map(|old| with_tags(cx, old, described)));
    let (values, old_metadata) = futures::join!(value_for(cx, change), old_metadata);
    let (value, old) = values?;
    // In an emergency the old secret may not exist, and then its missing metadata is no error.
    let old_metadata = if old.is_some() { old_metadata.transpose()? } else { None };
    let metadata = change.new_metadata(old_metadata.as_ref());
    let tier = RequiredValue::new(change, &metadata, &cx.rotation.header.plan).tier;
    // SSM has already accepted a value that is copied from a parameter.
    let is_copied_from_ssm =
        change.origin == ValueOrigin::Copy && change.old.iter().all(SecretName::is_in_ssm);
    if !is_copied_from_ssm {
        value.validate(&change.label(), tier)?;
    }
    let mut metadata = metadata_for(cx, &effect_id, metadata, &value);

    // An exact copy of a secret keeps its version's id, which a reference may select.
    let token = match old.as_ref().map(|old| old.version.id) {
        Some(id @ VersionId::Id(_)) if change.origin == ValueOrigin::Copy => id.to_string(),
        Some(_) | None => cx.owner_tag(&effect_id).request_token(),
    };
    if let Some((old, old_metadata)) = old.as_ref().zip(old_metadata)
        && !change.changes_value()
    {
        let changed_at = value_changed_at(old.version, &old_metadata.tags);
        let first_version = VersionId::first_of(&change.new, &token);
        record_value_change(&mut metadata.tags, first_version, changed_at);
    }
    let intent =
        WriteIntent::Apply(effect_id.clone(), Intent::Create { old: old.map(|old| old.version) });
    let written = create_secret(cx, intent, &change.new, &value, &metadata, &token).await;
    if !matches!(written, Err(StepError::Retry(_))) {
        forget_values(cx, change);
    }
    let version = written?;
    copy_policy_and_versions(cx, change).await?;
    cx.finish(&effect_id, Outcome::Written(version)).await
}

/// Copies the old secret's resource policy, and the versions that references select, to the new
/// secret. Only Secrets Manager has either. Idempotent.
async fn copy_policy_and_versions(
    cx: &mut StepContext,
    SecretChange { old, new, pinned_versions, .. }: &SecretChange,
) -> StepResult {
    let Some(old) = old.as_ref().filter(|old| !old.is_in_ssm() && !new.is_in_ssm()) else {
        return Ok(());
    };
    let effect_id = Step::Create.secret(new);
    let secrets = cx.context.aws.secrets.clone();
    if pinned_versions.is_empty() && !secrets.has_policy(old).await? {
        return Ok(());
    }
    cx.wait_for_effect_write(&effect_id).await;
    let intent = cx
        .rotation
        .active_effect(&effect_id)
        .map(|effect| WriteIntent::Apply(effect_id.clone(), effect.intent.clone()));
    cx.write(Write::Annotate, intent.clone(), async |aws| {
        aws.secrets.copy_policy(old, new, PolicyStatements::All).await
    })
    .await?;
    for selector in pinned_versions {
        cx.write(Write::Annotate, intent.clone(), async |aws| {
            aws.secrets.copy_version(old, new, selector).await
        })
        .await?;
    }
    Ok(())
}

/// Checks that a new secret which was created outside this tool has the right value, and journals
/// it.
async fn accept_existing(cx: &mut StepContext, change: &SecretChange) -> StepResult {
    let (value, old) = value_for(cx, change).await?;
    forget_values(cx, change);
    let new = change.new.clone();
    let error = match cx.read_one(&change.new).await? {
        Some(existing) if existing.value == value => {
            let effect_id = Step::Create.secret(&change.new);
            cx.begin(&effect_id, Intent::Create { old: old.map(|old| old.version) }).await?;
            return cx.finish(&effect_id, Outcome::LeftAlone).await;
        }
        Some(_) if change.origin == ValueOrigin::Copy => {
            SecretError::ExistingDiffersFromOld { new, old: list(&change.old) }
        }
        Some(_) => SecretError::ExistingDiffersFromInput(new),
        None => SecretError::ExistingMissing(new),
    };
    Err(error.into())
}
