//! Finds out from journals that a version of a secret contains a value that is older than it.

use jiff::Timestamp;

use super::{Effect, Intent, Outcome, Rotation, Step};
use crate::domain::{SecretName, SecretVersion, ValueOrigin};

/// Returns when the value of `version` of `name` was first written, by following each rename, move,
/// undelete and restore in `rotations` back to its source.
///
/// Unlike the tag on a secret, this also covers rotations by earlier releases, values that a
/// rollback restored in place, and secrets whose tags an infrastructure tool has removed.
pub fn first_written_at(
    rotations: &[&Rotation],
    name: &SecretName,
    version: SecretVersion,
) -> Option<Timestamp> {
    let mut current = (name, version);
    // Each source is older than its copy, so this ends.
    while let Some(source) = rotations
        .iter()
        .filter_map(|rotation| rotation.source_of(current.0, current.1))
        .find(|(_, source)| source.written_at.is_some() && source.written_at < current.1.written_at)
    {
        current = source;
    }
    current.1.written_at
}

impl Rotation {
    /// Returns the version whose value this rotation copied to `version` of `name`, if it did.
    fn source_of<'a>(
        &'a self,
        name: &'a SecretName,
        version: SecretVersion,
    ) -> Option<(&'a SecretName, SecretVersion)> {
        let wrote_it = |outcome: &Option<Outcome>| match outcome {
            Some(Outcome::Written(written)) => written.is_same_write(version),
            _ => false,
        };
        if let Some(deletion) = self.effect(&Step::Delete.secret(name))
            && wrote_it(&deletion.undo_outcome)
            && deletion.tombstone().is_some_and(|tombstone| !tombstone.edited)
        {
            return Some((name, self.version_replaced_in_step_1(name)?));
        }

        let creation = self.effect(&Step::Create.secret(name))?;
        if wrote_it(&creation.undo_outcome) {
            return Some((name, creation.overwritten_version()?));
        }
        let change = self.header.scope.changes.iter().find(|change| change.new == *name)?;
        let keeps_value = matches!(change.origin, ValueOrigin::Copy | ValueOrigin::Extract);
        // A secret that was created outside this tool was only found to have the old value.
        let was_compared = creation.outcome == Some(Outcome::LeftAlone)
            && version.written_at <= Some(creation.changed_at);
        if keeps_value && (wrote_it(&creation.outcome) || was_compared) {
            return Some((change.old.as_ref()?, copied_version(creation)?));
        }
        None
    }

    /// Returns the version that `old` had when step 1 replaced it, even after a rollback.
    fn version_replaced_in_step_1(&self, old: &SecretName) -> Option<SecretVersion> {
        let mut changes = self.header.scope.changes_replacing(old);
        changes.find_map(|change| copied_version(self.effect(&Step::Create.secret(&change.new))?))
    }
}

/// Returns the version that the old secret had when `creation` created its new secret.
fn copied_version(creation: &Effect) -> Option<SecretVersion> {
    match creation.intent {
        Intent::Create { old } => old,
        _ => None,
    }
}
