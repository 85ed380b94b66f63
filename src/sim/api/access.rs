//! Operations on identity and permissions: STS, IAM (including its policy simulator) and KMS.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};
use super::json::{last_segment, required_str};
use super::resource_types::takes_resource;
use crate::sim::account::Account;
use crate::sim::resources::kms_key_id;
use crate::sim::role::RolePermissions;
use crate::sim::secret::SECRETS_MANAGER_PREFIX;

/// The operator's IAM role. It has a path, as roles created by IAM Identity Center (SSO) do.
const OPERATOR_ROLE: &str = "role/aws-reserved/sso.amazonaws.com/on-call";

/// The identity whose permissions the policy simulator evaluates.
enum Principal {
    /// The caller, who may do everything that is not in `Account::denied`.
    Operator,
    /// A task execution role.
    ExecutionRole(RolePermissions),
}

/// The policy simulator's result for one action on one resource.
struct Evaluation {
    allowed: bool,
    /// The condition keys that the policy uses and the request did not supply.
    missing_context_keys: Vec<String>,
}

impl Account {
    /// Returns whether the caller is denied `action`. `name` is the name of the secret that the
    /// action applies to, or empty if there is none.
    pub(super) fn denies(&self, action: &str, name: &str) -> bool {
        let mut scopes = self.denied.iter().filter_map(|denial| denial.strip_prefix(action));
        scopes.any(|scope| {
            if let Some(prefix) = scope.strip_prefix(" on ") {
                name.starts_with(prefix)
            } else if let Some(prefix) = scope.strip_prefix(" except ") {
                !name.is_empty() && !name.starts_with(prefix)
            } else {
                scope.is_empty()
            }
        })
    }

    /// Finds the principal with this role ARN.
    ///
    /// An execution role exists if any revision uses it. It has the permissions of the first
    /// service that runs with it, or full permissions if no service does.
    fn find_principal(&self, role_arn: &str) -> ApiResult<Principal> {
        if role_arn == self.resources.arn("iam", OPERATOR_ROLE) {
            return Ok(Principal::Operator);
        }
        let revisions = &self.resources.revisions;
        let uses_role = |arn: &String| {
            revisions.get(arn).is_some_and(|revision| revision.body["executionRoleArn"] == role_arn)
        };
        let service = self.services.iter().find(|service| uses_role(&service.primary().revision));
        if let Some(service) = service {
            Ok(Principal::ExecutionRole(service.simulation.role.clone()))
        } else if revisions.keys().any(uses_role) {
            Ok(Principal::ExecutionRole(RolePermissions::default()))
        } else {
            Err(no_such_role())
        }
    }
}

fn no_such_role() -> ApiError {
    ApiError::new("NoSuchEntity", "The role cannot be found.")
}

/// Returns the ARN of the caller's assumed-role session.
pub fn caller_arn(account: &Account) -> String {
    account.resources.arn("sts", "assumed-role/on-call/operator")
}

/// Handles GetCallerIdentity.
pub fn caller_identity(account: &mut Account, _: &Value) -> ApiResult {
    Ok(json!({
        "Account": account.resources.account_id,
        "Arn": caller_arn(account),
        "UserId": "AROASIMULATED:operator",
    }))
}

/// Handles ListAccountAliases.
pub fn list_account_aliases(account: &mut Account, _input: &Value) -> ApiResult {
    let aliases: Vec<_> = account.alias.iter().collect();
    Ok(json!({"AccountAliases": aliases, "IsTruncated": false}))
}

/// Handles GetRole. Only the operator's role can be found.
pub fn get_role(account: &mut Account, input: &Value) -> ApiResult {
    let name = required_str(input, "RoleName")?;
    if name != last_segment(OPERATOR_ROLE) {
        return Err(no_such_role());
    }
    Ok(json!({"Role": {
        "Arn": account.resources.arn("iam", OPERATOR_ROLE),
        "RoleName": name,
        "RoleId": "AROASIMULATED",
        "Path": "/aws-reserved/sso.amazonaws.com/",
        "CreateDate": "2026-01-01T00:00:00Z",
    }}))
}

/// Returns the items of a list in the query protocol, whose fields are `LIST.member.1`,
/// `LIST.member.2` and so on. A non-empty `suffix` selects one field of each item.
fn members<'a>(input: &'a Value, list: &'a str, suffix: &'a str) -> impl Iterator<Item = &'a str> {
    (1..).map_while(move |number| input[format!("{list}.member.{number}{suffix}")].as_str())
}

