//! The wording for Terraform plans and Pulumi previews.

mod check;
mod handoff;
mod review;

pub use check::{describe_hazard_fix, describe_plan_check};
pub use handoff::{HandoffView, IMPORTS_FILE, SCRIPT_FILE, describe_edit};
pub use review::{describe_plan_review, summarize_plan_review};
