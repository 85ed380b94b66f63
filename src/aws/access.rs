//! IAM's policy simulator, and the state of KMS keys.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_iam::types::{
    ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType as Decision,
};

use super::call::{Caller, Operation};
use super::convert::last_segment;
use super::error::found;
use super::rate_limit::Quota;
use super::{Access, AwsError, AwsResult};
use crate::domain::Tags;
use crate::domain::text::inert;

const SIMULATE: Operation = Operation::read("iam:SimulatePrincipalPolicy", Quota::Policies);
const GET_ROLE: Operation = Operation::read("iam:GetRole", Quota::Policies);
const DESCRIBE_KEY: Operation = Operation::read("kms:DescribeKey", Quota::Unpublished);

/// Actions times resources. AWS names no limit; this keeps a reply to one page.
const RULINGS_PER_CALL: usize = 100;

/// What the simulator says of one action on one resource.
#[derive(Clone, Debug)]
pub struct PolicyDecision {
    pub action: String,
    pub resource: String,
    pub allowed: bool,
    /// A statement denies it, so no key policy or grant can allow it.
    pub explicit: bool,
    /// Condition keys that the policies use, and that were not given.
    pub missing: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct KmsKey {
    pub arn: String,
    /// Such as `Enabled` or `PendingDeletion`.
    pub state: String,
    pub managed_by_aws: bool,
}

pub struct Iam {
    iam: aws_sdk_iam::Client,
    kms: aws_sdk_kms::Client,
    caller: Caller,
}

impl Iam {
    pub fn new(config: &SdkConfig, caller: &Caller) -> Self {
        let (iam, kms) = (aws_sdk_iam::Client::new(config), aws_sdk_kms::Client::new(config));
        Self { iam, kms, caller: caller.clone() }
    }
}

#[async_trait]
impl Access for Iam {
    async fn simulate(
        &self,
        principal: &str,
        actions: &[&str],
        resources: &[String],
        context: &Tags,
    ) -> AwsResult<Vec<PolicyDecision>> {
        let entry = |(key, value)| {
            let entry = ContextEntry::builder().context_key_name(key).context_key_values(value);
            entry.context_key_type(ContextKeyTypeEnum::String).build()
        };
        let context: Vec<_> = context.iter().map(entry).collect();
        let mut all = Vec::new();
        for batch in resources.chunks((RULINGS_PER_CALL / actions.len().max(1)).max(1)) {
            let request = (self.iam.simulate_principal_policy())
                .policy_source_arn(principal)
                .set_action_names(Some(actions.iter().map(|&action| action.into()).collect()))
                .set_resource_arns(Some(batch.to_vec()))
                .set_context_entries(Some(context.clone()).filter(|it| !it.is_empty()));
            let send = |marker| request.clone().set_marker(marker).send();
            let results = self.caller.pages(SIMULATE, last_segment(principal), send, |page| {
                (page.evaluation_results, page.marker.filter(|_| page.is_truncated))
            });
            all.extend(results.await?.into_iter().flat_map(|result| rulings(&result, batch)));
        }
        Ok(all)
    }

    async fn role_arn(&self, name: &str) -> AwsResult<String> {
        let send = || self.iam.get_role().role_name(name).send();
        let role = self.caller.call(GET_ROLE, name, send).await?.role;
        role.map(|role| role.arn).ok_or_else(|| AwsError::malformed(GET_ROLE.action, name))
    }

    async fn key(&self, id: &str) -> AwsResult<Option<KmsKey>> {
        let send = || self.kms.describe_key().key_id(id).send();
        let reply = found(self.caller.call(DESCRIBE_KEY, id, send).await, "NotFoundException")?;
        let key = |key: aws_sdk_kms::types::KeyMetadata| {
            Some(KmsKey {
                state: inert(key.key_state()?.as_str()),
                managed_by_aws: key.key_manager().is_some_and(|it| it.as_str() == "AWS"),
                arn: key.arn?,
            })
        };
        let malformed = || AwsError::malformed(DESCRIBE_KEY.action, id);
        reply.map(|reply| reply.key_metadata.and_then(key).ok_or_else(malformed)).transpose()
    }
}

/// A result's own decision is the strictest over all its resources, and its resource a template.
fn rulings(result: &EvaluationResult, asked: &[String]) -> Vec<PolicyDecision> {
    let ruling = |resource: &str, decision: &Decision, missing: &[String]| PolicyDecision {
        action: result.eval_action_name.clone(),
        resource: resource.into(),
        allowed: *decision == Decision::Allowed,
        explicit: *decision == Decision::ExplicitDeny,
        missing: missing.to_vec(),
    };
    let each = result.resource_specific_results().iter().map(|it| {
        ruling(&it.eval_resource_name, &it.eval_resource_decision, it.missing_context_values())
    });
    let whole = match asked {
        _ if !result.resource_specific_results().is_empty() => None,
        [only] => Some(only.as_str()),
        _ => result.eval_resource_name(),
    };
    let whole = whole.map(|it| ruling(it, &result.eval_decision, result.missing_context_values()));
    each.chain(whole).collect()
}
