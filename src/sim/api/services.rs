//! ECS operations on services and service deployments.

use serde_json::{Value, json};

use super::clusters::cluster_arn;
use super::error::{ApiError, ApiResult};
use super::json::{
    PageSize, last_segment, missing_resource, paginate, required_str, string_list, timestamp,
    without_nulls,
};
use crate::sim::account::Account;
use crate::sim::resources::Resources;
use crate::sim::service::{Deployment, LifecycleStage, RolloutState, Service};
use crate::sim::task::{Task, TaskStatus};

/// The ID of the lifecycle hook at which a deployment pauses.
const PAUSE_HOOK_ID: &str = "approval";
const MAX_DESIRED_COUNT: u64 = 5000;
/// The UpdateService fields that the simulator supports.
const UPDATE_FIELDS: [&str; 5] =
    ["cluster", "service", "taskDefinition", "desiredCount", "forceNewDeployment"];

impl Account {
    /// Returns the index in `services` of the service with this name or ARN.
    pub(super) fn service_index(&self, cluster: &str, name_or_arn: &str) -> ApiResult<usize> {
        let name = last_segment(name_or_arn);
        self.services
            .iter()
            .position(|service| service.cluster == cluster && service.name == name)
            .ok_or_else(|| ApiError::new("ServiceNotFoundException", "Service not found."))
    }
}

fn desired_count(input: &Value) -> ApiResult<Option<usize>> {
    match input["desiredCount"].as_u64() {
        Some(count) if count > MAX_DESIRED_COUNT => {
            Err(ApiError::invalid_parameter("The desired count is over the limit."))
        }
        count => Ok(count.map(|count| count as usize)),
    }
}

/// Returns the ARN of `service`.
pub(super) fn service_arn(resources: &Resources, service: &Service) -> String {
    if service.simulation.short_arn {
        return resources.arn("ecs", &format!("service/{}", service.name));
    }
    resources.arn("ecs", &format!("service/{}/{}", service.cluster, service.name))
}

/// Returns the ARN of the service's primary deployment.
fn deployment_arn(resources: &Resources, service: &Service) -> String {
    let id = last_segment(&service.primary().id);
    resources.arn("ecs", &format!("service-deployment/{}/{}/{id}", service.cluster, service.name))
}

/// The `runningCount` and `pendingCount` of a service or a deployment.
#[derive(Default)]
struct ActiveTaskCounts {
    running: usize,
    pending: usize,
}

impl ActiveTaskCounts {
    /// Counts `tasks`. As in ECS, a task stops being counted as soon as it begins to drain.
    fn of<'a>(tasks: impl Iterator<Item = &'a Task>) -> Self {
        let mut counts = Self::default();
        for task in tasks.filter(|task| task.stop.is_none()) {
            if task.status == TaskStatus::Running {
                counts.running += 1;
            } else {
                counts.pending += 1;
            }
        }
        counts
    }

    fn of_deployment(service: &Service, deployment: &Deployment) -> Self {
        Self::of(service.tasks.iter().filter(|task| task.deployment == deployment.id))
    }
}

fn deployment_json(service: &Service, deployment: &Deployment) -> Value {
    let is_primary = deployment.id == service.primary().id;
    let counts = ActiveTaskCounts::of_deployment(service, deployment);
    let mut output = json!({
        "id": deployment.id,
        "status": if is_primary { "PRIMARY" } else { "ACTIVE" },
        "taskDefinition": deployment.revision,
        "desiredCount": if is_primary { service.desired } else { counts.running + counts.pending },
        "runningCount": counts.running,
        "pendingCount": counts.pending,
        "failedTasks": deployment.failed_tasks,
        "createdAt": timestamp(deployment.created_at),
        "updatedAt": timestamp(deployment.stage_since),
        "serviceConnectConfiguration": service.settings["serviceConnectConfiguration"],
        "vpcLatticeConfigurations": service.settings["vpcLatticeConfigurations"],
    });
    // ECS reports no rollout state for a service behind a Classic Load Balancer.
    let is_classic = service.load_balancer().is_some_and(|entry| entry["targetGroupArn"].is_null());
    if !is_classic {
        output["rolloutState"] = json!(deployment.rollout);
        output["rolloutStateReason"] = json!(deployment.reason);
    }
    without_nulls(output)
}

fn task_set_json(service: &Service, task_set: &Deployment) -> Value {
    let status = if task_set.id == service.primary().id {
        "PRIMARY"
    } else if task_set.draining {
        "DRAINING"
    } else {
        "ACTIVE"
    };
    let counts = ActiveTaskCounts::of_deployment(service, task_set);
    without_nulls(json!({
        "id": task_set.id,
        "externalId": task_set.code_deploy_id,
        "status": status,
        "taskDefinition": task_set.revision,
        "computedDesiredCount": if task_set.draining { 0 } else { service.desired },
        "createdAt": timestamp(task_set.created_at),
        "runningCount": counts.running,
        "pendingCount": counts.pending,
        "loadBalancers": service.settings["loadBalancers"],
    }))
}

