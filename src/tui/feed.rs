//! Results that a background task sends to a screen.
//!
//! A screen is not polled while another one covers it, or while the operator signs in. A request
//! that stalled with it could hold a lock that the others need, so requests run in their own task.

use std::time::Duration;

use futures::channel::mpsc;
use futures::future::pending;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use tokio::task::JoinSet;

/// The results of one background task. Dropping the feed cancels the task. The default has none.
pub struct Feed<T> {
    results: Option<BoxStream<'static, T>>,
    _task: JoinSet<()>,
}

impl<T> Default for Feed<T> {
    fn default() -> Self {
        Self { results: None, _task: JoinSet::new() }
    }
}

impl<T: Send + 'static> Feed<T> {
    /// Runs `stream`. It pauses between two items while the screen does not take them.
    pub fn from_stream(stream: impl Stream<Item = T> + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel(0);
        Self::spawn(receiver, stream.map(Ok).forward(sender).map(drop))
    }

    /// Runs `read` once.
    pub fn once(read: impl Future<Output = T> + Send + 'static) -> Self {
        Self::from_stream(stream::once(read))
    }

    /// Runs `read` now, and again `interval` after each result.
    pub fn every<F>(interval: Duration, read: impl Fn() -> F + Send + 'static) -> Self
    where
        F: Future<Output = T> + Send + 'static,
    {
        let delays = stream::iter([Duration::ZERO]).chain(stream::repeat(interval));
        Self::from_stream(delays.then(move |delay| {
            let read = read();
            tokio::time::sleep(delay).then(|()| read)
        }))
    }

    /// Runs `task`, which sends its results to `receiver`.
    pub fn spawn(
        receiver: impl Stream<Item = T> + Send + 'static,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let mut tasks = JoinSet::new();
        tasks.spawn(task);
        Self { results: Some(receiver.boxed()), _task: tasks }
    }

    /// Returns whether more results may come.
    pub fn is_running(&self) -> bool {
        self.results.is_some()
    }

    /// Waits for the next result. It never completes after the last one, and is safe to cancel.
    pub async fn next(&mut self) -> T {
        if let Some(results) = &mut self.results
            && let Some(result) = results.next().await
        {
            return result;
        }
        self.results = None;
        pending().await
    }
}
