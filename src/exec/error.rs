//! The ways in which a step can end early.

use std::collections::BTreeSet;

use super::blocked::Blocked;
use crate::domain::{ErrorKind, Problem, Remedy, SearchArea};
use crate::machine::Consent;
use crate::plan::RequiredValue;

const VALUE_NEEDED: &str = "a value has to be entered";

/// The result of a step, or of any part of one.
pub type StepResult<T = ()> = Result<T, StepError>;

/// Why a step ended early.
#[derive(Debug)]
pub enum StepError {
    /// The step failed or was refused. The kind of the problem decides how the rotation stops.
    Problem(Problem),
    /// A write may or may not have taken effect, or what it was based on has changed. The step runs
    /// again from the start and reads AWS, exactly as it would after a crash.
    Retry(Problem),
    /// A guard forbids the write for these secrets. It may be allowed for others.
    Blocked(Blocked),
    /// Only the operator can supply these values.
    NeedsValues(Vec<RequiredValue>),
    /// The step can continue only with the operator's consent.
    NeedsConsent(Question, Box<Problem>),
}

impl StepError {
    /// Returns the error that asks `question`, and offers the remedy that answers it.
    pub fn needs_consent(question: Question, error: impl Into<Problem>) -> Self {
        let mut problem = error.into();
        if let Some(remedy) = question.remedy() {
            problem = problem.offering(remedy);
        }
        Self::NeedsConsent(question, Box::new(problem))
    }

    /// Converts the error to the form that is shown and journaled.
    pub fn into_problem(self) -> Problem {
        match self {
            Self::Problem(problem) | Self::Retry(problem) => problem,
            Self::NeedsConsent(_, problem) => *problem,
            Self::Blocked(blocked) => blocked.into_problem(),
            Self::NeedsValues(_) => ErrorKind::Input.problem(VALUE_NEEDED),
        }
    }

    /// Returns the summary of the problem, for the log.
    pub fn summary(&self) -> String {
        match self {
            Self::Problem(problem) | Self::Retry(problem) => problem.summary.clone(),
            Self::NeedsConsent(_, problem) => problem.summary.clone(),
            Self::Blocked(blocked) => blocked.summary(),
            Self::NeedsValues(_) => VALUE_NEEDED.into(),
        }
    }

    /// Returns the name of the variant, for the log.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Problem(_) => "error",
            Self::Retry(_) => "retry",
            Self::Blocked(_) => "blocked",
            Self::NeedsValues(_) => "needs-values",
            Self::NeedsConsent(..) => "needs-consent",
        }
    }

    /// Returns the error that runs the step again. `error` is reported if the retries run out.
    pub fn retry(error: impl Into<Problem>) -> Self {
        Self::Retry(error.into())
    }

    /// Whether a check ran and failed, as opposed to being impossible to run.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Problem(problem) => {
                !matches!(problem.kind, ErrorKind::Unavailable | ErrorKind::Unreachable)
            }
            Self::Retry(_) | Self::Blocked(_) | Self::NeedsConsent(..) => true,
            Self::NeedsValues(_) => false,
        }
    }
}

impl<E: Into<Problem>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Problem(error.into())
    }
}

impl Blocked {
    /// Returns [`StepError::Blocked`] if any secret is blocked.
    pub fn into_result(self) -> StepResult {
        if self.is_empty() { Ok(()) } else { Err(StepError::Blocked(self)) }
    }
}

/// A risk that the engine takes only if the operator agrees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Run the commands that someone else put in the journal?
    ApproveCommands,
    /// Roll back past hooks that have no undo?
    PassIrreversibleHooks,
    /// Roll back to a value that may have been revoked?
    AcceptOlderValue,
    /// Undo a hook or a rotator although that may revoke a value which tasks still have?
    RevokeValueInUse,
    /// Revoke an old credential although it may still be in use?
    RevokeOldInUse,
    /// Run an interrupted hook again?
    RerunHook,
    /// Continue although these areas could not be searched for readers?
    AcceptSearchGaps(BTreeSet<SearchArea>),
    /// Continue despite the possible readers that have these qualified names?
    AcceptPossibleReaders(BTreeSet<String>),
    /// Put the old references on the revision that someone else deployed?
    Rebase,
}

impl Question {
    /// Adds the answer "yes" to `consent`.
    pub fn agree(&self, consent: &mut Consent) {
        match self {
            Self::ApproveCommands => consent.approve_commands = true,
            Self::PassIrreversibleHooks => consent.allow_irreversible = true,
            Self::AcceptOlderValue | Self::RevokeValueInUse => consent.allow_outdated_values = true,
            Self::RevokeOldInUse => consent.revoke_in_use = true,
            Self::RerunHook => consent.rerun_interrupted_hook = Some(true),
            Self::AcceptSearchGaps(areas) => consent.allow_unsearched.extend(areas),
            Self::AcceptPossibleReaders(names) => {
                consent.allow_possible_readers.extend(names.iter().cloned());
            }
            Self::Rebase => consent.rebase = true,
        }
    }

    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::ApproveCommands => Some(Remedy::ApproveCommands),
            Self::PassIrreversibleHooks => Some(Remedy::AllowIrreversible),
            Self::AcceptOlderValue | Self::RevokeValueInUse => Some(Remedy::AllowOutdatedValues),
            Self::RevokeOldInUse => Some(Remedy::RevokeInUse),
            Self::RerunHook => Some(Remedy::RerunOrSkipHook),
            Self::Rebase => Some(Remedy::Rebase),
            // An unattended run accepts these by itself.
            Self::AcceptSearchGaps(_) | Self::AcceptPossibleReaders(_) => None,
        }
    }
}
