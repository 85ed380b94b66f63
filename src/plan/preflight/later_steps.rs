//! Tries the reads that later steps depend on, to report now what those steps would run into.

use std::time::Duration;

use tokio::time::timeout;

use super::Preflight;
use super::aws_errors::abort_on_bad_credentials;
use crate::aws::{AwsError, AwsErrorKind, concurrently};
use crate::domain::{CheckIssue, ErrorKind, ReaderSearch};
use crate::plan::Proposal;

/// How long an emergency waits for the search for readers, which only step 5 depends on.
const EMERGENCY_SEARCH_TIME: Duration = Duration::from_secs(2);

/// What the later steps of a rotation are expected to find.
#[derive(Default)]
pub struct Forecast {
    pub warnings: Vec<String>,
    /// The readers that the rotation does not update.
    pub other_readers: ReaderSearch,
    /// Whether an emergency did not wait for the search for those readers.
    pub is_search_deferred: bool,
    /// The reads that a later step requires, and that failed just now.
    pub failed_reads: Vec<CheckIssue>,
}

impl Preflight<'_> {
    /// Looks for newer task definition revisions, and for other readers of the old secrets.
    pub(super) async fn forecast_later_steps(&self) -> Result<Forecast, AwsError> {
        let mut forecast = Forecast::default();
        self.find_newer_revisions(&mut forecast).await?;
        self.find_other_readers(&mut forecast).await;
        Ok(forecast)
    }

    async fn find_newer_revisions(&self, forecast: &mut Forecast) -> Result<(), AwsError> {
        let sources = self.proposal.scope.source_revisions();
        let listings = sources.iter().map(|revision| async {
            abort_on_bad_credentials(self.context.aws.revisions.newer_than(revision).await)
        });
        for (revision, listing) in sources.iter().zip(concurrently(listings).await?) {
            match listing {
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

    async fn find_other_readers(&self, forecast: &mut Forecast) {
        let Proposal { plan, scope, .. } = self.proposal;
        let limit = if plan.emergency { EMERGENCY_SEARCH_TIME } else { Duration::MAX };
        match timeout(limit, Box::pin(self.context.find_other_readers(plan, scope))).await {
            Ok(Ok(found)) => {
                forecast.other_readers = found.search;
                forecast.warnings.extend(found.warnings);
                forecast.failed_reads.extend(found.daemons_denial.map(|denial| {
                    CheckIssue::unknown(
                        format!("daemons cannot be searched for readers: {}", denial.summary),
                        "Grant it before step 5. Until then, no secret can be deleted, so a \
                         rollback stops after it has restored the services.",
                    )
                }));
            }
            Ok(Err(problem)) => {
                let detail = format!("the search for readers failed: {}", problem.summary);
                let fix = "Until it works, nothing can be deleted, in step 5 or in a rollback.";
                forecast.failed_reads.push(if problem.kind == ErrorKind::Error {
                    CheckIssue::failed(detail, fix)
                } else {
                    CheckIssue::unknown(detail, fix)
                });
            }
            Err(_) => {
                forecast.is_search_deferred = true;
                let warning = "Other readers of the old value are not known yet, because an \
                               emergency does not wait for that search. It continues during the \
                               rotation, and step 5 completes it before anything is deleted.";
                forecast.warnings.push(warning.into());
            }
        }
    }
}
