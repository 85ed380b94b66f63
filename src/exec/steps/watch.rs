//! Step 4: watches the services of a wave, and journals their verdicts. Rollbacks are watched too.

use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;

use super::Reversible;
use super::error::MissingFromJournal;
use crate::domain::verdict::{Failure, Verdict};
use crate::domain::{Remedy, TargetService};
use crate::exec::background::alongside;
use crate::exec::deployments::find_owner;
use crate::exec::guards::{Direction, Write};
use crate::exec::watch_loop::{ContinueDeployment, watch_deployment};
use crate::exec::watch_notices::with_service_name;
use crate::exec::watch_spec::WatchGroup;
use crate::exec::{StepContext, StepResult};
use crate::machine::{Intent, Outcome, Resource, Step};

/// Step 4: watches our deployments until each has a verdict. Its undo forgets the verdicts.
pub struct WatchServices<'a>(pub &'a [TargetService]);

impl Reversible for WatchServices<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let last = cx.rotation.targets().last().map(|target| &target.service);
        let is_last_wave = self.0.iter().any(|target| Some(&target.service) == last);
        let read_ahead = OptionFuture::from(is_last_wave.then(|| cx.read_ahead_for_deletion()));
        alongside(watch_all(cx, self.0, Direction::Forward), Box::pin(read_ahead)).await
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        for target in self.0 {
            cx.finish_undo(&Step::Watch.service(&target.service), Outcome::Removed).await?;
        }
        Ok(())
    }
}

/// Watches services that were rolled back.
pub async fn watch_rollback(cx: &mut StepContext, targets: &[TargetService]) -> StepResult {
    watch_all(cx, targets, Direction::Rollback).await
}

/// Watches `targets` at the same time. Going forward, the first failure ends all the watches.
async fn watch_all(
    cx: &mut StepContext,
    targets: &[TargetService],
    direction: Direction,
) -> StepResult {
    let effect_id = |target: &TargetService| match direction {
        Direction::Forward => Step::Watch.service(&target.service),
        Direction::Rollback => Step::Watch.on(Resource::RollbackWatch(target.service.clone())),
    };
    for target in targets {
        cx.begin(&effect_id(target), Intent::Watch).await?;
    }

    let shared = &*cx;
    let group = &WatchGroup::new(cx, targets);
    let mut watches = FuturesUnordered::new();
    for target in targets {
        watches.push(async move { (target, watch_one(shared, target, direction, group).await) });
    }
    let mut verdicts = Vec::new();
    let mut result = Ok(());
    while let Some((target, watched)) = watches.next().await {
        let verdict = match watched {
            Ok(verdict) => verdict,
            Err(error) => {
                result = Err(error);
                break;
            }
        };
        let ends_the_step = verdict.has_failed() && direction == Direction::Forward;
        verdicts.push((effect_id(target), verdict));
        if ends_the_step {
            break;
        }
    }
    drop(watches);

    verdicts.sort_by_key(|(_, verdict)| verdict.has_failed());
    for (effect_id, verdict) in verdicts {
        cx.finish(&effect_id, Outcome::Watched(verdict)).await?;
    }
    result
}

/// Watches one service. If someone else deployed it meanwhile, the verdict says what to do next.
async fn watch_one(
    cx: &StepContext,
    target: &TargetService,
    direction: Direction,
    group: &WatchGroup,
) -> StepResult<Verdict> {
    let tracked = match direction {
        Direction::Forward => cx.rotation.deployment(&target.service),
        Direction::Rollback => cx.rotation.rollback_deployment(&target.service),
    };
    let tracked = tracked.ok_or(MissingFromJournal::Deployment)?;
    let continue_deployment: &ContinueDeployment<'_> = &move |id, wait, deadline| {
        Box::pin(async move {
            cx.write_unjournaled(Write::ContinueDeployment, deadline, async |aws| {
                aws.code_deploy.continue_deployment(&id, wait).await
            })
            .await
        })
    };
    let mut verdict = watch_deployment(cx, continue_deployment, target, tracked, group).await?;
    if let Verdict::Failed { failure, problem } = &mut verdict {
        if *failure == Failure::ExternalDeployment
            && let Ok((_, primary)) = cx.context.service_and_primary(&target.service).await
            && let Ok(owner) = find_owner(cx, target, &primary).await
        {
            *problem = owner.advise(problem.clone());
            if direction == Direction::Rollback {
                problem.remedies.retain(|remedy| *remedy != Remedy::Adopt);
            }
        }
        problem.summary = with_service_name(cx, target, &problem.summary);
    }
    Ok(verdict)
}
