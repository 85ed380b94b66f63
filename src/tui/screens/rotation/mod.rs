//! The rotation screen, which shows one rotation from its first step to its summary.
//!
//! The screen sends commands to the engine through a [`Session`], and gets all its information from
//! the engine's events. A key is listed in `bindings` and handled in `input`, which usually opens a
//! dialog from `confirmations` or `deletion_dialogs`. `engine_events` applies the results.

mod actions;
mod added_readers;
mod bindings;
mod confirmations;
mod deletion;
mod deletion_dialogs;
mod draw;
mod engine_events;
mod event_panes;
mod input;
mod rollback_dialog;
mod screen;
mod services;
mod steps_bar;
mod task_details;
mod tasks;
mod watch;

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;

use self::actions::{Pane, RotationPrompt};
use self::added_readers::ReaderPlanning;
use self::deletion::{DeletionState, ReaderSearchState};
use self::services::ServiceWatches;
use super::run_choices::Run;
use crate::context::Context;
use crate::domain::{Problem, WatchRules};
use crate::exec::{Activity, EngineCommand, GoalRequest, LiveState, NextAction, Session};
use crate::machine::{Action, Goal, Rotation, Step};
use crate::plan::{EnteredValues, RequiredValue};
use crate::tui::dialog::Dialog;
use crate::tui::feed::Feed;
use crate::tui::live_impact::LiveImpact;
use crate::tui::widgets::Scroll;
use crate::view::{self, StatusSummary, describe_history};

/// The most lines that the Events pane keeps.
const MAX_EVENT_LINES: usize = 2000;

/// What the engine is doing, as far as the screen knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum EngineState {
    /// It is waiting for a command.
    Idle,
    /// It is carrying out a command.
    Busy,
    /// It has been asked to stop and release the lock, so that the console can open.
    Stopping,
    /// It has stopped, and accepts no more commands.
    Stopped,
}

/// Whether a failure starts the rollback without a question.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AutomaticRollback {
    Off,
    /// It does once the engine has accepted the goal. Until then, any failure is an earlier one.
    Requested,
    On,
}

/// Shows a rotation that this process has locked, and lets the operator run or roll back its steps.
pub struct RotationScreen {
    session: Session,
    engine_state: EngineState,
    /// Whether the app is waiting for the engine to stop so that it can exit.
    is_quitting: bool,
    /// Whether the operator has started, resumed, rolled back or abandoned the rotation here.
    acted_on_rotation: bool,
    /// Why the engine refused the last command, if it did.
    refusal: Option<Problem>,
    /// Watch settings from the command line. They are sent with every goal.
    watch_rules: Option<WatchRules>,
    automatic_rollback: AutomaticRollback,
    /// Whether the services are up.
    impact: LiveImpact,
    /// The latest output of a failed task, a hook or a check command in the current run.
    last_output: Vec<String>,
    /// The search for readers to add to the rotation, while it runs.
    reader_planning: Feed<ReaderPlanning>,
    /// What the engine is working on.
    activity: Option<Activity>,
    /// The lines of the Events pane, the oldest first.
    events: VecDeque<(Timestamp, view::Line)>,
    watches: ServiceWatches,
    deletion: DeletionState,
    /// The secret values that the engine is waiting for.
    required_values: Vec<RequiredValue>,
    /// Those of `required_values` that the operator has typed so far.
    typed_values: EnteredValues,
    /// The state of AWS when the engine last became idle.
    live_state: Option<Arc<LiveState>>,
    /// Whether to read `live_state` again when the engine is next idle.
    is_refresh_due: bool,
    pane: Pane,
    scroll: Scroll,
    dialog: Option<Dialog<RotationPrompt>>,
}

impl RotationScreen {
    /// Creates the screen for a new rotation, and starts `run`.
    pub fn start(session: Session, run: Run, context: &Context) -> Self {
        let mut screen = Self::new(session, context);
        screen.start_run(run);
        screen
    }

    /// Creates the screen for an existing rotation. `request` is the goal that the operator has
    /// asked for, on the command line or in the console.
    pub fn open(session: Session, request: Option<GoalRequest>, context: &Context) -> Self {
        let mut screen = Self::new(session, context);
        if let Some(request) = request {
            screen.apply_initial_request(request);
        }
        if !screen.is_busy() && screen.rotation().state().is_in_progress() {
            // The journal of an interrupted rotation still says "running". Mark it as paused.
            screen.session.send(EngineCommand::MarkInterrupted);
        }
        screen.search_readers_if_due();
        screen.refresh_if_due();
        screen
    }

    /// Creates the screen for an existing rotation, and asks whether to purge its trash.
    pub fn open_for_purge(session: Session, context: &Context) -> Self {
        let mut screen = Self::new(session, context);
        screen.search_readers_if_due();
        screen.dialog = Some(screen.purge_dialog());
        screen
    }

