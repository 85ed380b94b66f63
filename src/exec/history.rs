//! What a rotation's secrets once held, from its journal and the versions that AWS keeps.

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

/// A task reads its secrets some time after ECS has created it.
const LONGEST_START: Duration = Duration::from_mins(5);

/// Whether this rotation created the new secret or trash copy `name`, which is at `current` now.
/// Infrastructure tools strip tags that they do not know, so the journaled version counts too.
pub async fn is_ours(
    cx: &ReadContext,
    name: &SecretName,
    current: SecretVersion,
) -> StepResult<bool> {
    let secrets = &cx.context.aws.secrets;
    let in_trash = cx.rotation.trash().into_iter().find(|(_, copy, _)| *copy == name);
    let slot = in_trash.map_or_else(|| Step::Create.secret(name), |(slot, ..)| slot.clone());
    // Without its time, version 1 of a parameter could be anyone's.
    let journaled =
        cx.rotation.effect(&slot).and_then(Effect::written).filter(|it| it.written_at.is_some());
    if journaled.is_some_and(|it| it.is(current)) {
        return Ok(true);
    }
    let tags = secrets.tags(name).await?.unwrap_or_default();
    if cx.stamp(&slot).is_on(&tags)
        || (in_trash.is_some() && OwnerTag::rotation_in(&tags) == Some(cx.rotation.id()))
    {
        return Ok(true);
    }
    let Some(journaled) = journaled.filter(|it| current.may_follow(*it)) else { return Ok(false) };
    Ok(secrets
        .read_version(name, journaled.version)
        .await?
        .is_some_and(|it| it.edition.is(journaled)))
}

/// The value of one version of a secret, unless it is gone or the secret is only a namesake.
async fn value_at(
    cx: &ReadContext,
    name: &SecretName,
    edition: SecretVersion,
) -> Result<Option<SecretValue>, AwsError> {
    let secrets = &cx.context.aws.secrets;
    let found = match secrets.read(slice::from_ref(name)).await?.remove(name) {
        Some(latest) if latest.edition.may_follow(edition) => {
            secrets.read_version(name, edition.version).await?
        }
        latest => latest,
    };
    let Some(found) = found else { return Ok(None) };
    if found.edition.is(edition) {
        return Ok(Some(found.value));
    }
    // A rotation that deleted and restored it has kept our tags.
    let tags = secrets.tags(name).await?.unwrap_or_default();
    Ok((OwnerTag::rotation_in(&tags) == Some(cx.rotation.id())).then_some(found.value))
}

/// The value that a secret had when it was deleted, from the copy that was kept.
pub async fn surviving_value(
    cx: &ReadContext,
    tombstone: &Tombstone,
) -> Result<Option<SecretValue>, AwsError> {
    match &tombstone.survivor {
        Some(SurvivingCopy { name, edition }) => value_at(cx, name, *edition).await,
        None => Ok(None),
    }
}

/// The value that this rotation gave a new secret, even if it has been overwritten since.
pub async fn written_value(
    cx: &ReadContext,
    new: &SecretName,
) -> Result<Option<SecretValue>, AwsError> {
    let restored = || {
        cx.rotation
            .effect(&Step::Create.secret(new))
            .filter(|it| it.overwritten().is_some())?
            .written()
    };
    match cx.rotation.written(new).or_else(restored) {
        Some(edition) => value_at(cx, new, edition).await,
        None => Ok(None),
    }
}

/// The value that `change` replaces, as step 1 saw it, if it can still be read.
pub async fn old_value(
    cx: &ReadContext,
    change: &SecretChange,
) -> Result<Option<SecretValue>, AwsError> {
    let Some(old) = &change.old else { return Ok(None) };
    let effect = cx.rotation.effect(&Step::Create.secret(&change.new));
    let seen = match effect.map(|it| &it.intent) {
        Some(Intent::Overwrite { former }) => Some(*former),
        Some(Intent::Create { old }) => *old,
        _ => None,
    };
    for edition in seen.into_iter().chain(cx.rotation.known_editions(old).last()) {
        if let Some(value) = value_at(cx, old, edition).await? {
            return Ok(Some(value));
        }
    }
    // If its successor is the copy that was kept, the old secret had been given the new value.
    let is_the_old_value = |it: &&Tombstone| {
        !it.edited
            && it
                .survivor
                .as_ref()
                .is_some_and(|copy| copy.name != change.new || !change.changes_value())
    };
    match cx
        .rotation
        .live(&Step::Delete.secret(old))
        .and_then(Effect::tombstone)
        .filter(is_the_old_value)
    {
        Some(tombstone) => surviving_value(cx, tombstone).await,
        None => Ok(None),
    }
}

