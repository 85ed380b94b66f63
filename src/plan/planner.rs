//! From a plan to a proposal. It writes nothing, and runs none of the plan's commands.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::preflight::Preflight;
use super::{EnteredValues, Proposal, service_lock};
use crate::aws::{SecretFilter, concurrently};
use crate::context::{Context, SecretLookup, ServiceSecrets};
use crate::domain::verdict::AlarmState;
use crate::domain::{
    DiffLine, ErrorKind, ExistingFaults, IacTool, Metadata, Plan, Problem, Reference, Remedy,
    Resolved, Scope, SecretName, Service, ServiceRef, TargetService, TaskDefinition, ValueOrigin,
    copyable, masked_diff, resolve,
};

pub type MetadataByName = BTreeMap<SecretName, Metadata>;

impl Context {
    /// `values` were typed, or come from the plan's file of values.
    pub async fn propose(
        &self,
        mut plan: Plan,
        values: EnteredValues,
    ) -> Result<Proposal, Problem> {
        self.check_plan(&plan)?;
        let mut seen = BTreeSet::new();
        plan.services.retain(|service| seen.insert(service.clone()));
        let mut subjects = concurrently(plan.services.iter().map(|id| self.subject(id))).await?;
        let entries = self.store.list().await?;
        let own: Vec<_> = subjects.iter().map(|subject| &subject.definition).collect();
        let mut proposal = Proposal { values, ..Proposal::new(plan, Scope::default()) };

        let unreadable = entries.iter().filter_map(|it| it.rotation.as_ref().err());
        proposal.warnings.extend(
            unreadable
                .map(|it| format!("Another rotation may hold the service: {}.", it.in_brief())),
        );
        // A command that is run again no longer fits the service which its first run has changed.
        let held = service_lock::check_free(&entries, self.account(), &proposal.plan.services);
        let naming = async {
            self.read_sources(&mut proposal, &own).await?;
            self.name_changes(&self.still_to_do(&mut proposal, &subjects, &entries).await?, &own)
                .await
        };
        let (Resolved { changes, rewires, in_effect }, existing) =
            naming.await.map_err(|misfit| held.clone().err().unwrap_or(misfit))?;
        proposal.in_effect.extend(in_effect);
        if changes.is_empty() && rewires.is_empty() {
            self.check_no_reader_is_left(&proposal.plan, &entries)?;
            return held.map(|()| proposal);
        }
        for change in changes.iter().filter(|change| change.origin == ValueOrigin::Environment) {
            proposal.values.insert(change.label(), change.plain_value(own.iter().copied())?);
        }
        proposal.scope = Scope { changes, rewires, ..Scope::default() };

        let pinned = self.add_followers(&mut proposal, &mut subjects).await?;
        self.aim(&mut proposal, &mut subjects).await?;
        let mut definitions: Vec<_> =
            subjects.iter().map(|it| &it.definition).chain(&pinned).collect();
        definitions.sort_by_key(|definition| &definition.arn);
        definitions.dedup_by_key(|definition| &definition.arn);
        let services: Vec<_> = subjects.iter().map(|subject| subject.service.id.clone()).collect();
        proposal.held = service_lock::check_free(&entries, self.account(), &services).err();
        self.retire(&mut proposal, &subjects, &definitions)?;
        self.examine(proposal, &subjects, &definitions, existing).await
    }

    fn check_plan(&self, plan: &Plan) -> Result<(), Problem> {
        let here = self.account();
        let elsewhere =
            plan.account.iter().find(|id| **id != here.id).map(|id| format!("account {id}"));
        if let Some(wanted) =
            elsewhere.or(plan.region.clone().filter(|region| *region != here.region))
        {
            return Err(ErrorKind::Refused
                .problem(format!("the plan is for {wanted}"))
                .because(format!("these credentials and settings lead to {here}"))
                .next("Sign in to that account and region.")
                .offering(Remedy::ChooseProfile)
                .offering(Remedy::ChooseRegion));
        }
        let changes_nothing = ErrorKind::Input.problem("the plan changes nothing");
        if plan.services.is_empty() {
            return Err(changes_nothing.next("Choose a service.").offering(Remedy::ChooseService));
        }
        if plan.renames.is_empty() && !plan.secrets.iter().any(|entry| entry.is_change()) {
            return Err(changes_nothing
                .next("Rename a secret, or give one a new value.")
                .offering(Remedy::RenameSecret)
                .offering(Remedy::SetValue));
        }
        Ok(())
    }

