//! The client for Secrets Manager.

mod versions;

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_secretsmanager::Client;
use aws_sdk_secretsmanager::operation::describe_secret::DescribeSecretOutput;
use aws_sdk_secretsmanager::types::{Filter, FilterNameStringType, Tag};
use aws_smithy_types::DateTime;

use super::call::{Caller, Operation, concurrently};
use super::convert::timestamp;
use super::error::none_if_missing;
use super::rate_limit::Quota;
use super::secret_api::{OnPage, SecretApi, non_empty};
use super::sharing::{external_principals, only_deny_statements};
use super::{AwsError, AwsResult, DeletionMode, PolicyStatements, SecretFilter};
use crate::domain::text::sanitize;
use crate::domain::{
    Account, Metadata, SecretBackend, SecretListing, SecretName, SecretValue, SecretVersion,
    StoredValue, Tags, UnsupportedReason, VersionId, VersionSelector,
};

const fn read(action: &'static str) -> Operation {
    Operation::read(action, Quota::SecretRead)
}

const fn write(action: &'static str) -> Operation {
    Operation::write(action, Quota::SecretWrite)
}

const GET: Operation = read("secretsmanager:GetSecretValue");
const DESCRIBE: Operation = read("secretsmanager:DescribeSecret");
const LIST: Operation = read("secretsmanager:ListSecrets");
const GET_POLICY: Operation = read("secretsmanager:GetResourcePolicy");
const CREATE: Operation = write("secretsmanager:CreateSecret");
const PUT: Operation = write("secretsmanager:PutSecretValue");
const PUT_POLICY: Operation = write("secretsmanager:PutResourcePolicy");
const TAG: Operation = write("secretsmanager:TagResource");
const UNTAG: Operation = write("secretsmanager:UntagResource");
const RESTORE: Operation = write("secretsmanager:RestoreSecret");
const DELETE: Operation =
    Operation::write_without_retry("secretsmanager:DeleteSecret", Quota::SecretWrite);

const NOT_FOUND: &str = "ResourceNotFoundException";
const CURRENT_STAGE: &str = "AWSCURRENT";
const PAGE_SIZE: i32 = 100;
/// For how many days a secret that was deleted from Secrets Manager can be restored.
pub const RECOVERY_DAYS: i64 = 30;
/// The IAM action without which a secret's listing does not say when its value was written.
pub const LIST_VERSIONS_ACTION: &str = "secretsmanager:ListSecretVersionIds";

/// The client for Secrets Manager.
pub(super) struct SecretsManager {
    client: Client,
    caller: Caller,
}

/// The resource policy of a secret.
struct ResourcePolicy {
    json: String,
    secret_arn: String,
}

impl SecretsManager {
    /// Creates a client that sends its calls through `caller`.
    pub fn new(config: &SdkConfig, caller: &Caller) -> Self {
        Self { client: Client::new(config), caller: caller.clone() }
    }

    /// Returns whether the secret has a resource policy.
    pub async fn has_policy(&self, name: &SecretName) -> AwsResult<bool> {
        Ok(self.get_policy(name).await?.is_some())
    }

    /// Cancels the scheduled deletion of a secret.
    pub async fn cancel_deletion(&self, name: &SecretName) -> AwsResult<()> {
        let send = || self.client.restore_secret().secret_id(name.without_prefix()).send();
        self.caller.call(RESTORE, name, send).await.map(drop)
    }

    /// Copies the resource policy of `old`, if it has one, to `new`. The ARN of `old` is replaced
    /// with that of `new` in the copy.
    pub async fn copy_policy(
        &self,
        old: &SecretName,
        new: &SecretName,
        statements: PolicyStatements,
    ) -> AwsResult<()> {
        let Some(old_policy) = self.get_policy(old).await? else { return Ok(()) };
        let selected = match statements {
            PolicyStatements::All => Some(old_policy.json),
            PolicyStatements::DenyOnly => only_deny_statements(&old_policy.json),
        };
        let Some(selected) = selected else { return Ok(()) };
        let Some(new_arn) = self.describe(new).await?.and_then(|secret| secret.arn) else {
            return Err(AwsError::incomplete_reply(DESCRIBE.action, new));
        };
        let policy = selected.replace(&old_policy.secret_arn, &new_arn);
        let request = self
            .client
            .put_resource_policy()
            .secret_id(new.without_prefix())
            .resource_policy(policy);
        self.caller.call(PUT_POLICY, new, || request.clone().send()).await.map(drop)
    }

