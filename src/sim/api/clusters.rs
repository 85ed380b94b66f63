//! ECS operations on clusters.

use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};
use super::json::{PageSize, last_segment, missing_resource, paginate, string_list};
use crate::sim::account::Account;
use crate::sim::resources::Resources;

impl Account {
    /// Returns the name of an existing cluster, given its name or ARN. A null value means the
    /// cluster `default`.
    pub(super) fn find_cluster<'a>(&self, name_or_arn: &'a Value) -> ApiResult<&'a str> {
        let name = last_segment(name_or_arn.as_str().unwrap_or("default"));
        if self.clusters.contains(name) {
            Ok(name)
        } else {
            Err(ApiError::new("ClusterNotFoundException", "Cluster not found."))
        }
    }
}

/// Returns the ARN of the cluster `name`.
pub(super) fn cluster_arn(resources: &Resources, name: &str) -> String {
    resources.arn("ecs", &format!("cluster/{name}"))
}

fn cluster_json(account: &Account, name: &str, status: &str) -> Value {
    let arn = cluster_arn(&account.resources, name);
    let tags = account.cluster_tags.get(name).cloned().unwrap_or_default();
    json!({"clusterName": name, "clusterArn": arn, "status": status, "tags": tags})
}

/// Handles CreateCluster.
pub fn create(account: &mut Account, input: &Value) -> ApiResult {
    let name = input["clusterName"].as_str().unwrap_or("default");
    account.clusters.insert(name.into());
    if let Some(tags) = input["tags"].as_array() {
        account.cluster_tags.insert(name.into(), tags.clone());
    }
    Ok(json!({"cluster": cluster_json(account, name, "ACTIVE")}))
}

/// Handles ListClusters.
pub fn list(account: &mut Account, input: &Value) -> ApiResult {
    let arns = account.clusters.iter().map(|name| json!(cluster_arn(&account.resources, name)));
    paginate(input, "clusterArns", arns.collect(), PageSize { default: 100, max: 100 })
}

/// Handles DescribeClusters.
pub fn describe(account: &mut Account, input: &Value) -> ApiResult {
    let mut clusters = Vec::new();
    let mut failures = Vec::new();
    for requested in string_list(input, "clusters", 100)? {
        match account.find_cluster(&json!(requested)) {
            Ok(name) => clusters.push(cluster_json(account, name, "ACTIVE")),
            Err(_) => failures.push(missing_resource(requested)),
        }
    }
    Ok(json!({"clusters": clusters, "failures": failures}))
}

/// Handles DeleteCluster.
pub fn delete(account: &mut Account, input: &Value) -> ApiResult {
    let name = account.find_cluster(&input["cluster"])?;
    if account.services.iter().any(|service| service.cluster == name) {
        let message = "The Cluster cannot be deleted while Services are active.";
        return Err(ApiError::new("ClusterContainsServicesException", message));
    }
    let description = cluster_json(account, name, "INACTIVE");
    account.clusters.remove(name);
    account.cluster_tags.remove(name);
    Ok(json!({"cluster": description}))
}
