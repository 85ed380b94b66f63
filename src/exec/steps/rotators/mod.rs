//! The work of the rotators: step 1 makes a new credential valid beside the old one, and step 5
//! revokes the old one. Each has its undo.
//!
//! A new credential is made valid first and stored afterwards, so no secret ever has one that does
//! not work. If the process is killed in between, nothing knows the credential, and it is replaced.

mod access_key;
mod database;
mod stored_secret;

use std::time::Duration;

pub use access_key::purge_keys;
use tokio::time::{Instant, sleep};

use self::access_key::AccessKeySystem;
use self::database::DatabaseSystem;
use super::Reversible;
use super::delete::explain_blocked;
use super::delete_batch::wait_for_replaced_deployments;
use crate::domain::{
    ActiveRotator, Credential, ErrorKind, Generation, Problem, Remedy, RevocationEvidence, Rotator,
    SecretChange,
};
use crate::exec::rotators::{find_rotator, old_credential, old_id, old_values, refusal_of};
use crate::exec::{ReadContext, StepContext, StepError, StepResult};
use crate::machine::{EffectPhase, Intent, Outcome, Step};

/// The system that checks a rotator's credential.
enum System<'a> {
    Database(DatabaseSystem<'a>),
    AccessKey(AccessKeySystem<'a>),
}

impl<'a> System<'a> {
    /// Obtains the administrator's login if one is needed, and waits until the rotator's earlier
    /// writes have arrived.
    async fn open(cx: &mut StepContext, rotator: &'a ActiveRotator<'a>) -> StepResult<Self> {
        let system = match rotator.settings {
            Rotator::Database(settings) => {
                Self::Database(DatabaseSystem::open(cx, rotator, settings).await?)
            }
            Rotator::AccessKey(settings) => {
                Self::AccessKey(AccessKeySystem { rotator, user: &settings.user })
            }
        };
        for step in [Step::Create, Step::Delete] {
            cx.wait_for_step_writes(step).await;
        }
        Ok(system)
    }
}

/// Step 1: makes the new credential of the rotator with this name valid. Its undo disables it.
pub struct EnableCredential<'a>(pub &'a str);

impl Reversible for EnableCredential<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let header = cx.rotation.header.clone();
        enable(cx, &find_rotator(&header, self.0)?).await.map(drop)
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(name) = *self;
        let effect_id = Step::Create.credential(name);
        if !cx.rotation.has_rollback_goal() {
            // The rotation goes forward again, so step 1 finds out whether the undo was applied.
            return cx.mark_not_applied(&effect_id).await;
        }
        let header = cx.rotation.header.clone();
        let rotator = find_rotator(&header, name)?;
        let system = System::open(cx, &rotator).await?;
        wait_for_replaced_deployments(cx).await?;
        let disabled = match system {
            System::Database(database) => database.disable_new(cx).await,
            System::AccessKey(keys) => keys.disable_new(cx).await,
        };
        match disabled {
            Err(StepError::Blocked(blocked)) => {
                let credential = cx.rotation.describe_credential(name, Generation::New);
                let summary = format!("{credential} is not disabled, because it is still in use");
                Err(Problem { summary, ..blocked.into_problem() }.into())
            }
            outcome => cx.finish_undo(&effect_id, outcome?).await,
        }
    }
}

/// Gives the context the values that rotators provide for `changes`, and makes their credentials
/// valid first.
pub async fn provide_credentials(cx: &mut StepContext, changes: &[&SecretChange]) -> StepResult {
    let header = cx.rotation.header.clone();
    for rotator in header.plan.active_rotators(&header.scope) {
        let is_needed = |change: &SecretChange| changes.contains(&change);
        let is_enabled = cx.rotation.active_effect(&Step::Create.credential(rotator.name));
        let is_enabled = is_enabled.is_some_and(|effect| effect.is_done());
        let mut needed = rotator.outputs.iter().filter(|output| is_needed(output.change));
        if needed.all(|output| is_enabled && cx.values().contains_key(&output.input.label())) {
            continue;
        }
        let old_values = old_values(cx, &rotator).await?;
        let credential = Box::pin(enable(cx, &rotator)).await?;
        for (output, old) in rotator.outputs.iter().zip(&old_values) {
            if is_needed(output.change) {
                let label = output.input.label();
                let value = output.format.write(&label, old, &credential)?;
                cx.values_mut().insert(label, value);
            }
        }
    }
    Ok(())
}

/// Makes the new credential valid, proves that by logging in, and returns it.
async fn enable(cx: &mut StepContext, rotator: &ActiveRotator<'_>) -> StepResult<Credential> {
    let system = System::open(cx, rotator).await?;
    cx.set_activity(format!("Making a new credential valid on {}", rotator.settings));
    let (credential, intent) = match system {
        System::Database(database) => database.enable_new(cx).await?,
        System::AccessKey(keys) => keys.enable_new(cx).await?,
    };
    let effect_id = Step::Create.credential(rotator.name);
    cx.begin(&effect_id, intent).await?;
    verify_login(cx, rotator, Generation::New, &credential).await?;
    cx.finish(&effect_id, Outcome::Ran).await?;
    Ok(credential)
}

