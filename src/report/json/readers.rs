//! JSON for the result of a search for the readers of secrets.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::common::TimeJson;
use crate::domain::{
    Coverage, ReadBy, Reader, ReaderSearch, RevisionArn, SearchArea, SearchGap, SecretReaders,
    UnrecognizedReference,
};
use crate::query::ReaderReport;

/// The output of `changeover readers`.
#[derive(Serialize)]
pub struct ReadersJson {
    #[serde(flatten)]
    search: ReaderSearchJson,
    /// The requested secrets that do not exist.
    missing: Vec<String>,
    /// For each requested secret that may or may not exist, why it could not be checked.
    unchecked: BTreeMap<String, String>,
    /// For each requested secret that an AWS service manages, the ID of that service.
    managed_by: BTreeMap<String, String>,
}

impl From<&ReaderReport> for ReadersJson {
    fn from(report: &ReaderReport) -> Self {
        let coverage = CoverageJson::from(&report.coverage);
        let mut json = Self {
            search: ReaderSearchJson { parameters: Vec::new(), coverage },
            missing: Vec::new(),
            unchecked: BTreeMap::new(),
            managed_by: BTreeMap::new(),
        };
        for secret in &report.secrets {
            let name = secret.label.clone();
            if secret.is_missing() {
                json.missing.push(name.clone());
            }
            if let Some(reason) = secret.unchecked() {
                json.unchecked.insert(name.clone(), reason.to_string());
            }
            if let Some(service) = secret.state.managing_service() {
                json.managed_by.insert(name.clone(), service.into());
            }
            let found = SecretReadersJson::from(&secret.found);
            json.search.parameters.push(SecretReadersJson { name, ..found });
        }
        json
    }
}

/// The result of a search for everything that references some secrets.
#[derive(Serialize, JsonSchema)]
pub struct ReaderSearchJson {
    /// Each secret that was searched for, with its readers.
    parameters: Vec<SecretReadersJson>,
    /// What was searched, and what could not be searched.
    coverage: CoverageJson,
}

impl From<&ReaderSearch> for ReaderSearchJson {
    fn from(search: &ReaderSearch) -> Self {
        Self {
            parameters: search.secrets.iter().map(SecretReadersJson::from).collect(),
            coverage: CoverageJson::from(&search.coverage),
        }
    }
}

/// One secret and everything that references it.
#[derive(Serialize, JsonSchema)]
struct SecretReadersJson {
    /// The name of the secret.
    name: String,
    /// Everything that references the secret.
    readers: Vec<ReaderJson>,
    /// The possible readers, such as workloads whose environment or command contains the name.
    /// They block a deletion only in strict mode.
    hints: Vec<ReaderJson>,
    /// The readers and possible readers that the operator has overruled.
    ignored: Vec<ReaderJson>,
    /// The last read by each principal that CloudTrail shows.
    reads: Vec<ReadJson>,
}

/// The last time that a principal read a secret.
#[derive(Serialize, JsonSchema)]
struct ReadJson {
    /// The role, user or AWS service, such as "role/billing".
    principal: String,
    /// "workload", which blocks a deletion; "program", which is a possible reader; or "ecs",
    /// "person", "infrastructure-tool" or "changeover".
    #[schemars(with = "String")]
    by: ReadBy,
    /// When it last read the secret.
    at: TimeJson,
}

/// A period of time.
#[derive(Serialize, JsonSchema)]
struct PeriodJson {
    /// When it starts.
    from: TimeJson,
    /// When it ends.
    to: TimeJson,
}

impl From<&SecretReaders> for SecretReadersJson {
    fn from(secret: &SecretReaders) -> Self {
        Self {
            name: secret.name.to_string(),
            readers: reader_list(&secret.readers),
            hints: reader_list(&secret.hints),
            ignored: reader_list(&secret.ignored),
            reads: secret
                .reads
                .iter()
                .map(|read| ReadJson {
                    principal: read.principal.clone(),
                    by: read.by,
                    at: read.at.into(),
                })
                .collect(),
        }
    }
}

/// Something that references a secret.
#[derive(Serialize, JsonSchema)]
pub struct ReaderJson {
    /// The kind of reader, such as "service" or "schedule".
    kind: &'static str,
    /// The name of the reader.
    name: String,
    /// The ARN of the task definition revision that contains the reference.
    #[schemars(with = "Option<String>")]
    revision: Option<RevisionArn>,
    /// Whether the reader always runs the latest revision of its task definition family.
    follows_family: bool,
    /// The region of the reader, or null if it is in the same region as the secret.
    region: Option<String>,
}

impl From<&Reader> for ReaderJson {
    fn from(reader: &Reader) -> Self {
        Self {
            kind: reader.kind.type_name(),
            name: reader.kind.name(),
            revision: reader.revision.clone(),
            follows_family: reader.uses_latest_revision,
            region: reader.region.clone(),
        }
    }
}

/// Converts a set of readers to JSON.
pub fn reader_list(readers: &BTreeSet<Reader>) -> Vec<ReaderJson> {
    readers.iter().map(ReaderJson::from).collect()
}

/// What a search for readers covered.
#[derive(Serialize, JsonSchema)]
pub struct CoverageJson {
    /// The regions that were searched.
    regions: Vec<String>,
    /// The number of resources of each kind that were searched.
    #[schemars(with = "BTreeMap<String, usize>")]
    searched: BTreeMap<SearchArea, usize>,
    /// The kinds of resource that could not be searched this time.
    not_checked: Vec<SearchGapJson>,
    /// The kinds of reader that this search did not try to find.
    not_searched: Vec<&'static str>,
    /// The period for which CloudTrail was searched, or null if it was not.
    cloudtrail: Option<PeriodJson>,
    /// References that changeover could not parse.
    unrecognized: Vec<UnrecognizedReferenceJson>,
}

impl From<&Coverage> for CoverageJson {
    fn from(coverage: &Coverage) -> Self {
        Self {
            regions: coverage.regions.clone(),
            searched: coverage.counts.clone(),
            not_checked: coverage.gaps.iter().map(Into::into).collect(),
            not_searched: coverage.not_searched(),
            cloudtrail: coverage
                .read_period
                .map(|period| PeriodJson { from: period.from.into(), to: period.to.into() }),
            unrecognized: coverage.unrecognized.iter().map(Into::into).collect(),
        }
    }
}

/// A kind of resource that could not be searched.
#[derive(Serialize, JsonSchema)]
struct SearchGapJson {
    /// The kind of resource, such as "rules" or "schedules".
    #[schemars(with = "String")]
    place: SearchArea,
    /// The region in which the search failed, or null for the region of the secrets.
    region: Option<String>,
    /// Why the search failed.
    why: String,
}

impl From<&SearchGap> for SearchGapJson {
    fn from(gap: &SearchGap) -> Self {
        Self { place: gap.area, region: gap.region.clone(), why: gap.reason.clone() }
    }
}

/// A reference that changeover could not parse.
#[derive(Serialize, JsonSchema)]
struct UnrecognizedReferenceJson {
    /// The reader that contains the reference.
    reader: ReaderJson,
    /// The variable that receives the value, if there is one.
    variable: Option<String>,
}

impl From<&UnrecognizedReference> for UnrecognizedReferenceJson {
    fn from(reference: &UnrecognizedReference) -> Self {
        Self { reader: ReaderJson::from(&reference.reader), variable: reference.variable.clone() }
    }
}
