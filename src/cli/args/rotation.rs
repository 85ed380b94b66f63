//! The arguments of the commands that plan, start, resume and roll back a rotation.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use super::groups::{
    ApprovalArgs, HookArgs, NoteArgs, RetentionArgs, SearchArgs, ServiceArgs, TrashArgs, WatchArgs,
};
use super::headings::{APPROVAL, MODE, OVERRIDES, ROLLOUT, SECRETS};
use super::parsers;
use crate::domain::CheckName;
use crate::machine::Step;

/// The arguments that define a plan. They are shared by `plan`, `run` and `iam-policy`.
#[derive(Debug, Default, Args)]
pub struct PlanArgs {
    /// A plan file. Flags override its settings
    #[arg(value_name = "PLAN.toml")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub services: ServiceArgs,

    /// Take the renames and the services from a Terraform plan or a Pulumi preview
    ///
    /// Edit the names in your code, do not apply it, and pass the output of `terraform show -json
    /// PLAN` or `pulumi preview --json`, or - for standard input. No value is taken from it.
    #[arg(long, value_name = "FILE", help_heading = SECRETS)]
    pub from_plan: Option<PathBuf>,
    /// Give a secret a new name, and keep its value
    ///
    /// If OLD and NEW both end with /, every secret that the service uses under that path is
    /// renamed. Repeatable.
    #[arg(long, value_name = "OLD=NEW", help_heading = SECRETS)]
    pub rename: Vec<String>,
    /// Give a variable a new value, such as VAR=generate
    ///
    /// The value is stored in a new secret. SOURCE says where it comes from:
    /// generate[:LENGTH[:ALPHABET]], prompt, file:PATH, env:NAME, exec:COMMAND, or environment (the
    /// variable's plain-text value in the task definition). Never pass the value itself.
    /// Repeatable.
    ///
    /// Here and in the other flags, VAR can be limited to one service or container: SERVICE:VAR,
    /// CLUSTER/SERVICE:VAR, CONTAINER/VAR or SERVICE:CONTAINER/VAR.
    #[arg(long, value_name = "VAR=SOURCE", help_heading = SECRETS)]
    pub set: Vec<String>,
    /// Read new values for many variables from a .env or JSON file, or from standard input with -
    #[arg(long, value_name = "FILE", help_heading = SECRETS)]
    pub values: Option<PathBuf>,
    /// Ignore the keys of the values file that match none of the service's secret variables
    #[arg(long, help_heading = SECRETS)]
    pub only_known: bool,
    /// The name of the variable's new secret. With --set, this can add a new variable (repeatable)
    #[arg(long = "new-name", visible_alias = "name", value_name = "VAR=NAME")]
    #[arg(help_heading = SECRETS)]
    pub new_name: Vec<String>,
    /// The KMS key that encrypts the variable's new secret (repeatable)
    #[arg(long = "kms-key", visible_alias = "key", value_name = "VAR=KEY", help_heading = SECRETS)]
    pub kms_key: Vec<String>,
    /// Point the variable at a secret that already exists (repeatable)
    #[arg(long = "reference", visible_alias = "refer", value_name = "VAR=NAME")]
    #[arg(help_heading = SECRETS)]
    pub reference: Vec<String>,
    /// Remove the variable from the task definition (repeatable)
    #[arg(long, value_name = "VAR", help_heading = SECRETS)]
    pub remove: Vec<String>,

    /// Use new secrets that were created outside changeover. Their values are checked, but they are
    /// never written or deleted
    #[arg(long, help_heading = MODE)]
    pub use_existing: bool,
    /// Set new values even if an earlier run of this plan file has already set them
    #[arg(long = "rotate-again", visible_alias = "again", help_heading = MODE)]
    pub rotate_again: bool,

    /// Also update every other service, EventBridge rule and schedule that uses an old secret
    #[arg(long, help_heading = ROLLOUT)]
    pub include_readers: bool,
    /// Also update this EventBridge rule: NAME or BUS/NAME (repeatable)
    ///
    /// With no --service, the rotation is for the tasks of the rules and schedules.
    #[arg(long, help_heading = ROLLOUT)]
    pub rule: Vec<String>,
    /// Also update this EventBridge schedule: NAME or GROUP/NAME (repeatable)
    ///
    /// With no --service, the rotation is for the tasks of the rules and schedules.
    #[arg(long, help_heading = ROLLOUT)]
    pub schedule: Vec<String>,
    #[command(flatten)]
    pub settings: SettingArgs,
}

