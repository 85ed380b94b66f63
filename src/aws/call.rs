//! Sends every AWS call, with rate limiting, logging, retries and pagination.

use std::collections::HashSet;
use std::error::Error;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

// Every SDK crate re-exports this same trait.
use aws_sdk_ssm::operation::RequestId;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use futures::stream::{self, Buffered, Iter, StreamExt, TryCollect, TryStreamExt};
use tokio::time::Instant;

use super::rate_limit::{Quota, RateLimiter};
use super::{AwsError, AwsErrorKind, AwsResult, CallLog, CallRecord, Clock, Deadline, SignIn};
use crate::domain::Mask;

const MAX_ATTEMPTS_WHEN_THROTTLED: u32 = 8;
const MAX_ATTEMPTS_WITHOUT_REPLY: u32 = 3;
const MAX_CONCURRENT_CALLS: usize = 16;
/// Far more pages than any real listing has. The limit stops a server that never ends a listing.
const MAX_PAGES: usize = 20_000;

tokio::task_local! {
    /// When the checks that allow the current write expire. Rate limiting and retries can delay a
    /// request beyond that.
    pub(super) static WRITE_DEADLINE: Deadline;
    /// Set for work that nothing is waiting for yet.
    static BACKGROUND: ();
}

/// An AWS API operation, with the rules for rate limiting and retrying it.
#[derive(Clone, Copy)]
pub struct Operation {
    /// The IAM action, such as `ssm:PutParameter`.
    pub action: &'static str,
    quota: Quota,
    is_write: bool,
    max_attempts_when_throttled: u32,
}

impl Operation {
    /// Defines a read, which is retried after throttling and after a lost reply.
    pub const fn read(action: &'static str, quota: Quota) -> Self {
        Self {
            action,
            quota,
            is_write: false,
            max_attempts_when_throttled: MAX_ATTEMPTS_WHEN_THROTTLED,
        }
    }

    /// Defines a write, which is retried only after throttling.
    pub(super) const fn write(action: &'static str, quota: Quota) -> Self {
        Self { is_write: true, ..Self::read(action, quota) }
    }

    /// Defines a write that is never retried, because it is safe only right after a check.
    pub(super) const fn write_without_retry(action: &'static str, quota: Quota) -> Self {
        Self { max_attempts_when_throttled: 1, ..Self::write(action, quota) }
    }

    /// Returns whether to try again after attempt number `attempt` failed with `kind`.
    fn should_retry(self, kind: AwsErrorKind, attempt: u32) -> bool {
        match kind {
            AwsErrorKind::Throttled => attempt < self.max_attempts_when_throttled,
            AwsErrorKind::NoReply => !self.is_write && attempt < MAX_ATTEMPTS_WITHOUT_REPLY,
            AwsErrorKind::NotSent
            | AwsErrorKind::Credentials
            | AwsErrorKind::Denied
            | AwsErrorKind::Rejected => false,
        }
    }
}

/// Sends the calls of all the clients in one region.
#[derive(Clone)]
pub struct Caller {
    /// Removes known secret values from error messages.
    pub mask: Mask,
    /// Records each attempt for the operator.
    pub log: CallLog,
    /// Supplies the time of each record.
    pub clock: Clock,
    /// Renews the credentials. It is `None` if they never change.
    pub sign_in: Option<SignIn>,
    rate_limiter: Arc<RateLimiter>,
}

impl Caller {
    /// Creates a caller with an empty mask and an empty call log.
    pub fn new(clock: Clock, sign_in: Option<SignIn>) -> Self {
        Self {
            mask: Mask::default(),
            log: CallLog::default(),
            clock,
            sign_in,
            rate_limiter: Arc::default(),
        }
    }

    /// Returns a caller that shares this one's mask and call log. It has its own rate limiter,
    /// because quotas apply per region.
    pub fn for_another_region(&self) -> Self {
        Self { rate_limiter: Arc::default(), ..self.clone() }
    }

    /// Returns a caller for a client that has its own credentials, and not the operator's.
    pub(super) fn with_fixed_credentials(&self) -> Self {
        Self { sign_in: None, ..self.clone() }
    }

