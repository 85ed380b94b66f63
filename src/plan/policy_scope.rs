//! Collects the AWS resources that a rotation touches, from which its IAM policy is written.

use std::collections::{BTreeMap, BTreeSet};

use super::Proposal;
use super::workload_arns::WorkloadArns;
use crate::aws::concurrently;
use crate::context::Context;
use crate::domain::{
    Account, AdminSource, AppSpecObject, Metadata, Plan, Problem, Rotator, Scope, SecretBackend,
    SecretName, SecretOperation, TaskDefinition, Tier,
};

/// A set of ARNs, which may contain wildcards.
pub(super) type Arns = BTreeSet<String>;

/// The resources that a rotation touches, grouped by what it does to them.
#[derive(Clone, Default)]
pub struct PolicyScope {
    /// The AWS partition in ARNs, such as `aws` or `aws-cn`.
    pub(super) partition: String,
    /// The regions that are searched for readers. Empty means any region.
    pub(super) regions: BTreeSet<String>,
    /// Whether the plan cannot run without listing rules and schedules.
    pub(super) needs_trigger_search: bool,
    /// Whether the plan uses strict mode, in which every search for readers must succeed.
    pub(super) is_strict: bool,
    /// The secrets that the rotation reads or changes, by store and operation.
    pub(super) secrets: BTreeMap<(SecretBackend, SecretOperation), Arns>,
    /// The other secrets in its task definitions, which are read only to mask them in logs.
    pub(super) masked_secrets: BTreeMap<SecretBackend, Arns>,
    /// The Secrets Manager secrets that it creates, to which it may copy a resource policy.
    pub(super) created_secrets: Arns,
    /// The new Secrets Manager secrets to which it copies earlier versions.
    pub(super) versioned_secrets: Arns,
    /// The customer managed keys of the secrets that it reads or changes.
    pub(super) kms_keys: Arns,
    /// The customer managed keys of the secrets that are read only to mask them.
    pub(super) masked_secret_keys: Arns,
    /// The customer managed keys of the schedules that it updates.
    pub(super) schedule_keys: Arns,
    /// Whether a secret may be outside the Standard tier, and so need `kms:GenerateDataKey`.
    pub(super) needs_data_keys: bool,
    pub(super) task_definitions: Arns,
    /// The services, deployment groups and triggers that it updates, and the roles of their tasks.
    pub(super) workloads: WorkloadArns,
    /// The AppSpecs in S3 that its deployments are based on.
    pub(super) app_specs: Vec<AppSpecObject>,
    /// The roles with which the rules and schedules run tasks.
    pub(super) trigger_roles: Arns,
    /// The IAM users whose access keys it rotates. The policy for any rotation has none, because
    /// whoever can create a user's key can act as that user.
    pub(super) iam_users: Arns,
}

impl PolicyScope {
    /// Returns a scope that covers any rotation, in any account and region of `partition`.
    pub fn for_any_rotation(partition: &str) -> Self {
        use SecretBackend::{SecretsManager, Ssm};
        use SecretOperation::{Create, Delete, Retain};

        let any =
            |service, resource| Arns::from([format!("arn:{partition}:{service}:*:*:{resource}")]);
        let any_parameter = any("ssm", "parameter/*");
        let any_secret = any("secretsmanager", "secret:*");
        let any_role = Arns::from([format!("arn:{partition}:iam::*:role/*")]);
        Self {
            partition: partition.into(),
            secrets: BTreeMap::from([
                ((Ssm, Create), any_parameter.clone()),
                ((Ssm, Retain), any_parameter),
                ((SecretsManager, Create), any_secret.clone()),
                ((SecretsManager, Delete), any_secret.clone()),
                ((SecretsManager, Retain), any_secret.clone()),
            ]),
            created_secrets: any_secret.clone(),
            versioned_secrets: any_secret,
            kms_keys: any("kms", "key/*"),
            schedule_keys: any("kms", "key/*"),
            needs_data_keys: true,
            task_definitions: any("ecs", "task-definition/*"),
            trigger_roles: any_role.clone(),
            workloads: WorkloadArns {
                task_roles: any_role,
                services: any("ecs", "service/*"),
                deployment_groups: any("codedeploy", "deploymentgroup:*"),
                groups_with_alarms: any("codedeploy", "deploymentgroup:*"),
                applications: any("codedeploy", "application:*"),
                rules: any("events", "rule/*"),
                schedules: any("scheduler", "schedule/*"),
                ..WorkloadArns::default()
            },
            ..Self::default()
        }
    }

