//! The summary of a workload that a search for readers keeps: the secrets that it references, but
//! never the body of its definition.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::hints::{as_path, words_in};
use super::usage::REGISTRY_VARIABLE;
use super::{
    Account, Location, OmittedWords, OwnerTag, Reference, SecretAddress, SecretName,
    TaskDefinition, Usage, VersionSelector, Vocabulary, role_principal,
};

/// One reference to a secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SecretMention {
    pub name: SecretName,
    /// The other secret that the reference could mean, if it is a partial ARN.
    pub alias: Option<SecretName>,
    /// The variable that receives the value, if there is one.
    pub variable: Option<String>,
    /// The key of a JSON secret that the reference reads.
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
/// It does not implement `Debug` or `Serialize`, because `words` contains pieces of `environment`
/// values.
#[derive(Default)]
pub struct Mentions {
    /// The references to secrets in the rotation's own account and region.
    pub secrets: Vec<Arc<SecretMention>>,
    /// The references to public parameters, and to secrets in other accounts and regions.
    pub external: Vec<Arc<SecretMention>>,
    /// The names of `environment` variables that appear to contain a secret in plain text.
    pub plain_secrets: BTreeSet<String>,
    /// Whether a rollback registered this revision to replace an INACTIVE one. If so, no pipeline
    /// is about to deploy it.
    pub is_rollback_copy: bool,
    /// The principal with which ECS starts the workload's tasks.
    pub execution_role: Option<String>,
    /// The principal with which the workload's own code calls AWS.
    pub task_role: Option<String>,
    /// The references that could not be parsed.
    pub(super) unrecognized: Vec<Unrecognized>,
    /// The words in `environment` values and commands. One that matches a secret's name is a hint
    /// that the application reads the secret itself.
    words: BTreeSet<String>,
    /// What is known about the words that are missing, if this came from the cache on disk.
    omitted_words: Option<OmittedWords>,
}

/// The part of [`Mentions`] that is safe to store on disk.
#[derive(Serialize, Deserialize)]
pub struct CachedMentions {
    /// The position of each reference in the cache's list of distinct references.
    references: Vec<usize>,
    plain_secrets: BTreeSet<String>,
    is_rollback_copy: bool,
    execution_role: Option<String>,
    task_role: Option<String>,
    words: BTreeSet<String>,
    omitted_words: Option<OmittedWords>,
}

impl CachedMentions {
    /// Returns the mentions that were stored, or `None` if one is not among `references`.
    pub fn restore(self, references: &[Arc<SecretMention>]) -> Option<Mentions> {
        let all = self.references.into_iter().map(|index| references.get(index).cloned());
        let all: Vec<_> = all.collect::<Option<_>>()?;
        let (secrets, external) = all.into_iter().partition(|mention| mention.account.is_none());
        Some(Mentions {
            secrets,
            external,
            plain_secrets: self.plain_secrets,
            is_rollback_copy: self.is_rollback_copy,
            execution_role: self.execution_role,
            task_role: self.task_role,
            unrecognized: Vec::new(),
            words: self.words,
            omitted_words: self.omitted_words,
        })
    }
}

impl Mentions {
    /// Returns the form for the cache on disk, whose distinct `references` are sorted. Returns
    /// `None` if there is an unrecognized reference, because its text must not be stored.
    pub fn to_cached(
        &self,
        references: &[Arc<SecretMention>],
        vocabulary: &Vocabulary,
    ) -> Option<CachedMentions> {
        if !self.unrecognized.is_empty() {
            return None;
        }
        let all = self.secrets.iter().chain(&self.external);
        let positions = all.map(|mention| references.binary_search(mention).ok());
        let (words, omitted_words) = vocabulary.redact(&self.words);
        Some(CachedMentions {
            references: positions.collect::<Option<_>>()?,
            plain_secrets: self.plain_secrets.clone(),
            is_rollback_copy: self.is_rollback_copy,
            execution_role: self.execution_role.clone(),
            task_role: self.task_role.clone(),
            words,
            omitted_words: self.omitted_words.clone().or(omitted_words),
        })
    }

    /// Summarizes a task definition of a workload in `account`, for a rotation in `home`.
    pub fn from_definition(definition: &TaskDefinition, account: &Account, home: &Account) -> Self {
        let variables: Vec<_> = definition.expose_variables().collect();
        let plain_secrets = variables.iter().filter(|(name, value)| looks_secret(name, value));
        let mut mentions = Self {
            plain_secrets: plain_secrets.map(|(name, _)| (*name).to_owned()).collect(),
            is_rollback_copy: OwnerTag::marks_rollback_copy(&definition.tags),
            execution_role: definition.execution_role().map(role_principal),
            task_role: definition.task_role().map(role_principal),
            ..Self::default()
        };
        mentions.add_words(&variables, &definition.expose_commands().collect::<Vec<_>>());
        for Usage { variable, text, reference, .. } in definition.usages(account) {
            mentions.add_reference(variable, &text, &reference, home);
        }
        mentions
    }

    /// Adds a `reference` that is written as `text`, for a rotation in `home`. The workload may be
    /// in another region.
    pub fn add_reference(
        &mut self,
        variable: Option<String>,
        text: &str,
        reference: &Reference,
        home: &Account,
    ) {
        let Some(address) = reference.address().cloned() else {
            if *reference == Reference::Unrecognized {
                self.add_unrecognized(variable, text);
            }
            return;
        };
        let is_home = address.location(home) == Location::Home;
        let SecretAddress { account, name, alias } = address;
        let version = reference.pinned_version();
        let json_key = reference.json_key().map(String::from);
        let mention = SecretMention { name, alias, variable, json_key, version, account: None };
        if is_home {
            self.secrets.push(mention.into());
        } else {
            self.external.push(SecretMention { account: Some(account), ..mention }.into());
        }
    }

    /// Adds a setting whose `text` may stand for any secret or task definition.
    pub fn add_unrecognized(&mut self, variable: Option<String>, text: &str) {
        self.unrecognized.push(Unrecognized { variable, text: text.into() });
    }

    /// Adds the hints in a workload's environment `variables` and in its command's `arguments`.
    pub fn add_words(&mut self, variables: &[(&str, &str)], arguments: &[&str]) {
        self.words.extend(words_in(variables, arguments));
    }

    /// Adds the hint that the workload loads the parameters under `path`.
    pub fn add_path(&mut self, path: &str) {
        self.words.extend(as_path(path));
    }

    /// Returns what is known about the words that the cache on disk did not keep, if any.
    pub fn omitted_words(&self) -> Option<&OmittedWords> {
        self.omitted_words.as_ref()
    }

    /// Returns every reference to a secret, wherever the secret is.
    pub fn all(&self) -> impl Iterator<Item = &SecretMention> {
        self.secrets.iter().chain(&self.external).map(Arc::as_ref)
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
