//! Runs sources of readers in one region, and gives them the listings that several of them need.

use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::sync::OnceCell;

use super::SearchRequest;
use super::revisions::{UnknownTaskDefinition, add_pending};
use super::source::{Findings, ReaderSource};
use crate::aws::{ActiveRevisions, Aws, AwsError, AwsErrorKind, concurrently};
use crate::context::{Context, FamilyCounts};
use crate::domain::{
    Account, ErrorKind, Inventory, Mentions, Problem, Reference, RevisionArn, SearchGap,
    SecretName, Service, ServiceRef, TaskDefinition,
};

/// Why the scan of a region could not be completed.
#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    /// A call that the scan cannot do without has failed.
    #[error(transparent)]
    Aws(#[from] AwsError),
    /// A workload runs a task definition that ECS does not return, so its secrets are unknown.
    #[error(transparent)]
    UnknownTaskDefinition(#[from] Box<UnknownTaskDefinition>),
}

impl From<ScanError> for Problem {
    fn from(error: ScanError) -> Self {
        match error {
            ScanError::Aws(error) => error.into(),
            ScanError::UnknownTaskDefinition(_) => {
                ErrorKind::Error.problem(error.to_string()).next("Try again.").with_source(error)
            }
        }
    }
}

/// One scan of one region.
pub struct Scan<'a> {
    pub context: &'a Context,
    /// The clients for the region.
    pub aws: Aws,
    /// The services that are included even if the listing omits them.
    pub known_services: &'a [ServiceRef],
    /// Whether a write depends on the result.
    pub is_for_write: bool,
    /// The secrets that are searched for. It is empty for a source that scans a whole region.
    pub names: &'a [SecretName],
    /// The time of the oldest read that matters.
    pub reads_since: Timestamp,
    clusters: OnceCell<Result<Vec<String>, AwsError>>,
    services: OnceCell<Result<Vec<Service>, AwsError>>,
    active_revisions: OnceCell<Result<ActiveRevisions, AwsError>>,
}

impl<'a> Scan<'a> {
    /// Prepares to search for what reads `names`, which are in the home region.
    pub fn of_secrets(context: &'a Context, names: &'a [SecretName], since: Timestamp) -> Self {
        Self {
            context,
            aws: context.aws.clone(),
            known_services: &[],
            is_for_write: false,
            names,
            reads_since: since,
            clusters: OnceCell::new(),
            services: OnceCell::new(),
            active_revisions: OnceCell::new(),
        }
    }

    /// Prepares to scan the workloads of `region`, or of the home region.
    pub fn of_region(
        context: &'a Context,
        region: Option<&str>,
        request: &'a SearchRequest,
    ) -> Self {
        let home = Self::of_secrets(context, &[], context.clock.now());
        let is_for_write = request.is_for_write;
        match region {
            Some(region) => Self { aws: context.aws.in_region(region), is_for_write, ..home },
            None => Self { known_services: &request.known_services, is_for_write, ..home },
        }
    }

    /// Returns this scan as if the region had only these clusters.
    pub fn limited_to(self, clusters: &[String]) -> Self {
        Self { clusters: Ok(clusters.to_vec()).into(), ..self }
    }

    /// Runs `sources` at the same time, and then reads the task definitions that they found.
    pub async fn run(&self, sources: &[&dyn ReaderSource]) -> Result<Inventory, ScanError> {
        let scans = sources.iter().map(|source| self.context.progress.track(self.run_one(*source)));
        let mut inventory = Inventory::default();
        let mut pending = Vec::new();
        for findings in try_join_all(scans).await? {
            inventory = inventory.merge(findings.inventory);
            pending.extend(findings.pending);
        }
        add_pending(self, &pending, &mut inventory).await?;

        inventory.coverage.regions.push(self.account().region.clone());
        if self.account() != self.context.account() {
            let region = Some(self.account().region.clone());
            let readers = inventory.workloads.iter_mut().map(|(reader, _)| &mut reader.region);
            let gaps = inventory.coverage.gaps.iter_mut().map(|gap| &mut gap.region);
            readers.chain(gaps).for_each(|place| place.clone_from(&region));
            // These identify a service by its cluster and name alone.
            inventory.tasks.clear();
            inventory.code_deploy_services.clear();
        }
        Ok(inventory)
    }

