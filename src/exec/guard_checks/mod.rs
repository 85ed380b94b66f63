//! The code that checks each guard against AWS and the state store.
//!
//! [`verify`] runs the checks and keeps their results recent, [`search`] finds every workload, and
//! each of the other files checks the guards on one topic.

mod credentials;
mod error;
mod ignored_readers;
mod readers;
mod rotations;
mod rotators;
mod search;
mod services;
mod timer;
mod triggers;
mod undone;
mod values;
mod verify;

pub use ignored_readers::without_ignored;
pub use readers::{check_search_gaps, find_readers};
pub use search::{search_reads, search_workloads};
pub use triggers::{check_no_later_repoint, check_trigger_can_be_left};
#[cfg(test)]
pub use verify::DISABLED_GUARD;
pub use verify::{authorize, check, check_ahead};