    fn new(session: Session, context: &Context) -> Self {
        let rotation = session.rotation();
        Self {
            events: describe_history(&rotation.stored_header, &session.earlier_records).into(),
            watches: ServiceWatches::new(rotation),
            deletion: DeletionState::new(rotation.cleanup().clone()),
            impact: LiveImpact::new(context, rotation),
            automatic_rollback: AutomaticRollback::Off,
            last_output: Vec::new(),
            reader_planning: Feed::default(),
            session,
            engine_state: EngineState::Idle,
            is_quitting: false,
            acted_on_rotation: false,
            refusal: None,
            watch_rules: None,
            activity: None,
            required_values: Vec::new(),
            typed_values: EnteredValues::new(),
            live_state: None,
            is_refresh_due: true,
            pane: Pane::Overview,
            scroll: Scroll::default(),
            dialog: None,
        }
    }

    /// Asks the operator to confirm an adoption or a change of direction. An interrupted watch
    /// resumes without asking, because it writes nothing. Any other goal waits for Enter.
    fn apply_initial_request(&mut self, request: GoalRequest) {
        self.watch_rules = request.watch;
        if let Some(cleanup) = request.cleanup {
            self.deletion.cleanup = cleanup;
        }
        if request.adopt {
            self.dialog = Some(self.adopt_dialog());
        } else if let Some(readers) = request.added_readers {
            self.dialog = Some(self.added_readers_dialog(readers));
        } else if let Goal::Rollback { to, .. } = request.goal {
            self.dialog = Some(self.rollback_dialog(to, request.consent.rebase));
        } else if matches!(self.rotation().pending_action(), Some(Action::Watch(_))) {
            self.send_goal(Goal::through(Step::Watch).into());
        } else if self.rotation().has_unfinished_rollback() {
            self.dialog = Some(self.forward_dialog());
        }
    }

    fn rotation(&self) -> &Rotation {
        self.session.rotation()
    }

    fn status(&self) -> StatusSummary<'_> {
        StatusSummary::new(self.rotation(), self.is_busy())
            .with_live_state(self.live_state.as_deref())
            .with_health(self.impact.health())
    }

    fn is_idle(&self) -> bool {
        self.engine_state == EngineState::Idle
    }

    fn is_busy(&self) -> bool {
        self.engine_state == EngineState::Busy
    }

    fn is_searching(&self) -> bool {
        self.deletion.is_searching() || self.reader_planning.is_running()
    }

    /// Returns whether the engine would accept `action`.
    fn is_available(&self, action: NextAction) -> bool {
        // A command first stops a busy engine, so treat the rotation as not running.
        let is_running = false;
        let status = StatusSummary::new(self.rotation(), is_running);
        status.with_live_state(self.live_state.as_deref()).actions().contains(&action)
    }

    /// Returns whether the engine would accept any of the ways to resume the rotation.
    fn can_resume(&self) -> bool {
        self.is_available(NextAction::Resume)
            || self.is_available(NextAction::Forward)
            || self.is_available(NextAction::ReviewDeletion)
            || self.is_available(NextAction::DeleteRetained)
    }

    fn refresh_if_due(&mut self) {
        if self.is_idle() && self.is_refresh_due {
            self.is_refresh_due = false;
            self.session.send(EngineCommand::Refresh);
        }
    }

    /// Sends a command that changes the rotation, and discards what that makes out of date.
    fn send_command(&mut self, command: EngineCommand) {
        self.session.send(command);
        self.engine_state = EngineState::Busy;
        self.refusal = None;
        self.reader_planning = Feed::default();
        self.deletion.search = ReaderSearchState::Due;
        self.live_state = None;
        self.is_refresh_due = true;
    }

    /// Sends `request` to the engine, with the current watch and cleanup settings.
    fn send_goal(&mut self, mut request: GoalRequest) {
        request.watch = self.watch_rules.clone();
        request.cleanup = Some(self.deletion.cleanup.clone());
        self.send_command(EngineCommand::SetGoal(Box::new(request)));
        self.automatic_rollback = AutomaticRollback::Off;
        self.required_values.clear();
        self.last_output.clear();
        self.show_pane(Pane::Overview);
    }

    fn start_run(&mut self, run: Run) {
        self.send_goal(Goal::through(run.last_step).into());
        if run.rolls_back_on_failure {
            self.automatic_rollback = AutomaticRollback::Requested;
        }
    }

    /// Sends `request`, which continues the current run and keeps its automatic rollback.
    fn proceed(&mut self, request: GoalRequest) {
        let was_automatic = self.automatic_rollback != AutomaticRollback::Off;
        self.send_goal(request);
        if was_automatic {
            self.automatic_rollback = AutomaticRollback::Requested;
        }
    }

    fn show_pane(&mut self, pane: Pane) {
        self.pane = pane;
        self.scroll = if pane == Pane::Overview { Scroll::default() } else { Scroll::at_end() };
    }

    /// Appends `lines` to the Events pane, and drops the oldest lines if there are too many.
    fn add_events(&mut self, at: Timestamp, lines: impl IntoIterator<Item = view::Line>) {
        self.events.extend(lines.into_iter().map(|line| (at, line)));
        self.events.drain(..self.events.len().saturating_sub(MAX_EVENT_LINES));
    }
}
