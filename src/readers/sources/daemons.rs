//! Finds the ECS managed daemons.

use async_trait::async_trait;

use crate::aws::{AwsError, AwsErrorKind, concurrently};
use crate::domain::{Reader, ReaderKind, SearchArea};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

/// The current revisions of each managed daemon. Daemons are part of ECS, so a failure ends the
/// search, unless the endpoint does not support them at all, or the operator may not read them.
pub struct Daemons;

#[async_trait]
impl ReaderSource for Daemons {
    fn area(&self) -> SearchArea {
        SearchArea::Daemons
    }

    fn actions(&self) -> &'static [&'static str] {
        &[
            "ecs:ListDaemons",
            "ecs:DescribeDaemon",
            "ecs:DescribeDaemonRevisions",
            "ecs:DescribeDaemonTaskDefinition",
        ]
    }

    fn is_required(&self) -> bool {
        true
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let clusters = scan.clusters().await?;
        let arns: Vec<_> = clusters.iter().map(|cluster| scan.cluster_arn(cluster)).collect();
        let mut findings = Findings::default();
        let by_cluster =
            match concurrently(arns.iter().map(|arn| scan.aws.managed.daemons(arn))).await {
                Err(error) if error.is_unsupported() || error.kind == AwsErrorKind::Denied => {
                    if error.kind == AwsErrorKind::Denied {
                        findings.inventory.daemons_denial = Some(error.clone().into());
                    }
                    return Ok(Findings { failure: Some(error), ..findings });
                }
                listings => listings?,
            };
        for (cluster, daemons) in clusters.iter().zip(by_cluster) {
            findings.count += daemons.len();
            for daemon in daemons {
                let kind = ReaderKind::Daemon { cluster: cluster.clone(), name: daemon.name };
                for definition in daemon.definitions {
                    let revision = Some(definition.arn.clone());
                    let reader = Reader { revision, ..kind.clone().into() };
                    findings.add(reader, scan.mentions_in(&definition));
                }
            }
        }
        Ok(findings)
    }
}
