//! Manages the users of a MySQL 8 server. A user may have an account for each of several hosts, and
//! every change applies to all of them at once.

mod account;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, OptsBuilder, Row, SslOpts, Value};

use self::account::{Account, COLUMNS, account_name, identifier, literal};
use super::DatabaseErrorKind;
use super::server::{Failure, PrivilegeDifference, Server, Session, UserChange};
use super::tls::Trust;
use crate::domain::text::{list_all, sanitize};
use crate::domain::{CheckIssue, Credential, DatabaseRotator, SecretValue};

/// The error codes of a wrong password, a plugin that is not loaded, an expired password, a locked
/// account and a blocked one. The server picks a random plugin for a user that does not exist.
const LOGIN_REFUSED: [u16; 5] = [1045, 1524, 1862, 3118, 3955];
/// The error codes of a server that has too many connections, or is shutting down.
const UNAVAILABLE: [u16; 2] = [1040, 1053];

/// A connection to a MySQL server.
pub struct MySql {
    connection: Conn,
    /// The users of the rotator.
    users: Vec<String>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            Error::Server(reply) if LOGIN_REFUSED.contains(&reply.code) => {
                DatabaseErrorKind::LoginRefused.because(&reply.message)
            }
            Error::Server(reply) if UNAVAILABLE.contains(&reply.code) => {
                DatabaseErrorKind::Unreachable.because(&reply.message)
            }
            Error::Server(reply) => DatabaseErrorKind::Rejected.because(&reply.message),
            Error::Driver(DriverError::NoClientSslFlagFromServer) => {
                DatabaseErrorKind::Tls.because("the server does not support TLS")
            }
            Error::Driver(DriverError::UnknownAuthPlugin { name }) => {
                let cause =
                    format!("there is no such user, or it has the unsupported plugin {name}");
                DatabaseErrorKind::LoginRefused.because(cause)
            }
            Error::Driver(_) | Error::Io(_) | Error::Other(_) | Error::Url(_) => {
                Self::of_connection(&error)
            }
        }
    }
}

impl MySql {
    /// Connects, logs in, and selects `database` if there is one.
    pub async fn connect(
        settings: &DatabaseRotator,
        trust: Option<Trust>,
        credential: &Credential,
        database: Option<&str>,
    ) -> Result<Self, Failure> {
        let tls = trust.map(|Trust { roots, server_name }| {
            SslOpts::default()
                .with_disable_built_in_roots(true)
                .with_root_certs(roots.iter().map(|root| root.to_vec().into()).collect())
                .with_danger_tls_hostname_override(Some(server_name))
        });
        let options = OptsBuilder::default()
            .ip_or_hostname(&settings.host)
            .tcp_port(settings.port)
            // Otherwise the server could send the client to any socket of this machine.
            .prefer_socket(false)
            .ssl_opts(tls)
            .user(Some(&credential.id))
            .pass(Some(credential.secret.expose()))
            .db_name(database)
            .connect_attribute("program_name", env!("CARGO_PKG_NAME"));
        Ok(Self { connection: Conn::new(options).await?, users: settings.users.clone() })
    }

    /// Runs a query, and returns the first `N` columns of each row. NULL is the empty string.
    async fn query<const N: usize>(&mut self, sql: &str) -> Result<Vec<[String; N]>, Failure> {
        let rows: Vec<Row> = self.connection.query(sql).await?;
        let text = |row: &Row, column| match row.as_ref(column) {
            Some(Value::Bytes(bytes)) => String::from_utf8_lossy(bytes).into(),
            _ => String::new(),
        };
        Ok(rows.iter().map(|row| std::array::from_fn(|column| text(row, column))).collect())
    }

    async fn accounts(&mut self, user: &str) -> Result<Vec<Account>, Failure> {
        let sql =
            format!("SELECT {COLUMNS} FROM mysql.user WHERE User = {} ORDER BY 1", literal(user));
        Ok(self.query(&sql).await?.into_iter().map(Account::from_row).collect())
    }

