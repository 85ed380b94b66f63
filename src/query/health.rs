//! Polls whether a rotation's services are up, in any state of the rotation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::{self, BoxStream};
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use crate::aws::{AwsError, concurrently};
use crate::context::Context;
use crate::domain::verdict::{ContainerRoles, OptionalSignal, TargetHealth};
use crate::domain::{Impact, Problem, RevisionArn, Service, ServiceHealth, ServiceRef, Task};
use crate::machine::Rotation;

const MIN_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The time budgeted for each call to ListTasks or DescribeTasks. That is a third of their quota,
/// which leaves enough for the watch and for the guards.
const PER_TASK_CALL: Duration = Duration::from_millis(150);
const TASKS_PER_CALL: usize = 100;

/// Whether a rotation's services are up.
#[derive(Clone, Debug)]
pub struct LiveHealth {
    /// Each service that still exists.
    pub services: Vec<ServiceHealth>,
    /// The services that have been deleted.
    pub deleted: Vec<ServiceRef>,
    /// When the current impact began, if there is one and its start is known.
    pub impact_since: Option<Timestamp>,
    pub checked_at: Timestamp,
}

impl LiveHealth {
    /// Returns the impact on the service that is affected most.
    pub fn impact(&self) -> Impact {
        self.services.iter().map(ServiceHealth::impact).max().unwrap_or(Impact::None)
    }

    /// Returns the services that are affected most, or all of them if none is affected.
    pub fn most_affected(&self) -> Vec<&ServiceHealth> {
        let impact = self.impact();
        self.services.iter().filter(|health| health.impact() == impact).collect()
    }

    /// Returns the health of one service.
    pub fn of(&self, service: &ServiceRef) -> Option<&ServiceHealth> {
        self.services.iter().find(|health| health.service.id == *service)
    }
}

/// Reads the health of a rotation's services, once or repeatedly.
pub struct HealthMonitor {
    context: Context,
    services: Vec<MonitoredService>,
    /// The impact at the last poll, and when it began.
    last: Option<(Impact, Option<Timestamp>)>,
}

/// What is remembered about one service between polls.
struct MonitoredService {
    id: ServiceRef,
    /// Tasks that have stopped do not change, so they are described only once.
    stopped: BTreeMap<String, Arc<Task>>,
    roles: BTreeMap<RevisionArn, ContainerRoles>,
    /// The number of ListTasks and DescribeTasks calls that the last poll made.
    task_calls: usize,
}

impl HealthMonitor {
    /// Creates the monitor of `rotation`. Returns `None` if the rotation has no service, or belongs
    /// to another account or region.
    pub fn new(context: &Context, rotation: &Rotation) -> Option<Self> {
        if rotation.targets().is_empty() || rotation.header.account != *context.account() {
            return None;
        }
        let services = rotation.targets().iter().map(|target| MonitoredService {
            id: target.service.clone(),
            stopped: BTreeMap::new(),
            roles: BTreeMap::new(),
            task_calls: 0,
        });
        Some(Self { context: context.clone(), services: services.collect(), last: None })
    }

    /// Reads the health of every service.
    pub async fn poll(&mut self) -> Result<LiveHealth, Problem> {
        let checked_at = self.context.clock.now();
        let reads: Vec<_> =
            self.services.iter_mut().map(|service| service.read(&self.context)).collect();
        let results = concurrently(reads).await?;
        let mut health = LiveHealth {
            services: Vec::new(),
            deleted: Vec::new(),
            impact_since: None,
            checked_at,
        };
        for (monitored, result) in self.services.iter().zip(results) {
            match result {
                Some(service) => health.services.push(service),
                None => health.deleted.push(monitored.id.clone()),
            }
        }

        let impact = health.impact();
        health.impact_since = match self.last {
            _ if impact == Impact::None => None,
            Some((previous, since)) if previous == impact => since,
            Some(_) => Some(checked_at),
            None => {
                let affected = health.most_affected().into_iter();
                affected.filter_map(ServiceHealth::estimated_start_of_impact).min()
            }
        };
        self.last = Some((impact, health.impact_since.or(Some(checked_at))));
        Ok(health)
    }

    /// Returns an endless stream of polls, each second or as often as the quotas allow. The stream
    /// keeps an unfinished poll, so waiting for its next item is safe to cancel.
    pub fn into_stream(self) -> BoxStream<'static, Result<LiveHealth, Problem>> {
        let polls = stream::unfold((self, Instant::now()), async |(mut monitor, due)| {
            sleep_until(due).await;
            let started = Instant::now();
            let health = monitor.poll().await;
            let calls: usize = monitor.services.iter().map(|service| service.task_calls).sum();
            let interval = (PER_TASK_CALL * calls as u32).max(MIN_POLL_INTERVAL);
            Some((health, (monitor, started + interval)))
        });
        polls.boxed()
    }
}

impl MonitoredService {
    /// Returns the service's health, or `None` if the service no longer exists.
    async fn read(&mut self, context: &Context) -> Result<Option<ServiceHealth>, Problem> {
        let checked_at = context.clock.now();
        let Some(service) = context.aws.services.describe(&self.id).await? else { return Ok(None) };
        let tasks = self.read_tasks(context).await?;
        let targets = read_targets(context, &service, &tasks).await;
        Ok(Some(ServiceHealth { service, tasks, targets, checked_at }))
    }

    async fn read_tasks(&mut self, context: &Context) -> Result<Vec<Arc<Task>>, Problem> {
        let ecs = &context.aws.services;
        let running = ecs.running_task_ids(&self.id).await?;
        let stopping = ecs.stopped_task_ids(&self.id).await?;
        let listed: BTreeSet<_> = running.iter().chain(&stopping).collect();
        self.stopped.retain(|id, _| listed.contains(id));
        let changing = listed.into_iter().filter(|id| !self.stopped.contains_key(*id));
        let changing: Vec<_> = changing.cloned().collect();
        let calls = |ids: &Vec<String>| ids.len().div_ceil(TASKS_PER_CALL).max(1);
        self.task_calls = [&running, &stopping, &changing].into_iter().map(calls).sum();

        let mut tasks: Vec<_> = self.stopped.values().cloned().collect();
        for mut task in ecs.tasks(&self.id, &changing).await? {
            if !self.roles.contains_key(&task.revision)
                && let Some(definition) = context.aws.revisions.describe(&task.revision).await?
            {
                self.roles.insert(task.revision.clone(), ContainerRoles::of(&definition));
            }
            if let Some(roles) = self.roles.get(&task.revision) {
                roles.apply_to(&mut task);
            }
            let task = Arc::new(task);
            if task.is_stopped() {
                self.stopped.insert(task.id.clone(), task.clone());
            }
            tasks.push(task);
        }
        Ok(tasks)
    }
}

/// Returns the load balancer health of each of `tasks`, or why it cannot be read.
async fn read_targets(
    context: &Context,
    service: &Service,
    tasks: &[Arc<Task>],
) -> OptionalSignal<BTreeMap<String, TargetHealth>> {
    if service.uses_classic_load_balancer() {
        return Err("behind a Classic Load Balancer".into());
    }
    let mut reads = Vec::new();
    for arn in service.load_balancers.iter().flat_map(|balancer| &balancer.target_groups) {
        reads.push(async move {
            Ok::<_, AwsError>((arn.clone(), context.aws.monitoring.target_health(arn).await?))
        });
    }
    let groups = try_join_all(reads).await.map_err(|error| error.short_reason())?;
    Ok(TargetHealth::by_task(tasks, &service.load_balancers, &groups.into_iter().collect()))
}
