//! Deleting secrets in batches, as step 5, the undo of step 1 and the trash all do.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::post_delete_check::check_after_deleting;
use crate::aws::{DELETE_BATCH, DeletionMode};
use crate::domain::text::count;
use crate::domain::{SecretName, TargetService};
use crate::exec::guards::{Batch, Blocked, ExpectedVersion, Write};
use crate::exec::{ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{Outcome, Resource, Step};

/// Makes the [`Write`] that deletes a batch.
pub type MakeDeleteWrite = fn(Batch) -> Write;

/// A secret that is ready to delete: its value has a copy, or the operator chose to keep none.
pub struct PendingDeletion {
    pub secret: ExpectedVersion,
    pub intent: WriteIntent,
}

/// Adds to `blocked` those of `names` that the guards would not allow to be deleted, so that no
/// copy is made of a secret that stays.
pub async fn find_blocked(
    cx: &mut StepContext,
    deletion: MakeDeleteWrite,
    names: &[SecretName],
    blocked: &mut Blocked,
) -> StepResult {
    loop {
        let free: Vec<_> = names.iter().filter(|name| !blocked.contains(name)).cloned().collect();
        if free.is_empty() {
            return Ok(());
        }
        match cx.check(&deletion(Batch::named(free))).await {
            Err(StepError::Blocked(more)) => blocked.merge(more),
            result => return result,
        }
    }
}

/// Deletes those of `doomed` that the guards allow at the last moment, and adds the rest to `blocked`.
pub async fn erase(
    cx: &mut StepContext,
    deletion: MakeDeleteWrite,
    doomed: Vec<PendingDeletion>,
    blocked: &mut Blocked,
) -> StepResult {
    let Some(step) = doomed.first().map(|it| it.intent.slot().step) else { return Ok(()) };
    let mut deleted = Vec::new();
    let erased = erase_in_batches(cx, deletion, doomed, blocked, &mut deleted).await;
    check_after_deleting(cx, step, &deleted, blocked).await?;
    erased
}

async fn erase_in_batches(
    cx: &mut StepContext,
    deletion: MakeDeleteWrite,
    mut left: Vec<PendingDeletion>,
    blocked: &mut Blocked,
    deleted: &mut Vec<SecretName>,
) -> StepResult {
    while !left.is_empty() {
        cx.doing(format!("Deleting {}", count(left.len(), "parameter")));
        // Secrets Manager takes a call for each secret, and each write is journaled by itself.
        let together = left.iter().take(DELETE_BATCH).take_while(|it| it.secret.name.is_in_ssm());
        let batch = &left[..together.count().max(1)];
        let names: Vec<_> = batch.iter().map(|it| it.secret.name.clone()).collect();
        let intents: Vec<_> = batch.iter().map(|it| it.intent.clone()).collect();
        let write = deletion(Batch::new(batch.iter().map(|it| it.secret.clone()).collect()));
        let is_trash = !matches!(intents[0].slot().resource, Resource::Secret(_));
        let removal = if is_trash { DeletionMode::Final } else { DeletionMode::Recoverable };

        match cx
            .write(write, intents.clone(), async |aws| aws.secrets.delete(&names, removal).await)
            .await
        {
            Err(StepError::Blocked(more)) => {
                blocked.merge(more);
                left.retain(|it| !blocked.contains(&it.secret.name));
                continue;
            }
            result => result?,
        }
        left.drain(..names.len());
        if !is_trash {
            deleted.extend(names);
            continue;
        }
        // Nothing is meant to read the trash, so it needs no search afterwards.
        for intent in intents {
            match intent {
                WriteIntent::Apply(slot, _) => cx.finish(&slot, Outcome::Removed).await?,
                WriteIntent::Undo(slot) => cx.undone(&slot, Outcome::Removed).await?,
            }
        }
    }
    Ok(())
}

/// When someone else's deployment replaced ours, no watch has waited for ours to wind down. Until
/// it has, it counts as a reader of our revision and our secrets.
pub async fn let_our_deployments_end(cx: &ReadContext) -> StepResult {
    let deadline = Instant::now() + cx.rotation.watch_rules().timeout(Duration::ZERO);
    for target in cx.rotation.targets() {
        while is_winding_down(cx, target).await? && Instant::now() < deadline {
            cx.doing("Waiting for our deployment to wind down");
            sleep(Duration::from_secs(2)).await;
            cx.evidence.forget_search();
        }
    }
    Ok(())
}

async fn is_winding_down(cx: &ReadContext, target: &TargetService) -> StepResult<bool> {
    let Some(service) = cx.context.aws.services.describe(&target.service).await? else {
        return Ok(false);
    };
    let Some(primary) = service.primary() else { return Ok(false) };
    let copy = cx.rotation.copy_of(Step::Register, &target.revision);
    for revision in service.revisions().filter(|it| **it != primary.revision) {
        let mentions = cx.context.mentions(revision).await?;
        if Some(revision) == copy
            || mentions.is_some_and(|it| cx.new_names().any(|name| it.names(name)))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
