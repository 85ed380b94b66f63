//! The Tasks pane: the progress of one service's deployment, its tasks and its health checks.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ratatui::layout::Spacing;
use ratatui::prelude::*;

use super::task_details;
use super::tasks::TaskTable;
use crate::domain::CodeDeployWait;
use crate::domain::text::{duration_between, format_duration, list};
use crate::domain::verdict::{CheckStatus, ChecklistItem, TaskCounts, Topic};
use crate::exec::WatchView;
use crate::query::LiveHealth;
use crate::tui::screen::AppRequest;
use crate::tui::theme::{self, ACCENT, DIM, GOOD};
use crate::tui::widgets::{fit, panel};
use crate::view::{self, Tone, describe_wait};

/// The most samples that are kept for the charts.
const MAX_SAMPLES: usize = 1024;
/// The bars of a chart, from zero to its highest value.
const CHART_LEVELS: [char; 8] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇'];
/// The age from which the pane's title says how old the data is.
const STALE_AFTER: Duration = Duration::from_secs(5);
/// The width of the text between a progress bar and its chart.
const COUNT_WIDTH: usize = 26;
/// The width of the "new" or "old" label and of the spaces in a progress row.
const PROGRESS_LABEL_WIDTH: usize = 7;
/// The width that each column of health checks needs before another column is added.
const CHECK_COLUMN_WIDTH: u16 = 44;
/// The width of the name of a health check.
const CHECK_LABEL_WIDTH: usize = 11;

/// The latest watch results for one service.
#[derive(Default)]
pub struct ServiceWatch {
    /// The engine's last observation, or `None` if this screen has not watched the service.
    pub view: Option<Arc<WatchView>>,
    /// Whether the engine is still updating `view`.
    pub is_active: bool,
    /// The table of the tasks in `view`.
    pub tasks: TaskTable,
    /// The task counts at each time that they changed, for the charts.
    samples: Vec<(Timestamp, Sample)>,
}

/// The two task counts that are charted.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Sample {
    /// The healthy tasks of the watched deployment.
    incoming: usize,
    /// The running or draining tasks of all other deployments.
    outgoing: usize,
}

/// The contents of one progress row above the task table.
struct ProgressRow {
    /// Either "new" or "old".
    label: &'static str,
    revisions: String,
    count: usize,
    description: String,
    style: Style,
    /// Selects the count that this row charts.
    charted: fn(&Sample) -> usize,
}

impl ServiceWatch {
    /// Stores a new observation of the service.
    pub fn update(&mut self, view: Arc<WatchView>) {
        if self.view.as_ref().is_none_or(|previous| previous.deployment != view.deployment) {
            self.samples.clear();
        }
        let counts = view.assessment.counts;
        let sample =
            Sample { incoming: counts.healthy, outgoing: counts.old_running + counts.old_draining };
        let has_changed = self.samples.last().is_none_or(|(_, previous)| *previous != sample);
        if has_changed && self.samples.len() < MAX_SAMPLES {
            self.samples.push((view.observation.at, sample));
        }
        self.is_active = view.assessment.verdict.is_none();
        self.tasks.refresh(&view);
        self.view = Some(view);
    }

    /// Replaces the tasks of a watch that has ended with those in `health`, if those are newer.
    pub fn show_live_tasks(&mut self, health: &LiveHealth) {
        if let Some(view) = self.view.as_mut().filter(|_| !self.is_active)
            && let Some(live) = health.of(&view.observation.service.id)
            && live.checked_at >= view.observation.at
        {
            let observation = &mut Arc::make_mut(view).observation;
            observation.at = live.checked_at;
            observation.tasks.clone_from(&live.tasks);
            observation.targets.clone_from(&live.targets);
            self.refresh_tasks();
        }
    }

    /// Returns whether the deployment goes no further until someone continues it.
    pub fn waits_for_operator(&self) -> bool {
        self.active_view().is_some_and(WatchView::is_paused)
    }

    /// Rebuilds the task table after its filter or its sort order has changed.
    pub fn refresh_tasks(&mut self) {
        if let Some(view) = &self.view {
            self.tasks.refresh(view);
        }
    }

    /// Returns how long the service has been watched, such as `2:05`.
    pub fn elapsed_time(&self) -> String {
        let seconds = self.view.as_ref().map_or(0, |view| view.assessment.elapsed.as_secs());
        format!("{}:{:02}", seconds / 60, seconds % 60)
    }