/// Logs in with a credential that has just been made valid.
async fn verify_login(
    cx: &ReadContext,
    rotator: &ActiveRotator<'_>,
    generation: Generation,
    credential: &Credential,
) -> StepResult {
    // A change to an access key takes some time to reach every AWS endpoint.
    let retry_for = match rotator.settings {
        Rotator::AccessKey(_) => Duration::from_secs(60),
        Rotator::Database(_) => Duration::ZERO,
    };
    let deadline = Instant::now() + retry_for;
    let name = rotator.settings.describe_credential(generation, &credential.id);
    cx.set_activity(format!("Logging in with {name}"));
    while let Some(cause) = refusal_of(cx, rotator.settings, credential).await? {
        if Instant::now() >= deadline {
            return Err(ErrorKind::Error
                .problem(format!("the login with {name} was refused"))
                .because(cause)
                .next(
                    "Check that it may connect from this machine and has not expired, then resume.",
                )
                .into());
        }
        sleep(Duration::from_secs(2)).await;
    }
    Ok(())
}

/// Step 5: revokes the old credential of the rotator with this name. Its undo makes it valid again.
pub struct RevokeCredential<'a>(pub &'a str);

impl Reversible for RevokeCredential<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(name) = *self;
        let effect_id = Step::Delete.credential(name);
        let header = cx.rotation.header.clone();
        let rotator = find_rotator(&header, name)?;
        let old = old_id(&cx.rotation, name)?.to_owned();
        let system = System::open(cx, &rotator).await?;
        let is_valid = match &system {
            System::Database(database) => database.is_enabled(&old).await?,
            System::AccessKey(keys) => {
                cx.context.aws.access_keys.is_active(keys.user, &old).await?
            }
        };
        let has_started = cx.phase(&effect_id).is_some();
        if !is_valid {
            let outcome = if has_started { revoked(cx, &rotator) } else { Outcome::Unneeded };
            cx.begin(&effect_id, Intent::RevokeCredential).await?;
            return cx.finish(&effect_id, outcome).await;
        }
        if has_started && cx.rotation.keeps_old_credential(&rotator) {
            return cx.finish_undo(&effect_id, Outcome::Unneeded).await;
        }

        let credential = cx.rotation.describe_credential(name, Generation::Old);
        cx.set_activity(format!("Checking that {credential} is no longer in use"));
        let result = match system {
            System::Database(database) => database.revoke_old(cx, &old).await,
            System::AccessKey(keys) => keys.revoke_old(cx, &old).await,
        };
        match result {
            Ok(()) => cx.finish(&effect_id, revoked(cx, &rotator)).await,
            Err(StepError::Blocked(blocked)) => {
                let summary = format!("{credential} is not revoked, because it is still needed");
                Err(Problem { summary, ..explain_blocked(cx, blocked) }.into())
            }
            Err(StepError::NeedsConsent(question, problem)) => {
                Err(StepError::NeedsConsent(question, problem.offering(Remedy::RetainOld).into()))
            }
            Err(error) => Err(error),
        }
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(name) = *self;
        let effect_id = Step::Delete.credential(name);
        if !cx.rotation.has_rollback_goal() && cx.phase(&effect_id) == Some(EffectPhase::Undoing) {
            // The rotation goes forward again, so step 5 finds out whether the undo was applied.
            return cx.mark_not_applied(&effect_id).await;
        }
        // Someone else had disabled it, perhaps because it has leaked.
        if cx.rotation.effect(&effect_id).is_some_and(|it| it.outcome == Some(Outcome::Unneeded)) {
            return cx.finish_undo(&effect_id, Outcome::Unneeded).await;
        }
        let header = cx.rotation.header.clone();
        let rotator = find_rotator(&header, name)?;
        let system = System::open(cx, &rotator).await?;
        let old = old_credential(cx, &rotator).await?;
        let credential = cx.rotation.describe_credential(name, Generation::Old);
        if cx.rotation.credential_id(name, Generation::Old) != Some(&old.id) {
            return Err(ErrorKind::Refused
                .problem(format!("{credential} cannot be restored"))
                .because("the old secrets no longer have it")
                .next("Give them their earlier values, then resume the rollback.")
                .into());
        }
        cx.set_activity(format!("Making {credential} valid again"));
        match system {
            System::Database(database) => database.restore_old(cx, &old).await?,
            System::AccessKey(keys) => keys.restore_old(cx, &old.id).await?,
        }
        verify_login(cx, &rotator, Generation::Old, &old).await?;
        cx.finish_undo(&effect_id, Outcome::Ran).await
    }
}

/// Returns the outcome of a revocation whose guards have passed.
fn revoked(cx: &ReadContext, rotator: &ActiveRotator) -> Outcome {
    let evidence = if cx.rotation.consent().revoke_in_use {
        RevocationEvidence::Waived
    } else if rotator.settings.only_user().is_some() {
        RevocationEvidence::Unknown
    } else {
        RevocationEvidence::Unused
    };
    Outcome::Revoked { evidence }
}
