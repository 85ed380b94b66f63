//! Reads, registers and deregisters task definition revisions.
//!
//! The SDK signs and sends the requests, but a task definition is passed as raw JSON. The SDK's
//! types would drop every field that is newer than the SDK.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aws_sdk_ecs::Client;
use aws_sdk_ecs::types::{
    SortOrder, TaskDefinitionFamilyStatus, TaskDefinitionField, TaskDefinitionStatus,
};
use serde_json::{Value, json};

use super::call::{Caller, Operation};
use super::convert::ecs_tags;
use super::ecs::PAGE_SIZE;
use super::error::none_if_missing;
use super::rate_limit::Quota;
use super::raw::{RawReply, replace_body};
use super::{AwsError, AwsResult};
use crate::domain::{RevisionArn, TaskDefinition};

const DESCRIBE: Operation = Operation::read("ecs:DescribeTaskDefinition", Quota::RevisionRead);
const LIST: Operation = Operation::read("ecs:ListTaskDefinitions", Quota::RevisionRead);
const LIST_FAMILIES: Operation =
    Operation::read("ecs:ListTaskDefinitionFamilies", Quota::RevisionRead);
const REGISTER: Operation = Operation::write("ecs:RegisterTaskDefinition", Quota::RevisionWrite);
const DEREGISTER: Operation =
    Operation::write("ecs:DeregisterTaskDefinition", Quota::RevisionWrite);

/// The ACTIVE revisions of some or all families.
#[derive(Default)]
pub struct ActiveRevisions {
    by_family: BTreeMap<String, Vec<RevisionArn>>,
    is_complete: bool,
}

impl ActiveRevisions {
    /// Returns the ARN of the listed revision that `revision` stands for, if there is one.
    pub fn find(&self, revision: &RevisionArn) -> Option<&RevisionArn> {
        let listed = self.by_family.get(revision.family())?.iter();
        listed
            .filter(|listed| revision.is_family_only() || listed.number() == revision.number())
            .max_by_key(|listed| listed.number())
    }

    /// Returns the names of all families, or `None` if the listing was cut short.
    pub fn all_families(&self) -> Option<BTreeSet<String>> {
        self.is_complete.then(|| self.by_family.keys().cloned().collect())
    }
}

/// Reads task definition revisions.
pub struct Revisions {
    client: Client,
    caller: Caller,
}

impl Revisions {
    /// Creates a client that sends its calls through `caller`.
    pub(super) fn new(client: &Client, caller: &Caller) -> Self {
        Self { client: client.clone(), caller: caller.clone() }
    }

    /// Returns a revision with its tags, or `None` if ECS cannot describe it.
    pub async fn describe(&self, revision: &RevisionArn) -> AwsResult<Option<TaskDefinition>> {
        let raw = RawReply::default();
        let request = self.client.describe_task_definition().task_definition(&revision.0);
        let request = request.include(TaskDefinitionField::Tags);
        let send = || request.clone().customize().interceptor(raw.clone()).send();
        let reply = self.caller.call(DESCRIBE, revision, send).await;
        let Some(reply) = none_if_missing(reply, "ClientException")? else { return Ok(None) };
        let definition = match raw.take()["taskDefinition"].take() {
            Value::Object(body) => TaskDefinition::from_response(body, ecs_tags(reply.tags())),
            _ => None,
        };
        definition.map(Some).ok_or_else(|| AwsError::incomplete_reply(DESCRIBE.action, revision))
    }

    /// Returns the ACTIVE revisions of the same family that have a higher number, newest first.
    pub async fn newer_than(&self, revision: &RevisionArn) -> AwsResult<Vec<RevisionArn>> {
        let request = self
            .client
            .list_task_definitions()
            .family_prefix(revision.family())
            .status(TaskDefinitionStatus::Active)
            .sort(SortOrder::Desc)
            .max_results(PAGE_SIZE);
        let send = |token| request.clone().set_next_token(token).send();
        let is_newer = |other: &RevisionArn| other.number() > revision.number();
        let listing = self.caller.paginate(LIST, revision.family(), send, |page| {
            let arns = page.task_definition_arns.into_iter().flatten().map(RevisionArn);
            let arns: Vec<_> = arns.filter(|other| other.family() == revision.family()).collect();
            // The listing is sorted newest first, so it can end at the first older revision.
            let next_token = if arns.iter().all(is_newer) { page.next_token } else { None };
            (Some(arns), next_token)
        });
        Ok(listing.await?.into_iter().filter(is_newer).collect())
    }

