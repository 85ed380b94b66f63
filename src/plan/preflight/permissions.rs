//! Checks the permissions that the execution role and the operator need for a rotation.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::aws_errors::{abort_on_bad_credentials, unknown_because};
use super::iam_simulator::{AccessResource, RequiredAccess};
use super::{KmsKeys, Preflight};
use crate::aws::{AwsError, AwsErrorKind};
use crate::domain::verdict::ExecutionRole;
use crate::domain::{
    AccessKeyRotator, CheckIssue, Metadata, Rotator, SecretBackend, SecretName, SecretOperation,
    Tags, Tier, ValueOrigin,
};
use crate::plan::workload_arns::WorkloadArns;
use crate::plan::{Principal, Proposal, SimulatorError};

/// How many execution roles are checked at once. That uses all of IAM's quota, and each check holds
/// a list of all the role's secrets.
const CONCURRENT_ROLES: usize = 8;

/// Maps each secret that tasks will read to the secret that it replaces, if any.
type Replacements<'a> = BTreeMap<&'a SecretName, Option<&'a SecretName>>;

/// Maps a list of actions to the resources on which they are needed.
type ResourcesByActions = BTreeMap<&'static [&'static str], Vec<AccessResource>>;

impl Preflight<'_> {
    /// Checks that each execution role can read and decrypt the new secrets of its tasks.
    pub(super) async fn execution_role_issues(
        &self,
        keys: &KmsKeys<'_>,
    ) -> Result<Vec<CheckIssue>, AwsError> {
        let account = self.context.account();
        let scope = &self.proposal.scope;
        let mut replacements = Replacements::new();
        for change in &scope.changes {
            replacements.insert(&change.new, change.old.as_ref());
        }
        for change in &scope.reference_changes {
            if let Some(new) = &change.to {
                replacements.insert(new, change.old.as_ref());
            }
        }

        let mut by_role: BTreeMap<_, Replacements> = BTreeMap::new();
        for definition in self.definitions {
            let referenced = scope.rewrite(definition, account).referenced_secrets(account);
            let used = replacements.iter().filter(|(new, _)| referenced.contains(new));
            by_role.entry(definition.execution_role()).or_default().extend(used);
        }
        let checks = by_role
            .into_iter()
            .map(|(role, replacements)| self.check_execution_role(role, replacements, keys));
        let checks: Vec<_> = checks.collect();
        stream::iter(checks).buffered(CONCURRENT_ROLES).try_concat().await
    }

    async fn check_execution_role(
        &self,
        role: Option<&str>,
        replacements: Replacements<'_>,
        keys: &KmsKeys<'_>,
    ) -> Result<Vec<CheckIssue>, AwsError> {
        let Some(role) = role else {
            let fix = "Give the task definition an executionRoleArn.";
            return Ok(vec![CheckIssue::failed("there is no execution role to read secrets", fix)]);
        };
        let involved = &self.secrets.involved;
        let mut parameters = self.pass_through_parameters(role);
        let mut secrets = Vec::new();
        let mut kms_keys = Vec::new();
        let mut issues = Vec::new();
        for (new, old) in replacements {
            let Some(metadata) = self.proposal.new_metadata.get(new).or(involved.get(new)) else {
                continue;
            };
            let mut resource = self.secret_resource(new, Some(metadata));
            // Access to an old secret in the other store says nothing about this one.
            let known_good = match old.filter(|old| old.backend() == new.backend()) {
                Some(old) => Some(self.secret_resource(old, involved.get(old))),
                None if new.is_in_ssm() => self.parameter_read_by(role),
                None => None,
            };
            resource.known_good = known_good.map(Box::new);
            match new.backend() {
                SecretBackend::Ssm => parameters.push(resource),
                SecretBackend::SecretsManager => secrets.push(resource),
            }

            if let Some(mut key) = self.key_resource(new, metadata, keys) {
                let old_key = old.and_then(|old| self.key_resource(old, involved.get(old)?, keys));
                key.known_good = old_key.map(Box::new);
                kms_keys.push(key);
            }
            if let Some(key_id) = metadata.customer_key()
                && let Err(error) = &keys[key_id]
            {
                issues.push(unknown_because(error));
            }
        }

        let requirements = [
            RequiredAccess { actions: &["ssm:GetParameters"], resources: parameters },
            RequiredAccess { actions: &["secretsmanager:GetSecretValue"], resources: secrets },
            RequiredAccess { actions: &["kms:Decrypt"], resources: kms_keys },
        ];
        let arn = self.context.account().role_arn(role);
        let name = ExecutionRole { arn: Some(arn.clone()), ..Default::default() }.display_name();
        let principal = Principal { context: self.context, arn, name };
        issues.extend(principal.find_missing_permissions(&requirements).await?);
        Ok(issues)
    }

    /// Returns a parameter that the execution role `role` has read for a running task.
    fn parameter_read_by(&self, role: &str) -> Option<AccessResource> {
        let running = self.services.iter().filter(|secrets| {
            secrets.service.running > 0 && secrets.definition.execution_role() == Some(role)
        });
        let account = self.context.account();
        let name = running
            .flat_map(|secrets| secrets.definition.referenced_secrets(account))
            .find(SecretName::is_in_ssm)?;
        Some(self.secret_resource(&name, self.secrets.involved.get(&name)))
    }

    /// Checks that the operator may perform every step of the rotation, and roll each one back.
    pub(super) async fn operator_issues(
        &self,
        keys: &KmsKeys<'_>,
    ) -> Result<Vec<CheckIssue>, AwsError> {
        const COMPARE_MANUALLY: &str = "Compare your policies with the documented permissions.";

        // Planning has just read the task definitions.
        let operator =
            match Principal::operator(self.context, &["ecs:DescribeTaskDefinition"]).await {
                Ok(operator) => operator,
                Err(SimulatorError::Aws(error)) if error.kind == AwsErrorKind::Credentials => {
                    return Err(error);
                }
                Err(SimulatorError::Aws(error)) => return Ok(vec![unknown_because(&error)]),
                Err(error) => {
                    return Ok(vec![CheckIssue::unknown(error.to_string(), COMPARE_MANUALLY)]);
                }
            };
        let sources = self.proposal.scope.source_revisions();
        let definitions =
            self.definitions.iter().copied().filter(|own| sources.contains(&&own.arn));
        let services = self.services.iter().map(|secrets| &secrets.service);
        let workloads =
            WorkloadArns::new(&self.proposal.scope, self.context.account(), definitions, services);
        let mut requirements = self.workload_requirements(&workloads);
        requirements.extend(self.secret_requirements(keys));
        let (rotator_requirements, mut issues) = self.rotator_requirements().await?;
        requirements.extend(rotator_requirements);
        issues.extend(operator.find_missing_permissions(&requirements).await?);
        if !workloads.deployment_groups.is_empty() {
            issues.extend(deployment_control_issues(&operator, &workloads).await?);
        }
        issues.extend(keys.values().filter_map(|key| key.as_ref().err()).map(unknown_because));
        Ok(issues)
    }

    /// Returns the access that rotators need to their IAM users, and an issue for each user whose
    /// ARN is unknown. A policy may depend on the path in that ARN.
    async fn rotator_requirements(
        &self,
    ) -> Result<(Vec<RequiredAccess>, Vec<CheckIssue>), AwsError> {
        let mut users = BTreeSet::new();
        let mut issues = Vec::new();
        for rotator in self.proposal.plan.active_rotators(&self.proposal.scope) {
            let Rotator::AccessKey(settings) = rotator.settings else { continue };
            let arn = self.context.aws.access_keys.user_arn(&settings.user).await;
            match abort_on_bad_credentials(arn)? {
                Ok(arn) => users.extend([arn]),
                Err(error) => issues.push(unknown_because(&error)),
            }
        }
        Ok((vec![RequiredAccess::new(AccessKeyRotator::ACTIONS, &users)], issues))
    }

    /// Returns the access that is needed to register task definitions and to deploy them.
    fn workload_requirements(&self, workloads: &WorkloadArns) -> Vec<RequiredAccess> {
        let account = self.context.account();
        let mut new_revisions = BTreeSet::new();
        for source in self.proposal.scope.source_revisions() {
            let copy = format!("task-definition/{}:{}", source.family(), source.number() + 1);
            new_revisions.insert(account.arn("ecs", &copy));
        }
        vec![
            RequiredAccess::new(&["ecs:RegisterTaskDefinition", "ecs:TagResource"], &new_revisions),
            RequiredAccess::without_resource(&["ecs:DeregisterTaskDefinition"]),
            RequiredAccess::new(&["iam:PassRole"], &workloads.task_roles),
            RequiredAccess::new(&["ecs:UpdateService"], &workloads.services),
            RequiredAccess::new(&["codedeploy:CreateDeployment"], &workloads.deployment_groups),
            RequiredAccess::new(
                &["codedeploy:RegisterApplicationRevision"],
                &workloads.applications,
            ),
            RequiredAccess::new(&["events:PutTargets"], &workloads.rules),
            RequiredAccess::new(&["scheduler:UpdateSchedule"], &workloads.schedules),
        ]
    }

    /// Returns the access that is needed to the secrets, to their KMS keys and to the trash.
    fn secret_requirements(&self, keys: &KmsKeys) -> Vec<RequiredAccess> {
        let Proposal { plan, scope, .. } = self.proposal;
        let mut required = ResourcesByActions::new();
        for (name, operation) in SecretOperation::by_secret(plan, scope) {
            let new_metadata =
                if plan.in_place { None } else { self.proposal.new_metadata.get(name) };
            let metadata = new_metadata.or(self.secrets.involved.get(name));
            self.require_operation(&mut required, operation, name, metadata, keys);
        }
        if let Some(trash_path) = &plan.cleanup.trash {
            for (name, metadata) in self.secrets_that_may_be_trashed() {
                let metadata = metadata.map(|metadata| metadata.for_copy_named(name));
                // The rotation has no ID yet, so an example name in the trash is simulated.
                let Ok(in_trash) = name.trash_name(trash_path, "id/1") else { continue };
                let operation = SecretOperation::Create;
                self.require_operation(
                    &mut required,
                    operation,
                    &in_trash,
                    metadata.as_ref(),
                    keys,
                );
            }
        }
        required
            .into_iter()
            .map(|(actions, resources)| RequiredAccess { actions, resources })
            .collect()
    }

    /// Returns the secrets whose changes may put a value in the trash. A renamed value still exists
    /// under its other name, so it does not need the trash.
    fn secrets_that_may_be_trashed(&self) -> Vec<(&SecretName, Option<&Metadata>)> {
        let scope = &self.proposal.scope;
        let mut secrets = Vec::new();
        for change in &scope.changes {
            if change.origin != ValueOrigin::Copy {
                secrets.push((&change.new, self.proposal.new_metadata.get(&change.new)));
            }
        }
        for old in scope.reference_changes.iter().filter_map(|change| change.old.as_ref()) {
            if old.is_in_ssm() {
                secrets.push((old, self.secrets.involved.get(old)));
            }
        }
        secrets
    }

    /// Adds the access that `operation` needs to the secret `name` and to its KMS key.
    fn require_operation(
        &self,
        required: &mut ResourcesByActions,
        operation: SecretOperation,
        name: &SecretName,
        metadata: Option<&Metadata>,
        keys: &KmsKeys,
    ) {
        let secret = self.secret_resource(name, metadata);
        required.entry(operation.iam_actions(name.backend())).or_default().push(secret);

        let Some(metadata) = metadata else { return };
        let Some(key) = self.key_resource(name, metadata, keys) else { return };
        if operation.writes_value() {
            let encrypt: &[_] = if metadata.tier == Tier::Standard {
                &["kms:Encrypt"]
            } else {
                &["kms:GenerateDataKey"]
            };
            required.entry(encrypt).or_default().push(key.clone());
        }
        required.entry(&["kms:Decrypt"]).or_default().push(key);
    }

    /// Returns the secret `name` as a resource to simulate, with its tags as condition keys.
    fn secret_resource(&self, name: &SecretName, metadata: Option<&Metadata>) -> AccessResource {
        let store_prefix =
            if name.is_in_ssm() { "ssm:resourceTag" } else { "secretsmanager:ResourceTag" };
        let mut condition_keys = Tags::new();
        for (key, value) in metadata.into_iter().flat_map(|metadata| &metadata.tags) {
            for prefix in ["aws:ResourceTag", store_prefix, "aws:RequestTag"] {
                condition_keys.insert(format!("{prefix}/{key}"), value.clone());
            }
        }
        let known_arn = metadata.and_then(|metadata| metadata.arn.clone());
        let arn = known_arn.unwrap_or_else(|| name.arn(self.context.account()));
        AccessResource { arn, condition_keys, known_good: None }
    }

    /// Returns the KMS key of the secret `name` as a resource to simulate. Returns `None` if the
    /// key could not be described, or is an AWS managed key, which the simulator wrongly denies.
    fn key_resource(
        &self,
        name: &SecretName,
        metadata: &Metadata,
        keys: &KmsKeys,
    ) -> Option<AccessResource> {
        let Ok(Some(key)) = keys.get(metadata.customer_key()?)? else { return None };
        if key.managed_by_aws {
            return None;
        }
        let (service, context_key) = match name.backend() {
            SecretBackend::Ssm => ("ssm", "PARAMETER_ARN"),
            SecretBackend::SecretsManager => ("secretsmanager", "SecretARN"),
        };
        let secret_arn = self.secret_resource(name, Some(metadata)).arn;
        let region = &self.context.account().region;
        let condition_keys = Tags::from([
            (format!("kms:EncryptionContext:{context_key}"), secret_arn),
            ("kms:ViaService".into(), format!("{service}.{region}.amazonaws.com")),
        ]);
        Some(AccessResource { arn: key.arn.clone(), condition_keys, known_good: None })
    }
}

