//! Watches one deployment until there is a verdict: for step 4, for a rollback, and for the check
//! of a service's health in step 5.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::check_cache::MAX_CHECK_AGE;
use super::check_commands::CheckRunner;
use super::observer::Observer;
use super::watch_notices::WatchNotices;
use super::watch_spec::{WatchGroup, build_spec};
use super::{EngineEvent, ReadContext, StepResult, WatchView, logging};
use crate::aws::{AwsError, Deadline, Stopwatch};
use crate::domain::text::shell_quote;
use crate::domain::verdict::{Assessment, HealthEvaluator, Verdict, WatchSpec};
use crate::domain::{
    CodeDeployWait, Deployment, ErrorKind, Problem, RevisionArn, Service, TargetService,
};
use crate::input::{Shell, resolve_working_dir};
use crate::machine::{Step, TrackedDeployment};

/// How long AWS may be unreachable before the rotation pauses.
const MAX_OUTAGE: Duration = Duration::from_mins(2);
/// How far back step 5 looks for crashes, and how long it waits for a service that is scaling,
/// in addition to the time that a task needs to become healthy.
const HEALTH_CHECK_WINDOW: Duration = Duration::from_mins(5);

/// Tells CodeDeploy to continue the deployment with this id past a wait, before the deadline.
pub type ContinueDeployment<'a> =
    dyn Fn(String, CodeDeployWait, Deadline) -> BoxFuture<'a, ContinueResult> + Sync + 'a;

/// The result of telling CodeDeploy to continue. The outer error is a failed guard, and the inner
/// one is AWS's answer.
type ContinueResult = StepResult<Result<(), AwsError>>;

/// The result of a watch.
pub struct WatchResult {
    /// What the watch concluded.
    pub verdict: Verdict,
    /// A stopwatch that was started just before the last observation.
    pub observed: Stopwatch,
}

/// Watches a deployment that the rotation made or adopted.
pub async fn watch_deployment(
    cx: &ReadContext,
    continue_deployment: &ContinueDeployment<'_>,
    target: &TargetService,
    tracked: &TrackedDeployment,
    group: &WatchGroup,
) -> StepResult<Verdict> {
    let mut outage = Outage::default();
    let spec = loop {
        let spec = match cx.context.service_and_primary(&target.service).await {
            Ok((service, _)) => build_spec(cx, target, &service, tracked, group).await,
            Err(problem) => Err(problem),
        };
        match spec {
            Ok(spec) => break spec,
            Err(problem) => outage.wait_or_fail(cx, problem).await?,
        }
    };
    Ok(watch_until_verdict(cx, Some(continue_deployment), target, spec).await?.verdict)
}

/// Checks the health of whatever the service runs now, which after a week may be a later
/// deployment. Tasks that step 4 did not verify have to pass the stability period now.
pub async fn check_health(
    cx: &ReadContext,
    target: &TargetService,
    service: &Service,
    primary: &Deployment,
    group: &WatchGroup,
) -> StepResult<WatchResult> {
    cx.set_activity(format!("Checking the health of {} again", target.service));
    let ours = cx.rotation.deployment(&target.service).filter(|ours| ours.deployment == primary.id);
    let was_stable = cx.check_cache.was_stable(&primary.id);
    if ours.is_none() && !was_stable {
        cx.notice(format!(
            "{} was deployed again after step 4. Checking {} instead.",
            target.service, primary.revision
        ));
    }
    let verified_at = cx
        .rotation
        .active_effect(&Step::Watch.service(&target.service))
        .map(|effect| effect.changed_at);
    let tracked = TrackedDeployment {
        deployment: primary.id.clone(),
        revision: primary.revision.clone(),
        replaced: None,
        watched_from: verified_at.max(Some(cx.now() - HEALTH_CHECK_WINDOW)),
        adopted: ours.is_none(),
    };
    let spec = build_spec(cx, target, service, &tracked, group).await?;
    let was_verified = ours.is_some() && cx.rotation.passed_watch(&target.service);
    let spec = WatchSpec {
        stability_period: if was_verified || was_stable {
            Duration::ZERO
        } else {
            spec.stability_period
        },
        timeout: spec.timeout.min(HEALTH_CHECK_WINDOW + spec.startup_time),
        timeout_after_progress: None,
        ..spec
    };
    let health = watch_until_verdict(cx, None, target, spec).await?;
    if matches!(health.verdict, Verdict::Healthy { .. }) {
        cx.check_cache.note_stable(tracked.deployment);
    }
    Ok(health)
}

/// Returns the shell in which the check commands for `target` run.
fn check_shell(cx: &ReadContext, target: &TargetService, revision: &RevisionArn) -> Shell {
    let plan = &cx.rotation.header.plan;
    let environment = [
        ("CHANGEOVER_ROTATION", cx.rotation.id().to_owned()),
        ("CHANGEOVER_CLUSTER", target.service.cluster.clone()),
        ("CHANGEOVER_SERVICE", target.service.name.clone()),
        ("CHANGEOVER_REVISION", revision.0.clone()),
    ];
    Shell {
        dir: cx.rotation.watch_rules().dir.as_ref().map(|dir| resolve_working_dir(dir, plan)),
        environment: environment.map(|(name, value)| (name.into(), value)).into(),
        hidden_variables: plan.secret_env_vars(),
        ..Shell::default()
    }
}

