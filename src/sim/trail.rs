//! CloudTrail's event history, which has the reads of secrets by clients, by tasks and by others.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::merge::merge;
use super::resources::Resources;
use super::secret::SECRETS_MANAGER_PREFIX;
use super::time::{MINUTE, Millis};

/// How long CloudTrail takes to show an event.
const DELIVERY_DELAY: Millis = 5 * MINUTE;
/// How many events are kept. AWS has no such limit, but a long-running simulator needs one.
const MAX_EVENTS: usize = 10_000;
/// The user agent of the ECS agent. Nothing in it says that it is ECS.
const AGENT: &str = "aws-sdk-go/1.55.5 (go1.24; linux; amd64)";

/// The events of one region, oldest first.
#[derive(Default, Serialize, Deserialize)]
pub struct Trail(VecDeque<Event>);

/// One call that read secrets.
#[derive(Serialize, Deserialize)]
pub struct Event {
    pub at: Millis,
    pub operation: String,
    /// The names or ARNs of the secrets, or the path, as the caller gave them.
    pub names: Vec<String>,
    /// The ARN of the caller.
    pub caller: String,
    pub user_agent: String,
    /// Further fields of the record.
    pub extra: Value,
}

impl Trail {
    /// Adds an event, which need not be the latest.
    pub fn record(&mut self, event: Event) {
        if self.0.len() == MAX_EVENTS {
            self.0.pop_front();
        }
        self.0.insert(self.0.partition_point(|other| other.at <= event.at), event);
    }

    /// Returns the events that CloudTrail shows at `now`, newest first.
    pub fn delivered(&self, now: Millis) -> impl Iterator<Item = &Event> {
        self.0.iter().rev().skip_while(move |event| now < event.at + DELIVERY_DELAY)
    }
}

impl Event {
    /// Returns the ARNs of the secrets that the call names.
    pub fn resource_arns(&self, resources: &Resources) -> Vec<String> {
        let arn_of = |name: &String| match self.operation.as_str() {
            "GetSecretValue" => {
                Some(resources.secrets.get(resources.secret_name(name))?.arn.clone())
            }
            "GetParametersByPath" => None,
            _ => Some(resources.parameter_arn(&resources.parameter_key(name)?)),
        };
        self.names.iter().filter_map(arn_of).collect()
    }

    /// Returns the record that CloudTrail has of the call.
    pub fn record(&self, resources: &Resources) -> Value {
        let first = self.names.first();
        let request = match self.operation.as_str() {
            "GetSecretValue" => json!({"secretId": first}),
            "GetParameter" => json!({"name": first}),
            "GetParametersByPath" => json!({"path": first}),
            _ => json!({"names": self.names}),
        };
        let kind = if self.caller.contains(":user/") { "IAMUser" } else { "AssumedRole" };
        let account = self.caller.split(':').nth(4);
        let arns = self.resource_arns(resources).into_iter().map(|arn| json!({"ARN": arn}));
        let mut record = json!({
            "eventTime": jiff::Timestamp::from_second(self.at / 1000).ok(),
            "eventName": self.operation,
            "userIdentity": {"type": kind, "arn": self.caller, "accountId": account},
            "userAgent": self.user_agent,
            "requestParameters": request,
            "resources": Value::from_iter(arns),
        });
        merge(&mut record, &self.extra);
        record
    }
}

impl Resources {
    /// Records the calls with which the ECS agent fetches the secrets of a task.
    pub fn record_task_start(&mut self, revision: &str, task_id: &str, at: Millis) {
        let role = self.revisions.get(revision).and_then(|it| it.body["executionRoleArn"].as_str());
        let role = role.unwrap_or_default().rsplit('/').next().unwrap_or_default();
        let caller = format!("arn:aws:sts::{}:assumed-role/{role}/{task_id}", self.account_id);
        let (secrets, parameters): (Vec<_>, Vec<_>) = self
            .keys_referenced_by(revision)
            .into_iter()
            .partition(|key| key.starts_with(SECRETS_MANAGER_PREFIX));
        let of_secrets = secrets
            .iter()
            .map(|key| ("GetSecretValue", vec![key.replace(SECRETS_MANAGER_PREFIX, "")]));
        let of_parameters = parameters
            .chunks(10)
            .map(|keys| ("GetParameters", keys.iter().map(|key| format!("/{key}")).collect()));
        for (operation, names) in of_secrets.chain(of_parameters) {
            let (caller, user_agent) = (caller.clone(), AGENT.into());
            let operation = operation.into();
            self.trail.record(Event {
                at,
                operation,
                names,
                caller,
                user_agent,
                extra: Value::Null,
            });
        }
    }
}
