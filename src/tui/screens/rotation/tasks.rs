//! The table of a service's tasks.
//!
//! A service can have thousands of tasks, so they are sorted when they change, not on every draw.

use std::cmp::Reverse;
use std::sync::Arc;

use ratatui::prelude::*;

use crate::domain::text::{duration_between, format_duration};
use crate::domain::verdict::{Diagnosis, TargetState, task_has_failed};
use crate::domain::{Health, Task};
use crate::exec::WatchView;
use crate::tui::keys::Motion;
use crate::tui::theme::{ACCENT, BAD, DIM, GOOD, PLAIN};
use crate::tui::widgets::{Cursor, Filter, fit};

/// The REASON column is left out if less than this width remains for it.
const MIN_REASON_WIDTH: usize = 21;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum SortOrder {
    /// Failed new tasks, then the other new tasks, then old tasks, then stopped tasks.
    #[default]
    Importance,
    Age,
    Status,
    Id,
}

/// A list of tasks that can be filtered and sorted.
#[derive(Default)]
pub struct TaskTable {
    /// The words that a task's row must contain.
    pub filter: Filter,
    rows: Vec<Arc<Task>>,
    sort_order: SortOrder,
    cursor: Cursor,
    /// Whether the operator has moved the cursor. If so, it stays on its task when rows move.
    has_moved_cursor: bool,
}

impl TaskTable {
    /// Returns the task under the cursor.
    pub fn current_task(&self) -> Option<&Arc<Task>> {
        self.rows.get(self.cursor.row)
    }

    /// Moves the cursor by `motion`.
    pub fn move_cursor(&mut self, motion: Motion) {
        self.cursor.move_by(motion, self.rows.len());
        self.has_moved_cursor = true;
    }

    /// Moves the cursor to the row at `position`.
    pub fn click(&mut self, position: Position) {
        self.cursor.click(position);
        self.has_moved_cursor = true;
    }

    /// Switches to the next sort order, which takes effect on the next [`TaskTable::refresh`].
    pub fn cycle_sort_order(&mut self) {
        self.sort_order = match self.sort_order {
            SortOrder::Importance => SortOrder::Age,
            SortOrder::Age => SortOrder::Status,
            SortOrder::Status => SortOrder::Id,
            SortOrder::Id => SortOrder::Importance,
        };
    }

    /// Replaces the rows with the tasks in `view`, filtered and sorted.
    pub fn refresh(&mut self, view: &WatchView) {
        let task_to_keep = if self.has_moved_cursor { self.current_task().cloned() } else { None };

        // Tasks that stopped before the watched deployment was created are irrelevant.
        let deployment = view.observation.service.deployment(&view.deployment);
        let deployed_at = deployment.and_then(|deployment| deployment.created_at);
        let words: Vec<_> = self.filter.text().split_whitespace().map(str::to_lowercase).collect();
        let tasks = view.observation.tasks.iter();
        self.rows = tasks
            .filter(|task| !task.is_stopped() || task.ended_at >= deployed_at)
            .filter(|task| matches_filter(task, view, &words))
            .cloned()
            .collect();
        self.sort(view);

        let kept_row =
            task_to_keep.and_then(|kept| self.rows.iter().position(|task| task.id == kept.id));
        self.cursor.row = kept_row.unwrap_or(0);
    }

    fn sort(&mut self, view: &WatchView) {
        match self.sort_order {
            SortOrder::Importance => self.rows.sort_by_cached_key(|task| {
                let is_watched = task.deployment == view.deployment;
                let has_failed = is_watched && task_has_failed(task);
                // `false` sorts before `true`.
                (!has_failed, task.is_stopped(), !is_watched, task.stop_requested, task.created_at)
            }),
            SortOrder::Age => self.rows.sort_by_key(|task| Reverse(task.created_at)),
            SortOrder::Status => self.rows.sort_by(|a, b| a.status.cmp(&b.status)),
            SortOrder::Id => self.rows.sort_by(|a, b| a.id.cmp(&b.id)),
        }
    }

    /// Draws the table in `area`.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, view: &WatchView) {
        let id = self.column_title("TASK", SortOrder::Id);
        let status = self.column_title("STATUS", SortOrder::Status);
        let age = self.column_title("AGE", SortOrder::Age);
        let mut heading = format!("{id:<10}REV      {status:<17}HEALTH     TARGET     {age:<8}");
        let reason_width = usize::from(area.width).saturating_sub(heading.chars().count() + 2);
        if reason_width >= MIN_REASON_WIDTH {
            heading += "REASON";
        }
        let render_row = |row: usize| task_row(&self.rows[row], view, reason_width);
        self.cursor.draw(frame, area, &heading, self.rows.len(), render_row);
    }

    /// Returns `title`, with an arrow if the table is sorted in that column's `order`.
    fn column_title(&self, title: &str, order: SortOrder) -> String {
        if self.sort_order == order { format!("{title}↓") } else { title.into() }
    }
}

/// Returns whether the row of `task` contains all of `words`, which are in lower case.
fn matches_filter(task: &Task, view: &WatchView, words: &[String]) -> bool {
    if words.is_empty() {
        return true;
    }
    let new_or_old = view.task_label(task);
    let (status, _) = status_cell(task);
    let health = task.health.as_str();
    let row = format!("{} {} {new_or_old} {status} {health}", task.id, task.revision);
    let row = row.to_lowercase();
    words.iter().all(|word| row.contains(word))
}

fn task_row(task: &Task, view: &WatchView, reason_width: usize) -> Vec<Span<'static>> {
    let normal_style = if task.is_stopped() { DIM } else { PLAIN };
    let new_or_old = view.task_label(task);
    let id = format!("{} {new_or_old} {:<5}", fit(task.short_id(), 9), task.revision.number());
    let (status, status_style) = status_cell(task);

    let is_unhealthy = task.health == Health::Unhealthy;
    let health = if task.stop_requested && !is_unhealthy { "-" } else { task.health.as_str() };
    let health_style = if is_unhealthy { BAD } else { normal_style };

    let target_state = view.observation.target_of(task).map(|target| target.state);
    let target = target_state.map_or("-", TargetState::as_str);
    let target_style =
        if target_state == Some(TargetState::Unhealthy) { BAD } else { normal_style };

    let age = task
        .created_at
        .map(|at| format_duration(duration_between(at, view.observation.at)))
        .unwrap_or_default();
    let reason = match Diagnosis::from_task(task, &view.role, &view.mask) {
        Some(diagnosis) if reason_width >= MIN_REASON_WIDTH => diagnosis.cause,
        Some(_) | None => String::new(),
    };
    vec![
        Span::styled(id, normal_style),
        Span::styled(fit(&status, 17), status_style),
        Span::styled(fit(health, 11), health_style),
        Span::styled(fit(target, 11), target_style),
        Span::styled(fit(&age, 8), normal_style),
        Span::styled(fit(&reason, reason_width), BAD),
    ]
}

/// Returns the text and the style of the STATUS column.
fn status_cell(task: &Task) -> (String, Style) {
    let (symbol, style) = if task_has_failed(task) {
        ("✗", BAD)
    } else if task.is_serving() {
        ("●", GOOD)
    } else if task.is_starting() {
        ("◐", ACCENT)
    } else if task.is_draining() {
        ("○", PLAIN)
    } else {
        ("·", DIM)
    };
    (format!("{symbol} {}", task.status), style)
}
