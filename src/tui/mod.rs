//! The screens.
//!
//! Keys, ticks, finished lookups and the engine's updates all arrive at one [`App`], which hands
//! them to the screen on top. Whatever talks to AWS runs in a task of its own, so drawing never
//! waits for it.

mod app;
mod chrome;
mod dialog;
mod keys;
mod screens;
mod table;
mod terminal;
mod theme;
mod widgets;

use std::pin::pin;
use std::time::Duration;

pub use app::App;
use futures::FutureExt;
use jiff::tz::TimeZone;
pub use theme::Theme;

use crate::aws::Clock;
use crate::context::Context;
use crate::domain::{ErrorKind, Problem};
use crate::exec::{GoalRequest, Session};
use crate::input::Keyboard;
use crate::machine::Rotation;
use crate::plan::Proposal;
use crate::view::CommandBuilder;

const TICK: Duration = Duration::from_millis(250);

pub enum Start {
    Home,
    Review(Box<Proposal>),
    /// The order is what the command line asked for; the operator still confirms it.
    Rotation(Box<Session>, Box<GoalRequest>),
    Purge(Box<Session>),
}

pub struct Settings {
    pub commands: CommandBuilder,
    pub clock: Clock,
    pub zone: TimeZone,
    pub theme: Theme,
    pub simulated: bool,
}

#[derive(Default)]
pub struct Ending {
    /// The last one that was open.
    pub rotation: Option<Rotation>,
    /// Whether it was set in motion meanwhile.
    pub drove: bool,
    pub interrupted: bool,
    /// Why the last thing that was asked for could not be done.
    pub refusal: Option<Problem>,
}

pub async fn run(
    settings: Settings,
    start: Start,
    connect: impl Future<Output = Result<Context, Problem>> + Send + 'static,
    signal: impl Future<Output = ()>,
) -> Result<Ending, Problem> {
    let unusable = |error: std::io::Error| {
        ErrorKind::Error
            .problem("cannot use the terminal")
            .because(error.to_string())
            .next("Pass --yes to go without the TUI.")
    };
    let mut terminal = terminal::Terminal::enter().map_err(unusable)?;
    let mut app = App::new(settings, start, connect);
    let mut keyboard = Keyboard::of_terminal();
    let mut signal = pin!(signal.fuse());
    let (mut ticks, mut stale) = (tokio::time::interval(TICK), true);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let mut has_terminal = true;
    while !app.has_ended() {
        if stale && has_terminal {
            terminal::set_panic_note(app.resume_command());
            has_terminal = terminal.show(&mut app).is_ok();
        }
        stale = true;
        let focus = app.focus();
        tokio::select! {
            event = keyboard.next(focus), if has_terminal => match event {
                Some(Ok(event)) => app.input(event),
                _ => has_terminal = false,
            },
            () = app.advance() => {}
            () = &mut signal => app.interrupt(),
            _ = ticks.tick() => {
                // crossterm never reports a terminal that has closed; it just reads on.
                has_terminal &= terminal::is_usable();
                stale = app.is_animated();
            }
        }
        if !has_terminal {
            app.interrupt();
        }
    }
    app.into_ending()
}
