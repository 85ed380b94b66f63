//! The way into the TUI.

use super::args::Watch;
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem};
use crate::tui::{self, Start};

impl Invocation<'_> {
    pub fn check_screen(&self) -> Result<(), Problem> {
        let why = match self.console.has_screen {
            _ if self.json => "--json cannot be used with the TUI",
            false => "there is no terminal for the TUI",
            true => return Ok(()),
        };
        Err(ErrorKind::Input
            .problem(why)
            .next("Give a command with --yes to go without it, or run this in a terminal."))
    }

    pub fn check_screen_for(&self, watch: &Watch) -> Result<(), Problem> {
        match watch.proceed.is_empty() {
            true => self.check_screen(),
            false => Err(ErrorKind::Input
                .problem("--continue needs --yes")
                .next("In the TUI, press C when CodeDeploy waits.")),
        }
    }

    pub async fn attend(&mut self, start: Start) -> Result<Exit, Problem> {
        self.check_screen()?;
        let host = self.host.clone();
        self.attend_with(start, async move { host.connect().await }).await
    }

    pub async fn attend_with(
        &mut self,
        start: Start,
        connect: impl Future<Output = Result<Context, Problem>> + Send + 'static,
    ) -> Result<Exit, Problem> {
        let host = self.host;
        let settings = tui::Settings {
            commands: host.commands.clone(),
            clock: host.clock.clone(),
            simulated: host.simulated.is_some(),
            theme: tui::Theme::from_environment(|name| std::env::var(name).ok()),
            zone: jiff::tz::TimeZone::system(),
        };
        let ending = tui::run(settings, start, connect, host.interrupts.nth(1)).await?;
        let exit = match &ending.rotation {
            Some(rotation) if ending.drove => Exit::after(rotation),
            _ if ending.interrupted => Exit::Interrupted,
            _ => ending.refusal.as_ref().map_or(Exit::Done, Exit::before_any_change),
        };
        match ending.rotation {
            Some(rotation) => Ok(self.conclude(&rotation, exit).await),
            None => Ok(exit),
        }
    }
}
