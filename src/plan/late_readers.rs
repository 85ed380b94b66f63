//! Plans how to move the remaining readers of the old secrets, once a rotation has started.

use thiserror::Error;

use super::Proposal;
use super::included_readers::{IncludableReaders, add_included_readers};
use super::planner::check_against_aws;
use super::targets::select_targets;
use crate::context::Context;
use crate::domain::text::list;
use crate::domain::{
    AddedReaders, CheckName, ErrorKind, Plan, PreflightCheck, Problem, Remedy, Scope, Workload,
};
use crate::machine::{Rotation, Step};

/// The preflight checks that concern a workload. The others concern the new secrets, which exist.
const WORKLOAD_CHECKS: [CheckName; 4] =
    [CheckName::Steady, CheckName::Parameters, CheckName::Role, CheckName::Operator];

/// The readers that would join a rotation, ready for the operator to review.
#[derive(Clone, Debug, PartialEq)]
pub struct ReaderProposal {
    pub readers: AddedReaders,
    /// The results of their preflight checks. None of them blocks the rotation.
    pub checks: Vec<PreflightCheck>,
    pub warnings: Vec<String>,
}

/// Why no reader can join a rotation.
#[derive(Debug, Error)]
#[error("no readers can be added to this rotation")]
enum CannotAddReaders {
    InPlace,
    NoNewSecrets,
}

impl From<CannotAddReaders> for Problem {
    fn from(error: CannotAddReaders) -> Self {
        let problem = ErrorKind::Refused.problem(error.to_string());
        let problem = match error {
            CannotAddReaders::InPlace => problem
                .because("it changes the values in place, so every reader has the new secrets")
                .next("To replace the running tasks of a reader, redeploy it."),
            CannotAddReaders::NoNewSecrets => problem
                .because("it has finished, is rolling back, or has not finished step 1")
                .next("To change the secret in its remaining readers, rotate it by its name."),
        };
        problem.with_source(error)
    }
}

/// Fails unless `rotation` is in a state in which readers can join it.
pub fn check_readers_can_join(rotation: &Rotation) -> Result<(), Problem> {
    let error = if rotation.header.plan.in_place {
        CannotAddReaders::InPlace
    } else if rotation.state().is_finished()
        || rotation.has_rollback_goal()
        || rotation.header.scope.is_sweep()
        || !rotation.progress(Step::Create).complete
    {
        CannotAddReaders::NoNewSecrets
    } else {
        return Ok(());
    };
    Err(error.into())
}

impl Context {
    /// Finds the services, rules and schedules that still use an old secret of `rotation`, and runs
    /// their preflight checks. Returns `None` if there are none. Fails if a check fails that
    /// neither the rotation's plan nor `overrides` overrides.
    pub async fn propose_readers(
        &self,
        rotation: &Rotation,
        overrides: &[CheckName],
    ) -> Result<Option<ReaderProposal>, Problem> {
        check_readers_can_join(rotation)?;
        let existing = &rotation.header.scope;
        let old_secrets = rotation.remaining_old_secrets();
        let to_delete: Vec<_> =
            old_secrets.filter(|old| !rotation.cleanup().retains(old)).cloned().collect();
        let inventory = self.scan_updatable_workloads().await?;
        let readers = IncludableReaders::of(&to_delete, &inventory, &existing.workloads());

        let mut proposal = proposal_without_workloads(rotation, overrides);
        let mut services = Vec::new();
        let trigger_definitions =
            add_included_readers(self, &mut proposal, &mut services, Vec::new(), readers).await?;
        select_targets(self, &mut proposal, &mut services).await?;
        let workloads = proposal.scope.workloads();
        if workloads.is_empty() {
            return Ok(None);
        }
        let new_names: Vec<_> = existing.changes.iter().map(|change| change.new.clone()).collect();
        let new_secrets = self.aws.secrets.describe(&new_names).await?;
        let journals = self.store.list().await?;
        let others: Vec<_> =
            journals.into_iter().filter(|journal| journal.id != rotation.id()).collect();
        check_against_aws(
            self,
            &mut proposal,
            &services,
            &trigger_definitions,
            new_secrets,
            &others,
        )
        .await?;
        proposal.checks.retain(|check| WORKLOAD_CHECKS.contains(&check.name));
        proposal.check_can_start().map_err(|problem| cannot_move(&workloads, problem))?;

        let Proposal { scope, checks, warnings, .. } = proposal;
        Ok(Some(ReaderProposal { readers: AddedReaders::new(scope, existing), checks, warnings }))
    }
}

/// Returns a proposal with the changes of `rotation`, whose new secrets are treated as existing.
fn proposal_without_workloads(rotation: &Rotation, overrides: &[CheckName]) -> Proposal {
    let original = &rotation.header.plan;
    let plan = Plan {
        use_existing: true,
        include_readers: true,
        emergency: original.emergency,
        waves: original.waves,
        watch: rotation.watch_rules().clone(),
        overrides: original.overrides.iter().chain(overrides).copied().collect(),
        ..Plan::default()
    };
    let Scope { changes, reference_changes, .. } = rotation.header.scope.clone();
    Proposal::new(plan, Scope { changes, reference_changes, ..Scope::default() })
}

fn cannot_move(workloads: &[Workload], mut problem: Problem) -> Problem {
    problem.summary = format!("{} cannot be moved: {}", list(workloads), problem.summary);
    problem.remedies.retain(|remedy| matches!(remedy, Remedy::OverrideCheck(_)));
    problem
}
