//! The ways in which a step can end early.

use std::collections::BTreeSet;

use super::guards::Blocked;
use crate::aws::AwsError;
use crate::domain::{ErrorKind, Problem, Remedy, SearchArea};
use crate::machine::Consent;
use crate::plan::RequiredValue;

pub type StepResult<T = ()> = Result<T, StepError>;

/// Why a step ended early.
#[derive(Debug)]
pub enum StepError {
    Problem(Problem),
    /// A write may or may not have landed, or what it was based on has changed. The step runs
    /// again from the top and looks, exactly as it would after a crash.
    Retry(Problem),
    /// A guard forbids the write for these secrets. It may be allowed for others.
    Blocked(Blocked),
    /// Only the operator can give these values.
    Wants(Vec<RequiredValue>),
    /// Going on takes the operator's consent.
    Asks(Question, Box<Problem>),
}

impl StepError {
    /// Asks `question`, and offers the remedy that answers it.
    pub fn asking(question: Question, problem: Problem) -> Self {
        let problem = question.remedy().into_iter().fold(problem, Problem::offering);
        Self::Asks(question, problem.into())
    }

    pub fn into_problem(self) -> Problem {
        match self {
            Self::Problem(problem) | Self::Retry(problem) => problem,
            Self::Asks(_, problem) => *problem,
            Self::Blocked(blocked) => blocked.into_problem(),
            Self::Wants(_) => ErrorKind::Input.problem("a value has to be typed"),
        }
    }

    /// Whether a check was made and failed, as opposed to not being possible.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Problem(problem) => {
                !matches!(problem.kind, ErrorKind::Unavailable | ErrorKind::Unreachable)
            }
            Self::Retry(_) | Self::Blocked(_) | Self::Asks(..) => true,
            Self::Wants(_) => false,
        }
    }
}

impl From<Problem> for StepError {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl From<AwsError> for StepError {
    fn from(error: AwsError) -> Self {
        Self::Problem(error.into())
    }
}

/// A risk that the engine takes only if the operator agrees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Run the commands that someone else put in the journal?
    ApproveCommands,
    /// Roll back past hooks that have no undo?
    PassIrreversibleHooks,
    /// Go back to a value that may have been revoked?
    AcceptOlderValue,
    /// Undo a hook although that may revoke a value which tasks still have?
    RevokeValueInUse,
    /// Run a hook that was cut off again?
    RerunHook,
    /// Continue although these places could not be searched for readers?
    AcceptSearchGaps(BTreeSet<SearchArea>),
    /// Put the old references on the revision that someone else deployed?
    Rebase,
}

impl Question {
    /// Adds the answer "yes" to `consent`.
    pub fn agree(&self, consent: &mut Consent) {
        match self {
            Self::ApproveCommands => consent.commands = true,
            Self::PassIrreversibleHooks => consent.irreversible = true,
            Self::AcceptOlderValue | Self::RevokeValueInUse => consent.stale = true,
            Self::RerunHook => consent.rerun = Some(true),
            Self::AcceptSearchGaps(places) => consent.unchecked.extend(places),
            Self::Rebase => consent.rebase = true,
        }
    }

    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::ApproveCommands => Some(Remedy::ApproveCommands),
            Self::PassIrreversibleHooks => Some(Remedy::AllowIrreversible),
            Self::AcceptOlderValue | Self::RevokeValueInUse => Some(Remedy::AllowStale),
            Self::RerunHook => Some(Remedy::RerunOrSkipHook),
            Self::Rebase => Some(Remedy::Rebase),
            // An unattended run accepts gaps by itself.
            Self::AcceptSearchGaps(_) => None,
        }
    }
}
