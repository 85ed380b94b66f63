//! An ECS task definition, kept as raw JSON so that a copy includes fields the SDK does not know.

mod body;
mod comparison;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde_json::{Map, Value};

use self::body::Body;
use super::usage::{REGISTRY_POINTER, REGISTRY_VARIABLE, container_pointer};
use super::{Account, IacTool, Reference, RevisionArn, SecretName, Tags, Usage, without_aws_tags};

/// The fields that DescribeTaskDefinition returns but RegisterTaskDefinition rejects.
const READ_ONLY: [&str; 9] = [
    "taskDefinitionArn",
    "revision",
    "status",
    "requiresAttributes",
    "compatibilities",
    "registeredAt",
    "registeredBy",
    "deregisteredAt",
    "deleteRequestedAt",
];

/// One revision of a task definition.
///
/// Its body contains `environment` values, which are treated as secret. So it does not implement
/// `Serialize`, and its `Debug` output shows only the ARN.
#[derive(Clone)]
pub struct TaskDefinition {
    pub arn: RevisionArn,
    /// Whether its status is ACTIVE.
    pub active: bool,
    /// When the revision was registered. ECS does not know that for very old ones.
    pub registered_at: Option<Timestamp>,
    /// Its tags, except those that only AWS may write.
    pub tags: Tags,
    /// The infrastructure tool that manages it, according to its tags.
    pub managed_by: Option<IacTool>,
    pub(super) body: Body,
}

impl TaskDefinition {
    /// Reads the `taskDefinition` object of an ECS response. Returns `None` if it is incomplete.
    pub fn from_response(mut body: Map<String, Value>, tags: Tags) -> Option<Self> {
        let arn = RevisionArn(body.get("taskDefinitionArn")?.as_str()?.to_owned());
        let active = body.get("status").is_none_or(|status| status == "ACTIVE");
        let seconds = body.get("registeredAt").and_then(Value::as_f64);
        let registered_at =
            seconds.and_then(|seconds| Timestamp::from_millisecond((seconds * 1e3) as i64).ok());
        body.retain(|field, _| !READ_ONLY.contains(&field.as_str()));
        let managed_by = IacTool::from_tags(&tags);
        let tags = without_aws_tags(tags);
        let body = Body::packed(Some(body.into()).filter(is_complete)?);
        Some(Self { arn, active, registered_at, tags, managed_by, body })
    }

    /// Wraps the containers of a daemon or an Express Mode service. Returns `None` if they are
    /// incomplete.
    pub fn from_containers(arn: &str, containers: Vec<Value>) -> Option<Self> {
        let body = serde_json::json!({"containerDefinitions": containers});
        Some(Self {
            arn: RevisionArn(arn.into()),
            active: true,
            registered_at: None,
            tags: Tags::new(),
            managed_by: None,
            body: Body::Parsed(Some(body).filter(is_complete)?),
        })
    }

