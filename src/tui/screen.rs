//! The trait that every screen implements, and the types that screens exchange with the app.

use crossterm::event::KeyEvent;
use futures::FutureExt;
use futures::future::{BoxFuture, pending};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};

use super::dialog::Dialog;
use super::keys::{InputMode, Key, KeyHelp};
use super::palette::Command;
use super::{Connected, TuiOutcome, TuiSettings};
use crate::context::Context;
use crate::domain::Problem;
use crate::machine::Rotation;
use crate::view::Line;

/// One screen of the TUI. It owns its dialog and its filter, if it has them.
///
/// The app draws the header, the banner, the advice and the footer around the screen, and handles
/// the keys that work everywhere.
pub trait Screen: Send {
    /// Returns the title for the header.
    fn title(&self) -> String;

    /// Returns the line that says whether the services are up, and what to press if they are not.
    fn banner(&self, _cx: &ScreenContext) -> Option<(Line, Option<Hint>)> {
        None
    }

    /// Returns the two lines above the footer: what happens next, and whether it is safe to quit.
    ///
    /// They stay visible while a dialog is open, so a sentence that mentions a key belongs in
    /// [`Screen::hints`].
    fn advice(&self, cx: &ScreenContext) -> [Line; 2];

    /// Returns the hint, if any, for each line of advice.
    fn hints(&self, _cx: &ScreenContext) -> [Option<Hint>; 2] {
        [None, None]
    }

    /// Draws the screen and its open dialog in `area`.
    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &ScreenContext);

    /// Describes the screen's own keys. Only those that currently apply are included.
    fn key_help(&self, cx: &ScreenContext) -> Vec<KeyHelp>;

    /// Returns the commands that the palette offers besides the screen's keys.
    fn commands(&self) -> Vec<Command> {
        Vec::new()
    }

    /// Runs one of [`Screen::commands`]. `argument` is empty if the operator typed none.
    fn run_command(&mut self, _name: &str, _argument: &str, _cx: &ScreenContext) -> AppRequest {
        AppRequest::Nothing
    }

    /// Returns what the copy key copies. It must never be a secret value.
    fn text_to_copy(&self) -> Option<String> {
        None
    }

    /// Returns which part of the screen currently receives key presses.
    fn input_mode(&self) -> InputMode {
        InputMode::Bindings
    }

    /// Handles a key press.
    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest;

    /// Handles pasted text, which may be a secret.
    fn handle_paste(&mut self, _text: &str, _cx: &ScreenContext) {}

    /// Handles a click, while no dialog is open.
    fn handle_click(&mut self, _position: Position, _cx: &ScreenContext) {}

    /// Waits for the next update from the screen's background work, and applies it.
    ///
    /// The future must be safe to cancel. By default it never completes.
    fn wait_for_update<'a>(&'a mut self, _cx: &'a ScreenContext) -> BoxFuture<'a, AppRequest> {
        pending().boxed()
    }

    /// Returns whether the screen shows a spinner or a countdown, and so needs regular redraws.
    fn is_animated(&self) -> bool {
        false
    }

    /// Returns the rotation that the screen shows, if any.
    fn shown_rotation(&self) -> Option<&Rotation> {
        None
    }

    /// Tells the screen that the app is quitting, and returns whether the app has to wait for it.
    fn begin_shutdown(&mut self) -> Shutdown {
        Shutdown::Complete
    }

    /// Records what the exit code and the final summary depend on. Called as the screen closes.
    fn record_outcome(&self, _outcome: &mut TuiOutcome) {}
}

/// What a screen can use while it draws or handles input.
pub struct ScreenContext<'a> {
    /// The connection to AWS and the state store.
    pub context: &'a Context,
    /// The settings that all screens share.
    pub settings: &'a TuiSettings,
}

/// A sentence about a key. It is appended to a line of advice only while that key works.
pub struct Hint {
    /// The key that the sentence is about.
    pub key: Key,
    /// The sentence, such as "Press Enter to start."
    pub text: &'static str,
}

/// Whether a screen is ready to be closed when the app quits.
#[derive(PartialEq, Eq)]
pub enum Shutdown {
    /// The screen can be closed now.
    Complete,
    /// The screen is still stopping its work, and will send [`AppRequest::Exit`] when it is done.
    InProgress,
}

/// Work that ends with a request to the app.
pub type AppTask = BoxFuture<'static, Result<AppRequest, Problem>>;

/// What a screen or a background task asks the app to do.
pub enum AppRequest {
    /// Do nothing.
    Nothing,
    /// Store the new connection to AWS, and open the start screen or else the console.
    Connected(Box<Connected>),
    /// Open a screen on top of the current one.
    Push(Box<dyn Screen>),
    /// Replace the current screen.
    Replace(Box<dyn Screen>),
    /// Close all screens, and open this one.
    ReplaceAll(Box<dyn Screen>),
    /// Go to the previous screen, or to the console if there is none.
    Back,
    /// Run a task in the background, and then carry out the request that it returns.
    Load {
        /// What the task does, which is shown next to a spinner.
        description: String,
        /// The task to run.
        task: AppTask,
    },
    /// Leave full-screen mode while this task runs, so that it can prompt.
    WithTerminal(AppTask),
    /// Show a notice on top of the screen.
    ShowNotice(Box<Dialog<()>>),
    /// Ring the terminal bell.
    RingBell,
    /// Close all screens, because the shutdown that the app was waiting for is complete.
    Exit,
}

impl AppRequest {
    /// Creates an [`AppRequest::Load`].
    pub fn load(
        description: impl Into<String>,
        task: impl Future<Output = Result<Self, Problem>> + Send + 'static,
    ) -> Self {
        Self::Load { description: description.into(), task: task.boxed() }
    }

    /// Creates an [`AppRequest::ShowNotice`].
    pub fn show_notice(notice: Dialog<()>) -> Self {
        Self::ShowNotice(Box::new(notice))
    }
}
