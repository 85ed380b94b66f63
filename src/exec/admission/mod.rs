//! Decides whether an order can be followed, before anything is journaled or written.

mod adoption;
mod rollback;

pub use adoption::{find_adoptions, take_on};
pub use rollback::RollbackPlan;

use super::deployment_owner::{DeploymentOwner, began_later, overtaken, standing};
use super::{GoalRequest, Question, ReadContext, StepContext, StepError, StepResult};
use crate::domain::{Deployment, ErrorKind, Problem, TargetService};
use crate::exec::approval;
use crate::machine::{Event, Goal, Step};
use crate::plan::service_lock;
use crate::store::JournalSummary;

/// Checks `order`, takes the rotation's services, and journals the new goal.
pub async fn admit(cx: &mut StepContext, order: GoalRequest) -> StepResult {
    let GoalRequest { goal, adopt, watch, cleanup, mut consent, values } = order;
    cx.values_mut().extend(values);
    cx.evidence.clear();
    if !goal.is_back() {
        approval::check_scripts_are_here(&cx.rotation.header.plan)?;
    }
    approval::check_commands(&cx.context, &cx.rotation, watch.as_ref(), &consent)
        .map_err(|problem| StepError::asking(Question::ApproveCommands, problem))?;

    let adoptions = match goal {
        Goal::Back { to, .. } => rollback::check(cx, to, &mut consent).await?,
        Goal::Forward { .. } => {
            check_way_forward(cx).await?;
            if adopt { find_adoptions(cx).await? } else { Vec::new() }
        }
    };

    // The turnstile is held until the record that takes the services is written.
    let context = cx.context.clone();
    let services = cx.rotation.header.scope.services();
    let _turn = context.store.turnstile(context.account(), &services, &context.operator).await?;
    let others = check_services_are_free(cx).await?;
    let others = others.iter().filter_map(|entry| entry.rotation.as_ref().ok());
    cx.note_deletions_by(others.filter(|other| other.header.account == *context.account()));

    if let Some(watch) = watch.filter(|watch| watch != cx.rotation.watch_rules()) {
        cx.record(Event::Retuned { watch }).await?;
    }
    if let Some(cleanup) = cleanup.filter(|cleanup| cleanup != cx.rotation.cleanup()) {
        cx.record(Event::Reconsidered { cleanup }).await?;
    }
    for (service, launch) in adoptions {
        take_on(cx, &service, launch).await?;
    }
    let final_check = matches!(goal, Goal::Forward { through: Step::Delete, .. })
        && cx.rotation.final_check().is_some();
    Ok(cx.record(Event::Aimed { goal, consent, final_check, by: context.operator.clone() }).await?)
}

/// Checks that no other rotation has one of the services, and returns all the others.
pub async fn check_services_are_free(cx: &ReadContext) -> Result<Vec<JournalSummary>, Problem> {
    let mut others = cx.context.store.list().await?;
    others.retain(|entry| entry.id != cx.rotation.id());
    // A rollback that has stopped because of this later rotation must not keep it from making way.
    let waits_for_us = |entry: &JournalSummary| {
        entry.holder.is_none()
            && entry
                .rotation
                .as_ref()
                .is_ok_and(|it| it.is_returning() && began_later(&cx.rotation, it))
    };
    let holders: Vec<_> = others.iter().filter(|it| !waits_for_us(it)).cloned().collect();
    service_lock::check_free(&holders, cx.context.account(), &cx.rotation.header.scope.services())?;
    Ok(others)
}

/// Going forward again from the very start is refused at once if step 3 would be.
async fn check_way_forward(cx: &ReadContext) -> Result<(), Problem> {
    if cx.rotation.records() == 0 || cx.rotation.undoable().is_some() {
        return Ok(());
    }
    for target in cx.rotation.targets() {
        let (_, primary) = cx.context.live_service(&target.service).await?;
        match standing(cx, target, &primary).await? {
            DeploymentOwner::Theirs => return Err(outdated(target, &primary)),
            DeploymentOwner::Rebased => {
                return Err(ErrorKind::Overtaken
                    .problem(format!(
                        "{} was rolled back on top of someone else's deployment",
                        target.service
                    ))
                    .because(format!(
                        "our revision is a copy of {}, so it would undo their work",
                        target.revision
                    ))
                    .next("Start a new rotation."));
            }
            DeploymentOwner::Original | DeploymentOwner::Ours | DeploymentOwner::BuiltOnOurs => {}
        }
    }
    Ok(())
}

/// Says that our copy is older than what the service runs now.
pub fn outdated(target: &TargetService, theirs: &Deployment) -> Problem {
    overtaken(target, theirs)
        .because(format!(
            "our revision is a copy of {}, so it would undo their work",
            target.revision
        ))
        .next("Roll back to remove whatever this rotation made, then start a new one.")
}
