//! The name of a secret, compared the way its store compares names.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Account, ErrorKind, Problem};

const MOST_LEVELS: usize = 15;
const LONGEST_ARN: usize = 1011;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SecretBackend {
    Ssm,
    SecretsManager,
}

impl SecretBackend {
    /// What a name or a path in Secrets Manager starts with.
    pub const PREFIX: &str = "secretsmanager:";

    pub fn of(text: &str) -> Self {
        let start = text.trim_start().get(..Self::PREFIX.len());
        if start.is_some_and(|it| it.eq_ignore_ascii_case(Self::PREFIX)) {
            Self::SecretsManager
        } else {
            Self::Ssm
        }
    }
}

/// A name keeps its spelling, but `foo` equals `/foo`: to SSM they are one parameter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SecretName {
    #[serde(rename = "store")]
    vault: SecretBackend,
    /// With its prefix, if it has one.
    name: String,
}

impl SecretName {
    /// Stands for the six characters that end a secret's ARN, here as in an IAM policy.
    pub const ANY_SUFFIX: &str = "??????";

    pub fn parse(text: &str) -> Result<Self, Problem> {
        let name = text.trim();
        match (SecretBackend::of(name), flaw(name)) {
            (SecretBackend::SecretsManager, _) => Self::in_secrets_manager(&name[SecretBackend::PREFIX.len()..]),
            (vault, None) => Ok(Self { vault, name: name.to_owned() }),
            (_, Some(flaw)) => Err(ErrorKind::Input
                .problem(format!("\"{name}\" is not a valid parameter name"))
                .because(flaw)
                .next("Use a name such as /prod/api/db_password, or for a secret secretsmanager:prod/api/db.")),
        }
    }

    pub fn in_secrets_manager(bare: &str) -> Result<Self, Problem> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "/_+=.@-".contains(c);
        if (1..=512).contains(&bare.len()) && bare.chars().all(allowed) {
            return Ok(Self {
                vault: SecretBackend::SecretsManager,
                name: format!("{}{bare}", SecretBackend::PREFIX),
            });
        }
        Err(ErrorKind::Input
            .problem(format!("\"{bare}\" is not a valid name for a secret"))
            .because("Secrets Manager allows 1 to 512 letters, digits and / _ + = . @ -")
            .next("Use a name such as secretsmanager:prod/api/db, with no ARN and no JSON key."))
    }

    pub fn vault(&self) -> SecretBackend {
        self.vault
    }

    pub fn is_in_ssm(&self) -> bool {
        self.vault == SecretBackend::Ssm
    }

    /// As its own store knows it.
    pub fn bare(&self) -> &str {
        self.name.strip_prefix(SecretBackend::PREFIX).unwrap_or(&self.name)
    }

    pub fn as_str(&self) -> &str {
        &self.name
    }

    /// The spelling that paths are matched against: in SSM, the one with a leading slash.
    pub fn path(&self) -> String {
        if self.is_in_ssm() { format!("/{}", self.identity().1) } else { self.name.clone() }
    }

    pub fn arn(&self, account: &Account) -> String {
        self.arn_with(None, account)
    }

    /// A secret's ARN ends in a suffix that is drawn when it is created.
    pub fn arn_with(&self, suffix: Option<&str>, account: &Account) -> String {
        match self.vault {
            SecretBackend::Ssm => account.arn("ssm", &format!("parameter{}", self.path())),
            SecretBackend::SecretsManager => account.arn(
                "secretsmanager",
                &format!("secret:{}-{}", self.bare(), suffix.unwrap_or(Self::ANY_SUFFIX)),
            ),
        }
    }

    /// The `leaf` under a trash's `prefix`, in the store that this is in.
    pub fn beside(&self, prefix: &str, leaf: &str) -> Result<Self, Problem> {
        match self.vault {
            SecretBackend::Ssm => Self::parse(&format!("{prefix}/{leaf}")),
            SecretBackend::SecretsManager => {
                Self::in_secrets_manager(&format!("{}/{leaf}", prefix.trim_start_matches('/')))
            }
        }
    }

    /// SSM limits the whole ARN, so how long a name may be depends on the account.
    pub fn check_length(&self, account: &Account) -> Result<(), Problem> {
        match self.arn(account).len().saturating_sub(LONGEST_ARN) {
            0 => Ok(()),
            over => Err(ErrorKind::Input
                .problem(format!("the name {self} is too long"))
                .because(format!("its ARN is {over} over SSM's limit of {LONGEST_ARN} characters"))
                .next("Choose a shorter name.")),
        }
    }

    /// `key` gives `key-v2`, which gives `key-v3`. Both stay inside a path-wide IAM grant.
    pub fn successor(&self) -> Self {
        let numbered = self.name.rsplit_once("-v").and_then(|(stem, digits)| {
            let number: u32 = digits.parse().ok().filter(|_| !digits.starts_with('0'))?;
            Some(format!("{stem}-v{}", number.checked_add(1)?))
        });
        Self { vault: self.vault, name: numbered.unwrap_or_else(|| format!("{}-v2", self.name)) }
    }

    fn identity(&self) -> (SecretBackend, &str) {
        (self.vault, self.name.strip_prefix('/').unwrap_or(&self.name))
    }
}

