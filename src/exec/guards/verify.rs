//! Checks guards, and checks them again until every result is recent at the same moment.

use super::evidence::{
    CheckTimer, LOCK_AGE, RESOURCE_AGE, Reuse, SUPPORTING_AGE, Validity, search,
};
use super::{Guard, Write, credentials, guards, readers, rotations, services, values};
use crate::aws::Deadline;
use crate::domain::ErrorKind;
use crate::exec::{ReadContext, StepResult};
use crate::store::Journal;

/// How often the guards of one write are checked before the rotation pauses.
const MOST_ROUNDS: usize = 5;

#[cfg(test)]
thread_local! {
    /// The name of a guard that always passes, so that a test can show what it prevents.
    pub static DISABLED: std::cell::RefCell<Option<String>> = const { std::cell::RefCell::new(None) };
}

/// Checks the guards of `write` once, apart from those that are checked at the last moment.
pub async fn check_ahead(cx: &ReadContext, write: &Write) -> StepResult {
    for guard in guards(write, &cx.rotation).iter().filter(|it| !it.is_of_the_resource()) {
        check(cx, guard).await?;
    }
    Ok(())
}

/// Checks one guard, unless it has just passed.
pub async fn check(cx: &ReadContext, guard: &Guard) -> StepResult {
    check_or_reuse(cx, guard, Reuse::IfRecent).await.map(drop)
}

/// Checks the guards of `write` and the lock, and returns the moment before which it must be sent.
pub async fn authorize(
    cx: &ReadContext,
    write: &Write,
    journal: &dyn Journal,
) -> StepResult<Deadline> {
    let (last, first): (Vec<_>, Vec<_>) =
        guards(write, &cx.rotation).into_iter().partition(Guard::is_of_the_resource);
    let mut lock: Option<Deadline> = None;
    let mut reuse = Reuse::IfRecent;
    for _ in 0..MOST_ROUNDS {
        let mut deadlines = Vec::new();
        for guard in &first {
            deadlines.push(check_or_reuse(cx, guard, reuse).await?);
        }
        let confirmed = match lock.take().filter(|it| !it.has_passed()) {
            Some(confirmed) => confirmed,
            None => {
                journal.confirm().await?;
                cx.context.clock.stopwatch().deadline(LOCK_AGE)
            }
        };
        for guard in &last {
            deadlines.push(check_or_reuse(cx, guard, reuse).await?);
        }
        let deadline = deadlines.into_iter().fold(confirmed.clone(), Deadline::earlier);
        if !deadline.has_passed() {
            return Ok(deadline);
        }
        lock = Some(confirmed);
        reuse = Reuse::UntilExpired;
    }
    Err(ErrorKind::Unavailable
        .problem("the safety checks keep becoming too old before the write can be sent")
        .because("AWS, the journal's storage or this machine is answering very slowly")
        .next("The write was not sent. Resume once the connection is better.")
        .into())
}

/// Returns when the result expires.
async fn check_or_reuse(cx: &ReadContext, guard: &Guard, reuse: Reuse) -> StepResult<Deadline> {
    #[cfg(test)]
    if DISABLED.with_borrow(|name| format!("{guard:?}").split('(').next() == name.as_deref()) {
        return Ok(cx.context.clock.stopwatch().deadline(LOCK_AGE));
    }
    let earlier =
        cx.evidence.passed(guard).filter(|it| it.allows(reuse) && !guard.is_of_the_resource());
    if let Some(validity) = earlier {
        return Ok(validity.expires);
    }
    // A refusal may only mean that AWS does not show one of our own writes yet.
    let may_lag = cx.has_just_written() && *guard != Guard::ServicesHealthy;
    let validity = match Box::pin(evaluate(cx, guard, reuse)).await {
        Err(error) if may_lag && error.is_refusal() => {
            cx.let_all_reads_catch_up().await;
            if guard.uses_search() {
                cx.evidence.forget_search();
            }
            Box::pin(evaluate(cx, guard, reuse)).await?
        }
        result => result?,
    };
    cx.evidence.note_passed(guard, validity.clone());
    Ok(validity.expires)
}

async fn evaluate(cx: &ReadContext, guard: &Guard, reuse: Reuse) -> StepResult<Validity> {
    let (census, of_search) = if guard.uses_search() {
        let (census, validity) = search(cx, reuse).await?;
        (census, Some(validity))
    } else {
        Default::default()
    };
    let timer = CheckTimer::start(cx);
    match guard {
        Guard::ServicesHealthy => return services::are_healthy(cx).await,
        Guard::ServiceUnchanged(primary) => services::is_unchanged(cx, primary).await,
        Guard::ServicesUseNewReferences => services::use_new_references(cx).await,
        Guard::RevisionCanStart(revision, direction) => {
            services::can_start(cx, revision, *direction).await
        }
        Guard::SecretsUnchanged(expected) => values::are_unchanged(cx, expected).await,
        Guard::SecretsAreOurs(names) => values::are_ours(cx, names).await,
        Guard::NewValuesIntact => values::are_intact(cx).await,
        Guard::NewSecretsExist => values::new_secrets_exist(cx).await,
        Guard::NoValueReverted => values::none_is_reverted(cx).await,
        Guard::ValuesVerified => values::are_verified(cx).await,
        Guard::NoReaders(names, gaps) => readers::there_are_none(cx, &census, names, *gaps).await,
        Guard::RevisionUnused(revision) => readers::revision_is_unused(cx, &census, revision),
        Guard::NoRotationNeeds(names) => rotations::none_needs(cx, names).await,
        Guard::NoLaterWrite => rotations::none_wrote_later(cx).await,
        Guard::OldValueNotInUse => credentials::old_value_is_unused(cx, &census).await,
        Guard::NewValueNotInUse(moment) => {
            credentials::new_value_is_unused(cx, &census, *moment).await
        }
    }?;
    let mut validity = timer.stop(cx, SUPPORTING_AGE);
    if guard.is_of_the_resource() {
        validity.expires = timer.started.deadline(RESOURCE_AGE);
    }
    Ok(of_search.into_iter().fold(validity, Validity::and))
}

/// Where a guard gets its facts, which decides how old they may be.
#[derive(PartialEq, Eq)]
enum Source {
    /// The resource that is about to be written. It is read last, and for every write.
    Resource,
    Search,
    OtherReads,
}

impl Guard {
    fn source(&self) -> Source {
        match self {
            Self::ServiceUnchanged(_) | Self::SecretsUnchanged(_) => Source::Resource,
            Self::NoReaders(..)
            | Self::RevisionUnused(_)
            | Self::OldValueNotInUse
            | Self::NewValueNotInUse(_) => Source::Search,
            Self::SecretsAreOurs(_)
            | Self::RevisionCanStart(..)
            | Self::NewValuesIntact
            | Self::NewSecretsExist
            | Self::NoValueReverted
            | Self::ValuesVerified
            | Self::ServicesUseNewReferences
            | Self::ServicesHealthy
            | Self::NoRotationNeeds(_)
            | Self::NoLaterWrite => Source::OtherReads,
        }
    }

    fn is_of_the_resource(&self) -> bool {
        self.source() == Source::Resource
    }

    pub(super) fn uses_search(&self) -> bool {
        self.source() == Source::Search
    }
}
