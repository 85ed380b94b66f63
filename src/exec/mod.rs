//! The executor: everything that writes to AWS.
//!
//! The [`driver`] asks the state machine for the next action and hands it to one of the [`steps`].
//! A step can write only through [`StepContext`], which journals the intent, checks what the table
//! in [`guards`] requires, and sends the write while those checks are still recent. Before a goal
//! is accepted, [`admission`] checks that it can be reached.

mod actions;
mod admission;
mod approval;
mod check_commands;
mod context;
mod deployment_owner;
mod driver;
mod error;
pub mod guards;
mod history;
mod journal_admin;
mod live;
mod observer;
mod read_context;
mod rollback_route;
mod session;
mod start;
mod steps;
mod watch_loop;

pub use actions::{NextAction, available_actions};
pub use approval::needs_approval;
use context::{StepContext, WriteIntent};
pub use deployment_owner::DeploymentOwner;
pub use error::Question;
use error::{StepError, StepResult};
#[cfg(test)]
pub use guards::DISABLED as DISABLED_GUARD;
pub use journal_admin::JournalAdmin;
pub use live::LiveState;
use read_context::ReadContext;
pub use session::{
    Activity, DeletionPreview, EngineCommand, EngineEvent, GoalRequest, Session, WatchView,
};
