//! Finds what applying a plan would do to running services and to rotations.

mod access;
mod deletions;
mod imports;
mod reverts;
mod values;

use std::collections::BTreeSet;

use super::survey::Survey;
use crate::context::Context;
use crate::domain::iac::{Action, Address, Hazard, HazardKind, IacPlan, PlanTool};
use crate::domain::{Coverage, Problem, SecretName};
use crate::machine::Rotation;

/// The result of checking a plan.
pub struct PlanCheck {
    pub tool: PlanTool,
    /// What the plan would do, with the blocking hazards first.
    pub hazards: Vec<Hazard>,
    /// Sentences about what was not examined.
    pub unknowns: Vec<String>,
    /// Which places were searched for readers, and which could not be.
    pub coverage: Coverage,
    /// The number of this account's rotations that the plan was compared with.
    pub rotation_count: usize,
}

impl PlanCheck {
    /// Returns whether nothing was found that forbids applying the plan.
    pub fn is_safe(&self) -> bool {
        !self.hazards.iter().any(|hazard| hazard.is_blocking)
    }
}

impl Context {
    /// Checks `plan` against the journals, and the workloads in the home region and in `regions`.
    /// It reads no secret values.
    pub async fn check_plan(
        &self,
        plan: IacPlan,
        regions: &BTreeSet<String>,
    ) -> Result<PlanCheck, Problem> {
        let survey = Survey::take(self, plan, regions).await?;
        Ok(PlanCheck {
            tool: survey.plan.tool,
            hazards: find_hazards(self, &survey).await?,
            unknowns: [survey.unexamined(), find_unknowns(&survey)].concat(),
            coverage: survey.inventory.coverage(),
            rotation_count: survey.rotations.len(),
        })
    }
}

/// Returns what applying the plan in `survey` would do, with the blocking hazards first.
pub async fn find_hazards(context: &Context, survey: &Survey) -> Result<Vec<Hazard>, Problem> {
    let mut hazards = deletions::find_deleted_secrets(context, survey).await?;
    hazards.extend(imports::find_missed_imports(context, survey).await?);
    hazards.extend(reverts::find_reverts(context, survey).await?);
    hazards.extend(values::find_overwritten_values(context, survey).await?);
    hazards.extend(values::find_renames_without_rotation(survey));
    hazards.extend(deletions::find_deregistered_revisions(survey));
    hazards.extend(access::find_revoked_access(context, survey).await?);
    hazards.sort_by_key(|hazard| !hazard.is_blocking);
    Ok(hazards)
}

/// Returns a sentence for each resource that could hide a hazard, because the plan does not show
/// what it will contain.
fn find_unknowns(survey: &Survey) -> Vec<String> {
    let sources = || survey.rotations.iter().flat_map(|it| it.header.scope.source_revisions());
    let mut sentences = Vec::new();
    for change in &survey.plan.revisions {
        let is_rotated = sources().any(|source| Some(source.family()) == change.family());
        if is_rotated && change.created().is_some_and(|state| state.containers.is_none()) {
            sentences.push(format!("The new references of {} are not shown.", change.address));
        }
    }
    for change in survey.plan.policies.iter().filter(|change| change.action != Action::Keep) {
        if change.after.as_ref().is_some_and(|state| !state.is_shown()) {
            sentences.push(format!("What {} will allow is not shown.", change.address));
        }
    }
    sentences
}

/// Returns a blocking hazard that concerns no rotation.
fn hazard(
    kind: HazardKind,
    resource: &Address,
    affected: BTreeSet<String>,
    detail: String,
) -> Hazard {
    Hazard { kind, is_blocking: true, resource: resource.clone(), affected, rotation: None, detail }
}

/// Returns a blocking hazard that concerns `rotation` and all of its workloads.
fn hazard_to(rotation: &Rotation, kind: HazardKind, resource: &Address, detail: String) -> Hazard {
    let workloads = rotation.header.scope.workloads();
    let affected = workloads.iter().map(ToString::to_string).collect();
    Hazard { rotation: Some(rotation.id().into()), ..hazard(kind, resource, affected, detail) }
}

/// Returns an unfinished rotation that needs the secret `name`, to go on or to roll back.
fn rotation_that_needs<'a>(survey: &'a Survey, name: &SecretName) -> Option<&'a Rotation> {
    let needs = |it: &&Rotation| it.header.scope.involves(name) && it.deleted_at(name).is_none();
    survey.open_rotations().find(needs)
}
