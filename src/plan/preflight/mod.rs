//! Evidence before anything is changed. It writes nothing.

mod access;
mod needs;
mod values;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
pub use values::check_values;

use super::Proposal;
use super::planner::MetadataByName;
use crate::aws::{AwsError, AwsErrorKind, KmsKey, concurrently};
use crate::context::{Context, ServiceSecrets};
use crate::domain::text::list;
use crate::domain::{
    CheckIssue, CheckName, ExistingFaults, OwnerTag, PreflightCheck, Problem, ReaderSearch, Remedy,
    SecretChange, SecretName, TaskDefinition, ValueOrigin,
};

/// A parameter that will be deleted sooner than this is not worth moving a service to.
const SHORTEST_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);

const MEND_FIRST: &str = "Fix that first.";
const NO_ROOM_FOR_TAGS: &str = "AWS allows 50, and a rotation adds two to the copy. Remove some.";

/// What KMS says of each customer managed key, by the name that SSM has for it.
type Keys<'a> = BTreeMap<&'a str, Result<Option<KmsKey>, AwsError>>;

pub struct Preflight<'a> {
    pub context: &'a Context,
    pub proposal: &'a Proposal,
    pub subjects: &'a [ServiceSecrets],
    /// Every revision that is copied, and those of their parameters that exist.
    pub definitions: &'a [&'a TaskDefinition],
    pub present: &'a BTreeSet<SecretName>,
    /// The secrets among them that the operator may not look at.
    pub hidden: &'a BTreeMap<SecretName, AwsError>,
    /// The parameters that lose or gain a reference and exist, and the new ones that do.
    pub olds: &'a MetadataByName,
    pub existing: &'a MetadataByName,
}

impl<'a> Preflight<'a> {
    /// The checks, the warnings, and the readers that will hold step 5.
    pub async fn run(&self) -> Result<(Vec<PreflightCheck>, Vec<String>, ReaderSearch), Problem> {
        let keys = self.keys().await?;
        let (role, mut operator, outlook) =
            futures::try_join!(self.role(&keys), self.operator(&keys), self.look_ahead())?;
        operator.extend(outlook.denials);
        let Proposal { plan, scope, becoming, values, .. } = self.proposal;
        let checks = vec![
            CheckName::Steady.judge(self.steadiness()),
            CheckName::Parameters.judge(
                self.missing_parameters().chain(self.hidden.values().take(1).map(cannot_tell)),
            ),
            CheckName::Names.judge(self.names()),
            check_values(plan, &scope.changes, becoming, values),
            CheckName::Key.judge(self.key_states(&keys)),
            CheckName::Expiry.judge(self.expiries()),
            CheckName::Role.judge(role),
            CheckName::Operator.judge(operator),
        ];
        Ok((checks, [outlook.warnings, self.cautions()].concat(), outlook.other_readers))
    }

