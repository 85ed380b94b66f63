//! Step 4: watch the services of a wave, and journal their verdicts. A rollback is watched too.

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::Reversible;
use crate::domain::verdict::{Failure, Verdict};
use crate::domain::{ErrorKind, Remedy, TargetService};
use crate::exec::deployment_owner::standing;
use crate::exec::guards::Direction;
use crate::exec::watch_loop::{about, watch_deployment};
use crate::exec::{StepContext, StepResult};
use crate::machine::{Intent, Outcome, Resource, Step};
use crate::query::MaskedReferences;

/// Step 4: watches our deployments until each has a verdict. Its undo forgets the verdicts.
pub struct WatchServices<'a>(pub &'a [TargetService]);

impl Reversible for WatchServices<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        watch_all(cx, self.0, Direction::Forward).await
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        for target in self.0 {
            cx.undone(&Step::Watch.service(&target.service), Outcome::Removed).await?;
        }
        Ok(())
    }
}

/// Watches services that were pointed back.
pub async fn watch_return(cx: &mut StepContext, targets: &[TargetService]) -> StepResult {
    watch_all(cx, targets, Direction::Back).await
}

/// On the way forward, the first failure ends the watch of the others.
async fn watch_all(
    cx: &mut StepContext,
    targets: &[TargetService],
    direction: Direction,
) -> StepResult {
    let slot = |target: &TargetService| match direction {
        Direction::Forward => Step::Watch.service(&target.service),
        Direction::Back => Step::Watch.on(Resource::Return(target.service.clone())),
    };
    for target in targets {
        cx.begin(&slot(target), Intent::Watch).await?;
    }

    let shared = &*cx;
    let learned = &MaskedReferences::default();
    let mut watches = FuturesUnordered::new();
    for target in targets {
        watches.push(async move {
            (target, verdict(shared, target, direction, targets.len(), learned).await)
        });
    }
    let mut verdicts = Vec::new();
    let mut trouble = Ok(());
    while let Some((target, verdict)) = watches.next().await {
        let ends =
            verdict.as_ref().map_or(true, |it| it.has_failed() && direction == Direction::Forward);
        trouble = verdict.map(|verdict| verdicts.push((slot(target), verdict)));
        if ends {
            break;
        }
    }
    drop(watches);

    verdicts.sort_by_key(|(_, verdict)| verdict.has_failed());
    for (slot, verdict) in verdicts {
        cx.finish(&slot, Outcome::Judged(verdict)).await?;
    }
    trouble
}

async fn verdict(
    cx: &StepContext,
    target: &TargetService,
    direction: Direction,
    among: usize,
    learned: &MaskedReferences,
) -> StepResult<Verdict> {
    let launch = match direction {
        Direction::Forward => cx.rotation.launch(&target.service),
        Direction::Back => cx.rotation.return_launch(&target.service),
    };
    let launch =
        launch.ok_or_else(|| ErrorKind::Error.problem("the journal has no deployment to watch"))?;
    let mut verdict = watch_deployment(cx, target, launch, among, learned).await?;
    if let Verdict::Failed { failure, problem } = &mut verdict {
        if *failure == Failure::Overtaken
            && let Ok((_, primary)) = cx.context.live_service(&target.service).await
            && let Ok(standing) = standing(cx, target, &primary).await
        {
            *problem = standing.advise(problem.clone());
            if direction == Direction::Back {
                problem.remedies.retain(|it| *it != Remedy::Adopt);
            }
        }
        problem.summary = about(cx, target, &problem.summary);
    }
    Ok(verdict)
}
