//! A read-only view of a rotation, for when another process has locked it or changes are disabled.

use crossterm::event::KeyEvent;
use futures::future::BoxFuture;
use futures::{Stream, stream};
use jiff::Timestamp;
use ratatui::prelude::*;

use super::reports::open_report;
use super::rotation::RotationScreen;
use super::{lock_and_open, rotation_title};
use crate::context::Context;
use crate::domain::{Operator, Problem};
use crate::machine::Rotation;
use crate::query::JournalTail;
use crate::tui::feed::Feed;
use crate::tui::keys::{Bindings, InputMode, Key, KeyHelp};
use crate::tui::live_impact::LiveImpact;
use crate::tui::screen::{AppRequest, Hint, Screen, ScreenContext};
use crate::tui::widgets::{PANEL_MARGIN, Scroll, panel, stack_panels, wrap, wrap_with_times};
use crate::view::{self, StatusSummary, Tone, describe_event};

/// Shows a rotation by polling its journal. The operator can take over once the lock is released.
pub struct FollowScreen {
    polls: Feed<Result<JournalUpdate, Problem>>,
    impact: LiveImpact,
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

enum FollowAction {
    TakeOver,
    ShowReport,
    Back,
}

impl FollowScreen {
    /// Creates the screen for `rotation`, which `lock_holder` has locked if there is one.
    pub fn new(rotation: &Rotation, lock_holder: Option<Operator>, context: &Context) -> Self {
        let tail = JournalTail::new(context.store.clone(), rotation);
        Self {
            polls: Feed::from_stream(poll_journal(tail)),
            impact: LiveImpact::new(context, rotation),
            rotation: rotation.clone(),
            lock_holder,
            poll_error: None,
            events: Vec::new(),
            scroll: Scroll::at_end(),
        }
    }

    fn apply_poll(&mut self, poll: Result<JournalUpdate, Problem>, context: &Context) {
        match poll {
            Ok(update) => {
                self.rotation = update.rotation;
                self.lock_holder = update.lock_holder;
                self.events.extend(update.new_events);
                self.poll_error = None;
                if !self.impact.covers(&self.rotation) {
                    self.impact = LiveImpact::new(context, &self.rotation);
                }
            }
            Err(problem) => self.poll_error = Some(problem),
        }
    }

    fn bindings(&self, cx: &ScreenContext) -> Bindings<FollowAction> {
        let mut keys = Bindings::default();
        if self.lock_holder.is_none() && !cx.settings.read_only {
            let description = "Lock and open this rotation (it stays paused until you confirm)";
            keys.bind(Key::Enter, FollowAction::TakeOver, "take over", description);
        }
        keys.bind(Key::Report, FollowAction::ShowReport, "report", "Read this rotation's report");
        keys.bind(Key::Back, FollowAction::Back, "back", "Go to the list of rotations");
        keys.list(self.scroll.key_help());
        keys
    }
}

/// Returns an endless stream that reads the journal immediately, and then at regular intervals.
fn poll_journal(tail: JournalTail) -> impl Stream<Item = Result<JournalUpdate, Problem>> {
    stream::unfold((tail, None), async |(mut tail, delay)| {
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        let update = read_update(&mut tail).await;
        Some((update, (tail, Some(JournalTail::POLL_INTERVAL))))
    })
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

impl Screen for FollowScreen {
    fn title(&self) -> String {
        rotation_title(&self.rotation)
    }

    fn banner(&self, cx: &ScreenContext) -> Option<(view::Line, Option<Hint>)> {
        self.impact.banner(&self.rotation, cx.settings.clock.now())
    }

    fn advice(&self, cx: &ScreenContext) -> [view::Line; 2] {
        let lock_status = if let Some(problem) = &self.poll_error {
            Tone::Bad.line(format!("This view is out of date: {}", problem.summary_and_cause()))
        } else if cx.settings.read_only {
            let status = StatusSummary::new(&self.rotation, self.lock_holder.is_some());
            let now = cx.settings.clock.now();
            Tone::Plain.line(status.describe_last_activity(self.lock_holder.as_ref(), now))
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
        [Some(Hint { key: Key::Enter, text: "Press Enter to take over." }), None]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        let status = StatusSummary::new(&self.rotation, self.lock_holder.is_some())
            .with_health(self.impact.health());
        let status_rows = wrap(&status.lines(view::Surface::Dialog), area.width - PANEL_MARGIN);
        let status_height = (status_rows.len() as u16).min(area.height / 2) + 2;
        let [upper, lower] = stack_panels(area, status_height);

        let status_area = panel(frame, upper, "Status (read-only)");
        frame.render_widget(Text::from(status_rows), status_area);
        let events_area = panel(frame, lower, "Events");
        let event_rows = wrap_with_times(&self.events, events_area.width, &cx.settings.time_zone);
        self.scroll.draw(frame, events_area, event_rows);
    }

    fn key_help(&self, cx: &ScreenContext) -> Vec<KeyHelp> {
        self.bindings(cx).help()
    }

    fn text_to_copy(&self) -> Option<String> {
        Some(self.rotation.id().into())
    }

    fn input_mode(&self) -> InputMode {
        self.scroll.input_mode()
    }

    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest {
        if self.scroll.handle_key(key) {
            return AppRequest::Nothing;
        }
        let id = self.rotation.id();
        match self.bindings(cx).action_for(key) {
            Some(FollowAction::TakeOver) => lock_and_open(id, cx.context, |session, context| {
                RotationScreen::open(session, None, context)
            }),
            Some(FollowAction::ShowReport) => open_report(id, self.lock_holder.is_some(), cx),
            Some(FollowAction::Back) => AppRequest::Back,
            None => AppRequest::Nothing,
        }
    }

    fn handle_paste(&mut self, text: &str, _cx: &ScreenContext) {
        self.scroll.handle_paste(text);
    }

    fn wait_for_update<'a>(&'a mut self, cx: &'a ScreenContext) -> BoxFuture<'a, AppRequest> {
        Box::pin(async {
            tokio::select! {
                request = self.impact.wait_for_update() => return request,
                poll = self.polls.next() => self.apply_poll(poll, cx.context),
            }
            AppRequest::Nothing
        })
    }

    fn is_animated(&self) -> bool {
        self.impact.is_polling()
    }

    fn shown_rotation(&self) -> Option<&Rotation> {
        Some(&self.rotation)
    }
}
