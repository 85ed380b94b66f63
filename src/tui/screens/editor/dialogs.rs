//! The editor's dialogs, and the edits that their replies lead to.

use super::EditorScreen;
use super::draft::Draft;
use super::rows::Row;
use crate::domain::text::list;
use crate::domain::{Problem, Rename, SecretName, SecretValue, ValueSource, common_path};
use crate::tui::dialog::{Choice, Dialog, HasDialog, Reply};
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::tui::screens::value_menu::{NextStep, ValueChoice, value_menu};
use crate::view::Tone;

/// What a dialog in the editor asks for.
#[derive(Clone)]
pub enum EditorPrompt {
    /// The new name of the secret `old`.
    NewName { old: SecretName },
    /// The path to rename.
    OldPath,
    /// The new path for the secrets under `old`.
    NewPath { old: String },
    /// Where the new values of these rows come from.
    Source(Vec<Row>, ValueChoice),
    /// The new value of the first of these rows. The others are asked for next.
    Value(Vec<Row>),
    /// The existing secret that `variable` should reference.
    ExistingSecret { variable: String },
    /// The KMS key for the new secret of `variable`.
    KmsKey { variable: String },
    /// The name of a variable to add.
    AddedVariable,
    /// The name of the secret for `variable`, which is being added.
    AddedSecretName { variable: String },
    /// Confirmation to leave the editor and lose the edits.
    DiscardEdits,
}

/// Returns the dialog that asks which existing secret `variable` should reference.
pub(super) fn existing_secret_dialog(variable: String) -> Dialog<EditorPrompt> {
    let text = format!("Enter the name of the existing secret that {variable} should use.");
    Dialog::ask("Use an existing secret", &text, "/", EditorPrompt::ExistingSecret { variable })
}

/// Returns the dialog that asks for the KMS key of the new secret of `variable`.
pub(super) fn kms_key_dialog(variable: String) -> Dialog<EditorPrompt> {
    let text = format!("Enter the KMS key that should encrypt the new secret for {variable}.");
    Dialog::ask("Change the KMS key", &text, "alias/", EditorPrompt::KmsKey { variable })
}

/// Returns the dialog that asks for the name of a variable to add.
pub(super) fn add_variable_dialog() -> Dialog<EditorPrompt> {
    let text = "Enter the name of the variable. If the task definition already has it in plain \
                text, its value is moved to a secret.";
    Dialog::ask("Add a variable (1 of 2)", text, "", EditorPrompt::AddedVariable)
}

/// Returns the dialog that confirms leaving the editor.
pub(super) fn discard_edits_dialog() -> Dialog<EditorPrompt> {
    let lines = vec![Tone::Plain.line("Your edits will be lost. Nothing has been changed in AWS.")];
    let choices = vec![Choice::yes("Discard the edits", EditorPrompt::DiscardEdits)];
    Dialog::choice("Leave the editor?", lines, choices)
}

fn new_path_dialog(old: String) -> Dialog<EditorPrompt> {
    let lines = vec![
        Tone::Plain.line(format!("Enter the new path for {old}. The values stay the same.")),
        Tone::Quiet.line("Edit the old path below, or press Ctrl-U to clear it."),
    ];
    let initial = old.clone();
    Dialog::text("Rename a path: to (2 of 2)", lines, &initial, EditorPrompt::NewPath { old })
}

impl EditorScreen {
    /// Returns the dialog that asks for one secret's new name, or for several secrets' new path.
    pub(super) fn rename_dialog(&self) -> Result<Dialog<EditorPrompt>, Problem> {
        let [Row { usage, .. }] = self.rows_to_edit()[..] else {
            return Ok(new_path_dialog(self.common_path()));
        };
        let old = usage.rotatable_secret()?;
        let text = format!("Enter the new name for {old}. The value stays the same.");
        let initial = self.draft.renames.get(old).unwrap_or(old);
        let prompt = EditorPrompt::NewName { old: old.clone() };
        Ok(Dialog::ask("Rename a secret", &text, initial.as_str(), prompt))
    }

    /// Returns the dialog that asks which path to rename.
    pub(super) fn old_path_dialog(&self) -> Dialog<EditorPrompt> {
        let text =
            "Enter the path to rename. All secrets in this list that are under it are renamed.";
        let initial = self.common_path();
        Dialog::ask("Rename a path: from (1 of 2)", text, &initial, EditorPrompt::OldPath)
    }

    fn added_secret_name_dialog(&self, variable: String) -> Dialog<EditorPrompt> {
        let text = format!(
            "Enter the name of the new secret for {variable}. A plain-text variable keeps its \
             value. Otherwise a value is generated, unless you press r on its row to type one."
        );
        let initial = self.common_path() + &variable.to_lowercase();
        let prompt = EditorPrompt::AddedSecretName { variable };
        Dialog::ask("Add a variable (2 of 2)", &text, &initial, prompt)
    }

    /// Returns the longest path that contains the secrets of all the rows to edit.
    fn common_path(&self) -> String {
        common_path(self.rows_to_edit().into_iter().filter_map(|row| row.usage.reference.name()))
    }

    /// Returns the menu of the sources for the new values of the rows to edit, if there are any.
    pub(super) fn value_menu(&self) -> Result<Option<Dialog<EditorPrompt>>, Problem> {
        let rows: Vec<_> = self.rows_to_edit().into_iter().cloned().collect();
        let labels: Vec<_> = rows.iter().map(Row::editable_label).collect::<Result<_, _>>()?;
        let lines = vec![Tone::Heading.line(list(labels))];
        let prompt = |choice| EditorPrompt::Source(rows.clone(), choice);
        let menu = value_menu("Where does the new value come from?", lines, rows.len(), prompt);
        Ok((!rows.is_empty()).then_some(menu))
    }

