//! Works with infrastructure as code: derives a rotation from a Terraform plan or a Pulumi preview,
//! checks such a plan before it is applied, and hands a rotation's resources over to the tool.
//!
//! Nothing here writes to AWS, runs one of those tools, or edits their code.

mod check;
mod error;
mod from_plan;
mod handoff;
mod pairing;
mod review;
mod survey;

pub use check::PlanCheck;
pub use error::{UnpairedSecret, UnpairedSecrets};
pub use handoff::{CodeEdit, Direction, Handoff, Import, Removal, StateEntry};
