//! Watches one deployment until there is a verdict: for step 4, for a rollback, and for the check
//! of a service's health in step 5.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::guards::{SUPPORTING_AGE, Write};
use super::{ReadContext, StepContext, StepResult};
use crate::aws::Stopwatch;
use crate::domain::text::shell_word;
use crate::domain::verdict::{
    Assessment, ExecutionRole, HealthEvaluator, Observation, Verdict, WatchSpec,
};
use crate::domain::{CodeDeployWait, ErrorKind, Problem, Service, TargetService};
use crate::exec::check_commands::CheckRunner;
use crate::exec::observer::Observer;
use crate::exec::{EngineEvent, WatchView};
use crate::input::{Shell, folder_here};
use crate::machine::{Step, TrackedDeployment};
use crate::query::MaskedReferences;

/// How long AWS may be out of reach before the rotation pauses.
const LONGEST_OUTAGE: Duration = Duration::from_mins(2);
const DEFAULT_DRAIN: Duration = Duration::from_mins(5);
/// How far back step 5 looks for crashes, and how long it waits for a service that is scaling.
const SECOND_LOOK: Duration = Duration::from_mins(5);
const LOG_LINES: i32 = 8;

/// The result of a watch.
pub struct WatchResult {
    pub verdict: Verdict,
    /// Started before the last observation.
    pub observed: Stopwatch,
}

/// Watches a deployment that the rotation answers for. `among` services are watched at once.
pub async fn watch_deployment(
    cx: &StepContext,
    target: &TargetService,
    launch: &TrackedDeployment,
    among: usize,
    learned: &MaskedReferences,
) -> StepResult<Verdict> {
    let mut outage = Outage::default();
    let brief = loop {
        match brief(cx, target, launch, among, learned).await {
            Ok(brief) => break brief,
            Err(problem) => outage.endure(cx, problem).await?,
        }
    };
    Ok(judge(cx, Some(cx), target, brief).await?.verdict)
}

/// Among several services, `text` has to say which.
pub fn about(cx: &ReadContext, target: &TargetService, text: &str) -> String {
    if cx.rotation.targets().len() > 1 {
        format!("{}: {text}", target.service)
    } else {
        text.into()
    }
}

/// Judges whatever the service runs now, which after a week may be a later deployment. Tasks
/// that step 4 did not prove have to soak now.
pub async fn check_health(
    cx: &ReadContext,
    target: &TargetService,
    learned: &MaskedReferences,
) -> StepResult<WatchResult> {
    cx.doing(format!("Looking at the health of {} again", target.service));
    let (_, primary) = cx.context.live_service(&target.service).await?;
    let ours = cx.rotation.launch(&target.service).filter(|ours| ours.deployment == primary.id);
    let has_soaked = cx.evidence.has_soaked(&primary.id);
    if ours.is_none() && !has_soaked {
        cx.notice(format!(
            "{} has been deployed again since; judging {}.",
            target.service, primary.revision
        ));
    }
    let judged_at = cx.rotation.live(&Step::Watch.service(&target.service)).map(|it| it.changed_at);
    let launch = TrackedDeployment {
        deployment: primary.id,
        revision: primary.revision,
        replaced: None,
        watched_from: judged_at.max(Some(cx.now() - SECOND_LOOK)),
        adopted: ours.is_none(),
    };
    let brief = brief(cx, target, &launch, cx.rotation.targets().len(), learned).await?;
    let soaked = ours.is_some()
        && matches!(cx.rotation.verdict(&target.service), Some(Verdict::Healthy { .. }));
    let soak = if soaked || has_soaked { Duration::ZERO } else { brief.soak };
    let judged = judge(
        cx,
        None,
        target,
        WatchSpec { soak, timeout: brief.timeout.min(SECOND_LOOK), ..brief },
    )
    .await?;
    if matches!(judged.verdict, Verdict::Healthy { .. }) {
        cx.evidence.note_soaked(launch.deployment);
    }
    Ok(judged)
}

