//! Connects the rotation screen to the app: its advice, its input and its updates.

use crossterm::event::KeyEvent;
use futures::future::BoxFuture;
use ratatui::prelude::*;

use super::actions::Pane;
use super::{AutomaticRollback, EngineState, RotationScreen};
use crate::domain::CodeDeployWait;
use crate::machine::Rotation;
use crate::tui::TuiOutcome;
use crate::tui::dialog::HasDialog;
use crate::tui::keys::{InputMode, Key, KeyHelp, Motion};
use crate::tui::screen::{AppRequest, Hint, Screen, ScreenContext, Shutdown};
use crate::tui::screens::rotation_title;
use crate::tui::widgets::Filter;
use crate::view::{self, Tone};

impl RotationScreen {
    /// Returns the filter of the task table, if that table is shown.
    fn task_filter(&mut self) -> Option<&mut Filter> {
        if self.pane != Pane::Tasks {
            return None;
        }
        Some(&mut self.watches.current_mut().tasks.filter)
    }

    /// Returns whether the pane is a text that scrolls and can be searched, and not a table.
    pub(super) fn shows_text(&self) -> bool {
        self.pane == Pane::Events || (self.pane == Pane::Overview && !self.is_at_deletion())
    }

    fn move_table_cursor(&mut self, motion: Motion) {
        match self.pane {
            Pane::Tasks => self.watches.current_mut().tasks.move_cursor(motion),
            Pane::Services => self.watches.move_cursor(motion),
            Pane::Overview | Pane::Events => {
                let row_count = self.rotation().remaining_old_secrets().count();
                self.deletion.cursor.move_by(motion, row_count);
            }
        }
    }
}

impl Screen for RotationScreen {
    fn title(&self) -> String {
        rotation_title(self.rotation())
    }

    fn banner(&self, cx: &ScreenContext) -> Option<(view::Line, Option<Hint>)> {
        self.impact.banner(self.rotation(), cx.settings.clock.now())
    }

    fn advice(&self, cx: &ScreenContext) -> [view::Line; 2] {
        let is_revisiting_deletion = self.is_at_deletion() && self.rotation().state().is_finished();
        let safety = if is_revisiting_deletion {
            "It is safe to quit."
        } else if self.is_busy() && self.automatic_rollback == AutomaticRollback::On {
            "A failure is rolled back automatically. If you quit, nothing watches for one."
        } else {
            self.status().safety()
        };
        [self.status_line(cx), Tone::Quiet.line(safety)]
    }

    fn hints(&self, _cx: &ScreenContext) -> [Option<Hint>; 2] {
        let hint = if self.strict_mode_blocks_deletion() {
            Some(Hint { key: Key::StrictOff, text: "Press S to turn it off." })
        } else if self.watches.current().code_deploy_wait() == Some(CodeDeployWait::Reroute) {
            Some(Hint { key: Key::Continue, text: "Press C." })
        } else {
            None
        };
        [hint, None]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        self.draw_panes(frame, area, cx);
        if let Some(dialog) = &mut self.dialog {
            dialog.draw(frame, area);
        }
    }

    fn key_help(&self, _cx: &ScreenContext) -> Vec<KeyHelp> {
        self.bindings().help()
    }

    fn text_to_copy(&self) -> Option<String> {
        match self.pane {
            Pane::Tasks => self.watches.current().tasks.current_task().map(|task| task.id.clone()),
            Pane::Overview if self.is_at_deletion() => {
                self.current_old_secret().map(|it| it.to_string())
            }
            Pane::Overview | Pane::Services | Pane::Events => Some(self.rotation().id().into()),
        }
    }

    fn input_mode(&self) -> InputMode {
        if let Some(dialog) = &self.dialog {
            dialog.input_mode()
        } else if self.pane == Pane::Tasks {
            self.watches.current().tasks.filter.input_mode()
        } else {
            self.scroll.input_mode()
        }
    }

    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest {
        if let Some(request) = self.pass_key_to_dialog(key, cx) {
            return request;
        }
        if (self.shows_text() || self.scroll.is_typing()) && self.scroll.handle_key(key) {
            return AppRequest::Nothing;
        }
        if self.task_filter().is_some_and(|filter| filter.handle_key(key)) {
            self.watches.current_mut().refresh_tasks();
        } else if let Some(motion) = Motion::of(key) {
            self.move_table_cursor(motion);
        } else if let Some(action) = self.bindings().action_for(key) {
            return self.run_action(action, cx);
        }
        AppRequest::Nothing
    }

    fn handle_paste(&mut self, text: &str, _cx: &ScreenContext) {
        if let Some(dialog) = &mut self.dialog {
            dialog.handle_paste(text);
        } else if let Some(filter) = self.task_filter() {
            filter.handle_paste(text);
            self.watches.current_mut().refresh_tasks();
        } else {
            self.scroll.handle_paste(text);
        }
    }

    fn handle_click(&mut self, position: Position, _cx: &ScreenContext) {
        match self.pane {
            Pane::Tasks => self.watches.current_mut().tasks.click(position),
            Pane::Services => self.watches.cursor.click(position),
            Pane::Overview | Pane::Events => self.deletion.cursor.click(position),
        }
    }

    fn wait_for_update<'a>(&'a mut self, cx: &'a ScreenContext) -> BoxFuture<'a, AppRequest> {
        Box::pin(async move {
            let has_engine = self.engine_state != EngineState::Stopped;
            tokio::select! {
                biased;
                event = self.session.next(), if has_engine => match event {
                    Some(event) => self.handle_engine_event(event, cx),
                    None => self.handle_engine_stopped(),
                },
                request = self.impact.wait_for_update() => {
                    if let Some(health) = self.impact.health() {
                        self.watches.show_live_tasks(health);
                    }
                    request
                }
                planning = self.reader_planning.next() => self.handle_planned_readers(planning),
            }
        })
    }

    fn is_animated(&self) -> bool {
        self.is_busy() || self.is_searching() || self.impact.is_polling()
    }

    fn shown_rotation(&self) -> Option<&Rotation> {
        Some(self.rotation())
    }

    fn begin_shutdown(&mut self) -> Shutdown {
        self.dialog = None;
        self.is_quitting = true;
        self.session.close();
        if self.engine_state == EngineState::Stopped {
            Shutdown::Complete
        } else {
            Shutdown::InProgress
        }
    }

    fn record_outcome(&self, outcome: &mut TuiOutcome) {
        outcome.acted_on_rotation = self.acted_on_rotation;
        outcome.rotation = Some(self.rotation().clone());
        outcome.refusal = self.refusal.clone();
    }
}
