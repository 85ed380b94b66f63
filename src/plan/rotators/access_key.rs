//! The preflight check of a rotator for access keys.

use super::RotatorCheck;
use crate::aws::{AccessKey, AwsErrorKind, KeyStatus, MAX_ACCESS_KEYS};
use crate::domain::text::shell_quote;
use crate::domain::{AccessKeyRotator, CheckIssue, Problem};
use crate::machine::Rotation;

impl RotatorCheck<'_> {
    /// Checks that the services have one of the user's keys, and that there is room for another.
    ///
    /// It does not log in with their key, because step 5 would take that for a recent use.
    pub(super) async fn access_key_issues(
        &self,
        settings: &AccessKeyRotator,
    ) -> Result<Vec<CheckIssue>, Problem> {
        let user = &settings.user;
        let keys = match self.context.aws.access_keys.list(user).await {
            Err(error) if error.kind == AwsErrorKind::Denied => {
                return Ok(vec![self.failed_with(error.into())]);
            }
            keys => keys?,
        };
        let (live, others): (Vec<_>, Vec<_>) = keys.iter().partition(|key| key.id == self.live.id);
        let Some(live) = live.first() else {
            let detail = format!("the services' access key is not one of IAM user {user}");
            return Ok(vec![self.failed(detail, "Check the rotator's `user` and `key_id`.")]);
        };
        let mut issues = Vec::new();
        if live.status == KeyStatus::Inactive && !self.proposal.plan.emergency {
            let detail = format!("the services' access key {} is inactive", live.id);
            issues.push(self.failed(detail, "Activate it, or run this as an emergency rotation."));
        }
        if keys.len() >= MAX_ACCESS_KEYS {
            issues.extend(others.into_iter().map(|other| self.slot_taken(user, other)));
        }
        Ok(issues)
    }

    fn slot_taken(&self, user: &str, other: &AccessKey) -> CheckIssue {
        let id = &other.id;
        let deactivated_it = |rotation: &&&Rotation| {
            other.status == KeyStatus::Inactive
                && rotation.deactivated_keys().iter().any(|key| key.id == id)
        };
        let fix = match self.rotations.iter().find(deactivated_it).map(|rotation| rotation.id()) {
            Some(rotation) => format!(
                "Rotation {rotation} deactivated {id}. If you will not return to that key, delete \
                 it with `changeover purge {rotation}`."
            ),
            None => format!(
                "If nothing uses {id}, delete it with `aws iam delete-access-key --user-name {} \
                 --access-key-id {}`.",
                shell_quote(user),
                shell_quote(id)
            ),
        };
        self.failed(format!("IAM user {user} already has two access keys, which is the limit"), fix)
    }
}
