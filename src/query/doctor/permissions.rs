//! Works out which permissions the operator has, from real reads and from the IAM policy simulator.

use std::collections::BTreeMap;

use super::sample::{Outcomes, Sample, UNUSED_NAME};
use super::worst;
use crate::aws::{AwsError, PolicyDecision};
use crate::context::Context;
use crate::domain::verdict::CheckStatus;
use crate::domain::{Account, Tags};
use crate::plan::{ABILITIES, Ability, Feature, Need, Principal, ResourceKind, SimulatorError};
use crate::store::S3Location;

/// Actions that take no resource. Those that have worked show whether the simulator can be trusted.
const CONTROL_ACTIONS: [&str; 3] =
    ["ecs:ListClusters", "ecs:ListTaskDefinitions", "ssm:DescribeParameters"];

/// Whether the operator may perform an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It was allowed wherever it was tried.
    Granted,
    /// It is allowed on some resources, but not on all.
    Limited,
    /// It was denied wherever it was tried.
    Missing,
    /// It could not be checked.
    Unknown,
}

/// The result of checking one IAM action.
pub struct Permission {
    pub action: &'static str,
    /// The kind of resource on which a policy grants the action.
    pub resource: ResourceKind,
    /// What depends on the action.
    pub ability: &'static Ability,
    /// Whether changeover is of no use in this account without it.
    pub is_required: bool,
    pub access: Access,
}

/// The results of checking every IAM action that changeover may use here.
pub struct Permissions {
    /// The results, most important ability first.
    pub all: Vec<Permission>,
    /// Why the IAM policy simulator was not used, if it was tried.
    pub simulator_error: Option<SimulatorError>,
    /// The real calls that got no usable reply, by action.
    pub unanswered: BTreeMap<&'static str, AwsError>,
}

impl Permissions {
    /// Returns the results for an operator who is not signed in, which are all unknown. `state` is
    /// the location of the state store, if it is in S3.
    pub fn unchecked(state: Option<&S3Location>) -> Self {
        Self::for_account(&Sample::default(), state)
    }

    /// Checks every permission. `has_listed_state` says whether listing the state store worked.
    pub async fn check(
        context: &Context,
        state: Option<&S3Location>,
        has_listed_state: bool,
    ) -> Self {
        let mut sample = Sample::take(context).await;
        let mut permissions = Self::for_account(&sample, state);
        if has_listed_state {
            sample.record_success("s3:ListBucket");
        }
        if let Err(error) = permissions.simulate(context, &sample, state).await {
            if let SimulatorError::Aws(error) = &error {
                sample.record_failure(error);
            }
            permissions.simulator_error = Some(error);
        }

        // If the bucket can be listed although IAM says otherwise, its own policy grants access.
        let has_bucket_policy =
            has_listed_state && permissions.status_of("s3:ListBucket") != CheckStatus::Passed;
        for permission in &mut permissions.all {
            if has_bucket_policy && permission.resource == ResourceKind::StateObject {
                permission.access = Access::Unknown;
            }
            permission.access = permission.corrected_by(sample.outcomes(permission.action));
        }
        permissions.unanswered = sample.unanswered;
        permissions
    }

    /// Returns whether a call that changeover cannot do without got no usable reply.
    pub fn lacks_required_api(&self) -> bool {
        let mut required = self.all.iter().filter(|permission| permission.is_required);
        required.any(|permission| self.unanswered.contains_key(permission.action))
    }

    /// Returns whether the operator has every required permission.
    pub fn status(&self) -> CheckStatus {
        let required = self.all.iter().filter(|permission| permission.is_required);
        worst(required.map(Permission::status))
    }

    /// Returns whether the operator has the permission for `action`.
    pub fn status_of(&self, action: &str) -> CheckStatus {
        let found = self.all.iter().find(|permission| permission.action == action);
        found.map_or(CheckStatus::Unknown, Permission::status)
    }

    /// Lists the permissions that matter in the sampled account, all of them unknown.
    fn for_account(sample: &Sample, state: Option<&S3Location>) -> Self {
        let mut all = Vec::new();
        for ability in ABILITIES.iter() {
            if ability.need == Need::For(Feature::SharedState) && state.is_none() {
                continue;
            }
            let is_required = is_required(ability.need, sample);
            all.extend(ability.permissions().map(|(action, resource)| Permission {
                action,
                resource,
                ability,
                is_required,
                access: Access::Unknown,
            }));
        }
        Self { all, simulator_error: None, unanswered: BTreeMap::new() }
    }

    /// Sets each permission to the simulator's answer, with one simulation for each resource kind.
    async fn simulate(
        &mut self,
        context: &Context,
        sample: &Sample,
        state: Option<&S3Location>,
    ) -> Result<(), SimulatorError> {
        let mut controls = CONTROL_ACTIONS.to_vec();
        controls.retain(|action| sample.outcomes(action).was_allowed);
        let operator = Principal::operator(context, &controls).await?;

        let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for permission in &mut self.all {
            by_kind.entry(permission.resource).or_default().push(permission);
        }
        for (kind, permissions) in by_kind {
            let arbitrary = arbitrary_resource(kind, context.account(), state);
            simulate_on(&operator, permissions, arbitrary, sample.resources(kind)).await?;
        }
        Ok(())
    }
}

