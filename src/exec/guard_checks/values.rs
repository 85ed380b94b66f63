//! Checks the guards on secrets and their values.

use std::collections::BTreeMap;

use super::error::GuardError;
use crate::aws::KEPT_VERSIONS;
use crate::domain::text::list;
use crate::domain::{
    SecretChange, SecretName, SecretVersion, StoredValue, Task, ValueOrigin, VersionId,
    VersionSelector,
};
use crate::exec::blocked::{Blocked, Blocker};
use crate::exec::guards::ExpectedVersion;
use crate::exec::history::{is_ours, last_value, old_value_anywhere, running_tasks, written_value};
use crate::exec::{ReadContext, StepResult};
use crate::machine::Step;

/// Checks `SecretsUnchanged`: blocks each secret that no longer has the expected version.
pub async fn check_unchanged(cx: &ReadContext, expected: &[ExpectedVersion]) -> StepResult {
    let survivors =
        expected.iter().filter_map(|secret| Some(secret.survivor.as_ref()?.name.clone()));
    let names: Vec<_> =
        expected.iter().map(|secret| secret.name.clone()).chain(survivors).collect();
    let current = cx.context.aws.secrets.read(&names).await?;
    let is_still = |name: &SecretName, version: SecretVersion| {
        current.get(name).is_some_and(|stored| stored.version.is_same_write(version))
    };
    let mut blocked = Blocked::default();
    for secret in expected {
        let copy_changed =
            secret.survivor.as_ref().is_some_and(|copy| !is_still(&copy.name, copy.version));
        if !is_still(&secret.name, secret.version) || copy_changed {
            blocked.add(&secret.name, Blocker::JustChanged);
        }
    }
    blocked.into_result()
}

/// Checks `SecretsAreOurs`: blocks each of `names` that this rotation did not create.
pub async fn check_ownership(cx: &ReadContext, names: &[SecretName]) -> StepResult {
    let mut blocked = Blocked::default();
    for (name, current) in cx.context.aws.secrets.read(names).await? {
        if !is_ours(cx, &name, current.version).await? {
            blocked.add(&name, Blocker::NotOurs);
        }
    }
    blocked.into_result()
}

async fn read_new_secrets(cx: &ReadContext) -> StepResult<BTreeMap<SecretName, StoredValue>> {
    let names: Vec<_> = cx.rotation.header.scope.required_secrets().cloned().collect();
    Ok(cx.context.aws.secrets.read(&names).await?)
}

/// Returns the changes whose new secrets someone else has written since this rotation did, with
/// their current values.
fn find_rewritten<'a>(
    cx: &'a ReadContext,
    current: &'a BTreeMap<SecretName, StoredValue>,
) -> Vec<(&'a SecretChange, &'a StoredValue)> {
    let changes = cx.rotation.header.scope.changes.iter();
    let present = changes.filter_map(|change| Some((change, current.get(&change.new)?)));
    present
        .filter(|(change, latest)| {
            cx.rotation
                .last_written_version(&change.new)
                .is_some_and(|ours| !ours.is_same_write(latest.version))
        })
        .collect()
}

/// Checks `NewValuesIntact`. Days may pass between steps 1 and 3, and ECS does not check that a
/// secret exists when it deploys.
pub async fn check_new_values_intact(cx: &ReadContext) -> StepResult {
    let current = read_new_secrets(cx).await?;
    let missing = list(
        cx.rotation.header.scope.required_secrets().filter(|name| !current.contains_key(name)),
    );
    if !missing.is_empty() {
        return Err(GuardError::DeletedBeforeDeploy(missing).into());
    }
    for (change, latest) in find_rewritten(cx, &current) {
        let ours = written_value(cx, &change.new).await?;
        if ours.is_some_and(|ours| {
            change.affected_parts(&ours) == change.affected_parts(&latest.value)
        }) {
            continue;
        }
        // A renamed secret may be kept equal to the old one, which the services use until step 3.
        if let (ValueOrigin::Copy, Some(old)) = (change.origin, &change.old)
            && cx.read_one(old).await?.is_some_and(|old| old.value == latest.value)
        {
            continue;
        }
        return Err(GuardError::ValueOverwritten(change.new.clone()).into());
    }
    Ok(())
}

