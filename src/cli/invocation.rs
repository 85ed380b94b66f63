//! Runs one command against a [`Host`].

use std::sync::OnceLock;

use futures::future::{self, LocalBoxFuture};

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::args::CliCommand;
use super::doctor::Setup;
use super::exit::report_failure;
use super::flags::StatusFlags;
use super::{Cli, Exit, Host};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem};
use crate::machine::Rotation;
use crate::report::{Console, HEARTBEAT_INTERVAL, OutputFormat, Spinner, plain};
use crate::view::describe_progress;

/// Runs the command in `cli` against `host`, prints its result or error, and returns its exit code.
pub async fn execute(host: &Host, cli: &Cli, console: &mut Console) -> Exit {
    execute_with_setup(host, &Setup::default(), cli, console).await
}

/// Runs a command as [`execute`] does. `setup` tells `doctor` how `host` was created.
pub async fn execute_with_setup(
    host: &Host,
    setup: &Setup,
    cli: &Cli,
    console: &mut Console,
) -> Exit {
    let format = cli.options.output_format();
    let host = &if cli.options.read_only { host.read_only() } else { host.clone() };
    let mut invocation = Invocation::new(host, console, format);
    let result = invocation.dispatch(cli, setup).await;
    invocation.publish_to_github_actions().await;
    if cli.options.show_calls
        && let Some(context) = invocation.first_context.get()
    {
        invocation.console.eprint(plain::aws_calls(&context.aws.call_log.recent()));
    }
    host.store.close().await;
    let result = result.map_err(|problem| host.commands.complete_advice(problem));
    result.unwrap_or_else(|problem| report_failure(console, format, &problem))
}

/// The state of one running command. Each command is a method, defined in a sibling module.
pub struct Invocation<'a> {
    /// The AWS account, state store and settings that the command uses.
    pub host: &'a Host,
    /// Where the command prints.
    pub console: &'a mut Console,
    /// Whether the command prints text or JSON.
    pub format: OutputFormat,
    /// The region of the plan or rotation. It is used unless a flag or the environment sets one.
    pub default_region: Option<String>,
    /// The first connection to AWS, which the final summary and `--show-calls` reuse.
    pub first_context: OnceLock<Context>,
    /// The rotation that the command worked on, in its final state, and the command's exit code.
    pub final_rotation: Option<(Rotation, Exit)>,
}

impl<'a> Invocation<'a> {
    /// Creates the state of a command that has not connected to AWS yet.
    pub fn new(host: &'a Host, console: &'a mut Console, format: OutputFormat) -> Self {
        let first_context = OnceLock::new();
        Self { host, console, format, default_region: None, first_context, final_rotation: None }
    }
}

impl Invocation<'_> {
    /// Returns the future that runs the command. Awaiting each command here would keep room for all
    /// of them on the stack of a debug build.
    fn dispatch<'a>(
        &'a mut self,
        cli: &'a Cli,
        setup: &'a Setup,
    ) -> LocalBoxFuture<'a, Result<Exit, Problem>> {
        let Some(command) = &cli.command else { return Box::pin(self.open_console(&cli.services)) };
        match command {
            CliCommand::Plan { plan, save } => Box::pin(self.plan(plan, save.as_deref())),
            CliCommand::Run(args) => Box::pin(self.run(args)),
            CliCommand::Rotate(args) => Box::pin(self.rotate(args)),
            CliCommand::Secrets(args) => Box::pin(self.secrets(args)),
            CliCommand::Resume(args) => Box::pin(self.resume(args)),
            CliCommand::Rollback(args) => Box::pin(self.rollback(args)),
            CliCommand::Abandon { id, note, .. } => Box::pin(self.abandon(id.as_deref(), note)),
            CliCommand::Note { text, id } => Box::pin(self.note(id.as_deref(), text)),
            CliCommand::Status { id, follow: true, .. } => {
                Box::pin(self.follow_status(id.as_deref()))
            }
            CliCommand::Status { id, full, offline, .. } => {
                Box::pin(self.status(id.as_deref(), StatusFlags { full: *full, offline: *offline }))
            }
            CliCommand::Report { since: Some(since), csv, .. } => {
                Box::pin(self.report_changes(since, *csv))
            }
            CliCommand::Report { id, .. } => Box::pin(self.report(id.as_deref())),
            CliCommand::Handoff(args) => Box::pin(self.handoff(args)),
            CliCommand::CheckPlan(args) => Box::pin(self.check_plan(args)),
            CliCommand::Export { id, output } => {
                Box::pin(self.export(id.as_deref(), output.as_deref()))
            }
            CliCommand::Import { file } => Box::pin(self.import(file)),
            CliCommand::Services { cluster } => Box::pin(self.services(cluster.as_deref())),
            CliCommand::Tasks { services, logs } => Box::pin(self.tasks(services, logs.as_deref())),
            CliCommand::Doctor => Box::pin(self.doctor(setup)),
            CliCommand::IamPolicy { plan, rotation, only } => {
                Box::pin(self.iam_policy(plan, rotation.as_deref(), *only))
            }
            CliCommand::List => Box::pin(self.list()),
            CliCommand::Inspect { services, regions } => Box::pin(self.inspect(services, regions)),
            CliCommand::Readers { names, regions, reads } => {
                Box::pin(self.readers(names, regions, reads))
            }
            CliCommand::Audit(args) => Box::pin(self.audit(args)),
            CliCommand::Sweep(args) => Box::pin(self.sweep(args)),
            CliCommand::Purge { id, yes, note } => Box::pin(self.purge(id.as_deref(), *yes, note)),
            // These run without a host, so they arrive here only through `demo -- COMMAND`.
            CliCommand::Demo(_)
            | CliCommand::Sim(_)
            | CliCommand::Completions { .. }
            | CliCommand::Man { .. } => Box::pin(future::err(
                ErrorKind::Input
                    .problem("this command cannot run inside the demo")
                    .next("Run it without `demo --`."),
            )),
        }
    }

    /// Connects to AWS and runs `read`, while a spinner shows `message`.
    ///
    /// A signal cancels it immediately, so `read` must not change anything in AWS.
    pub async fn connect_and_read<T>(
        &self,
        message: &str,
        read: impl AsyncFnOnce(&Context) -> Result<T, Problem>,
    ) -> Result<(Context, T), Problem> {
        let connect = self.host.connect_with_region(self.default_region.clone());
        let context = self.unless_interrupted(connect).await?;
        self.first_context.get_or_init(|| context.clone());
        let result = self.read(&context, message, read(&context)).await?;
        Ok((context, result))
    }

    /// Runs `read` on an existing connection, in the same way as [`Self::connect_and_read`].
    pub async fn read<T>(
        &self,
        context: &Context,
        message: &str,
        read: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        let spinner = Spinner::new(self.console, &context.progress);
        spinner.show(message);
        // It is a task of its own, because planning for a large fleet computes for a long time.
        let mut heartbeat = JoinSet::new();
        if !self.console.supports_spinner {
            let stderr = self.console.clone_stderr();
            let (message, progress) = (message.to_owned(), context.progress.clone());
            heartbeat.spawn(async move {
                loop {
                    sleep(HEARTBEAT_INTERVAL).await;
                    stderr.eprint([describe_progress(&message, &progress)]);
                }
            });
        }
        self.unless_interrupted(read).await
    }

    async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        match self.host.interrupts.run_unless_interrupted(Box::pin(work)).await {
            Some(result) => result,
            None => Err(ErrorKind::Interrupted.problem("interrupted before anything was changed")),
        }
    }
}
