//! Opens what `inspect` and `report` print. None of it reads a value or changes anything.

use crossterm::event::KeyEvent;
use jiff::Timestamp;
use ratatui::prelude::*;

use super::files::{csv_dialog, save_csv};
use crate::context::Context;
use crate::domain::text::{count, list};
use crate::domain::{Problem, ServiceRef};
use crate::report::{audit_trail, change_log};
use crate::tui::dialog::{Dialog, HasDialog, Reply};
use crate::tui::keys::{Bindings, InputMode, Key, KeyHelp};
use crate::tui::screen::{AppRequest, Screen, ScreenContext};
use crate::tui::table_view::TableView;
use crate::tui::widgets::Filter;
use crate::view::{
    self, AuditTrail, ChangeEntry, ChangeLog, Row, SeveralReaders, StatusSummary, Table, Tone,
    describe_inspection,
};

/// Returns the request that shows the report of the rotation `id`.
pub fn open_report(id: &str, is_running: bool, cx: &ScreenContext) -> AppRequest {
    let (id, store) = (id.to_owned(), cx.context.store.clone());
    let commands = cx.settings.commands.clone();
    AppRequest::load("Reading the journal", async move {
        let replay = store.read(&id).await?;
        let summary = StatusSummary::new(&replay.rotation, is_running);
        let trail = AuditTrail::from_journal(&replay.rotation.stored_header, &replay.records);
        let markdown = audit_trail::markdown(&summary, &trail, &commands);
        let title = format!("Report of rotation {id}");
        Ok(AppRequest::show_notice(Dialog::copyable(
            title,
            display_markdown(&markdown),
            markdown.join("\n"),
        )))
    })
}

/// Returns the lines of a report without the markup that only a Markdown renderer needs.
fn display_markdown(markdown: &[String]) -> Vec<view::Line> {
    let mut is_code = false;
    let mut lines = Vec::new();
    for line in markdown {
        if line.starts_with("```") {
            is_code = !is_code;
        } else if is_code {
            lines.push(Tone::Plain.line(line));
        } else if let Some(heading) = line.strip_prefix('#') {
            lines.push(Tone::Heading.line(unescape(heading.trim_start_matches(['#', ' ']))));
        } else if !line.starts_with("|--") {
            lines.push(Tone::Plain.line(unescape(line)));
        }
    }
    lines
}

fn unescape(markdown: &str) -> String {
    let parts: Vec<_> = markdown.split("\\\\").map(|part| part.replace('\\', "")).collect();
    parts.join("\\")
}

/// Returns the request that inspects the secrets of `service` and shows the results.
pub fn open_inspection(service: ServiceRef, context: &Context) -> AppRequest {
    let context = context.clone();
    AppRequest::load("Searching for other readers", async move {
        let inspection = context.inspect(&service, &context.defaults.cleanup.regions).await?;
        let title = format!("{} / {}", service.cluster, service.name);
        let table = describe_inspection(&inspection, SeveralReaders::Count, context.clock.now());
        Ok(TableScreen::push(title, table, None))
    })
}

/// Returns the request that lists each secret that a rotation has changed `since` then.
pub fn open_change_log(since: Timestamp, context: &Context) -> AppRequest {
    let store = context.store.clone();
    AppRequest::load("Reading the journals", async move {
        let journals = store.list().await?;
        let log = ChangeLog::new(&journals, since);
        let warning = change_log::incomplete_warning(&log);
        let table = Table {
            title: format!("{} since {}", count(log.entries.len(), "change"), date(since)),
            heading: &["DATE", "SECRET", "CHANGE", "OLD SECRET"],
            rows: log.entries.iter().rev().map(change_row).collect(),
            notes: warning.into_iter().map(|text| Tone::Unknown.line(text)).collect(),
        };
        Ok(TableScreen::push("Report".into(), table, Some(change_log::csv(&log))))
    })
}

fn date(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d").to_string()
}

