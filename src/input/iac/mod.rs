//! Reads the JSON of a Terraform or OpenTofu plan, or of a Pulumi preview.
//!
//! Such a file contains secret values in clear. No error here quotes any part of it, and that is
//! why none keeps the message of the JSON parser.

mod attributes;
mod error;
mod policies;
mod pulumi;
mod resource;
mod secrets;
mod task_definitions;
mod terraform;

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use self::error::{IacFileError, Reason};
use super::file::read_with_limit;
use crate::domain::Problem;
use crate::domain::iac::IacPlan;

/// The size limit of a plan. One of 10,000 resources takes about 100 MiB.
const MAX_MIB: u64 = 256;

/// The fields that tell the kinds of file apart.
#[derive(Deserialize)]
struct Signature {
    format_version: Option<IgnoredAny>,
    planned_values: Option<IgnoredAny>,
    resource_changes: Option<IgnoredAny>,
    errored: Option<IgnoredAny>,
    steps: Option<IgnoredAny>,
    #[serde(rename = "changeSummary")]
    change_summary: Option<IgnoredAny>,
    diagnostics: Option<IgnoredAny>,
}

/// Reads the plan in the file at `path`, or in standard input if `path` is `-`.
pub fn read_iac_plan(path: &Path) -> Result<IacPlan, Problem> {
    let (text, name) = read_with_limit(path, MAX_MIB).map_err(error::explain_unreadable)?;
    Ok(parse(&text).map_err(|reason| IacFileError { name, reason })?)
}

fn parse(text: &str) -> Result<IacPlan, Reason> {
    match text.trim_start().chars().next() {
        None => return Err(Reason::Empty),
        Some('{') => {}
        Some(_) => return Err(Reason::NotAPlan),
    }
    let fields: Signature = serde_json::from_str(text)?;
    let is_terraform = fields.format_version.is_some()
        && fields.planned_values.or(fields.resource_changes).or(fields.errored).is_some();
    let is_pulumi = fields.steps.or(fields.change_summary).or(fields.diagnostics).is_some();
    match (is_terraform, is_pulumi) {
        (true, false) => terraform::parse(text),
        (false, true) => pulumi::parse(text),
        (true, true) | (false, false) => Err(Reason::NotAPlan),
    }
}