/// Checks that `operator` may control CodeDeploy deployments. A rollback has to stop them. Whether
/// the other permissions will be needed is not known yet.
async fn deployment_control_issues(
    operator: &Principal<'_>,
    workloads: &WorkloadArns,
) -> Result<Vec<CheckIssue>, AwsError> {
    let stop = RequiredAccess::without_resource(&["codedeploy:StopDeployment"]);
    let proceed = RequiredAccess::without_resource(&["codedeploy:ContinueDeployment"]);
    let ignore_alarms =
        RequiredAccess::new(&["codedeploy:UpdateDeploymentGroup"], &workloads.groups_with_alarms);
    let mut issues = operator.find_missing_permissions(&[stop]).await?;
    if !operator.find_missing_permissions(&[proceed]).await?.is_empty() {
        issues.push(CheckIssue::unknown(
            format!("{} may lack codedeploy:ContinueDeployment on *", operator.name),
            "It is needed only to end a wait of the deployment from here.",
        ));
    }
    if !operator.find_missing_permissions(&[ignore_alarms]).await?.is_empty() {
        issues.push(CheckIssue::unknown(
            format!("{} may lack codedeploy:UpdateDeploymentGroup", operator.name),
            "Without it, an alarm in ALARM stops a rollback or an emergency rotation.",
        ));
    }
    Ok(issues)
}