    /// Adds a value to the mask, along with each of its fields if it is JSON.
    fn add_to_mask(&self, value: &SecretValue) {
        self.caller.mask.add_value(value.expose());
        for field in value.json_values().iter() {
            self.caller.mask.add_value(field.expose());
        }
    }

    async fn describe(&self, name: &SecretName) -> AwsResult<Option<DescribeSecretOutput>> {
        let send = || self.client.describe_secret().secret_id(name.without_prefix()).send();
        none_if_missing(self.caller.call(DESCRIBE, name, send).await, NOT_FOUND)
    }

    /// Returns the listing of one secret. It is `None` if the secret does not exist, or if `filter`
    /// asks for deleted secrets and this is not one, or the other way round.
    async fn listing(
        &self,
        name: SecretName,
        filter: SecretFilter<'_>,
    ) -> AwsResult<Option<(SecretName, SecretListing)>> {
        let Some(secret) = self.describe(&name).await? else { return Ok(None) };
        let is_deleted = secret.deleted_date.is_some();
        if is_deleted != matches!(filter, SecretFilter::Deleted(_)) {
            return Ok(None);
        }
        let current_id = current_version_id(&secret);
        let mut version = to_version(current_id.or(Some("none")), None, secret.arn())
            .ok_or_else(|| AwsError::incomplete_reply(DESCRIBE.action, &name))?;
        if !is_deleted {
            version.written_at = self.written_at(&name, version).await?;
        }
        let metadata = Metadata {
            unsupported_reason: unsupported_reason(&secret),
            is_deleted,
            kms_key: non_empty(secret.kms_key_id),
            description: non_empty(secret.description),
            arn: secret.arn,
            // This is the only way to learn which rotation a deleted secret belongs to.
            tags: if is_deleted { to_tags(secret.tags) } else { Tags::new() },
            ..Metadata::default_for(&name)
        };
        Ok(Some((name, SecretListing { metadata, version })))
    }

    /// Returns the names of the secrets that may match `filter`. `ListSecrets` can be five minutes
    /// out of date, so nothing but the names is taken from it.
    pub async fn list_names(&self, filter: SecretFilter<'_>) -> AwsResult<Vec<SecretName>> {
        let (field, prefix) = match filter {
            SecretFilter::Named(names) | SecretFilter::Deleted(names) => return Ok(names.to_vec()),
            SecretFilter::UnderPath(path) => {
                (FilterNameStringType::Name, &path[SecretBackend::PREFIX.len()..])
            }
            SecretFilter::Tagged(_, key) => (FilterNameStringType::TagKey, key),
        };
        let filter = Filter::builder().key(field).values(prefix).build();
        self.list_pages(Some(vec![filter]), prefix, &|_| {}).await
    }

    /// Returns the name of every secret, and passes each page to `on_page` as it arrives.
    pub async fn all_names(&self, on_page: OnPage<'_, SecretName>) -> AwsResult<Vec<SecretName>> {
        self.list_pages(None, "", on_page).await
    }

    async fn list_pages(
        &self,
        filters: Option<Vec<Filter>>,
        resource: &str,
        on_page: OnPage<'_, SecretName>,
    ) -> AwsResult<Vec<SecretName>> {
        let request = self.client.list_secrets().set_filters(filters).max_results(PAGE_SIZE);
        let send = |token| request.clone().set_next_token(token).send();
        let listing = self.caller.paginate(LIST, resource, send, |page| {
            let names = page.secret_list().iter().filter_map(|secret| secret.name());
            let names: Vec<_> =
                names.filter_map(|name| SecretName::in_secrets_manager(name).ok()).collect();
            on_page(&names);
            (Some(names), page.next_token)
        });
        listing.await
    }

