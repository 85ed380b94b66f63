//! The result of a search for readers: what it found, and what it could not search.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Reader, SearchArea, SecretName, Workload};

/// The possible readers that are never searched. JSON output contains these exact strings.
pub const NEVER_SEARCHED: [&str; 5] =
    ["Step Functions", "Batch", "CodeBuild", "Pipes", "code that reads secrets itself"];

/// An area that could not be searched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchGap {
    /// The kind of resource that could not be searched.
    #[serde(rename = "place")]
    pub area: SearchArea,
    /// The region, or `None` for the rotation's own region.
    pub region: Option<String>,
    /// Why it could not be searched, such as a missing permission.
    #[serde(rename = "why")]
    pub reason: String,
}

impl fmt::Display for SearchGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [_, plural] = self.area.nouns();
        f.write_str(plural)?;
        if let Some(region) = &self.region {
            write!(f, " in {region}")?;
        }
        write!(f, " ({})", self.reason)
    }
}

/// A reference that a search could not parse, so it may refer to any secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnrecognizedReference {
    /// The workload that has the reference.
    pub reader: Reader,
    /// The variable that it sets, or `None` if it is a credential.
    pub variable: Option<String>,
}

impl fmt::Display for UnrecognizedReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variable = self.variable.as_deref().unwrap_or("a credential");
        write!(f, "{variable} of {} (its reference is not recognized)", self.reader)
    }
}

/// What a search covered, and what it could not cover.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// The regions that were searched.
    pub regions: Vec<String>,
    /// The number of resources in each area that was searched.
    pub counts: BTreeMap<SearchArea, usize>,
    /// The areas that could not be searched.
    pub gaps: Vec<SearchGap>,
    /// The references that could not be parsed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unrecognized: BTreeSet<UnrecognizedReference>,
}

impl Coverage {
    /// Describes everything that may hide a reader: the gaps, then the unrecognized references.
    pub fn unsearched(&self) -> Vec<String> {
        let gaps = self.gaps.iter().map(ToString::to_string);
        gaps.chain(self.unrecognized.iter().map(ToString::to_string)).collect()
    }

    /// Records that `count` more resources in `area` were searched.
    pub fn add_count(&mut self, area: SearchArea, count: usize) {
        *self.counts.entry(area).or_default() += count;
    }
}

/// The readers that were found for one secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretReaders {
    /// The secret that was searched for.
    pub name: SecretName,
    /// The workloads that reference the secret. Each of them blocks its deletion.
    pub readers: BTreeSet<Reader>,
    /// The workloads whose `environment` or `command` contains the secret's name or a parent path.
    /// They may read the secret themselves, but they do not block its deletion.
    pub hints: BTreeSet<Reader>,
}

/// The result of searching for the readers of some secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReaderSearch {
    /// The result for each secret, sorted by name.
    #[serde(rename = "parameters")]
    pub secrets: Vec<SecretReaders>,
    /// What was searched, and what could not be searched.
    pub coverage: Coverage,
}

impl ReaderSearch {
    /// Returns the result for the secret `name`, if it was searched for.
    pub fn for_secret(&self, name: &SecretName) -> Option<&SecretReaders> {
        self.secrets.get(self.index_of(name)?)
    }

    /// Adds a reader of the secret `name`, if that secret was searched for.
    pub fn add_reader(&mut self, name: &SecretName, reader: Reader) {
        if let Some(index) = self.index_of(name) {
            self.secrets[index].readers.insert(reader);
        }
    }

    fn index_of(&self, name: &SecretName) -> Option<usize> {
        self.secrets.binary_search_by(|secret| secret.name.cmp(name)).ok()
    }

    /// Adds the readers that an `earlier` search found in areas that this one could not search.
    /// They must be assumed to still exist.
    pub fn with_earlier_readers(mut self, earlier: Option<&Self>) -> Self {
        let Some(earlier) = earlier else { return self };
        for secret in &earlier.secrets {
            for reader in &secret.readers {
                let hides_reader = |gap: &SearchGap| {
                    gap.area == reader.kind.search_area() && gap.region == reader.region
                };
                if self.coverage.gaps.iter().any(hides_reader) {
                    self.add_reader(&secret.name, reader.clone());
                }
            }
        }
        self
    }

    /// Returns the secrets that have at least one reader.
    pub fn secrets_in_use(&self) -> impl Iterator<Item = &SecretReaders> {
        self.secrets.iter().filter(|secret| !secret.readers.is_empty())
    }

    /// Returns the readers of all the secrets. A reader of several secrets is repeated.
    pub fn readers(&self) -> impl Iterator<Item = &Reader> {
        self.secrets.iter().flat_map(|secret| &secret.readers)
    }

    /// Returns the readers that a rotation could update, other than those that are `included`.
    pub fn movable_workloads(&self, included: &[Workload]) -> BTreeSet<Workload> {
        let updatable = self.readers().filter(|reader| reader.can_be_updated());
        updatable.filter_map(Reader::workload).filter(|found| !included.contains(found)).collect()
    }

    /// Removes the readers for which `is_ignored` returns true.
    pub fn without_readers(mut self, is_ignored: impl Fn(&Reader) -> bool) -> Self {
        for secret in &mut self.secrets {
            secret.readers.retain(|reader| !is_ignored(reader));
        }
        self
    }
}
