//! Reads the changes to IAM policies, and to the roles that have them.

use std::collections::BTreeSet;

use super::attributes::Attributes;
use super::resource::{Kind, Resource};
use crate::domain::iac::{Action, Change, PolicyState};

/// Selects the attributes that a resource has before the plan, or after it.
type Moment = fn(&Resource) -> Option<&Attributes>;

const BEFORE: Moment = |resource| resource.before.as_ref();
const AFTER: Moment = |resource| resource.after.as_ref();

/// Returns the change to `policy`, which is one of `all`. It is an update too if only the roles
/// that it is attached to change.
pub fn policy_change(policy: &Resource, all: &[Resource]) -> Change<PolicyState> {
    let arn = BEFORE(policy).and_then(|attributes| attributes.text("arn"));
    let [before, after] = [BEFORE, AFTER].map(|moment| {
        let attributes = moment(policy)?;
        let attachments = all
            .iter()
            .filter(|other| other.kind == Some(Kind::PolicyAttachment))
            .filter_map(moment)
            .filter(|attachment| arn.is_some() && attachment.text("policy_arn") == arn);
        let roles = attachments.chain([attributes]).filter_map(|it| it.text("role"));
        Some(PolicyState::new(roles.map(String::from).collect(), attributes.text("policy")))
    });
    let mut change = policy.change(before, after, &[]);
    let [old_roles, new_roles] =
        [&change.before, &change.after].map(|it| Some(&it.as_ref()?.roles));
    if change.action == Action::Keep && old_roles != new_roles {
        change.action = Action::Update;
    }
    change
}

/// If `attachment` gives a role a policy that is not one of `all`, or whose ARN is not known yet,
/// returns that as a new policy that may allow anything.
pub fn unknown_policy(attachment: &Resource, all: &[Resource]) -> Option<Change<PolicyState>> {
    let planned = AFTER(attachment).filter(|_| attachment.action != Action::Keep)?;
    let arn = planned.text("policy_arn");
    let mut policies = all.iter().filter(|it| it.kind == Some(Kind::Policy)).filter_map(BEFORE);
    if arn.is_some() && policies.any(|policy| policy.text("arn") == arn) {
        return None;
    }
    let roles = BTreeSet::from_iter(planned.text("role").map(String::from));
    Some(attachment.change(None, Some(PolicyState::new(roles, None)), &[]))
}
