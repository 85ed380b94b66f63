//! Lays out the rotation screen, and draws its overview and its status line.

use ratatui::prelude::*;

use super::actions::Pane;
use super::{EngineState, RotationScreen};
use crate::domain::Impact;
use crate::domain::text::{duration_between, format_duration};
use crate::machine::{Goal, State};
use crate::tui::screen::ScreenContext;
use crate::tui::table;
use crate::tui::widgets::{PANEL_MARGIN, panel, stack_panels, wrap};
use crate::view::{
    self, Surface, Tone, describe_pending_revocations, describe_step, describe_undo, progress_bar,
};

/// The number of rows that the overview always leaves for the recent events.
const MIN_EVENTS_HEIGHT: usize = 3;
/// The most rows of healthy tasks that the overview shows for the affected services.
const MAX_TASK_BARS: usize = 4;
/// How many of the last lines of output the overview shows after a failure.
const LOG_LINES: usize = 2;

impl RotationScreen {
    /// Draws the steps bar and the current pane in `area`.
    pub(super) fn draw_panes(&mut self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        let now = cx.settings.clock.now();
        let [steps, body] =
            area.layout(&Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]));
        frame.render_widget(self.steps_bar(now), steps);

        // The panes for services and tasks leave a quarter of the height for the recent events.
        let [upper, lower] = stack_panels(body, body.height - (body.height / 4).max(3));
        match self.pane {
            Pane::Overview if self.shows_deletion_table() => self.draw_deletion(frame, body),
            Pane::Overview => self.draw_overview(frame, body, cx),
            Pane::Services => {
                let services = self.watches.table(&self.status());
                table::draw(frame, upper, &services, &mut self.watches.cursor, &[]);
                self.draw_recent_events(frame, lower, cx);
            }
            Pane::Tasks => {
                let current = self.rotation().targets().get(self.watches.cursor.row);
                let bars = self.impact.task_bars(self.rotation(), |health| {
                    current.is_some_and(|target| target.service == health.service.id)
                });
                self.watches.current_mut().draw(frame, upper, bars, now);
                self.draw_recent_events(frame, lower, cx);
            }
            Pane::Events => self.draw_all_events(frame, body, cx),
        }
    }

    fn draw_deletion(&mut self, frame: &mut Frame, area: Rect) {
        let secrets = self.deletion_summary().table();
        let mut alerts = self.deletion_alerts();
        alerts.extend(describe_pending_revocations(self.rotation(), &self.deletion.cleanup));
        self.deletion.cursor.keep_within(secrets.rows.len());
        table::draw(frame, area, &secrets, &mut self.deletion.cursor, &alerts);
    }

    fn draw_overview(&mut self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        let (title, lines) = self.overview();
        let rows = wrap(&lines, area.width - PANEL_MARGIN);
        let mut bars = self.impact.task_bars(self.rotation(), |it| it.impact() != Impact::None);
        bars.truncate(MAX_TASK_BARS);
        let bars_height = if bars.is_empty() { 0 } else { bars.len() + 1 };
        let available = usize::from(area.height) - MIN_EVENTS_HEIGHT - bars_height;
        let [upper, mut lower] = stack_panels(area, (rows.len() + 2).min(available) as u16);
        let inside = panel(frame, upper, title);
        if !bars.is_empty() {
            let [bars_area, rest] = stack_panels(lower, bars_height as u16 + 1);
            let bars_inside = panel(frame, bars_area, "Tasks, live");
            frame.render_widget(Text::from(bars), bars_inside);
            lower = rest;
        }
        self.draw_recent_events(frame, lower, cx);
        self.scroll.draw(frame, inside, rows);
    }

    /// Returns the title and the text of the overview panel.
    fn overview(&self) -> (&'static str, Vec<view::Line>) {
        let rotation = self.rotation();
        let status = self.status();
        if status.state == State::RollingBack
            && let Some(Goal::Rollback { to, .. }) = rotation.goal()
        {
            ("Rolling back", describe_undo(rotation, to))
        } else if status.state == State::Running {
            ("Current step", describe_step(rotation, rotation.step()))
        } else if matches!(status.state, State::Done | State::RolledBack | State::Closed) {
            ("Summary", self.final_summary())
        } else if rotation.pending_action().is_some() || rotation.stop_reason().is_some() {
            let mut lines = status.lines(Surface::Tui);
            if status.state == State::Failed {
                let first_shown = self.last_output.len().saturating_sub(LOG_LINES);
                let quoted = self.last_output[first_shown..].iter().map(|line| format!("| {line}"));
                let quoted: Vec<_> = quoted.collect();
                lines.extend(view::Line::labelled("Log", quoted.iter().map(String::as_str)));
            }
            ("Stopped", lines)
        } else {
            ("Next step", describe_step(rotation, rotation.next_forward_step()))
        }
    }

    /// Returns the status of a finished rotation. If it succeeded, each new name is listed too.
    fn final_summary(&self) -> Vec<view::Line> {
        let status = self.status();
        let mut lines = status.lines(Surface::Tui);
        if status.state == State::Done {
            let mut renames = Vec::new();
            for change in &self.rotation().header.scope.changes {
                if let Some(old) = &change.old {
                    renames.push(format!("{old} -> {}", change.new));
                }
            }
            lines.extend(view::Line::labelled("Names", renames.iter().map(String::as_str)));
        }
        lines
    }

    /// Returns one line that says what is happening, or what the rotation is waiting for.
    pub(super) fn status_line(&self, cx: &ScreenContext) -> view::Line {
        if self.engine_state == EngineState::Stopped {
            let text = "This rotation is no longer open. Fix any error, then open it again.";
            return Tone::Bad.line(text);
        }
        if !self.required_values.is_empty() {
            return Tone::Waiting
                .line("A new value was not stored in AWS, so you need to type it.");
        }
        let progress = progress_bar(&cx.context.progress);
        if self.is_busy()
            && let Some(activity) = &self.activity
        {
            let now = cx.settings.clock.now();
            return Tone::Plain.line(match activity.until {
                Some(until) => {
                    let remaining = format_duration(duration_between(now, until));
                    format!("{}: {remaining} left", activity.text)
                }
                None => format!("{}…{progress}", activity.text),
            });
        }
        if self.is_searching() {
            return Tone::Plain.line(format!("Searching for readers…{progress}"));
        }
        if self.strict_mode_blocks_deletion() {
            return Tone::Warning.line("Nothing can be deleted in strict mode.");
        }
        if self.is_at_deletion() && self.is_turning_strict_mode_off() {
            return Tone::Warning.line("Strict mode will be turned off when you run step 5.");
        }
        let status = self.status();
        if status.state == State::Done && self.is_at_deletion() {
            let text = "These old secrets were retained. Nothing is deleted until you confirm.";
            return Tone::Heading.line(text);
        }
        if self.is_busy()
            && let Some(line) = self.deployment_status_line()
        {
            return line;
        }
        status.headline()
    }

    /// Returns the status of the current wave or of the current service, if it is being deployed.
    fn deployment_status_line(&self) -> Option<view::Line> {
        if self.pane != Pane::Tasks
            && !self.watches.current().waits_for_operator()
            && self.watches.has_several()
            && !self.rotation().has_rollback_goal()
            && let Some(wave) = self.rotation().current_wave()
        {
            let text =
                format!("Wave {} is deploying. If it fails, no later wave starts.", wave + 1);
            return Some(Tone::Plain.line(text));
        }
        self.watches.current().status_line()
    }
}
