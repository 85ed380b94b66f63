//! What a search keeps of a task definition: the parameters that it names, and never its body.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::{Account, OwnerTag, Reference, SecretName, TaskDefinition};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretMention {
    pub name: SecretName,
    /// What it may mean instead.
    pub alias: Option<SecretName>,
    pub variable: Option<String>,
    /// To a version or a label.
    pub pinned: bool,
}

/// A reference in no known form.
pub(super) struct Unrecognized {
    pub variable: Option<String>,
    /// It is never shown or stored, since it may be a value that was pasted in the wrong place.
    text: String,
}

impl Unrecognized {
    /// Whether the text contains `name`, and so probably reads it.
    pub fn resembles(&self, name: &SecretName) -> bool {
        self.text.contains(name.bare().trim_start_matches('/'))
    }
}

/// It has no `Debug`, because `words` are pieces of `environment` values.
#[derive(Default)]
pub struct Mentions {
    pub parameters: Vec<SecretMention>,
    /// The names of `environment` variables that look as if they held a secret.
    pub plain_secrets: BTreeSet<String>,
    /// A rollback registered it, so no pipeline is about to deploy it.
    pub is_stand_in: bool,
    pub(super) unrecognized: Vec<Unrecognized>,
    words: BTreeSet<String>,
    lacks_words: bool,
}

/// The part of [`Mentions`] that may be stored. Of its words it has only those that are also pieces
/// of the names that someone asked about.
#[derive(Serialize, Deserialize)]
pub struct CachedMentions {
    parameters: Vec<SecretMention>,
    hints: BTreeSet<String>,
    /// It has no other word, so it answers for any name.
    pub is_whole: bool,
}

impl From<CachedMentions> for Mentions {
    fn from(CachedMentions { parameters, hints, is_whole }: CachedMentions) -> Self {
        Self { parameters, words: hints, lacks_words: !is_whole, ..Self::default() }
    }
}

impl Mentions {
    /// `None` if it has an unrecognized reference, whose text a digest may not keep.
    pub fn digest(&self, asked: &BTreeSet<String>) -> Option<CachedMentions> {
        let hints = BTreeSet::from_iter(self.words.intersection(asked).cloned());
        let is_whole = !self.lacks_words && hints.len() == self.words.len();
        self.unrecognized.is_empty().then(|| CachedMentions {
            parameters: self.parameters.clone(),
            hints,
            is_whole,
        })
    }

    /// The parameters of `home` that a definition in `region` names.
    pub fn of(definition: &TaskDefinition, region: &str, home: &Account) -> Self {
        let usages =
            definition.usages(home).into_iter().map(|it| (it.variable, it.text, it.reference));
        let variables = definition.expose_variables();
        let texts = definition.expose_environment().chain(definition.expose_commands());
        Self {
            plain_secrets: variables
                .filter(|(name, value)| looks_secret(name, value))
                .map(|(name, _)| name.to_owned())
                .collect(),

            is_stand_in: OwnerTag::marks_stand_in(&definition.tags),
            words: texts.flat_map(words).collect(),
            ..Self::of_references(usages, region, home)
        }
    }

    /// From each reference's variable, text and meaning. In another region, a bare name means that
    /// region's parameter.
    pub fn of_references(
        references: impl Iterator<Item = (Option<String>, String, Reference)>,
        region: &str,
        home: &Account,
    ) -> Self {
        let mut mentions = Self::default();
        for (variable, text, reference) in references {
            let pinned = reference.pin().is_some();
            match reference {
                Reference::Parameter { name, by_arn, alias, .. }
                    if by_arn || region == home.region =>
                {
                    mentions.parameters.push(SecretMention { name, alias, variable, pinned });
                }
                Reference::Parameter { .. } | Reference::Other(_) => {}
                Reference::Unrecognized => {
                    mentions.unrecognized.push(Unrecognized { variable, text })
                }
            }
        }
        mentions
    }

    pub fn names(&self, name: &SecretName) -> bool {
        self.parameters.iter().any(|mention| mention.name == *name)
    }

    pub(super) fn expose_words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str)
    }
}

/// The words that would hint at `name`: itself, and each path above it.
pub fn hinting_words(name: &SecretName) -> Vec<String> {
    if !name.is_in_ssm() {
        return vec![name.bare().into()];
    }
    let path = name.path();
    let above = path.match_indices('/').skip(1).map(|(at, _)| path[..at].to_owned());
    // Tools such as chamber take `prod/api` for `/prod/api`, but a lone `prod` is just a word.
    let bare = above.clone().filter(|it| it[1..].contains('/')).map(|it| it[1..].to_owned());
    above.chain(bare).chain([path[1..].to_owned(), path.clone()]).collect()
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_.-/".contains(c));
    words.filter(|word| !word.is_empty()).flat_map(move |word| {
        let stem =
            word.rsplit_once('-').filter(|(_, end)| end.len() == 6 && text.contains(":secret:"));
        let in_arn = word.strip_prefix("parameter").filter(|rest| rest.starts_with('/'));
        [in_arn.unwrap_or(word).trim_end_matches('/')]
            .into_iter()
            .chain(stem.map(|it| it.0))
            .map(String::from)
    })
}

fn looks_secret(name: &str, value: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"(?i)passw(or)?d|passphrase|secret|token|credential|(^|_)(pass|pwd|key|dsn)$|apikey",
            r"(?i)public|_(arn|id|name|path|prefix|file|dir|url|uri|header|type|ttl|region)$",
            r"(?i)^(|true|false|yes|no|on|off|\d{1,4}|/.*|arn:.*)$",
            r"://[^/\s:@]*:[^/\s@]+@|-----BEGIN [A-Z ]*PRIVATE KEY",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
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
    fn a_hint_is_the_whole_name_or_a_path_above_it() {
        let wanted = hinting_words(&SecretName::parse("/prod/api/db").unwrap());
        let hints = |text| words(text).any(|word| wanted.contains(&word));
        for text in [
            "--from=/prod/api/db",
            "ssm:/prod/api/db:3",
            "arn:aws:ssm:eu-west-1:1:parameter/prod/api/db",
            "/prod/api/",
            "chamber exec prod/api -- run",
        ] {
            assert!(hints(text), "{text}");
        }
        for text in ["/prod/api/db_read", "/old/prod/api/db", "prod", "/", "/prod/apiary"] {
            assert!(!hints(text), "{text}");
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
