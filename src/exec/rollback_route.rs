//! How one service would get back to its old secrets, as it is now.

use std::collections::BTreeSet;

use super::deployment_owner::{
    DeploymentOwner, check_no_later_rotation, needs_rebase_from, original_definition, overtaken,
    rebased, standing,
};
use super::guards::check_startable;
use super::{ReadContext, StepResult};
use crate::domain::{Deployment, ErrorKind, Problem, SecretName, TargetService};
use crate::machine::{Rotation, Step};

/// What a rollback would do about one service.
pub enum RollbackRoute {
    /// It has nothing of this rotation's.
    Unneeded,
    /// It goes back, or is watched on its way back.
    Direct,
    /// It can go back only if this deployment of someone else's is rebased.
    Rebase(Deployment),
    Blocked(Problem),
}

/// The way back of `target` to before `to`. `restored` are the secrets that will be back by then.
pub async fn way_back(
    cx: &ReadContext,
    target: &TargetService,
    to: Step,
    restored: &BTreeSet<SecretName>,
    others: &[Rotation],
) -> StepResult<RollbackRoute> {
    match find(cx, target, to, restored, others).await {
        Err(error) if error.is_refusal() => Ok(RollbackRoute::Blocked(error.into_problem())),
        result => result,
    }
}

async fn find(
    cx: &ReadContext,
    target: &TargetService,
    to: Step,
    restored: &BTreeSet<SecretName>,
    others: &[Rotation],
) -> StepResult<RollbackRoute> {
    let rotation = &cx.rotation;
    let is_updated = rotation.live(&Step::Update.service(&target.service)).is_some();
    let loses_something = [Step::Create, Step::Register]
        .into_iter()
        .any(|step| to <= step && rotation.progress(step).touched);
    if !is_updated && !loses_something {
        return Ok(RollbackRoute::Unneeded);
    }
    if is_updated {
        check_no_later_rotation(cx, target, others)?;
    }
    let service = cx.context.find_service(&target.service).await?;
    let Some(primary) = service.as_ref().and_then(|it| it.primary()) else {
        return Ok(RollbackRoute::Unneeded);
    };
    let standing = standing(cx, target, primary).await?;
    if needs_rebase_from(cx, target, primary, standing, to).await? {
        check_no_later_rotation(cx, target, others)?;
        let theirs = cx.context.definition(&primary.revision).await?;
        let copy = rebased(cx, target, &theirs).await?;
        if !rotation.header.plan.in_place && copy.difference(&theirs).is_none() {
            return Err(cannot_rebase(target, primary).into());
        }
        check_startable(cx, &copy, restored, others).await?;
        return Ok(RollbackRoute::Rebase(primary.clone()));
    }
    Ok(match standing {
        DeploymentOwner::Ours => {
            let original = original_definition(cx, &target.revision).await?;
            check_startable(cx, &original, restored, others).await?;
            RollbackRoute::Direct
        }
        // ECS may have rolled it back, or it may need restarting. Either is watched.
        DeploymentOwner::Original | DeploymentOwner::Rebased
            if is_updated
                || rotation.overwritten().is_some()
                || rotation.is_exposed(&target.service) =>
        {
            RollbackRoute::Direct
        }
        DeploymentOwner::Original
        | DeploymentOwner::Rebased
        | DeploymentOwner::BuiltOnOurs
        | DeploymentOwner::Theirs => RollbackRoute::Unneeded,
    })
}

/// Says that `theirs` uses a new secret in a way that has no counterpart among the old references.
pub fn cannot_rebase(target: &TargetService, theirs: &Deployment) -> Problem {
    Problem { kind: ErrorKind::Refused, ..overtaken(target, theirs) }
        .because("it references a new secret in a place that this rotation did not change")
        .next("Deploy a revision without that reference, then roll back.")
}
