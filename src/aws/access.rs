//! Runs the IAM policy simulator, and reads IAM roles and KMS keys.

use aws_config::SdkConfig;
use aws_sdk_iam::types::{
    ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType as Decision,
};
use aws_sdk_kms::types::KeyMetadata;

use super::call::{Caller, Operation};
use super::convert::last_segment;
use super::error::none_if_missing;
use super::rate_limit::Quota;
use super::{AwsError, AwsResult};
use crate::domain::Tags;
use crate::domain::text::sanitize;

const SIMULATE: Operation = Operation::read("iam:SimulatePrincipalPolicy", Quota::Policies);
const GET_ROLE: Operation = Operation::read("iam:GetRole", Quota::Policies);
const LIST_ALIASES: Operation = Operation::read("iam:ListAccountAliases", Quota::Policies);
const DESCRIBE_KEY: Operation = Operation::read("kms:DescribeKey", Quota::Unpublished);

/// The most pairs of action and resource to simulate in one call. AWS documents no limit, but this
/// keeps a reply to one page.
const DECISIONS_PER_CALL: usize = 100;

/// The IAM policy simulator's decision for one action on one resource.
#[derive(Clone, Debug)]
pub struct PolicyDecision {
    /// The IAM action, such as `ssm:GetParameters`.
    pub action: String,
    /// The ARN of the resource.
    pub resource: String,
    /// Whether the principal's policies allow the action.
    pub allowed: bool,
    /// Whether a statement denies the action, so that no key policy or grant can allow it.
    pub explicitly_denied: bool,
    /// Whether the denial is put down to a service control policy. The simulator cannot evaluate
    /// most conditions in those, and then denies calls that work.
    pub denied_by_organization: bool,
    /// The condition keys that the policies use, but that the simulation was not given.
    pub missing_context_keys: Vec<String>,
}

impl PolicyDecision {
    /// Returns whether the action is allowed, whatever the keys that were not given contain.
    pub fn is_certainly_allowed(&self) -> bool {
        self.allowed && self.missing_context_keys.is_empty()
    }

    /// Returns whether a KMS key's own policy, which is not simulated, could override a denial.
    pub fn key_policy_may_allow(&self) -> bool {
        self.action.starts_with("kms:") && !self.explicitly_denied
    }
}

/// A KMS key and its state.
#[derive(Clone, Debug)]
pub struct KmsKey {
    /// The key's ARN, even if the key was requested by an alias.
    pub arn: String,
    /// The key's state, such as `Enabled` or `PendingDeletion`.
    pub state: String,
    /// Whether this is an AWS managed key, and not a customer managed key.
    pub managed_by_aws: bool,
}

/// Reads what decides access to a secret: IAM policies, IAM roles and KMS keys.
pub struct Access {
    iam: aws_sdk_iam::Client,
    kms: aws_sdk_kms::Client,
    caller: Caller,
}

impl Access {
    /// Creates a client that sends its calls through `caller`.
    pub(super) fn new(config: &SdkConfig, caller: &Caller) -> Self {
        Self {
            iam: aws_sdk_iam::Client::new(config),
            kms: aws_sdk_kms::Client::new(config),
            caller: caller.clone(),
        }
    }

    /// Simulates each of `actions` on each of `resources` for a principal. `context` contains the
    /// values of condition keys.
    pub async fn simulate(
        &self,
        principal_arn: &str,
        actions: &[&str],
        resources: &[String],
        context: &Tags,
    ) -> AwsResult<Vec<PolicyDecision>> {
        let resources_per_call = (DECISIONS_PER_CALL / actions.len().max(1)).max(1);
        let mut decisions = Vec::new();
        for batch in resources.chunks(resources_per_call) {
            let mut request = self
                .iam
                .simulate_principal_policy()
                .policy_source_arn(principal_arn)
                .set_action_names(Some(actions.iter().map(|&action| action.into()).collect()))
                .set_resource_arns(Some(batch.to_vec()));
            for (key, value) in context {
                request = request.context_entries(context_entry(key, value));
            }
            let send = |marker| request.clone().set_marker(marker).send();
            let listing =
                self.caller.paginate(SIMULATE, last_segment(principal_arn), send, |page| {
                    let next_marker = if page.is_truncated { page.marker } else { None };
                    (page.evaluation_results, next_marker)
                });
            for result in listing.await? {
                decisions.extend(to_decisions(&result, batch));
            }
        }
        Ok(decisions)
    }

