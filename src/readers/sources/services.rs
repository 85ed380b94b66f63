//! Finds the ECS services.

use std::collections::BTreeSet;

use async_trait::async_trait;

use crate::aws::AwsError;
use crate::domain::{Controller, Mentions, Reader, ReaderKind, SearchArea};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

/// Every deployment of every service, and its Service Connect and Express Mode settings.
pub struct Services;

#[async_trait]
impl ReaderSource for Services {
    fn area(&self) -> SearchArea {
        SearchArea::Services
    }

    fn actions(&self) -> &'static [&'static str] {
        &[
            "ecs:ListClusters",
            "ecs:ListServices",
            "ecs:DescribeServices",
            "ecs:DescribeTaskDefinition",
            "ecs:DescribeExpressGatewayService",
        ]
    }

    fn is_required(&self) -> bool {
        true
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let services = scan.services().await?;
        let mut findings = Findings { count: services.len(), ..Findings::default() };
        for service in services {
            let id = &service.id;
            if service.controller == Controller::CodeDeploy {
                findings.inventory.code_deploy_services.insert(id.clone());
            }
            for revision in service.revisions().collect::<BTreeSet<_>>() {
                let is_being_replaced =
                    service.primary().is_some_and(|primary| primary.revision != *revision);
                let reader = Reader { is_being_replaced, ..ReaderKind::Service(id.clone()).into() };
                findings.pending.push((reader, revision.clone()));
            }
            if service.service_connect_references().next().is_some() {
                let mut mentions = Mentions::default();
                for text in service.service_connect_references() {
                    scan.add_parameter(&mut mentions, None, text);
                }
                findings.add(ReaderKind::ServiceConnect(id.clone()), mentions);
            }
            if let Some(arn) = &service.express_arn {
                let definition = scan.aws.managed.express_definition(arn).await?;
                findings.add(ReaderKind::Express(id.clone()), scan.mentions_in(&definition));
            }
        }
        Ok(findings)
    }
}
