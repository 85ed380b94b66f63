//! The census of one region.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{CachedDeployments, tolerate};
use crate::aws::{Aws, AwsError, PartialResult, Trigger, concurrently};
use crate::context::Context;
use crate::context::eventually;
use crate::domain::{
    Controller, ErrorKind, Inventory, Mentions, Problem, Reader, ReaderKind, Reference,
    RevisionArn, SearchArea, Service, ServiceRef, Task, TaskDefinition,
};

type Daemon = (ReaderKind, Vec<TaskDefinition>);

pub struct RegionScan<'a> {
    context: &'a Context,
    aws: Aws,
    census: Inventory,
    /// Readers whose revisions have yet to be described.
    pending: Vec<(Reader, RevisionArn)>,
}

impl<'a> RegionScan<'a> {
    pub fn new(context: &'a Context, aws: Aws) -> Self {
        Self { context, aws, census: Inventory::default(), pending: Vec::new() }
    }

    pub async fn take(
        mut self,
        sure: &[ServiceRef],
        recalled: &CachedDeployments,
    ) -> Result<Inventory, Problem> {
        let clusters = self.aws.services.clusters().await?;
        let arn = |cluster| self.aws.identity.account.arn("ecs", &format!("cluster/{cluster}"));
        let arns: Vec<_> = clusters.iter().map(arn).collect();
        let (meter, triggers) = (&self.context.meter, &self.aws.triggers);
        let (services, tasks, daemons, families, rules, schedules) = futures::try_join!(
            self.services(&clusters, sure),
            concurrently(clusters.iter().map(|it| meter.count(self.aws.services.tasks_in(it)))),
            self.daemons(&clusters, &arns),
            meter.count(self.aws.revisions.families()),
            meter.count(async { Ok(triggers.rules(&arns).await) }),
            meter.count(async { Ok(triggers.schedules().await) }),
        )?;

        self.census.coverage.regions.push(self.region().into());
        self.note_services(&services, recalled).await?;
        self.note_tasks(clusters.into_iter().zip(tasks), &services);
        self.note_families(families, &services, sure);
        self.note_triggers(SearchArea::Rules, rules)?;
        self.note_triggers(SearchArea::Schedules, schedules)?;
        for (daemon, definitions) in self.tolerate(SearchArea::Daemons, daemons)? {
            for definition in definitions {
                let revision = Some(definition.arn.clone());
                self.note(Reader { revision, ..self.reader(daemon.clone()) }, &definition);
            }
        }
        self.describe_pending().await?;
        Ok(self.census)
    }

    /// Only the services and the running tasks, which change fastest and are quick to read.
    pub async fn scan(mut self, sure: &[ServiceRef]) -> Result<Inventory, Problem> {
        let clusters = self.aws.services.clusters().await?;
        let (services, tasks) = futures::try_join!(
            self.services(&clusters, sure),
            concurrently(clusters.iter().map(|it| self.aws.services.tasks_in(it))),
        )?;
        self.note_services(&services, &CachedDeployments::new()).await?;
        self.note_tasks(clusters.into_iter().zip(tasks), &services);
        self.describe_pending().await?;
        Ok(self.census)
    }

    fn region(&self) -> &str {
        &self.aws.identity.account.region
    }

    fn abroad(&self) -> Option<String> {
        (self.region() != self.context.account().region).then(|| self.region().into())
    }

    fn reader(&self, launcher: ReaderKind) -> Reader {
        Reader { region: self.abroad(), ..launcher.into() }
    }

    async fn services(
        &self,
        clusters: &[String],
        sure: &[ServiceRef],
    ) -> Result<Vec<Service>, AwsError> {
        let listing = |cluster| self.context.meter.count(self.aws.services.in_cluster(cluster));
        let listed = concurrently(clusters.iter().map(String::as_str).map(listing)).await?;
        let mut services: Vec<_> = listed.into_iter().flatten().flatten().collect();
        for id in sure {
            if services.iter().all(|service| service.id != *id) {
                services.extend(self.aws.services.describe(id).await?);
            }
        }
        Ok(services)
    }

