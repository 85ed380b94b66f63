//! What ECS runs from definitions of another kind: managed daemons and Express services.

use async_trait::async_trait;
use serde_json::Value;

use super::call::{Operation, concurrently};
use super::convert::last_segment;
use super::ecs::{Ecs, NO_CLUSTER};
use super::error::found;
use super::rate_limit::Quota;
use super::raw::RawReply;
use super::{AwsError, AwsResult, Managed};
use crate::domain::TaskDefinition;

const LIST: Operation = Operation::read("ecs:ListDaemons", Quota::Unpublished);
const DESCRIBE: Operation = Operation::read("ecs:DescribeDaemon", Quota::Unpublished);
const REVISIONS: Operation = Operation::read("ecs:DescribeDaemonRevisions", Quota::Unpublished);
const DEFINITION: Operation =
    Operation::read("ecs:DescribeDaemonTaskDefinition", Quota::Unpublished);
const EXPRESS: Operation = Operation::read("ecs:DescribeExpressGatewayService", Quota::Unpublished);

const REVISION_BATCH: usize = 20;

impl Ecs {
    async fn daemon(&self, arn: &str) -> AwsResult<(String, Vec<TaskDefinition>)> {
        let name = last_segment(arn);
        let send = || self.client.describe_daemon().daemon_arn(arn).send();
        let Some(reply) =
            found(self.caller.call(DESCRIBE, &name, send).await, "DaemonNotFoundException")?
        else {
            return Ok((name, Vec::new()));
        };
        let daemon = reply.daemon.ok_or_else(|| AwsError::malformed(DESCRIBE.action, &name))?;
        let revisions = daemon.current_revisions.into_iter().flatten();
        let revisions: Vec<_> = revisions.filter_map(|revision| revision.arn).collect();

        let mut definitions = Vec::new();
        for batch in revisions.chunks(REVISION_BATCH) {
            let request = self.client.describe_daemon_revisions();
            let request = request.set_daemon_revision_arns(Some(batch.to_vec()));
            let reply = self.caller.call(REVISIONS, &name, || request.clone().send()).await?;
            let described = reply.daemon_revisions.into_iter().flatten();
            let arns: Vec<_> = described.filter_map(|it| it.daemon_task_definition_arn).collect();
            if arns.len() < batch.len() {
                return Err(AwsError::malformed(REVISIONS.action, name));
            }
            for arn in arns {
                definitions.push(self.daemon_definition(&arn).await?);
            }
        }
        Ok((name, definitions))
    }

    async fn daemon_definition(&self, arn: &str) -> AwsResult<TaskDefinition> {
        let raw = RawReply::default();
        let request = self.client.describe_daemon_task_definition().daemon_task_definition(arn);
        let send = || request.clone().customize().interceptor(raw.clone()).send();
        self.caller.call(DEFINITION, last_segment(arn), send).await?;
        match &raw.take()["daemonTaskDefinition"]["containerDefinitions"] {
            Value::Array(containers) => TaskDefinition::of_containers(arn, containers.clone()),
            _ => None,
        }
        .ok_or_else(|| AwsError::malformed(DEFINITION.action, last_segment(arn)))
    }
}

#[async_trait]
impl Managed for Ecs {
    async fn daemons(&self, cluster_arn: &str) -> AwsResult<Vec<(String, Vec<TaskDefinition>)>> {
        let request = self.client.list_daemons().cluster_arn(cluster_arn);
        let send = |token| request.clone().set_next_token(token).send();
        let listed = self.caller.pages(LIST, last_segment(cluster_arn), send, |page| {
            (page.daemon_summaries_list, page.next_token)
        });
        let listed = found(listed.await, NO_CLUSTER)?.into_iter().flatten();
        let arns: Vec<_> = listed.filter_map(|daemon| daemon.daemon_arn).collect();
        concurrently(arns.iter().map(|arn| self.daemon(arn))).await
    }

    async fn express(&self, service_arn: &str) -> AwsResult<TaskDefinition> {
        let (raw, name) = (RawReply::default(), last_segment(service_arn));
        let request = self.client.describe_express_gateway_service().service_arn(service_arn);
        let send = || request.clone().customize().interceptor(raw.clone()).send();
        self.caller.call(EXPRESS, &name, send).await?;
        match &raw.take()["service"]["activeConfigurations"] {
            Value::Array(all) => {
                let containers = all.iter().map(|it| it["primaryContainer"].clone());
                TaskDefinition::of_containers(service_arn, containers.collect())
            }
            _ => None,
        }
        .ok_or_else(|| AwsError::malformed(EXPRESS.action, name))
    }
}
