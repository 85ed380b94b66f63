//! Decides which words of a workload's environment may be cached on disk.
//!
//! An `environment` value counts as secret, so the cache keeps only the words that are also the
//! name or a parent path of a known secret. Of every other word, it keeps only the longest such
//! word that it starts with. That is enough to tell which few revisions must be read again when a
//! new name is searched for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{SecretName, hint_words};

/// The names and parent paths of known secrets, each with the generation in which it was added.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Vocabulary {
    words: BTreeMap<String, u32>,
    generation: u32,
}

/// What is left of the words that a cache entry does not keep.
#[derive(Clone, Serialize, Deserialize)]
pub struct OmittedWords {
    /// The generation of the vocabulary when they were omitted.
    generation: u32,
    /// The known start of each of them.
    prefixes: BTreeSet<String>,
}

impl Vocabulary {
    /// Adds the words for `names`, and returns whether any was new.
    pub fn learn<'a>(&mut self, names: impl IntoIterator<Item = &'a SecretName>) -> bool {
        let size = self.words.len();
        for word in names.into_iter().flat_map(hint_words) {
            self.words.entry(word).or_insert(self.generation + 1);
        }
        let has_grown = self.words.len() > size;
        self.generation += u32::from(has_grown);
        has_grown
    }

    /// Splits `words` into those that may be stored, and what may be stored of the others.
    pub(super) fn redact(
        &self,
        words: &BTreeSet<String>,
    ) -> (BTreeSet<String>, Option<OmittedWords>) {
        let generation = self.generation;
        let (known, unknown): (BTreeSet<_>, BTreeSet<_>) =
            words.iter().cloned().partition(|word| self.knew(word, generation));
        let prefixes = unknown.iter().map(|word| self.known_prefix(word, generation).into());
        let omitted = OmittedWords { generation, prefixes: prefixes.collect() };
        (known, (!unknown.is_empty()).then_some(omitted))
    }

    /// Returns a test for whether some omitted words may include a hint at one of `names`.
    pub fn may_hide(&self, names: &[SecretName]) -> impl FnMut(&OmittedWords) -> bool + use<'_> {
        let words: BTreeSet<_> = names.iter().flat_map(hint_words).collect();
        let mut prefixes_by_generation = BTreeMap::new();
        move |&OmittedWords { generation, ref prefixes }| {
            let sought = prefixes_by_generation.entry(generation).or_insert_with(|| {
                let unknown = words.iter().filter(|word| !self.knew(word, generation));
                unknown.map(|word| self.known_prefix(word, generation).to_owned()).collect()
            });
            !prefixes.is_disjoint(sought)
        }
    }

    fn knew(&self, word: &str, generation: u32) -> bool {
        self.words.get(word).is_some_and(|added| *added <= generation)
    }

    /// Returns the longest known word that `word` continues after a separator. Without one, the
    /// result only tells whether `word` is an absolute path, a relative path or neither.
    fn known_prefix<'a>(&self, word: &'a str, generation: u32) -> &'a str {
        let mut prefixes = word.rmatch_indices(['/', '-', '_', '.']).map(|(end, _)| &word[..end]);
        prefixes.find(|prefix| self.knew(prefix, generation)).unwrap_or(match word.find('/') {
            Some(0) => "/*",
            Some(_) => "*/*",
            None => "*",
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const NAME: &str = "/?[ab]([/_-][ab]){0,3}";

    fn parse(names: &[String]) -> Vec<SecretName> {
        names
            .iter()
            .map(|name| SecretName::parse(&format!("/{}", name.trim_start_matches('/'))).unwrap())
            .collect()
    }

    #[test]
    fn only_a_word_near_a_new_name_makes_an_entry_unusable() {
        let mut vocabulary = Vocabulary::default();
        vocabulary.learn(&parse(&["/prod/api/db".into()]));
        let omitted = |word: &str| vocabulary.redact(&[word.into()].into()).1.unwrap();
        let mut may_hide = vocabulary.may_hide(&parse(&["/prod/api/db-v2".into()]));
        assert!(may_hide(&omitted("/prod/api/db-v3")));
        for word in ["hunter2", "/var/log", "/prod/api/key", "text/html"] {
            assert!(!may_hide(&omitted(word)), "{word}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn a_hint_is_kept_or_reported_as_possibly_omitted_and_no_unknown_word_is_kept(
            earlier in prop::collection::vec(NAME, 0..4),
            later in prop::collection::vec(NAME, 0..4),
            words in prop::collection::btree_set(NAME, 0..4),
            sought in NAME,
        ) {
            let mut vocabulary = Vocabulary::default();
            vocabulary.learn(&parse(&earlier));
            let (kept, omitted) = vocabulary.redact(&words);
            let known: BTreeSet<_> = parse(&earlier).iter().flat_map(hint_words).collect();
            prop_assert!(kept.is_subset(&known));

            let sought = parse(&[sought]);
            vocabulary.learn(parse(&later).iter().chain(&sought));
            let is_lost = |word: &String| words.contains(word) && !kept.contains(word);
            if hint_words(&sought[0]).iter().any(is_lost) {
                prop_assert!(vocabulary.may_hide(&sought)(&omitted.unwrap()));
            }
        }
    }
}
