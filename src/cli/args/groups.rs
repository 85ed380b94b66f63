//! Groups of flags that several commands share.

use clap::{Args, ValueEnum};
use jiff::SignedDuration;

use super::headings::{APPROVAL, DELETION, HOOKS, OVERRIDES, SEARCH, SERVICES, WATCH};
use super::parsers;
use crate::domain::{CodeDeployWait, parse_duration, parse_read_window, parse_region};
use crate::machine::Step;

/// The flag that adds a note to the journal.
#[derive(Debug, Args)]
pub struct NoteArgs {
    /// Record a reason or ticket number in the journal
    #[arg(long, value_name = "TEXT", value_parser = crate::domain::validate_note)]
    pub note: Option<String>,
}

/// The flags that choose ECS services.
#[derive(Debug, Default, Args)]
pub struct ServiceArgs {
    /// The ECS cluster, by name or ARN
    #[arg(long, help_heading = SERVICES)]
    pub cluster: Option<String>,
    /// The ECS service: NAME, CLUSTER/NAME or ARN
    ///
    /// Repeat this flag to include several services in one rotation.
    #[arg(long, help_heading = SERVICES)]
    pub service: Vec<String>,
}

/// The flags that configure the trash, which keeps copies of deleted values.
#[derive(Debug, Default, Args)]
pub struct TrashArgs {
    /// The SSM path of the trash, where a value with no other copy is saved before it is deleted
    /// [default: /changeover/trash]
    #[arg(long, value_name = "PATH", conflicts_with = "no_trash", help_heading = DELETION)]
    pub trash_prefix: Option<String>,
    /// Do not save deleted values to the trash. A value with no other copy cannot be restored
    #[arg(long, help_heading = DELETION)]
    pub no_trash: bool,
    /// Report the trash as overdue after this time. It is not emptied automatically [default: 7d]
    #[arg(long = "trash-retention", visible_alias = "keep", value_name = "TIME")]
    #[arg(value_parser = parse_duration, help_heading = DELETION)]
    pub trash_retention: Option<SignedDuration>,
}

/// The flags that keep old secrets instead of deleting them.
#[derive(Debug, Default, Args)]
pub struct RetentionArgs {
    /// Keep all old secrets, and tag each with its replacement. With --yes, this also approves
    /// step 5
    #[arg(long, help_heading = DELETION)]
    pub retain_old: bool,
    /// Keep this old secret (repeatable)
    #[arg(long, value_name = "NAME", help_heading = DELETION)]
    pub retain: Vec<String>,
    /// Cancel an earlier choice to retain old secrets, so that step 5 deletes them
    #[arg(long, conflicts_with = "retain_old", help_heading = DELETION)]
    pub no_retain: bool,
}

/// The flag that adds regions to a search for readers.
#[derive(Debug, Default, Args)]
pub struct RegionArgs {
    /// Also search this region (repeatable)
    #[arg(long, value_name = "REGION", value_delimiter = ',')]
    #[arg(value_parser = parse_region, help_heading = SEARCH)]
    pub search_region: Vec<String>,
}

/// The flag that says how far back CloudTrail is searched.
#[derive(Debug, Default, Args)]
pub struct ReadWindowArgs {
    /// Count a workload as a reader if CloudTrail shows that it read the secret within this time.
    /// With 0, CloudTrail is not searched [default: 7d]
    #[arg(long, value_name = "TIME", value_parser = parse_read_window, help_heading = SEARCH)]
    pub read_window: Option<SignedDuration>,
}

/// The flags that configure the search for readers before a deletion.
#[derive(Debug, Default, Args)]
pub struct SearchArgs {
    #[command(flatten)]
    pub regions: RegionArgs,
    /// Stop searching the extra regions that were set earlier or in a plan or config file
    #[arg(long, help_heading = SEARCH)]
    pub no_search_regions: bool,
    #[command(flatten)]
    pub reads: ReadWindowArgs,
    /// Delete a secret although this reader uses it, or may (repeatable). It is recorded in the
    /// journal
    ///
    /// Give only the reader's name, such as prod/worker or role/billing. If several
    /// readers have that name, give TYPE:NAME, such as lambda-function:nightly.
    #[arg(long, value_name = "NAME", value_parser = parsers::reader_name, help_heading = SEARCH)]
    pub ignore_reader: Vec<String>,
    /// Stop ignoring the readers that were named earlier
    #[arg(long, help_heading = SEARCH)]
    pub no_ignore_readers: bool,
    /// Strict mode: keep a secret that has a possible reader, and delete nothing if some kind of
    /// reader cannot be searched
    #[arg(long, help_heading = SEARCH)]
    pub strict: bool,
    /// Turn strict mode off
    #[arg(long, conflicts_with = "strict", help_heading = SEARCH)]
    pub no_strict: bool,
}

