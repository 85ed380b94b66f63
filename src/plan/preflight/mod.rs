//! The preflight checks, which run before a rotation changes anything. They only read from AWS.

mod aws_errors;
mod iam_simulator;
mod later_steps;
mod pass_through;
mod permissions;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use self::aws_errors::{abort_on_bad_credentials, unknown_because};
use super::Proposal;
use super::metadata::MetadataByName;
use super::value_checks::check_values;
use crate::aws::{AwsError, KmsKey, concurrently};
use crate::context::{Context, ServiceSecrets};
use crate::domain::text::list;
use crate::domain::{
    CheckIssue, CheckName, Metadata, OwnerTag, PreflightCheck, Problem, ReaderSearch, Remedy,
    SecretName, TaskDefinition, ValueOrigin,
};

/// The preflight fails if an expiration policy would delete a new parameter sooner than this.
const MIN_REMAINING_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The result of describing each customer managed KMS key, by the key ID in the secret's metadata.
type KmsKeys<'a> = BTreeMap<&'a str, Result<Option<KmsKey>, AwsError>>;

/// What AWS reports about the secrets of a proposal and its task definitions.
pub struct SecretFacts {
    /// The referenced secrets that exist.
    pub present: BTreeSet<SecretName>,
    /// The referenced secrets that the operator may not describe, with the error for each.
    pub denied: BTreeMap<SecretName, AwsError>,
    /// The existing secrets that lose or gain a reference, or are overwritten in place.
    pub involved: MetadataByName,
    /// The secrets that already exist under a name that the plan wants to create.
    pub existing_new: MetadataByName,
}

/// The inputs of the preflight checks.
pub struct Preflight<'a> {
    pub context: &'a Context,
    pub proposal: &'a Proposal,
    /// The services that are deployed, in the same order as the proposal's targets.
    pub services: &'a [ServiceSecrets],
    /// Every task definition that is copied.
    pub definitions: &'a [&'a TaskDefinition],
    pub secrets: &'a SecretFacts,
}

/// The results of the preflight.
pub struct PreflightReport {
    pub checks: Vec<PreflightCheck>,
    pub warnings: Vec<String>,
    /// The readers that the rotation does not update. They will block the deletion in step 5.
    pub other_readers: ReaderSearch,
    /// Whether an emergency did not wait for the search for those readers.
    pub is_search_deferred: bool,
}

impl<'a> Preflight<'a> {
    /// Runs every check. A check that fails is part of the report, not an error.
    pub async fn run(&self) -> Result<PreflightReport, Problem> {
        let keys = self.describe_keys().await?;
        let (role_issues, mut operator_issues, forecast) = futures::try_join!(
            self.execution_role_issues(&keys),
            self.operator_issues(&keys),
            self.forecast_later_steps()
        )?;
        operator_issues.extend(forecast.failed_reads);

        let proposal = self.proposal;
        let checks = vec![
            CheckName::Steady.result_from(self.stability_issues()),
            CheckName::Parameters.result_from(self.missing_secret_issues()),
            CheckName::Names.result_from(self.new_secret_issues()),
            check_values(
                &proposal.plan,
                &proposal.scope.changes,
                &proposal.new_metadata,
                &proposal.values,
            ),
            CheckName::Key.result_from(self.key_issues(&keys)),
            CheckName::Expiry.result_from(self.expiry_issues()),
            CheckName::Role.result_from(role_issues),
            CheckName::Operator.result_from(operator_issues),
        ];
        let mut warnings = forecast.warnings;
        warnings.extend(self.warnings());
        let (other_readers, is_search_deferred) =
            (forecast.other_readers, forecast.is_search_deferred);
        Ok(PreflightReport { checks, warnings, other_readers, is_search_deferred })
    }