    /// Returns the ARN of a role. It includes the role's path, which an assumed-role ARN omits.
    pub async fn role_arn(&self, name: &str) -> AwsResult<String> {
        let send = || self.iam.get_role().role_name(name).send();
        let role = self.caller.call(GET_ROLE, name, send).await?.role;
        role.map(|role| role.arn).ok_or_else(|| AwsError::incomplete_reply(GET_ROLE.action, name))
    }

    /// Returns the account's alias, if it has one. An account can have at most one.
    pub async fn account_alias(&self) -> AwsResult<Option<String>> {
        let send = || self.iam.list_account_aliases().send();
        let reply = self.caller.call(LIST_ALIASES, "", send).await?;
        Ok(reply.account_aliases.first().map(|alias| sanitize(alias)))
    }

    /// Returns the KMS key with this ID, ARN or alias, or `None` if it does not exist.
    pub async fn kms_key(&self, id: &str) -> AwsResult<Option<KmsKey>> {
        let send = || self.kms.describe_key().key_id(id).send();
        let reply = self.caller.call(DESCRIBE_KEY, id, send).await;
        let Some(reply) = none_if_missing(reply, "NotFoundException")? else { return Ok(None) };
        let key = reply.key_metadata.and_then(to_kms_key);
        key.map(Some).ok_or_else(|| AwsError::incomplete_reply(DESCRIBE_KEY.action, id))
    }
}

fn context_entry(key: &str, value: &str) -> ContextEntry {
    let entry = ContextEntry::builder().context_key_name(key).context_key_values(value);
    entry.context_key_type(ContextKeyTypeEnum::String).build()
}

fn to_kms_key(key: KeyMetadata) -> Option<KmsKey> {
    Some(KmsKey {
        state: sanitize(key.key_state()?.as_str()),
        managed_by_aws: key.key_manager().is_some_and(|manager| manager.as_str() == "AWS"),
        arn: key.arn?,
    })
}

/// Converts the simulator's result for one action to a decision for each resource.
///
/// The per-resource results are preferred. The top-level decision is only the strictest of them,
/// and the top-level resource name may be a template and not a real ARN.
fn to_decisions(result: &EvaluationResult, requested_resources: &[String]) -> Vec<PolicyDecision> {
    let organization = result.organizations_decision_detail();
    let is_blocked = organization.is_some_and(|detail| !detail.allowed_by_organizations());
    let to_decision =
        |resource: &str, decision: &Decision, missing_keys: &[String]| PolicyDecision {
            action: result.eval_action_name.clone(),
            resource: resource.into(),
            allowed: *decision == Decision::Allowed,
            explicitly_denied: *decision == Decision::ExplicitDeny,
            denied_by_organization: is_blocked && *decision != Decision::Allowed,
            missing_context_keys: missing_keys.to_vec(),
        };
    let per_resource = result.resource_specific_results();
    if !per_resource.is_empty() {
        let decisions = per_resource.iter().map(|result| {
            let missing_keys = result.missing_context_values();
            to_decision(&result.eval_resource_name, &result.eval_resource_decision, missing_keys)
        });
        return decisions.collect();
    }
    let resource = match requested_resources {
        [only] => Some(only.as_str()),
        _ => result.eval_resource_name(),
    };
    let Some(resource) = resource else { return Vec::new() };
    vec![to_decision(resource, &result.eval_decision, result.missing_context_values())]
}
