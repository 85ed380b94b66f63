//! The `iam-policy` command, which prints the IAM policy that an operator needs.

use serde::Serialize;

use super::args::{PlanArgs, PolicyPart};
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::{Account, ErrorKind, Plan, Problem, partition_of};
use crate::machine::Rotation;
use crate::plan::service_lock::check_can_run_here;
use crate::plan::{PolicyScope, Statement};
use crate::report::OutputFormat;
use crate::store::JournalSummary;

/// The most characters that IAM allows in a managed policy, not counting whitespace.
const MAX_POLICY_LENGTH: usize = 6144;

/// An IAM policy document.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct PolicyDocument {
    version: &'static str,
    statement: Vec<Statement>,
}

impl PolicyDocument {
    fn is_too_long(&self) -> bool {
        serde_json::to_string(self).unwrap_or_default().len() > MAX_POLICY_LENGTH
    }
}

impl Invocation<'_> {
    /// Runs `changeover iam-policy`. `rotation_id` selects an existing rotation instead of a plan,
    /// and `only` selects the required or the optional statements.
    pub async fn iam_policy(
        &mut self,
        plan_args: &PlanArgs,
        rotation_id: Option<&str>,
        only: Option<PolicyPart>,
    ) -> Result<Exit, Problem> {
        // The futures in this file are boxed, because together they would be large.
        let scope = if rotation_id.is_some() {
            let rotation = self.find_rotation(rotation_id, "iam-policy").await?;
            Box::pin(self.scope_of_rotation(&rotation, plan_args)).await?
        } else {
            Box::pin(self.scope_of_plan(plan_args)).await?
        };
        let mut policy = self.policy_document(&scope, only);
        if policy.is_too_long() {
            policy = self.policy_document(&scope.with_path_wildcards(), only);
            let mut warning = format!(
                "Warning: IAM limits a policy to {MAX_POLICY_LENGTH} characters, so this one \
                 allows whole paths instead of individual secrets."
            );
            if policy.is_too_long() {
                warning += " It is still too long: split it into several policies.";
            }
            self.console.eprint([warning]);
        }
        match self.format {
            OutputFormat::Json => self.console.print_json(&policy),
            OutputFormat::Text => {
                let indented = serde_json::to_string_pretty(&policy).unwrap_or_default();
                self.console.print(indented.lines().map(String::from));
            }
        }
        Ok(Exit::Done)
    }

    /// Returns the resources that the plan uses, or all resources if no plan is given.
    async fn scope_of_plan(&mut self, plan_args: &PlanArgs) -> Result<PolicyScope, Problem> {
        let input = plan_args.to_plan_input(self.host)?;
        let plan = &input.plan;
        let is_empty =
            plan.services.is_empty() && plan.secrets.is_empty() && plan.renames.is_empty();
        if is_empty && input.iac_plan.is_none() {
            let partition = Box::pin(self.partition(plan)).await;
            self.console.eprint([
                format!("This policy allows any rotation in the {partition} partition."),
                "Pass a plan or --rotation ID to get a least-privilege policy.".into(),
            ]);
            return Ok(PolicyScope::for_any_rotation(&partition));
        }
        if !plan_args.rotate_again
            && let Some(rotation) = Box::pin(self.find_unfinished_run(plan)).await?
        {
            self.console.eprint([
                format!(
                    "This policy is for rotation {}, an unfinished run of this plan.",
                    rotation.id()
                ),
                "To get the policy for another run, pass --rotate-again.".into(),
            ]);
            return Box::pin(self.scope_of_rotation(&rotation, plan_args)).await;
        }
        let (context, proposal) = self.run_preflight(plan_args, input).await?;
        if proposal.changes_nothing() {
            return Err(ErrorKind::Error
                .problem("the plan is already applied, so it needs no policy")
                .next(
                    "To get the policy for running it again, pass --rotate-again. For rolling it \
                     back or purging its trash, pass --rotation ID instead of the plan.",
                ));
        }
        if let Some(conflict) = &proposal.lock_conflict {
            self.console.eprint([format!(
                "Warning: {conflict}. To get that rotation's policy, pass --rotation ID instead."
            )]);
        }
        Box::pin(context.policy_scope(&proposal)).await
    }

    /// Returns the resources that `rotation` uses, with the flags that `resume` also takes applied.
    async fn scope_of_rotation(
        &mut self,
        rotation: &Rotation,
        flags: &PlanArgs,
    ) -> Result<PolicyScope, Problem> {
        let cleanup = flags.settings.trash.apply_to(rotation.cleanup().clone())?;
        let cleanup = flags.settings.retention.apply_to(flags.settings.search.apply_to(cleanup))?;
        self.default_region = Some(rotation.header.account.region.clone());
        let collect = async |context: &Context| {
            check_can_run_here(context, rotation)?;
            Box::pin(context.rotation_policy_scope(rotation, cleanup)).await
        };
        let (_, scope) = self.connect_and_read("Reading the rotation's resources", collect).await?;
        Ok(scope)
    }

    /// Returns the latest unfinished rotation in this account that makes the changes of `plan`.
    /// Planning those again would choose other names than the ones that it uses.
    async fn find_unfinished_run(&mut self, plan: &Plan) -> Result<Option<Rotation>, Problem> {
        let journals = self.host.store.list().await?.into_iter();
        let unfinished = journals.filter(JournalSummary::is_unfinished);
        let mut runs: Vec<_> = unfinished.filter_map(|journal| journal.rotation.ok()).collect();
        runs.retain(|rotation| makes_same_changes(&rotation.header.plan, plan));
        if runs.is_empty() {
            return Ok(None);
        }
        let account = self.current_account(plan).await?;
        Ok(runs.into_iter().find(|rotation| rotation.header.account == account))
    }

    /// Returns the partition of the chosen region. Signing in is needed only if the AWS profile
    /// chooses it, and the policy is printed even if that fails.
    async fn partition(&mut self, plan: &Plan) -> String {
        let host = self.host;
        let regions = [&host.connection.region, &plan.region, &host.config.region];
        match regions.into_iter().flatten().next() {
            Some(region) => partition_of(region).into(),
            None => self.current_account(plan).await.map_or("aws".into(), |found| found.partition),
        }
    }

    /// Signs in, and returns the account and region in which `plan` would run.
    async fn current_account(&mut self, plan: &Plan) -> Result<Account, Problem> {
        self.default_region.clone_from(&plan.region);
        let (context, ()) = self.connect_and_read("Signing in", async |_: &Context| Ok(())).await?;
        Ok(context.account().clone())
    }

    fn policy_document(&self, scope: &PolicyScope, only: Option<PolicyPart>) -> PolicyDocument {
        let is_selected = |statement: &Statement| match only {
            None => true,
            Some(PolicyPart::Required) => !statement.is_optional(),
            Some(PolicyPart::Optional) => statement.is_optional(),
        };
        let statements = scope
            .statements(self.host.s3_location.as_ref(), &self.host.state_encryption)
            .into_iter();
        PolicyDocument {
            version: "2012-10-17",
            statement: statements.filter(is_selected).collect(),
        }
    }
}

/// Returns whether two plans change the same secrets of the same workloads in the same way.
fn makes_same_changes(one: &Plan, other: &Plan) -> bool {
    one.services == other.services
        && one.rules == other.rules
        && one.schedules == other.schedules
        && one.include_readers == other.include_readers
        && one.renames == other.renames
        && one.secrets == other.secrets
        && one.in_place == other.in_place
        && one.use_existing == other.use_existing
}