/// The flags that configure the watch of a deployment.
#[derive(Clone, Debug, Default, Args)]
pub struct WatchArgs {
    /// How long to wait for the service to become healthy, such as 90s or 1h30m [default: 15m plus
    /// the time that the service's settings allow for its rollout]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = WATCH)]
    pub timeout: Option<SignedDuration>,
    /// How long the service must stay healthy after all checks pass [default: 60s]
    #[arg(long = "stability-period", visible_alias = "soak", value_name = "TIME")]
    #[arg(value_parser = parse_duration, help_heading = WATCH)]
    pub stability_period: Option<SignedDuration>,
    /// Do not count a task that exits with code 0 as crashed, even if no old task was seen to
    #[arg(long, help_heading = WATCH)]
    pub allow_exit_zero: bool,
    /// A shell command that must keep exiting with 0 for the service to count as healthy
    /// (repeatable). It is stored in the journal, so do not put a secret in it
    #[arg(long, value_name = "COMMAND", help_heading = WATCH)]
    pub check: Vec<String>,
    /// How long one run of a check command may take [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = WATCH)]
    pub check_timeout: Option<SignedDuration>,
    /// Do not run the check commands that were set earlier or in a plan or config file
    #[arg(long, conflicts_with = "check", help_heading = WATCH)]
    pub no_checks: bool,
    /// When CodeDeploy waits to reroute traffic or to terminate the old tasks, tell it to continue
    /// once the new tasks are healthy (repeatable)
    #[arg(long = "continue", value_name = "WAIT", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = parsers::code_deploy_wait(), help_heading = WATCH)]
    pub continue_at: Vec<CodeDeployWait>,
}

/// The flags that approve steps in advance, so that a rotation runs without the TUI.
#[derive(Debug, Args)]
pub struct ApprovalArgs {
    /// Run steps 1 to 4 without asking
    ///
    /// With resume, it also finishes an interrupted rollback. This alone never approves step 5,
    /// which deletes the old secrets.
    #[arg(long, short, help_heading = APPROVAL)]
    pub yes: bool,
    /// With --yes, also run step 5: delete the old secrets
    ///
    /// Without --yes, the TUI opens, and asks before it deletes anything.
    #[arg(long, conflicts_with = "retain_old", help_heading = APPROVAL)]
    pub delete_old: bool,
    /// With --yes, stop after this step, given by name or number
    #[arg(long, value_name = "STEP", requires = "yes", conflicts_with = "retain_old")]
    #[arg(value_parser = parsers::step(), ignore_case = true, help_heading = APPROVAL)]
    pub until: Option<Step>,
    /// With --yes, what to do after a failure [default: rollback]
    #[arg(long, value_name = "ACTION", requires = "yes", help_heading = APPROVAL)]
    pub on_failure: Option<OnFailure>,
    /// With --delete-old, what to do if the value of an old secret has changed since step 1. By
    /// default, that secret is not deleted
    #[arg(long, value_name = "ACTION", requires_all = ["delete_old", "yes"])]
    #[arg(help_heading = DELETION)]
    pub newer_value: Option<NewerValue>,
    /// With --delete-old, delete even if no task has verified the new secrets, because a service
    /// has a desired count of 0 or the rotation is for scheduled tasks
    #[arg(long = "allow-unverified", visible_alias = "allow-unproven")]
    #[arg(requires_all = ["delete_old", "yes"], help_heading = OVERRIDES)]
    pub allow_unverified: bool,
    /// With --delete-old, let a rotator revoke the old credential although it has open sessions or
    /// was used recently
    #[arg(long, requires_all = ["delete_old", "yes"], help_heading = OVERRIDES)]
    pub revoke_in_use: bool,
}

/// The flags that answer questions about the shell commands of an existing rotation.
#[derive(Debug, Args)]
pub struct HookArgs {
    /// With --yes, allow the hooks, check commands and value commands that someone else put in the
    /// journal to run with your permissions
    #[arg(long, requires = "yes", help_heading = HOOKS)]
    pub approve_commands: bool,
    /// With --yes, what to do about a hook that was interrupted
    #[arg(long = "interrupted-hook", visible_alias = "cut-off-hook", value_name = "ACTION")]
    #[arg(requires = "yes", help_heading = HOOKS)]
    pub interrupted_hook: Option<InterruptedHook>,
}

/// What a rotation that runs without the TUI does after a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum OnFailure {
    /// Roll back, if that is safe to do automatically
    Rollback,
    /// Stop, and leave the decision to an operator
    Stop,
}

/// What step 5 does with an old secret whose value has changed since step 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum NewerValue {
    /// Copy the newer value to the new secret, then delete the old one [alias: carry]
    #[value(name = "copy", alias = "carry")]
    CopyToNewSecret,
    /// Delete the old secret anyway. The newer value goes to the trash [alias: trash]
    #[value(name = "discard", alias = "trash")]
    Discard,
}

/// What to do about a hook that was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum InterruptedHook {
    /// Run the hook again
    Rerun,
    /// Treat the hook as done
    Skip,
}
