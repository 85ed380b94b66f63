//! Step 1 under the same names: write new versions. Its undo writes the earlier values again.

use super::Reversible;
use super::sync_edited_value::overwrite;
use super::trash::keep_in_trash;
use super::values::{forget_values, gather_values, value_for};
use crate::domain::{ErrorKind, SecretChange, SecretName, SecretVersion, StoredValue, VersionId};
use crate::exec::guards::Write;
use crate::exec::{ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Intent, Outcome, Step};

/// Step 1 in place: writes new versions. Its undo writes the earlier values again.
pub struct OverwriteSecrets<'a>(pub &'a [SecretChange]);

impl Reversible for OverwriteSecrets<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(changes) = *self;
        let mut left = Vec::new();
        for change in changes {
            if settle_overwrite(cx, &change.new).await?.is_none() {
                left.push(change);
            }
        }
        let names: Vec<_> = left.iter().map(|change| change.new.clone()).collect();
        gather_values(cx, &left, &cx.context.aws.secrets.describe(&names).await?).await?;
        for change in left {
            let (slot, name) = (Step::Create.secret(&change.new), &change.new);
            cx.doing(format!("Writing a new version of {name}"));
            let (value, Some(now)) = value_for(cx, change).await? else {
                return Err(ErrorKind::Error
                    .problem(format!("{name} does not exist"))
                    .next("Rotate it to a new name instead of in place.")
                    .into());
            };
            let intent = Intent::Overwrite { former: former(cx, name).unwrap_or(now.edition) };
            let intent = WriteIntent::Apply(slot.clone(), intent);
            let written = overwrite(cx, Write::Overwrite, intent, name, now.edition, &value).await;
            if !matches!(written, Err(StepError::Retry(_))) {
                forget_values(cx, change);
            }
            cx.finish(&slot, Outcome::Written(written?.edition)).await?;
        }
        Ok(())
    }

    /// Every value is back before any goes to the trash, which is only bookkeeping.
    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(changes) = *self;
        // A later rotation of the same secrets may have given them back only a moment ago.
        let others = cx.other_rotations().await?;
        let slots: Vec<_> = changes.iter().map(|it| Step::Create.secret(&it.new)).collect();
        let effects =
            others.iter().flat_map(|other| slots.iter().filter_map(|it| other.effect(it)));
        cx.let_reads_show(effects.map(|it| it.changed_at).max()).await;

        let mut settled = Vec::new();
        for change @ SecretChange { new: name, .. } in changes {
            let (ours, now) = (settle_overwrite(cx, name).await?, cx.read_one(name).await?);
            let version = former(cx, name).map_or(VersionId::Number(0), |former| former.version);
            let then = cx.context.aws.secrets.read_version(name, version).await?;
            let outcome = match (&ours, then, now) {
                (None, Some(_), _) => Outcome::Unneeded,
                // A secret that was deleted and made again has that version number too.
                (Some(ours), Some(then), Some(now))
                    if former(cx, name).is_some_and(|it| it.is(then.edition)) =>
                {
                    match change.taken_back(&then.value, &ours.value, &now.value) {
                        None => Outcome::LeftAlone,
                        Some(value) if value == now.value => Outcome::Written(now.edition),
                        Some(value) => {
                            cx.doing(format!("Giving {name} its earlier value back"));
                            let intent = WriteIntent::Undo(Step::Create.secret(name));
                            Outcome::Written(
                                overwrite(
                                    cx,
                                    Write::RestoreValue,
                                    intent,
                                    name,
                                    now.edition,
                                    &value,
                                )
                                .await?
                                .edition,
                            )
                        }
                    }
                }
                _ => {
                    let problem =
                        ErrorKind::Error.problem(format!("version {version} of {name} is gone"));
                    return Err(problem.next("Write the earlier value by hand and redeploy, then abandon the rotation.").into());
                }
            };
            settled.push((name, ours, outcome));
        }
        for (name, ours, outcome) in settled {
            if let Some(ours) = ours {
                keep_in_trash(cx, Step::Create, name, &ours.value).await?;
            }
            cx.undone(&Step::Create.secret(name), outcome).await?;
        }
        Ok(())
    }
}

fn former(cx: &ReadContext, name: &SecretName) -> Option<SecretVersion> {
    cx.rotation.live(&Step::Create.secret(name))?.overwritten()
}

/// What we wrote, if we did. In SSM an overwrite can carry no tag and no token, so the version
/// that follows the one we saw is taken for ours.
async fn settle_overwrite(
    cx: &mut StepContext,
    name: &SecretName,
) -> StepResult<Option<StoredValue>> {
    let (slot, Some(former)) = (Step::Create.secret(name), former(cx, name)) else {
        return Ok(None);
    };
    cx.let_reads_catch_up_on(&slot).await;
    let version = match cx.rotation.live(&slot).and_then(|effect| effect.outcome.as_ref()) {
        Some(Outcome::Written(ours)) => ours.version,
        _ => former.version.after(&cx.stamp(&slot).token()),
    };
    let ours = cx.context.aws.secrets.read_version(name, version).await?;
    if let Some(ours) = ours.as_ref().filter(|_| cx.phase(&slot) == Some(EffectPhase::Doing)) {
        cx.finish(&slot, Outcome::Written(ours.edition)).await?;
    }
    Ok(ours)
}
