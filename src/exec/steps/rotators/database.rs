//! Enables and disables the credentials of a database.

use super::stored_secret::{credential_lost, find_stored_secret};
use crate::database::{Database, UserChange, read_admin};
use crate::domain::{
    ActiveRotator, Credential, DatabaseRotator, ErrorKind, Generation, Problem, RotatorOutput,
    generate_password,
};
use crate::exec::guards::{CredentialWrite, Write};
use crate::exec::rotators::{
    missing, new_credential, old_credential, old_credential_if_intact, refusal_of,
};
use crate::exec::{Question, ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::machine::{EffectPhase, Intent, Outcome, Step};
use crate::plan::RequiredValue;

/// The database of one rotator.
pub struct DatabaseSystem<'a> {
    rotator: &'a ActiveRotator<'a>,
    settings: &'a DatabaseRotator,
    database: Database,
}

impl<'a> DatabaseSystem<'a> {
    /// Obtains the administrator's login. It is read again for every action, because RDS may have
    /// changed it since step 1.
    pub async fn open(
        cx: &StepContext,
        rotator: &'a ActiveRotator<'a>,
        settings: &'a DatabaseRotator,
    ) -> StepResult<Self> {
        let admin = read_admin(rotator.name, &settings.admin, &cx.context.aws, cx.values()).await?;
        let Some(admin) = admin else {
            let required = RequiredValue::admin_login(rotator.name, rotator.settings);
            return Err(StepError::NeedsValues(required));
        };
        let database = Database::new(settings, admin);
        cx.databases.insert(rotator.name, database.clone());
        Ok(Self { rotator, settings, database })
    }

    /// Returns whether `user` can log in, or with only one user, whether it has two passwords.
    pub async fn is_enabled(&self, user: &str) -> StepResult<bool> {
        Ok(self.database.is_enabled(user).await?)
    }

    /// Gives the idle user the new password. Returns that credential, and the intent that names it.
    pub async fn enable_new(&self, cx: &mut StepContext) -> StepResult<(Credential, Intent)> {
        let effect_id = Step::Create.credential(self.rotator.name);
        let old = old_credential(cx, self.rotator).await?;
        let has_started = cx.phase(&effect_id).is_some();
        let has_changed = has_started
            && cx.rotation.credential_ids(self.rotator.name).is_some_and(|ids| ids.old != old.id);
        let Some(user) = self.settings.next_user(&old.id).filter(|_| !has_changed) else {
            return Err(ErrorKind::Refused
                .problem(format!("rotator {} does not know the services' user", self.rotator.name))
                .because("it is not one of `users`, or someone has changed it during step 1")
                .next("Roll back, then start a new rotation.")
                .into());
        };
        let intent = Intent::EnableCredential { old: old.id.clone(), new: Some(user.into()) };

        let stored = find_stored_secret(cx, self.rotator, None).await?;
        let is_stored = stored.is_some();
        let has_secret =
            |it: &RotatorOutput| cx.rotation.last_written_version(&it.change.new).is_some();
        if !is_stored && self.rotator.secret_outputs().any(has_secret) {
            return Err(credential_lost(self.rotator).into());
        }
        let secret =
            stored.unwrap_or_else(|| cx.context.random.with_rng(|rng| generate_password(rng)));
        cx.context.aws.mask.add_value(secret.expose());
        let new = Credential { id: user.into(), secret };

        let write = if !has_started || !self.is_enabled(user).await? {
            CredentialWrite::EnableUser(user.into())
        } else if is_stored && self.works(cx, &new).await? {
            return Ok((new, intent));
        } else {
            CredentialWrite::ReplacePassword
        };
        let change = UserChange::Enable { credential: &new, keep: Some(&old) };
        self.write(cx, write, WriteIntent::Apply(effect_id, intent.clone()), change).await?;
        Ok((new, intent))
    }

