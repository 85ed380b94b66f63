//! Operations on EventBridge rules and Scheduler schedules. They are stored, but never run.

use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};
use super::json::{PageSize, array, paginate, required_str, timestamp};
use crate::sim::account::Account;
use crate::sim::merge::merge;
use crate::sim::time::{MINUTE, from_seconds};

fn not_found(resource_type: &str) -> ApiError {
    ApiError::new("ResourceNotFoundException", format!("{resource_type} does not exist."))
}

fn bus_name(input: &Value) -> &str {
    input["EventBusName"].as_str().unwrap_or("default")
}

/// Returns the `bus/name` key of the rule whose name is in `name_field`.
fn rule_key(input: &Value, name_field: &str) -> ApiResult<String> {
    Ok(format!("{}/{}", bus_name(input), required_str(input, name_field)?))
}

/// Returns the `group/name` key of the requested schedule.
fn schedule_key(input: &Value) -> ApiResult<String> {
    let group = input["GroupName"].as_str().unwrap_or("default");
    Ok(format!("{group}/{}", required_str(input, "Name")?))
}

/// Returns one page of `items` for EventBridge, whose page size field is called `Limit`.
fn paginate_by_limit(input: &Value, field: &str, items: Vec<Value>) -> ApiResult {
    let paging = json!({"MaxResults": input["Limit"], "NextToken": input["NextToken"]});
    paginate(&paging, field, items, PageSize { default: 100, max: 100 })
}

/// Returns the targets of the requested rule.
fn rule_targets<'a>(account: &'a mut Account, input: &Value) -> ApiResult<&'a mut Vec<Value>> {
    let key = rule_key(input, "Rule")?;
    account.other_workloads.rules.get_mut(&key).ok_or_else(|| not_found("Rule"))
}

/// Handles CreateEventBus.
pub fn create_bus(account: &mut Account, input: &Value) -> ApiResult {
    let name = required_str(input, "Name")?;
    account.other_workloads.buses.insert(name.into());
    let arn = account.resources.arn("events", &format!("event-bus/{name}"));
    Ok(json!({"EventBusArn": arn}))
}

/// Handles ListEventBuses.
pub fn list_buses(account: &mut Account, input: &Value) -> ApiResult {
    let mut buses = vec![json!({"Name": "default"})];
    buses.extend(account.other_workloads.buses.iter().map(|name| json!({"Name": name})));
    paginate_by_limit(input, "EventBuses", buses)
}

/// Handles PutRule. Only the rule's name is stored.
pub fn put_rule(account: &mut Account, input: &Value) -> ApiResult {
    let key = rule_key(input, "Name")?;
    let arn =
        account.resources.arn("events", &format!("rule/{}", key.trim_start_matches("default/")));
    account.other_workloads.rules.entry(key).or_default();
    Ok(json!({"RuleArn": arn}))
}

/// Handles PutTargets. A target completely replaces an existing one with the same ID.
pub fn put_targets(account: &mut Account, input: &Value) -> ApiResult {
    let targets = rule_targets(account, input)?;
    for target in array(input, "Targets") {
        match targets.iter_mut().find(|existing| existing["Id"] == target["Id"]) {
            Some(existing) => *existing = target.clone(),
            None => targets.push(target.clone()),
        }
    }
    Ok(json!({"FailedEntryCount": 0, "FailedEntries": []}))
}

/// Handles RemoveTargets.
pub fn remove_targets(account: &mut Account, input: &Value) -> ApiResult {
    rule_targets(account, input)?.retain(|target| !array(input, "Ids").contains(&target["Id"]));
    Ok(json!({"FailedEntryCount": 0, "FailedEntries": []}))
}

/// Handles ListRuleNamesByTarget.
pub fn list_rules_by_target(account: &mut Account, input: &Value) -> ApiResult {
    let bus_prefix = format!("{}/", bus_name(input));
    let mut names = Vec::new();
    for (key, targets) in &account.other_workloads.rules {
        if let Some(name) = key.strip_prefix(&bus_prefix)
            && targets.iter().any(|target| target["Arn"] == input["TargetArn"])
        {
            names.push(json!(name));
        }
    }
    paginate_by_limit(input, "RuleNames", names)
}

