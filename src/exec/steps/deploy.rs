//! Sets a service on its way to a revision, through whichever controller it has.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::domain::{
    CodeDeployState, Deployment, DeploymentId, ErrorKind, RevisionArn, Service, ServiceRef,
};
use crate::exec::guards::{Direction, ExpectedDeployment, Write};
use crate::exec::history::is_fresh;
use crate::exec::{ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{Intent, Step, TrackedDeployment};

/// How long CodeDeploy may take to show what it was told, and to finish a rollback.
const TO_SHOW: Duration = Duration::from_mins(2);
const TO_ROLL_BACK: Duration = Duration::from_mins(15);

/// Deploys `to` in place of `primary`, and returns the primary that follows.
/// A FAILED deployment starts nothing more, so moving to its own
/// revision must force a new one.
pub async fn deploy(
    cx: &mut StepContext,
    direction: Direction,
    service: &Service,
    primary: &Deployment,
    to: &RevisionArn,
) -> StepResult<Deployment> {
    let slot = Step::Update.service(&service.id);
    let from = ExpectedDeployment { service: service.id.clone(), deployment: primary.id.clone() };
    let (write, intent) = match direction {
        Direction::Forward => (
            Write::Deploy { from, to: to.clone() },
            WriteIntent::Apply(slot, Intent::Deploy { replacing: primary.id.clone() }),
        ),
        Direction::Back => (Write::DeployBack { from, to: to.clone() }, WriteIntent::Undo(slot)),
    };
    let updated = match &service.steering {
        Some(steering) => deploy_by_code_deploy(cx, write, intent, service, steering, to).await?,
        None => {
            let again = primary.revision == *to;
            Some(
                cx.write(write, [intent], async |aws| {
                    aws.services.deploy(&service.id, to, again).await
                })
                .await?,
            )
        }
    };
    let primary = updated
        .as_ref()
        .and_then(Service::primary)
        .filter(|it| it.revision == *to && !it.has_failed());
    primary.cloned().ok_or_else(|| {
        StepError::Retry(ErrorKind::Unreachable.problem(format!("AWS shows no deployment of {to}")))
    })
}

/// A deployment that is still under way is stopped, if that leads back to `to`.
async fn deploy_by_code_deploy(
    cx: &mut StepContext,
    write: Write,
    intent: WriteIntent,
    service: &Service,
    CodeDeployState { group, under_way, way_back }: &CodeDeployState,
    to: &RevisionArn,
) -> StepResult<Option<Service>> {
    let deployer = cx.context.aws.deployer.clone();
    let Some(running) = under_way else {
        let spec = deployer.app_spec(service, group).await?.deploying(to);
        let description = format!("changeover rotation {}", cx.rotation.id());
        let id = cx
            .write(write, [intent], async |aws| aws.deployer.start(group, spec, &description).await)
            .await?;
        return await_service(cx, &service.id, TO_SHOW, |it| it.deployment(&id).is_some()).await;
    };
    if way_back.as_ref() == Some(to) {
        cx.write(write, [intent], async |aws| aws.deployer.take_back(running).await).await?;
        cx.doing(format!("Waiting for CodeDeploy to stop {}", running.0));
        return await_service(cx, &service.id, TO_SHOW, |it| {
            it.primary().is_some_and(|it| it.id != *running)
        })
        .await;
    }
    cx.doing(format!("Waiting for CodeDeploy to finish {}", running.0));
    let is_free = |it: &Service| it.steering.as_ref().is_none_or(|it| it.under_way.is_none());
    let busy = ErrorKind::Unavailable
        .problem(format!("CodeDeploy is busy with {}", running.0))
        .next("Resume once that deployment has ended.");
    // Much may have changed meanwhile, so the action starts over and looks again.
    Err(match await_service(cx, &service.id, TO_ROLL_BACK, is_free).await? {
        Some(_) => StepError::Retry(busy),
        None => busy.into(),
    })
}

async fn await_service(
    cx: &ReadContext,
    id: &ServiceRef,
    limit: Duration,
    wanted: impl Fn(&Service) -> bool,
) -> StepResult<Option<Service>> {
    let deadline = Instant::now() + limit;
    loop {
        match cx.context.find_service(id).await?.filter(&wanted) {
            None if Instant::now() < deadline => sleep(Duration::from_millis(500)).await,
            found => return Ok(found),
        }
    }
}

/// To be called before a step reads a service, since no wait may stand between that and a deployment.
pub async fn let_values_settle(cx: &ReadContext) {
    if cx.rotation.header.plan.in_place {
        cx.let_reads_catch_up(Step::Create).await;
    }
}

/// Whether CodeDeploy has gone back to tasks that may have another value than the one that is now
/// in place. The step then runs again, and replaces them.
pub async fn was_turned_around(
    cx: &ReadContext,
    before: &Service,
    now: &Deployment,
) -> StepResult<bool> {
    Ok(before.steering.is_some()
        && before.deployment(&now.id).is_some()
        && !is_fresh(cx, now).await?)
}

pub fn launch_of(deployment: Deployment, replaced: Option<DeploymentId>) -> TrackedDeployment {
    TrackedDeployment {
        deployment: deployment.id,
        revision: deployment.revision,
        replaced,
        watched_from: None,
        adopted: false,
    }
}