    /// The changes, and which of their new names exist. Default names move on until they are free.
    async fn name_changes(
        &self,
        plan: &Plan,
        own: &[&TaskDefinition],
    ) -> Result<(Resolved, MetadataByName), Problem> {
        let mut taken = MetadataByName::new();
        let mut resolved = resolve(plan, own, self.account(), &BTreeSet::new())?;
        loop {
            let names: Vec<_> = resolved.changes.iter().map(|change| change.new.clone()).collect();
            names.iter().try_for_each(|name| name.check_length(self.account()))?;
            taken.extend(self.aws.secrets.describe(&names).await?);
            let lingering = self.aws.secrets.list(SecretFilter::Deleted(&names)).await?;
            taken.extend(lingering.into_iter().map(|(name, listing)| (name, listing.metadata)));
            let avoiding = resolve(plan, own, self.account(), &taken.keys().cloned().collect())?;
            if plan.use_existing || avoiding == resolved {
                taken.retain(|name, _| names.contains(name));
                return Ok((resolved, taken));
            }
            resolved = avoiding;
        }
    }

    /// Whether a copy of `definition` would be any different, or has to be deployed all the same.
    pub fn affects(&self, scope: &Scope, definition: &TaskDefinition) -> bool {
        let named = definition.parameters(self.account());
        scope.changes.iter().any(|change| change.is_in_place() && named.contains(&change.new))
            || scope.rewrite(definition, self.account()).difference(definition).is_some()
    }

    /// Leaves out the services that need no change, and puts the rest in waves.
    async fn aim(
        &self,
        proposal: &mut Proposal,
        subjects: &mut Vec<ServiceSecrets>,
    ) -> Result<(), Problem> {
        let untouched =
            subjects.extract_if(.., |subject| !self.affects(&proposal.scope, &subject.definition));
        let untouched: Vec<_> = untouched.map(|subject| subject.service.id).collect();
        let named = untouched.iter().filter(|id| proposal.plan.services.contains(id));
        proposal.in_effect.extend(named.map(|id| format!("{id} needs no change")));
        let targets = concurrently(subjects.iter().map(|subject| self.target(subject))).await?;
        let waved =
            |(index, target)| TargetService { wave: proposal.plan.waves.of(index), ..target };
        proposal.scope.targets = targets.into_iter().enumerate().map(waved).collect();
        Ok(())
    }

    /// Decides which old parameters step 5 is about, and gives the diff of each revision.
    fn retire(
        &self,
        proposal: &mut Proposal,
        subjects: &[ServiceSecrets],
        definitions: &[&TaskDefinition],
    ) -> Result<(), Problem> {
        let (here, Proposal { plan, scope, diff, warnings, .. }) = (self.account(), proposal);
        let mut still_named = BTreeSet::new();
        for definition in definitions {
            let copy = scope.rewrite(definition, here);
            still_named.extend(copy.parameters(here));
            diff.extend((definitions.len() > 1).then(|| DiffLine::Of(definition.arn.clone())));
            diff.extend(masked_diff(definition, &copy));
        }
        let connect = subjects.iter().flat_map(|subject| subject.service.connect_references());
        let connect: BTreeSet<_> =
            connect.filter_map(|text| Reference::parse(text, here).name().cloned()).collect();
        let (kept, retire): (Vec<_>, Vec<_>) =
            scope.olds().into_iter().cloned().partition(|old| still_named.contains(old));
        warnings.extend(
            kept.iter().map(|old| format!("{old} is kept: another variable still uses it.")),
        );
        scope.retire = retire;
        let usages: Vec<_> =
            definitions.iter().flat_map(|definition| definition.usages(here)).collect();
        for old in &scope.retire {
            let uses = || usages.iter().filter(|usage| usage.reference.name() == Some(old));
            let wishes =
                plan.secrets.iter().filter(|entry| uses().any(|usage| entry.covers(usage)));
            let wish = wishes.filter_map(|entry| entry.retain).max();
            if connect.contains(old) {
                warnings.push(format!("{old} is retained: the service's Service Connect settings name it, and no revision changes those."));
            }
            if connect
                .contains(old)
                .then_some(true)
                .or(wish)
                .is_some_and(|it| it != plan.cleanup.retains(old))
            {
                plan.cleanup.toggle(old, &scope.retire);
            }
        }
        plan.cleanup.retain_all |=
            plan.in_place && plan.secrets.iter().any(|it| it.retain == Some(true));
        scope.check_retained(&plan.cleanup)
    }