    /// Returns the input for RegisterTaskDefinition, without the tags. It may contain secrets.
    pub fn expose_body(&self) -> Cow<'_, Value> {
        self.body.whole()
    }

    /// Returns every place where this task definition references a secret.
    pub fn usages(&self, account: &Account) -> Vec<Usage> {
        let body = self.body.whole();
        let mut usages = Vec::new();
        let mut add = |pointer: String, variable: Option<&str>, prefix: &'static str| {
            usages.extend(self.usage_at(&body, pointer, variable, prefix, account));
        };
        for (container, _) in array_items(&body, "/containerDefinitions") {
            for list in ["secrets", "logConfiguration/secretOptions"] {
                for (pointer, secret) in array_items(&body, &format!("{container}/{list}")) {
                    add(format!("{pointer}/valueFrom"), secret["name"].as_str(), "");
                }
            }
            add(format!("{container}{REGISTRY_POINTER}"), Some(REGISTRY_VARIABLE), "");
            for list in ["credentialSpecs", "dockerSecurityOptions"] {
                for (pointer, _) in array_items(&body, &format!("{container}/{list}")) {
                    add(pointer.clone(), None, "credentialspec:");
                    add(pointer, None, "credentialspecdomainless:");
                }
            }
        }
        for (volume, _) in array_items(&body, "/volumes") {
            let fsx = "fsxWindowsFileServerVolumeConfiguration/authorizationConfig";
            add(format!("{volume}/{fsx}/credentialsParameter"), None, "");
        }
        usages
    }

    /// Returns the reference at `pointer` in `body`, if that is a string that starts with `prefix`.
    fn usage_at(
        &self,
        body: &Value,
        pointer: String,
        variable: Option<&str>,
        prefix: &'static str,
        account: &Account,
    ) -> Option<Usage> {
        let text = body.pointer(&pointer)?.as_str()?.strip_prefix(prefix)?;
        let reference = if pointer.ends_with(REGISTRY_POINTER) {
            Reference::parse_secrets_manager_id(text, account)
        } else {
            Reference::parse(text, account)
        };
        let parent = body.pointer(&container_pointer(&pointer));
        let container = parent.and_then(|parent| parent["name"].as_str());
        Some(Usage {
            revision: self.arn.clone(),
            variable: variable.map(String::from),
            container: container.map(String::from),
            text: text.into(),
            reference,
            pointer,
            prefix,
        })
    }

    /// Returns the secrets in `account` that this task definition references.
    pub fn referenced_secrets(&self, account: &Account) -> BTreeSet<SecretName> {
        self.usages(account).iter().filter_map(|usage| usage.reference.name().cloned()).collect()
    }

    /// Returns the name and value of each `environment` variable. The values may be secret.
    pub fn expose_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.containers()
            .filter_map(|container| container["environment"].as_array())
            .flatten()
            .filter_map(|variable| Some((variable["name"].as_str()?, variable["value"].as_str()?)))
    }

    /// Returns the value of each `environment` variable. They may be secret.
    pub fn expose_environment(&self) -> impl Iterator<Item = &str> {
        self.expose_variables().map(|(_, value)| value)
    }

    /// Returns the arguments in each `entryPoint` and `command`. They may be secret.
    pub fn expose_commands(&self) -> impl Iterator<Item = &str> {
        self.containers()
            .flat_map(|container| [&container["entryPoint"], &container["command"]])
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(Value::as_str)
    }

    /// Returns the name or ARN of the task execution role, which ECS uses to read the secrets.
    pub fn execution_role(&self) -> Option<&str> {
        self.body.settings()["executionRoleArn"].as_str().filter(|role| !role.is_empty())
    }

    /// Returns the name or ARN of the task role, with which the containers call AWS.
    pub fn task_role(&self) -> Option<&str> {
        self.body.settings()["taskRoleArn"].as_str().filter(|role| !role.is_empty())
    }

    /// Returns the execution role and the task role. Registering or deploying the task definition
    /// requires `iam:PassRole` on them.
    pub fn roles(&self) -> impl Iterator<Item = &str> {
        self.execution_role().into_iter().chain(self.task_role())
    }

    /// Returns the images whose tag is likely to be moved to newer builds: those with no tag, or
    /// with a tag that has no digit, such as `latest`.
    pub fn images_with_mutable_tags(&self) -> impl Iterator<Item = &str> {
        self.containers().filter_map(|container| container["image"].as_str()).filter(|image| {
            let name_and_tag = image.rsplit('/').next().and_then(|name| name.split_once(':'));
            name_and_tag.is_none_or(|(_, tag)| !tag.contains(|c: char| c.is_ascii_digit()))
        })
    }

    /// Returns whether an essential container has a health check. Only essential containers count
    /// towards a task's health.
    pub fn has_health_check(&self) -> bool {
        self.containers().any(|container| {
            container["healthCheck"].is_object() && container["essential"] != false
        })
    }

    /// Returns the containers that have a restart policy. The ECS API does not report their
    /// restarts.
    pub fn containers_with_restart_policy(&self) -> Vec<String> {
        self.containers()
            .filter(|container| container["restartPolicy"]["enabled"] == true)
            .filter_map(|container| container["name"].as_str().map(String::from))
            .collect()
    }

    /// Returns the CloudWatch log stream of one container of one task.
    pub fn log_stream(&self, container: &str, task: &str) -> Option<LogStream> {
        let fields = self.containers().find(|fields| fields["name"] == container)?;
        let logging = &fields["logConfiguration"];
        if logging["logDriver"] != "awslogs" {
            return None;
        }
        let group = logging["options"]["awslogs-group"].as_str()?;
        let prefix = logging["options"]["awslogs-stream-prefix"].as_str()?;
        let region = logging["options"]["awslogs-region"].as_str();
        Some(LogStream {
            region: region.and_then(|region| super::parse_region(region).ok()),
            group: group.into(),
            name: format!("{prefix}/{container}/{task}"),
        })
    }

    /// Returns the JSON of each container definition, perhaps without its `secrets`.
    pub(super) fn containers(&self) -> impl Iterator<Item = &Value> {
        containers_in(self.body.settings())
    }
}

