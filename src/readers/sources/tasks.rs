//! Finds the running ECS tasks.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use crate::aws::{AwsError, concurrently};
use crate::domain::{ReaderKind, SearchArea, ServiceRef};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

/// The tasks that belong to no service or daemon. The oldest of each cluster and revision stands
/// for them all. The tasks of services are only recorded.
pub struct Tasks;

#[async_trait]
impl ReaderSource for Tasks {
    fn area(&self) -> SearchArea {
        SearchArea::Tasks
    }

    fn actions(&self) -> &'static [&'static str] {
        &["ecs:ListTasks", "ecs:DescribeTasks"]
    }

    fn is_required(&self) -> bool {
        true
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let clusters = scan.clusters().await?;
        let listings = clusters.iter().map(|cluster| scan.aws.services.tasks_in_cluster(cluster));
        let (by_cluster, services) = futures::try_join!(concurrently(listings), scan.services())?;
        let service_ids: BTreeSet<_> = services.iter().map(|service| &service.id).collect();

        let mut findings = Findings::default();
        let mut by_service = BTreeMap::<_, Vec<_>>::new();
        for (cluster, mut tasks) in clusters.iter().zip(by_cluster) {
            tasks.sort_by_key(|task| task.created_at);
            let mut seen_revisions = BTreeSet::new();
            for task in tasks.into_iter().filter(|task| !task.is_stopped()) {
                let service_name = task.group.strip_prefix("service:").map(String::from);
                let owner = service_name.map(|name| ServiceRef { cluster: cluster.clone(), name });
                if let Some(owner) = owner.filter(|owner| service_ids.contains(owner)) {
                    by_service.entry(owner).or_default().push(task);
                } else if !task.revision.0.contains(":daemon-task-definition/") {
                    findings.count += 1;
                    if seen_revisions.insert(task.revision.clone()) {
                        let created_at = task.created_at.map(|time| (task.id.clone(), time));
                        findings.inventory.task_created_at.extend(created_at);
                        let kind = ReaderKind::Task { cluster: cluster.clone(), id: task.id };
                        findings.pending.push((kind.into(), task.revision));
                    }
                }
            }
        }
        findings.inventory.tasks =
            by_service.into_iter().map(|(id, tasks)| (id, tasks.into())).collect();
        Ok(findings)
    }
}