    /// Replaces each secret with a wildcard for its whole path, which shortens the policy.
    pub fn with_path_wildcards(mut self) -> Self {
        for arns in self.secrets.values_mut().chain(self.masked_secrets.values_mut()) {
            *arns = arns.iter().map(|arn| path_wildcard(arn).unwrap_or(arn.clone())).collect();
        }
        self
    }

    /// Adds a secret, or a path of secrets, on which `operation` is performed.
    pub(super) fn add_secret(
        &mut self,
        backend: SecretBackend,
        operation: SecretOperation,
        arn: String,
    ) {
        if (backend, operation) == (SecretBackend::SecretsManager, SecretOperation::Create) {
            self.created_secrets.insert(arn.clone());
        }
        self.secrets.entry((backend, operation)).or_default().insert(arn);
    }

    /// Adds the secrets that a rotation reads or changes, and their places in the trash.
    fn add_secrets(&mut self, plan: &Plan, scope: &Scope, account: &Account) {
        for (name, operation) in SecretOperation::by_secret(plan, scope) {
            self.add_secret(name.backend(), operation, name.arn(account));
            // The last segment of this example name is replaced by the wildcard.
            if let Some(trash_path) = &plan.cleanup.trash
                && let Ok(in_trash) = name.trash_name(trash_path, "any")
                && let Some(path) = path_wildcard(&in_trash.arn(account))
            {
                self.add_secret(name.backend(), SecretOperation::Create, path);
            }
        }
        for change in &scope.changes {
            let is_within_secrets_manager =
                !change.new.is_in_ssm() && change.old.as_ref().is_some_and(|old| !old.is_in_ssm());
            let creates_secret = !change.is_in_place() && !plan.use_existing;
            if is_within_secrets_manager && creates_secret && !change.pinned_versions.is_empty() {
                self.versioned_secrets.insert(change.new.arn(account));
            }
        }
    }

    /// Adds the IAM users of the rotators, and the secrets of their databases' administrators.
    fn add_rotators(&mut self, plan: &Plan, account: &Account) {
        for name in admin_secrets(plan) {
            self.add_secret(name.backend(), SecretOperation::Read, name.arn(account));
        }
        let users = format!("arn:{}:iam::{}:user", account.partition, account.id);
        for rotator in plan.rotators.values() {
            if let Rotator::AccessKey(settings) = rotator {
                let user = &settings.user;
                self.iam_users.extend([format!("{users}/{user}"), format!("{users}/*/{user}")]);
            }
        }
    }

    /// Adds secrets that are read only to mask them in logs, and their keys.
    async fn add_masked_secrets(
        &mut self,
        context: &Context,
        names: &[SecretName],
    ) -> Result<(), Problem> {
        let account = context.account();
        for name in names {
            self.masked_secrets.entry(name.backend()).or_default().insert(name.arn(account));
        }
        self.masked_secret_keys = match context.aws.secrets.describe(names).await {
            Ok(found) => key_arns(context, found.values()).await,
            Err(error) if error.is_denied_or_rejected() => [account.arn("kms", "key/*")].into(),
            Err(error) => return Err(error.into()),
        };
        Ok(())
    }

    /// Adds the task definitions, services, deployment groups and triggers that a rotation updates.
    async fn add_workloads(
        &mut self,
        context: &Context,
        scope: &Scope,
        definitions: &[TaskDefinition],
    ) -> Result<(), Problem> {
        let account = context.account();
        for definition in definitions {
            let any_revision = format!("task-definition/{}:*", definition.arn.family());
            self.task_definitions.insert(account.arn("ecs", &any_revision));
        }
        let targets = &scope.targets;
        let services = targets.iter().map(|target| context.find_service(&target.service));
        let services = concurrently(services).await?;
        self.workloads = WorkloadArns::new(scope, account, definitions, services.iter().flatten());
        for group in targets.iter().filter_map(|target| target.group.as_ref()) {
            // The future is boxed, because CodeDeploy's replies are large.
            self.app_specs.extend(Box::pin(context.aws.code_deploy.app_spec_object(group)).await?);
        }
        if !scope.triggers.is_empty() {
            self.trigger_roles.insert(account.role_arn("*"));
        }
        for trigger in &scope.triggers {
            if let Some(key) = context.aws.triggers.kms_key(&trigger.id).await? {
                self.schedule_keys.insert(key_arn(context, &key).await);
            }
        }
        Ok(())
    }
}

