//! Draws the five steps, and the panes under them.

use jiff::Timestamp;
use ratatui::layout::Spacing;
use ratatui::prelude::*;

use super::deletion::Search;
use super::{Engine, Pane, RotationScreen};
use crate::domain::text::{between, inert, span};
use crate::exec::Activity;
use crate::machine::{Goal, State, Step};
use crate::tui::chrome::spinner;
use crate::tui::screens::ScreenContext;
use crate::tui::screens::page::Attendant;
use crate::tui::table;
use crate::tui::theme::{ACCENT, BAD, GOOD, PLAIN, QUIET, WARNING};
use crate::tui::widgets::{Scroll, panel, wrap};
use crate::view::{self, Surface, Tone, describe_step, describe_undo, progress_bar};

/// From this width on, the AWS calls stand beside the events.
const WIDE: u16 = 120;
const TIME_WIDTH: u16 = 10;

impl RotationScreen {
    pub(super) fn draw_panes(&mut self, frame: &mut Frame, area: Rect, around: &ScreenContext) {
        let [steps, body] =
            area.layout(&Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]));
        frame.render_widget(self.steps_bar(around.settings.clock.now()), steps);
        let split = |upper: u16| -> [Rect; 2] {
            body.layout(
                &Layout::vertical([Constraint::Length(upper), Constraint::Fill(1)])
                    .spacing(Spacing::Overlap(1)),
            )
        };
        let mut scroll = std::mem::take(&mut self.scroll);
        match self.pane {
            Pane::Overview if self.shows_deletion() => {
                let (table, obstacle) =
                    (self.deletion().table(&around.settings.commands), self.obstacle());
                self.choices.cursor.by(0, table.rows.len());
                table::draw(frame, body, &table, &mut self.choices.cursor, &obstacle);
            }
            Pane::Overview => {
                let (title, lines) = self.overview();
                let rows = wrap(&lines, body.width - 4);
                let [upper, lower] =
                    split((rows.len() + 2).min(usize::from(body.height) - 4) as u16);
                let inside = panel(frame, upper, title);
                self.draw_logs(frame, lower, around);
                scroll.draw(frame, inside, rows);
            }
            Pane::Services => {
                let [upper, lower] = split(body.height - (body.height / 4).max(3));
                table::draw(
                    frame,
                    upper,
                    &self.fleet.table(&self.briefing()),
                    &mut self.fleet.cursor,
                    &[],
                );
                self.draw_logs(frame, lower, around);
            }
            Pane::Tasks => {
                let [upper, lower] = split(body.height - (body.height / 4).max(3));
                self.fleet.focus_mut().draw(frame, upper, around.settings.clock.now());
                self.draw_logs(frame, lower, around);
            }
            Pane::Events => self.draw_events(frame, body, &mut scroll, around),
            Pane::Calls => draw_calls(frame, body, &mut scroll, around),
        }
        self.scroll = scroll;
    }

    fn steps_bar(&self, now: Timestamp) -> Line<'static> {
        let (rotation, state) = (self.rotation(), self.briefing().state);
        let cell = |step: Step| {
            let progress = rotation.progress(step);
            let current = step == rotation.step()
                && (rotation.outstanding().is_some() || rotation.stop().is_some());
            let verdict_failed = step == Step::Watch
                && rotation
                    .targets()
                    .iter()
                    .any(|it| rotation.verdict(&it.service).is_some_and(|it| it.has_failed()));
            let (glyph, style) = match state {
                State::Running | State::RollingBack if current => (spinner(now), ACCENT.bold()),
                State::Failed | State::RollbackFailed if current => ("✗", BAD),
                State::Paused | State::AwaitingDeletion if current => ("!", WARNING),
                _ if verdict_failed => ("✗", BAD),
                _ if step == Step::Watch && self.briefing().is_unproven() => ("?", WARNING),
                _ if progress.complete => ("✓", GOOD),
                _ if progress.undone => ("↩", ACCENT),
                _ if progress.touched => ("◐", PLAIN),
                _ => ("·", QUIET),
            };
            let copy = rotation
                .targets()
                .first()
                .and_then(|target| rotation.copy_of(Step::Register, &target.revision));
            let detail = match step {
                Step::Create | Step::Delete if progress.touched || current => {
                    format!(" {}/{}", progress.done, progress.total)
                }
                Step::Register | Step::Update | Step::Watch
                    if self.fleet.is_many() && progress.touched =>
                {
                    format!(" {}/{}", progress.done, progress.total)
                }
                Step::Register => copy
                    .map(|copy| {
                        if copy.short().len() > 16 {
                            format!(" :{}", copy.number())
                        } else {
                            format!(" {copy}")
                        }
                    })
                    .unwrap_or_default(),
                _ if current && self.fleet.focus().live => self.fleet.focus().clock(),
                _ => String::new(),
            };
            let word = step.word();
            Span::styled(
                format!(" {glyph} {}{}{} ", word[..1].to_uppercase(), &word[1..], inert(&detail)),
                style,
            )
        };
        let applies = |step: &Step| *step == Step::Delete || !rotation.header.scope.is_sweep();
        Step::ALL.into_iter().filter(applies).map(cell).collect()
    }

    fn overview(&self) -> (&'static str, Vec<view::Line>) {
        let (briefing, rotation) = (self.briefing(), self.rotation());
        match (briefing.state, rotation.goal()) {
            (State::RollingBack, Some(Goal::Back { to, .. })) => {
                ("Rolling back", describe_undo(rotation, to))
            }
            (State::Running, _) => ("Now", describe_step(rotation, rotation.step())),
            (State::Done | State::RolledBack | State::Closed, _) => {
                let mut lines = briefing.lines(Surface::Tui);
                let changes =
                    rotation.header.scope.changes.iter().filter(|_| briefing.state == State::Done);
                lines.extend(changes.filter_map(|it| {
                    Some(Tone::Quiet.says(format!("{} -> {}", it.old.as_ref()?, it.new)))
                }));
                ("Summary", lines)
            }
            _ if rotation.outstanding().is_some() || rotation.stop().is_some() => {
                ("Stopped", briefing.lines(Surface::Tui))
            }
            _ => ("Next", describe_step(rotation, rotation.upcoming())),
        }
    }

    /// What happens next, in one line.
    pub(super) fn outlook(&self, around: &ScreenContext) -> view::Line {
        let (briefing, now) = (self.briefing(), around.settings.clock.now());
        let bar = progress_bar(&around.context.meter);
        match (&self.activity, self.engine) {
            (_, Engine::Ended) => Tone::Bad
                .says("The journal cannot be written. Mend that, go home and open it again."),
            _ if !self.wanted.is_empty() => {
                Tone::Warning.says("A value that never reached AWS has to be typed.")
            }
            (Some(Activity { text, until: Some(until) }), Engine::Busy) => {
                Tone::Plain.says(format!("{text}: {}", span(between(now, *until))))
            }
            (Some(Activity { text, until: None }), Engine::Busy) => {
                Tone::Plain.says(format!("{text}…{bar}"))
            }
            _ if matches!(self.choices.search, Search::Running) => {
                Tone::Plain.says(format!("Looking for readers…{bar}"))
            }
            _ if briefing.state == State::Done && self.is_at_deletion() => {
                Tone::Heading.says("These were retained. Nothing is deleted until you confirm.")
            }
            (None, Engine::Busy)
                if self.pane != Pane::Tasks
                    && self.fleet.is_many()
                    && !self.rotation().is_going_back()
                    && let Some(wave) = self.rotation().wave() =>
            {
                Tone::Plain
                    .says(format!("Wave {} is rolling. A failure stops the later ones.", wave + 1))
            }
            (None, Engine::Busy) if self.fleet.focus().live => self.fleet.focus().outlook(),
            _ => briefing.headline(),
        }
    }

    fn draw_logs(&self, frame: &mut Frame, area: Rect, around: &ScreenContext) {
        if area.width < WIDE {
            return self.draw_events(frame, area, &mut Scroll::at_end(), around);
        }
        let [events, calls] = area.layout(
            &Layout::horizontal([Constraint::Fill(3), Constraint::Fill(2)])
                .spacing(Spacing::Overlap(1)),
        );
        self.draw_events(frame, events, &mut Scroll::at_end(), around);
        draw_calls(frame, calls, &mut Scroll::at_end(), around);
    }

    /// Our story and the service's own events, by time. Under the overview, only ours.
    fn draw_events(
        &self,
        frame: &mut Frame,
        area: Rect,
        scroll: &mut Scroll,
        around: &ScreenContext,
    ) {
        let inside = panel(frame, area, "Events");
        let since = self.rotation().header.started_at;
        let events =
            self.fleet.focus().view.iter().flat_map(|view| view.seen.service.events.iter().rev());
        let events =
            events.filter(|event| event.at >= since && self.pane != Pane::Overview).map(|event| {
                let message =
                    event.message.split_once(") ").map_or(event.message.as_str(), |(_, rest)| rest);
                (event.at, Tone::Quiet.says(shorten_ids(&around.context.aws.mask.apply(message))))
            });
        let mut lines: Vec<_> = self.story.iter().cloned().chain(events).collect();
        lines.sort_by_key(|(at, _)| *at);
        let hidden = if self.pane == Pane::Events {
            0
        } else {
            lines.len().saturating_sub(inside.height.into())
        };
        scroll.draw(frame, inside, timed(&lines[hidden..], inside.width, around));
    }
}

