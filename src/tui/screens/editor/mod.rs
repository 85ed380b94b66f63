//! The secrets editor, in which the operator builds a plan one edit at a time.

mod actions;
mod dialogs;
mod draft;
mod draw;
mod rows;

use std::collections::BTreeSet;

use crossterm::event::KeyEvent;
use ratatui::prelude::*;

use self::dialogs::EditorPrompt;
use self::draft::Draft;
use self::rows::Row;
use super::NOTHING_CHANGES_YET;
use crate::aws::concurrently;
use crate::context::{Context, SecretLookup, ServiceSecrets};
use crate::domain::text::{count, list};
use crate::domain::{Account, Problem, Resolved, ServiceRef};
use crate::tui::dialog::{Dialog, HasDialog};
use crate::tui::keys::{InputMode, Key, KeyHelp, Motion};
use crate::tui::screen::{AppRequest, Hint, Screen, ScreenContext};
use crate::tui::widgets::{Cursor, Filter};
use crate::view::{self, Tone};

/// Lists the secrets of some services, and collects the operator's changes to them.
pub struct EditorScreen {
    services: Vec<ServiceSecrets>,
    account: Account,
    /// The metadata of the secrets that the services reference.
    lookup: SecretLookup,
    rows: Vec<Row>,
    /// The indices of the rows that match the filter, in display order.
    visible: Vec<usize>,
    /// The indices of the rows that the operator has selected.
    selected: BTreeSet<usize>,
    draft: Draft,
    /// The draft as it was before each edit, the most recent last.
    undo_stack: Vec<Draft>,
    /// The changes that `draft` results in.
    resolved: Resolved,
    filter: Filter,
    cursor: Cursor,
    dialog: Option<Dialog<EditorPrompt>>,
}

impl EditorScreen {
    /// Returns the request that opens the editor of `services`.
    pub fn open(context: &Context, services: Vec<ServiceRef>) -> AppRequest {
        let context = context.clone();
        AppRequest::load(format!("Listing the secrets of {}", list(&services)), async move {
            Ok(AppRequest::Push(Box::new(Self::read(&context, &services).await?)))
        })
    }

    /// Reads the task definitions of the services `ids`, and the metadata of their secrets.
    async fn read(context: &Context, ids: &[ServiceRef]) -> Result<Self, Problem> {
        let reads: Vec<_> = ids.iter().map(|id| context.service_secrets(id)).collect();
        let services = concurrently(reads).await?;
        let account = context.account().clone();
        let definitions: Vec<_> = services.iter().map(|secrets| &secrets.definition).collect();
        let names: BTreeSet<_> =
            definitions.iter().flat_map(|it| it.referenced_secrets(&account)).collect();
        let lookup = context.look_up_referenced(names, &definitions).await?;
        let mut editor = Self {
            services,
            account,
            lookup,
            rows: Vec::new(),
            visible: Vec::new(),
            selected: BTreeSet::new(),
            draft: Draft::default(),
            undo_stack: Vec::new(),
            resolved: Resolved::default(),
            filter: Filter::default(),
            cursor: Cursor::default(),
            dialog: None,
        };
        editor.replace_draft(Draft::default())?;
        Ok(editor)
    }

    /// Makes `draft` the current draft and returns the previous one. If `draft` is not a valid
    /// plan, nothing changes.
    fn replace_draft(&mut self, draft: Draft) -> Result<Draft, Problem> {
        self.resolved = draft.resolve(&self.services, &self.account)?;
        self.rows = Row::all(&self.services, &self.account, draft.entries.keys());
        self.apply_filter();
        self.selected.clear();
        Ok(std::mem::replace(&mut self.draft, draft))
    }

    /// Applies `change` to the draft as one edit that can be undone. If `change` fails or the
    /// result is not a valid plan, nothing changes.
    fn edit(
        &mut self,
        change: impl FnOnce(&Self, &mut Draft) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let mut draft = self.draft.clone();
        change(self, &mut draft)?;
        let previous = self.replace_draft(draft)?;
        self.undo_stack.push(previous);
        Ok(())
    }

