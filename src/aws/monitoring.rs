//! Load-balancer targets, alarms, deployment stages and logs.

use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_cloudwatch::types::{AlarmType, StateValue};
use aws_sdk_ecs::types::DeploymentLifecycleHookStatus;
use aws_sdk_elasticloadbalancingv2::types::{TargetHealthDescription, TargetHealthStateEnum};

use super::call::{Caller, Operation};
use super::convert::{last_segment, timestamp};
use super::ecs::Ecs;
use super::error::found;
use super::rate_limit::Quota;
use super::{AwsResult, Signals};
use crate::domain::text::{inert, list};
use crate::domain::verdict::{Alarm, AlarmState, DeploymentStage, TargetHealth, TargetState};

const TARGETS: Operation =
    Operation::read("elasticloadbalancing:DescribeTargetHealth", Quota::Unpublished);
const ATTRIBUTES: Operation =
    Operation::read("elasticloadbalancing:DescribeTargetGroupAttributes", Quota::Unpublished);
const ALARMS: Operation = Operation::read("cloudwatch:DescribeAlarms", Quota::Unpublished);
const STAGE: Operation = Operation::read("ecs:DescribeServiceDeployments", Quota::DeploymentRead);
const LOGS: Operation = Operation::read("logs:GetLogEvents", Quota::Unpublished);

const ALARM_BATCH: usize = 100;

pub struct Monitors {
    balancers: aws_sdk_elasticloadbalancingv2::Client,
    cloudwatch: aws_sdk_cloudwatch::Client,
    logs: aws_sdk_cloudwatchlogs::Client,
    ecs: aws_sdk_ecs::Client,
    caller: Caller,
}

impl Monitors {
    pub fn new(config: &SdkConfig, ecs: &Ecs) -> Self {
        Self {
            balancers: aws_sdk_elasticloadbalancingv2::Client::new(config),
            cloudwatch: aws_sdk_cloudwatch::Client::new(config),
            logs: aws_sdk_cloudwatchlogs::Client::new(config),
            ecs: ecs.client.clone(),
            caller: ecs.caller.clone(),
        }
    }
}

#[async_trait]
impl Signals for Monitors {
    async fn targets(&self, target_group: &str) -> AwsResult<Vec<TargetHealth>> {
        let send = || self.balancers.describe_target_health().target_group_arn(target_group).send();
        let reply = self.caller.call(TARGETS, group_name(target_group), send).await?;
        Ok(reply.target_health_descriptions.into_iter().flatten().filter_map(target).collect())
    }

    async fn drain_time(&self, target_group: &str) -> AwsResult<Option<Duration>> {
        let send = || {
            self.balancers.describe_target_group_attributes().target_group_arn(target_group).send()
        };
        let reply = self.caller.call(ATTRIBUTES, group_name(target_group), send).await?;
        let delay = reply
            .attributes()
            .iter()
            .find(|it| it.key() == Some("deregistration_delay.timeout_seconds"));
        Ok(delay
            .and_then(|it| it.value()?.parse::<u16>().ok())
            .map(|it| Duration::from_secs(it.into())))
    }

    async fn alarms(&self, names: &[String]) -> AwsResult<Vec<Alarm>> {
        let mut found = Vec::new();
        for batch in names.chunks(ALARM_BATCH) {
            let request = self.cloudwatch.describe_alarms().set_alarm_names(Some(batch.to_vec()));
            let request =
                request.alarm_types(AlarmType::MetricAlarm).alarm_types(AlarmType::CompositeAlarm);
            let send = |token| request.clone().set_next_token(token).send();
            let pages = self.caller.pages(ALARMS, list(batch), send, |page| {
                let metric = page.metric_alarms.into_iter().flatten();
                let composite = page.composite_alarms.into_iter().flatten();
                let alarms = metric
                    .map(|it| (it.alarm_name, it.state_value, it.state_transitioned_timestamp))
                    .chain(composite.map(|it| {
                        (it.alarm_name, it.state_value, it.state_transitioned_timestamp)
                    }));
                (Some(alarms.collect()), page.next_token)
            });
            found.extend(pages.await?);
        }
        let alarm = |name: &String| {
            let found = found.iter().find(|(other, ..)| other.as_ref() == Some(name));
            let state = match found.and_then(|(_, state, _)| state.as_ref()) {
                Some(StateValue::Ok) => AlarmState::Quiet,
                Some(StateValue::Alarm) => AlarmState::Ringing,
                _ => AlarmState::NoData,
            };
            Alarm {
                name: inert(name),
                state,
                since: timestamp(found.and_then(|(.., since)| *since)),
            }
        };
        Ok(names.iter().map(alarm).collect())
    }

    async fn stage(&self, handle: &str) -> AwsResult<DeploymentStage> {
        let send =
            || self.ecs.describe_service_deployments().service_deployment_arns(handle).send();
        let reply = self.caller.call(STAGE, last_segment(handle), send).await?;
        let Some(deployment) = reply.service_deployments().first() else {
            return Ok(DeploymentStage::default());
        };
        let mut hooks = deployment.lifecycle_hook_details().iter();
        let waiting =
            hooks.find(|it| it.status == Some(DeploymentLifecycleHookStatus::AwaitingAction));
        Ok(DeploymentStage {
            name: deployment
                .lifecycle_stage()
                .map(|it| inert(&it.as_str().to_lowercase().replace('_', " "))),
            wait: None,
            paused_at: waiting.map(|hook| inert(hook.hook_id().unwrap_or_default())),
        })
    }

    async fn log_tail(
        &self,
        group: &str,
        stream: &str,
        lines: i32,
    ) -> AwsResult<Option<Vec<String>>> {
        let request = self.logs.get_log_events().log_group_name(group).log_stream_name(stream);
        let send = || request.clone().start_from_head(false).limit(lines).send();
        let reply = found(self.caller.call(LOGS, group, send).await, "ResourceNotFoundException")?;
        Ok(reply.map(|reply| {
            let lines =
                reply.events().iter().filter_map(|event| event.message()).flat_map(str::lines);
            lines.map(|line| self.caller.mask.apply(line)).collect()
        }))
    }
}

fn group_name(arn: &str) -> String {
    inert(arn.split('/').nth(1).unwrap_or(arn))
}

fn target(description: TargetHealthDescription) -> Option<TargetHealth> {
    let (target, health) = (description.target?, description.target_health?);
    let state = match health.state? {
        TargetHealthStateEnum::Healthy => TargetState::Healthy,
        TargetHealthStateEnum::Unhealthy => TargetState::Unhealthy,
        TargetHealthStateEnum::Initial => TargetState::Initial,
        TargetHealthStateEnum::Draining | TargetHealthStateEnum::UnhealthyDraining => {
            TargetState::Draining
        }
        _ => TargetState::Unchecked,
    };
    let reason = health.description.as_deref().map(inert);
    Some(TargetHealth { id: target.id?, port: target.port, state, reason })
}
