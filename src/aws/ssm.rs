//! Parameter Store.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_ssm::Client;
use aws_sdk_ssm::operation::put_parameter::builders::PutParameterFluentBuilder;
use aws_sdk_ssm::types::{
    Parameter, ParameterMetadata, ParameterStringFilter, ParameterTier, ResourceTypeForTagging, Tag,
};

use super::call::{Caller, Operation, concurrently};
use super::convert::timestamp;
use super::error::found;
use super::rate_limit::Quota;
use super::sharing::outsiders;
use super::writers::SecretWriter;
use super::{AwsError, AwsResult, DeletionMode, SecretFilter, Secrets};
use crate::domain::text::list;
use crate::domain::{
    Account, Metadata, SecretListing, SecretName, SecretValue, SecretVersion, StoredValue, Tags,
    Tier, VersionId, VersionSelector,
};

const GET: Operation = Operation::read("ssm:GetParameters", Quota::ParameterRead);
const DESCRIBE: Operation = Operation::read("ssm:DescribeParameters", Quota::ParameterWrite);
const HISTORY: Operation = Operation::read("ssm:GetParameterHistory", Quota::ParameterWrite);
const LIST_TAGS: Operation = Operation::read("ssm:ListTagsForResource", Quota::ParameterTags);
const POLICIES: Operation = Operation::read("ssm:GetResourcePolicies", Quota::Unpublished);
const ADD_TAGS: Operation = Operation::write("ssm:AddTagsToResource", Quota::ParameterTags);
const REMOVE_TAGS: Operation = Operation::write("ssm:RemoveTagsFromResource", Quota::ParameterTags);
const PUT: Operation = Operation::write("ssm:PutParameter", Quota::ParameterWrite);
const LABEL: Operation = Operation::write("ssm:LabelParameterVersion", Quota::ParameterWrite);
const DELETE: Operation =
    Operation::write_after_a_look("ssm:DeleteParameters", Quota::ParameterDelete);

const GET_BATCH: usize = 10;
pub const DELETE_BATCH: usize = 10;
const FILTER_VALUES: usize = 50;
const PAGE: i32 = 50;

pub struct Ssm {
    pub client: Client,
    pub caller: Caller,
}

impl Ssm {
    /// The key is always named: left out, SSM would silently take its default one.
    async fn put(
        &self,
        request: PutParameterFluentBuilder,
        name: &SecretName,
        value: &SecretValue,
        like: &Metadata,
    ) -> AwsResult<()> {
        self.caller.mask.learn(value.expose());
        let request = request
            .name(name.as_str())
            .value(value.expose())
            .r#type(like.kind.as_str().into())
            .tier(like.tier.to_string().as_str().into())
            .set_key_id(like.key.clone().filter(|_| like.is_secure()))
            .set_description(like.description.clone())
            .set_allowed_pattern(like.pattern.clone())
            .set_data_type(like.data_type.clone());
        let reply = self.caller.call(PUT, name, || request.clone().send()).await;
        reply.map(drop).map_err(AwsError::without_quotation)
    }

    /// Every name must be accounted for: a reply that merely omits one does not prove it absent.
    async fn get(&self, names: Vec<String>) -> AwsResult<Vec<(SecretName, StoredValue)>> {
        let subject = list(&names);
        let request =
            self.client.get_parameters().set_names(Some(names.clone())).with_decryption(true);
        let reply = self.caller.call(GET, &subject, || request.clone().send()).await?;
        let absent = reply.invalid_parameters().len();
        let stored = |parameter: Parameter| {
            let value = SecretValue::new(parameter.value?);
            let edition = SecretVersion {
                version: VersionId::Number(parameter.version),
                suffix: None,
                written_at: timestamp(parameter.last_modified_date),
            };
            self.caller.mask.learn(value.expose());
            Some((SecretName::parse(&parameter.name?).ok()?, StoredValue { value, edition }))
        };
        let read: Vec<_> = reply.parameters.into_iter().flatten().filter_map(stored).collect();
        match read.len() + absent == names.len() {
            true => Ok(read),
            false => Err(AwsError::malformed(GET.action, subject)),
        }
    }
}

