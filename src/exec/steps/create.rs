//! Step 1: create the new parameters. Its undo removes those that this rotation made.

use std::collections::BTreeMap;

use futures::future::OptionFuture;

use super::Reversible;
use super::delete_batch::{PendingDeletion, erase, find_blocked, let_our_deployments_end};
use super::post_delete_check::check_after_deleting;
use super::secrets::{let_name_cool, put, stamped_for, taken, with_tags};
use super::trash::keep_in_trash;
use super::values::{forget_values, gather_values, value_for};
use crate::aws::PolicyStatements;
use crate::domain::text::list;
use crate::domain::{
    ErrorKind, Metadata, SecretChange, SecretName, StoredValue, ValueOrigin, VersionId,
};
use crate::exec::guards::{Blocked, ExpectedVersion, Write};
use crate::exec::history::is_ours;
use crate::exec::{StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Intent, Outcome, Step, SurvivingCopy};
use crate::plan::RequiredValue;

/// Step 1: creates the new secrets. Its undo deletes those that this rotation made.
pub struct CreateSecrets<'a>(pub &'a [SecretChange]);

impl Reversible for CreateSecrets<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(changes) = *self;
        let mut left = Vec::new();
        for change in changes {
            if !settle_creation(cx, change).await? {
                left.push(change);
            }
        }
        let olds: Vec<_> = left.iter().filter_map(|change| change.old.clone()).collect();
        let described = cx.context.aws.secrets.describe(&olds).await?;
        gather_values(cx, &left, &described).await?;
        for change in left {
            match cx.rotation.header.plan.use_existing {
                true => accept_existing(cx, change).await?,
                false => create_one(cx, change, &described).await?,
            }
        }
        Ok(())
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(changes) = *self;
        if cx.rotation.header.plan.use_existing {
            for change in changes {
                cx.undone(&Step::Create.secret(&change.new), Outcome::LeftAlone).await?;
            }
            return Ok(());
        }
        cx.let_reads_catch_up(Step::Create).await;
        let names =
            changes.iter().flat_map(|change| change.old.iter().chain([&change.new]).cloned());
        let live = cx.context.aws.secrets.read(&Vec::from_iter(names)).await?;

        let mut ours = Vec::new();
        let mut deleted = Vec::new();
        for change in changes {
            let slot = Step::Create.secret(&change.new);
            match live.get(&change.new) {
                None if cx.phase(&slot) == Some(EffectPhase::Undoing) => {
                    deleted.push(change.new.clone())
                }
                None => cx.undone(&slot, Outcome::Unneeded).await?,
                Some(stored) if cx.rotation.is_going_back() => ours.push((change, stored)),
                // The undo was cut off before it had any effect, and the rotation goes forward again.
                Some(stored) if is_ours(cx, &change.new, stored.edition).await? => {
                    cx.withdraw(&slot).await?
                }
                Some(_) => cx.undone(&slot, Outcome::LeftAlone).await?,
            }
        }

        let mut blocked = Blocked::default();
        check_after_deleting(cx, Step::Create, &deleted, &mut blocked).await?;
        let names: Vec<_> = ours.iter().map(|(change, _)| change.new.clone()).collect();
        if !names.is_empty() {
            let_our_deployments_end(cx).await?;
        }
        find_blocked(cx, Write::DeleteNew, &names, &mut blocked).await?;
        ours.retain(|(change, _)| !blocked.contains(&change.new));

        let mut doomed = Vec::new();
        for (SecretChange { old, new, .. }, stored) in ours {
            let survivor = match old
                .as_ref()
                .and_then(|old| live.get_key_value(old))
                .filter(|(_, it)| it.value == stored.value)
            {
                Some((old, twin)) => {
                    Some(SurvivingCopy { name: old.clone(), edition: twin.edition })
                }
                None => keep_in_trash(cx, Step::Create, new, &stored.value).await?,
            };
            let intent = WriteIntent::Undo(Step::Create.secret(new));
            let secret = ExpectedVersion { name: new.clone(), edition: stored.edition, survivor };
            doomed.push(PendingDeletion { secret, intent });
        }
        erase(cx, Write::DeleteNew, doomed, &mut blocked).await?;
        for name in blocked.take_foreign() {
            cx.undone(&Step::Create.secret(&name), Outcome::LeftAlone).await?;
        }
        blocked.into_result()
    }
}

