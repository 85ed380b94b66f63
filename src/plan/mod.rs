//! Turns a plan into a proposal: the exact changes, the preflight results and the IAM policy.
//! Nothing here writes to AWS.

mod already_applied;
mod iam_policy;
mod included_readers;
mod planner;
mod preflight;
mod proposal;
pub mod service_lock;
mod values;

pub use iam_policy::{PolicyScope, Statement};
pub use planner::{MetadataByName, untouchable};
pub use preflight::check_values;
pub use proposal::Proposal;
pub use values::{EnteredValues, RequiredValue};
