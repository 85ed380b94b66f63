//! Writes the least-privilege IAM policy under which a plan can run, resume and roll back.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::policy_scope::{Arns, PolicyScope};
use crate::aws::Encryption;
use crate::domain::{AccessKeyRotator, AppSpecObject, SearchArea, SecretBackend, SecretOperation};
use crate::readers::{ReaderSource, SOURCES};
use crate::store::S3Location;

/// The start of the Sid of every statement that a rotation can do without.
const OPTIONAL_PREFIX: &str = "Optional";

/// The actions that find a service's CodeDeploy deployment group and deployments.
const FIND_DEPLOYMENT_ACTIONS: &[&str] = &[
    "codedeploy:ListApplications",
    "codedeploy:ListDeploymentGroups",
    "codedeploy:GetDeploymentGroup",
    "codedeploy:GetDeploymentConfig",
    "codedeploy:GetDeployment",
    "codedeploy:GetDeploymentTarget",
];

/// The actions that give the preflight and the watch more to check, such as alarms and logs.
const EXTRA_CHECK_ACTIONS: &[&str] = &[
    "ecs:DescribeServiceDeployments",
    "ecs:ListTaskDefinitionFamilies",
    "ecs:ListTagsForResource",
    "elasticloadbalancing:DescribeTargetHealth",
    "elasticloadbalancing:DescribeTargetGroupAttributes",
    "cloudwatch:DescribeAlarms",
    "logs:GetLogEvents",
    "kms:DescribeKey",
];

/// The actions with which S3 and EventBridge Scheduler use a customer managed key.
const DATA_KEY_ACTIONS: &[&str] = &["kms:Decrypt", "kms:GenerateDataKey"];

/// The condition key that a call to KMS has only if it is for the data of an event bus.
pub(super) const EVENT_BUS_CONTEXT_KEY: &str = "kms:EncryptionContext:aws:events:event-bus:arn";

/// One statement of an IAM policy.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Statement {
    sid: String,
    effect: &'static str,
    action: Vec<&'static str>,
    resource: Arns,
    #[serde(skip_serializing_if = "Value::is_null")]
    condition: Value,
}

impl Statement {
    /// Returns whether a rotation works without this statement. Some checks are then unknown.
    pub fn is_optional(&self) -> bool {
        self.sid.starts_with(OPTIONAL_PREFIX)
    }

    fn with_condition(self, condition: Value) -> Self {
        Self { condition, ..self }
    }

    fn optional(self) -> Self {
        Self { sid: format!("{OPTIONAL_PREFIX}{}", self.sid), ..self }
    }

    fn optional_unless(self, is_required: bool) -> Self {
        if is_required { self } else { self.optional() }
    }
}

fn allow(sid: &str, actions: &[&'static str], resources: &Arns) -> Statement {
    Statement {
        sid: sid.into(),
        effect: "Allow",
        action: actions.into(),
        resource: resources.clone(),
        condition: Value::Null,
    }
}

/// Returns the distinct actions of the sources of readers for which `is_wanted` returns true.
fn search_actions(is_wanted: impl Fn(&dyn ReaderSource) -> bool) -> Vec<&'static str> {
    let sources = SOURCES.into_iter().filter(|source| is_wanted(*source));
    let mut actions: Vec<_> = sources.flat_map(|source| source.actions()).copied().collect();
    let mut seen = BTreeSet::new();
    actions.retain(|action| seen.insert(*action));
    actions
}

fn any_resource() -> Arns {
    Arns::from(["*".into()])
}

fn allow_pass_role(sid: &str, roles: &Arns, services: &[&str]) -> Statement {
    allow(sid, &["iam:PassRole"], roles)
        .with_condition(json!({"StringEquals": {"iam:PassedToService": services}}))
}

