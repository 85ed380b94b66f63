//! Reads, tests and changes the access keys of IAM users.

use std::sync::Arc;

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_sdk_iam::types::{AccessKeyMetadata, StatusType};
use jiff::Timestamp;

use super::call::{Caller, Operation};
use super::connect::GET_CALLER_IDENTITY;
use super::convert::{last_segment, timestamp};
use super::error::none_if_missing;
use super::rate_limit::Quota;
use super::{AwsError, AwsResult};
use crate::domain::text::sanitize;
use crate::domain::{Credential, SecretValue};

const GET_USER: Operation = Operation::read("iam:GetUser", Quota::Policies);
const LIST: Operation = Operation::read("iam:ListAccessKeys", Quota::Policies);
const GET_LAST_USED: Operation = Operation::read("iam:GetAccessKeyLastUsed", Quota::Policies);
const CREATE: Operation = Operation::write("iam:CreateAccessKey", Quota::Policies);
const UPDATE: Operation = Operation::write("iam:UpdateAccessKey", Quota::Policies);
const DELETE: Operation = Operation::write("iam:DeleteAccessKey", Quota::Policies);

const NOT_FOUND: &str = "NoSuchEntity";
/// The error codes of a key that is unknown or inactive, and of a wrong secret access key.
const KEY_REFUSED: &[&str] = &["InvalidClientTokenId", "SignatureDoesNotMatch"];

/// How many access keys an IAM user can have, active or not.
pub const MAX_ACCESS_KEYS: usize = 2;

/// An access key, without its secret.
#[derive(Clone, Debug)]
pub struct AccessKey {
    pub id: String,
    pub status: KeyStatus,
    /// When it was created, by AWS's clock and in whole seconds.
    pub created_at: Timestamp,
}

/// Whether AWS accepts requests that are signed with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyStatus {
    Active,
    Inactive,
}

/// The last use of an access key that IAM shows.
#[derive(Clone, Debug)]
pub struct KeyUse {
    pub at: Timestamp,
    /// The AWS service that was called, such as `s3`.
    pub service: String,
    pub region: String,
}

/// Reads and tests access keys.
pub struct AccessKeys {
    iam: aws_sdk_iam::Client,
    config: SdkConfig,
    caller: Caller,
}

impl AccessKeys {
    /// Creates a client that sends its calls through `caller`.
    pub(super) fn new(config: &SdkConfig, caller: &Caller) -> Self {
        Self {
            iam: aws_sdk_iam::Client::new(config),
            config: config.clone(),
            caller: caller.clone(),
        }
    }

    /// Returns the ARN of an IAM user, which includes its path.
    pub async fn user_arn(&self, user: &str) -> AwsResult<String> {
        let send = || self.iam.get_user().user_name(user).send();
        let found = self.caller.call(GET_USER, user, send).await?.user;
        found
            .map(|it| sanitize(&it.arn))
            .ok_or_else(|| AwsError::incomplete_reply(GET_USER.action, user))
    }

    /// Returns the keys of an IAM user. A user that does not exist has none.
    pub async fn list(&self, user: &str) -> AwsResult<Vec<AccessKey>> {
        let send = |marker| self.iam.list_access_keys().user_name(user).set_marker(marker).send();
        let listing = self.caller.paginate(LIST, user, send, |page| {
            (Some(page.access_key_metadata), page.marker.filter(|_| page.is_truncated))
        });
        let listed = none_if_missing(listing.await, NOT_FOUND)?.unwrap_or_default();
        let keys: Option<_> = listed.into_iter().map(to_access_key).collect();
        keys.ok_or_else(|| AwsError::incomplete_reply(LIST.action, user))
    }

    /// Returns the key of `user` that has this ID, if it exists.
    pub async fn find(&self, user: &str, id: &str) -> AwsResult<Option<AccessKey>> {
        Ok(self.list(user).await?.into_iter().find(|key| key.id == id))
    }

    /// Returns whether `user` has a key with this ID, and it is active.
    pub async fn is_active(&self, user: &str, id: &str) -> AwsResult<bool> {
        Ok(self.find(user, id).await?.is_some_and(|key| key.status == KeyStatus::Active))
    }

