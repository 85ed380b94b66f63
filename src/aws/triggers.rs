//! Reads and updates triggers: the EventBridge rules and Scheduler schedules that run ECS tasks.

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_config::SdkConfig;
use aws_sdk_scheduler::types::{ScheduleSummary, Target};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::{Caller, Operation, PartialResult};
use super::convert::{last_segment, timestamp};
use super::error::none_if_missing;
use super::rate_limit::Quota;
use super::raw::{RawReply, replace_body};
use super::{AwsError, AwsResult};
use crate::domain::{RevisionArn, ScheduleTiming, TimingChange, TriggerRef};

const LIST_BUSES: Operation = Operation::read("events:ListEventBuses", Quota::Rules);
const LIST_RULES: Operation = Operation::read("events:ListRuleNamesByTarget", Quota::Rules);
const LIST_TARGETS: Operation = Operation::read("events:ListTargetsByRule", Quota::Rules);
const LIST_SCHEDULES: Operation = Operation::read("scheduler:ListSchedules", Quota::Schedules);
const GET_SCHEDULE: Operation = Operation::read("scheduler:GetSchedule", Quota::ScheduleRead);

const PUT_TARGETS: Operation = Operation::write_without_retry("events:PutTargets", Quota::Rules);
const UPDATE_SCHEDULE: Operation =
    Operation::write_without_retry("scheduler:UpdateSchedule", Quota::Schedules);

/// The fields that `GetSchedule` returns, but that `UpdateSchedule` does not accept in its body.
const READ_ONLY_FIELDS: [&str; 4] = ["Arn", "Name", "CreationDate", "LastModificationDate"];

const NOT_FOUND: &str = "ResourceNotFoundException";
const PAGE_SIZE: i32 = 100;

/// A target of an EventBridge rule, or a schedule, that runs an ECS task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trigger {
    /// Identifies the rule and its target, or the schedule.
    pub id: TriggerRef,
    /// The name of the cluster that the task runs in.
    pub cluster: String,
    /// The task definition as the trigger stores it: an ARN or a name, with or without a revision.
    pub task_definition: RevisionArn,
    /// When a schedule was last changed. AWS does not record that for a rule.
    pub modified_at: Option<Timestamp>,
}

/// What the listing of schedules says about one that calls ECS.
pub struct ListedSchedule {
    pub group: String,
    pub name: String,
    /// When the schedule was last changed.
    pub modified_at: Option<Timestamp>,
}

impl ListedSchedule {
    /// Returns the schedule's identifier.
    pub fn id(&self) -> TriggerRef {
        TriggerRef::Schedule { group: self.group.clone(), name: self.name.clone() }
    }
}

/// The body of the request that would write a trigger back unchanged.
///
/// Both APIs replace the whole target or schedule, so the body is raw JSON, which loses no field.
struct UpdateRequest {
    body: Value,
    /// The JSON pointer to the target within `body`.
    target_pointer: &'static str,
}

impl UpdateRequest {
    /// Returns what sending the request at `now` does to the timing of a schedule.
    fn timing_change(&self, now: Timestamp) -> Option<TimingChange> {
        let date = |field: &str| Timestamp::from_second(self.body[field].as_f64()? as i64).ok();
        let timing = ScheduleTiming {
            expression: self.body["ScheduleExpression"].as_str()?,
            start: date("StartDate"),
            end: date("EndDate"),
            is_enabled: self.body["State"] != "DISABLED",
        };
        timing.change_on_update(now)
    }
}

/// Reads rules and schedules. Disabled ones are included, because one click enables them.
pub struct EventBridge {
    events: aws_sdk_eventbridge::Client,
    scheduler: aws_sdk_scheduler::Client,
    caller: Caller,
}

impl EventBridge {
    /// Creates a client that sends its calls through `caller`.
    pub(super) fn new(config: &SdkConfig, caller: &Caller) -> Self {
        Self {
            events: aws_sdk_eventbridge::Client::new(config),
            scheduler: aws_sdk_scheduler::Client::new(config),
            caller: caller.clone(),
        }
    }

    /// Returns the task definition that a trigger runs, exactly as the trigger stores it. Returns
    /// `None` if the trigger does not exist.
    pub async fn task_definition(&self, id: &TriggerRef) -> AwsResult<Option<RevisionArn>> {
        Ok(self.describe(id).await?.map(|(task_definition, _)| task_definition))
    }

