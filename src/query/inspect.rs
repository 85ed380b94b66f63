//! A service's secrets and their live state. It reads no value and changes nothing.

use std::collections::BTreeSet;

use crate::context::Context;
use crate::domain::{
    Coverage, Problem, RevisionArn, SecretListing, SecretReaders, ServiceRef, Task, Usage,
};

pub struct Inspection {
    pub service: ServiceRef,
    pub revision: RevisionArn,
    pub variables: Vec<Variable>,
    /// How far the search for other readers went, or why it failed.
    pub coverage: Result<Coverage, Problem>,
}

pub struct Variable {
    pub usage: Usage,
    /// `None` if it is missing, or is no parameter of this account and region.
    pub listing: Option<SecretListing>,
    /// The operator may not look at it.
    pub hidden: bool,
    /// Running tasks that began before its last change, and so may have an earlier value.
    pub stale_tasks: usize,
    pub others: Option<SecretReaders>,
}

impl Variable {
    pub fn is_missing(&self) -> bool {
        self.usage.reference.name().is_some() && self.listing.is_none() && !self.hidden
    }
}

impl Context {
    pub async fn inspect(
        &self,
        id: &ServiceRef,
        regions: &BTreeSet<String>,
    ) -> Result<Inspection, Problem> {
        let revision = self.current_revision(id).await?;
        let definition = self.definition(&revision).await?;
        let names = Vec::from_iter(definition.parameters(self.account()));
        let mut found = self.look_up(names.clone()).await?;
        self.replaced_in(&definition)
            .await?
            .iter()
            .for_each(|name| drop(found.listed.remove(name)));
        let ids = self.aws.services.task_ids(id, true).await?;
        let mut tasks = self.aws.services.tasks(id, &ids).await?;
        tasks.retain(|task| task.revision == revision);
        let evidence = self.readers(&names, regions).await;
        let evidence = evidence.map(|all| all.without(|reader| reader.service() == Some(id)));

        let variable = |usage: Usage| {
            let name = usage.reference.name();
            let listing = name.and_then(|name| found.listed.get(name)).cloned();
            let follows = usage.reference.pin().is_none();
            Variable {
                hidden: name.is_some_and(|name| found.hidden.contains_key(name)),
                stale_tasks: listing.as_ref().filter(|_| follows).map_or(0, |it| stale(&tasks, it)),
                others: name.and_then(|name| evidence.as_ref().ok()?.of(name)).cloned(),
                listing,
                usage,
            }
        };
        let usages = Usage::distinct(definition.usages(self.account()));
        Ok(Inspection {
            service: id.clone(),
            revision,
            variables: usages.into_iter().map(variable).collect(),
            coverage: evidence.map(|evidence| evidence.coverage),
        })
    }
}

/// How many of `tasks` run, and began before the parameter last changed.
pub(super) fn stale<'a>(
    tasks: impl IntoIterator<Item = &'a Task>,
    parameter: &SecretListing,
) -> usize {
    let began =
        tasks.into_iter().filter(|task| task.is_serving()).filter_map(|task| task.created_at);
    began.filter(|began| Some(*began) < parameter.edition.written_at).count()
}
