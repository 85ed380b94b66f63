//! Step 3: point the services at their copies.

use super::Reversible;
use super::deploy::{deploy, launch_of, let_values_settle, was_turned_around};
use super::revert_service::point_back;
use crate::domain::{DeploymentId, ErrorKind, TargetService};
use crate::exec::admission::{outdated, take_on};
use crate::exec::deployment_owner::{DeploymentOwner, overtaken, rebased_from, standing};
use crate::exec::guards::Direction;
use crate::exec::history::is_fresh;
use crate::exec::{ReadContext, StepContext, StepResult};
use crate::machine::{Intent, Outcome, Step, TrackedDeployment};

/// Step 3 for one service: deploys our copy. Its undo takes the service back.
pub struct UpdateService<'a>(pub &'a TargetService);

pub async fn update_wave(cx: &mut StepContext, wave: &[TargetService]) -> StepResult {
    for target in wave {
        UpdateService(target).apply(cx).await?;
    }
    Ok(())
}

impl Reversible for UpdateService<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(target) = *self;
        let slot = Step::Update.service(&target.service);
        cx.let_reads_catch_up_on(&slot).await;
        let_values_settle(cx).await;
        cx.doing(format!("Updating {}", target.service));
        let (service, primary) = cx.context.live_service(&target.service).await?;
        let standing = standing(cx, target, &primary).await?;

        if !primary.has_failed() && is_fresh(cx, &primary).await? {
            let earlier =
                cx.rotation.launch(&target.service).filter(|it| it.deployment == primary.id);
            if let Some(earlier) = earlier {
                let launch = TrackedDeployment { watched_from: Some(cx.now()), ..earlier.clone() };
                return take_on(cx, &target.service, launch).await;
            }
            if standing == DeploymentOwner::Ours {
                let launch = launch_of(primary, replacing(cx, target));
                return take_on(cx, &target.service, launch).await;
            }
        }
        match standing {
            DeploymentOwner::BuiltOnOurs => {
                return Err(standing.advise(overtaken(target, &primary)).into());
            }
            DeploymentOwner::Theirs => return Err(outdated(target, &primary).into()),
            DeploymentOwner::Original | DeploymentOwner::Ours | DeploymentOwner::Rebased => {}
        }
        if service.is_deploying()
            && !knows(cx, target, &primary.id)
            && !cx.rotation.header.plan.emergency
        {
            let problem = ErrorKind::Overtaken
                .problem(format!("someone else is redeploying {}", target.service));
            return Err(problem.next("Resume once their deployment has finished.").into());
        }

        // After a rebase, the way forward is the revision that it replaced, which has their work too.
        let theirs = rebased_from(&cx.rotation, &primary.revision);
        let adopted = theirs.is_some();
        let copy = theirs.or(cx.rotation.copy_of(Step::Register, &target.revision)).cloned();
        let copy = copy
            .ok_or_else(|| ErrorKind::Error.problem("the journal has no revision from step 2"))?;
        let deployment = deploy(cx, Direction::Forward, &service, &primary, &copy).await?;
        if was_turned_around(cx, &service, &deployment).await? {
            return Ok(());
        }
        let launch = TrackedDeployment { adopted, ..launch_of(deployment, Some(primary.id)) };
        cx.finish(&slot, Outcome::Deployed(launch)).await
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        point_back(cx, self.0).await
    }
}

/// The deployment that was primary when step 3 was last sent.
pub fn replacing(cx: &ReadContext, target: &TargetService) -> Option<DeploymentId> {
    match &cx.rotation.effect(&Step::Update.service(&target.service))?.intent {
        Intent::Deploy { replacing } => Some(replacing.clone()),
        _ => None,
    }
}

/// Whether the rotation has seen or made this deployment.
fn knows(cx: &ReadContext, target: &TargetService, id: &DeploymentId) -> bool {
    let launches =
        [cx.rotation.launch(&target.service), cx.rotation.return_launch(&target.service)];
    *id == target.deployment
        || replacing(cx, target).as_ref() == Some(id)
        || launches.into_iter().flatten().any(|it| it.deployment == *id)
}
