//! The command line: its commands, flags and help texts.
//!
//! The doc comments on commands and flags are their help texts. The first paragraph is shown by
//! `-h`, and the whole comment by `--help` and the man pages. A flag that was renamed keeps its
//! original name as an alias.

mod examples;
mod groups;
mod headings;
mod help;
mod iac;
mod parsers;
mod rotation;
mod secrets;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, value_parser};

pub use self::groups::*;
use self::headings::{CONNECTION, OUTPUT, STATE};
pub use self::iac::*;
pub use self::rotation::*;
pub use self::secrets::*;
use crate::domain::parse_age;

/// Rotate and rename the secrets of Amazon ECS services without an outage.
///
/// A rotation has five steps: (1) create the new secrets, (2) register a task definition that uses
/// them, (3) update the service, (4) watch the deployment, and (5) delete the old secrets. Progress
/// is saved in a journal, so a rotation can be resumed or rolled back.
///
/// With no command, changeover opens its interactive terminal interface (TUI).
#[derive(Debug, Parser)]
#[command(name = "changeover", version)]
pub struct Cli {
    /// The command to run, or `None` to open the TUI.
    #[command(subcommand)]
    pub command: Option<CliCommand>,
    /// With no command, open the TUI at this service: NAME, CLUSTER/NAME or ARN (repeatable)
    #[arg(long = "service", value_name = "SERVICE")]
    pub services: Vec<String>,
    #[command(flatten)]
    pub options: GlobalArgs,
}

impl Cli {
    /// Returns the definition of the command line, with its help layout and examples.
    pub fn command_with_help() -> clap::Command {
        help::add_help(Self::command())
    }

    /// Parses the arguments. Exits the process on a usage error, `--help` or `--version`.
    pub fn parse_or_exit(arguments: impl IntoIterator<Item: Into<OsString> + Clone>) -> Self {
        Self::command_with_help()
            .try_get_matches_from(arguments)
            .and_then(|matches| Self::from_arg_matches(&matches))
            .and_then(Self::reject_service_before_command)
            .unwrap_or_else(|message| super::exit::print_and_exit(&message))
    }

    /// Fails if `--service` comes before a command, which would not see it.
    fn reject_service_before_command(self) -> Result<Self, clap::Error> {
        if self.command.is_none() || self.services.is_empty() {
            return Ok(self);
        }
        let message = "--service must come after the name of the command";
        Err(Self::command().error(clap::error::ErrorKind::ArgumentConflict, message))
    }
}

/// The flags that every command accepts.
#[derive(Clone, Debug, Args)]
pub struct GlobalArgs {
    /// The AWS profile to use [env: AWS_PROFILE]
    #[arg(long, global = true, help_heading = CONNECTION)]
    pub profile: Option<String>,
    /// The AWS region to use [env: AWS_REGION]
    #[arg(long, global = true, help_heading = CONNECTION)]
    pub region: Option<String>,
    /// Send every AWS request to this URL [env: AWS_ENDPOINT_URL]
    #[arg(long, global = true, value_name = "URL")]
    #[arg(value_parser = parsers::url, help_heading = CONNECTION)]
    pub endpoint_url: Option<String>,
    /// Where journals are stored: a folder, or s3://BUCKET/PREFIX to share them with a team
    /// [env: CHANGEOVER_STATE] [default: ~/.local/state/changeover]
    #[arg(long, global = true, value_name = "DIR", help_heading = STATE)]
    pub state: Option<PathBuf>,
    /// A file of default settings [env: CHANGEOVER_CONFIG]
    /// [default: ~/.config/changeover/config.toml]
    #[arg(long, global = true, value_name = "FILE", help_heading = STATE)]
    pub config: Option<PathBuf>,
    /// Refuse every change to AWS and to the journals
    #[arg(long, global = true, help_heading = STATE)]
    pub read_only: bool,
    /// Print JSON to standard output: one document, or one event per line while a rotation runs
    #[arg(long, global = true, help_heading = OUTPUT)]
    pub json: bool,
    /// List the AWS API calls when the command ends
    #[arg(long, global = true, help_heading = OUTPUT)]
    pub show_calls: bool,
    /// Write a debug log to this file. It contains no secret values
    #[arg(long, global = true, value_name = "FILE", help_heading = OUTPUT)]
    pub log_file: Option<PathBuf>,
}