    /// Finds the services that are being deployed or are already unhealthy.
    fn stability_issues(&self) -> Vec<CheckIssue> {
        const FIX_FIRST: &str = "Fix that first.";

        let mut issues = Vec::new();
        let mut fail = |detail, fix| {
            issues.push(CheckIssue::failed(detail, fix).offering(Remedy::UseEmergencyMode));
        };
        for (secrets, target) in self.services.iter().zip(&self.proposal.scope.targets) {
            let id = &target.service;
            let service = &secrets.service;
            let pauses_between_tasks =
                self.proposal.plan.watch.allow_exit_zero || !target.baseline.clean_exits.is_empty();
            if service.is_deploying() {
                fail(format!("a deployment of {id} is in progress"), "Wait for it to finish.");
            } else if secrets.primary.has_failed() {
                fail(format!("the last deployment of {id} failed"), FIX_FIRST);
            } else if service.running == 0 && service.desired > 0 && !pauses_between_tasks {
                let desired = service.desired;
                fail(format!("{id} has no running tasks (desired count: {desired})"), FIX_FIRST);
            }
            if !target.faults.containers.is_empty() {
                let containers = list(&target.faults.containers);
                fail(format!("container {containers} of {id} has crashed"), FIX_FIRST);
            }
            if !target.faults.alarms.is_empty() {
                let alarms = list(&target.faults.alarms);
                fail(format!("alarm {alarms} of {id} is in ALARM"), FIX_FIRST);
            }
        }
        issues
    }

    /// Finds references to secrets that do not exist. In an emergency, the secrets that the plan
    /// replaces may be missing. All others must exist, or no task could start.
    fn missing_secret_issues(&self) -> Vec<CheckIssue> {
        const FIX: &str = "No task can start without it. Create it, or give its variable a new \
                           value in an emergency rotation.";

        let Proposal { plan, scope, .. } = self.proposal;
        let account = self.context.account();
        let mut issues = Vec::new();
        for definition in self.definitions {
            let mut required = scope.rewrite(definition, account).referenced_secrets(account);
            if !plan.in_place {
                required.retain(|name| !self.proposal.new_metadata.contains_key(name));
            }
            if !plan.emergency {
                required.extend(definition.referenced_secrets(account));
            }
            let missing: Vec<_> = required
                .difference(&self.secrets.present)
                .filter(|name| !self.secrets.denied.contains_key(name))
                .collect();
            if !missing.is_empty() {
                let detail = format!(
                    "{} or its copy references a secret that does not exist: {}",
                    definition.arn,
                    list(missing)
                );
                let issue = CheckIssue::failed(detail, FIX);
                issues.push(issue.offering(Remedy::SetValue).offering(Remedy::UseEmergencyMode));
            }
        }
        if let Some(denial) = self.secrets.denied.values().next() {
            issues.push(unknown_because(denial));
        }
        issues
    }

    /// Finds the reasons why a new secret or a task definition's copy could not be created.
    fn new_secret_issues(&self) -> Vec<CheckIssue> {
        let mut issues = Vec::new();
        if !self.proposal.plan.in_place {
            issues.extend(self.new_name_issues());
        }
        if !self.proposal.plan.use_existing {
            issues.extend(self.old_secret_issues());
        }
        for definition in self.definitions {
            if !OwnerTag::fits_in(&definition.tags) {
                issues.push(too_many_tags(&definition.arn));
            }
        }
        issues
    }

    /// Checks that the new names are free, or that they exist if the plan uses existing secrets.
    fn new_name_issues(&self) -> Vec<CheckIssue> {
        let mut issues = Vec::new();
        let mut taken = Vec::new();
        let mut free = Vec::new();
        for change in &self.proposal.scope.changes {
            let name = &change.new;
            let Some(existing) = self.secrets.existing_new.get(name) else {
                free.push(name);
                continue;
            };
            if existing.is_deleted
                && let Some(reason) = &existing.unsupported_reason
            {
                let fix = format!(
                    "Choose another name, or restore it with: \
                     aws secretsmanager restore-secret --secret-id {}",
                    name.without_prefix()
                );
                let issue = CheckIssue::failed(format!("{name} is not available: {reason}"), fix);
                issues.push(issue.offering(Remedy::UseExistingSecrets));
            } else {
                taken.push(name);
            }
        }

        let use_existing = self.proposal.plan.use_existing;
        if use_existing && !free.is_empty() {
            issues.push(CheckIssue::failed(
                format!("the plan uses existing secrets, but these do not exist: {}", list(free)),
                "Create them first, or let the rotation create them.",
            ));
        }
        if !use_existing && !taken.is_empty() {
            let issue = CheckIssue::failed(
                format!("a new name is already taken: {}", list(taken)),
                "Choose other names. An existing secret is never overwritten.",
            );
            issues.push(issue.offering(Remedy::UseExistingSecrets));
        }
        issues
    }

