//! The editor's dialogs, and the edits that their replies lead to.

use super::EditorScreen;
use super::draft::Draft;
use crate::domain::{Problem, Rename, SecretName, SecretValue, Usage, ValueSource};
use crate::tui::dialog::{Choice, Dialog, Reply};
use crate::tui::screen::AppRequest;
use crate::view::Tone;

/// What a dialog in the editor asks for.
#[derive(Clone)]
pub(super) enum EditorPrompt {
    /// The new name of the secret `old`.
    NewName { old: SecretName },
    /// The path to rename.
    OldPath,
    /// The new path for the secrets under `old`.
    NewPath { old: String },
    /// The new value for this row.
    Value(Box<Usage>),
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

fn text_dialog(
    title: &str,
    instruction: &str,
    initial: &str,
    prompt: EditorPrompt,
) -> Dialog<EditorPrompt> {
    Dialog::text(title, vec![Tone::Plain.line(instruction)], initial, prompt)
}

/// Returns the dialog that asks which existing secret `variable` should reference.
pub(super) fn existing_secret_dialog(variable: String) -> Dialog<EditorPrompt> {
    let text = format!("Enter the name of the existing secret that {variable} should use.");
    text_dialog("Use an existing secret", &text, "/", EditorPrompt::ExistingSecret { variable })
}

/// Returns the dialog that asks for the KMS key of the new secret of `variable`.
pub(super) fn kms_key_dialog(variable: String) -> Dialog<EditorPrompt> {
    let text = format!("Enter the KMS key that should encrypt the new secret for {variable}.");
    text_dialog("Change the KMS key", &text, "alias/", EditorPrompt::KmsKey { variable })
}

/// Returns the dialog that asks for the name of a variable to add.
pub(super) fn add_variable_dialog() -> Dialog<EditorPrompt> {
    let text = "Enter the name of the variable. If the task definition already has it in plain \
                text, its value is moved to a secret.";
    text_dialog("Add a variable (1 of 2)", text, "", EditorPrompt::AddedVariable)
}

/// Returns the dialog that confirms leaving the editor.
pub(super) fn discard_edits_dialog() -> Dialog<EditorPrompt> {
    let lines = vec![Tone::Plain.line("Your edits will be lost. Nothing has been changed in AWS.")];
    let choices = vec![Choice::new('y', "discard edits", EditorPrompt::DiscardEdits)];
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
        let [usage] = self.rows_to_edit()[..] else {
            return Ok(new_path_dialog(self.common_path()));
        };
        let old = usage.rotatable_secret()?;
        let text = format!("Enter the new name for {old}. The value stays the same.");
        let initial = self.draft.renames.get(old).unwrap_or(old);
        let prompt = EditorPrompt::NewName { old: old.clone() };
        Ok(text_dialog("Rename a secret", &text, initial.as_str(), prompt))
    }

    /// Returns the dialog that asks which path to rename.
    pub(super) fn old_path_dialog(&self) -> Dialog<EditorPrompt> {
        let text = "Enter the path to rename. All of this service's secrets under it are renamed.";
        let initial = self.common_path();
        text_dialog("Rename a path: from (1 of 2)", text, &initial, EditorPrompt::OldPath)
    }

    fn added_secret_name_dialog(&self, variable: String) -> Dialog<EditorPrompt> {
        let text = format!(
            "Enter the name of the new secret for {variable}. A plain-text variable keeps its \
             value. Otherwise a value is generated, unless you press t on its row to type one."
        );
        let initial = self.common_path() + &variable.to_lowercase();
        let prompt = EditorPrompt::AddedSecretName { variable };
        text_dialog("Add a variable (2 of 2)", &text, &initial, prompt)
    }

    /// Returns the longest path that contains the secrets of all the rows to edit.
    fn common_path(&self) -> String {
        let names = self.rows_to_edit().into_iter().filter_map(|usage| usage.reference.name());
        let paths: Vec<_> = names.map(|name| name.path()).collect();
        let first = paths.first().map_or("/", String::as_str);
        for (slash, _) in first.rmatch_indices('/') {
            let prefix = &first[..=slash];
            if paths.iter().all(|path| path.starts_with(prefix)) {
                return prefix.into();
            }
        }
        "/".into()
    }

    /// Acts on the reply to a dialog. If this fails, the dialog stays open and shows the error.
    pub(super) fn handle_reply(
        &mut self,
        reply: Reply<EditorPrompt>,
    ) -> Result<AppRequest, Problem> {
        match reply {
            Reply::Chose(EditorPrompt::DiscardEdits) => return Ok(AppRequest::Back),
            Reply::Typed(prompt, text) => self.handle_text(prompt, text)?,
            Reply::TypedSecret(EditorPrompt::Value(usage), value) => {
                self.set_typed_value(&usage, value)?;
            }
            _ => {}
        }
        Ok(AppRequest::Nothing)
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
            EditorPrompt::Value(_) | EditorPrompt::DiscardEdits => Ok(()),
        }
    }

    fn choose_old_path(&mut self, old: String) -> Result<(), Problem> {
        // A trial rename checks that the path is valid and contains at least one secret.
        Draft::default().rename_matching(Rename::parse(&old, &old)?, self.rows.iter())?;
        self.selected.clear();
        self.dialog = Some(new_path_dialog(old));
        Ok(())
    }

    /// Renames the path of the selected rows, or of all rows if none is selected.
    fn rename_path(&mut self, old: &str, new: &str) -> Result<(), Problem> {
        self.edit(|editor, draft| {
            let rows = if editor.selected.is_empty() {
                editor.rows.iter().collect()
            } else {
                editor.rows_to_edit()
            };
            draft.rename_matching(Rename::parse(old, new)?, rows.into_iter())
        })
    }

    fn set_typed_value(&mut self, usage: &Usage, value: SecretValue) -> Result<(), Problem> {
        self.edit(|editor, draft| {
            let listing = usage.reference.name().and_then(|name| editor.lookup.listed.get(name));
            let tier = listing.map(|listing| listing.metadata.tier).unwrap_or_default();
            value.validate(usage.label(), tier)?;
            draft.new_secret_entry(usage.label()).value = Some(ValueSource::Prompt);
            draft.typed_values.insert(usage.label().into(), value);
            Ok(())
        })
    }

    fn add_variable(&mut self, variable: &str, secret_name: &str) -> Result<(), Problem> {
        self.edit(|editor, draft| {
            let definition = &editor.service_secrets.definition;
            let is_plain_text = definition.expose_plain_values(variable, None).next().is_some();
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

fn with_trailing_slash(path: &str) -> String {
    if path.ends_with('/') || path.is_empty() { path.into() } else { format!("{path}/") }
}
