//! The error of a database operation, reduced to what is safe to show.

use std::error::Error;
use std::{io, iter};

use super::server::Failure;
use crate::domain::{Credential, DatabaseRotator, ErrorKind, Mask, Problem};

/// A failed database operation. The passwords that it used are masked in its text.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{database}: {cause}")]
pub struct DatabaseError {
    pub kind: DatabaseErrorKind,
    /// The engine and the address.
    database: String,
    /// What the server or the client library said.
    pub cause: String,
}

/// The category of a failed database operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseErrorKind {
    /// No connection was made, or it broke. A change may or may not have been applied.
    Unreachable,
    /// The server offers no TLS, or its certificate is not trusted. No password was sent.
    Tls,
    /// A change was delayed until its safety checks had expired, so it was never sent.
    NotSent,
    /// The server refused the credential of the services.
    LoginRefused,
    /// The server refused the administrator's credential.
    AdminRefused,
    /// The server rejected a statement.
    Rejected,
}

impl DatabaseErrorKind {
    pub(super) fn because(self, cause: impl ToString) -> Failure {
        Failure { kind: self, cause: cause.to_string() }
    }
}

impl Failure {
    /// Describes an error of the network or of TLS by its innermost cause.
    pub(super) fn of_connection(error: &(dyn Error + 'static)) -> Self {
        // `io::Error` skips the error that it wraps when it is asked for its source.
        let causes =
            iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
                Some(error) => error.get_ref().map(|inner| inner as _),
                None => error.source(),
            });
        let innermost = causes.last().unwrap_or(error);
        if innermost.is::<rustls::Error>() {
            DatabaseErrorKind::Tls.because(innermost)
        } else {
            DatabaseErrorKind::Unreachable.because(innermost)
        }
    }
}

impl DatabaseError {
    /// Returns whether `problem` is that a database refused its administrator's login.
    pub fn is_admin_refusal(problem: &Problem) -> bool {
        let error = problem.source().and_then(|source| source.downcast_ref::<Self>());
        error.is_some_and(|error| error.kind == DatabaseErrorKind::AdminRefused)
    }

    /// Masks the passwords of `credentials` in the cause of `failure`.
    pub(super) fn new(
        settings: &DatabaseRotator,
        failure: Failure,
        credentials: &[&Credential],
    ) -> Self {
        let mask = Mask::default();
        for credential in credentials {
            mask.add_value(credential.secret.expose());
        }
        let cause = mask.apply(&failure.cause);
        Self { kind: failure.kind, database: settings.to_string(), cause }
    }
}

impl From<DatabaseError> for Problem {
    fn from(error: DatabaseError) -> Self {
        let database = &error.database;
        let problem = match error.kind {
            DatabaseErrorKind::Unreachable => {
                ErrorKind::Unreachable.problem(format!("cannot reach {database}")).next(
                    "A database in a private subnet needs a VPN or a tunnel, such as SSH or \
                     Session Manager port forwarding. Open it, then try again. For a tunnel, the \
                     rotator's `host` and `port` are its local end, and `tls_server_name` is the \
                     database's own name.",
                )
            }
            DatabaseErrorKind::Tls => ErrorKind::Unavailable
                .problem(format!("cannot make a verified TLS connection to {database}"))
                .next(
                    "Set the rotator's `ca_file` to the server's CA bundle, which RDS always \
                     needs. Through a tunnel, also set `tls_server_name`. If the server has no \
                     TLS, set tls = \"off\".",
                ),
            DatabaseErrorKind::NotSent => ErrorKind::Unreachable
                .problem(format!("a change was not sent to {database}"))
                .next("The database is responding slowly. Wait a minute, then try again."),
            DatabaseErrorKind::LoginRefused => ErrorKind::Error
                .problem(format!("{database} refused a login"))
                .next("Check that the user may connect from this machine."),
            DatabaseErrorKind::AdminRefused => ErrorKind::Unavailable
                .problem(format!("{database} refused the administrator's login"))
                .next("Check the user name and the password that `admin` gives, then try again."),
            DatabaseErrorKind::Rejected => ErrorKind::Error
                .problem(format!("{database} rejected a request"))
                .next("Fix the cause that the database reports, then try again."),
        };
        problem.because(&error.cause).with_source(error)
    }
}