/// Checks `NewSecretsExist`. Running tasks do not notice that a secret has been deleted, so the
/// health check does not show it.
pub async fn check_new_secrets_exist(cx: &ReadContext) -> StepResult {
    let current = read_new_secrets(cx).await?;
    let mut missing: Vec<_> = cx
        .rotation
        .header
        .scope
        .required_secrets()
        .filter(|name| !current.contains_key(name))
        .collect();
    if !missing.is_empty() {
        let others = cx.other_rotations().await?;
        let was_deleted_by_rotation = |name| {
            others.iter().any(|other| other.active_effect(&Step::Delete.secret(name)).is_some())
        };
        missing.retain(|name| !was_deleted_by_rotation(name));
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(GuardError::DeletedAfterDeploy(list(missing)).into())
}

/// Checks `NoValueReverted`.
pub async fn check_not_reverted(cx: &ReadContext) -> StepResult {
    let rotated = cx.rotation.header.scope.changes.iter().filter(|change| change.changes_value());
    let names: Vec<_> = rotated.map(|change| change.new.clone()).collect();
    let current = cx.context.aws.secrets.read(&names).await?;
    for (change, latest) in find_rewritten(cx, &current) {
        let mut old_values = Vec::from_iter(old_value_anywhere(cx, change).await?);
        // An import copies what the old secret has now, which someone may have edited since step 1.
        if let Some(old) = change.old.as_ref().filter(|_| !change.is_in_place()) {
            old_values.extend(last_value(cx, old).await?);
        }
        let ours = written_value(cx, &change.new)
            .await?
            .map(|value| change.affected_parts(&value))
            .unwrap_or_default();
        let latest = change.affected_parts(&latest.value);
        for old in &old_values {
            let mut parts = change.affected_old_parts(old).into_iter().zip(&latest).enumerate();
            // A part that this rotation left as it was has not been reverted.
            if parts.any(|(index, (old, latest))| old == *latest && ours.get(index) != Some(&old)) {
                return Err(GuardError::ValueReverted(change.new.clone()).into());
            }
        }
    }
    Ok(())
}

/// Checks `ValuesVerified`. The watch verified the values that this rotation wrote. Any other value
/// counts as verified once every task has started with it.
pub async fn check_verified(cx: &ReadContext) -> StepResult {
    let current = read_new_secrets(cx).await?;
    for (change, latest) in find_rewritten(cx, &current) {
        if has_only_had_our_value(cx, change, latest).await? {
            continue;
        }
        for target in cx.rotation.targets() {
            let revision = cx.context.current_revision(&target.service).await?;
            let mentions = cx.context.revision_mentions(&revision).await?;
            if mentions.is_some_and(|mentions| !mentions.references(&change.new)) {
                continue;
            }
            let started_since = |task: &Task| task.created_at > latest.version.written_at;
            let tasks = running_tasks(cx, &target.service).await?;
            if !tasks.is_some_and(|tasks| tasks.iter().all(started_since)) {
                let error = GuardError::ValueNotVerified {
                    secret: change.new.clone(),
                    service: target.service.clone(),
                };
                return Err(error.into());
            }
        }
    }
    Ok(())
}

/// Whether every version since ours has repeated our value, as infrastructure tools do.
async fn has_only_had_our_value(
    cx: &ReadContext,
    change: &SecretChange,
    latest: &StoredValue,
) -> StepResult<bool> {
    let secrets = &cx.context.aws.secrets;
    let written = cx.rotation.last_written_version(&change.new);
    let value = written_value(cx, &change.new).await?;
    let Some((written, value)) = written.zip(value) else {
        return Ok(false);
    };
    let has_our_value = |stored: &StoredValue| {
        change.affected_parts(&stored.value) == change.affected_parts(&value)
    };
    if !has_our_value(latest) {
        return Ok(false);
    }
    let (VersionId::Number(first), VersionId::Number(last)) = (written.id, latest.version.id)
    else {
        // Secrets Manager does not number its versions, so only the previous one can be found.
        let selector = VersionSelector { stage: Some("AWSPREVIOUS".into()), version: None };
        let previous = secrets.read_selected(&change.new, &selector).await?;
        return Ok(previous.is_some_and(|previous| previous.version.is_same_write(written)));
    };
    if last.saturating_sub(first) > KEPT_VERSIONS {
        return Ok(false);
    }
    for number in (first..last).skip(1) {
        let between = secrets.read_version(&change.new, VersionId::Number(number)).await?;
        if !between.as_ref().is_some_and(has_our_value) {
            return Ok(false);
        }
    }
    Ok(true)
}
