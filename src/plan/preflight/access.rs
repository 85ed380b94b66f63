//! Asks IAM's simulator, and trusts its answer only as far as it can see.

use std::collections::BTreeSet;
use std::slice;

use super::{cannot_tell, unless_signed_out};
use crate::aws::{AwsError, PolicyDecision, concurrently};
use crate::context::Context;
use crate::domain::verdict::ExecutionRole;
use crate::domain::{CheckIssue, Tags};

/// Each of some actions on each of some resources.
pub struct RequiredAccess {
    pub actions: &'static [&'static str],
    pub resources: Vec<AccessResource>,
}

#[derive(Clone, Default)]
pub struct AccessResource {
    pub arn: String,
    /// The condition keys that are about this resource alone, such as its tags.
    pub context: Tags,
    /// What it replaces, which is known to work. If that is denied too, the simulator is blind.
    pub control: Option<Box<Self>>,
}

impl From<String> for AccessResource {
    fn from(arn: String) -> Self {
        Self { arn, ..Self::default() }
    }
}

pub struct Principal<'a> {
    pub context: &'a Context,
    pub arn: String,
    /// Such as `role api-execution`.
    pub name: String,
}

impl Principal<'_> {
    pub async fn lacks(&self, needs: &[RequiredAccess]) -> Result<Vec<CheckIssue>, AwsError> {
        let needs = needs.iter().filter(|need| !need.resources.is_empty());
        Ok(match unless_signed_out(concurrently(needs.map(|need| self.weigh(need))).await)? {
            Ok(flaws) => flaws.concat(),
            Err(error) => vec![cannot_tell(&error)],
        })
    }

    /// One call settles what is plainly allowed. The rest is asked about singly, with its context.
    async fn weigh(&self, need: &RequiredAccess) -> Result<Vec<CheckIssue>, AwsError> {
        let arns = BTreeSet::from_iter(need.resources.iter().map(|it| it.arn.clone()));
        let arns = Vec::from_iter(arns);
        let rulings = self.simulate(need.actions, &arns, &Tags::new()).await?;
        let plain = rulings.iter().filter(|it| it.allowed && it.missing.is_empty());
        let plain: BTreeSet<_> =
            plain.map(|it| (it.action.as_str(), it.resource.as_str())).collect();
        let mut flaws = Vec::new();
        for &action in need.actions {
            for resource in need.resources.iter().filter(|it| !plain.contains(&(action, &it.arn))) {
                if let Some(flaw) = self.flaw(action, resource, &arns).await? {
                    flaws.push(flaw);
                    break;
                }
            }
        }
        Ok(flaws)
    }

    async fn flaw(
        &self,
        action: &str,
        resource: &AccessResource,
        all: &[String],
    ) -> Result<Option<CheckIssue>, AwsError> {
        let (name, arn) = (&self.name, &resource.arn);
        let unknown = |why: &str| {
            let detail = format!("whether {name} has {action} on {arn}: {why}");
            Ok(Some(CheckIssue::unknown(
                detail,
                "Check that by hand, or let the step itself find out.",
            )))
        };
        let ruling = match self.rule(action, resource).await? {
            None => return unknown("IAM gave no answer"),
            Some(ruling) if !ruling.missing.is_empty() => {
                return unknown(&format!("it depends on {}", ruling.missing.join(", ")));
            }
            Some(ruling) if ruling.allowed => return Ok(None),
            Some(ruling) => ruling,
        };
        let control = match &resource.control {
            Some(control) => Some(self.rule(action, control).await?.is_some_and(|it| it.allowed)),
            None => None,
        };
        let by_key_policy = action.starts_with("kms:") && !ruling.explicit;
        if control == Some(false) || (control.is_none() && by_key_policy) {
            return unknown(match by_key_policy {
                true => "the key's own policy may allow it, and that is not simulated",
                false => "IAM's simulator also denies the old name, which works",
            });
        }
        let statement = ExecutionRole { arn: None, reads: all.to_vec() }.statement(action, arn);
        let fix = match ruling.explicit {
            true => "A statement denies it outright. Lift that, or choose another name.".into(),
            false => format!("Add this statement to its policy: {statement}"),
        };
        Ok(Some(CheckIssue::failed(format!("{name} lacks {action} on {arn}"), fix)))
    }

    pub async fn rule(
        &self,
        action: &str,
        on: &AccessResource,
    ) -> Result<Option<PolicyDecision>, AwsError> {
        Ok(self.simulate(&[action], slice::from_ref(&on.arn), &on.context).await?.pop())
    }

    async fn simulate(
        &self,
        actions: &[&str],
        arns: &[String],
        own: &Tags,
    ) -> Result<Vec<PolicyDecision>, AwsError> {
        let region = &self.context.account().region;
        let shared = [
            ("aws:RequestedRegion", region.clone()),
            ("kms:ViaService", format!("ssm.{region}.amazonaws.com")),
            ("iam:PassedToService", "ecs-tasks.amazonaws.com".into()),
        ];
        let mut context = Tags::from(shared.map(|(key, value)| (key.to_owned(), value)));
        context.extend(own.clone());
        self.context.aws.access.simulate(&self.arn, actions, arns, &context).await
    }
}
