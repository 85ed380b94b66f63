//! Finds the task definitions that something unknown may run.

use std::collections::BTreeSet;

use async_trait::async_trait;

use crate::aws::AwsError;
use crate::context::FamilyCounts;
use crate::domain::{Reader, ReaderKind, RevisionArn, SearchArea, Service};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

/// The latest revision of each family that no service runs, and of each family that one of the
/// scan's known services runs.
pub struct Families;

#[async_trait]
impl ReaderSource for Families {
    fn area(&self) -> SearchArea {
        SearchArea::Families
    }

    fn actions(&self) -> &'static [&'static str] {
        &["ecs:ListTaskDefinitions", "ecs:DescribeTaskDefinition"]
    }

    fn is_required(&self) -> bool {
        true
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let list_families = async {
            match scan.active_revisions().await?.all_families() {
                Some(families) => Ok(families),
                None => scan.aws.revisions.families().await,
            }
        };
        let (families, services) = futures::try_join!(list_families, scan.services())?;
        let deployed = families_of(services.iter());
        let known = families_of(services.iter().filter(|it| scan.known_services.contains(&it.id)));

        let mut findings = Findings::default();
        for family in &families {
            let reader = if known.contains(family.as_str()) {
                let kind = ReaderKind::Undeployed(family.clone());
                Reader { uses_latest_revision: true, ..kind.into() }
            } else if deployed.contains(family.as_str()) {
                continue;
            } else {
                findings.count += 1;
                ReaderKind::Family(family.clone()).into()
            };
            findings.pending.push((reader, RevisionArn(family.clone())));
        }
        let counts = FamilyCounts { total: families.len(), needed: findings.pending.len() };
        scan.context.reader_cache.set_family_counts(&scan.account().region, counts);
        Ok(findings)
    }
}

fn families_of<'a>(services: impl Iterator<Item = &'a Service>) -> BTreeSet<&'a str> {
    services.flat_map(Service::revisions).map(RevisionArn::family).collect()
}
