//! Checks the guards on who has a value, for whatever may revoke it and for emergencies.
//!
//! A value is used under its own name, under every name that a rotation in the same state store has
//! copied it to, and by running tasks that read it when they started.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::error::GuardError;
use super::ignored_readers::without_ignored;
use super::readers::{check_search_gaps, find_readers, require_unused};
use super::rotations::may_roll_back_soon;
use crate::aws::AwsErrorKind;
use crate::context::READ_LAG;
use crate::domain::text::{duration_between, list};
use crate::domain::{
    HookPoint, Inventory, Problem, Reader, ReaderKind, Remedy, SecretChange, SecretName,
    SecretValue, VersionId,
};
use crate::exec::history::{
    copies_of, exposure_window, has_exposed_tasks, old_value, old_value_for_hooks, written_value,
};
use crate::exec::rollback_route::{RollbackRoute, find_rollback_route};
use crate::exec::{Question, ReadContext, StepError, StepResult};
use crate::machine::{Goal, Outcome, Step};

/// Checks `OldValueNotInUse`.
pub async fn check_old_value_unused(cx: &ReadContext, inventory: &Inventory) -> StepResult {
    let plan = &cx.rotation.header.plan;
    let mut hooks = Step::Delete.hook_points().into_iter().flat_map(|point| plan.hooks_at(point));
    let hooks_get_values = hooks.any(|id| plan.hook(id).is_some_and(|hook| hook.receives_values));
    let mut users = Vec::new();
    for change in cx.rotation.header.scope.changes.iter().filter(|change| change.changes_value()) {
        let Some(old) = &change.old else { continue };
        if hooks_get_values {
            check_old_is_not_new(cx, change).await?;
        }
        let parts = old_value(cx, change).await?.map(|value| change.affected_old_parts(&value));
        users.extend(users_of_copies(cx, inventory, old, change, parts).await?);
        if change.is_in_place() {
            let written_at = cx.rotation.last_written_version(old).and_then(|ours| ours.written_at);
            let readers = readers_of_earlier_version(inventory, old, written_at);
            users.extend(readers.map(ToString::to_string));
        }
    }
    if users.is_empty() {
        let coverage = without_ignored(cx, inventory, inventory.find_readers([])).coverage;
        return check_search_gaps(cx, &coverage, "nothing is revoked");
    }
    Err(GuardError::OldValueInUse(list(users)).into())
}

/// Checks that the old and new values differ. If someone has copied one over the other, a hook
/// would be told to revoke the value that is in use.
async fn check_old_is_not_new(cx: &ReadContext, change: &SecretChange) -> StepResult {
    let old = old_value_for_hooks(cx, change).await?;
    let new = cx.read_one(&change.new).await?;
    if let Some((old, new)) = old.zip(new)
        && change.has_same_parts(&old, &new.value)
    {
        return Err(GuardError::OldValueIsCurrent(change.new.clone()).into());
    }
    Ok(())
}

/// Describes everything that references a copy of `name` which still contains one of `parts`, may
/// roll back to such a copy, or read the copy before it was overwritten. If the parts are no longer
/// known, any copy counts.
async fn users_of_copies(
    cx: &ReadContext,
    inventory: &Inventory,
    name: &SecretName,
    rotated: &SecretChange,
    parts: Option<Vec<Option<SecretValue>>>,
) -> StepResult<Vec<String>> {
    let others = cx.other_rotations().await?;
    let mut copies = copies_of(name, rotated, others.iter().chain([&cx.rotation]));
    let changes = &cx.rotation.header.scope.changes;
    copies
        .retain(|copy| changes.iter().all(|change| change.new != *copy || !change.changes_value()));
    let mut users = Vec::new();
    for found in without_ignored(cx, inventory, inventory.find_readers(&copies)).secrets {
        let rollbacks = others.iter().filter(|other| {
            may_roll_back_soon(other) && other.header.scope.old_secrets().contains(&found.name)
        });
        let rollbacks = rollbacks
            .map(|other| format!("a rollback of rotation {} (finish or abandon it)", other.id()));
        let readers: Vec<_> =
            found.readers.iter().map(ToString::to_string).chain(rollbacks).collect();
        if readers.is_empty() {
            continue;
        }
        let current = match cx.context.aws.secrets.read(std::slice::from_ref(&found.name)).await {
            Err(error) if error.kind == AwsErrorKind::Denied => None,
            read => read?.remove(&found.name),
        };
        let has_a_part = match (&parts, &current) {
            // Assume the worst if either value is unknown. Even if the copy was deleted, running
            // tasks still have its value.
            (None, _) | (_, None) => true,
            (Some(parts), Some(current)) => {
                parts.iter().flatten().any(|part| part.overlaps(&current.value))
            }
        };
        if has_a_part {
            users.push(format!("{} through {}", list(readers), found.name));
        } else if let Some(current) = current
            // A parameter at version 1 has never been overwritten.
            && current.version.id != VersionId::Number(1)
        {
            let written_at = current.version.written_at;
            let readers = readers_of_earlier_version(inventory, &found.name, written_at);
            users
                .extend(readers.map(|reader| {
                    format!("{reader} through an earlier version of {}", found.name)
                }));
        }
    }
    Ok(users)
}

