//! The trash: copies of deleted values, kept in SSM or Secrets Manager so that a deletion can be
//! undone.

use super::delete_batch::{PendingDeletion, block_unsupported, delete_secrets};
use super::error::SecretError;
use super::rotators::purge_keys;
use super::secrets::{create_secret, with_tags};
use super::trash_lookup::{find_in_trash, trash_copies};
use crate::aws::PolicyStatements;
use crate::domain::{
    ErrorKind, Metadata, Remedy, SecretName, SecretValue, TRASH_DESCRIPTION_PREFIX,
};
use crate::exec::blocked::Blocked;
use crate::exec::check_cache::Reuse;
use crate::exec::guard_checks::search_workloads;
use crate::exec::guards::{ExpectedVersion, Write};
use crate::exec::{StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{Event, Intent, Outcome, Resource, State, Step, SurvivingCopy};
use crate::plan::MetadataByName;

/// Makes sure that the trash has a copy of `value`, the value of `name`, and returns that copy.
/// Returns `None` if the operator has turned the trash off. `described` has the secret's metadata.
pub async fn keep_in_trash(
    cx: &mut StepContext,
    step: Step,
    name: &SecretName,
    value: &SecretValue,
    described: &MetadataByName,
) -> StepResult<Option<SurvivingCopy>> {
    let Some(prefix) = cx.rotation.cleanup().trash.clone() else { return Ok(None) };
    if let Some((copy, kept)) = find_in_trash(cx, step, name).await?
        && kept.value == *value
    {
        copy_deny_statements(cx, step, name, &copy).await?;
        return Ok(Some(SurvivingCopy { name: copy, version: kept.version }));
    }

    cx.set_activity(format!("Copying {name} to the trash"));
    let original = with_tags(cx, name, described).await?;
    // Numbers are never used twice, so a copy never has to wait for a deleted name.
    let number = cx.rotation.all_trash_copies().len() + 1;
    let copy = name.trash_name(&prefix, &format!("{}/{number}", cx.rotation.id()))?;
    let effect_id = step.on(Resource::Trash(copy.clone()));
    let metadata = Metadata {
        kms_key: original.kms_key,
        tier: original.tier,
        // The original name goes in the description, because it may be too long for a tag.
        description: Some(format!("{TRASH_DESCRIPTION_PREFIX}{name}")),
        tags: cx.owner_tag(&effect_id).added_to(&original.tags),
        ..Metadata::default_for(&copy)
    };
    let intent = WriteIntent::Apply(effect_id.clone(), Intent::Trash { original: name.clone() });
    let token = cx.owner_tag(&effect_id).request_token();
    let version = match create_secret(cx, intent, &copy, value, &metadata, &token).await {
        Err(StepError::Problem(problem)) if problem.kind == ErrorKind::Error => {
            return Err(problem.offering(Remedy::ChangeTrash).into());
        }
        result => result?,
    };
    cx.finish(&effect_id, Outcome::Written(version)).await?;

    copy_deny_statements(cx, step, name, &copy).await?;
    Ok(Some(SurvivingCopy { name: copy, version }))
}

/// Copies the Deny statements of the resource policy of `name` to `copy`, so that whoever may not
/// read a secret may not read its copy either.
async fn copy_deny_statements(
    cx: &mut StepContext,
    step: Step,
    name: &SecretName,
    copy: &SecretName,
) -> StepResult {
    let secrets = cx.context.aws.secrets.clone();
    if secrets.has_policy(name).await? {
        cx.wait_for_effect_write(&step.on(Resource::Trash(copy.clone()))).await;
        cx.write(Write::Annotate, [], async |aws| {
            aws.secrets.copy_policy(name, copy, PolicyStatements::DenyOnly).await
        })
        .await?;
    }
    Ok(())
}

/// Deletes the copies that `step` put in the trash whose values have been restored.
pub async fn clear_trash(cx: &mut StepContext, step: Step) -> StepResult {
    let copies = trash_copies(cx, step);
    cx.wait_for_step_writes(step).await;
    let names = copies.iter().flat_map(|(_, copy, original)| [copy.clone(), original.clone()]);
    let names: Vec<_> = names.collect();
    let current = cx.context.aws.secrets.read(&names).await?;
    let mut pending = Vec::new();
    for (effect_id, name, original_name) in copies {
        match (current.get(&name), current.get(&original_name)) {
            (None, _) => cx.finish_undo(&effect_id, Outcome::Removed).await?,
            (Some(copy), Some(original)) if original.value == copy.value => {
                let survivor =
                    Some(SurvivingCopy { name: original_name, version: original.version });
                let secret = ExpectedVersion { name, version: copy.version, survivor };
                pending.push(PendingDeletion { secret, intent: WriteIntent::Undo(effect_id) });
            }
            (Some(_), _) => cx.finish_undo(&effect_id, Outcome::LeftAlone).await?,
        }
    }

    // A copy whose deletion is blocked does no harm, so it must not stop the rotation.
    match delete_secrets(cx, Write::DeleteTrash, pending, &mut Blocked::default()).await {
        Err(StepError::Problem(problem)) if problem.kind == ErrorKind::Refused => {}
        result => result?,
    }
    for (effect_id, ..) in trash_copies(cx, step) {
        cx.finish_undo(&effect_id, Outcome::LeftAlone).await?;
    }
    Ok(())
}

/// Deletes all the rotation's copies in the trash, and the access keys that it has deactivated.
/// These are the only deletions that cannot be undone.
pub async fn purge(cx: &mut StepContext) -> StepResult {
    let state = cx.rotation.state();
    if !state.is_finished() && state != State::AwaitingDeletion {
        return Err(SecretError::TrashStillNeeded(cx.rotation.id().into()).into());
    }
    cx.record(Event::PurgeRequested { by: cx.context.operator.clone() }).await?;
    let copies = cx.rotation.in_trash().into_iter();
    let copies: Vec<_> =
        copies.map(|trashed| (trashed.effect_id.step, trashed.copy.clone())).collect();
    let names: Vec<_> = copies.iter().map(|(_, name)| name.clone()).collect();
    cx.wait_for_step_writes(Step::Create).await;
    cx.wait_for_step_writes(Step::Delete).await;
    // If someone has activated a key again, the copy of its secret is kept too.
    Box::pin(purge_keys(cx)).await?;
    let current = cx.context.aws.secrets.read(&names).await?;
    let mut pending = Vec::new();
    for (step, name) in &copies {
        let effect_id = step.on(Resource::Purge(name.clone()));
        match current.get(name) {
            Some(stored) => {
                let secret =
                    ExpectedVersion { name: name.clone(), version: stored.version, survivor: None };
                pending.push(PendingDeletion {
                    secret,
                    intent: WriteIntent::Apply(effect_id, Intent::Purge),
                });
            }
            None => {
                cx.begin(&effect_id, Intent::Purge).await?;
                cx.finish(&effect_id, Outcome::Unneeded).await?;
            }
        }
    }
    let mut blocked = Blocked::default();
    block_unsupported(cx, names, &mut blocked).await?;
    pending.retain(|item| !blocked.contains(&item.secret.name));
    if !pending.is_empty() {
        let (inventory, _) = search_workloads(cx, Reuse::IfRecent).await?;
        let mut places = inventory.coverage().unsearched();
        places.extend(inventory.coverage.not_searched().into_iter().map(String::from));
        cx.notice(format!("Not searched for readers of the trash: {}.", places.join(", ")));
    }
    delete_secrets(cx, Write::DeleteTrash, pending, &mut blocked).await?;
    let not_ours = blocked.take_not_ours();
    for (step, name) in copies.into_iter().filter(|(_, name)| not_ours.contains(name)) {
        let effect_id = step.on(Resource::Purge(name));
        cx.begin(&effect_id, Intent::Purge).await?;
        cx.finish(&effect_id, Outcome::LeftAlone).await?;
    }
    blocked.into_result()
}