/// Evaluates one action on one resource. `context` has the condition keys that the request gave.
fn evaluate(
    account: &Account,
    principal: &Principal,
    action: &str,
    resource: &str,
    context: &BTreeMap<&str, &str>,
) -> Evaluation {
    let split = resource.split_once(":parameter").or(resource.split_once(":secret:"));
    let name = split.map_or("", |(_, name)| name);
    let mut missing_context_keys = Vec::new();
    let allowed = match principal {
        Principal::Operator => !account.denies(action, name),
        Principal::ExecutionRole(role) => match action {
            "ssm:GetParameters" => {
                let mut tags_match = true;
                for (tag, required) in &role.required_tags {
                    let key = format!("ssm:resourceTag/{tag}");
                    let given = context.get(key.as_str()).copied();
                    tags_match &= given == Some(required.as_str());
                    if given.is_none() {
                        missing_context_keys.push(key);
                    }
                }
                tags_match && role.allows_reading(name)
            }
            "secretsmanager:GetSecretValue" => {
                role.allows_reading(&format!("{SECRETS_MANAGER_PREFIX}{name}"))
            }
            "kms:Decrypt" => role.allows_kms_key(|key| kms_key_id(key) == last_segment(resource)),
            _ => false,
        },
    };
    Evaluation { allowed: allowed && takes_resource(action, resource), missing_context_keys }
}

/// Handles SimulatePrincipalPolicy.
///
/// Like the real policy simulator, it evaluates only identity policies. So it does not see the
/// condition in the KMS key policy that `RolePermissions::decrypt_paths` models. It denies
/// even an administrator an action on a type of resource that the action does not take.
pub fn simulate(account: &mut Account, input: &Value) -> ApiResult {
    let principal = account.find_principal(required_str(input, "PolicySourceArn")?)?;
    let context_keys = members(input, "ContextEntries", ".ContextKeyName");
    let context_values = members(input, "ContextEntries", ".ContextKeyValues.member.1");
    let context: BTreeMap<_, _> = context_keys.zip(context_values).collect();
    let decision = |allowed| if allowed { "allowed" } else { "implicitDeny" };

    let mut results = Vec::new();
    for action in members(input, "ActionNames", "") {
        let is_allowed_by_scp =
            !account.simulated_scp_denials.iter().any(|start| action.starts_with(start));
        let mut all_allowed = true;
        let mut resource_results = Vec::new();
        for resource in members(input, "ResourceArns", "") {
            let evaluation = evaluate(account, &principal, action, resource, &context);
            let is_allowed = evaluation.allowed && is_allowed_by_scp;
            all_allowed &= is_allowed;
            resource_results.push(json!({
                "EvalResourceName": resource,
                "EvalResourceDecision": decision(is_allowed),
                "MissingContextValues": evaluation.missing_context_keys,
            }));
        }
        results.push(json!({
            "EvalActionName": action,
            "EvalResourceName": "arn:${Partition}:${Service}:${Region}:${Account}:${Resource}",
            "EvalDecision": decision(all_allowed),
            "OrganizationsDecisionDetail": {"AllowedByOrganizations": is_allowed_by_scp},
            "ResourceSpecificResults": resource_results,
        }));
    }
    Ok(json!({"EvaluationResults": results, "IsTruncated": false}))
}

/// Handles DescribeKey. Every key and alias exists.
pub fn describe_key(account: &mut Account, input: &Value) -> ApiResult {
    let key = required_str(input, "KeyId")?;
    let id = kms_key_id(key);
    let state = if account.resources.is_kms_key_disabled(key) { "Disabled" } else { "Enabled" };
    Ok(json!({"KeyMetadata": {
        "KeyId": id,
        "Arn": account.resources.arn("kms", &format!("key/{id}")),
        "KeyState": state,
        "KeyManager": if key.starts_with("alias/aws/") { "AWS" } else { "CUSTOMER" },
    }}))
}

/// Handles DisableKey.
pub fn disable_key(account: &mut Account, input: &Value) -> ApiResult {
    let id = kms_key_id(required_str(input, "KeyId")?);
    account.resources.disabled_keys.insert(id.into());
    Ok(json!({}))
}