    /// Returns the latest observation, if the service is being watched now.
    fn active_view(&self) -> Option<&WatchView> {
        if self.is_active { self.view.as_deref() } else { None }
    }

    /// Returns why tasks are failing or what the watch is waiting for, if the watch is active.
    pub fn status_line(&self) -> Option<view::Line> {
        let view = self.active_view()?;
        match &view.assessment.diagnosis {
            Some(diagnosis) => Some(Tone::Bad.line(&diagnosis.cause)),
            None if view.is_paused() => Some(Tone::Waiting.line(describe_wait(view))),
            None => Some(Tone::Plain.line(describe_wait(view))),
        }
    }

    /// Returns what CodeDeploy is waiting for, if it is safe to tell it to continue.
    pub fn code_deploy_wait(&self) -> Option<CodeDeployWait> {
        let view = self.active_view()?;
        if view.can_continue_deployment() { view.observation.code_deploy_wait() } else { None }
    }

    /// Returns the request that shows the details of the current task.
    pub fn open_task_details(&self) -> AppRequest {
        let (Some(view), Some(task)) = (&self.view, self.tasks.current_task()) else {
            return AppRequest::Nothing;
        };
        AppRequest::show_notice(task_details::details_dialog(task, view))
    }

    /// Draws the pane in `area`. It draws nothing if the service has not been watched. Once the
    /// watch has ended, `live_bars` replace its progress.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, live_bars: Vec<Line>, now: Timestamp) {
        let Some(view) = self.view.clone() else { return };
        let check_columns = usize::from(area.width / CHECK_COLUMN_WIDTH).clamp(2, 3);
        let check_rows = view.assessment.checklist.len().div_ceil(check_columns);
        let checks_height = check_rows as u16 + 2;
        let layout = Layout::vertical([Constraint::Fill(1), Constraint::Length(checks_height)]);
        let [upper, lower] = area.layout(&layout.spacing(Spacing::Overlap(1)));

        let tasks_title = self.tasks.filter.append_to_title(&self.tasks_title(&view, now));
        let tasks_area = panel(frame, upper, &tasks_title);
        let checks_area = panel(frame, lower, &self.checks_title(&view));

        let columns = Layout::horizontal(vec![Constraint::Fill(1); check_columns]);
        let checks = view.assessment.checklist.chunks(check_rows.max(1));
        for (column, items) in checks_area.layout_vec(&columns).into_iter().zip(checks) {
            // Each column but the last leaves a gap before the next one.
            let is_last = column.right() == checks_area.right();
            let width = if is_last { column.width } else { column.width - 1 };
            let text: Text = items.iter().map(|item| check_line(item, &view, width)).collect();
            frame.render_widget(text, column);
        }