async fn brief(
    cx: &ReadContext,
    target: &TargetService,
    launch: &TrackedDeployment,
    among: usize,
    learned: &MaskedReferences,
) -> Result<WatchSpec, Problem> {
    let (service, _) = cx.context.live_service(&target.service).await?;
    let definition = cx.context.definition(&launch.revision).await?;
    cx.context.learn_values(&definition, learned).await?;
    let rules = cx.rotation.watch_rules();
    let allowance =
        if rules.timeout.is_none() { allowance(cx, &service).await } else { Duration::ZERO };
    Ok(WatchSpec {
        deployment: launch.deployment.clone(),
        revision: launch.revision.clone(),
        replaced: launch.replaced.clone(),
        forgive_before: launch.watched_from,
        timeout: rules.timeout(allowance),
        soak: rules.soak.unsigned_abs(),
        // One service takes a quarter of the quotas, and any more take half between them.
        slowdown: among.div_ceil(2) as u32,
        emergency: cx.rotation.header.plan.emergency,
        faults: target.faults.clone(),
        returning: cx.rotation.is_going_back(),
        health_checked: definition.has_health_check(),
        self_restarting: definition.self_restarting(),
        role: ExecutionRole {
            arn: definition.execution_role().map(String::from),
            reads: cx.new_names().map(|name| cx.rotation.arn_of(name)).collect(),
        },
        mask: cx.context.aws.mask.clone(),
    })
}

/// How long the service is configured to bake and drain.
async fn allowance(cx: &ReadContext, service: &Service) -> Duration {
    let mut drain = Duration::ZERO;
    for group in service.balancers.iter().flat_map(|balancer| &balancer.target_groups) {
        let configured = cx.context.aws.signals.drain_time(group).await;
        drain = drain.max(configured.ok().flatten().unwrap_or(DEFAULT_DRAIN));
    }
    service.bake + drain
}

/// Only with a `writer` is CodeDeploy told to continue where it waits.
async fn judge(
    cx: &ReadContext,
    writer: Option<&StepContext>,
    target: &TargetService,
    brief: WatchSpec,
) -> StepResult<WatchResult> {
    let WatchSpec { deployment, revision, role, returning, .. } = brief.clone();
    let environment = [
        ("CHANGEOVER_ROTATION", cx.rotation.id().to_owned()),
        ("CHANGEOVER_CLUSTER", target.service.cluster.clone()),
        ("CHANGEOVER_SERVICE", target.service.name.clone()),
        ("CHANGEOVER_REVISION", revision.0.clone()),
    ];
    let environment = environment.map(|(name, value)| (name.into(), value)).into();
    let shell = Shell {
        dir: cx
            .rotation
            .watch_rules()
            .dir
            .as_ref()
            .map(|dir| folder_here(dir, &cx.rotation.header.plan)),
        environment,
        hidden: cx.rotation.header.plan.secret_variables(),
        ..Shell::default()
    };
    let mut checks = CheckRunner::new(cx.rotation.watch_rules(), shell, brief.mask.clone());
    let mut observer = Observer::new(cx.context.clone(), target.service.clone(), brief.slowdown);
    let (mut judge, mut outage, mut told) =
        (HealthEvaluator::new(brief), Outage::default(), BTreeSet::new());
    let mut continued = BTreeSet::new();
    loop {
        let observed = cx.context.clock.stopwatch();
        let mut seen = match observer.look().await {
            Ok(seen) => seen,
            Err(problem) => {
                outage.endure(cx, problem).await?;
                continue;
            }
        };
        outage = Outage::default();
        for run in checks.collect(seen.at)? {
            let how =
                run.latest.and_then(|(result, _)| result.err()).unwrap_or_else(|| "passed".into());
            cx.tell(EngineEvent::Output {
                title: about(cx, target, &format!("Check `{}` {how}", run.command)),
                lines: run.output,
            });
        }
        seen.checks = checks.runs.clone();
        let mut assessment = judge.observe(&seen);
        // The failure that we just saw may have tripped ECS's own rollback, the fuller story.
        if assessment.verdict.as_ref().is_some_and(Verdict::has_failed)
            && let Ok(service) = observer.glance().await
        {
            seen.service = service;
            assessment = Some(judge.observe(&seen))
                .filter(|it| it.verdict.as_ref().is_some_and(Verdict::has_failed))
                .unwrap_or(assessment);
        }
        if assessment.ready_for_checks {
            checks.start_due(seen.at);
        }

        let view = Arc::new(WatchView {
            mask: cx.context.aws.mask.clone(),
            role: role.clone(),
            deployment: deployment.clone(),
            revision: revision.clone(),
            seen,
            assessment,
            returning,
        });
        cx.tell(EngineEvent::Seen(view.clone()));
        let news = attend_wait(cx, writer, &view, &observed, &mut continued).await?;
        if let Some(news) = news.filter(|it| told.insert(it.clone())) {
            cx.notice(about(cx, target, &news));
        }
        explain(cx, target, &view.seen, &view.assessment, &mut told).await;
        if let Some(verdict) = &view.assessment.verdict {
            return Ok(WatchResult { verdict: verdict.clone(), observed });
        }
    }
}