impl Permission {
    fn status(&self) -> CheckStatus {
        match self.access {
            Access::Granted | Access::Limited => CheckStatus::Passed,
            Access::Missing => CheckStatus::Failed,
            Access::Unknown => CheckStatus::Unknown,
        }
    }

    /// Returns the simulated access, corrected by the outcomes of real calls.
    fn corrected_by(&self, Outcomes { was_allowed, was_denied }: Outcomes) -> Access {
        let is_scoped = self.resource != ResourceKind::Everything;
        if is_scoped && (self.access == Access::Limited || (was_allowed && was_denied)) {
            Access::Limited
        } else if was_denied {
            Access::Missing
        } else if was_allowed {
            Access::Granted
        } else {
            self.access
        }
    }
}

/// Simulates `permissions` on an `arbitrary` resource, and on resources that exist.
async fn simulate_on(
    operator: &Principal<'_>,
    permissions: Vec<&mut Permission>,
    arbitrary: String,
    existing: impl Iterator<Item = &String>,
) -> Result<(), AwsError> {
    let actions: Vec<_> = permissions.iter().map(|permission| permission.action).collect();
    let mut arns = vec![arbitrary];
    arns.extend(existing.cloned());
    let decisions = operator.simulate(&actions, &arns, &Tags::new()).await?;
    for permission in permissions {
        let of_action = decisions.iter().filter(|decision| decision.action == permission.action);
        permission.access = combine(&of_action.map(access_from).collect::<Vec<_>>());
    }
    Ok(())
}

fn access_from(decision: &PolicyDecision) -> Access {
    if decision.is_certainly_allowed() {
        Access::Granted
    } else if decision.denied_by_organization
        || decision.key_policy_may_allow()
        || !decision.missing_context_keys.is_empty()
    {
        Access::Unknown
    } else {
        Access::Missing
    }
}

/// Returns the access to an action, given the access on each resource that it was simulated on.
fn combine(on_resources: &[Access]) -> Access {
    match on_resources {
        [first, others @ ..] if others.iter().all(|other| other == first) => *first,
        _ if on_resources.contains(&Access::Granted) => Access::Limited,
        _ => Access::Unknown,
    }
}

/// Returns whether changeover is of no use in the sampled account without a permission.
///
/// Parameter Store and the ECS controller are assumed, unless only their alternative was seen.
fn is_required(need: Need, sample: &Sample) -> bool {
    let uses_only =
        |feature, other| sample.features.contains(&feature) && !sample.features.contains(&other);
    let uses_only_secrets_manager = uses_only(Feature::SecretsManager, Feature::ParameterStore);
    let uses_only_code_deploy = uses_only(Feature::CodeDeploy, Feature::EcsController);
    match need {
        Need::Always | Need::For(Feature::SharedState) => true,
        Need::For(Feature::ParameterStore) => !uses_only_secrets_manager,
        Need::For(Feature::SecretsManager) => uses_only_secrets_manager,
        Need::For(Feature::EcsController) => !uses_only_code_deploy,
        Need::For(Feature::CodeDeploy) => uses_only_code_deploy,
        Need::Sometimes | Need::Optional => false,
    }
}

/// Returns a resource that only a policy for all resources of its kind covers. Simulating `*` would
/// not do, because a statement for `parameter/*`, for example, does not match it.
fn arbitrary_resource(kind: ResourceKind, account: &Account, state: Option<&S3Location>) -> String {
    let name = UNUSED_NAME;
    let bucket = state.map_or(name, |state| &state.bucket);
    let bucket_arn = format!("arn:{}:s3:::{bucket}", account.partition);
    let (service, resource) = match kind {
        ResourceKind::Everything => return "*".into(),
        ResourceKind::StateBucket => return bucket_arn,
        ResourceKind::StateObject => {
            let prefix = state.map_or("", |state| &state.prefix);
            return format!("{bucket_arn}/{prefix}journals/{name}");
        }
        ResourceKind::Parameter => ("ssm", format!("parameter/{name}")),
        ResourceKind::Secret => ("secretsmanager", format!("secret:{name}-a1b2c3")),
        ResourceKind::Key => ("kms", format!("key/{name}")),
        ResourceKind::TaskDefinition => ("ecs", format!("task-definition/{name}:1")),
        ResourceKind::Role => ("iam", format!("role/{name}")),
        ResourceKind::Service => ("ecs", format!("service/{name}/{name}")),
        ResourceKind::Application => ("codedeploy", format!("application:{name}")),
        ResourceKind::DeploymentGroup => ("codedeploy", format!("deploymentgroup:{name}/{name}")),
        ResourceKind::Rule => ("events", format!("rule/{name}")),
        ResourceKind::Schedule => ("scheduler", format!("schedule/default/{name}")),
    };
    account.arn(service, &resource)
}