    /// Returns the last use of a key, or `None` if IAM shows none.
    pub async fn last_use(&self, id: &str) -> AwsResult<Option<KeyUse>> {
        let send = || self.iam.get_access_key_last_used().access_key_id(id).send();
        let last_used = self.caller.call(GET_LAST_USED, id, send).await?.access_key_last_used;
        Ok(last_used.and_then(|it| {
            let at = timestamp(it.last_used_date)?;
            Some(KeyUse { at, service: sanitize(&it.service_name), region: sanitize(&it.region) })
        }))
    }

    /// Signs a request with `key`, which needs no permission. Returns why AWS does not accept the
    /// key as that of `user`, or `None` if it does. IAM counts this as a use of the key.
    pub async fn refusal_of(&self, user: &str, key: &Credential) -> AwsResult<Option<String>> {
        let credentials = Credentials::new(&key.id, key.secret.expose(), None, None, "rotator");
        let config =
            aws_sdk_sts::config::Builder::from(&self.config).credentials_provider(credentials);
        let sts = aws_sdk_sts::Client::from_conf(config.build());
        let caller = self.caller.with_fixed_credentials();
        match caller.call(GET_CALLER_IDENTITY, user, || sts.get_caller_identity().send()).await {
            Ok(identity) => {
                let owner = last_segment(identity.arn().unwrap_or_default());
                let is_right_user = owner.eq_ignore_ascii_case(user);
                Ok((!is_right_user).then(|| format!("the key belongs to {}", sanitize(&owner))))
            }
            Err(error) if error.rejects_credentials() && error.has_any_code(KEY_REFUSED) => {
                Ok(Some(error.describe_cause()))
            }
            Err(error) => Err(error),
        }
    }
}

fn to_access_key(key: AccessKeyMetadata) -> Option<AccessKey> {
    // A status that this version does not know may let the key work.
    let is_inactive = key.status? == StatusType::Inactive;
    Some(AccessKey {
        id: sanitize(&key.access_key_id?),
        status: if is_inactive { KeyStatus::Inactive } else { KeyStatus::Active },
        created_at: timestamp(key.create_date)?,
    })
}

/// Creates, activates, deactivates and deletes access keys.
#[derive(Clone)]
pub struct AccessKeyWriter(pub(super) Arc<AccessKeys>);

impl AccessKeyWriter {
    /// Creates a key. AWS never shows its secret again.
    pub async fn create(&self, user: &str) -> AwsResult<Credential> {
        let AccessKeys { iam, caller, .. } = &*self.0;
        let reply =
            caller.call(CREATE, user, || iam.create_access_key().user_name(user).send()).await?;
        let key = reply.access_key.filter(|key| !key.secret_access_key.is_empty());
        let key = key.ok_or_else(|| AwsError::incomplete_reply(CREATE.action, user))?;
        caller.mask.add_value(&key.secret_access_key);
        Ok(Credential {
            id: sanitize(&key.access_key_id),
            secret: SecretValue::new(key.secret_access_key),
        })
    }

    /// Activates or deactivates a key. Returns whether the key exists.
    pub async fn set_status(&self, user: &str, id: &str, status: KeyStatus) -> AwsResult<bool> {
        let AccessKeys { iam, caller, .. } = &*self.0;
        let status = match status {
            KeyStatus::Active => StatusType::Active,
            KeyStatus::Inactive => StatusType::Inactive,
        };
        let request = iam.update_access_key().user_name(user).access_key_id(id).status(status);
        let reply = caller.call(UPDATE, id, || request.clone().send()).await;
        Ok(none_if_missing(reply, NOT_FOUND)?.is_some())
    }

    /// Deletes a key permanently, if it exists.
    pub async fn delete(&self, user: &str, id: &str) -> AwsResult<()> {
        let AccessKeys { iam, caller, .. } = &*self.0;
        let send = || iam.delete_access_key().user_name(user).access_key_id(id).send();
        none_if_missing(caller.call(DELETE, id, send).await, NOT_FOUND).map(drop)
    }
}