    fn change_count(&self) -> usize {
        self.resolved.changes.len() + self.resolved.reference_changes.len()
    }

    fn current_row(&self) -> Option<&Row> {
        let index = *self.visible.get(self.cursor.row)?;
        Some(&self.rows[index])
    }

    /// Returns the rows that an edit applies to: the selected rows, or the current row if the
    /// filter shows none of those.
    fn rows_to_edit(&self) -> Vec<&Row> {
        if !self.visible.iter().any(|index| self.selected.contains(index)) {
            self.current_row().into_iter().collect()
        } else {
            self.selected.iter().map(|&index| &self.rows[index]).collect()
        }
    }

    fn apply_filter(&mut self) {
        let matches = |index: &usize| {
            let Row { usage, label, .. } = &self.rows[*index];
            let secret = usage.reference.name().map_or("", |name| name.as_str());
            self.filter.matches(&format!("{label} {secret}"))
        };
        self.visible = (0..self.rows.len()).filter(matches).collect();
        self.cursor.keep_within(self.visible.len());
    }

    /// Returns the full name of the current row's secret, with its new name or else its metadata.
    fn describe_current_secret(&self) -> Option<String> {
        let usage = &self.current_row()?.usage;
        let name = usage.reference.name()?;
        let metadata = &self.lookup.listed.get(name)?.metadata;
        if let Some(change) = self.change_for(usage) {
            return Some(format!("{name} -> {}", change.new));
        }
        let description = format!("{name}: {}, {}", metadata.kind, metadata.tier);
        match &metadata.kms_key {
            Some(key) => Some(format!("{description}, {key}")),
            None => Some(description),
        }
    }
}

impl Screen for EditorScreen {
    fn title(&self) -> String {
        list(self.services.iter().map(|secrets| &secrets.service.id)).replace('/', " / ")
    }

    fn advice(&self, _cx: &ScreenContext) -> [view::Line; 2] {
        let next = if self.rows.is_empty() {
            Tone::Warning.line("No task definition here references a secret.")
        } else if self.change_count() == 0 {
            Tone::Plain.line("Give a variable a new value, or rename a secret or a whole path.")
        } else {
            Tone::Plain.line(format!("{} planned.", count(self.change_count(), "change")))
        };
        let detail = self.describe_current_secret().unwrap_or_else(|| NOTHING_CHANGES_YET.into());
        [next, Tone::Quiet.line(detail)]
    }

    fn hints(&self, _cx: &ScreenContext) -> [Option<Hint>; 2] {
        [Some(Hint { key: Key::Enter, text: "Press Enter to review the plan." }), None]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _cx: &ScreenContext) {
        self.draw_rows(frame, area);
        if let Some(dialog) = &mut self.dialog {
            dialog.draw(frame, area);
        }
    }

    fn key_help(&self, _cx: &ScreenContext) -> Vec<KeyHelp> {
        self.bindings().help()
    }

    fn text_to_copy(&self) -> Option<String> {
        self.current_row()?.usage.reference.name().map(ToString::to_string)
    }

    fn input_mode(&self) -> InputMode {
        match &self.dialog {
            Some(dialog) => dialog.input_mode(),
            None => self.filter.input_mode(),
        }
    }

    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest {
        if let Some(request) = self.pass_key_to_dialog(key, cx) {
            return request;
        }
        if self.filter.handle_key(key) {
            self.apply_filter();
        } else if let Some(motion) = Motion::of(key) {
            self.cursor.move_by(motion, self.visible.len());
        } else if let Some(action) = self.bindings().action_for(key) {
            match self.run_action(action, cx) {
                Ok(request) => return request,
                Err(problem) => self.dialog = Some(Dialog::problem(&problem)),
            }
        }
        AppRequest::Nothing
    }

    fn handle_click(&mut self, position: Position, _cx: &ScreenContext) {
        self.cursor.click(position);
    }

    fn handle_paste(&mut self, text: &str, _cx: &ScreenContext) {
        if let Some(dialog) = &mut self.dialog {
            dialog.handle_paste(text);
        } else {
            self.filter.handle_paste(text);
            self.apply_filter();
        }
    }
}
