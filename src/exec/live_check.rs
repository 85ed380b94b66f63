//! Reads a rotation's [`LiveState`] by running the executor's own checks without writing.

use std::collections::BTreeMap;

use super::admission::{RollbackPlan, check_can_move, check_services_are_free, find_adoptions};
use super::deployments::find_owner;
use super::guards::Guard;
use super::{DeploymentOwner, LiveState, ReadContext, StepError, StepResult, guard_checks};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem, Remedy, TargetTrigger};
use crate::machine::{Consent, Goal, Outcome, Rotation, State, Step, StopReason};

impl LiveState {
    /// Reads the live state. Returns `None` if AWS cannot be read, or may not show the rotation's
    /// last write yet.
    pub async fn check(context: &Context, rotation: &Rotation) -> Option<Self> {
        let mut cx = ReadContext::new(context.clone(), rotation.clone(), None);
        // A stale read would misreport a service that was just deployed, or a secret that was just
        // written or restored. The other writes do not matter here.
        cx.wrote_at.retain(|effect_id, _| match (effect_id.step, rotation.effect(effect_id)) {
            (Step::Create, Some(effect)) => effect.is_active(),
            (Step::Update, Some(effect)) => effect.undo_outcome != Some(Outcome::LeftAlone),
            (Step::Delete, Some(effect)) => !effect.is_active(),
            _ => false,
        });
        let may_lag = cx.has_just_written();
        // A stale read of a new secret can only cause a refusal, so a check that passes is right.
        cx.wrote_at.retain(|effect_id, _| effect_id.step != Step::Create);
        if cx.has_just_written() || rotation.header.account != *context.account() {
            return None;
        }
        let forward_check = Box::pin(check_next_step(&cx)).await;
        if may_lag && forward_check.is_err() {
            return None;
        }
        Box::pin(Self::read(&cx, forward_check)).await.ok()
    }

    async fn read(cx: &ReadContext, forward_check: StepResult) -> StepResult<Self> {
        let rotation = &cx.rotation;
        let checked_at = cx.now();
        let mut services = BTreeMap::new();
        let mut can_deploy = true;
        for target in rotation.targets() {
            let service = cx.context.find_service(&target.service).await?;
            let Some(primary) = service.as_ref().and_then(|service| service.primary()) else {
                can_deploy = false;
                continue;
            };
            let owner = find_owner(cx, target, primary).await?;
            let is_verified = rotation
                .active_effect(&Step::Watch.service(&target.service))
                .is_some_and(|effect| effect.is_done());
            let is_adopted = rotation
                .deployment(&target.service)
                .is_some_and(|tracked| tracked.deployment == primary.id);
            let keeps_others_work = match owner {
                DeploymentOwner::Original | DeploymentOwner::Ours => true,
                DeploymentOwner::Rebased => rotation.next_step_to_undo().is_some(),
                DeploymentOwner::BuiltOnOurs | DeploymentOwner::Theirs => false,
            };
            can_deploy &= is_verified || is_adopted || keeps_others_work;
            services.insert(target.service.clone(), (primary.revision.clone(), owner));
        }

        let mut triggers = BTreeMap::new();
        if rotation.header.plan.has_only_triggers() {
            for TargetTrigger { id, .. } in &rotation.header.scope.triggers {
                triggers.insert(id.clone(), cx.context.aws.triggers.task_definition(id).await?);
            }
        }

        let mut refusals = Vec::new();
        let mut is_accepted = |check: StepResult| {
            let refusal = refusal_in(check)?;
            let is_accepted = refusal.is_none();
            refusals.extend(refusal);
            StepResult::Ok(is_accepted)
        };
        let services_are_free =
            is_accepted(check_services_are_free(cx).await.map(drop).map_err(Into::into))?;
        let can_go_forward = can_deploy && is_accepted(forward_check)?;
        let can_include_readers =
            can_go_forward && refusal_in(check_blocking_readers(cx).await)?.is_none();
        let may_adopt =
            (!can_deploy || rotation.someone_else_deployed()) && !is_at_step_five(rotation);
        let can_adopt = may_adopt
            && refusal_in(find_adoptions(cx).await.map(drop).map_err(Into::into))?.is_none();

        let to = match rotation.goal() {
            Some(Goal::Rollback { to, .. }) if rotation.has_unfinished_rollback() => to,
            _ => Step::Create,
        };
        let plan = RollbackPlan::read(cx, to).await;
        let accepts = |consent: Consent| {
            plan.as_ref()
                .is_ok_and(|plan| plan.check_allowed(&plan.with_rebase_revisions(consent)).is_ok())
        };
        let needs_rebase = plan.as_ref().is_ok_and(RollbackPlan::needs_rebase);
        let can_rebase = needs_rebase && accepts(Consent { rebase: true, ..Consent::default() });
        let can_resume_rollback = accepts(Consent::default().inheriting_from(rotation.consent()));
        let without_consent = plan.and_then(|plan| plan.check_allowed(&Consent::default()));
        let can_roll_back =
            if can_rebase || can_resume_rollback || rotation.state() == State::RolledBack {
                without_consent.is_ok()
            } else {
                is_accepted(without_consent)?
            };
        Ok(Self {
            can_resume_rollback,
            checked_at,
            services,
            triggers,
            refusals,
            services_are_free,
            can_go_forward,
            can_include_readers,
            can_adopt,
            can_roll_back,
            can_rebase,
        })
    }
}

fn is_at_step_five(rotation: &Rotation) -> bool {
    rotation.next_forward_step() == Step::Delete && rotation.state() != State::Done
}

/// Checks those guards of the next step forward that are quick to check.
async fn check_next_step(cx: &ReadContext) -> StepResult {
    let rotation = &cx.rotation;
    let deploys_next = matches!(rotation.next_forward_step(), Step::Register | Step::Update);
    let guards: &[Guard] = if is_at_step_five(rotation) {
        &[Guard::ServicesUseNewReferences, Guard::NewSecretsExist, Guard::NoValueReverted]
    } else if deploys_next && rotation.progress(Step::Create).complete {
        &[Guard::NewValuesIntact]
    } else {
        &[]
    };
    for guard in guards {
        guard_checks::check(cx, guard).await?;
    }
    Ok(())
}

/// Checks that the readers which blocked step 5, if any did, could be added to the rotation.
async fn check_blocking_readers(cx: &ReadContext) -> StepResult {
    let rotation = &cx.rotation;
    let problem = rotation.stop_reason().and_then(StopReason::problem);
    let is_blocked = problem.is_some_and(|problem| problem.offers(Remedy::IncludeReaders));
    let Some(search) = rotation.last_reader_search().filter(|_| is_blocked) else { return Ok(()) };
    let readers = Vec::from_iter(search.movable_workloads(&rotation.header.scope.workloads()));
    let mut others = cx.context.store.list().await?;
    others.retain(|journal| journal.id != rotation.id());
    check_can_move(cx, &readers, &others).await
}

/// Returns the refusal in `check`, if there is one. A check that could not run, for example for
/// lack of a permission, is not a refusal.
fn refusal_in(check: StepResult) -> StepResult<Option<Problem>> {
    match check.map_err(StepError::into_problem) {
        Ok(()) => Ok(None),
        Err(problem) => match problem.kind {
            ErrorKind::Refused | ErrorKind::ExternalDeployment | ErrorKind::Input => {
                Ok(Some(problem))
            }
            ErrorKind::Error => Ok(None),
            ErrorKind::Unavailable | ErrorKind::Unreachable | ErrorKind::Interrupted => {
                Err(problem.into())
            }
        },
    }
}
