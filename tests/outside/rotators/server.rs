//! Uses the database servers that `.ci/outside` starts, through their own command-line clients.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use crate::helpers::retry;

/// The password of every administrator that a test creates.
pub const ADMIN_PASSWORD: &str = "Marker-of-the-administrator-7";

/// A user name and its password.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Login {
    pub user: String,
    pub password: String,
}

/// One of the two servers.
#[derive(Clone, Copy, PartialEq)]
pub enum Server {
    Postgres,
    MySql,
}

/// Returns a setting that `.ci/outside` exports.
pub fn setting(name: &str) -> String {
    env::var(name).expect("run this through .ci/outside")
}

impl Server {
    /// Returns the value of `type` in a plan.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::MySql => "mysql",
        }
    }

    pub fn port(self) -> u16 {
        let variable = if self == Self::Postgres { "PGPORT" } else { "MYSQL_PORT" };
        setting(variable).parse().unwrap()
    }

    /// Returns the server's log, which has every statement.
    pub fn log(self) -> String {
        let path = setting(if self == Self::Postgres { "POSTGRES_LOG" } else { "MYSQL_LOG" });
        String::from_utf8_lossy(&std::fs::read(path).unwrap()).into()
    }

    /// Quotes a user name for a statement.
    pub fn quote(self, user: &str) -> String {
        match self {
            Self::Postgres => format!("\"{}\"", user.replace('"', "\"\"")),
            Self::MySql => format!("`{}`", user.replace('`', "``")),
        }
    }

    /// Returns a client that reads statements from its standard input.
    fn client(self, login: &Login, database: &str) -> Command {
        let mut client;
        match self {
            Self::Postgres => {
                client = Command::new("psql");
                client.args(["-XqAtw", "--set", "ON_ERROR_STOP=1", "--dbname", database]);
                client.env("PGUSER", &login.user).env("PGPASSWORD", &login.password);
                client.env("PGAPPNAME", "forgotten-job");
            }
            Self::MySql => {
                client = Command::new(setting("MYSQL_CLIENT"));
                client.args(["--no-defaults", "--batch", "--unbuffered", "--skip-column-names"]);
                client.args(["--host", "127.0.0.1", "--port", &self.port().to_string()]);
                client.args(["--user", &login.user, database]).env("MYSQL_PWD", &login.password);
            }
        }
        client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        client
    }

    fn run_as(self, login: &Login, database: &str, sql: &str) -> Result<String, String> {
        let mut client = self.client(login, database).spawn().unwrap();
        // A client that is refused exits without reading.
        client.stdin.take().unwrap().write_all(sql.as_bytes()).ok();
        let output = client.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    fn superuser(self) -> Login {
        match self {
            Self::Postgres => Login { user: setting("PGUSER"), password: setting("PGPASSWORD") },
            Self::MySql => Login { user: "root".into(), password: String::new() },
        }
    }

    /// Runs `sql` as the superuser, and returns its output.
    #[track_caller]
    pub fn run(self, database: &str, sql: &str) -> String {
        self.run_as(&self.superuser(), database, sql).unwrap_or_else(|error| panic!("{error}{sql}"))
    }

    /// Creates `database` with one table, a user who may read it, and an administrator who is no
    /// superuser. Returns that administrator.
    pub fn create(self, database: &str, app: &Login) -> Login {
        let admin = Login { user: format!("{database}_admin"), password: ADMIN_PASSWORD.into() };
        let own = if self == Self::Postgres { "postgres" } else { "mysql" };
        retry(|| self.run_as(&self.superuser(), own, "SELECT 1;").ok());
        self.run(own, &format!("CREATE DATABASE {database};"));
        let user = self.quote(&app.user);
        let password = app.password.replace('\'', "''");
        let admin_user = &admin.user;
        let setup = match self {
            // The setup itself must not put the passwords in the log.
            Self::Postgres => format!(
                "SET log_statement = none;
                CREATE ROLE {admin_user} LOGIN CREATEROLE PASSWORD '{ADMIN_PASSWORD}';
                GRANT pg_read_all_stats TO {admin_user};
                CREATE ROLE {user} LOGIN CONNECTION LIMIT 40 PASSWORD '{password}'
                    ADMIN {admin_user};
                ALTER ROLE {user} SET search_path = app, public;
                ALTER ROLE {user} SET default_transaction_read_only = on;
                ALTER ROLE {user} IN DATABASE {database} SET statement_timeout = '1min';
                CREATE SCHEMA app AUTHORIZATION {user};
                CREATE TABLE app.orders (id serial);
                GRANT SELECT ON app.orders TO {user};"
            ),
            Self::MySql => format!(
                "SET sql_mode = NO_BACKSLASH_ESCAPES;
                CREATE USER {admin_user} IDENTIFIED BY '{ADMIN_PASSWORD}';
                GRANT CREATE USER, PROCESS, SELECT ON *.* TO {admin_user};
                CREATE TABLE orders (id int);
                CREATE ROLE {database}_reader;
                GRANT SELECT ON orders TO {database}_reader;
                CREATE USER {user}@`%` IDENTIFIED BY '{password}',
                    {user}@`10.%` IDENTIFIED BY '{password}' DEFAULT ROLE {database}_reader
                    WITH MAX_USER_CONNECTIONS 40 PASSWORD EXPIRE NEVER;
                GRANT INSERT ON {database}.* TO {user}@`%`;"
            ),
        };
        self.run(database, &setup);
        admin
    }

    /// Logs in and reads the table, as a task does. Returns the client's error if that fails.
    pub fn use_database(self, database: &str, login: &Login) -> Result<(), String> {
        self.run_as(login, database, "SELECT count(*) FROM orders;").map(drop)
    }

    /// Opens a session that lasts until its standard input is closed.
    pub fn open_session(self, database: &str, login: &Login) -> Child {
        let mut client = self.client(login, database).spawn().unwrap();
        client.stdin.as_mut().unwrap().write_all(b"SELECT 1;\n").unwrap();
        let mut reply = String::new();
        BufReader::new(client.stdout.as_mut().unwrap()).read_line(&mut reply).unwrap();
        assert_eq!(reply, "1\n");
        client
    }

    /// Returns how many passwords of the users of `database` could log in.
    pub fn valid_password_count(self, database: &str) -> usize {
        let sql = match self {
            Self::Postgres => format!(
                "SELECT count(*) FROM pg_roles WHERE rolcanlogin AND rolname ~ '^{database} ';"
            ),
            Self::MySql => format!(
                "SELECT sum(1 + (User_attributes->'$.additional_password' IS NOT NULL))
                FROM mysql.user
                WHERE account_locked = 'N' AND Host = '%' AND User LIKE '{database} %';"
            ),
        };
        self.run(database, &sql).trim().parse().unwrap()
    }
}
