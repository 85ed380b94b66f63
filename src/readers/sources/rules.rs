//! Finds the EventBridge rules that run ECS tasks.

use async_trait::async_trait;

use crate::aws::{AwsError, Trigger};
use crate::domain::{ReaderKind, SearchArea};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

/// The ECS targets of the rules on every event bus.
pub struct Rules;

#[async_trait]
impl ReaderSource for Rules {
    fn area(&self) -> SearchArea {
        SearchArea::Rules
    }

    fn actions(&self) -> &'static [&'static str] {
        &["events:ListEventBuses", "events:ListRuleNamesByTarget", "events:ListTargetsByRule"]
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let clusters = scan.clusters().await?;
        let arns: Vec<_> = clusters.iter().map(|cluster| scan.cluster_arn(cluster)).collect();
        Ok(Findings::of(scan.aws.triggers.rules(&arns).await, |findings, rule| {
            let Trigger { id, cluster, task_definition, .. } = rule;
            findings.add_launcher(scan, ReaderKind::Trigger { id, cluster }, &task_definition.0);
        }))
    }
}
