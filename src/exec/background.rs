//! Reads that run beside a step, so that a later step does not have to wait for them.

use futures::FutureExt;
use tokio::time::{sleep, timeout};
use tracing::instrument::WithSubscriber;

use super::{EngineEvent, ReadContext};
use crate::aws::in_background;
use crate::context::MAX_METADATA_AGE;
use crate::machine::{Goal, Step};

/// Runs `work`, and `extra` for as long as `work` takes.
pub async fn alongside<T>(work: impl Future<Output = T>, extra: impl Future) -> T {
    tokio::select! {
        biased;
        result = work => result,
        never = extra.then(|_| std::future::pending()) => never,
    }
}

impl ReadContext {
    /// Starts the search for other readers that the preflight of an emergency did not wait for.
    /// The operator is told what it finds, and step 5 finds its task definitions in the cache.
    pub fn start_background_search(&self) {
        let (context, header) = (self.context.clone(), self.rotation.header.clone());
        let Some(events) = self.events.clone() else { return };
        let search = async move {
            let notices = match context.find_other_readers(&header.plan, &header.scope).await {
                Ok(found) => found.warnings,
                Err(problem) => {
                    vec![format!("The search for readers failed: {}.", problem.summary)]
                }
            };
            for notice in notices {
                events.send(EngineEvent::Notice(notice)).ok();
            }
        };
        self.background_tasks().spawn(in_background(search).with_current_subscriber());
    }

    /// Ends that search, if it is still running. What it has read stays in the cache.
    pub fn stop_background_search(&self) {
        self.background_tasks().abort_all();
    }

    /// Returns work that reads the tags and labels which step 5 records, if step 5 is approved. It
    /// first waits for the stability period, because no watch can end sooner.
    pub fn read_ahead_for_deletion(&self) -> impl Future + use<> {
        let rotation = &self.rotation;
        let is_approved =
            matches!(rotation.goal(), Some(Goal::Forward { through: Step::Delete, .. }));
        let to_delete = rotation.remaining_old_secrets();
        let to_delete = to_delete.filter(|old| is_approved && !rotation.cleanup().retains(old));
        let versions = to_delete
            .filter_map(|old| Some((old.clone(), rotation.original_versions(old).next()?)));
        let versions: Vec<_> = versions.collect();
        let stability_period = rotation.watch_rules().stability_period.unsigned_abs();
        let context = self.context.clone();
        let read_all = async move {
            for (name, version) in versions {
                let reads = (context.read_tags(&name), context.recent_labels(&name, version));
                if futures::future::try_join(reads.0, reads.1).await.is_err() {
                    break;
                }
            }
        };
        // By the time limit, the first results are too old to be used.
        sleep(stability_period).then(|()| timeout(MAX_METADATA_AGE, in_background(read_all)))
    }
}
