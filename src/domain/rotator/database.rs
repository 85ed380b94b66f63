//! The settings of a rotator for PostgreSQL or MySQL.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::domain::text::is_unprintable;
use crate::domain::{SecretName, ValueSource};

/// The settings of a rotator for a database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseRotator {
    pub engine: DatabaseEngine,
    /// The name or IP address that this machine connects to.
    pub host: String,
    pub port: u16,
    pub tls: Tls,
    /// The database in which logins are tested and privileges are compared.
    pub database: String,
    /// Where the administrator's user name and password come from.
    pub admin: AdminSource,
    /// The two users that take turns, or the one MySQL user that has two passwords.
    pub users: Vec<String>,
}

impl DatabaseRotator {
    /// Returns the user that has both the old and the new password, if there is only one user.
    pub fn only_user(&self) -> Option<&str> {
        match &self.users[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Returns the user that gets the new password while the services log in as `live`. Returns
    /// `None` if `live` is not one of the users.
    pub fn next_user(&self, live: &str) -> Option<&str> {
        let position = self.users.iter().position(|user| user == live)?;
        Some(&self.users[(position + 1) % self.users.len()])
    }

    /// Returns the name that the server's certificate must have.
    pub fn server_name(&self) -> &str {
        match &self.tls {
            Tls::Verify { server_name: Some(name), .. } => name,
            Tls::Verify { server_name: None, .. } | Tls::Off => &self.host,
        }
    }

    /// Returns whether the host is this machine, as the near end of a tunnel is.
    pub fn is_local(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// Returns whether both have a user of the same server. The port of a tunnel says nothing about
    /// the server behind it, so it is compared only if there is no other name for that server.
    pub(super) fn shares_a_user_with(&self, other: &Self) -> bool {
        let is_tunnel = |it: &Self| it.server_name() != it.host;
        let is_this_machine = |it: &Self| it.is_local() && !is_tunnel(it);
        let is_same_host = self.server_name() == other.server_name()
            || (is_this_machine(self) && is_this_machine(other));
        self.engine == other.engine
            && is_same_host
            && (self.port == other.port || is_tunnel(self) || is_tunnel(other))
            && self.users.iter().any(|user| other.users.contains(user))
    }

    /// Checks a host name or an IP address. The error says what to write.
    pub fn parse_host(text: &str) -> Result<String, &'static str> {
        let host = text.trim().to_lowercase();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let is_name = (1..=253).contains(&host.len()) && host.chars().all(is_allowed);
        if is_name || host.parse::<IpAddr>().is_ok() {
            Ok(host)
        } else {
            Err("write only the host's name or IP address, with no scheme, user or port")
        }
    }

    /// Parses a TCP port. The error says what to write.
    pub fn parse_port(text: &str) -> Result<u16, &'static str> {
        let port = text.trim().parse().ok().filter(|port| *port != 0);
        port.ok_or("write a port from 1 to 65535")
    }

    /// Checks the name of a database or a user. The error says what to write.
    pub fn parse_identifier(text: &str) -> Result<String, &'static str> {
        // PostgreSQL would silently shorten a longer name.
        let name = text.trim();
        if (1..=63).contains(&name.len()) && !name.contains(is_unprintable) {
            Ok(name.into())
        } else {
            Err("write a name of 1 to 63 bytes, with no control characters")
        }
    }
}

impl fmt::Display for DatabaseRotator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { engine, host, port, .. } = self;
        if host.contains(':') {
            write!(f, "{engine} at [{host}]:{port}")
        } else {
            write!(f, "{engine} at {host}:{port}")
        }
    }
}

/// A kind of database server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DatabaseEngine {
    Postgres,
    MySql,
}

impl DatabaseEngine {
    /// Returns the value of `type` in a plan file.
    pub const fn type_name(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::MySql => "mysql",
        }
    }

    /// Returns the port that the server listens on by default.
    pub fn default_port(self) -> u16 {
        match self {
            Self::Postgres => 5432,
            Self::MySql => 3306,
        }
    }

    /// Checks that a rotator for this engine can work with `users`. The error says what to write.
    pub fn check_users(self, users: &[String]) -> Result<(), &'static str> {
        match (self, users) {
            (_, [first, second]) if first != second => Ok(()),
            (Self::MySql, [_]) => Ok(()),
            (Self::MySql, _) => Err("write two different users, or one user for dual passwords"),
            (Self::Postgres, _) => {
                Err("write two different users, because a PostgreSQL user has only one password")
            }
        }
    }
}

impl fmt::Display for DatabaseEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Postgres => "PostgreSQL",
            Self::MySql => "MySQL",
        })
    }
}

/// How the connection to a database is protected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tls {
    /// TLS is required, and the server's certificate is verified.
    Verify {
        /// A PEM file with the authorities to trust, in place of those that this machine trusts.
        ca_file: Option<PathBuf>,
        /// The name in the certificate, if the host is a tunnel to the server.
        server_name: Option<String>,
    },
    /// The connection is not encrypted.
    Off,
}

/// Where the user name and password of a database's administrator come from. Unless they are typed,
/// they are JSON with the keys `username` and `password`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AdminSource {
    /// A secret in Secrets Manager, or a parameter.
    Secret(SecretName),
    /// An environment variable of this process.
    Env(String),
    /// The contents of a file.
    File(PathBuf),
    /// The operator types them.
    Prompt,
}

impl AdminSource {
    /// Parses a source such as `secretsmanager:NAME`. A path is relative to `dir`. The error says
    /// what to write, and never contains the text, which may be the password.
    pub fn parse(text: &str, dir: &Path) -> Result<Self, &'static str> {
        let source = match ValueSource::parse(text, dir) {
            Ok(ValueSource::Env(name)) => Some(Self::Env(name)),
            Ok(ValueSource::File(path)) => Some(Self::File(path)),
            Ok(ValueSource::Prompt) => Some(Self::Prompt),
            // Without a slash, a password would be a valid name for a parameter.
            _ => SecretName::parse(text)
                .ok()
                .filter(|name| !name.is_in_ssm() || name.as_str().starts_with('/'))
                .map(Self::Secret),
        };
        source.ok_or(
            "use secretsmanager:NAME, /PARAMETER, env:NAME, file:PATH or prompt, never the \
             password itself",
        )
    }
}

impl fmt::Display for AdminSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(name) => name.fmt(f),
            Self::Env(name) => write!(f, "env:{name}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Prompt => f.write_str("prompt"),
        }
    }
}
