//! The command line.

mod examples;
mod groups;
mod rotation;

use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

pub use self::groups::*;
pub use self::rotation::*;

/// Rotate and rename the secrets of Amazon ECS services without an outage.
///
/// With no command, this opens the TUI.
#[derive(Debug, Parser)]
#[command(name = "changeover", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<CliCommand>,
    #[command(flatten)]
    pub options: Options,
}

impl Cli {
    pub fn described() -> clap::Command {
        examples::added_to(Self::command())
    }

    /// A mistake, `--help` and `--version` end the process.
    pub fn read(words: impl IntoIterator<Item: Into<std::ffi::OsString> + Clone>) -> Self {
        Self::from_arg_matches(&Self::described().get_matches_from(words))
            .unwrap_or_else(|usage| usage.exit())
    }
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Connection and output")]
pub struct Options {
    /// AWS profile (or AWS_PROFILE)
    #[arg(long, global = true)]
    pub profile: Option<String>,
    /// AWS region (or AWS_REGION)
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// Send every AWS call here (or AWS_ENDPOINT_URL)
    #[arg(long, global = true, value_name = "URL", value_parser = url)]
    pub endpoint_url: Option<String>,
    /// Folder for journals, or s3://BUCKET/PREFIX to share them (or CHANGEOVER_STATE) [default: ~/.local/state/changeover]
    #[arg(long, global = true, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// A team's defaults (or CHANGEOVER_CONFIG) [default: ~/.config/changeover/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// At the end, list the AWS calls that were made
    #[arg(long, global = true)]
    pub show_calls: bool,
    /// Write a debug log to this file. It contains no secret values
    #[arg(long, global = true, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
    /// JSON on standard output: one document, or one event a line while a rotation runs
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Debug, Subcommand)]
pub enum CliCommand {
    /// Open the TUI on a simulated account; needs no AWS
    Demo(Demo),
    /// Show what would change; changes nothing
    Plan {
        #[command(flatten)]
        change: Box<Change>,
        /// Write the plan to this new file
        #[arg(long, value_name = "FILE")]
        save: Option<PathBuf>,
    },
    /// Start a rotation
    Run(Box<Run>),
    /// Go on from where a rotation stopped
    Resume(Resume),
    /// Undo a rotation, or part of it
    Rollback(Rollback),
    /// Give a rotation up as it stands; changes nothing in AWS
    Abandon {
        /// Any unique prefix [default: the one unfinished rotation]
        id: Option<String>,
        /// Not needed; accepted so that scripts can pass it to every command
        #[arg(long, short, hide = true)]
        yes: bool,
        #[command(flatten)]
        note: Note,
    },
    /// Leave a note in a rotation's journal, for whoever comes next
    Note {
        #[arg(value_parser = note)]
        text: String,
        /// Any unique prefix [default: the one unfinished rotation]
        id: Option<String>,
    },
    /// Say where a rotation stands, and what leads on
    Status {
        /// Any unique prefix [default: the one unfinished rotation, or else the latest]
        id: Option<String>,
        /// Tell its story as it happens, until nobody drives it; takes no hold
        #[arg(long, short)]
        follow: bool,
        /// More than five lines: the fix, and every way on
        #[arg(long)]
        full: bool,
        /// Read only the journal, and do not ask AWS what the services run now
        #[arg(long)]
        offline: bool,
    },
    /// List all rotations
    List,
    /// Write a rotation up for a ticket, with the hand-back to infrastructure code
    Report {
        /// Any unique prefix [default: the one unfinished rotation, or else the latest]
        id: Option<String>,
    },
    /// Move a rotation's journal to a file; it is closed here until it is imported again
    Export {
        /// Any unique prefix [default: the one unfinished rotation]
        id: Option<String>,
        /// A new file [default: standard output]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Take in a rotation that was exported
    Import {
        /// - is standard input
        file: PathBuf,
    },
    /// List services; changes nothing
    Services {
        /// Only this cluster, by name or ARN
        #[arg(long)]
        cluster: Option<String>,
    },
    /// List a service's tasks and why they stopped; changes nothing
    Tasks {
        #[command(flatten)]
        services: Services,
        /// Show the end of this task's logs, with known values masked
        #[arg(long, value_name = "TASK")]
        logs: Option<String>,
    },
    /// Show a service's secrets and their live state; changes nothing
    Inspect {
        #[command(flatten)]
        services: Services,
        #[command(flatten)]
        regions: Regions,
    },
    /// Show everything that refers to some parameters; changes nothing
    Readers {
        /// Names or ARNs; with / at the end, a whole path
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        regions: Regions,
    },
    /// Look for missing parameters, orphans, drift and plain-text secrets; changes nothing
    Audit(Audit),
    /// Delete the orphans that an audit found, through the gate and into the trash
    Sweep(Sweep),
    /// Empty a rotation's trash; its deletion can then no longer be undone
    Purge {
        /// Any unique prefix [default: the one rotation that has trash]
        id: Option<String>,
        /// No TUI: approve the purge
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        note: Note,
    },
    /// Print the least IAM policy for a plan, or with none, one for any rotation
    IamPolicy {
        #[command(flatten)]
        change: Box<Change>,
        /// Leave out the other statements
        #[arg(long, value_name = "PART")]
        only: Option<Part>,
    },
    /// Print a script that completes commands and flags
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write a page for each command into this folder
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
    },
    /// The simulated account
    #[command(subcommand)]
    Sim(Sim),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Part {
    Required,
    Optional,
}

#[derive(Debug, Args)]
pub struct Audit {
    /// Only this cluster, by name or ARN [default: the whole region]
    #[arg(long)]
    pub cluster: Option<String>,
    /// Also list the parameters under this path that nothing is seen to read (repeats)
    #[arg(long)]
    pub path: Vec<String>,
    #[command(flatten)]
    pub regions: Regions,
}

#[derive(Debug, Args)]
pub struct Sweep {
    /// Names or ARNs [default: every orphan that may go]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// No TUI: approve the deletion
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub note: Note,
    #[command(flatten)]
    pub trash: Trash,
    #[command(flatten)]
    pub search: Search,
}

#[derive(Debug, Args)]
pub struct Demo {
    /// A failure to practise on; see --list
    pub drill: Option<String>,
    /// Name the drills
    #[arg(long, conflicts_with = "drill")]
    pub list: bool,
    /// Start over with a fresh account
    #[arg(long)]
    pub reset: bool,
    /// No TUI: play the whole rotation, the deletion included
    #[arg(long, short, conflicts_with = "command")]
    pub yes: bool,
    /// Go ahead although this preflight check fails
    #[arg(long = "override", value_name = "CHECK", conflicts_with = "command")]
    pub overrides: Vec<String>,
    /// Any other command, run against the demo's account: changeover demo -- status
    #[arg(last = true)]
    pub command: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum Sim {
    /// Serve a simulated account on a loopback port, for this tool and the aws CLI
    Serve {
        /// 0 picks a free one
        #[arg(long, default_value_t = 4599)]
        port: u16,
        /// Serve this drill's account in place of the demo's
        #[arg(long, conflicts_with = "empty")]
        drill: Option<String>,
        /// Start with no cluster and no parameter
        #[arg(long)]
        empty: bool,
        /// The account's id
        #[arg(long, value_name = "ID")]
        account: Option<String>,
        /// Add this many idle services, each with a revision and a parameter of its own
        #[arg(long, value_name = "N", default_value_t = 0)]
        extra_services: u16,
        /// The tasks that each of those runs
        #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=5000))]
        extra_tasks: u16,
        /// Parameters under /fleet/shared/ that all of those name
        #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=500))]
        extra_parameters: u16,
        /// Put every service behind a load balancer that drains a task for this long
        #[arg(long, value_name = "SECONDS")]
        drain: Option<u16>,
    },
}

fn url(text: &str) -> Result<String, &'static str> {
    match text.split_once("://") {
        Some(("http" | "https", host)) if !host.is_empty() => Ok(text.into()),
        _ => Err("write a URL such as http://127.0.0.1:4599"),
    }
}
