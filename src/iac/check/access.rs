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
        let Some(current) = &policy.before else { continue };
        let roles = &current.roles;
        let mut names = BTreeSet::new();
        let mut readers = Vec::new();
        for (reader, name) in needed_secrets(survey) {
            if current.allows_reading(name, &survey.account) == Some(true)
                && is_revoked(context, survey, policy, reader, name).await?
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
            "It takes away the access to {} that is needed to start or roll back {}.",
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

/// Returns whether `reader` is known to lose the access to `name` that `policy` gives now.
async fn is_revoked(
    context: &Context,
    survey: &Survey,
    policy: &Change<PolicyState>,
    reader: &Reader,
    name: &SecretName,
) -> Result<bool, Problem> {
    let does_not_allow =
        |state: &PolicyState| state.allows_reading(name, &survey.account) == Some(false);
    let Some((current, revision)) = policy.before.as_ref().zip(reader.revision.as_ref()) else {
        return Ok(false);
    };
    let is_no_longer_allowed = policy.after.as_ref().is_none_or(does_not_allow);
    let keeps_roles = policy.after.as_ref().is_some_and(|it| it.roles.is_superset(&current.roles));
    if current.roles.is_empty() || (keeps_roles && !is_no_longer_allowed) {
        return Ok(is_no_longer_allowed);
    }
    let definition = context.task_definition(revision).await?;
    let role = definition.execution_role().and_then(|arn| arn.rsplit('/').next());
    let has_role = |state: &&PolicyState| role.is_some_and(|role| state.roles.contains(role));
    let planned = survey.plan.policies.iter().filter_map(|change| change.after.as_ref());
    Ok(has_role(&current) && planned.filter(has_role).all(does_not_allow))
}
