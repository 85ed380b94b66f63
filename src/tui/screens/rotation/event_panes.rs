//! Draws the Events pane.

use jiff::Timestamp;
use ratatui::prelude::*;

use super::RotationScreen;
use super::actions::Pane;
use crate::tui::screen::ScreenContext;
use crate::tui::widgets::{Scroll, panel, wrap_with_times};
use crate::view::{self, Tone};

/// How many characters of a task ID are shown.
const SHORT_TASK_ID_LENGTH: usize = 8;

impl RotationScreen {
    /// Draws all events as a pane that can be scrolled.
    pub(super) fn draw_all_events(&mut self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        let inside = panel(frame, area, "Events");
        let rows = wrap_with_times(&self.merged_events(cx), inside.width, &cx.settings.time_zone);
        self.scroll.draw(frame, inside, rows);
    }

    /// Draws the most recent events.
    pub(super) fn draw_recent_events(&self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        let inside = panel(frame, area, "Events");
        let events = self.merged_events(cx);
        let first_visible = events.len().saturating_sub(inside.height.into());
        let rows = wrap_with_times(&events[first_visible..], inside.width, &cx.settings.time_zone);
        Scroll::at_end().draw(frame, inside, rows);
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
