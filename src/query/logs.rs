//! Tasks and their logs. A container may print what it was given, so the mask learns that first.

use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::Mutex;

use crate::aws::{AwsError, AwsErrorKind};
use crate::context::Context;
use crate::domain::{
    ErrorKind, Problem, SecretName, SecretVersion, ServiceRef, Task, TaskDefinition, VersionId,
    VersionSelector,
};

/// How far back to look for the value that a task began with.
const EARLIER_VERSIONS: usize = 5;

/// What a definition's references select now, `None` where that is gone. Those that the operator
/// may not read are left out.
type Selected = Vec<(SecretName, Option<SecretVersion>)>;

type Selectors = BTreeSet<(SecretName, Option<VersionSelector>)>;

#[derive(Default)]
pub struct MaskedReferences(Mutex<Selectors>);

impl Context {
    /// Those that run, and those that ECS still remembers.
    pub async fn tasks(&self, id: &ServiceRef) -> Result<Vec<Task>, Problem> {
        self.service(id).await?;
        let services = &self.aws.services;
        let ids =
            [services.task_ids(id, true).await?, services.task_ids(id, false).await?].concat();
        let mut tasks = services.tasks(id, &Vec::from_iter(BTreeSet::from_iter(ids))).await?;
        tasks.sort_by_key(|task| std::cmp::Reverse(task.created_at));
        let learned = MaskedReferences::default();
        for revision in BTreeSet::from_iter(tasks.iter().map(|task| &task.revision)) {
            self.learn_values(&self.definition(revision).await?, &learned).await?;
        }
        Ok(tasks)
    }

    /// The last lines that a container printed, with its task's values masked, as far as the
    /// operator may read them.
    pub async fn log_tail(
        &self,
        task: &Task,
        container: &str,
        lines: i32,
    ) -> Result<Vec<String>, Problem> {
        let definition = self.definition(&task.revision).await?;
        let Some((group, stream)) = definition.log_stream(container, &task.id) else {
            return Err(ErrorKind::Error.problem(format!(
                "container {container} does not log to CloudWatch with awslogs and a stream prefix"
            )));
        };
        for (name, edition) in self.select(&self.selectors(&definition)).await? {
            if !self.learn_back_to(task, &name, edition).await? {
                return Err(ErrorKind::Refused.problem(format!(
                    "the value that this task got from {name} is gone, so it could not be masked; \
                     read stream {stream} of {group} in CloudWatch"
                )));
            }
        }
        Ok(self.aws.signals.log_tail(&group, &stream, lines).await?.unwrap_or_default())
    }

    /// Services that share secrets read each of them once.
    pub async fn learn_values(
        &self,
        definition: &TaskDefinition,
        learned: &MaskedReferences,
    ) -> Result<(), AwsError> {
        let mut learned = learned.0.lock().await;
        let mut wanted = &self.selectors(definition) - &learned;
        self.select(&wanted).await?;
        learned.append(&mut wanted);
        Ok(())
    }

    fn selectors(&self, definition: &TaskDefinition) -> Selectors {
        let references = definition.usages(self.account()).into_iter().map(|it| it.reference);
        references.filter_map(|it| Some((it.name()?.clone(), it.pin()))).collect()
    }

    async fn select(&self, wanted: &Selectors) -> Result<Selected, AwsError> {
        let secrets = &self.aws.secrets;
        let names = Vec::from_iter(wanted.iter().map(|(name, _)| name.clone()));
        let all: Option<BTreeMap<_, _>> = permitted(secrets.read(&names).await)?;

        let mut selected = Selected::new();
        for (name, pin) in wanted.iter().cloned() {
            let edition = match (&all, pin) {
                (Some(all), None) => Some(all.get(&name).map(|it| it.edition)),
                // One name that is denied fails its whole batch.
                (_, pin) => permitted(secrets.read_pinned(&name, &pin.unwrap_or_default()).await)?
                    .map(|stored| stored.map(|it| it.edition)),
            };
            selected.extend(edition.map(|edition| (name, edition)));
        }
        Ok(selected)
    }

    /// Reads earlier versions until one is older than `task`, and says whether it found one.
    async fn learn_back_to(
        &self,
        task: &Task,
        name: &SecretName,
        mut edition: Option<SecretVersion>,
    ) -> Result<bool, AwsError> {
        let previous = VersionSelector { version: None, stage: Some("AWSPREVIOUS".into()) };
        // A secret's version can be older than the task, and still have become current after it.
        if edition.is_some_and(|it| !name.is_in_ssm() && it.written_at <= task.created_at) {
            permitted(self.aws.secrets.read_pinned(name, &previous).await)?;
        }
        for _ in 0..=EARLIER_VERSIONS {
            let Some(SecretVersion { version, written_at, .. }) = edition else { break };
            if written_at <= task.created_at {
                return Ok(true);
            }
            let earlier = match version {
                VersionId::Number(..=1) => break,
                VersionId::Number(it) => {
                    VersionSelector { version: Some((it - 1).to_string()), stage: None }
                }
                VersionId::Id(_) => previous.clone(),
            };
            let stored = permitted(self.aws.secrets.read_pinned(name, &earlier).await)?;
            edition = stored.flatten().map(|it| it.edition);
        }
        Ok(false)
    }
}

fn permitted<T>(reply: Result<T, AwsError>) -> Result<Option<T>, AwsError> {
    match reply {
        Err(error) if matches!(error.fault, AwsErrorKind::Denied | AwsErrorKind::Rejected) => {
            Ok(None)
        }
        reply => reply.map(Some),
    }
}
