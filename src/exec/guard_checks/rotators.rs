//! Checks the guards on the credentials of rotators, in the systems that check those credentials.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::aws::KeyUse;
use crate::domain::text::{duration_between, format_duration, format_time};
use crate::domain::{AccessKeyRotator, ActiveRotator, ErrorKind, Generation, Problem, Rotator};
use crate::exec::deployments::started_later;
use crate::exec::guards::Conflicting;
use crate::exec::rotators::{
    find_rotator, new_credential, old_credential_if_intact, old_id, refusal_of,
};
use crate::exec::{Question, ReadContext, StepError, StepResult};
use crate::machine::{Rotation, Step};
use crate::plan::describe_sessions;

/// How long the sessions of tasks that have just stopped get to close.
const SESSION_GRACE: Duration = Duration::from_secs(10);
/// How far AWS's clock may be ahead of the one that timed a journal record.
const CLOCK_MARGIN: Duration = Duration::from_secs(5);

/// Checks `NewCredentialsWork`. Healthy tasks do not show that, if their health check does not use
/// the credential.
pub async fn check_new_credentials_work(cx: &ReadContext) -> StepResult {
    for rotator in cx.rotation.rotators() {
        // `NewSecretsExist` and `NewValuesIntact` decide whether a new secret may be missing.
        let Some(credential) = new_credential(cx, &rotator).await? else { continue };
        let is_old = if rotator.settings.only_user().is_some() {
            old_credential_if_intact(cx, &rotator).await?.as_ref() == Some(&credential)
        } else {
            cx.rotation.credential_id(rotator.name, Generation::Old) == Some(&credential.id)
        };
        let cause = if is_old {
            Some("they have the same credential as the old secrets".into())
        } else {
            refusal_of(cx, rotator.settings, &credential).await?
        };
        if let Some(cause) = cause {
            let summary =
                format!("the new secrets have no valid new login for {}", rotator.settings);
            let next = "Someone has changed the credential or the secrets since step 1. Undo that \
                        change, or roll back.";
            return Err(ErrorKind::Refused.problem(summary).because(cause).next(next).into());
        }
    }
    Ok(())
}

/// Checks `OldCredentialWorks`. For a user with two passwords it cannot be waived, because the
/// write would replace the password that works with the one that does not.
pub async fn check_old_credential_works(cx: &ReadContext, name: &str) -> StepResult {
    let rotator = find_rotator(&cx.rotation.header, name)?;
    let can_be_waived = rotator.settings.only_user().is_none();
    if can_be_waived && cx.rotation.consent().allow_outdated_values {
        return Ok(());
    }
    let id = old_id(&cx.rotation, name)?;
    let cause = match rotator.settings {
        // A login would count as a use of the key, and so delay a later step 5.
        Rotator::AccessKey(settings) => {
            let is_active = cx.context.aws.access_keys.is_active(&settings.user, id).await?;
            (!is_active).then(|| "it is not active".into())
        }
        Rotator::Database(_) => match old_credential_if_intact(cx, &rotator).await? {
            Some(old) => refusal_of(cx, rotator.settings, &old).await?,
            None => Some("the old secrets no longer have it".into()),
        },
    };
    let Some(cause) = cause else { return Ok(()) };
    let old = cx.rotation.describe_credential(name, Generation::Old);
    let problem = ErrorKind::Refused
        .problem(format!("{old} does not work, so the new one stays valid"))
        .because(cause)
        .next(
            "Someone has disabled it, or changed the old secrets. Undo that and resume, or go \
             forward to the new credential.",
        );
    Err(if can_be_waived {
        StepError::needs_consent(Question::AcceptOlderValue, problem)
    } else {
        problem.into()
    })
}

