//! The read-only screen that shows the results of `inspect` or `audit`.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::prelude::*;

use super::review::ReviewScreen;
use crate::context::Context;
use crate::domain::ServiceRef;
use crate::query::{AuditScope, FindingKind};
use crate::tui::dialog::Dialog;
use crate::tui::keys::{self, Bindings, InputMode, KeyHelp};
use crate::tui::screen::{AppRequest, Screen, ScreenContext};
use crate::tui::table;
use crate::tui::widgets::Cursor;
use crate::view::{self, SeveralReaders, Table, Tone, describe_audit, describe_inspection};

struct FindingsScreen {
    title: String,
    table: Table,
    cursor: Cursor,
    /// Whether the audit found orphans: unused secrets that earlier rotations left behind.
    has_orphans: bool,
    dialog: Option<Dialog<()>>,
}

#[derive(Clone)]
enum FindingsAction {
    ShowDetails,
    Sweep,
    Back,
}

/// Returns the request that inspects the secrets of `service` and shows the results.
pub fn open_inspection(service: ServiceRef, cx: &ScreenContext) -> AppRequest {
    let context = cx.context.clone();
    AppRequest::load("Searching for other readers", async move {
        let inspection = context.inspect(&service, &context.defaults.cleanup.regions).await?;
        let title = format!("{} / {}", service.cluster, service.name);
        let table = describe_inspection(&inspection, SeveralReaders::Count, context.clock.now());
        Ok(AppRequest::Push(Box::new(FindingsScreen::new(title, table))))
    })
}

/// Returns the request that audits `cluster`, or all clusters if `None`, and shows the results.
pub fn open_audit(cluster: Option<String>, cx: &ScreenContext) -> AppRequest {
    let context = cx.context.clone();
    let commands = cx.settings.commands.clone();
    AppRequest::load("Auditing", async move {
        let title = cluster.clone().unwrap_or_else(|| "All clusters".into());
        let regions = context.defaults.cleanup.regions.clone();
        let audit = context.audit(&AuditScope { cluster, regions, ..Default::default() }).await?;
        let table = describe_audit(&audit, context.account(), &commands);
        let mut screen = FindingsScreen::new(title, table);
        screen.has_orphans = audit
            .findings
            .iter()
            .any(|finding| finding.kind == FindingKind::Orphan && finding.needs_action);
        Ok(AppRequest::Push(Box::new(screen)))
    })
}

/// Returns the request that plans the deletion of the orphans and opens its review.
fn open_sweep(context: Context) -> AppRequest {
    AppRequest::load("Searching for orphans", async move {
        let cleanup = context.defaults.cleanup.for_sweep();
        match context.propose_sweep(&[], cleanup).await? {
            Some(proposal) => Ok(AppRequest::Push(Box::new(ReviewScreen::new(proposal)))),
            None => {
                let lines = vec![Tone::Plain.line("None of the orphans can be deleted yet.")];
                Ok(AppRequest::show_notice(Dialog::notice("Nothing to sweep", lines)))
            }
        }
    })
}

impl FindingsScreen {
    fn new(title: String, table: Table) -> Self {
        Self { title, table, cursor: Cursor::default(), has_orphans: false, dialog: None }
    }

    fn bindings(&self) -> Bindings<FindingsAction> {
        let mut keys = Bindings::default();
        let description = "Show all details of the current row";
        keys.key(KeyCode::Enter, FindingsAction::ShowDetails, "details", description);
        if self.has_orphans {
            let description = "Review deleting unused secrets left by earlier rotations";
            keys.letter('S', FindingsAction::Sweep, "sweep orphans", description);
        }
        keys.back(FindingsAction::Back);
        keys
    }

    fn run_action(&mut self, action: FindingsAction, cx: &ScreenContext) -> AppRequest {
        match action {
            FindingsAction::ShowDetails => {
                self.dialog = Some(table::details_dialog(&self.table, &self.cursor, &[]));
                AppRequest::Nothing
            }
            FindingsAction::Sweep => open_sweep(cx.context.clone()),
            FindingsAction::Back => AppRequest::Back,
        }
    }
}

impl Screen for FindingsScreen {
    fn title(&self) -> String {
        self.title.clone()
    }

    fn advice(&self, _cx: &ScreenContext) -> [view::Line; 2] {
        [
            Tone::Plain.line("Move to a row to see its details."),
            Tone::Quiet.line("This screen reads no secret values and changes nothing."),
        ]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _cx: &ScreenContext) {
        table::draw(frame, area, &self.table, &mut self.cursor, &[]);
        if let Some(dialog) = &mut self.dialog {
            dialog.draw(frame, area);
        }
    }

    fn key_help(&self) -> Vec<KeyHelp> {
        self.bindings().help()
    }

    fn input_mode(&self) -> InputMode {
        self.dialog.as_ref().map_or(InputMode::Bindings, Dialog::input_mode)
    }

    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest {
        if let Some(dialog) = &mut self.dialog {
            if dialog.handle_key(key).is_some() {
                self.dialog = None;
            }
        } else if let Some(rows) = keys::scroll_distance(key) {
            self.cursor.move_by(rows, self.table.rows.len());
        } else if let Some(action) = self.bindings().action_for(key) {
            return self.run_action(action, cx);
        }
        AppRequest::Nothing
    }
}
