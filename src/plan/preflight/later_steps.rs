//! Tries the reads that later steps depend on, to report now what those steps would run into.

use std::collections::BTreeMap;

use super::Preflight;
use super::aws_errors::abort_on_bad_credentials;
use super::warnings::take_pinned_readers;
use crate::aws::{AwsError, AwsErrorKind};
use crate::domain::text::{list, list_all};
use crate::domain::{
    CheckIssue, ErrorKind, Plan, Problem, Reader, ReaderKind, ReaderSearch, Scope,
};

/// What the later steps of a rotation are expected to find.
#[derive(Default)]
pub struct Forecast {
    pub warnings: Vec<String>,
    /// The readers that the rotation does not update.
    pub other_readers: ReaderSearch,
    /// The reads that a later step requires, and that failed just now.
    pub failed_reads: Vec<CheckIssue>,
}

impl Preflight<'_> {
    /// Looks for newer task definition revisions, and for other readers of the old secrets.
    pub(super) async fn forecast_later_steps(&self) -> Result<Forecast, AwsError> {
        let mut forecast = Forecast::default();
        self.find_newer_revisions(&mut forecast).await?;
        if let Err(problem) = self.find_other_readers(&mut forecast).await {
            let detail = format!("the search for readers failed: {}", problem.summary);
            let fix = "Until it works, nothing can be deleted, in step 5 or in a rollback.";
            forecast.failed_reads.push(if problem.kind == ErrorKind::Error {
                CheckIssue::failed(detail, fix)
            } else {
                CheckIssue::unknown(detail, fix)
            });
        }
        Ok(forecast)
    }

    async fn find_newer_revisions(&self, forecast: &mut Forecast) -> Result<(), AwsError> {
        for revision in self.proposal.scope.source_revisions() {
            match abort_on_bad_credentials(self.context.aws.revisions.newer_than(revision).await)? {
                Ok(newer) => {
                    if let Some(latest) = newer.first() {
                        forecast.warnings.push(format!(
                            "{latest} is newer than {revision}. The rotation copies {revision}, \
                             because it is the one in use."
                        ));
                    }
                }
                Err(error) if error.kind == AwsErrorKind::Denied => {
                    let detail =
                        format!("you lack {}, which is needed to roll back step 2", error.action);
                    forecast.failed_reads.push(CheckIssue::failed(detail, "Grant it."));
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    async fn find_other_readers(&self, forecast: &mut Forecast) -> Result<(), Problem> {
        let plan = &self.proposal.plan;
        let cleanup = &plan.cleanup;
        let scope = &self.proposal.scope;
        let inventory = self.context.take_inventory(&cleanup.regions, &scope.services()).await?;
        if let Some(denial) = &inventory.daemons_denial {
            forecast.failed_reads.push(CheckIssue::unknown(
                format!("daemons cannot be searched for readers: {}", denial.summary),
                "Grant it before step 5. Until then, no secret can be deleted, so a rollback stops \
                 after it has restored the services.",
            ));
        }
        for (reader, _) in &inventory.workloads {
            let is_trigger = matches!(reader.kind, ReaderKind::Trigger { .. });
            if is_trigger && follows_copied_family(reader, scope) {
                forecast.warnings.push(format!(
                    "{reader} always runs the latest revision, so it switches to the new one at \
                     step 2."
                ));
            }
        }

        // Other readers matter for the secrets that are deleted or overwritten.
        let mut names: Vec<_> =
            scope.to_clean_up.iter().filter(|name| !cleanup.retains(name)).cloned().collect();
        if plan.in_place {
            names.extend(scope.required_secrets().cloned());
        }
        let search = self.context.find_readers_in(&inventory, &names).await?;
        forecast.other_readers =
            search.without_readers(|reader| is_updated_by_rotation(reader, scope));
        let mut affected = forecast.other_readers.clone();
        if plan.in_place {
            forecast.warnings.extend(take_pinned_readers(&mut affected, &inventory));
        }
        forecast.warnings.extend(describe_other_readers(&affected, plan));
        Ok(())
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

/// Returns a warning for each group of secrets that have the same other readers, and one for the
/// places that could not be searched.
fn describe_other_readers(search: &ReaderSearch, plan: &Plan) -> Vec<String> {
    let mut names_by_readers: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for secret in search.secrets_in_use() {
        names_by_readers.entry(&secret.readers).or_default().push(&secret.name);
    }
    let mut warnings = Vec::new();
    for (readers, names) in names_by_readers {
        let readers = list(readers);
        let names = list(names);
        warnings.push(if plan.in_place {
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
        });
    }

    let gaps = search.coverage.unsearched();
    if !gaps.is_empty() {
        let mut warning = format!("Could not be searched for readers: {}.", list_all(gaps));
        if plan.cleanup.strict {
            warning.push_str(" In strict mode, this blocks every deletion.");
        }
        warnings.push(warning);
    }
    warnings
}