    fn changes(&self) -> &'a [SecretChange] {
        &self.proposal.scope.changes
    }

    fn steadiness(&self) -> Vec<CheckIssue> {
        let mut flaws = Vec::new();
        for (subject, target) in self.subjects.iter().zip(&self.proposal.scope.targets) {
            let (id, ExistingFaults { containers, alarms }) = (&target.service, &target.faults);
            let mut fail = |detail, fix| {
                flaws.push(CheckIssue::failed(detail, fix).offering(Remedy::UseEmergencyMode))
            };
            if subject.service.is_deploying() {
                let fix = "Wait for it to finish.";
                fail(format!("a deployment of {id} is in progress"), fix);
            } else if subject.primary.has_failed() {
                fail(format!("the last deployment of {id} failed"), MEND_FIRST);
            } else if subject.service.running == 0 && subject.service.desired > 0 {
                fail(format!("{id} wants tasks, and none is running"), MEND_FIRST);
            }
            if !containers.is_empty() {
                fail(format!("container {} of {id} has crashed", list(containers)), MEND_FIRST);
            }
            if !alarms.is_empty() {
                fail(format!("alarm {} of {id} is ringing", list(alarms)), MEND_FIRST);
            }
        }
        flaws
    }

    /// An emergency excuses those that the plan replaces, but no task could start without another.
    fn missing_parameters(&self) -> impl Iterator<Item = CheckIssue> {
        let (here, Proposal { plan, scope, becoming, .. }) =
            (self.context.account(), self.proposal);
        self.definitions.iter().filter_map(move |definition| {
            let mut named = scope.rewrite(definition, here).parameters(here);
            named.retain(|name| plan.in_place || !becoming.contains_key(name));
            named.extend(definition.parameters(here).into_iter().filter(|_| !plan.emergency));
            let missing = list(named.difference(self.present).filter(|it| !self.hidden.contains_key(it)));
            (!missing.is_empty()).then(|| {
                CheckIssue::failed(
                    format!("{} or its copy names what does not exist: {missing}", definition.arn),
                    "No task can start without it. Create it, or give its variable a new value in an emergency rotation.",
                ).offering(Remedy::SetValue).offering(Remedy::UseEmergencyMode)
            })
        })
    }

    fn names(&self) -> Vec<CheckIssue> {
        let (plan, mut flaws) = (&self.proposal.plan, Vec::new());
        let news = self.changes().iter().filter(|_| !plan.in_place).map(|change| &change.new);
        let lingering =
            |new: &SecretName| self.existing.get(new).filter(|it| it.is_deleted)?.obstacle.as_ref();
        flaws.extend(news.clone().filter_map(|new| {
            let fix = format!("Choose another name, or restore it with: aws secretsmanager restore-secret --secret-id {}", new.bare());
            Some(CheckIssue::failed(format!("{new} is not free: {}", lingering(new)?), fix).offering(Remedy::UseExistingSecrets))
        }));
        match list(
            news.filter(|new| lingering(new).is_none())
                .filter(|new| self.existing.contains_key(new) != plan.use_existing),
        ) {
            none if none.is_empty() => {}
            missing if plan.use_existing => flaws.push(CheckIssue::failed(
                format!("--use-existing, but there is no {missing}"),
                "Create them, or drop the flag.",
            )),
            taken => flaws.push(
                CheckIssue::failed(
                    format!("a new name is taken: {taken}"),
                    "Choose other names. An existing secret is never overwritten.",
                )
                .offering(Remedy::UseExistingSecrets),
            ),
        }
        for SecretChange { old, origin, .. } in self.changes().iter().filter(|_| !plan.use_existing)
        {
            let Some(old) = old else { continue };
            match self.olds.get(old) {
                None if matches!(
                    origin,
                    ValueOrigin::Copy | ValueOrigin::Fields | ValueOrigin::Extract
                ) && plan.emergency =>
                {
                    flaws.push(
                        CheckIssue::failed(
                            format!("{old} has no value to copy"),
                            "Give it a new value.",
                        )
                        .offering(Remedy::SetValue),
                    )
                }
                Some(metadata) if !OwnerTag::fits(&metadata.tags) => {
                    flaws.push(CheckIssue::failed(
                        format!("{old} has too many tags"),
                        NO_ROOM_FOR_TAGS,
                    ));
                }
                _ => {}
            }
        }
        let crowded = self.definitions.iter().filter(|it| !OwnerTag::fits(&it.tags));
        flaws.extend(crowded.map(|definition| {
            CheckIssue::failed(format!("{} has too many tags", definition.arn), NO_ROOM_FOR_TAGS)
        }));
        flaws
    }

    async fn keys(&self) -> Result<Keys<'a>, AwsError> {
        let all = self.proposal.becoming.values().chain(self.olds.values());
        let ids: BTreeSet<_> = all.filter_map(|metadata| metadata.customer_key()).collect();
        let described = concurrently(ids.into_iter().map(|id| async move {
            unless_signed_out(self.context.aws.access.key(id).await).map(|key| (id, key))
        }));
        Ok(described.await?.into_iter().collect())
    }

    fn key_states(&self, keys: &Keys) -> Vec<CheckIssue> {
        let used = self.proposal.becoming.values().filter_map(|metadata| metadata.customer_key());
        let flaw = |id| match &keys[id] {
            Ok(Some(key)) if key.state == "Enabled" => None,
            Ok(Some(key)) => Some(CheckIssue::failed(
                format!("key {id} is {}", key.state),
                "Enable it: nothing can be written or read with it until then.",
            )),
            Ok(None) => Some(CheckIssue::failed(
                format!("key {id} does not exist"),
                "Bring the key or its alias back.",
            )),
            Err(error) => Some(cannot_tell(error)),
        };
        BTreeSet::from_iter(used).into_iter().filter_map(flaw).collect()
    }

    fn expiries(&self) -> impl Iterator<Item = CheckIssue> {
        let now = self.context.clock.now();
        self.proposal.becoming.iter().filter_map(move |(new, metadata)| {
            let expiry = metadata.expiry().filter(|it| it.duration_since(now) < SHORTEST_LIFE)?;
            Some(CheckIssue::failed(
                format!("an expiration policy would delete {new} at {expiry}"),
                "Remove or extend the policy on the parameter first.",
            ))
        })
    }
}

/// Expired credentials end the preflight. Any other error only makes one check unknown.
fn unless_signed_out<T>(reply: Result<T, AwsError>) -> Result<Result<T, AwsError>, AwsError> {
    match reply {
        Err(error) if error.fault == AwsErrorKind::Credentials => Err(error),
        reply => Ok(reply),
    }
}

fn cannot_tell(error: &AwsError) -> CheckIssue {
    match error.fault {
        AwsErrorKind::Rejected if !error.is_unsupported() => {
            CheckIssue::unknown(Problem::from(error.clone()).in_brief(), "Check that by hand.")
        }
        _ => CheckIssue::unknown(
            error.in_brief(),
            format!("With {}, this can be checked.", error.action),
        ),
    }
}
