//! The search for readers. No AWS API lists them, so it looks at all that can start a task.

mod region;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use jiff::Timestamp;

use self::region::Survey;
use crate::aws::{AwsError, Fault, Partial};
use crate::context::Context;
use crate::domain::{
    Census, Coverage, Evidence, Gap, Launcher, Mentions, Place, Problem, RevisionArn, SecretName,
    ServiceRef, Tier, hinting_words,
};
use crate::store::Digests;

/// From an earlier process, by revision and the time of its deployment.
type Recalled = BTreeMap<(RevisionArn, Timestamp), Arc<Mentions>>;

/// Each name, and with whom it is shared.
type Shares = Partial<(SecretName, String)>;

impl Context {
    /// Of this region and of `regions`. A listing may lag, so `sure` are looked up by name.
    pub async fn census(
        &self,
        regions: &BTreeSet<String>,
        sure: &[ServiceRef],
    ) -> Result<Census, Problem> {
        self.census_recalling(&Recalled::new(), regions, sure).await
    }

    /// The part of a census that covers services and running tasks.
    pub async fn scan_services(
        &self,
        regions: &BTreeSet<String>,
        sure: &[ServiceRef],
    ) -> Result<Census, Problem> {
        let others = regions.iter().filter(|region| **region != self.account().region);
        let others = others.map(|region| Survey::new(self, self.aws.in_region(region)).scan(&[]));
        let home = Survey::new(self, self.aws.clone()).scan(sure);
        let (mut census, others) = futures::try_join!(home, try_join_all(others))?;
        others.into_iter().for_each(|other| census.absorb(other));
        Ok(census)
    }

    async fn census_recalling(
        &self,
        recalled: &Recalled,
        regions: &BTreeSet<String>,
        sure: &[ServiceRef],
    ) -> Result<Census, Problem> {
        let _searching = self.meter.errand();
        let abroad = regions.iter().filter(|region| **region != self.account().region);
        let abroad =
            abroad.map(|region| Survey::new(self, self.aws.in_region(region)).take(&[], recalled));
        let home = Survey::new(self, self.aws.clone()).take(sure, recalled);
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
    ) -> Result<Evidence, Problem> {
        let Digests { mut asked, mut revisions } = self.cache.load(self.account());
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
            .filter(|(reader, _)| matches!(reader.launcher, Launcher::Service(_)));
        let revisions = deployed.filter_map(|(reader, mentions)| {
            let (revision, at) = census.deployed_at.get_key_value(reader.revision.as_ref()?)?;
            Some((revision.clone(), (*at, mentions.digest(&asked)?)))
        });
        self.cache.save(self.account(), &Digests { revisions: revisions.collect(), asked });
        self.evidence(&census, names).await
    }

    /// What `census` has on `names`, and with whom they are shared.
    pub async fn evidence(
        &self,
        census: &Census,
        names: &[SecretName],
    ) -> Result<Evidence, Problem> {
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
        Partial::of(asking.collect()).await
    }

    pub async fn mentions(
        &self,
        revision: &RevisionArn,
    ) -> Result<Option<Arc<Mentions>>, AwsError> {
        let survey = Survey::new(self, self.aws.clone());
        Ok(survey.resolve(revision).await?.map(|(_, mentions)| mentions))
    }
}

pub fn with_shares(mut evidence: Evidence, shares: Shares) -> Result<Evidence, AwsError> {
    for (name, with) in tolerate(shares, Place::Shares, None, &mut evidence.coverage)? {
        evidence.add(&name, Launcher::Share(with).into());
    }
    Ok(evidence)
}

/// A place outside ECS that cannot be searched is a gap, not the end of the search.
fn tolerate<T>(
    Partial { found, failure }: Partial<T>,
    place: Place,
    region: Option<String>,
    coverage: &mut Coverage,
) -> Result<Vec<T>, AwsError> {
    if failure.is_none() || !found.is_empty() {
        coverage.count(place, found.len());
    }
    match failure {
        Some(error) if error.fault == Fault::Credentials => return Err(error),
        Some(error) => coverage.gaps.push(Gap { place, region, why: error.in_brief() }),
        None => {}
    }
    Ok(found)
}
