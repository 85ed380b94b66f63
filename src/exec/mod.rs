//! The executor: everything that writes to AWS.
//!
//! A front end holds a [`Session`], and exchanges [`messages`] with the engine behind it. The
//! [`driver`] asks the state machine for the next action and hands it to one of the [`steps`].
//! A step can write only through [`StepContext`], which journals the intent, runs the
//! [`guard_checks`] that the table in [`guards`] requires, and sends the write while their results
//! are still recent. Before a goal is accepted, [`admission`] checks that it can be reached.

mod actions;
mod admission;
mod approval;
mod background;
mod blocked;
mod check_cache;
mod check_commands;
mod context;
mod deployment_error;
mod deployment_owner;
mod deployments;
mod driver;
mod error;
mod guard_checks;
pub mod guards;
mod history;
mod journal_admin;
mod live;
mod live_check;
mod logging;
mod messages;
mod observer;
mod read_context;
mod rollback_route;
mod rotators;
mod session;
mod start;
mod startable;
mod steps;
mod watch_loop;
mod watch_notices;
mod watch_spec;

pub use actions::{NextAction, available_actions};
pub use approval::needs_approval;
use context::{StepContext, WriteIntent};
pub use deployment_owner::DeploymentOwner;
pub use error::Question;
use error::{StepError, StepResult};
#[cfg(test)]
pub use guard_checks::DISABLED_GUARD;
pub use journal_admin::JournalAdmin;
pub use live::LiveState;
pub use messages::{Activity, DeletionPreview, EngineCommand, EngineEvent, GoalRequest, WatchView};
use read_context::ReadContext;
pub use session::Session;