/// Whether an earlier try, whose outcome was never recorded, turns out to have landed.
async fn settle_creation(cx: &mut StepContext, change: &SecretChange) -> StepResult<bool> {
    let slot = Step::Create.secret(&change.new);
    if cx.phase(&slot) != Some(EffectPhase::Doing) || cx.rotation.header.plan.use_existing {
        return Ok(false);
    }
    cx.let_reads_catch_up(Step::Create).await;
    let Some(StoredValue { edition, .. }) = cx.read_one(&change.new).await? else {
        return Ok(false);
    };
    if !is_ours(cx, &change.new, edition).await? {
        cx.withdraw(&slot).await?;
        return Err(taken(&change.new));
    }
    furnish(cx, change).await?;
    // Someone may have written over it since.
    let first = match edition.version {
        VersionId::Number(_) => VersionId::Number(1),
        id @ VersionId::Id(_) => id.after(&cx.stamp(&slot).token()),
    };
    let ours = if first == edition.version {
        None
    } else {
        cx.context.aws.secrets.read_version(&change.new, first).await?
    };
    cx.finish(&slot, Outcome::Written(ours.map_or(edition, |it| it.edition))).await?;
    forget_values(cx, change);
    Ok(true)
}

async fn create_one(
    cx: &mut StepContext,
    change: &SecretChange,
    described: &BTreeMap<SecretName, Metadata>,
) -> StepResult {
    let slot = Step::Create.secret(&change.new);
    let_name_cool(cx, &change.new).await;
    cx.doing(format!("Creating {}", change.new));
    let was = OptionFuture::from(change.old.as_ref().map(|it| with_tags(cx, it, described)));
    let (read, was) = futures::join!(value_for(cx, change), was);
    let (value, old) = read?;
    let was = was.filter(|_| old.is_some()).transpose()?;
    let like = change.becoming(was.as_ref());
    value
        .check(&change.label(), RequiredValue::new(change, &like, &cx.rotation.header.plan).tier)
        .or_else(|flaw| {
            // What SSM has once taken, it takes again.
            if change.origin == ValueOrigin::Copy && change.old.iter().all(SecretName::is_in_ssm) {
                Ok(())
            } else {
                Err(flaw)
            }
        })?;
    let like = stamped_for(cx, &slot, like, &value);

    // An exact copy of a secret keeps its version's id, which a reference may select.
    let same_id = old.as_ref().filter(|it| {
        change.origin == ValueOrigin::Copy && matches!(it.edition.version, VersionId::Id(_))
    });
    let token =
        same_id.map_or_else(|| cx.stamp(&slot).token(), |it| it.edition.version.to_string());
    let intent =
        WriteIntent::Apply(slot.clone(), Intent::Create { old: old.map(|old| old.edition) });
    let written = put(cx, intent, &change.new, &value, &like, &token).await;
    if !matches!(written, Err(StepError::Retry(_))) {
        forget_values(cx, change);
    }
    let edition = written?;
    furnish(cx, change).await?;
    cx.finish(&slot, Outcome::Written(edition)).await
}

/// Gives a new secret the old one's resource policy, and the versions that references select.
async fn furnish(
    cx: &mut StepContext,
    SecretChange { old, new, pins, .. }: &SecretChange,
) -> StepResult {
    let Some(old) = old.as_ref().filter(|old| !old.is_in_ssm() && !new.is_in_ssm()) else {
        return Ok(());
    };
    let (slot, secrets) = (Step::Create.secret(new), cx.context.aws.secrets.clone());
    if pins.is_empty() && !secrets.has_policy(old).await? {
        return Ok(());
    }
    cx.let_reads_catch_up_on(&slot).await;
    let again =
        cx.rotation.live(&slot).map(|it| WriteIntent::Apply(slot.clone(), it.intent.clone()));
    cx.write(Write::Annotate, again.clone(), async |aws| {
        aws.secrets.copy_policy(old, new, PolicyStatements::All).await
    })
    .await?;
    for pin in pins {
        cx.write(Write::Annotate, again.clone(), async |aws| {
            aws.secrets.copy_version(old, new, pin).await
        })
        .await?;
    }
    Ok(())
}

async fn accept_existing(cx: &mut StepContext, change: &SecretChange) -> StepResult {
    let (value, old) = value_for(cx, change).await?;
    forget_values(cx, change);
    let flaw = match cx.read_one(&change.new).await? {
        Some(existing) if existing.value == value => {
            let slot = Step::Create.secret(&change.new);
            cx.begin(&slot, Intent::Create { old: old.map(|old| old.edition) }).await?;
            return cx.finish(&slot, Outcome::LeftAlone).await;
        }
        Some(_) if change.origin == ValueOrigin::Copy => {
            format!("its value is not that of {}", list(&change.old))
        }
        Some(_) => "its value is not the one that was given".into(),
        None => "it does not exist".into(),
    };
    let problem = ErrorKind::Error.problem(format!("{} cannot be used", change.new)).because(flaw);
    Err(problem.next("Correct it where it was made, then try again.").into())
}
