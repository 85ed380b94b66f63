//! JSON for the live health of a rotation's services.

use schemars::JsonSchema;
use serde::Serialize;

use super::common::TimeJson;
use crate::domain::{Impact, ServiceHealth};
use crate::view::HealthSummary;

/// Whether the rotation's services are up.
#[derive(Serialize, JsonSchema)]
pub struct HealthJson {
    /// The impact on the service that is affected most.
    impact: ImpactJson,
    /// About when the impact began, or null if there is none or its start is unknown.
    since: Option<TimeJson>,
    /// When the services were read from AWS.
    checked_at: TimeJson,
    /// One line that describes the impact. The wording may change.
    summary: String,
    /// Each service that still exists.
    services: Vec<ServiceHealthJson>,
}

/// How much of a service is unavailable.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Impact")]
enum ImpactJson {
    /// It has all its healthy tasks, or is only scaling out.
    None,
    /// It has lost some of its healthy tasks.
    Degraded,
    /// It has no healthy task.
    Down,
}

/// The health of one service.
#[derive(Serialize, JsonSchema)]
struct ServiceHealthJson {
    /// The name of the cluster.
    cluster: String,
    /// The name of the service.
    service: String,
    /// How much of the service is unavailable.
    impact: ImpactJson,
    /// The desired count.
    desired: usize,
    /// The number of healthy tasks, of any revision.
    healthy: usize,
    /// Why the load balancer's health checks could not be read, or null if they could.
    targets_unchecked: Option<String>,
}

impl From<HealthSummary<'_>> for HealthJson {
    fn from(summary: HealthSummary) -> Self {
        let health = summary.health;
        Self {
            impact: health.impact().into(),
            since: health.impact_since.map(Into::into),
            checked_at: health.checked_at.into(),
            summary: summary.headline(health.checked_at).text,
            services: health.services.iter().map(Into::into).collect(),
        }
    }
}

impl From<&ServiceHealth> for ServiceHealthJson {
    fn from(health: &ServiceHealth) -> Self {
        Self {
            cluster: health.service.id.cluster.clone(),
            service: health.service.id.name.clone(),
            impact: health.impact().into(),
            desired: health.service.desired,
            healthy: health.healthy_tasks().count(),
            targets_unchecked: health.targets.as_ref().err().cloned(),
        }
    }
}

impl From<Impact> for ImpactJson {
    fn from(impact: Impact) -> Self {
        match impact {
            Impact::None => Self::None,
            Impact::Degraded => Self::Degraded,
            Impact::Down => Self::Down,
        }
    }
}
