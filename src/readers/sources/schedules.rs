//! Finds the EventBridge Scheduler schedules that run ECS tasks.

use async_trait::async_trait;

use crate::aws::{AwsError, ListedSchedule, PartialResult, Trigger};
use crate::context::READ_LAG;
use crate::domain::text::duration_between;
use crate::domain::{ReaderKind, SearchArea};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

/// The schedules of every group. Only those that have changed since they were cached are read.
pub struct Schedules;

#[async_trait]
impl ReaderSource for Schedules {
    fn area(&self) -> SearchArea {
        SearchArea::Schedules
    }

    fn actions(&self) -> &'static [&'static str] {
        &["scheduler:ListSchedules", "scheduler:GetSchedule"]
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let listed = scan.aws.triggers.list_schedules().await?;
        let reads = listed.iter().map(|listed| scan.context.progress.track(read(scan, listed)));
        Ok(Findings::of(PartialResult::gather(reads.collect()).await, |findings, schedule| {
            let Trigger { id, cluster, task_definition, .. } = schedule;
            findings.add_launcher(scan, ReaderKind::Trigger { id, cluster }, &task_definition.0);
        }))
    }
}

/// Returns the schedule, or nothing if it no longer exists or runs no ECS task.
async fn read(scan: &Scan<'_>, listed: &ListedSchedule) -> Result<Vec<Trigger>, AwsError> {
    let cache = &scan.context.reader_cache;
    let arn = listed.id().arn(scan.account());
    let now = scan.context.clock.now();
    if let Some(cached) = listed.modified_at.and_then(|time| cache.schedule(&arn, time, now)) {
        return Ok(vec![cached]);
    }
    let Some(schedule) = scan.aws.triggers.read_schedule(listed).await? else {
        return Ok(Vec::new());
    };
    // A schedule that has just changed could change again and still have the same date.
    if schedule.modified_at.is_some_and(|time| duration_between(time, now) > READ_LAG) {
        cache.add_schedule(arn, schedule.clone(), now);
    }
    Ok(vec![schedule])
}
