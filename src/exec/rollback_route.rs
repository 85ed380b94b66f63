//! Works out how one service, as it is now, would be rolled back to its old secrets.

use std::collections::BTreeSet;

use super::deployment_error::{Conflict, DeploymentError};
use super::deployments::{
    check_no_later_rotation, find_owner, needs_rebase_from, original_definition, rebased_definition,
};
use super::startable::check_startable;
use super::{DeploymentOwner, ReadContext, StepResult};
use crate::domain::{Deployment, Problem, SecretName, TargetService};
use crate::machine::{Rotation, Step};

/// What a rollback would do about one service.
pub enum RollbackRoute {
    /// The service uses nothing from this rotation.
    Unneeded,
    /// The service is rolled back, or is already rolling back and only has to be watched.
    Direct,
    /// The service can be rolled back only by rebasing this deployment of someone else's.
    Rebase(Deployment),
    /// The service cannot be rolled back, for this reason.
    Blocked(Problem),
}

/// Returns what a rollback to before step `to` would do about `target`. `restored` lists the
/// deleted secrets that the rollback will have restored by then.
pub async fn find_rollback_route(
    cx: &ReadContext,
    target: &TargetService,
    to: Step,
    restored: &BTreeSet<SecretName>,
    others: &[Rotation],
) -> StepResult<RollbackRoute> {
    match route_or_refusal(cx, target, to, restored, others).await {
        Err(error) if error.is_refusal() => Ok(RollbackRoute::Blocked(error.into_problem())),
        result => result,
    }
}

async fn route_or_refusal(
    cx: &ReadContext,
    target: &TargetService,
    to: Step,
    restored: &BTreeSet<SecretName>,
    others: &[Rotation],
) -> StepResult<RollbackRoute> {
    let rotation = &cx.rotation;
    let is_updated = rotation.active_effect(&Step::Update.service(&target.service)).is_some();
    let undoes_secrets_or_revision = [Step::Create, Step::Register]
        .into_iter()
        .any(|step| to <= step && rotation.progress(step).has_changes);
    if !is_updated && !undoes_secrets_or_revision {
        return Ok(RollbackRoute::Unneeded);
    }
    if is_updated {
        check_no_later_rotation(cx, target, others)?;
    }
    let service = cx.context.find_service(&target.service).await?;
    let Some(primary) = service.as_ref().and_then(|service| service.primary()) else {
        return Ok(RollbackRoute::Unneeded);
    };
    let owner = find_owner(cx, target, primary).await?;
    if needs_rebase_from(cx, target, primary, owner, to).await? {
        check_no_later_rotation(cx, target, others)?;
        let theirs = cx.context.task_definition(&primary.revision).await?;
        let copy = rebased_definition(cx, target, &theirs).await?;
        if !rotation.header.plan.in_place && copy.first_difference(&theirs).is_none() {
            return Err(DeploymentError::CannotRebase(Conflict::new(target, primary)).into());
        }
        check_startable(cx, &copy, restored, others).await?;
        return Ok(RollbackRoute::Rebase(primary.clone()));
    }
    Ok(match owner {
        DeploymentOwner::Ours => {
            let original = original_definition(cx, &target.revision).await?;
            check_startable(cx, &original, restored, others).await?;
            RollbackRoute::Direct
        }
        // ECS may have rolled it back, or it may need restarting. Either is watched.
        DeploymentOwner::Original | DeploymentOwner::Rebased
            if is_updated
                || rotation.overwritten_secrets().is_some()
                || rotation.may_have_read_new_value(&target.service) =>
        {
            RollbackRoute::Direct
        }
        DeploymentOwner::Original
        | DeploymentOwner::Rebased
        | DeploymentOwner::BuiltOnOurs
        | DeploymentOwner::Theirs => RollbackRoute::Unneeded,
    })
}
