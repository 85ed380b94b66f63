//! The JSON documents and events that `--json` prints.
//!
//! Other programs depend on this output: add fields, but never change or remove one. The doc
//! comments of the types that derive `JsonSchema` are published in `assets/events.schema.json`.

mod audit_trail;
mod common;
mod doctor;
mod events;
mod health;
mod iac;
mod plan;
mod queries;
mod readers;
#[cfg(test)]
mod schema;
mod secrets;
mod simulator;
mod status;

pub use audit_trail::AuditTrailJson;
pub use common::{ProblemJson, checklist};
pub use doctor::DoctorJson;
pub use events::{EventJson, EventLine, ExitCodeJson, ProgressFields};
pub use iac::{HandoffJson, PlanCheckJson};
pub use plan::{PlanJson, SettingJson};
pub use queries::{AuditJson, ContainerLogJson, InspectionJson, ServiceJson, TaskJson};
pub use readers::ReadersJson;
pub use secrets::{ChangeLogJson, SecretsJson};
pub use simulator::{DrillJson, SimulatorJson};
pub use status::{JournalJson, StatusJson};
