//! Handles IAM's operations on users and their access keys.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};
use super::json::required_str;
use crate::sim::access_key::{AccessKey, KEY_ID_PREFIX, KeyStatus};
use crate::sim::account::Account;
use crate::sim::time::Millis;

const MAX_KEYS_PER_USER: usize = 2;

/// Formats a time as IAM does, in whole seconds.
fn date(time: Millis) -> String {
    Timestamp::from_second(time / 1000).unwrap_or_default().to_string()
}

fn not_found(what: &str) -> ApiError {
    ApiError::new("NoSuchEntity", format!("The {what} cannot be found."))
}

fn existing_user<'a>(account: &Account, input: &'a Value) -> ApiResult<&'a str> {
    let user = required_str(input, "UserName")?;
    if account.resources.iam_users.contains(user) { Ok(user) } else { Err(not_found("user")) }
}

fn describe_user(account: &Account, user: &str) -> Value {
    json!({"User": {
        "Arn": account.resources.arn("iam", &format!("user/{user}")),
        "UserName": user,
        "UserId": "AIDASIMULATED",
        "Path": "/",
        "CreateDate": "2026-01-01T00:00:00Z",
    }})
}

/// Handles CreateUser.
pub fn create_user(account: &mut Account, input: &Value) -> ApiResult {
    let user = required_str(input, "UserName")?;
    if !account.resources.iam_users.insert(user.into()) {
        return Err(ApiError::new("EntityAlreadyExists", "A user with that name already exists."));
    }
    Ok(describe_user(account, user))
}

/// Handles GetUser.
pub fn get_user(account: &mut Account, input: &Value) -> ApiResult {
    Ok(describe_user(account, existing_user(account, input)?))
}

fn describe_key(key: &AccessKey, status: KeyStatus) -> Value {
    json!({
        "UserName": key.user,
        "AccessKeyId": key.id,
        "Status": status,
        "CreateDate": date(key.created_at),
    })
}

/// Handles CreateAccessKey.
pub fn create(account: &mut Account, input: &Value) -> ApiResult {
    let user = existing_user(account, input)?;
    let resources = &mut account.resources;
    let keys = resources.access_keys.iter();
    if keys.filter(|key| key.user == user && key.status != KeyStatus::Absent).count()
        >= MAX_KEYS_PER_USER
    {
        let message = format!("Cannot exceed quota for AccessKeysPerUser: {MAX_KEYS_PER_USER}");
        return Err(ApiError::new("LimitExceeded", message));
    }
    let key = AccessKey {
        user: user.into(),
        id: format!("{KEY_ID_PREFIX}{:.13}", resources.rng.hex().to_uppercase()),
        secret: format!("{}/+Secret", resources.rng.hex()),
        status: KeyStatus::Active,
        previous_status: KeyStatus::Absent,
        created_at: account.now,
        changed_at: account.now,
        recorded_uses: Vec::new(),
        is_used_elsewhere: false,
    };
    let mut description = describe_key(&key, key.status);
    description["SecretAccessKey"] = json!(key.secret);
    resources.access_keys.push(key);
    Ok(json!({"AccessKey": description}))
}

/// Returns the status of `key` that a request sees, which may be stale.
fn visible_status(account: &mut Account, key: &AccessKey) -> KeyStatus {
    if account.next_read_is_stale(key.changed_at) { key.previous_status } else { key.status }
}

/// Handles ListAccessKeys.
pub fn list(account: &mut Account, input: &Value) -> ApiResult {
    let user = existing_user(account, input)?;
    let mut listed = Vec::new();
    for key in account.resources.access_keys.clone().iter().filter(|key| key.user == user) {
        match visible_status(account, key) {
            KeyStatus::Absent => {}
            status => listed.push(describe_key(key, status)),
        }
    }
    Ok(json!({"AccessKeyMetadata": listed, "IsTruncated": false}))
}

/// Returns the key in `input`. If `input` names a user too, it must be that user's.
fn existing_key<'a>(account: &'a mut Account, input: &Value) -> ApiResult<&'a mut AccessKey> {
    let id = required_str(input, "AccessKeyId")?;
    let user = input["UserName"].as_str();
    let mut keys = account.resources.access_keys.iter_mut();
    let key = keys.find(|key| key.id == id && user.is_none_or(|user| key.user == user));
    key.filter(|key| key.status != KeyStatus::Absent).ok_or_else(|| not_found("access key"))
}

/// Handles UpdateAccessKey.
pub fn update(account: &mut Account, input: &Value) -> ApiResult {
    let status = match required_str(input, "Status")? {
        "Active" => KeyStatus::Active,
        "Inactive" => KeyStatus::Inactive,
        _ => return Err(ApiError::validation("Status must be Active or Inactive.")),
    };
    let now = account.now;
    existing_key(account, input)?.set_status(status, now);
    Ok(json!({}))
}

/// Handles DeleteAccessKey.
pub fn delete(account: &mut Account, input: &Value) -> ApiResult {
    let now = account.now;
    existing_key(account, input)?.set_status(KeyStatus::Absent, now);
    Ok(json!({}))
}

/// Handles GetAccessKeyLastUsed. Every use is shown as a call to S3.
pub fn get_last_used(account: &mut Account, input: &Value) -> ApiResult {
    let key = existing_key(account, input)?.clone();
    let last_used = match key.shown_use(&account.resources.timing, account.now) {
        Some(at) => {
            let region = &account.resources.region;
            json!({"LastUsedDate": date(at), "ServiceName": "s3", "Region": region})
        }
        None => json!({"ServiceName": "N/A", "Region": "N/A"}),
    };
    Ok(json!({"UserName": key.user, "AccessKeyLastUsed": last_used}))
}

/// Handles a GetCallerIdentity that is signed with the key `id`. The signature is not verified.
pub fn identify_key(account: &mut Account, id: &str) -> ApiResult {
    let keys = &account.resources.access_keys;
    let found = keys.iter().position(|key| key.id == id).map(|index| (index, keys[index].clone()));
    let Some((index, key)) =
        found.filter(|(_, key)| visible_status(account, key) == KeyStatus::Active)
    else {
        let message = "The security token included in the request is invalid.";
        return Err(ApiError::new("InvalidClientTokenId", message));
    };
    let resources = &mut account.resources;
    resources.access_keys[index].note_use(&resources.timing, account.now);
    Ok(json!({
        "Account": resources.account_id,
        "Arn": resources.arn("iam", &format!("user/{}", key.user)),
        "UserId": "AIDASIMULATED",
    }))
}
