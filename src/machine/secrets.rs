//! Read-only queries about the secrets that a rotation has written, deleted or copied to the trash.

use jiff::Timestamp;

use super::{Effect, EffectId, EffectPhase, Intent, Outcome, Resource, Rotation, Step, Tombstone};
use crate::domain::{SecretChange, SecretName, SecretVersion};

/// A copy of a value that is in the trash now.
pub struct TrashCopy<'a> {
    /// The effect that created the copy.
    pub effect_id: &'a EffectId,
    /// The name of the copy.
    pub copy: &'a SecretName,
    /// The secret whose value it stores.
    pub original: &'a SecretName,
    /// When the copy was last changed.
    pub since: Timestamp,
}

impl Rotation {
    /// Returns the secrets that were overwritten in place and not restored, or `None` if there
    /// are none.
    pub fn overwritten_secrets(&self) -> Option<Vec<SecretChange>> {
        self.changes_where(|change| {
            change.is_in_place() && self.active_effect(&Step::Create.secret(&change.new)).is_some()
        })
    }

    /// Returns when the rotation first wrote a value in place, by AWS's clock. It is still
    /// returned after a rollback, because tasks may still have that value.
    pub fn first_overwritten_at(&self) -> Option<Timestamp> {
        self.first_overwritten_at
    }

    /// Returns the version of a new secret that this rotation wrote last.
    pub fn last_written_version(&self, new: &SecretName) -> Option<SecretVersion> {
        let created = self.active_effect(&Step::Create.secret(new))?.written_version();
        let newer_value_copy = Step::Delete.newer_value_copy(new);
        if let Some(copied) =
            self.active_effect(&newer_value_copy).and_then(Effect::written_version)
        {
            return Some(copied);
        }
        // Undoing that copy writes a version too. It counts unless step 1 has run again since.
        if let Some(effect) = self.effect(&newer_value_copy)
            && let Some(Outcome::Written(reverted)) = effect.undo_outcome
            && created.is_some_and(|created| reverted.written_at >= created.written_at)
        {
            return Some(reverted);
        }
        created
    }

    /// Returns every trash copy that was ever started, oldest first. Each entry has the effect
    /// that created the copy, the name of the copy, and the secret whose value it stores.
    pub fn all_trash_copies(&self) -> Vec<(&EffectId, &SecretName, &SecretName)> {
        let mut copies = Vec::new();
        for (id, effect) in self.effects() {
            if let Resource::Trash(copy) = &id.resource
                && let Intent::Trash { original } = &effect.intent
            {
                copies.push((effect.position, (id, copy, original)));
            }
        }
        copies.sort_by_key(|(position, _)| *position);
        copies.into_iter().map(|(_, copy)| copy).collect()
    }