    async fn get_policy(&self, name: &SecretName) -> AwsResult<Option<ResourcePolicy>> {
        let send = || self.client.get_resource_policy().secret_id(name.without_prefix()).send();
        let reply = none_if_missing(self.caller.call(GET_POLICY, name, send).await, NOT_FOUND)?;
        Ok(reply.and_then(|reply| {
            Some(ResourcePolicy { json: reply.resource_policy?, secret_arn: reply.arn? })
        }))
    }

    /// Adds a version with this ID and this staging label.
    async fn put(
        &self,
        name: &SecretName,
        value: &SecretValue,
        version_id: &str,
        stage: &str,
    ) -> AwsResult<()> {
        self.add_to_mask(value);
        let request = self
            .client
            .put_secret_value()
            .secret_id(name.without_prefix())
            .secret_string(value.expose());
        let request = request.client_request_token(version_id).version_stages(stage);
        let reply = self.caller.call(PUT, name, || request.clone().send()).await;
        reply.map(drop).map_err(AwsError::without_quoted_value)
    }
}

#[async_trait]
impl SecretApi for SecretsManager {
    async fn read(&self, names: &[SecretName]) -> AwsResult<BTreeMap<SecretName, StoredValue>> {
        let reads = names.iter().map(|name| async move {
            let stored = self.read_selected(name, &VersionSelector::default()).await?;
            Ok(stored.map(|stored| (name.clone(), stored)))
        });
        let reads: Vec<_> = reads.collect();
        Ok(concurrently(reads).await?.into_iter().flatten().collect())
    }

    async fn read_selected(
        &self,
        name: &SecretName,
        selector: &VersionSelector,
    ) -> AwsResult<Option<StoredValue>> {
        let request = self
            .client
            .get_secret_value()
            .secret_id(name.without_prefix())
            .set_version_stage(selector.stage.clone())
            .set_version_id(selector.version.clone());
        let reply = match self.caller.call(GET, name, || request.clone().send()).await {
            // A secret that is scheduled for deletion causes this error, but so do other things.
            Err(error) if error.has_code("InvalidRequestException") => {
                let secret = self.describe(name).await?;
                let is_deleted = secret.is_none_or(|secret| secret.deleted_date.is_some());
                return if is_deleted { Ok(None) } else { Err(error) };
            }
            reply => none_if_missing(reply, NOT_FOUND)?,
        };
        let Some(reply) = reply else { return Ok(None) };
        let version = to_version(reply.version_id(), reply.created_date, reply.arn())
            .ok_or_else(|| AwsError::incomplete_reply(GET.action, name))?;
        let Some(value) = reply.secret_string.map(SecretValue::new) else {
            let reason = "the secret is binary, and ECS cannot inject binary secrets";
            return Err(AwsError::unusable(GET.action, name, reason));
        };
        self.add_to_mask(&value);
        Ok(Some(StoredValue { value, version }))
    }

    async fn list(
        &self,
        filter: SecretFilter<'_>,
    ) -> AwsResult<BTreeMap<SecretName, SecretListing>> {
        let names = self.list_names(filter).await?;
        let listings: Vec<_> = names.into_iter().map(|name| self.listing(name, filter)).collect();
        Ok(concurrently(listings).await?.into_iter().flatten().collect())
    }

    async fn shared_with(
        &self,
        name: &SecretName,
        own_account: &Account,
    ) -> AwsResult<Vec<String>> {
        let Some(policy) = self.get_policy(name).await? else { return Ok(Vec::new()) };
        Ok(external_principals(&policy.json, own_account).into_iter().collect())
    }

    async fn tags(&self, name: &SecretName) -> AwsResult<Option<Tags>> {
        let secret = self.describe(name).await?.filter(|secret| secret.deleted_date.is_none());
        Ok(secret.map(|secret| to_tags(secret.tags)))
    }