    /// Returns the trigger's [task definition](Self::task_definition), and what an update would do
    /// to its timing.
    pub async fn describe(
        &self,
        id: &TriggerRef,
    ) -> AwsResult<Option<(RevisionArn, Option<TimingChange>)>> {
        let Some(request) = self.read_as_update(id).await? else { return Ok(None) };
        let revision =
            request.body.pointer(request.target_pointer).and_then(target_task_definition);
        Ok(revision.map(|revision| (revision, request.timing_change(self.caller.clock.now()))))
    }

    /// Returns the customer managed key of a schedule, if it has one. A rule has none of its own.
    pub async fn kms_key(&self, id: &TriggerRef) -> AwsResult<Option<String>> {
        if matches!(id, TriggerRef::Rule { .. }) {
            return Ok(None);
        }
        let request = self.read_as_update(id).await?;
        Ok(request.and_then(|request| Some(request.body["KmsKeyArn"].as_str()?.into())))
    }

    /// Returns the ECS targets of the rules, on any event bus, that target one of these clusters.
    pub async fn rules(&self, cluster_arns: &[String]) -> PartialResult<Trigger> {
        let buses = match self.bus_names().await {
            Ok(buses) => buses,
            Err(error) => return Err(error).into(),
        };
        let mut rule_searches = Vec::new();
        for bus in &buses {
            for cluster_arn in cluster_arns {
                rule_searches.push(self.rules_targeting(bus, cluster_arn));
            }
        }
        let PartialResult { found, failure } = PartialResult::gather(rule_searches).await;
        let rules: BTreeSet<_> = found.into_iter().collect();
        let target_searches = rules.iter().map(|(bus, rule)| self.ecs_targets(bus, rule)).collect();
        let targets = PartialResult::gather(target_searches).await;
        PartialResult { found: targets.found, failure: failure.or(targets.failure) }
    }

    /// Lists the schedules that call ECS.
    pub async fn list_schedules(&self) -> AwsResult<Vec<ListedSchedule>> {
        let request = self.scheduler.list_schedules().max_results(PAGE_SIZE);
        let send = |token| request.clone().set_next_token(token).send();
        let mut summaries = self
            .caller
            .paginate(LIST_SCHEDULES, "", send, |page| (Some(page.schedules), page.next_token))
            .await?;
        summaries.retain(|summary| summary.target().is_none_or(|target| calls_ecs(target.arn())));
        let to_listed = |summary: ScheduleSummary| {
            Some(ListedSchedule {
                name: summary.name?,
                group: summary.group_name.unwrap_or_else(|| "default".into()),
                modified_at: timestamp(summary.last_modification_date),
            })
        };
        let listed: Option<_> = summaries.into_iter().map(to_listed).collect();
        listed.ok_or_else(|| AwsError::incomplete_reply(LIST_SCHEDULES.action, ""))
    }

    /// Reads a schedule. Returns `None` if it no longer exists or runs no ECS task.
    pub async fn read_schedule(&self, listed: &ListedSchedule) -> AwsResult<Option<Trigger>> {
        let ListedSchedule { group, name, .. } = listed;
        let send = || self.scheduler.get_schedule().name(name).group_name(group).send();
        let reply = self.caller.call(GET_SCHEDULE, name, send).await;
        let Some(reply) = none_if_missing(reply, NOT_FOUND)? else { return Ok(None) };
        let Some(target) = reply.target else {
            return Err(AwsError::incomplete_reply(GET_SCHEDULE.action, name));
        };
        Ok(schedule_trigger(listed.id(), target, timestamp(reply.last_modification_date)))
    }

    /// Reads a trigger as the request that would write it back. Returns `None` if it does not
    /// exist.
    async fn read_as_update(&self, id: &TriggerRef) -> AwsResult<Option<UpdateRequest>> {
        let raw = RawReply::default();
        match id {
            TriggerRef::Rule { bus, name, target: target_id } => {
                let request = self.events.list_targets_by_rule().event_bus_name(bus);
                let request = request.rule(name).limit(PAGE_SIZE);
                let send = || request.clone().customize().interceptor(raw.clone()).send();
                none_if_missing(self.caller.call(LIST_TARGETS, name, send).await, NOT_FOUND)?;
                let reply = raw.take();
                let mut targets = reply["Targets"].as_array().into_iter().flatten();
                let Some(target) = targets.find(|target| target["Id"] == **target_id) else {
                    return Ok(None);
                };
                let body = json!({"EventBusName": bus, "Rule": name, "Targets": [target]});
                Ok(Some(UpdateRequest { body, target_pointer: "/Targets/0" }))
            }
            TriggerRef::Schedule { group, name } => {
                let request = self.scheduler.get_schedule().name(name).group_name(group);
                let send = || request.clone().customize().interceptor(raw.clone()).send();
                let reply = self.caller.call(GET_SCHEDULE, name, send).await;
                if none_if_missing(reply, NOT_FOUND)?.is_none() {
                    return Ok(None);
                }
                let mut body = raw.take();
                if let Some(fields) = body.as_object_mut() {
                    fields.retain(|key, _| !READ_ONLY_FIELDS.contains(&key.as_str()));
                }
                Ok(Some(UpdateRequest { body, target_pointer: "/Target" }))
            }
        }
    }

