//! The client for SSM Parameter Store.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_ssm::Client;
use aws_sdk_ssm::operation::put_parameter::builders::PutParameterFluentBuilder;
use aws_sdk_ssm::types::builders::ParameterStringFilterBuilder;
use aws_sdk_ssm::types::{
    Parameter, ParameterHistory, ParameterMetadata, ParameterStringFilter, ParameterTier,
    ResourceTypeForTagging, Tag,
};
use aws_smithy_types::DateTime;

use super::call::{Caller, Operation, concurrently};
use super::convert::timestamp;
use super::error::none_if_missing;
use super::rate_limit::Quota;
use super::secret_api::{OnPage, SecretApi, non_empty};
use super::sharing::external_principals;
use super::{AwsError, AwsResult, DeletionMode, SecretFilter};
use crate::domain::text::list;
use crate::domain::{
    Account, Metadata, SecretListing, SecretName, SecretValue, SecretVersion, StoredValue, Tags,
    Tier, VersionId, VersionSelector,
};

const GET: Operation = Operation::read("ssm:GetParameters", Quota::ParameterRead);
const DESCRIBE: Operation = Operation::read("ssm:DescribeParameters", Quota::ParameterWrite);
const GET_HISTORY: Operation = Operation::read("ssm:GetParameterHistory", Quota::ParameterWrite);
const LIST_TAGS: Operation = Operation::read("ssm:ListTagsForResource", Quota::ParameterTags);
const GET_POLICIES: Operation = Operation::read("ssm:GetResourcePolicies", Quota::Unpublished);
const ADD_TAGS: Operation = Operation::write("ssm:AddTagsToResource", Quota::ParameterTags);
const REMOVE_TAGS: Operation = Operation::write("ssm:RemoveTagsFromResource", Quota::ParameterTags);
const PUT: Operation = Operation::write("ssm:PutParameter", Quota::ParameterWrite);
const LABEL: Operation = Operation::write("ssm:LabelParameterVersion", Quota::ParameterWrite);
const DELETE: Operation =
    Operation::write_without_retry("ssm:DeleteParameters", Quota::ParameterDelete);

/// The most parameters that one `DeleteParameters` call accepts.
pub const DELETE_BATCH: usize = 10;
const GET_BATCH: usize = 10;
const MAX_VALUES_PER_FILTER: usize = 50;
const PAGE_SIZE: i32 = 50;
/// SSM keeps this many of a parameter's newest versions.
pub const KEPT_VERSIONS: i64 = 100;

/// The client for SSM Parameter Store.
pub(super) struct Ssm {
    client: Client,
    caller: Caller,
}

impl Ssm {
    /// Creates a client that sends its calls through `caller`.
    pub fn new(config: &SdkConfig, caller: &Caller) -> Self {
        Self { client: Client::new(config), caller: caller.clone() }
    }

    /// Returns every parameter in the region, and passes each page to `on_page` as it arrives. A
    /// parameter whose name ECS could not reference is left out.
    pub async fn all(
        &self,
        on_page: OnPage<'_, (SecretName, SecretListing)>,
    ) -> AwsResult<Vec<(SecretName, SecretListing)>> {
        let request = self.client.describe_parameters().max_results(PAGE_SIZE);
        let send = |token| request.clone().set_next_token(token).send();
        let listing = self.caller.paginate(DESCRIBE, "", send, |page| {
            let parameters = page.parameters.into_iter().flatten();
            let listings: Vec<_> = parameters.filter_map(to_listing).collect();
            on_page(&listings);
            (Some(listings), page.next_token)
        });
        listing.await
    }

    /// Returns the labels of one version of a parameter.
    pub async fn labels(&self, name: &SecretName, version: VersionId) -> AwsResult<Vec<String>> {
        let history = self.history(name).await?;
        let entry = history.into_iter().find(|entry| VersionId::Number(entry.version) == version);
        Ok(entry.and_then(|entry| entry.labels).unwrap_or_default())
    }

