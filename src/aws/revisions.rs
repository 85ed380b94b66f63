//! Task definitions. The SDK signs and sends, but the bodies bypass its types, which would drop
//! every field that is newer than the SDK.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_ecs::types::{
    SortOrder, TaskDefinitionFamilyStatus, TaskDefinitionField, TaskDefinitionStatus,
};
use serde_json::{Value, json};

use super::call::Operation;
use super::convert::ecs_tags;
use super::ecs::{Ecs, PAGE};
use super::error::found;
use super::rate_limit::Quota;
use super::raw::{RawReply, send_instead};
use super::writers::RevisionWriter;
use super::{AwsError, AwsErrorKind, AwsResult, Revisions};
use crate::domain::{RevisionArn, TaskDefinition};

const DESCRIBE: Operation = Operation::read("ecs:DescribeTaskDefinition", Quota::RevisionRead);
const LIST: Operation = Operation::read("ecs:ListTaskDefinitions", Quota::RevisionRead);
const FAMILIES: Operation = Operation::read("ecs:ListTaskDefinitionFamilies", Quota::RevisionRead);
const REGISTER: Operation = Operation::write("ecs:RegisterTaskDefinition", Quota::RevisionWrite);
const DEREGISTER: Operation =
    Operation::write("ecs:DeregisterTaskDefinition", Quota::RevisionWrite);

#[async_trait]
impl Revisions for Ecs {
    async fn describe(&self, revision: &RevisionArn) -> AwsResult<Option<TaskDefinition>> {
        let raw = RawReply::default();
        let request = self.client.describe_task_definition().task_definition(&revision.0);
        let request = request.include(TaskDefinitionField::Tags);
        let send = || request.clone().customize().interceptor(raw.clone()).send();
        let Some(reply) =
            found(self.caller.call(DESCRIBE, revision, send).await, "ClientException")?
        else {
            return Ok(None);
        };
        match raw.take()["taskDefinition"].take() {
            Value::Object(body) => TaskDefinition::described(body, ecs_tags(reply.tags())),
            _ => None,
        }
        .map(Some)
        .ok_or_else(|| AwsError::malformed(DESCRIBE.action, revision))
    }

    async fn newer_than(&self, revision: &RevisionArn) -> AwsResult<Vec<RevisionArn>> {
        let request = self.client.list_task_definitions().family_prefix(revision.family());
        let request =
            request.status(TaskDefinitionStatus::Active).sort(SortOrder::Desc).max_results(PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let newer = |other: &RevisionArn| other.number() > revision.number();
        let pages = self.caller.pages(LIST, revision.family(), send, |page| {
            let arns = page.task_definition_arns.into_iter().flatten().map(RevisionArn);
            let arns: Vec<_> = arns.filter(|other| other.family() == revision.family()).collect();
            let token = page.next_token.filter(|_| arns.iter().all(newer));
            (Some(arns), token)
        });
        Ok(pages.await?.into_iter().filter(newer).collect())
    }

    async fn families(&self) -> AwsResult<BTreeSet<String>> {
        let request = self.client.list_task_definition_families().max_results(PAGE);
        let request = request.status(TaskDefinitionFamilyStatus::Active);
        let send = |token| request.clone().set_next_token(token).send();
        match self.caller.pages(FAMILIES, "", send, |it| (it.families, it.next_token)).await {
            Err(error) if matches!(error.fault, AwsErrorKind::Denied | AwsErrorKind::Rejected) => {}
            families => return Ok(families?.into_iter().collect()),
        }
        // Every revision is listed here, so it is far slower, but more policies allow it.
        let request = self.client.list_task_definitions().status(TaskDefinitionStatus::Active);
        let send = |token| request.clone().max_results(PAGE).set_next_token(token).send();
        let arns = self.caller.pages(LIST, "", send, |it| (it.task_definition_arns, it.next_token));
        Ok(arns.await?.into_iter().map(|arn| RevisionArn(arn).family().to_owned()).collect())
    }
}

#[async_trait]
impl RevisionWriter for Ecs {
    async fn register(&self, definition: &TaskDefinition) -> AwsResult<RevisionArn> {
        let mut body = definition.expose_body().clone();
        // ECS refuses an empty list of tags.
        if !definition.tags.is_empty() {
            let tag = |(key, value)| json!({"key": key, "value": value});
            body["tags"] = definition.tags.iter().map(tag).collect();
        }
        let family = definition.arn.family();
        let request = self.client.register_task_definition().family(family);
        let send = || request.clone().customize().mutate_request(send_instead(&body)).send();
        let reply = self.caller.call(REGISTER, family, send).await?;
        (reply
            .task_definition
            .and_then(|registered| registered.task_definition_arn)
            .map(RevisionArn))
        .ok_or_else(|| AwsError::malformed(REGISTER.action, family))
    }

    async fn deregister(&self, revision: &RevisionArn) -> AwsResult<()> {
        let send = || self.client.deregister_task_definition().task_definition(&revision.0).send();
        self.caller.call(DEREGISTER, revision, send).await.map(drop)
    }
}
