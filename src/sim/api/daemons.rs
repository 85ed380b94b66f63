//! ECS operations on managed daemons. Each daemon has one revision and runs no simulated tasks.

use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};
use super::json::{PageSize, missing_resource, paginate, required_str, string_list};
use crate::sim::account::Account;

/// Returns a daemon's `cluster/name` key and the ARN of its task definition, given the ARN of the
/// daemon or of its revision.
fn find_daemon<'a>(account: &'a Account, arn: &str) -> ApiResult<(&'a String, &'a String)> {
    let cluster_and_name: Vec<_> = arn.split('/').skip(1).take(2).collect();
    let found = account.other_workloads.daemons.get_key_value(&cluster_and_name.join("/"));
    found.ok_or_else(|| ApiError::new("DaemonNotFoundException", "Daemon not found."))
}

fn daemon_arn(account: &Account, key: &str) -> String {
    account.resources.arn("ecs", &format!("daemon/{key}"))
}

/// Handles RegisterDaemonTaskDefinition.
pub fn register(account: &mut Account, input: &Value) -> ApiResult {
    let family = required_str(input, "family")?;
    let prefix = account.resources.arn("ecs", &format!("daemon-task-definition/{family}:"));
    let definitions = &mut account.other_workloads.daemon_definitions;
    let number = definitions.keys().filter(|arn| arn.starts_with(&prefix)).count() + 1;
    let arn = format!("{prefix}{number}");
    definitions.insert(arn.clone(), input.clone());
    Ok(json!({"daemonTaskDefinitionArn": arn}))
}

/// Handles DescribeDaemonTaskDefinition.
pub fn describe_definition(account: &mut Account, input: &Value) -> ApiResult {
    let arn = required_str(input, "daemonTaskDefinition")?;
    match account.other_workloads.daemon_definitions.get(arn) {
        Some(definition) => Ok(json!({"daemonTaskDefinition": definition})),
        None => Err(ApiError::new("ClientException", "Unable to describe it.")),
    }
}

/// Handles CreateDaemon.
pub fn create(account: &mut Account, input: &Value) -> ApiResult {
    let cluster = account.find_cluster(&input["clusterArn"])?;
    let key = format!("{cluster}/{}", required_str(input, "daemonName")?);
    let definition_arn = required_str(input, "daemonTaskDefinitionArn")?;
    let arn = daemon_arn(account, &key);
    account.other_workloads.daemons.insert(key, definition_arn.into());
    Ok(json!({"daemonArn": arn, "status": "ACTIVE"}))
}

/// Handles ListDaemons.
pub fn list(account: &mut Account, input: &Value) -> ApiResult {
    let prefix = format!("{}/", account.find_cluster(&input["clusterArn"])?);
    let keys = account.other_workloads.daemons.keys().filter(|key| key.starts_with(&prefix));
    let summaries =
        keys.map(|key| json!({"daemonArn": daemon_arn(account, key), "status": "ACTIVE"}));
    paginate(input, "daemonSummariesList", summaries.collect(), PageSize { default: 100, max: 100 })
}

/// Handles DescribeDaemon.
pub fn describe(account: &mut Account, input: &Value) -> ApiResult {
    let arn = required_str(input, "daemonArn")?;
    let (key, _) = find_daemon(account, arn)?;
    let revision_arn = account.resources.arn("ecs", &format!("daemon-revision/{key}/1"));
    Ok(json!({"daemon": {
        "daemonArn": arn,
        "status": "ACTIVE",
        "currentRevisions": [{"arn": revision_arn}],
    }}))
}

/// Handles DescribeDaemonRevisions.
pub fn describe_revisions(account: &mut Account, input: &Value) -> ApiResult {
    let mut revisions = Vec::new();
    let mut failures = Vec::new();
    for arn in string_list(input, "daemonRevisionArns", 20)? {
        match find_daemon(account, arn) {
            Ok((_, definition_arn)) => revisions.push(json!({
                "daemonRevisionArn": arn,
                "daemonTaskDefinitionArn": definition_arn,
            })),
            Err(_) => failures.push(missing_resource(arn)),
        }
    }
    Ok(json!({"daemonRevisions": revisions, "failures": failures}))
}