fn service_json(resources: &Resources, service: &Service) -> Value {
    let counts = ActiveTaskCounts::of(service.tasks.iter());
    let events: Vec<_> = service
        .events
        .iter()
        .map(|(id, at, message)| json!({"id": id, "createdAt": timestamp(*at), "message": message}))
        .collect();
    let mut output = json!({
        "serviceName": service.name,
        "serviceArn": service_arn(resources, service),
        "status": "ACTIVE",
        "clusterArn": cluster_arn(resources, &service.cluster),
        "taskDefinition": service.primary().revision,
        "desiredCount": service.desired,
        "runningCount": counts.running,
        "pendingCount": counts.pending,
        "deploymentController": {"type": service.controller()},
        "schedulingStrategy": if service.is_daemon() { "DAEMON" } else { "REPLICA" },
        "launchType": service.settings["launchType"],
        "tags": service.settings["tags"],
        "resourceManagementType": service.settings["resourceManagementType"],
        "deploymentConfiguration": service.deployment_config(),
        "healthCheckGracePeriodSeconds": service.settings["healthCheckGracePeriodSeconds"],
        "loadBalancers": service.settings["loadBalancers"],
        "events": events,
    });
    let deployments = service.deployments.iter();
    if service.controller() == "ECS" {
        output["deployments"] =
            deployments.map(|deployment| deployment_json(service, deployment)).collect();
        output["currentServiceDeployment"] = json!(deployment_arn(resources, service));
    } else {
        output["taskSets"] = deployments.map(|task_set| task_set_json(service, task_set)).collect();
    }
    without_nulls(output)
}

/// Handles CreateService.
pub fn create(account: &mut Account, input: &Value) -> ApiResult {
    let cluster = account.find_cluster(&input["cluster"])?;
    let name = required_str(input, "serviceName")?;
    if account.service_index(cluster, name).is_ok() {
        return Err(ApiError::invalid_parameter("Creation of service was not idempotent."));
    }
    let revision = account.resources.active_revision(required_str(input, "taskDefinition")?)?;
    let mut service = Service {
        cluster: cluster.into(),
        name: name.into(),
        desired: desired_count(input)?.unwrap_or(1),
        settings: input.clone(),
        first_revision: revision.clone(),
        ..Service::default()
    };
    service.deploy(&revision, &mut account.resources, account.now);
    let description = service_json(&account.resources, &service);
    account.services.push(service);
    Ok(json!({"service": description}))
}

/// Handles UpdateService. A field that is not in `UPDATE_FIELDS` is an error.
pub fn update(account: &mut Account, input: &Value) -> ApiResult {
    for (field, _) in input.as_object().into_iter().flatten() {
        if !UPDATE_FIELDS.contains(&field.as_str()) {
            return Err(ApiError::not_modelled(&format!("changing {field}")));
        }
    }
    let cluster = account.find_cluster(&input["cluster"])?;
    let index = account.service_index(cluster, required_str(input, "service")?)?;
    let revision = match input["taskDefinition"].as_str() {
        Some(reference) => Some(account.resources.active_revision(reference)?),
        None => None,
    };
    let now = account.now;
    let resources = &mut account.resources;
    let service = &mut account.services[index];
    if revision.is_some() && service.controller() != "ECS" {
        return Err(ApiError::invalid_parameter(format!(
            "Unable to update task definition on services with a {} deployment controller.",
            service.controller()
        )));
    }
    service.previous_description = Some((now, service_json(resources, service)));
    if let Some(count) = desired_count(input)? {
        service.set_desired_count(count);
    }
    let revision = revision.unwrap_or_else(|| service.primary().revision.clone());
    if revision != service.primary().revision || input["forceNewDeployment"] == true {
        service.deploy(&revision, resources, now);
        account.first_deployment_at.get_or_insert(now);
    }
    Ok(json!({"service": service_json(resources, service)}))
}

/// Handles DeleteService. The service becomes INACTIVE at once, without draining its tasks.
pub fn delete(account: &mut Account, input: &Value) -> ApiResult {
    let cluster = account.find_cluster(&input["cluster"])?;
    let index = account.service_index(cluster, required_str(input, "service")?)?;
    let service = &account.services[index];
    if service.desired > 0 && !service.is_daemon() && input["force"] != true {
        let message = "The service cannot be stopped while it is scaled above 0.";
        return Err(ApiError::invalid_parameter(message));
    }
    let mut description = service_json(&account.resources, service);
    description["status"] = json!("INACTIVE");
    let deleted = account.services.remove(index);
    account.deleted_services.insert(format!("{cluster}/{}", deleted.name), description.clone());
    Ok(json!({"service": description}))
}