/// CodeDeploy is told to continue only with consent, and only while every new task is healthy.
/// Returns what the operator should be told.
async fn attend_wait(
    cx: &ReadContext,
    writer: Option<&StepContext>,
    view: &WatchView,
    observed: &Stopwatch,
    continued: &mut BTreeSet<CodeDeployWait>,
) -> StepResult<Option<String>> {
    let (Some(wait), Some(handle)) = (view.seen.wait(), &view.seen.service.stage_handle) else {
        return Ok(None);
    };
    let (what, kind) = match wait {
        CodeDeployWait::Reroute => ("move the traffic", "READY_WAIT"),
        CodeDeployWait::Termination => ("end the replaced task set", "TERMINATION_WAIT"),
    };
    let Some(writer) = writer.filter(|_| cx.rotation.consent().proceed.contains(&wait)) else {
        let command = format!(
            "aws deploy continue-deployment --deployment-id {} --deployment-wait-type {kind}",
            shell_word(handle)
        );
        return Ok(Some(format!(
            "CodeDeploy is waiting to {what}. To continue from the AWS CLI, run: {command}"
        )));
    };
    if !view.may_proceed() || continued.contains(&wait) {
        return Ok(None);
    }
    let deadline = observed.deadline(SUPPORTING_AGE);
    let sending = writer.hasten(Write::ContinueDeployment, deadline, async |aws| {
        aws.deployer.proceed(handle, wait).await
    });
    // Without an answer it is sent again, if the next observation shows that it still waits.
    Ok(Some(match sending.await? {
        Ok(()) => {
            continued.insert(wait);
            format!("Told CodeDeploy to {what} now.")
        }
        Err(error) => Problem::from(error).in_brief(),
    }))
}

/// Says once each what the operator should know before the verdict.
async fn explain(
    cx: &ReadContext,
    target: &TargetService,
    seen: &Observation,
    assessment: &Assessment,
    told: &mut BTreeSet<String>,
) {
    let hook = seen.stage.iter().filter_map(|stage| stage.paused_at.as_ref()).map(|hook| {
        let deployment = seen.service.stage_handle.as_deref().unwrap_or_default();
        format!("A lifecycle hook has paused the deployment, and with it the timeout. Roll back, or continue it with: aws ecs continue-service-deployment --service-deployment-arn {} --hook-id {}", shell_word(deployment), shell_word(hook))
    });
    for warning in
        assessment.warnings.iter().cloned().chain(hook).filter(|it| told.insert(it.clone()))
    {
        cx.notice(about(cx, target, &warning));
    }
    let Some(diagnosis) = assessment.diagnosis.as_ref().filter(|it| told.insert(it.cause.clone()))
    else {
        return;
    };
    let trouble =
        format!("ECS is in trouble: {}. {}", diagnosis.cause.trim_end_matches('.'), diagnosis.fix);
    cx.notice(about(cx, target, &trouble));
    if let Some((id, container)) = &diagnosis.log_of
        && let Some(task) = seen.tasks.iter().find(|task| task.id == *id)
    {
        let lines = cx.context.log_tail(task, container, LOG_LINES).await;
        let lines = lines.unwrap_or_else(|problem| vec![format!("unknown: {}", problem.summary)]);
        cx.tell(EngineEvent::Output {
            title: format!("Last log lines of {container} in task {}", task.short_id()),
            lines,
        });
    }
}

/// Throttling and a short loss of the network are no reason to stop watching.
#[derive(Default)]
struct Outage(Option<Instant>);

impl Outage {
    async fn endure(&mut self, cx: &ReadContext, problem: Problem) -> Result<(), Problem> {
        if problem.kind != ErrorKind::Unreachable
            || self.0.get_or_insert_with(Instant::now).elapsed() >= LONGEST_OUTAGE
        {
            return Err(problem);
        }
        cx.doing(format!("{}; trying again", problem.summary));
        sleep(Duration::from_secs(1)).await;
        Ok(())
    }
}
