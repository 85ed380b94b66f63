//! From the SDK's types, where every field is optional, to the domain's.

use std::time::Duration;

use aws_sdk_ecs::types as ecs;
use aws_smithy_types::DateTime;
use jiff::Timestamp;

use crate::domain::text::inert;
use crate::domain::{
    Container, Controller, Deployment, DeploymentId, Endpoint, Health, LoadBalancerPort,
    PortBinding, RevisionArn, Rollout, Service, ServiceEvent, ServiceRef, StopCode, Tags, Task,
};

pub fn last_segment(arn: &str) -> String {
    inert(arn.rsplit('/').next().unwrap_or(arn))
}

pub fn ecs_tags(tags: &[aws_sdk_ecs::types::Tag]) -> Tags {
    tags.iter()
        .filter_map(|tag| Some((tag.key()?.into(), tag.value().unwrap_or_default().into())))
        .collect()
}

pub fn timestamp(time: Option<DateTime>) -> Option<Timestamp> {
    Timestamp::from_millisecond(time?.to_millis().ok()?).ok()
}

fn amount(count: i32) -> usize {
    count.try_into().unwrap_or(0)
}

/// `None` if it lacks something that decides what the service can start.
pub fn service(cluster: &str, service: ecs::Service) -> Option<Service> {
    let config = service.deployment_configuration;
    let config = config.unwrap_or_else(|| ecs::DeploymentConfiguration::builder().build());
    let strategy = match config.strategy().map_or("ROLLING", |strategy| strategy.as_str()) {
        _ if service.scheduling_strategy == Some(ecs::SchedulingStrategy::Daemon) => {
            "daemon".into()
        }
        other => inert(&other.to_lowercase().replace('_', "/")),
    };
    let events = service.events.into_iter().flatten().filter_map(|event| {
        Some(ServiceEvent {
            id: event.id?,
            at: timestamp(event.created_at)?,
            message: event.message?,
        })
    });
    let task_sets = service.task_sets.unwrap_or_default();
    let mut balancers = Vec::from_iter(service.load_balancers.into_iter().flatten().map(balancer));
    // Each task set has its own target group.
    for other in task_sets.iter().flat_map(|set| set.load_balancers()).cloned().map(balancer) {
        if let Some(same) = balancers
            .iter_mut()
            .find(|it| (&it.container, it.port) == (&other.container, other.port))
        {
            same.target_groups.retain(|group| !other.target_groups.contains(group));
            same.target_groups.extend(other.target_groups);
        }
    }
    let controller = match service.deployment_controller.map(|controller| controller.r#type) {
        None | Some(ecs::DeploymentControllerType::Ecs) => Controller::Ecs,
        Some(ecs::DeploymentControllerType::CodeDeploy) => Controller::CodeDeploy,
        Some(other) => Controller::Other(inert(other.as_str())),
    };
    let deployments = service
        .deployments
        .into_iter()
        .flatten()
        .filter(|_| controller == Controller::Ecs || task_sets.is_empty());
    let deployments: Vec<_> =
        deployments.map(deployment).chain(task_sets.iter().map(task_set)).collect::<Option<_>>()?;
    let active = service.status? == "ACTIVE";
    // Only under another controller can an active service have nothing deployed.
    if active && controller == Controller::Ecs && deployments.is_empty() {
        return None;
    }
    let early = config.early_success_criteria().filter(|criteria| criteria.enable);
    let cleanup = early.and_then(|criteria| criteria.source_service_revision_cleanup());
    Some(Service {
        id: ServiceRef { cluster: cluster.into(), name: inert(&service.service_name?) },
        express_arn: service
            .service_arn
            .filter(|_| service.resource_management_type == Some(ecs::ResourceManagementType::Ecs)),
        active,
        strategy: if controller == Controller::CodeDeploy { "CodeDeploy".into() } else { strategy },
        controller,
        desired: amount(service.desired_count),
        running: amount(service.running_count),
        deployments,
        steering: None,
        events: events.collect(),
        balancers,
        bake: bake(&config),
        defers_cleanup: cleanup.is_some_and(|cleanup| cleanup.as_str() == "DEFERRED"),
        alarms: config.alarms.filter(|it| it.enable).map(|it| it.alarm_names).unwrap_or_default(),
        stage_handle: service.current_service_deployment,
    })
}

/// Where a time is left out, this takes ECS's default, or more.
fn bake(config: &ecs::DeploymentConfiguration) -> Duration {
    let (linear, canary) = (config.linear_configuration(), config.canary_configuration());
    let (shifting, default_bake) = match config.strategy() {
        Some(ecs::DeploymentStrategy::Linear) => {
            let percent = linear.and_then(|it| it.step_percent).unwrap_or(10.0).clamp(3.0, 100.0);
            let each = linear.and_then(|it| it.step_bake_time_in_minutes).unwrap_or(6);
            (amount(each).saturating_mul((100.0 / percent).ceil() as usize), 15)
        }
        Some(ecs::DeploymentStrategy::Canary) => {
            (amount(canary.and_then(|it| it.canary_bake_time_in_minutes).unwrap_or(10)), 15)
        }
        Some(ecs::DeploymentStrategy::BlueGreen) => (0, 15),
        _ => (0, if config.alarms().is_some_and(|alarms| alarms.enable) { 5 } else { 0 }),
    };
    let minutes =
        shifting.saturating_add(amount(config.bake_time_in_minutes.unwrap_or(default_bake)));
    Duration::from_mins(minutes as u64)
}