/// Allows `actions` on KMS `keys`, but only when one of `services` uses them for the operator.
fn allow_keys_via(sid: &str, actions: &[&'static str], keys: &Arns, services: Value) -> Statement {
    allow(sid, actions, keys).with_condition(json!({"StringLike": {"kms:ViaService": services}}))
}

/// Returns the `kms:ViaService` patterns of Parameter Store and Secrets Manager.
fn secret_store_services() -> Value {
    json!(["ssm.*", "secretsmanager.*"])
}

impl PolicyScope {
    /// Returns the statements of the policy, with the optional ones last. `state` is the location
    /// of the state store, if it is in S3, and `encryption` is what writes to it ask for.
    pub fn statements(
        &self,
        state: Option<&S3Location>,
        encryption: &Encryption,
    ) -> Vec<Statement> {
        let mut required = search_actions(|source| source.is_required());
        required.push("ssm:DescribeParameters");
        let mut statements = vec![self.allow_in_regions("LookAndSearch", &required)];
        statements.extend(self.secret_statements());
        statements.extend(self.code_deploy_statements());
        statements.push(self.kms_statement());
        statements.extend(self.workload_statements());
        statements.push(allow("RotateAccessKeys", AccessKeyRotator::ACTIONS, &self.iam_users));
        if let Some(state) = state {
            statements.extend(self.state_statements(state, encryption));
        }
        statements.extend(self.reader_search_statements());
        statements.extend(self.optional_statements());

        statements.retain(|statement| !statement.resource.is_empty());
        statements.sort_by_key(Statement::is_optional);
        statements
    }

    /// Allows `actions` on any resource, but only in the regions of this scope.
    fn allow_in_regions(&self, sid: &str, actions: &[&'static str]) -> Statement {
        let statement = allow(sid, actions, &any_resource());
        if self.regions.is_empty() {
            return statement;
        }
        statement.with_condition(json!({"StringEquals": {"aws:RequestedRegion": self.regions}}))
    }

    fn secret_statements(&self) -> Vec<Statement> {
        let mut statements = Vec::new();
        for (&(backend, operation), arns) in &self.secrets {
            let verb = match operation {
                SecretOperation::Create => "Create",
                SecretOperation::Delete => "Delete",
                SecretOperation::Overwrite => "Overwrite",
                SecretOperation::Retain => "Retain",
                SecretOperation::Read => "Read",
            };
            let noun = match backend {
                SecretBackend::Ssm => "Parameters",
                SecretBackend::SecretsManager => "Secrets",
            };
            statements.push(allow(&format!("{verb}{noun}"), operation.iam_actions(backend), arns));
        }
        statements.extend([
            allow(
                "CopyResourcePolicies",
                &["secretsmanager:PutResourcePolicy"],
                &self.created_secrets,
            ),
            allow(
                "CopyVersions",
                &["secretsmanager:UpdateSecretVersionStage"],
                &self.versioned_secrets,
            ),
        ]);
        statements
    }

    fn code_deploy_statements(&self) -> Vec<Statement> {
        if self.workloads.deployment_groups.is_empty() {
            return Vec::new();
        }
        // These actions do not support resource-level permissions.
        let control = ["codedeploy:StopDeployment", "codedeploy:ContinueDeployment"];
        let register =
            ["codedeploy:RegisterApplicationRevision", "codedeploy:GetApplicationRevision"];
        let (versioned, latest): (Vec<_>, Vec<_>) =
            self.app_specs.iter().partition(|object| object.is_versioned);
        vec![
            self.allow_in_regions("FindDeployments", FIND_DEPLOYMENT_ACTIONS),
            allow("Deploy", &["codedeploy:CreateDeployment"], &self.workloads.deployment_groups),
            self.allow_in_regions("StopAndContinueDeployments", &control),
            allow("RegisterAppSpecs", &register, &self.workloads.applications),
            allow("ReadAppSpecs", &["s3:GetObject"], &self.app_spec_arns(&latest)),
            allow("ReadAppSpecVersions", &["s3:GetObjectVersion"], &self.app_spec_arns(&versioned)),
        ]
    }

    fn app_spec_arns(&self, objects: &[&AppSpecObject]) -> Arns {
        let to_arn = |object: &&AppSpecObject| {
            format!("arn:{}:s3:::{}/{}", self.partition, object.bucket, object.key)
        };
        objects.iter().map(to_arn).collect()
    }

    fn kms_statement(&self) -> Statement {
        let mut actions = vec!["kms:Decrypt", "kms:Encrypt"];
        if self.needs_data_keys {
            actions.push("kms:GenerateDataKey");
        }
        allow_keys_via("UseKeys", &actions, &self.kms_keys, secret_store_services())
    }

    fn workload_statements(&self) -> Vec<Statement> {
        let register = ["ecs:RegisterTaskDefinition", "ecs:TagResource"];
        let services = &self.workloads.services | &self.workloads.long_service_arns;
        let trigger_services = ["events.amazonaws.com", "scheduler.amazonaws.com"];
        vec![
            allow("Register", &register, &self.task_definitions),
            // This action does not support resource-level permissions.
            self.allow_in_regions("Deregister", &["ecs:DeregisterTaskDefinition"]),
            allow_pass_role(
                "PassTaskRoles",
                &self.workloads.task_roles,
                &["ecs-tasks.amazonaws.com"],
            ),
            allow("UpdateServices", &["ecs:UpdateService"], &services),
            allow("RepointRules", &["events:PutTargets"], &self.workloads.rules),
            allow("RepointSchedules", &["scheduler:UpdateSchedule"], &self.workloads.schedules),
            allow_keys_via(
                "UseScheduleKeys",
                &[DATA_KEY_ACTIONS, &["kms:DescribeKey"]].concat(),
                &self.schedule_keys,
                json!("scheduler.*"),
            ),
            allow_pass_role("PassTriggerRoles", &self.trigger_roles, &trigger_services),
        ]
    }

    fn state_statements(&self, state: &S3Location, encryption: &Encryption) -> Vec<Statement> {
        let keys = match encryption {
            Encryption::Kms(Some(key)) if key.contains(":key/") => Arns::from([key.clone()]),
            // A policy can name a key only by its ARN.
            Encryption::Kms(Some(_)) => any_resource(),
            Encryption::Kms(None) | Encryption::S3Managed | Encryption::BucketDefault => {
                Arns::new()
            }
        };
        let bucket = format!("arn:{}:s3:::{}", self.partition, state.bucket);
        let objects = format!("{bucket}/{}*", state.prefix);
        vec![
            allow("ListState", &["s3:ListBucket"], &Arns::from([bucket])),
            allow("KeepState", &["s3:GetObject", "s3:PutObject"], &Arns::from([objects])),
            allow_keys_via("EncryptState", DATA_KEY_ACTIONS, &keys, json!("s3.*")),
        ]
    }

    fn reader_search_statements(&self) -> Vec<Statement> {
        let needs_trigger_search = self.needs_trigger_search || self.is_strict;
        let is_trigger = |source: &dyn ReaderSource| {
            matches!(source.area(), SearchArea::Rules | SearchArea::Schedules)
        };
        let is_share = |source: &dyn ReaderSource| source.area() == SearchArea::Shares;
        let is_other =
            |it: &dyn ReaderSource| !it.is_required() && !is_trigger(it) && !is_share(it);
        // A schedule, or the rules of an event bus, may be encrypted with any customer managed key.
        let is_event_bus = json!({"StringLike": {EVENT_BUS_CONTEXT_KEY: "arn:*:events:*"}});
        let any_key = Arns::from([format!("arn:{}:kms:*:*:key/*", self.partition)]);
        vec![
            self.allow_in_regions("SearchTriggers", &search_actions(is_trigger))
                .optional_unless(needs_trigger_search),
            allow("DecryptRules", &["kms:Decrypt"], &any_key)
                .with_condition(is_event_bus)
                .optional_unless(needs_trigger_search),
            allow_keys_via("DecryptSchedules", &["kms:Decrypt"], &any_key, json!("scheduler.*"))
                .optional_unless(needs_trigger_search),
            self.allow_in_regions("SearchShares", &search_actions(is_share))
                .optional_unless(self.is_strict),
            self.allow_in_regions("SearchOtherReaders", &search_actions(is_other))
                .optional_unless(self.is_strict),
        ]
    }

    fn optional_statements(&self) -> Vec<Statement> {
        let mut written_parameters = Arns::new();
        let mut all_secrets = Arns::new();
        for (&(backend, operation), arns) in &self.secrets {
            if backend == SecretBackend::SecretsManager {
                all_secrets.extend(arns.clone());
            } else if matches!(operation, SecretOperation::Create | SecretOperation::Delete) {
                written_parameters.extend(arns.clone());
            }
        }
        let masked = |backend| self.masked_secrets.get(&backend).cloned().unwrap_or_default();
        let masking_keys = &self.masked_secret_keys - &self.kms_keys;

        let mut statements = Vec::new();
        if !self.created_secrets.is_empty() {
            statements
                .push(self.allow_in_regions("SearchSecrets", &["secretsmanager:ListSecrets"]));
        }
        statements.extend([
            self.allow_in_regions("Evidence", EXTRA_CHECK_ACTIONS),
            allow("AccountAlias", &["iam:ListAccountAliases"], &any_resource()),
            allow("Preflight", &["iam:SimulatePrincipalPolicy", "iam:GetRole"], &any_resource()),
            allow("PreflightOfAccessKeys", &["iam:GetUser"], &self.iam_users),
            allow(
                "Labels",
                &["ssm:GetParameterHistory", "ssm:LabelParameterVersion"],
                &written_parameters,
            ),
            allow("MaskingOfParameters", &["ssm:GetParameters"], &masked(SecretBackend::Ssm)),
            allow(
                "MaskingOfSecrets",
                &[
                    "secretsmanager:GetSecretValue",
                    "secretsmanager:DescribeSecret",
                    "secretsmanager:ListSecretVersionIds",
                ],
                &masked(SecretBackend::SecretsManager),
            ),
            allow_keys_via("MaskingKeys", &["kms:Decrypt"], &masking_keys, secret_store_services()),
            allow(
                "DeployDespiteAlarms",
                &["codedeploy:UpdateDeploymentGroup"],
                &self.workloads.groups_with_alarms,
            ),
            allow(
                "FactsOfSecrets",
                &["secretsmanager:ListSecretVersionIds", "secretsmanager:GetResourcePolicy"],
                &all_secrets,
            ),
        ]);
        statements.into_iter().map(Statement::optional).collect()
    }
}