/// Handles ListServices.
pub fn list(account: &mut Account, input: &Value) -> ApiResult {
    let cluster = account.find_cluster(&input["cluster"])?;
    let services = account.services.iter().filter(|service| service.cluster == cluster);
    let arns = services.map(|service| json!(service_arn(&account.resources, service)));
    paginate(input, "serviceArns", arns.collect(), PageSize { default: 10, max: 100 })
}

/// Handles DescribeServices. Shortly after an update, it may return the previous description.
pub fn describe(account: &mut Account, input: &Value) -> ApiResult {
    let cluster = account.find_cluster(&input["cluster"])?;
    let mut services = Vec::new();
    let mut failures = Vec::new();
    for name in string_list(input, "services", 10)? {
        let Ok(index) = account.service_index(cluster, name) else {
            match account.deleted_services.get(&format!("{cluster}/{}", last_segment(name))) {
                Some(deleted) => services.push(deleted.clone()),
                None => failures.push(missing_resource(name)),
            }
            continue;
        };
        let updated_at = account.services[index].previous_description.as_ref().map(|(at, _)| *at);
        let is_stale = updated_at.is_some_and(|at| account.next_read_is_stale(at));
        let service = &account.services[index];
        services.push(match &service.previous_description {
            Some((_, previous)) if is_stale => previous.clone(),
            _ => service_json(&account.resources, service),
        });
    }
    Ok(json!({"services": services, "failures": failures}))
}

/// Handles DescribeServiceDeployments. Only each service's primary deployment can be described.
pub fn describe_deployments(account: &mut Account, input: &Value) -> ApiResult {
    let mut deployments = Vec::new();
    let mut failures = Vec::new();
    for arn in string_list(input, "serviceDeploymentArns", 20)? {
        let service = account
            .services
            .iter()
            .find(|service| deployment_arn(&account.resources, service) == arn);
        let Some(service) = service else {
            failures.push(missing_resource(arn));
            continue;
        };
        let primary = service.primary();
        let status = match primary.rollout {
            RolloutState::InProgress if primary.was_completed => "ROLLBACK_IN_PROGRESS",
            RolloutState::InProgress => "IN_PROGRESS",
            RolloutState::Completed => "SUCCESSFUL",
            RolloutState::Failed => "STOPPED",
        };
        let mut deployment = json!({
            "serviceDeploymentArn": arn,
            "status": status,
            "createdAt": timestamp(primary.created_at),
        });
        if primary.rollout == RolloutState::InProgress {
            deployment["lifecycleStage"] = json!(primary.stage);
        }
        if primary.stage == LifecycleStage::PostScaleUp {
            deployment["lifecycleHookDetails"] = json!([current_hook(service)]);
        }
        deployments.push(deployment);
    }
    Ok(json!({"serviceDeployments": deployments, "failures": failures}))
}

/// Describes the lifecycle hook that a deployment in the stage POST_SCALE_UP is waiting for.
fn current_hook(service: &Service) -> Value {
    match (service.lifecycle_hook("PAUSE"), service.lifecycle_hook("AWS_LAMBDA")) {
        (None, Some(hook)) => json!({
            "hookId": "function",
            "targetType": "AWS_LAMBDA",
            "targetArn": hook["hookTargetArn"],
            "status": "IN_PROGRESS",
        }),
        _ => json!({"hookId": PAUSE_HOOK_ID, "targetType": "PAUSE", "status": "AWAITING_ACTION"}),
    }
}

/// Handles ContinueServiceDeployment, which releases a deployment from a PAUSE lifecycle hook.
pub fn continue_deployment(account: &mut Account, input: &Value) -> ApiResult {
    let arn = required_str(input, "serviceDeploymentArn")?;
    if input["action"] == "ROLLBACK" {
        return Err(ApiError::not_modelled("rolling back from a hook"));
    }
    let paused = account.services.iter_mut().find(|service| {
        deployment_arn(&account.resources, service) == arn
            && service.primary().stage == LifecycleStage::PostScaleUp
    });
    match paused {
        Some(service) if input["hookId"] == PAUSE_HOOK_ID => service.continue_hook(account.now),
        _ => return Err(ApiError::invalid_parameter("No such hook is waiting.")),
    }
    Ok(json!({"serviceDeploymentArn": arn}))
}

/// Handles DescribeExpressGatewayService, for a service in ECS Express Mode.
pub fn describe_express(account: &mut Account, input: &Value) -> ApiResult {
    let arn = required_str(input, "serviceArn")?;
    let cluster = arn.split('/').nth(1).unwrap_or_default();
    let index = account.service_index(cluster, arn)?;
    let container = &account.services[index].settings["primaryContainer"];
    let configurations = json!([{"primaryContainer": container}]);
    Ok(json!({"service": {"serviceArn": arn, "activeConfigurations": configurations}}))
}