fn balancer(balancer: ecs::LoadBalancer) -> LoadBalancerPort {
    let alternate = balancer.advanced_configuration.and_then(|it| it.alternate_target_group_arn);
    let target_groups = balancer.target_group_arn.into_iter().chain(alternate).collect();
    LoadBalancerPort {
        target_groups,
        container: balancer.container_name.unwrap_or_default(),
        port: balancer.container_port,
    }
}

fn deployment(deployment: ecs::Deployment) -> Option<Deployment> {
    let logging = deployment.service_connect_configuration.and_then(|it| it.log_configuration);
    let secrets = logging.and_then(|logging| logging.secret_options).into_iter().flatten();
    // The SDK fills in an empty string for a required field that the reply lacks.
    let references = secrets.map(|secret| Some(secret.value_from).filter(|it| !it.is_empty()));
    Some(Deployment {
        id: DeploymentId(deployment.id?),
        task_set: None,
        primary: deployment.status.as_deref() == Some("PRIMARY"),
        revision: RevisionArn(deployment.task_definition?),
        desired: amount(deployment.desired_count),
        running: amount(deployment.running_count),
        pending: amount(deployment.pending_count),
        rollout: deployment.rollout_state.map(|state| match state {
            ecs::DeploymentRolloutState::Completed => Rollout::Completed,
            ecs::DeploymentRolloutState::Failed => Rollout::Failed,
            _ => Rollout::InProgress,
        }),
        reason: deployment.rollout_state_reason,
        created_at: timestamp(deployment.created_at),
        connect_references: references.collect::<Option<_>>()?,
    })
}

/// It goes by the CodeDeploy deployment that made it, whose id is known before the set exists.
fn task_set(set: &ecs::TaskSet) -> Option<Deployment> {
    let own = DeploymentId(set.id.clone()?);
    let made_by = set.external_id.clone().filter(|id| id.starts_with("d-")).map(DeploymentId);
    Some(Deployment {
        id: made_by.unwrap_or(own.clone()),
        task_set: Some(own),
        primary: set.status() == Some("PRIMARY"),
        revision: RevisionArn(set.task_definition.clone()?),
        desired: amount(set.computed_desired_count),
        running: amount(set.running_count),
        pending: amount(set.pending_count),
        created_at: timestamp(set.created_at),
        ..Deployment::default()
    })
}

pub fn task(task: ecs::Task) -> Option<Task> {
    let containers = task.containers.unwrap_or_default();
    let interfaces = containers.iter().flat_map(|container| container.network_interfaces());
    let addresses = interfaces.flat_map(|it| [it.private_ipv4_address(), it.ipv6_address()]);
    let mut addresses: Vec<_> = addresses.flatten().map(String::from).collect();
    addresses.sort();
    addresses.dedup();
    let bindings = containers.iter().flat_map(|container| {
        container.network_bindings().iter().filter_map(|it| {
            Some(PortBinding {
                container: container.name.clone()?,
                port: it.container_port?,
                host_port: it.host_port?,
            })
        })
    });
    let endpoint = Endpoint { addresses, bindings: bindings.collect() };
    Some(Task {
        id: last_segment(&task.task_arn?),
        deployment: DeploymentId(task.started_by.unwrap_or_default()),
        group: task.group.unwrap_or_default(),
        revision: RevisionArn(task.task_definition_arn.unwrap_or_default()),
        status: inert(&task.last_status.unwrap_or_default()),
        leaving: task.desired_status.as_deref() == Some("STOPPED"),
        health: health(task.health_status),
        created_at: timestamp(task.created_at),
        ended_at: timestamp(task.stopping_at.or(task.stopped_at)),
        stop_code: task.stop_code.map(|code| match code {
            ecs::TaskStopCode::TaskFailedToStart => StopCode::FailedToStart,
            ecs::TaskStopCode::EssentialContainerExited => StopCode::EssentialContainerExited,
            ecs::TaskStopCode::ServiceSchedulerInitiated => StopCode::Scheduler,
            _ => StopCode::Outside,
        }),
        stop_reason: task.stopped_reason,
        zone: task.availability_zone,
        containers: containers.into_iter().map(container).collect(),
        endpoint,
    })
}

fn container(container: ecs::Container) -> Container {
    Container {
        name: inert(&container.name.unwrap_or_default()),
        stopped: container.last_status.as_deref() == Some("STOPPED"),
        exit_code: container.exit_code,
        reason: container.reason,
        health: health(container.health_status),
        digest: container.image_digest,
        runtime_id: container.runtime_id,
    }
}

fn health(status: Option<ecs::HealthStatus>) -> Health {
    match status {
        Some(ecs::HealthStatus::Healthy) => Health::Healthy,
        Some(ecs::HealthStatus::Unhealthy) => Health::Unhealthy,
        _ => Health::Unknown,
    }
}
