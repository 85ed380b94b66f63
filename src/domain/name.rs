//! The name of a secret in SSM Parameter Store or in Secrets Manager.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Account, ErrorKind, Problem};

/// SSM's limit on the number of levels in a parameter's path.
const MAX_LEVELS: usize = 15;
/// SSM's limit on the length of a parameter's ARN.
const MAX_ARN_LENGTH: usize = 1011;
/// The start of the names of the parameters that AWS publishes to every account.
const PUBLIC_PATH: &str = "/aws/service/";

/// The AWS service that stores a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SecretBackend {
    /// SSM Parameter Store.
    Ssm,
    /// AWS Secrets Manager.
    SecretsManager,
}

impl SecretBackend {
    /// Returns the stable name that JSON and CSV output use for this backend.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ssm => "ssm",
            Self::SecretsManager => "secretsmanager",
        }
    }

    /// The prefix that marks a name or a path as being in Secrets Manager.
    pub const PREFIX: &str = "secretsmanager:";

    /// Returns the backend that a name or a path refers to, judging by its prefix.
    pub fn from_name(text: &str) -> Self {
        let start = text.trim_start().get(..Self::PREFIX.len());
        if start.is_some_and(|start| start.eq_ignore_ascii_case(Self::PREFIX)) {
            Self::SecretsManager
        } else {
            Self::Ssm
        }
    }
}

/// A valid secret name. It keeps its spelling but compares as AWS does: in SSM, `foo` and `/foo`
/// are the same parameter, so they are equal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SecretName {
    #[serde(rename = "store")]
    backend: SecretBackend,
    /// The name, including [`SecretBackend::PREFIX`] for a secret in Secrets Manager.
    name: String,
}

impl SecretName {
    /// A placeholder for the six random characters that end a Secrets Manager ARN. IAM policies
    /// use the same wildcard.
    pub const ANY_SUFFIX: &str = "??????";

    /// Parses an SSM parameter name, or a Secrets Manager name with [`SecretBackend::PREFIX`].
    pub fn parse(text: &str) -> Result<Self, NameError> {
        let name = text.trim();
        match SecretBackend::from_name(name) {
            SecretBackend::SecretsManager => {
                Self::in_secrets_manager(&name[SecretBackend::PREFIX.len()..])
            }
            SecretBackend::Ssm => match validate_parameter_name(name) {
                Ok(()) => Ok(Self { backend: SecretBackend::Ssm, name: name.to_owned() }),
                Err(reason) => Err(NameError::InvalidParameter { name: name.to_owned(), reason }),
            },
        }
    }