/// A command of `changeover`, with its arguments.
#[derive(Debug, Subcommand)]
pub enum CliCommand {
    /// Try the TUI on a simulated account, without AWS credentials
    Demo(DemoArgs),
    /// Show what a rotation would change, without changing anything
    Plan {
        #[command(flatten)]
        plan: Box<PlanArgs>,
        /// Save the plan to this file, which must not exist
        #[arg(long, value_name = "FILE")]
        save: Option<PathBuf>,
    },
    /// Start a rotation
    Run(Box<RunArgs>),
    /// Give a secret a new value or name, in everything that uses it
    Rotate(Box<RotateArgs>),
    /// Resume a rotation from where it stopped
    Resume(ResumeArgs),
    /// Undo a rotation, or only its later steps
    Rollback(RollbackArgs),
    /// Close an unfinished rotation, without changing anything in AWS
    Abandon {
        /// The rotation's ID or a unique prefix [default: the only unfinished one]
        id: Option<String>,
        /// Has no effect. It is accepted so that scripts can pass it to every command
        #[arg(long, short, hide = true)]
        yes: bool,
        #[command(flatten)]
        note: NoteArgs,
    },
    /// Add a note to a rotation's journal
    Note {
        /// The note, of up to 2000 characters
        #[arg(value_parser = crate::domain::validate_note)]
        text: String,
        /// The rotation's ID or a unique prefix [default: the only unfinished one]
        id: Option<String>,
    },
    /// Show a rotation's status and next steps
    Status {
        /// The rotation's ID or a unique prefix [default: the only unfinished one, or else the
        /// latest]
        id: Option<String>,
        /// Print events as they happen, without locking the rotation
        ///
        /// The command ends when no process is running the rotation any more.
        #[arg(long, short)]
        follow: bool,
        /// Also show how to fix the problem, and every possible next step
        #[arg(long)]
        full: bool,
        /// Read only the journal, and do not check the services in AWS
        #[arg(long)]
        offline: bool,
    },
    /// List all rotations
    List,
    /// Print a rotation's audit trail and infrastructure code changes
    ///
    /// The report is in Markdown, for a ticket. It shows who did what, and the changes that your
    /// Terraform, Pulumi or CloudFormation code needs so that it does not undo the rotation.
    Report {
        /// The rotation's ID or a unique prefix [default: the only unfinished one, or else the
        /// latest]
        id: Option<String>,
        /// Instead, list each secret that any rotation has changed since then
        ///
        /// Give a date in UTC such as 2026-10-01, a time, or an age such as 90d.
        #[arg(long, value_name = "DATE", conflicts_with = "id")]
        since: Option<String>,
        /// With --since, print CSV
        #[arg(long, requires = "since", conflicts_with = "json")]
        csv: bool,
    },
    /// Write the files that let Terraform or Pulumi adopt a rotation
    ///
    /// It also lists the edits that remain in your code. After a rollback, it gives the way back.
    /// It never runs Terraform or Pulumi, and never edits your code.
    Handoff(HandoffArgs),
    /// Check that a Terraform or Pulumi plan is safe to apply
    ///
    /// It exits with 3 if the plan would delete a secret that is still needed, revert a rotation,
    /// miss one of its imports, overwrite a rotated value, or deregister a revision that stays in
    /// use. It changes nothing, and shows no value from the plan.
    CheckPlan(CheckPlanArgs),
    /// Export a rotation's journal, to resume it on another machine
    ///
    /// The rotation is closed in this state store until it is imported here again.
    Export {
        /// The rotation's ID or a unique prefix [default: the only unfinished one]
        id: Option<String>,
        /// The file to create [default: standard output]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Import a rotation that was exported
    Import {
        /// The exported file, or - for standard input
        file: PathBuf,
    },
    /// List secrets with the age of their values and what uses them
    Secrets(SecretsArgs),
    /// List ECS services
    Services {
        /// List only this cluster, given by name or ARN
        #[arg(long)]
        cluster: Option<String>,
    },
    /// List a service's tasks, and why they stopped
    Tasks {
        #[command(flatten)]
        services: ServiceArgs,
        /// Show this task's latest logs, with known secret values masked
        #[arg(long, value_name = "TASK")]
        logs: Option<String>,
    },
    /// Show the secrets that a service uses, and their current state
    Inspect {
        #[command(flatten)]
        services: ServiceArgs,
        #[command(flatten)]
        regions: RegionArgs,
    },
    /// Show everything that references the given secrets
    Readers {
        /// Secret names or ARNs. A name that ends with / means a whole path
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        regions: RegionArgs,
        #[command(flatten)]
        reads: ReadWindowArgs,
    },
    /// Find missing, unused, outdated and plain-text secrets
    Audit(AuditArgs),
    /// Delete unused secrets left by earlier rotations (recoverable)
    ///
    /// These are the orphans that `audit` reports. Each is deleted only if a search finds nothing
    /// that uses it, and a rollback of the sweep restores it.
    Sweep(SweepArgs),
    /// Permanently delete the copies in a rotation's trash
    ///
    /// Afterwards, a rollback cannot restore the values that were only in the trash.
    Purge {
        /// The rotation's ID or a unique prefix [default: the only one with trash]
        id: Option<String>,
        /// Empty the trash without asking
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        note: NoteArgs,
    },
    /// Check sign-in, permissions and state, without changing anything
    ///
    /// It shows which permissions are missing, and what each one costs. It exits with 3 if
    /// changeover will not work here. The output is safe to paste into a bug report.
    Doctor,
    /// Print the least-privilege IAM policy for a plan or a rotation
    ///
    /// Without a plan, this prints a policy that allows any rotation.
    IamPolicy {
        #[command(flatten)]
        plan: Box<PlanArgs>,
        /// Print the policy to resume, roll back and purge this rotation
        ///
        /// Give the rotation's ID or a unique prefix, instead of a plan.
        #[arg(long, value_name = "ID", conflicts_with_all = CHANGE_ARGUMENTS)]
        rotation: Option<String>,
        /// Print only these statements
        #[arg(long, value_name = "PART")]
        only: Option<PolicyPart>,
    },
    /// Print a shell completion script
    Completions {
        /// The shell that the script is for
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man {
        /// Write a page for each command to this folder instead
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
    },
    /// Run a simulated AWS account for tests and practice
    #[command(subcommand)]
    Sim(SimCommand),
}

/// The arguments of a plan that say what to change, which is fixed once a rotation has started.
const CHANGE_ARGUMENTS: [&str; 15] = [
    "file",
    "from_plan",
    "service",
    "rename",
    "set",
    "values",
    "new_name",
    "kms_key",
    "reference",
    "remove",
    "in_place",
    "use_existing",
    "include_readers",
    "rule",
    "schedule",
];

/// A subset of the statements of an IAM policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum PolicyPart {
    /// The permissions that a rotation cannot run without
    Required,
    /// The permissions that a rotation can run without
    Optional,
}

/// The arguments of `audit`.
#[derive(Debug, Args)]
pub struct AuditArgs {
    /// Audit only this cluster, given by name or ARN [default: the whole region]
    #[arg(long)]
    pub cluster: Option<String>,
    /// Also list the secrets under this path that have no known reader (repeatable)
    #[arg(long)]
    pub path: Vec<String>,
    /// Report values in use that are older than this, such as 90d
    ///
    /// The default is max_age in the config file.
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    pub max_age: Option<Duration>,
    #[command(flatten)]
    pub regions: RegionArgs,
}

/// The arguments of `sweep`.
#[derive(Debug, Args)]
pub struct SweepArgs {
    /// Secret names or ARNs [default: every orphan that can be deleted]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Delete the secrets without asking
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub note: NoteArgs,
    #[command(flatten)]
    pub trash: TrashArgs,
    #[command(flatten)]
    pub search: SearchArgs,
}

/// The arguments of `demo`.
#[derive(Debug, Args)]
pub struct DemoArgs {
    /// A failure scenario to practice on. See --list
    pub drill: Option<String>,
    /// List the drills
    #[arg(long, conflicts_with = "drill")]
    pub list: bool,
    /// Start again with a new simulated account
    #[arg(long)]
    pub reset: bool,
    /// Run all five steps without the TUI
    #[arg(long, short, conflicts_with = "command")]
    pub yes: bool,
    /// Start even if this preflight check fails (repeatable)
    #[arg(long = "override", value_name = "CHECK", conflicts_with = "command")]
    pub overrides: Vec<String>,
    /// Another command to run on the simulated account
    #[arg(last = true)]
    pub command: Vec<String>,
}

/// A subcommand of `sim`, with its arguments.
#[derive(Debug, Subcommand)]
pub enum SimCommand {
    /// Serve a simulated account on localhost, for changeover and the AWS CLI
    Serve {
        /// The port, or 0 for any free port
        #[arg(long, default_value_t = 4599)]
        port: u16,
        /// Serve this drill's account instead of the demo's
        #[arg(long, conflicts_with = "empty")]
        drill: Option<String>,
        /// Start with no clusters and no secrets
        #[arg(long)]
        empty: bool,
        /// The AWS account ID to simulate
        #[arg(long, value_name = "ID")]
        account: Option<String>,
        /// Add this many services, each with its own task definition and parameter
        #[arg(long, value_name = "N", default_value_t = 0)]
        extra_services: u16,
        /// How many tasks each extra service runs
        #[arg(long, value_name = "N", default_value_t = 0)]
        #[arg(value_parser = value_parser!(u16).range(..=5000))]
        extra_tasks: u16,
        /// Add this many parameters under /fleet/shared/, which every extra service references
        #[arg(long, value_name = "N", default_value_t = 0)]
        #[arg(value_parser = value_parser!(u16).range(..=10_000))]
        extra_parameters: u16,
        /// Add this many task definition families that no service runs
        #[arg(long, value_name = "N", default_value_t = 0)]
        #[arg(value_parser = value_parser!(u16).range(..=10_000))]
        extra_families: u16,
        /// Add this many schedules, which all run one task definition
        #[arg(long, value_name = "N", default_value_t = 0)]
        extra_schedules: u16,
        /// Put every service behind a load balancer with this deregistration delay
        #[arg(long, value_name = "SECONDS")]
        drain: Option<u16>,
        /// Make every read return the latest write, which Terraform's AWS provider relies on
        #[arg(long)]
        no_read_lag: bool,
    },
}
