//! Why a file is not a usable plan.

use serde_json::error::Category;
use thiserror::Error;

use crate::domain::iac::{Address, PlanTool};
use crate::domain::{ErrorKind, Problem};
use crate::input::file::FileError;

const HOW_TO_WRITE_A_PLAN: &str = "Pass the output of `terraform show -json PLAN`, where PLAN is \
                                   from `terraform plan -out=PLAN`, or the JSON output of `pulumi \
                                   preview`.";

/// The file `name` is not a usable plan.
#[derive(Debug, Error)]
#[error("cannot use {name} as a Terraform plan or a Pulumi preview")]
pub struct IacFileError {
    pub name: String,
    #[source]
    pub reason: Reason,
}

/// What is wrong with a plan. Resources are counted from 1.
#[derive(Debug, Error)]
pub enum Reason {
    #[error("it is empty, so the command that wrote it has probably failed")]
    Empty,
    #[error("it is something else, such as a state file or the text of a plan")]
    NotAPlan,
    #[error("it ends before its JSON does")]
    Truncated,
    #[error("it is not one JSON document (see line {line}, column {column})")]
    Syntax { line: usize, column: usize },
    #[error("a field is missing, repeated or of the wrong type (see line {line}, column {column})")]
    Structure { line: usize, column: usize },
    #[error("its format is newer than version 1")]
    NewerFormat,
    #[error("{0} reported an error, so the plan is incomplete")]
    Failed(PlanTool),
    #[error("the address of resource {0} is not valid")]
    Address(usize),
    #[error("this version does not know the action that is planned for {0}")]
    UnknownAction(Address),
    #[error("the attributes of {0} are missing, damaged or nested too deeply")]
    Attributes(Address),
    #[error("the name of the secret in {0} is not valid")]
    Name(Address),
}

impl From<serde_json::Error> for Reason {
    fn from(error: serde_json::Error) -> Self {
        let line = error.line();
        let column = error.column();
        match error.classify() {
            Category::Eof => Self::Truncated,
            Category::Data => Self::Structure { line, column },
            Category::Syntax | Category::Io => Self::Syntax { line, column },
        }
    }
}

impl From<IacFileError> for Problem {
    fn from(error: IacFileError) -> Self {
        let next = match error.reason {
            Reason::Failed(_) | Reason::Name(_) => "Correct the code, and make a new plan.",
            Reason::NewerFormat | Reason::UnknownAction(_) => "Use a later version of changeover.",
            Reason::Empty
            | Reason::NotAPlan
            | Reason::Truncated
            | Reason::Syntax { .. }
            | Reason::Structure { .. }
            | Reason::Address(_)
            | Reason::Attributes(_) => HOW_TO_WRITE_A_PLAN,
        };
        let problem = ErrorKind::Input.problem(error.to_string());
        problem.because(error.reason.to_string()).next(next).with_source(error)
    }
}

/// Returns the problem for `error`. A file that is not text is most likely a binary plan.
pub fn explain_unreadable(error: FileError) -> Problem {
    match error {
        FileError::NotText { .. } => Problem::from(error).next(
            "If it is the file that `terraform plan -out=PLAN` wrote, convert it first: terraform \
             show -json PLAN > plan.json",
        ),
        FileError::Io { .. } | FileError::TooLarge { .. } => error.into(),
    }
}
