//! What steps and guards can find out about a rotator: its two credentials, and whether they work.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::history::{last_value, old_value};
use super::{ReadContext, StepError, StepResult};
use crate::database::{self, Database, DatabaseErrorKind};
use crate::domain::{
    ActiveRotator, Credential, ErrorKind, Generation, Problem, Rotator, SecretValue,
};
use crate::machine::{Header, Rotation, Step};

/// The databases whose administrator's login a step has obtained, by the name of their rotator.
/// Guards cannot ask the operator for a login, so they find it here.
#[derive(Default)]
pub struct Databases(Mutex<BTreeMap<String, Database>>);

impl Databases {
    /// Remembers the database of `rotator`.
    pub fn insert(&self, rotator: &str, database: Database) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(rotator.into(), database);
    }

    /// Returns the database of `rotator`.
    pub fn get(&self, rotator: &str) -> Result<Database, Problem> {
        let databases = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        databases.get(rotator).cloned().ok_or_else(|| missing(rotator, "administrator"))
    }
}

/// Returns the problem of a journal that lacks something which the state machine guarantees.
pub fn missing(rotator: &str, what: &str) -> Problem {
    ErrorKind::Error.problem(format!("the journal has no {what} for the rotator {rotator}"))
}

/// Returns the rotator called `name`.
pub fn find_rotator<'a>(header: &'a Header, name: &str) -> Result<ActiveRotator<'a>, Problem> {
    header.plan.active_rotator(name, &header.scope).ok_or_else(|| missing(name, "settings"))
}

/// Returns the user name or key ID that the services had when step 1 started.
pub fn old_id<'a>(rotation: &'a Rotation, rotator: &str) -> Result<&'a str, Problem> {
    rotation.credential_id(rotator, Generation::Old).ok_or_else(|| missing(rotator, "step 1"))
}

/// Returns what each variable of `rotator` has on the old revision, or would have after a rollback.
pub async fn old_values(
    cx: &ReadContext,
    rotator: &ActiveRotator<'_>,
) -> StepResult<Vec<SecretValue>> {
    let mut values = Vec::new();
    for output in &rotator.outputs {
        let change = output.change;
        let is_overwritten =
            change.is_in_place() && cx.phase(&Step::Create.secret(&change.new)).is_some();
        values.push(match &change.old {
            Some(_) if is_overwritten => output.old_part(old_value(cx, change).await?.as_ref())?,
            Some(old) => output.old_part(last_value(cx, old).await?.as_ref())?,
            None => cx.context.plain_value(&cx.rotation.header.scope, output.input).await?,
        });
    }
    Ok(values)
}

/// Returns the credential that tasks of the old revision get.
pub async fn old_credential(
    cx: &ReadContext,
    rotator: &ActiveRotator<'_>,
) -> StepResult<Credential> {
    Ok(rotator.credential_in(&old_values(cx, rotator).await?)?)
}

/// Like [`old_credential`], but returns `None` if the old secrets no longer make up a credential.
pub async fn old_credential_if_intact(
    cx: &ReadContext,
    rotator: &ActiveRotator<'_>,
) -> StepResult<Option<Credential>> {
    match old_credential(cx, rotator).await {
        Err(StepError::Problem(problem)) if problem.kind == ErrorKind::Refused => Ok(None),
        credential => credential.map(Some),
    }
}

/// Returns the credential that the new secrets have now, or `None` if one of them does not exist.
pub async fn new_credential(
    cx: &ReadContext,
    rotator: &ActiveRotator<'_>,
) -> StepResult<Option<Credential>> {
    let names: Vec<_> = rotator.outputs.iter().map(|output| output.change.new.clone()).collect();
    let current = cx.context.aws.secrets.read(&names).await?;
    let mut values = Vec::new();
    for output in &rotator.outputs {
        let Some(stored) = current.get(&output.change.new) else { return Ok(None) };
        values.push(output.new_part(&stored.value)?);
    }
    Ok(Some(rotator.credential_in(&values)?))
}

/// Logs in with `credential`. Returns why it was refused, or `None` if it was accepted.
pub async fn refusal_of(
    cx: &ReadContext,
    settings: &Rotator,
    credential: &Credential,
) -> StepResult<Option<String>> {
    match settings {
        Rotator::AccessKey(keys) => {
            Ok(cx.context.aws.access_keys.refusal_of(&keys.user, credential).await?)
        }
        // The server's refusal would quote the name, which may then be some other secret value.
        Rotator::Database(database) if !database.users.contains(&credential.id) => {
            Ok(Some("its user is not one of the rotator's users".into()))
        }
        Rotator::Database(database) => match database::log_in(database, credential).await {
            Ok(()) => Ok(None),
            Err(error) if error.kind == DatabaseErrorKind::LoginRefused => Ok(Some(error.cause)),
            Err(error) => Err(error.into()),
        },
    }
}
