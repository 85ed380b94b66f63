//! Secrets Manager.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_secretsmanager::Client;
use aws_sdk_secretsmanager::operation::describe_secret::DescribeSecretOutput;
use aws_sdk_secretsmanager::types::{Filter, FilterNameStringType, Tag};

use super::call::{Caller, Operation, concurrently};
use super::convert::timestamp;
use super::error::found;
use super::rate_limit::Quota;
use super::sharing::{denials, outsiders};
use super::writers::SecretWriter;
use super::{
    AwsError, AwsErrorKind, AwsResult, DeletionMode, PolicyStatements, SecretFilter, Secrets,
};
use crate::domain::text::inert;
use crate::domain::{
    Account, Metadata, SecretBackend, SecretListing, SecretName, SecretValue, SecretVersion,
    StoredValue, Tags, VersionId, VersionSelector,
};

const fn read(action: &'static str) -> Operation {
    Operation::read(action, Quota::SecretRead)
}

const fn write(action: &'static str) -> Operation {
    Operation::write(action, Quota::SecretWrite)
}

const GET: Operation = read("secretsmanager:GetSecretValue");
const DESCRIBE: Operation = read("secretsmanager:DescribeSecret");
const VERSIONS: Operation = read("secretsmanager:ListSecretVersionIds");
const LIST: Operation = read("secretsmanager:ListSecrets");
const GET_POLICY: Operation = read("secretsmanager:GetResourcePolicy");
const CREATE: Operation = write("secretsmanager:CreateSecret");
const PUT: Operation = write("secretsmanager:PutSecretValue");
const STAGE: Operation = write("secretsmanager:UpdateSecretVersionStage");
const PUT_POLICY: Operation = write("secretsmanager:PutResourcePolicy");
const TAG: Operation = write("secretsmanager:TagResource");
const UNTAG: Operation = write("secretsmanager:UntagResource");
const RESTORE: Operation = write("secretsmanager:RestoreSecret");
const DELETE: Operation =
    Operation::write_after_a_look("secretsmanager:DeleteSecret", Quota::SecretWrite);

const ABSENT: &str = "ResourceNotFoundException";
const CURRENT: &str = "AWSCURRENT";
pub const RECOVERY_DAYS: i64 = 30;

pub struct SecretsManager {
    pub client: Client,
    pub caller: Caller,
}

impl SecretsManager {
    async fn get(
        &self,
        name: &SecretName,
        VersionSelector { stage, version }: &VersionSelector,
    ) -> AwsResult<Option<StoredValue>> {
        let request = self.client.get_secret_value().secret_id(name.bare());
        let request = request.set_version_stage(stage.clone()).set_version_id(version.clone());
        let reply = match self.caller.call(GET, name, || request.clone().send()).await {
            // That is how it says "scheduled for deletion", but also other things.
            Err(error) if error.is("InvalidRequestException") => {
                return self
                    .describe_one(name)
                    .await?
                    .is_none_or(|it| it.deleted_date.is_some())
                    .then_some(None)
                    .ok_or(error);
            }
            reply => found(reply, ABSENT)?,
        };
        let Some(reply) = reply else { return Ok(None) };
        let edition = edition(reply.version_id(), reply.created_date, reply.arn());
        let edition = edition.ok_or_else(|| AwsError::malformed(GET.action, name))?;
        let value = reply.secret_string.map(SecretValue::new);
        let value = value.ok_or_else(|| {
            AwsError::unusable(GET.action, name, "it is binary, which ECS cannot inject")
        })?;
        self.learn(&value);
        Ok(Some(StoredValue { value, edition }))
    }

    fn learn(&self, value: &SecretValue) {
        self.caller.mask.learn(value.expose());
        value.fields().iter().for_each(|field| self.caller.mask.learn(field.expose()));
    }

    async fn describe_one(&self, name: &SecretName) -> AwsResult<Option<DescribeSecretOutput>> {
        let send = || self.client.describe_secret().secret_id(name.bare()).send();
        found(self.caller.call(DESCRIBE, name, send).await, ABSENT)
    }

    /// `None` unless it is there, and scheduled for deletion exactly if `deleted`.
    async fn listing(
        &self,
        name: SecretName,
        deleted: bool,
    ) -> AwsResult<Option<(SecretName, SecretListing)>> {
        let Some(secret) =
            self.describe_one(&name).await?.filter(|it| it.deleted_date.is_some() == deleted)
        else {
            return Ok(None);
        };
        let mut staged = secret.version_ids_to_stages.iter().flatten();
        let current = staged
            .find(|(_, stages)| stages.iter().any(|it| it == CURRENT))
            .map(|(id, _)| id.as_str());
        // The secret's own date of change moves with its tags too.
        let send = || self.client.list_secret_version_ids().secret_id(name.bare()).send();
        let versions = match deleted {
            true => None,
            false => match self.caller.call(VERSIONS, &name, send).await {
                Err(error)
                    if matches!(error.fault, AwsErrorKind::Denied | AwsErrorKind::Rejected) =>
                {
                    None
                }
                reply => reply?.versions,
            },
        };
        let written_at = versions
            .into_iter()
            .flatten()
            .find(|it| it.version_id() == current)
            .and_then(|it| it.created_date);
        let edition = edition(current.or(Some("none")), written_at, secret.arn());
        let edition = edition.ok_or_else(|| AwsError::malformed(DESCRIBE.action, &name))?;
        let metadata = Metadata {
            obstacle: obstacle(&secret, current.is_some()),
            is_deleted: deleted,
            key: secret.kms_key_id,
            description: secret.description,
            arn: secret.arn,
            // There is no other way to ask whose a deleted secret is.
            tags: tags(secret.tags.filter(|_| deleted)),
            ..Metadata::plain_for(&name)
        };
        Ok(Some((name, SecretListing { metadata, edition })))
    }

