//! Finds the parts of a plan that go back to a secret that a rotation has replaced.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{hazard, hazard_to};
use crate::context::Context;
use crate::domain::iac::{Action, Address, Hazard, HazardKind, PlanTool, RevisionState};
use crate::domain::text::list;
use crate::domain::{Mentions, Problem, Reader, SecretChange, Workload};
use crate::iac::survey::Survey;
use crate::machine::{Rotation, Step};

/// A revision that a plan deploys to a workload, or registers in the workload's family.
struct PlannedRevision<'a> {
    address: &'a Address,
    /// What it references, if the plan shows that.
    mentions: Option<Arc<Mentions>>,
    /// What the tool's own previous revision referenced, if the plan shows that.
    previous: Option<Arc<Mentions>>,
}

/// Finds the old references that the plan restores, and the old secrets that it creates again.
pub async fn find_reverts(context: &Context, survey: &Survey) -> Result<Vec<Hazard>, Problem> {
    let mut hazards = Vec::new();
    for (reader, current) in survey.workloads() {
        let Some(workload) = reader.workload() else { continue };
        let has_moved_it = |rotation: &&Rotation| {
            rotation.header.scope.workloads().contains(&workload)
                && rotation.progress(Step::Update).has_changes
        };
        let rotations: Vec<_> = survey.rotations.iter().filter(has_moved_it).collect();
        if rotations.is_empty() {
            continue;
        }
        for planned in planned_revisions(context, survey, reader, &workload).await? {
            let judge = |rotation: &&Rotation| planned.judge(survey, rotation, &workload, current);
            hazards.extend(rotations.iter().find_map(judge));
        }
    }
    hazards.extend(find_recreated_secrets(survey));
    Ok(hazards)
}

async fn planned_revisions<'a>(
    context: &Context,
    survey: &'a Survey,
    reader: &Reader,
    workload: &Workload,
) -> Result<Vec<PlannedRevision<'a>>, Problem> {
    let Survey { plan, account, .. } = survey;
    let mut planned = Vec::new();
    if let Some(change) = plan.change_of(workload).filter(|change| change.changes_revision())
        && let Some(revision) = change.after.as_ref().and_then(|state| state.revision.as_ref())
    {
        let mentions = context.revision_mentions(revision).await?;
        planned.push(PlannedRevision { address: &change.address, mentions, previous: None });
    }
    let family = reader.revision.as_ref().map(|revision| revision.family());
    for change in plan.revisions.iter().filter(|change| change.family() == family) {
        if let Some(created) = change.created() {
            let summarize = |state: &RevisionState| {
                Some(Arc::new(Mentions::from_definition(
                    state.containers.as_ref()?,
                    account,
                    account,
                )))
            };
            planned.push(PlannedRevision {
                address: &change.address,
                mentions: summarize(created),
                previous: change.before.as_ref().and_then(summarize),
            });
        }
    }
    Ok(planned)
}

impl PlannedRevision<'_> {
    /// Returns the hazard if this has a reference that `rotation` replaced, and that the `current`
    /// revision of `workload` therefore lacks.
    fn judge(
        &self,
        survey: &Survey,
        rotation: &Rotation,
        workload: &Workload,
        current: &Mentions,
    ) -> Option<Hazard> {
        let is_reverted = |change: &&SecretChange| {
            let is_planned = match (&self.mentions, &change.old) {
                (Some(mentions), _) => has_old_reference(mentions, change),
                // Nothing in the code is known to have the new name, and something had the old one.
                (None, Some(old)) => {
                    let had_it =
                        self.previous.as_ref().is_some_and(|it| has_old_reference(it, change));
                    (had_it || survey.plan.declares(old)) && !survey.plan.declares(&change.new)
                }
                (None, None) => false,
            };
            is_planned && !change.is_in_place() && !has_old_reference(current, change)
        };
        let changes = rotation.header.scope.changes_for_readers();
        let old_names: BTreeSet<_> =
            changes.iter().filter(is_reverted).filter_map(|change| change.old.as_ref()).collect();
        let verb = if self.mentions.is_some() { "makes" } else { "probably makes" };
        let detail = format!(
            "It {verb} {workload} use {} again, which rotation {} replaced.",
            list(&old_names),
            rotation.id()
        );
        let affected = [workload.to_string()].into();
        (!old_names.is_empty()).then(|| Hazard {
            rotation: Some(rotation.id().into()),
            ..hazard(HazardKind::RevertsRotation, self.address, affected, detail)
        })
    }
}

fn has_old_reference(mentions: &Mentions, change: &SecretChange) -> bool {
    mentions.secrets.iter().any(|mention| {
        Some(&mention.name) == change.old.as_ref()
            && (change.variable.is_none() || change.variable == mention.variable)
    })
}

/// Finds the secrets that the code still declares, although step 5 or a rollback has deleted them.
fn find_recreated_secrets(survey: &Survey) -> Vec<Hazard> {
    let hazards = survey.plan.secrets_without_versions().filter_map(|change| {
        let name = change.after.as_ref().filter(|_| !change.is_import)?.name.as_ref()?;
        let rotation = survey.rotations.iter().find(|it| it.header.scope.involves(name))?;
        rotation.deleted_at(name)?;
        let is_rolled_back = rotation.tombstone(name).is_none();
        let deleter = if is_rolled_back { "the rollback of rotation" } else { "rotation" };
        let deleter = format!("{deleter} {}", rotation.id());
        let (is_blocking, detail) = match change.action {
            // This is the same rename again, and is judged as any other.
            Action::Replace if is_rolled_back => return None,
            Action::Create | Action::Replace => (
                true,
                format!("It creates {name} with the code's value, after {deleter} deleted it."),
            ),
            // Terraform has just read the secret, so someone has created it again.
            Action::Keep | Action::Update | Action::Delete
                if survey.plan.tool == PlanTool::Terraform =>
            {
                return None;
            }
            Action::Keep | Action::Update | Action::Delete => {
                (false, format!("The code still declares {name}, which {deleter} deleted."))
            }
        };
        let found = hazard_to(rotation, HazardKind::RevertsRotation, &change.address, detail);
        Some(Hazard { is_blocking, ..found })
    });
    hazards.collect()
}
