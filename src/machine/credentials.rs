//! Queries about the credentials that a rotation's rotators change, and their next actions.

use super::next_undo::EffectFilter;
use super::{Action, Effect, EffectId, Intent, Outcome, Resource, Rotation, Step};
use crate::domain::{ActiveRotator, Generation, Rotator, SecretName};

/// The user names or access key IDs of a rotator's two credentials.
#[derive(Clone, Copy)]
pub struct CredentialIds<'a> {
    pub old: &'a str,
    /// `None` until the ID of a new access key is known.
    pub new: Option<&'a str>,
}

/// An access key that the rotation has deactivated, and that a purge deletes.
pub struct DeactivatedKey<'a> {
    /// The step that deactivated it, or whose undo did.
    pub step: Step,
    /// The name of its rotator.
    pub rotator: &'a str,
    /// The IAM user that has the key.
    pub user: &'a str,
    pub id: &'a str,
}

impl Rotation {
    /// Returns the rotators that have something to do in this rotation.
    pub fn rotators(&self) -> Vec<ActiveRotator<'_>> {
        self.header.plan.active_rotators(&self.header.scope)
    }

    /// Returns the IDs that step 1 last journaled for a rotator, even if the step has been undone.
    pub fn credential_ids(&self, rotator: &str) -> Option<CredentialIds<'_>> {
        match &self.effect(&Step::Create.credential(rotator))?.intent {
            Intent::EnableCredential { old, new } => {
                Some(CredentialIds { old, new: new.as_deref() })
            }
            _ => None,
        }
    }

    /// Returns the user name or key ID of one of a rotator's credentials, if the journal has it.
    pub fn credential_id(&self, rotator: &str, generation: Generation) -> Option<&str> {
        let ids = self.credential_ids(rotator)?;
        match generation {
            Generation::Old => Some(ids.old),
            Generation::New => ids.new,
        }
    }

    /// Names one of a rotator's credentials, with its ID if the journal has that.
    pub fn describe_credential(&self, rotator: &str, generation: Generation) -> String {
        let id = self.credential_id(rotator, generation);
        match self.header.plan.rotators.get(rotator).zip(id) {
            Some((settings, id)) => settings.describe_credential(generation, id),
            None => format!("the {generation} credential of rotator {rotator}"),
        }
    }

    /// Returns the name of this rotation's rotator for the same users as `settings`, if its step 1
    /// has started and has not been undone.
    pub fn rotator_that_enabled(&self, settings: &Rotator) -> Option<&str> {
        let found = self.header.plan.rotators.iter().find(|(name, own)| {
            own.overlaps(settings) && self.active_effect(&Step::Create.credential(name)).is_some()
        });
        found.map(|(name, _)| name.as_str())
    }

    /// Returns step 5's effect on a rotator's old credential, unless it has been undone.
    pub fn revocation(&self, rotator: &str) -> Option<&Effect> {
        self.active_effect(&Step::Delete.credential(rotator))
    }

    /// Returns whether a rollback makes a rotator's old credential valid again. It does so only if
    /// this rotation revoked it, and not someone else.
    pub fn rollback_restores_credential(&self, rotator: &str) -> bool {
        self.revocation(rotator).is_some_and(|effect| effect.outcome != Some(Outcome::Unneeded))
    }

    /// Returns whether step 5 has started to revoke an old credential, and that is not undone.
    pub fn has_revoked_a_credential(&self) -> bool {
        self.find_rotator(|name| self.revocation(name).is_some()).is_some()
    }

    /// Returns whether the rotation keeps a secret with the old credential of `rotator`. That
    /// credential then has to stay valid too.
    pub fn keeps_old_credential(&self, rotator: &ActiveRotator) -> bool {
        rotator.is_kept_by(self.cleanup(), &self.header.scope)
    }

    /// Returns the old secrets that have the old credential of `rotator`, and that step 5 deletes.
    pub fn secrets_with_old_credential(&self, rotator: &str) -> Vec<SecretName> {
        let scope = &self.header.scope;
        let rotator = self.header.plan.active_rotator(rotator, scope);
        let has_it = |name: &&SecretName| {
            rotator.iter().flat_map(ActiveRotator::old_secrets).any(|old| old == *name)
        };
        scope.to_clean_up.iter().filter(has_it).cloned().collect()
    }

    /// Returns the access keys that the rotation has deactivated and not deleted.
    pub fn deactivated_keys(&self) -> Vec<DeactivatedKey<'_>> {
        let mut keys = Vec::new();
        for (name, settings) in &self.header.plan.rotators {
            let Rotator::AccessKey(settings) = settings else { continue };
            let Some(ids) = self.credential_ids(name) else { continue };
            let key = |step, id| DeactivatedKey { step, rotator: name, user: &settings.user, id };
            let revocation = self.revocation(name);
            if revocation.is_some_and(|it| matches!(it.outcome, Some(Outcome::Revoked { .. }))) {
                keys.push(key(Step::Delete, ids.old));
            }
            if self.active_effect(&Step::Create.credential(name)).is_none() {
                keys.extend(ids.new.map(|id| key(Step::Create, id)));
            }
        }
        keys.retain(|key| self.is_pending(key.step.key_deletion(key.id)));
        keys
    }

    /// Returns an old access key that a purge has deleted, so that no rollback can return to it.
    pub fn deleted_old_key(&self) -> Option<&str> {
        self.effects().find_map(|(id, effect)| match &id.resource {
            Resource::KeyDeletion(key) if id.step == Step::Delete && effect.is_done() => {
                Some(key.as_str())
            }
            _ => None,
        })
    }

    /// Returns the action that makes a new credential valid, if one is not yet.
    pub(super) fn next_credential_to_enable(&self) -> Option<Action> {
        self.find_rotator(|name| self.is_pending(Step::Create.credential(name)))
            .map(Action::EnableCredential)
    }

    /// Returns the action that revokes an old credential. An interrupted revocation must be settled
    /// even if the operator has since chosen to keep the old secrets.
    pub(super) fn next_credential_to_revoke(&self) -> Option<Action> {
        let needs_revocation = |rotator: &ActiveRotator| match self.revocation(rotator.name) {
            Some(revocation) => !revocation.is_done(),
            None => !self.keeps_old_credential(rotator),
        };
        let rotator = self.rotators().into_iter().find(needs_revocation)?;
        Some(Action::RevokeCredential(rotator.name.into()))
    }

    /// Returns a rotator whose effect in `step` matches `filter`.
    pub(super) fn credential_to_undo(&self, step: Step, filter: EffectFilter) -> Option<String> {
        self.find_rotator(|name| self.effect(&step.credential(name)).is_some_and(filter))
    }

    fn find_rotator(&self, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let mut names = self.rotators().into_iter().map(|rotator| rotator.name);
        names.find(|name| is_wanted(name)).map(String::from)
    }
}

impl Step {
    /// Returns the ID of this step's effect on the credential of the rotator called `rotator`.
    pub fn credential(self, rotator: &str) -> EffectId {
        self.on(Resource::Credential(rotator.into()))
    }

    /// Returns the ID of the effect that deletes the access key with this ID.
    pub fn key_deletion(self, key: &str) -> EffectId {
        self.on(Resource::KeyDeletion(key.into()))
    }
}
