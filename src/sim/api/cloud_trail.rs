//! CloudTrail's LookupEvents, and the recording of the reads that it returns.

use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};
use super::json::{array, required_str, timestamp, without_nulls};
use crate::sim::account::Account;
use crate::sim::time::from_seconds;
use crate::sim::trail::Event;

const PAGE_SIZE: usize = 50;

/// Records a call by `caller`, if its `operation` reads secrets.
pub fn record_call(
    account: &mut Account,
    operation: &str,
    input: &Value,
    caller: String,
    user_agent: &str,
) {
    let names = match operation {
        "GetParameters" => array(input, "Names"),
        "GetParameter" => std::slice::from_ref(&input["Name"]),
        "GetParametersByPath" => std::slice::from_ref(&input["Path"]),
        "GetSecretValue" => std::slice::from_ref(&input["SecretId"]),
        _ => return,
    };
    let is_recursive = input["Recursive"] == true;
    account.resources.trail.record(Event {
        at: account.now,
        operation: operation.into(),
        names: names.iter().filter_map(Value::as_str).map(String::from).collect(),
        caller,
        user_agent: user_agent.into(),
        extra: if is_recursive {
            json!({"requestParameters": {"recursive": true}})
        } else {
            Value::Null
        },
    });
}

/// Handles RecordRead, which only the simulator has. It adds a read by someone else to the history.
pub fn record_read(account: &mut Account, input: &Value) -> ApiResult {
    let event = Event {
        at: account.now - from_seconds(input["SecondsAgo"].as_f64().unwrap_or(3600.0)),
        operation: input["Operation"].as_str().unwrap_or("GetParameter").into(),
        names: vec![required_str(input, "Name")?.into()],
        caller: required_str(input, "Caller")?.into(),
        user_agent: input["UserAgent"].as_str().unwrap_or("Boto3/1.40.0").into(),
        extra: input["Record"].clone(),
    };
    account.resources.trail.record(event);
    Ok(json!({}))
}

/// Handles LookupEvents. A token has the time of the first request, so that events which arrive
/// later do not shift the pages.
pub fn look_up(account: &mut Account, input: &Value) -> ApiResult {
    let resources = &account.resources;
    let [attribute] = array(input, "LookupAttributes") else {
        return Err(ApiError::not_modelled("a lookup without exactly one attribute"));
    };
    let value = required_str(attribute, "AttributeValue")?;
    let matches: &dyn Fn(&Event) -> bool = match required_str(attribute, "AttributeKey")? {
        "EventName" => &|event| event.operation == value,
        "ResourceName" => &|event| event.resource_arns(resources).iter().any(|arn| arn == value),
        other => return Err(ApiError::not_modelled(&format!("a lookup by {other}"))),
    };
    let (now, start) = match input["NextToken"].as_str() {
        Some(token) => serde_json::from_str(token)
            .map_err(|_| ApiError::new("InvalidNextTokenException", "The token is not valid."))?,
        None => (account.now, 0),
    };
    let since = input["StartTime"].as_f64().map_or(0, from_seconds);
    let events = resources.trail.delivered(now).take_while(|event| event.at >= since);
    let mut events = events.filter(|event| matches(event)).skip(start);
    let page = events.by_ref().take(PAGE_SIZE).map(|event| {
        json!({
            "EventName": event.operation,
            "EventTime": timestamp(event.at),
            "CloudTrailEvent": event.record(resources).to_string(),
        })
    });
    let page: Value = page.collect();
    let token = events.next().map(|_| json!([now, start + PAGE_SIZE]).to_string());
    Ok(without_nulls(json!({"Events": page, "NextToken": token})))
}
