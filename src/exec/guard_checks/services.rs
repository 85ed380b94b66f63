//! Checks the guards on the rotation's services and the revisions that they run.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;

use super::error::GuardError;
use super::triggers;
use super::undone::find_undone_changes;
use crate::aws::concurrently;
use crate::domain::verdict::Verdict;
use crate::domain::{CheckName, Deployment, ErrorKind, Problem, RevisionArn, TargetService};
use crate::exec::check_cache::{MAX_CHECK_AGE, MAX_HEALTH_AGE, Validity};
use crate::exec::guards::{Direction, ExpectedDeployment};
use crate::exec::startable::check_startable;
use crate::exec::watch_loop::check_health;
use crate::exec::watch_spec::WatchGroup;
use crate::exec::{ReadContext, StepError, StepResult};
use crate::machine::{Goal, Rotation, Step};

/// Services share ECS's quotas, so each further one makes a check of their health take longer.
const TIME_PER_SERVICE: Duration = Duration::from_secs(2);

/// Checks `ServiceUnchanged`. If the service has changed, the step runs again.
pub async fn check_unchanged(
    cx: &ReadContext,
    ExpectedDeployment { service, deployment }: &ExpectedDeployment,
) -> StepResult {
    let (_, primary) = cx.context.service_and_primary(service).await?;
    if primary.id == *deployment {
        return Ok(());
    }
    Err(StepError::retry(GuardError::ServiceChanged(service.clone())))
}

/// Checks `ServicesUseNewReferences`.
pub async fn check_new_references(cx: &ReadContext) -> StepResult {
    let header = &cx.rotation.header;
    let services = cx.context.services_and_primaries(&header.scope.services()).await?;
    let targets = cx.rotation.targets().iter().zip(services);
    concurrently(
        targets.map(|(target, (_, primary))| check_service_references(cx, target, primary)),
    )
    .await?;
    if header.plan.has_only_triggers() {
        let triggers = header.scope.all_triggers();
        concurrently(triggers.map(|trigger| triggers::check_references(cx, trigger))).await?;
    }
    Ok(())
}

async fn check_service_references(
    cx: &ReadContext,
    target: &TargetService,
    primary: Deployment,
) -> StepResult {
    let has_updated_it = |other: &Rotation| other.deployment(&target.service).is_some();
    let undone =
        find_undone_changes(cx, &target.revision, &primary.revision, has_updated_it).await?;
    if undone.is_empty() {
        return Ok(());
    }
    let error = GuardError::NewReferencesRemoved {
        service: target.service.clone(),
        revision: primary.revision,
        undone,
    };
    Err(error.into())
}

/// Checks `ServicesHealthy`, and returns how long the result is valid.
pub async fn check_healthy(cx: &ReadContext) -> StepResult<Validity> {
    if cx.rotation.header.plan.has_only_triggers() && needs_verification(&cx.rotation) {
        return Err(GuardError::TriggersNotVerified.into());
    }
    let targets = cx.rotation.targets();
    let group = WatchGroup::new(cx, targets);
    let services = cx.context.services_and_primaries(&cx.rotation.header.scope.services()).await?;
    let mut checks = Vec::new();
    for (target, (service, primary)) in targets.iter().zip(&services) {
        checks.push(check_health(cx, target, service, primary, &group));
    }
    let results = try_join_all(checks).await?;

    let age = MAX_HEALTH_AGE + TIME_PER_SERVICE * targets.len().saturating_sub(1) as u32;
    let now = cx.context.clock.stopwatch();
    let mut validity =
        Validity { recent_until: now.deadline(MAX_CHECK_AGE), expires: now.deadline(age) };
    for (target, health) in targets.iter().zip(results) {
        accept_verdict(&cx.rotation, target, health.verdict)?;
        validity.expires = validity.expires.earlier(health.observed.deadline(age));
    }
    Ok(validity)
}

/// Whether step 5 would delete or revoke something, and the operator has not allowed that without
/// a task that has verified the new secrets.
fn needs_verification(rotation: &Rotation) -> bool {
    let is_allowed = matches!(rotation.goal(), Some(Goal::Forward { allow_unverified: true, .. }));
    let has_step_five_hooks = Step::Delete
        .hook_points()
        .iter()
        .any(|point| rotation.header.plan.hooks_at(*point).next().is_some());
    let destroys = has_step_five_hooks
        || rotation.remaining_old_secrets().any(|old| !rotation.cleanup().retains(old));
    destroys && !is_allowed
}

/// Decides whether step 5 may run, given the result of the health check of `target`.
fn accept_verdict(
    rotation: &Rotation,
    target: &TargetService,
    verdict: Verdict,
) -> Result<(), Problem> {
    let was_verified = rotation.passed_watch(&target.service);
    let service = target.service.clone();
    match verdict {
        Verdict::Healthy { .. } => Ok(()),
        Verdict::NotVerified if was_verified || !needs_verification(rotation) => Ok(()),
        Verdict::NotVerified => Err(GuardError::NotVerified(service).into()),
        Verdict::Failed { problem, .. } => {
            Err(GuardError::Unhealthy { service, failure: problem }.into())
        }
    }
}

/// Checks `RevisionCanStart`: that the secrets which `revision` references exist. A rollback checks
/// them all. Going forward skips the new secrets, and skips the whole check if the operator has
/// overridden it.
pub async fn check_can_start(
    cx: &ReadContext,
    revision: &RevisionArn,
    direction: Direction,
) -> StepResult {
    let definition = cx.context.task_definition(revision).await?;
    if direction == Direction::Rollback {
        let others = cx.other_rotations().await?;
        return Ok(check_startable(cx, &definition, &BTreeSet::new(), &others).await?);
    }
    if cx.rotation.header.plan.overrides.contains(&CheckName::Parameters) {
        return Ok(());
    }
    // `NewValuesIntact` reads the new secrets themselves.
    let new = cx.rotation.header.scope.required_secrets().cloned().collect();
    match check_startable(cx, &definition, &new, &[]).await {
        // Going forward, a missing secret fails the step and does not merely block it.
        Err(problem) if problem.kind == ErrorKind::Refused => {
            Err(Problem { kind: ErrorKind::Error, ..problem }.into())
        }
        result => Ok(result?),
    }
}