    /// They are part of ECS, so only an endpoint that does not have them is a mere gap.
    async fn daemons(
        &self,
        clusters: &[String],
        arns: &[String],
    ) -> Result<PartialResult<Daemon>, AwsError> {
        let each = clusters.iter().zip(arns).map(|(cluster, arn)| {
            self.context.meter.count(async move {
                let daemons = self.aws.managed.daemons(arn).await?.into_iter();
                let launcher = |name| ReaderKind::Daemon { cluster: cluster.clone(), name };
                Ok(daemons.map(|(name, definitions)| (launcher(name), definitions)).collect())
            })
        });
        match concurrently(each).await.map(|all: Vec<Vec<Daemon>>| all.concat()) {
            Err(error) if !AwsError::is_unsupported(&error) => Err(error),
            reply => Ok(reply.into()),
        }
    }

    fn tolerate<T>(
        &mut self,
        place: SearchArea,
        found: PartialResult<T>,
    ) -> Result<Vec<T>, AwsError> {
        tolerate(found, place, self.abroad(), &mut self.census.coverage)
    }

    fn note(&mut self, reader: Reader, definition: &TaskDefinition) {
        let mentions = Mentions::of(definition, self.region(), self.context.account());
        self.census.launchers.push((reader, Arc::new(mentions)));
    }

    async fn note_services(
        &mut self,
        services: &[Service],
        recalled: &CachedDeployments,
    ) -> Result<(), AwsError> {
        self.census.coverage.count(SearchArea::Services, services.len());
        let deployments = services.iter().flat_map(|service| &service.deployments);
        self.census
            .deployed_at
            .extend(deployments.filter_map(|it| Some((it.revision.clone(), it.created_at?))));
        let home = self.context.account();
        for service in services {
            let id = || service.id.clone();
            self.census
                .by_code_deploy
                .extend((service.controller == Controller::CodeDeploy).then(id));
            for revision in BTreeSet::from_iter(service.revisions()) {
                let outgoing = service.primary().is_some_and(|now| now.revision != *revision);
                let reader = Reader { outgoing, ..self.reader(ReaderKind::Service(id())) };
                let at = self.census.deployed_at.get(revision);
                match at.and_then(|at| recalled.get(&(revision.clone(), *at))) {
                    Some(mentions) => self.census.launchers.push((
                        Reader { revision: Some(revision.clone()), ..reader },
                        mentions.clone(),
                    )),
                    None => self.pending.push((reader, revision.clone())),
                }
            }
            let connect = service
                .connect_references()
                .map(|it| (None, it.to_owned(), Reference::parse(it, home)));
            let connect = Mentions::of_references(connect, self.region(), home);
            if service.connect_references().next().is_some() {
                let reader = self.reader(ReaderKind::ServiceConnect(id()));
                self.census.launchers.push((reader, Arc::new(connect)));
            }
            if let Some(arn) = &service.express_arn {
                let definition = self.aws.managed.express(arn).await?;
                self.note(self.reader(ReaderKind::Express(id())), &definition);
            }
        }
        Ok(())
    }

    fn note_tasks(
        &mut self,
        clusters: impl Iterator<Item = (String, Vec<Task>)>,
        services: &[Service],
    ) {
        let known: BTreeSet<_> = services.iter().map(|service| &service.id).collect();
        let mut standalone = 0;
        for (cluster, tasks) in clusters {
            let mut revisions = BTreeSet::new();
            for task in tasks.into_iter().filter(|task| !task.is_stopped()) {
                let name = task.group.strip_prefix("service:").map(String::from);
                let owner = name.map(|name| ServiceRef { cluster: cluster.clone(), name });
                if let Some(owner) = owner.filter(|owner| known.contains(owner)) {
                    self.census.tasks.entry(owner).or_default().push(task);
                } else if !task.revision.0.contains(":daemon-task-definition/") {
                    standalone += 1;
                    if revisions.insert(task.revision.clone()) {
                        let launcher = ReaderKind::Task { cluster: cluster.clone(), id: task.id };
                        self.pending.push((self.reader(launcher), task.revision));
                    }
                }
            }
        }
        self.census.coverage.count(SearchArea::Tasks, standalone);
    }