    async fn bus_names(&self) -> AwsResult<Vec<String>> {
        let send =
            |token| self.events.list_event_buses().limit(PAGE_SIZE).set_next_token(token).send();
        let buses = self
            .caller
            .paginate(LIST_BUSES, "", send, |page| (page.event_buses, page.next_token))
            .await?;
        let names: Vec<_> = buses.into_iter().filter_map(|bus| bus.name).collect();
        // Every account has the default bus.
        if names.is_empty() {
            return Err(AwsError::incomplete_reply(LIST_BUSES.action, ""));
        }
        Ok(names)
    }

    /// Returns the bus name and rule name of each rule on `bus` that targets the cluster.
    async fn rules_targeting(
        &self,
        bus: &str,
        cluster_arn: &str,
    ) -> AwsResult<Vec<(String, String)>> {
        let request = self.events.list_rule_names_by_target().event_bus_name(bus);
        let request = request.target_arn(cluster_arn).limit(PAGE_SIZE);
        let send = |token| request.clone().set_next_token(token).send();
        let listing = self.caller.paginate(LIST_RULES, last_segment(cluster_arn), send, |page| {
            (page.rule_names, page.next_token)
        });
        let rules = none_if_missing(listing.await, NOT_FOUND)?.unwrap_or_default();
        Ok(rules.into_iter().map(|rule| (bus.to_owned(), rule)).collect())
    }

    /// Returns the targets of a rule that run ECS tasks.
    async fn ecs_targets(&self, bus: &str, rule: &str) -> AwsResult<Vec<Trigger>> {
        let request = self.events.list_targets_by_rule().event_bus_name(bus).rule(rule);
        let send = |token| request.clone().set_next_token(token).send();
        let listing =
            self.caller.paginate(LIST_TARGETS, rule, send, |page| (page.targets, page.next_token));
        let targets = none_if_missing(listing.await, NOT_FOUND)?.unwrap_or_default();
        let to_trigger = |target: aws_sdk_eventbridge::types::Target| {
            let task_definition = RevisionArn(target.ecs_parameters?.task_definition_arn);
            let id = TriggerRef::Rule { bus: bus.into(), name: rule.into(), target: target.id };
            Some(Trigger {
                id,
                cluster: last_segment(&target.arn),
                task_definition,
                modified_at: None,
            })
        };
        Ok(targets.into_iter().filter_map(to_trigger).collect())
    }
}

/// Returns whether a schedule's target calls ECS, as a templated target or as a universal target.
fn calls_ecs(target_arn: &str) -> bool {
    target_arn.split(':').nth(2) == Some("ecs") || target_arn.contains(":aws-sdk:ecs:")
}

/// Converts a schedule's target. Returns `None` if it specifies no task definition.
fn schedule_trigger(
    id: TriggerRef,
    target: Target,
    modified_at: Option<Timestamp>,
) -> Option<Trigger> {
    let (cluster, task_definition) = match target.ecs_parameters {
        Some(parameters) => (target.arn, parameters.task_definition_arn),
        None => {
            let input: Value = serde_json::from_str(target.input.as_deref()?).ok()?;
            let cluster = input["Cluster"].as_str().unwrap_or("default");
            (cluster.into(), input["TaskDefinition"].as_str()?.into())
        }
    };
    Some(Trigger {
        id,
        cluster: last_segment(&cluster),
        task_definition: RevisionArn(task_definition),
        modified_at,
    })
}

/// Returns the task definition in a target's JSON: in its ECS parameters, or else in its input.
fn target_task_definition(target: &Value) -> Option<RevisionArn> {
    if let Some(arn) = target["EcsParameters"]["TaskDefinitionArn"].as_str() {
        return Some(RevisionArn(arn.into()));
    }
    let input: Value = serde_json::from_str(target["Input"].as_str()?).ok()?;
    Some(RevisionArn(input["TaskDefinition"].as_str()?.into()))
}

