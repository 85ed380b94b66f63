//! The watch: old against new, now and over time, and the checklist of the verdict.

use std::sync::Arc;

use jiff::Timestamp;
use ratatui::layout::Spacing;
use ratatui::prelude::*;

use super::tasks::{TaskTable, describe};
use crate::context::Context;
use crate::domain::text::{between, list, span};
use crate::domain::verdict::{CheckStatus, ChecklistItem, TaskCounts, Topic};
use crate::exec::WatchView;
use crate::tui::dialog::Dialog;
use crate::tui::screens::{Loaded, Request};
use crate::tui::theme::{self, ACCENT, GOOD, PLAIN, QUIET};
use crate::tui::widgets::{fit, panel};
use crate::view::{self, Tone, describe_wait};

const LONGEST_HISTORY: usize = 1024;
const LOG_LINES: i32 = 100;

#[derive(Default)]
pub struct Watch {
    pub view: Option<Arc<WatchView>>,
    /// Whether `view` is being kept up to date.
    pub live: bool,
    pub table: TaskTable,
    /// Healthy new tasks and living old ones, over time.
    history: Vec<(Timestamp, [usize; 2])>,
}

impl Watch {
    pub fn take(&mut self, view: Arc<WatchView>) {
        if self.view.as_ref().is_none_or(|last| last.deployment != view.deployment) {
            self.history.clear();
        }
        let TaskCounts { healthy, old_running, old_draining, .. } = view.assessment.tally;
        let sample = [healthy, old_running + old_draining];
        if self.history.last().is_none_or(|(_, last)| *last != sample)
            && self.history.len() < LONGEST_HISTORY
        {
            self.history.push((view.seen.at, sample));
        }
        self.live = view.assessment.verdict.is_none();
        self.table.arrange(&view);
        self.view = Some(view);
    }

    pub fn rearrange(&mut self) {
        if let Some(view) = &self.view {
            self.table.arrange(view);
        }
    }

    pub fn clock(&self) -> String {
        let seconds = self.view.as_ref().map_or(0, |view| view.assessment.elapsed.as_secs());
        format!(" {}:{:02}", seconds / 60, seconds % 60)
    }

    pub fn outlook(&self) -> view::Line {
        let Some(view) = &self.view else { return view::Line::blank() };
        match &view.assessment.diagnosis {
            Some(diagnosis) => Tone::Bad.says(&diagnosis.cause),
            None => Tone::Plain.says(describe_wait(view)),
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, now: Timestamp) {
        let Some(view) = self.view.clone() else { return };
        let checklist = &view.assessment.checklist;
        let columns = usize::from(area.width / 44).clamp(2, 3);
        let rows = checklist.len().div_ceil(columns);
        let layout = Layout::vertical([Constraint::Fill(1), Constraint::Length(rows as u16 + 2)])
            .spacing(Spacing::Overlap(1));
        let [tasks, verdict] = area.layout(&layout);

        let stale = between(view.seen.at, now);
        let title = match stale.as_secs() {
            _ if !self.live => "Tasks at the last look".into(),
            5.. => format!("Tasks as of {} ago", span(stale)),
            _ if view.returning => format!("Tasks, going back to {}", view.revision),
            _ => format!("Tasks of {}", view.seen.service.id),
        };
        let inside = panel(frame, tasks, &self.table.filter.title(&title));
        let left = view.assessment.timeout.saturating_sub(view.assessment.elapsed);
        let items = panel(
            frame,
            verdict,
            &if self.live && view.is_paused() {
                "Verdict (the timeout is paused)".into()
            } else if self.live {
                format!("Verdict (times out in {})", span(left))
            } else {
                "Verdict".into()
            },
        );
        let cells = items.layout_vec(&Layout::horizontal(vec![Constraint::Fill(1); columns]));
        for (cell, items) in cells.into_iter().zip(checklist.chunks(rows.max(1))) {
            frame.render_widget(
                Text::from_iter(
                    items.iter().map(|item| item_line(item, view.label(item.topic), cell.width)),
                ),
                cell,
            );
        }

        let gauges = if inside.height > 12 { 3 } else { 2 };
        let [gauges, table] =
            inside.layout(&Layout::vertical([Constraint::Length(gauges), Constraint::Fill(1)]));
        frame.render_widget(self.gauges(&view, gauges.width.into()), gauges);
        self.table.draw(frame, table, &view);
    }

    fn gauges(&self, view: &WatchView, width: usize) -> Text<'static> {
        let TaskCounts { desired, healthy, failed, old_running, old_draining, .. } =
            view.assessment.tally;
        let others = view.seen.service.deployments.iter().filter(|it| it.id != view.deployment);
        let names =
            [view.revision.to_string(), list(others.map(|deployment| &deployment.revision))];
        let name_width = names.iter().map(String::len).max().unwrap_or(0).min(width / 5);
        let failed = if failed > 0 { format!(", {failed} failed") } else { String::new() };
        let old = match (old_running, old_draining) {
            (0, 0) => "none left".into(),
            (running, 0) => format!("{running} running"),
            (0, draining) => format!("{draining} draining"),
            (running, draining) => format!("{running} running, {draining} draining"),
        };
        let rows = [
            (view.sides()[0], healthy, format!("{healthy} of {desired} healthy{failed}"), GOOD),
            (view.sides()[1], old_running + old_draining, old, ACCENT),
        ];
        let room = width - name_width - 33;
        let (bar, chart) = (room / 2, room - room / 2);
        let row = |series: usize| {
            let ((label, value, text, style), name) = (rows[series].clone(), &names[series]);
            let filled = (value * bar).div_ceil(desired.max(1)).min(bar);
            Line::from(vec![
                Span::raw(format!("{label} {} ", fit(name, name_width))),
                Span::styled("█".repeat(filled), style),
                Span::styled("░".repeat(bar - filled), QUIET),
                Span::raw(format!(" {} ", fit(&text, 26))),
                Span::styled(self.chart(series, chart, view.seen.at), style),
            ])
        };
        (0..rows.len()).map(row).collect()
    }

