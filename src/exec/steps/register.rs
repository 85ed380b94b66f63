//! Step 2: register a copy of the service's revision. Its undo deregisters the copy.

use super::Reversible;
use super::delete_batch::let_our_deployments_end;
use crate::aws::SecretFilter;
use crate::domain::{ErrorKind, OwnerTag, RevisionArn, TaskDefinition};
use crate::exec::guards::Write;
use crate::exec::{ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Intent, Outcome, Slot, Step};

/// Step 2: registers a copy of a revision with the new references. Its undo deregisters the copy.
pub struct RegisterCopy<'a>(pub &'a RevisionArn);

impl Reversible for RegisterCopy<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(source) = *self;
        cx.doing(format!("Registering a copy of {source}"));
        let original = cx.context.definition(source).await?;
        let here = cx.context.account();
        let mut copy = cx.rotation.header.scope.rewrite(&original, here);
        let unresolved = copy.unresolved(here);
        if !unresolved.is_empty() {
            cx.let_reads_catch_up(Step::Create).await;
        }
        let listed = cx.context.aws.secrets.list(SecretFilter::Named(&unresolved)).await?;
        for name in &unresolved {
            let gone = || {
                ErrorKind::Error
                    .problem(format!("{name} has been deleted"))
                    .next("Roll back, then go forward again to make it anew.")
            };
            copy.resolve_arn(
                name,
                &listed.get(name).ok_or_else(gone)?.edition.arn(name, here),
                here,
            );
        }
        let slot = Step::Register.revision(source);
        register_once(cx, &slot, cx.stamp(&slot), copy).await.map(drop)
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(source) = *self;
        let_our_deployments_end(cx).await?;
        deregister_copies(cx, Step::Register, source).await
    }
}

/// Deregisters the copy of `theirs` that a rebase made, unless someone has taken it up.
pub async fn discard_rebase(cx: &mut StepContext, theirs: &RevisionArn) -> StepResult {
    match deregister_copies(cx, Step::Update, theirs).await {
        Err(StepError::Problem(problem)) if problem.kind == ErrorKind::Refused => {
            cx.undone(&Step::Update.revision(theirs), Outcome::LeftAlone).await
        }
        result => result,
    }
}

/// Deregisters every copy of `source` that `step` has registered.
async fn deregister_copies(cx: &mut StepContext, step: Step, source: &RevisionArn) -> StepResult {
    let slot = step.revision(source);
    let mut ours = stamped(cx, &slot, &cx.stamp(&slot), source).await?;
    let recorded = cx.rotation.copy_of(step, source).cloned();
    let was_registered = !ours.is_empty() || recorded.is_some();
    // A listing may lag, and tags can be taken off.
    if let Some(recorded) = recorded.filter(|recorded| !ours.contains(recorded))
        && cx.context.find_revision(&recorded).await?.is_some_and(|it| it.active)
    {
        ours.push(recorded);
    }

    for revision in ours {
        cx.doing(format!("Deregistering {revision}"));
        cx.write(
            Write::Deregister(revision.clone()),
            [WriteIntent::Undo(slot.clone())],
            async |aws| aws.revisions.deregister(&revision).await,
        )
        .await?;
    }
    cx.undone(&slot, if was_registered { Outcome::Removed } else { Outcome::Unneeded }).await
}

/// Leaves exactly one ACTIVE revision with `stamp`, and checks that it is what `copy` says.
pub async fn register_once(
    cx: &mut StepContext,
    slot: &Slot,
    stamp: OwnerTag,
    mut copy: TaskDefinition,
) -> StepResult<RevisionArn> {
    let intent = || [WriteIntent::Apply(slot.clone(), Intent::Register)];
    copy.tags = stamp.onto(&copy.tags);

    let tried_before = cx.phase(slot) == Some(EffectPhase::Doing);
    let mut ours =
        if tried_before { stamped(cx, slot, &stamp, &copy.arn).await? } else { Vec::new() };
    if ours.is_empty() {
        ours.push(
            cx.write(Write::Register, intent(), async |aws| aws.revisions.register(&copy).await)
                .await?,
        );
        if tried_before {
            // The earlier try may have landed late.
            let mut all = stamped(cx, slot, &stamp, &copy.arn).await?;
            all.retain(|revision| !ours.contains(revision));
            ours.extend(all);
        }
    }
    let revision = ours.remove(0);
    for duplicate in ours {
        cx.write(Write::Deregister(duplicate.clone()), intent(), async |aws| {
            aws.revisions.deregister(&duplicate).await
        })
        .await?;
        cx.notice(format!("Deregistered {duplicate}, a duplicate left by a lost reply."));
    }

    let flaw = match cx.context.find_revision(&revision).await? {
        None => Some("ECS does not describe it".to_owned()),
        Some(described) if described.tags != copy.tags => Some("its tags differ".into()),
        Some(described) => {
            described.difference(&copy).map(|place| format!("it differs at {place}"))
        }
    };
    if let Some(flaw) = flaw {
        let problem = ErrorKind::Error
            .problem(format!("{revision} is not the copy that was sent"))
            .because(flaw);
        return Err(problem.next("No service uses it. Roll back, and report this.").into());
    }
    cx.finish(slot, Outcome::Registered { revision: revision.clone() }).await?;
    Ok(revision)
}

/// The ACTIVE copies of `source` that carry `stamp`, newest first.
async fn stamped(
    cx: &ReadContext,
    slot: &Slot,
    stamp: &OwnerTag,
    source: &RevisionArn,
) -> StepResult<Vec<RevisionArn>> {
    cx.let_reads_catch_up_on(slot).await;
    let mut ours = Vec::new();
    for revision in cx.context.aws.revisions.newer_than(source).await? {
        if cx
            .context
            .find_revision(&revision)
            .await?
            .is_some_and(|it| it.active && stamp.is_on(&it.tags))
        {
            ours.push(revision);
        }
    }
    Ok(ours)
}