/// Returns the secrets that have the logins of the databases' administrators.
fn admin_secrets(plan: &Plan) -> Vec<SecretName> {
    let databases = plan.rotators.values().filter_map(Rotator::database);
    let secrets = databases.filter_map(|database| match &database.admin {
        AdminSource::Secret(name) => Some(name.clone()),
        AdminSource::Env(_) | AdminSource::File(_) | AdminSource::Prompt => None,
    });
    secrets.collect()
}

/// Returns the ARNs of the customer managed keys of some secrets.
async fn key_arns(context: &Context, secrets: impl Iterator<Item = &Metadata>) -> Arns {
    let mut arns = Arns::new();
    for id in secrets.filter_map(Metadata::customer_key).collect::<BTreeSet<_>>() {
        arns.insert(key_arn(context, id).await);
    }
    arns
}

/// Returns the ARN of the KMS key with this ID, ARN or alias. If that cannot be found out, returns
/// a wildcard for the keys of its account and region.
async fn key_arn(context: &Context, id: &str) -> String {
    if id.contains(":key/") {
        return id.into();
    }
    match (context.aws.access.kms_key(id).await, id.split_once(":alias/")) {
        (Ok(Some(key)), _) => key.arn,
        (_, Some((location, _))) => format!("{location}:key/*"),
        (_, None) => context.account().arn("kms", "key/*"),
    }
}

/// Replaces the last path segment of `arn` with `*`. Returns `None` if it has no path.
pub(super) fn path_wildcard(arn: &str) -> Option<String> {
    let (path, _) = arn.rsplit_once('/')?;
    Some(format!("{path}/*"))
}

impl Context {
    /// Returns the resources that running, resuming and rolling back `proposal` can touch.
    pub async fn policy_scope(&self, proposal: &Proposal) -> Result<PolicyScope, Problem> {
        let Proposal { plan, scope, .. } = proposal;
        let definitions = concurrently(
            scope.source_revisions().into_iter().map(|revision| self.task_definition(revision)),
        )
        .await?;
        let new_metadata = proposal.new_metadata.values().cloned().collect();
        self.collect_scope(plan, scope, &definitions, new_metadata).await
    }

    /// Returns the resources of a rotation that copies `definitions`. `other_metadata` describes
    /// its secrets that do not exist now.
    pub(super) async fn collect_scope(
        &self,
        plan: &Plan,
        scope: &Scope,
        definitions: &[TaskDefinition],
        other_metadata: Vec<Metadata>,
    ) -> Result<PolicyScope, Problem> {
        let account = self.account();
        let names: Vec<_> = SecretOperation::by_secret(plan, scope).into_keys().cloned().collect();
        let admins = admin_secrets(plan);
        let existing = self.aws.secrets.describe(&[&names[..], &admins].concat()).await?;
        let all_metadata: Vec<_> = existing.values().chain(&other_metadata).collect();

        let mut other_secrets: BTreeSet<_> = definitions
            .iter()
            .flat_map(|definition| definition.referenced_secrets(account))
            .collect();
        other_secrets.retain(|name| !names.contains(name));

        let mut policy_scope = PolicyScope {
            partition: account.partition.clone(),
            regions: plan.cleanup.regions.iter().chain([&account.region]).cloned().collect(),
            needs_trigger_search: plan.include_readers
                || !plan.rules.is_empty()
                || !plan.schedules.is_empty(),
            is_strict: plan.cleanup.strict,
            needs_data_keys: plan.allow_advanced
                || all_metadata.iter().any(|metadata| metadata.tier != Tier::Standard),
            kms_keys: key_arns(self, all_metadata.iter().copied()).await,
            ..PolicyScope::default()
        };
        policy_scope.add_secrets(plan, scope, account);
        policy_scope.add_rotators(plan, account);
        policy_scope.add_masked_secrets(self, &Vec::from_iter(other_secrets)).await?;
        policy_scope.add_workloads(self, scope, definitions).await?;
        Ok(policy_scope)
    }
}
