//! Manages the users of a PostgreSQL server.

mod privileges;

use std::collections::BTreeSet;

use async_trait::async_trait;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use postgres_protocol::password::scram_sha_256;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, NoTls, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::privileges::PRIVILEGES;
use super::DatabaseErrorKind;
use super::server::{Failure, PrivilegeDifference, Server, Session, UserChange};
use super::tls::Trust;
use crate::domain::text::sanitize;
use crate::domain::{CheckIssue, Credential, DatabaseRotator, SecretValue};

/// The class of the SQLSTATE codes with which a login is refused.
const INVALID_AUTHORIZATION: &str = "28";
/// The classes of the SQLSTATE codes of a server that is unreachable, overloaded or restarting.
const UNAVAILABLE: [&str; 3] = ["08", "53", "57"];
/// The settings that are lists of names. `SET name TO 'value'` would turn one into a single item.
const LIST_SETTINGS: [&str; 4] =
    ["search_path", "temp_tablespaces", "session_preload_libraries", "local_preload_libraries"];

/// A connection to a PostgreSQL server.
pub struct Postgres {
    client: Client,
    /// Both users of the rotator.
    users: Vec<String>,
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(reply) = error.as_db_error() else {
            let failure = Self::of_connection(&error);
            // The client has no error type for this.
            let has_no_tls = failure.cause == "server does not support TLS";
            return if has_no_tls {
                DatabaseErrorKind::Tls.because(failure.cause)
            } else {
                failure
            };
        };
        let kind = match reply.code().code().get(..2) {
            Some(INVALID_AUTHORIZATION) => DatabaseErrorKind::LoginRefused,
            Some(class) if UNAVAILABLE.contains(&class) => DatabaseErrorKind::Unreachable,
            _ => DatabaseErrorKind::Rejected,
        };
        kind.because(reply.message())
    }
}

impl Postgres {
    /// Connects to the rotator's database, and logs in.
    pub async fn connect(
        settings: &DatabaseRotator,
        trust: Option<Trust>,
        credential: &Credential,
    ) -> Result<Self, Failure> {
        let mut config = Config::new();
        config.user(&credential.id).password(credential.secret.expose());
        config.dbname(&settings.database).application_name(env!("CARGO_PKG_NAME"));
        let stream = TcpStream::connect((settings.host.as_str(), settings.port)).await;
        let stream = stream.map_err(|error| Failure::of_connection(&error))?;
        let client = match trust {
            None => start(config.ssl_mode(SslMode::Disable), stream, NoTls).await?,
            Some(Trust { roots, server_name }) => {
                let mut tls = MakeRustlsConnect::new(tls_config(roots)?);
                let tls = MakeTlsConnect::<TcpStream>::make_tls_connect(&mut tls, &server_name);
                let tls = tls.map_err(|error| DatabaseErrorKind::Tls.because(error))?;
                start(config.ssl_mode(SslMode::Require), stream, tls).await?
            }
        };
        Ok(Self { client, users: settings.users.clone() })
    }

    /// Runs a query, in which `$1` is `user` and `$2` has both users.
    async fn query(&self, sql: &str, user: &str) -> Result<Vec<Row>, Failure> {
        let parameters: [(&(dyn ToSql + Sync), _); 2] =
            [(&user, Type::TEXT), (&self.users, Type::TEXT_ARRAY)];
        Ok(self.client.query_typed(sql, &parameters).await?)
    }

    /// Runs a query whose rows have one column of text.
    async fn query_texts(&self, sql: &str, user: &str) -> Result<Vec<String>, Failure> {
        let rows = self.query(sql, user).await?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
    }

    async fn privileges(&self, user: &str) -> Result<BTreeSet<(String, String)>, Failure> {
        let rows = self.query(PRIVILEGES, user).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }
}

fn tls_config(roots: Vec<CertificateDer>) -> Result<ClientConfig, Failure> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots);
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| DatabaseErrorKind::Tls.because(error))?;
    Ok(builder.with_root_certificates(store).with_no_client_auth())
}

/// Returns the statements that give a setting to `target`, which is a role and perhaps a database.
fn copy_setting(target: &str, name: &str, value: &str) -> Vec<String> {
    let set = format!("ALTER ROLE {target} SET {}", escape_identifier(name));
    if name.contains('.') {
        vec![format!("-- The value is not shown, because it may be a secret: {set} TO ...")]
    } else if LIST_SETTINGS.contains(&name) {
        vec![
            format!("SELECT set_config('{name}', {}, false)", escape_literal(value)),
            format!("{set} FROM CURRENT"),
            format!("RESET {name}"),
        ]
    } else {
        vec![format!("{set} TO {}", escape_literal(value))]
    }
}

/// Logs in over `stream`. The task that serves the connection ends when the client is dropped.
async fn start<T>(config: &Config, stream: TcpStream, tls: T) -> Result<Client, Failure>
where
    T: TlsConnect<TcpStream, Stream: Send + 'static>,
{
    let (client, connection) = config.connect_raw(stream, tls).await?;
    tokio::spawn(connection);
    Ok(client)
}

