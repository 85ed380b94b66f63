//! The trash, in the store that a value came from: no value's last copy is ever deleted.

use std::slice;

use super::delete_batch::{PendingDeletion, erase};
use super::secrets::{put, with_tags};
use crate::aws::PolicyStatements;
use crate::domain::{ErrorKind, Metadata, Remedy, SecretName, SecretValue, StoredValue, TRASH_OF};
use crate::exec::guards::{Blocked, ExpectedVersion, Write};
use crate::exec::{ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{
    EffectPhase, Event, Intent, Outcome, Resource, Slot, State, Step, SurvivingCopy,
};

/// The copies that `step` has in the trash, oldest first: slot, name, and whose value it is.
fn trash_of(cx: &ReadContext, step: Step) -> Vec<(Slot, SecretName, SecretName)> {
    let copies = cx.rotation.trash().into_iter();
    let live = copies.filter(|(slot, ..)| slot.step == step && cx.phase(slot).is_some());
    live.map(|(slot, copy, of)| (slot.clone(), copy.clone(), of.clone())).collect()
}

/// The newest copy of `name`'s value that is really there. Copies whose fate the journal does
/// not know are settled on the way.
pub async fn find_in_trash(
    cx: &mut StepContext,
    step: Step,
    name: &SecretName,
) -> StepResult<Option<(SecretName, StoredValue)>> {
    for (slot, copy, _) in trash_of(cx, step).into_iter().rev().filter(|(.., of)| of == name) {
        cx.let_reads_catch_up(step).await;
        let Some(stored) = cx.read_one(&copy).await? else {
            cx.undone(&slot, Outcome::Unneeded).await?;
            continue;
        };
        if cx.phase(&slot) == Some(EffectPhase::Undoing) {
            cx.withdraw(&slot).await?;
        }
        if cx.phase(&slot) == Some(EffectPhase::Doing) {
            cx.finish(&slot, Outcome::Written(stored.edition)).await?;
        }
        return Ok(Some((copy, stored)));
    }
    Ok(None)
}

/// `None` if the operator has turned the trash off.
pub async fn keep_in_trash(
    cx: &mut StepContext,
    step: Step,
    name: &SecretName,
    value: &SecretValue,
) -> StepResult<Option<SurvivingCopy>> {
    let Some(prefix) = cx.rotation.cleanup().trash.clone() else { return Ok(None) };
    if let Some((copy, kept)) = find_in_trash(cx, step, name).await?
        && kept.value == *value
    {
        guard_like(cx, step, name, &copy).await?;
        return Ok(Some(SurvivingCopy { name: copy, edition: kept.edition }));
    }

    cx.doing(format!("Copying {name} to the trash"));
    let described = cx.context.aws.secrets.describe(slice::from_ref(name)).await?;
    let original = with_tags(cx, name, &described).await?;
    // Numbers are never used twice, so a copy never has to wait for a deleted name.
    let number = cx.rotation.trash().len() + 1;
    let copy = name.beside(&prefix, &format!("{}/{number}", cx.rotation.id()))?;
    let slot = step.on(Resource::Trash(copy.clone()));
    let like = Metadata {
        key: original.key,
        tier: original.tier,
        // A tag's value is too short for the longest names.
        description: Some(format!("{TRASH_OF}{name}")),
        tags: cx.stamp(&slot).onto(&original.tags),
        ..Metadata::plain_for(&copy)
    };
    let intent = WriteIntent::Apply(slot.clone(), Intent::Trash { of: name.clone() });
    let edition =
        put(cx, intent, &copy, value, &like, &cx.stamp(&slot).token()).await.map_err(|halt| {
            match halt {
                StepError::Problem(problem) if problem.kind == ErrorKind::Error => {
                    problem.offering(Remedy::ChangeTrash).into()
                }
                halt => halt,
            }
        })?;
    cx.finish(&slot, Outcome::Written(edition)).await?;

    guard_like(cx, step, name, &copy).await?;
    Ok(Some(SurvivingCopy { name: copy, edition }))
}

/// Whoever is barred from a secret is barred from its copy.
async fn guard_like(
    cx: &mut StepContext,
    step: Step,
    name: &SecretName,
    copy: &SecretName,
) -> StepResult {
    let secrets = cx.context.aws.secrets.clone();
    if secrets.has_policy(name).await? {
        cx.let_reads_catch_up_on(&step.on(Resource::Trash(copy.clone()))).await;
        cx.write(Write::Annotate, [], async |aws| {
            aws.secrets.copy_policy(name, copy, PolicyStatements::Denials).await
        })
        .await?;
    }
    Ok(())
}

pub async fn clear_trash(cx: &mut StepContext, step: Step) -> StepResult {
    let copies = trash_of(cx, step);
    cx.let_reads_catch_up(step).await;
    let names = copies.iter().flat_map(|(_, copy, of)| [copy.clone(), of.clone()]);
    let live = cx.context.aws.secrets.read(&Vec::from_iter(names)).await?;
    let mut doomed = Vec::new();
    for (slot, name, of) in copies {
        match live.get(&name) {
            None => cx.undone(&slot, Outcome::Removed).await?,
            Some(copy) if live.get(&of).is_some_and(|original| original.value == copy.value) => {
                let survivor =
                    live.get(&of).map(|it| SurvivingCopy { name: of, edition: it.edition });
                let secret = ExpectedVersion { name, edition: copy.edition, survivor };
                doomed.push(PendingDeletion { secret, intent: WriteIntent::Undo(slot) });
            }
            Some(_) => cx.undone(&slot, Outcome::LeftAlone).await?,
        }
    }

    // A copy that is held harms nobody by staying, so it must not stop the rotation.
    match erase(cx, Write::DeleteTrash, doomed, &mut Blocked::default()).await {
        Err(StepError::Problem(problem)) if problem.kind == ErrorKind::Refused => {}
        erased => erased?,
    }
    for (slot, ..) in trash_of(cx, step) {
        cx.undone(&slot, Outcome::LeftAlone).await?;
    }
    Ok(())
}

/// The one deletion that cannot be undone.
pub async fn purge(cx: &mut StepContext) -> StepResult {
    let state = cx.rotation.state();
    if !state.is_finished() && state != State::AwaitingDeletion {
        return Err(ErrorKind::Refused
            .problem(format!("rotation {} may still need its trash", cx.rotation.id()))
            .next("Finish it, roll it back or abandon it first.")
            .into());
    }
    cx.record(Event::Purging { by: cx.context.operator.clone() }).await?;
    let copies = cx.rotation.in_trash().into_iter();
    let copies: Vec<_> = copies.map(|it| (it.slot.step, it.copy.clone())).collect();
    let names: Vec<_> = copies.iter().map(|(_, name)| name.clone()).collect();
    cx.let_reads_catch_up(Step::Create).await;
    cx.let_reads_catch_up(Step::Delete).await;
    let live = cx.context.aws.secrets.read(&names).await?;
    let mut doomed = Vec::new();
    for (step, name) in &copies {
        let slot = step.on(Resource::Purge(name.clone()));
        match live.get(name) {
            Some(StoredValue { edition, .. }) => {
                let secret =
                    ExpectedVersion { name: name.clone(), edition: *edition, survivor: None };
                doomed.push(PendingDeletion {
                    secret,
                    intent: WriteIntent::Apply(slot, Intent::Purge),
                });
            }
            None => {
                cx.begin(&slot, Intent::Purge).await?;
                cx.finish(&slot, Outcome::Unneeded).await?;
            }
        }
    }
    let mut blocked = Blocked::default();
    erase(cx, Write::DeleteTrash, doomed, &mut blocked).await?;
    let foreign = blocked.take_foreign();
    for (step, name) in copies.into_iter().filter(|(_, name)| foreign.contains(name)) {
        let slot = step.on(Resource::Purge(name));
        cx.begin(&slot, Intent::Purge).await?;
        cx.finish(&slot, Outcome::LeftAlone).await?;
    }
    blocked.into_result()
}
