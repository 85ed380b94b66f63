//! What a source of readers has to provide, and what it returns.

use async_trait::async_trait;

use super::scan::Scan;
use crate::aws::{AwsError, PartialResult};
use crate::domain::{Inventory, Mentions, Reader, ReaderKind, RevisionArn, SearchArea};

/// One kind of reader, and the way to find it.
///
/// The IAM policy, the checks of `doctor` and the coverage of a search all follow from
/// [`SOURCES`](super::SOURCES).
#[async_trait]
pub trait ReaderSource: Sync {
    /// Returns the source's name.
    fn area(&self) -> SearchArea;

    /// Returns the IAM actions that it needs, starting with the one that it calls first.
    fn actions(&self) -> &'static [&'static str];

    /// Returns whether a search fails if this source does. Otherwise it is listed as not checked.
    fn is_required(&self) -> bool {
        false
    }

    /// Returns what one scan covers.
    fn scope(&self) -> Scope {
        Scope::Region
    }

    /// Finds the readers.
    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError>;
}

/// What one scan of a source covers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The workloads of one region, whichever secrets they use.
    Region,
    /// The present settings of the secrets that are searched for.
    Secret,
    /// The recent past of the secrets that are searched for.
    History,
}

/// What one scan of a source found.
#[derive(Default)]
pub struct Findings {
    /// The number of resources that were searched.
    pub count: usize,
    /// The readers whose references are known, and any other facts about the region.
    pub inventory: Inventory,
    /// The readers whose references are in a task definition, which has not been read yet.
    pub pending: Vec<(Reader, RevisionArn)>,
    /// The error that kept a part of the source from being searched.
    pub failure: Option<AwsError>,
    /// Any other reason why a part was not searched.
    pub gap: Option<String>,
}

impl Findings {
    /// Returns the findings for the resources in `result`, each of which is passed to `add`.
    pub fn of<T>(result: impl Into<PartialResult<T>>, mut add: impl FnMut(&mut Self, T)) -> Self {
        let PartialResult { found, failure } = result.into();
        let mut findings = Self { count: found.len(), failure, ..Self::default() };
        for resource in found {
            add(&mut findings, resource);
        }
        findings
    }

    /// Adds a reader whose own settings have these `mentions`.
    pub fn add(&mut self, reader: impl Into<Reader>, mentions: Mentions) {
        self.inventory.workloads.push((reader.into(), mentions.into()));
    }

    /// Adds a reader that starts tasks of `task_definition`, which is an ARN, `family:revision`, a
    /// family, or an expression that is evaluated each time.
    pub fn add_launcher(&mut self, scan: &Scan, kind: ReaderKind, task_definition: &str) {
        let revision = RevisionArn(task_definition.trim().into());
        let is_literal = |c: char| c.is_ascii_alphanumeric() || "-_:/".contains(c);
        let is_arn = revision.0.starts_with("arn:");
        let is_valid = !revision.family().is_empty()
            && revision.0.chars().all(is_literal)
            && (is_arn || !revision.0.contains('/'))
            && (revision.is_family_only() || revision.number() > 0);
        if !is_valid || (is_arn && revision != scan.full_arn(&revision)) {
            let mut mentions = Mentions::default();
            mentions.add_unrecognized(Some("the task definition".into()), "");
            return self.add(kind, mentions);
        }
        let uses_latest_revision = revision.is_family_only();
        let requested =
            if uses_latest_revision { RevisionArn(revision.family().into()) } else { revision };
        self.pending.push((Reader { uses_latest_revision, ..kind.into() }, requested));
    }
}
