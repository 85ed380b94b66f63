//! Draws the Events pane and the AWS calls pane.

use jiff::Timestamp;
use ratatui::layout::Spacing;
use ratatui::prelude::*;

use super::RotationScreen;
use super::actions::Pane;
use crate::tui::screen::ScreenContext;
use crate::tui::widgets::{Scroll, panel, wrap_with_times};
use crate::view::{self, Tone};

/// The width from which the recent AWS calls are shown beside the recent events.
const SIDE_BY_SIDE_WIDTH: u16 = 120;
/// How many characters of a task ID are shown.
const SHORT_TASK_ID_LENGTH: usize = 8;

impl RotationScreen {
    /// Draws all events as a pane that can be scrolled.
    pub(super) fn draw_all_events(&mut self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        let inside = panel(frame, area, "Events");
        let rows = wrap_with_times(&self.merged_events(cx), inside.width, &cx.settings.time_zone);
        self.scroll.draw(frame, inside, rows);
    }

    /// Draws the most recent events, and the most recent AWS calls if there is room for them.
    pub(super) fn draw_recent_events(&self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        let layout = Layout::horizontal([Constraint::Fill(3), Constraint::Fill(2)]);
        let [left, right] = area.layout(&layout.spacing(Spacing::Overlap(1)));
        let shows_calls = area.width >= SIDE_BY_SIDE_WIDTH;

        let inside = panel(frame, if shows_calls { left } else { area }, "Events");
        let events = self.merged_events(cx);
        let first_visible = events.len().saturating_sub(inside.height.into());
        let rows = wrap_with_times(&events[first_visible..], inside.width, &cx.settings.time_zone);
        Scroll::at_end().draw(frame, inside, rows);
        if shows_calls {
            draw_aws_calls(frame, right, &mut Scroll::at_end(), cx);
        }
    }

    /// Returns the rotation's events and the current ECS service's events, the oldest first. The
    /// overview leaves out the service's events.
    fn merged_events(&self, cx: &ScreenContext) -> Vec<(Timestamp, view::Line)> {
        let mut events: Vec<_> = self.events.iter().cloned().collect();
        if self.pane != Pane::Overview
            && let Some(view) = &self.watches.current().view
        {
            let started_at = self.rotation().header.started_at;
            let service = &view.observation.service;
            for event in service.events.iter().rev().filter(|event| event.at >= started_at) {
                let message = cx.context.aws.mask.apply(without_service_prefix(&event.message));
                let text = format!("{} {}", service.id.name, shorten_task_ids(&message));
                events.push((event.at, Tone::Quiet.line(text)));
            }
        }
        events.sort_by_key(|(at, _)| *at);
        events
    }
}

/// Draws the recent AWS API calls. Writes are bold, and failed calls show their error.
pub(super) fn draw_aws_calls(
    frame: &mut Frame,
    area: Rect,
    scroll: &mut Scroll,
    cx: &ScreenContext,
) {
    let inside = panel(frame, area, "AWS calls");
    let mut lines = Vec::new();
    for call in cx.context.aws.call_log.recent() {
        let operation = call.action.rsplit(':').next().unwrap_or_default();
        let mut text = format!("{operation} {}", call.resource);
        if call.times > 1 {
            text += &format!(" (x{})", call.times);
        }
        let line = match call.failure {
            Some(failure) => Tone::Bad.line(format!("{text}: {failure}")),
            None if call.is_write => Tone::Heading.line(text),
            None => Tone::Quiet.line(text),
        };
        lines.push((call.at, line));
    }
    scroll.draw(frame, inside, wrap_with_times(&lines, inside.width, &cx.settings.time_zone));
}

/// Removes the `(service NAME) ` that ECS puts at the start of a service event.
fn without_service_prefix(message: &str) -> &str {
    message.split_once(") ").map_or(message, |(_, rest)| rest)
}

/// Replaces each `(task ID)` in an ECS service event with the short ID that the task table shows.
fn shorten_task_ids(message: &str) -> String {
    let mut parts = message.split("(task ");
    let mut shortened = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(')') {
            Some((id, rest)) => {
                shortened += id.get(..SHORT_TASK_ID_LENGTH).unwrap_or(id);
                shortened += rest;
            }
            None => shortened += part,
        }
    }
    shortened
}
