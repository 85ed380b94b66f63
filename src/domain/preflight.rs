//! The checks that stand before a rotation.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::verdict::CheckStatus;
use super::{ErrorKind, Problem, Remedy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckName {
    Steady,
    Parameters,
    Names,
    Values,
    Key,
    Expiry,
    Role,
    Operator,
}

impl CheckName {
    pub const ALL: [Self; 8] = [
        Self::Steady,
        Self::Parameters,
        Self::Names,
        Self::Values,
        Self::Key,
        Self::Expiry,
        Self::Role,
        Self::Operator,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Steady => "steady",
            Self::Parameters => "parameters",
            Self::Names => "names",
            Self::Values => "values",
            Self::Key => "key",
            Self::Expiry => "expiry",
            Self::Role => "role",
            Self::Operator => "operator",
        }
    }

    /// What a pass means.
    pub fn claim(self) -> &'static str {
        match self {
            Self::Steady => "no deployment is under way, and nothing is failing",
            Self::Parameters => "every parameter that is named exists",
            Self::Names => "the new names can be used",
            Self::Values => "the new values fit their parameters",
            Self::Key => "each KMS key is enabled",
            Self::Expiry => "no policy is about to delete a new parameter",
            Self::Role => "the execution role may read and decrypt the new names",
            Self::Operator => "you may do all five steps and their undos",
        }
    }

    /// Passed, unless a flaw says otherwise. Beside a failure, what is unknown does not matter.
    pub fn judge(self, flaws: impl IntoIterator<Item = CheckIssue>) -> PreflightCheck {
        let (failed, unknown): (Vec<_>, Vec<_>) = flaws.into_iter().partition(|it| it.is_certain);
        let (mark, flaws) = match (failed.is_empty(), unknown.is_empty()) {
            (false, _) => (CheckStatus::Failed, failed),
            (true, false) => (CheckStatus::Unknown, unknown),
            (true, true) => (CheckStatus::Passed, Vec::new()),
        };
        let lines = |text: fn(&CheckIssue) -> &str| {
            let mut lines: Vec<_> = flaws.iter().map(text).collect();
            lines.dedup();
            Some(lines.join("\n")).filter(|text| !text.is_empty())
        };
        let mut remedies = Vec::new();
        for remedy in flaws.iter().flat_map(|flaw| &flaw.remedies) {
            if !remedies.contains(remedy) {
                remedies.push(*remedy);
            }
        }
        PreflightCheck {
            remedies,
            name: self,
            mark,
            detail: lines(|flaw| &flaw.detail).unwrap_or_else(|| self.claim().into()),
            fix: lines(|flaw| &flaw.fix),
            overridden: false,
        }
    }
}

impl fmt::Display for CheckName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word())
    }
}

/// One reason why a check does not pass.
#[derive(Clone, Debug)]
pub struct CheckIssue {
    is_certain: bool,
    detail: String,
    fix: String,
    remedies: Vec<Remedy>,
}

impl CheckIssue {
    pub fn failed(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { is_certain: true, detail: detail.into(), fix: fix.into(), remedies: Vec::new() }
    }

    /// Adds something that the operator can ask the tool to do about this issue.
    pub fn offering(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }

    pub fn unknown(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { is_certain: false, ..Self::failed(detail, fix) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreflightCheck {
    pub name: CheckName,
    pub mark: CheckStatus,
    pub detail: String,
    pub fix: Option<String>,
    /// What the operator can ask the tool to do if the check did not pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remedies: Vec<Remedy>,
    /// It failed, and the operator goes ahead regardless.
    pub overridden: bool,
}

impl PreflightCheck {
    pub fn blocks(&self) -> bool {
        self.mark == CheckStatus::Failed && !self.overridden
    }

    pub fn refusal(&self) -> Option<Problem> {
        let (name, fix) = (self.name, self.fix.as_deref().unwrap_or_default());
        self.blocks().then(|| {
            let problem = ErrorKind::Refused
                .problem(format!("the preflight check \"{name}\" failed"))
                .because(&self.detail)
                .next(fix);
            let remedies = self.remedies.iter().copied().chain([Remedy::OverrideCheck(name)]);
            remedies.fold(problem, Problem::offering)
        })
    }
}
