//! Guards on who has a value, for hooks that may revoke it.
//!
//! A value is used under its own name, under every name that a rotation in the same store has
//! copied it to, and by running tasks that read it when they started.

use std::collections::BTreeSet;

use super::readers::{accept_gaps, block_what_is_read, find_readers};
use super::rotations::may_roll_back_soon;
use crate::aws::AwsErrorKind;
use crate::domain::text::list;
use crate::domain::{
    ErrorKind, HookPoint, Inventory, Reader, ReaderKind, Remedy, SecretChange, SecretName,
    SecretValue, Task,
};
use crate::exec::history::{
    copies_of, exposure, has_exposed_tasks, old_value, old_value_for_hooks, written_value,
};
use crate::exec::rollback_route::{RollbackRoute, way_back};
use crate::exec::{Question, ReadContext, StepError, StepResult};
use crate::machine::{Goal, Outcome, Step};

pub async fn old_value_is_unused(cx: &ReadContext, census: &Inventory) -> StepResult {
    let plan = &cx.rotation.header.plan;
    let mut hooks = Step::Delete.moments().into_iter().flat_map(|it| plan.hooks_at(it));
    let hooks_get_values = hooks.any(|id| plan.hook(id).is_some_and(|it| it.values));
    let mut users = Vec::new();
    for change in cx.rotation.header.scope.changes.iter().filter(|it| it.changes_value()) {
        let Some(old) = &change.old else { continue };
        if hooks_get_values {
            check_old_is_not_new(cx, change).await?;
        }
        let parts = old_value(cx, change).await?.map(|it| change.old_parts_of(&it));
        users.extend(users_of_copies(cx, census, old, change, parts).await?);
        if change.is_in_place() {
            users.extend(with_the_earlier_version(cx, census, old).map(ToString::to_string));
        }
    }
    if users.is_empty() {
        return accept_gaps(cx, &census.coverage(), "nothing is revoked");
    }
    Err(ErrorKind::Refused
        .problem("the hooks of step 5 do not run, because the old value may still be in use")
        .because(list(users))
        .next("Give those the new value and redeploy them, then resume.")
        .into())
}

/// If someone has copied one value over the other, a hook would be told to revoke the live one.
async fn check_old_is_not_new(cx: &ReadContext, change: &SecretChange) -> StepResult {
    let old = old_value_for_hooks(cx, change).await?;
    let new = cx.read_one(&change.new).await?;
    if old
        .zip(new)
        .is_some_and(|(old, new)| change.old_parts_of(&old) == change.parts_of(&new.value))
    {
        return Err(ErrorKind::Refused
            .problem(format!(
                "nothing is revoked, because the old value and that of {} are the same",
                change.new
            ))
            .next("Revoke what needs revoking by hand, then abandon the rotation.")
            .into());
    }
    Ok(())
}

/// What references a copy of `name` that still has one of `parts`, or may roll back to one. If
/// the parts are no longer known, any copy counts.
async fn users_of_copies(
    cx: &ReadContext,
    census: &Inventory,
    name: &SecretName,
    about: &SecretChange,
    parts: Option<Vec<Option<SecretValue>>>,
) -> StepResult<Vec<String>> {
    let others = cx.other_rotations().await?;
    let mut copies = copies_of(name, about, others.iter().chain([&cx.rotation]));
    copies.retain(|copy| {
        cx.rotation.header.scope.changes.iter().all(|it| it.new != *copy || !it.changes_value())
    });
    let mut users = Vec::new();
    for found in census.evidence(&copies).parameters {
        let returning = others
            .iter()
            .filter(|it| may_roll_back_soon(it) && it.header.scope.olds().contains(&found.name));
        let returning = returning.map(|it| format!("a rollback of rotation {}", it.id()));
        let readers: Vec<_> =
            found.readers.iter().map(ToString::to_string).chain(returning).collect();
        if readers.is_empty() {
            continue;
        }
        let current = match cx.context.aws.secrets.read(std::slice::from_ref(&found.name)).await {
            Err(error) if error.fault == AwsErrorKind::Denied => None,
            read => read?.remove(&found.name),
        };
        let has_a_part = match (&parts, current) {
            // It may be unreadable to us. If it was deleted, running tasks still have its value.
            (None, _) | (_, None) => true,
            (Some(parts), Some(current)) => {
                parts.iter().flatten().any(|part| part.overlaps(&current.value))
            }
        };
        if has_a_part {
            users.push(format!("{} through {}", list(readers), found.name));
        }
    }
    Ok(users)
}

/// In place: the readers that select an earlier version, or have a task from before our write.
fn with_the_earlier_version<'a>(
    cx: &'a ReadContext,
    census: &'a Inventory,
    name: &'a SecretName,
) -> impl Iterator<Item = &'a Reader> {
    let written_at = cx.rotation.written(name).and_then(|it| it.written_at);
    let is_older = move |task: &Task| written_at.is_none() || task.created_at <= written_at;
    let readers = census.launchers.iter().filter(|(_, mentions)| mentions.names(name));
    let readers = readers.filter(move |(reader, mentions)| {
        let is_pinned = mentions.parameters.iter().any(|it| it.name == *name && it.pinned);
        is_pinned
            || match reader.service() {
                Some(service) => {
                    census.tasks.get(service).is_some_and(|tasks| tasks.iter().any(is_older))
                }
                None => has_running_tasks(reader),
            }
    });
    readers.map(|(reader, _)| reader)
}