    /// Returns the copies that are in the trash now, oldest first.
    pub fn in_trash(&self) -> Vec<TrashCopy<'_>> {
        let mut copies = Vec::new();
        for (id, copy, original) in self.all_trash_copies() {
            let Some(effect) = self.effect(id) else { continue };
            let is_kept = effect.is_active() || effect.undo_outcome == Some(Outcome::LeftAlone);
            let purge = self.effect(&id.step.on(Resource::Purge(copy.clone())));
            if is_kept && !purge.is_some_and(Effect::is_done) {
                copies.push(TrashCopy { effect_id: id, copy, original, since: effect.changed_at });
            }
        }
        copies
    }

    /// Returns whether a purge would delete anything: a copy in the trash, or an access key.
    pub fn has_something_to_purge(&self) -> bool {
        !self.in_trash().is_empty() || !self.deactivated_keys().is_empty()
    }

    /// Returns whether a copy has been in the trash for longer than the retention period.
    pub fn has_overdue_trash(&self, now: Timestamp) -> bool {
        self.in_trash()
            .iter()
            .any(|copy| now.duration_since(copy.since) > self.cleanup.keep_trash_for)
    }

    /// Returns the old secrets whose values must keep working, so that the `after_delete` hooks
    /// may not run. These are the secrets that step 5 has not started to delete, and the secrets
    /// that were overwritten in place and are retained.
    pub fn kept_old(&self) -> impl Iterator<Item = &SecretName> {
        let scope = &self.header.scope;
        let not_deleted = scope
            .old_secrets()
            .into_iter()
            .filter(|old| self.active_effect(&Step::Delete.secret(old)).is_none());
        let retained_in_place = scope
            .changes
            .iter()
            .filter(|change| change.is_in_place() && self.cleanup.retains(&change.new))
            .map(|change| &change.new);
        not_deleted.chain(retained_in_place)
    }

    /// Returns what is needed to restore `old`, if step 5 has started to delete it and that has not
    /// been undone.
    pub fn tombstone(&self, old: &SecretName) -> Option<&Tombstone> {
        self.active_effect(&Step::Delete.secret(old))?.tombstone()
    }

    /// Returns whether the rotation has deleted a value that no rollback can restore.
    pub fn has_lost_a_value(&self) -> bool {
        let is_purged = |copy: &SecretName| {
            self.active_effect(&Step::Delete.on(Resource::Purge(copy.clone()))).is_some()
        };
        let mut tombstones = self
            .effects()
            .filter(|(_, effect)| effect.is_done())
            .filter_map(|(_, effect)| effect.tombstone());
        self.deleted_old_key().is_some()
            || tombstones.any(|tombstone| {
                tombstone.recoverable.is_none()
                    && tombstone.survivor.as_ref().is_none_or(|copy| is_purged(&copy.name))
            })
    }

    /// Returns the old secrets that step 5 has not deleted, including those that it retains.
    pub fn remaining_old_secrets(&self) -> impl Iterator<Item = &SecretName> {
        let is_deleted =
            |name| self.active_effect(&Step::Delete.secret(name)).is_some_and(Effect::is_done);
        self.header.scope.to_clean_up.iter().filter(move |name| !is_deleted(name))
    }

    /// Returns each version of `old` that is known to contain the value that it had in step 1.
    pub fn original_versions(&self, old: &SecretName) -> impl Iterator<Item = SecretVersion> {
        let scope = &self.header.scope;
        let read_in_step_1 = scope.changes_replacing(old).filter_map(|change| {
            match self.active_effect(&Step::Create.secret(&change.new))?.intent {
                Intent::Create { old } => old,
                _ => None,
            }
        });
        let read_while_planning = scope
            .reference_changes
            .iter()
            .filter(move |reference| reference.old.as_ref() == Some(old))
            .filter_map(|reference| reference.old_version);
        read_in_step_1.chain(read_while_planning).chain(self.restored.get(old).copied())
    }

    /// Returns the version that `old` had when step 1 last read it, even if that step is undone.
    pub fn version_before_rotation(&self, old: &SecretName) -> Option<SecretVersion> {
        self.header.scope.changes_replacing(old).find_map(|change| {
            match self.effect(&Step::Create.secret(&change.new))?.intent {
                Intent::Create { old } => old,
                _ => None,
            }
        })
    }

    /// Returns the ARN of a secret. For Secrets Manager it includes the random suffix, if the
    /// journal has recorded that.
    pub fn arn_of(&self, name: &SecretName) -> String {
        let created =
            self.active_effect(&Step::Create.secret(name)).and_then(Effect::written_version);
        let version = created.or_else(|| self.original_versions(name).next());
        let suffix = version.and_then(|version| version.arn_suffix);
        name.arn_with_suffix(suffix.as_deref(), &self.header.account)
    }

    /// Returns when this rotation last deleted `name`, in step 5 or by undoing step 1.
    pub fn deleted_at(&self, name: &SecretName) -> Option<Timestamp> {
        if let Some(deletion) = self.active_effect(&Step::Delete.secret(name))
            && deletion.phase != EffectPhase::Undoing
            && deletion.tombstone().is_some()
        {
            return Some(deletion.changed_at);
        }
        let creation = self.effect(&Step::Create.secret(name))?;
        let was_removed = !creation.is_active() && creation.undo_outcome == Some(Outcome::Removed);
        was_removed.then_some(creation.changed_at)
    }
}
