//! Reads ECS clusters, services and tasks, and deploys services.

use std::sync::Arc;

use aws_sdk_ecs::Client;
use aws_sdk_ecs::types::{DesiredStatus, Failure};

use super::call::{Caller, Operation, concurrently};
use super::convert::{self, last_segment};
use super::error::none_if_missing;
use super::rate_limit::Quota;
use super::{AwsError, AwsResult};
use crate::domain::text::list;
use crate::domain::{RevisionArn, Service, ServiceRef, Tags, Task};

const LIST_CLUSTERS: Operation = Operation::read("ecs:ListClusters", Quota::ClusterRead);
const LIST_SERVICES: Operation = Operation::read("ecs:ListServices", Quota::ServiceRead);
const DESCRIBE_SERVICES: Operation = Operation::read("ecs:DescribeServices", Quota::ServiceRead);
const LIST_TAGS: Operation = Operation::read("ecs:ListTagsForResource", Quota::Unpublished);
const UPDATE_SERVICE: Operation =
    Operation::write_without_retry("ecs:UpdateService", Quota::ServiceWrite);
const LIST_TASKS: Operation = Operation::read("ecs:ListTasks", Quota::TaskRead);
const DESCRIBE_TASKS: Operation = Operation::read("ecs:DescribeTasks", Quota::TaskRead);

/// The error code for a cluster that does not exist.
pub const CLUSTER_NOT_FOUND: &str = "ClusterNotFoundException";
/// The largest page that ECS listings allow.
pub const PAGE_SIZE: i32 = 100;
const SERVICES_PER_CALL: usize = 10;
const TASKS_PER_CALL: usize = 100;

/// Reads ECS clusters, services and tasks.
pub struct Services {
    client: Client,
    caller: Caller,
}

impl Services {
    /// Creates a client that sends its calls through `caller`.
    pub(super) fn new(client: &Client, caller: &Caller) -> Self {
        Self { client: client.clone(), caller: caller.clone() }
    }

    /// Returns the names of all clusters, sorted.
    pub async fn clusters(&self) -> AwsResult<Vec<String>> {
        let send =
            |token| self.client.list_clusters().max_results(PAGE_SIZE).set_next_token(token).send();
        let arns = self
            .caller
            .paginate(LIST_CLUSTERS, "", send, |page| (page.cluster_arns, page.next_token))
            .await?;
        let mut names: Vec<_> = arns.iter().map(|arn| last_segment(arn)).collect();
        names.sort();
        Ok(names)
    }

    /// Returns the services of a cluster sorted by name, or `None` if the cluster does not exist.
    pub async fn in_cluster(&self, cluster: &str) -> AwsResult<Option<Vec<Service>>> {
        let request = self.client.list_services().cluster(cluster).max_results(PAGE_SIZE);
        let send = |token| request.clone().set_next_token(token).send();
        let listing = self
            .caller
            .paginate(LIST_SERVICES, cluster, send, |page| (page.service_arns, page.next_token))
            .await;
        let Some(mut arns) = none_if_missing(listing, CLUSTER_NOT_FOUND)? else { return Ok(None) };
        arns.sort();
        arns.dedup();
        let batches = arns
            .chunks(SERVICES_PER_CALL)
            .map(|batch| self.describe_services(cluster, batch, cluster));
        let mut services = concurrently(batches).await?.concat();
        services.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(Some(services))
    }

    /// Returns a service, or `None` if it does not exist or is not ACTIVE.
    pub async fn describe(&self, service: &ServiceRef) -> AwsResult<Option<Service>> {
        Ok(self.describe_all(std::slice::from_ref(service)).await?.pop())
    }

    /// Returns those of `services` that are ACTIVE, in as few calls as ECS allows.
    pub async fn describe_all(&self, services: &[ServiceRef]) -> AwsResult<Vec<Service>> {
        let by_cluster = services.chunk_by(|a, b| a.cluster == b.cluster);
        let batches = by_cluster.flat_map(|services| services.chunks(SERVICES_PER_CALL));
        let calls = batches.map(|batch| async move {
            let names: Vec<_> = batch.iter().map(|service| service.name.clone()).collect();
            let reply = self.describe_services(&batch[0].cluster, &names, &list(batch)).await;
            Ok(none_if_missing(reply, CLUSTER_NOT_FOUND)?.unwrap_or_default())
        });
        let described = concurrently(calls).await?.into_iter().flatten();
        Ok(described.filter(|service| service.active).collect())
    }

    /// Returns the tags of a service.
    pub async fn tags(&self, service_arn: &str) -> AwsResult<Tags> {
        let send = || self.client.list_tags_for_resource().resource_arn(service_arn).send();
        let reply = self.caller.call(LIST_TAGS, last_segment(service_arn), send).await?;
        Ok(convert::ecs_tags(reply.tags()))
    }

    /// Returns the IDs of the service's tasks whose desired status is RUNNING.
    pub async fn running_task_ids(&self, service: &ServiceRef) -> AwsResult<Vec<String>> {
        self.task_ids(service, DesiredStatus::Running).await
    }

