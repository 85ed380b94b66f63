//! Services, rules and schedules that are in a rotation only because they read an old parameter.

use std::collections::BTreeSet;

use super::Proposal;
use super::proposal::is_movable;
use super::service_lock::shared_service;
use crate::aws::{PartialResult, Trigger, concurrently};
use crate::context::{Context, ServiceSecrets};
use crate::domain::text::suggestion;
use crate::domain::{
    ErrorKind, Plan, Problem, ReaderKind, Remedy, TargetTrigger, TaskDefinition, TriggerRef,
};
use crate::machine::State;
use crate::store::JournalSummary;

impl Context {
    /// Adds to `subjects`, and gives the revisions that the triggers are pinned to.
    pub(super) async fn add_followers(
        &self,
        Proposal { plan, scope, warnings, in_effect, .. }: &mut Proposal,
        subjects: &mut Vec<ServiceSecrets>,
    ) -> Result<Vec<TaskDefinition>, Problem> {
        let own: BTreeSet<_> = subjects.iter().map(|it| it.definition.arn.clone()).collect();
        let named = self.named_triggers(plan).await?;
        let (mut triggers, mut services) = (named.clone(), BTreeSet::new());
        if plan.include_readers {
            let olds: Vec<_> = scope.moves().into_iter().filter_map(|change| change.old).collect();
            let evidence = self.census(&BTreeSet::new(), &[]).await?.evidence(&olds);
            for reader in evidence.readers().filter(|reader| is_movable(reader)) {
                match &reader.launcher {
                    ReaderKind::Service(id) if !plan.services.contains(id) => {
                        services.extend([id.clone()])
                    }
                    ReaderKind::Trigger { id, .. } => triggers.extend([id.clone()]),
                    _ => {}
                }
            }
        }
        let looked_up = concurrently(
            services.iter().map(|id| async { Ok::<_, Problem>(self.subject(id).await) }),
        );
        for subject in looked_up.await? {
            match subject {
                Err(problem) if problem.kind == ErrorKind::Refused => {
                    warnings.push(format!("Not included: {}.", problem.summary))
                }
                subject => subjects.push(subject?),
            }
        }
        scope.followers.extend(
            subjects.iter().map(|it| it.definition.arn.clone()).filter(|it| !own.contains(it)),
        );

        let mut definitions = Vec::new();
        // In place, the next task that a trigger starts has the new value anyway.
        for id in triggers.into_iter().filter(|_| !plan.in_place) {
            let Some(spelled) = self.aws.triggers.runs(&id).await?.filter(|runs| !runs.is_bare())
            else {
                warnings.push(format!("{id} is not repointed: it is pinned to no revision."));
                continue;
            };
            let definition = self.definition(&spelled).await?;
            scope
                .followers
                .extend((!own.contains(&definition.arn)).then(|| definition.arn.clone()));
            if self.affects(scope, &definition) {
                scope.triggers.push(TargetTrigger {
                    id,
                    revision: definition.arn.clone(),
                    spelled,
                });
                definitions.push(definition);
            } else if named.contains(&id) {
                in_effect.push(format!("{id} needs no change"));
            }
        }
        Ok(definitions)
    }

    /// Followers follow the plan's own services, so they cannot be added once those have moved.
    pub(super) fn check_no_reader_is_left(
        &self,
        plan: &Plan,
        journals: &[JournalSummary],
    ) -> Result<(), Problem> {
        let asks = plan.include_readers || !plan.rules.is_empty() || !plan.schedules.is_empty();
        let mut rotations = journals.iter().filter_map(|it| it.rotation.as_ref().ok());
        let earlier = rotations.find(|it| {
            it.state() == State::AwaitingDeletion
                && !it.header.plan.include_readers
                && (&it.header.plan.rules, &it.header.plan.schedules, false)
                    != (&plan.rules, &plan.schedules, plan.include_readers)
                && shared_service(it, self.account(), &plan.services).is_some()
        });
        earlier.filter(|_| asks).map_or(Ok(()), |earlier| {
            Err(ErrorKind::Refused
                .problem(format!("rotation {} has moved the service already, without its readers", earlier.id()))
                .next("Roll it back and run this again, or move each of the other services separately.").offering(Remedy::ReferenceExistingSecret))
        })
    }

    /// A rule stands for all of its ECS targets.
    async fn named_triggers(&self, plan: &Plan) -> Result<BTreeSet<TriggerRef>, Problem> {
        let mut found = Vec::new();
        if !plan.rules.is_empty() {
            let arn = |cluster| self.account().arn("ecs", &format!("cluster/{cluster}"));
            let clusters: Vec<_> = self.clusters().await?.into_iter().map(arn).collect();
            found.extend(pick("rule", &plan.rules, self.aws.triggers.rules(&clusters).await)?);
        }
        if !plan.schedules.is_empty() {
            found.extend(pick("schedule", &plan.schedules, self.aws.triggers.schedules().await)?);
        }
        Ok(found.into_iter().collect())
    }
}

fn pick(
    kind: &str,
    names: &BTreeSet<String>,
    all: PartialResult<Trigger>,
) -> Result<Vec<TriggerRef>, Problem> {
    let names: Vec<_> = names.iter().map(|name| name.trim_start_matches("default/")).collect();
    let known: Vec<_> = all.found.iter().map(|trigger| trigger.id.name()).collect();
    match (names.iter().find(|name| !known.iter().any(|other| other == *name)), all.failure) {
        (Some(_), Some(failure)) => Err(failure.into()),
        (Some(name), None) => Err(ErrorKind::Input
            .problem(format!("there is no {kind} {name} that runs an ECS task"))
            .next(format!(
                "Check its name, and its bus or group.{}",
                suggestion(name, known.iter().map(String::as_str))
            ))),
        (None, _) => Ok(all
            .found
            .into_iter()
            .map(|it| it.id)
            .filter(|id| names.contains(&&*id.name()))
            .collect()),
    }
}