    async fn create(
        &self,
        name: &SecretName,
        value: &SecretValue,
        metadata: &Metadata,
        token: &str,
    ) -> AwsResult<()> {
        self.add_to_mask(value);
        let mut request = self
            .client
            .create_secret()
            .name(name.without_prefix())
            .secret_string(value.expose())
            .client_request_token(token)
            .set_kms_key_id(metadata.kms_key.clone())
            .set_description(metadata.description.clone());
        for (key, value) in &metadata.tags {
            request = request.tags(Tag::builder().key(key).value(value).build());
        }
        let reply = self.caller.call(CREATE, name, || request.clone().send()).await;
        reply.map(drop).map_err(AwsError::without_quoted_value)
    }

    async fn overwrite(
        &self,
        name: &SecretName,
        value: &SecretValue,
        _metadata: &Metadata,
        token: &str,
    ) -> AwsResult<()> {
        self.put(name, value, token, CURRENT_STAGE).await
    }

    async fn set_tag(&self, name: &SecretName, key: &str, value: Option<&str>) -> AwsResult<()> {
        let reply = match value {
            Some(value) => {
                let tag = Tag::builder().key(key).value(value).build();
                let request = self.client.tag_resource().secret_id(name.without_prefix()).tags(tag);
                self.caller.call(TAG, name, || request.clone().send()).await.map(drop)
            }
            None => {
                let request =
                    self.client.untag_resource().secret_id(name.without_prefix()).tag_keys(key);
                self.caller.call(UNTAG, name, || request.clone().send()).await.map(drop)
            }
        };
        none_if_missing(reply, NOT_FOUND).map(drop)
    }

    async fn delete(&self, names: &[SecretName], mode: DeletionMode) -> AwsResult<()> {
        for name in names {
            let request = self.client.delete_secret().secret_id(name.without_prefix());
            let request = match mode {
                DeletionMode::Recoverable => request.recovery_window_in_days(RECOVERY_DAYS),
                DeletionMode::Permanent => request.force_delete_without_recovery(true),
            };
            let reply = self.caller.call(DELETE, name, || request.clone().send()).await;
            none_if_missing(reply, NOT_FOUND)?;
        }
        Ok(())
    }
}

fn to_tags(tags: Option<Vec<Tag>>) -> Tags {
    let tags = tags.into_iter().flatten();
    tags.filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default()))).collect()
}

fn to_version(
    version_id: Option<&str>,
    created_at: Option<DateTime>,
    secret_arn: Option<&str>,
) -> Option<SecretVersion> {
    let arn_suffix = secret_arn?.rsplit('-').next()?.parse().ok();
    let id = VersionId::Id(version_id?.parse().ok()?);
    Some(SecretVersion { id, written_at: timestamp(created_at), arn_suffix })
}

fn current_version_id(secret: &DescribeSecretOutput) -> Option<&str> {
    let mut versions = secret.version_ids_to_stages.iter().flatten();
    let (id, _) = versions.find(|(_, stages)| stages.iter().any(|stage| stage == CURRENT_STAGE))?;
    Some(id)
}

/// Returns why changeover cannot rotate the secret, or `None` if it can.
fn unsupported_reason(secret: &DescribeSecretOutput) -> Option<UnsupportedReason> {
    let region = secret.arn().and_then(|arn| arn.split(':').nth(3));
    let primary_region = non_empty(secret.primary_region.clone());
    let is_replicated = !secret.replication_status().is_empty()
        || primary_region.is_some_and(|primary| Some(primary.as_str()) != region)
        || !secret.cross_account_replicas().is_empty()
        || secret.cross_account_primary.is_some();
    if let Some(deleted_at) = timestamp(secret.deleted_date) {
        Some(UnsupportedReason::ScheduledForDeletion(deleted_at))
    } else if let Some(owner) = non_empty(secret.owning_service.clone()) {
        Some(UnsupportedReason::ManagedBy(sanitize(&owner)))
    } else if secret.rotation_enabled == Some(true) {
        Some(UnsupportedReason::RotatesAutomatically)
    } else if is_replicated {
        Some(UnsupportedReason::Replicated)
    } else if current_version_id(secret).is_none() {
        Some(UnsupportedReason::NoValue)
    } else {
        None
    }
}