#[async_trait]
impl Server for Postgres {
    async fn prepare_session(&mut self) -> Result<(), Failure> {
        // With another search path, a user could make the administrator run a function of theirs.
        self.execute("SET search_path = pg_catalog; SET lock_timeout = '4s'").await
    }

    async fn is_enabled(&mut self, user: &str) -> Result<Option<bool>, Failure> {
        let rows = self.query("SELECT rolcanlogin FROM pg_roles WHERE rolname = $1", user).await?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
    }

    async fn sessions(&mut self, user: &str) -> Result<Vec<Session>, Failure> {
        // Every role sees all sessions here. Their addresses need `pg_read_all_stats`.
        let sql =
            "SELECT host(client_addr), application_name FROM pg_stat_activity WHERE usename = $1";
        let rows = self.query(sql, user).await?;
        let to_session =
            |row: &Row| Ok(Session { address: row.try_get(0)?, application: row.try_get(1)? });
        rows.iter().map(to_session).collect()
    }

    async fn obstacles(&mut self) -> Result<Vec<CheckIssue>, Failure> {
        const UNALTERABLE_USERS: &str = "
            SELECT target.rolname::text FROM pg_roles target, pg_roles admin
            WHERE target.rolname = ANY ($2) AND admin.rolname = current_user AND NOT admin.rolsuper
                AND (NOT admin.rolcreaterole OR target.rolsuper OR target.rolreplication
                    OR (current_setting('server_version_num')::int >= 160000
                        AND NOT pg_has_role(target.oid, 'MEMBER WITH ADMIN OPTION')))";

        let mut issues = Vec::new();
        if !self.query("SELECT WHERE pg_is_in_recovery()", "").await?.is_empty() {
            issues.push(CheckIssue::failed("the server is a replica", "Use the primary's host."));
        }
        for user in self.query_texts(UNALTERABLE_USERS, "").await? {
            issues.push(CheckIssue::failed(
                format!("the administrator may not alter the user {}", sanitize(&user)),
                "It needs CREATEROLE and, from PostgreSQL 16, ADMIN OPTION on both users. Only a \
                 superuser may alter a superuser or a replication user.",
            ));
        }
        Ok(issues)
    }

    async fn compare_privileges(
        &mut self,
        live: &str,
        next: &str,
    ) -> Result<PrivilegeDifference, Failure> {
        let of_live = self.privileges(live).await?;
        let of_next = self.privileges(next).await?;
        Ok(PrivilegeDifference::between(&of_live, &of_next, |(description, _)| description))
    }

    async fn create_user_sql(&mut self, live: &str, next: &str) -> Result<Vec<String>, Failure> {
        const ATTRIBUTES: &str = "
            SELECT concat(
                CASE WHEN rolcreatedb THEN ' CREATEDB' END,
                CASE WHEN rolcreaterole THEN ' CREATEROLE' END,
                CASE WHEN rolbypassrls THEN ' BYPASSRLS' END,
                CASE WHEN rolconnlimit >= 0 THEN ' CONNECTION LIMIT ' || rolconnlimit END)
            FROM pg_roles WHERE rolname = $1";
        const SETTINGS: &str = "
            SELECT coalesce(' IN DATABASE ' || quote_ident(datname), ''), unnest(setconfig)
            FROM pg_db_role_setting LEFT JOIN pg_database ON pg_database.oid = setdatabase
            WHERE setrole = (SELECT oid FROM pg_roles WHERE rolname = $1) ORDER BY setdatabase";

        let attributes = self.query_texts(ATTRIBUTES, live).await?.concat();
        let next = escape_identifier(next);
        let in_role = escape_identifier(live);
        let mut statements =
            vec![format!("CREATE ROLE {next} NOLOGIN{attributes} IN ROLE {in_role}")];
        // Both users act as the same role, so that each owns the tables that the other creates.
        let mut role = live.to_owned();
        for row in self.query(SETTINGS, live).await? {
            let (scope, setting): (&str, &str) = (row.try_get(0)?, row.try_get(1)?);
            match setting.split_once('=').unwrap_or((setting, "")) {
                ("role", value) if scope.is_empty() => role = value.into(),
                (name, value) => {
                    statements.extend(copy_setting(&(next.clone() + scope), name, value))
                }
            }
        }
        statements.push(format!("ALTER ROLE {next} SET role TO {}", escape_identifier(&role)));
        Ok(statements)
    }

    async fn statements(&mut self, change: &UserChange<'_>) -> Result<Vec<SecretValue>, Failure> {
        let sql = match change {
            UserChange::Enable { credential, .. } => {
                // The server may log the statement, so it gets a verifier and not the password.
                let verifier =
                    escape_literal(&scram_sha_256(credential.secret.expose().as_bytes()));
                format!(
                    "ALTER ROLE {} LOGIN PASSWORD {verifier}",
                    escape_identifier(&credential.id)
                )
            }
            UserChange::Disable { user, .. } => {
                format!("ALTER ROLE {} NOLOGIN", escape_identifier(user))
            }
        };
        Ok(vec![SecretValue::new(sql)])
    }

    async fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        Ok(self.client.batch_execute(sql).await?)
    }
}