    /// Returns the version that `selector` selects, if it exists, without decrypting anything. For
    /// a version number, `current` tells that without a call, but not when the version was written.
    pub async fn find_version(
        &self,
        name: &SecretName,
        current: SecretVersion,
        selector: &VersionSelector,
    ) -> AwsResult<Option<SecretVersion>> {
        let Some(selector) = &selector.version else { return Ok(Some(current)) };
        if let (Ok(number), VersionId::Number(latest)) = (selector.parse::<i64>(), current.id) {
            let is_kept = (1..=latest).contains(&number) && latest - number < KEPT_VERSIONS;
            let version = if number == latest { current } else { to_version(number, None) };
            return Ok(is_kept.then_some(version));
        }
        let history = self.history(name).await?;
        let entry = history.into_iter().find(|entry| entry.labels().contains(selector));
        Ok(entry.map(|entry| to_version(entry.version, entry.last_modified_date)))
    }

    /// Returns the selected version of one of AWS's public parameters, if it exists. Such a
    /// parameter is in no listing of the account, and its value is no secret.
    pub async fn public_version(
        &self,
        name: &SecretName,
        selector: Option<&VersionSelector>,
    ) -> AwsResult<Option<SecretVersion>> {
        let request = self.client.get_parameters().names(with_selector(name, selector));
        let reply = self.caller.call(GET, name, || request.clone().send()).await?;
        match (reply.parameters(), reply.invalid_parameters()) {
            ([found], []) => Ok(Some(to_version(found.version, found.last_modified_date))),
            ([], [_]) => Ok(None),
            _ => Err(AwsError::incomplete_reply(GET.action, name)),
        }
    }

    async fn history(&self, name: &SecretName) -> AwsResult<Vec<ParameterHistory>> {
        let request =
            self.client.get_parameter_history().name(name.as_str()).max_results(PAGE_SIZE);
        let send = |token| request.clone().set_next_token(token).send();
        self.caller
            .paginate(GET_HISTORY, name, send, |page| (page.parameters, page.next_token))
            .await
    }

    /// Attaches labels to one version of a parameter.
    pub async fn add_labels(
        &self,
        name: &SecretName,
        version: VersionId,
        labels: &[String],
    ) -> AwsResult<()> {
        let request = self
            .client
            .label_parameter_version()
            .name(name.as_str())
            .set_parameter_version(version.to_string().parse().ok())
            .set_labels(Some(labels.to_vec()));
        self.caller.call(LABEL, name, || request.clone().send()).await.map(drop)
    }

    /// Adds the name, value and metadata to `request`, and sends it.
    async fn put(
        &self,
        request: PutParameterFluentBuilder,
        name: &SecretName,
        value: &SecretValue,
        metadata: &Metadata,
    ) -> AwsResult<()> {
        self.caller.mask.add_value(value.expose());
        // The KMS key is sent on every write. Without it, SSM would silently use its default key.
        let kms_key = if metadata.is_encrypted() { metadata.kms_key.clone() } else { None };
        let request = request
            .name(name.as_str())
            .value(value.expose())
            .r#type(metadata.kind.as_str().into())
            .tier(metadata.tier.to_string().as_str().into())
            .set_key_id(kms_key)
            .set_description(metadata.description.clone())
            .set_allowed_pattern(metadata.pattern.clone())
            .set_data_type(metadata.data_type.clone());
        let reply = self.caller.call(PUT, name, || request.clone().send()).await;
        reply.map(drop).map_err(AwsError::without_quoted_value)
    }

    /// Reads one batch of parameters, each given as `NAME` or `NAME:SELECTOR`.
    async fn get(&self, names: Vec<String>) -> AwsResult<Vec<(SecretName, StoredValue)>> {
        let resource = list(&names);
        let request =
            self.client.get_parameters().set_names(Some(names.clone())).with_decryption(true);
        let reply = self.caller.call(GET, &resource, || request.clone().send()).await?;
        let missing = reply.invalid_parameters().len();
        let parameters = reply.parameters.into_iter().flatten();
        let values: Vec<_> =
            parameters.filter_map(|parameter| self.mask_and_convert(parameter)).collect();
        // The reply must account for every name. Omitting one does not mean that it is missing.
        if values.len() + missing != names.len() {
            return Err(AwsError::incomplete_reply(GET.action, resource));
        }
        Ok(values)
    }