    /// Returns the IDs of the service's tasks whose desired status is STOPPED.
    pub async fn stopped_task_ids(&self, service: &ServiceRef) -> AwsResult<Vec<String>> {
        self.task_ids(service, DesiredStatus::Stopped).await
    }

    /// Returns the service's tasks with these IDs, leaving out any that ECS no longer knows.
    pub async fn tasks(&self, service: &ServiceRef, ids: &[String]) -> AwsResult<Vec<Task>> {
        self.describe_tasks(&service.cluster, ids, &service.to_string()).await
    }

    /// Returns the service's running tasks, and the stopped ones that ECS still remembers.
    pub async fn recent_tasks(&self, service: &ServiceRef) -> AwsResult<Vec<Task>> {
        let mut ids = self.running_task_ids(service).await?;
        ids.extend(self.stopped_task_ids(service).await?);
        ids.sort();
        ids.dedup();
        self.tasks(service, &ids).await
    }

    /// Returns every task in the cluster whose desired status is RUNNING, whatever started it.
    pub async fn tasks_in_cluster(&self, cluster: &str) -> AwsResult<Vec<Task>> {
        let request = self.client.list_tasks().cluster(cluster).max_results(PAGE_SIZE);
        let send = |token| request.clone().set_next_token(token).send();
        let listing = self
            .caller
            .paginate(LIST_TASKS, cluster, send, |page| (page.task_arns, page.next_token))
            .await;
        let mut arns = none_if_missing(listing, CLUSTER_NOT_FOUND)?.unwrap_or_default();
        arns.sort();
        arns.dedup();
        self.describe_tasks(cluster, &arns, cluster).await
    }

    async fn task_ids(
        &self,
        service: &ServiceRef,
        status: DesiredStatus,
    ) -> AwsResult<Vec<String>> {
        let request = self
            .client
            .list_tasks()
            .cluster(&service.cluster)
            .service_name(&service.name)
            .desired_status(status)
            .max_results(PAGE_SIZE);
        let send = |token| request.clone().set_next_token(token).send();
        let arns = self
            .caller
            .paginate(LIST_TASKS, service, send, |page| (page.task_arns, page.next_token))
            .await?;
        Ok(arns.iter().map(|arn| last_segment(arn)).collect())
    }

    /// Describes any number of tasks. `resource` identifies the calls in logs and errors.
    async fn describe_tasks(
        &self,
        cluster: &str,
        ids: &[String],
        resource: &str,
    ) -> AwsResult<Vec<Task>> {
        let batches = ids.chunks(TASKS_PER_CALL).map(|batch| async move {
            let request =
                self.client.describe_tasks().cluster(cluster).set_tasks(Some(batch.to_vec()));
            let reply =
                self.caller.call(DESCRIBE_TASKS, resource, || request.clone().send()).await?;
            let missing = count_missing(reply.failures());
            let tasks: Vec<_> =
                reply.tasks.into_iter().flatten().filter_map(convert::task).collect();
            if tasks.len() + missing < batch.len() {
                return Err(AwsError::incomplete_reply(DESCRIBE_TASKS.action, resource));
            }
            Ok(tasks)
        });
        Ok(concurrently(batches).await?.into_iter().flatten().collect())
    }

    /// Describes one batch of services. `resource` identifies the call in logs and errors.
    async fn describe_services(
        &self,
        cluster: &str,
        names: &[String],
        resource: &str,
    ) -> AwsResult<Vec<Service>> {
        let request =
            self.client.describe_services().cluster(cluster).set_services(Some(names.to_vec()));
        let reply =
            self.caller.call(DESCRIBE_SERVICES, resource, || request.clone().send()).await?;
        let missing = count_missing(reply.failures());
        let described = reply.services.into_iter().flatten();
        let services: Vec<_> =
            described.filter_map(|service| convert::service(cluster, service)).collect();
        // A service that the reply silently omits might be the one that uses a secret.
        if services.len() + missing < names.len() {
            return Err(AwsError::incomplete_reply(DESCRIBE_SERVICES.action, resource));
        }
        Ok(services)
    }
}

/// Counts the resources that ECS reports as not existing.
fn count_missing(failures: &[Failure]) -> usize {
    failures.iter().filter(|failure| failure.reason() == Some("MISSING")).count()
}

/// Deploys services that use the ECS deployment controller.
#[derive(Clone)]
pub struct ServiceWriter(pub(super) Arc<Services>);

impl ServiceWriter {
    /// Updates a service to `revision`, and returns the updated service.
    ///
    /// `force_new_deployment` starts a deployment even if the service already runs that revision.
    pub async fn deploy(
        &self,
        service: &ServiceRef,
        revision: &RevisionArn,
        force_new_deployment: bool,
    ) -> AwsResult<Service> {
        let Services { client, caller } = &*self.0;
        let mut request = client
            .update_service()
            .cluster(&service.cluster)
            .service(&service.name)
            .task_definition(&revision.0);
        if force_new_deployment {
            request = request.force_new_deployment(true);
        }
        let reply = caller.call(UPDATE_SERVICE, service, || request.clone().send()).await?;
        let updated = reply.service.and_then(|updated| convert::service(&service.cluster, updated));
        updated.ok_or_else(|| AwsError::incomplete_reply(UPDATE_SERVICE.action, service))
    }
}
