//! A task definition, kept as raw JSON so that fields the SDK does not know survive a copy.

mod comparison;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Account, ErrorKind, IacTool, Problem, Reference, SecretName, Tags, copyable};

const REGISTRY: &str = "/repositoryCredentials/credentialsParameter";

/// What DescribeTaskDefinition adds and RegisterTaskDefinition refuses.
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

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RevisionArn(pub String);

impl RevisionArn {
    /// `api:42`
    pub fn short(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or(&self.0)
    }

    pub fn family(&self) -> &str {
        self.short().rsplit_once(':').map_or(self.short(), |(family, _)| family)
    }

    /// It has no number, so it stands for whichever revision is the latest.
    pub fn is_bare(&self) -> bool {
        !self.short().contains(':')
    }

    pub fn number(&self) -> u64 {
        self.short().rsplit(':').next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }
}

impl fmt::Display for RevisionArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.short())
    }
}

/// One place where a task definition refers to a secret.
#[derive(Clone, Debug)]
pub struct Usage {
    /// The variable or log option that receives the value; credential specs have none.
    pub variable: Option<String>,
    pub container: Option<String>,
    pub text: String,
    pub reference: Reference,
    pub(super) pointer: String,
    pub(super) prefix: &'static str,
}

impl Usage {
    /// What a plan calls a registry's credentials, as if they were a variable.
    const REGISTRY: &str = "repositoryCredentials";

    /// Each variable once, however many containers have it.
    pub fn distinct(mut usages: Vec<Self>) -> Vec<Self> {
        usages.sort_by(|a, b| (a.label(), &a.text).cmp(&(b.label(), &b.text)));
        usages.dedup_by(|a, b| (a.label(), &a.reference) == (b.label(), &b.reference));
        usages
    }

    pub fn label(&self) -> &str {
        self.variable.as_deref().unwrap_or("(credentials)")
    }

    pub fn is_for_a_registry(&self) -> bool {
        self.pointer.ends_with(REGISTRY)
    }

    /// A variable that a plan adds, which is nowhere in the definition yet.
    pub fn added(variable: &str) -> Self {
        let (variable, reference) = (Some(variable.into()), Reference::Other("being added"));
        Self {
            variable,
            container: None,
            text: "-".into(),
            reference,
            pointer: String::new(),
            prefix: "",
        }
    }

    pub fn is_for(&self, variable: &str, container: Option<&str>) -> bool {
        self.variable.as_deref() == Some(variable)
            && container.is_none_or(|it| self.container.as_deref() == Some(it))
    }

    /// The parameter that it names, if that can be rotated.
    pub fn movable(&self) -> Result<&SecretName, Problem> {
        let obstacle = self.reference.obstacle();
        self.reference.name().filter(|_| obstacle.is_none()).ok_or_else(|| {
            ErrorKind::Refused
                .problem(format!("{} cannot be rotated", self.label()))
                .because(format!("{} is {}", self.text, obstacle.unwrap_or_default()))
                .next("Leave it out of the plan.")
        })
    }
}

/// The body holds `environment` values, which count as secret: it has no `Serialize`, and its
/// `Debug` shows only the ARN.
#[derive(Clone)]
pub struct TaskDefinition {
    pub arn: RevisionArn,
    pub active: bool,
    pub tags: Tags,
    pub owner: Option<IacTool>,
    pub(super) body: Value,
}

impl TaskDefinition {
    /// Reads the `taskDefinition` object of a reply. Returns `None` if it is incomplete.
    pub fn described(mut body: Map<String, Value>, tags: Tags) -> Option<Self> {
        let (owner, tags) = (IacTool::of(&tags), copyable(tags));
        let arn = RevisionArn(body.get("taskDefinitionArn")?.as_str()?.to_owned());
        let active = body.get("status").is_none_or(|status| status == "ACTIVE");
        body.retain(|field, _| !READ_ONLY.contains(&field.as_str()));
        Some(Self { arn, active, tags, owner, body: body.into() }).filter(Self::is_complete)
    }

    /// Wraps the containers of a daemon or an Express service. Returns `None` if they are incomplete.
    pub fn of_containers(arn: &str, containers: Vec<Value>) -> Option<Self> {
        let body = serde_json::json!({"containerDefinitions": containers});
        let arn = RevisionArn(arn.into());
        Some(Self { arn, active: true, tags: Tags::new(), owner: None, body })
            .filter(Self::is_complete)
    }

