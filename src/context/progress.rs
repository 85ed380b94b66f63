//! Counts the work items of a long search, so that the front ends can show its progress.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A counter of finished and total work items. Clones share one counter.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<Counts>>);

#[derive(Clone, Copy, Default)]
struct Counts {
    done: usize,
    total: usize,
}

/// One work item. It counts as done when it is dropped, so a cancelled search also finishes.
pub struct ProgressItem(Progress);

impl Progress {
    /// Returns how many items are done and how many are known in total, or `None` if no work is in
    /// progress.
    pub fn done_and_total(&self) -> Option<(usize, usize)> {
        let Counts { done, total } = *self.lock();
        if done < total { Some((done, total)) } else { None }
    }

    /// Adds one item to the total. If all earlier items are done, the counts restart from zero.
    pub fn start_item(&self) -> ProgressItem {
        let mut counts = self.lock();
        if counts.done == counts.total {
            *counts = Counts::default();
        }
        counts.total += 1;
        ProgressItem(self.clone())
    }

    /// Counts `work` as one item. It is added to the total now, not when it is first polled.
    pub fn track<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let item = self.start_item();
        async move {
            let _item = item;
            work.await
        }
    }

    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ProgressItem {
    fn drop(&mut self) {
        self.0.lock().done += 1;
    }
}