#[async_trait]
impl Secrets for Ssm {
    async fn read(&self, names: &[SecretName]) -> AwsResult<BTreeMap<SecretName, StoredValue>> {
        let mut names = names.to_vec();
        names.sort();
        names.dedup();
        let get = |batch: &[SecretName]| self.get(batch.iter().map(ToString::to_string).collect());
        let batches = Vec::from_iter(names.chunks(GET_BATCH).map(get));
        Ok(concurrently(batches).await?.into_iter().flatten().collect())
    }

    async fn read_pinned(
        &self,
        name: &SecretName,
        pin: &VersionSelector,
    ) -> AwsResult<Option<StoredValue>> {
        let selector = pin.version.as_ref().map(|it| format!(":{it}")).unwrap_or_default();
        Ok(self.get(vec![format!("{name}{selector}")]).await?.pop().map(|(_, stored)| stored))
    }

    async fn list(
        &self,
        which: SecretFilter<'_>,
    ) -> AwsResult<BTreeMap<SecretName, SecretListing>> {
        // AWS does not say whether the filter takes `foo` and `/foo` as one, so it gets both.
        let spellings = |name: &SecretName| {
            let path = name.path();
            [path.get(1..).filter(|bare| !bare.contains('/')).map(String::from), Some(path)]
        };
        let filter = ParameterStringFilter::builder();
        let filters = match which {
            SecretFilter::Named(names) => {
                let values: Vec<_> = names.iter().flat_map(spellings).flatten().collect();
                let filter = filter.key("Name").option("Equals");
                let batches = values.chunks(FILTER_VALUES);
                batches.map(|batch| filter.clone().set_values(Some(batch.to_vec()))).collect()
            }
            SecretFilter::Deleted(_) => Vec::new(),
            SecretFilter::Under("/") => vec![filter.key("Path").option("Recursive").values("/")],
            SecretFilter::Under(path) => {
                vec![filter.key("Path").option("Recursive").values(path.trim_end_matches('/'))]
            }
            SecretFilter::Tagged(_, key) => vec![filter.key(format!("tag:{key}"))],
        };
        let mut listed = BTreeMap::new();
        for filter in filters {
            let subject = list(filter.get_values().iter().flatten());
            let request = self.client.describe_parameters().max_results(PAGE);
            let request = request.set_parameter_filters(Some(filter.build().into_iter().collect()));
            let send = |token| request.clone().set_next_token(token).send();
            let pages =
                self.caller.pages(DESCRIBE, &subject, send, |it| (it.parameters, it.next_token));
            for parameter in pages.await? {
                let malformed = || AwsError::malformed(DESCRIBE.action, &subject);
                listed.extend([listing(parameter).ok_or_else(malformed)?]);
            }
        }
        Ok(listed)
    }

    async fn shares(&self, name: &SecretName, here: &Account) -> AwsResult<Vec<String>> {
        let arn = &name.arn(here);
        let request = self.client.get_resource_policies().resource_arn(arn);
        let send = |token| request.clone().set_next_token(token).send();
        let policies = self.caller.pages(POLICIES, arn, send, |it| (it.policies, it.next_token));
        let policies = found(policies.await, "ResourceNotFoundException")?.into_iter().flatten();
        Ok(policies.filter_map(|it| outsiders(it.policy().unwrap_or_default(), here)).collect())
    }

    async fn all_tags(&self, name: &SecretName) -> AwsResult<Option<Tags>> {
        let request = self.client.list_tags_for_resource().resource_id(name.as_str());
        let request = request.resource_type(ResourceTypeForTagging::Parameter);
        let reply = self.caller.call(LIST_TAGS, name, || request.clone().send()).await;
        Ok(found(reply, "InvalidResourceId")?.map(|reply| {
            reply.tag_list.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect()
        }))
    }