    /// Whether there is a container, and every secret has its reference. ECS accepts no other
    /// definition, so anything less is a damaged reply, and not proof that nothing is read.
    fn is_complete(&self) -> bool {
        let has_references = |secrets: &Value| match secrets.as_array() {
            Some(secrets) => secrets.iter().all(|secret| secret["valueFrom"].is_string()),
            None => secrets.is_null(),
        };
        let is_complete = |container: &Value| {
            container.as_object().is_some_and(|fields| !fields.is_empty())
                && has_references(&container["secrets"])
                && has_references(&container["logConfiguration"]["secretOptions"])
        };
        self.containers().next().is_some() && self.containers().all(is_complete)
    }

    /// What RegisterTaskDefinition takes, less the tags.
    pub fn expose_body(&self) -> &Value {
        &self.body
    }

    pub fn usages(&self, here: &Account) -> Vec<Usage> {
        let mut found = Vec::new();
        let mut note = |pointer: String, variable: Option<&str>, prefix: &'static str| {
            let text = self.body.pointer(&pointer).and_then(Value::as_str);
            if let Some(text) = text.and_then(|text| text.strip_prefix(prefix)) {
                let parse = if pointer.ends_with(REGISTRY) {
                    Reference::of_registry
                } else {
                    Reference::parse
                };
                let (variable, reference) = (variable.map(String::from), parse(text, here));
                let owner: String =
                    pointer.split('/').take(3).flat_map(|step| [step, "/"]).collect();
                let container = self
                    .body
                    .pointer(&format!("{owner}name"))
                    .and_then(Value::as_str)
                    .map(String::from);
                found.push(Usage {
                    variable,
                    container,
                    text: text.into(),
                    reference,
                    pointer,
                    prefix,
                });
            }
        };
        for (container, _) in self.items("/containerDefinitions") {
            for list in ["secrets", "logConfiguration/secretOptions"] {
                for (at, secret) in self.items(&format!("{container}/{list}")) {
                    note(format!("{at}/valueFrom"), secret["name"].as_str(), "");
                }
            }
            note(format!("{container}{REGISTRY}"), Some(Usage::REGISTRY), "");
            for list in ["credentialSpecs", "dockerSecurityOptions"] {
                for (at, _) in self.items(&format!("{container}/{list}")) {
                    note(at.clone(), None, "credentialspec:");
                    note(at, None, "credentialspecdomainless:");
                }
            }
        }
        for (volume, _) in self.items("/volumes") {
            let fsx = "fsxWindowsFileServerVolumeConfiguration/authorizationConfig";
            note(format!("{volume}/{fsx}/credentialsParameter"), None, "");
        }
        found
    }

    /// The parameters of this account and region that it names.
    pub fn parameters(&self, here: &Account) -> BTreeSet<SecretName> {
        self.usages(here).iter().filter_map(|usage| usage.reference.name().cloned()).collect()
    }

    /// The name and value of each `environment` variable.
    pub fn expose_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let variables = self.containers().filter_map(|it| it["environment"].as_array()).flatten();
        variables.filter_map(|it| Some((it["name"].as_str()?, it["value"].as_str()?)))
    }

    pub fn expose_environment(&self) -> impl Iterator<Item = &str> {
        self.expose_variables().map(|(_, value)| value)
    }

    pub fn expose_commands(&self) -> impl Iterator<Item = &str> {
        let lists = self.containers().flat_map(|it| [&it["entryPoint"], &it["command"]]);
        lists.filter_map(Value::as_array).flatten().filter_map(Value::as_str)
    }

    pub fn execution_role(&self) -> Option<&str> {
        self.body["executionRoleArn"].as_str().filter(|role| !role.is_empty())
    }

    /// The roles that whoever registers or deploys it has to pass.
    pub fn roles(&self) -> impl Iterator<Item = &str> {
        let task_role = self.body["taskRoleArn"].as_str().filter(|role| !role.is_empty());
        self.execution_role().into_iter().chain(task_role)
    }

    /// Images whose tag is of a kind that moves: none, or one without a digit, such as `latest`.
    pub fn moving_images(&self) -> impl Iterator<Item = &str> {
        self.containers().filter_map(|it| it["image"].as_str()).filter(|image| {
            let tag = image.rsplit('/').next().and_then(|name| name.split_once(':'));
            tag.is_none_or(|(_, tag)| !tag.contains(|c: char| c.is_ascii_digit()))
        })
    }

    /// Only essential containers count towards a task's health.
    pub fn has_health_check(&self) -> bool {
        self.containers().any(|it| it["healthCheck"].is_object() && it["essential"] != false)
    }

    /// Containers that the agent restarts in place, which ECS's API does not report.
    pub fn self_restarting(&self) -> Vec<String> {
        let restarting = self.containers().filter(|it| it["restartPolicy"]["enabled"] == true);
        restarting.filter_map(|it| it["name"].as_str().map(String::from)).collect()
    }

    /// The CloudWatch log group and stream of one container of one task.
    pub fn log_stream(&self, container: &str, task: &str) -> Option<(String, String)> {
        let logging = &self.containers().find(|it| it["name"] == container)?["logConfiguration"];
        let option = |name| logging["options"][name].as_str();
        let group = option("awslogs-group").filter(|_| logging["logDriver"] == "awslogs")?;
        Some((group.into(), format!("{}/{container}/{task}", option("awslogs-stream-prefix")?)))
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = &Value> {
        self.body["containerDefinitions"].as_array().into_iter().flatten()
    }

    /// The items of the list at `pointer`, each with its own pointer.
    fn items(&self, pointer: &str) -> Vec<(String, &Value)> {
        let items = self.body.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        items.enumerate().map(|(index, item)| (format!("{pointer}/{index}"), item)).collect()
    }
}

