//! Builds Terraform plans and Pulumi previews, in the shapes that those tools write.

use serde_json::{Value, json};

use crate::sim::merge;
use crate::tests::secrecy::SECRET_MARKER;
use crate::tests::world::World;

/// What Pulumi writes for a value that is not known yet.
pub const UNKNOWN: &str = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
/// The address of the task definition in [`rename_changes`].
pub const TASK_DEFINITION: &str = "aws_ecs_task_definition.api";

/// Returns an ARN in the account of the test worlds.
pub fn arn(service: &str, resource: &str) -> String {
    format!("arn:aws:{service}:eu-west-1:123456789012:{resource}")
}

/// Returns the ARN of a revision such as `api:1`.
pub fn revision_arn(revision: &str) -> String {
    arn("ecs", &format!("task-definition/{revision}"))
}

/// Returns one of a plan's `resource_changes`. `actions` are separated by commas.
pub fn change(address: &str, actions: &str, before: Value, after: Value) -> Value {
    let resource = address.split('[').next().unwrap();
    let (type_name, name) = resource.split_once('.').unwrap();
    let index = address.strip_prefix(resource).filter(|key| !key.is_empty());
    let actions: Vec<_> = actions.split(',').collect();
    json!({
        "address": address, "mode": "managed", "type": type_name, "name": name, "index": index,
        "change": {"actions": actions, "before": before, "after": after},
    })
}

/// Returns `base` with `overrides` merged into it.
pub fn with(mut base: Value, overrides: Value) -> Value {
    merge(&mut base, &overrides);
    base
}

/// Returns `change` as one that also imports its resource.
pub fn importing(change: Value) -> Value {
    with(change, json!({"change": {"importing": {"id": "id"}}}))
}

/// Returns the attributes of a parameter in the code. Its value is marked as a secret.
pub fn new_parameter(name: &str, value: &str) -> Value {
    json!({"name": name, "value": format!("{SECRET_MARKER}-{value}"), "region": "eu-west-1"})
}

/// Returns the attributes of a parameter that exists.
pub fn parameter(name: &str, value: &str) -> Value {
    let existing = json!({"id": name, "arn": arn("ssm", &format!("parameter{name}"))});
    with(new_parameter(name, value), existing)
}

/// Returns the change that renames the parameter `old` to `new` at one address.
pub fn rename(key: &str, old: &str, new: &str) -> Value {
    let address = format!("aws_ssm_parameter.this[\"{key}\"]");
    change(&address, "delete,create", parameter(old, key), new_parameter(new, key))
}

/// Returns the change that deletes the parameter `name`, whose key is its name.
pub fn delete(name: &str, value: &str) -> Value {
    change(
        &format!("aws_ssm_parameter.this[\"{name}\"]"),
        "delete",
        parameter(name, value),
        json!(null),
    )
}

/// Returns the change that creates the parameter `name`, whose key is its name.
pub fn create(name: &str, value: &str) -> Value {
    let address = format!("aws_ssm_parameter.this[\"{name}\"]");
    change(&address, "create", json!(null), new_parameter(name, value))
}

/// Returns the attributes of a task definition that exists.
pub fn task_definition(revision: &str) -> Value {
    let family = revision.split(':').next();
    json!({"family": family, "id": family, "arn": revision_arn(revision)})
}

/// Returns the `container_definitions` of a container that runs `image` and references `secret`.
pub fn containers(image: &str, secret: &str) -> Value {
    let secrets = json!([{"name": "DB", "valueFrom": secret}]);
    let containers = json!([{"name": "app", "image": image, "secrets": secrets}]);
    json!({"container_definitions": containers.to_string()})
}

/// Returns the change that replaces `revision` with one whose containers are not known yet.
pub fn replace_revision(revision: &str) -> Value {
    let family = revision.split(':').next().unwrap();
    let address = format!("aws_ecs_task_definition.{family}");
    change(&address, "delete,create", task_definition(revision), json!({"family": family}))
}

/// Returns the change that points the service `prod/NAME` from one revision at another. `None`
/// stands for a revision that is not known yet.
pub fn point_service(from: &str, to: Option<&str>) -> Value {
    let name = from.split(':').next().unwrap();
    let attributes = |revision: Option<&str>| {
        let revision = revision.map(revision_arn);
        json!({"name": name, "cluster": arn("ecs", "cluster/prod"), "task_definition": revision})
    };
    let actions = if to == Some(from) { "no-op" } else { "update" };
    change(&format!("aws_ecs_service.{name}"), actions, attributes(Some(from)), attributes(to))
}

/// Returns the changes after `/old/` was edited to `/new/` in the code of [`World::small`].
pub fn rename_changes() -> Vec<Value> {
    let renames =
        ["db", "key", "url"].map(|it| rename(it, &format!("/old/{it}"), &format!("/new/{it}")));
    let mut changes = Vec::from(renames);
    changes.extend([replace_revision("api:1"), point_service("api:1", None)]);
    changes
}

/// Returns a Terraform plan that has `changes`.
pub fn terraform(changes: &[Value]) -> Value {
    json!({
        "format_version": "1.2", "errored": false, "resource_changes": changes,
        "variables": {"password": {"value": SECRET_MARKER}},
    })
}

/// Returns one of a preview's `steps`. `inputs` are the old ones and the new ones.
pub fn step(op: &str, kind: &str, name: &str, inputs: [Value; 2]) -> Value {
    let [old, new] = inputs.map(|inputs| {
        if inputs.is_null() { inputs } else { json!({"id": inputs["id"], "inputs": inputs}) }
    });
    let urn = format!("urn:pulumi:prod::shop::my:index:Api${kind}::{name}");
    json!({"op": op, "urn": urn, "oldState": old, "newState": new})
}

impl World {
    /// Saves a Terraform plan that has `changes`, and returns its path.
    pub fn terraform_plan(&self, changes: &[Value]) -> String {
        self.file("plan.json", terraform(changes).to_string())
    }

    /// Saves a Pulumi preview that has `steps`, and returns its path.
    pub fn pulumi_preview(&self, steps: &[Value]) -> String {
        self.file("preview.json", json!({"steps": steps}).to_string())
    }

    /// Runs steps 1 to 4 from a Terraform plan that has `changes`, with more `flags`.
    pub async fn run_from_plan(&self, changes: &[Value], flags: &str) {
        let plan = self.terraform_plan(changes);
        self.run(&format!("run --from-plan {plan} --yes --soak 1s {flags}")).await.exits(0);
    }
}

/// Returns the field `key` of each item of the JSON array `items`.
pub fn each<'a>(items: &'a Value, key: &str) -> Vec<&'a Value> {
    items.as_array().unwrap().iter().map(|item| &item[key]).collect()
}
