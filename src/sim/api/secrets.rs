//! Secrets Manager operations.

use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};
use super::json::{PageSize, array, paginate, required_str, timestamp, without_nulls};
use crate::sim::account::Account;
use crate::sim::secret::{
    CURRENT_STAGE, MARKED_FOR_DELETION, NOT_FOUND, SECRETS_MANAGER_PREFIX, ScheduledDeletion,
    Secret, Version,
};
use crate::sim::time::{DAY, Millis};

/// How long a deletion without recovery takes. AWS performs it in the background.
const FORCED_DELETION_DELAY: Millis = 3000;
const MAX_VALUE_BYTES: usize = 65_536;

fn not_found() -> ApiError {
    ApiError::new("ResourceNotFoundException", NOT_FOUND)
}

fn already_exists(message: impl Into<String>) -> ApiError {
    ApiError::new("ResourceExistsException", message)
}

/// Fails if the secret is scheduled for deletion.
fn ensure_not_deleted(secret: &Secret) -> ApiResult<()> {
    if secret.deletion.is_some() {
        return Err(ApiError::new("InvalidRequestException", MARKED_FOR_DELETION));
    }
    Ok(())
}

/// Fails if another AWS service manages the secret.
fn ensure_not_managed(secret: &Secret) -> ApiResult<()> {
    if secret.settings["OwningService"].as_str().is_some_and(|owner| !owner.is_empty()) {
        let message = "Only the service that manages this secret can change it.";
        return Err(ApiError::new("InvalidRequestException", message));
    }
    Ok(())
}

impl Account {
    /// Returns the name of the secret that the input's `SecretId` identifies.
    fn requested_secret_name(&self, input: &Value) -> ApiResult<String> {
        Ok(self.resources.secret_name(required_str(input, "SecretId")?).into())
    }

    /// Returns the requested secret and its name. Shortly after a write, this may be the secret's
    /// previous state.
    fn read_secret(&mut self, input: &Value) -> ApiResult<(String, Secret)> {
        let name = self.requested_secret_name(input)?;
        let secret = match self.consistency.previous_secrets.get(&name).cloned() {
            Some((changed_at, previous)) if self.next_read_is_stale(changed_at) => previous,
            _ => self.resources.secrets.get(&name).cloned(),
        };
        Ok((name, secret.ok_or_else(not_found)?))
    }

    /// Stores `secret`, keeps its previous state for stale reads, and returns the output that write
    /// operations have in common.
    fn store_secret(&mut self, name: &str, secret: Secret) -> Value {
        let version_id = secret.versions.last().map(|version| &version.id);
        let output = json!({"ARN": secret.arn, "Name": name, "VersionId": version_id});
        let previous = self.resources.secrets.insert(name.into(), secret);
        self.consistency.previous_secrets.insert(name.into(), (self.now, previous));
        without_nulls(output)
    }

    /// Applies `edit` to the requested secret. If `edit` fails, the secret is unchanged.
    fn edit_secret(
        &mut self,
        input: &Value,
        edit: impl FnOnce(&mut Secret) -> ApiResult<()>,
    ) -> ApiResult {
        let name = self.requested_secret_name(input)?;
        let mut secret = self.resources.secrets.get(&name).cloned().ok_or_else(not_found)?;
        edit(&mut secret)?;
        Ok(self.store_secret(&name, secret))
    }

    /// Builds the version that the input describes, with no staging labels.
    fn new_version(&mut self, input: &Value) -> ApiResult<Version> {
        let value = required_str(input, "SecretString")?.to_owned();
        let token = input["ClientRequestToken"].as_str();
        let id = token.map_or_else(|| self.resources.rng.hex(), String::from);
        if !(32..=64).contains(&id.len()) || !(1..=MAX_VALUE_BYTES).contains(&value.len()) {
            let message = "The token or the value has a length that is not allowed.";
            return Err(ApiError::invalid_parameter(message));
        }
        Ok(Version { id, value, stages: [].into(), created_at: self.now })
    }

