//! Step 5: delete the old parameters.

use std::collections::{BTreeMap, BTreeSet};

use super::Reversible;
use super::delete_batch::{PendingDeletion, erase, find_blocked};
use super::post_delete_check::check_after_deleting;
use super::secrets::with_tags;
use super::sync_edited_value::{
    carry, settle_carries, successor_was_edited, was_carried, was_edited,
};
use super::trash::keep_in_trash;
use super::undelete::undelete;
use crate::aws::AwsErrorKind;
use crate::domain::{Problem, Remedy, SecretName, StoredValue, VersionId};
use crate::exec::guards::{Blocked, Blocker, ExpectedVersion, Reuse, Write, find_readers, search};
use crate::exec::{DeletionPreview, ReadContext, StepContext, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Intent, Outcome, Step, SurvivingCopy, Tombstone};

pub type CurrentValues = BTreeMap<SecretName, StoredValue>;

/// Step 5: deletes the old secrets. Its undo brings them back.
pub struct DeleteSecrets<'a>(pub &'a [SecretName]);

impl Reversible for DeleteSecrets<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(names) = *self;
        cx.let_reads_catch_up(Step::Delete).await;
        settle_carries(cx).await?;
        let present = cx.context.aws.secrets.read(names).await?;

        let mut deleted = Vec::new();
        let mut left = Vec::new();
        for name in names {
            let slot = Step::Delete.secret(name);
            let has_begun =
                cx.rotation.live(&slot).is_some_and(|effect| effect.tombstone().is_some());
            if has_begun && !present.contains_key(name) {
                deleted.push(name.clone());
            } else if !cx.rotation.cleanup().retains(name) {
                left.push(name.clone());
            } else if cx.phase(&slot) == Some(EffectPhase::Doing) {
                cx.withdraw(&slot).await?;
            }
        }

        let mut blocked = Blocked::default();
        check_after_deleting(cx, Step::Delete, &deleted, &mut blocked).await?;
        find_blocked(cx, Write::DeleteOld, &left, &mut blocked).await?;
        retire(cx, &left, &mut blocked).await?;
        let may_retain = !blocked.has_stranded_readers();
        blocked.into_result().map_err(|error| match error.into_problem() {
            problem if may_retain => problem.offering(Remedy::RetainOld).into(),
            problem => problem.into(),
        })
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        undelete(cx, self.0).await
    }
}

/// Journals that the services still run our values, which makes the rotation done.
pub async fn finish(cx: &mut StepContext) -> StepResult {
    let Some(slot) = cx.rotation.final_check() else { return Ok(()) };
    cx.write(Write::Finish, [WriteIntent::Apply(slot.clone(), Intent::Watch)], async |_| Ok(()))
        .await?;
    cx.finish(&slot, Outcome::Ran).await
}

/// Keeps a copy of each of `names` that is not blocked, and deletes it.
async fn retire(cx: &mut StepContext, names: &[SecretName], blocked: &mut Blocked) -> StepResult {
    if names.is_empty() {
        return Ok(());
    }
    let mut live = read_with_successors(cx, names).await?;
    let described = cx.context.aws.secrets.describe(names).await?;
    let mut doomed = Vec::new();
    for name in names {
        let Some(stored) = live.get(name).cloned() else {
            // Someone else has deleted it.
            if !blocked.contains(name) {
                let slot = Step::Delete.secret(name);
                cx.begin(&slot, Intent::Delete { tombstone: None }).await?;
                cx.finish(&slot, Outcome::Unneeded).await?;
            }
            continue;
        };
        let edited = was_edited(cx, name, &live).await?;
        if edited && !cx.rotation.consent().discard.contains(name) {
            if successor_was_edited(cx, name, &live).await? {
                blocked.add(name, Blocker::BothEdited);
            } else if cx.rotation.consent().carry.contains(name) {
                carry(cx, name, &stored.value, &mut live).await?;
            } else {
                blocked.add(name, Blocker::Edited);
            }
        }
        if blocked.contains(name) {
            continue;
        }
        let survivor = match twin(cx, name, &live) {
            None if cx.rotation.header.plan.emergency => None,
            // A secret can be recovered, but not read until then, not even for a hook.
            None if !name.is_in_ssm()
                && !cx.rotation.header.plan.hooks.values().flatten().any(|hook| hook.values) =>
            {
                None
            }
            None => keep_in_trash(cx, Step::Delete, name, &stored.value).await?,
            twin => twin,
        };
        cx.doing(format!("Recording how to bring back {name}"));
        let tombstone = Tombstone {
            metadata: with_tags(cx, name, &described).await?,
            labels: labels(cx, name, stored.edition.version).await?,
            survivor: survivor.clone(),
            recoverable: Some(stored.edition).filter(|_| !name.is_in_ssm()),
            edited: edited || was_carried(cx, name),
        };
        let intent = Intent::Delete { tombstone: Some(tombstone.into()) };
        let intent = WriteIntent::Apply(Step::Delete.secret(name), intent);
        let secret = ExpectedVersion { name: name.clone(), edition: stored.edition, survivor };
        doomed.push(PendingDeletion { secret, intent });
    }
    erase(cx, Write::DeleteOld, doomed, blocked).await
}

/// What step 5 would find if it ran now.
pub async fn preview(cx: &ReadContext) -> StepResult<DeletionPreview> {
    let names: Vec<_> = cx.rotation.undeleted().cloned().collect();
    cx.evidence.forget_search();
    let (census, _) = search(cx, Reuse::IfRecent).await?;
    let evidence = find_readers(cx, &census, &names).await?;
    let (live, mut edited) = (read_with_successors(cx, &names).await?, BTreeSet::new());
    for name in names {
        if was_edited(cx, &name, &live).await? {
            edited.insert(name);
        }
    }
    Ok(DeletionPreview { evidence, edited })
}

async fn read_with_successors(
    cx: &ReadContext,
    names: &[SecretName],
) -> Result<CurrentValues, Problem> {
    let names = Vec::from_iter(names.iter().chain(cx.rotation.header.scope.needed()).cloned());
    Ok(cx.context.aws.secrets.read(&names).await?)
}

/// A successor that has the same value, and so is its other copy.
pub fn twin(cx: &ReadContext, old: &SecretName, live: &CurrentValues) -> Option<SurvivingCopy> {
    let mut successors = cx.rotation.header.scope.successors(old);
    successors.find_map(|change| {
        let twin = live.get(&change.new)?;
        let survivor = SurvivingCopy { name: change.new.clone(), edition: twin.edition };
        (twin.value == live.get(old)?.value).then_some(survivor)
    })
}

async fn labels(
    cx: &ReadContext,
    name: &SecretName,
    version: VersionId,
) -> StepResult<Vec<String>> {
    match cx.context.aws.secrets.labels(name, version).await {
        Err(error) if error.fault == AwsErrorKind::Denied => {
            cx.notice(format!(
                "An undo will not bring back the labels of {name}: {}.",
                error.in_brief()
            ));
            Ok(Vec::new())
        }
        labels => Ok(labels?),
    }
}
