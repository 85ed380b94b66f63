//! What starts and moves a rotation.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::groups::{Approval, CutOff, Note, Retention, Search, Services, Trash, Watch, step};
use crate::domain::CheckName;
use crate::machine::Step;

#[derive(Debug, Args)]
pub struct Change {
    /// A plan file; flags win over it
    #[arg(value_name = "PLAN.toml")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub services: Services,
    /// New name, same value; with / at the end of both, a whole path (repeats)
    #[arg(long, value_name = "OLD=NEW")]
    pub rename: Vec<String>,
    /// New value under a new name; SOURCE is generate[:LENGTH[:ALPHABET]], prompt, file:PATH, env:NAME, exec:COMMAND or environment (repeats)
    #[arg(long, value_name = "VAR=SOURCE")]
    pub set: Vec<String>,
    /// New values for many variables, from a .env or JSON file; - is standard input
    #[arg(long, value_name = "FILE")]
    pub values: Option<PathBuf>,
    /// Name of the variable's new parameter; with --set, this can add a variable (repeats)
    #[arg(long, value_name = "VAR=NAME")]
    pub name: Vec<String>,
    /// KMS key of the variable's new parameter (repeats)
    #[arg(long, value_name = "VAR=KEY")]
    pub key: Vec<String>,
    /// Take the variable from a parameter that exists (repeats)
    #[arg(long, value_name = "VAR=NAME")]
    pub refer: Vec<String>,
    /// Take the variable out (repeats)
    #[arg(long, value_name = "VAR")]
    pub remove: Vec<String>,
    /// Keep the names: write new versions, then redeploy
    #[arg(long)]
    pub in_place: bool,
    /// Move every service, rule and schedule that reads an old parameter too
    #[arg(long)]
    pub include_readers: bool,
    /// Repoint this EventBridge rule: NAME or BUS/NAME (repeats)
    #[arg(long)]
    pub rule: Vec<String>,
    /// Repoint this schedule: NAME or GROUP/NAME (repeats)
    #[arg(long)]
    pub schedule: Vec<String>,
    /// How many services roll first, by themselves [default: 1]
    #[arg(long, value_name = "N")]
    pub canary: Option<usize>,
    /// How many services roll at a time after that [default: 4]
    #[arg(long, value_name = "N")]
    pub wave_size: Option<NonZeroUsize>,
    /// Make new values although an earlier run of this plan file has
    #[arg(long)]
    pub again: bool,
    /// Keep the line ending of a one-line value from a file or a command
    #[arg(long)]
    pub keep_newline: bool,
    /// Let a long value move its parameter to the paid tier
    #[arg(long)]
    pub allow_advanced: bool,
    /// The new names were made elsewhere: compare their values, never write or delete them
    #[arg(long)]
    pub use_existing: bool,
    /// For a leaked or missing secret: earlier faults do not block, a failure stops, old values are not kept
    #[arg(long)]
    pub emergency: bool,
    /// Go ahead although this preflight check fails; it is journaled (repeats)
    #[arg(long = "override", value_name = "CHECK", value_parser = check_name(), ignore_case = true)]
    pub overrides: Vec<CheckName>,
    #[command(flatten)]
    pub trash: Trash,
    #[command(flatten)]
    pub retention: Retention,
    #[command(flatten)]
    pub search: Search,
    #[command(flatten)]
    pub watch: Watch,
}

#[derive(Debug, Args)]
pub struct Run {
    #[command(flatten)]
    pub change: Change,
    #[command(flatten)]
    pub note: Note,
    #[command(flatten)]
    pub approval: Approval,
}

#[derive(Debug, Args)]
pub struct Resume {
    /// Any unique prefix [default: the one unfinished rotation]
    pub id: Option<String>,
    /// Watch someone else's deployment, which names the new parameters, in place of ours
    #[arg(long)]
    pub adopt: bool,
    /// Go forward, although the rotation is rolling back, rolled back or abandoned
    #[arg(long)]
    pub forward: bool,
    /// The values again, if they came from standard input and never reached SSM
    #[arg(long, value_name = "FILE", requires = "yes")]
    pub values: Option<PathBuf>,
    /// Let the hooks, checks and sources that someone else put in the journal run as you
    #[arg(long, requires = "yes")]
    pub approve_commands: bool,
    #[command(flatten)]
    pub note: Note,
    /// What to do about a hook that was cut off
    #[arg(long, value_name = "ACTION", requires = "yes")]
    pub cut_off_hook: Option<CutOff>,
    #[command(flatten)]
    pub approval: Approval,
    #[command(flatten)]
    pub trash: Trash,
    #[command(flatten)]
    pub retention: Retention,
    #[command(flatten)]
    pub search: Search,
    #[command(flatten)]
    pub watch: Watch,
}

#[derive(Debug, Args)]
pub struct Rollback {
    /// Any unique prefix [default: the one unfinished rotation]
    pub id: Option<String>,
    /// Go back to just before this step, by name or number
    #[arg(long, value_name = "STEP", default_value = "create", value_parser = step(), ignore_case = true)]
    pub to: Step,
    /// If someone else has deployed since, deploy a copy of their revision with the old references
    #[arg(long)]
    pub rebase: bool,
    /// Go back although a value that is in use, or will be, may be revoked
    #[arg(long, requires = "yes")]
    pub allow_stale: bool,
    /// Go back past hooks that have no undo
    #[arg(long, requires = "yes")]
    pub allow_irreversible: bool,
    /// Let the hooks, checks and sources that someone else put in the journal run as you
    #[arg(long, requires = "yes")]
    pub approve_commands: bool,
    #[command(flatten)]
    pub note: Note,
    /// What to do about a hook that was cut off
    #[arg(long, value_name = "ACTION", requires = "yes")]
    pub cut_off_hook: Option<CutOff>,
    /// No TUI: approve the rollback
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub trash: Trash,
    #[command(flatten)]
    pub search: Search,
    #[command(flatten)]
    pub watch: Watch,
}

fn check_name() -> impl TypedValueParser<Value = CheckName> {
    PossibleValuesParser::new(CheckName::ALL.map(CheckName::word)).map(|word| {
        let named = |name: &CheckName| name.word().eq_ignore_ascii_case(&word);
        CheckName::ALL.into_iter().find(named).expect("clap has checked it")
    })
}