    /// Fails with `error_code` if the `KmsKeyId` in `settings` is disabled.
    fn check_secret_key(&self, settings: &Value, error_code: &'static str) -> ApiResult<()> {
        let key = settings["KmsKeyId"].as_str().unwrap_or_default();
        if self.resources.is_kms_key_disabled(key) {
            return Err(ApiError::new(error_code, format!("{key} is disabled.")));
        }
        Ok(())
    }
}

fn add_tags(secret: &mut Secret, input: &Value) -> ApiResult<()> {
    for tag in array(input, "Tags") {
        let key = required_str(tag, "Key")?;
        if key.starts_with("aws:") {
            return Err(ApiError::invalid_parameter("You can't use the prefix aws: in a tag."));
        }
        secret.tags.insert(key.into(), required_str(tag, "Value")?.into());
    }
    if secret.tags.len() > 50 {
        return Err(ApiError::invalid_parameter("There are too many tags."));
    }
    Ok(())
}

/// Handles CreateSecret, with or without a value. Repeating a request with the same token and
/// value succeeds.
///
/// A scenario may add the field `OwningService`, which AWS does not have, to act as that service.
/// Only such a secret may have a `!` in its name.
pub fn create(account: &mut Account, input: &Value) -> ApiResult {
    let name = required_str(input, "Name")?;
    let version = input.get("SecretString").map(|_| account.new_version(input)).transpose()?;
    let punctuation = if input["OwningService"].is_string() { "/_+=.@-!" } else { "/_+=.@-" };
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    if name.is_empty() || !name.chars().all(is_allowed) {
        return Err(ApiError::validation("Invalid name."));
    }
    if let Some(existing) = account.resources.secrets.get(name) {
        if existing.deletion.is_some() {
            let message = "You can't create this secret because a secret with this name is \
                           already scheduled for deletion.";
            return Err(ApiError::new("InvalidRequestException", message));
        }
        if let Some(version) = &version
            && let Some(same_token) = existing.version(None, Some(&version.id))
            && same_token.value == version.value
        {
            return Ok(json!({"ARN": existing.arn, "Name": name, "VersionId": version.id}));
        }
        let message = format!("The operation failed because the secret {name} already exists.");
        return Err(already_exists(message));
    }
    account.check_secret_key(input, "EncryptionFailure")?;
    let suffix = account.resources.rng.hex();
    let current = |version| Version { stages: [CURRENT_STAGE.into()].into(), ..version };
    let mut secret = Secret {
        arn: account.resources.arn("secretsmanager", &format!("secret:{name}-{}", &suffix[..6])),
        settings: without_nulls(json!({
            "KmsKeyId": input["KmsKeyId"],
            "Description": input["Description"],
            "ReplicationStatus": input["AddReplicaRegions"],
            "OwningService": input["OwningService"],
        })),
        versions: Vec::from_iter(version.map(current)),
        tags: [].into(),
        policy: None,
        deletion: None,
    };
    add_tags(&mut secret, input)?;
    Ok(account.store_secret(name, secret))
}

/// Handles PutSecretValue.
pub fn put(account: &mut Account, input: &Value) -> ApiResult {
    let version = account.new_version(input)?;
    let stages = match input["VersionStages"].as_array() {
        Some(stages) => stages.iter().filter_map(Value::as_str).collect(),
        None => vec![CURRENT_STAGE],
    };
    account.edit_secret(input, |secret| {
        ensure_not_deleted(secret)?;
        ensure_not_managed(secret)?;
        match secret.version(None, Some(&version.id)) {
            // A repeated request changes nothing, even if the staging label has since been moved.
            Some(stored) if stored.value == version.value => return Ok(()),
            Some(_) => return Err(already_exists("You can't modify an existing version.")),
            None => secret.versions.push(version.clone()),
        }
        for stage in stages {
            secret.move_stage(stage, &version.id);
        }
        Ok(())
    })
}

