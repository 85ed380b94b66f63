//! Tests `--from-plan`, `handoff` and `check-plan` on plans that are built here. The outside tests
//! run the same commands on the plans of the real tools.

mod check_plan;
mod files;
mod from_plan;
mod handoff;
mod pairing;
pub mod plans;
