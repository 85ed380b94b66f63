//! The arguments of the commands that start from secrets: `secrets` and `rotate`.

use std::time::Duration;

use clap::Args;

use super::groups::{ApprovalArgs, NoteArgs, RegionArgs};
use super::headings::SECRETS;
use super::rotation::SettingArgs;
use crate::domain::parse_age;

/// The arguments of `secrets`.
#[derive(Debug, Args)]
pub struct SecretsArgs {
    /// A part of a secret's name, or of a variable or service that uses it
    ///
    /// * stands for any text, and commas separate alternatives, as in prod/api,prod/web.
    pub pattern: Option<String>,
    /// List only values that are older than this, such as 90d, or of unknown age
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    pub older_than: Option<Duration>,
    /// List only secrets that nothing is known to use
    #[arg(long)]
    pub unused: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    #[command(flatten)]
    pub regions: RegionArgs,
}

/// The arguments of `rotate`.
#[derive(Debug, Args)]
pub struct RotateArgs {
    /// Secret names or ARNs
    ///
    /// A name that ends with / means a whole path. secretsmanager:NAME:KEY means one key of a JSON
    /// secret.
    #[arg(required = true, value_name = "NAME")]
    pub names: Vec<String>,
    /// Where the new value comes from [default: prompt]
    ///
    /// SOURCE is generate[:LENGTH[:ALPHABET]], prompt, file:PATH, env:NAME or exec:COMMAND. Never
    /// pass the value itself. With only --new-name, the secret keeps its value, except in an
    /// emergency.
    #[arg(long, value_name = "SOURCE", help_heading = SECRETS)]
    pub value: Option<String>,
    /// The name of the new secret [default: NAME-v2]
    #[arg(long, value_name = "NEW", conflicts_with = "in_place", help_heading = SECRETS)]
    pub new_name: Option<String>,
    /// Show what would change, without changing anything
    #[arg(long, conflicts_with = "yes")]
    pub dry_run: bool,
    #[command(flatten)]
    pub settings: SettingArgs,
    #[command(flatten)]
    pub note: NoteArgs,
    #[command(flatten)]
    pub approval: ApprovalArgs,
}
