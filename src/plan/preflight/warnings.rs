//! Warnings about a proposal: things the operator should know that do not prevent the rotation.

use std::collections::{BTreeMap, BTreeSet};

use super::Preflight;
use crate::context::ServiceSecrets;
use crate::domain::iac::PlanTool;
use crate::domain::text::list;
use crate::domain::{HookPoint, IacTool, Plan, Scope, SecretChange, Service, ValueOrigin};

impl Preflight<'_> {
    /// Returns the warnings that follow from the proposal itself, without further AWS calls.
    pub(super) fn warnings(&self) -> Vec<String> {
        let plan = &self.proposal.plan;
        let scope = &self.proposal.scope;
        let mut warnings = Vec::new();
        for secrets in self.services {
            warn_about_service(secrets, &mut warnings);
        }
        if !plan.use_existing {
            for change in &scope.changes {
                self.warn_about_new_secret(change, &mut warnings);
            }
        }
        let unshared = self.proposal.unshared_generated_values();
        if !unshared.is_empty() {
            warnings.push(format!(
                "No other system will know the generated value of {}, because no hook gets it. \
                 That suits a session key, but a database or an API will reject it. A rotator \
                 can change a PostgreSQL or MySQL password.",
                list(unshared)
            ));
        }
        warn_about_managed_resources(plan, scope, &mut warnings);
        warn_about_hooks_and_triggers(plan, scope, &mut warnings);
        warn_about_modes(plan, &mut warnings);
        let kept = scope.changes.iter().filter(|change| change.origin == ValueOrigin::Copy);
        let kept = list(kept.map(|change| &change.new));
        if plan.emergency && !kept.is_empty() {
            warnings.push(format!(
                "A rename does not replace a leaked value, which {kept} would keep."
            ));
        }
        warnings
    }

    fn warn_about_new_secret(&self, change: &SecretChange, warnings: &mut Vec<String>) {
        let new = &change.new;
        let metadata = &self.proposal.new_metadata[new];
        if let Some(expiry) = metadata.expiry() {
            warnings
                .push(format!("{new} inherits a policy under which SSM deletes it at {expiry}."));
        }
        if let Some(old) = &change.old
            && old.backend() != new.backend()
        {
            let old_metadata = self.secrets.involved.get(old);
            let has_pattern_or_policy =
                old_metadata.is_some_and(|old| old.pattern.is_some() || !old.policies.is_empty());
            if !old.is_in_ssm() || has_pattern_or_policy {
                warnings.push(format!(
                    "{new} is in a different store from {old}, so no policies or patterns are \
                     copied."
                ));
            }
        }
        if change.origin == ValueOrigin::PlainText {
            warnings.push(format!(
                "Old revisions still show the value of {}. Give it a new value afterwards.",
                change.label()
            ));
        }
        if let Some(value) = self.proposal.values.get(&change.label())
            && self.proposal.plan.allow_advanced
            && value.length() > metadata.tier.max_length()
        {
            warnings.push(format!(
                "{new} will be in the Advanced tier, which AWS charges for. It cannot be changed \
                 back to Standard."
            ));
        }
        if change.origin != ValueOrigin::Copy && !metadata.is_encrypted() {
            warnings.push(format!(
                "{new} will be a {}, like the old parameter, so it is not encrypted.",
                metadata.kind
            ));
        }
    }
}

fn warn_about_service(secrets: &ServiceSecrets, warnings: &mut Vec<String>) {
    let service = &secrets.service;
    let id = &service.id;
    let images: BTreeSet<_> = secrets.definition.images_with_mutable_tags().collect();
    if !images.is_empty() {
        warnings.push(format!(
            "If the tag of {} now points to a newer image, this also deploys new code to {id}.",
            list(&images)
        ));
    }
    if service.desired == 0 {
        warnings.push(format!(
            "The desired count of {id} is 0, so no task will verify the new secrets."
        ));
    }
    warnings.extend(rollout_warning(service));
    if service.defers_cleanup {
        warnings.push(format!("{id} may keep old tasks for days, and the watch waits for them."));
    }
}

