//! Arguments, and the wiring of all the rest.

mod args;
mod browse;
mod cleanup;
mod demo;
mod exit;
mod flags;
mod host;
mod inspect;
mod interactive;
mod journal_admin;
mod manual;
mod policy;
mod request;
mod rotate;
mod select_rotation;
mod serve;
mod signals;
mod status;
mod summary;
mod unattended;

use std::process::ExitCode;
use std::sync::OnceLock;

pub use args::Cli;
use args::CliCommand;
#[cfg(test)]
pub use demo::play;
pub use exit::Exit;
pub use host::Host;
pub use signals::Interrupts;

use crate::context::Context;
use crate::domain::{ErrorKind, Problem};
use crate::machine::Rotation;
use crate::report::{Console, Level, Spinner, json, plain};
use crate::tui::Start;

pub fn main() -> ExitCode {
    disable_core_dumps();
    let cli = Cli::read(std::env::args_os());
    // Only a bug panics, and then its backtrace is worth having.
    color_eyre::install().ok();
    let mut console = Console::standard();
    let exit =
        match tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build() {
            Ok(runtime) => {
                let exit = runtime.block_on(run(cli, &mut console));
                // A thread may be stuck on a closed terminal or on a check's pipe.
                runtime.shutdown_background();
                exit
            }
            Err(error) => fail(
                &mut console,
                cli.options.json,
                &ErrorKind::Error.problem(format!("cannot start: {error}")),
            ),
        };
    exit.into()
}

/// Keeps the values in this process's memory out of core files. Hooks inherit the limit.
fn disable_core_dumps() {
    use rustix::process::{Resource, Rlimit, setrlimit};

    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).ok();
    // Linux ignores the limit when it pipes core dumps to a program, such as systemd-coredump.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable).ok();
}

async fn run(cli: Cli, console: &mut Console) -> Exit {
    let (json, interrupts) = (cli.options.json, Interrupts::from_signals());
    let running = async {
        match &cli.command {
            Some(CliCommand::Demo(arguments)) => {
                demo::run(&cli.options, arguments, interrupts.clone(), console).await
            }
            Some(CliCommand::Sim(arguments)) => {
                serve::run(&cli.options, arguments, interrupts.clone(), console).await
            }
            Some(CliCommand::Completions { shell }) => manual::completions(*shell, console),
            Some(CliCommand::Man { into }) => manual::man(into.as_deref(), console),
            _ => {
                Ok(execute(&Host::real(&cli.options, interrupts.clone()).await?, &cli, console)
                    .await)
            }
        }
    };
    // The first signal lets a write in flight finish. Stopping at once is safe too.
    let ended = tokio::select! {
        ended = running => ended,
        () = interrupts.nth(2) => Ok(Exit::Interrupted),
    };
    ended.unwrap_or_else(|problem| fail(console, json, &problem))
}

/// Runs one command against whatever `host` stands for.
pub async fn execute(host: &Host, cli: &Cli, console: &mut Console) -> Exit {
    let json = cli.options.json;
    let mut invocation =
        Invocation { host, console, json, region: None, context: OnceLock::new(), concluded: None };
    let ended = match &cli.command {
        None => invocation.attend(Start::Home).await,
        Some(CliCommand::Plan { change, save }) => invocation.plan(change, save.as_deref()).await,
        Some(CliCommand::Run(arguments)) => invocation.run(arguments).await,
        Some(CliCommand::Resume(arguments)) => invocation.resume(arguments).await,
        Some(CliCommand::Rollback(arguments)) => invocation.rollback(arguments).await,
        Some(CliCommand::Abandon { id, note, .. }) => invocation.abandon(id.as_deref(), note).await,
        Some(CliCommand::Note { text, id }) => invocation.note(id.as_deref(), text).await,
        Some(CliCommand::Status { id, follow: true, .. }) => invocation.follow(id.as_deref()).await,
        Some(CliCommand::Status { id, full, offline, .. }) => {
            invocation
                .status(id.as_deref(), status::StatusFlags { full: *full, offline: *offline })
                .await
        }
        Some(CliCommand::Report { id }) => invocation.report(id.as_deref()).await,
        Some(CliCommand::Export { id, output }) => {
            invocation.export(id.as_deref(), output.as_deref()).await
        }
        Some(CliCommand::Import { file }) => invocation.import(file).await,
        Some(CliCommand::Services { cluster }) => invocation.services(cluster.as_deref()).await,
        Some(CliCommand::Tasks { services, logs }) => {
            invocation.tasks(services, logs.as_deref()).await
        }
        Some(CliCommand::IamPolicy { change, only }) => invocation.iam_policy(change, *only).await,
        Some(CliCommand::List) => invocation.list().await,
        Some(CliCommand::Inspect { services, regions }) => {
            invocation.inspect(services, regions).await
        }
        Some(CliCommand::Readers { names, regions }) => invocation.readers(names, regions).await,
        Some(CliCommand::Audit(arguments)) => invocation.audit(arguments).await,
        Some(CliCommand::Sweep(arguments)) => invocation.sweep(arguments).await,
        Some(CliCommand::Purge { id, yes, note }) => {
            invocation.purge(id.as_deref(), *yes, note).await
        }
        Some(
            CliCommand::Demo(_)
            | CliCommand::Sim(_)
            | CliCommand::Completions { .. }
            | CliCommand::Man { .. },
        ) => Err(ErrorKind::Input
            .problem("this command cannot run inside the demo")
            .next("Leave out `demo --`.")),
    };
    invocation.tell_the_workflow().await;
    if let Some(context) = invocation.context.get().filter(|_| cli.options.show_calls) {
        invocation.console.aside(plain::calls(&context.aws.calls.recent()));
    }
    host.store.settle().await;
    ended.unwrap_or_else(|problem| fail(console, json, &problem))
}

struct Invocation<'a> {
    host: &'a Host,
    console: &'a mut Console,
    json: bool,
    /// The plan's, for when neither a flag nor the environment names one.
    region: Option<String>,
    /// The first connection to AWS.
    context: OnceLock<Context>,
    /// The rotation that it has driven, as it left it, and how that ended.
    concluded: Option<(Rotation, Exit)>,
}

impl Invocation<'_> {
    /// Connects and reads, with progress. A signal ends it at once, since it writes nothing.
    async fn look<T>(
        &self,
        what: &str,
        read: impl AsyncFnOnce(&Context) -> Result<T, Problem>,
    ) -> Result<(Context, T), Problem> {
        let looking = async {
            let context = self.host.connect_in(self.region.clone()).await?;
            self.context.get_or_init(|| context.clone());
            let spinner = Spinner::new(self.console, &context.meter);
            spinner.show(what);
            read(&context).await.map(|found| (context, found))
        };
        let interrupted =
            || Err(ErrorKind::Interrupted.problem("interrupted before anything was changed"));
        self.host.interrupts.unless_raised(looking).await.unwrap_or_else(interrupted)
    }
}

fn fail(console: &mut Console, json: bool, problem: &Problem) -> Exit {
    let exit = Exit::before_any_change(problem);
    if json {
        console.event(
            "error",
            serde_json::json!({"error": json::problem(problem), "exit": exit as u8}),
        );
    }
    console.aside(plain::problem(problem));
    console.annotate(Level::Error, &plain::problem(problem));
    exit
}