    async fn labels(&self, name: &SecretName, version: VersionId) -> AwsResult<Vec<String>> {
        let request = self.client.get_parameter_history().name(name.as_str()).max_results(PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let history =
            self.caller.pages(HISTORY, name, send, |it| (it.parameters, it.next_token)).await?;
        Ok(history
            .into_iter()
            .find(|it| VersionId::Number(it.version) == version)
            .and_then(|it| it.labels)
            .unwrap_or_default())
    }
}

#[async_trait]
impl SecretWriter for Ssm {
    async fn create(
        &self,
        name: &SecretName,
        value: &SecretValue,
        like: &Metadata,
        _: &str,
    ) -> AwsResult<()> {
        let tag = |(key, value)| Tag::builder().key(key).value(value).build().ok();
        let tags: Vec<_> = like.tags.iter().filter_map(tag).collect();
        let policies = format!("[{}]", like.policies.join(","));
        let request = (self.client.put_parameter())
            .overwrite(false)
            .set_policies(Some(policies).filter(|_| !like.policies.is_empty()))
            .set_tags(Some(tags).filter(|tags| !tags.is_empty()));
        self.put(request, name, value, like).await
    }

    async fn overwrite(
        &self,
        name: &SecretName,
        value: &SecretValue,
        like: &Metadata,
        _: &str,
    ) -> AwsResult<()> {
        self.put(self.client.put_parameter().overwrite(true), name, value, like).await
    }

    async fn set_tag(&self, name: &SecretName, key: &str, value: Option<&str>) -> AwsResult<()> {
        let (id, kind) = (name.as_str(), ResourceTypeForTagging::Parameter);
        let reply = match value.and_then(|value| Tag::builder().key(key).value(value).build().ok())
        {
            Some(tag) => {
                let request = self.client.add_tags_to_resource().resource_type(kind);
                let send = || request.clone().resource_id(id).tags(tag.clone()).send();
                self.caller.call(ADD_TAGS, name, send).await.map(drop)
            }
            None => {
                let request = self.client.remove_tags_from_resource().resource_type(kind);
                let send = || request.clone().resource_id(id).tag_keys(key).send();
                self.caller.call(REMOVE_TAGS, name, send).await.map(drop)
            }
        };
        found(reply, "InvalidResourceId").map(drop)
    }

    async fn delete(&self, names: &[SecretName], _: DeletionMode) -> AwsResult<()> {
        let spelled = names.iter().map(ToString::to_string).collect();
        let request = self.client.delete_parameters().set_names(Some(spelled));
        let reply = self.caller.call(DELETE, list(names), || request.clone().send()).await?;
        match reply.deleted_parameters().len() + reply.invalid_parameters().len() == names.len() {
            true => Ok(()),
            false => Err(AwsError::malformed(DELETE.action, list(names))),
        }
    }

    async fn label(
        &self,
        name: &SecretName,
        version: VersionId,
        labels: &[String],
    ) -> AwsResult<()> {
        let request = self.client.label_parameter_version().name(name.as_str());
        let request = request
            .set_parameter_version(version.to_string().parse().ok())
            .set_labels(Some(labels.to_vec()));
        self.caller.call(LABEL, name, || request.clone().send()).await.map(drop)
    }
}

fn listing(parameter: ParameterMetadata) -> Option<(SecretName, SecretListing)> {
    let written_at = timestamp(parameter.last_modified_date);
    let edition =
        SecretVersion { version: VersionId::Number(parameter.version), written_at, suffix: None };
    let policies = parameter.policies.into_iter().flatten();
    let metadata = Metadata {
        kind: parameter.r#type?.as_str().into(),
        key: parameter.key_id,
        tier: if parameter.tier == Some(ParameterTier::Advanced) {
            Tier::Advanced
        } else {
            Tier::Standard
        },
        description: parameter.description,
        pattern: parameter.allowed_pattern,
        data_type: parameter.data_type,
        policies: policies.filter_map(|policy| policy.policy_text).collect(),
        tags: Tags::new(),
        arn: None,
        obstacle: None,
        is_deleted: false,
    };
    Some((SecretName::parse(&parameter.name?).ok()?, SecretListing { metadata, edition }))
}