/// Returns a warning if the service's settings mean downtime, or leave ECS no way to deploy it.
fn rollout_warning(service: &Service) -> Option<String> {
    let Service { id, desired, .. } = service;
    if service.strategy == "daemon" {
        return Some(format!(
            "{id} is a daemon service: it stops each old task before it starts the new one, so it \
             will be down on each instance in between."
        ));
    }
    let limits = service.rollout_settings.limits.filter(|_| *desired > 0)?;
    let settings = format!(
        "with a desired count of {desired}, minimumHealthyPercent {} and maximumPercent {}",
        limits.minimum_percent, limits.maximum_percent
    );
    if limits.batch_size(*desired) == 0 {
        Some(format!(
            "ECS cannot deploy {id}, so the watch will time out: {settings}, it may neither stop \
             nor start a task. Raise maximumPercent first."
        ))
    } else if limits.cause_downtime(*desired) {
        Some(format!(
            "{id} will be down during the deployment, and again during a rollback: {settings}, ECS \
             stops the old tasks before it starts new ones."
        ))
    } else {
        None
    }
}

/// Warns about the resources that an infrastructure tool, such as Terraform, manages.
fn warn_about_managed_resources(plan: &Plan, scope: &Scope, warnings: &mut Vec<String>) {
    let mut resources_by_tool: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (resource, tool) in &scope.managed_by {
        resources_by_tool.entry(tool).or_default().push(resource);
    }
    // The review of the tool's plan says more precisely what that tool would do.
    match plan.managed_resources.as_ref().map(|resources| resources.tool) {
        Some(PlanTool::Terraform) => resources_by_tool.remove(&IacTool::Terraform),
        Some(PlanTool::Pulumi) => resources_by_tool.remove(&IacTool::Pulumi),
        None => None,
    };
    for (tool, resources) in resources_by_tool {
        warnings.push(format!(
            "Tags show that {tool} manages {}. Its next run will revert this rotation, unless \
             you first make the changes that the rotation's report lists.",
            list(resources)
        ));
    }
}

fn warn_about_hooks_and_triggers(plan: &Plan, scope: &Scope, warnings: &mut Vec<String>) {
    let has_hook = |hook_point| plan.hooks_at(hook_point).count() > 0;
    let keeps_old_secret = plan.cleanup.retain_all
        || scope.keeps_old_secret()
        || scope.old_secrets().iter().any(|old| plan.cleanup.retains(old));
    if has_hook(HookPoint::BeforeDelete) && scope.keeps_revocable_secret() {
        warnings.push("The before_delete hook will not run, because an old secret is kept.".into());
    }
    if has_hook(HookPoint::AfterDelete) && keeps_old_secret {
        warnings.push("The after_delete hook will not run, because an old secret is kept.".into());
    }
    if has_hook(HookPoint::AfterUpdate) && scope.targets.iter().any(|target| target.wave > 0) {
        warnings.push(
            "The after_update hook runs after the last wave is updated, so the earlier waves are \
             checked before it has run."
                .into(),
        );
    }
    if !scope.triggers.is_empty() {
        warnings.push(
            "Rules and schedules are not watched. Make sure that their roles allow ecs:RunTask on \
             the new revision."
                .into(),
        );
    }
    if let Some(hook_point) = plan.first_irreversible_hook_point() {
        warnings.push(format!(
            "The {hook_point} hook has no undo, so there is no automatic rollback once it has run."
        ));
    }
}

/// Warns about the risks of rotating in place, in an emergency, or without a trash.
fn warn_about_modes(plan: &Plan, warnings: &mut Vec<String>) {
    if plan.in_place {
        warnings.push(
            "In place: from step 1 on, every task that starts gets the new value, including tasks \
             of the old revision and of other readers."
                .into(),
        );
    }
    if plan.emergency && !plan.rotators.is_empty() {
        warnings.push(
            "Emergency: a failure stops the rotation instead of rolling it back, and step 5 keeps \
             no copy of the old values. It asks before it revokes a credential that may be in use."
                .into(),
        );
    } else if plan.emergency {
        warnings.push(
            "Emergency: a failure stops the rotation instead of rolling it back, and step 5 keeps \
             no copy of the old values. Deleting a secret does not revoke it: revoke it in the \
             system that accepts it."
                .into(),
        );
    } else if plan.cleanup.trash.is_none() {
        warnings.push("The trash is turned off, so deleted values cannot be restored.".into());
    }
}
