//! Guards on secrets and their values.

use std::collections::BTreeMap;

use super::{Blocked, Blocker, ExpectedVersion};
use crate::domain::text::list;
use crate::domain::{
    ErrorKind, SecretChange, SecretName, SecretVersion, StoredValue, Task, ValueOrigin, VersionId,
    VersionSelector,
};
use crate::exec::history::{is_ours, old_value_anywhere, running_tasks, written_value};
use crate::exec::{ReadContext, StepResult};
use crate::machine::Step;

/// SSM keeps this many versions of a parameter.
const KEPT_VERSIONS: i64 = 100;

pub async fn are_unchanged(cx: &ReadContext, expected: &[ExpectedVersion]) -> StepResult {
    let survivors = expected.iter().filter_map(|it| Some(it.survivor.as_ref()?.name.clone()));
    let names: Vec<_> = expected.iter().map(|it| it.name.clone()).chain(survivors).collect();
    let current = cx.context.aws.secrets.read(&names).await?;
    let is_still = |name: &SecretName, edition: SecretVersion| {
        current.get(name).is_some_and(|it| it.edition.is(edition))
    };
    let mut blocked = Blocked::default();
    for ExpectedVersion { name, edition, survivor } in expected {
        if !is_still(name, *edition)
            || survivor.as_ref().is_some_and(|it| !is_still(&it.name, it.edition))
        {
            blocked.add(name, Blocker::JustChanged);
        }
    }
    blocked.into_result()
}

pub async fn are_ours(cx: &ReadContext, names: &[SecretName]) -> StepResult {
    let mut blocked = Blocked::default();
    for (name, current) in cx.context.aws.secrets.read(names).await? {
        if !is_ours(cx, &name, current.edition).await? {
            blocked.add(&name, Blocker::NotOurs);
        }
    }
    blocked.into_result()
}

async fn read_new_secrets(cx: &ReadContext) -> StepResult<BTreeMap<SecretName, StoredValue>> {
    let names: Vec<_> = cx.rotation.header.scope.needed().cloned().collect();
    Ok(cx.context.aws.secrets.read(&names).await?)
}

/// The changes whose secrets someone else has written since this rotation did, as they are now.
fn rewritten<'a>(
    cx: &'a ReadContext,
    current: &'a BTreeMap<SecretName, StoredValue>,
) -> Vec<(&'a SecretChange, &'a StoredValue)> {
    let changes = cx.rotation.header.scope.changes.iter();
    let present = changes.filter_map(|change| Some((change, current.get(&change.new)?)));
    present
        .filter(|(change, now)| {
            cx.rotation.written(&change.new).is_some_and(|ours| !ours.is(now.edition))
        })
        .collect()
}

/// Days may pass between steps 1 and 3, and ECS does not check that a secret exists.
pub async fn are_intact(cx: &ReadContext) -> StepResult {
    let current = read_new_secrets(cx).await?;
    let missing =
        list(cx.rotation.header.scope.needed().filter(|name| !current.contains_key(name)));
    if !missing.is_empty() {
        return Err(ErrorKind::Error
            .problem(format!("a new parameter has been deleted: {missing}"))
            .next("Roll back, then go forward again to make it anew.")
            .into());
    }
    for (change, now) in rewritten(cx, &current) {
        let ours = written_value(cx, &change.new).await?;
        if ours.is_some_and(|ours| change.parts_of(&ours) == change.parts_of(&now.value)) {
            continue;
        }
        // A renamed secret may follow its old name, which the services use until they move.
        if let (ValueOrigin::Copy, Some(old)) = (change.origin, &change.old)
            && cx.read_one(old).await?.is_some_and(|old| old.value == now.value)
        {
            continue;
        }
        return Err(ErrorKind::Refused
            .problem(format!("nothing is deployed, because {} no longer has the value that this rotation wrote", change.new))
            .because("someone else has overwritten it, as an infrastructure tool does with a value that it manages")
            .next("Write the new value again and resume, or roll back and start a new rotation.")
            .into());
    }
    Ok(())
}