    /// The latest revision of every family would cost a call each time, so of those that a service
    /// runs it is looked up only for `sure`.
    fn note_families(
        &mut self,
        mut families: BTreeSet<String>,
        services: &[Service],
        sure: &[ServiceRef],
    ) {
        let ours = services.iter().filter(|it| sure.contains(&it.id)).flat_map(Service::revisions);
        for family in BTreeSet::from_iter(ours.map(RevisionArn::family)) {
            let reader =
                Reader { floating: true, ..self.reader(ReaderKind::Undeployed(family.into())) };
            self.pending
                .extend(families.contains(family).then(|| (reader, RevisionArn(family.into()))));
        }
        for revision in services.iter().flat_map(Service::revisions) {
            families.remove(revision.family());
        }
        self.census.coverage.count(SearchArea::Families, families.len());
        for family in families {
            self.pending
                .push((self.reader(ReaderKind::Family(family.clone())), RevisionArn(family)));
        }
    }

    fn note_triggers(
        &mut self,
        place: SearchArea,
        found: PartialResult<Trigger>,
    ) -> Result<(), AwsError> {
        for Trigger { id, cluster, runs } in self.tolerate(place, found)? {
            let runs = if runs.is_bare() { RevisionArn(runs.family().into()) } else { runs };
            let reader = self.reader(ReaderKind::Trigger { id, cluster });
            self.pending.push((Reader { floating: runs.is_bare(), ..reader }, runs));
        }
        Ok(())
    }

    async fn describe_pending(&mut self) -> Result<(), Problem> {
        let pending = std::mem::take(&mut self.pending);
        let distinct: BTreeSet<_> = pending.iter().map(|(_, revision)| revision).collect();
        let resolving = distinct.iter().map(|it| self.context.meter.count(self.resolve(it)));
        let resolved = concurrently(resolving).await?;
        let resolved: BTreeMap<_, _> = distinct.into_iter().zip(resolved).collect();
        let is_deployed =
            |revision| pending.iter().any(|(by, it)| by.service().is_some() && it == revision);
        for (reader, named) in &pending {
            match (&resolved[named], &reader.launcher) {
                (Some((revision, mentions)), ReaderKind::Undeployed(_))
                    if is_deployed(revision) || mentions.is_stand_in => {}
                (Some((revision, mentions)), _) => {
                    let reader = Reader { revision: Some(revision.clone()), ..reader.clone() };
                    self.census.launchers.push((reader, mentions.clone()));
                }
                // What it would run is gone, so it can start nothing.
                (None, ReaderKind::Trigger { .. } | ReaderKind::Family(_))
                    if self.is_gone(named).await? => {}
                (None, _) => {
                    let summary = format!("ECS cannot describe {named}, which {reader} runs");
                    return Err(ErrorKind::Error.problem(summary).next("Try again."));
                }
            }
        }
        Ok(())
    }

    /// ECS has one error for a revision that does not exist and for one that it will not show.
    async fn is_gone(&self, named: &RevisionArn) -> Result<bool, AwsError> {
        let active = self.aws.revisions.newer_than(&RevisionArn(named.family().into())).await?;
        Ok(!active.iter().any(|it| named.is_bare() || it.short() == named.short()))
    }

    /// The revision that `named` stands for right now. Only a full ARN is ever found in the cache.
    pub async fn resolve(
        &self,
        named: &RevisionArn,
    ) -> Result<Option<(RevisionArn, Arc<Mentions>)>, AwsError> {
        let cache = &self.context.mention_cache;
        if let Some(mentions) = cache.lock().get(named) {
            return Ok(Some((named.clone(), mentions.clone())));
        }
        let described = eventually(|| self.aws.revisions.describe(named)).await?;
        Ok(described.map(|definition| {
            let mentions = Mentions::of(&definition, self.region(), self.context.account());
            let mentions = Arc::new(mentions);
            cache.lock().insert(definition.arn.clone(), mentions.clone());
            (definition.arn, mentions)
        }))
    }
}
