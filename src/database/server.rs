//! What a rotator needs from a database server, whatever its engine.

use std::collections::BTreeSet;
use std::fmt;

use async_trait::async_trait;

use super::DatabaseErrorKind;
use crate::domain::text::sanitize;
use crate::domain::{CheckIssue, Credential, SecretValue};

/// One connection to a database server.
#[async_trait]
pub trait Server: Send {
    /// Sets the options that the administrator's statements rely on. One of them makes the server
    /// give up on a change within a few seconds, so that it cannot arrive after a later one.
    async fn prepare_session(&mut self) -> Result<(), Failure>;

    /// Returns whether `user` can log in, or with only one user, whether it has two passwords.
    /// Returns `None` if it does not exist.
    async fn is_enabled(&mut self, user: &str) -> Result<Option<bool>, Failure>;

    /// Returns the open sessions of `user`. Fails if the server would hide some.
    async fn sessions(&mut self, user: &str) -> Result<Vec<Session>, Failure>;

    /// Returns the reasons why the administrator could not change the users, or undo that.
    async fn obstacles(&mut self) -> Result<Vec<CheckIssue>, Failure>;

    /// Compares what the two users may do.
    async fn compare_privileges(
        &mut self,
        live: &str,
        next: &str,
    ) -> Result<PrivilegeDifference, Failure>;

    /// Returns the statements that create `next` with the privileges of `live`, unable to log in.
    async fn create_user_sql(&mut self, live: &str, next: &str) -> Result<Vec<String>, Failure>;

    /// Returns the statements that apply `change`. No credential that `change` keeps is invalid
    /// between two of them.
    async fn statements(&mut self, change: &UserChange<'_>) -> Result<Vec<SecretValue>, Failure>;

    /// Runs one statement.
    async fn execute(&mut self, sql: &str) -> Result<(), Failure>;
}

/// A change to one of a rotator's two credentials. `keep` is the other one, which stays valid. It
/// matters only if both are passwords of the same user.
pub enum UserChange<'a> {
    /// Makes `credential` valid.
    Enable { credential: &'a Credential, keep: Option<&'a Credential> },
    /// Stops `user` from logging in, or with only one user, discards its other password.
    Disable { user: &'a str, keep: Option<&'a Credential> },
}

impl UserChange<'_> {
    /// Returns the credentials whose passwords may be sent to the server.
    pub(super) fn credentials(&self) -> impl Iterator<Item = &Credential> {
        let credentials = match *self {
            Self::Enable { credential, keep } => [Some(credential), keep],
            Self::Disable { keep, .. } => [None, keep],
        };
        credentials.into_iter().flatten()
    }
}

/// An open session of a user.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Session {
    /// The client's address, or `None` if the administrator may not see it.
    pub address: Option<String>,
    /// The name that the client gave itself.
    pub application: Option<String>,
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.address.as_deref().unwrap_or("an address that the server does not show");
        write!(f, "from {}", sanitize(address))?;
        match self.application.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => write!(f, ", application {}", sanitize(name)),
            None => Ok(()),
        }
    }
}

/// How the privileges of the next user differ from those of the live one.
#[derive(Default)]
pub struct PrivilegeDifference {
    /// What only the live user has.
    pub missing: Vec<String>,
    /// What only the next user has.
    pub extra: Vec<String>,
}

impl PrivilegeDifference {
    /// Compares the privileges of the two users. `describe` returns the text to show for one.
    pub(super) fn between<T: Ord>(
        live: &BTreeSet<T>,
        next: &BTreeSet<T>,
        describe: impl Fn(&T) -> &str,
    ) -> Self {
        let only_in = |one: &BTreeSet<T>, other| {
            one.difference(other).map(|privilege| sanitize(describe(privilege))).collect()
        };
        Self { missing: only_in(live, next), extra: only_in(next, live) }
    }
}

/// A failed operation. Its cause is not masked yet, so it never leaves this module.
pub struct Failure {
    pub kind: DatabaseErrorKind,
    pub cause: String,
}
