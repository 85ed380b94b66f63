//! The command-line front end: parses the arguments, sets up the process and runs one command.

mod args;
mod cleanup;
mod crash;
mod demo;
mod doctor;
mod exit;
mod flags;
mod generated_docs;
mod host;
mod iac;
mod iam_policy;
mod inspect;
mod interactive;
mod invocation;
mod journal_admin;
pub mod logging;
mod plan_input;
mod rotate;
mod secrets;
mod select_rotation;
mod serve;
mod services;
mod signals;
mod status;
mod summary;
mod tui_host;
mod unattended;
mod value_issues;

use std::process::ExitCode;

pub use args::Cli;
use args::CliCommand;
use color_eyre::eyre::WrapErr;
#[cfg(test)]
pub use demo::unattended_demo_arguments;
pub use exit::Exit;
use exit::report_failure;
pub use host::Host;
use invocation::Invocation;
pub use invocation::execute;
pub use signals::Interrupts;
#[cfg(test)]
pub use tui_host::TuiHost;

use crate::domain::Problem;
use crate::report::Console;

/// Runs the command line of this process and returns its exit code.
pub fn main() -> ExitCode {
    disable_core_dumps();
    crash::install_hooks();
    let cli = Cli::parse_or_exit(std::env::args_os());
    let exit = run_process(&cli, &mut Console::from_process());
    tracing::info!(exit_code = exit.code(), "exiting");
    exit.into()
}

/// Keeps the secret values in this process's memory out of core files. Hooks inherit the limit.
fn disable_core_dumps() {
    use rustix::process::{Resource, Rlimit, setrlimit};

    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).ok();
    // Linux ignores the limit when it pipes core dumps to a program, such as systemd-coredump.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable).ok();
}

/// Starts the log file and the async runtime, runs the command, and reports any failure.
fn run_process(cli: &Cli, console: &mut Console) -> Exit {
    let format = cli.options.output_format();
    if let Err(problem) = logging::start(cli) {
        return report_failure(console, format, &problem);
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .wrap_err("cannot start the async runtime");
    let runtime = match runtime {
        Ok(runtime) => runtime,
        Err(report) => return crash::report_internal_error(console, format, &report),
    };
    let result = runtime.block_on(run_until_second_signal(cli, console));
    // Do not wait for threads: one may be blocked on a closed terminal or a check command's pipe.
    runtime.shutdown_background();
    let exit = result.unwrap_or_else(|problem| report_failure(console, format, &problem));
    let exit = exit::account_for_lost_output(console, exit);
    crash::account_for_panics(console, format, exit)
}

/// Runs the command. After one signal, the command finishes the write that is in progress and
/// stops. A second signal stops it immediately, which is also safe.
async fn run_until_second_signal(cli: &Cli, console: &mut Console) -> Result<Exit, Problem> {
    let interrupts = Interrupts::from_signals();
    tokio::select! {
        result = run_command(cli, interrupts.clone(), console) => result,
        () = interrupts.wait_for(2) => Ok(Exit::Interrupted),
    }
}

/// Runs the command. All but `demo`, `sim`, `completions` and `man` get a host for real AWS.
async fn run_command(
    cli: &Cli,
    interrupts: Interrupts,
    console: &mut Console,
) -> Result<Exit, Problem> {
    match &cli.command {
        Some(CliCommand::Demo(args)) => demo::run(&cli.options, args, interrupts, console).await,
        Some(CliCommand::Doctor) => doctor::run(cli, interrupts, console).await,
        Some(CliCommand::Sim(args)) => serve::run(&cli.options, args, interrupts, console).await,
        Some(CliCommand::Completions { shell }) => Ok(generated_docs::completions(*shell, console)),
        Some(CliCommand::Man { into }) => generated_docs::man(into.as_deref(), console),
        _ => {
            let host = Host::from_command_line(cli, interrupts).await?;
            Ok(execute(&host, cli, console).await)
        }
    }
}
