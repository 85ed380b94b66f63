//! The editor's keys, and what each of them does.

use std::collections::BTreeSet;

use super::EditorScreen;
use super::dialogs;
use crate::domain::Problem;
use crate::tui::keys::{Bindings, Key, Motion, NOT_IN_FOOTER};
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::tui::screens::reports::open_inspection;
use crate::tui::screens::review::ReviewScreen;
use crate::tui::widgets::Filter;

/// What a key does in the editor.
pub(super) enum EditorAction {
    /// Runs the preflight checks and opens the review screen.
    Review,
    /// Shows the secrets' metadata and their other readers.
    Inspect,
    /// Selects or deselects the current row.
    ToggleSelection,
    /// Selects all visible rows, or deselects them if they are all selected.
    ToggleAll,
    /// Asks for the new name of one secret, or the new path of the selected secrets.
    Rename,
    /// Asks for a path to rename.
    RenamePath,
    /// Asks where the new value comes from.
    Rotate,
    /// Asks for an existing secret that the variable should reference.
    UseExistingSecret,
    /// Asks for the KMS key of the new secret.
    ChangeKmsKey,
    /// Asks for a variable to add.
    AddVariable,
    /// Plans the removal of a variable.
    RemoveVariable,
    /// Discards the edits to a row.
    Reset,
    /// Undoes the last edit.
    Undo,
    /// Leaves the editor, after a confirmation if there are edits.
    Back,
}

impl EditorScreen {
    /// Returns the keys that currently work.
    pub(super) fn bindings(&self) -> Bindings<EditorAction> {
        use EditorAction::*;
        let mut keys = Bindings::default();
        if self.change_count() > 0 {
            keys.bind(Key::Enter, Review, "review", "Review the plan (changes nothing in AWS)");
        }
        if !self.rows.is_empty() {
            let undo_label = if self.undo_stack.is_empty() { NOT_IN_FOOTER } else { "undo" };
            keys.bind(Key::Rotate, Rotate, "rotate", "Give this variable a new value");
            keys.bind(Key::Rename, Rename, "rename", "Rename this secret, or the selected secrets");
            keys.bind(
                Key::RenamePath,
                RenamePath,
                "rename path",
                "Rename all secrets under a path",
            );
            keys.bind(Key::Undo, Undo, undo_label, "Undo the last edit");
            keys.bind(Key::Select, ToggleSelection, "select", "Select this row for r, m, - or x");
            keys.bind(Key::SelectAll, ToggleAll, "all", "Select or deselect all rows");
            keys.bind(Key::RemoveVariable, RemoveVariable, NOT_IN_FOOTER, "Remove this variable");
            let description = "Use an existing secret instead";
            keys.bind(Key::UseExisting, UseExistingSecret, NOT_IN_FOOTER, description);
            let description = "Copy this secret with another KMS key";
            keys.bind(Key::Encryption, ChangeKmsKey, NOT_IN_FOOTER, description);
            keys.bind(Key::Reset, Reset, "reset", "Discard the edits to this row");
            keys.bind(Key::Inspect, Inspect, "inspect", "Show versions, ages and other readers");
            keys.list([Filter::KEY_HELP]);
        }
        let description = "Add a variable, or make a plain-text one a secret";
        keys.bind(Key::AddVariable, AddVariable, "add", description);
        keys.bind(Key::Back, Back, "back", "Leave the editor");
        keys
    }

    /// Runs `action`. If it fails, the draft is unchanged.
    pub(super) fn run_action(
        &mut self,
        action: EditorAction,
        cx: &ScreenContext,
    ) -> Result<AppRequest, Problem> {
        match action {
            EditorAction::Review => return Ok(self.open_review(cx)),
            EditorAction::Inspect => {
                let of_row = self.current_row().and_then(|row| row.services.first());
                let service = of_row.unwrap_or(&self.services[0].service.id);
                return Ok(open_inspection(service.clone(), cx.context));
            }
            EditorAction::ToggleSelection => self.toggle_selection()?,
            EditorAction::ToggleAll => self.toggle_all(),
            EditorAction::Rename => self.dialog = Some(self.rename_dialog()?),
            EditorAction::RenamePath => self.dialog = Some(self.old_path_dialog()),
            EditorAction::Rotate => self.dialog = self.value_menu()?,
            EditorAction::UseExistingSecret => {
                self.dialog = self.current_variable().map(dialogs::existing_secret_dialog);
            }
            EditorAction::ChangeKmsKey => {
                self.dialog = self.current_variable().map(dialogs::kms_key_dialog);
            }
            EditorAction::AddVariable => self.dialog = Some(dialogs::add_variable_dialog()),
            EditorAction::RemoveVariable => self.remove_variables()?,
            EditorAction::Reset => self.reset_rows()?,
            EditorAction::Undo => {
                let previous = self.undo_stack.pop().unwrap_or_default();
                self.replace_draft(previous)?;
            }
            EditorAction::Back if self.change_count() == 0 => return Ok(AppRequest::Back),
            EditorAction::Back => self.dialog = Some(dialogs::discard_edits_dialog()),
        }
        Ok(AppRequest::Nothing)
    }

    fn current_variable(&self) -> Option<String> {
        let row = self.current_row()?;
        row.usage.variable.as_ref().map(|_| row.label.clone())
    }

    fn open_review(&self, cx: &ScreenContext) -> AppRequest {
        let plan = self.draft.to_plan(&self.services, &cx.context.defaults);
        ReviewScreen::open_plan(plan, self.draft.typed_values.clone(), cx)
    }

    fn toggle_selection(&mut self) -> Result<(), Problem> {
        if let Some(&index) = self.visible.get(self.cursor.row) {
            let was_selected = self.selected.remove(&index);
            if !was_selected {
                self.rows[index].usage.rotatable_secret()?;
                self.selected.insert(index);
            }
        }
        self.cursor.move_by(Motion::Rows(1), self.visible.len());
        Ok(())
    }

    fn toggle_all(&mut self) {
        let is_selectable = |index: &usize| self.rows[*index].usage.rotatable_secret().is_ok();
        let all: BTreeSet<_> = self.visible.iter().copied().filter(is_selectable).collect();
        self.selected = if self.selected == all { BTreeSet::new() } else { all };
    }

    fn remove_variables(&mut self) -> Result<(), Problem> {
        self.edit(|editor, draft| {
            for row in editor.rows_to_edit().into_iter().filter(|row| row.usage.variable.is_some())
            {
                draft.remove_variable(&row.label);
            }
            Ok(())
        })
    }

    fn reset_rows(&mut self) -> Result<(), Problem> {
        self.edit(|editor, draft| {
            for row in editor.rows_to_edit() {
                draft.reset(row);
            }
            Ok(())
        })
    }
}
