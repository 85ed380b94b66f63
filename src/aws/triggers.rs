//! EventBridge rules and Scheduler schedules that run ECS tasks.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_scheduler::types::{ScheduleSummary, Target};
use serde_json::{Value, json};

use super::call::{Caller, Operation, PartialResult};
use super::convert::last_segment;
use super::error::found;
use super::rate_limit::Quota;
use super::raw::{RawReply, send_instead};
use super::writers::TriggerWriter;
use super::{AwsError, AwsResult, Triggers};
use crate::domain::{RevisionArn, TriggerRef};

const BUSES: Operation = Operation::read("events:ListEventBuses", Quota::Rules);
const RULES: Operation = Operation::read("events:ListRuleNamesByTarget", Quota::Rules);
const TARGETS: Operation = Operation::read("events:ListTargetsByRule", Quota::Rules);
const SCHEDULES: Operation = Operation::read("scheduler:ListSchedules", Quota::Schedules);
const SCHEDULE: Operation = Operation::read("scheduler:GetSchedule", Quota::Schedules);

const PUT_TARGETS: Operation = Operation::write_after_a_look("events:PutTargets", Quota::Rules);
const UPDATE_SCHEDULE: Operation =
    Operation::write_after_a_look("scheduler:UpdateSchedule", Quota::Schedules);

/// What GetSchedule adds, and UpdateSchedule does not take in its body.
const READ_ONLY: [&str; 4] = ["Arn", "Name", "CreationDate", "LastModificationDate"];

const ABSENT: &str = "ResourceNotFoundException";
const PAGE: i32 = 100;

#[derive(Clone, Debug)]
pub struct Trigger {
    pub id: TriggerRef,
    pub cluster: String,
    /// As it is stored: an ARN or a name, with or without a revision.
    pub runs: RevisionArn,
}

pub struct EventBridge {
    bridge: aws_sdk_eventbridge::Client,
    scheduler: aws_sdk_scheduler::Client,
    caller: Caller,
}

impl EventBridge {
    pub fn new(config: &SdkConfig, caller: &Caller) -> Self {
        Self {
            bridge: aws_sdk_eventbridge::Client::new(config),
            scheduler: aws_sdk_scheduler::Client::new(config),
            caller: caller.clone(),
        }
    }