fn draw_calls(frame: &mut Frame, area: Rect, scroll: &mut Scroll, around: &ScreenContext) {
    let inside = panel(frame, area, "AWS calls");
    let calls = around.context.aws.calls.recent().into_iter().map(|call| {
        let times = if call.times > 1 { format!(" (x{})", call.times) } else { String::new() };
        let text = format!(
            "{} {}{times}",
            call.action.rsplit(':').next().unwrap_or_default(),
            call.subject
        );
        let line = match call.failure {
            Some(failure) => Tone::Bad.says(format!("{text}: {failure}")),
            None if call.writes => Tone::Heading.says(text),
            None => Tone::Quiet.says(text),
        };
        (call.at, line)
    });
    scroll.draw(frame, inside, timed(&Vec::from_iter(calls), inside.width, around));
}

pub fn timed(
    lines: &[(Timestamp, view::Line)],
    width: u16,
    around: &ScreenContext,
) -> Vec<Line<'static>> {
    let rows = lines.iter().flat_map(|(at, line)| {
        let time = around.settings.zone.to_datetime(*at).strftime("%H:%M:%S").to_string();
        let times = [time].into_iter().chain(std::iter::repeat(String::new()));
        wrap(std::slice::from_ref(line), width - TIME_WIDTH).into_iter().zip(times)
    });
    let row = |(row, time): (Line, String)| {
        Line::from(vec![
            Span::styled(format!("{time:<0$}", TIME_WIDTH.into()), QUIET),
            Span::styled(row.to_string(), row.style),
        ])
    };
    rows.map(row).collect()
}

/// `(task 9f2c1a7e…)` becomes `9f2c1a7e`, as in the table.
fn shorten_ids(message: &str) -> String {
    let mut parts = message.split("(task ");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| match part.split_once(')') {
        Some((id, rest)) => text + id.get(..8).unwrap_or(id) + rest,
        None => text + part,
    })
}
