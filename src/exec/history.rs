//! The values that a rotation's secrets once had, from its journal and the versions that AWS keeps.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::slice;
use std::time::Duration;

use jiff::Timestamp;

use super::{ReadContext, StepResult};
use crate::aws::{AwsError, AwsErrorKind};
use crate::domain::{
    Deployment, OwnerTag, SecretChange, SecretName, SecretValue, SecretVersion, ServiceRef, Task,
    ValueOrigin,
};
use crate::machine::{Effect, Intent, Outcome, Rotation, Step, SurvivingCopy, Tombstone};

/// The longest time between ECS creating a task and the task reading its secrets.
const MAX_TASK_START_TIME: Duration = Duration::from_mins(5);

/// Whether this rotation created the new secret or trash copy `name`, whose version is now
/// `current`. Infrastructure tools strip tags that they do not know, so the journaled version
/// counts too.
pub async fn is_ours(
    cx: &ReadContext,
    name: &SecretName,
    current: SecretVersion,
) -> StepResult<bool> {
    let secrets = &cx.context.aws.secrets;
    let in_trash = cx.rotation.all_trash_copies().into_iter().find(|(_, copy, _)| *copy == name);
    let effect_id =
        in_trash.map_or_else(|| Step::Create.secret(name), |(effect_id, ..)| effect_id.clone());
    // A version without a timestamp proves nothing: every parameter starts at version 1.
    let journaled = cx
        .rotation
        .effect(&effect_id)
        .and_then(Effect::written_version)
        .filter(|version| version.written_at.is_some());
    if journaled.is_some_and(|version| version.is_same_write(current)) {
        return Ok(true);
    }
    let tags = secrets.copyable_tags(name).await?.unwrap_or_default();
    let is_our_trash = in_trash.is_some() && OwnerTag::rotation_in(&tags) == Some(cx.rotation.id());
    if cx.owner_tag(&effect_id).is_in(&tags) || is_our_trash {
        return Ok(true);
    }
    let Some(journaled) = journaled.filter(|version| current.could_be_later_than(*version)) else {
        return Ok(false);
    };
    let stored = secrets.read_version(name, journaled.id).await?;
    Ok(stored.is_some_and(|stored| stored.version.is_same_write(journaled)))
}

/// Returns the value of one version of a secret, or `None` if that version no longer exists or the
/// name now belongs to a different secret.
async fn value_at(
    cx: &ReadContext,
    name: &SecretName,
    version: SecretVersion,
) -> Result<Option<SecretValue>, AwsError> {
    let secrets = &cx.context.aws.secrets;
    let found = match secrets.read(slice::from_ref(name)).await?.remove(name) {
        Some(latest) if latest.version.could_be_later_than(version) => {
            secrets.read_version(name, version.id).await?
        }
        latest => latest,
    };
    let Some(found) = found else { return Ok(None) };
    if found.version.is_same_write(version) {
        return Ok(Some(found.value));
    }
    // A rotation that deleted and restored it has kept our tags.
    let tags = secrets.copyable_tags(name).await?.unwrap_or_default();
    let has_our_tag = OwnerTag::rotation_in(&tags) == Some(cx.rotation.id());
    Ok(if has_our_tag { Some(found.value) } else { None })
}

/// Returns the value that a secret had when it was deleted, from the copy that was kept.
pub async fn surviving_value(
    cx: &ReadContext,
    tombstone: &Tombstone,
) -> Result<Option<SecretValue>, AwsError> {
    match &tombstone.survivor {
        Some(SurvivingCopy { name, version }) => value_at(cx, name, *version).await,
        None => Ok(None),
    }
}

/// Returns the value that this rotation gave a new secret, even if it has been overwritten since.
pub async fn written_value(
    cx: &ReadContext,
    new: &SecretName,
) -> Result<Option<SecretValue>, AwsError> {
    // A value that was written in place is still known after its undo.
    let written_before_undo = || {
        let effect = cx.rotation.effect(&Step::Create.secret(new))?;
        effect.overwritten_version().and(effect.written_version())
    };
    match cx.rotation.last_written_version(new).or_else(written_before_undo) {
        Some(version) => value_at(cx, new, version).await,
        None => Ok(None),
    }
}

/// Returns the value that `change` replaces, as step 1 saw it, if it can still be read.
pub async fn old_value(
    cx: &ReadContext,
    change: &SecretChange,
) -> Result<Option<SecretValue>, AwsError> {
    let Some(old) = &change.old else { return Ok(None) };
    let effect = cx.rotation.effect(&Step::Create.secret(&change.new));
    let seen = match effect.map(|effect| &effect.intent) {
        Some(Intent::Overwrite { previous }) => Some(*previous),
        Some(Intent::Create { old }) => *old,
        _ => None,
    };
    for version in seen.into_iter().chain(cx.rotation.original_versions(old).last()) {
        if let Some(value) = value_at(cx, old, version).await? {
            return Ok(Some(value));
        }
    }
    // If the new secret is the copy that was kept, the old secret had been given the new value.
    let kept_old_value = |tombstone: &&Tombstone| {
        let Some(copy) = &tombstone.survivor else { return false };
        !tombstone.edited && (copy.name != change.new || !change.changes_value())
    };
    match cx.rotation.tombstone(old).filter(kept_old_value) {
        Some(tombstone) => surviving_value(cx, tombstone).await,
        None => Ok(None),
    }
}

