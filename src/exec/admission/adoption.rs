//! Taking a deployment that someone else made as the outcome of step 3.

use crate::domain::text::list;
use crate::domain::{ErrorKind, Problem, ServiceRef};
use crate::exec::deployment_owner::{DeploymentOwner, new_references, standing};
use crate::exec::history::is_fresh;
use crate::exec::{ReadContext, StepContext, StepResult};
use crate::machine::{EffectPhase, Intent, Outcome, Step, TrackedDeployment};

/// The deployments of the current wave that can be adopted. Each must reference every new secret.
/// A service that nobody else has deployed is left to step 3.
pub async fn find_adoptions(
    cx: &ReadContext,
) -> Result<Vec<(ServiceRef, TrackedDeployment)>, Problem> {
    const RESUME: &str = "Resume without adopting.";
    let refusal = |cause: String, next| {
        ErrorKind::Refused.problem("there is nothing to adopt").because(cause).next(next)
    };
    if !cx.rotation.progress(Step::Create).complete {
        return Err(refusal("the new parameters are not all there yet".into(), RESUME));
    }
    cx.let_reads_catch_up(Step::Update).await;
    let wave = cx.rotation.wave();
    let mut adoptions = Vec::new();
    let mut passed_over = None;
    for target in cx.rotation.targets().iter().filter(|it| wave.is_none_or(|wave| it.wave == wave))
    {
        let service = &target.service;
        let (_, primary) = cx.context.live_service(service).await?;
        let standing = standing(cx, target, &primary).await?;
        let referenced =
            cx.context.definition(&primary.revision).await?.parameters(cx.context.account());
        let unreferenced = list(new_references(cx, target).await?.difference(&referenced));
        // In place, every revision has the right names.
        let is_our_return =
            cx.rotation.return_launch(service).is_some_and(|back| back.deployment == primary.id);
        let obstacle = if !unreferenced.is_empty() {
            let cause =
                format!("{service} is on {}, which does not name {unreferenced}", primary.revision);
            Some(refusal(
                cause,
                "Roll back to remove what this rotation made, then start a new one.",
            ))
        } else if is_our_return || !is_fresh(cx, &primary).await? {
            Some(refusal(
                format!("nobody else has deployed {service} since the new values were written"),
                RESUME,
            ))
        } else {
            None
        };
        match obstacle {
            Some(problem) if standing == DeploymentOwner::Original => passed_over = Some(problem),
            Some(problem) => return Err(problem),
            None => {
                let earlier = cx.rotation.launch(service).map(|it| it.deployment.clone());
                let launch = TrackedDeployment {
                    adopted: standing != DeploymentOwner::Ours,
                    watched_from: (earlier.as_ref() == Some(&primary.id)).then(|| cx.now()),
                    replaced: earlier.filter(|id| *id != primary.id),
                    deployment: primary.id,
                    revision: primary.revision,
                };
                adoptions.push((service.clone(), launch));
            }
        }
    }
    passed_over.filter(|_| adoptions.is_empty()).map_or(Ok(adoptions), Err)
}

/// Records a deployment that is already under way as the outcome of step 3.
pub async fn take_on(
    cx: &mut StepContext,
    service: &ServiceRef,
    launch: TrackedDeployment,
) -> StepResult {
    let slot = Step::Update.service(service);
    if cx.phase(&slot) == Some(EffectPhase::Undoing) {
        cx.withdraw(&slot).await?;
    }
    cx.begin(&slot, Intent::Deploy { replacing: launch.replaced.clone().unwrap_or_default() })
        .await?;
    cx.finish(&slot, Outcome::Deployed(launch)).await
}
