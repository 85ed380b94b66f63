//! Detects from a resource's tags which infrastructure-as-code tool manages it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Tags;

/// Words in a tag's key, such as `ManagedBy`, which suggest that its value is the name of a tool.
const TOOL_KEY_WORDS: [&str; 9] =
    ["manage", "provision", "creat", "deploy", "tool", "iac", "owner", "source", "origin"];

/// An infrastructure-as-code tool that manages a resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IacTool {
    /// Terraform, Terragrunt or OpenTofu.
    Terraform,
    /// Pulumi.
    Pulumi,
    /// CloudFormation, with the name of the stack.
    #[serde(rename = "stack")]
    CloudFormation(String),
}

impl IacTool {
    /// Returns the tool that manages the resource with `tags`. Only CloudFormation adds tags by
    /// itself, so the others are recognized by the tags that teams commonly configure.
    pub fn from_tags(tags: &Tags) -> Option<Self> {
        if let Some(stack) = tags.get("aws:cloudformation:stack-name") {
            return Some(Self::CloudFormation(stack.clone()));
        }
        tags.iter().find_map(|(key, value)| Self::from_custom_tag(key, value))
    }

    fn from_custom_tag(key: &str, value: &str) -> Option<Self> {
        let key = key.to_lowercase();
        let value = value.to_lowercase();
        let is_disabled = value == "false" || value == "no";
        let is_tool_key = TOOL_KEY_WORDS.iter().any(|word| key.contains(word));
        let indicates = |tool: &str| {
            (key.contains(tool) && !is_disabled) || (value.contains(tool) && is_tool_key)
        };
        if ["terraform", "terragrunt", "opentofu"].into_iter().any(indicates) {
            Some(Self::Terraform)
        } else if indicates("pulumi") {
            Some(Self::Pulumi)
        } else {
            None
        }
    }
}

impl fmt::Display for IacTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terraform => f.write_str("Terraform"),
            Self::Pulumi => f.write_str("Pulumi"),
            Self::CloudFormation(name) => write!(f, "CloudFormation stack {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_tags_are_recognized_but_a_mere_mention_of_a_tool_is_not() {
        for (key, value, tool) in [
            ("ManagedBy", "Terraform", Some(IacTool::Terraform)),
            ("terraform", "true", Some(IacTool::Terraform)),
            ("provisioner", "opentofu", Some(IacTool::Terraform)),
            ("pulumi:stack", "prod", Some(IacTool::Pulumi)),
            ("aws:cloudformation:stack-name", "Api", Some(IacTool::CloudFormation("Api".into()))),
            ("Terraform", "False", None),
            ("Name", "terraform-runner", None),
        ] {
            assert_eq!(IacTool::from_tags(&[(key.into(), value.into())].into()), tool, "{key}");
        }
    }
}
