//! The one table of exit codes.

use std::process::ExitCode;

use crate::domain::{ErrorKind, Problem};
use crate::machine::{Goal, Rotation, State, StopReason};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Error = 1,
    Usage = 2,
    Refused = 3,
    RolledBack = 4,
    Stopped = 5,
    RollbackFailed = 6,
    Interrupted = 130,
}

impl Exit {
    pub fn before_any_change(problem: &Problem) -> Self {
        match problem.kind {
            ErrorKind::Input => Self::Usage,
            ErrorKind::Interrupted => Self::Interrupted,
            ErrorKind::Refused | ErrorKind::Overtaken => Self::Refused,
            ErrorKind::Error | ErrorKind::Unavailable | ErrorKind::Unreachable => Self::Error,
        }
    }

    /// For a rotation that this process has driven.
    pub fn after(rotation: &Rotation) -> Self {
        let after_failure = matches!(rotation.goal(), Some(Goal::Back { after_failure: true, .. }));
        let changed =
            rotation.effects().any(|(_, it)| it.outcome.is_some() || it.undo_outcome.is_some());
        match (rotation.state(), rotation.stop()) {
            (State::RolledBack, _) if after_failure && changed => Self::RolledBack,
            (State::RolledBack, _) if after_failure => Self::Error,
            (State::RollbackFailed, _) => Self::RollbackFailed,
            (State::AwaitingDeletion, Some(_)) => Self::Refused,
            (State::Paused, Some(StopReason::Interrupted)) => Self::Interrupted,
            (State::Paused, Some(_)) | (State::Failed | State::Running | State::RollingBack, _) => {
                Self::Stopped
            }
            (
                State::Done
                | State::RolledBack
                | State::Closed
                | State::AwaitingDeletion
                | State::Paused,
                _,
            ) => Self::Done,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
