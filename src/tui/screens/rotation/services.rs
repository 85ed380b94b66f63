//! The watches of all of a rotation's services, and the table of the Services pane.

use std::sync::Arc;

use super::watch::ServiceWatch;
use crate::domain::TargetService;
use crate::domain::verdict::Verdict;
use crate::exec::WatchView;
use crate::machine::Rotation;
use crate::query::LiveHealth;
use crate::tui::keys::Motion;
use crate::tui::widgets::Cursor;
use crate::view::{Line, Row, StatusSummary, Surface, Table, Tone, describe_wait};

/// The latest watch results for each service of a rotation.
pub struct ServiceWatches {
    /// One for each service, in the rotation's order. There is one even with no service.
    watches: Vec<ServiceWatch>,
    /// The current service, whose tasks the Tasks pane shows.
    pub cursor: Cursor,
}

impl ServiceWatches {
    /// Creates an empty watch for each service of `rotation`.
    pub fn new(rotation: &Rotation) -> Self {
        let count = rotation.targets().len().max(1);
        let watches = std::iter::repeat_with(ServiceWatch::default).take(count).collect();
        Self { watches, cursor: Cursor::default() }
    }

    /// Returns whether the rotation has more than one service.
    pub fn has_several(&self) -> bool {
        self.watches.len() > 1
    }

    /// Returns whether any service is being watched now.
    pub fn is_any_active(&self) -> bool {
        self.watches.iter().any(|watch| watch.is_active)
    }

    /// Returns the watch of the current service.
    pub fn current(&self) -> &ServiceWatch {
        &self.watches[self.cursor.row]
    }

    /// Returns the watch of the current service, for changing it.
    pub fn current_mut(&mut self) -> &mut ServiceWatch {
        &mut self.watches[self.cursor.row]
    }

    /// Moves the cursor by `motion`.
    pub fn move_cursor(&mut self, motion: Motion) {
        self.cursor.move_by(motion, self.watches.len());
    }

    /// Adds an empty watch for each service that has joined `rotation`.
    pub fn add_joined_services(&mut self, rotation: &Rotation) {
        self.watches.resize_with(rotation.targets().len().max(1), ServiceWatch::default);
    }

    /// Keeps the tasks of the services up to date after their watches have ended.
    pub fn show_live_tasks(&mut self, health: &LiveHealth) {
        for watch in &mut self.watches {
            watch.show_live_tasks(health);
        }
    }

    /// Records that no service is being watched now.
    pub fn mark_all_inactive(&mut self) {
        for watch in &mut self.watches {
            watch.is_active = false;
        }
    }

    /// Stores the latest results for one service. If that service failed, the cursor moves to it.
    pub fn update(&mut self, view: Arc<WatchView>, rotation: &Rotation) {
        let service = &view.observation.service.id;
        let Some(index) = rotation.targets().iter().position(|target| target.service == *service)
        else {
            return;
        };
        if view.assessment.verdict.as_ref().is_some_and(Verdict::has_failed) {
            self.cursor.row = index;
        }
        self.watches[index].update(view);
    }

    /// Returns the table of the Services pane.
    pub fn table(&self, status: &StatusSummary) -> Table {
        let services = status.rotation.targets().iter().zip(&self.watches);
        Table {
            title: "Services".into(),
            heading: &["WAVE", "SERVICE", "STATE", "TASKS"],
            rows: services.map(|(target, watch)| service_row(target, watch, status)).collect(),
            notes: Vec::new(),
        }
    }
}

fn service_row(target: &TargetService, watch: &ServiceWatch, status: &StatusSummary) -> Row {
    let rotation = status.rotation;
    let view = watch.view.as_deref();
    let watched_verdict = view.and_then(|view| view.assessment.verdict.as_ref());
    let verdict = watched_verdict.or(rotation.verdict(&target.service));

    let (tone, state) = if watch.is_active {
        (Tone::Heading, if rotation.has_rollback_goal() { "rolling back" } else { "deploying" })
    } else {
        match verdict {
            Some(Verdict::Healthy { .. }) if view.is_some_and(|view| view.is_rollback) => {
                (Tone::Undone, "rolled back")
            }
            Some(Verdict::Healthy { .. }) => (Tone::Good, "healthy"),
            Some(Verdict::NotVerified) => (Tone::Unknown, "not verified"),
            Some(failed @ Verdict::Failed { .. }) => (Tone::Bad, failed.as_str()),
            None if rotation.deployment(&target.service).is_some() => {
                (Tone::Warning, "not watched")
            }
            None => (Tone::Quiet, "not updated"),
        }
    };
    let live = status.health.and_then(|summary| summary.health.of(&target.service));
    let tasks = match (view.filter(|_| watch.is_active), live) {
        (Some(view), _) => {
            let counts = view.assessment.counts;
            let [incoming, _] = view.task_labels();
            format!("{} of {} {incoming} tasks healthy", counts.healthy, counts.desired)
        }
        (None, Some(live)) => {
            format!("{} of {} healthy", live.healthy_tasks().count(), live.service.desired)
        }
        (None, None) => String::new(),
    };

    let summary = format!("{} is {}.", target.service, status.describe_service(target));
    let mut details = vec![Tone::Plain.line(summary)];
    if watch.is_active
        && let Some(view) = view
    {
        details.push(Tone::Plain.line(describe_wait(view)));
    }
    if let Some(Verdict::Failed { problem, .. }) = verdict {
        details.extend(Line::from_problem(problem, Surface::Dialog));
    }

    let wave = (target.wave + 1).to_string();
    Row { tone, cells: vec![wave, target.service.to_string(), state.into(), tasks], details }
}
