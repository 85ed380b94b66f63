//! The result of a search for readers: what it found, and what it could not search.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::text::list;
use super::{ReadBy, ReadPeriod, Reader, ReaderKind, RecentRead, SearchArea, SecretName, Workload};

/// The areas that not every search has, each with its name in the list of what was not searched.
/// JSON output contains these exact strings, and those of [`NEVER_SEARCHED`].
const SOMETIMES_SEARCHED: [(SearchArea, &str); 6] = [
    (SearchArea::StateMachines, "Step Functions"),
    (SearchArea::BatchJobDefinitions, "Batch"),
    (SearchArea::CodeBuildProjects, "CodeBuild"),
    (SearchArea::Pipes, "Pipes"),
    (SearchArea::LambdaFunctions, "Lambda"),
    (SearchArea::CloudTrail, "CloudTrail"),
];
/// The possible readers that no search examines. CloudTrail shows them only if they read recently.
const NEVER_SEARCHED: [&str; 5] = [
    "App Runner",
    "AppConfig",
    "buildspec files",
    "published versions of functions and state machines",
    "code that reads secrets itself",
];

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
        f.write_str(self.area.plural())?;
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
        write!(
            f,
            "{variable} of {} (its reference is not recognized, or is chosen at run time)",
            self.reader
        )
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
    /// The period for which CloudTrail was searched, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_period: Option<ReadPeriod>,
}

impl Coverage {
    /// Describes everything that may hide a reader: the gaps, then the unrecognized references.
    pub fn unsearched(&self) -> Vec<String> {
        let gaps = self.gaps.iter().map(ToString::to_string);
        gaps.chain(self.unrecognized.iter().map(ToString::to_string)).collect()
    }

    /// Returns the kinds of reader that the search did not try to find.
    pub fn not_searched(&self) -> Vec<&'static str> {
        let was_tried = |area: &SearchArea| {
            self.counts.contains_key(area) || self.gaps.iter().any(|gap| gap.area == *area)
        };
        let skipped = SOMETIMES_SEARCHED.iter().filter(|(area, _)| !was_tried(area));
        skipped.map(|(_, name)| *name).chain(NEVER_SEARCHED).collect()
    }

    /// Adds what another search covered, in other regions or other areas.
    pub fn merge(&mut self, other: Self) {
        for region in other.regions {
            if !self.regions.contains(&region) {
                self.regions.push(region);
            }
        }
        for (area, count) in other.counts {
            self.add_count(area, count);
        }
        self.gaps.extend(other.gaps);
        self.unrecognized.extend(other.unrecognized);
        self.read_period = self.read_period.or(other.read_period);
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
    /// The workloads that reference the secret or have read it. Each of them blocks its deletion.
    pub readers: BTreeSet<Reader>,
    /// The possible readers, such as a workload whose environment has the secret's name or a parent
    /// path. They block its deletion only in strict mode.
    pub hints: BTreeSet<Reader>,
    /// The readers and possible readers that the operator has overruled.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub ignored: BTreeSet<Reader>,
    /// The last read by each principal that CloudTrail shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<RecentRead>,
}

impl SecretReaders {
    /// Returns the result for a secret that has no readers.
    pub fn none(name: SecretName) -> Self {
        Self {
            name,
            readers: BTreeSet::new(),
            hints: BTreeSet::new(),
            ignored: BTreeSet::new(),
            reads: Vec::new(),
        }
    }

    /// Returns everything except the harmless reads.
    fn conclusion(&self) -> impl PartialEq {
        let Self { name, readers, hints, ignored, reads } = self;
        let reads: Vec<_> = reads.iter().filter(|read| read.by.suggests_use()).collect();
        (name, readers, hints, ignored, reads)
    }

    /// Adds a read, and makes its principal a reader or a possible reader if it may be a workload.
    pub(super) fn add_read(&mut self, read: RecentRead) {
        let reader = ReaderKind::Principal(read.principal.clone()).into();
        match read.by {
            ReadBy::Workload => _ = self.readers.insert(reader),
            ReadBy::Program => _ = self.hints.insert(reader),
            ReadBy::Ecs | ReadBy::Person | ReadBy::InfrastructureTool | ReadBy::Changeover => {}
        }
        self.reads.push(read);
    }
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

    fn index_of(&self, name: &SecretName) -> Option<usize> {
        self.secrets.binary_search_by(|secret| secret.name.cmp(name)).ok()
    }

    /// Returns whether `other` has the same readers and gaps. Harmless reads and the reach of the
    /// search of CloudTrail are left out, because our own calls change them all the time.
    pub fn has_same_conclusion(&self, other: &Self) -> bool {
        let is_same_gap = |(a, b): (&SearchGap, &SearchGap)| {
            a == b || (a.area == SearchArea::CloudTrail && b.area == SearchArea::CloudTrail)
        };
        let conclusions = self.secrets.iter().map(SecretReaders::conclusion);
        conclusions.eq(other.secrets.iter().map(SecretReaders::conclusion))
            && self.coverage.gaps.len() == other.coverage.gaps.len()
            && self.coverage.gaps.iter().zip(&other.coverage.gaps).all(is_same_gap)
    }

