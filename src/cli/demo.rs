//! The `demo` command, which runs the normal commands against a simulated account in this process.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use clap::CommandFactory;

use super::args::{CliCommand, DemoArgs, GlobalArgs};
use super::host::demo_folder;
use super::{Cli, Exit, Host, Interrupts, execute, logging};
use crate::aws::offline_config;
use crate::domain::text::did_you_mean;
use crate::domain::{ErrorKind, Problem, Remedy};
use crate::report::json::DrillJson;
use crate::report::{Console, OutputFormat, plain};
use crate::sim::{Drill, Scenario, Simulator};
use crate::store::JournalSummary;
use crate::view::CommandBuilder;

/// The folder for journals, inside the folder of a demo.
const JOURNALS_FOLDER: &str = "journals";
/// The file that stores the simulated account, inside the folder of a demo.
const ACCOUNT_FILE: &str = "account.json";
/// The plan file of a drill that has one, inside its folder.
const PLAN_FILE: &str = "plan.toml";
/// The age above which the demo reports a value as too old.
const MAX_AGE: Duration = Duration::from_hours(90 * 24);
/// The flags that approve all five steps of a rotation.
const UNATTENDED_FLAGS: [&str; 2] = ["--yes", "--delete-old"];

/// Runs `changeover demo`.
pub async fn run(
    options: &GlobalArgs,
    args: &DemoArgs,
    interrupts: Interrupts,
    console: &mut Console,
) -> Result<Exit, Problem> {
    if args.list {
        list_drills(options.output_format(), console);
        return Ok(Exit::Done);
    }
    let drill = args.drill.as_deref().map(find_drill).transpose()?;
    let folder = demo_folder(options)?.join(drill.as_ref().map_or("default", |drill| drill.name));
    let mut host = Host::with_local_store(folder.join(JOURNALS_FOLDER), interrupts);
    host.commands = command_builder(options, drill.as_ref());
    host.config.max_age = Some(MAX_AGE);

    // A drill that has finished starts again from the beginning. An interrupted one is resumed.
    let has_unfinished = host.store.list().await?.iter().any(JournalSummary::is_unfinished);
    let runs_rotation = args.command.is_empty() && (args.yes || drill.is_some());
    let resets = args.reset || (runs_rotation && !has_unfinished);

    let plan_file = folder.join(PLAN_FILE);
    let mut arguments = vec!["changeover".to_owned()];
    if runs_rotation && resets {
        if args.yes {
            arguments.extend(unattended_demo_arguments(drill.as_ref(), &plan_file));
        } else {
            arguments.extend(rotation_arguments(drill.as_ref(), &plan_file, &[]));
        }
        arguments.extend(args.overrides.iter().map(|check| format!("--override={check}")));
    } else if runs_rotation && args.yes {
        arguments.push("resume".into());
        arguments.extend(UNATTENDED_FLAGS.map(String::from));
    } else {
        arguments.extend(args.command.iter().cloned());
    }
    let mut cli = Cli::parse_or_exit(arguments);
    cli.options.json |= options.json;
    cli.options.read_only |= options.read_only;
    cli.options.show_calls |= options.show_calls;
    // `--log-file` may also come after the `--`.
    if options.log_file.is_none() {
        logging::start(&cli)?;
    }

    if resets && cli.options.read_only {
        let problem = ErrorKind::Refused.problem("the demo is not reset in read-only mode");
        return Err(problem.offering(Remedy::LeaveReadOnlyMode));
    }

    // These commands do not lock the account, so they work while the demo is open elsewhere.
    let is_read_only = matches!(
        cli.command,
        Some(
            CliCommand::Status { .. }
                | CliCommand::List
                | CliCommand::Report { .. }
                | CliCommand::Handoff(_)
        )
    );
    let may_change_account = resets || !is_read_only;
    let _account_lock = if may_change_account { Some(lock_folder(&folder)?) } else { None };
    if resets {
        reset_folder(&folder)?;
        if let Some(plan) = drill.as_ref().and_then(|drill| drill.plan.as_ref()) {
            fs::write(&plan_file, plan).map_err(|error| folder_problem(&folder, error))?;
        }
    }

    // Every command gets a simulator. Without one, the host would connect to the real AWS.
    let scenario = drill.as_ref().map_or_else(Scenario::demo, Drill::scenario);
    let account_file = folder.join(ACCOUNT_FILE);
    let clock = host.clock.time_source();
    let simulator = if may_change_account {
        Simulator::load_or_create(&account_file, &scenario, clock)
    } else {
        Simulator::load_copy(&account_file, &scenario, clock)
    };
    let simulator = simulator.map_err(|error| folder_problem(&folder, error))?;
    host.simulator_config =
        Some(offline_config(simulator.http_client(), &scenario.region, &host.clock));
    Ok(execute(&host, &cli, console).await)
}

