//! What each of the editor's keys does.

use std::collections::BTreeSet;

use super::{Command, Editor, Question, variable};
use crate::domain::{Problem, ValueSource};
use crate::tui::dialog::Dialog;
use crate::tui::screens::page::Next;
use crate::tui::screens::review::Review;
use crate::tui::screens::{Loaded, Request, Screen, ScreenContext, page, table_view};
use crate::view::Tone;

impl Editor {
    /// The path that all the chosen parameters are under.
    pub(super) fn common_path(&self) -> String {
        let paths: Vec<_> =
            self.chosen().iter().filter_map(|usage| Some(usage.reference.name()?.path())).collect();
        let first = paths.first().map_or("/", String::as_str);
        let mut prefixes = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
        prefixes
            .find(|prefix| paths.iter().all(|path| path.starts_with(prefix)))
            .unwrap_or("/")
            .into()
    }

    pub(super) fn ask_new_path(old: String) -> Next<Question> {
        let lines = vec![
            Tone::Plain
                .says(format!("The new path for what is under {old}. The values stay the same.")),
            Tone::Quiet.says("Edit the old one below, or clear it with Ctrl-U."),
        ];
        Next::Ask(Dialog::text(
            "Rename a path: to (2 of 2)",
            lines,
            &old.clone(),
            Question::NewPath(old),
        ))
    }

    pub(super) fn try_command(
        &mut self,
        command: Command,
        around: &ScreenContext,
    ) -> Result<Next<Question>, Problem> {
        Ok(match command {
            Command::Review => {
                let (context, plan, values) = (
                    around.context.clone(),
                    self.draft.plan(&self.subject, &around.context.defaults),
                    self.draft.typed.clone(),
                );
                Next::Do(Request::load("Running the preflight", async move {
                    Ok(Loaded::Above(page(Review::new(context.propose(plan, values).await?))))
                }))
            }
            Command::Inspect => table_view::inspect(self.subject.service.id.clone(), around).into(),
            Command::Select => {
                if let Some(&index) =
                    self.shown.get(self.cursor.row).filter(|index| !self.selected.remove(index))
                {
                    self.rows[index].movable()?;
                    self.selected.insert(index);
                }
                self.scroll(1);
                Next::NOTHING
            }
            Command::SelectAll => {
                let all = self
                    .shown
                    .iter()
                    .copied()
                    .filter(|&index| self.rows[index].movable().is_ok())
                    .collect();
                self.selected = if self.selected == all { BTreeSet::new() } else { all };
                Next::NOTHING
            }
            Command::Rename => match self.chosen()[..] {
                [usage] => {
                    let old = usage.movable()?;
                    let lines = vec![
                        Tone::Plain
                            .says(format!("The new name for {old}. The value stays the same.")),
                    ];
                    let initial = self.draft.renames.get(old).unwrap_or(old);
                    Next::Ask(Dialog::text(
                        "Rename",
                        lines,
                        initial.as_str(),
                        Question::NewName(old.clone()),
                    ))
                }
                _ => Self::ask_new_path(self.common_path()),
            },
            Command::RenamePath => {
                let lines =
                    vec![Tone::Plain.says(
                        "The path to rename. Every parameter of this service under it moves.",
                    )];
                Next::Ask(Dialog::text(
                    "Rename a path: from (1 of 2)",
                    lines,
                    &self.common_path(),
                    Question::OldPath,
                ))
            }
            Command::Generate => self.edit(|editor, draft| {
                editor.chosen().into_iter().try_for_each(|usage| {
                    draft.typed.remove(usage.label());
                    variable(usage).map(|it| {
                        draft.creating(it).value = Some(ValueSource::Generate(Default::default()))
                    })
                })
            })?,
            Command::Type => match self.current() {
                Some(usage) => Next::Ask(Dialog::secret(
                    variable(usage)?,
                    Question::Value(usage.clone().into()),
                )),
                None => Next::NOTHING,
            },
            Command::Clear => self.edit(|editor, draft| {
                editor.chosen().into_iter().for_each(|usage| draft.clear(usage));
                Ok(())
            })?,
            Command::Undo => {
                let earlier = self.earlier.pop().unwrap_or_default();
                self.adopt(earlier)?;
                Next::NOTHING
            }
            Command::Remove => self.edit(|editor, draft| {
                editor
                    .chosen()
                    .into_iter()
                    .filter_map(|it| it.variable.as_ref())
                    .for_each(|it| draft.rewire(it, None));
                Ok(())
            })?,
            Command::Refer | Command::Key => {
                match (self.current().and_then(|it| it.variable.clone()), command) {
                    (Some(it), Command::Refer) => Self::ask(
                        "Refer",
                        format!("The existing parameter for {it} to come from."),
                        "/",
                        Question::Refer(it),
                    ),
                    (Some(it), _) => Self::ask(
                        "Change the key",
                        format!("The KMS key for the new parameter of {it}."),
                        "alias/",
                        Question::Key(it),
                    ),
                    (None, _) => Next::NOTHING,
                }
            }
            Command::Add => {
                let text = "The variable to add. If the task definition has it in plain text, that value is moved.";
                Self::ask("Add a variable", text.into(), "", Question::Variable)
            }
            Command::Back if self.planned() == 0 => Request::Back.into(),
            Command::Back => {
                let lines = vec![
                    Tone::Plain.says("Your edits are not kept. Nothing has been changed in AWS."),
                ];
                Next::Ask(Dialog::choice(
                    "Leave the editor?",
                    lines,
                    vec![('y', "leave", Question::Discard)],
                ))
            }
            Command::Filter => Next::NOTHING,
        })
    }
}
