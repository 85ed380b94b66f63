//! Guards on the rotation's services and the revisions that they run.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;

use super::evidence::{HEALTH_AGE, SUPPORTING_AGE, Validity};
use super::{Direction, ExpectedDeployment};
use crate::aws::concurrently;
use crate::domain::text::list;
use crate::domain::verdict::Verdict;
use crate::domain::{
    CheckName, ErrorKind, Problem, Remedy, RevisionArn, SecretName, TargetService, TaskDefinition,
};
use crate::exec::deployment_owner::new_references;
use crate::exec::watch_loop::check_health;
use crate::exec::{ReadContext, StepError, StepResult};
use crate::machine::{Goal, Rotation, Step};
use crate::query::MaskedReferences;

/// Services share ECS's quotas, so each further one makes a check of their health take longer.
const TIME_PER_SERVICE: Duration = Duration::from_secs(2);

pub async fn is_unchanged(
    cx: &ReadContext,
    ExpectedDeployment { service, deployment }: &ExpectedDeployment,
) -> StepResult {
    let (_, primary) = cx.context.live_service(service).await?;
    if primary.id == *deployment {
        return Ok(());
    }
    let problem =
        ErrorKind::Unavailable.problem(format!("{service} keeps being deployed by someone else"));
    Err(StepError::Retry(problem.next("Resume once their deployments have finished.")))
}

pub async fn use_new_references(cx: &ReadContext) -> StepResult {
    let targets = cx.rotation.targets().iter();
    concurrently(targets.map(|target| uses_new_references(cx, target))).await.map(drop)
}

