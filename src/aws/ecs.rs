//! ECS services and their tasks.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_ecs::Client;
use aws_sdk_ecs::types::{DesiredStatus, Failure};

use super::call::{Caller, Operation, concurrently};
use super::convert::{self, last_segment};
use super::error::found;
use super::rate_limit::Quota;
use super::writers::ServiceWriter;
use super::{AwsError, AwsResult, Services};
use crate::domain::{RevisionArn, Service, ServiceRef, Tags, Task};

const LIST_CLUSTERS: Operation = Operation::read("ecs:ListClusters", Quota::ClusterRead);
const LIST_SERVICES: Operation = Operation::read("ecs:ListServices", Quota::ServiceRead);
const DESCRIBE_SERVICES: Operation = Operation::read("ecs:DescribeServices", Quota::ServiceRead);
const LIST_TAGS: Operation = Operation::read("ecs:ListTagsForResource", Quota::Unpublished);
const UPDATE_SERVICE: Operation =
    Operation::write_after_a_look("ecs:UpdateService", Quota::ServiceWrite);
const LIST_TASKS: Operation = Operation::read("ecs:ListTasks", Quota::TaskRead);
const DESCRIBE_TASKS: Operation = Operation::read("ecs:DescribeTasks", Quota::TaskRead);

pub const NO_CLUSTER: &str = "ClusterNotFoundException";
const SERVICE_BATCH: usize = 10;
const TASK_BATCH: usize = 100;
pub const PAGE: i32 = 100;

pub struct Ecs {
    pub client: Client,
    pub caller: Caller,
}

impl Ecs {
    async fn describe_tasks(
        &self,
        cluster: &str,
        ids: &[String],
        subject: &str,
    ) -> AwsResult<Vec<Task>> {
        let batches = ids.chunks(TASK_BATCH).map(|batch| async move {
            let request =
                self.client.describe_tasks().cluster(cluster).set_tasks(Some(batch.to_vec()));
            let reply =
                self.caller.call(DESCRIBE_TASKS, subject, || request.clone().send()).await?;
            let missing = missing(reply.failures());
            let tasks: Vec<_> =
                reply.tasks.into_iter().flatten().filter_map(convert::task).collect();
            match tasks.len() + missing >= batch.len() {
                true => Ok(tasks),
                false => Err(AwsError::malformed(DESCRIBE_TASKS.action, subject)),
            }
        });
        Ok(concurrently(batches).await?.into_iter().flatten().collect())
    }

    async fn describe_batch(
        &self,
        cluster: &str,
        names: &[String],
        subject: &str,
    ) -> AwsResult<Vec<Service>> {
        let request =
            self.client.describe_services().cluster(cluster).set_services(Some(names.to_vec()));
        let reply = self.caller.call(DESCRIBE_SERVICES, subject, || request.clone().send()).await?;
        let missing = missing(reply.failures());
        let services = reply.services.into_iter().flatten();
        let services: Vec<_> = services.filter_map(|it| convert::service(cluster, it)).collect();
        // A service that a reply omits without a word might be the one that reads a parameter.
        match services.len() + missing >= names.len() {
            true => Ok(services),
            false => Err(AwsError::malformed(DESCRIBE_SERVICES.action, subject)),
        }
    }
}

fn missing(failures: &[Failure]) -> usize {
    failures.iter().filter(|failure| failure.reason() == Some("MISSING")).count()
}

#[async_trait]
impl Services for Ecs {
    async fn clusters(&self) -> AwsResult<Vec<String>> {
        let send =
            |token| self.client.list_clusters().max_results(PAGE).set_next_token(token).send();
        let arns = self
            .caller
            .pages(LIST_CLUSTERS, "", send, |it| (it.cluster_arns, it.next_token))
            .await?;
        let mut names: Vec<_> = arns.iter().map(|arn| last_segment(arn)).collect();
        names.sort();
        Ok(names)
    }

    async fn in_cluster(&self, cluster: &str) -> AwsResult<Option<Vec<Service>>> {
        let request = self.client.list_services().cluster(cluster).max_results(PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let arns =
            self.caller.pages(LIST_SERVICES, cluster, send, |it| (it.service_arns, it.next_token));
        let Some(mut arns) = found(arns.await, NO_CLUSTER)? else { return Ok(None) };
        arns.sort();
        arns.dedup();
        let batches =
            arns.chunks(SERVICE_BATCH).map(|batch| self.describe_batch(cluster, batch, cluster));
        let mut services = concurrently(batches).await?.concat();
        services.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(Some(services))
    }

    async fn describe(&self, service: &ServiceRef) -> AwsResult<Option<Service>> {
        let names = std::slice::from_ref(&service.name);
        let reply = self.describe_batch(&service.cluster, names, &service.to_string()).await;
        Ok(found(reply, NO_CLUSTER)?.into_iter().flatten().find(|service| service.active))
    }

    async fn tags(&self, service_arn: &str) -> AwsResult<Tags> {
        let send = || self.client.list_tags_for_resource().resource_arn(service_arn).send();
        Ok(convert::ecs_tags(
            self.caller.call(LIST_TAGS, last_segment(service_arn), send).await?.tags(),
        ))
    }

    async fn task_ids(&self, service: &ServiceRef, wanted: bool) -> AwsResult<Vec<String>> {
        let status = if wanted { DesiredStatus::Running } else { DesiredStatus::Stopped };
        let request =
            self.client.list_tasks().cluster(&service.cluster).service_name(&service.name);
        let request = request.desired_status(status).max_results(PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let arns = self
            .caller
            .pages(LIST_TASKS, service, send, |it| (it.task_arns, it.next_token))
            .await?;
        Ok(arns.iter().map(|arn| last_segment(arn)).collect())
    }

    async fn tasks(&self, service: &ServiceRef, ids: &[String]) -> AwsResult<Vec<Task>> {
        self.describe_tasks(&service.cluster, ids, &service.to_string()).await
    }

    async fn tasks_in(&self, cluster: &str) -> AwsResult<Vec<Task>> {
        let request = self.client.list_tasks().cluster(cluster).max_results(PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let arns = self.caller.pages(LIST_TASKS, cluster, send, |it| (it.task_arns, it.next_token));
        let arns = found(arns.await, NO_CLUSTER)?.unwrap_or_default();
        self.describe_tasks(cluster, &Vec::from_iter(BTreeSet::from_iter(arns)), cluster).await
    }
}

#[async_trait]
impl ServiceWriter for Ecs {
    async fn deploy(
        &self,
        service: &ServiceRef,
        to: &RevisionArn,
        again: bool,
    ) -> AwsResult<Service> {
        let request = self.client.update_service().cluster(&service.cluster).service(&service.name);
        let request =
            request.task_definition(&to.0).set_force_new_deployment(again.then_some(true));
        let reply = self.caller.call(UPDATE_SERVICE, service, || request.clone().send()).await?;
        (reply.service.and_then(|updated| convert::service(&service.cluster, updated)))
            .ok_or_else(|| AwsError::malformed(UPDATE_SERVICE.action, service))
    }
}