    /// The request that would write it again as it is, and where its target is in that. Both APIs
    /// replace the whole, so the JSON is kept raw.
    async fn rewrite_of(&self, id: &TriggerRef) -> AwsResult<Option<(Value, &'static str)>> {
        let raw = RawReply::default();
        Ok(match id {
            TriggerRef::Rule { bus, name, target } => {
                let request =
                    self.bridge.list_targets_by_rule().event_bus_name(bus).rule(name).limit(PAGE);
                let send = || request.clone().customize().interceptor(raw.clone()).send();
                found(self.caller.call(TARGETS, name, send).await, ABSENT)?;
                let reply = raw.take();
                let ours = reply["Targets"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .find(|it| it["Id"] == **target);
                ours.map(|it| {
                    (json!({"EventBusName": bus, "Rule": name, "Targets": [it]}), "/Targets/0")
                })
            }
            TriggerRef::Schedule { group, name } => {
                let request = self.scheduler.get_schedule().name(name).group_name(group);
                let send = || request.clone().customize().interceptor(raw.clone()).send();
                let exists = found(self.caller.call(SCHEDULE, name, send).await, ABSENT)?.is_some();
                let mut body = raw.take();
                body.as_object_mut()
                    .into_iter()
                    .for_each(|it| it.retain(|key, _| !READ_ONLY.contains(&key.as_str())));
                exists.then_some((body, "/Target"))
            }
        })
    }

    async fn write(&self, id: &TriggerRef, body: &Value) -> AwsResult<()> {
        match id {
            TriggerRef::Rule { name, .. } => {
                let send = || {
                    self.bridge
                        .put_targets()
                        .rule(name)
                        .customize()
                        .mutate_request(send_instead(body))
                        .send()
                };
                let reply = self.caller.call(PUT_TARGETS, name, send).await?;
                // It reports a failure inside a success. Looking again tells what happened.
                if reply.failed_entry_count == 0 {
                    Ok(())
                } else {
                    Err(AwsError::malformed(PUT_TARGETS.action, name))
                }
            }
            TriggerRef::Schedule { name, .. } => {
                let request = self.scheduler.update_schedule().name(name);
                let send = || request.clone().customize().mutate_request(send_instead(body)).send();
                self.caller.call(UPDATE_SCHEDULE, name, send).await.map(drop)
            }
        }
    }

    async fn buses(&self) -> AwsResult<Vec<String>> {
        let send = |token| self.bridge.list_event_buses().limit(PAGE).set_next_token(token).send();
        let buses =
            self.caller.pages(BUSES, "", send, |it| (it.event_buses, it.next_token)).await?;
        let names: Vec<_> = buses.into_iter().filter_map(|bus| bus.name).collect();
        // Every account has the default bus.
        if names.is_empty() { Err(AwsError::malformed(BUSES.action, "")) } else { Ok(names) }
    }

    async fn rules_for(&self, bus: &str, cluster: &str) -> AwsResult<Vec<(String, String)>> {
        let request = self.bridge.list_rule_names_by_target().event_bus_name(bus);
        let request = request.target_arn(cluster).limit(PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let subject = last_segment(cluster);
        let names = self.caller.pages(RULES, subject, send, |it| (it.rule_names, it.next_token));
        let names = found(names.await, ABSENT)?.into_iter().flatten();
        Ok(names.map(|name| (bus.to_owned(), name)).collect())
    }

    async fn targets(&self, bus: &str, rule: &str) -> AwsResult<Vec<Trigger>> {
        let request = self.bridge.list_targets_by_rule().event_bus_name(bus).rule(rule);
        let send = |token| request.clone().set_next_token(token).send();
        let targets = self.caller.pages(TARGETS, rule, send, |it| (it.targets, it.next_token));
        let trigger = |target: aws_sdk_eventbridge::types::Target| {
            let runs = RevisionArn(target.ecs_parameters?.task_definition_arn);
            let id = TriggerRef::Rule { bus: bus.into(), name: rule.into(), target: target.id };
            Some(Trigger { id, cluster: last_segment(&target.arn), runs })
        };
        Ok(found(targets.await, ABSENT)?.into_iter().flatten().filter_map(trigger).collect())
    }

    async fn schedule(&self, summary: ScheduleSummary) -> AwsResult<Vec<Trigger>> {
        let name = summary.name.ok_or_else(|| AwsError::malformed(SCHEDULES.action, ""))?;
        let group = summary.group_name.unwrap_or_else(|| "default".into());
        let send = || self.scheduler.get_schedule().name(&name).group_name(&group).send();
        let Some(reply) = found(self.caller.call(SCHEDULE, &name, send).await, ABSENT)? else {
            return Ok(Vec::new());
        };
        let target = reply.target.ok_or_else(|| AwsError::malformed(SCHEDULE.action, &name))?;
        Ok(Vec::from_iter(scheduled(TriggerRef::Schedule { group, name }, target)))
    }
}

/// A schedule calls ECS through its own template, or through the universal target for any API.
fn calls_ecs(target: &str) -> bool {
    target.split(':').nth(2) == Some("ecs") || target.contains(":aws-sdk:ecs:")
}

fn scheduled(id: TriggerRef, target: Target) -> Option<Trigger> {
    let (cluster, runs) = match target.ecs_parameters {
        Some(ecs) => (target.arn, ecs.task_definition_arn),
        None => {
            let input: Value = serde_json::from_str(target.input.as_deref()?).ok()?;
            let cluster = input["Cluster"].as_str().unwrap_or("default");
            (cluster.into(), input["TaskDefinition"].as_str()?.into())
        }
    };
    Some(Trigger { id, cluster: last_segment(&cluster), runs: RevisionArn(runs) })
}

fn revision_in(target: &Value) -> Option<RevisionArn> {
    let input = target["Input"]
        .as_str()
        .and_then(|input| serde_json::from_str::<Value>(input).ok())
        .unwrap_or_default();
    let named =
        target["EcsParameters"]["TaskDefinitionArn"].as_str().or(input["TaskDefinition"].as_str());
    named.map(|name| RevisionArn(name.into()))
}

#[async_trait]
impl Triggers for EventBridge {
    async fn runs(&self, id: &TriggerRef) -> AwsResult<Option<RevisionArn>> {
        Ok(self.rewrite_of(id).await?.and_then(|(body, at)| revision_in(body.pointer(at)?)))
    }

    async fn rules(&self, cluster_arns: &[String]) -> PartialResult<Trigger> {
        let buses = match self.buses().await {
            Ok(buses) => buses,
            Err(error) => return Err(error).into(),
        };
        let pairs = buses.iter().flat_map(|bus| cluster_arns.iter().map(move |arn| (bus, arn)));
        let listing = pairs.map(|(bus, cluster)| self.rules_for(bus, cluster)).collect();
        let PartialResult { found, failure } = PartialResult::of(listing).await;
        let rules = BTreeSet::from_iter(found);
        let targets =
            PartialResult::of(rules.iter().map(|(bus, rule)| self.targets(bus, rule)).collect())
                .await;
        PartialResult { failure: failure.or(targets.failure), ..targets }
    }

    async fn schedules(&self) -> PartialResult<Trigger> {
        let request = self.scheduler.list_schedules().max_results(PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let pages =
            self.caller.pages(SCHEDULES, "", send, |it| (Some(it.schedules), it.next_token));
        let PartialResult { mut found, failure } = pages.await.into();
        found.retain(|schedule| schedule.target().is_none_or(|target| calls_ecs(target.arn())));
        let read =
            PartialResult::of(found.into_iter().map(|summary| self.schedule(summary)).collect())
                .await;
        PartialResult { failure: failure.or(read.failure), ..read }
    }
}

#[async_trait]
impl TriggerWriter for EventBridge {
    async fn repoint(
        &self,
        id: &TriggerRef,
        from: &RevisionArn,
        to: &RevisionArn,
    ) -> AwsResult<bool> {
        let Some((mut body, at)) = self.rewrite_of(id).await? else { return Ok(false) };
        let Some(target) = body.pointer_mut(at).filter(|it| revision_in(it).as_ref() == Some(from))
        else {
            return Ok(false);
        };
        let input = target["Input"].as_str().unwrap_or_default().to_owned();
        // Its overrides may hold secrets, which an error could quote.
        self.caller.mask.learn(&input);
        match target.pointer_mut("/EcsParameters/TaskDefinitionArn") {
            Some(named) => *named = json!(to),
            None => {
                target["Input"] =
                    input.replace(&json!(from).to_string(), &json!(to).to_string()).into()
            }
        }
        let has_started = body["StartDate"]
            .as_f64()
            .is_some_and(|at| at < self.caller.clock.now().as_second() as f64);
        match self.write(id, &body).await {
            // Scheduler is reported to refuse a start in the past, even the one that it has.
            Err(error) if has_started && error.is("ValidationException") => {
                body.as_object_mut().and_then(|it| it.remove("StartDate"));
                self.write(id, &body).await.map(|()| true)
            }
            written => written.map(|()| true),
        }
    }
}
