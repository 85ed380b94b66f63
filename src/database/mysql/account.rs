//! One account of a MySQL user, and the quoting of names and text.

use mysql_async::Value;

/// The columns of `mysql.user` that make up an [`Account`].
pub const COLUMNS: &str = "Host, account_locked = 'Y',
    JSON_CONTAINS_PATH(User_attributes, 'one', '$.additional_password'),
    COALESCE(Password_reuse_history, @@password_history) > 0
        OR COALESCE(Password_reuse_time, @@password_reuse_interval) > 0,
    plugin, password_lifetime, ssl_type, ssl_cipher, x509_issuer, x509_subject,
    max_questions, max_updates, max_connections, max_user_connections";

/// One row of `mysql.user`.
pub struct Account {
    pub host: String,
    pub is_locked: bool,
    pub has_two_passwords: bool,
    /// Whether the server refuses a password that the account has had before.
    pub forbids_reuse: bool,
    /// The authentication plugin.
    pub plugin: String,
    /// The clauses of ALTER USER for its TLS requirement, its limits and its password's lifetime.
    /// A clause for a default is left out.
    pub options: Vec<String>,
}

impl Account {
    /// Reads the values of [`COLUMNS`], in which NULL is the empty string.
    pub fn from_row(row: [String; 14]) -> Self {
        let [host, locked, two, no_reuse, plugin, lifetime, tls, rest @ ..] = row;
        let [cipher, issuer, subject, limits @ ..] = rest;
        let options =
            [tls_clause(&tls, [cipher, issuer, subject]), limits_clause(limits), expiry(&lifetime)];
        Self {
            host,
            is_locked: locked == "1",
            has_two_passwords: two == "1",
            forbids_reuse: no_reuse == "1",
            plugin,
            options: options.into_iter().flatten().collect(),
        }
    }
}

fn tls_clause(kind: &str, required: [String; 3]) -> Option<String> {
    let requirement = match kind {
        "ANY" => "SSL".into(),
        "X509" => "X509".into(),
        "SPECIFIED" => {
            let given = ["CIPHER", "ISSUER", "SUBJECT"].into_iter().zip(required);
            let given = given.filter(|(_, value)| !value.is_empty());
            Vec::from_iter(given.map(|(name, it)| format!("{name} {}", literal(&it)))).join(" AND ")
        }
        _ => return None,
    };
    Some(format!("REQUIRE {requirement}"))
}

fn limits_clause(limits: [String; 4]) -> Option<String> {
    let names =
        ["QUERIES_PER_HOUR", "UPDATES_PER_HOUR", "CONNECTIONS_PER_HOUR", "USER_CONNECTIONS"];
    let set = names.into_iter().zip(limits).filter(|(_, limit)| limit != "0");
    let set: Vec<_> = set.map(|(name, limit)| format!("MAX_{name} {limit}")).collect();
    (!set.is_empty()).then(|| format!("WITH {}", set.join(" ")))
}

fn expiry(lifetime_in_days: &str) -> Option<String> {
    match lifetime_in_days {
        "" => None,
        "0" => Some("PASSWORD EXPIRE NEVER".into()),
        days => Some(format!("PASSWORD EXPIRE INTERVAL {days} DAY")),
    }
}

/// Quotes a name.
pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Quotes `text` for a session whose `sql_mode` is empty.
pub fn literal(text: &str) -> String {
    Value::from(text).as_sql(false)
}

/// Quotes the name of the account that `user` has for `host`.
pub fn account_name(user: &str, host: &str) -> String {
    format!("{}@{}", identifier(user), identifier(host))
}
