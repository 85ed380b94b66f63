//! Plans the work of the rotators, and checks that each can change its credential.

mod access_key;
mod copies;
mod database;

use std::collections::BTreeSet;

pub use database::describe_sessions;

use super::Proposal;
use super::values::RequiredValue;
use crate::context::Context;
use crate::database::AdminPrompts;
use crate::domain::{
    ActiveRotator, CheckIssue, CheckName, Credential, CredentialError, ErrorKind, Plan,
    PreflightCheck, Problem, Rotator, Scope, Tls,
};
use crate::machine::Rotation;
use crate::store::JournalSummary;

/// The inputs of one rotator's preflight check.
struct RotatorCheck<'a> {
    context: &'a Context,
    proposal: &'a Proposal,
    rotator: &'a ActiveRotator<'a>,
    /// The credential that the services have now.
    live: Credential,
    /// The other rotations in this account.
    rotations: &'a [&'a Rotation],
}

/// Checks that no two rotators change the same credential, and that each has a variable for its
/// password or secret access key.
pub(super) fn validate_rotators(plan: &Plan) -> Result<(), Problem> {
    for (position, (name, rotator)) in plan.rotators.iter().enumerate() {
        let mut earlier = plan.rotators.iter().take(position);
        if let Some((other, _)) = earlier.find(|(_, other)| other.overlaps(rotator)) {
            return Err(ErrorKind::Input
                .problem(format!("the rotators {other} and {name} change the same credential"))
                .next(r#"Use one rotator, and give it a list of variables, such as ["A", "B"]."#));
        }
        if !plan.rotator_variables(name).iter().any(|(_, format)| format.has_secret()) {
            return Err(CredentialError::Incomplete(name.clone()).into());
        }
    }
    Ok(())
}

/// Moves the secrets that get only a user name or a key's ID to the end of step 1. A secret access
/// key is then stored before its ID, so a key that has to be replaced is not yet in any secret.
pub(super) fn store_ids_last(plan: &Plan, scope: &mut Scope) {
    let rotators = plan.active_rotators(scope);
    let outputs = || rotators.iter().flat_map(|rotator| &rotator.outputs);
    let mut only_ids: BTreeSet<_> = outputs().map(|it| it.change.new.clone()).collect();
    for output in outputs().filter(|output| output.format.has_secret()) {
        only_ids.remove(&output.change.new);
    }
    scope.changes.sort_by_key(|change| only_ids.contains(&change.new));
}

/// Adds the preflight check of the rotators, and their warnings, to a proposal that has any.
pub(super) async fn check_rotators(
    context: &Context,
    proposal: &mut Proposal,
    journals: &[JournalSummary],
) -> Result<(), Problem> {
    let rotators = proposal.plan.active_rotators(&proposal.scope);
    if rotators.is_empty() {
        return Ok(());
    }
    let rotations = journals.iter().filter_map(|journal| journal.rotation.as_ref().ok());
    let rotations: Vec<_> =
        rotations.filter(|rotation| rotation.header.account == *context.account()).collect();
    let mut issues = Vec::new();
    let mut warnings = Vec::new();
    for rotator in &rotators {
        check_mode(&proposal.plan, rotator)?;
        let check = RotatorCheck {
            context,
            proposal,
            rotator,
            live: live_credential(context, &proposal.scope, rotator).await?,
            rotations: &rotations,
        };
        issues.extend(check.run().await?);
        issues.extend(check.copy_issue().await?);
        warnings.extend(warnings_about(proposal, rotator));
    }
    proposal.checks.push(CheckName::Rotators.result_from(issues));
    proposal.warnings.extend(warnings);
    proposal.mark_overrides();
    // A login that was typed may be the cause, so it is asked for again.
    if proposal.checks.last().is_some_and(PreflightCheck::blocks) {
        for name in proposal.plan.rotators.keys() {
            AdminPrompts::of(name).forget(&mut proposal.values);
        }
    }
    Ok(())
}

/// Refuses to change a credential in place unless each secret gets all of it in one write.
fn check_mode(plan: &Plan, rotator: &ActiveRotator) -> Result<(), Problem> {
    let has_secrets = rotator.outputs.iter().all(|output| output.change.old.is_some());
    if !plan.in_place || (has_secrets && rotator.writes_atomically()) {
        return Ok(());
    }
    Err(ErrorKind::Input
        .problem(format!("the rotator {} cannot work in place", rotator.name))
        .because("a task that starts between two writes would get half of each credential")
        .next("Rotate to new names, or keep the whole credential in one URL or JSON secret."))
}

async fn live_credential(
    context: &Context,
    scope: &Scope,
    rotator: &ActiveRotator<'_>,
) -> Result<Credential, Problem> {
    let names: Vec<_> = rotator.old_secrets().cloned().collect();
    let current = context.aws.secrets.read(&names).await?;
    let mut values = Vec::new();
    for output in &rotator.outputs {
        values.push(match &output.change.old {
            Some(old) => output.old_part(current.get(old).map(|stored| &stored.value))?,
            None => context.plain_value(scope, output.input).await?,
        });
    }
    Ok(rotator.credential_in(&values)?)
}

impl RotatorCheck<'_> {
    async fn run(&self) -> Result<Vec<CheckIssue>, Problem> {
        let is_changing_it = |other: &&&Rotation| {
            !other.state().is_finished()
                && other.rotator_that_enabled(self.rotator.settings).is_some()
        };
        if let Some(other) = self.rotations.iter().find(is_changing_it) {
            let detail = format!("rotation {} is changing the same credential", other.id());
            return Ok(vec![self.failed(detail, "Finish it or roll it back first.")]);
        }
        match self.rotator.settings {
            Rotator::Database(settings) => Ok(self.database_issues(settings).await),
            Rotator::AccessKey(settings) => self.access_key_issues(settings).await,
        }
    }

    fn failed(&self, detail: impl AsRef<str>, fix: impl Into<String>) -> CheckIssue {
        CheckIssue::failed(detail.as_ref(), fix).about(self.rotator.name)
    }

    fn failed_with(&self, problem: Problem) -> CheckIssue {
        self.failed(problem.summary_and_cause(), problem.next.unwrap_or_default())
    }
}

fn warnings_about(proposal: &Proposal, rotator: &ActiveRotator) -> Vec<String> {
    let name = rotator.name;
    let mut warnings = Vec::new();
    if rotator.is_kept_by(&proposal.plan.cleanup, &proposal.scope) {
        warnings.push(format!(
            "Rotator {name} will not revoke the old credential, because a secret that has it is \
             kept."
        ));
    }
    if let Some(user) = rotator.settings.only_user() {
        warnings.push(format!(
            "MySQL cannot tell which password of {user} a session used, so step 5 cannot see \
             clients that do not get it from these secrets."
        ));
    }
    if let Some(database) = rotator.settings.database()
        && database.tls == Tls::Off
        && !database.is_local()
    {
        warnings.push(format!("Rotator {name} connects to {database} without encryption."));
    }
    warnings
}

impl Proposal {
    /// Returns the administrators' user names and passwords that the operator still has to type.
    pub fn required_admin_logins(&self) -> Vec<RequiredValue> {
        let rotators = self.plan.active_rotators(&self.scope).into_iter();
        let mut required: Vec<_> =
            rotators.flat_map(|it| RequiredValue::admin_login(it.name, it.settings)).collect();
        required.retain(|required| !self.values.contains_key(&required.variable));
        required
    }
}