fn list_drills(format: OutputFormat, console: &mut Console) {
    match format {
        OutputFormat::Json => {
            let drills: Vec<_> = Drill::all()
                .map(|drill| DrillJson { name: drill.name, summary: drill.summary })
                .collect();
            console.print_json(&drills);
        }
        OutputFormat::Text => {
            let rows: Vec<_> =
                Drill::all().map(|drill| vec![drill.name.into(), drill.summary]).collect();
            console.print(plain::align_columns(&rows));
        }
    }
}

/// Returns the drill called `name`, ignoring case.
pub fn find_drill(name: &str) -> Result<Drill, Problem> {
    if let Some(drill) = Drill::all().find(|drill| drill.name.eq_ignore_ascii_case(name)) {
        return Ok(drill);
    }
    let hint = match Cli::command().find_subcommand(name) {
        Some(_) => format!(" To run that command in the demo, use `changeover demo -- {name}`."),
        None => did_you_mean(name, Drill::all().map(|drill| drill.name)),
    };
    Err(ErrorKind::Input
        .problem(format!("there is no drill \"{name}\""))
        .next(format!("Run `changeover demo --list` to see the drills.{hint}")))
}

/// Returns the arguments that run all five steps of the demo's rotation without the TUI. If the
/// drill has a plan, it must be in `plan_file` by the time that they are used.
pub fn unattended_demo_arguments(drill: Option<&Drill>, plan_file: &Path) -> Vec<String> {
    rotation_arguments(drill, plan_file, &UNATTENDED_FLAGS)
}

/// Returns the `run` command that every drill uses, followed by `flags` and the drill's own flags.
fn rotation_arguments(drill: Option<&Drill>, plan_file: &Path, flags: &[&str]) -> Vec<String> {
    let drill_flags = drill.map(|drill| drill.args.as_slice()).unwrap_or_default();
    let mut arguments =
        vec!["run", "--cluster", "prod", "--service", "api", "--rename", "/legacy/api/=/prod/api/"];
    if !drill_flags.iter().any(|flag| flag == "--stability-period") {
        arguments.extend(["--stability-period", "15s"]);
    }
    let plan_file = plan_file.to_string_lossy();
    if drill.is_some_and(|drill| drill.plan.is_some()) {
        arguments.insert(1, &plan_file);
    }
    arguments.extend(flags);
    arguments.extend(drill_flags.iter().map(String::as_str));
    arguments.into_iter().map(String::from).collect()
}

/// Returns a builder for suggested commands that run inside this same demo.
fn command_builder(options: &GlobalArgs, drill: Option<&Drill>) -> CommandBuilder {
    let mut prefix = vec!["demo".to_owned()];
    if let Some(drill) = drill {
        prefix.push(drill.name.into());
    }
    if let Some(folder) = &options.state {
        prefix.extend(["--state".into(), folder.display().to_string()]);
    }
    prefix.push("--".into());
    CommandBuilder { prefix, ..CommandBuilder::default() }
}

/// Creates and locks the demo's folder, so that only one process at a time simulates the account.
/// The lock lasts until the returned file is dropped.
fn lock_folder(folder: &Path) -> Result<File, Problem> {
    let to_problem = |error| folder_problem(folder, error);
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(to_problem)?;
    let lock = File::create(folder.join("lock")).map_err(to_problem)?;
    lock.try_lock().map_err(|_| {
        ErrorKind::Refused
            .problem("this demo is open in another process")
            .next("Quit that process first.")
    })?;
    Ok(lock)
}

/// Deletes the demo's simulated account and its journals.
fn reset_folder(folder: &Path) -> Result<(), Problem> {
    let removals = [
        fs::remove_file(folder.join(ACCOUNT_FILE)),
        fs::remove_dir_all(folder.join(JOURNALS_FOLDER)),
    ];
    for removal in removals {
        if let Err(error) = removal
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(folder_problem(folder, error));
        }
    }
    Ok(())
}

fn folder_problem(folder: &Path, error: io::Error) -> Problem {
    ErrorKind::Error
        .problem(format!("cannot use the demo's folder {}", folder.display()))
        .because(error.to_string())
        .next("Start over with --reset, or choose another folder with --state.")
        .with_source(error)
}
