//! Read-only views of the account: a service's secrets, audit findings, tasks and logs.

mod audit;
mod inspect;
mod journal_tail;
mod logs;
mod orphans;

pub use audit::{Audit, AuditScope, Finding, Mend};
pub use inspect::{Inspection, Variable};
pub use journal_tail::Onlooker;
pub use logs::Learned;
pub use orphans::YOUNGEST;
