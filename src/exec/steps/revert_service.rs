//! The undo of step 3. Each service is decided by itself, so that one which cannot go back does
//! not keep the others on a revision that is failing.

use super::Reversible;
use super::deploy::{deploy, launch_of, let_values_settle, was_turned_around};
use super::register::register_once;
use super::repoint::RepointTrigger;
use super::update::{UpdateService, replacing};
use super::watch::watch_return;
use crate::domain::{
    Deployment, ErrorKind, OwnerTag, Problem, Remedy, RevisionArn, Service, TargetService,
    TargetTrigger, TaskDefinition,
};
use crate::exec::deployment_owner::{
    DeploymentOwner, check_no_later_rotation, needs_rebase_from, original_definition, rebased,
    standing, stuck,
};
use crate::exec::guards::Direction;
use crate::exec::history::{has_exposed_tasks, is_fresh};
use crate::exec::rollback_route::cannot_rebase;
use crate::exec::{Question, ReadContext, StepContext, StepError, StepResult};
use crate::machine::{EffectPhase, Goal, Intent, Outcome, Slot, Step, TrackedDeployment};

/// Points back all that can go back. If some cannot, the others are watched before it says so.
pub async fn point_all_back(
    cx: &mut StepContext,
    services: &[TargetService],
    triggers: &[TargetTrigger],
) -> StepResult {
    let mut obstacles = Vec::new();
    for pinned in triggers {
        obstacles.extend(obstacle_in(RepointTrigger(pinned).undo(cx).await)?);
    }
    for target in services {
        obstacles.extend(obstacle_in(UpdateService(target).undo(cx).await)?);
    }
    let Some(problem) = obstacles.into_iter().reduce(combine) else { return Ok(()) };
    if let Some(returning) = cx.rotation.returning().filter(|_| cx.rotation.is_going_back()) {
        watch_return(cx, &returning).await?;
    }
    if cx.rotation.stop().is_some() {
        cx.notice(problem.in_brief());
        return Ok(());
    }
    Err(if problem.offers(Remedy::Rebase) {
        StepError::asking(Question::Rebase, problem)
    } else {
        problem.into()
    })
}

/// A problem with one service or trigger. Any other error ends the whole action.
fn obstacle_in(result: StepResult) -> StepResult<Option<Problem>> {
    match result {
        Ok(()) => Ok(None),
        Err(StepError::Problem(problem))
            if matches!(
                problem.kind,
                ErrorKind::Refused | ErrorKind::Overtaken | ErrorKind::Error
            ) =>
        {
            Ok(Some(problem))
        }
        Err(error) => Err(error),
    }
}

fn combine(mut first: Problem, other: Problem) -> Problem {
    first.cause =
        Some(first.cause.into_iter().chain([other.in_brief()]).collect::<Vec<_>>().join("\n"));
    first.next = first.next.or(other.next);
    other.remedies.into_iter().fold(first, Problem::offering)
}

pub async fn point_back(cx: &mut StepContext, target: &TargetService) -> StepResult {
    let slot = Step::Update.service(&target.service);
    cx.let_reads_catch_up_on(&slot).await;
    let_values_settle(cx).await;
    cx.doing(format!("Pointing {} back", target.service));
    let service = cx.context.find_service(&target.service).await?;
    let primary = service.as_ref().and_then(|service| service.primary()).cloned();

    // After values were restored in place, even a service that was never updated is looked at.
    if cx.phase(&slot).is_none() {
        let replacing = primary.as_ref().map(|primary| primary.id.clone()).unwrap_or_default();
        cx.begin(&slot, Intent::Deploy { replacing }).await?;
    }
    let Some((service, primary)) = service.zip(primary) else {
        return cx.undone(&slot, Outcome::LeftAlone).await;
    };
    let standing = standing(cx, target, &primary).await?;
    let is_back = matches!(standing, DeploymentOwner::Original | DeploymentOwner::Rebased);
    let to = match cx.rotation.goal() {
        Some(Goal::Back { to, .. }) => to,
        // The undo was cut off before it had any effect, and the rotation goes forward again.
        _ if !is_back && cx.phase(&slot) == Some(EffectPhase::Undoing) => {
            return cx.withdraw(&slot).await;
        }
        _ if !is_back => return cx.undone(&slot, Outcome::LeftAlone).await,
        _ => Step::Update,
    };
    check_no_later_rotation(cx, target, &cx.other_rotations().await?)?;

    let revision = if needs_rebase_from(cx, target, &primary, standing, to).await? {
        if !cx.rotation.consent().rebase {
            return Err(stuck(target, &primary).into());
        }
        // Our own copy was made from the original, so there is nothing of theirs to keep.
        match standing {
            DeploymentOwner::Ours => deployable_original(cx, &target.revision).await?,
            _ => rebase(cx, target, &primary).await?,
        }
    } else if let Some(outcome) =
        outcome_without_deploying(cx, target, &service, &primary, standing).await?
    {
        return cx.undone(&slot, outcome).await;
    } else if standing == DeploymentOwner::Rebased {
        primary.revision.clone()
    } else if service
        .steering
        .as_ref()
        .is_some_and(|it| it.way_back.as_ref() == Some(&target.revision))
    {
        // Stopping the deployment leads there, even if the revision is no longer ACTIVE.
        target.revision.clone()
    } else {
        deployable_original(cx, &target.revision).await?
    };

    let deployment = deploy(cx, Direction::Back, &service, &primary, &revision).await?;
    if was_turned_around(cx, &service, &deployment).await? {
        return Ok(());
    }
    // Tasks that a task set lost before the service went back to it are not held against it.
    let watched_from = service.deployment(&deployment.id).map(|_| cx.now());
    let launch = TrackedDeployment { watched_from, ..launch_of(deployment, Some(primary.id)) };
    cx.undone(&slot, Outcome::Deployed(launch)).await
}