/// Changes the task definition that a rule or a schedule runs.
#[derive(Clone)]
pub struct TriggerWriter(pub(super) Arc<EventBridge>);

impl TriggerWriter {
    /// Changes a trigger's task definition from `from` to `to`, and changes nothing else.
    ///
    /// Returns `false`, without writing, if the trigger does not exist or does not run `from`.
    pub async fn replace_task_definition(
        &self,
        id: &TriggerRef,
        from: &RevisionArn,
        to: &RevisionArn,
    ) -> AwsResult<bool> {
        let caller = &self.0.caller;
        let Some(request) = self.0.read_as_update(id).await? else { return Ok(false) };
        let timing_change = request.timing_change(caller.clock.now());
        let UpdateRequest { mut body, target_pointer } = request;
        let Some(target) = body.pointer_mut(target_pointer) else { return Ok(false) };
        if target_task_definition(target).as_ref() != Some(from) {
            return Ok(false);
        }
        let input = target["Input"].as_str().unwrap_or_default().to_owned();
        // The container overrides in the input may contain secrets, which an error could quote.
        caller.mask.add_value(&input);
        if let Some(arn) = target.pointer_mut("/EcsParameters/TaskDefinitionArn") {
            *arn = json!(to);
        } else {
            target["Input"] = replace_in_input(&input, from, to).into();
        }
        let Err(error) = self.update(id, &body).await else { return Ok(true) };
        match timing_change.filter(|_| error.has_code("ValidationException")) {
            Some(TimingChange::StartDateAdvanced(next_run)) => {
                body["StartDate"] = next_run.as_second().into();
            }
            Some(TimingChange::StartDateRemoved) => {
                if let Some(fields) = body.as_object_mut() {
                    fields.remove("StartDate");
                }
            }
            Some(TimingChange::MayRunAtOnce) | None => return Err(error),
        }
        self.update(id, &body).await?;
        Ok(true)
    }

    async fn update(&self, id: &TriggerRef, body: &Value) -> AwsResult<()> {
        let EventBridge { events, scheduler, caller } = &*self.0;
        match id {
            TriggerRef::Rule { name, .. } => {
                let request = events.put_targets().rule(name);
                let send = || request.clone().customize().mutate_request(replace_body(body)).send();
                let reply = caller.call(PUT_TARGETS, name, send).await?;
                // PutTargets reports failures inside a successful reply. Treating that as a lost
                // reply makes the caller read the rule again to see what happened.
                if reply.failed_entry_count != 0 {
                    return Err(AwsError::incomplete_reply(PUT_TARGETS.action, name));
                }
                Ok(())
            }
            TriggerRef::Schedule { name, .. } => {
                let request = scheduler.update_schedule().name(name);
                let with_body = || replace_body_except_token(body.clone());
                let send = || request.clone().customize().mutate_request(with_body()).send();
                caller.call(UPDATE_SCHEDULE, name, send).await.map(drop)
            }
        }
    }
}

/// Returns a universal target's `input` with its task definition changed from `from` to `to`.
fn replace_in_input(input: &str, from: &RevisionArn, to: &RevisionArn) -> String {
    let Ok(Value::Object(mut fields)) = serde_json::from_str(input) else { return input.into() };
    fields.insert("TaskDefinition".into(), json!(to));
    let expected = Value::Object(fields);
    // Replacing the text keeps the formatting, which infrastructure tools compare. That is not
    // enough if the text escapes the name differently, or has it in another field too.
    let replaced = input.replace(&json!(from).to_string(), &json!(to).to_string());
    let is_right = serde_json::from_str::<Value>(&replaced).is_ok_and(|found| found == expected);
    if is_right { replaced } else { expected.to_string() }
}

/// Like [`replace_body`], but keeps the random `ClientToken` that the SDK gave the request.
///
/// Every request gets a new token, even one that repeats an earlier try. Scheduler may skip a
/// request whose token it has seen, which would lose a rollback or a second forward run. A repeat
/// needs no token to be safe, because it is sent only after the schedule has been read again.
fn replace_body_except_token(body: Value) -> impl Fn(&mut HttpRequest) + Send + Sync {
    move |request| {
        let generated: Value =
            serde_json::from_slice(request.body().bytes().unwrap_or_default()).unwrap_or_default();
        let mut body = body.clone();
        body["ClientToken"] = generated["ClientToken"].clone();
        replace_body(&body)(request);
    }
}
