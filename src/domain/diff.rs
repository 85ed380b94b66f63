//! A diff of two task definitions that is safe to show.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::mask::HIDDEN;
use super::text::sanitize;
use super::{RevisionArn, TaskDefinition};

/// The fields whose strings are shown. All other strings are hidden, because passwords can appear
/// in `environment`, `command`, labels and log options.
const VISIBLE_FIELDS: [&str; 6] = [
    "name",
    "family",
    "valueFrom",
    "credentialSpecs",
    "dockerSecurityOptions",
    "credentialsParameter",
];

/// The number of unchanged lines that are shown before and after a change.
const CONTEXT_LINES: usize = 2;

/// One line of a diff.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DiffLine {
    /// A line that is in both task definitions.
    Same(String),
    /// A line that is only in the old task definition.
    Removed(String),
    /// A line that is only in the new task definition.
    Added(String),
    /// A separator where unchanged lines are left out.
    Gap,
    /// A heading that gives the revisions that the following lines belong to.
    Heading(Vec<RevisionArn>),
}

/// Returns the diff from `old` to `new`, with every string that could be secret hidden.
pub fn masked_diff(old: &TaskDefinition, new: &TaskDefinition) -> Vec<DiffLine> {
    let old = format!("{:#}\n", masked(&old.expose_body(), ""));
    let new = format!("{:#}\n", masked(&new.expose_body(), ""));
    let diff = TextDiff::from_lines(&old, &new);
    let indent_of = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        if !lines.is_empty() {
            lines.push(DiffLine::Gap);
        }
        let changes = || hunk.iter().flat_map(|op| diff.iter_changes(op));
        let common_indent = changes().map(|change| indent_of(change.value())).min().unwrap_or(0);
        for change in changes() {
            let text = sanitize(change.value()[common_indent..].trim_end());
            lines.push(match change.tag() {
                ChangeTag::Equal => DiffLine::Same(text),
                ChangeTag::Delete => DiffLine::Removed(text),
                ChangeTag::Insert => DiffLine::Added(text),
            });
        }
    }
    lines
}

/// Returns the `value` of the JSON field `field`, with its strings hidden.
fn masked(value: &Value, field: &str) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(field, value)| (field.clone(), masked(value, field))).collect()
        }
        Value::Array(items) => items.iter().map(|item| masked(item, field)).collect(),
        Value::String(_) if !VISIBLE_FIELDS.contains(&field) => HIDDEN.into(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_next_to_a_change_are_hidden() {
        let referencing = |name: &str| {
            TaskDefinition::example(json!({"containerDefinitions": [{
                "command": ["--password=canary"],
                "credentialSpecs": [name],
                "dockerLabels": {"token": "canary"},
            }]}))
        };
        let shown = format!("{:?}", masked_diff(&referencing("/old"), &referencing("/new")));
        assert!(shown.contains("/old") && shown.contains("/new"));
        assert!(!shown.contains("canary"));
        assert_eq!(masked(&json!({"value": "canary"}), ""), json!({"value": HIDDEN}));
    }
}