/// What to record for a service that needs no deployment from us. `None` if it needs one.
async fn outcome_without_deploying(
    cx: &ReadContext,
    target: &TargetService,
    service: &Service,
    primary: &Deployment,
    standing: DeploymentOwner,
) -> StepResult<Option<Outcome>> {
    let ours = cx.rotation.launch(&target.service).map(|launch| launch.deployment.clone());
    let never_left = service.deployments.len() == 1
        && ours.is_none()
        && replacing(cx, target).as_ref() == Some(&primary.id);
    let watched = Outcome::Deployed(TrackedDeployment {
        watched_from: Some(cx.now()),
        ..launch_of(primary.clone(), ours)
    });
    let is_restored = cx.rotation.header.plan.in_place && cx.rotation.overwritten().is_none();
    Ok(match standing {
        DeploymentOwner::Ours => None,
        // Their deployment is replacing the last tasks that have our value.
        DeploymentOwner::Theirs
            if is_restored && has_exposed_tasks(cx, &target.service).await? =>
        {
            Some(watched)
        }
        DeploymentOwner::Theirs | DeploymentOwner::BuiltOnOurs => Some(Outcome::LeftAlone),
        DeploymentOwner::Original
            if never_left && !has_exposed_tasks(cx, &target.service).await? =>
        {
            Some(Outcome::Unneeded)
        }
        // ECS has rolled back, or an earlier try of ours has landed.
        DeploymentOwner::Original | DeploymentOwner::Rebased => {
            (!primary.has_failed() && is_fresh(cx, primary).await?).then_some(watched)
        }
    })
}

/// A revision that is `theirs` with the old references. It is registered only if there is none yet.
async fn rebase(
    cx: &mut StepContext,
    target: &TargetService,
    theirs: &Deployment,
) -> StepResult<RevisionArn> {
    let definition = cx.context.definition(&theirs.revision).await?;
    let copy = rebased(cx, target, &definition).await?;
    let is_unchanged = copy.difference(&definition).is_none();
    if is_unchanged && !cx.rotation.header.plan.in_place {
        return Err(cannot_rebase(target, theirs).into());
    }
    if is_unchanged && definition.active {
        return Ok(definition.arn);
    }
    let slot = Step::Update.revision(&theirs.revision);
    let stamp = cx.stamp(&slot);
    reuse_or_register(cx, &slot, stamp, copy).await
}

/// ECS refuses to deploy an INACTIVE revision, so an exact copy stands in for one.
pub async fn deployable_original(
    cx: &mut StepContext,
    source: &RevisionArn,
) -> StepResult<RevisionArn> {
    let original = original_definition(cx, source).await?;
    if original.active {
        return Ok(original.arn);
    }
    let slot = Step::Update.revision(source);
    let stamp = cx.stamp(&slot).for_stand_in();
    reuse_or_register(cx, &slot, stamp, original).await
}

async fn reuse_or_register(
    cx: &mut StepContext,
    slot: &Slot,
    stamp: OwnerTag,
    copy: TaskDefinition,
) -> StepResult<RevisionArn> {
    if let Some(earlier) = cx.rotation.copy_of(Step::Update, &copy.arn).cloned()
        && cx.phase(slot) == Some(EffectPhase::Done)
        && cx.context.find_revision(&earlier).await?.is_some_and(|it| it.active)
    {
        return Ok(earlier);
    }
    if cx.phase(slot) == Some(EffectPhase::Undoing) {
        cx.withdraw(slot).await?;
    }
    register_once(cx, slot, stamp, copy).await
}