    /// Finds the old secrets whose value or tags cannot be copied to their new secret.
    fn old_secret_issues(&self) -> Vec<CheckIssue> {
        let mut issues = Vec::new();
        for change in &self.proposal.scope.changes {
            let Some(old) = &change.old else { continue };
            let needs_old_value = matches!(
                change.origin,
                ValueOrigin::Copy | ValueOrigin::JsonKeys | ValueOrigin::Extract
            );
            if let Some(metadata) = self.secrets.involved.get(old) {
                if !OwnerTag::fits_in(&metadata.tags) {
                    issues.push(too_many_tags(old));
                }
            } else if needs_old_value && self.proposal.plan.emergency {
                // Outside an emergency, the check for missing secrets reports this.
                let detail = format!("{old} has no value to copy");
                let issue = CheckIssue::failed(detail, "Give it a new value.");
                issues.push(issue.offering(Remedy::SetValue));
            }
        }
        issues
    }

    /// Describes the customer managed KMS keys of the old and the new secrets.
    async fn describe_keys(&self) -> Result<KmsKeys<'a>, AwsError> {
        let all_metadata =
            self.proposal.new_metadata.values().chain(self.secrets.involved.values());
        let ids: BTreeSet<_> = all_metadata.filter_map(Metadata::customer_key).collect();
        let described = concurrently(ids.into_iter().map(|id| async move {
            abort_on_bad_credentials(self.context.aws.access.kms_key(id).await).map(|key| (id, key))
        }));
        Ok(described.await?.into_iter().collect())
    }

    /// Finds the KMS keys of new secrets that are missing or not enabled.
    fn key_issues(&self, keys: &KmsKeys) -> Vec<CheckIssue> {
        let ids: BTreeSet<_> =
            self.proposal.new_metadata.values().filter_map(Metadata::customer_key).collect();
        let mut issues = Vec::new();
        for id in ids {
            match &keys[id] {
                Ok(Some(key)) if key.state == "Enabled" => {}
                Ok(Some(key)) => issues.push(CheckIssue::failed(
                    format!("key {id} is {}", key.state),
                    "Enable it. Until then, nothing can be written or read with it.",
                )),
                Ok(None) => issues.push(CheckIssue::failed(
                    format!("key {id} does not exist"),
                    "Restore the key or its alias.",
                )),
                Err(error) => issues.push(unknown_because(error)),
            }
        }
        issues
    }

    /// Finds the new parameters that an inherited expiration policy would soon delete.
    fn expiry_issues(&self) -> Vec<CheckIssue> {
        let now = self.context.clock.now();
        let mut issues = Vec::new();
        for (name, metadata) in &self.proposal.new_metadata {
            if let Some(expiry) = metadata.expiry()
                && expiry.duration_since(now) < MIN_REMAINING_LIFETIME
            {
                issues.push(CheckIssue::failed(
                    format!("an expiration policy would delete {name} at {expiry}"),
                    "Remove or extend the policy on the parameter first.",
                ));
            }
        }
        issues
    }
}

fn too_many_tags(resource: impl std::fmt::Display) -> CheckIssue {
    CheckIssue::failed(
        format!("{resource} has too many tags"),
        "AWS allows 50 tags, and a rotation adds two to the copy. Remove some.",
    )
}
