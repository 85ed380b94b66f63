//! Describes the secrets of one service. It reads no secret values and changes nothing.

use std::collections::BTreeSet;

use crate::context::{Context, SecretLookup};
use crate::domain::{
    Coverage, Problem, ReaderSearch, RevisionArn, SecretListing, SecretReaders, ServiceRef, Task,
    Usage,
};

/// The secrets that a service references, and their current state.
pub struct Inspection {
    pub service: ServiceRef,
    /// The task definition revision that the service runs.
    pub revision: RevisionArn,
    pub variables: Vec<Variable>,
    /// Which places were searched for other readers, or why the search failed.
    pub coverage: Result<Coverage, Problem>,
}

/// One reference from a task definition to a secret.
pub struct Variable {
    /// Where the task definition references the secret, and how.
    pub usage: Usage,
    /// The secret's metadata. `None` if the secret does not exist, may not be described, or is in
    /// another account or region.
    pub listing: Option<SecretListing>,
    /// Whether the operator is denied permission to describe the secret.
    pub is_access_denied: bool,
    /// How many running tasks started before the secret last changed, and may have an old value.
    pub stale_tasks: usize,
    /// What else uses the secret, or `None` if that is unknown.
    pub other_readers: Option<SecretReaders>,
}

impl Variable {
    /// Returns whether the secret is known not to exist.
    pub fn is_missing(&self) -> bool {
        self.usage.reference.name().is_some() && self.listing.is_none() && !self.is_access_denied
    }
}

impl Context {
    /// Describes the secrets of the service `id`. Other readers are searched for in this region
    /// and in `regions`.
    pub async fn inspect(
        &self,
        id: &ServiceRef,
        regions: &BTreeSet<String>,
    ) -> Result<Inspection, Problem> {
        let revision = self.current_revision(id).await?;
        let definition = self.task_definition(&revision).await?;
        let names: Vec<_> = definition.referenced_secrets(self.account()).into_iter().collect();
        let mut secrets = self.look_up_secrets(names.clone()).await?;
        // A secret that was created again counts as missing if it is referenced by its old ARN.
        for name in self.recreated_secrets(&definition).await? {
            secrets.listed.remove(&name);
        }
        let task_ids = self.aws.services.running_task_ids(id).await?;
        let mut tasks = self.aws.services.tasks(id, &task_ids).await?;
        tasks.retain(|task| task.revision == revision);
        let search = self.find_readers(&names, regions).await;
        let search =
            search.map(|search| search.without_readers(|reader| reader.service() == Some(id)));

        let variables = Usage::distinct(definition.usages(self.account()))
            .into_iter()
            .map(|usage| describe_variable(usage, &secrets, &tasks, search.as_ref().ok()))
            .collect();
        let coverage = search.map(|search| search.coverage);
        Ok(Inspection { service: id.clone(), revision, variables, coverage })
    }
}

fn describe_variable(
    usage: Usage,
    secrets: &SecretLookup,
    tasks: &[Task],
    search: Option<&ReaderSearch>,
) -> Variable {
    let name = usage.reference.name();
    let listing = name.and_then(|name| secrets.listed.get(name)).cloned();
    // A reference to a specific version is not affected by later changes.
    let stale_tasks = match &listing {
        Some(listing) if usage.reference.pinned_version().is_none() => {
            count_stale_tasks(tasks, listing)
        }
        _ => 0,
    };
    Variable {
        is_access_denied: name.is_some_and(|name| secrets.denied.contains_key(name)),
        other_readers: name.and_then(|name| search?.for_secret(name)).cloned(),
        stale_tasks,
        listing,
        usage,
    }
}

/// Returns how many of `tasks` are running, and started before `secret` last changed.
pub(super) fn count_stale_tasks<'a>(
    tasks: impl IntoIterator<Item = &'a Task>,
    secret: &SecretListing,
) -> usize {
    let Some(changed_at) = secret.version.written_at else { return 0 };
    tasks
        .into_iter()
        .filter(|task| task.is_serving())
        .filter(|task| task.created_at.is_some_and(|created_at| created_at < changed_at))
        .count()
}