    /// Looks up every parameter that is involved, and runs the preflight.
    async fn examine(
        &self,
        mut proposal: Proposal,
        subjects: &[ServiceSecrets],
        definitions: &[&TaskDefinition],
        mut existing: MetadataByName,
    ) -> Result<Proposal, Problem> {
        let Proposal { plan, scope, becoming, warnings, .. } = &mut proposal;
        let referred = scope.rewires.iter().filter_map(|rewire| rewire.to.clone());
        let named: BTreeSet<_> = definitions
            .iter()
            .flat_map(|it| it.parameters(self.account()))
            .chain(referred)
            .collect();
        let SecretLookup { listed, mut hidden, .. } = self.look_up(named).await?;
        let involved: BTreeSet<_> =
            scope.olds().into_iter().chain(scope.needed()).cloned().collect();
        if let Some(denial) = involved.iter().find_map(|name| hidden.remove(name)) {
            return Err(denial.into());
        }
        let obstacle = |name: &SecretName| listed.get(name)?.metadata.obstacle.as_deref();
        if let Some((old, why)) =
            scope.changes.iter().flat_map(|it| &it.old).find_map(|old| Some((old, obstacle(old)?)))
        {
            return Err(untouchable(old, why));
        }
        let spared = scope.retire.extract_if(.., |old| obstacle(old).is_some());
        warnings.extend(
            spared.map(|old| format!("{old} is kept: {}.", obstacle(&old).unwrap_or_default())),
        );
        for rewire in &mut scope.rewires {
            rewire.edition =
                rewire.old.as_ref().and_then(|old| listed.get(old)).map(|it| it.edition);
        }
        let mut present: BTreeSet<_> = listed.keys().cloned().collect();
        for definition in definitions {
            for name in self.replaced_in(definition).await? {
                warnings.push(format!(
                    "{name} was made again, and {} has its earlier ARN.",
                    definition.arn
                ));
                present.remove(&name);
            }
        }
        let olds = listed.into_iter().filter(|(name, _)| involved.contains(name));
        let mut olds: MetadataByName =
            olds.map(|(name, listing)| (name, listing.metadata)).collect();
        let services = scope.services();
        let (owners, of_services) =
            futures::join!(self.add_tags(&mut olds), self.owners_of(&services));
        scope.owners = owners?;
        scope.owners.retain(|name, _| {
            !scope.rewires.iter().flat_map(|it| &it.to).any(|to| to.as_str() == name)
        });
        scope.owners.extend(
            definitions.iter().filter_map(|it| Some((it.arn.to_string(), it.owner.clone()?))),
        );
        scope.owners.extend(of_services);
        if plan.use_existing {
            self.add_tags(&mut existing).await?;
        }
        for change in &scope.changes {
            let made = existing.get(&change.new).filter(|_| plan.use_existing).cloned();
            let like = || change.becoming(change.old.as_ref().and_then(|old| olds.get(old)));
            becoming.insert(change.new.clone(), made.unwrap_or_else(like));
        }
        let (olds, existing, present) = (&olds, &existing, &present);
        let preflight = Preflight {
            context: self,
            proposal: &proposal,
            subjects,
            definitions,
            present,
            hidden: &hidden,
            olds,
            existing,
        };
        let (checks, warnings, other_readers) = preflight.run().await?;
        proposal.warnings.extend(warnings);
        (proposal.checks, proposal.other_readers) = (checks, other_readers);
        proposal.mark_overrides();
        Ok(proposal)
    }

    async fn target(
        &self,
        ServiceSecrets { service, primary, .. }: &ServiceSecrets,
    ) -> Result<TargetService, Problem> {
        Ok(TargetService {
            service: service.id.clone(),
            revision: primary.revision.clone(),
            deployment: primary.id.clone(),
            faults: self.faults(service).await?,
            wave: 0,
            group: service.steering.as_ref().map(|it| it.group.clone()),
        })
    }

    /// Gives the owners that the tags show.
    async fn add_tags(
        &self,
        described: &mut MetadataByName,
    ) -> Result<BTreeMap<String, IacTool>, Problem> {
        let tags =
            concurrently(described.keys().map(|name| self.aws.secrets.all_tags(name))).await?;
        let owners = described.iter_mut().zip(tags).filter_map(|((name, metadata), tags)| {
            let owner = tags.as_ref().and_then(IacTool::of);
            metadata.tags = copyable(tags?);
            Some((name.to_string(), owner?))
        });
        Ok(owners.collect())
    }

    /// As far as their tags can be read.
    async fn owners_of(&self, services: &[ServiceRef]) -> Vec<(String, IacTool)> {
        let owner = async |service: &ServiceRef| {
            let arn = self.account().arn("ecs", &format!("service/{service}"));
            Some((service.to_string(), IacTool::of(&self.aws.services.tags(&arn).await.ok()?)?))
        };
        join_all(Vec::from_iter(services.iter().map(owner))).await.into_iter().flatten().collect()
    }

    async fn faults(&self, service: &Service) -> Result<ExistingFaults, Problem> {
        let ids = self.aws.services.task_ids(&service.id, true).await?;
        let tasks = self.aws.services.tasks(&service.id, &ids).await?;
        let containers =
            tasks.iter().filter(|task| task.is_serving()).flat_map(|task| &task.containers);
        let alarms = self.aws.signals.alarms(&service.alarms).await.unwrap_or_default();
        Ok(ExistingFaults {
            containers: containers.filter(|it| it.has_failed()).map(|it| it.name.clone()).collect(),
            alarms: alarms
                .into_iter()
                .filter(|it| it.state == AlarmState::Ringing)
                .map(|it| it.name)
                .collect(),
        })
    }
}

pub fn untouchable(name: &SecretName, why: &str) -> Problem {
    ErrorKind::Refused
        .problem(format!("{name} cannot be rotated"))
        .because(why)
        .next("Leave it out of the plan.")
}
