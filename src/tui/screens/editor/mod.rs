//! The secrets editor: it builds the same plan that flags do.

mod commands;
mod draft;
mod rows;

use std::collections::BTreeSet;

use crossterm::event::KeyCode;
use ratatui::prelude::*;

use self::draft::Draft;
use super::page::{Hint, Next};
use super::{Request, Screen, ScreenContext};
use crate::context::{Context, SecretLookup, ServiceSecrets};
use crate::domain::text::count;
use crate::domain::{
    Account, ErrorKind, Problem, Rename, Resolved, SecretListing, SecretName, ServiceRef, Usage,
    ValueSource,
};
use crate::tui::dialog::{Dialog, Reply};
use crate::tui::keys::{Binding, letter, on};
use crate::tui::widgets::{Cursor, Filter};
use crate::view::{self, Tone};

pub struct Editor {
    subject: ServiceSecrets,
    here: Account,
    parameters: SecretLookup,
    /// Each variable once, however many containers have it.
    rows: Vec<Usage>,
    shown: Vec<usize>,
    selected: BTreeSet<usize>,
    draft: Draft,
    earlier: Vec<Draft>,
    resolved: Resolved,
    filter: Filter,
    cursor: Cursor,
}

pub enum Command {
    Review,
    Inspect,
    Select,
    SelectAll,
    Rename,
    RenamePath,
    Generate,
    Type,
    Refer,
    Key,
    Add,
    Remove,
    Clear,
    Undo,
    Filter,
    Back,
}

#[derive(Clone)]
pub enum Question {
    NewName(SecretName),
    OldPath,
    NewPath(String),
    Value(Box<Usage>),
    Refer(String),
    Key(String),
    Variable,
    AddedName(String),
    Discard,
}

impl Editor {
    pub async fn open(context: &Context, service: &ServiceRef) -> Result<Self, Problem> {
        let subject = context.subject(service).await?;
        let (here, parameters) = (
            context.account().clone(),
            context.look_up(subject.definition.parameters(context.account())).await?,
        );
        let (rows, shown, selected, draft, earlier, resolved, filter, cursor) = Default::default();
        let mut editor = Self {
            subject,
            here,
            parameters,
            rows,
            shown,
            selected,
            draft,
            earlier,
            resolved,
            filter,
            cursor,
        };
        editor.adopt(Draft::default()).map(|_| editor)
    }

    /// Takes `draft` as the current one, and gives the one before.
    fn adopt(&mut self, draft: Draft) -> Result<Draft, Problem> {
        self.resolved = draft.resolve(&self.subject, &self.here)?;
        let mut usages = self.subject.usages.clone();
        let added = draft
            .entries
            .keys()
            .filter(|it| !self.subject.usages.iter().any(|usage| usage.is_for(it, None)));
        usages.extend(added.map(|variable| Usage::added(variable)));
        self.rows = Usage::distinct(usages);
        self.shown = self.filter.rank(self.rows.iter().map(Usage::label));
        self.selected.clear();
        Ok(std::mem::replace(&mut self.draft, draft))
    }

    fn planned(&self) -> usize {
        self.resolved.changes.len() + self.resolved.rewires.len()
    }

    fn ask(title: &str, text: String, initial: &str, question: Question) -> Next<Question> {
        Next::Ask(Dialog::text(title, vec![Tone::Plain.says(text)], initial, question))
    }

    fn current(&self) -> Option<&Usage> {
        Some(&self.rows[*self.shown.get(self.cursor.row)?])
    }

    /// The selected rows, or else the current one.
    fn chosen(&self) -> Vec<&Usage> {
        match self.selected.is_empty() {
            true => Vec::from_iter(self.current()),
            false => self.selected.iter().map(|&index| &self.rows[index]).collect(),
        }
    }

    /// Makes an edit, unless the plan would then be one that is refused.
    fn edit(
        &mut self,
        edit: impl FnOnce(&Self, &mut Draft) -> Result<(), Problem>,
    ) -> Result<Next<Question>, Problem> {
        let mut draft = self.draft.clone();
        edit(self, &mut draft)?;
        let earlier = self.adopt(draft)?;
        self.earlier.push(earlier);
        Ok(Next::NOTHING)
    }
}

fn variable(usage: &Usage) -> Result<&str, Problem> {
    if usage.reference != Usage::added("").reference {
        usage.movable()?;
    }
    usage.variable.as_deref().ok_or_else(|| {
        ErrorKind::Input.problem("this is not a variable, so it can only be renamed")
    })
}

fn as_path(text: &str) -> String {
    if text.ends_with('/') || text.is_empty() { text.into() } else { format!("{text}/") }
}

impl Screen for Editor {
    type Command = Command;
    type Question = Question;

    fn place(&self) -> String {
        format!("{} / {}", self.subject.service.id.cluster, self.subject.service.id.name)
    }

    fn advice(&self, _: &ScreenContext) -> [view::Line; 2] {
        let next = match (self.rows.len(), self.planned()) {
            (0, _) => Tone::Warning.says("This service's task definition names no secret."),
            (_, 0) => Tone::Plain
                .says("Rename a parameter or a whole path, or give a variable a new value."),
            (_, changes) => Tone::Plain.says(format!("{} planned.", count(changes, "change"))),
        };
        let metadata = self
            .current()
            .and_then(|usage| self.parameters.listed.get_key_value(usage.reference.name()?));
        let change = self.current().and_then(|usage| self.change_of(usage));
        let detail = metadata.map(|(name, SecretListing { metadata: it, .. })| {
            if let Some(change) = change {
                return format!("{name} -> {}", change.new);
            }
            format!(
                "{name}: {}, {}{}",
                it.kind,
                it.tier,
                it.key.iter().map(|key| format!(", {key}")).collect::<String>()
            )
        });
        [
            next,
            Tone::Quiet
                .says(detail.unwrap_or_else(|| "Nothing changes until you confirm a step.".into())),
        ]
    }