    /// Adds the parameter's value to the mask, and converts the parameter to domain types.
    fn mask_and_convert(&self, parameter: Parameter) -> Option<(SecretName, StoredValue)> {
        let value = SecretValue::new(parameter.value?);
        self.caller.mask.add_value(value.expose());
        let version = to_version(parameter.version, parameter.last_modified_date);
        let name = SecretName::parse(&parameter.name?).ok()?;
        Some((name, StoredValue { value, version }))
    }
}

#[async_trait]
impl SecretApi for Ssm {
    async fn read(&self, names: &[SecretName]) -> AwsResult<BTreeMap<SecretName, StoredValue>> {
        let mut names = names.to_vec();
        names.sort();
        names.dedup();
        let get = |batch: &[SecretName]| self.get(batch.iter().map(ToString::to_string).collect());
        let batches: Vec<_> = names.chunks(GET_BATCH).map(get).collect();
        Ok(concurrently(batches).await?.into_iter().flatten().collect())
    }

    async fn read_selected(
        &self,
        name: &SecretName,
        selector: &VersionSelector,
    ) -> AwsResult<Option<StoredValue>> {
        let name = with_selector(name, Some(selector));
        Ok(self.get(vec![name]).await?.pop().map(|(_, stored)| stored))
    }

    async fn list(
        &self,
        filter: SecretFilter<'_>,
    ) -> AwsResult<BTreeMap<SecretName, SecretListing>> {
        let mut listings = BTreeMap::new();
        for filter in parameter_filters(filter) {
            let resource = list(filter.get_values().iter().flatten());
            let request = self.client.describe_parameters().max_results(PAGE_SIZE);
            let request = request.set_parameter_filters(Some(filter.build().into_iter().collect()));
            let send = |token| request.clone().set_next_token(token).send();
            let parameters = self
                .caller
                .paginate(DESCRIBE, &resource, send, |page| (page.parameters, page.next_token))
                .await?;
            for parameter in parameters {
                let Some((name, listing)) = to_listing(parameter) else {
                    return Err(AwsError::incomplete_reply(DESCRIBE.action, &resource));
                };
                listings.insert(name, listing);
            }
        }
        Ok(listings)
    }

    async fn shared_with(
        &self,
        name: &SecretName,
        own_account: &Account,
    ) -> AwsResult<Vec<String>> {
        let arn = &name.arn(own_account);
        let request = self.client.get_resource_policies().resource_arn(arn);
        let send = |token| request.clone().set_next_token(token).send();
        let listing =
            self.caller.paginate(GET_POLICIES, arn, send, |page| (page.policies, page.next_token));
        let entries = none_if_missing(listing.await, "ResourceNotFoundException")?;
        let policies = entries.iter().flatten().map(|entry| entry.policy().unwrap_or_default());
        Ok(policies.filter_map(|policy| external_principals(policy, own_account)).collect())
    }

    async fn tags(&self, name: &SecretName) -> AwsResult<Option<Tags>> {
        let request = self.client.list_tags_for_resource().resource_id(name.as_str());
        let request = request.resource_type(ResourceTypeForTagging::Parameter);
        let reply = self.caller.call(LIST_TAGS, name, || request.clone().send()).await;
        let Some(reply) = none_if_missing(reply, "InvalidResourceId")? else { return Ok(None) };
        Ok(Some(reply.tag_list.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect()))
    }

    async fn create(
        &self,
        name: &SecretName,
        value: &SecretValue,
        metadata: &Metadata,
        _token: &str,
    ) -> AwsResult<()> {
        let mut request = self.client.put_parameter().overwrite(false);
        if !metadata.policies.is_empty() {
            request = request.policies(format!("[{}]", metadata.policies.join(",")));
        }
        let tags: Vec<_> =
            metadata.tags.iter().filter_map(|(key, value)| to_tag(key, value)).collect();
        if !tags.is_empty() {
            request = request.set_tags(Some(tags));
        }
        self.put(request, name, value, metadata).await
    }

    async fn overwrite(
        &self,
        name: &SecretName,
        value: &SecretValue,
        metadata: &Metadata,
        _token: &str,
    ) -> AwsResult<()> {
        self.put(self.client.put_parameter().overwrite(true), name, value, metadata).await
    }

