//! The infrastructure tool that a resource's tags show it to belong to.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Tags;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IacTool {
    Terraform,
    Pulumi,
    Stack(String),
}

impl IacTool {
    /// Only CloudFormation tags by itself. The others are known by the tags that teams give them.
    pub fn of(tags: &Tags) -> Option<Self> {
        let stack = tags.get("aws:cloudformation:stack-name").cloned().map(Self::Stack);
        stack.or_else(|| {
            tags.iter().find_map(|(key, value)| {
                Self::by_custom(&key.to_lowercase(), &value.to_lowercase())
            })
        })
    }

    fn by_custom(key: &str, value: &str) -> Option<Self> {
        let tells_how =
            ["manage", "provision", "creat", "deploy", "tool", "iac", "owner", "source", "origin"];
        let names = |tool: &&str| {
            (key.contains(tool) && !["false", "no"].contains(&value))
                || (value.contains(tool) && tells_how.iter().any(|word| key.contains(word)))
        };
        let terraform = ["terraform", "terragrunt", "opentofu"].iter().any(names);
        terraform.then_some(Self::Terraform).or(names(&"pulumi").then_some(Self::Pulumi))
    }
}

impl fmt::Display for IacTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terraform => f.write_str("Terraform"),
            Self::Pulumi => f.write_str("Pulumi"),
            Self::Stack(name) => write!(f, "CloudFormation stack {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_tags_are_known_and_a_mere_mention_is_not() {
        for (key, value, owner) in [
            ("ManagedBy", "Terraform", Some(IacTool::Terraform)),
            ("terraform", "true", Some(IacTool::Terraform)),
            ("provisioner", "opentofu", Some(IacTool::Terraform)),
            ("pulumi:stack", "prod", Some(IacTool::Pulumi)),
            ("aws:cloudformation:stack-name", "Api", Some(IacTool::Stack("Api".into()))),
            ("Terraform", "False", None),
            ("Name", "terraform-runner", None),
        ] {
            assert_eq!(IacTool::of(&[(key.into(), value.into())].into()), owner, "{key}");
        }
    }
}