    /// Makes one API call, and runs `send` again for each retry that `operation` allows.
    ///
    /// If AWS rejects the credentials, which shows that it did nothing, the call is repeated once
    /// with new ones. `resource` is shown in logs and errors, so it must never be a secret value.
    pub async fn call<T, E, F>(
        &self,
        operation: Operation,
        resource: impl Display,
        send: impl Fn() -> F,
    ) -> AwsResult<T>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        T: RequestId,
        E: ProvideErrorMetadata + Error + 'static,
    {
        let resource = resource.to_string();
        let Some(sign_in) = &self.sign_in else {
            return self.call_with_retries(operation, &resource, &send).await;
        };
        let not_signed_in = |error| AwsError::not_signed_in(operation.action, &resource, error);
        let credentials = sign_in.current().await.map_err(not_signed_in)?;
        match self.call_with_retries(operation, &resource, &send).await {
            Err(error) if error.rejects_credentials() => {
                sign_in.replace(&credentials, &error).await.map_err(not_signed_in)?;
            }
            reply => return reply,
        }
        self.call_with_retries(operation, &resource, &send).await
    }

    async fn call_with_retries<T, E, F>(
        &self,
        operation: Operation,
        resource: &str,
        send: &impl Fn() -> F,
    ) -> AwsResult<T>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        T: RequestId,
        E: ProvideErrorMetadata + Error + 'static,
    {
        let action = operation.action;
        let mut attempt = 1;
        loop {
            if is_in_background() {
                self.rate_limiter.wait_until_idle(operation.quota).await;
            }
            self.rate_limiter.wait_for(operation.quota).await;
            if operation.is_write && has_write_deadline_passed() {
                tracing::debug!(action, resource, attempt, "AWS call not sent: deadline passed");
                return Err(AwsError::deadline_passed(action, resource));
            }
            let started = Instant::now();
            // The SDK's futures are large, and would make every future that awaits this one large.
            let reply = Box::pin(send())
                .await
                .map_err(|error| AwsError::from_sdk(action, resource, &error, self));
            let outcome = reply.as_ref().map(RequestId::request_id);
            self.log_attempt(operation, resource, attempt, started.elapsed(), outcome);
            match reply {
                Err(error) if operation.should_retry(error.kind, attempt) => {}
                reply => return reply,
            }
            tokio::time::sleep(Duration::from_millis(100 << attempt.min(5))).await;
            attempt += 1;
        }
    }

    /// Records one attempt in the call log and as a tracing event. `outcome` is the request ID of
    /// a success, or the error.
    ///
    /// Request bodies, reply bodies and AWS's error messages can contain secret values, so none of
    /// them is logged.
    fn log_attempt(
        &self,
        operation: Operation,
        resource: &str,
        attempt: u32,
        duration: Duration,
        outcome: Result<Option<&str>, &AwsError>,
    ) {
        let failure = outcome.err().map(|error| error.display_code().unwrap_or("no reply"));
        let request_id = outcome.unwrap_or_else(AwsError::request_id);
        tracing::debug!(
            action = operation.action,
            resource,
            attempt,
            duration_ms = duration.as_millis(),
            request_id = request_id.map(|id| self.mask.apply(id)),
            error_code = failure,
            "AWS call"
        );
        self.log.add(CallRecord {
            at: self.clock.now(),
            action: operation.action,
            resource: resource.to_owned(),
            is_write: operation.is_write,
            failure: failure.map(String::from),
            times: 1,
        });
        if !outcome.is_err_and(AwsError::is_transient) && !is_in_background() {
            self.log.count_answer();
        }
    }