/// The flags that say how a rotation runs, whatever it changes.
#[derive(Debug, Default, Args)]
pub struct SettingArgs {
    /// Keep the line ending of a one-line value that is read from a file or a command
    #[arg(long, help_heading = SECRETS)]
    pub keep_newline: bool,
    /// If a value is too long for SSM's Standard tier, use the Advanced tier, which AWS charges for
    #[arg(long = "allow-advanced-tier", visible_alias = "allow-advanced", help_heading = SECRETS)]
    pub allow_advanced: bool,
    /// Keep the existing names: write each value as a new version of its secret, then redeploy
    #[arg(long, help_heading = MODE)]
    pub in_place: bool,
    /// Replace a leaked or missing secret, and keep no copy of it
    ///
    /// Existing problems with the service do not block the rotation, a failure is not rolled back
    /// automatically, and old values are not kept in the trash.
    #[arg(long, help_heading = MODE)]
    pub emergency: bool,
    /// How many services are deployed in the first wave [default: 1]
    #[arg(long, value_name = "N", help_heading = ROLLOUT)]
    pub canary: Option<usize>,
    /// How many services are deployed in each later wave [default: 4]
    #[arg(long, value_name = "N", help_heading = ROLLOUT)]
    pub wave_size: Option<NonZeroUsize>,

    #[command(flatten)]
    pub watch: WatchArgs,
    #[command(flatten)]
    pub retention: RetentionArgs,
    #[command(flatten)]
    pub trash: TrashArgs,
    #[command(flatten)]
    pub search: SearchArgs,

    /// Start even if this preflight check fails (repeatable). The override is recorded in the
    /// journal
    #[arg(long = "override", value_name = "CHECK", ignore_case = true)]
    #[arg(value_parser = parsers::check_name(), help_heading = OVERRIDES)]
    pub overrides: Vec<CheckName>,
}

/// The arguments of `run`.
#[derive(Debug, Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub plan: PlanArgs,
    #[command(flatten)]
    pub note: NoteArgs,
    #[command(flatten)]
    pub approval: ApprovalArgs,
}

/// The arguments of `resume`.
#[derive(Debug, Args)]
pub struct ResumeArgs {
    /// The rotation's ID or a unique prefix [default: the only unfinished one]
    pub id: Option<String>,
    /// Watch someone else's deployment instead of ours. It must use the new secrets
    #[arg(long)]
    pub adopt: bool,
    /// Resume a rolled-back or abandoned rotation
    ///
    /// This also cancels a rollback that is in progress, and performs the steps again.
    #[arg(long)]
    pub forward: bool,
    /// First move the services, rules and schedules that still use an old secret
    ///
    /// They get the same new secrets, and become part of the rotation and of its rollback.
    #[arg(long, conflicts_with = "adopt")]
    pub include_readers: bool,
    /// With --include-readers, move them even if this preflight check fails (repeatable)
    #[arg(
        long = "override",
        value_name = "CHECK",
        ignore_case = true,
        requires = "include_readers"
    )]
    #[arg(value_parser = parsers::check_name(), help_heading = OVERRIDES)]
    pub overrides: Vec<CheckName>,
    #[command(flatten)]
    pub note: NoteArgs,
    #[command(flatten)]
    pub approval: ApprovalArgs,
    /// With --yes, provide the values again, if they came from standard input and the rotation
    /// stopped before it stored them
    #[arg(long, value_name = "FILE", requires = "yes", help_heading = APPROVAL)]
    pub values: Option<PathBuf>,
    /// With --values, ignore the keys for which the rotation sets no variable
    #[arg(long, requires = "values", help_heading = APPROVAL)]
    pub only_known: bool,
    #[command(flatten)]
    pub hooks: HookArgs,
    #[command(flatten)]
    pub watch: WatchArgs,
    #[command(flatten)]
    pub retention: RetentionArgs,
    #[command(flatten)]
    pub trash: TrashArgs,
    #[command(flatten)]
    pub search: SearchArgs,
}

/// The arguments of `rollback`.
#[derive(Debug, Args)]
pub struct RollbackArgs {
    /// The rotation's ID or a unique prefix [default: the only unfinished one]
    pub id: Option<String>,
    /// Undo this step, by name or number, and all later steps
    #[arg(long, value_name = "STEP", default_value = "create")]
    #[arg(value_parser = parsers::step(), ignore_case = true)]
    pub to: Step,
    /// Keep the changes that someone else has deployed since
    ///
    /// This deploys a copy of their revision that references the old secrets.
    #[arg(long)]
    pub rebase: bool,
    #[command(flatten)]
    pub note: NoteArgs,
    /// Roll back without asking
    #[arg(long, short, help_heading = APPROVAL)]
    pub yes: bool,
    /// With --yes, roll back even if a value that tasks use, or will use, may be outdated or
    /// revoked
    #[arg(long = "allow-outdated-values", visible_alias = "allow-stale")]
    #[arg(requires = "yes", help_heading = OVERRIDES)]
    pub allow_outdated_values: bool,
    /// With --yes, roll back even if a hook that ran has no undo command
    #[arg(long, requires = "yes", help_heading = OVERRIDES)]
    pub allow_irreversible: bool,
    #[command(flatten)]
    pub hooks: HookArgs,
    #[command(flatten)]
    pub watch: WatchArgs,
    #[command(flatten)]
    pub trash: TrashArgs,
    #[command(flatten)]
    pub search: SearchArgs,
}
