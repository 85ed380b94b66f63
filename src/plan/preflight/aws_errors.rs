//! Decides what an AWS error means for the preflight.

use crate::aws::{AwsError, AwsErrorKind};
use crate::domain::{CheckIssue, Problem};

/// Returns a credentials error as the outer error, which ends the preflight. Any other error stays
/// in the inner result, because it only makes one check unknown.
pub fn abort_on_bad_credentials<T>(
    result: Result<T, AwsError>,
) -> Result<Result<T, AwsError>, AwsError> {
    match result {
        Err(error) if error.kind == AwsErrorKind::Credentials => Err(error),
        result => Ok(result),
    }
}

/// Returns the issue for a check whose result is unknown because of `error`.
pub fn unknown_because(error: &AwsError) -> CheckIssue {
    if error.kind == AwsErrorKind::Rejected && !error.is_unsupported() {
        CheckIssue::unknown(
            Problem::from(error.clone()).summary_and_cause(),
            "Check this manually.",
        )
    } else {
        CheckIssue::unknown(error.short_reason(), format!("This check needs {}.", error.action))
    }
}
