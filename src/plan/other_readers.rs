//! Predicts which readers of the old secrets a rotation leaves behind, and words the warnings.

use std::collections::{BTreeMap, BTreeSet};

use crate::context::Context;
use crate::domain::text::{list, list_all};
use crate::domain::{
    Inventory, Plan, Problem, Reader, ReaderKind, ReaderSearch, Scope, SecretName, SecretReaders,
};
use crate::readers::SearchRequest;

/// What the search for readers in step 5 is expected to find.
#[derive(Default)]
pub struct OtherReaders {
    /// The readers that the rotation does not update.
    pub search: ReaderSearch,
    pub warnings: Vec<String>,
    /// The denial that kept the daemons from being searched, if any.
    pub daemons_denial: Option<Problem>,
}

impl Context {
    /// Searches for the readers of the secrets that a rotation deletes or overwrites.
    pub async fn find_other_readers(
        &self,
        plan: &Plan,
        scope: &Scope,
    ) -> Result<OtherReaders, Problem> {
        let cleanup = &plan.cleanup;
        let mut names: Vec<_> =
            scope.to_clean_up.iter().filter(|name| !cleanup.retains(name)).cloned().collect();
        if plan.in_place {
            names.extend(scope.required_secrets().cloned());
        }
        let request = SearchRequest {
            known_services: scope.services(),
            ..SearchRequest::in_regions(&cleanup.regions)
        };
        let inventory =
            self.take_inventory_with_reads(&request, &names, cleanup.read_window).await?;
        let inventory = self.complete_for(inventory, &names).await?;
        let search = inventory
            .find_readers_except(&names, |reader| is_updated_by_rotation(reader, scope))
            .ignoring(&cleanup.ignored_readers, &scope.workloads());

        let mut warnings = Vec::new();
        for (reader, _) in &inventory.workloads {
            if reader.launches_tasks() && follows_copied_family(reader, scope) {
                warnings.push(format!(
                    "{reader} always runs the latest revision, so it switches to the new one at \
                     step 2."
                ));
            }
        }
        let mut affected = search.clone();
        if plan.in_place {
            warnings.extend(take_pinned_readers(&mut affected, &inventory));
        }
        warnings.extend(describe_readers(&affected, plan));
        warnings.extend(describe_possible_readers(&affected, plan));
        warnings.extend(search.describe_ignored(&cleanup.ignored_readers));
        warnings.extend(describe_gaps(&search, plan));
        Ok(OtherReaders { search, warnings, daemons_denial: inventory.daemons_denial })
    }
}

/// Returns whether `reader` stands for the latest revision of a family in which the rotation
/// registers a revision.
fn follows_copied_family(reader: &Reader, scope: &Scope) -> bool {
    let Some(revision) = &reader.revision else { return false };
    let follows_latest =
        reader.uses_latest_revision || matches!(reader.kind, ReaderKind::Family(_));
    follows_latest
        && reader.region.is_none()
        && scope.source_revisions().iter().any(|source| source.family() == revision.family())
}

/// Returns whether the rotation switches `reader` to the new secrets.
fn is_updated_by_rotation(reader: &Reader, scope: &Scope) -> bool {
    if let ReaderKind::Trigger { id, .. } = &reader.kind
        && scope.triggers.iter().any(|trigger| trigger.id == *id)
    {
        return reader.region.is_none();
    }
    let is_target = scope.targets.iter().any(|target| reader.service() == Some(&target.service));
    is_target || follows_copied_family(reader, scope)
}

/// Groups the secrets by the readers that `select` returns for them, and returns each group's
/// readers and secrets as lists.
fn group_secrets(
    search: &ReaderSearch,
    select: impl Fn(&SecretReaders) -> &BTreeSet<Reader>,
) -> impl Iterator<Item = (String, String)> {
    let mut groups: BTreeMap<_, Vec<&SecretName>> = BTreeMap::new();
    for secret in search.secrets.iter().filter(|secret| !select(secret).is_empty()) {
        groups.entry(select(secret)).or_default().push(&secret.name);
    }
    groups.into_iter().map(|(readers, names)| (list(readers), list(names)))
}

fn describe_readers(search: &ReaderSearch, plan: &Plan) -> impl Iterator<Item = String> {
    group_secrets(search, |secret| &secret.readers).map(|(readers, names)| {
        if plan.in_place {
            format!(
                "These also get the new value of {names}, but are not watched: {readers}. A task \
                 that is running keeps the old value until it is replaced."
            )
        } else if plan.emergency {
            format!(
                "These keep using the old value of {names}, which may have leaked: {readers}. It \
                 will not be deleted in step 5."
            )
        } else {
            format!("{names} will not be deleted in step 5: still used by {readers}.")
        }
    })
}

fn describe_possible_readers(search: &ReaderSearch, plan: &Plan) -> impl Iterator<Item = String> {
    let consequence = if plan.in_place {
        "If so, it gets the new value without being watched."
    } else if plan.cleanup.strict {
        "In strict mode, this blocks the deletion in step 5."
    } else {
        "Check that before step 5, because this does not block the deletion."
    };
    group_secrets(search, |secret| &secret.hints).map(move |(readers, names)| {
        format!("{names} may be read directly by {readers}. {consequence}")
    })
}

fn describe_gaps(search: &ReaderSearch, plan: &Plan) -> Option<String> {
    let gaps = list_all(search.coverage.unsearched());
    let consequence =
        if plan.cleanup.strict { " In strict mode, this blocks every deletion." } else { "" };
    (!gaps.is_empty()).then(|| format!("Could not be searched for readers: {gaps}.{consequence}"))
}

/// Removes the readers from `search` that only select specific versions, and so are not affected by
/// a new value in place. Returns a warning for each secret that has such readers.
fn take_pinned_readers(search: &mut ReaderSearch, inventory: &Inventory) -> Vec<String> {
    let mut warnings = Vec::new();
    for secret in &mut search.secrets {
        let name = &secret.name;
        let mut pinned = BTreeSet::new();
        for (reader, mentions) in &inventory.workloads {
            let mut references = mentions.secrets.iter().filter(|mention| mention.name == *name);
            if mentions.references(name) && references.all(|mention| mention.version.is_some()) {
                pinned.extend(secret.readers.take(reader));
            }
        }
        if !pinned.is_empty() {
            warnings.push(format!(
                "These select a specific version of {name}, so they do not get the new value: {}.",
                list(pinned)
            ));
        }
    }
    warnings
}
