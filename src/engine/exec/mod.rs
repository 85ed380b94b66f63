//! The executor: everything that writes to AWS.
//!
//! The [`driver`] asks the state machine for the next action and hands it to one of the [`steps`].
//! A step can write only through [`StepContext`], which journals the intent, checks what the table
//! in [`guards`] requires, and sends the write while those checks are still recent. Before a goal
//! is accepted, [`admission`] checks that it can be reached.

mod actions;
mod admission;
mod context;
mod driver;
mod error;
pub mod guards;
mod history;
mod live;
mod read_context;
mod session;
mod standing;
mod steps;
mod watching;
mod way_back;

pub use actions::{NextAction, available_actions};
use context::{StepContext, WriteIntent};
pub use error::Question;
use error::{StepError, StepResult};
pub use live::LiveState;
use read_context::ReadContext;
pub use session::{Activity, Decision, Order, Preview, Session, Update, Values, Wanted, WatchView};
pub use standing::Standing;
pub use steps::{TRASH_OF, untouchable};
