//! Collects the ARNs of the workloads that a rotation updates, for the IAM policy and for the
//! preflight check of the operator's permissions.

use std::collections::BTreeSet;

use crate::domain::{Account, Scope, TaskDefinition, TriggerRef};

/// The ARNs of the workloads that a rotation updates, and of the roles that it passes to ECS.
#[derive(Clone, Default)]
pub(super) struct WorkloadArns {
    /// The task roles and execution roles of the task definitions.
    pub task_roles: BTreeSet<String>,
    /// The services that are deployed by ECS, and not by CodeDeploy.
    pub services: BTreeSet<String>,
    /// The CodeDeploy deployment groups of the other services.
    pub deployment_groups: BTreeSet<String>,
    /// The CodeDeploy applications of the deployment groups.
    pub applications: BTreeSet<String>,
    /// The EventBridge rules.
    pub rules: BTreeSet<String>,
    /// The EventBridge schedules.
    pub schedules: BTreeSet<String>,
}

impl WorkloadArns {
    /// Collects the ARNs for `scope`. `definitions` are the task definitions that it copies.
    pub fn new<'a>(
        scope: &Scope,
        account: &Account,
        definitions: impl IntoIterator<Item = &'a TaskDefinition>,
    ) -> Self {
        let mut arns = Self::default();
        for definition in definitions {
            for role in definition.roles() {
                arns.task_roles.insert(account.role_arn(role));
            }
        }
        for target in &scope.targets {
            if let Some(group) = &target.group {
                arns.deployment_groups.insert(group.arn(account));
                arns.applications.insert(group.application_arn(account));
            } else {
                arns.services.insert(account.arn("ecs", &format!("service/{}", target.service)));
            }
        }
        for trigger in &scope.triggers {
            match trigger.id {
                TriggerRef::Rule { .. } => arns.rules.insert(trigger.id.arn(account)),
                TriggerRef::Schedule { .. } => arns.schedules.insert(trigger.id.arn(account)),
            };
        }
        arns
    }
}