    /// Parses a Secrets Manager name that has no prefix. The name of a secret that an AWS service
    /// manages starts with that service's ID and a `!`.
    pub fn in_secrets_manager(name: &str) -> Result<Self, NameError> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/_+=.@-!".contains(c);
        let has_valid_length = (1..=512).contains(&name.len());
        if !has_valid_length || name.starts_with('!') || !name.chars().all(is_allowed) {
            return Err(NameError::InvalidSecret { name: name.to_owned() });
        }
        let name = format!("{}{name}", SecretBackend::PREFIX);
        Ok(Self { backend: SecretBackend::SecretsManager, name })
    }

    /// Returns the name of one of AWS's public parameters, or `None` if `path` is not one.
    pub(super) fn of_public_parameter(path: &str) -> Option<Self> {
        let is_public = path.starts_with(PUBLIC_PATH) && path.chars().all(is_parameter_character);
        is_public.then(|| Self { backend: SecretBackend::Ssm, name: path.into() })
    }

    /// Returns the ID of the AWS service that manages this secret, if its name shows one.
    pub fn managing_service(&self) -> Option<&str> {
        self.without_prefix().split_once('!').map(|(service, _)| service)
    }

    /// Returns whether the name has only characters that SSM allows in a parameter's name.
    pub(super) fn fits_in_parameter_name(&self) -> bool {
        self.without_prefix().chars().all(is_parameter_character)
    }

    /// Returns the AWS service that stores this secret.
    pub fn backend(&self) -> SecretBackend {
        self.backend
    }

    /// Returns whether this is the name of an SSM parameter.
    pub fn is_in_ssm(&self) -> bool {
        self.backend == SecretBackend::Ssm
    }

    /// Returns the name as AWS knows it, without [`SecretBackend::PREFIX`].
    pub fn without_prefix(&self) -> &str {
        self.name.strip_prefix(SecretBackend::PREFIX).unwrap_or(&self.name)
    }

    /// Returns the name as it is shown to the operator, including any prefix.
    pub fn as_str(&self) -> &str {
        &self.name
    }

    /// Returns the spelling that paths are matched against. In SSM, it has a leading slash.
    pub fn path(&self) -> String {
        if self.is_in_ssm() {
            format!("/{}", self.without_leading_slash())
        } else {
            self.name.clone()
        }
    }

    /// Returns the ARN. In Secrets Manager, it ends with [`Self::ANY_SUFFIX`].
    pub fn arn(&self, account: &Account) -> String {
        self.arn_with_suffix(None, account)
    }

    /// Returns the ARN, with the random suffix that Secrets Manager assigned if that is known.
    pub fn arn_with_suffix(&self, suffix: Option<&str>, account: &Account) -> String {
        match self.backend {
            SecretBackend::Ssm => account.arn("ssm", &format!("parameter{}", self.path())),
            SecretBackend::SecretsManager => {
                let suffix = suffix.unwrap_or(Self::ANY_SUFFIX);
                account.arn("secretsmanager", &format!("secret:{}-{suffix}", self.without_prefix()))
            }
        }
    }

    /// Returns the `valueFrom` for a reference that has no existing form to keep. It is the name in
    /// SSM, and the ARN in Secrets Manager, because ECS takes any plain name for a parameter.
    pub(super) fn default_reference(&self, account: &Account) -> String {
        if self.is_in_ssm() { self.to_string() } else { self.arn(account) }
    }

    /// Returns the name `prefix/leaf` in the same backend as this secret, for its trash copy.
    pub fn trash_name(&self, prefix: &str, leaf: &str) -> Result<Self, NameError> {
        match self.backend {
            SecretBackend::Ssm => Self::parse(&format!("{prefix}/{leaf}")),
            SecretBackend::SecretsManager => {
                Self::in_secrets_manager(&format!("{}/{leaf}", prefix.trim_start_matches('/')))
            }
        }
    }

    /// Checks that the name is not too long. SSM limits the whole ARN, so that depends on the
    /// account and the region.
    pub fn check_length(&self, account: &Account) -> Result<(), NameError> {
        match self.arn(account).len().saturating_sub(MAX_ARN_LENGTH) {
            0 => Ok(()),
            excess => Err(NameError::TooLong { name: self.clone(), excess }),
        }
    }

    /// Returns the next name in the sequence `key`, `key-v2`, `key-v3`. The path does not change,
    /// so an IAM policy that allows the whole path still applies.
    pub fn next_in_sequence(&self) -> Self {
        let incremented = self.name.rsplit_once("-v").and_then(|(stem, digits)| {
            if digits.starts_with('0') {
                return None;
            }
            let number: u32 = digits.parse().ok()?;
            Some(format!("{stem}-v{}", number.checked_add(1)?))
        });
        let name = incremented.unwrap_or_else(|| format!("{}-v2", self.name));
        Self { backend: self.backend, name }
    }

    fn without_leading_slash(&self) -> &str {
        self.name.strip_prefix('/').unwrap_or(&self.name)
    }

    fn comparison_key(&self) -> (SecretBackend, &str) {
        (self.backend, self.without_leading_slash())
    }
}

fn is_parameter_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-/".contains(c)
}

fn validate_parameter_name(name: &str) -> Result<(), InvalidParameterName> {
    let path = name.strip_prefix('/').unwrap_or(name);
    let start = path.get(..3).unwrap_or_default().to_ascii_lowercase();
    if path.is_empty() {
        Err(InvalidParameterName::Empty)
    } else if name.starts_with("arn:") {
        Err(InvalidParameterName::IsArn)
    } else if let Some(character) = path.chars().find(|&c| !is_parameter_character(c)) {
        Err(InvalidParameterName::Character(character))
    } else if path.split('/').any(str::is_empty) {
        Err(InvalidParameterName::EmptyLevel)
    } else if path.contains('/') && !name.starts_with('/') {
        Err(InvalidParameterName::NoLeadingSlash)
    } else if start == "aws" || start == "ssm" {
        Err(InvalidParameterName::ReservedPrefix)
    } else if path.split('/').count() > MAX_LEVELS {
        Err(InvalidParameterName::TooManyLevels)
    } else {
        Ok(())
    }
}

impl PartialEq for SecretName {
    fn eq(&self, other: &Self) -> bool {
        self.comparison_key() == other.comparison_key()
    }
}

impl Eq for SecretName {}

