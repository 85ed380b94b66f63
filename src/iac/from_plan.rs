//! Derives a rotation from a plan in which the names of secrets have been edited.
//!
//! Values are never taken from the plan. Many teams keep a placeholder in their code and ignore
//! changes to it, and a plan shows that placeholder as the value of a renamed secret.

use std::collections::BTreeSet;

use super::check::find_hazards;
use super::error::{IacError, UnpairedSecret, UnpairedSecrets};
use super::pairing::{Pairs, pair_secrets};
use super::review::review_plan;
use super::survey::Survey;
use crate::context::Context;
use crate::domain::iac::{
    Action, IacPlan, ManagedResources, Pairing, SECRET_VARIABLES, SecretKind,
};
use crate::domain::{Plan, Problem, Reader, Rename, SecretName, TriggerRef, Workload};
use crate::plan::{EnteredValues, Proposal};

/// The part of a plan that one rotation performs.
pub struct Selection {
    pub pairings: Vec<Pairing>,
    pub workloads: BTreeSet<Workload>,
    /// The renames of secrets that are in use, but not by those workloads.
    pub left_out: Vec<Pairing>,
}

impl Context {
    /// Adds the renames and the workloads of `iac_plan` to `plan`, and proposes the result.
    pub async fn propose_from_plan(
        &self,
        mut iac_plan: IacPlan,
        mut plan: Plan,
        values: EnteredValues,
    ) -> Result<Proposal, Problem> {
        if plan.secrets.iter().any(|entry| entry.remove || entry.can_add_variable()) {
            // The operator has told the rotation to add or remove variables, as the code does.
            for change in &mut iac_plan.revisions {
                change.changed_settings.retain(|setting| *setting != SECRET_VARIABLES);
            }
        }
        let survey = Survey::take(self, iac_plan, &BTreeSet::new()).await?;
        let pairs = pair_secrets(&survey.plan, &survey.account, &plan.renames);
        if !plan.use_existing {
            pairs.check_declared(&survey.plan)?;
        }
        check_all_are_paired(&survey, &pairs, &plan)?;
        let selection = select(&survey, pairs, &plan);
        if selection.pairings.is_empty() && !plan.has_changes() {
            return Err(IacError::NoRenames(survey.plan.tool).into());
        }

        for Pairing { old, new, .. } in &selection.pairings {
            if Rename::apply(&plan.renames, old).is_none() {
                plan.renames.push(Rename::One { old: old.clone(), new: new.clone() });
            }
        }
        if !has_workloads(&plan) {
            selection.workloads.iter().for_each(|workload| add_workload(&mut plan, workload));
        }
        plan.managed_resources = Some(resources_to_journal(&survey, &selection));
        let hazards = find_hazards(self, &survey).await?;
        let review = review_plan(&survey, selection, hazards);
        Ok(self.propose(plan, values).await?.with_plan_review(Some(review)))
    }
}

/// Fails if the plan deletes a secret that is in use, unless it is paired or `plan` says what
/// happens to its variables.
fn check_all_are_paired(
    survey: &Survey,
    pairs: &Pairs,
    plan: &Plan,
) -> Result<(), UnpairedSecrets> {
    let has_entry = |variable: &String| {
        let mut entries = plan.secrets.iter().filter(|entry| {
            entry.remove || entry.name.is_some() || entry.existing_secret.is_some()
        });
        entries.any(|entry| entry.variable.rsplit(':').next() == Some(variable))
    };
    let mut unpaired = Vec::new();
    for (old, candidates) in &pairs.unpaired {
        let mentions = survey.workloads().flat_map(|(_, mentions)| &mentions.secrets);
        let references: Vec<_> = mentions.filter(|mention| mention.name == *old).collect();
        let is_settled = references.iter().all(|it| it.variable.as_ref().is_some_and(has_entry));
        let mut destroyed = survey.plan.secrets_without_versions().filter_map(|it| it.destroyed());
        // The code may only stop managing a secret, which harms nothing.
        let is_only_forgotten =
            candidates.is_empty() && !destroyed.any(|state| state.name.as_ref() == Some(old));
        if !is_settled && !is_only_forgotten {
            let variables = references.iter().filter_map(|it| it.variable.clone()).collect();
            let candidates = candidates.clone();
            unpaired.push(UnpairedSecret { old: old.clone(), candidates, variables });
        }
    }
    if unpaired.is_empty() { Ok(()) } else { Err(UnpairedSecrets(unpaired)) }
}

