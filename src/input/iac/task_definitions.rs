//! Reads the changes to task definitions.

use serde_json::Value;

use super::attributes::{Attributes, differs};
use super::error::Reason;
use super::resource::Resource;
use crate::domain::iac::{Change, RevisionState, SECRET_VARIABLES};
use crate::domain::{RevisionArn, TaskDefinition};

/// The settings of a task definition that are compared.
const SETTINGS: [&str; 6] =
    ["family", "cpu", "memory", "execution_role_arn", "task_role_arn", "network_mode"];
/// The settings of a container that are reported by name. Any other name could be a secret value.
const CONTAINER_SETTINGS: [&str; 5] =
    ["image", "command", "environment", "portMappings", SECRET_VARIABLES];
/// The fields that contain a reference, which a rotation changes too.
const REFERENCES: [&str; 2] = ["valueFrom", "credentialsParameter"];

/// Returns the change that `resource` makes to a task definition.
pub fn revision_change(resource: &Resource) -> Result<Change<RevisionState>, Reason> {
    let read = |attributes: &Attributes| RevisionState {
        family: attributes.text("family").map(String::from),
        arn: attributes.text("arn").map(|arn| RevisionArn(arn.into())),
        containers: containers(attributes).and_then(|it| TaskDefinition::from_containers("", it)),
        tracks_latest: attributes.is_set("track_latest"),
    };
    let mut change = resource.convert(read, &SETTINGS);
    if change.dropped().is_some_and(|state| state.arn.is_none()) {
        return Err(Reason::Attributes(resource.address.clone()));
    }
    let [before, after] = [&resource.before, &resource.after].map(|it| containers(it.as_ref()?));
    if let Some((before, after)) = before.zip(after) {
        change.changed_settings.extend(changed_container_settings(&before, &after));
    }
    Ok(change)
}

fn containers(attributes: &Attributes) -> Option<Vec<Value>> {
    serde_json::from_str(attributes.text("container_definitions")?).ok()
}

fn changed_container_settings(before: &[Value], after: &[Value]) -> Vec<&'static str> {
    let same_name = |old: &Value| after.iter().find(|new| new["name"] == old["name"]);
    let pairs: Vec<_> = before.iter().filter_map(|old| Some((old, same_name(old)?))).collect();
    if pairs.len() != before.len().max(after.len()) {
        return vec!["containers"];
    }
    let mut changed = Vec::new();
    for (old, new) in pairs {
        let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
        // ECS makes a container essential unless the code says otherwise.
        let is_default = |key: &&String| *key == "essential" && new[key].is_null();
        for key in keys.filter(|key| !is_default(key) && !is_kept(&old[key], &new[key])) {
            let name = CONTAINER_SETTINGS.into_iter().find(|setting| setting == key);
            changed.push(name.unwrap_or("other container settings"));
        }
    }
    changed.sort_unstable();
    changed.dedup();
    changed
}

/// Returns whether `planned`, from the code, describes `current`, from ECS. ECS adds defaults to
/// objects, and does not preserve the order of a list of objects.
fn is_kept(current: &Value, planned: &Value) -> bool {
    match (current, planned) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, value)| {
            REFERENCES.contains(&key.as_str()) || is_kept(&current[key], value)
        }),
        (Value::Array(current), Value::Array(planned)) if planned.iter().all(Value::is_object) => {
            current.len() == planned.len()
                && planned.iter().all(|item| current.iter().any(|old| is_kept(old, item)))
        }
        _ => !differs(current, planned),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_defaults_and_order_are_no_changes_but_anything_else_is() {
        let variable = |name, from| json!({"name": name, "valueFrom": from});
        let current = json!({
            "name": "app", "image": "app:1", "essential": true, "cpu": 0, "mountPoints": [],
            "portMappings": [{"containerPort": 80, "hostPort": 80, "protocol": "tcp"}],
            "secrets": [variable("A", "/old/a"), variable("B", "/old/b")],
        });
        let code = json!({
            "name": "app", "image": "app:1", "portMappings": [{"containerPort": 80}],
            "secrets": [variable("B", "/new/b"), variable("A", "/new/a")],
        });
        for (key, value, expected) in [
            ("cpu", json!(null), &[][..]),
            ("image", json!("app:2"), &["image"]),
            ("portMappings", json!(null), &["portMappings"]),
            ("secrets", json!([variable("A", "/new/a"), variable("C", "/new/b")]), &["secrets"]),
            ("essential", json!(false), &["other container settings"]),
        ] {
            let mut planned = code.clone();
            planned[key] = value;
            let changed = changed_container_settings(std::slice::from_ref(&current), &[planned]);
            assert_eq!(changed, expected, "{key}");
        }
    }
}