/// Returns the container definitions in the `body` of a task definition.
pub(super) fn containers_in(body: &Value) -> impl Iterator<Item = &Value> {
    body["containerDefinitions"].as_array().into_iter().flatten()
}

/// Returns the items of the JSON array at `pointer`, each with its own pointer.
fn array_items<'a>(body: &'a Value, pointer: &str) -> Vec<(String, &'a Value)> {
    let items = body.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    items.enumerate().map(|(index, item)| (format!("{pointer}/{index}"), item)).collect()
}

/// Returns whether there is a container, and every secret has a reference. ECS accepts no other
/// task definition, so anything less is a damaged response, not proof that no secret is used.
fn is_complete(body: &Value) -> bool {
    let has_references = |secrets: &Value| match secrets.as_array() {
        Some(secrets) => secrets.iter().all(|secret| secret["valueFrom"].is_string()),
        None => secrets.is_null(),
    };
    let is_complete = |container: &Value| {
        container.as_object().is_some_and(|fields| !fields.is_empty())
            && has_references(&container["secrets"])
            && has_references(&container["logConfiguration"]["secretOptions"])
    };
    containers_in(body).next().is_some() && containers_in(body).all(is_complete)
}

/// Where a container writes its log in CloudWatch Logs.
pub struct LogStream {
    /// The log group's region, if the task definition names a valid one.
    pub region: Option<String>,
    pub group: String,
    /// The stream's name within the group.
    pub name: String,
}

impl fmt::Debug for TaskDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskDefinition").field("arn", &self.arn).finish_non_exhaustive()
    }
}

#[cfg(test)]
impl TaskDefinition {
    /// Returns revision `api:7` with the given body, for unit tests.
    pub fn example(mut body: Value) -> Self {
        body["taskDefinitionArn"] =
            "arn:aws:ecs:eu-west-1:123456789012:task-definition/api:7".into();
        Self::from_response(serde_json::from_value(body).unwrap(), Tags::new()).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::SecretChange;

    fn referencing(name: &str) -> Value {
        let arn = format!("arn:aws:ssm:eu-west-1:123456789012:parameter{name}");
        let in_other_region = "arn:aws:ssm:us-east-1:123456789012:parameter/old/uri";
        json!({
            "family": "api",
            "futureField": {"kept": [1.5, null]},
            "containerDefinitions": [{
                "environment": [{"name": "HINT", "value": "/old/uri"}],
                "secrets": [
                    {"name": "BY_NAME", "valueFrom": name},
                    {"name": "BY_ARN", "valueFrom": arn},
                    {"name": "LONGER", "valueFrom": "/old/uri_read"},
                    {"name": "OTHER_REGION", "valueFrom": in_other_region},
                ],
                "logConfiguration": {"secretOptions": [{"name": "apiKey", "valueFrom": name}]},
                "credentialSpecs": [format!("credentialspecdomainless:{arn}")],
                "dockerSecurityOptions": ["no-new-privileges", format!("credentialspec:{arn}")],
            }],
            "volumes": [{"fsxWindowsFileServerVolumeConfiguration": {
                "authorizationConfig": {"credentialsParameter": arn},
            }}],
        })
    }

    #[test]
    fn every_kind_of_reference_is_rewritten_in_its_own_form_and_nothing_else_changes() {
        let [old, new] = ["/old/uri", "/new/uri"].map(|name| SecretName::parse(name).unwrap());
        let change = SecretChange::rename(old, new);
        let copy = TaskDefinition::example(referencing("/old/uri"))
            .with_new_secrets(&[change], &Account::example());
        assert_eq!(*copy.expose_body(), referencing("/new/uri"));
    }

    #[test]
    fn only_the_read_only_fields_are_stripped() {
        let mut body = referencing("/a");
        READ_ONLY.iter().for_each(|field| body[field] = json!("ACTIVE"));
        assert_eq!(*TaskDefinition::example(body).expose_body(), referencing("/a"));
    }

    #[test]
    fn defaults_and_order_are_ignored_but_a_missing_field_is_a_difference() {
        let definition =
            |container| TaskDefinition::example(json!({"containerDefinitions": [container]}));
        let sent = definition(json!({"memory": 64, "environment": [{"name": "A"}, {"name": "B"}]}));
        let mut described = json!({
            "memory": 64, "cpu": 0, "essential": true, "mountPoints": [],
            "environment": [{"name": "B"}, {"name": "A"}],
        });
        assert_eq!(sent.first_difference(&definition(described.clone())), None);
        described["memory"].take();
        assert_eq!(
            sent.first_difference(&definition(described)).unwrap(),
            "/containerDefinitions/0/memory"
        );
    }
}
