//! The search for readers. No AWS API lists them, so it looks at all that can start a task.

mod region;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use jiff::Timestamp;

use self::region::RegionScan;
use crate::aws::{AwsError, AwsErrorKind, PartialResult};
use crate::context::Context;
use crate::domain::{
    Coverage, Inventory, Mentions, Problem, ReaderKind, ReaderSearch, RevisionArn, SearchArea,
    SearchGap, SecretName, ServiceRef, Tier, hinting_words,
};
use crate::store::CachedRevisions;

/// From an earlier process, by revision and the time of its deployment.
type CachedDeployments = BTreeMap<(RevisionArn, Timestamp), Arc<Mentions>>;

/// Each name, and with whom it is shared.
type Shares = PartialResult<(SecretName, String)>;

impl Context {
    /// Of this region and of `regions`. A listing may lag, so `sure` are looked up by name.
    pub async fn census(
        &self,
        regions: &BTreeSet<String>,
        sure: &[ServiceRef],
    ) -> Result<Inventory, Problem> {
        self.census_recalling(&CachedDeployments::new(), regions, sure).await
    }

    /// The part of a census that covers services and running tasks.
    pub async fn scan_services(
        &self,
        regions: &BTreeSet<String>,
        sure: &[ServiceRef],
    ) -> Result<Inventory, Problem> {
        let others = regions.iter().filter(|region| **region != self.account().region);
        let others =
            others.map(|region| RegionScan::new(self, self.aws.in_region(region)).scan(&[]));
        let home = RegionScan::new(self, self.aws.clone()).scan(sure);
        let (mut census, others) = futures::try_join!(home, try_join_all(others))?;
        others.into_iter().for_each(|other| census.absorb(other));
        Ok(census)
    }

    async fn census_recalling(
        &self,
        recalled: &CachedDeployments,
        regions: &BTreeSet<String>,
        sure: &[ServiceRef],
    ) -> Result<Inventory, Problem> {
        let _searching = self.meter.errand();
        let abroad = regions.iter().filter(|region| **region != self.account().region);
        let abroad = abroad
            .map(|region| RegionScan::new(self, self.aws.in_region(region)).take(&[], recalled));
        let home = RegionScan::new(self, self.aws.clone()).take(sure, recalled);
        let (mut census, others) = futures::try_join!(home, try_join_all(abroad))?;
        others.into_iter().for_each(|other| census.absorb(other));
        Ok(census)
    }

    /// Everything that is seen to read `names`. Only this uses the cache on disk: what decides a
    /// deletion looks for itself.
    pub async fn readers(
        &self,
        names: &[SecretName],
        regions: &BTreeSet<String>,
    ) -> Result<ReaderSearch, Problem> {
        let CachedRevisions { mut asked, mut revisions } = self.cache.load(self.account());
        let wanted = BTreeSet::from_iter(names.iter().flat_map(hinting_words));
        let was_asked = wanted.is_subset(&asked);
        revisions.retain(|_, (_, digest)| was_asked || digest.is_whole);
        let recalled =
            revisions.into_iter().map(|(arn, (at, digest))| ((arn, at), Arc::new(digest.into())));
        let census = self.census_recalling(&recalled.collect(), regions, &[]).await?;

        asked.extend(wanted);
        let deployed = census
            .launchers
            .iter()
            .filter(|(reader, _)| matches!(reader.launcher, ReaderKind::Service(_)));
        let revisions = deployed.filter_map(|(reader, mentions)| {
            let (revision, at) = census.deployed_at.get_key_value(reader.revision.as_ref()?)?;
            Some((revision.clone(), (*at, mentions.digest(&asked)?)))
        });
        self.cache.save(self.account(), &CachedRevisions { revisions: revisions.collect(), asked });
        self.evidence(&census, names).await
    }

    /// What `census` has on `names`, and with whom they are shared.
    pub async fn evidence(
        &self,
        census: &Inventory,
        names: &[SecretName],
    ) -> Result<ReaderSearch, Problem> {
        Ok(with_shares(census.evidence(names), self.shares(names).await)?)
    }

    /// A parameter of the standard tier cannot be shared.
    pub async fn shares(&self, names: &[SecretName]) -> Shares {
        let described = match self.aws.secrets.describe(names).await {
            Ok(described) => described.into_iter(),
            Err(error) => return Err(error).into(),
        };
        let advanced = described.filter(|(_, metadata)| metadata.tier != Tier::Standard);
        let asking = advanced.map(|(name, _)| async move {
            let with = self.aws.secrets.shares(&name, self.account()).await?;
            Ok(with.into_iter().map(|whom| (name.clone(), whom)).collect())
        });
        PartialResult::of(asking.collect()).await
    }

    pub async fn mentions(
        &self,
        revision: &RevisionArn,
    ) -> Result<Option<Arc<Mentions>>, AwsError> {
        let survey = RegionScan::new(self, self.aws.clone());
        Ok(survey.resolve(revision).await?.map(|(_, mentions)| mentions))
    }
}

pub fn with_shares(mut evidence: ReaderSearch, shares: Shares) -> Result<ReaderSearch, AwsError> {
    for (name, with) in tolerate(shares, SearchArea::Shares, None, &mut evidence.coverage)? {
        evidence.add(&name, ReaderKind::Share(with).into());
    }
    Ok(evidence)
}

/// A place outside ECS that cannot be searched is a gap, not the end of the search.
fn tolerate<T>(
    PartialResult { found, failure }: PartialResult<T>,
    place: SearchArea,
    region: Option<String>,
    coverage: &mut Coverage,
) -> Result<Vec<T>, AwsError> {
    if failure.is_none() || !found.is_empty() {
        coverage.count(place, found.len());
    }
    match failure {
        Some(error) if error.fault == AwsErrorKind::Credentials => return Err(error),
        Some(error) => coverage.gaps.push(SearchGap { place, region, why: error.in_brief() }),
        None => {}
    }
    Ok(found)
}
