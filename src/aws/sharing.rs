//! Reads resource policies, to find out who a secret is shared with.

use std::collections::BTreeSet;

use regex_lite::Regex;
use serde_json::Value;

use crate::domain::Account;
use crate::domain::text::list;

/// Stands for principals that cannot be identified from the policy.
const UNKNOWN_PRINCIPALS: &str = "other accounts";

/// Returns the statements of a policy. `Statement` may be an array or a single object.
fn statements(policy: &Value) -> &[Value] {
    match &policy["Statement"] {
        Value::Array(statements) => statements,
        single => std::slice::from_ref(single),
    }
}

fn is_deny(statement: &Value) -> bool {
    statement["Effect"] == "Deny"
}

/// Returns `policy` with only its `Deny` statements, or `None` if it has none.
pub fn only_deny_statements(policy: &str) -> Option<String> {
    let mut policy: Value = serde_json::from_str(policy).ok()?;
    let denials: Vec<_> =
        statements(&policy).iter().filter(|statement| is_deny(statement)).cloned().collect();
    if denials.is_empty() {
        return None;
    }
    *policy.get_mut("Statement")? = denials.into();
    Some(policy.to_string())
}

/// Returns a list, for display, of the other accounts and the organizations that `policy` grants
/// access to. Returns `None` if there are none.
pub fn external_principals(policy: &str, own_account: &Account) -> Option<String> {
    let account_or_organization_id =
        Regex::new(r"\b\d{12}\b|\bou?-[a-z0-9-]{10,}").expect("the pattern is valid");
    let Ok(policy) = serde_json::from_str::<Value>(policy) else {
        return Some(UNKNOWN_PRINCIPALS.into());
    };
    let mut principals = BTreeSet::new();
    for statement in statements(&policy).iter().filter(|statement| !is_deny(statement)) {
        let text = format!("{}{}", statement["Principal"], statement["Condition"]);
        let ids: Vec<_> =
            account_or_organization_id.find_iter(&text).map(|id| id.as_str().to_owned()).collect();
        if ids.is_empty() && statement["Principal"]["Service"].is_null() {
            principals.insert(UNKNOWN_PRINCIPALS.to_owned());
        }
        principals.extend(ids.into_iter().filter(|id| *id != own_account.id));
    }
    if principals.is_empty() { None } else { Some(list(principals)) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_access_granted_outside_the_account_counts_as_sharing() {
        for (statement, expected) in [
            (json!({"Principal": {"AWS": "arn:aws:iam::999999999999:root"}}), Some("999999999999")),
            (json!([{"Principal": "*"}]), Some("other accounts")),
            (json!([{"Principal": {"AWS": "arn:aws:iam::123456789012:role/x"}}]), None),
            (json!([{"Effect": "Deny", "Principal": "*"}]), None),
        ] {
            let policy = json!({"Statement": statement}).to_string();
            assert_eq!(external_principals(&policy, &Account::example()).as_deref(), expected);
        }
    }
}