/// Handles UpdateSecretVersionStage.
pub fn move_stage(account: &mut Account, input: &Value) -> ApiResult {
    let stage = required_str(input, "VersionStage")?;
    let target_id = required_str(input, "MoveToVersionId")?;
    account.edit_secret(input, |secret| {
        ensure_not_deleted(secret)?;
        secret.version(None, Some(target_id)).ok_or_else(not_found)?;
        if let Some(labelled) = secret.version(Some(stage), None)
            && labelled.id != target_id
            && input["RemoveFromVersionId"] != labelled.id
        {
            return Err(ApiError::invalid_parameter(
                "The staging label is attached to another version, which RemoveFromVersionId \
                 must name.",
            ));
        }
        secret.move_stage(stage, target_id);
        Ok(())
    })
}

/// Handles GetSecretValue.
pub fn get(account: &mut Account, input: &Value) -> ApiResult {
    let (name, secret) = account.read_secret(input)?;
    ensure_not_deleted(&secret)?;
    account.check_secret_key(&secret.settings, "DecryptionFailure")?;
    let version = secret
        .version(input["VersionStage"].as_str(), input["VersionId"].as_str())
        .ok_or_else(not_found)?;
    Ok(json!({
        "ARN": secret.arn,
        "Name": name,
        "VersionId": version.id,
        "SecretString": version.value,
        "VersionStages": version.stages,
        "CreatedDate": timestamp(version.created_at),
    }))
}

/// Returns the versions that have a staging label. DescribeSecret does not list the others.
fn labelled_versions(secret: &Secret) -> impl Iterator<Item = &Version> {
    secret.versions.iter().filter(|version| !version.stages.is_empty())
}

fn secret_json(name: &str, secret: &Secret) -> Value {
    let mut fields = secret.settings.clone();
    fields["ARN"] = json!(secret.arn);
    fields["Name"] = json!(name);
    fields["Tags"] =
        secret.tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
    fields["DeletedDate"] = json!(secret.deletion.map(|deletion| timestamp(deletion.requested_at)));
    fields["VersionIdsToStages"] =
        labelled_versions(secret).map(|version| (&version.id, json!(version.stages))).collect();
    without_nulls(fields)
}

/// Handles DescribeSecret.
pub fn describe(account: &mut Account, input: &Value) -> ApiResult {
    let (name, secret) = account.read_secret(input)?;
    Ok(secret_json(&name, &secret))
}

/// Handles ListSecretVersionIds.
pub fn list_versions(account: &mut Account, input: &Value) -> ApiResult {
    let (_, secret) = account.read_secret(input)?;
    let is_listed =
        |version: &&Version| input["IncludeDeprecated"] == true || !version.stages.is_empty();
    let versions = secret.versions.iter().filter(is_listed).map(|version| {
        json!({
            "VersionId": version.id,
            "VersionStages": version.stages,
            "CreatedDate": timestamp(version.created_at),
        })
    });
    paginate(input, "Versions", versions.collect(), PageSize { default: 100, max: 100 })
}

/// Handles ListSecrets, with the `name` and `tag-key` filters.
pub fn list(account: &mut Account, input: &Value) -> ApiResult {
    let mut secrets: Vec<_> = account.resources.secrets.iter().collect();
    if input["IncludePlannedDeletion"] != true {
        secrets.retain(|(_, secret)| secret.deletion.is_none());
    }
    for filter in array(input, "Filters") {
        let prefixes: Vec<_> = array(filter, "Values").iter().filter_map(Value::as_str).collect();
        let has_prefix = |text: &String| prefixes.iter().any(|prefix| text.starts_with(prefix));
        match required_str(filter, "Key")? {
            "name" => secrets.retain(|(name, _)| has_prefix(name)),
            "tag-key" => secrets.retain(|(_, secret)| secret.tags.keys().any(has_prefix)),
            other => return Err(ApiError::not_modelled(&format!("the filter {other}"))),
        }
    }
    let descriptions = secrets.iter().map(|(name, secret)| secret_json(name, secret));
    paginate(input, "SecretList", descriptions.collect(), PageSize { default: 100, max: 100 })
}

