//! The difference between two task definitions, safe to show.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::mask::HIDDEN;
use super::text::inert;
use super::{RevisionArn, TaskDefinition};

/// Passwords turn up in `environment`, `command`, labels and log options alike, so every string
/// is hidden except under these fields.
const PUBLIC: [&str; 6] = [
    "name",
    "family",
    "valueFrom",
    "credentialSpecs",
    "dockerSecurityOptions",
    "credentialsParameter",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DiffLine {
    Same(String),
    Removed(String),
    Added(String),
    Gap,
    /// Which revision the lines after it are from.
    Of(RevisionArn),
}

pub fn masked_diff(old: &TaskDefinition, new: &TaskDefinition) -> Vec<DiffLine> {
    let [old, new] = [old, new].map(|it| format!("{:#}\n", masked(it.expose_body(), "")));
    let diff = TextDiff::from_lines(&old, &new);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(2) {
        if !lines.is_empty() {
            lines.push(DiffLine::Gap);
        }
        let changes = || hunk.iter().flat_map(|op| diff.iter_changes(op));
        let indent =
            changes().map(|it| it.value().len() - it.value().trim_start_matches(' ').len()).min();
        lines.extend(changes().map(|change| {
            let text = inert(change.value()[indent.unwrap_or(0)..].trim_end());
            match change.tag() {
                ChangeTag::Equal => DiffLine::Same(text),
                ChangeTag::Delete => DiffLine::Removed(text),
                ChangeTag::Insert => DiffLine::Added(text),
            }
        }));
    }
    lines
}

fn masked(value: &Value, field: &str) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(field, value)| (field.clone(), masked(value, field))).collect()
        }
        Value::Array(items) => items.iter().map(|item| masked(item, field)).collect(),
        Value::String(_) if !PUBLIC.contains(&field) => HIDDEN.into(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_beside_a_change_are_hidden() {
        let naming = |name: &str| {
            TaskDefinition::example(json!({"containerDefinitions": [{
                "command": ["--password=canary"],
                "credentialSpecs": [name],
                "dockerLabels": {"token": "canary"},
            }]}))
        };
        let shown = format!("{:?}", masked_diff(&naming("/old"), &naming("/new")));
        assert!(shown.contains("/old") && shown.contains("/new"));
        assert!(!shown.contains("canary"));
        assert_eq!(masked(&json!({"value": "canary"}), ""), json!({"value": HIDDEN}));
    }
}