/// Running tasks do not notice that a secret is gone, so their health does not show it.
pub async fn new_secrets_exist(cx: &ReadContext) -> StepResult {
    let current = read_new_secrets(cx).await?;
    let mut missing: Vec<_> =
        cx.rotation.header.scope.needed().filter(|name| !current.contains_key(name)).collect();
    if !missing.is_empty() {
        let others = cx.other_rotations().await?;
        let was_retired =
            |name| others.iter().any(|it| it.live(&Step::Delete.secret(name)).is_some());
        missing.retain(|name| !was_retired(name));
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(ErrorKind::Refused
        .problem(format!("step 5 is blocked, because a new parameter is gone: {}", list(missing)))
        .because("the service cannot start another task")
        .next("Roll back, or create it again.")
        .into())
}

pub async fn none_is_reverted(cx: &ReadContext) -> StepResult {
    let current = read_new_secrets(cx).await?;
    for (change, now) in rewritten(cx, &current).into_iter().filter(|(it, _)| it.changes_value()) {
        let Some(old) = old_value_anywhere(cx, change).await? else { continue };
        let ours = written_value(cx, &change.new)
            .await?
            .map(|it| change.parts_of(&it))
            .unwrap_or_default();
        let parts = change.old_parts_of(&old).into_iter().zip(change.parts_of(&now.value));
        // A part that this rotation left as it was has not gone back.
        if parts.enumerate().any(|(index, (old, now))| old == now && ours.get(index) != Some(&old))
        {
            return Err(ErrorKind::Refused
                .problem(format!("step 5 is blocked, because {} has the old value again", change.new))
                .because("someone else wrote it back, as Terraform does after an import; every task that starts gets it")
                .next("Stop whatever manages that value. Then write the new one again and resume, or roll back.")
                .into());
        }
    }
    Ok(())
}

/// The watch verified the values that this rotation wrote. Any other counts once every task has it.
pub async fn are_verified(cx: &ReadContext) -> StepResult {
    let current = read_new_secrets(cx).await?;
    for (change, now) in rewritten(cx, &current) {
        if has_only_had_our_value(cx, change, now).await? {
            continue;
        }
        for target in cx.rotation.targets() {
            let revision = cx.context.current_revision(&target.service).await?;
            if cx.context.mentions(&revision).await?.is_some_and(|it| !it.names(&change.new)) {
                continue;
            }
            let started_since = |task: &Task| task.created_at > now.edition.written_at;
            let tasks = running_tasks(cx, &target.service).await?;
            if !tasks.is_some_and(|tasks| tasks.iter().all(started_since)) {
                return Err(ErrorKind::Refused
                    .problem(format!("nothing is revoked, because {} has changed since this rotation wrote it", change.new))
                    .because(format!("{} has tasks that started before that change, so its health proves nothing about the current value", target.service))
                    .next("Redeploy the service and resume, or roll back.")
                    .into());
            }
        }
    }
    Ok(())
}

/// Whether every version since ours has repeated our value, as infrastructure tools do.
async fn has_only_had_our_value(
    cx: &ReadContext,
    change: &SecretChange,
    now: &StoredValue,
) -> StepResult<bool> {
    let secrets = &cx.context.aws.secrets;
    let Some((written, value)) =
        cx.rotation.written(&change.new).zip(written_value(cx, &change.new).await?)
    else {
        return Ok(false);
    };
    let has_our_value = |it: &StoredValue| change.parts_of(&it.value) == change.parts_of(&value);
    if !has_our_value(now) {
        return Ok(false);
    }
    let (VersionId::Number(first), VersionId::Number(last)) =
        (written.version, now.edition.version)
    else {
        // Secrets Manager does not number its versions, so only the one before the current is known.
        let previous = VersionSelector { stage: Some("AWSPREVIOUS".into()), version: None };
        return Ok(secrets
            .read_pinned(&change.new, &previous)
            .await?
            .is_some_and(|it| it.edition.is(written)));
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
