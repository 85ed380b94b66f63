//! What AWS shows about a rotation right now, for those who only look.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::admission::{RollbackPlan, check_services_are_free, find_adoptions};
use super::deployment_owner::{DeploymentOwner, standing};
use super::guards::{self, Guard};
use super::{ReadContext, StepError, StepResult};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem, RevisionArn, ServiceRef};
use crate::machine::{Consent, Goal, Outcome, Rotation, State, Step};

/// The state of a rotation's services, and which orders the executor's own checks would accept.
#[derive(Debug)]
pub struct LiveState {
    pub checked_at: Timestamp,
    /// The revision that each service is on. One that no longer exists is left out.
    pub services: BTreeMap<ServiceRef, (RevisionArn, DeploymentOwner)>,
    /// Why some orders would be refused.
    pub refusals: Vec<Problem>,
    /// No other rotation is working on one of the services.
    pub(super) services_are_free: bool,
    pub(super) can_go_forward: bool,
    pub(super) can_adopt: bool,
    pub(super) can_roll_back: bool,
    pub(super) can_resume_rollback: bool,
    pub(super) can_rebase: bool,
}

impl LiveState {
    /// Reads the live state. `None` if AWS cannot tell, or may not show the last write yet.
    pub async fn check(context: &Context, rotation: &Rotation) -> Option<Self> {
        let mut cx = ReadContext::new(context.clone(), rotation.clone(), None);
        // A stale read would misreport a service that has just moved, or a secret that is just back.
        cx.wrote_at.retain(|slot, _| match (slot.step, rotation.effect(slot)) {
            (Step::Update, Some(effect)) => effect.undo_outcome != Some(Outcome::LeftAlone),
            (Step::Delete, Some(effect)) => !effect.is_live(),
            _ => false,
        });
        if cx.has_just_written() || rotation.header.account != *context.account() {
            return None;
        }
        Box::pin(Self::read(&cx)).await.ok()
    }

    async fn read(cx: &ReadContext) -> StepResult<Self> {
        let rotation = &cx.rotation;
        let checked_at = cx.now();
        let mut services = BTreeMap::new();
        let mut can_deploy = true;
        for target in rotation.targets() {
            let service = cx.context.find_service(&target.service).await?;
            let Some(primary) = service.as_ref().and_then(|it| it.primary()) else {
                can_deploy = false;
                continue;
            };
            let standing = standing(cx, target, primary).await?;
            let is_verified =
                rotation.live(&Step::Watch.service(&target.service)).is_some_and(|it| it.is_done());
            let is_adopted =
                rotation.launch(&target.service).is_some_and(|it| it.deployment == primary.id);
            can_deploy &= is_verified
                || is_adopted
                || match standing {
                    DeploymentOwner::Original | DeploymentOwner::Ours => true,
                    DeploymentOwner::Rebased => rotation.undoable().is_some(),
                    DeploymentOwner::BuiltOnOurs | DeploymentOwner::Theirs => false,
                };
            services.insert(target.service.clone(), (primary.revision.clone(), standing));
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
        let is_at_step_five =
            rotation.upcoming() == Step::Delete && rotation.state() != State::Done;
        let deploys_next = matches!(rotation.upcoming(), Step::Register | Step::Update);
        let next_guards: &[Guard] = if is_at_step_five {
            &[Guard::ServicesUseNewReferences, Guard::NewSecretsExist, Guard::NoValueReverted]
        } else if deploys_next && rotation.progress(Step::Create).complete {
            &[Guard::NewValuesIntact]
        } else {
            &[]
        };
        let can_go_forward = can_deploy && is_accepted(check_all(cx, next_guards).await)?;
        let may_adopt = (!can_deploy || rotation.was_overtaken()) && !is_at_step_five;
        let can_adopt = may_adopt
            && refusal_in(find_adoptions(cx).await.map(drop).map_err(Into::into))?.is_none();

        let to = match rotation.goal() {
            Some(Goal::Back { to, .. }) if rotation.is_returning() => to,
            _ => Step::Create,
        };
        let plan = RollbackPlan::read(cx, to).await;
        let accepts = |consent: Consent| {
            plan.as_ref().is_ok_and(|plan| plan.accept(&plan.narrow(consent)).is_ok())
        };
        let needs_rebase = plan.as_ref().is_ok_and(RollbackPlan::needs_rebase);
        let can_rebase = needs_rebase && accepts(Consent { rebase: true, ..Consent::default() });
        let can_resume_rollback = accepts(Consent::default().continuing(rotation.consent()));
        let plain = plan.and_then(|plan| plan.accept(&Consent::default()));
        let can_roll_back =
            if can_rebase || can_resume_rollback || rotation.state() == State::RolledBack {
                plain.is_ok()
            } else {
                is_accepted(plain)?
            };
        Ok(Self {
            can_resume_rollback,
            checked_at,
            services,
            refusals,
            services_are_free,
            can_go_forward,
            can_adopt,
            can_roll_back,
            can_rebase,
        })
    }
}

async fn check_all(cx: &ReadContext, guards: &[Guard]) -> StepResult {
    for guard in guards {
        guards::check(cx, guard).await?;
    }
    Ok(())
}

/// A check that could not be made, for lack of a permission say, is no refusal.
fn refusal_in(check: StepResult) -> StepResult<Option<Problem>> {
    match check.map_err(StepError::into_problem) {
        Ok(()) => Ok(None),
        Err(problem) => match problem.kind {
            ErrorKind::Refused | ErrorKind::Overtaken | ErrorKind::Input => Ok(Some(problem)),
            ErrorKind::Error => Ok(None),
            ErrorKind::Unavailable | ErrorKind::Unreachable | ErrorKind::Interrupted => {
                Err(problem.into())
            }
        },
    }
}