fn change_row(entry: &ChangeEntry) -> Row {
    let header = &entry.rotation.header;
    let name = entry.new.or(entry.old).map(ToString::to_string).unwrap_or_default();
    let old_secret =
        entry.old_secret.map_or("", |state| if state.is_gone() { "gone" } else { "exists" });
    let old =
        entry.old.zip(entry.old_secret).map(|(name, state)| format!("{name} ({})", state.as_str()));
    let change = match (entry.is_undone, entry.is_deployed()) {
        (true, _) => "rolled back",
        (false, false) => "not deployed",
        (false, true) => entry.kind.as_str(),
    };
    let rotation = format!("{} ({}), {}", header.id, entry.state.as_str(), list(entry.workloads()));
    let facts = [
        ("What", entry.describe_change()),
        ("Old", old.unwrap_or_default()),
        ("When", format!("{:.0}", entry.at)),
        ("By", header.by.to_string()),
        ("In", rotation),
        ("Note", entry.notes()),
    ];
    let known = facts.iter().filter(|(_, text)| !text.is_empty());
    let details = known.flat_map(|(label, text)| view::Line::labelled(label, [text.as_str()]));
    Row {
        tone: if entry.is_undone { Tone::Undone } else { Tone::Plain },
        cells: vec![date(entry.at), name, change.into(), old_secret.into()],
        details: details.collect(),
    }
}

/// A table, with the details of its current row.
pub struct TableScreen {
    title: String,
    table: TableView<()>,
    /// The table as lines of CSV, if it can be saved.
    csv: Option<Vec<String>>,
    dialog: Option<Dialog<()>>,
}

enum TableAction {
    ShowDetails,
    Save,
    Back,
}

impl TableScreen {
    /// Returns the request that shows `rows`. With `csv`, the screen offers to save those lines.
    pub fn push(title: String, rows: Table, csv: Option<Vec<String>>) -> AppRequest {
        let mut table = TableView::new("");
        table.replace(rows, std::iter::repeat(()));
        AppRequest::Push(Box::new(Self { title, table, csv, dialog: None }))
    }

    fn bindings(&self) -> Bindings<TableAction> {
        let mut keys = Bindings::default();
        let description = "Show all details of the current row";
        keys.bind(Key::Enter, TableAction::ShowDetails, "details", description);
        if self.csv.is_some() {
            keys.bind(Key::Save, TableAction::Save, "save CSV", "Save the whole report as CSV");
        }
        keys.list([Filter::KEY_HELP]);
        keys.bind(Key::Back, TableAction::Back, "back", "Go back");
        keys
    }
}

impl HasDialog for TableScreen {
    type Prompt = ();

    fn dialog(&mut self) -> &mut Option<Dialog<()>> {
        &mut self.dialog
    }

    fn handle_reply(&mut self, reply: Reply<()>, _: &ScreenContext) -> Result<AppRequest, Problem> {
        match (reply, &self.csv) {
            (Reply::Typed((), path), Some(csv)) => save_csv(&path, csv),
            _ => Ok(AppRequest::Nothing),
        }
    }
}

impl Screen for TableScreen {
    fn title(&self) -> String {
        self.title.clone()
    }

    fn advice(&self, _cx: &ScreenContext) -> [view::Line; 2] {
        [
            Tone::Plain.line(match self.table.current() {
                Some(()) => "Move to a row to see its details.",
                None => "There is nothing to list.",
            }),
            Tone::Quiet.line("This screen reads no secret values and changes nothing."),
        ]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _cx: &ScreenContext) {
        self.table.draw(frame, area);
        if let Some(dialog) = &mut self.dialog {
            dialog.draw(frame, area);
        }
    }

    fn key_help(&self, _cx: &ScreenContext) -> Vec<KeyHelp> {
        self.bindings().help()
    }

    fn text_to_copy(&self) -> Option<String> {
        self.table.current_cells().map(|cells| cells.join(" "))
    }

    fn input_mode(&self) -> InputMode {
        self.dialog.as_ref().map_or(self.table.input_mode(), Dialog::input_mode)
    }

    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest {
        if let Some(request) = self.pass_key_to_dialog(key, cx) {
            return request;
        }
        if self.table.handle_key(key) {
            return AppRequest::Nothing;
        }
        match self.bindings().action_for(key) {
            Some(TableAction::ShowDetails) => self.dialog = Some(self.table.details_dialog()),
            Some(TableAction::Save) => self.dialog = Some(csv_dialog("changes.csv", ())),
            Some(TableAction::Back) => return AppRequest::Back,
            None => {}
        }
        AppRequest::Nothing
    }

    fn handle_paste(&mut self, text: &str, _cx: &ScreenContext) {
        match &mut self.dialog {
            Some(dialog) => dialog.handle_paste(text),
            None => self.table.handle_paste(text),
        }
    }

    fn handle_click(&mut self, position: Position, _cx: &ScreenContext) {
        self.table.handle_click(position);
    }
}
