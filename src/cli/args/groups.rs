//! Flags that several commands share.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use jiff::SignedDuration;

use crate::domain::{CodeDeployWait, parse_duration, parse_region};
use crate::machine::Step;

#[derive(Debug, Args)]
pub struct Note {
    /// For the journal, and for whoever comes next: why, or under which ticket
    #[arg(long, value_name = "TEXT", value_parser = note)]
    pub note: Option<String>,
}

#[derive(Debug, Args)]
pub struct Services {
    /// Cluster, by name or ARN
    #[arg(long)]
    pub cluster: Option<String>,
    /// Service: NAME, CLUSTER/NAME or an ARN (repeats)
    #[arg(long)]
    pub service: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Trash {
    /// Where a value's last copy is kept [default: /changeover/trash]
    #[arg(long, value_name = "PATH", conflicts_with = "no_trash")]
    pub trash_prefix: Option<String>,
    /// Keep no copy of a deleted value, and so give up that undo
    #[arg(long)]
    pub no_trash: bool,
    /// Trash that is older than this is pointed out [default: 7d]
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    pub keep: Option<SignedDuration>,
}

#[derive(Debug, Args)]
pub struct Retention {
    /// Keep every old parameter, tagged with what replaced it; with --yes, this approves step 5
    #[arg(long)]
    pub retain_old: bool,
    /// Keep this old parameter (repeats)
    #[arg(long, value_name = "NAME")]
    pub retain: Vec<String>,
    /// Delete those that were to be retained after all
    #[arg(long, conflicts_with = "retain_old")]
    pub no_retain: bool,
}

#[derive(Debug, Args)]
pub struct Regions {
    /// Look for readers in this region too (repeats)
    #[arg(long, value_name = "REGION", value_parser = parse_region, value_delimiter = ',')]
    pub search_region: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Search {
    #[command(flatten)]
    pub regions: Regions,
    /// Delete nothing while rules, schedules or shares cannot be searched
    #[arg(long)]
    pub strict: bool,
    /// Take --strict back
    #[arg(long, conflicts_with = "strict")]
    pub no_strict: bool,
    /// Drop the other regions that were named before
    #[arg(long)]
    pub no_search_regions: bool,
}

#[derive(Clone, Debug, Args)]
pub struct Watch {
    /// How long to wait for a verdict [default: 15m plus the service's bake and drain times]
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    pub timeout: Option<SignedDuration>,
    /// How long everything must stay healthy [default: 60s]
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    pub soak: Option<SignedDuration>,
    /// A shell command that must keep exiting 0 (repeats); it is journaled, so put no secret in it
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    /// How long one run of a check may take [default: 30s]
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    pub check_timeout: Option<SignedDuration>,
    /// Tell CodeDeploy to go on at this wait, once the new tasks are healthy (repeats)
    #[arg(long = "continue", value_name = "WAIT", value_delimiter = ',', value_parser = wait(), ignore_case = true)]
    pub proceed: Vec<CodeDeployWait>,
    /// Drop the checks that the rotation was started with
    #[arg(long, conflicts_with = "check")]
    pub no_checks: bool,
}

#[derive(Debug, Args)]
pub struct Approval {
    /// No TUI: approve steps 1 to 4. It never approves step 5
    #[arg(long, short)]
    pub yes: bool,
    /// Stop after this step, by name or number
    #[arg(long, requires = "yes", conflicts_with = "retain_old", value_name = "STEP", value_parser = step(), ignore_case = true)]
    pub until: Option<Step>,
    /// Approve step 5, the deletion, too
    #[arg(long, requires = "yes", conflicts_with = "retain_old")]
    pub delete_old: bool,
    /// What to do with an old parameter that has changed since step 1 [default: hold it]
    #[arg(long, requires = "delete_old", value_name = "ACTION")]
    pub newer_value: Option<NewerValue>,
    /// Delete even if the service runs no task, so that none has proved the new parameters
    #[arg(long, requires = "delete_old")]
    pub allow_unproven: bool,
    /// What --yes does after a failure [default: rollback]
    #[arg(long, requires = "yes", value_name = "ACTION")]
    pub on_failure: Option<OnFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum OnFailure {
    Rollback,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum NewerValue {
    /// Copy it to the new name, then delete
    Carry,
    /// Put it in the trash, then delete
    Trash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum CutOff {
    /// Run it again
    Rerun,
    /// Take it as done
    Skip,
}

pub fn step() -> impl TypedValueParser<Value = Step> {
    let names = Step::ALL.map(|step| {
        clap::builder::PossibleValue::new(step.word())
            .alias(["1", "2", "3", "4", "5"][step.number() - 1])
    });
    PossibleValuesParser::new(names).map(|name| {
        let named = |step: &Step| {
            step.word().eq_ignore_ascii_case(&name) || step.number().to_string() == name
        };
        Step::ALL.into_iter().find(named).expect("clap has checked it")
    })
}

fn wait() -> impl TypedValueParser<Value = CodeDeployWait> {
    let named = |word: String| {
        if word.eq_ignore_ascii_case("reroute") {
            CodeDeployWait::Reroute
        } else {
            CodeDeployWait::Termination
        }
    };
    PossibleValuesParser::new(["reroute", "termination"]).map(named)
}

pub fn note(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        text if (1..=2000).contains(&text.chars().count()) => Ok(text.into()),
        _ => Err("write 1 to 2000 characters"),
    }
}