    /// Returns whether the administrator has a global privilege, directly or through a role.
    async fn has_privilege(&mut self, privilege: &str) -> Result<bool, Failure> {
        let grants = self.query("SHOW GRANTS").await?;
        let global = grants
            .iter()
            .filter_map(|[grant]| Some(grant.strip_prefix("GRANT ")?.split_once(" ON *.* TO ")?.0));
        Ok(global
            .flat_map(|list| list.split(", "))
            .any(|it| it == privilege || it == "ALL PRIVILEGES"))
    }

    /// Returns the statements that would give `grantee` the options, grants and roles of `user`.
    async fn grants(&mut self, user: &str, grantee: &str) -> Result<Vec<String>, Failure> {
        let mut statements = Vec::new();
        for Account { host, options, .. } in self.accounts(user).await? {
            let account = account_name(user, &host);
            let other = account_name(grantee, &host);
            statements.extend(options.iter().map(|option| format!("ALTER USER {other} {option}")));
            let grants = self.query(&format!("SHOW GRANTS FOR {account}")).await?;
            statements.extend(grants.iter().map(|[grant]| grant.replace(&account, &other)));
            let sql = format!(
                "SELECT DEFAULT_ROLE_USER, DEFAULT_ROLE_HOST FROM mysql.default_roles
                WHERE USER = {} AND HOST = {} ORDER BY 1, 2",
                literal(user),
                literal(&host)
            );
            let roles = self.query(&sql).await?;
            let roles: Vec<_> = roles.iter().map(|[role, host]| account_name(role, host)).collect();
            if !roles.is_empty() {
                statements.push(format!("SET DEFAULT ROLE {} TO {other}", roles.join(", ")));
            }
        }
        Ok(statements)
    }
}

#[async_trait]
impl Server for MySql {
    async fn prepare_session(&mut self) -> Result<(), Failure> {
        self.execute("SET NAMES utf8mb4, SESSION sql_mode = '', lock_wait_timeout = 4").await
    }

    async fn is_enabled(&mut self, user: &str) -> Result<Option<bool>, Failure> {
        let accounts = self.accounts(user).await?;
        let has_dual_passwords = self.users.len() == 1;
        let is_enabled = |account: &Account| {
            if has_dual_passwords { account.has_two_passwords } else { !account.is_locked }
        };
        Ok((!accounts.is_empty()).then(|| accounts.iter().any(is_enabled)))
    }

    async fn sessions(&mut self, user: &str) -> Result<Vec<Session>, Failure> {
        const PROGRAMS: &str = "SELECT PROCESSLIST_ID, ATTR_VALUE
            FROM performance_schema.session_connect_attrs
            WHERE ATTR_NAME IN ('_client_name', 'program_name')
            ORDER BY ATTR_NAME = 'program_name'";

        if !self.has_privilege("PROCESS").await? {
            let cause = "the administrator lacks PROCESS, so the server hides other sessions";
            return Err(DatabaseErrorKind::Rejected.because(cause));
        }
        let mut processes = self.query("SHOW PROCESSLIST").await?;
        processes.retain(|[_, owner, _]| owner == user);
        // The Performance Schema may be turned off, or closed to the administrator.
        let programs = self.query(PROGRAMS).await.unwrap_or_default();
        let mut programs: BTreeMap<_, _> = programs.into_iter().map(<(_, _)>::from).collect();
        let to_session = |[id, _, address]: [String; 3]| {
            let host = address.rsplit_once(':').map_or(address.as_str(), |(host, _port)| host);
            Session { address: Some(host.into()), application: programs.remove(&id) }
        };
        Ok(processes.into_iter().map(to_session).collect())
    }

    async fn obstacles(&mut self) -> Result<Vec<CheckIssue>, Failure> {
        let mut issues = Vec::new();
        if self.query("SELECT @@read_only OR @@innodb_read_only").await? == [["1"]] {
            issues.push(CheckIssue::failed("the server is read-only", "Use the writer's host."));
        }
        let users = self.users.clone();
        let needed =
            if users.len() == 1 { &["CREATE USER"][..] } else { &["CREATE USER", "PROCESS"] };
        for privilege in needed {
            if !self.has_privilege(privilege).await? {
                let detail = format!("the administrator lacks the privilege {privilege}");
                issues.push(CheckIssue::failed(detail, "Grant it ON *.*."));
            }
        }
        for user in &users {
            issues.extend(account_issues(user, &self.accounts(user).await?));
        }
        Ok(issues)
    }

