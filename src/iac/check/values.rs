//! Finds the values that a plan writes over those that a rotation wrote.

use super::deletions::reader_names;
use super::{hazard, hazard_to};
use crate::context::{Context, SecretLookup};
use crate::domain::iac::{Change, Hazard, HazardKind, SecretKind, SecretState, ValueWrite};
use crate::domain::text::list;
use crate::domain::{Problem, SecretChange, SecretName};
use crate::iac::survey::Survey;
use crate::machine::{Rotation, Step};

/// A plan's write to a secret that a rotation has written.
struct Overwrite<'a> {
    change: &'a Change<SecretState>,
    planned: &'a SecretState,
    name: &'a SecretName,
    /// The latest rotation that wrote the secret.
    rotation: &'a Rotation,
}

/// Finds each write that would undo a rotation of a value, or change a value that one has copied.
pub async fn find_overwritten_values(
    context: &Context,
    survey: &Survey,
) -> Result<Vec<Hazard>, Problem> {
    let overwrites: Vec<_> =
        survey.plan.secrets.iter().filter_map(|change| Overwrite::new(survey, change)).collect();
    let names: Vec<_> = overwrites.iter().map(|overwrite| overwrite.name.clone()).collect();
    let lookup = context.look_up_secrets(names).await?;
    Ok(overwrites.iter().filter_map(|overwrite| overwrite.judge(survey, &lookup)).collect())
}

/// Finds each secret in use that the plan renames without deleting it, as `retainOnDelete` makes
/// Pulumi do. No task fails to start then, but the new secret gets the code's value.
pub fn find_renames_without_rotation(survey: &Survey) -> Vec<Hazard> {
    let hazards = survey.plan.secrets_without_versions().filter_map(|change| {
        let old = change.dropped().filter(|_| change.is_retained)?.name.as_ref()?;
        let new = change.created()?.name.as_ref()?;
        let affected = reader_names(survey.users_of(old));
        let detail = format!(
            "It replaces {old}, which is used by {}, with {new}. That gets the code's value \
             instead of the live one.",
            list(&affected)
        );
        (old != new && !affected.is_empty()).then(|| Hazard {
            is_blocking: has_rotated_value(&survey.rotations, old),
            ..hazard(HazardKind::OverwritesValue, &change.address, affected, detail)
        })
    });
    hazards.collect()
}

impl<'a> Overwrite<'a> {
    fn new(survey: &'a Survey, change: &'a Change<SecretState>) -> Option<Self> {
        let planned = change.after.as_ref().filter(|state| state.write != ValueWrite::None)?;
        let name = planned.name.as_ref()?;
        let mut created = survey.plan.secrets_without_versions().filter_map(Change::created);
        // Creating a secret that exists is a missed import.
        if created.any(|state| state.name.as_ref() == Some(name)) {
            return None;
        }
        let (rotation, ..) = last_write(&survey.rotations, name)?;
        Some(Self { change, planned, name, rotation })
    }

    fn judge(&self, survey: &Survey, lookup: &SecretLookup) -> Option<Hazard> {
        let Self { change, planned, name, rotation } = *self;
        let is_open = !rotation.state().is_finished();
        let is_different = planned.write == ValueWrite::Different;
        let is_blocking = if has_rotated_value(&survey.rotations, name) {
            let versions = lookup.listed.get(name).zip(rotation.last_written_version(name));
            let is_outdated = versions.is_some_and(|(now, ours)| !now.version.is_same_write(ours));
            is_open || !is_outdated
        } else {
            // The code may change a renamed secret as it likes, once it has taken it over.
            let is_taken_over = change.in_state().is_some_and(|it| it.name.as_ref() == Some(name));
            if is_taken_over && !is_open {
                return None;
            }
            is_different || (is_open && planned.kind == SecretKind::Version)
        };
        let value = if is_different { "another value" } else { "the code's value" };
        let detail =
            format!("It writes {value} to {name}, over the one from rotation {}.", rotation.id());
        let found = hazard_to(rotation, HazardKind::OverwritesValue, &change.address, detail);
        Some(Hazard { is_blocking, ..found })
    }
}

/// Returns the newest of `rotations` that wrote `name`, its change, and the rotations before it.
fn last_write<'a>(
    rotations: &'a [Rotation],
    name: &SecretName,
) -> Option<(&'a Rotation, &'a SecretChange, &'a [Rotation])> {
    rotations.iter().enumerate().find_map(|(index, rotation)| {
        rotation.active_effect(&Step::Create.secret(name))?;
        let change = rotation.header.scope.changes.iter().find(|change| change.new == *name)?;
        Some((rotation, change, &rotations[index + 1..]))
    })
}

/// Returns whether `name` has a value that one of `rotations` set, under this or an earlier name.
fn has_rotated_value(rotations: &[Rotation], name: &SecretName) -> bool {
    last_write(rotations, name).is_some_and(|(_, change, earlier)| {
        change.changes_value()
            || change.old.as_ref().is_some_and(|old| has_rotated_value(earlier, old))
    })
}