impl fmt::Debug for TaskDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Definition").field("arn", &self.arn).finish_non_exhaustive()
    }
}

#[cfg(test)]
impl TaskDefinition {
    pub fn example(mut body: Value) -> Self {
        body["taskDefinitionArn"] =
            "arn:aws:ecs:eu-west-1:123456789012:task-definition/api:7".into();
        Self::described(serde_json::from_value(body).unwrap(), Tags::new()).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::SecretChange;

    fn naming(name: &str) -> Value {
        let arn = format!("arn:aws:ssm:eu-west-1:123456789012:parameter{name}");
        json!({
            "family": "api",
            "futureField": {"kept": [1.5, null]},
            "containerDefinitions": [{
                "environment": [{"name": "HINT", "value": "/old/uri"}],
                "secrets": [
                    {"name": "BY_NAME", "valueFrom": name},
                    {"name": "BY_ARN", "valueFrom": arn},
                    {"name": "LONGER", "valueFrom": "/old/uri_read"},
                    {"name": "ABROAD", "valueFrom": "arn:aws:ssm:us-east-1:123456789012:parameter/old/uri"},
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
    fn every_kind_of_reference_is_rewritten_in_its_own_form_and_nothing_else() {
        let [old, new] = ["/old/uri", "/new/uri"].map(|name| SecretName::parse(name).unwrap());
        let change = SecretChange::rename(old, new);
        let copy =
            TaskDefinition::example(naming("/old/uri")).rewritten(&[change], &Account::example());
        assert_eq!(copy.body, naming("/new/uri"));
    }

    #[test]
    fn only_the_read_only_fields_are_stripped() {
        let mut body = naming("/a");
        READ_ONLY.iter().for_each(|field| body[field] = json!("ACTIVE"));
        assert_eq!(TaskDefinition::example(body).body, naming("/a"));
    }

    #[test]
    fn defaults_and_order_are_no_difference_but_a_lost_field_is() {
        let with =
            |container| TaskDefinition::example(json!({"containerDefinitions": [container]}));
        let sent = with(json!({"memory": 64, "environment": [{"name": "A"}, {"name": "B"}]}));
        let mut described = json!({
            "memory": 64, "cpu": 0, "essential": true, "mountPoints": [],
            "environment": [{"name": "B"}, {"name": "A"}],
        });
        assert_eq!(sent.difference(&with(described.clone())), None);
        described["memory"].take();
        assert_eq!(sent.difference(&with(described)).unwrap(), "/containerDefinitions/0/memory");
    }
}
