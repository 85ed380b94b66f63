//! Which deployment group deploys a service. No call says so.

use std::time::Duration;

use super::{
    APPLICATIONS, CONFIG, CodeDeploy, GROUPS, USUAL_SHIFT_MINUTES, minutes, termination_wait,
};
use crate::aws::error::found;
use crate::aws::{AwsErrorKind, AwsResult};
use crate::domain::{DeploymentGroup, Service, ServiceRef};

impl CodeDeploy {
    /// A task set names the deployment that made it, which spares a look at every group.
    pub(super) async fn find_group(
        &self,
        service: &Service,
    ) -> AwsResult<Option<(DeploymentGroup, Duration)>> {
        let mut likely = Vec::new();
        if let Some(made) = service.deployments.iter().find(|it| it.id.0.starts_with("d-")) {
            let deployment =
                found(self.deployment(&made.id.0).await, "DeploymentDoesNotExistException")?;
            likely.extend(deployment.and_then(|it| {
                Some(DeploymentGroup {
                    application: it.application_name?,
                    name: it.deployment_group_name?,
                })
            }));
        }
        if let Some(group) = self.first_for(&service.id, likely).await? {
            return Ok(Some(group));
        }
        let send = |token| self.client.list_applications().set_next_token(token).send();
        for application in
            self.caller.pages(APPLICATIONS, "", send, |it| (it.applications, it.next_token)).await?
        {
            let send = |token| {
                self.client
                    .list_deployment_groups()
                    .application_name(&application)
                    .set_next_token(token)
                    .send()
            };
            let names = self
                .caller
                .pages(GROUPS, &application, send, |it| (it.deployment_groups, it.next_token))
                .await?;
            let groups = names
                .into_iter()
                .map(|name| DeploymentGroup { application: application.clone(), name })
                .collect();
            if let Some(group) = self.first_for(&service.id, groups).await? {
                return Ok(Some(group));
            }
        }
        Ok(None)
    }

    /// With how long its deployments are configured to take.
    pub(super) async fn first_for(
        &self,
        service: &ServiceRef,
        groups: Vec<DeploymentGroup>,
    ) -> AwsResult<Option<(DeploymentGroup, Duration)>> {
        for group in groups {
            let info = match self.group(&group).await {
                Err(error) if error.fault == AwsErrorKind::Rejected => continue,
                info => info?,
            };
            let mut deployed = info
                .ecs_services()
                .iter()
                .filter_map(|it| ServiceRef::parse(it.service_name()?, it.cluster_name()).ok());
            if deployed.any(|it| it == *service) {
                let shift =
                    self.shift_minutes(info.deployment_config_name().unwrap_or_default()).await;
                return Ok(Some((
                    group,
                    minutes(shift.unwrap_or(USUAL_SHIFT_MINUTES))
                        + termination_wait(info.blue_green_deployment_configuration()),
                )));
            }
        }
        Ok(None)
    }

    pub(super) async fn shift_minutes(&self, config: &str) -> Option<i32> {
        let send = || self.client.get_deployment_config().deployment_config_name(config).send();
        let routing = self
            .caller
            .call(CONFIG, config, send)
            .await
            .ok()?
            .deployment_config_info?
            .traffic_routing_config?;
        let linear = routing
            .time_based_linear
            .map(|it| it.linear_interval.saturating_mul(100 / it.linear_percentage.max(1)));
        Some(linear.or(routing.time_based_canary.map(|it| it.canary_interval)).unwrap_or(0))
    }
}