impl Ord for SecretName {
    fn cmp(&self, other: &Self) -> Ordering {
        self.comparison_key().cmp(&other.comparison_key())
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

/// A secret name that AWS would reject.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    /// The name breaks one of SSM's rules.
    #[error("\"{name}\" is not a valid parameter name")]
    InvalidParameter {
        name: String,
        #[source]
        reason: InvalidParameterName,
    },
    /// The name has a length or a character that Secrets Manager does not allow.
    #[error("\"{name}\" is not a valid Secrets Manager name")]
    InvalidSecret { name: String },
    /// A new secret would have a name that only an AWS service may give to a secret.
    #[error("{name} cannot be created")]
    Reserved { name: SecretName },
    /// The name's ARN is `excess` characters too long.
    #[error("the name {name} is too long")]
    TooLong { name: SecretName, excess: usize },
}

/// The SSM naming rule that a parameter name breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidParameterName {
    /// The name is empty, or only a slash.
    #[error("it is empty")]
    Empty,
    /// An ARN was given instead of a name.
    #[error("it is an ARN, but only the name is expected")]
    IsArn,
    /// The name contains this character, which SSM does not allow.
    #[error("it contains {0:?}, but SSM allows only letters, digits and _ . - /")]
    Character(char),
    /// A level of the path is empty.
    #[error("it contains // or ends with /")]
    EmptyLevel,
    /// The name is a path, but does not start with a slash.
    #[error("a name that contains / must start with /")]
    NoLeadingSlash,
    /// The name starts with a prefix that SSM reserves.
    #[error("SSM reserves names that start with aws or ssm")]
    ReservedPrefix,
    /// The path has more levels than SSM allows.
    #[error("its path has more than {MAX_LEVELS} levels")]
    TooManyLevels,
}

impl From<NameError> for Problem {
    fn from(error: NameError) -> Self {
        let problem = ErrorKind::Input.problem(error.to_string());
        let problem = match &error {
            NameError::InvalidParameter { reason, .. } => problem.because(reason.to_string()).next(
                "Use a name such as /prod/api/db_password, or secretsmanager:prod/api/db for \
                 Secrets Manager.",
            ),
            NameError::InvalidSecret { .. } => problem
                .because("Secrets Manager allows 1 to 512 letters, digits and / _ + = . @ -")
                .next("Use a name such as secretsmanager:prod/api/db, without an ARN or JSON key."),
            NameError::Reserved { .. } => problem
                .because("only a secret that an AWS service manages may have a ! in its name")
                .next("Choose another name."),
            NameError::TooLong { excess, .. } => problem
                .because(format!(
                    "its ARN exceeds SSM's limit of {MAX_ARN_LENGTH} characters by {excess}"
                ))
                .next("Choose a shorter name."),
        };
        problem.with_source(error)
    }
}

/// Returns the longest path that contains all of `names`. It ends with `/`.
pub fn common_path<'a>(names: impl IntoIterator<Item = &'a SecretName>) -> String {
    let paths: Vec<_> = names.into_iter().map(SecretName::path).collect();
    let first = paths.first().map_or("/", String::as_str);
    let mut prefixes = first.rmatch_indices('/').map(|(slash, _)| &first[..=slash]);
    let shared = prefixes.find(|prefix| paths.iter().all(|path| path.starts_with(prefix)));
    shared.unwrap_or("/").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> SecretName {
        SecretName::parse(text).unwrap()
    }

    #[test]
    fn a_leading_slash_does_not_change_which_parameter_is_meant() {
        assert_eq!(name("foo"), name(" /foo "));
        assert_ne!(name("foo"), name("Foo"));
    }

    #[test]
    fn in_secrets_manager_a_leading_slash_matters_and_the_prefix_is_not_part_of_the_name() {
        assert_eq!(name("SecretsManager:a/b@c").without_prefix(), "a/b@c");
        assert_ne!(name("secretsmanager:/foo"), name("secretsmanager:foo"));
        assert_ne!(name("secretsmanager:/foo"), name("/foo"));
        assert!(
            ["secretsmanager:", "secretsmanager:a:key"]
                .iter()
                .all(|bad| SecretName::parse(bad).is_err())
        );
    }

    #[test]
    fn names_that_ssm_does_not_allow_are_rejected() {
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
        let max_length = MAX_ARN_LENGTH - name("a").arn(&account).len() + 1;
        assert!(name(&"a".repeat(max_length)).check_length(&account).is_ok());
        assert!(name(&"a".repeat(max_length + 1)).check_length(&account).is_err());
    }

    #[test]
    fn the_next_name_increments_the_version_suffix() {
        let next = ["/k", "/k-v2", "/k-v9", "/k-vault", "/k-v01", "/a-v2/k"]
            .map(|old| name(old).next_in_sequence().to_string());
        assert_eq!(next, ["/k-v2", "/k-v3", "/k-v10", "/k-vault-v2", "/k-v01-v2", "/a-v2/k-v2"]);
    }
}
