//! The watches of all of a rotation's services: an overview, and the one that is in focus.

use std::sync::Arc;

use super::watch::Watch;
use crate::domain::verdict::Verdict;
use crate::exec::WatchView;
use crate::machine::Rotation;
use crate::tui::widgets::Cursor;
use crate::view::{Line, Row, StatusSummary, Surface, Table, Tone, describe_wait};

pub struct Fleet {
    /// One for each target, and never none.
    watches: Vec<Watch>,
    pub cursor: Cursor,
}

impl Fleet {
    pub fn new(rotation: &Rotation) -> Self {
        let watches = std::iter::repeat_with(Watch::default).take(rotation.targets().len().max(1));
        Self { watches: watches.collect(), cursor: Cursor::default() }
    }

    pub fn is_many(&self) -> bool {
        self.watches.len() > 1
    }

    pub fn is_live(&self) -> bool {
        self.watches.iter().any(|watch| watch.live)
    }

    pub fn focus(&self) -> &Watch {
        &self.watches[self.cursor.row]
    }

    pub fn focus_mut(&mut self) -> &mut Watch {
        &mut self.watches[self.cursor.row]
    }

    pub fn scroll(&mut self, rows: isize) {
        self.cursor.by(rows, self.watches.len());
    }

    pub fn pause(&mut self) {
        self.watches.iter_mut().for_each(|watch| watch.live = false);
    }

    /// The focus goes to a service that fails, and stays where the operator put it otherwise.
    pub fn take(&mut self, view: Arc<WatchView>, rotation: &Rotation) {
        let Some(index) =
            rotation.targets().iter().position(|it| it.service == view.seen.service.id)
        else {
            return;
        };
        if view.assessment.verdict.as_ref().is_some_and(Verdict::has_failed) {
            self.cursor.row = index;
        }
        self.watches[index].take(view);
    }

    pub fn table(&self, briefing: &StatusSummary) -> Table {
        let rotation = briefing.rotation;
        let rows = rotation.targets().iter().zip(&self.watches).map(|(target, watch)| {
            let view = watch.view.as_deref();
            let latest = view
                .and_then(|it| it.assessment.verdict.as_ref())
                .or(rotation.verdict(&target.service));
            let (tone, state) = match latest {
                _ if watch.live => {
                    (Tone::Heading, if rotation.is_going_back() { "returning" } else { "rolling" })
                }
                Some(Verdict::Healthy { .. }) if view.is_some_and(|it| it.returning) => {
                    (Tone::Undone, "back")
                }
                Some(verdict @ Verdict::Healthy { .. }) => (Tone::Good, verdict.word()),
                Some(verdict @ Verdict::Unproven) => (Tone::Unknown, verdict.word()),
                Some(verdict) => (Tone::Bad, verdict.word()),
                None if rotation.launch(&target.service).is_some() => (Tone::Warning, "unwatched"),
                None => (Tone::Quiet, "untouched"),
            };
            let tally = view.map(|it| it.assessment.tally);
            let tasks = tally
                .map(|it| format!("{} of {} healthy", it.healthy, it.desired))
                .unwrap_or_default();
            let mut details = vec![Tone::Plain.says(format!(
                "{} is {}.",
                target.service,
                briefing.whereabouts(target)
            ))];
            details.extend(
                view.filter(|_| watch.live).map(|view| Tone::Plain.says(describe_wait(view))),
            );
            if let Some(Verdict::Failed { problem, .. }) = latest {
                details.extend(Line::of_problem(problem, Surface::Dialog));
            }
            Row {
                tone,
                cells: vec![
                    (target.wave + 1).to_string(),
                    target.service.to_string(),
                    state.into(),
                    tasks,
                ],
                details,
            }
        });
        Table {
            title: "Services".into(),
            heading: &["WAVE", "SERVICE", "STATE", "TASKS"],
            rows: rows.collect(),
            notes: Vec::new(),
        }
    }
}