async fn uses_new_references(cx: &ReadContext, target: &TargetService) -> StepResult {
    let (_, primary) = cx.context.live_service(&target.service).await?;
    if cx.rotation.copy_of(Step::Register, &target.revision) == Some(&primary.revision) {
        return Ok(());
    }
    let referenced =
        cx.context.definition(&primary.revision).await?.parameters(cx.context.account());
    let mut missing = new_references(cx, target).await?;
    missing.retain(|name| !referenced.contains(name));
    if !missing.is_empty() {
        let mut others = cx.other_rotations().await?;
        others.retain(|other| other.launch(&target.service).is_some());
        missing.retain(|name| !was_replaced(name, &others, &referenced));
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(ErrorKind::Refused
        .problem(format!(
            "step 5 is blocked, because {} is on {}",
            target.service, primary.revision
        ))
        .because(format!("someone else deployed that, and it does not reference {}", list(missing)))
        .next("Deploy the new references again and resume, or roll back.")
        .into())
}

/// Whether `others` have removed the reference to `name`, or moved it to one of `referenced`.
fn was_replaced(name: &SecretName, others: &[Rotation], referenced: &BTreeSet<SecretName>) -> bool {
    let mut seen = BTreeSet::from([name]);
    let mut pending = vec![name];
    while let Some(old) = pending.pop() {
        for scope in others.iter().map(|it| &it.header.scope).filter(|it| it.olds().contains(old)) {
            let replacements: Vec<_> = scope.replacements(old).collect();
            if replacements.is_empty() || replacements.iter().any(|it| referenced.contains(it)) {
                return true;
            }
            pending.extend(replacements.into_iter().filter(|it| seen.insert(it)));
        }
    }
    false
}

pub async fn are_healthy(cx: &ReadContext) -> StepResult<Validity> {
    let targets = cx.rotation.targets();
    let learned = MaskedReferences::default();
    let checks: Vec<_> = targets.iter().map(|it| check_health(cx, it, &learned)).collect();
    let results = try_join_all(checks).await?;

    let age = HEALTH_AGE + TIME_PER_SERVICE * targets.len().saturating_sub(1) as u32;
    let now = cx.context.clock.stopwatch();
    let mut validity =
        Validity { recent_until: now.deadline(SUPPORTING_AGE), expires: now.deadline(age) };
    for (target, judged) in targets.iter().zip(results) {
        accept_verdict(&cx.rotation, target, judged.verdict)?;
        validity.expires = validity.expires.earlier(judged.observed.deadline(age));
    }
    Ok(validity)
}

fn accept_verdict(
    rotation: &Rotation,
    target: &TargetService,
    verdict: Verdict,
) -> Result<(), Problem> {
    let is_allowed = matches!(rotation.goal(), Some(Goal::Forward { unproven: true, .. }));
    let was_proved = matches!(rotation.verdict(&target.service), Some(Verdict::Healthy { .. }));
    let has_step_five_hooks =
        Step::Delete.moments().iter().any(|it| rotation.header.plan.hooks_at(*it).next().is_some());
    let destroys =
        has_step_five_hooks || rotation.undeleted().any(|it| !rotation.cleanup().retains(it));
    let blocked = |why: &str| {
        ErrorKind::Refused.problem(format!("step 5 is blocked, because {} {why}", target.service))
    };
    match verdict {
        Verdict::Healthy { .. } => Ok(()),
        Verdict::Unproven if was_proved || is_allowed || !destroys => Ok(()),
        Verdict::Unproven => Err(blocked("runs no task")
            .because("no task has proved that the new parameters work")
            .next("Scale it up, then resume.")
            .offering(Remedy::AllowUnproven)),
        Verdict::Failed { problem, .. } => Err(blocked("is no longer healthy")
            .because(problem.in_brief())
            .next("Resume once it is healthy again, or roll back.")),
    }
}

/// Checks that the secrets which `revision` references exist. An undo checks them all. Going
/// forward skips the new secrets, and the whole check if the operator has overridden it.
pub async fn can_start(
    cx: &ReadContext,
    revision: &RevisionArn,
    direction: Direction,
) -> StepResult {
    let definition = cx.context.definition(revision).await?;
    if direction == Direction::Back {
        let others = cx.other_rotations().await?;
        return Ok(check_startable(cx, &definition, &BTreeSet::new(), &others).await?);
    }
    if cx.rotation.header.plan.overrides.contains(&CheckName::Parameters) {
        return Ok(());
    }
    // `NewValuesIntact` reads the new secrets themselves.
    let new = cx.rotation.header.scope.needed().cloned().collect();
    check_startable(cx, &definition, &new, &[]).await.map_err(|problem| match problem.kind {
        ErrorKind::Refused => Problem { kind: ErrorKind::Error, ..problem }.into(),
        _ => problem.into(),
    })
}

/// Checks that every secret which `definition` references exists, apart from those in `assumed`.
/// One that several services shared may just have gone in step 5 of one of the `others`.
pub async fn check_startable(
    cx: &ReadContext,
    definition: &TaskDefinition,
    assumed: &BTreeSet<SecretName>,
    others: &[Rotation],
) -> Result<(), Problem> {
    let needed = definition.parameters(cx.context.account());
    let needed: Vec<_> = needed.difference(assumed).cloned().collect();

    let deleted_at =
        others.iter().flat_map(|it| needed.iter().filter_map(|name| it.deleted_at(name))).max();
    cx.let_reads_show(deleted_at).await;

    let found = cx.context.look_up(needed.clone()).await?;
    let missing: Vec<_> = needed.iter().filter(|name| found.is_missing(name)).collect();
    for other in others {
        let gone = list(missing.iter().filter(|name| {
            other.live(&Step::Delete.secret(name)).is_some_and(|it| it.tombstone().is_some())
        }));
        if !gone.is_empty() {
            return Err(ErrorKind::Refused
                .problem(format!(
                    "rotation {} has deleted what {} needs: {gone}",
                    other.id(),
                    definition.arn
                ))
                .next(format!("First restore the secrets that rotation {} deleted.", other.id()))
                .offering(Remedy::RestoreDeletedSecrets));
        }
    }
    let cannot_start =
        ErrorKind::Refused.problem(format!("no task of {} could start", definition.arn));
    if !missing.is_empty() {
        let cause = format!("it names what does not exist: {}", list(missing));
        return Err(cannot_start.because(cause).next("Create what is missing, then try again."));
    }
    let replaced = cx.context.replaced_in(definition).await?;
    if !replaced.is_empty() {
        let cause = format!("made again, under another ARN than it names: {}", list(replaced));
        return Err(cannot_start
            .because(cause)
            .next("Go the other way instead, or abandon the rotation."));
    }
    Ok(())
}