    fn use_source(&mut self, rows: Vec<Row>, source: &ValueSource) -> Result<(), Problem> {
        if *source == ValueSource::Prompt {
            self.ask_for_values(rows);
            return Ok(());
        }
        self.edit(|_, draft| {
            for row in &rows {
                draft.typed_values.remove(&row.label);
                draft.new_secret_entry(&row.label).value = Some(source.clone());
            }
            Ok(())
        })
    }

    fn ask_for_values(&mut self, rows: Vec<Row>) {
        let label = rows.first().map(|row| row.label.clone());
        self.dialog = label.map(|label| Dialog::secret(&label, EditorPrompt::Value(rows)));
    }

    fn handle_text(&mut self, prompt: EditorPrompt, text: String) -> Result<(), Problem> {
        match prompt {
            EditorPrompt::NewName { old } => self.edit(|_, draft| {
                draft.renames.insert(old, SecretName::parse(&text)?);
                Ok(())
            }),
            EditorPrompt::OldPath => self.choose_old_path(with_trailing_slash(&text)),
            EditorPrompt::NewPath { old } => self.rename_path(&old, &with_trailing_slash(&text)),
            EditorPrompt::ExistingSecret { variable } => self.edit(|_, draft| {
                draft.use_existing_secret(&variable, SecretName::parse(&text)?);
                Ok(())
            }),
            EditorPrompt::KmsKey { variable } => self.edit(|_, draft| {
                draft.new_secret_entry(&variable).kms_key = Some(text);
                Ok(())
            }),
            EditorPrompt::AddedVariable => {
                self.dialog = Some(self.added_secret_name_dialog(text));
                Ok(())
            }
            EditorPrompt::AddedSecretName { variable } => self.add_variable(&variable, &text),
            EditorPrompt::Source(rows, choice) => self.use_source(rows, &choice.parse(&text)?),
            EditorPrompt::Value(_) | EditorPrompt::DiscardEdits => Ok(()),
        }
    }

    fn choose_old_path(&mut self, old: String) -> Result<(), Problem> {
        // A trial rename checks that the path is valid and contains at least one secret.
        let usages = self.rows.iter().map(|row| &row.usage);
        Draft::default().rename_matching(Rename::parse(&old, &old)?, usages)?;
        self.selected.clear();
        self.dialog = Some(new_path_dialog(old));
        Ok(())
    }

    /// Renames the path of the selected rows, or of all rows if none is selected.
    fn rename_path(&mut self, old: &str, new: &str) -> Result<(), Problem> {
        self.edit(|editor, draft| {
            let rows: Vec<_> = if editor.selected.is_empty() {
                editor.rows.iter().collect()
            } else {
                editor.rows_to_edit()
            };
            draft.rename_matching(Rename::parse(old, new)?, rows.into_iter().map(|row| &row.usage))
        })
    }

    fn set_typed_value(&mut self, row: &Row, value: SecretValue) -> Result<(), Problem> {
        let Row { usage, label, .. } = row;
        self.edit(|editor, draft| {
            let listing = usage.reference.name().and_then(|name| editor.lookup.listed.get(name));
            let tier = listing.map(|listing| listing.metadata.tier).unwrap_or_default();
            value.validate(label, tier)?;
            draft.new_secret_entry(label).value = Some(ValueSource::Prompt);
            draft.typed_values.insert(label.clone(), value);
            Ok(())
        })
    }

    fn add_variable(&mut self, variable: &str, secret_name: &str) -> Result<(), Problem> {
        self.edit(|editor, draft| {
            let mut definitions = editor.services.iter().map(|secrets| &secrets.definition);
            let is_plain_text =
                definitions.any(|it| it.expose_plain_values(variable, None).next().is_some());
            let source = if is_plain_text {
                ValueSource::PlainText
            } else {
                ValueSource::Generate(Default::default())
            };
            let entry = draft.new_secret_entry(variable);
            entry.value = Some(source);
            entry.name = Some(SecretName::parse(secret_name)?);
            Ok(())
        })
    }
}

impl HasDialog for EditorScreen {
    type Prompt = EditorPrompt;

    fn dialog(&mut self) -> &mut Option<Dialog<EditorPrompt>> {
        &mut self.dialog
    }

    fn handle_reply(
        &mut self,
        reply: Reply<EditorPrompt>,
        _cx: &ScreenContext,
    ) -> Result<AppRequest, Problem> {
        match reply {
            Reply::Chose(EditorPrompt::DiscardEdits) => return Ok(AppRequest::Back),
            Reply::Chose(EditorPrompt::Source(rows, choice)) => {
                match choice.next_step(EditorPrompt::Source(rows.clone(), choice)) {
                    NextStep::Use(source) => self.use_source(rows, &source)?,
                    NextStep::Ask(dialog) => self.dialog = Some(*dialog),
                }
            }
            Reply::Typed(prompt, text) => self.handle_text(prompt, text)?,
            Reply::TypedSecret(EditorPrompt::Value(mut rows), value) => {
                self.set_typed_value(&rows.remove(0), value)?;
                self.ask_for_values(rows);
            }
            _ => {}
        }
        Ok(AppRequest::Nothing)
    }
}

fn with_trailing_slash(path: &str) -> String {
    if path.ends_with('/') || path.is_empty() { path.into() } else { format!("{path}/") }
}
