//! Starts the TUI, and converts its result to an exit code.

use super::args::{ServiceArgs, WatchArgs};
use super::tui_host::TuiHost;
use super::{Exit, Invocation, logging};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem};
use crate::report::OutputFormat;
use crate::tui::{self, StartScreen};

impl Invocation<'_> {
    /// Fails if the TUI cannot run: with `--json`, or without a terminal.
    pub fn require_tui(&self) -> Result<(), Problem> {
        let summary = if self.format == OutputFormat::Json {
            "--json cannot be used with the TUI"
        } else if !self.console.supports_tui {
            "there is no terminal for the TUI"
        } else {
            return Ok(());
        };
        Err(ErrorKind::Input
            .problem(summary)
            .next("Run a command with --yes to skip the TUI, or run this in a terminal."))
    }

    /// Fails if the TUI cannot run, or if `watch` has a flag that works only without the TUI.
    pub fn require_tui_with_flags(&self, watch: &WatchArgs) -> Result<(), Problem> {
        if !watch.continue_at.is_empty() {
            return Err(ErrorKind::Input
                .problem("--continue needs --yes")
                .next("In the TUI, press C when CodeDeploy is waiting."));
        }
        self.require_tui()
    }

    /// Signs in, then opens the TUI at `services`, or at its list views if there are none. The TUI
    /// appears while it connects to AWS.
    pub async fn open_console(&mut self, services: &[String]) -> Result<Exit, Problem> {
        self.require_tui()?;
        let services = ServiceArgs { cluster: None, service: services.to_vec() };
        let ids = services.parse_all(self.host.config.cluster().as_deref())?;
        let start = if ids.is_empty() { StartScreen::Console } else { StartScreen::Editor(ids) };
        let host = self.host.clone();
        match host.interrupts.run_unless_interrupted(host.sign_in(None)).await {
            Some(result) => result?,
            None => return Ok(Exit::Interrupted),
        };
        let connect = async move {
            let context = host.connect().await?;
            services.check_arn_accounts(context.account())?;
            Ok(context)
        };
        self.connect_and_run_tui(start, connect).await
    }

    /// Runs the TUI from the screen `start`, with an existing connection to AWS.
    pub async fn run_tui(&mut self, start: StartScreen, context: Context) -> Result<Exit, Problem> {
        self.connect_and_run_tui(start, async { Ok(context) }).await
    }

    async fn connect_and_run_tui(
        &mut self,
        start: StartScreen,
        connect: impl Future<Output = Result<Context, Problem>> + Send + 'static,
    ) -> Result<Exit, Problem> {
        let tui_host = TuiHost::new(self.host.clone());
        let signal = self.host.interrupts.wait_for(1);
        let outcome = tui::run(tui_host.settings(), start, connect, signal).await?;
        let exit = if let Some(rotation) = &outcome.rotation
            && outcome.acted_on_rotation
        {
            Exit::for_rotation(rotation)
        } else if outcome.interrupted {
            Exit::Interrupted
        } else if let Some(problem) = &outcome.refusal {
            logging::log_problem(problem);
            Exit::for_problem(problem)
        } else {
            Exit::Done
        };
        let Some(rotation) = outcome.rotation else { return Ok(exit) };
        // The operator may have switched to another profile or region.
        let host = tui_host.current();
        let mut summary = Invocation::new(&host, self.console, self.format);
        Ok(summary.finish_with_summary(&rotation, exit).await)
    }
}
