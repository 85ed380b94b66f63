//! Checks, before a rollback, that the services would return to credentials that work.

use crate::domain::{ErrorKind, Generation, Problem, Rotator};
use crate::exec::guards::{Conflicting, Guard};
use crate::exec::rotators::{old_credential, refusal_of};
use crate::exec::{Question, ReadContext, StepError, StepResult, guard_checks};
use crate::machine::{Consent, Step};

/// Checks that whatever the rotators have done in step `to` and later steps can be undone. It does
/// not log in anywhere, so a status check can run it.
pub async fn check_can_be_undone(cx: &ReadContext, to: Step) -> StepResult {
    for rotator in cx.rotation.rotators() {
        let is_undone =
            |step: Step| step >= to && cx.phase(&step.credential(rotator.name)).is_some();
        if is_undone(Step::Create) || is_undone(Step::Delete) {
            let guard = Guard::NoOtherRotationOfCredential(rotator.name.into(), Conflicting::Later);
            guard_checks::check(cx, &guard).await?;
        }
        if let Rotator::AccessKey(settings) = rotator.settings
            && let Some(ids) = cx.rotation.credential_ids(rotator.name)
            && cx.rotation.rollback_restores_credential(rotator.name)
            && (cx.rotation.deleted_old_key() == Some(ids.old)
                || cx.context.aws.access_keys.find(&settings.user, ids.old).await?.is_none())
        {
            return Err(old_key_deleted(ids.old).into());
        }
    }
    Ok(())
}

/// Returns the problem of a rollback to an access key that no longer exists.
pub fn old_key_deleted(id: &str) -> Problem {
    ErrorKind::Refused
        .problem(format!("the old access key {id} cannot be restored"))
        .because("it has been deleted")
        .next("Start a new rotation instead.")
}

/// Asks for consent if someone else has disabled an old credential that the services would return
/// to. A system that cannot be reached must not delay a rollback, so that is only reported.
pub async fn check_old_credentials_work(
    cx: &ReadContext,
    to: Step,
    consent: &Consent,
) -> StepResult {
    let returns_to_old_values = cx.rotation.progress(Step::Update).has_changes
        || cx.rotation.overwritten_secrets().is_some();
    if to > Step::Update || consent.allow_outdated_values || !returns_to_old_values {
        return Ok(());
    }
    let mut rotators = cx.rotation.rotators();
    rotators.retain(|rotator| !cx.rotation.rollback_restores_credential(rotator.name));
    for rotator in &rotators {
        let credential = cx.rotation.describe_credential(rotator.name, Generation::Old);
        let login =
            async { refusal_of(cx, rotator.settings, &old_credential(cx, rotator).await?).await };
        match login.await {
            Ok(None) => {}
            Ok(Some(cause)) => {
                let problem = ErrorKind::Refused
                    .problem(format!(
                        "the services would roll back to {credential}, which is refused"
                    ))
                    .because(cause)
                    .next("This rotation did not disable it. Make it valid again, then roll back.");
                return Err(StepError::needs_consent(Question::AcceptOlderValue, problem));
            }
            Err(error) => {
                cx.notice(format!("Could not check that {credential} works: {}.", error.summary()));
            }
        }
    }
    Ok(())
}