    /// One series, from the first look to the last.
    fn chart(&self, series: usize, width: usize, last: Timestamp) -> String {
        let Some((first, _)) = self.history.first() else { return String::new() };
        let peak =
            self.history.iter().flat_map(|(_, sample)| sample).copied().max().unwrap_or(0).max(1);
        let each = (between(*first, last) / width.saturating_sub(1).max(1) as u32)
            .max(std::time::Duration::from_secs(1));
        let times = (0..width as u32)
            .map(|column| each * column)
            .take_while(|after| *after <= between(*first, last) + each / 2);
        let level = |after| {
            let index = self
                .history
                .partition_point(|(at, _)| between(*first, *at) <= after)
                .saturating_sub(1);
            ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇']
                [(self.history[index].1[series] * 7).div_ceil(peak)]
        };
        times.map(level).collect()
    }

    pub fn details(&self) -> Request {
        let (Some(view), Some(task)) = (&self.view, self.table.chosen()) else {
            return Request::Nothing;
        };
        Request::Tell(Dialog::notice(format!("Task {}", task.id), describe(task, view)).into())
    }

    pub fn logs(&self, context: &Context) -> Request {
        let (context, Some(task)) = (context.clone(), self.table.chosen().cloned()) else {
            return Request::Nothing;
        };
        Request::load("Reading the logs", async move {
            let mut lines = Vec::new();
            // The dialog opens at its end, so the container that matters most comes last.
            let mut containers = Vec::from_iter(task.containers.iter().rev());
            containers.sort_by_key(|container| task.is_serving() && container.has_failed());
            for container in containers {
                lines.push(Tone::Heading.says(format!("Container {}", container.name)));
                match context.log_tail(&task, &container.name, LOG_LINES).await {
                    Ok(log) if log.is_empty() => {
                        lines.push(Tone::Quiet.says("Nothing is logged yet."))
                    }
                    Ok(log) => lines
                        .extend(log.into_iter().map(|line| Tone::Plain.says(format!("| {line}")))),
                    Err(problem) => {
                        lines.push(Tone::Warning.says(format!("Unknown: {}", problem.summary)))
                    }
                }
            }
            Ok(Loaded::Text(
                format!("Logs of task {} (known secret values masked)", task.short_id()),
                lines,
            ))
        })
    }
}

fn item_line(item: &ChecklistItem, label: &str, width: u16) -> Line<'static> {
    let (glyph, style) = theme::of_mark(item.mark);
    let unknown = if item.mark == CheckStatus::Unknown { "unknown: " } else { "" };
    let room = usize::from(width) - 14;
    // Where there is no room for both, the stage says more than the strategy.
    let stage = item
        .detail
        .split_once(": ")
        .filter(|_| item.topic == Topic::Deployment && item.detail.len() > room);
    let detail =
        fit(&format!("{unknown}{}", stage.map_or(&*item.detail, |(_, stage)| stage)), room);
    Line::from(vec![
        Span::styled(format!("{glyph} {label:<11}"), style),
        Span::styled(detail, PLAIN),
    ])
}
