//! Turns a plan into a proposal: the exact changes, the preflight results and the IAM policy.
//! Nothing here writes to AWS.

mod already_applied;
mod by_secret;
mod error;
mod iam_policy;
mod included_readers;
mod late_readers;
mod metadata;
mod old_secrets;
mod other_readers;
mod permission_table;
mod planner;
mod policy_scope;
mod preflight;
mod principal;
mod proposal;
mod resolution;
mod rotation_scope;
mod rotators;
pub mod service_lock;
mod split_secrets;
mod targets;
mod triggers;
mod unrotatable;
mod value_checks;
mod value_sources;
mod values;
mod workload_arns;

pub use iam_policy::Statement;
pub use late_readers::{ReaderProposal, check_readers_can_join};
pub use metadata::MetadataByName;
pub use permission_table::{ABILITIES, Ability, Feature, Need, ResourceKind};
pub use policy_scope::PolicyScope;
pub use principal::{Principal, SimulatorError};
pub use proposal::Proposal;
pub use rotators::describe_sessions;
pub use unrotatable::UnsupportedSecret;
pub use value_checks::check_values;
pub use values::{EnteredValues, RequiredValue, ResuppliedValues};
