//! Keeps polling whether a rotation's services are up, and shows the result.

use std::time::Duration;

use jiff::Timestamp;
use ratatui::prelude::*;

use super::feed::Feed;
use super::keys::Key;
use super::screen::{AppRequest, Hint};
use super::theme::{BAD, DIM, GOOD};
use super::widgets::fit;
use crate::context::Context;
use crate::domain::text::{duration_between, format_duration};
use crate::domain::{Impact, Problem, ServiceHealth};
use crate::machine::Rotation;
use crate::query::{HealthMonitor, LiveHealth};
use crate::view::{self, HealthSummary, Tone};

/// The age from which the banner says how old its counts are.
const STALE_AFTER: Duration = Duration::from_secs(10);
const BAR_WIDTH: usize = 16;

/// The latest health of a rotation's services.
#[derive(Default)]
pub struct LiveImpact {
    polls: Feed<Result<LiveHealth, Problem>>,
    /// How many services are polled.
    service_count: usize,
    /// The result of the last poll that succeeded.
    health: Option<LiveHealth>,
    /// Why the last poll failed, if it did.
    error: Option<Problem>,
}

impl LiveImpact {
    /// Starts to poll the services of `rotation`.
    pub fn new(context: &Context, rotation: &Rotation) -> Self {
        let monitor = HealthMonitor::new(context, rotation);
        let polls = monitor.map(|it| Feed::from_stream(it.into_stream())).unwrap_or_default();
        Self { polls, service_count: rotation.targets().len(), ..Self::default() }
    }

    /// Returns whether there are services to poll.
    pub fn is_polling(&self) -> bool {
        self.polls.is_running()
    }

    /// Returns whether no service has joined `rotation` since the polls started.
    pub fn covers(&self, rotation: &Rotation) -> bool {
        self.service_count == rotation.targets().len()
    }

    /// Returns whether a service is affected, and rolling `rotation` back is the thing to try.
    pub fn calls_for_rollback(&self, rotation: &Rotation) -> bool {
        let health = self.health.as_ref();
        health.is_some_and(|health| HealthSummary { rotation, health }.rollback_would_help())
    }

    /// Returns the health of the services, unless the last poll failed.
    pub fn health(&self) -> Option<&LiveHealth> {
        self.health.as_ref().filter(|_| self.error.is_none())
    }

    /// Waits for the next poll and stores it. Returns the request to ring the bell if a service has
    /// just gone down. It is safe to cancel.
    pub async fn wait_for_update(&mut self) -> AppRequest {
        match self.polls.next().await {
            Ok(health) => {
                let was_down = self.health.as_ref().is_some_and(|old| old.impact() == Impact::Down);
                let has_gone_down = health.impact() == Impact::Down && !was_down;
                self.health = Some(health);
                self.error = None;
                if has_gone_down {
                    return AppRequest::RingBell;
                }
            }
            Err(problem) => self.error = Some(problem),
        }
        AppRequest::Nothing
    }

    /// Returns the banner and its hint, or `None` if `rotation` has no service to poll.
    pub fn banner(
        &self,
        rotation: &Rotation,
        now: Timestamp,
    ) -> Option<(view::Line, Option<Hint>)> {
        let hint = Hint { key: Key::RollBack, text: "Press R to roll back." };
        let hint = self.calls_for_rollback(rotation).then_some(hint);
        self.is_polling().then(|| (self.headline(rotation, now), hint))
    }

    fn headline(&self, rotation: &Rotation, now: Timestamp) -> view::Line {
        let Some(health) = &self.health else {
            return match &self.error {
                Some(problem) => Tone::Unknown.line(format!("Health unknown: {problem}.")),
                None => Tone::Quiet.line("Checking whether the services are up…"),
            };
        };
        let age = duration_between(health.checked_at, now);
        if self.error.is_none() && age < STALE_AFTER {
            return HealthSummary { rotation, health }.headline(now);
        }
        let last = HealthSummary { rotation, health }.headline(health.checked_at);
        let tone = if health.impact() == Impact::None { Tone::Unknown } else { last.tone };
        let state = if self.error.is_some() { "Health unknown. " } else { "" };
        tone.line(format!("{state}{} ago: {}", format_duration(age), last.text))
    }

    /// Returns a bar of the healthy tasks of each revision, for those services that `is_shown`.
    pub fn task_bars(
        &self,
        rotation: &Rotation,
        is_shown: impl Fn(&ServiceHealth) -> bool,
    ) -> Vec<Line<'static>> {
        let Some(health) = self.health() else { return Vec::new() };
        let summary = HealthSummary { rotation, health };
        let mut rows = Vec::new();
        for service in health.services.iter().filter(|service| is_shown(service)) {
            let desired = service.service.desired;
            for (revision, healthy) in service.healthy_by_revision().into_iter().rev() {
                let label = summary.revision_label(&service.service.id, revision);
                let filled = (healthy * BAR_WIDTH).div_ceil(desired.max(1)).min(BAR_WIDTH);
                let count_style = if service.impact() == Impact::None { Style::new() } else { BAD };
                rows.push(Line::from(vec![
                    Span::raw(fit(&service.service.id.to_string(), 16)),
                    Span::raw(format!(" {label:<5} {} ", fit(revision.short(), 12))),
                    Span::styled("█".repeat(filled), GOOD),
                    Span::styled("░".repeat(BAR_WIDTH - filled), DIM),
                    Span::styled(format!(" {healthy} of {desired} healthy"), count_style),
                ]));
            }
        }
        rows
    }
}
