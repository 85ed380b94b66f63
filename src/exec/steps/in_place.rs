//! Step 1 in place: writes new versions of the secrets. Its undo writes the earlier values again.

use super::Reversible;
use super::error::SecretError;
use super::overwrite::overwrite;
use super::trash::keep_in_trash;
use super::values::{forget_values, gather_values, value_for};
use crate::domain::{SecretChange, SecretName, SecretVersion, StoredValue, VersionId};
use crate::exec::guards::{Guard, Write};
use crate::exec::{ReadContext, StepContext, StepError, StepResult, WriteIntent, guard_checks};
use crate::machine::{EffectPhase, Intent, Outcome, Step};

/// Step 1 in place: writes new versions. Its undo writes the earlier values again.
pub struct OverwriteSecrets<'a>(pub &'a [SecretChange]);

impl Reversible for OverwriteSecrets<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(changes) = *self;
        let mut remaining = Vec::new();
        for change in changes {
            if find_our_version(cx, &change.new).await?.is_none() {
                remaining.push(change);
            }
        }
        let names: Vec<_> = remaining.iter().map(|change| change.new.clone()).collect();
        gather_values(cx, &remaining, &cx.context.aws.secrets.describe(&names).await?).await?;
        for change in remaining {
            let name = &change.new;
            let effect_id = Step::Create.secret(name);
            cx.set_activity(format!("Writing a new version of {name}"));
            let (value, Some(latest)) = value_for(cx, change).await? else {
                return Err(SecretError::NothingToOverwrite(name.clone()).into());
            };
            let intent = Intent::Overwrite {
                previous: overwritten_version(cx, name).unwrap_or(latest.version),
            };
            let intent = WriteIntent::Apply(effect_id.clone(), intent);
            let written =
                overwrite(cx, Write::Overwrite, intent, name, latest.version, &value).await;
            if !matches!(written, Err(StepError::Retry(_))) {
                forget_values(cx, change);
            }
            cx.finish(&effect_id, Outcome::Written(written?.version)).await?;
        }
        Ok(())
    }

    /// Restores every value before it copies any to the trash, because the restore is more urgent.
    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(changes) = *self;
        // A later rotation of the same secrets may have restored them only a moment ago.
        let others = cx.other_rotations().await?;
        let effect_ids: Vec<_> =
            changes.iter().map(|change| Step::Create.secret(&change.new)).collect();
        let effects = others
            .iter()
            .flat_map(|other| effect_ids.iter().filter_map(|effect_id| other.effect(effect_id)));
        cx.wait_for_write_made_at(effects.map(|effect| effect.changed_at).max()).await;

        let mut restored = Vec::new();
        for change in changes {
            let ours = find_our_version(cx, &change.new).await?;
            let outcome = restore_earlier_value(cx, change, ours.as_ref()).await?;
            restored.push((&change.new, ours, outcome));
        }
        for (name, ours, outcome) in restored {
            if let Some(ours) = ours {
                let described = cx.context.aws.secrets.describe(std::slice::from_ref(name)).await?;
                keep_in_trash(cx, Step::Create, name, &ours.value, &described).await?;
            }
            cx.finish_undo(&Step::Create.secret(name), outcome).await?;
        }
        Ok(())
    }
}

/// Writes the value from before the rotation again. `ours` is the version that step 1 wrote, if
/// any.
async fn restore_earlier_value(
    cx: &mut StepContext,
    change: &SecretChange,
    ours: Option<&StoredValue>,
) -> StepResult<Outcome> {
    let name = &change.new;
    let current = cx.read_one(name).await?;
    let overwritten = overwritten_version(cx, name);
    let version = overwritten.map_or(VersionId::Number(0), |overwritten| overwritten.id);
    let earlier = cx.context.aws.secrets.read_version(name, version).await?;
    let (ours, earlier, current) = match (ours, earlier, current) {
        (None, Some(_), _) => return Ok(Outcome::Unneeded),
        // A secret that was deleted and created again has that version number too.
        (Some(ours), Some(earlier), Some(current))
            if overwritten
                .is_some_and(|overwritten| overwritten.is_same_write(earlier.version)) =>
        {
            (ours, earlier, current)
        }
        _ => return Err(SecretError::VersionLost { name: name.clone(), version }.into()),
    };
    let Some(value) = change.value_after_undo(&earlier.value, &ours.value, &current.value) else {
        // If a later rotation overwrote the secret, rolling that one back would restore our value.
        guard_checks::check(cx, &Guard::NoLaterWrite).await?;
        return Ok(Outcome::LeftAlone);
    };
    if value == current.value {
        return Ok(Outcome::Written(current.version));
    }
    cx.set_activity(format!("Restoring the earlier value of {name}"));
    let intent = WriteIntent::Undo(Step::Create.secret(name));
    let written = overwrite(cx, Write::RestoreValue, intent, name, current.version, &value).await?;
    Ok(Outcome::Written(written.version))
}

/// Returns the version that `name` had before step 1 overwrote it, if step 1 has started.
fn overwritten_version(cx: &ReadContext, name: &SecretName) -> Option<SecretVersion> {
    cx.rotation.active_effect(&Step::Create.secret(name))?.overwritten_version()
}

/// Returns the version that step 1 wrote, if it did, and journals it if its outcome was unknown. In
/// SSM an overwrite has no tag and no token, so the version after the one that we saw is assumed to
/// be ours.
async fn find_our_version(
    cx: &mut StepContext,
    name: &SecretName,
) -> StepResult<Option<StoredValue>> {
    let effect_id = Step::Create.secret(name);
    let Some(previous) = overwritten_version(cx, name) else {
        return Ok(None);
    };
    cx.wait_for_effect_write(&effect_id).await;
    let version =
        match cx.rotation.active_effect(&effect_id).and_then(|effect| effect.outcome.as_ref()) {
            Some(Outcome::Written(ours)) => ours.id,
            _ => previous.id.after_write(&cx.owner_tag(&effect_id).request_token()),
        };
    let ours = cx.context.aws.secrets.read_version(name, version).await?;
    if let Some(ours) = &ours
        && cx.phase(&effect_id) == Some(EffectPhase::Doing)
    {
        cx.finish(&effect_id, Outcome::Written(ours.version)).await?;
    }
    Ok(ours)
}