/// Like [`old_value`], but also looks in the copy that another rotation kept when it deleted the
/// old secret.
pub async fn old_value_anywhere(
    cx: &ReadContext,
    change: &SecretChange,
) -> StepResult<Option<SecretValue>> {
    if let Some(value) = old_value(cx, change).await? {
        return Ok(Some(value));
    }
    let Some(old) = &change.old else { return Ok(None) };
    let others = cx.other_rotations().await?;
    let mut tombstones = others.iter().filter_map(|other| other.tombstone(old));
    let Some(tombstone) = tombstones.find(|tombstone| !tombstone.edited) else { return Ok(None) };
    match surviving_value(cx, tombstone).await {
        Err(error) if error.kind == AwsErrorKind::Denied => Ok(None),
        value => Ok(value?),
    }
}

/// Returns the old value that hooks are given: the one that step 1 saw, or else the last known one.
pub async fn old_value_for_hooks(
    cx: &ReadContext,
    change: &SecretChange,
) -> StepResult<Option<SecretValue>> {
    let Some(old) = &change.old else { return Ok(None) };
    match old_value_anywhere(cx, change).await? {
        None if change.is_in_place() && cx.rotation.overwritten_secrets().is_some() => Ok(None),
        None => last_value(cx, old).await,
        value => Ok(value),
    }
}

/// Returns the value that an old secret has now, or had when this rotation deleted it.
pub async fn last_value(cx: &ReadContext, old: &SecretName) -> StepResult<Option<SecretValue>> {
    let tombstone = cx.rotation.tombstone(old);
    match (cx.read_one(old).await?, tombstone) {
        (None, Some(tombstone)) => Ok(surviving_value(cx, tombstone).await?),
        (current, _) => Ok(current.map(|stored| stored.value)),
    }
}

/// Returns the other names that `rotations` have copied the value of `name` to or from, wholly or
/// in part. A copy of a JSON secret does not count if it replaced every key that `rotated`
/// changes.
pub fn copies_of<'a>(
    name: &SecretName,
    rotated: &SecretChange,
    rotations: impl Iterator<Item = &'a Rotation>,
) -> BTreeSet<SecretName> {
    let mut pairs = Vec::new();
    for rotation in rotations {
        for change in &rotation.header.scope.changes {
            let replaces = |key: &Option<String>| {
                change.json_key_changes.iter().any(|key_change| key_change.json_key == *key)
            };
            let keeps_a_key =
                rotated.json_key_changes.iter().any(|key_change| !replaces(&key_change.json_key))
                    || (rotated.json_key_changes.is_empty() && !replaces(&rotated.json_key));
            let is_copy = matches!(change.origin, ValueOrigin::Copy | ValueOrigin::Extract)
                || (change.origin == ValueOrigin::JsonKeys && keeps_a_key);
            if is_copy && rotation.active_effect(&Step::Create.secret(&change.new)).is_some() {
                pairs.extend(
                    change.old.iter().flat_map(|old| [(old, &change.new), (&change.new, old)]),
                );
            }
        }
    }
    // Follows the pairs in both directions until no new name is found.
    let mut names = BTreeSet::from([name.clone()]);
    while let Some((_, other)) =
        pairs.iter().find(|(one, other)| names.contains(one) && !names.contains(other))
    {
        names.insert((*other).clone());
    }
    names.remove(name);
    names
}

/// Whether `deployment` was created after the last write in place, so that all its tasks must have
/// the current values. Both times are by AWS's clock. Always true for a rotation to new names.
pub async fn has_current_values(
    cx: &ReadContext,
    deployment: &Deployment,
) -> Result<bool, AwsError> {
    if !cx.rotation.header.plan.in_place {
        return Ok(true);
    }
    cx.wait_for_step_writes(Step::Create).await;
    let names: Vec<_> = cx.new_names().cloned().collect();
    let current = cx.context.aws.secrets.read(&names).await?;
    let is_older = |name| {
        current.get(name).is_some_and(|stored| stored.version.written_at < deployment.created_at)
    };
    Ok(cx.new_names().all(is_older))
}

/// Returns the period, by AWS's clock, in which a newly created task may have read a value that
/// this rotation wrote in place. Returns `None` if it wrote none.
pub fn exposure_window(cx: &ReadContext) -> Option<RangeInclusive<Timestamp>> {
    let restored_at = |outcome: &Option<Outcome>| match outcome {
        Some(Outcome::Written(version)) => version.written_at,
        _ => None,
    };
    let first = cx.rotation.first_overwritten_at()?;
    let effects = cx.new_names().filter_map(|name| cx.rotation.effect(&Step::Create.secret(name)));
    let last =
        effects.map(|effect| restored_at(&effect.undo_outcome).unwrap_or(Timestamp::MAX)).max()?;
    Some(first.checked_sub(MAX_TASK_START_TIME).unwrap_or(first)..=last)
}

/// Whether `service` has a task that may have read a value which this rotation wrote in place.
pub async fn has_exposed_tasks(cx: &ReadContext, service: &ServiceRef) -> StepResult<bool> {
    let Some(window) = exposure_window(cx) else { return Ok(false) };
    let is_exposed = |task: &Task| task.created_at.is_none_or(|at| window.contains(&at));
    Ok(running_tasks(cx, service).await?.is_none_or(|tasks| tasks.iter().any(is_exposed)))
}

/// Returns the tasks whose desired status is RUNNING, or `None` if ECS does not describe them all.
pub async fn running_tasks(
    cx: &ReadContext,
    service: &ServiceRef,
) -> StepResult<Option<Vec<Task>>> {
    let ids = cx.context.aws.services.running_task_ids(service).await?;
    let tasks = cx.context.aws.services.tasks(service, &ids).await?;
    Ok(if tasks.len() >= ids.len() { Some(tasks) } else { None })
}
