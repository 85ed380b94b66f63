//! The app: a stack of screens, and the background task that loads the next one.

mod draw;
mod input;
mod sign_in;

use ratatui::layout::Rect;
use tokio::task::{JoinError, JoinSet};

use super::dialog::Dialog;
use super::keys::Key;
use super::palette::Palette;
use super::screen::{AppRequest, AppTask, Screen, ScreenContext, Shutdown};
use super::{Connected, StartScreen, TuiOutcome, TuiSettings, screens};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem};

/// The whole state of the TUI. It does not use the terminal itself, so tests can drive it.
pub struct App {
    settings: TuiSettings,
    /// The connection to AWS, or `None` while connecting.
    context: Option<Context>,
    /// The alias of the AWS account, once it is known.
    account_alias: Option<String>,
    /// The task that reads the alias.
    alias_task: JoinSet<Option<String>>,
    /// The screen to open once connected.
    start: Option<StartScreen>,
    /// The open screens. The last one is shown.
    screens: Vec<Box<dyn Screen>>,
    /// The help, an error or a log, shown on top of the screen.
    notice: Option<Dialog<()>>,
    palette: Option<Palette>,
    /// What the last key did, if nothing else shows that. It is shown until the next key.
    confirmation: Option<String>,
    /// Where each key of the footer was last drawn.
    footer_keys: Vec<(Rect, Key)>,
    /// The description of the background task, while one is running.
    loading: Option<String>,
    /// The background task. There is at most one, and replacing the set cancels it.
    background_task: JoinSet<Result<AppRequest, Problem>>,
    is_quitting: bool,
    should_ring_bell: bool,
    uses_mouse: bool,
    /// Text that has yet to be sent to the terminal's clipboard.
    clipboard: Option<String>,
    /// A task that has yet to be run outside full-screen mode.
    terminal_task: Option<AppTask>,
    outcome: Result<TuiOutcome, Problem>,
}

impl App {
    /// Creates the app and runs `connect` in the background. `start` opens once that succeeds.
    pub fn new(
        settings: TuiSettings,
        start: StartScreen,
        connect: impl Future<Output = Result<Context, Problem>> + Send + 'static,
    ) -> Self {
        let profile = settings.profile.clone();
        let commands = settings.commands.clone();
        let mut app = Self {
            settings,
            context: None,
            account_alias: None,
            alias_task: JoinSet::new(),
            palette: None,
            confirmation: None,
            footer_keys: Vec::new(),
            start: Some(start),
            screens: Vec::new(),
            notice: None,
            loading: None,
            background_task: JoinSet::new(),
            is_quitting: false,
            should_ring_bell: false,
            uses_mouse: true,
            clipboard: None,
            terminal_task: None,
            outcome: Ok(TuiOutcome::default()),
        };
        app.handle_request(AppRequest::load("Connecting to AWS", async move {
            let context = connect.await?;
            Ok(AppRequest::Connected(Box::new(Connected { context, profile, commands })))
        }));
        app
    }

    /// Returns whether the app has finished quitting.
    pub fn has_ended(&self) -> bool {
        self.is_quitting && self.screens.is_empty()
    }

    /// Returns what happened, or the error that prevented the first screen from opening.
    pub fn into_outcome(self) -> Result<TuiOutcome, Problem> {
        self.outcome
    }

    /// Returns whether a spinner or a countdown is shown, which needs regular redraws.
    pub fn is_animated(&self) -> bool {
        self.loading.is_some()
            || self.needs_sign_in()
            || self.screens.last().is_some_and(|screen| screen.is_animated())
    }

    /// Returns whether the terminal should report the mouse.
    pub fn uses_mouse(&self) -> bool {
        self.uses_mouse
    }

    /// Returns the text that the operator has just copied, if any, and forgets it.
    pub fn take_clipboard(&mut self) -> Option<String> {
        self.clipboard.take()
    }

    /// Returns the task to run outside full-screen mode, if there is one. Its result must be passed
    /// to [`App::finish_task`].
    pub fn take_terminal_task(&mut self) -> Option<AppTask> {
        self.terminal_task.take()
    }

    /// Returns whether the terminal bell should ring, and clears that flag.
    pub fn take_bell(&mut self) -> bool {
        std::mem::take(&mut self.should_ring_bell)
    }

    /// Returns the command line that resumes the rotation on the screen, if there is one.
    pub fn resume_command(&self) -> Option<String> {
        let rotation = self.screens.last()?.shown_rotation()?;
        Some(self.settings.commands.for_rotation("resume", rotation, &[]))
    }

    /// Starts quitting because of a signal or a closed terminal.
    pub fn interrupt(&mut self) {
        if let Ok(outcome) = &mut self.outcome {
            outcome.interrupted = true;
        }
        if !self.is_quitting {
            self.quit();
        }
    }