fn flaw(name: &str) -> Option<String> {
    let path = name.strip_prefix('/').unwrap_or(name);
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_.-/".contains(c);
    let start = path.get(..3).unwrap_or_default().to_ascii_lowercase();
    Some(if path.is_empty() {
        "it is empty".into()
    } else if name.starts_with("arn:") {
        "it is an ARN; give the name alone".into()
    } else if let Some(c) = path.chars().find(|&c| !allowed(c)) {
        format!("it holds {c:?}; SSM allows only letters, digits and _ . - /")
    } else if path.split('/').any(str::is_empty) {
        "it has an empty level: // or a / at the end".into()
    } else if path.contains('/') && !name.starts_with('/') {
        "a name with levels must start with /".into()
    } else if start == "aws" || start == "ssm" {
        "SSM reserves names that start with aws or ssm".into()
    } else if path.split('/').count() > MOST_LEVELS {
        format!("it has more than {MOST_LEVELS} levels")
    } else {
        return None;
    })
}

impl PartialEq for SecretName {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for SecretName {}

impl Ord for SecretName {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for SecretName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> SecretName {
        SecretName::parse(text).unwrap()
    }

    #[test]
    fn a_leading_slash_makes_no_other_parameter() {
        assert_eq!(name("foo"), name(" /foo "));
        assert_ne!(name("foo"), name("Foo"));
    }

    #[test]
    fn in_secrets_manager_a_slash_counts_and_the_prefix_is_no_part_of_the_name() {
        assert_eq!(name("SecretsManager:a/b@c").bare(), "a/b@c");
        assert_ne!(name("secretsmanager:/foo"), name("secretsmanager:foo"));
        assert_ne!(name("secretsmanager:/foo"), name("/foo"));
        assert!(
            ["secretsmanager:", "secretsmanager:a:key"]
                .iter()
                .all(|bad| SecretName::parse(bad).is_err())
        );
    }

    #[test]
    fn names_that_ssm_refuses_are_refused() {
        let deep = "/a".repeat(16);
        for bad in ["", "/", "a/b", "/a/", "/a//b", "//a", "awsome", "/SSM/x", "/a b", "/é", &deep]
        {
            assert!(SecretName::parse(bad).is_err(), "{bad:?} was accepted");
        }
        assert!(SecretName::parse(&"/a".repeat(15)).is_ok());
    }

    #[test]
    fn the_length_limit_is_on_the_arn() {
        let account = Account::example();
        let room = LONGEST_ARN - name("a").arn(&account).len() + 1;
        assert!(name(&"a".repeat(room)).check_length(&account).is_ok());
        assert!(name(&"a".repeat(room + 1)).check_length(&account).is_err());
    }

    #[test]
    fn successors_count_up() {
        let next = ["/k", "/k-v2", "/k-v9", "/k-vault", "/k-v01", "/a-v2/k"]
            .map(|old| name(old).successor().to_string());
        assert_eq!(next, ["/k-v2", "/k-v3", "/k-v10", "/k-vault-v2", "/k-v01-v2", "/a-v2/k-v2"]);
    }
}
