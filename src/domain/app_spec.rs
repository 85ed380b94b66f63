//! A CodeDeploy AppSpec, kept as text so that nothing changes but its task definition.

use std::ops::Range;

use regex_lite::Regex;
use serde_json::json;

use super::{LoadBalancerPort, RevisionArn};

pub struct AppSpec {
    text: String,
    revision: Range<usize>,
}

impl AppSpec {
    /// YAML or JSON. `None` unless it names exactly one task definition.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let setting = Regex::new(r#"(?i)\bTaskDefinition["']?\s*:\s*["']?([\w:/\\-]+)"#)
            .expect("a valid pattern");
        let is_comment = |at: usize| {
            text[..at]
                .rsplit('\n')
                .next()
                .is_some_and(|line| line.trim_start().starts_with('#') || line.contains(" #"))
        };
        let found = setting
            .captures_iter(text)
            .filter_map(|it| Some(it.get(1)?.range()))
            .filter(|it| !is_comment(it.start));
        let [revision] = Vec::from_iter(found).try_into().ok()?;
        Some(Self { text: text.into(), revision })
    }

    /// For a service that CodeDeploy has never deployed. The rest is taken from the service.
    pub fn first(balancer: &LoadBalancerPort) -> Option<Self> {
        let properties = json!({"TaskDefinition": "none", "LoadBalancerInfo": {"ContainerName": balancer.container, "ContainerPort": balancer.port}});
        Self::parse(&json!({"version": 0.0, "Resources": [{"TargetService": {"Type": "AWS::ECS::Service", "Properties": properties}}]}).to_string())
    }

    pub fn revision(&self) -> RevisionArn {
        RevisionArn(self.text[self.revision.clone()].replace('\\', ""))
    }

    pub fn deploying(&self, revision: &RevisionArn) -> String {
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
        for form in [
            "# TaskDefinition: old:1\r\nResources:\r\n  - TargetService:\r\n      Properties:\r\n        TaskDefinition: @ # ours\r\nHooks: []",
            "Properties: {taskDefinition: '@', x: 1}",
            r#"{"version":0.0,"Properties":{"TaskDefinition" : "@"}}"#,
        ] {
            let spec = AppSpec::parse(&form.replace('@', "arn:aws:ecs:r:1:task-definition/api:1"))
                .unwrap();
            assert_eq!(
                (spec.revision().short(), spec.deploying(&RevisionArn("api:2".into()))),
                ("api:1", form.replace('@', "api:2"))
            );
        }
        for unclear in [
            "version: 0.0",
            "TaskDefinition: <TASK_DEFINITION>",
            "TaskDefinition: a:1\nTaskDefinition: b:1",
        ] {
            assert!(AppSpec::parse(unclear).is_none(), "{unclear}");
        }
    }
}
