//! The search for workloads that guards rely on, reusing earlier results while they are valid.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::error::GuardError;
use super::timer::CheckTimer;
use crate::domain::{ErrorKind, Inventory, Problem, SecretName};
use crate::exec::ReadContext;
use crate::exec::check_cache::{
    InventoryWithValidity, MAX_CHECK_AGE, MAX_READS_AGE, RecentReads, Reuse, Validity,
};
use crate::readers::SearchRequest;

/// After a search that took longer than this, services and running tasks are read once more.
const MAX_SEARCH_TIME_WITHOUT_REREAD: Duration = Duration::from_secs(2);
/// AWS rejects the requests of a machine whose clock is further off than this.
const MAX_CLOCK_SKEW: Duration = Duration::from_mins(5);

/// Finds everything that can start a task. Services and running tasks are read after the slow
/// sources, because they change most often.
pub async fn search_workloads(
    cx: &ReadContext,
    reuse: Reuse,
) -> Result<InventoryWithValidity, Problem> {
    let request = SearchRequest {
        regions: cx.rotation.cleanup().regions.clone(),
        known_services: cx.rotation.header.scope.services(),
        is_for_write: true,
    };

    let (full_inventory, full_validity) = match cx.check_cache.full_search(reuse) {
        Some(earlier) => earlier,
        None => {
            cx.set_activity("Searching for readers");
            cx.stop_background_search();
            let timer = CheckTimer::start(cx);
            let inventory = cx.context.take_inventory(&request).await.map_err(search_failed)?;
            if let Some(denial) = inventory.daemons_denial {
                return Err(search_failed(denial));
            }
            let inventory = Arc::new(inventory);
            // Allow extra time for the search itself. Otherwise a slow search would have expired by
            // the time it finished, and would be repeated forever.
            let validity = timer.stop(cx, MAX_CHECK_AGE + timer.working_time(cx));
            let recent_services = if timer.started.elapsed() <= MAX_SEARCH_TIME_WITHOUT_REREAD {
                let expires = timer.started.deadline(MAX_CHECK_AGE);
                Some((inventory.clone(), Validity { expires, ..validity.clone() }))
            } else {
                None
            };
            cx.check_cache.set_service_scan(recent_services);
            cx.check_cache.set_full_search((inventory.clone(), validity.clone()));
            (inventory, validity)
        }
    };

    let (inventory, services_validity) = match cx.check_cache.service_scan(reuse) {
        Some(earlier) => earlier,
        None => {
            let timer = CheckTimer::start(cx);
            let services = cx.context.scan_services(&request).await.map_err(search_failed)?;
            let result =
                (Arc::new(full_inventory.updated_by(services)), timer.stop(cx, MAX_CHECK_AGE));
            cx.check_cache.set_service_scan(Some(result.clone()));
            result
        }
    };
    Ok((inventory, services_validity.and(full_validity)))
}

/// Returns what CloudTrail shows about `names`, and perhaps about other secrets too.
pub async fn search_reads(cx: &ReadContext, names: &[SecretName]) -> Result<Inventory, Problem> {
    if cx.rotation.cleanup().read_window.is_zero() || names.is_empty() {
        return Ok(Inventory::default());
    }
    let slot = cx.check_cache.recent_reads();
    let mut slot = slot.lock().await;
    let since = reads_since(cx, names);
    // A deletion in batches asks for a few of the same secrets each time.
    let earlier = slot.as_ref().filter(|earlier| names.iter().all(|it| earlier.names.contains(it)));
    let names = match earlier {
        Some(earlier) if !earlier.expires.has_passed() => return Ok(earlier.found_since(since)),
        Some(earlier) => earlier.names.clone(),
        None => names.to_vec(),
    };
    let expires = cx.context.clock.stopwatch().deadline(MAX_READS_AGE);
    let found = cx.context.scan_reads(&names, reads_since(cx, &names)).await?;
    Ok(slot.insert(RecentReads { names, found, expires }).found_since(since))
}

/// Returns the time of the oldest read of `names` that blocks their deletion. A read of a whole
/// path, or of an earlier secret with the same name, says nothing about one that we created later.
pub fn reads_since(cx: &ReadContext, names: &[SecretName]) -> Timestamp {
    let header = &cx.rotation.header;
    let window_start = cx.now() - cx.rotation.cleanup().read_window;
    let are_ours = !header.plan.in_place
        && !header.plan.use_existing
        && names.iter().all(|name| cx.new_names().any(|new| new == name));
    if are_ours { window_start.max(header.started_at - MAX_CLOCK_SKEW) } else { window_start }
}

/// Turns a failed search into a refusal, unless the failure may pass by itself.
fn search_failed(error: impl Into<Problem>) -> Problem {
    let problem = error.into();
    if matches!(problem.kind, ErrorKind::Unavailable | ErrorKind::Unreachable) {
        return problem;
    }
    GuardError::SearchFailed(problem).into()
}
