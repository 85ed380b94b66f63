//! The task table. It sorts when the tasks change, not when it draws, and draws only what is in view.

use std::cmp::Reverse;
use std::sync::Arc;

use ratatui::prelude::*;

use crate::domain::text::{between, span};
use crate::domain::verdict::{Diagnosis, TargetState, went_wrong};
use crate::domain::{Health, Task};
use crate::exec::WatchView;
use crate::tui::theme::{ACCENT, BAD, GOOD, PLAIN, QUIET};
use crate::tui::widgets::{Cursor, Filter, fit};
use crate::view::{self, Tone};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Order {
    /// What went wrong, then the new, then the old, then what has stopped.
    #[default]
    Attention,
    Age,
    Status,
    Id,
}

#[derive(Default)]
pub struct TaskTable {
    pub filter: Filter,
    rows: Vec<Arc<Task>>,
    order: Order,
    cursor: Cursor,
    /// The operator has chosen a task, so the cursor stays on it as rows move.
    pinned: bool,
}

impl TaskTable {
    pub fn chosen(&self) -> Option<&Arc<Task>> {
        self.rows.get(self.cursor.row)
    }

    pub fn scroll(&mut self, rows: isize) {
        self.cursor.by(rows, self.rows.len());
        self.pinned = true;
    }

    pub fn next_order(&mut self) {
        self.order = match self.order {
            Order::Attention => Order::Age,
            Order::Age => Order::Status,
            Order::Status => Order::Id,
            Order::Id => Order::Attention,
        };
    }

    pub fn arrange(&mut self, view: &WatchView) {
        let chosen = self.chosen().filter(|_| self.pinned).cloned();
        let ours = |task: &Task| task.deployment == view.deployment;
        // Tasks that had stopped before our deployment began are only noise.
        let began = view
            .seen
            .service
            .deployment(&view.deployment)
            .and_then(|deployment| deployment.created_at);
        let words: Vec<_> = self.filter.text().split_whitespace().map(str::to_lowercase).collect();
        let matches = |task: &Task| {
            let age = view.side_of(task);
            let text = || {
                format!(
                    "{} {} {age} {} {}",
                    task.id,
                    task.revision,
                    status(task).0,
                    task.health.word()
                )
                .to_lowercase()
            };
            words.is_empty()
                || Some(text()).is_some_and(|text| words.iter().all(|word| text.contains(word)))
        };
        let tasks =
            view.seen.tasks.iter().filter(|task| !task.is_stopped() || task.ended_at >= began);
        self.rows = tasks.filter(|task| matches(task)).cloned().collect();
        match self.order {
            Order::Attention => self.rows.sort_by_cached_key(|it| {
                (
                    !(ours(it) && went_wrong(it)),
                    it.is_stopped(),
                    !ours(it),
                    it.leaving,
                    it.created_at,
                )
            }),
            Order::Age => self.rows.sort_by_key(|task| Reverse(task.created_at)),
            Order::Status => self.rows.sort_by(|a, b| a.status.cmp(&b.status)),
            Order::Id => self.rows.sort_by(|a, b| a.id.cmp(&b.id)),
        }
        self.cursor.row = chosen
            .and_then(|chosen| self.rows.iter().position(|task| task.id == chosen.id))
            .unwrap_or(0);
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, view: &WatchView) {
        let title =
            |text: &str, order| format!("{text}{}", if self.order == order { "↓" } else { "" });
        let (task, status_title, age) =
            (title("TASK", Order::Id), title("STATUS", Order::Status), title("AGE", Order::Age));
        let heading =
            format!("{task:<10}REV      {status_title:<17}HEALTH     TARGET     {age:<8}");
        let room = usize::from(area.width).saturating_sub(heading.chars().count() + 2);
        let heading = heading + if room > 20 { "REASON" } else { "" };
        self.cursor.draw(frame, area, heading, self.rows.len(), |row| {
            let task = &self.rows[row];
            let quiet = |style| if task.is_stopped() { QUIET } else { style };
            let (status, status_style) = status(task);
            let target = view.seen.target_of(task).map(|target| target.state);
            let bad = |is_bad| if is_bad { BAD } else { quiet(PLAIN) };
            let age = task.created_at.map(|at| span(between(at, view.seen.at))).unwrap_or_default();
            let side = view.side_of(task);
            let reason = Diagnosis::of(task, &view.role, &view.mask)
                .map(|it| it.cause)
                .filter(|_| room > 20)
                .unwrap_or_default();
            vec![
                Span::styled(
                    format!("{} {side} {:<5}", fit(task.short_id(), 9), task.revision.number()),
                    quiet(PLAIN),
                ),
                Span::styled(fit(&status, 17), status_style),
                Span::styled(
                    fit(
                        if task.leaving && task.health != Health::Unhealthy {
                            "-"
                        } else {
                            task.health.word()
                        },
                        11,
                    ),
                    bad(task.health == Health::Unhealthy),
                ),
                Span::styled(
                    fit(target.map_or("-", TargetState::word), 11),
                    bad(target == Some(TargetState::Unhealthy)),
                ),
                Span::styled(fit(&age, 8), quiet(PLAIN)),
                Span::styled(fit(&reason, room), BAD),
            ]
        });
    }
}

fn status(task: &Task) -> (String, Style) {
    let (glyph, style) = match task {
        _ if went_wrong(task) => ("✗", BAD),
        _ if task.is_serving() => ("●", GOOD),
        _ if task.is_starting() => ("◐", ACCENT),
        _ if task.is_draining() => ("○", PLAIN),
        _ => ("·", QUIET),
    };
    (format!("{glyph} {}", task.status), style)
}

pub fn describe(task: &Task, view: &WatchView) -> Vec<view::Line> {
    let mask = &view.mask;
    let mut lines = Vec::new();
    if let Some(Diagnosis { cause, fix, .. }) = Diagnosis::of(task, &view.role, mask) {
        lines.extend([Tone::Bad.says(cause), Tone::Plain.says(fix), view::Line::blank()]);
    }
    let target = view
        .seen
        .target_of(task)
        .map(|it| format!("{} {}", it.state.word(), it.reason.as_deref().unwrap_or_default()));
    let facts = [
        ("Status", Some(format!("{} on {}", task.status, task.revision))),
        (
            "Place",
            Some(
                Vec::from_iter(task.zone.iter().chain(&task.endpoint.addresses).cloned())
                    .join(", "),
            ),
        ),
        ("Target", target),
        ("Reason", task.stop_reason.as_ref().map(|reason| mask.apply(reason))),
    ];
    lines.extend(
        facts
            .into_iter()
            .filter_map(|(label, fact)| Some(Tone::Plain.says(format!("{label:<8}{}", fact?)))),
    );
    for container in &task.containers {
        let exit = Some(match container.exit_code {
            Some(code) => format!("exited with {code}"),
            None if container.stopped => "stopped".into(),
            None => if task.is_starting() { "starting" } else { "running" }.into(),
        });
        let health = (container.health != Health::Unknown).then(|| container.health.word().into());
        let digest = container.digest.as_ref().map(|digest| digest.chars().take(19).collect());
        let facts =
            [exit, health, container.reason.as_ref().map(|reason| mask.apply(reason)), digest];
        lines.push(Tone::Plain.says(format!(
            "Container {}: {}",
            container.name,
            Vec::from_iter(facts.into_iter().flatten()).join(", ")
        )));
    }
    lines
}
