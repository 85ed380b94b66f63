//! Derives the rules of a watch from the plan, the service's settings and its old tasks.

use std::sync::Arc;
use std::time::Duration;

use super::ReadContext;
use crate::domain::verdict::{
    ContainerRoles, ExecutionRole, RolloutTime, TaskClassifier, WatchSpec,
};
use crate::domain::{Problem, Service, TargetService, TaskDefinition};
use crate::machine::TrackedDeployment;
use crate::query::MaskedReferences;

/// The deregistration delay that is assumed for a target group whose setting cannot be read.
const DEFAULT_DRAIN: Duration = Duration::from_mins(5);

/// What the watches of several services have in common when they run at the same time.
pub struct WatchGroup {
    service_count: usize,
    masked: MaskedReferences,
    new_secret_arns: Arc<[String]>,
}

impl WatchGroup {
    /// Prepares to watch `targets`.
    pub fn new(cx: &ReadContext, targets: &[TargetService]) -> Self {
        Self {
            service_count: targets.len(),
            masked: MaskedReferences::default(),
            new_secret_arns: cx.new_names().map(|name| cx.rotation.arn_of(name)).collect(),
        }
    }
}

/// Builds the criteria by which `tracked` is evaluated.
pub async fn build_spec(
    cx: &ReadContext,
    target: &TargetService,
    service: &Service,
    tracked: &TrackedDeployment,
    group: &WatchGroup,
) -> Result<WatchSpec, Problem> {
    let definition = cx.context.task_definition(&tracked.revision).await?;
    cx.context.mask_secrets_of(&definition, &group.masked).await?;
    let rules = cx.rotation.watch_rules();
    let has_default_timeout = rules.timeout.is_none();
    let drain = if has_default_timeout { drain_time(cx, service).await } else { Duration::ZERO };
    let rollout_time = RolloutTime::new(service, &definition, drain);
    let mut faults = target.faults.clone();
    faults.containers.extend(target.baseline.failing_init_containers.iter().cloned());
    Ok(WatchSpec {
        deployment: tracked.deployment.clone(),
        revision: tracked.revision.clone(),
        replaced: tracked.replaced.clone(),
        ignore_failures_before: tracked.watched_from,
        timeout: rules.timeout(rollout_time.total()),
        timeout_after_progress: has_default_timeout
            .then(|| rules.timeout(rollout_time.last_batch())),
        startup_time: rollout_time.startup,
        stability_period: rules.stability_period.unsigned_abs(),
        // One service takes a quarter of the quotas, and two or more share half.
        poll_interval_factor: group.service_count.div_ceil(2) as u32,
        faults,
        unhealthy_sidecars: target.baseline.unhealthy_sidecars.clone(),
        classifier: build_classifier(cx, target, &definition),
        is_rollback: cx.rotation.has_rollback_goal(),
        // ECS does not support container health checks behind a Classic Load Balancer.
        has_health_check: definition.has_health_check() && !service.uses_classic_load_balancer(),
        containers_with_restart_policy: definition.containers_with_restart_policy(),
        role: ExecutionRole {
            arn: definition.execution_role().map(String::from),
            secret_arns: group.new_secret_arns.clone(),
        },
        mask: cx.context.aws.mask.clone(),
    })
}

/// Returns the classifier for the tasks of `target`, whose watched revision is `definition`.
fn build_classifier(
    cx: &ReadContext,
    target: &TargetService,
    definition: &TaskDefinition,
) -> TaskClassifier {
    let plan = &cx.rotation.header.plan;
    let mut classifier = TaskClassifier {
        roles: ContainerRoles::of(definition),
        allow_exit_zero: cx.rotation.watch_rules().allow_exit_zero,
        ..TaskClassifier::default()
    };
    // In an emergency, the old tasks may have been exiting because their secret no longer worked.
    if plan.emergency {
        return classifier;
    }
    classifier.clean_exits.clone_from(&target.baseline.clean_exits);
    // A value that was written in place, or a password that a hook changed, reaches old tasks too.
    if !plan.in_place && plan.hooks.values().all(Vec::is_empty) {
        classifier.unaffected_revision = Some(target.revision.clone());
    }
    classifier
}

/// Returns the longest deregistration delay of the service's target groups.
async fn drain_time(cx: &ReadContext, service: &Service) -> Duration {
    // VPC Lattice and Classic Load Balancers drain connections too, but their delay is not read.
    let has_unknown_delay = service.uses_vpc_lattice || service.uses_classic_load_balancer();
    let mut drain = if has_unknown_delay { DEFAULT_DRAIN } else { Duration::ZERO };
    for group in service.load_balancers.iter().flat_map(|balancer| &balancer.target_groups) {
        let configured = cx.context.aws.monitoring.deregistration_delay(group).await;
        drain = drain.max(configured.ok().flatten().unwrap_or(DEFAULT_DRAIN));
    }
    drain
}
