//! Checks guards, and checks them again until every result is recent at the same moment.

use tokio::time::Instant;

use super::error::GuardError;
use super::search::{search_reads, search_workloads};
use super::timer::CheckTimer;
use super::{credentials, readers, rotations, rotators, services, values};
use crate::aws::Deadline;
use crate::exec::background::alongside;
use crate::exec::check_cache::{
    MAX_CHECK_AGE, MAX_LOCK_AGE, MAX_RESOURCE_CHECK_AGE, Reuse, Validity,
};
use crate::exec::guards::{Guard, Write, guards};
use crate::exec::{ReadContext, StepResult, logging};
use crate::store::Journal;

/// How often the guards of one write are checked before the rotation pauses.
const MAX_ROUNDS: usize = 5;

#[cfg(test)]
thread_local! {
    /// The name of a guard that always passes, so that a test can show what it prevents.
    pub static DISABLED_GUARD: std::cell::RefCell<Option<String>> =
        const { std::cell::RefCell::new(None) };
}

/// Checks the guards of `write` once, apart from those that are checked at the last moment.
pub async fn check_ahead(cx: &ReadContext, write: &Write) -> StepResult {
    let guards = guards(write, &cx.rotation);
    let check_all = async {
        for guard in guards.iter().filter(|guard| !guard.reads_written_resource()) {
            check(cx, guard).await?;
        }
        Ok(())
    };
    // CloudTrail is slow, and has a quota of its own. A failure is reported by the guard.
    let names = guards.iter().find_map(Guard::needs_recent_reads).unwrap_or_default();
    alongside(check_all, Box::pin(search_reads(cx, names))).await
}

/// Checks one guard, unless it has just passed.
pub async fn check(cx: &ReadContext, guard: &Guard) -> StepResult {
    check_or_reuse(cx, guard, Reuse::IfRecent).await.map(drop)
}

/// Checks the guards of `write` and the lock, and returns the deadline for sending the write.
pub async fn authorize(
    cx: &ReadContext,
    write: &Write,
    journal: &dyn Journal,
) -> StepResult<Deadline> {
    let (resource_guards, other_guards): (Vec<_>, Vec<_>) =
        guards(write, &cx.rotation).into_iter().partition(Guard::reads_written_resource);
    let mut lock: Option<Deadline> = None;
    let mut reuse = Reuse::IfRecent;
    for _ in 0..MAX_ROUNDS {
        let mut deadlines = Vec::new();
        for guard in &other_guards {
            deadlines.push(check_or_reuse(cx, guard, reuse).await?);
        }
        let confirmed = match lock.take().filter(|deadline| !deadline.has_passed()) {
            Some(confirmed) => confirmed,
            None => {
                journal.confirm_lock().await?;
                cx.context.clock.stopwatch().deadline(MAX_LOCK_AGE)
            }
        };
        for guard in &resource_guards {
            deadlines.push(check_or_reuse(cx, guard, reuse).await?);
        }
        let deadline = deadlines.into_iter().fold(confirmed.clone(), Deadline::earlier);
        if !deadline.has_passed() {
            return Ok(deadline);
        }
        lock = Some(confirmed);
        reuse = Reuse::UntilExpired;
    }
    Err(GuardError::ChecksKeepExpiring.into())
}

/// Checks `guard`, unless `reuse` allows an earlier result. Returns when the result expires.
async fn check_or_reuse(cx: &ReadContext, guard: &Guard, reuse: Reuse) -> StepResult<Deadline> {
    #[cfg(test)]
    if DISABLED_GUARD.with_borrow(|name| name.as_deref() == Some(guard.name())) {
        return Ok(cx.context.clock.stopwatch().deadline(MAX_LOCK_AGE));
    }
    if let Some(earlier) = cx.check_cache.passed(guard)
        && earlier.allows(reuse)
        && !guard.reads_written_resource()
    {
        logging::guard_reused(guard);
        return Ok(earlier.expires);
    }
    let started = Instant::now();
    // A refusal may only mean that AWS does not show one of our own writes yet.
    let may_lag = cx.has_just_written() && *guard != Guard::ServicesHealthy;
    let mut result = Box::pin(evaluate(cx, guard, reuse)).await;
    if may_lag && result.as_ref().is_err_and(|error| error.is_refusal()) {
        cx.wait_for_all_writes().await;
        if guard.uses_search() {
            cx.check_cache.invalidate_search();
        }
        result = Box::pin(evaluate(cx, guard, reuse)).await;
    }
    logging::guard_checked(guard, &result, started.elapsed());
    let validity = result?;
    cx.check_cache.note_passed(guard, validity.clone());
    Ok(validity.expires)
}

/// Runs the check for `guard`, and returns how long its result is valid.
async fn evaluate(cx: &ReadContext, guard: &Guard, reuse: Reuse) -> StepResult<Validity> {
    // This may take seconds, so it comes before the facts that must be recent.
    search_reads(cx, guard.needs_recent_reads().unwrap_or_default()).await?;
    let (inventory, search_validity) = if guard.uses_search() {
        let (inventory, validity) = search_workloads(cx, reuse).await?;
        (inventory, Some(validity))
    } else {
        Default::default()
    };
    let timer = CheckTimer::start(cx);
    match guard {
        Guard::ServicesHealthy => return services::check_healthy(cx).await,
        Guard::ServiceUnchanged(expected) => services::check_unchanged(cx, expected).await,
        Guard::ServicesUseNewReferences => services::check_new_references(cx).await,
        Guard::RevisionCanStart(revision, direction) => {
            services::check_can_start(cx, revision, *direction).await
        }
        Guard::SecretsUnchanged(expected) => values::check_unchanged(cx, expected).await,
        Guard::SecretsAreOurs(names) => values::check_ownership(cx, names).await,
        Guard::NewValuesIntact => values::check_new_values_intact(cx).await,
        Guard::NewSecretsExist => values::check_new_secrets_exist(cx).await,
        Guard::NoValueReverted => values::check_not_reverted(cx).await,
        Guard::ValuesVerified => values::check_verified(cx).await,
        Guard::NoReaders(names, gaps) => {
            readers::check_no_readers(cx, &inventory, names, *gaps).await
        }
        Guard::RevisionUnused(revision) => readers::check_revision_unused(cx, &inventory, revision),
        Guard::NoRotationNeeds(names) => rotations::check_not_needed_for_rollback(cx, names).await,
        Guard::NoLaterWrite => rotations::check_no_later_write(cx).await,
        Guard::OldValueNotInUse => credentials::check_old_value_unused(cx, &inventory).await,
        Guard::NewValueNotInUse(hook_point) => {
            credentials::check_new_value_unused(cx, &inventory, *hook_point).await
        }
        Guard::NewCredentialsWork => rotators::check_new_credentials_work(cx).await,
        Guard::OldCredentialWorks(name) => rotators::check_old_credential_works(cx, name).await,
        Guard::CredentialUnused(name, generation) => {
            rotators::check_unused(cx, name, *generation).await
        }
        Guard::CredentialDisabled(name, id) => rotators::check_disabled(cx, name, id).await,
        Guard::NoOtherRotationOfCredential(name, conflicting) => {
            rotators::check_no_other_rotation(cx, name, *conflicting).await
        }
    }?;
    let mut validity = timer.stop(cx, MAX_CHECK_AGE);
    if guard.reads_written_resource() {
        validity.expires = timer.started.deadline(MAX_RESOURCE_CHECK_AGE);
    }
    Ok(match search_validity {
        Some(search_validity) => validity.and(search_validity),
        None => validity,
    })
}
