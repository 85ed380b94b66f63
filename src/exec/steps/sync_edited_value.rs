//! An old parameter whose value changed after step 1, and carrying that value over.

use std::slice;

use super::delete::{CurrentValues, twin};
use super::secrets::{read_back, with_tags};
use crate::aws::AwsError;
use crate::domain::text::between;
use crate::domain::{
    ErrorKind, Remedy, SecretChange, SecretName, SecretValue, SecretVersion, StoredValue,
    ValueOrigin,
};
use crate::exec::guards::{ExpectedVersion, Write};
use crate::exec::history::written_value;
use crate::exec::{ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Intent, Outcome, Step};
use crate::query::YOUNGEST;

/// Whether `old` has a value that this rotation has not seen, and that no successor has.
pub async fn was_edited(
    cx: &ReadContext,
    old: &SecretName,
    live: &CurrentValues,
) -> Result<bool, AwsError> {
    let Some(now) = live.get(old) else { return Ok(false) };
    let known: Vec<_> = cx.rotation.known_editions(old).collect();
    if twin(cx, old, live).is_some() || known.iter().any(|then| then.is(now.edition)) {
        return Ok(false);
    }
    if cx.rotation.header.scope.is_sweep() {
        return Ok(now.edition.written_at.is_none_or(|at| between(at, cx.now()) < YOUNGEST));
    }
    // Writing the same value again, as infrastructure tools do, adds a version too.
    for then in known.into_iter().filter(|then| now.edition.may_follow(*then)) {
        let earlier = cx.context.aws.secrets.read_version(old, then.version).await?;
        if earlier.is_some_and(|it| it.edition.is(then) && it.value == now.value) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether a successor no longer has the value that this rotation last gave it.
pub async fn successor_was_edited(
    cx: &ReadContext,
    old: &SecretName,
    live: &CurrentValues,
) -> Result<bool, AwsError> {
    for SecretChange { new, .. } in cx.rotation.header.scope.successors(old) {
        if let Some(now) = live.get(new).filter(|_| cx.rotation.written(new).is_some())
            && written_value(cx, new).await?.is_none_or(|ours| ours != now.value)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn was_carried(cx: &ReadContext, old: &SecretName) -> bool {
    let mut successors = cx.rotation.header.scope.successors(old);
    successors.any(|change| cx.phase(&Step::Delete.carry(&change.new)).is_some())
}

/// To its renamed successor, or else to those that were given a new value.
pub async fn carry(
    cx: &mut StepContext,
    old: &SecretName,
    value: &SecretValue,
    live: &mut CurrentValues,
) -> StepResult {
    let mut successors: Vec<_> = cx.rotation.header.scope.successors(old).cloned().collect();
    if successors.iter().any(|change| change.origin == ValueOrigin::Copy) {
        successors.retain(|change| change.origin == ValueOrigin::Copy);
    }
    let is_partial = |change: &SecretChange| change.field.is_some() || !change.fields.is_empty();
    if cx.rotation.header.plan.use_existing
        || successors.is_empty()
        || successors.iter().any(is_partial)
    {
        return Err(ErrorKind::Refused
            .problem(format!("the newer value of {old} is not carried over"))
            .because("this rotation has made no parameter that could take it")
            .next("Copy what is needed to the new name yourself.")
            .offering(Remedy::DiscardNewerValue)
            .into());
    }
    for SecretChange { new, .. } in successors {
        let Some(overwritten) = live.get(&new) else { continue };
        let slot = Step::Delete.carry(&new);
        // After a second edit, an undo still goes back to what was there before the first.
        let first = cx.rotation.live(&slot).map(|effect| effect.intent.clone());
        let intent = first.unwrap_or(Intent::Overwrite { former: overwritten.edition });
        let stored = overwrite(
            cx,
            Write::Carry,
            WriteIntent::Apply(slot.clone(), intent),
            &new,
            overwritten.edition,
            value,
        )
        .await?;
        cx.finish(&slot, Outcome::Written(stored.edition)).await?;
        live.insert(new, stored);
    }
    Ok(())
}

/// Gives `name` a new version, if it is still at `edition`.
pub async fn overwrite(
    cx: &mut StepContext,
    write: fn(ExpectedVersion) -> Write,
    intent: WriteIntent,
    name: &SecretName,
    edition: SecretVersion,
    value: &SecretValue,
) -> StepResult<StoredValue> {
    let secrets = cx.context.aws.secrets.clone();
    let described = secrets.describe(slice::from_ref(name)).await?;
    let like = with_tags(cx, name, &described).await?.with_room_for(value);
    // Step 1's token tells its version after a lost reply. The others only have to be new.
    let token = match &intent {
        WriteIntent::Apply(slot, _) if slot.step == Step::Create => cx.stamp(slot).token(),
        _ => {
            format!("changeover-{}-record-{:020}", cx.rotation.id(), cx.rotation.records())
        }
    };
    let write = write(ExpectedVersion { name: name.clone(), edition, survivor: None });
    match cx
        .write(write, [intent], async |aws| aws.secrets.overwrite(name, value, &like, &token).await)
        .await
    {
        Err(StepError::Blocked(_)) => {
            let problem = ErrorKind::Unavailable.problem(format!("{name} keeps changing"));
            return Err(StepError::Retry(problem.next("Resume once nobody else is writing it.")));
        }
        written => written?,
    }
    Ok(StoredValue { edition: read_back(cx, name, value).await?, value: value.clone() })
}

pub async fn settle_carries(cx: &mut StepContext) -> StepResult {
    for SecretChange { new, .. } in cx.rotation.header.scope.changes.clone() {
        let slot = Step::Delete.carry(&new);
        let Some(effect) = cx.rotation.live(&slot).filter(|it| it.phase == EffectPhase::Doing)
        else {
            continue;
        };
        let Intent::Overwrite { former } = effect.intent else { continue };
        match cx.read_one(&new).await?.filter(|now| !now.edition.is(former)) {
            Some(now) => cx.finish(&slot, Outcome::Written(now.edition)).await?,
            None => cx.withdraw(&slot).await?,
        }
    }
    Ok(())
}

/// Only while the old parameter has the carried value too: any other is someone's later edit.
pub async fn uncarry(cx: &mut StepContext, changes: &[SecretChange]) -> StepResult {
    cx.let_reads_catch_up(Step::Delete).await;
    let secrets = cx.context.aws.secrets.clone();
    for SecretChange { old, new, .. } in changes {
        let slot = Step::Delete.carry(new);
        let then = match cx.rotation.live(&slot).map(|effect| &effect.intent) {
            Some(&Intent::Overwrite { former }) => {
                secrets.read_version(new, former.version).await?
            }
            _ => None,
        };
        let live = secrets.read(&Vec::from_iter(old.iter().chain([new]).cloned())).await?;
        let outcome = match (then, live.get(new)) {
            (Some(then), Some(now)) if then.value == now.value => Outcome::Unneeded,
            (Some(then), Some(now))
                if old.iter().filter_map(|old| live.get(old)).any(|it| it.value == now.value) =>
            {
                let intent = WriteIntent::Undo(slot.clone());
                Outcome::Written(
                    overwrite(cx, Write::Carry, intent, new, now.edition, &then.value)
                        .await?
                        .edition,
                )
            }
            _ => Outcome::LeftAlone,
        };
        cx.undone(&slot, outcome).await?;
    }
    Ok(())
}
