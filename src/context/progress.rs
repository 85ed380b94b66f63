//! How far a long search has come. Front ends read it when they draw.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<Reading>>);

#[derive(Clone, Copy, Default)]
struct Reading {
    done: usize,
    total: usize,
}

/// One piece of work. It counts as done when it is dropped, so a search that is cancelled ends.
pub struct ProgressItem(Progress);

impl Progress {
    /// What is done, and what is known to be due; `None` while nothing is under way.
    pub fn reading(&self) -> Option<(usize, usize)> {
        let Reading { done, total } = *self.lock();
        (done < total).then_some((done, total))
    }

    pub fn errand(&self) -> ProgressItem {
        let mut reading = self.lock();
        if reading.done == reading.total {
            *reading = Reading::default();
        }
        reading.total += 1;
        ProgressItem(self.clone())
    }

    /// `work` counts as due from now, not from when it is first polled.
    pub fn count<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let errand = self.errand();
        async move {
            let _errand = errand;
            work.await
        }
    }

    fn lock(&self) -> MutexGuard<'_, Reading> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ProgressItem {
    fn drop(&mut self) {
        self.0.lock().done += 1;
    }
}