    async fn compare_privileges(
        &mut self,
        live: &str,
        next: &str,
    ) -> Result<PrivilegeDifference, Failure> {
        let wanted = BTreeSet::from_iter(self.grants(live, next).await?);
        let actual = BTreeSet::from_iter(self.grants(next, next).await?);
        Ok(PrivilegeDifference::between(&wanted, &actual, String::as_str))
    }

    async fn create_user_sql(&mut self, live: &str, next: &str) -> Result<Vec<String>, Failure> {
        let mut statements = Vec::new();
        for account in self.accounts(live).await? {
            statements.push(format!(
                "CREATE USER {} IDENTIFIED WITH {} BY RANDOM PASSWORD ACCOUNT LOCK",
                account_name(next, &account.host),
                identifier(&account.plugin),
            ));
        }
        statements.extend(self.grants(live, next).await?);
        Ok(statements)
    }

    async fn statements(&mut self, change: &UserChange<'_>) -> Result<Vec<SecretValue>, Failure> {
        let (user, keep) = match *change {
            UserChange::Enable { credential, keep } => (credential.id.as_str(), keep),
            UserChange::Disable { user, keep } => (user, keep),
        };
        let accounts = self.accounts(user).await?;
        if accounts.is_empty() {
            return Err(DatabaseErrorKind::Rejected.because(format!("there is no user {user}")));
        }
        let alter = |each: &str, all: &str| {
            let name = |account: &Account| account_name(user, &account.host);
            let accounts: Vec<_> = accounts.iter().map(|it| name(it) + each).collect();
            SecretValue::new(format!("ALTER USER {}{all}", accounts.join(", ")))
        };
        let password = |it: &Credential| format!(" IDENTIFIED BY {}", literal(it.secret.expose()));
        if self.users.len() > 1 {
            return Ok(vec![match change {
                UserChange::Enable { credential, .. } => {
                    alter(&password(credential), " ACCOUNT UNLOCK")
                }
                UserChange::Disable { .. } => alter("", " ACCOUNT LOCK"),
            }]);
        }
        // The server cannot say which password is the primary one, and both of these clauses drop
        // the secondary one. So the password to keep is made the primary one first.
        let clause = match change {
            UserChange::Enable { credential, .. } => {
                password(credential) + " RETAIN CURRENT PASSWORD"
            }
            UserChange::Disable { .. } => " DISCARD OLD PASSWORD".into(),
        };
        let keep = keep.filter(|_| accounts.iter().any(|account| account.has_two_passwords));
        let clauses = keep.map(password).into_iter().chain([clause]);
        Ok(clauses.map(|clause| alter(&clause, "")).collect())
    }

    async fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        Ok(self.connection.query_drop(sql).await?)
    }
}

/// Returns what a rollback could not restore in the accounts of `user`.
fn account_issues(user: &str, accounts: &[Account]) -> Vec<CheckIssue> {
    let name = |account: &Account| sanitize(&account_name(user, &account.host));
    let mut issues = Vec::new();
    for account in accounts.iter().filter(|account| account.forbids_reuse).map(name) {
        issues.push(CheckIssue::failed(
            format!("{account} may not reuse a password, which a rollback has to do"),
            format!("Run: ALTER USER {account} PASSWORD HISTORY 0 PASSWORD REUSE INTERVAL 0 DAY;"),
        ));
    }
    let locked: Vec<_> = accounts.iter().filter(|account| account.is_locked).map(name).collect();
    if !locked.is_empty() && locked.len() < accounts.len() {
        issues.push(CheckIssue::failed(
            format!("only some accounts of {user} are locked: {}", list_all(&locked)),
            "A rotator changes all accounts of a user together. Drop or rename the locked ones.",
        ));
    } else if locked.is_empty() && accounts.len() > 1 {
        let all: Vec<_> = accounts.iter().map(name).collect();
        issues.push(CheckIssue::unknown(
            format!("MySQL cannot show whether {} have the same password", list_all(&all)),
            "They are changed together, and a rollback gives them all the services' password. If \
             one has another password, rename it first.",
        ));
    }
    issues
}