    /// Lists the ACTIVE revisions of all families, for as long as `is_worthwhile` returns true. It
    /// is given the number of pages and the number of families so far.
    pub async fn active(
        &self,
        is_worthwhile: impl Fn(usize, usize) -> bool,
    ) -> AwsResult<ActiveRevisions> {
        let request = self.client.list_task_definitions().status(TaskDefinitionStatus::Active);
        // In this order, even a listing that is cut short has the latest revision of each family.
        let request = request.sort(SortOrder::Desc).max_results(PAGE_SIZE);
        let mut active = ActiveRevisions::default();
        let mut pages = 0;
        let send = |token| request.clone().set_next_token(token).send();
        let listing = self.caller.paginate(LIST, "", send, |page| {
            for arn in page.task_definition_arns.into_iter().flatten().map(RevisionArn) {
                active.by_family.entry(arn.family().into()).or_default().push(arn);
            }
            pages += 1;
            let next_token = page.next_token.filter(|token| !token.is_empty());
            active.is_complete = next_token.is_none();
            (None::<Vec<()>>, next_token.filter(|_| is_worthwhile(pages, active.by_family.len())))
        });
        listing.await?;
        Ok(active)
    }

    /// Returns the names of the families that have an ACTIVE revision.
    pub async fn families(&self) -> AwsResult<BTreeSet<String>> {
        let request = self.client.list_task_definition_families().max_results(PAGE_SIZE);
        let request = request.status(TaskDefinitionFamilyStatus::Active);
        let send = |token| request.clone().set_next_token(token).send();
        let listing =
            self.caller.paginate(LIST_FAMILIES, "", send, |page| (page.families, page.next_token));
        match listing.await {
            Ok(families) => Ok(families.into_iter().collect()),
            Err(error) if error.is_denied_or_rejected() => self.families_from_revisions().await,
            Err(error) => Err(error),
        }
    }

    /// Finds the families by listing every revision. That is far slower than listing the families,
    /// but more IAM policies allow it.
    async fn families_from_revisions(&self) -> AwsResult<BTreeSet<String>> {
        let request = self.client.list_task_definitions().status(TaskDefinitionStatus::Active);
        let send = |token| request.clone().max_results(PAGE_SIZE).set_next_token(token).send();
        let arns = self
            .caller
            .paginate(LIST, "", send, |page| (page.task_definition_arns, page.next_token))
            .await?;
        Ok(arns.into_iter().map(|arn| RevisionArn(arn).family().to_owned()).collect())
    }
}

/// Registers and deregisters task definition revisions.
#[derive(Clone)]
pub struct RevisionWriter(pub(super) Arc<Revisions>);

impl RevisionWriter {
    /// Registers `definition` as a new revision of its family, and returns the revision's ARN.
    pub async fn register(&self, definition: &TaskDefinition) -> AwsResult<RevisionArn> {
        let Revisions { client, caller } = &*self.0;
        let mut body = definition.expose_body().into_owned();
        // ECS rejects an empty list of tags.
        if !definition.tags.is_empty() {
            let tag = |(key, value)| json!({"key": key, "value": value});
            body["tags"] = definition.tags.iter().map(tag).collect();
        }
        let family = definition.arn.family();
        let request = client.register_task_definition().family(family);
        let send = || request.clone().customize().mutate_request(replace_body(&body)).send();
        let reply = caller.call(REGISTER, family, send).await?;
        let arn = reply.task_definition.and_then(|registered| registered.task_definition_arn);
        arn.map(RevisionArn).ok_or_else(|| AwsError::incomplete_reply(REGISTER.action, family))
    }

    /// Deregisters a revision, which makes it INACTIVE.
    pub async fn deregister(&self, revision: &RevisionArn) -> AwsResult<()> {
        let Revisions { client, caller } = &*self.0;
        let send = || client.deregister_task_definition().task_definition(&revision.0).send();
        caller.call(DEREGISTER, revision, send).await.map(drop)
    }
}
