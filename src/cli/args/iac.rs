//! The arguments of the commands for Terraform and Pulumi.

use std::path::PathBuf;

use clap::Args;

use super::groups::RegionArgs;

/// The arguments of `handoff`.
#[derive(Debug, Args)]
pub struct HandoffArgs {
    /// The rotation's ID or a unique prefix [default: the only unfinished one, or else the latest]
    pub id: Option<String>,
    /// Write the files to this folder, which for Terraform is the root module
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Take the resource addresses from this plan's JSON, or from standard input with -
    ///
    /// Without it, they come from the plan that the rotation started from.
    #[arg(long, value_name = "FILE")]
    pub from_plan: Option<PathBuf>,
}

/// The arguments of `check-plan`.
#[derive(Debug, Args)]
pub struct CheckPlanArgs {
    /// The JSON of a Terraform plan or a Pulumi preview, or - for standard input
    pub file: PathBuf,
    #[command(flatten)]
    pub regions: RegionArgs,
}
