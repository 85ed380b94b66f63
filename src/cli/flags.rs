//! Converts groups of command-line flags to the settings and requests that the engine uses.

use std::collections::BTreeSet;

use super::args::{
    ApprovalArgs, GlobalArgs, HookArgs, InterruptedHook, NewerValue, OnFailure, RegionArgs,
    RetentionArgs, SearchArgs, ServiceArgs, SettingArgs, TrashArgs, WatchArgs,
};
use crate::domain::{
    Account, Cleanup, ErrorKind, Plan, Problem, Scope, SecretName, ServiceRef, WatchRules,
};
use crate::exec::GoalRequest;
use crate::machine::{Consent, Goal, Step};
use crate::report::OutputFormat;

/// The flags of `status`.
pub struct StatusFlags {
    /// Print the fix and every next step, instead of six lines.
    pub full: bool,
    /// Read only the journal, and do not check the services in AWS.
    pub offline: bool,
}

impl GlobalArgs {
    /// Returns the output format that these flags select.
    pub fn output_format(&self) -> OutputFormat {
        if self.json { OutputFormat::Json } else { OutputFormat::Text }
    }
}

impl SettingArgs {
    /// Returns `plan` with the settings that these flags override replaced.
    pub fn apply_to(&self, mut plan: Plan) -> Result<Plan, Problem> {
        plan.cleanup = self.trash.apply_to(plan.cleanup)?;
        plan.cleanup = self.search.apply_to(plan.cleanup);
        plan.cleanup = self.retention.apply_to(plan.cleanup)?;
        plan.watch = self.watch.apply_to(&plan.watch);
        plan.waves.canary = self.canary.unwrap_or(plan.waves.canary);
        plan.waves.size = self.wave_size.map_or(plan.waves.size, Into::into);
        plan.overrides.extend(&self.overrides);
        plan.in_place |= self.in_place;
        plan.keep_newline |= self.keep_newline;
        plan.allow_advanced |= self.allow_advanced;
        plan.emergency = self.emergency;
        Ok(plan)
    }
}

impl WatchArgs {
    /// Returns `rules` with the settings that these flags override replaced.
    pub fn apply_to(&self, rules: &WatchRules) -> WatchRules {
        let mut rules = rules.clone();
        rules.timeout = self.timeout.or(rules.timeout);
        rules.stability_period = self.stability_period.unwrap_or(rules.stability_period);
        rules.check_timeout = self.check_timeout.unwrap_or(rules.check_timeout);
        rules.allow_exit_zero |= self.allow_exit_zero;
        if !self.check.is_empty() {
            rules.checks = self.check.clone();
            rules.dir = std::env::current_dir().ok();
        } else if self.no_checks {
            rules.checks = Vec::new();
            rules.dir = None;
        }
        rules
    }
}

impl ServiceArgs {
    /// Parses each `--service`. `cluster` is used for those that do not include a cluster.
    pub fn parse_all(&self, cluster: Option<&str>) -> Result<Vec<ServiceRef>, Problem> {
        let mut services = Vec::new();
        for service in &self.service {
            services.push(ServiceRef::parse(service, cluster)?);
        }
        Ok(services)
    }

    /// Returns the service for a command that takes exactly one. `default_cluster` is used if
    /// there is no `--cluster`.
    pub fn exactly_one(
        &self,
        command_name: &str,
        default_cluster: Option<&str>,
    ) -> Result<ServiceRef, Problem> {
        let services = self.parse_all(self.cluster.as_deref().or(default_cluster))?;
        match services.as_slice() {
            [service] => Ok(service.clone()),
            _ => Err(ErrorKind::Input
                .problem(format!("the {command_name} command needs exactly one service"))
                .next("Pass --service once.")),
        }
    }

    /// Fails if `--cluster` is given, and a scheduled task of `scope` runs in another cluster.
    pub fn check_trigger_clusters(&self, scope: &Scope) -> Result<(), Problem> {
        let Some(expected) = self.cluster.as_deref().map(cluster_name) else { return Ok(()) };
        for trigger in scope.all_triggers() {
            if let Some(cluster) = trigger.cluster.as_ref().filter(|actual| **actual != expected) {
                return Err(ErrorKind::Input
                    .problem(format!(
                        "{} runs in the cluster {cluster}, not {expected}",
                        trigger.id
                    ))
                    .next("Correct its name or --cluster."));
            }
        }
        Ok(())
    }

    /// Fails if the cluster or a service is given as an ARN outside `account`.
    pub fn check_arn_accounts(&self, account: &Account) -> Result<(), Problem> {
        let mut names = self.cluster.iter().chain(&self.service);
        names.try_for_each(|name| check_arn_account(name, account))
    }
}

/// Fails if `name_or_arn` is an ARN from another account or region.
///
/// Resources are looked up by name in the current account and region, so such an ARN could select
/// a different resource that has the same name.
pub fn check_arn_account(name_or_arn: &str, account: &Account) -> Result<(), Problem> {
    let parts: Vec<_> = name_or_arn.split(':').collect();
    match parts[..] {
        ["arn", _, _, region, id, _] if region == account.region && id == account.id => Ok(()),
        ["arn", _, ..] => Err(ErrorKind::Refused
            .problem(format!("{name_or_arn} is not in account {account}"))
            .next("Choose its account with --profile, and its region with --region.")),
        _ => Ok(()),
    }
}