/// Returns the readers of a secret that was overwritten at `written_at` which select a version, or
/// have a task that started before reads were sure to show that write.
fn readers_of_earlier_version<'a>(
    inventory: &'a Inventory,
    name: &'a SecretName,
    written_at: Option<Timestamp>,
) -> impl Iterator<Item = &'a Reader> {
    let is_older = move |created_at: Option<Timestamp>| {
        let times = written_at.zip(created_at);
        times.is_none_or(|(written, created)| duration_between(written, created) < READ_LAG)
    };
    let readers = inventory.workloads.iter().filter(|(_, mentions)| mentions.references(name));
    let readers = readers.filter(move |(reader, mentions)| {
        let is_pinned = mentions
            .secrets
            .iter()
            .any(|mention| mention.name == *name && mention.version.is_some());
        is_pinned
            || match (reader.service(), &reader.kind) {
                (Some(service), _) => {
                    let tasks = inventory.tasks.get(service);
                    tasks.is_some_and(|tasks| tasks.iter().any(|task| is_older(task.created_at)))
                }
                (None, ReaderKind::Task { id, .. }) => {
                    is_older(inventory.task_created_at.get(id).copied())
                }
                (None, _) => has_running_tasks(reader),
            }
    });
    readers.map(|(reader, _)| reader)
}

/// Whether `reader` is of a kind that has running tasks, as opposed to only starting them later.
fn has_running_tasks(reader: &Reader) -> bool {
    match reader.kind {
        ReaderKind::Service(_)
        | ReaderKind::ServiceConnect(_)
        | ReaderKind::Express(_)
        | ReaderKind::Daemon { .. }
        | ReaderKind::Task { .. } => true,
        ReaderKind::Trigger { .. }
        | ReaderKind::Family(_)
        | ReaderKind::Undeployed(_)
        | ReaderKind::Share(_)
        | ReaderKind::Resource { .. }
        | ReaderKind::Principal(_) => false,
    }
}

/// Checks `NewValueNotInUse`, before a hook at `hook_point` is undone.
pub async fn check_new_value_unused(
    cx: &ReadContext,
    inventory: &Inventory,
    hook_point: HookPoint,
) -> StepResult {
    if !cx.rotation.has_rollback_goal() {
        return Ok(());
    }
    let header = &cx.rotation.header;
    let names: Vec<_> = header.scope.required_secrets().cloned().collect();
    let mut search = without_ignored(cx, inventory, find_readers(cx, inventory, &names).await?);

    let mut keeping_new_value = BTreeSet::new();
    let readers: BTreeSet<_> = search.readers().collect();
    for reader in readers {
        if keeps_the_new_value(cx, reader, hook_point).await? {
            keeping_new_value.insert(reader.clone());
        }
    }
    search = search.without_readers(|reader| !keeping_new_value.contains(reader));

    // Once the services are rolled back, the secrets that we created are about to be deleted.
    // Their readers block that in any case, so there is nothing to consent to.
    if !hook_point.is_between_update_and_delete()
        && !header.plan.in_place
        && !header.plan.use_existing
    {
        let mut created = search.clone();
        created.secrets.retain(|secret| cx.new_names().any(|name| *name == secret.name));
        require_unused(cx, &created, "the new value is not revoked").await?;
    }

    let mut users: Vec<_> = keeping_new_value.iter().map(ToString::to_string).collect();
    for change in header.scope.changes.iter().filter(|change| change.changes_value()) {
        if let Some(value) = written_value(cx, &change.new).await? {
            check_not_rewritten_in_place(cx, change, &value).await?;
            let parts = Some(change.affected_parts(&value));
            users.extend(users_of_copies(cx, inventory, &change.new, change, parts).await?);
        }
    }
    if users.is_empty() || cx.rotation.consent().allow_outdated_values {
        return Ok(());
    }
    let mut problem = Problem::from(GuardError::NewValueInUse(list(users)));
    let is_our_service = |reader: &Reader| {
        cx.rotation.targets().iter().any(|target| Some(&target.service) == reader.service())
    };
    if keeping_new_value.iter().any(is_our_service) {
        problem = problem.offering(Remedy::Rebase);
    }
    Err(StepError::needs_consent(Question::RevokeValueInUse, problem))
}

