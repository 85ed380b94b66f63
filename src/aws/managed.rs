//! Reads ECS managed daemons and Express Mode services, which do not use ordinary task definitions.

use aws_sdk_ecs::Client;
use serde_json::Value;

use super::call::{Caller, Operation, concurrently};
use super::convert::last_segment;
use super::ecs::CLUSTER_NOT_FOUND;
use super::error::none_if_missing;
use super::rate_limit::Quota;
use super::raw::RawReply;
use super::{AwsError, AwsResult};
use crate::domain::TaskDefinition;

const LIST_DAEMONS: Operation = Operation::read("ecs:ListDaemons", Quota::Unpublished);
const DESCRIBE_DAEMON: Operation = Operation::read("ecs:DescribeDaemon", Quota::Unpublished);
const DESCRIBE_REVISIONS: Operation =
    Operation::read("ecs:DescribeDaemonRevisions", Quota::Unpublished);
const DESCRIBE_DEFINITION: Operation =
    Operation::read("ecs:DescribeDaemonTaskDefinition", Quota::Unpublished);
const DESCRIBE_EXPRESS: Operation =
    Operation::read("ecs:DescribeExpressGatewayService", Quota::Unpublished);

const REVISIONS_PER_CALL: usize = 20;

/// An ECS managed daemon.
pub struct Daemon {
    /// The daemon's name within its cluster.
    pub name: String,
    /// The task definitions of its current revisions.
    pub definitions: Vec<TaskDefinition>,
}

/// Reads ECS managed daemons and Express Mode services.
pub struct ManagedWorkloads {
    client: Client,
    caller: Caller,
}

impl ManagedWorkloads {
    /// Creates a client that sends its calls through `caller`.
    pub(super) fn new(client: &Client, caller: &Caller) -> Self {
        Self { client: client.clone(), caller: caller.clone() }
    }

    /// Returns the managed daemons of a cluster. A cluster that does not exist has none.
    pub async fn daemons(&self, cluster_arn: &str) -> AwsResult<Vec<Daemon>> {
        let request = self.client.list_daemons().cluster_arn(cluster_arn);
        let send = |token| request.clone().set_next_token(token).send();
        let listing = self.caller.paginate(LIST_DAEMONS, last_segment(cluster_arn), send, |page| {
            (page.daemon_summaries_list, page.next_token)
        });
        let summaries = none_if_missing(listing.await, CLUSTER_NOT_FOUND)?.unwrap_or_default();
        let arns: Vec<_> = summaries.into_iter().filter_map(|daemon| daemon.daemon_arn).collect();
        concurrently(arns.iter().map(|arn| self.describe_daemon(arn))).await
    }

    /// Returns a task definition that contains the primary container of each active configuration
    /// of an Express Mode service.
    pub async fn express_definition(&self, service_arn: &str) -> AwsResult<TaskDefinition> {
        let raw = RawReply::default();
        let name = last_segment(service_arn);
        let request = self.client.describe_express_gateway_service().service_arn(service_arn);
        let send = || request.clone().customize().interceptor(raw.clone()).send();
        self.caller.call(DESCRIBE_EXPRESS, &name, send).await?;
        let definition = match &raw.take()["service"]["activeConfigurations"] {
            Value::Array(configurations) => {
                let containers =
                    configurations.iter().map(|config| config["primaryContainer"].clone());
                TaskDefinition::from_containers(service_arn, containers.collect())
            }
            _ => None,
        };
        definition.ok_or_else(|| AwsError::incomplete_reply(DESCRIBE_EXPRESS.action, name))
    }

    async fn describe_daemon(&self, arn: &str) -> AwsResult<Daemon> {
        let name = last_segment(arn);
        let send = || self.client.describe_daemon().daemon_arn(arn).send();
        let reply = self.caller.call(DESCRIBE_DAEMON, &name, send).await;
        let Some(reply) = none_if_missing(reply, "DaemonNotFoundException")? else {
            return Ok(Daemon { name, definitions: Vec::new() });
        };
        let Some(daemon) = reply.daemon else {
            return Err(AwsError::incomplete_reply(DESCRIBE_DAEMON.action, name));
        };
        let revisions = daemon.current_revisions.into_iter().flatten();
        let revision_arns: Vec<_> = revisions.filter_map(|revision| revision.arn).collect();

        let mut definitions = Vec::new();
        for batch in revision_arns.chunks(REVISIONS_PER_CALL) {
            let request = self.client.describe_daemon_revisions();
            let request = request.set_daemon_revision_arns(Some(batch.to_vec()));
            let reply =
                self.caller.call(DESCRIBE_REVISIONS, &name, || request.clone().send()).await?;
            let described = reply.daemon_revisions.into_iter().flatten();
            let definition_arns: Vec<_> =
                described.filter_map(|revision| revision.daemon_task_definition_arn).collect();
            if definition_arns.len() < batch.len() {
                return Err(AwsError::incomplete_reply(DESCRIBE_REVISIONS.action, name));
            }
            for definition_arn in definition_arns {
                definitions.push(self.daemon_definition(&definition_arn).await?);
            }
        }
        Ok(Daemon { name, definitions })
    }

    async fn daemon_definition(&self, arn: &str) -> AwsResult<TaskDefinition> {
        let raw = RawReply::default();
        let name = last_segment(arn);
        let request = self.client.describe_daemon_task_definition().daemon_task_definition(arn);
        let send = || request.clone().customize().interceptor(raw.clone()).send();
        self.caller.call(DESCRIBE_DEFINITION, &name, send).await?;
        let definition = match &raw.take()["daemonTaskDefinition"]["containerDefinitions"] {
            Value::Array(containers) => TaskDefinition::from_containers(arn, containers.clone()),
            _ => None,
        };
        definition.ok_or_else(|| AwsError::incomplete_reply(DESCRIBE_DEFINITION.action, name))
    }
}