    /// Waits for the background task to finish or for the screen to get an update, and applies the
    /// result. It is safe to cancel.
    pub async fn wait_for_update(&mut self) {
        let screen_update = async {
            let (Some(screen), Some(context)) = (self.screens.last_mut(), &self.context) else {
                return std::future::pending().await;
            };
            let cx = ScreenContext { context, settings: &self.settings };
            screen.wait_for_update(&cx).await
        };
        tokio::select! {
            Some(result) = self.background_task.join_next() => self.finish_loading(result),
            Some(alias) = self.alias_task.join_next() => self.account_alias = alias.ok().flatten(),
            request = screen_update => self.handle_request(request),
        }
    }

    fn handle_request(&mut self, request: AppRequest) {
        match request {
            AppRequest::Nothing => {}
            AppRequest::Connected(connected) => self.use_connection(*connected),
            AppRequest::Push(screen) => self.screens.push(screen),
            AppRequest::Replace(screen) => {
                self.screens.pop();
                self.screens.push(screen);
            }
            AppRequest::ReplaceAll(screen) => {
                self.close_all_screens();
                self.screens.push(screen);
            }
            AppRequest::Back => {
                if self.screens.len() > 1 {
                    self.screens.pop();
                } else if let Some((screen, cx)) = self.screen() {
                    self.handle_request(screens::back_to_console(screen, cx.context));
                }
            }
            AppRequest::Load { description, task } => {
                self.cancel_loading();
                self.loading = Some(description);
                self.background_task.spawn(task);
            }
            AppRequest::WithTerminal(task) => self.terminal_task = Some(task),
            AppRequest::ShowNotice(notice) => self.notice = Some(*notice),
            AppRequest::RingBell => self.should_ring_bell = true,
            AppRequest::Exit => self.close_all_screens(),
        }
    }

    fn use_connection(&mut self, Connected { context, profile, commands }: Connected) {
        self.settings.profile = profile;
        self.settings.commands = commands;
        self.account_alias = None;
        self.alias_task = JoinSet::new();
        let access = context.aws.access.clone();
        self.alias_task.spawn(async move { access.account_alias().await.ok().flatten() });
        // No screen of the previous account may stay open.
        self.close_all_screens();
        let start = self.start.take().unwrap_or(StartScreen::Console);
        let request = screens::open_start(start, &context);
        self.context = Some(context);
        self.handle_request(request);
    }

    fn finish_loading(&mut self, result: Result<Result<AppRequest, Problem>, JoinError>) {
        self.loading = None;
        let result = result.unwrap_or_else(|panic| {
            Err(ErrorKind::Error.problem("a background task crashed").because(panic.to_string()))
        });
        self.finish_task(result);
    }

    /// Carries out the request that a task returned, or shows why the task failed.
    pub fn finish_task(&mut self, result: Result<AppRequest, Problem>) {
        match result {
            Ok(request) => self.handle_request(request),
            // There is no screen to show the error on, so the CLI prints it.
            Err(problem) if self.screens.is_empty() => {
                self.outcome = Err(problem);
                self.is_quitting = true;
            }
            Err(problem) => self.notice = Some(Dialog::problem(&problem)),
        }
    }

    fn cancel_loading(&mut self) {
        self.loading = None;
        self.background_task = JoinSet::new();
    }

    /// Quits once a running rotation has finished its current write. A second call does not wait.
    fn quit(&mut self) {
        let was_quitting = self.is_quitting;
        self.is_quitting = true;
        self.notice = None;
        self.palette = None;
        self.cancel_loading();
        if !was_quitting
            && let Some(screen) = self.screens.last_mut()
            && screen.begin_shutdown() == Shutdown::InProgress
        {
            return;
        }
        self.close_all_screens();
    }

    fn close_all_screens(&mut self) {
        if let Some(screen) = self.screens.last()
            && let Ok(outcome) = &mut self.outcome
        {
            screen.record_outcome(outcome);
        }
        self.screens.clear();
    }

    /// Calls `call` with the current screen. Returns `None` if no screen is open.
    fn with_screen<T>(
        &mut self,
        call: impl FnOnce(&mut dyn Screen, &ScreenContext) -> T,
    ) -> Option<T> {
        let cx = ScreenContext { context: self.context.as_ref()?, settings: &self.settings };
        Some(call(self.screens.last_mut()?.as_mut(), &cx))
    }

    /// Returns the current screen, and what it needs to describe itself.
    fn screen(&self) -> Option<(&dyn Screen, ScreenContext<'_>)> {
        let cx = ScreenContext { context: self.context.as_ref()?, settings: &self.settings };
        Some((self.screens.last()?.as_ref(), cx))
    }

    /// Returns whether the screen gets no input, because the app is loading or quitting.
    fn is_waiting(&self) -> bool {
        self.loading.is_some() || self.is_quitting
    }
}