    /// Returns the items of every page of a listing.
    ///
    /// `send` requests the page for a token, and `split` takes a page apart into its items and the
    /// next token. An empty page is not necessarily the last.
    pub async fn paginate<Page, Item, E, F>(
        &self,
        operation: Operation,
        resource: impl Display,
        send: impl Fn(Option<String>) -> F,
        mut split: impl FnMut(Page) -> (Option<Vec<Item>>, Option<String>),
    ) -> AwsResult<Vec<Item>>
    where
        F: Future<Output = Result<Page, SdkError<E, HttpResponse>>>,
        Page: RequestId,
        E: ProvideErrorMetadata + Error + 'static,
    {
        let resource = resource.to_string();
        let mut all_items = Vec::new();
        let mut token = None;
        let mut seen_tokens = HashSet::new();
        for _ in 0..MAX_PAGES {
            let page = self.call(operation, &resource, || send(token.clone())).await?;
            let (items, next_token) = split(page);
            all_items.extend(items.into_iter().flatten());
            let Some(next_token) = next_token.filter(|token| !token.is_empty()) else {
                return Ok(all_items);
            };
            if !seen_tokens.insert(next_token.clone()) {
                let reason = "the listing never ends, because its page tokens repeat";
                return Err(AwsError::malformed_reply(operation.action, resource, reason));
            }
            token = Some(next_token);
        }
        let reason = format!("the listing has more than {MAX_PAGES} pages");
        Err(AwsError::malformed_reply(operation.action, resource, &reason))
    }
}

/// Runs `work` so that its calls use only the part of each quota that other calls leave. They are
/// also not counted as answers, because they explain no other work's duration.
pub async fn in_background<F: Future>(work: F) -> F::Output {
    BACKGROUND.scope((), work).await
}

fn is_in_background() -> bool {
    BACKGROUND.try_with(|()| ()).is_ok()
}

fn has_write_deadline_passed() -> bool {
    WRITE_DEADLINE.try_with(Deadline::has_passed).unwrap_or(false)
}

/// Runs the futures concurrently, and returns their results in order, or the first error.
///
/// Enough of them run at once to use any quota fully, but not so many that an unrelated call would
/// wait long behind them.
pub fn concurrently<T, E, F: Future<Output = Result<T, E>>>(
    futures: impl IntoIterator<Item = F>,
) -> TryCollect<Buffered<Iter<std::vec::IntoIter<F>>>, Vec<T>> {
    let futures: Vec<F> = futures.into_iter().collect();
    stream::iter(futures).buffered(MAX_CONCURRENT_CALLS).try_collect()
}

/// The result of a search in which some calls may have failed. One failure must not hide what the
/// other calls found.
pub struct PartialResult<T> {
    /// Everything that the successful calls returned.
    pub found: Vec<T>,
    /// The first error, if any. In that case `found` may be incomplete.
    pub failure: Option<AwsError>,
}

impl<T> PartialResult<T> {
    /// Runs all the searches concurrently, even if some fail, and combines their results.
    pub async fn gather<F>(searches: Vec<F>) -> Self
    where
        F: Future<Output = AwsResult<Vec<T>>>,
    {
        let replies: Vec<_> = stream::iter(searches).buffered(MAX_CONCURRENT_CALLS).collect().await;
        let failure = replies.iter().find_map(|reply| reply.as_ref().err()).cloned();
        Self { found: replies.into_iter().flatten().flatten().collect(), failure }
    }
}

impl<T> From<Vec<T>> for PartialResult<T> {
    fn from(found: Vec<T>) -> Self {
        Self { found, failure: None }
    }
}

impl<T> From<AwsResult<Vec<T>>> for PartialResult<T> {
    fn from(reply: AwsResult<Vec<T>>) -> Self {
        match reply {
            Ok(found) => found.into(),
            Err(error) => Self { found: Vec::new(), failure: Some(error) },
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_ssm::operation::put_parameter::{PutParameterError, PutParameterOutput};

    use super::*;
    use crate::domain::{ErrorKind, Problem};

    #[tokio::test]
    async fn a_write_past_its_deadline_is_not_sent_and_not_reported_as_throttled() {
        let caller = Caller::new(Clock::default(), None);
        let deadline = caller.clock.stopwatch().deadline(Duration::ZERO);
        let operation = Operation::write("ssm:PutParameter", Quota::ParameterWrite);
        let succeed = || async {
            Ok::<_, SdkError<PutParameterError, HttpResponse>>(
                PutParameterOutput::builder().build(),
            )
        };

        let write = caller.call(operation, "/app/key", succeed);
        let error = WRITE_DEADLINE.scope(deadline, write).await.unwrap_err();

        assert_eq!(error.kind, AwsErrorKind::NotSent);
        assert_eq!(Problem::from(error).kind, ErrorKind::Unreachable);
    }
}
