//! Finds what a plan creates although a rotation has left it in AWS to be imported.
//!
//! Terraform ignores an import to an address that its state already has, and says nothing. The
//! only sign is that the plan still creates the resource.

use super::hazard_to;
use crate::context::Context;
use crate::domain::iac::{Hazard, HazardKind, RevisionOwner};
use crate::domain::{Problem, SecretName};
use crate::iac::survey::Survey;
use crate::machine::{Rotation, Step};

/// Finds the secrets and the revisions that should be imported.
pub async fn find_missed_imports(
    context: &Context,
    survey: &Survey,
) -> Result<Vec<Hazard>, Problem> {
    let mut hazards = find_missed_secrets(context, survey).await?;
    hazards.extend(find_missed_revisions(survey));
    hazards.extend(find_failing_imports(survey));
    Ok(hazards)
}

async fn find_missed_secrets(context: &Context, survey: &Survey) -> Result<Vec<Hazard>, Problem> {
    let mut candidates = Vec::new();
    for change in survey.plan.secrets_without_versions() {
        let Some(name) = change.created().and_then(|state| state.name.as_ref()) else { continue };
        let is_recreated = change.destroyed().is_some_and(|old| old.name.as_ref() == Some(name));
        let rotation = survey.rotations.iter().find(|it| it.header.scope.involves(name));
        candidates.extend(rotation.filter(|_| !is_recreated).map(|it| (&change.address, name, it)));
    }
    let names: Vec<SecretName> = candidates.iter().map(|&(_, name, _)| name.clone()).collect();
    let lookup = context.look_up_secrets(names).await?;
    candidates.retain(|(_, name, _)| !lookup.is_missing(name));
    let hazards = candidates.into_iter().map(|(address, name, rotation)| {
        let detail = format!(
            "It creates {name} instead of importing it from rotation {}. That secret exists, so \
             the apply would fail halfway or overwrite it.",
            rotation.id()
        );
        hazard_to(rotation, HazardKind::MissesImport, address, detail)
    });
    Ok(hazards.collect())
}

fn find_missed_revisions(survey: &Survey) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    for change in survey.plan.revisions.iter().filter(|change| change.created().is_some()) {
        let Some(managed) = survey.plan.managed_revision(change) else { continue };
        let Some(source) = &managed.state_revision else { continue };
        if managed.owner != RevisionOwner::Code || managed.has_other_changes {
            continue;
        }
        for rotation in survey.open_rotations() {
            if let Some(copy) = rotation.copy_of(Step::Register, source) {
                let detail = format!(
                    "It registers and deploys another revision instead of importing {copy} from \
                     rotation {}.",
                    rotation.id()
                );
                hazards.push(hazard_to(
                    rotation,
                    HazardKind::MissesImport,
                    &change.address,
                    detail,
                ));
            }
        }
    }
    hazards
}

/// Finds the imports of a rotation's secrets and revisions that the tool has said will fail.
fn find_failing_imports(survey: &Survey) -> Vec<Hazard> {
    let Survey { plan, rotations, .. } = survey;
    let of_secrets = plan.secrets.iter().filter(|it| it.is_import).filter_map(|change| {
        let name = change.after.as_ref()?.name.as_ref()?;
        Some((&change.address, rotations.iter().find(|it| it.header.scope.involves(name))?))
    });
    let of_revisions = plan.revisions.iter().filter(|it| it.is_import).filter_map(|change| {
        let has_family = |rotation: &&Rotation| {
            rotation
                .header
                .scope
                .source_revisions()
                .iter()
                .any(|it| Some(it.family()) == change.family())
        };
        Some((&change.address, rotations.iter().find(has_family)?))
    });
    let detail = "Its import will fail, because the code differs from what is in AWS. For a secret \
                  with a new value, ignoreChanges is probably missing.";
    of_secrets
        .chain(of_revisions)
        .filter(|(address, _)| plan.failing_imports.contains(address))
        .map(|(address, rotation)| {
            hazard_to(rotation, HazardKind::MissesImport, address, detail.into())
        })
        .collect()
}