/// Chooses the renames and the workloads of the rotation.
///
/// Only services can verify a secret, so a secret that only scheduled tasks use is left for a
/// rotation of its own, once the services have theirs.
fn select(survey: &Survey, pairs: Pairs, plan: &Plan) -> Selection {
    let users = |pair: &Pairing, name: &SecretName| {
        chosen_users(survey, plan, [&pair.old, &pair.new], name)
    };
    let (pending, others): (Vec<_>, Vec<_>) =
        pairs.paired.iter().partition(|pair| !users(pair, &pair.old).is_empty());
    let has_service = |pair: &&Pairing| users(pair, &pair.old).iter().any(Workload::is_service);
    let selected: Vec<_> = if pending.iter().any(has_service) {
        pending.iter().copied().filter(has_service).collect()
    } else if pending.is_empty() {
        // An earlier run has done the work, which the planner then reports.
        others.into_iter().filter(|pair| !users(pair, &pair.new).is_empty()).collect()
    } else {
        pending.clone()
    };

    let mut workloads = BTreeSet::new();
    for pair in &selected {
        workloads.extend(users(pair, if pending.is_empty() { &pair.new } else { &pair.old }));
    }
    for old in pairs.unpaired.keys() {
        workloads.extend(chosen_users(survey, plan, [old, old], old));
    }
    let is_left_out =
        |pair: &&Pairing| !selected.contains(pair) && survey.users_of(&pair.old).next().is_some();
    Selection {
        left_out: pairs.paired.iter().filter(is_left_out).cloned().collect(),
        pairings: selected.into_iter().cloned().collect(),
        workloads,
    }
}

/// Returns the workloads that reference `name` and that the rotation may update.
///
/// Those are the ones that the operator listed, or else the ones whose code is in the plan. Another
/// stack would revert its own. Only if the plan has no user of `either_name` are they all included.
fn chosen_users(
    survey: &Survey,
    plan: &Plan,
    either_name: [&SecretName; 2],
    name: &SecretName,
) -> Vec<Workload> {
    let is_in_code = |reader: &Reader| {
        let family = reader.revision.as_ref().map(|revision| revision.family());
        survey.plan.revisions.iter().any(|change| change.family() == family)
            || reader.workload().is_some_and(|id| survey.plan.change_of(&id).is_some())
    };
    let has_user_in_code = either_name.iter().any(|name| survey.users_of(name).any(is_in_code));
    let is_chosen = |reader: &&Reader| {
        if has_workloads(plan) {
            return reader.workload().is_some_and(|workload| is_listed(plan, &workload));
        }
        is_in_code(reader) || !has_user_in_code
    };
    let updatable = survey.users_of(name).filter(|reader| reader.can_be_updated());
    updatable.filter(is_chosen).filter_map(Reader::workload).collect()
}

fn has_workloads(plan: &Plan) -> bool {
    !plan.services.is_empty() || plan.has_only_triggers()
}

fn is_listed(plan: &Plan, workload: &Workload) -> bool {
    match workload {
        Workload::Service(service) => plan.services.contains(service),
        Workload::Trigger(id @ TriggerRef::Rule { .. }) => plan.rules.contains(&id.name()),
        Workload::Trigger(id @ TriggerRef::Schedule { .. }) => plan.schedules.contains(&id.name()),
    }
}

fn add_workload(plan: &mut Plan, workload: &Workload) {
    match workload {
        Workload::Service(service) => plan.services.push(service.clone()),
        Workload::Trigger(id @ TriggerRef::Rule { .. }) => plan.rules.extend([id.name()]),
        Workload::Trigger(id @ TriggerRef::Schedule { .. }) => plan.schedules.extend([id.name()]),
    }
}

/// Returns the resources that a handoff may need. The secrets that no workload uses and that do not
/// change are left out, because a large stack has thousands.
fn resources_to_journal(survey: &Survey, selection: &Selection) -> ManagedResources {
    let mentions = survey.workloads().flat_map(|(_, mentions)| &mentions.secrets);
    let in_use: BTreeSet<_> = mentions.map(|mention| &mention.name).collect();
    let changed = survey.plan.secrets.iter().filter(|change| change.action != Action::Keep);
    let changed: BTreeSet<_> = changed.map(|change| &change.address).collect();
    let is_new_name = |name: &SecretName| selection.pairings.iter().any(|pair| pair.new == *name);

    let mut resources = survey.plan.managed_resources();
    resources.secrets.retain(|secret| {
        let is_relevant = |name| in_use.contains(name) || is_new_name(name);
        changed.contains(&secret.address) || secret.code_name.as_ref().is_some_and(is_relevant)
    });
    for secret in resources.secrets.iter_mut().filter(|secret| secret.kind != SecretKind::Secret) {
        let mut pairings = selection.pairings.iter();
        if let Some(pair) = pairings.find(|pair| secret.code_name.as_ref() == Some(&pair.new)) {
            secret.has_other_value = pair.has_other_value;
        }
    }
    resources
}