    /// Adds the readers that an `earlier` search found in areas that this one could not search.
    /// They must be assumed to still exist. A read counts only if it was made at `reads_since` or
    /// later.
    pub fn with_earlier_readers(mut self, earlier: Option<&Self>, reads_since: Timestamp) -> Self {
        let Some(earlier) = earlier else { return self };
        let gaps = &self.coverage.gaps;
        let is_hidden = |reader: &&Reader| {
            let area = reader.kind.search_area();
            area != SearchArea::CloudTrail
                && gaps.iter().any(|gap| gap.area == area && gap.region == reader.region)
        };
        let are_reads_hidden = gaps.iter().any(|gap| gap.area == SearchArea::CloudTrail);
        for secret in &mut self.secrets {
            let Some(earlier) = earlier.for_secret(&secret.name) else { continue };
            // An ignored reader blocks again once the operator stops ignoring it.
            let readers = earlier.readers.iter().chain(&earlier.ignored);
            secret.readers.extend(readers.filter(is_hidden).cloned());
            secret.hints.extend(earlier.hints.iter().filter(is_hidden).cloned());
            for read in earlier.reads.iter().filter(|read| read.at >= reads_since) {
                let is_same =
                    |new: &RecentRead| new.principal == read.principal && new.by == read.by;
                if are_reads_hidden && read.by.suggests_use() && !secret.reads.iter().any(is_same) {
                    secret.add_read(read.clone());
                }
            }
        }
        self
    }

    /// Returns the qualified names of the readers and possible readers that `typed` could mean.
    pub fn readers_named(&self, typed: &str) -> BTreeSet<String> {
        let of_secrets = self
            .secrets
            .iter()
            .flat_map(|secret| secret.readers.iter().chain(&secret.hints).chain(&secret.ignored));
        let unrecognized = self.coverage.unrecognized.iter().map(|reference| &reference.reader);
        let named = of_secrets.chain(unrecognized).filter(|reader| reader.kind.is_named(typed));
        named.map(|reader| reader.kind.qualified_name()).collect()
    }

    /// Overrules the one reader that each of `names` means. A name that several readers have
    /// overrules none. The references of the rotation's `own` workloads are never overruled.
    pub fn ignoring(mut self, names: &BTreeSet<String>, own: &[Workload]) -> Self {
        let matches = names.iter().map(|name| self.readers_named(name));
        let ignored: BTreeSet<_> = matches.filter(|named| named.len() == 1).flatten().collect();
        let is_ignored = |reader: &Reader| ignored.contains(&reader.kind.qualified_name());
        for SecretReaders { readers, hints, ignored, .. } in &mut self.secrets {
            ignored.extend(
                readers.extract_if(.., |reader| is_ignored(reader) && !reader.is_one_of(own)),
            );
            ignored.extend(hints.extract_if(.., is_ignored));
        }
        for reference in self.coverage.unrecognized.extract_if(.., |it| is_ignored(&it.reader)) {
            // It may refer to any of the secrets.
            for secret in &mut self.secrets {
                secret.ignored.insert(reference.reader.clone());
            }
        }
        self
    }

    /// Says why `name` overrules nothing, unless exactly one reader has that name.
    pub fn why_not_ignored(&self, name: &str) -> Option<String> {
        let candidates = Vec::from_iter(self.readers_named(name));
        match candidates.len() {
            0 => {
                let known = self.readers().chain(self.possible_readers());
                let known: BTreeSet<_> = known.map(|reader| reader.kind.name()).collect();
                let mut reason =
                    format!("Nothing is ignored as {name}, because no other reader has that name.");
                if !known.is_empty() {
                    reason += &format!(" The names are {}.", list(known));
                }
                Some(reason)
            }
            1 => None,
            _ => Some(format!(
                "{name} is not ignored, because it is ambiguous: use {}.",
                candidates.join(" or ")
            )),
        }
    }

    /// Says what each of `names` overrules, or why it overrules nothing.
    pub fn describe_ignored(&self, names: &BTreeSet<String>) -> Vec<String> {
        let ignored: BTreeSet<_> = self.secrets.iter().flat_map(|it| &it.ignored).collect();
        let describe = |name: &String| {
            let overruled = list(ignored.iter().filter(|reader| reader.kind.is_named(name)));
            self.why_not_ignored(name).unwrap_or_else(|| match overruled.as_str() {
                "" => format!("{name} is not ignored, because the rotation updates it."),
                _ => format!(
                    "Ignored on request: {overruled}. If it needs a deleted secret, it will fail."
                ),
            })
        };
        names.iter().map(describe).collect()
    }

    /// Returns the possible readers of the secrets that have no certain reader.
    pub fn possible_readers(&self) -> BTreeSet<&Reader> {
        let unused = self.secrets.iter().filter(|secret| secret.readers.is_empty());
        unused.flat_map(|secret| &secret.hints).collect()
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

    /// Removes the readers for which `is_removed` returns true.
    pub fn without_readers(mut self, is_removed: impl Fn(&Reader) -> bool) -> Self {
        for secret in &mut self.secrets {
            secret.readers.retain(|reader| !is_removed(reader));
        }
        self
    }
}
