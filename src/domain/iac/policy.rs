//! Which secrets an IAM policy in a plan lets a role read.

use std::collections::BTreeSet;

use regex_lite::Regex;
use serde_json::Value;

use crate::domain::{Account, SecretName};

/// The attributes of an IAM policy.
pub struct PolicyState {
    /// The names of the roles that the plan shows to have the policy.
    pub roles: BTreeSet<String>,
    /// The statements that allow something, or `None` if the plan does not show the document.
    grants: Option<Vec<Grant>>,
}

/// The `Action` and `Resource` of one statement, as they are written.
struct Grant {
    actions: Vec<String>,
    resources: Vec<String>,
}

impl PolicyState {
    /// Reads the policy `document`, which is JSON, if there is one.
    pub fn new(roles: BTreeSet<String>, document: Option<&str>) -> Self {
        let document = document.and_then(|text| serde_json::from_str::<Value>(text).ok());
        let grants = document.map(|document| {
            one_or_many(&document["Statement"])
                .iter()
                .filter(|statement| statement["Effect"] == "Allow")
                .map(|statement| Grant {
                    actions: strings(&statement["Action"]),
                    resources: strings(&statement["Resource"]),
                })
                .collect()
        });
        Self { roles, grants }
    }

    /// Returns whether the plan shows the policy's document.
    pub fn is_shown(&self) -> bool {
        self.grants.is_some()
    }

    /// Returns whether the policy lets ECS read the secret `name`, if the plan shows that.
    /// Conditions and `Deny` statements are not considered.
    pub fn allows_reading(&self, name: &SecretName, account: &Account) -> Option<bool> {
        let action =
            if name.is_in_ssm() { "ssm:getparameters" } else { "secretsmanager:getsecretvalue" };
        let arn = name.arn(account);
        // The plan may spell out the suffix of a Secrets Manager ARN, which is not known here.
        let has_any_suffix = |resource: &str| {
            let stem = arn.strip_suffix(SecretName::ANY_SUFFIX);
            stem.is_some_and(|stem| resource.starts_with(stem) && resource.len() == arn.len())
        };
        Some(self.grants.as_ref()?.iter().any(|grant| {
            grant.actions.iter().any(|pattern| matches(&pattern.to_lowercase(), action))
                && grant.resources.iter().any(|it| has_any_suffix(it) || matches(it, &arn))
        }))
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn strings(value: &Value) -> Vec<String> {
    one_or_many(value).iter().filter_map(Value::as_str).map(String::from).collect()
}

/// Returns whether `text` matches an IAM `pattern`, which may have the wildcards `*` and `?`.
fn matches(pattern: &str, text: &str) -> bool {
    let Some(first_wildcard) = pattern.find(['*', '?']) else { return pattern == text };
    if !text.starts_with(&pattern[..first_wildcard]) {
        return false;
    }
    let regex = regex_lite::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("^{regex}$")).is_ok_and(|regex| regex.is_match(text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_paths_and_arn_suffixes_are_matched_as_iam_matches_them() {
        let account = Account { partition: "aws".into(), id: "1".into(), region: "r".into() };
        for (action, resource, name, expected) in [
            ("ssm:GetParameters", "arn:aws:ssm:r:1:parameter/a/b", "/a/b", true),
            ("ssm:Get*", "arn:aws:ssm:*:*:parameter/a/*", "/a/b/c", true),
            ("ssm:Get*", "arn:aws:ssm:r:1:parameter/a/*", "/ab", false),
            ("ssm:PutParameter", "*", "/a", false),
            ("*", "arn:aws:secretsmanager:r:1:secret:a-Ab12Cd", "secretsmanager:a", true),
            ("*", "arn:aws:secretsmanager:r:1:secret:a-b-Ab12Cd", "secretsmanager:a", false),
        ] {
            let statement = json!({"Effect": "Allow", "Action": action, "Resource": [resource]});
            let document = json!({"Statement": statement}).to_string();
            let policy = PolicyState::new(BTreeSet::new(), Some(&document));
            let allows = policy.allows_reading(&SecretName::parse(name).unwrap(), &account);
            assert_eq!(allows, Some(expected), "{action} on {resource}");
        }
    }
}