    async fn set_tag(&self, name: &SecretName, key: &str, value: Option<&str>) -> AwsResult<()> {
        let resource_type = ResourceTypeForTagging::Parameter;
        let reply = match value.and_then(|value| to_tag(key, value)) {
            Some(tag) => {
                let request = self.client.add_tags_to_resource().resource_type(resource_type);
                let request = request.resource_id(name.as_str()).tags(tag);
                self.caller.call(ADD_TAGS, name, || request.clone().send()).await.map(drop)
            }
            None => {
                let request = self.client.remove_tags_from_resource().resource_type(resource_type);
                let request = request.resource_id(name.as_str()).tag_keys(key);
                self.caller.call(REMOVE_TAGS, name, || request.clone().send()).await.map(drop)
            }
        };
        none_if_missing(reply, "InvalidResourceId").map(drop)
    }

    async fn delete(&self, names: &[SecretName], _mode: DeletionMode) -> AwsResult<()> {
        let name_strings = names.iter().map(ToString::to_string).collect();
        let request = self.client.delete_parameters().set_names(Some(name_strings));
        let reply = self.caller.call(DELETE, list(names), || request.clone().send()).await?;
        if reply.deleted_parameters().len() + reply.invalid_parameters().len() != names.len() {
            return Err(AwsError::incomplete_reply(DELETE.action, list(names)));
        }
        Ok(())
    }
}

/// Returns `NAME` or `NAME:SELECTOR`, as `GetParameters` takes it.
fn with_selector(name: &SecretName, selector: Option<&VersionSelector>) -> String {
    match selector.and_then(|selector| selector.version.as_ref()) {
        Some(version) => format!("{name}:{version}"),
        None => name.to_string(),
    }
}

fn to_version(number: i64, written_at: Option<DateTime>) -> SecretVersion {
    SecretVersion {
        id: VersionId::Number(number),
        written_at: timestamp(written_at),
        arn_suffix: None,
    }
}

fn to_tag(key: &str, value: &str) -> Option<Tag> {
    Tag::builder().key(key).value(value).build().ok()
}

/// Converts `filter` to `DescribeParameters` filters, each of which needs its own listing.
fn parameter_filters(filter: SecretFilter<'_>) -> Vec<ParameterStringFilterBuilder> {
    let builder = ParameterStringFilter::builder();
    match filter {
        SecretFilter::Named(names) => {
            let values: Vec<_> = names.iter().flat_map(name_spellings).collect();
            let by_name = builder.key("Name").option("Equals");
            let batches = values.chunks(MAX_VALUES_PER_FILTER);
            batches.map(|batch| by_name.clone().set_values(Some(batch.to_vec()))).collect()
        }
        // Parameter Store has no scheduled deletion.
        SecretFilter::Deleted(_) => Vec::new(),
        SecretFilter::UnderPath(path) => {
            let path = if path == "/" { path } else { path.trim_end_matches('/') };
            vec![builder.key("Path").option("Recursive").values(path)]
        }
        SecretFilter::Tagged(_, key) => vec![builder.key(format!("tag:{key}"))],
    }
}

/// Returns the spellings of a name to filter by. A top-level name has two, because AWS does not
/// document whether a filter treats `foo` and `/foo` as the same.
fn name_spellings(name: &SecretName) -> Vec<String> {
    let path = name.path();
    match path.get(1..) {
        Some(without_slash) if !without_slash.contains('/') => vec![without_slash.into(), path],
        _ => vec![path],
    }
}

fn to_listing(parameter: ParameterMetadata) -> Option<(SecretName, SecretListing)> {
    let version = to_version(parameter.version, parameter.last_modified_date);
    let is_advanced = parameter.tier == Some(ParameterTier::Advanced);
    let policies = parameter.policies.into_iter().flatten();
    let metadata = Metadata {
        kind: parameter.r#type?.as_str().into(),
        kms_key: non_empty(parameter.key_id),
        tier: if is_advanced { Tier::Advanced } else { Tier::Standard },
        description: non_empty(parameter.description),
        pattern: non_empty(parameter.allowed_pattern),
        data_type: non_empty(parameter.data_type),
        policies: policies.filter_map(|policy| non_empty(policy.policy_text)).collect(),
        tags: Tags::new(),
        arn: None,
        unsupported_reason: None,
        is_deleted: false,
    };
    let name = SecretName::parse(&parameter.name?).ok()?;
    Some((name, SecretListing { metadata, version }))
}
