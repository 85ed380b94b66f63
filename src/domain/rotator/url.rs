//! Reads and replaces the user and the password in a connection URL. Every other byte is kept.

use std::ops::Range;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::Credential;
use crate::domain::SecretValue;

/// Everything except the characters that RFC 3986 calls unreserved.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A connection URL that has exactly one user and one password.
pub struct ConnectionUrl<'a> {
    text: &'a str,
    user: Range<usize>,
    password: Range<usize>,
}

impl<'a> ConnectionUrl<'a> {
    /// Finds the user and the password: before the host, or in the query, as JDBC has them. Returns
    /// `None` if either is missing or is given twice.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (_, rest) = text.split_once("://")?;
        let authority = rest.split(['/', '?', '#']).next()?;
        let mut users = Vec::new();
        let mut passwords = Vec::new();
        if let Some((user_info, _)) = authority.rsplit_once('@') {
            let mut parts = user_info.splitn(2, ':');
            users.extend(parts.next());
            passwords.extend(parts.next());
        }
        let query = rest.split_once('?').map_or("", |(_, query)| query);
        for parameter in query.trim_end().split(['&', '#']) {
            users.extend(parameter.strip_prefix("user="));
            passwords.extend(parameter.strip_prefix("password="));
        }
        // Each part is a slice of `text`, so its address gives its position.
        let position = |parts: &[&str]| {
            let [part] = parts else { return None };
            let start = part.as_ptr().addr() - text.as_ptr().addr();
            Some(start..start + part.len())
        };
        Some(Self { text, user: position(&users)?, password: position(&passwords)? })
    }

    /// Returns the decoded user and password, or `None` if they are not UTF-8.
    pub fn credential(&self) -> Option<Credential> {
        let decode = |part: &Range<usize>| {
            percent_decode_str(&self.text[part.clone()]).decode_utf8().ok().map(String::from)
        };
        Some(Credential {
            id: decode(&self.user)?,
            secret: SecretValue::new(decode(&self.password)?),
        })
    }

    /// Returns the URL with the user and the password of `credential`.
    pub fn with_credential(&self, credential: &Credential) -> SecretValue {
        let mut parts =
            [(&self.user, credential.id.as_str()), (&self.password, credential.secret.expose())];
        parts.sort_by_key(|(range, _)| range.start);
        let mut url = String::new();
        let mut copied = 0;
        for (range, replacement) in parts {
            url.push_str(&self.text[copied..range.start]);
            url.extend(utf8_percent_encode(replacement, ENCODED));
            copied = range.end;
        }
        url.push_str(&self.text[copied..]);
        SecretValue::new(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credential(id: &str, secret: &str) -> Credential {
        Credential { id: id.into(), secret: SecretValue::new(secret) }
    }

    #[test]
    fn only_the_user_and_the_password_change() {
        let new = credential("app b@é", "p:/?#&=%+-_");
        for template in [
            "postgres://USER:PASS@Db.Internal:5432/my%20db?sslmode=require&options=-c%20a=b",
            "postgresql+asyncpg://USER:PASS@one:1,[::1]:2/db?name=a@b\n",
            "mysql://USER:PASS@host",
            "jdbc:postgresql://host/db?ssl=true&password=PASS&user=USER",
            "postgres://USER@host/db?password=PASS\r\n",
        ] {
            let old = template.replace("USER", "app%5Fa").replace("PASS", "o:l@d%21");
            let url = ConnectionUrl::parse(&old).unwrap();
            assert_eq!(url.credential().unwrap(), credential("app_a", "o:l@d!"), "{template}");

            let changed = url.with_credential(&new);
            let expected = template
                .replace("USER", "app%20b%40%C3%A9")
                .replace("PASS", "p%3A%2F%3F%23%26%3D%25%2B-_");
            assert_eq!(changed.expose(), expected);
            assert_eq!(ConnectionUrl::parse(changed.expose()).unwrap().credential().unwrap(), new);
        }
    }

    #[test]
    fn a_url_without_exactly_one_user_and_one_password_is_refused() {
        for text in [
            "app:secret@tcp(host)/db",
            "postgres://host/db",
            "postgres://app@host/db",
            "postgres://app:se/cret@host/db",
            "postgres://app:secret@host/db?password=other",
            "jdbc:mysql://host/db?user=a&user=b&password=c",
        ] {
            assert!(ConnectionUrl::parse(text).is_none(), "{text}");
        }
    }
}