    /// A listing can be five minutes old, so it only says what to describe.
    async fn names(&self, key: FilterNameStringType, prefix: &str) -> AwsResult<Vec<SecretName>> {
        let request =
            self.client.list_secrets().filters(Filter::builder().key(key).values(prefix).build());
        let send = |token| request.clone().max_results(100).set_next_token(token).send();
        let listed =
            self.caller.pages(LIST, prefix, send, |it| (it.secret_list, it.next_token)).await?;
        Ok(listed.iter().filter_map(|it| SecretName::in_secrets_manager(it.name()?).ok()).collect())
    }

    /// Its text and the secret's ARN.
    async fn policy(&self, name: &SecretName) -> AwsResult<Option<(String, String)>> {
        let send = || self.client.get_resource_policy().secret_id(name.bare()).send();
        let reply = found(self.caller.call(GET_POLICY, name, send).await, ABSENT)?;
        Ok(reply.and_then(|it| it.resource_policy.zip(it.arn)))
    }

    async fn put(
        &self,
        name: &SecretName,
        value: &SecretValue,
        token: &str,
        stage: &str,
    ) -> AwsResult<()> {
        self.learn(value);
        let request =
            self.client.put_secret_value().secret_id(name.bare()).secret_string(value.expose());
        let request = request.client_request_token(token).version_stages(stage);
        self.caller
            .call(PUT, name, || request.clone().send())
            .await
            .map(drop)
            .map_err(AwsError::without_quotation)
    }
}

#[async_trait]
impl Secrets for SecretsManager {
    async fn read(&self, names: &[SecretName]) -> AwsResult<BTreeMap<SecretName, StoredValue>> {
        let each = names.iter().map(|name| async move {
            Ok(self.get(name, &VersionSelector::default()).await?.map(|it| (name.clone(), it)))
        });
        Ok(concurrently(Vec::from_iter(each)).await?.into_iter().flatten().collect())
    }

    async fn read_pinned(
        &self,
        name: &SecretName,
        pin: &VersionSelector,
    ) -> AwsResult<Option<StoredValue>> {
        self.get(name, pin).await
    }

    async fn list(
        &self,
        which: SecretFilter<'_>,
    ) -> AwsResult<BTreeMap<SecretName, SecretListing>> {
        let names = match which {
            SecretFilter::Named(names) | SecretFilter::Deleted(names) => names.to_vec(),
            SecretFilter::Under(path) => {
                self.names(FilterNameStringType::Name, &path[SecretBackend::PREFIX.len()..]).await?
            }
            SecretFilter::Tagged(_, key) => self.names(FilterNameStringType::TagKey, key).await?,
        };
        let each = Vec::from_iter(
            names
                .into_iter()
                .map(|name| self.listing(name, matches!(which, SecretFilter::Deleted(_)))),
        );
        Ok(concurrently(each).await?.into_iter().flatten().collect())
    }

    async fn shares(&self, name: &SecretName, here: &Account) -> AwsResult<Vec<String>> {
        Ok(self
            .policy(name)
            .await?
            .and_then(|(policy, _)| outsiders(&policy, here))
            .into_iter()
            .collect())
    }

    async fn all_tags(&self, name: &SecretName) -> AwsResult<Option<Tags>> {
        let secret = self.describe_one(name).await?.filter(|it| it.deleted_date.is_none());
        Ok(secret.map(|it| tags(it.tags)))
    }

    async fn has_policy(&self, name: &SecretName) -> AwsResult<bool> {
        Ok(self.policy(name).await?.is_some())
    }
}

