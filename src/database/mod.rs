//! Clients for the databases whose passwords a rotator changes.
//!
//! Each operation has its own connection and its own time limit, so nothing stays open while a
//! rotation waits.

mod admin;
mod error;
mod mysql;
mod postgres;
mod server;
mod tls;

use std::time::Duration;

pub use admin::{AdminPrompts, read_admin};
pub use error::{DatabaseError, DatabaseErrorKind};
use server::{Failure, Server};
pub use server::{PrivilegeDifference, Session, UserChange};
use tokio::time::timeout;

use crate::aws::Deadline;
use crate::domain::{CheckIssue, Credential, DatabaseEngine, DatabaseRotator};

/// How long connecting and logging in may take.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the queries of one operation may take. Comparing privileges reads the whole catalog.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a change may take. That is less than the rotation's lock has left.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

/// A database, and the credential of its administrator.
#[derive(Clone)]
pub struct Database {
    settings: DatabaseRotator,
    admin: Credential,
}

/// What the preflight needs to know about a database.
pub struct Inspection {
    /// The reasons why the administrator could not change the users, or could not undo that.
    pub obstacles: Vec<CheckIssue>,
    pub next_user: NextUser,
}

/// The state of the user that is to get the new password.
pub enum NextUser {
    /// It does not exist. These statements create it with the privileges of the live user.
    Missing { create_sql: Vec<String> },
    /// It exists.
    Present {
        /// If it can log in, or already has two passwords, the statements that end that.
        disable_sql: Option<Vec<String>>,
        /// Its sessions, unless it is also the live user.
        sessions: Vec<Session>,
        privileges: PrivilegeDifference,
    },
}

/// Logs in with `credential`, as a task would, and disconnects.
pub async fn log_in(
    settings: &DatabaseRotator,
    credential: &Credential,
) -> Result<(), DatabaseError> {
    let login = connect(settings, credential, Some(&settings.database)).await;
    login.map(drop).map_err(|failure| DatabaseError::new(settings, failure, &[credential]))
}

async fn connect(
    settings: &DatabaseRotator,
    credential: &Credential,
    database: Option<&str>,
) -> Result<Box<dyn Server>, Failure> {
    let trust = tls::Trust::load(settings)?;
    within(CONNECT_TIMEOUT, async {
        Ok::<Box<dyn Server>, _>(match settings.engine {
            DatabaseEngine::Postgres => {
                Box::new(postgres::Postgres::connect(settings, trust, credential).await?)
            }
            DatabaseEngine::MySql => {
                Box::new(mysql::MySql::connect(settings, trust, credential, database).await?)
            }
        })
    })
    .await
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let timed_out = || DatabaseErrorKind::Unreachable.because("it did not answer in time");
    timeout(limit, work).await.unwrap_or_else(|_| Err(timed_out()))
}

impl Database {
    /// Creates a client. It does not connect yet.
    pub fn new(settings: &DatabaseRotator, admin: Credential) -> Self {
        Self { settings: settings.clone(), admin }
    }

    /// Returns whether the credential that a rotator adds and removes is valid: whether `user` can
    /// log in, or with only one user, whether it has two passwords.
    pub async fn is_enabled(&self, user: &str) -> Result<bool, DatabaseError> {
        self.read(|mut server| async move { Ok(server.is_enabled(user).await? == Some(true)) })
            .await
    }

    /// Returns the open sessions of `user`.
    pub async fn sessions(&self, user: &str) -> Result<Vec<Session>, DatabaseError> {
        self.read(|mut server| async move { server.sessions(user).await }).await
    }

    /// Checks whether the user `next` could take over from the user `live`. It changes nothing.
    pub async fn inspect(&self, live: &str, next: &str) -> Result<Inspection, DatabaseError> {
        self.read(|mut server| async move {
            let obstacles = server.obstacles().await?;
            let Some(is_enabled) = server.is_enabled(next).await? else {
                let create_sql = server.create_user_sql(live, next).await?;
                return Ok(Inspection { obstacles, next_user: NextUser::Missing { create_sql } });
            };
            let mut disable_sql = None;
            if is_enabled {
                let disable = UserChange::Disable { user: next, keep: None };
                let statements = server.statements(&disable).await?;
                disable_sql = Some(statements.iter().map(|sql| sql.expose().into()).collect());
            }
            let mut sessions = Vec::new();
            let mut privileges = PrivilegeDifference::default();
            if live != next && !obstacles.iter().any(CheckIssue::is_failure) {
                sessions = server.sessions(next).await?;
                privileges = server.compare_privileges(live, next).await?;
            }
            let next_user = NextUser::Present { disable_sql, sessions, privileges };
            Ok(Inspection { obstacles, next_user })
        })
        .await
    }

    /// Applies `change`, unless connecting takes until after `deadline`. Idempotent.
    pub async fn write_before(
        &self,
        deadline: Deadline,
        change: &UserChange<'_>,
    ) -> Result<(), DatabaseError> {
        let write = async {
            let mut server = self.connect_as_admin().await?;
            within(WRITE_TIMEOUT, async {
                let statements = server.statements(change).await?;
                if deadline.has_passed() {
                    let cause = "the safety checks expired while the tool was connecting";
                    return Err(DatabaseErrorKind::NotSent.because(cause));
                }
                for sql in statements {
                    server.execute(sql.expose()).await?;
                }
                Ok(())
            })
            .await
        };
        let result = write.await;
        tracing::debug!(database = %self.settings, succeeded = result.is_ok(), "database write");
        let credentials: Vec<_> = change.credentials().chain([&self.admin]).collect();
        result.map_err(|failure| DatabaseError::new(&self.settings, failure, &credentials))
    }

    async fn read<T, F>(&self, query: impl FnOnce(Box<dyn Server>) -> F) -> Result<T, DatabaseError>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let read = async { within(READ_TIMEOUT, query(self.connect_as_admin().await?)).await };
        let result = read.await;
        tracing::debug!(database = %self.settings, succeeded = result.is_ok(), "database read");
        result.map_err(|failure| DatabaseError::new(&self.settings, failure, &[&self.admin]))
    }

    async fn connect_as_admin(&self) -> Result<Box<dyn Server>, Failure> {
        let login = connect(&self.settings, &self.admin, None).await;
        let mut server = login.map_err(|failure| match failure.kind {
            DatabaseErrorKind::LoginRefused => {
                DatabaseErrorKind::AdminRefused.because(failure.cause)
            }
            _ => failure,
        })?;
        within(CONNECT_TIMEOUT, server.prepare_session()).await?;
        Ok(server)
    }
}
