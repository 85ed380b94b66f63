//! Finds the rules and schedules of a plan, and adds them to its proposal.

use std::collections::BTreeSet;

use super::Proposal;
use super::error::PlanError;
use super::targets::is_affected;
use crate::aws::{PartialResult, Trigger, concurrently};
use crate::context::Context;
use crate::domain::{
    Account, Plan, Problem, RevisionArn, TargetTrigger, TaskDefinition, TimingChange, TriggerRef,
};

/// A rule or schedule that a rotation may move, and the task definition that it runs.
pub(super) struct PlannedTrigger {
    pub target: TargetTrigger,
    pub definition: TaskDefinition,
    timing_change: Option<TimingChange>,
}

impl PlannedTrigger {
    /// Reads the task definition of the trigger `id`, which stores it as `revision_as_written`.
    pub async fn load(
        context: &Context,
        id: TriggerRef,
        revision_as_written: RevisionArn,
        timing_change: Option<TimingChange>,
    ) -> Result<Self, Problem> {
        let definition = context.task_definition(&revision_as_written).await?;
        let revision = definition.arn.clone();
        let target = TargetTrigger { id, revision, revision_as_written, cluster: None };
        Ok(Self { target, definition, timing_change })
    }

    /// Adds the trigger to the proposal's scope, and returns its task definition. Returns `None` if
    /// it needs no change.
    pub fn add_to(self, proposal: &mut Proposal, account: &Account) -> Option<TaskDefinition> {
        let Self { target, definition, timing_change } = self;
        if !is_affected(&definition, &proposal.scope, account) {
            return None;
        }
        if proposal.plan.in_place {
            proposal.scope.in_place_triggers.push(target);
        } else {
            proposal.warnings.extend(timing_change.map(|change| describe(change, &target.id)));
            proposal.scope.triggers.push(target);
        }
        Some(definition)
    }
}

fn describe(change: TimingChange, id: &TriggerRef) -> String {
    match change {
        TimingChange::MayRunAtOnce => format!(
            "Updating {id} may make it run at once and shift its later runs, because it has a \
             rate and no StartDate. To prevent that, first set its StartDate to its next run."
        ),
        TimingChange::StartDateAdvanced(_) => format!(
            "If Scheduler rejects the past StartDate of {id}, the date moves to its next run. \
             It keeps running at the same times."
        ),
        TimingChange::StartDateRemoved => format!(
            "If Scheduler rejects the past StartDate of {id}, the date is removed. It keeps \
             running at the same times."
        ),
    }
}

/// Returns the triggers of a plan that has no service, and none for any other plan.
pub(super) async fn load_own_triggers(
    context: &Context,
    plan: &Plan,
) -> Result<Vec<PlannedTrigger>, Problem> {
    let mut triggers = Vec::new();
    if !plan.has_only_triggers() {
        return Ok(triggers);
    }
    for Trigger { id, cluster, .. } in find_listed_triggers(context, plan).await? {
        let Some((revision, timing_change)) = context.aws.triggers.describe(&id).await? else {
            let known = Vec::new();
            return Err(
                PlanError::UnknownTrigger { kind: id.kind(), name: id.name(), known }.into()
            );
        };
        // Registering the copy would be its deployment, and no guard covers that.
        if revision.is_family_only() && !plan.in_place {
            return Err(PlanError::TriggerRunsLatest { trigger: id, family: revision }.into());
        }
        let mut trigger = PlannedTrigger::load(context, id, revision, timing_change).await?;
        trigger.target.cluster = Some(cluster);
        triggers.push(trigger);
    }
    Ok(triggers)
}

/// Returns the triggers that `plan` lists by name. A rule gives one for each of its ECS targets.
pub(super) async fn find_listed_triggers(
    context: &Context,
    plan: &Plan,
) -> Result<Vec<Trigger>, Problem> {
    let mut triggers = Vec::new();
    if !plan.rules.is_empty() {
        let cluster_arn = |cluster| context.account().arn("ecs", &format!("cluster/{cluster}"));
        let cluster_arns: Vec<_> = context.clusters().await?.into_iter().map(cluster_arn).collect();
        let rules = context.aws.triggers.rules(&cluster_arns).await;
        let known = rules.found.iter().map(|rule| rule.id.name()).collect();
        triggers.extend(select_by_name("rule", &plan.rules, rules, known)?);
    }
    if !plan.schedules.is_empty() {
        let listed = context.aws.triggers.list_schedules().await?;
        let known = listed.iter().map(|schedule| schedule.id().name()).collect();
        let wanted = listed.iter().filter(|schedule| is_named(&schedule.id(), &plan.schedules));
        let found = concurrently(wanted.map(|it| context.aws.triggers.read_schedule(it))).await?;
        let found: Vec<_> = found.into_iter().flatten().collect();
        triggers.extend(select_by_name("schedule", &plan.schedules, found.into(), known)?);
    }
    triggers.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(triggers)
}

fn is_named(id: &TriggerRef, names: &BTreeSet<String>) -> bool {
    names.iter().any(|name| name.trim_start_matches("default/") == id.name())
}

/// Returns the triggers in `listing` that have one of `names`. Fails if a name matches none, and
/// then suggests some of the `known` names.
fn select_by_name(
    kind: &'static str,
    names: &BTreeSet<String>,
    listing: PartialResult<Trigger>,
    mut known: Vec<String>,
) -> Result<Vec<Trigger>, Problem> {
    let mut wanted = names.iter().map(|name| name.trim_start_matches("default/"));
    if let Some(name) = wanted.find(|name| listing.found.iter().all(|it| it.id.name() != *name)) {
        known.retain(|other| other != name);
        // If the listing is incomplete, the trigger may exist after all.
        return Err(match listing.failure {
            Some(failure) => failure.into(),
            None => PlanError::UnknownTrigger { kind, name: name.into(), known }.into(),
        });
    }
    Ok(listing.found.into_iter().filter(|trigger| is_named(&trigger.id, names)).collect())
}