#[async_trait]
impl SecretWriter for SecretsManager {
    async fn create(
        &self,
        name: &SecretName,
        value: &SecretValue,
        like: &Metadata,
        token: &str,
    ) -> AwsResult<()> {
        self.learn(value);
        let tags = Vec::from_iter(
            like.tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()),
        );
        let request = (self.client.create_secret())
            .name(name.bare())
            .secret_string(value.expose())
            .client_request_token(token)
            .set_kms_key_id(like.key.clone())
            .set_description(like.description.clone())
            .set_tags(Some(tags).filter(|tags| !tags.is_empty()));
        self.caller
            .call(CREATE, name, || request.clone().send())
            .await
            .map(drop)
            .map_err(AwsError::without_quotation)
    }

    async fn overwrite(
        &self,
        name: &SecretName,
        value: &SecretValue,
        _: &Metadata,
        token: &str,
    ) -> AwsResult<()> {
        self.put(name, value, token, CURRENT).await
    }

    async fn set_tag(&self, name: &SecretName, key: &str, value: Option<&str>) -> AwsResult<()> {
        let reply = match value.map(|value| Tag::builder().key(key).value(value).build()) {
            Some(tag) => {
                let send =
                    || self.client.tag_resource().secret_id(name.bare()).tags(tag.clone()).send();
                self.caller.call(TAG, name, send).await.map(drop)
            }
            None => {
                let send =
                    || self.client.untag_resource().secret_id(name.bare()).tag_keys(key).send();
                self.caller.call(UNTAG, name, send).await.map(drop)
            }
        };
        found(reply, ABSENT).map(drop)
    }

    async fn delete(&self, names: &[SecretName], removal: DeletionMode) -> AwsResult<()> {
        for name in names {
            let request = self.client.delete_secret().secret_id(name.bare());
            let request = match removal {
                DeletionMode::Recoverable => request.recovery_window_in_days(RECOVERY_DAYS),
                DeletionMode::Final => request.force_delete_without_recovery(true),
            };
            found(self.caller.call(DELETE, name, || request.clone().send()).await, ABSENT)?;
        }
        Ok(())
    }

    async fn recover(&self, name: &SecretName) -> AwsResult<()> {
        self.caller
            .call(RESTORE, name, || self.client.restore_secret().secret_id(name.bare()).send())
            .await
            .map(drop)
    }

    async fn copy_policy(
        &self,
        old: &SecretName,
        new: &SecretName,
        which: PolicyStatements,
    ) -> AwsResult<()> {
        let Some((policy, old_arn)) = self.policy(old).await? else { return Ok(()) };
        let Some(policy) =
            (if which == PolicyStatements::All { Some(policy) } else { denials(&policy) })
        else {
            return Ok(());
        };
        let new_arn = self.describe_one(new).await?.and_then(|it| it.arn);
        let policy = policy
            .replace(&old_arn, &new_arn.ok_or_else(|| AwsError::malformed(DESCRIBE.action, new))?);
        let send = || {
            self.client.put_resource_policy().secret_id(new.bare()).resource_policy(&policy).send()
        };
        self.caller.call(PUT_POLICY, new, send).await.map(drop)
    }

    async fn copy_version(
        &self,
        old: &SecretName,
        new: &SecretName,
        pin: &VersionSelector,
    ) -> AwsResult<()> {
        let Some(StoredValue { value, edition }) = self.get(old, pin).await? else {
            return Err(AwsError::unusable(
                GET.action,
                old,
                "a version that a reference selects does not exist",
            ));
        };
        let id = edition.version.to_string();
        // A version without a label may be thrown away.
        let stage = pin.stage.clone().unwrap_or_else(|| format!("changeover-{id}"));
        if self.read_version(new, edition.version).await?.is_none() {
            return self.put(new, &value, &id, &stage).await;
        }
        let request = self
            .client
            .update_secret_version_stage()
            .secret_id(new.bare())
            .version_stage(stage)
            .move_to_version_id(id);
        self.caller.call(STAGE, new, || request.clone().send()).await.map(drop)
    }
}

fn tags(tags: Option<Vec<Tag>>) -> Tags {
    tags.into_iter()
        .flatten()
        .filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())))
        .collect()
}

fn edition(
    id: Option<&str>,
    at: Option<aws_smithy_types::DateTime>,
    arn: Option<&str>,
) -> Option<SecretVersion> {
    let suffix = arn?.rsplit('-').next()?.parse().ok();
    Some(SecretVersion {
        version: VersionId::Id(id?.parse().ok()?),
        written_at: timestamp(at),
        suffix,
    })
}

fn obstacle(secret: &DescribeSecretOutput, has_value: bool) -> Option<String> {
    let replicated = !secret.replication_status().is_empty()
        || secret.primary_region.is_some()
        || !secret.cross_account_replicas().is_empty()
        || secret.cross_account_primary.is_some();
    Some(if let Some(date) = timestamp(secret.deleted_date) {
        format!(
            "it is scheduled for deletion (dated {}), and keeps its name until then",
            date.strftime("%Y-%m-%d")
        )
    } else if let Some(owner) = secret.owning_service() {
        format!("{} owns it, and only that service may change it", inert(owner))
    } else if secret.rotation_enabled == Some(true) {
        "it rotates automatically, and a copy would go stale at its next rotation".into()
    } else if replicated {
        "it is replicated, and neither its replicas nor their readers would move".into()
    } else if !has_value {
        "it has no value yet".into()
    } else {
        return None;
    })
}
