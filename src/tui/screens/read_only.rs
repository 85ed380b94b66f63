//! A read-only view of a rotation that another process has locked.

use crossterm::event::{KeyCode, KeyEvent};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use jiff::Timestamp;
use ratatui::prelude::*;

use super::rotation::RotationScreen;
use super::rotation_title;
use crate::context::Context;
use crate::domain::{Operator, Problem};
use crate::exec::Session;
use crate::machine::Rotation;
use crate::query::JournalTail;
use crate::tui::keys::{self, Bindings, KeyHelp};
use crate::tui::screen::{AppRequest, Hint, Screen, ScreenContext};
use crate::tui::widgets::{PANEL_MARGIN, Scroll, panel, stack_panels, wrap, wrap_with_times};
use crate::view::{self, StatusSummary, Tone, describe_event};

/// Shows a rotation by polling its journal. The operator can take over once the lock is released.
pub struct ReadOnlyScreen {
    polls: BoxStream<'static, Result<JournalUpdate, Problem>>,
    rotation: Rotation,
    lock_holder: Option<Operator>,
    /// Why the last poll failed, if it did. The screen is then out of date.
    poll_error: Option<Problem>,
    events: Vec<(Timestamp, view::Line)>,
    scroll: Scroll,
}

/// The result of reading the journal once.
struct JournalUpdate {
    rotation: Rotation,
    lock_holder: Option<Operator>,
    new_events: Vec<(Timestamp, view::Line)>,
}

enum ReadOnlyAction {
    TakeOver,
    GoHome,
}

impl ReadOnlyScreen {
    /// Creates the screen for `rotation`, which `lock_holder` has locked.
    pub fn new(rotation: &Rotation, lock_holder: &Operator, context: &Context) -> Self {
        Self {
            polls: poll_journal(JournalTail::new(context.store.clone(), rotation)),
            rotation: rotation.clone(),
            lock_holder: Some(lock_holder.clone()),
            poll_error: None,
            events: Vec::new(),
            scroll: Scroll::at_end(),
        }
    }

    fn apply_poll(&mut self, poll: Result<JournalUpdate, Problem>) {
        match poll {
            Ok(update) => {
                self.rotation = update.rotation;
                self.lock_holder = update.lock_holder;
                self.events.extend(update.new_events);
                self.poll_error = None;
            }
            Err(problem) => self.poll_error = Some(problem),
        }
    }

    fn bindings(&self) -> Bindings<ReadOnlyAction> {
        let mut keys = Bindings::default();
        if self.lock_holder.is_none() {
            let description = "Lock and open this rotation (it stays paused until you confirm)";
            keys.key(KeyCode::Enter, ReadOnlyAction::TakeOver, "take over", description);
        }
        keys.key(KeyCode::Esc, ReadOnlyAction::GoHome, "home", "Go to the list of rotations");
        keys
    }

    fn take_over(&self, context: Context) -> AppRequest {
        let id = self.rotation.id().to_owned();
        AppRequest::load(format!("Opening rotation {id}"), async move {
            let session = Session::open(&context, &id).await?;
            Ok(AppRequest::ReplaceAll(Box::new(RotationScreen::open(session, None))))
        })
    }
}

/// Returns an endless stream that reads the journal immediately, and then at regular intervals.
///
/// The stream keeps an unfinished read, so waiting for its next item is safe to cancel.
fn poll_journal(tail: JournalTail) -> BoxStream<'static, Result<JournalUpdate, Problem>> {
    let polls = stream::unfold((tail, None), async |(mut tail, delay)| {
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        let update = read_update(&mut tail).await;
        Some((update, (tail, Some(JournalTail::POLL_INTERVAL))))
    });
    polls.boxed()
}

async fn read_update(tail: &mut JournalTail) -> Result<JournalUpdate, Problem> {
    tail.refresh().await?;
    let mut new_events = Vec::new();
    while let Some(record) = tail.next_record() {
        new_events
            .extend(describe_event(&tail.rotation, &record.event).map(|line| (record.at, line)));
    }
    let rotation = tail.rotation.clone();
    Ok(JournalUpdate { rotation, lock_holder: tail.lock_holder.clone(), new_events })
}

impl Screen for ReadOnlyScreen {
    fn title(&self) -> String {
        rotation_title(&self.rotation)
    }

    fn advice(&self, _cx: &ScreenContext) -> [view::Line; 2] {
        let lock_status = if let Some(problem) = &self.poll_error {
            Tone::Bad.line(format!("This view is out of date: {}", problem.summary_and_cause()))
        } else if let Some(holder) = &self.lock_holder {
            Tone::Plain.line(format!("Locked by {holder}. You can take over once it is unlocked."))
        } else {
            Tone::Warning.line("This rotation is no longer locked.")
        };
        [lock_status, Tone::Quiet.line("This view is read-only. Quitting changes nothing.")]
    }

    fn hints(&self, _cx: &ScreenContext) -> [Option<Hint>; 2] {
        if self.poll_error.is_some() {
            return [None, None];
        }
        [Some(Hint { key: KeyCode::Enter, text: "Press Enter to take over." }), None]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        let status = StatusSummary::new(&self.rotation, self.lock_holder.is_some());
        let status_rows = wrap(&status.lines(view::Surface::Dialog), area.width - PANEL_MARGIN);
        let status_height = (status_rows.len() as u16).min(area.height / 2) + 2;
        let [upper, lower] = stack_panels(area, status_height);

        let status_area = panel(frame, upper, "Status (read-only)");
        frame.render_widget(Text::from(status_rows), status_area);
        let events_area = panel(frame, lower, "Events");
        let event_rows = wrap_with_times(&self.events, events_area.width, &cx.settings.time_zone);
        self.scroll.draw(frame, events_area, event_rows);
    }

    fn key_help(&self) -> Vec<KeyHelp> {
        self.bindings().help()
    }

    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest {
        if let Some(rows) = keys::scroll_distance(key) {
            self.scroll.move_by(rows);
            return AppRequest::Nothing;
        }
        match self.bindings().action_for(key) {
            Some(ReadOnlyAction::TakeOver) => self.take_over(cx.context.clone()),
            Some(ReadOnlyAction::GoHome) => AppRequest::Back,
            None => AppRequest::Nothing,
        }
    }

    fn wait_for_update<'a>(&'a mut self, _cx: &'a ScreenContext) -> BoxFuture<'a, AppRequest> {
        Box::pin(async {
            if let Some(poll) = self.polls.next().await {
                self.apply_poll(poll);
            }
            AppRequest::Nothing
        })
    }

    fn shown_rotation(&self) -> Option<&Rotation> {
        Some(&self.rotation)
    }
}
