//! Finds the secrets that a plan deletes, and the revisions that it deregisters, too early.

use std::collections::BTreeSet;

use super::{hazard, hazard_to, rotation_that_needs};
use crate::context::Context;
use crate::domain::iac::{Action, Address, Hazard, HazardKind, IacPlan};
use crate::domain::text::list;
use crate::domain::{Problem, Reader, ReaderKind, SecretName, SecretReaders};
use crate::iac::survey::Survey;

/// Finds each deleted secret that something uses, or that an unfinished rotation needs.
///
/// It does not help that the plan also moves a service to another secret. The tool does not wait
/// for that deployment, and ECS starts tasks of the old revision until it is over.
pub async fn find_deleted_secrets(
    context: &Context,
    survey: &Survey,
) -> Result<Vec<Hazard>, Problem> {
    let deleted: Vec<_> = survey
        .plan
        .secrets_without_versions()
        .filter_map(|change| Some((&change.address, change.destroyed()?.name.as_ref()?)))
        .collect();
    let names: Vec<_> = deleted.iter().map(|(_, name)| SecretName::clone(name)).collect();
    let read_window = context.defaults.cleanup.read_window;
    let search = context.find_readers_in(&survey.inventory, &names, read_window).await?;
    let search = search.without_readers(|reader| ends_with_plan(&survey.plan, reader));
    let hazards = deleted
        .into_iter()
        .filter_map(|(address, name)| judge_deletion(survey, address, search.for_secret(name)?));
    Ok(hazards.collect())
}

fn judge_deletion(survey: &Survey, address: &Address, found: &SecretReaders) -> Option<Hazard> {
    let SecretReaders { name, readers, hints, .. } = found;
    if !readers.is_empty() {
        let affected = reader_names(readers);
        let detail = format!(
            "It deletes {name}, which is still used by {}. New tasks would fail to start.",
            list(&affected)
        );
        return Some(hazard(HazardKind::DeletesSecretInUse, address, affected, detail));
    }
    if let Some(rotation) = rotation_that_needs(survey, name) {
        let detail = format!(
            "It deletes {name}, which rotation {} of {} needs to finish or to roll back.",
            rotation.id(),
            rotation.header.scope.title()
        );
        return Some(hazard_to(rotation, HazardKind::DeletesSecretOfRotation, address, detail));
    }
    let affected = reader_names(hints);
    let detail = format!("It deletes {name}, which may be read directly by {}.", list(&affected));
    let possible = hazard(HazardKind::DeletesSecretInUse, address, affected, detail);
    (!hints.is_empty()).then_some(Hazard { is_blocking: false, ..possible })
}

/// Returns whether `reader` starts no task once `plan` is applied: the plan deletes it, or it is
/// only a family's latest revision and the plan replaces that.
fn ends_with_plan(plan: &IacPlan, reader: &Reader) -> bool {
    if let ReaderKind::Family(family) | ReaderKind::Undeployed(family) = &reader.kind {
        let mut of_family = plan.revisions.iter().filter(|change| change.family() == Some(family));
        return of_family.any(|change| change.destroyed().or(change.created()).is_some());
    }
    let change = reader.workload().and_then(|workload| plan.change_of(&workload));
    change.is_some_and(|change| change.action == Action::Delete && !change.is_retained)
}

/// Finds each deregistered revision that a workload runs.
///
/// An ordinary deployment does that too, unless the code skips it. So it is only a warning if the
/// same plan moves every such workload, and did not just import the revision.
pub fn find_deregistered_revisions(survey: &Survey) -> Vec<Hazard> {
    let plan = &survey.plan;
    let is_moved = |reader: &Reader| {
        let change = reader.workload().and_then(|workload| plan.change_of(&workload));
        change.is_some_and(|change| change.changes_revision())
    };
    let mut hazards = Vec::new();
    for change in &plan.revisions {
        let Some(revision) = change.destroyed().and_then(|it| it.arn.as_ref()) else { continue };
        let users: Vec<_> = survey
            .workloads()
            .map(|(reader, _)| reader)
            .filter(|reader| reader.revision.as_ref() == Some(revision))
            .filter(|reader| !reader.uses_latest_revision && !ends_with_plan(plan, reader))
            .collect();
        if users.is_empty() {
            continue;
        }
        let stays = !users.iter().copied().all(is_moved);
        let consequence = if stays {
            "Nothing could be deployed or scheduled with that revision again."
        } else {
            "The same plan deploys another revision, but could not return to this one."
        };
        let affected = reader_names(users);
        let detail = format!(
            "It deregisters {revision}, which is run by {}. {consequence}",
            list(&affected)
        );
        hazards.push(Hazard {
            is_blocking: stays || change.is_import,
            ..hazard(HazardKind::DeregistersRevision, &change.address, affected, detail)
        });
    }
    hazards
}

/// Returns the name of each reader, without its revision.
pub fn reader_names<'a>(readers: impl IntoIterator<Item = &'a Reader>) -> BTreeSet<String> {
    let name = |reader: &Reader| Reader { revision: None, ..reader.clone() }.to_string();
    readers.into_iter().map(name).collect()
}