/// Handles GetResourcePolicy.
pub fn get_policy(account: &mut Account, input: &Value) -> ApiResult {
    let (name, secret) = account.read_secret(input)?;
    ensure_not_deleted(&secret)?;
    Ok(without_nulls(json!({"ARN": secret.arn, "Name": name, "ResourcePolicy": secret.policy})))
}

/// Handles PutResourcePolicy.
pub fn put_policy(account: &mut Account, input: &Value) -> ApiResult {
    let policy = required_str(input, "ResourcePolicy")?;
    account.edit_secret(input, |secret| {
        ensure_not_deleted(secret)?;
        secret.policy = Some(policy.into());
        Ok(())
    })
}

/// Handles TagResource.
pub fn tag(account: &mut Account, input: &Value) -> ApiResult {
    account.edit_secret(input, |secret| {
        ensure_not_deleted(secret)?;
        add_tags(secret, input)
    })
}

/// Handles UntagResource.
pub fn untag(account: &mut Account, input: &Value) -> ApiResult {
    account.edit_secret(input, |secret| {
        ensure_not_deleted(secret)?;
        secret.tags.retain(|key, _| !array(input, "TagKeys").contains(&json!(key)));
        Ok(())
    })
}

/// Handles RotateSecret. It turns rotation on, and the `password` in a JSON value changes at once.
pub fn rotate(account: &mut Account, input: &Value) -> ApiResult {
    let id = account.resources.rng.hex();
    let password = account.resources.rng.hex();
    let created_at = account.now;
    account.edit_secret(input, |secret| {
        ensure_not_deleted(secret)?;
        secret.settings["RotationEnabled"] = json!(true);
        let current = secret.version(None, None).map_or("", |version| &version.value);
        let mut login: Value = serde_json::from_str(current).unwrap_or_default();
        if let Some(old_password) = login.get_mut("password") {
            *old_password = password.into();
            let value = login.to_string();
            secret.versions.push(Version { id: id.clone(), value, stages: [].into(), created_at });
            secret.move_stage(CURRENT_STAGE, &id);
        }
        Ok(())
    })
}

/// Handles DeleteSecret, and counts the deletion if a workload still references the secret.
pub fn delete(account: &mut Account, input: &Value) -> ApiResult {
    let name = account.requested_secret_name(input)?;
    let is_forced = input["ForceDeleteWithoutRecovery"] == true;
    let delay = match input["RecoveryWindowInDays"].as_i64() {
        None if is_forced => FORCED_DELETION_DELAY,
        None => 30 * DAY,
        Some(days @ 7..=30) if !is_forced => days * DAY,
        Some(_) => {
            return Err(ApiError::invalid_parameter(
                "The recovery window must be 7 to 30 days, and excludes a forced deletion.",
            ));
        }
    };
    // As in AWS, a forced deletion succeeds even if the secret does not exist.
    if is_forced && !account.resources.secrets.contains_key(&name) {
        return Ok(json!({"Name": name}));
    }
    let deletion = ScheduledDeletion {
        requested_at: account.now,
        completes_at: account.now + delay,
        recoverable: !is_forced,
    };
    let output = account.edit_secret(input, |secret| {
        ensure_not_managed(secret)?;
        if !is_forced {
            ensure_not_deleted(secret)?;
        }
        if !array(&secret.settings, "ReplicationStatus").is_empty() {
            let message = "You can't delete a secret that still has replica regions.";
            return Err(ApiError::invalid_parameter(message));
        }
        secret.deletion = Some(deletion);
        Ok(())
    })?;
    if account.is_referenced(&format!("{SECRETS_MANAGER_PREFIX}{name}")) {
        account.resources.counters.deleted_while_referenced += 1;
    }
    Ok(output)
}

/// Handles RestoreSecret. A forced deletion cannot be cancelled.
pub fn restore(account: &mut Account, input: &Value) -> ApiResult {
    account.edit_secret(input, |secret| {
        if secret.deletion.is_some_and(|deletion| deletion.recoverable) {
            secret.deletion = None;
        }
        ensure_not_deleted(secret)
    })
}
