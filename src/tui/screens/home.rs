//! Home: unfinished rotations first, then a new one, then those that are over.

use crossterm::event::KeyCode;
use ratatui::prelude::*;

use super::following::following;
use super::page::{Hint, Next};
use super::{Loaded, Request, Screen, ScreenContext, page, picker, rotation, table_view};
use crate::context::Context;
use crate::domain::text::age;
use crate::exec::Session;
use crate::machine::{Goal, Step};
use crate::store::JournalSummary;
use crate::tui::dialog::Dialog;
use crate::tui::keys::{Binding, letter, on};
use crate::tui::theme::{self, BAD, STRONG};
use crate::tui::widgets::{Cursor, fit, panel};
use crate::view::{self, StatusSummary, Tone};

pub struct Home {
    /// `None` is the row that starts a new rotation.
    rows: Vec<Option<JournalSummary>>,
    cursor: Cursor,
}

pub enum Command {
    Open,
    Undo,
    New,
    Audit,
    Purge,
}

/// With no rotation to show, `skip_if_empty` goes straight to the clusters.
pub fn home(context: &Context, skip_if_empty: bool) -> Request {
    let context = context.clone();
    Request::load("Reading the journals", async move {
        context.store.settle().await;
        let entries = context.store.list().await?;
        if entries.is_empty() && skip_if_empty {
            return picker::clusters(context).await.map(Loaded::Alone);
        }
        let (unfinished, finished): (Vec<_>, Vec<_>) = entries
            .into_iter()
            .map(Some)
            .partition(|it| it.iter().all(JournalSummary::is_unfinished));
        let rows = unfinished.into_iter().chain([None]).chain(finished).collect();
        Ok(Loaded::Alone(page(Home { rows, cursor: Cursor::default() })))
    })
}

impl Home {
    fn chosen(&self) -> Option<&JournalSummary> {
        self.rows.get(self.cursor.row)?.as_ref()
    }
}

impl Screen for Home {
    type Command = Command;
    type Question = ();

    fn place(&self) -> String {
        "Home".into()
    }

    fn advice(&self, around: &ScreenContext) -> [view::Line; 2] {
        let Some(entry) = self.chosen() else {
            return [
                Tone::Plain.says("Choose a service and what to change."),
                Tone::Quiet.says("Nothing changes until you confirm a step."),
            ];
        };
        match (&entry.rotation, &entry.holder) {
            (Err(problem), _) => [
                Tone::Bad.says("Its journal cannot be read."),
                Tone::Quiet.says(problem.cause.clone().unwrap_or_default()),
            ],
            (Ok(rotation), holder) => {
                let briefing = StatusSummary::of(rotation, holder.is_some());
                let second = match holder {
                    Some(holder) => Tone::Warning
                        .says(format!("{holder} has it open (process {}).", holder.pid)),
                    None if rotation.header.account != *around.context.account() => Tone::Warning
                        .says(format!("It belongs to account {}.", rotation.header.account)),
                    None if rotation.has_overdue_trash(around.settings.clock.now()) => {
                        Tone::Warning.says("Its trash is past the time to keep it.")
                    }
                    None if let Some((by, text)) = rotation.note() => {
                        Tone::Plain.says(format!("Note from {by}: {text}"))
                    }
                    None => Tone::Quiet.says(briefing.safety()),
                };
                [briefing.headline(), second]
            }
        }
    }

    fn hints(&self, around: &ScreenContext) -> [Option<Hint>; 2] {
        let Some(JournalSummary { rotation: Ok(rotation), holder, .. }) = self.chosen() else {
            return [None, None];
        };
        let can_purge = rotation.header.account == *around.context.account()
            && rotation.has_overdue_trash(around.settings.clock.now());
        let hint = if holder.is_some() {
            Some(Hint { key: KeyCode::Enter, text: "Enter follows it." })
        } else {
            can_purge.then_some(Hint { key: KeyCode::Char('P'), text: "P empties it." })
        };
        [None, hint]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, around: &ScreenContext) {
        let inside = panel(frame, area, "Rotations");
        let width = usize::from(inside.width).saturating_sub(54).min(48);
        let heading =
            format!("{:<10}{:<20}{:<14}{}CHANGED", "ID", "STATE", "WAITING", fit("SERVICE", width));
        let row = |index: usize| match &self.rows[index] {
            None => vec![Span::styled("Start a new rotation", STRONG)],
            Some(JournalSummary { id, rotation: Err(_), .. }) => {
                vec![Span::raw(fit(id, 9) + " "), Span::styled("✗ unreadable", BAD)]
            }
            Some(JournalSummary { id, rotation: Ok(rotation), holder }) => {
                let briefing = StatusSummary::of(rotation, holder.is_some());
                let (glyph, style) = theme::of_tone(briefing.headline().tone);
                let now = around.settings.clock.now();
                vec![
                    Span::raw(fit(id, 9) + " "),
                    Span::styled(format!("{glyph:<2}{:<18}", briefing.state.word()), style),
                    Span::raw(format!(
                        "{:<14}{} {} ago",
                        briefing.waiting(now),
                        fit(&rotation.header.scope.subject(), width - 1),
                        age(rotation.changed_at(), now)
                    )),
                ]
            }
        };
        self.cursor.draw(frame, inside, heading, self.rows.len(), row);
    }

    fn bindings(&self) -> Vec<Binding<Command>> {
        let mut bindings = vec![
            on(KeyCode::Enter, "open", "Open the chosen row", Command::Open),
            letter('n', "new", "Start a new rotation", Command::New),
        ];
        let undoable = self
            .chosen()
            .is_some_and(|entry| entry.rotation.iter().any(|it| it.undoable().is_some()));
        bindings.extend(undoable.then_some(letter(
            'u',
            "undo",
            "Open it, and ask about rolling it back",
            Command::Undo,
        )));
        let trashed =
            self.chosen().is_some_and(|it| it.rotation.iter().any(|it| !it.in_trash().is_empty()));
        bindings.extend(trashed.then_some(letter(
            'P',
            "purge",
            "Open it, and ask about emptying its trash",
            Command::Purge,
        )));
        bindings.push(letter(
            'a',
            "audit",
            "Audit the region; this changes nothing",
            Command::Audit,
        ));
        bindings
    }

    fn command(&mut self, command: Command, around: &ScreenContext) -> Next<()> {
        let context = around.context.clone();
        Next::Do(match (command, self.chosen()) {
            (Command::Audit, _) => table_view::audit(None, around),
            (Command::New, _) | (_, None) => Request::load("Listing clusters", async {
                picker::clusters(context).await.map(Loaded::Above)
            }),
            (_, Some(JournalSummary { rotation: Err(problem), .. })) => {
                Request::Tell(Dialog::problem(problem).into())
            }
            (
                Command::Open,
                Some(JournalSummary { rotation: Ok(rotation), holder: Some(holder), .. }),
            ) => Request::Show(Loaded::Alone(following(rotation, holder, &context))),
            (command, Some(JournalSummary { id, .. })) => {
                let id = id.clone();
                Request::load(format!("Opening {id}"), async move {
                    let session = Session::open(&context, &id).await?;
                    let undo = Goal::back_to(Step::Create).into();
                    Ok(Loaded::Alone(match command {
                        Command::Purge => rotation::purging(session),
                        Command::Undo => rotation::reopened(session, Some(undo), &context),
                        _ => rotation::reopened(session, None, &context),
                    }))
                })
            }
        })
    }

    fn scroll(&mut self, rows: isize) {
        self.cursor.by(rows, self.rows.len());
    }
}