/// Returns the name of a cluster that is given by name or by ARN.
pub fn cluster_name(name_or_arn: &str) -> String {
    name_or_arn.rsplit_once('/').map_or(name_or_arn, |(_, name)| name).into()
}

impl TrashArgs {
    /// Returns `cleanup` with the trash settings that these flags override replaced.
    pub fn apply_to(&self, mut cleanup: Cleanup) -> Result<Cleanup, Problem> {
        if let Some(prefix) = &self.trash_prefix {
            cleanup.trash = Some(Cleanup::parse_trash_prefix(prefix)?);
        }
        if self.no_trash {
            cleanup.trash = None;
        }
        cleanup.keep_trash_for = self.trash_retention.unwrap_or(cleanup.keep_trash_for);
        Ok(cleanup)
    }
}

impl RetentionArgs {
    /// Returns `cleanup` with the old secrets to retain updated by these flags.
    pub fn apply_to(&self, mut cleanup: Cleanup) -> Result<Cleanup, Problem> {
        if self.no_retain {
            cleanup.retain_all = false;
            cleanup.retain.clear();
        }
        cleanup.retain_all |= self.retain_old;
        for name in &self.retain {
            cleanup.retain.insert(SecretName::parse(name)?);
        }
        Ok(cleanup)
    }
}

impl RegionArgs {
    /// Returns the regions from `--search-region` together with the `configured` ones.
    pub fn combined_with(&self, configured: &BTreeSet<String>) -> BTreeSet<String> {
        self.search_region.iter().chain(configured).cloned().collect()
    }
}

impl SearchArgs {
    /// Returns `cleanup` with the settings of the search for readers updated by these flags.
    pub fn apply_to(&self, mut cleanup: Cleanup) -> Cleanup {
        self.update_ignored(&mut cleanup.ignored_readers);
        self.apply_shared_settings(cleanup)
    }

    /// Does the same for a rollback, which has ignored readers of its own.
    pub fn apply_to_rollback(&self, mut cleanup: Cleanup) -> Cleanup {
        self.update_ignored(&mut cleanup.ignored_in_rollback);
        self.apply_shared_settings(cleanup)
    }

    fn update_ignored(&self, ignored: &mut BTreeSet<String>) {
        if self.no_ignore_readers {
            ignored.clear();
        }
        ignored.extend(self.ignore_reader.iter().cloned());
    }

    fn apply_shared_settings(&self, mut cleanup: Cleanup) -> Cleanup {
        cleanup.strict = self.strict || (cleanup.strict && !self.no_strict);
        if self.no_search_regions {
            cleanup.regions.clear();
        }
        cleanup.regions = self.regions.combined_with(&cleanup.regions);
        cleanup.read_window = self.reads.read_window.unwrap_or(cleanup.read_window);
        cleanup
    }
}

impl HookArgs {
    /// Returns whether to run an interrupted hook again, or `None` if the flags do not say.
    pub fn rerun_interrupted_hook(&self) -> Option<bool> {
        self.interrupted_hook.map(|action| action == InterruptedHook::Rerun)
    }
}

impl ApprovalArgs {
    /// Fails if `--until` and `--delete-old` contradict each other.
    pub fn validate(&self) -> Result<(), Problem> {
        let Some(last_step) = self.until else { return Ok(()) };
        if last_step == Step::Delete && !self.delete_old {
            return Err(ErrorKind::Input
                .problem("--until alone does not approve step 5, the deletion")
                .next("Pass --delete-old too."));
        }
        if last_step < Step::Delete && self.delete_old {
            return Err(ErrorKind::Input
                .problem("--until stops before the deletion that --delete-old approves")
                .next("Remove one of the two flags."));
        }
        Ok(())
    }

    /// Returns what to do after a failure. `--on-failure` overrides the setting in `plan`.
    pub fn failure_policy(&self, plan: &Plan) -> OnFailure {
        let from_plan = if plan.stop_on_failure { OnFailure::Stop } else { OnFailure::Rollback };
        self.on_failure.unwrap_or(from_plan)
    }

    /// Returns the request that runs a rotation through the last step that these flags approve.
    pub fn goal_request(&self, retention: &RetentionArgs, scope: &Scope) -> GoalRequest {
        let approves_step_5 = self.delete_old || retention.retain_old;
        let last_approved_step = if approves_step_5 { Step::Delete } else { Step::Watch };
        let goal = Goal::Forward {
            through: self.until.unwrap_or(last_approved_step),
            allow_unverified: self.allow_unverified,
        };
        let mut consent = Consent { revoke_in_use: self.revoke_in_use, ..Consent::unattended() };
        let old_secrets = scope.to_clean_up.iter().cloned();
        match self.newer_value {
            Some(NewerValue::CopyToNewSecret) => consent.copy_newer_value = old_secrets.collect(),
            Some(NewerValue::Discard) => consent.discard_newer_value = old_secrets.collect(),
            None => {}
        }
        GoalRequest { consent, ..goal.into() }
    }
}
