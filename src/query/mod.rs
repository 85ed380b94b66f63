//! Read-only views of the account: a service's secrets, audit findings, tasks and logs.

mod audit;
mod catalog;
mod doctor;
mod health;
mod inspect;
mod journal_tail;
mod logs;
mod orphans;
mod readers;
mod secret_state;
mod value_age;

pub use audit::{Audit, AuditScope, Finding, FixCommand};
pub use catalog::{Catalog, CatalogFilter, CatalogSecret, CatalogUpdate, SecretUse};
pub use doctor::{
    Access, Checkup, ConfigCheck, ConnectionFacts, Permission, Permissions, StateCheck,
    StateLocation,
};
pub use health::{HealthMonitor, LiveHealth};
pub use inspect::{Inspection, Variable, VariableState};
pub use journal_tail::JournalTail;
pub use logs::MaskedReferences;
pub use orphans::MIN_ORPHAN_AGE;
pub use readers::ReaderReport;
pub use secret_state::{Absence, SecretState, Unchecked};