/// The same, from the copy that another rotation kept if that one has deleted the old secret.
pub async fn old_value_anywhere(
    cx: &ReadContext,
    change: &SecretChange,
) -> StepResult<Option<SecretValue>> {
    let value = old_value(cx, change).await?;
    let Some(old) = change.old.as_ref().filter(|_| value.is_none()) else { return Ok(value) };
    let others = cx.other_rotations().await?;
    let mut tombstones =
        others.iter().filter_map(|it| it.live(&Step::Delete.secret(old))?.tombstone());
    let Some(tombstone) = tombstones.find(|it| !it.edited) else { return Ok(None) };
    match surviving_value(cx, tombstone).await {
        Err(error) if error.fault == AwsErrorKind::Denied => Ok(None),
        value => Ok(value?),
    }
}

/// The old value that hooks are given: the one that step 1 saw, or else the last one that is known.
pub async fn old_value_for_hooks(
    cx: &ReadContext,
    change: &SecretChange,
) -> StepResult<Option<SecretValue>> {
    let Some(old) = &change.old else { return Ok(None) };
    match old_value_anywhere(cx, change).await? {
        None if change.is_in_place() && cx.rotation.overwritten().is_some() => Ok(None),
        None => last_value(cx, old).await,
        value => Ok(value),
    }
}

/// The value that an old secret has now, or had when this rotation deleted it.
pub async fn last_value(cx: &ReadContext, old: &SecretName) -> StepResult<Option<SecretValue>> {
    let tombstone = cx.rotation.live(&Step::Delete.secret(old)).and_then(Effect::tombstone);
    match (cx.read_one(old).await?, tombstone) {
        (None, Some(tombstone)) => Ok(surviving_value(cx, tombstone).await?),
        (current, _) => Ok(current.map(|it| it.value)),
    }
}

/// The other names that `rotations` have copied the value of `name` to or from, wholly or in part.
/// A copy of a JSON secret does not count if it has replaced all the keys that `about` is about.
pub fn copies_of<'a>(
    name: &SecretName,
    about: &SecretChange,
    rotations: impl Iterator<Item = &'a Rotation>,
) -> BTreeSet<SecretName> {
    let mut pairs = Vec::new();
    for rotation in rotations {
        for change in &rotation.header.scope.changes {
            let sets = |key: &Option<String>| change.fields.iter().any(|it| it.field == *key);
            let keeps_a_key = about.fields.iter().any(|it| !sets(&it.field))
                || (about.fields.is_empty() && !sets(&about.field));
            let copies = matches!(change.origin, ValueOrigin::Copy | ValueOrigin::Extract)
                || (change.origin == ValueOrigin::Fields && keeps_a_key);
            if copies && rotation.live(&Step::Create.secret(&change.new)).is_some() {
                pairs.extend(
                    change.old.iter().flat_map(|old| [(old, &change.new), (&change.new, old)]),
                );
            }
        }
    }
    let mut names = BTreeSet::from([name.clone()]);
    while let Some((_, other)) =
        pairs.iter().find(|(one, other)| names.contains(one) && !names.contains(other))
    {
        names.insert((*other).clone());
    }
    names.remove(name);
    names
}

/// Whether every task of `deployment` must have the values that are in place now. Both times are
/// by AWS's clock.
pub async fn is_fresh(cx: &ReadContext, deployment: &Deployment) -> Result<bool, AwsError> {
    if !cx.rotation.header.plan.in_place {
        return Ok(true);
    }
    cx.let_reads_catch_up(Step::Create).await;
    let current = cx.context.aws.secrets.read(&Vec::from_iter(cx.new_names().cloned())).await?;
    let is_older =
        |name| current.get(name).is_some_and(|it| it.edition.written_at < deployment.created_at);
    Ok(cx.new_names().all(is_older))
}

/// From when to when, by AWS's clock, a task that was created may have read what we wrote in place.
pub fn exposure(cx: &ReadContext) -> Option<RangeInclusive<Timestamp>> {
    let when = |outcome: &Option<Outcome>| match outcome {
        Some(Outcome::Written(edition)) => edition.written_at,
        _ => None,
    };
    let first = cx.rotation.first_overwritten_at()?;
    let effects = cx.new_names().filter_map(|name| cx.rotation.effect(&Step::Create.secret(name)));
    let last = effects.map(|it| when(&it.undo_outcome).unwrap_or(Timestamp::MAX)).max()?;
    Some(first.checked_sub(LONGEST_START).unwrap_or(first)..=last)
}

/// Whether `service` has a task that may have read a value which this rotation wrote in place.
pub async fn has_exposed_tasks(cx: &ReadContext, service: &ServiceRef) -> StepResult<bool> {
    let Some(exposure) = exposure(cx) else { return Ok(false) };
    let is_exposed = |task: &Task| task.created_at.is_none_or(|at| exposure.contains(&at));
    Ok(running_tasks(cx, service).await?.is_none_or(|tasks| tasks.iter().any(is_exposed)))
}

/// The tasks that ECS wants running, or `None` if it does not describe them all.
pub async fn running_tasks(
    cx: &ReadContext,
    service: &ServiceRef,
) -> StepResult<Option<Vec<Task>>> {
    let ids = cx.context.aws.services.task_ids(service, true).await?;
    let tasks = cx.context.aws.services.tasks(service, &ids).await?;
    Ok((tasks.len() >= ids.len()).then_some(tasks))
}
