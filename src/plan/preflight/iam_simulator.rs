//! Checks permissions with the IAM policy simulator. The simulator does not see every policy, so a
//! denial that may be wrong is reported as unknown.

use std::collections::BTreeSet;
use std::slice;

use super::aws_errors::{abort_on_bad_credentials, unknown_because};
use crate::aws::{AwsError, PolicyDecision, concurrently};
use crate::domain::verdict::ExecutionRole;
use crate::domain::{CheckIssue, Tags};
use crate::plan::Principal;

/// A requirement that each of `actions` is allowed on each of `resources`.
pub struct RequiredAccess {
    pub actions: &'static [&'static str],
    pub resources: Vec<AccessResource>,
}

impl RequiredAccess {
    /// Requires `actions` on each of `arns`.
    pub fn new(actions: &'static [&'static str], arns: &BTreeSet<String>) -> Self {
        Self { actions, resources: arns.iter().cloned().map(AccessResource::from).collect() }
    }

    /// Requires actions that take no resource. The simulator denies those on anything but `*`.
    pub fn without_resource(actions: &'static [&'static str]) -> Self {
        Self { actions, resources: vec!["*".to_owned().into()] }
    }
}

/// A resource on which an action is simulated.
#[derive(Clone, Default)]
pub struct AccessResource {
    pub arn: String,
    /// The IAM condition keys that apply only to this resource, such as its tags.
    pub condition_keys: Tags,
    /// A resource to which the same access is known to work, such as the one that this replaces. If
    /// the simulator denies that too, its answer cannot be trusted.
    pub known_good: Option<Box<Self>>,
}

impl From<String> for AccessResource {
    fn from(arn: String) -> Self {
        Self { arn, ..Self::default() }
    }
}

impl Principal<'_> {
    /// Returns an issue for each required action that is denied, or could not be verified.
    pub(super) async fn find_missing_permissions(
        &self,
        requirements: &[RequiredAccess],
    ) -> Result<Vec<CheckIssue>, AwsError> {
        let checks = requirements
            .iter()
            .filter(|required| !required.resources.is_empty())
            .map(|required| self.check_requirement(required));
        match abort_on_bad_credentials(concurrently(checks).await)? {
            Ok(issues) => Ok(issues.concat()),
            Err(error) => Ok(vec![unknown_because(&error)]),
        }
    }

    /// Returns at most one issue for each action. One call finds everything that is allowed
    /// unconditionally. The rest is simulated one resource at a time, with its condition keys.
    async fn check_requirement(
        &self,
        required: &RequiredAccess,
    ) -> Result<Vec<CheckIssue>, AwsError> {
        let arns: BTreeSet<_> =
            required.resources.iter().map(|resource| resource.arn.clone()).collect();
        let arns: Vec<_> = arns.into_iter().collect();
        let decisions = self.simulate(required.actions, &arns, &Tags::new()).await?;
        let allowed: BTreeSet<_> = decisions
            .iter()
            .filter(|decision| decision.is_certainly_allowed())
            .map(|decision| (decision.action.as_str(), decision.resource.as_str()))
            .collect();

        let mut issues = Vec::new();
        for &action in required.actions {
            for resource in &required.resources {
                if allowed.contains(&(action, resource.arn.as_str())) {
                    continue;
                }
                if let Some(issue) = self.check_action(action, resource, &arns).await? {
                    issues.push(issue);
                    break;
                }
            }
        }
        Ok(issues)
    }

    /// Returns an issue unless `action` is allowed on `resource`. The statement that the issue
    /// suggests is written for `all_arns`.
    async fn check_action(
        &self,
        action: &str,
        resource: &AccessResource,
        all_arns: &[String],
    ) -> Result<Option<CheckIssue>, AwsError> {
        let name = &self.name;
        let arn = &resource.arn;
        let unknown = |reason: &str| {
            Ok(Some(CheckIssue::unknown(
                format!("cannot tell whether {name} has {action} on {arn}: {reason}"),
                "Check this manually, or continue: the step fails if it is denied.",
            )))
        };

        let Some(decision) = self.simulate_one(action, resource).await? else {
            return unknown("IAM gave no answer");
        };
        if !decision.missing_context_keys.is_empty() {
            return unknown(&format!("it depends on {}", decision.missing_context_keys.join(", ")));
        }
        if decision.allowed {
            return Ok(None);
        }

        if decision.denied_by_organization {
            return unknown("the IAM simulator often misreads service control policies");
        }

        let key_policy_may_allow = decision.key_policy_may_allow();
        let is_denial_reliable = match &resource.known_good {
            Some(known_good) => {
                let decision = self.simulate_one(action, known_good).await?;
                decision.is_some_and(|decision| decision.allowed)
            }
            None => !key_policy_may_allow,
        };
        if !is_denial_reliable {
            return unknown(if key_policy_may_allow {
                "the key policy may allow it, and key policies are not simulated"
            } else {
                "the IAM simulator also denies a secret that is read today"
            });
        }

        let fix = if decision.explicitly_denied {
            "A policy explicitly denies it. Remove that statement, or choose another name. If the \
             statement has a condition, such as MFA, the IAM simulator may be wrong."
                .into()
        } else {
            let role = ExecutionRole { arn: None, secret_arns: all_arns.into() };
            format!("Add this statement to its policy: {}", role.allow_statement(action, arn))
        };
        Ok(Some(CheckIssue::failed(format!("{name} lacks {action} on {arn}"), fix)))
    }

    /// Simulates one action on one resource, with that resource's condition keys.
    async fn simulate_one(
        &self,
        action: &str,
        resource: &AccessResource,
    ) -> Result<Option<PolicyDecision>, AwsError> {
        let arns = slice::from_ref(&resource.arn);
        Ok(self.simulate(&[action], arns, &resource.condition_keys).await?.pop())
    }
}