/// Handles ListTargetsByRule.
pub fn list_targets(account: &mut Account, input: &Value) -> ApiResult {
    paginate_by_limit(input, "Targets", rule_targets(account, input)?.clone())
}

/// Handles CreateSchedule.
pub fn create_schedule(account: &mut Account, input: &Value) -> ApiResult {
    if get_schedule(account, input).is_ok() {
        return Err(ApiError::new("ConflictException", "Schedule already exists."));
    }
    store_schedule(account, input)
}

/// Handles UpdateSchedule. As in AWS, a field that the request omits is reset to its default.
///
/// It needs the client token that the SDKs add. A request that repeats a token changes nothing.
pub fn update_schedule(account: &mut Account, input: &Value) -> ApiResult {
    let token = required_str(input, "ClientToken")?;
    let schedule = get_schedule(account, input)?;
    if account.other_workloads.schedule_tokens.contains(token) {
        return Ok(json!({"ScheduleArn": schedule["Arn"]}));
    }
    let reply = store_schedule(account, input)?;
    account.other_workloads.schedule_tokens.insert(token.into());
    Ok(reply)
}

fn store_schedule(account: &mut Account, input: &Value) -> ApiResult {
    let key = schedule_key(input)?;
    let expression = required_str(input, "ScheduleExpression")?;
    required_str(&input["Target"], "Arn")?;
    let start = input["StartDate"].as_f64().map(from_seconds);
    if !expression.starts_with("at(") && start.is_some_and(|start| start < account.now - 5 * MINUTE)
    {
        let message = "The StartDate is more than 5 minutes in the past.";
        return Err(ApiError::new("ValidationException", message));
    }
    // With no start date, a rate is counted from now. AWS documents that for a new schedule, and
    // the simulator assumes that an update is no different.
    if expression.starts_with("rate(") && input["State"] != "DISABLED" {
        account.other_workloads.first_runs.insert(key.clone(), start.unwrap_or(account.now));
    }
    let arn = account.resources.arn("scheduler", &format!("schedule/{key}"));
    let mut schedule = json!({"Arn": arn, "GroupName": "default", "State": "ENABLED"});
    merge(&mut schedule, input);
    if let Some(fields) = schedule.as_object_mut() {
        fields.remove("ClientToken");
    }
    account.other_workloads.modified_at.insert(key.clone(), account.now);
    account.other_workloads.schedules.insert(key, schedule);
    Ok(json!({"ScheduleArn": arn}))
}

/// Handles GetSchedule.
pub fn get_schedule(account: &mut Account, input: &Value) -> ApiResult {
    let key = schedule_key(input)?;
    let schedules = &account.other_workloads.schedules;
    let mut schedule = schedules.get(&key).cloned().ok_or_else(|| not_found("Schedule"))?;
    schedule["LastModificationDate"] = modification_date(account, &key);
    Ok(schedule)
}

fn modification_date(account: &Account, key: &str) -> Value {
    json!(account.other_workloads.modified_at.get(key).copied().map(timestamp))
}

/// Handles DeleteSchedule.
pub fn delete_schedule(account: &mut Account, input: &Value) -> ApiResult {
    let key = schedule_key(input)?;
    account.other_workloads.schedules.remove(&key).ok_or_else(|| not_found("Schedule"))?;
    Ok(json!({}))
}

/// Handles ListSchedules. As in AWS, a summary does not include the schedule's task definition.
pub fn list_schedules(account: &mut Account, input: &Value) -> ApiResult {
    let summaries = account.other_workloads.schedules.iter().map(|(key, schedule)| {
        json!({
            "Arn": schedule["Arn"],
            "Name": schedule["Name"],
            "GroupName": schedule["GroupName"],
            "State": schedule["State"],
            "LastModificationDate": modification_date(account, key),
            "Target": {"Arn": schedule["Target"]["Arn"]},
        })
    });
    paginate(input, "Schedules", summaries.collect(), PageSize { default: 50, max: 100 })
}
