//! The terminal user interface.
//!
//! [`App`] keeps a stack of screens, and passes key presses to the one on top. Every screen
//! implements the `Screen` trait in `screen.rs`. All AWS calls run in background tasks, so drawing
//! never waits for them.
//!
//! Never log key or paste events, because they contain typed secrets.

mod app;
mod bars;
mod dialog;
mod environment;
mod feed;
mod keys;
mod live_impact;
mod palette;
mod screen;
mod screens;
mod table;
mod table_view;
mod terminal;
mod theme;
mod widgets;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

pub use app::App;
use crossterm::event::Event;
pub use environment::{AccountChange, Connected, Environment};
use futures::FutureExt;
use jiff::tz::TimeZone;
pub use theme::Theme;

use crate::aws::Clock;
use crate::context::Context;
use crate::domain::{ErrorKind, Problem, ServiceRef};
use crate::exec::{GoalRequest, Session};
use crate::input::Keyboard;
use crate::machine::Rotation;
use crate::plan::Proposal;
use crate::view::CommandBuilder;

/// How often spinners and countdowns are redrawn.
const TICK_INTERVAL: Duration = Duration::from_millis(250);

/// The screen that the TUI opens with.
pub enum StartScreen {
    /// The four list views, at the rotations if one needs attention and otherwise at the secrets.
    Console,
    /// The editor of the secrets of these services.
    Editor(Vec<ServiceRef>),
    /// The review of a plan that has not been started.
    Review(Box<Proposal>),
    /// An existing rotation, and the goal from the command line. The operator still has to confirm
    /// any change.
    Rotation(Box<Session>, Box<GoalRequest>),
    /// An existing rotation, with the dialog that confirms purging its trash.
    Purge(Box<Session>),
}

/// The settings that all screens share.
pub struct TuiSettings {
    /// Builds the command lines that screens suggest.
    pub commands: CommandBuilder,
    /// The source of the current time.
    pub clock: Clock,
    /// The time zone in which event times are shown.
    pub time_zone: TimeZone,
    /// Whether to use colour and Unicode.
    pub theme: Theme,
    /// Whether the AWS account is simulated. If so, the header says so.
    pub simulated: bool,
    /// Whether every change is refused. If so, the keys that make changes are not offered.
    pub read_only: bool,
    /// The name of the AWS profile, if one supplies the credentials.
    pub profile: Option<String>,
    /// The age above which a value is marked as too old.
    pub max_age: Option<Duration>,
    /// Switches accounts, and reads plan files.
    pub environment: Arc<dyn Environment>,
}

/// What happened while the TUI was open. The CLI derives the exit code and the summary from it.
#[derive(Default)]
pub struct TuiOutcome {
    /// The last rotation that was open.
    pub rotation: Option<Rotation>,
    /// Whether the operator started, resumed, rolled back or abandoned that rotation.
    pub acted_on_rotation: bool,
    /// Whether the TUI ended because of a signal or a closed terminal.
    pub interrupted: bool,
    /// Why the operator's last request was refused, if it was.
    pub refusal: Option<Problem>,
}

/// Runs the TUI until the operator quits, `signal` completes or the terminal closes.
///
/// `connect` runs in the background while the first frame is shown.
pub async fn run(
    settings: TuiSettings,
    start: StartScreen,
    connect: impl Future<Output = Result<Context, Problem>> + Send + 'static,
    signal: impl Future<Output = ()>,
) -> Result<TuiOutcome, Problem> {
    let mut terminal = terminal::Terminal::enter().map_err(unusable_terminal)?;
    let mut app = App::new(settings, start, connect);
    let mut keyboard = Keyboard::from_terminal();
    let mut signal = pin!(signal.fuse());
    let mut ticks = tokio::time::interval(TICK_INTERVAL);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);

    let mut needs_redraw = true;
    let mut has_terminal = true;
    let mut needed_sign_in = false;
    while !app.has_ended() {
        if let Some(task) = app.take_terminal_task() {
            // Two readers would each get some of the keys.
            drop(keyboard);
            let attempt = async {
                tokio::select! {
                    result = task => Some(result),
                    () = &mut signal => None,
                }
            };
            match terminal.suspend_during(attempt).await {
                Ok(Some(result)) => app.finish_task(result),
                Ok(None) | Err(_) => app.interrupt(),
            }
            keyboard = Keyboard::from_terminal();
            continue;
        }
        // A silent renewal that failed may have printed a prompt over the screen.
        if std::mem::replace(&mut needed_sign_in, app.needs_sign_in()) != needed_sign_in {
            has_terminal &= terminal.repaint().is_ok();
            needs_redraw = true;
        }
        if needs_redraw && has_terminal {
            terminal::set_resume_command(app.resume_command());
            has_terminal = terminal.draw(&mut app).is_ok();
        }
        needs_redraw = true;
        let focus = app.focus();
        tokio::select! {
            event = keyboard.next(focus), if has_terminal => match event {
                Some(Ok(Event::Mouse(mouse))) if mouse.kind.is_moved() => needs_redraw = false,
                Some(Ok(event)) => app.handle_event(event),
                Some(Err(_)) | None => has_terminal = false,
            },
            () = app.wait_for_update() => {}
            () = &mut signal => app.interrupt(),
            _ = ticks.tick() => {
                // crossterm keeps reading from a closed terminal without an error, so check here.
                has_terminal &= terminal::is_usable();
                needs_redraw = app.is_animated();
            }
        }
        if !has_terminal {
            app.interrupt();
        }
    }
    app.into_outcome()
}

fn unusable_terminal(error: io::Error) -> Problem {
    ErrorKind::Error
        .problem("cannot use the terminal")
        .because(error.to_string())
        .next("Try another terminal, or see the command's help for how to run it without the TUI.")
        .with_source(error)
}
