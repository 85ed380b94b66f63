//! The summary of a task definition that a search for readers keeps: the secrets that it
//! references, but never its body.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::usage::REGISTRY_VARIABLE;
use super::{
    Account, Location, OwnerTag, Reference, SecretAddress, SecretName, TaskDefinition, Usage,
    VersionSelector,
};

/// One reference to a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretMention {
    pub name: SecretName,
    /// The other secret that the reference could mean, if it is a partial ARN.
    pub alias: Option<SecretName>,
    /// The variable that receives the value, if there is one.
    pub variable: Option<String>,
    /// The key of a JSON secret that the reference reads. It is not cached on disk.
    #[serde(skip)]
    pub json_key: Option<String>,
    /// The version or label that the reference selects, or `None` if it reads the current value.
    pub version: Option<VersionSelector>,
    /// The account and region of the secret, or `None` if they are the rotation's own.
    pub account: Option<Account>,
}

impl SecretMention {
    /// Returns the secret, given the rotation's own account and region.
    pub fn address(&self, home: &Account) -> SecretAddress {
        let account = self.account.as_ref().unwrap_or(home).clone();
        SecretAddress { account, name: self.name.clone(), alias: self.alias.clone() }
    }

    /// Returns whether this references the credentials of a private container registry.
    pub fn is_registry_credentials(&self) -> bool {
        self.variable.as_deref() == Some(REGISTRY_VARIABLE)
    }
}

/// A reference that could not be parsed.
pub(super) struct Unrecognized {
    /// The variable that the reference sets, or `None` if it is a credential.
    pub variable: Option<String>,
    /// This is never shown or stored, because it may be a value that was pasted in the wrong place.
    text: String,
}

impl Unrecognized {
    /// Returns whether the text contains `name`, and so probably refers to that secret.
    pub fn contains_name(&self, name: &SecretName) -> bool {
        self.text.contains(name.without_prefix().trim_start_matches('/'))
    }
}

/// The secrets that one workload references or hints at.
///
/// It does not implement `Debug`, because `words` contains pieces of `environment` values.
#[derive(Default)]
pub struct Mentions {
    /// The references to secrets in the rotation's own account and region.
    pub secrets: Vec<SecretMention>,
    /// The references to public parameters, and to secrets in other accounts and regions.
    pub external: Vec<SecretMention>,
    /// The names of `environment` variables that appear to contain a secret in plain text.
    pub plain_secrets: BTreeSet<String>,
    /// Whether a rollback registered this revision to replace an INACTIVE one. If so, no pipeline
    /// is about to deploy it.
    pub is_rollback_copy: bool,
    /// The references that could not be parsed.
    pub(super) unrecognized: Vec<Unrecognized>,
    /// The words in `environment` values and commands. One that matches a secret's name is a hint
    /// that the application reads the secret itself.
    words: BTreeSet<String>,
    /// Whether `words` came from a cache entry that left some out.
    has_partial_words: bool,
}

/// The part of [`Mentions`] that is safe to store on disk. It keeps only those words that are also
/// part of a secret name that was searched for.
#[derive(Serialize, Deserialize)]
pub struct CachedMentions {
    #[serde(rename = "parameters")]
    secrets: Vec<SecretMention>,
    external: Vec<SecretMention>,
    hints: BTreeSet<String>,
    /// Whether no word was left out, so that this entry is valid for a search for any name.
    #[serde(rename = "is_whole")]
    pub has_all_words: bool,
}

impl From<CachedMentions> for Mentions {
    fn from(cached: CachedMentions) -> Self {
        Self {
            secrets: cached.secrets,
            external: cached.external,
            words: cached.hints,
            has_partial_words: !cached.has_all_words,
            ..Self::default()
        }
    }
}

impl Mentions {
    /// Returns the cache entry for a search for `searched_words`. Returns `None` if there is an
    /// unrecognized reference, because its text must not be stored.
    pub fn to_cached(&self, searched_words: &BTreeSet<String>) -> Option<CachedMentions> {
        if !self.unrecognized.is_empty() {
            return None;
        }
        let hints: BTreeSet<_> = self.words.intersection(searched_words).cloned().collect();
        Some(CachedMentions {
            secrets: self.secrets.clone(),
            external: self.external.clone(),
            has_all_words: !self.has_partial_words && hints.len() == self.words.len(),
            hints,
        })
    }

    /// Summarizes a task definition of a workload in `account`, for a rotation in `home`.
    pub fn from_definition(definition: &TaskDefinition, account: &Account, home: &Account) -> Self {
        let plain_secrets = definition
            .expose_variables()
            .filter(|(name, value)| looks_secret(name, value))
            .map(|(name, _)| name.to_owned());
        let texts = definition.expose_environment().chain(definition.expose_commands());
        Self {
            plain_secrets: plain_secrets.collect(),
            is_rollback_copy: OwnerTag::marks_rollback_copy(&definition.tags),
            words: texts.flat_map(split_into_words).collect(),
            ..Self::from_usages(definition.usages(account), home)
        }
    }

