//! The views of `inspect` and `audit`, which change nothing.

use crossterm::event::KeyCode;
use ratatui::prelude::*;

use super::page::Next;
use super::review::Review;
use super::{Loaded, Request, Screen, ScreenContext, page};
use crate::domain::ServiceRef;
use crate::query::AuditScope;
use crate::tui::keys::{Binding, letter, on};
use crate::tui::table;
use crate::tui::widgets::Cursor;
use crate::view::{self, Table, Tone, describe_audit, describe_inspection};

struct Survey {
    place: String,
    table: Table,
    cursor: Cursor,
    has_orphans: bool,
}

enum Command {
    Details,
    Sweep,
    Back,
}

pub fn inspect(service: ServiceRef, around: &ScreenContext) -> Request {
    let context = around.context.clone();
    Request::load("Looking for other readers", async move {
        let inspection = context.inspect(&service, &context.defaults.cleanup.regions).await?;
        let table = describe_inspection(&inspection, context.clock.now());
        Ok(Survey::of(format!("{} / {}", service.cluster, service.name), table, false))
    })
}

pub fn audit(cluster: Option<String>, around: &ScreenContext) -> Request {
    let (context, commands) = (around.context.clone(), around.settings.commands.clone());
    Request::load("Auditing", async move {
        let place = cluster.clone().unwrap_or_else(|| "Every cluster".into());
        let audit = context
            .audit(&AuditScope {
                cluster,
                regions: context.defaults.cleanup.regions.clone(),
                ..AuditScope::default()
            })
            .await?;
        let has_orphans = audit.findings.iter().any(|it| it.kind == "orphan" && it.needs_action);
        Ok(Survey::of(place, describe_audit(&audit, context.account(), &commands), has_orphans))
    })
}

impl Survey {
    fn of(place: String, table: Table, has_orphans: bool) -> Loaded {
        Loaded::Above(page(Self { place, table, cursor: Cursor::default(), has_orphans }))
    }
}

impl Screen for Survey {
    type Command = Command;
    type Question = ();

    fn place(&self) -> String {
        self.place.clone()
    }

    fn advice(&self, _: &ScreenContext) -> [view::Line; 2] {
        [
            Tone::Plain.says("Choose a row to read more about it."),
            Tone::Quiet.says("This view reads no value, and changes nothing."),
        ]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _: &ScreenContext) {
        table::draw(frame, area, &self.table, &mut self.cursor, &[]);
    }

    fn bindings(&self) -> Vec<Binding<Command>> {
        let sweep = letter('S', "sweep", "Review the deletion of the orphans", Command::Sweep);
        let mut bindings =
            vec![on(KeyCode::Enter, "details", "Show all the details", Command::Details)];
        bindings.extend(self.has_orphans.then_some(sweep));
        bindings.push(on(KeyCode::Esc, "back", "Go back", Command::Back));
        bindings.push(letter('u', "", "Undo the last choice, as esc does", Command::Back));
        bindings
    }

    fn command(&mut self, command: Command, around: &ScreenContext) -> Next<()> {
        let context = around.context.clone();
        match command {
            Command::Details => Next::Ask(table::details(&self.table, &self.cursor, &[])),
            Command::Back => Request::Back.into(),
            Command::Sweep => Next::Do(Request::load("Looking for orphans", async move {
                Ok(
                    match context.propose_sweep(&[], context.defaults.cleanup.for_a_sweep()).await?
                    {
                        Some(sweep) => Loaded::Above(page(Review::new(sweep))),
                        None => Loaded::Text(
                            "Sweep".into(),
                            vec![Tone::Plain.says("No orphan may be deleted yet.")],
                        ),
                    },
                )
            })),
        }
    }

    fn scroll(&mut self, rows: isize) {
        self.cursor.by(rows, self.table.rows.len());
    }
}
