//! JSON values that several documents and events contain.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::domain::verdict::{ChecklistItem, Topic};
use crate::domain::{CheckName, PreflightCheck, Problem, Remedy, SecretName};
use crate::machine::{State, Step};
use crate::view::{Surface, describe_check_fix, describe_fix};

/// A time in UTC, in RFC 3339 format.
#[derive(Serialize, JsonSchema)]
#[schemars(extend("format" = "date-time"))]
pub struct TimeJson(#[schemars(with = "String")] Timestamp);

impl From<Timestamp> for TimeJson {
    fn from(time: Timestamp) -> Self {
        Self(time)
    }
}

/// The state of a rotation.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StateJson {
    /// A process is running the steps.
    Running,
    /// A process is undoing the steps.
    RollingBack,
    /// The rotation has stopped and can be resumed.
    Paused,
    /// A step failed and has not been rolled back.
    Failed,
    /// Steps 1 to 4 are complete, and the old secrets have not been deleted yet.
    AwaitingDeletion,
    /// All five steps are complete.
    Done,
    /// All changes have been undone.
    RolledBack,
    /// The rollback could not finish.
    RollbackFailed,
    /// The rotation was abandoned or exported.
    Closed,
}

impl From<State> for StateJson {
    fn from(state: State) -> Self {
        match state {
            State::Running => Self::Running,
            State::RollingBack => Self::RollingBack,
            State::Paused => Self::Paused,
            State::Failed => Self::Failed,
            State::AwaitingDeletion => Self::AwaitingDeletion,
            State::Done => Self::Done,
            State::RolledBack => Self::RolledBack,
            State::RollbackFailed => Self::RollbackFailed,
            State::Closed => Self::Closed,
        }
    }
}

/// One of the five steps of a rotation.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StepJson {
    /// Step 1 creates the new secrets.
    Create,
    /// Step 2 registers task definitions that reference them.
    Register,
    /// Step 3 updates the services.
    Update,
    /// Step 4 watches the deployments until they are healthy.
    Watch,
    /// Step 5 deletes the old secrets.
    Delete,
}

impl From<Step> for StepJson {
    fn from(step: Step) -> Self {
        match step {
            Step::Create => Self::Create,
            Step::Register => Self::Register,
            Step::Update => Self::Update,
            Step::Watch => Self::Watch,
            Step::Delete => Self::Delete,
        }
    }
}

/// An error, with its cause and what to do about it.
#[derive(Serialize, JsonSchema)]
pub struct ProblemJson {
    /// What went wrong.
    summary: String,
    /// Why it went wrong, if that is known.
    cause: Option<String>,
    /// What to do next, in sentences.
    next: Option<String>,
    /// The names of the options that would resolve the problem, such as "override-check".
    #[schemars(with = "Vec<String>")]
    remedies: Vec<RemedyName>,
}

impl From<&Problem> for ProblemJson {
    fn from(problem: &Problem) -> Self {
        Self {
            summary: problem.summary.clone(),
            cause: problem.cause.clone(),
            next: describe_fix(problem, Surface::Cli),
            remedies: problem.remedies.iter().copied().map(RemedyName).collect(),
        }
    }
}

/// Serializes a remedy as a string, even if it carries data.
struct RemedyName(Remedy);

impl Serialize for RemedyName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Remedy::OverrideCheck(_) => serializer.serialize_str("override-check"),
            without_data => without_data.serialize(serializer),
        }
    }
}

/// One of the health checks of step 4.
#[derive(Serialize, JsonSchema)]
pub struct ChecklistItemJson {
    /// What is checked, such as "new-tasks" or "alarms".
    #[schemars(with = "String")]
    topic: Topic,
    /// The status of the check, such as "passed" or "failed".
    result: &'static str,
    /// What the check found.
    detail: String,
}

/// Converts the health checks of step 4 to JSON.
pub fn checklist(items: &[ChecklistItem]) -> Vec<ChecklistItemJson> {
    let convert = |item: &ChecklistItem| ChecklistItemJson {
        topic: item.topic,
        result: item.status.as_str(),
        detail: item.detail.clone(),
    };
    items.iter().map(convert).collect()
}

/// One of the checks that run before a rotation changes anything.
#[derive(Serialize, JsonSchema)]
pub struct PreflightCheckJson {
    /// The name of the check, as --override accepts it.
    #[schemars(with = "String")]
    name: CheckName,
    /// The status of the check, such as "passed" or "failed".
    result: &'static str,
    /// What the check found.
    detail: String,
    /// What to do if the check did not pass.
    fix: Option<String>,
    /// Whether the check failed and the operator chose to continue anyway.
    overridden: bool,
}

impl From<&PreflightCheck> for PreflightCheckJson {
    fn from(check: &PreflightCheck) -> Self {
        Self {
            name: check.name,
            result: check.status.as_str(),
            detail: check.detail.clone(),
            fix: describe_check_fix(check, Surface::Cli),
            overridden: check.overridden,
        }
    }
}

/// Converts secret names to the strings that JSON output uses.
pub fn secret_names<'a>(names: impl IntoIterator<Item = &'a SecretName>) -> Vec<String> {
    names.into_iter().map(SecretName::to_string).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::ErrorKind;

    #[test]
    fn remedies_are_strings_even_if_they_carry_data() {
        let problem = ErrorKind::Refused
            .problem("a preflight check failed")
            .offering(Remedy::OverrideCheck(CheckName::ALL[0]))
            .offering(Remedy::AllowOutdatedValues);
        let document = serde_json::to_value(ProblemJson::from(&problem)).unwrap();
        assert_eq!(document["remedies"].to_string(), r#"["override-check","allow-stale"]"#);
    }
}
