//! The `services` and `tasks` commands, which list what is running in ECS.

use super::args::ServiceArgs;
use super::flags::{check_arn_account, cluster_name};
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::text::format_age;
use crate::domain::{ErrorKind, Problem, RevisionArn, Service, Task};
use crate::report::json::{ContainerLogJson, ServiceJson, TaskJson};
use crate::report::{OutputFormat, plain};

/// How many lines `tasks --logs` prints for each container.
const LOG_LINES: i32 = 100;

impl Invocation<'_> {
    /// Runs `changeover services`: lists the services of `cluster`, or of every cluster.
    pub async fn services(&mut self, cluster: Option<&str>) -> Result<Exit, Problem> {
        let list_services = async |context: &Context| {
            let clusters = match cluster {
                Some(name_or_arn) => {
                    check_arn_account(name_or_arn, context.account())?;
                    vec![cluster_name(name_or_arn)]
                }
                None => context.clusters().await?,
            };
            let mut services = Vec::new();
            for cluster in clusters {
                services.extend(context.active_services(&cluster).await?);
            }
            Ok(services)
        };
        let (_, services) = self.connect_and_read("Listing services", list_services).await?;
        match self.format {
            OutputFormat::Json => {
                let document: Vec<_> = services
                    .iter()
                    .map(|service| ServiceJson::new(service, current_revision(service)))
                    .collect();
                self.console.print_json(&document);
            }
            OutputFormat::Text => {
                let rows = services.iter().map(|service| {
                    vec![
                        service.id.to_string(),
                        current_revision(service).unwrap_or_default().to_string(),
                        format!("{} of {}", service.running, service.desired),
                    ]
                });
                let headings = ["SERVICE", "REVISION", "TASKS"];
                self.console.print(plain::table_with_headings(&headings, rows));
            }
        }
        Ok(Exit::Done)
    }

    /// Runs `changeover tasks`: lists the tasks of a service, or prints the logs of the task whose
    /// ID starts with `logs_task_prefix`.
    pub async fn tasks(
        &mut self,
        services: &ServiceArgs,
        logs_task_prefix: Option<&str>,
    ) -> Result<Exit, Problem> {
        let service = services.exactly_one("tasks", self.host.config.cluster().as_deref())?;
        let list_tasks = async |context: &Context| {
            services.check_arn_accounts(context.account())?;
            context.tasks(&service).await
        };
        let (context, tasks) = self.connect_and_read("Listing tasks", list_tasks).await?;
        match logs_task_prefix {
            Some(prefix) => self.print_task_logs(&context, find_task(&tasks, prefix)?).await,
            None => self.print_tasks(&context, &tasks),
        }
        Ok(Exit::Done)
    }

    fn print_tasks(&mut self, context: &Context, tasks: &[Task]) {
        let stop_reason =
            |task: &Task| task.stop_reason.as_deref().map(|reason| context.aws.mask.apply(reason));
        match self.format {
            OutputFormat::Json => {
                let document: Vec<_> =
                    tasks.iter().map(|task| TaskJson::new(task, stop_reason(task))).collect();
                self.console.print_json(&document);
            }
            OutputFormat::Text => {
                let now = self.host.clock.now();
                let rows = tasks.iter().map(|task| {
                    let age = task.created_at.map(|created_at| format_age(created_at, now));
                    vec![
                        task.short_id().into(),
                        task.revision.to_string(),
                        task.status.clone(),
                        task.health.as_str().into(),
                        age.unwrap_or_default(),
                        stop_reason(task).unwrap_or_default(),
                    ]
                });
                let headings = ["TASK", "REVISION", "STATUS", "HEALTH", "AGE", "REASON"];
                self.console.print(plain::table_with_headings(&headings, rows));
            }
        }
    }

    async fn print_task_logs(&mut self, context: &Context, task: &Task) {
        let mut logs = Vec::new();
        for container in &task.containers {
            logs.push((&container.name, context.log_tail(task, &container.name, LOG_LINES).await));
        }
        match self.format {
            OutputFormat::Json => {
                let document: Vec<_> =
                    logs.iter().map(|(name, log)| ContainerLogJson::new(name, log)).collect();
                self.console.print_json(&document);
            }
            OutputFormat::Text => {
                for (name, log) in logs {
                    let mut lines = vec![format!("Container {name}")];
                    match log {
                        Ok(log) => lines.extend(log.iter().map(|line| format!("| {line}"))),
                        Err(problem) => lines.push(format!("Log unavailable: {}", problem.summary)),
                    }
                    self.console.print(lines);
                }
            }
        }
    }
}

/// Returns the revision of the service's primary deployment, or else of its first deployment.
fn current_revision(service: &Service) -> Option<RevisionArn> {
    let deployment = service.primary().or(service.deployments.first())?;
    Some(deployment.revision.clone())
}

/// Returns the only task whose ID starts with `prefix`.
fn find_task<'a>(tasks: &'a [Task], prefix: &str) -> Result<&'a Task, Problem> {
    let matching: Vec<_> = tasks.iter().filter(|task| task.id.starts_with(prefix)).collect();
    let summary = match matching[..] {
        [task] => return Ok(task),
        [] => format!("no task ID starts with \"{prefix}\""),
        _ => format!("more than one task ID starts with \"{prefix}\""),
    };
    Err(ErrorKind::Input.problem(summary).next("Run the command without --logs to list the tasks."))
}
