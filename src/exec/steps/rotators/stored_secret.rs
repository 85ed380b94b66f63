//! Finds the password or secret access key that an earlier run of step 1 has stored.

use jiff::Timestamp;

use crate::domain::{ActiveRotator, ErrorKind, Problem, SecretValue};
use crate::exec::history::written_value;
use crate::exec::rotators::old_credential;
use crate::exec::steps::trash_lookup::find_in_trash;
use crate::exec::{ReadContext, StepContext, StepResult};
use crate::machine::{Effect, Step};

/// Returns the new password or secret access key, from a new secret or from the trash. A value that
/// was written before `since` belongs to an access key that has been replaced.
pub async fn find_stored_secret(
    cx: &mut StepContext,
    rotator: &ActiveRotator<'_>,
    since: Option<Timestamp>,
) -> StepResult<Option<SecretValue>> {
    let is_current = |written_at: Option<Timestamp>| written_at.is_none() || written_at >= since;
    let mut candidates = Vec::new();
    for output in rotator.secret_outputs() {
        let name = &output.change.new;
        let version =
            cx.rotation.effect(&Step::Create.secret(name)).and_then(Effect::written_version);
        if version.is_some_and(|version| is_current(version.written_at))
            && let Some(value) = written_value(cx, name).await?
        {
            return Ok(output.new_secret_in(&value));
        }
        if let Some((_, trashed)) = find_in_trash(cx, Step::Create, name).await?
            && is_current(trashed.version.written_at)
        {
            candidates.extend(output.new_secret_in(&trashed.value));
        }
    }
    if candidates.is_empty() {
        return Ok(None);
    }
    // The trash has what the new secret last had. Someone may have written the old value there.
    let old = old_credential(cx, rotator).await?;
    Ok(candidates.into_iter().find(|secret| *secret != old.secret))
}

/// Whether step 1 has written a part of the new credential to a secret, and that is not undone.
pub fn is_partly_stored(cx: &ReadContext, rotator: &ActiveRotator) -> bool {
    let is_written = |name| cx.rotation.last_written_version(name).is_some();
    rotator.outputs.iter().any(|output| is_written(&output.change.new))
}

/// Returns the error for a new credential that is partly stored, but can no longer be read.
pub fn credential_lost(rotator: &ActiveRotator) -> Problem {
    ErrorKind::Refused
        .problem(format!("the new credential of rotator {} is incomplete", rotator.name))
        .because("a part of it is stored, and the rest has been deleted")
        .next("Roll back, then go forward again to replace it.")
}