/// Checks `NoOtherRotationOfCredential`.
pub async fn check_no_other_rotation(
    cx: &ReadContext,
    name: &str,
    conflicting: Conflicting,
) -> StepResult {
    let rotator = find_rotator(&cx.rotation.header, name)?;
    let conflicts = |other: &&Rotation| {
        let is_unfinished =
            conflicting == Conflicting::LaterOrUnfinished && !other.state().is_finished();
        other.rotator_that_enabled(rotator.settings).is_some()
            && (is_unfinished || started_later(other, &cx.rotation))
    };
    let others = cx.other_rotations().await?;
    let Some(other) = others.iter().find(conflicts).map(Rotation::id) else { return Ok(()) };
    Err(ErrorKind::Refused
        .problem(format!("rotation {other} has also changed a credential of {}", rotator.settings))
        .next(format!("Roll back {other} first, or abandon this rotation."))
        .into())
}

/// Checks `CredentialDisabled`, for the user or the access key `id`.
pub async fn check_disabled(cx: &ReadContext, name: &str, id: &str) -> StepResult {
    let rotator = find_rotator(&cx.rotation.header, name)?;
    let problem = match rotator.settings {
        Rotator::Database(settings) if cx.databases.get(name)?.is_enabled(id).await? => {
            let state =
                if settings.only_user().is_some() { "has two passwords" } else { "can log in" };
            ErrorKind::Refused
                .problem(format!("the password of {id} is not changed, because it may be in use"))
                .because(format!("{id} {state} on {settings}, and this rotation did not do that"))
                .next("Find out who did. If nothing uses it, disable it again, then resume.")
        }
        Rotator::AccessKey(settings) => {
            if !cx.context.aws.access_keys.is_active(&settings.user, id).await? {
                return Ok(());
            }
            ErrorKind::Refused
                .problem(format!("the access key {id} is not deleted, because it may be in use"))
                .because("someone has activated it again")
                .next("Find out who did. If nothing uses it, deactivate it, then try again.")
        }
        Rotator::Database(_) => return Ok(()),
    };
    Err(problem.into())
}

/// What shows that a credential may be in use.
struct SignOfUse {
    evidence: String,
    next: String,
}

/// Checks `CredentialUnused`.
pub async fn check_unused(cx: &ReadContext, name: &str, generation: Generation) -> StepResult {
    let rotator = find_rotator(&cx.rotation.header, name)?;
    let consent = cx.rotation.consent();
    let is_rollback = cx.rotation.has_rollback_goal();
    let (usage, question) = match generation {
        Generation::Old if consent.revoke_in_use => return Ok(()),
        Generation::New if is_rollback && consent.allow_outdated_values => return Ok(()),
        Generation::Old => (usage_of_old(cx, &rotator).await?, Some(Question::RevokeOldInUse)),
        Generation::New => {
            (usage_of_new(cx, &rotator).await?, is_rollback.then_some(Question::RevokeValueInUse))
        }
    };
    let Some(SignOfUse { evidence, next }) = usage else { return Ok(()) };
    let credential = cx.rotation.describe_credential(name, generation);
    let problem: Problem = ErrorKind::Refused
        .problem(format!("{credential} may still be in use"))
        .because(evidence)
        .next(next);
    Err(match question {
        Some(question) => StepError::needs_consent(question, problem),
        None => problem.into(),
    })
}

async fn usage_of_old(
    cx: &ReadContext,
    rotator: &ActiveRotator<'_>,
) -> StepResult<Option<SignOfUse>> {
    let id = old_id(&cx.rotation, rotator.name)?;
    match rotator.settings {
        Rotator::AccessKey(settings) => recent_use(cx, rotator.name, settings, id).await,
        Rotator::Database(settings) if settings.only_user().is_some() => {
            Ok(cx.rotation.cleanup().strict.then(|| SignOfUse {
                evidence: "MySQL cannot tell which password a session used, and strict mode is on"
                    .into(),
                next: "Make sure that no other client has the old password.".into(),
            }))
        }
        Rotator::Database(_) => open_sessions(cx, rotator.name, id).await,
    }
}

