//! ECS operations on the tags of clusters, services and task definitions.

use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};
use super::json::{array, last_segment, required_str};
use super::services::service_arn;
use crate::sim::account::Account;

/// Calls `edit` on the tags of the resource that the request's `resourceArn` identifies.
fn edit_tags<T>(
    account: &mut Account,
    input: &Value,
    edit: impl FnOnce(&mut Vec<Value>) -> T,
) -> ApiResult<T> {
    let arn = required_str(input, "resourceArn")?;
    let Account { resources, services, clusters, cluster_tags, .. } = account;
    if let Some(revision) = resources.revisions.get_mut(arn) {
        return Ok(edit(&mut revision.tags));
    }
    if let Some(service) = services.iter_mut().find(|it| service_arn(resources, it) == arn) {
        let mut tags = array(&service.settings, "tags").to_vec();
        let result = edit(&mut tags);
        service.settings["tags"] = if tags.is_empty() { Value::Null } else { json!(tags) };
        return Ok(result);
    }
    if arn.contains(":cluster/") && clusters.contains(last_segment(arn)) {
        return Ok(edit(cluster_tags.entry(last_segment(arn).into()).or_default()));
    }
    Err(ApiError::invalid_parameter("The specified resource could not be found."))
}

/// Handles ECS's ListTagsForResource.
pub fn list(account: &mut Account, input: &Value) -> ApiResult {
    edit_tags(account, input, |tags| json!({"tags": tags}))
}

/// Handles ECS's TagResource.
pub fn add(account: &mut Account, input: &Value) -> ApiResult {
    let added = array(input, "tags");
    edit_tags(account, input, |tags| {
        tags.retain(|tag| added.iter().all(|new| new["key"] != tag["key"]));
        tags.extend_from_slice(added);
        json!({})
    })
}

/// Handles ECS's UntagResource.
pub fn remove(account: &mut Account, input: &Value) -> ApiResult {
    edit_tags(account, input, |tags| {
        tags.retain(|tag| !array(input, "tagKeys").contains(&tag["key"]));
        json!({})
    })
}