/// Observes the service until there is a verdict. Without `continue_deployment`, CodeDeploy is
/// never told to continue.
async fn watch_until_verdict(
    cx: &ReadContext,
    continue_deployment: Option<&ContinueDeployment<'_>>,
    target: &TargetService,
    spec: WatchSpec,
) -> StepResult<WatchResult> {
    let shell = check_shell(cx, target, &spec.revision);
    let mut checks = CheckRunner::new(cx.rotation.watch_rules(), shell, spec.mask.clone());
    let mut observer = Observer::new(cx.context.clone(), target.service.clone(), &spec);
    let mut evaluator = HealthEvaluator::new(spec.clone());
    let mut outage = Outage::default();
    let mut notices = WatchNotices::new(cx, target);
    let mut continued = BTreeSet::new();
    let has_failed =
        |assessment: &Assessment| assessment.verdict.as_ref().is_some_and(Verdict::has_failed);
    loop {
        let mut observation = match observer.observe().await {
            Ok(observation) => observation,
            Err(problem) => {
                outage.wait_or_fail(cx, problem).await?;
                continue;
            }
        };
        let observed = observer.observed();
        outage = Outage::default();
        for run in checks.collect(observation.at)? {
            notices.report_check(run);
        }
        observation.checks = checks.runs.clone();
        let mut assessment = evaluator.observe(&observation);
        // The failure may have just triggered ECS's own rollback, which is more useful to report.
        if has_failed(&assessment)
            && let Ok(service) = observer.describe_service().await
        {
            observation.service = service;
            let reassessment = evaluator.observe(&observation);
            if has_failed(&reassessment) {
                assessment = reassessment;
            }
        }
        if assessment.ready_for_check_commands {
            checks.start_due(observation.at);
        }

        let view = Arc::new(WatchView {
            mask: cx.context.aws.mask.clone(),
            role: spec.role.clone(),
            deployment: spec.deployment.clone(),
            revision: spec.revision.clone(),
            observation,
            assessment,
            is_rollback: spec.is_rollback,
        });
        cx.emit(EngineEvent::Observed(view.clone()));
        let notice =
            handle_code_deploy_wait(cx, continue_deployment, &view, &observed, &mut continued)
                .await?;
        if let Some(notice) = notice {
            notices.send_once(&notice);
        }
        notices.report_findings(&view).await;
        if let Some(verdict) = &view.assessment.verdict {
            logging::verdict_reached(&target.service, verdict);
            return Ok(WatchResult { verdict: verdict.clone(), observed });
        }
    }
}

/// Tells a waiting CodeDeploy deployment to continue, but only with the operator's consent and
/// while every new task is healthy. Returns a notice for the operator, if there is one.
async fn handle_code_deploy_wait(
    cx: &ReadContext,
    continue_deployment: Option<&ContinueDeployment<'_>>,
    view: &WatchView,
    observed: &Stopwatch,
    continued: &mut BTreeSet<CodeDeployWait>,
) -> StepResult<Option<String>> {
    let Some(wait) = view.observation.code_deploy_wait() else { return Ok(None) };
    let Some(deployment_id) = &view.observation.service.stage_lookup_id else { return Ok(None) };
    let (next_action, wait_type) = match wait {
        CodeDeployWait::Reroute => ("reroute traffic", "READY_WAIT"),
        CodeDeployWait::Termination => ("terminate the original task set", "TERMINATION_WAIT"),
    };
    let has_consent = cx.rotation.consent().continue_at.contains(&wait);
    let continue_deployment = if has_consent { continue_deployment } else { None };
    let Some(continue_deployment) = continue_deployment else {
        let command = format!(
            "aws deploy continue-deployment --deployment-id {} --deployment-wait-type {wait_type}",
            shell_quote(deployment_id)
        );
        return Ok(Some(format!(
            "CodeDeploy is waiting to {next_action}. To continue from the AWS CLI, run: {command}"
        )));
    };
    if !view.can_continue_deployment() || continued.contains(&wait) {
        return Ok(None);
    }
    let deadline = observed.deadline(MAX_CHECK_AGE);
    let sending = continue_deployment(deployment_id.clone(), wait, deadline);
    // After an error the request is sent again, if the next observation shows that it still waits.
    Ok(Some(match sending.await? {
        Ok(()) => {
            continued.insert(wait);
            format!("Told CodeDeploy to {next_action} now.")
        }
        Err(error) => Problem::from(error).summary_and_cause(),
    }))
}

/// When AWS became unreachable, if it did. Throttling and a short loss of the network are no reason
/// to stop watching.
#[derive(Default)]
struct Outage(Option<Instant>);

impl Outage {
    /// Waits before the next try, or returns `problem` if it is not an outage or has lasted too
    /// long.
    async fn wait_or_fail(&mut self, cx: &ReadContext, problem: Problem) -> Result<(), Problem> {
        if problem.kind != ErrorKind::Unreachable
            || self.0.get_or_insert_with(Instant::now).elapsed() >= MAX_OUTAGE
        {
            return Err(problem);
        }
        cx.set_activity(format!("{}; trying again", problem.summary));
        sleep(Duration::from_secs(1)).await;
        Ok(())
    }
}
