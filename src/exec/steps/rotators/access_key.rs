//! Creates, deactivates and deletes the access keys of an IAM user.

use std::time::Duration;

use super::stored_secret::{credential_lost, find_stored_secret, is_partly_stored};
use crate::aws::{AccessKey, KeyStatus, MAX_ACCESS_KEYS};
use crate::domain::text::list;
use crate::domain::{ActiveRotator, Credential, ErrorKind, Generation, Problem};
use crate::exec::admission::old_key_deleted;
use crate::exec::guards::{CredentialWrite, Write};
use crate::exec::rotators::old_credential;
use crate::exec::{ReadContext, StepContext, StepResult, WriteIntent};
use crate::machine::{EffectId, Intent, Outcome, Step};

/// How far from the time of its intent a key can have been created. AWS rejects requests from a
/// machine whose clock is further off.
const CREATION_MARGIN: Duration = Duration::from_mins(5);

/// The access keys of one rotator's IAM user.
pub struct AccessKeySystem<'a> {
    pub rotator: &'a ActiveRotator<'a>,
    pub user: &'a str,
}

impl AccessKeySystem<'_> {
    /// Creates the new key, or activates the one that an earlier run created and stored. Returns
    /// that key, and the intent that names it.
    pub async fn enable_new(&self, cx: &mut StepContext) -> StepResult<(Credential, Intent)> {
        let keys = cx.context.aws.access_keys.list(self.user).await?;
        let old = self.old_key_id(cx, &keys).await?;
        let intent =
            |new: Option<&String>| Intent::EnableCredential { old: old.clone(), new: new.cloned() };
        let apply = |intent| WriteIntent::Apply(self.effect_id(Step::Create), intent);

        let ours = self.find_our_key(cx, &keys).await?;
        if let Some(key) = ours
            && let Some(secret) = find_stored_secret(cx, self.rotator, Some(key.created_at)).await?
        {
            let intent = intent(Some(&key.id));
            let write = CredentialWrite::EnableKey;
            self.set_status(cx, write, apply(intent.clone()), &key.id, KeyStatus::Active).await?;
            return Ok((Credential { id: key.id.clone(), secret }, intent));
        }
        if is_partly_stored(cx, self.rotator) {
            return Err(credential_lost(self.rotator).into());
        }
        if let Some(key) = ours {
            self.delete_lost_key(cx, key).await?;
            cx.wait_for_step_writes(Step::Create).await;
        } else if keys.len() >= MAX_ACCESS_KEYS {
            return Err(self.no_free_slot(&keys, &old).into());
        }

        let write = self.write(CredentialWrite::EnableKey);
        let create = cx.write(write, [apply(intent(None))], async |aws| {
            aws.access_keys.create(self.user).await
        });
        let key = create.await?;
        let intent = intent(Some(&key.id));
        Ok((key, intent))
    }

    /// Deactivates the new key, or deletes it if its secret was never stored. Returns the outcome
    /// of that undo.
    pub async fn disable_new(&self, cx: &mut StepContext) -> StepResult<Outcome> {
        let journaled = cx.rotation.credential_id(self.rotator.name, Generation::New);
        let was_attempted = |name| cx.rotation.effect(&Step::Create.secret(name)).is_some();
        let may_be_stored = self.rotator.secret_outputs().any(|it| was_attempted(&it.change.new));
        if let Some(id) = journaled.filter(|_| may_be_stored).map(String::from) {
            let intent = WriteIntent::Undo(self.effect_id(Step::Create));
            let write = CredentialWrite::DisableNew;
            let exists = self.set_status(cx, write, intent, &id, KeyStatus::Inactive).await?;
            return Ok(if exists { Outcome::Ran } else { Outcome::Unneeded });
        }
        let journaled = journaled.map(String::from);
        let keys = cx.context.aws.access_keys.list(self.user).await?;
        let found = self.find_our_key(cx, &keys).await?.map(|key| key.id.clone());
        if let Some(id) = journaled.or(found) {
            let write = self.write(CredentialWrite::DeleteLostKey);
            delete_key(cx, write, Step::Create, self.user, &id).await?;
        }
        Ok(Outcome::Unneeded)
    }

    /// Deactivates the old key `id`.
    pub async fn revoke_old(&self, cx: &mut StepContext, id: &str) -> StepResult {
        let intent = WriteIntent::Apply(self.effect_id(Step::Delete), Intent::RevokeCredential);
        self.set_status(cx, CredentialWrite::RevokeOld, intent, id, KeyStatus::Inactive)
            .await
            .map(drop)
    }

    /// Activates the old key `id` again.
    pub async fn restore_old(&self, cx: &mut StepContext, id: &str) -> StepResult {
        let intent = WriteIntent::Undo(self.effect_id(Step::Delete));
        let exists =
            self.set_status(cx, CredentialWrite::RestoreOld, intent, id, KeyStatus::Active);
        if exists.await? { Ok(()) } else { Err(old_key_deleted(id).into()) }
    }

    /// Returns the ID of the key that the services had when step 1 started.
    async fn old_key_id(&self, cx: &ReadContext, keys: &[AccessKey]) -> StepResult<String> {
        if cx.phase(&self.effect_id(Step::Create)).is_some()
            && let Some(ids) = cx.rotation.credential_ids(self.rotator.name)
        {
            return Ok(ids.old.into());
        }
        let old = old_credential(cx, self.rotator).await?.id;
        let is_ours = cx.rotation.credential_id(self.rotator.name, Generation::New) == Some(&old);
        if keys.iter().any(|key| key.id == old) && !is_ours {
            return Ok(old);
        }
        Err(ErrorKind::Refused
            .problem(format!("the old secrets do not have the old key of IAM user {}", self.user))
            .next("Check those secrets and the rotator's `user`, then start a new rotation.")
            .into())
    }

    /// Returns the key that this rotation created, if it still exists.
    ///
    /// A key has no tags, and IAM chooses its ID. So if the reply never arrived, the key is ours if
    /// it was created at the time of the request and has never been used.
    async fn find_our_key<'k>(
        &self,
        cx: &StepContext,
        keys: &'k [AccessKey],
    ) -> StepResult<Option<&'k AccessKey>> {
        let Some(ids) = cx.rotation.credential_ids(self.rotator.name) else { return Ok(None) };
        if let Some(id) = ids.new {
            return Ok(keys.iter().find(|key| key.id == id));
        }
        let Some(effect) = cx.rotation.active_effect(&self.effect_id(Step::Create)) else {
            return Ok(None);
        };
        let window = effect.changed_at - CREATION_MARGIN..=effect.changed_at + CREATION_MARGIN;
        match keys.iter().find(|key| key.id != ids.old && window.contains(&key.created_at)) {
            Some(key) if cx.context.aws.access_keys.last_use(&key.id).await?.is_none() => {
                Ok(Some(key))
            }
            Some(_) | None => Ok(None),
        }
    }

    /// Deletes a key of ours whose secret can no longer be read, to make room for another.
    async fn delete_lost_key(&self, cx: &mut StepContext, key: &AccessKey) -> StepResult {
        let was_deactivated = cx.phase(&self.effect_id(Step::Create)).is_none();
        // A task may have started with a key that was once written in place.
        let may_be_in_use = cx.rotation.first_overwritten_at() >= Some(key.created_at);
        let write = if was_deactivated || may_be_in_use {
            CredentialWrite::PurgeKey(key.id.clone())
        } else {
            CredentialWrite::DeleteLostKey
        };
        delete_key(cx, self.write(write), Step::Create, self.user, &key.id).await
    }

    fn no_free_slot(&self, keys: &[AccessKey], old: &str) -> Problem {
        let others = keys.iter().map(|key| key.id.as_str()).filter(|id| *id != old);
        ErrorKind::Refused
            .problem(format!("IAM user {} already has two access keys", self.user))
            .because(format!("{} is not known to be this rotation's", list(others)))
            .next("If nothing uses that key, delete it, then resume.")
    }

    async fn set_status(
        &self,
        cx: &mut StepContext,
        write: CredentialWrite,
        intent: WriteIntent,
        id: &str,
        status: KeyStatus,
    ) -> StepResult<bool> {
        cx.write(self.write(write), [intent], async |aws| {
            aws.access_keys.set_status(self.user, id, status).await
        })
        .await
    }

    fn write(&self, write: CredentialWrite) -> Write {
        Write::Credential(self.rotator.name.into(), write)
    }

    fn effect_id(&self, step: Step) -> EffectId {
        step.credential(self.rotator.name)
    }
}

/// Deletes the access keys that the rotation has deactivated. This cannot be undone.
pub async fn purge_keys(cx: &mut StepContext) -> StepResult {
    let rotation = cx.rotation.clone();
    for key in rotation.deactivated_keys() {
        let write = Write::Credential(key.rotator.into(), CredentialWrite::PurgeKey(key.id.into()));
        delete_key(cx, write, key.step, key.user, key.id).await?;
    }
    Ok(())
}

async fn delete_key(
    cx: &mut StepContext,
    write: Write,
    step: Step,
    user: &str,
    id: &str,
) -> StepResult {
    cx.set_activity(format!("Deleting the access key {id}"));
    let effect_id = step.key_deletion(id);
    let intent = WriteIntent::Apply(effect_id.clone(), Intent::Purge);
    cx.write(write, [intent], async |aws| aws.access_keys.delete(user, id).await).await?;
    cx.finish(&effect_id, Outcome::Removed).await
}
