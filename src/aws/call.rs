//! The one path that every call takes: pace, send, note, retry.

use std::collections::VecDeque;
use std::error::Error;
use std::fmt::Display;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use futures::stream::{self, Buffered, Iter, StreamExt, TryCollect, TryStreamExt};
use jiff::Timestamp;

use super::rate_limit::{Quota, RateLimiter};
use super::{AwsError, AwsErrorKind, AwsResult, Clock, Deadline};
use crate::domain::Mask;

const THROTTLED_TRIES: u32 = 8;
const IN_FLIGHT: usize = 16;
const LOST_TRIES: u32 = 3;
/// Far above any real listing; it ends a server's endless chain of tokens.
const MOST_PAGES: usize = 20_000;

tokio::task_local! {
    /// When the checks behind the current write expire. Pacing and retries can outlast them.
    pub(super) static SEND_BEFORE: Deadline;
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub action: &'static str,
    quota: Quota,
    writes: bool,
    throttled_tries: u32,
}

impl Operation {
    pub const fn read(action: &'static str, quota: Quota) -> Self {
        Self { action, quota, writes: false, throttled_tries: THROTTLED_TRIES }
    }

    pub const fn write(action: &'static str, quota: Quota) -> Self {
        Self { writes: true, ..Self::read(action, quota) }
    }

    /// A write that is only as safe as the look before it is recent, so it does not wait out throttling.
    pub const fn write_after_a_look(action: &'static str, quota: Quota) -> Self {
        Self { throttled_tries: 1, ..Self::write(action, quota) }
    }
}

#[derive(Clone)]
pub struct Caller {
    pub mask: Mask,
    pub log: CallLog,
    pacer: Arc<RateLimiter>,
    pub clock: Clock,
}

impl Caller {
    pub fn new(clock: Clock) -> Self {
        Self { mask: Mask::default(), log: CallLog::default(), pacer: Arc::default(), clock }
    }

    /// Quotas are per region, so it paces itself. What it learns and logs is shared.
    pub fn for_another_region(&self) -> Self {
        Self { pacer: Arc::default(), ..self.clone() }
    }

    pub async fn call<T, E, F>(
        &self,
        operation: Operation,
        subject: impl Display,
        send: impl Fn() -> F,
    ) -> AwsResult<T>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + Error + 'static,
    {
        let Operation { action, quota, writes, throttled_tries } = operation;
        let subject = subject.to_string();
        let mut tries = 0;
        loop {
            self.pacer.admit(quota).await;
            if writes && SEND_BEFORE.try_with(Deadline::has_passed).unwrap_or(false) {
                return Err(AwsError::unsent(action, &subject));
            }
            let reply = Box::pin(send()).await;
            let reply = reply.map_err(|error| AwsError::new(action, &subject, &error, &self.mask));
            let failure = reply.as_ref().err().map(|error| match error.code.as_str() {
                "" => "no reply".to_owned(),
                code => code.to_owned(),
            });
            let (at, subject) = (self.clock.now(), subject.clone());
            self.log.note(CallRecord { at, action, subject, writes, failure, times: 1 });
            if !reply.as_ref().is_err_and(AwsError::is_passing) {
                self.log.answered.fetch_add(1, Ordering::Relaxed);
            }
            tries += 1;
            match reply.as_ref().map_err(|error| error.fault) {
                Err(AwsErrorKind::Throttled) if tries < throttled_tries => {}
                Err(AwsErrorKind::Lost) if tries < LOST_TRIES && !writes => {}
                _ => return reply,
            }
            tokio::time::sleep(Duration::from_millis(100 << tries.min(5))).await;
        }
    }

    /// Follows tokens to the end. A page may be empty and still not be the last.
    pub async fn pages<Page, Item, E, F>(
        &self,
        operation: Operation,
        subject: impl Display,
        send: impl Fn(Option<String>) -> F,
        split: impl Fn(Page) -> (Option<Vec<Item>>, Option<String>),
    ) -> AwsResult<Vec<Item>>
    where
        F: Future<Output = Result<Page, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + Error + 'static,
    {
        let (subject, mut all, mut token) = (subject.to_string(), Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let (items, next) =
                split(self.call(operation, &subject, || send(token.clone())).await?);
            all.extend(items.into_iter().flatten());
            match next.filter(|next| !next.is_empty()) {
                None => return Ok(all),
                same if same == token => break,
                next => token = next,
            }
        }
        Err(AwsError::malformed(operation.action, subject))
    }
}

/// Keeps enough calls in flight to fill any quota, but not so many that a call from elsewhere
/// would wait long behind them. The results are in order.
pub fn concurrently<T, E, F: Future<Output = Result<T, E>>>(
    work: impl IntoIterator<Item = F>,
) -> TryCollect<Buffered<Iter<std::vec::IntoIter<F>>>, Vec<T>> {
    stream::iter(Vec::from_iter(work)).buffered(IN_FLIGHT).try_collect()
}

/// What a search found, and why it may not be all. One failure must not hide what the rest show.
pub struct PartialResult<T> {
    pub found: Vec<T>,
    pub failure: Option<AwsError>,
}

impl<T> PartialResult<T> {
    pub async fn of<F>(work: Vec<F>) -> Self
    where
        F: Future<Output = AwsResult<Vec<T>>>,
    {
        let replies: Vec<_> = stream::iter(work).buffered(IN_FLIGHT).collect().await;
        let failure = replies.iter().find_map(|reply| reply.as_ref().err()).cloned();
        Self { found: replies.into_iter().flatten().flatten().collect(), failure }
    }
}

impl<T> From<AwsResult<Vec<T>>> for PartialResult<T> {
    fn from(reply: AwsResult<Vec<T>>) -> Self {
        Self { failure: reply.as_ref().err().cloned(), found: reply.unwrap_or_default() }
    }
}

/// A call as the operator sees it: names, never values.
#[derive(Clone, Debug)]
pub struct CallRecord {
    pub at: Timestamp,
    pub action: &'static str,
    pub subject: String,
    pub writes: bool,
    pub failure: Option<String>,
    pub times: usize,
}

#[derive(Clone, Default)]
pub struct CallLog {
    recent: Arc<Mutex<VecDeque<CallRecord>>>,
    answered: Arc<AtomicU32>,
}

impl CallLog {
    const KEPT: usize = 2000;

    /// Reads that repeat since the last write share a line, so polling does not bury the writes.
    fn note(&self, call: CallRecord) {
        let mut calls = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let same = |other: &&mut CallRecord| {
            (other.action, &other.subject, &other.failure)
                == (call.action, &call.subject, &call.failure)
        };
        match calls.iter_mut().rev().take(32).take_while(|other| !other.writes).find(same) {
            Some(earlier) => earlier.times += 1,
            None => calls.push_back(call),
        }
        if calls.len() > Self::KEPT {
            calls.pop_front();
        }
    }

    /// How many calls AWS has answered so far.
    pub fn answered(&self) -> u32 {
        self.answered.load(Ordering::Relaxed)
    }

    /// Oldest first.
    pub fn recent(&self) -> Vec<CallRecord> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}
