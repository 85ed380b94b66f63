//! Finds the IAM policies that a plan changes so that ECS can no longer read a secret.

use std::collections::BTreeSet;

use super::deletions::reader_names;
use super::{hazard, rotation_that_needs};
use crate::context::Context;
use crate::domain::iac::{Action, Change, Hazard, HazardKind, PolicyState};
use crate::domain::text::list;
use crate::domain::{Problem, Reader, SecretName};
use crate::iac::survey::Survey;

/// Finds each policy that stops allowing a secret which is in use, or which a rotation needs.
///
/// That is blocking only if the plan shows that a workload's task execution role has the policy.
pub async fn find_revoked_access(
    context: &Context,
    survey: &Survey,
) -> Result<Vec<Hazard>, Problem> {
    let mut hazards = Vec::new();
    for policy in survey.plan.policies.iter().filter(|policy| policy.action != Action::Keep) {
        let Some(PolicyState { roles, .. }) = &policy.before else { continue };
        let mut names = BTreeSet::new();
        let mut readers = Vec::new();
        for (reader, name) in needed_secrets(survey) {
            if is_revoked(survey, policy, name)
                && (roles.is_empty() || has_execution_role(context, reader, roles).await?)
            {
                names.insert(name);
                readers.push(reader);
            }
        }
        if names.is_empty() {
            continue;
        }
        let affected = reader_names(readers);
        let detail = format!(
            "It stops allowing {}, which {} needs to start tasks or to roll back.",
            list(&names),
            list(&affected)
        );
        let rotation = names.iter().find_map(|name| rotation_that_needs(survey, name));
        hazards.push(Hazard {
            is_blocking: !roles.is_empty(),
            rotation: rotation.map(|rotation| rotation.id().into()),
            ..hazard(HazardKind::RevokesAccess, &policy.address, affected, detail)
        });
    }
    Ok(hazards)
}

/// Returns each workload that stays, with each secret that it uses or would use after a rollback.
fn needed_secrets(survey: &Survey) -> Vec<(&Reader, &SecretName)> {
    let mut needed = Vec::new();
    for (reader, mentions) in survey.workloads() {
        let Some(workload) = reader.workload() else { continue };
        if survey.plan.change_of(&workload).is_some_and(|change| change.action == Action::Delete) {
            continue;
        }
        needed.extend(mentions.secrets.iter().map(|mention| (reader, &mention.name)));
        for scope in survey.open_rotations().map(|rotation| &rotation.header.scope) {
            if scope.workloads().contains(&workload) {
                needed.extend(scope.old_secrets().into_iter().map(|old| (reader, old)));
            }
        }
    }
    needed
}

/// Returns whether `policy` allows `name` now, and no policy of its role is planned to.
fn is_revoked(survey: &Survey, policy: &Change<PolicyState>, name: &SecretName) -> bool {
    let allows = |state: &PolicyState| state.allows_reading(name, &survey.account);
    let mut planned = survey.plan.policies_of_same_role(policy).filter_map(|it| it.after.as_ref());
    policy.before.as_ref().and_then(allows) == Some(true)
        && planned.all(|state| allows(state) == Some(false))
}

async fn has_execution_role(
    context: &Context,
    reader: &Reader,
    roles: &BTreeSet<String>,
) -> Result<bool, Problem> {
    let Some(revision) = &reader.revision else { return Ok(false) };
    let definition = context.task_definition(revision).await?;
    let role = definition.execution_role().and_then(|arn| arn.rsplit('/').next());
    Ok(role.is_some_and(|role| roles.contains(role)))
}