    /// Disables the new credential, and returns the outcome of that undo.
    pub async fn disable_new(&self, cx: &mut StepContext) -> StepResult<Outcome> {
        let name = self.rotator.name;
        let effect_id = Step::Create.credential(name);
        let user = cx.rotation.credential_id(name, Generation::New);
        let user = user.ok_or_else(|| missing(name, "new user"))?.to_owned();
        let was_interrupted = cx.phase(&effect_id) == Some(EffectPhase::Undoing);
        if !self.is_enabled(&user).await? {
            return Ok(if was_interrupted { Outcome::Ran } else { Outcome::Unneeded });
        }
        let mut keep = None;
        if self.settings.only_user().is_some() {
            let old = old_credential(cx, self.rotator).await?;
            if let Some(secret) = find_stored_secret(cx, self.rotator, None).await? {
                let new = Credential { id: user.clone(), secret };
                if new == old {
                    return Err(copied_to_old_secrets(&user).into());
                }
                if !was_interrupted && !self.works(cx, &new).await? {
                    cx.notice(format!(
                        "Someone else has replaced the new password of {user}, so both of its \
                         passwords are left as they are."
                    ));
                    return Ok(Outcome::Unneeded);
                }
            }
            keep = Some(old);
        }
        let change = UserChange::Disable { user: &user, keep: keep.as_ref() };
        self.write(cx, CredentialWrite::DisableNew, WriteIntent::Undo(effect_id), change).await?;
        Ok(Outcome::Ran)
    }

    /// Disables the old credential, whose user is `user`.
    pub async fn revoke_old(&self, cx: &mut StepContext, user: &str) -> StepResult {
        let effect_id = Step::Delete.credential(self.rotator.name);
        let keep = self.new_password_to_keep(cx).await?;
        if keep.is_some() && cx.phase(&effect_id).is_none() {
            self.check_other_password_is_old(cx, user).await?;
        }
        let change = UserChange::Disable { user, keep: keep.as_ref() };
        let intent = WriteIntent::Apply(effect_id, Intent::RevokeCredential);
        self.write(cx, CredentialWrite::RevokeOld, intent, change).await
    }

    /// Makes `old` valid again. Its password is set too, because a later rotation that has been
    /// rolled back may have changed it.
    pub async fn restore_old(&self, cx: &mut StepContext, old: &Credential) -> StepResult {
        let effect_id = Step::Delete.credential(self.rotator.name);
        let is_enabled = self.is_enabled(&old.id).await?;
        if is_enabled && self.works(cx, old).await? {
            return Ok(());
        }
        // Discarding one of two passwords takes two statements, and may have stopped between them.
        let is_half_revoked = self.settings.only_user().is_some()
            && cx
                .rotation
                .effect(&effect_id)
                .is_some_and(|it| it.outcome.is_none() || it.needs_redo);
        let write = if is_half_revoked {
            CredentialWrite::RestoreOld
        } else {
            CredentialWrite::RestoreUser(old.id.clone())
        };
        let keep = self.new_password_to_keep(cx).await?;
        let change = UserChange::Enable { credential: old, keep: keep.as_ref() };
        self.write(cx, write, WriteIntent::Undo(effect_id), change).await
    }

    /// Asks for consent if the password that step 5 would discard may be someone else's.
    async fn check_other_password_is_old(&self, cx: &ReadContext, user: &str) -> StepResult {
        let Some(old) = old_credential_if_intact(cx, self.rotator).await? else { return Ok(()) };
        if cx.rotation.consent().revoke_in_use || self.works(cx, &old).await? {
            return Ok(());
        }
        let problem = ErrorKind::Refused
            .problem(format!("the other password of {user} is not the one in the old secrets"))
            .because("someone has changed the password or those secrets")
            .next("Find out what uses it, because step 5 would discard it.");
        Err(StepError::needs_consent(Question::RevokeOldInUse, problem))
    }

    /// Returns the new credential, if it is a password of the same user as the old one.
    async fn new_password_to_keep(&self, cx: &ReadContext) -> StepResult<Option<Credential>> {
        if self.settings.only_user().is_none() {
            return Ok(None);
        }
        let new = new_credential(cx, self.rotator).await?;
        Ok(Some(new.ok_or_else(|| credential_lost(self.rotator))?))
    }

    async fn works(&self, cx: &ReadContext, credential: &Credential) -> StepResult<bool> {
        Ok(refusal_of(cx, self.rotator.settings, credential).await?.is_none())
    }

    async fn write(
        &self,
        cx: &mut StepContext,
        write: CredentialWrite,
        intent: WriteIntent,
        change: UserChange<'_>,
    ) -> StepResult {
        let write = Write::Credential(self.rotator.name.into(), write);
        cx.write_to_database(write, intent, &self.database, change).await
    }
}

fn copied_to_old_secrets(user: &str) -> Problem {
    ErrorKind::Refused
        .problem(format!("the new password of {user} is not disabled"))
        .because("someone has copied it to the old secrets")
        .next("Give the old secrets their earlier values, redeploy their readers, then resume.")
}
