//! How far a deployment has come, in words for the watch.

use aws_sdk_codedeploy::types::{
    DeploymentInfo, DeploymentStatus, EcsTarget, LifecycleEventStatus, TargetLabel, TargetStatus,
};

use super::termination_wait;
use crate::domain::CodeDeployWait;
use crate::domain::text::{inert, span};
use crate::domain::verdict::DeploymentStage;

pub(super) fn stage(deployment: &DeploymentInfo, target: Option<&EcsTarget>) -> DeploymentStage {
    let mut events = target.into_iter().flat_map(EcsTarget::lifecycle_events);
    let running = events
        .find(|it| it.status == Some(LifecycleEventStatus::InProgress))
        .and_then(|it| it.lifecycle_event_name());
    let green = target
        .into_iter()
        .flat_map(EcsTarget::task_sets_info)
        .find(|it| it.task_set_label == Some(TargetLabel::Green));
    // The deployment's own flag is reported to stay false for ECS.
    let shifted = deployment.instance_termination_wait_time_started
        || target.is_some_and(|it| it.status == Some(TargetStatus::Succeeded));
    let (name, wait) = match running {
        _ if deployment
            .rollback_info()
            .is_some_and(|it| it.rollback_triggering_deployment_id.is_some()) =>
        {
            ("rolling back".into(), None)
        }
        _ if deployment.status == Some(DeploymentStatus::Ready) => {
            ("ready to reroute".into(), Some(CodeDeployWait::Reroute))
        }
        _ if shifted => {
            let wait = termination_wait(deployment.blue_green_deployment_configuration());
            (
                format!("keeps both sets {}", span(wait)),
                Some(CodeDeployWait::Termination).filter(|_| !wait.is_zero()),
            )
        }
        Some("AllowTraffic") => {
            (format!("traffic {:.0}%", green.map_or(0.0, |it| it.traffic_weight)), None)
        }
        Some("Install") => ("install".into(), None),
        Some(hook) => (inert(hook), None),
        None => ("starting".into(), None),
    };
    DeploymentStage { name: Some(name), paused_at: None, wait }
}