    /// Runs one source, and records what it covered. The failure of an optional source is a gap in
    /// that coverage, unless the credentials caused it.
    async fn run_one(&self, source: &dyn ReaderSource) -> Result<Findings, AwsError> {
        let mut findings = match source.scan(self).await {
            Err(error) if !source.is_required() => {
                Findings { failure: Some(error), ..Findings::default() }
            }
            result => result?,
        };
        let area = source.area();
        let coverage = &mut findings.inventory.coverage;
        if findings.failure.is_none() || findings.count > 0 {
            coverage.add_count(area, findings.count);
        }
        let reason = match findings.failure.take() {
            Some(error) if error.kind == AwsErrorKind::Credentials => return Err(error),
            Some(error) => Some(error.short_reason()),
            None => findings.gap.take(),
        };
        coverage.gaps.extend(reason.map(|reason| SearchGap { area, region: None, reason }));
        Ok(findings)
    }

    /// Returns the account and the region that is scanned.
    pub fn account(&self) -> &Account {
        &self.aws.identity.account
    }

    /// Returns the ARN that a revision or a family has in this region.
    pub fn full_arn(&self, revision: &RevisionArn) -> RevisionArn {
        RevisionArn(self.account().arn("ecs", &format!("task-definition/{}", revision.short())))
    }

    /// Returns the ARN of the cluster `name`.
    pub fn cluster_arn(&self, name: &str) -> String {
        self.account().arn("ecs", &format!("cluster/{name}"))
    }

    /// Summarizes the containers of a workload in this region.
    pub fn mentions_in(&self, definition: &TaskDefinition) -> Mentions {
        Mentions::from_definition(definition, self.account(), self.context.account())
    }

    /// Adds a reference to `mentions`. Text that is not an ARN is the name of a parameter.
    pub fn add_parameter(&self, mentions: &mut Mentions, variable: Option<&str>, text: &str) {
        let reference = Reference::parse(text, self.account());
        mentions.add_reference(variable.map(Into::into), text, &reference, self.context.account());
    }

    /// Adds a reference to `mentions`. Text that is not an ARN is a name in Secrets Manager.
    pub fn add_secret(&self, mentions: &mut Mentions, variable: Option<&str>, text: &str) {
        let reference = Reference::parse_secrets_manager_id(text, self.account());
        mentions.add_reference(variable.map(Into::into), text, &reference, self.context.account());
    }

    /// Returns the names of the region's clusters.
    pub async fn clusters(&self) -> Result<&[String], AwsError> {
        let listing = self.clusters.get_or_init(|| self.aws.services.clusters()).await;
        listing.as_deref().map_err(Clone::clone)
    }

    /// Returns the services of all clusters.
    pub async fn services(&self) -> Result<&[Service], AwsError> {
        self.services.get_or_init(|| self.list_services()).await.as_deref().map_err(Clone::clone)
    }

    async fn list_services(&self) -> Result<Vec<Service>, AwsError> {
        let list = |cluster| self.context.progress.track(self.aws.services.in_cluster(cluster));
        let clusters = self.clusters().await?.iter().map(String::as_str);
        let by_cluster = concurrently(clusters.map(list)).await?;
        let mut services: Vec<_> = by_cluster.into_iter().flatten().flatten().collect();
        for id in self.known_services {
            if services.iter().all(|service| service.id != *id) {
                services.extend(self.aws.services.describe(id).await?);
            }
        }
        Ok(services)
    }

    /// Returns as much of the list of ACTIVE revisions as is cheaper to read than to do without.
    ///
    /// One call lists 100 revisions, and shows which cached revisions are still the latest of their
    /// families. Describing a family takes a call too, so that is cheaper where families have very
    /// many revisions, and in a first search, which has to describe them anyway.
    pub async fn active_revisions(&self) -> Result<&ActiveRevisions, AwsError> {
        let list = async || {
            let counts = self.context.reader_cache.family_counts(&self.account().region);
            let Some(FamilyCounts { total, needed }) = counts.filter(|it| it.needed > 0) else {
                return Ok(ActiveRevisions::default());
            };
            // The allowance gets the listing past a few families with very many revisions.
            let allowance = needed / 20;
            let is_worthwhile =
                |pages, families| pages <= allowance + families * needed / total.max(1);
            match self.aws.revisions.active(is_worthwhile).await {
                Err(error) if error.is_denied_or_rejected() => Ok(ActiveRevisions::default()),
                listing => listing,
            }
        };
        self.active_revisions.get_or_init(list).await.as_ref().map_err(Clone::clone)
    }
}