    fn hints(&self, _: &ScreenContext) -> [Option<Hint>; 2] {
        [Some(Hint { key: KeyCode::Enter, text: "Enter shows the whole plan." }), None]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _: &ScreenContext) {
        self.draw_rows(frame, area);
    }

    fn bindings(&self) -> Vec<Binding<Command>> {
        let review =
            on(KeyCode::Enter, "review", "Review the plan; this changes nothing", Command::Review);
        let edits = [
            letter('p', "path", "Rename a whole path", Command::RenamePath),
            letter(
                'r',
                "rename",
                "Rename this parameter, or move the selected ones",
                Command::Rename,
            ),
            letter('g', "generate", "Generate a new value, under a new name", Command::Generate),
            letter('t', "type", "Type or paste a new value, under a new name", Command::Type),
            letter(
                'u',
                if self.earlier.is_empty() { "" } else { "undo" },
                "Undo the last edit",
                Command::Undo,
            ),
            letter(' ', "select", "Select this row, for r, g or x", Command::Select),
            letter('a', "all", "Select all rows, or none", Command::SelectAll),
            letter('d', "", "Remove this variable", Command::Remove),
            letter('e', "", "Take this variable from a parameter that exists", Command::Refer),
            letter('K', "", "Copy it under another KMS key", Command::Key),
            letter('x', "clear", "Leave this parameter as it is", Command::Clear),
            letter('i', "inspect", "Show versions, ages and other readers", Command::Inspect),
            letter('/', "filter", "Filter the rows", Command::Filter),
        ];
        let edits = edits.into_iter().filter(|_| !self.rows.is_empty());
        let back = on(KeyCode::Esc, "back", "Go back to the services", Command::Back);
        (self.planned() > 0)
            .then_some(review)
            .into_iter()
            .chain(edits)
            .chain([
                letter('+', "add", "Add a variable, or move a plain-text one to SSM", Command::Add),
                back,
            ])
            .collect()
    }

    fn command(&mut self, command: Command, around: &ScreenContext) -> Next<Question> {
        self.try_command(command, around)
            .unwrap_or_else(|problem| Next::Ask(Dialog::problem(&problem)))
    }

    fn answer(
        &mut self,
        reply: Reply<Question>,
        _: &ScreenContext,
    ) -> Result<Next<Question>, Problem> {
        match reply {
            Reply::Typed(Question::NewName(old), new) => self.edit(|_, draft| {
                draft.renames.insert(old, SecretName::parse(&new)?);
                Ok(())
            }),
            Reply::Typed(Question::OldPath, old) => {
                let old = as_path(&old);
                Draft::default().rename(Rename::parse(&old, &old)?, self.rows.iter())?;
                self.selected.clear();
                Ok(Self::ask_new_path(old))
            }
            Reply::Typed(Question::NewPath(old), new) => self.edit(|editor, draft| {
                let usages = if editor.selected.is_empty() {
                    editor.rows.iter().collect()
                } else {
                    editor.chosen()
                };
                draft.rename(Rename::parse(&old, &as_path(&new))?, usages.into_iter())
            }),
            Reply::TypedSecret(Question::Value(usage), value) => self.edit(|editor, draft| {
                let old =
                    usage.reference.name().and_then(|name| editor.parameters.listed.get(name));
                value.check(usage.label(), old.map(|it| it.metadata.tier).unwrap_or_default())?;
                draft.creating(usage.label()).value = Some(ValueSource::Prompt);
                draft.typed.insert(usage.label().into(), value);
                Ok(())
            }),
            Reply::Typed(Question::Refer(variable), name) => self.edit(|_, draft| {
                SecretName::parse(&name).map(|name| draft.rewire(&variable, Some(name)))
            }),
            Reply::Typed(Question::Key(variable), key) => self.edit(|_, draft| {
                draft.creating(&variable).key = Some(key);
                Ok(())
            }),
            Reply::Typed(Question::Variable, variable) => {
                let text = format!(
                    "The name of the new parameter for {variable}. Unless it was plain text, its value is generated; t types one."
                );
                Ok(Self::ask(
                    "Add a variable",
                    text,
                    &(self.common_path() + &variable.to_lowercase()),
                    Question::AddedName(variable),
                ))
            }
            Reply::Typed(Question::AddedName(variable), name) => self.edit(|editor, draft| {
                let is_plain =
                    editor.subject.definition.expose_plain(&variable, None).next().is_some();
                let entry = draft.creating(&variable);
                entry.value = Some(if is_plain {
                    ValueSource::Environment
                } else {
                    ValueSource::Generate(Default::default())
                });
                SecretName::parse(&name).map(|name| entry.name = Some(name))
            }),
            Reply::Chose(Question::Discard) => Ok(Request::Back.into()),
            _ => Ok(Next::NOTHING),
        }
    }

    fn scroll(&mut self, rows: isize) {
        self.cursor.by(rows, self.shown.len());
    }

    fn filter(&mut self) -> Option<&mut Filter> {
        Some(&mut self.filter)
    }

    fn refilter(&mut self) {
        self.shown = self.filter.rank(self.rows.iter().map(Usage::label));
        self.cursor = Cursor::default();
    }
}
