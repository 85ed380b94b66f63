//! What AWS shows about a rotation right now, for those who only look.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::admission::{RollbackPlan, check_services_are_free, find_adoptions};
use super::guards::{self, Guard};
use super::standing::{Standing, standing};
use super::{ReadContext, StepError, StepResult};
use crate::domain::{Kind, RevisionArn, ServiceRef};
use crate::engine::Context;
use crate::machine::{Consent, Goal, Outcome, Rotation, Step};

/// The state of a rotation's services, and which orders the executor's own checks would accept.
#[derive(Debug)]
pub struct LiveState {
    pub checked_at: Timestamp,
    /// The revision that each service is on. One that no longer exists is left out.
    pub services: BTreeMap<ServiceRef, (RevisionArn, Standing)>,
    /// No other rotation is working on one of the services.
    pub(super) services_are_free: bool,
    pub(super) can_go_forward: bool,
    pub(super) can_adopt: bool,
    pub(super) can_roll_back: bool,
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
                || matches!(standing, Standing::Original | Standing::Ours);
            services.insert(target.service.clone(), (primary.revision.clone(), standing));
        }

        let is_at_step_five = rotation.upcoming() == Step::Delete;
        let can_go_forward =
            can_deploy && (!is_at_step_five || is_accepted(check_step_five(cx).await)?);
        let is_overtaken = !can_deploy || rotation.was_overtaken();
        let can_adopt = is_overtaken
            && !is_at_step_five
            && is_accepted(find_adoptions(cx).await.map(drop).map_err(Into::into))?;

        let to = match rotation.goal() {
            Some(Goal::Back { to, .. }) if rotation.is_returning() => to,
            _ => Step::Create,
        };
        let (can_roll_back, can_rebase) = match RollbackPlan::read(cx, to).await {
            Ok(plan) => (plan.accept(&Consent::default()).is_ok(), plan.needs_rebase()),
            Err(error) => (is_accepted(Err(error))?, false),
        };
        let services_are_free =
            is_accepted(check_services_are_free(cx).await.map(drop).map_err(Into::into))?;
        Ok(Self {
            checked_at,
            services,
            services_are_free,
            can_go_forward,
            can_adopt,
            can_roll_back,
            can_rebase,
        })
    }
}

/// The guards of step 5 that are quick, and that block it as a whole.
async fn check_step_five(cx: &ReadContext) -> StepResult {
    for guard in [Guard::ServicesUseNewReferences, Guard::NewSecretsExist, Guard::NoValueReverted] {
        guards::check(cx, &guard).await?;
    }
    Ok(())
}

/// A check that could not be made, for lack of a permission say, is no refusal.
fn is_accepted(check: StepResult) -> StepResult<bool> {
    match check.map_err(StepError::into_problem) {
        Ok(()) => Ok(true),
        Err(problem) => match problem.kind {
            Kind::Refused | Kind::Overtaken | Kind::Input => Ok(false),
            Kind::Error => Ok(true),
            Kind::Unavailable | Kind::Unreachable | Kind::Interrupted => Err(problem.into()),
        },
    }
}
