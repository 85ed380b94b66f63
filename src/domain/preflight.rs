//! The results of the preflight checks, which run before a rotation starts.

use serde::{Deserialize, Serialize};

use super::verdict::CheckStatus;
use super::{CheckName, ErrorKind, Problem, Remedy};

/// One reason why a preflight check does not pass.
#[derive(Clone, Debug)]
pub struct CheckIssue {
    /// True if the check failed, and false if its result could not be determined.
    is_failure: bool,
    detail: String,
    fix: String,
    remedies: Vec<Remedy>,
}

impl CheckIssue {
    /// Creates an issue that makes the check fail.
    pub fn failed(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { is_failure: true, detail: detail.into(), fix: fix.into(), remedies: Vec::new() }
    }

    /// Creates an issue for something that could not be checked. It does not block the rotation.
    pub fn unknown(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { is_failure: false, ..Self::failed(detail, fix) }
    }

    /// Returns whether this issue makes the check fail.
    pub fn is_failure(&self) -> bool {
        self.is_failure
    }

    /// Starts the detail with the name of what it is about.
    pub fn about(self, name: &str) -> Self {
        Self { detail: format!("{name}: {}", self.detail), ..self }
    }

    /// Adds something that the operator can ask the tool to do about this issue.
    pub fn offering(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }
}

/// The result of one preflight check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreflightCheck {
    pub name: CheckName,
    #[serde(rename = "mark")]
    pub status: CheckStatus,
    /// One line for each issue, or the check's claim if it passed.
    pub detail: String,
    /// What the operator should do if the check did not pass.
    pub fix: Option<String>,
    /// What the operator can ask the tool to do if the check did not pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remedies: Vec<Remedy>,
    /// Whether the check failed and the operator chose to continue anyway.
    pub overridden: bool,
}

impl PreflightCheck {
    /// Returns whether this result prevents the rotation from starting.
    pub fn blocks(&self) -> bool {
        self.status == CheckStatus::Failed && !self.overridden
    }

    /// Returns the problem to report if this result prevents the rotation from starting.
    pub fn blocking_problem(&self) -> Option<Problem> {
        if !self.blocks() {
            return None;
        }
        let mut problem = ErrorKind::Refused
            .problem(format!("the preflight check \"{}\" failed", self.name))
            .because(&self.detail)
            .next(self.fix.as_deref().unwrap_or_default());
        for remedy in &self.remedies {
            problem = problem.offering(*remedy);
        }
        Some(problem.offering(Remedy::OverrideCheck(self.name)))
    }
}

impl CheckName {
    /// Returns this check's result, given the issues that it found. It passes if there are none.
    /// If any issue is a failure, the issues that are only unknown are left out.
    pub fn result_from(self, issues: impl IntoIterator<Item = CheckIssue>) -> PreflightCheck {
        let (failed, unknown): (Vec<_>, Vec<_>) =
            issues.into_iter().partition(|issue| issue.is_failure);
        let (status, issues) = if !failed.is_empty() {
            (CheckStatus::Failed, failed)
        } else if !unknown.is_empty() {
            (CheckStatus::Unknown, unknown)
        } else {
            (CheckStatus::Passed, Vec::new())
        };
        let mut remedies = Vec::new();
        for remedy in issues.iter().flat_map(|issue| &issue.remedies) {
            if !remedies.contains(remedy) {
                remedies.push(*remedy);
            }
        }
        let detail = join_lines(issues.iter().map(|issue| issue.detail.as_str()));
        PreflightCheck {
            name: self,
            status,
            detail: detail.unwrap_or_else(|| self.claim().into()),
            fix: join_lines(issues.iter().map(|issue| issue.fix.as_str())),
            remedies,
            overridden: false,
        }
    }
}

/// Joins `lines` without consecutive duplicates. Returns `None` if the result is empty.
fn join_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.dedup();
    let text = lines.join("\n");
    if text.is_empty() { None } else { Some(text) }
}