        // If there is room, a blank row separates the two progress rows from the table.
        let progress_height = if tasks_area.height > 12 { 3 } else { 2 };
        let layout = Layout::vertical([Constraint::Length(progress_height), Constraint::Fill(1)]);
        let [progress_area, table_area] = tasks_area.layout(&layout);
        let progress = if self.is_active {
            self.progress_text(&view, progress_area.width.into())
        } else {
            Text::from(live_bars)
        };
        frame.render_widget(progress, progress_area);
        self.tasks.draw(frame, table_area, &view);
    }

    fn tasks_title(&self, view: &WatchView, now: Timestamp) -> String {
        let age = duration_between(view.observation.at, now);
        if age >= STALE_AFTER {
            format!("Tasks as of {} ago", format_duration(age))
        } else if view.is_rollback && self.is_active {
            format!("Tasks, rolling back to {}", view.revision)
        } else {
            format!("Tasks of {}", view.observation.service.id)
        }
    }

    fn checks_title(&self, view: &WatchView) -> String {
        if !self.is_active {
            "Health checks when the watch ended".into()
        } else if view.assessment.is_timeout_suspended {
            "Health checks (the timeout is paused)".into()
        } else {
            let remaining = view.assessment.timeout.saturating_sub(view.assessment.elapsed);
            format!("Health checks (timeout in {})", format_duration(remaining))
        }
    }

    /// Returns two rows, for the incoming and the outgoing tasks. Each has a bar and a chart.
    fn progress_text(&self, view: &WatchView, width: usize) -> Text<'static> {
        let rows = progress_rows(view);
        let longest_revisions = rows.iter().map(|row| row.revisions.len()).max().unwrap_or(0);
        let revisions_width = longest_revisions.min(width / 5);
        let available = width - revisions_width - COUNT_WIDTH - PROGRESS_LABEL_WIDTH;
        let bar_width = available / 2;
        let chart_width = available - bar_width;
        let desired = view.assessment.counts.desired.max(1);

        let mut text = Text::default();
        for row in rows {
            let filled = (row.count * bar_width).div_ceil(desired).min(bar_width);
            text.push_line(vec![
                Span::raw(format!("{} {} ", row.label, fit(&row.revisions, revisions_width))),
                Span::styled("█".repeat(filled), row.style),
                Span::styled("░".repeat(bar_width - filled), DIM),
                Span::raw(format!(" {} ", fit(&row.description, COUNT_WIDTH))),
                Span::styled(self.chart(row.charted, chart_width, view.observation.at), row.style),
            ]);
        }
        text
    }

    /// Charts the `charted` count from the first sample until `end`, in at most `width` columns.
    fn chart(&self, charted: fn(&Sample) -> usize, width: usize, end: Timestamp) -> String {
        let Some(&(start, _)) = self.samples.first() else { return String::new() };
        let peaks = self.samples.iter().map(|(_, sample)| sample.incoming.max(sample.outgoing));
        let peak = peaks.max().unwrap_or(0).max(1);
        let duration = duration_between(start, end);
        let intervals = width.saturating_sub(1).max(1) as u32;
        let time_per_column = (duration / intervals).max(Duration::from_secs(1));

        let mut chart = String::new();
        for column in 0..width as u32 {
            let offset = time_per_column * column;
            if offset > duration + time_per_column / 2 {
                break;
            }
            let sampled =
                self.samples.partition_point(|(at, _)| duration_between(start, *at) <= offset);
            let (_, sample) = &self.samples[sampled.saturating_sub(1)];
            let level = (charted(sample) * (CHART_LEVELS.len() - 1)).div_ceil(peak);
            chart.push(CHART_LEVELS[level]);
        }
        chart
    }
}

fn progress_rows(view: &WatchView) -> [ProgressRow; 2] {
    let counts: TaskCounts = view.assessment.counts;
    let [incoming_label, outgoing_label] = view.task_labels();

    let mut description = format!("{} of {} healthy", counts.healthy, counts.desired);
    if counts.failed > 0 {
        description += &format!(", {} failed", counts.failed);
    }
    let incoming = ProgressRow {
        label: incoming_label,
        revisions: view.revision.to_string(),
        count: counts.healthy,
        description,
        style: GOOD,
        charted: |sample| sample.incoming,
    };

    let deployments = view.observation.service.deployments.iter();
    let others = deployments.filter(|deployment| deployment.id != view.deployment);
    let mut revisions: Vec<_> = others.map(|deployment| &deployment.revision).collect();
    // A rollback also replaces the tasks that were left of the revision that it restores.
    if revisions.iter().any(|revision| **revision != view.revision) {
        revisions.retain(|revision| **revision != view.revision);
    }
    let description = match (counts.old_running, counts.old_draining) {
        (0, 0) => "none left".into(),
        (running, 0) => format!("{running} running"),
        (0, draining) => format!("{draining} draining"),
        (running, draining) => format!("{running} running, {draining} draining"),
    };
    let outgoing = ProgressRow {
        label: outgoing_label,
        revisions: list(revisions),
        count: counts.old_running + counts.old_draining,
        description,
        style: ACCENT,
        charted: |sample| sample.outgoing,
    };
    [incoming, outgoing]
}

/// Returns the line for one health check: its status, its name and its details.
fn check_line(item: &ChecklistItem, view: &WatchView, width: u16) -> Line<'static> {
    let (symbol, style) = theme::for_check_status(item.status);
    let label = view.label(item.topic);
    // The symbol and the space after it take two columns.
    let detail_width = usize::from(width) - CHECK_LABEL_WIDTH - 2;

    let mut detail = item.detail.as_str();
    // A deployment's detail is "strategy: stage". If both do not fit, the stage matters more.
    if item.topic == Topic::Deployment
        && detail.len() > detail_width
        && let Some((_, stage)) = detail.split_once(": ")
    {
        detail = stage;
    }
    let prefix = if item.status == CheckStatus::Unknown { "unknown: " } else { "" };
    Line::from(vec![
        Span::styled(format!("{symbol} {label:<CHECK_LABEL_WIDTH$}"), style),
        Span::raw(fit(&format!("{prefix}{detail}"), detail_width)),
    ])
}