/// A new credential is known only through the rotation's own secrets, whose readers other guards
/// find. So a rollback does not wait until IAM shows a new key as unused.
async fn usage_of_new(
    cx: &ReadContext,
    rotator: &ActiveRotator<'_>,
) -> StepResult<Option<SignOfUse>> {
    let id = cx.rotation.credential_id(rotator.name, Generation::New);
    let Some(id) = id.filter(|_| rotator.settings.only_user().is_none()) else { return Ok(None) };
    if old_credential_if_intact(cx, rotator).await?.is_some_and(|old| old.id == id) {
        return Ok(Some(SignOfUse {
            evidence: "someone has copied it to the old secrets".into(),
            next: "Give the old secrets their earlier values, and redeploy their readers.".into(),
        }));
    }
    match rotator.settings {
        Rotator::Database(_) => open_sessions(cx, rotator.name, id).await,
        Rotator::AccessKey(_) => Ok(None),
    }
}

async fn open_sessions(
    cx: &ReadContext,
    rotator: &str,
    user: &str,
) -> StepResult<Option<SignOfUse>> {
    let database = cx.databases.get(rotator)?;
    let deadline = Instant::now() + SESSION_GRACE;
    loop {
        let sessions = database.sessions(user).await?;
        if sessions.is_empty() {
            return Ok(None);
        }
        if Instant::now() >= deadline {
            return Ok(Some(SignOfUse {
                evidence: describe_sessions(&sessions).join("\n"),
                next: "Stop those clients or give them the other user, then resume. A connection \
                       pooler may keep idle sessions open. Disabling a user does not end its \
                       sessions, but they could not reconnect."
                    .into(),
            }));
        }
        cx.set_activity(format!("Waiting for the sessions of {user} to close"));
        sleep(SESSION_GRACE / 5).await;
    }
}

/// Returns the last use of the key `id`, if it is too recent. If the old tasks explain that use,
/// this waits instead: IAM would not yet show a later use by something else.
async fn recent_use(
    cx: &ReadContext,
    rotator: &str,
    settings: &AccessKeyRotator,
    id: &str,
) -> StepResult<Option<SignOfUse>> {
    let required = settings.unused_for.unsigned_abs();
    let explained_until = last_known_use(&cx.rotation, rotator) + CLOCK_MARGIN;
    loop {
        let last_use = cx.context.aws.access_keys.last_use(id).await?;
        let is_recent = |it: &KeyUse| duration_between(it.at, cx.now()) < required;
        let Some(KeyUse { at, service, region }) = last_use.filter(is_recent) else {
            return Ok(None);
        };
        let is_explained = at <= explained_until;
        if is_explained && !cx.rotation.header.plan.emergency {
            let wait = format_duration(required);
            let activity = format!("Waiting until IAM has shown no use of {id} for {wait}");
            cx.wait_since(Some(at), required, &activity).await;
            continue;
        }
        let (by, advice) = if is_explained {
            ("perhaps by an old task", "If the key has leaked, do not wait.")
        } else {
            (
                "after the old tasks had stopped",
                "Search CloudTrail for its ID to find what uses it.",
            )
        };
        let used_at = format_time(at);
        let free_at = format_time(at.checked_add(required).unwrap_or(at));
        return Ok(Some(SignOfUse {
            evidence: format!("it was used for {service} in {region} at {used_at}, {by}"),
            next: format!(
                "{advice} If it is not used again, step 5 can deactivate it from {free_at}."
            ),
        }));
    }
}

/// Returns until when the old tasks, or the rotation's own test of a restored key, may have used
/// the old key.
fn last_known_use(rotation: &Rotation, rotator: &str) -> Timestamp {
    let revocation = Step::Delete.credential(rotator);
    let relevant = rotation.effects().filter(|(id, effect)| {
        id.step < Step::Delete || (**id == revocation && effect.undo_outcome.is_some())
    });
    relevant.map(|(_, effect)| effect.changed_at).max().unwrap_or(rotation.header.started_at)
}