fn has_running_tasks(reader: &Reader) -> bool {
    match reader.launcher {
        ReaderKind::Service(_)
        | ReaderKind::ServiceConnect(_)
        | ReaderKind::Express(_)
        | ReaderKind::Daemon { .. }
        | ReaderKind::Task { .. } => true,
        ReaderKind::Trigger { .. }
        | ReaderKind::Family(_)
        | ReaderKind::Undeployed(_)
        | ReaderKind::Share(_) => false,
    }
}

pub async fn new_value_is_unused(
    cx: &ReadContext,
    census: &Inventory,
    moment: HookPoint,
) -> StepResult {
    if !cx.rotation.is_going_back() {
        return Ok(());
    }
    let header = &cx.rotation.header;
    let names: Vec<_> = header.scope.needed().cloned().collect();
    let mut evidence = find_readers(cx, census, &names).await?;

    let mut staying = BTreeSet::new();
    for reader in BTreeSet::from_iter(evidence.readers()) {
        if keeps_the_new_value(cx, reader, moment).await? {
            staying.insert(reader.clone());
        }
    }
    evidence = evidence.without(|reader| !staying.contains(reader));

    // Once the services are back, the secrets that we created are about to go. Their readers
    // block that in any case, so there is nothing to consent to.
    if !moment.may_switch() && !header.plan.in_place && !header.plan.use_existing {
        let mut created = evidence.clone();
        created.parameters.retain(|it| cx.new_names().any(|name| *name == it.name));
        cx.evidence.note_readers(&created);
        block_what_is_read(cx, &created).await?;
        accept_gaps(cx, &created.coverage, "no hook is undone")?;
    }

    let mut users: Vec<_> = staying.iter().map(ToString::to_string).collect();
    for change in header.scope.changes.iter().filter(|it| it.changes_value()) {
        if let Some(value) = written_value(cx, &change.new).await? {
            check_not_back_in_place(cx, change, &value).await?;
            users.extend(
                users_of_copies(cx, census, &change.new, change, Some(change.parts_of(&value)))
                    .await?,
            );
        }
    }
    if users.is_empty() || cx.rotation.consent().stale {
        return Ok(());
    }
    let mut problem = ErrorKind::Refused
        .problem(format!("the undo of {moment} may revoke a value that others still use"))
        .because(list(users))
        .next("Move or redeploy them, then resume.");
    if staying
        .iter()
        .any(|reader| cx.rotation.targets().iter().any(|it| Some(&it.service) == reader.service()))
    {
        problem = problem.offering(Remedy::Rebase);
    }
    Err(StepError::asking(Question::RevokeValueInUse, problem))
}

/// A value that was restored in place may have been overwritten with ours again since.
async fn check_not_back_in_place(
    cx: &ReadContext,
    change: &SecretChange,
    ours: &SecretValue,
) -> StepResult {
    if !change.is_in_place() || cx.rotation.overwritten().is_some() {
        return Ok(());
    }
    let is_ours = |value: &SecretValue| change.parts_of(value) == change.parts_of(ours);
    if cx.read_one(&change.new).await?.is_some_and(|it| is_ours(&it.value))
        && !old_value(cx, change).await?.as_ref().is_some_and(is_ours)
    {
        return Err(ErrorKind::Refused
            .problem(format!("no hook is undone, because {} has the new value again", change.new))
            .next("Write the earlier value, redeploy and resume; or go forward.")
            .into());
    }
    Ok(())
}

/// Whether `reader` of a new secret has the new value, and this rollback will not change that.
async fn keeps_the_new_value(
    cx: &ReadContext,
    reader: &Reader,
    moment: HookPoint,
) -> StepResult<bool> {
    let rotation = &cx.rotation;
    let Some(Goal::Back { to, .. }) = rotation.goal() else { return Ok(false) };
    let in_place = rotation.header.plan.in_place;
    let stays_in_place = to != Step::Create && rotation.overwritten().is_some();

    if moment.may_switch() {
        if let Some(target) =
            rotation.targets().iter().find(|it| Some(&it.service) == reader.service())
        {
            // Going back only as far as the watch asks for exactly this undo, under the same tasks.
            if to > Step::Update {
                return Ok(false);
            }
            let others = cx.other_rotations().await?;
            return Ok(match way_back(cx, target, to, &BTreeSet::new(), &others).await? {
                RollbackRoute::Unneeded | RollbackRoute::Direct => stays_in_place,
                RollbackRoute::Rebase(_) => stays_in_place || !rotation.consent().rebase,
                RollbackRoute::Blocked(_) => true,
            });
        }
        if let ReaderKind::Trigger { id, .. } = &reader.launcher
            && rotation.header.scope.triggers.iter().any(|it| it.id == *id)
        {
            return Ok(false);
        }
    }
    if !in_place {
        let sources = rotation.header.scope.sources();
        let mut copies = sources.into_iter().filter_map(|it| rotation.copy_of(Step::Register, it));
        let is_latest = reader.floating || matches!(reader.launcher, ReaderKind::Family(_));
        let follows_our_copy =
            is_latest && copies.any(|copy| Some(copy) == reader.revision.as_ref());
        // It stops reading the new names by itself, when step 2 is undone.
        return Ok(!(follows_our_copy && (to <= Step::Register || moment.may_switch())));
    }
    if !has_running_tasks(reader) {
        return Ok(false);
    }
    if stays_in_place {
        return Ok(true);
    }
    let Some(service) = reader.service() else { return Ok(exposure(cx).is_some()) };
    match rotation.effect(&Step::Update.service(service)).and_then(|it| it.undo_outcome.as_ref()) {
        Some(Outcome::Deployed(_) | Outcome::Unneeded) => Ok(false),
        _ => has_exposed_tasks(cx, service).await,
    }
}