    /// Summarizes the references of a workload, for a rotation in `home`. The workload may be in
    /// another region.
    pub fn from_usages(usages: impl IntoIterator<Item = Usage>, home: &Account) -> Self {
        let mut mentions = Self::default();
        for Usage { variable, text, reference, .. } in usages {
            let Some(address) = reference.address().cloned() else {
                if reference == Reference::Unrecognized {
                    mentions.unrecognized.push(Unrecognized { variable, text });
                }
                continue;
            };
            let is_home = address.location(home) == Location::Home;
            let SecretAddress { account, name, alias } = address;
            let version = reference.pinned_version();
            let json_key = reference.json_key().map(String::from);
            let mention = SecretMention { name, alias, variable, json_key, version, account: None };
            if is_home {
                mentions.secrets.push(mention);
            } else {
                mentions.external.push(SecretMention { account: Some(account), ..mention });
            }
        }
        mentions
    }

    /// Returns every reference to a secret, wherever the secret is.
    pub fn all(&self) -> impl Iterator<Item = &SecretMention> {
        self.secrets.iter().chain(&self.external)
    }

    /// Returns whether the workload references the secret `name`.
    pub fn references(&self, name: &SecretName) -> bool {
        self.secrets.iter().any(|mention| mention.name == *name)
    }

    /// Returns the words of the `environment` values and commands. They may be secret.
    pub(super) fn expose_words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str)
    }
}

/// Returns the words that suggest that a workload reads `name` by itself: the name, and each of
/// its parent paths.
pub fn hint_words(name: &SecretName) -> Vec<String> {
    if !name.is_in_ssm() {
        return vec![name.without_prefix().into()];
    }
    let path = name.path();
    let parents = path.match_indices('/').skip(1).map(|(offset, _)| &path[..offset]);
    // Tools such as chamber accept `prod/api` for `/prod/api`, but `prod` alone is just a word.
    let relative_parents =
        parents.clone().map(|parent| &parent[1..]).filter(|parent| parent.contains('/'));
    parents.chain(relative_parents).chain([&path[1..], &path]).map(String::from).collect()
}

/// Splits `text` into the words that could be a secret's name or path, including those in ARNs.
fn split_into_words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_.-/".contains(c));
    words.filter(|word| !word.is_empty()).flat_map(move |word| {
        let without_arn_suffix = word
            .rsplit_once('-')
            .filter(|(_, suffix)| suffix.len() == 6 && text.contains(":secret:"))
            .map(|(name, _)| name);
        let path_in_arn = word.strip_prefix("parameter").filter(|rest| rest.starts_with('/'));
        let word = path_in_arn.unwrap_or(word).trim_end_matches('/');
        [word].into_iter().chain(without_arn_suffix).map(String::from)
    })
}

/// Guesses from its name and value whether a plain-text variable contains a secret.
fn looks_secret(name: &str, value: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"(?i)passw(or)?d|passphrase|secret|token|credential|(^|_)(pass|pwd|key|dsn)$|apikey",
            r"(?i)public|_(arn|id|name|path|prefix|file|dir|url|uri|header|type|ttl|region)$",
            r"(?i)^(|true|false|yes|no|on|off|\d{1,4}|/.*|arn:.*)$",
            r"://[^/\s:@]*:[^/\s@]+@|-----BEGIN [A-Z ]*PRIVATE KEY",
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let [secret_name, harmless_name, harmless_value, secret_value] = &*PATTERNS;
    secret_value.is_match(value)
        || (secret_name.is_match(name)
            && !harmless_name.is_match(name)
            && !harmless_value.is_match(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_is_the_whole_name_or_a_parent_path() {
        let expected = hint_words(&SecretName::parse("/prod/api/db").unwrap());
        let is_hint = |text| split_into_words(text).any(|word| expected.contains(&word));
        for text in [
            "--from=/prod/api/db",
            "ssm:/prod/api/db:3",
            "arn:aws:ssm:eu-west-1:1:parameter/prod/api/db",
            "/prod/api/",
            "chamber exec prod/api -- run",
        ] {
            assert!(is_hint(text), "{text}");
        }
        for text in ["/prod/api/db_read", "/old/prod/api/db", "prod", "/", "/prod/apiary"] {
            assert!(!is_hint(text), "{text}");
        }
    }

    #[test]
    fn a_variable_looks_secret_by_its_name_or_by_its_value() {
        for (name, value, expected) in [
            ("ADMIN_PASSWORD", "hunter2", true),
            ("stripe_key", "sk_live", true),
            ("DATABASE_URL", "postgres://app:pw@db/app", true),
            ("DATABASE_URL", "postgres://db:5432/app", false),
            ("SECRET_PATH", "prod/api", false),
            ("DB_PASSWORD", "/prod/api/db", false),
            ("USE_TOKEN", "true", false),
            ("PUBLIC_KEY", "ssh-ed25519 AAAA", false),
            ("KEYBOARD", "dvorak", false),
        ] {
            assert_eq!(looks_secret(name, value), expected, "{name}={value}");
        }
    }
}
