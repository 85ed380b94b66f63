//! Reads and edits the task definition in a CodeDeploy AppSpec.

use std::ops::Range;

use regex_lite::Regex;
use serde_json::json;

use super::{LoadBalancerPort, RevisionArn};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A CodeDeploy AppSpec. It is kept as text, so that nothing but its task definition changes.
pub struct AppSpec {
    text: String,
    /// The position of the task definition's ARN in `text`.
    revision: Range<usize>,
}

/// An AppSpec that does not contain exactly one task definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AppSpecError {
    /// No `TaskDefinition` setting has a usable value.
    #[error("the AppSpec does not reference a task definition")]
    NoTaskDefinition,
    /// There are several `TaskDefinition` settings.
    #[error("the AppSpec references more than one task definition")]
    SeveralTaskDefinitions,
}

impl AppSpec {
    /// Finds the task definition in an AppSpec that is written in YAML or JSON.
    pub fn parse(text: &str) -> Result<Self, AppSpecError> {
        // An AppSpec that arrives as a string has not been through a decoder that removes this.
        let text = text.trim_start_matches(BYTE_ORDER_MARK);
        let setting = Regex::new(r#"(?i)\bTaskDefinition["']?\s*:\s*["']?([\w:/\\-]+)"#)
            .expect("the pattern is valid");
        let is_in_comment = |offset: usize| {
            let line_start = text[..offset].rsplit('\n').next().unwrap_or_default();
            line_start.trim_start().starts_with('#') || line_start.contains(" #")
        };
        let mut revisions = setting
            .captures_iter(text)
            .filter_map(|captures| Some(captures.get(1)?.range()))
            .filter(|range| !is_in_comment(range.start));
        let revision = revisions.next().ok_or(AppSpecError::NoTaskDefinition)?;
        if revisions.next().is_some() {
            return Err(AppSpecError::SeveralTaskDefinitions);
        }
        Ok(Self { text: text.into(), revision })
    }

    /// Builds a minimal AppSpec for a service that CodeDeploy has never deployed. CodeDeploy takes
    /// the remaining settings from the service.
    pub fn for_first_deployment(load_balancer: &LoadBalancerPort) -> Option<Self> {
        let properties = json!({
            "TaskDefinition": "none",
            "LoadBalancerInfo": {
                "ContainerName": load_balancer.container,
                "ContainerPort": load_balancer.port,
            },
        });
        let service = json!({"Type": "AWS::ECS::Service", "Properties": properties});
        let app_spec = json!({"version": 0.0, "Resources": [{"TargetService": service}]});
        Self::parse(&app_spec.to_string()).ok()
    }

    /// Returns the task definition revision that this AppSpec deploys.
    pub fn revision(&self) -> RevisionArn {
        // JSON may write the slash in an ARN as `\/`.
        RevisionArn(self.text[self.revision.clone()].replace('\\', ""))
    }

    /// Returns the text of this AppSpec, changed to deploy `revision`.
    pub fn text_with_revision(&self, revision: &RevisionArn) -> String {
        let mut text = self.text.clone();
        text.replace_range(self.revision.clone(), &revision.0);
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_task_definition_changes_in_yaml_and_in_json() {
        for template in [
            "# TaskDefinition: old:1\r\nResources:\r\n  - TargetService:\r\n      \
             Properties:\r\n        TaskDefinition: @ # ours\r\nHooks: []",
            "Properties: {taskDefinition: '@', x: 1}",
            r#"{"version":0.0,"Properties":{"TaskDefinition" : "@"}}"#,
        ] {
            let text = template.replace('@', "arn:aws:ecs:r:1:task-definition/api:1");
            let spec = AppSpec::parse(&text).unwrap();
            assert_eq!(spec.revision().short(), "api:1");
            let edited = spec.text_with_revision(&RevisionArn("api:2".into()));
            assert_eq!(edited, template.replace('@', "api:2"));
        }
    }

    #[test]
    fn exactly_one_task_definition_is_required() {
        for (text, error) in [
            ("version: 0.0", AppSpecError::NoTaskDefinition),
            ("TaskDefinition: <TASK_DEFINITION>", AppSpecError::NoTaskDefinition),
            ("TaskDefinition: a:1\nTaskDefinition: b:1", AppSpecError::SeveralTaskDefinitions),
        ] {
            assert_eq!(AppSpec::parse(text).err(), Some(error), "{text}");
        }
    }
}
