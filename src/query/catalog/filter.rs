//! Selects secrets from the catalog by name, variable, reader, age and use.

use std::time::Duration;

use jiff::Timestamp;

use super::{Catalog, CatalogSecret};
use crate::domain::parse_age;

/// The conditions that a secret must meet to be listed. The default selects every secret.
#[derive(Clone, Debug, Default)]
pub struct CatalogFilter {
    /// Each entry has alternatives, one of which the secret must match. They are in lower case.
    words: Vec<Vec<String>>,
    /// The value must be older than this. A value of unknown age may be, so it is selected too.
    pub older_than: Option<Duration>,
    /// Nothing may use the secret.
    pub only_unused: bool,
}

impl CatalogFilter {
    /// Parses words that must all match. A word matches a part of a secret's name, or of a variable
    /// or workload that uses it. Within a word, `*` stands for any text, and commas separate
    /// alternatives. `>90d` selects by age, and `is:unused` by use.
    pub fn parse(text: &str) -> Self {
        let mut filter = Self::default();
        for word in text.to_lowercase().split_whitespace() {
            if let Some(age) = word.strip_prefix('>') {
                // An age that is still being typed selects everything.
                filter.older_than = parse_age(age).ok();
            } else if word == "is:unused" {
                filter.only_unused = true;
            } else {
                let alternatives = word.split(',').filter(|text| !text.is_empty());
                filter.words.push(alternatives.map(String::from).collect());
            }
        }
        filter
    }

    /// Returns the secrets of `catalog` that meet the conditions at the time `now`, sorted by name.
    pub fn select<'a>(&self, catalog: &'a Catalog, now: Timestamp) -> Vec<&'a CatalogSecret> {
        let is_selected = |secret: &&CatalogSecret| {
            self.older_than.zip(secret.age(now)).is_none_or(|(limit, age)| age > limit)
                && (!self.only_unused || catalog.is_unused(secret))
                && self.words.iter().all(|word| matches_word(catalog, secret, word))
        };
        catalog.secrets().filter(is_selected).collect()
    }
}

fn matches_word(catalog: &Catalog, secret: &CatalogSecret, alternatives: &[String]) -> bool {
    let matches = |text: &str| {
        let text = text.to_lowercase();
        alternatives.iter().any(|pattern| contains_pattern(&text, pattern))
    };
    let mut uses = catalog.uses(&secret.name).into_iter().flatten();
    matches(secret.name.as_str())
        || uses.any(|used| {
            used.variable.as_deref().is_some_and(matches) || matches(&used.reader.kind.name())
        })
}

/// Returns whether `text` contains the parts of `pattern` between its `*`, in that order.
fn contains_pattern(text: &str, pattern: &str) -> bool {
    let rest = pattern.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some()
}