/// Checks that a secret which was restored in place has not been given our value again since.
async fn check_not_rewritten_in_place(
    cx: &ReadContext,
    change: &SecretChange,
    ours: &SecretValue,
) -> StepResult {
    if !change.is_in_place() || cx.rotation.overwritten_secrets().is_some() {
        return Ok(());
    }
    let is_ours = |value: &SecretValue| change.affected_parts(value) == change.affected_parts(ours);
    if cx.read_one(&change.new).await?.is_some_and(|stored| is_ours(&stored.value))
        && !old_value(cx, change).await?.as_ref().is_some_and(is_ours)
    {
        return Err(GuardError::NewValueWrittenAgain(change.new.clone()).into());
    }
    Ok(())
}

/// Whether `reader` of a new secret has the new value, and this rollback will not change that.
async fn keeps_the_new_value(
    cx: &ReadContext,
    reader: &Reader,
    hook_point: HookPoint,
) -> StepResult<bool> {
    let rotation = &cx.rotation;
    let Some(Goal::Rollback { to, .. }) = rotation.goal() else { return Ok(false) };
    let in_place = rotation.header.plan.in_place;
    let stays_in_place = to != Step::Create && rotation.overwritten_secrets().is_some();

    if hook_point.is_between_update_and_delete() {
        if let Some(target) =
            rotation.targets().iter().find(|target| Some(&target.service) == reader.service())
        {
            // A rollback of step 4 alone asks for exactly this undo, with the same tasks running.
            if to > Step::Update {
                return Ok(false);
            }
            let others = cx.other_rotations().await?;
            let route = find_rollback_route(cx, target, to, &BTreeSet::new(), &others).await?;
            return Ok(match route {
                RollbackRoute::Unneeded | RollbackRoute::Direct => stays_in_place,
                RollbackRoute::Rebase(_) => stays_in_place || !rotation.consent().rebase,
                RollbackRoute::Blocked(_) => true,
            });
        }
        if let ReaderKind::Trigger { id, .. } = &reader.kind
            && let Some(trigger) =
                rotation.header.scope.triggers.iter().find(|trigger| trigger.id == *id)
            // A trigger that someone else has pointed at another revision is not reverted.
            && (to > Step::Update
                || reader.revision.as_ref() == rotation.copy_of(Step::Register, &trigger.revision))
        {
            return Ok(false);
        }
    }
    if !in_place {
        let sources = rotation.header.scope.source_revisions();
        let mut copies =
            sources.into_iter().filter_map(|source| rotation.copy_of(Step::Register, source));
        let is_latest = reader.uses_latest_revision || matches!(reader.kind, ReaderKind::Family(_));
        let follows_our_copy =
            is_latest && copies.any(|copy| Some(copy) == reader.revision.as_ref());
        // It stops referencing the new secrets by itself, when step 2 is undone.
        return Ok(!(follows_our_copy
            && (to <= Step::Register || hook_point.is_between_update_and_delete())));
    }
    if !has_running_tasks(reader) {
        return Ok(false);
    }
    if stays_in_place {
        return Ok(true);
    }
    let Some(service) = reader.service() else { return Ok(exposure_window(cx).is_some()) };
    let update = rotation.effect(&Step::Update.service(service));
    match update.and_then(|effect| effect.undo_outcome.as_ref()) {
        Some(Outcome::Deployed(_) | Outcome::Unneeded) => Ok(false),
        _ => has_exposed_tasks(cx, service).await,
    }
}
