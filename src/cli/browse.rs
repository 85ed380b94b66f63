//! `services` and `tasks`: what the TUI's pickers and its table of tasks show.

use serde_json::json;

use super::args::Services;
use super::flags::check_arn;
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::text::age;
use crate::domain::{ErrorKind, Problem, Service, Task};
use crate::report::plain;

const LOG_LINES: i32 = 100;

impl Invocation<'_> {
    pub async fn services(&mut self, cluster: Option<&str>) -> Result<Exit, Problem> {
        let listing = async |context: &Context| {
            let (clusters, mut all) = match cluster {
                Some(name) => (
                    check_arn(name, context.account())
                        .map(|()| name.rsplit('/').take(1).map(String::from).collect())?,
                    Vec::new(),
                ),
                None => (context.clusters().await?, Vec::new()),
            };
            for cluster in clusters {
                all.extend(context.services(&cluster).await?);
            }
            Ok(all)
        };
        let (_, services) = self.look("Listing services", listing).await?;
        let revision =
            |it: &Service| it.primary().or(it.deployments.first()).map(|it| it.revision.clone());
        if self.json {
            let service = |it: &Service| json!({"cluster": it.id.cluster, "service": it.id.name, "revision": revision(it), "desired": it.desired, "running": it.running});
            self.console.json(&services.iter().map(service).collect());
        } else {
            let row = |it: &Service| {
                vec![
                    it.id.to_string(),
                    revision(it).unwrap_or_default().to_string(),
                    format!("{} of {}", it.running, it.desired),
                ]
            };
            self.console
                .result(plain::headed(&["SERVICE", "REVISION", "TASKS"], services.iter().map(row)));
        }
        Ok(Exit::Done)
    }

    pub async fn tasks(
        &mut self,
        services: &Services,
        logs: Option<&str>,
    ) -> Result<Exit, Problem> {
        let service = services.only("tasks", self.host.config.cluster().as_deref())?;
        let listing = async |context: &Context| {
            services.check_arns(context.account())?;
            context.tasks(&service).await
        };
        let (context, tasks) = self.look("Listing tasks", listing).await?;
        if let Some(prefix) = logs {
            return self.logs(&context, &tasks, prefix).await;
        }
        let reason = |task: &Task| task.stop_reason.as_deref().map(|it| context.aws.mask.apply(it));
        if self.json {
            let task = |it: &Task| json!({"id": it.id, "revision": it.revision, "status": it.status, "health": it.health.word(), "created_at": it.created_at, "reason": reason(it)});
            self.console.json(&tasks.iter().map(task).collect());
        } else {
            let row = |it: &Task| {
                let age =
                    it.created_at.map(|at| age(at, self.host.clock.now())).unwrap_or_default();
                vec![
                    it.short_id().into(),
                    it.revision.to_string(),
                    it.status.clone(),
                    it.health.word().into(),
                    age,
                    reason(it).unwrap_or_default(),
                ]
            };
            self.console.result(plain::headed(
                &["TASK", "REVISION", "STATUS", "HEALTH", "AGE", "REASON"],
                tasks.iter().map(row),
            ));
        }
        Ok(Exit::Done)
    }

    async fn logs(
        &mut self,
        context: &Context,
        tasks: &[Task],
        prefix: &str,
    ) -> Result<Exit, Problem> {
        let [task] = Vec::from_iter(tasks.iter().filter(|task| task.id.starts_with(prefix)))[..]
        else {
            return Err(ErrorKind::Input
                .problem(format!("\"{prefix}\" does not start the id of exactly one task"))
                .next("Leave out --logs to list them."));
        };
        let mut logs = Vec::new();
        for container in &task.containers {
            logs.push((&container.name, context.log_tail(task, &container.name, LOG_LINES).await));
        }
        if self.json {
            let log = |(name, log): &(_, Result<_, Problem>)| json!({"container": name, "lines": log.as_ref().ok(), "problem": log.as_ref().err().map(Problem::in_brief)});
            self.console.json(&logs.iter().map(log).collect());
            return Ok(Exit::Done);
        }
        for (name, log) in logs {
            let lines = log.map_or_else(
                |it| vec![format!("Unknown: {}", it.summary)],
                |it| it.iter().map(|line| format!("| {line}")).collect(),
            );
            self.console.result([format!("Container {name}")].into_iter().chain(lines));
        }
        Ok(Exit::Done)
    }
}
