//! Step 5 before it is confirmed: the evidence, what to retain, and the questions that follow.

use std::sync::Arc;

use crossterm::event::KeyCode;

use super::controls::{Command, Question};
use super::{Engine, Pane, RotationScreen};
use crate::context::Context;
use crate::domain::text::{all_of, count, list};
use crate::domain::{Cleanup, ErrorKind, Problem, SearchGap, SecretName};
use crate::exec::{DeletionPreview, EngineCommand, GoalRequest};
use crate::machine::{Consent, Goal, State, Step};
use crate::tui::dialog::Dialog;
use crate::tui::keys::{Binding, letter, on};
use crate::tui::screens::ScreenContext;
use crate::tui::screens::page::{Attendant, Next};
use crate::tui::table;
use crate::tui::widgets::Cursor;
use crate::view::{DeletionDecision, DeletionSummary, Line, Surface, Tone};

/// What the operator has chosen, which is journaled with the next order.
#[derive(Default)]
pub struct Choices {
    pub cleanup: Cleanup,
    pub consent: Consent,
    pub search: Search,
    pub cursor: Cursor,
}

#[derive(Default)]
pub enum Search {
    #[default]
    Due,
    Running,
    Ended(Result<Arc<DeletionPreview>, Problem>),
}

pub enum Choice {
    Retain,
    RetainAll,
    NewerValue,
    SearchAgain,
    Details,
}

/// Each leads to the next.
#[derive(Clone)]
pub enum Answer {
    Carry(SecretName),
    Discard(SecretName),
    GapsAreAccepted,
    CodeIsUpdated,
}

impl RotationScreen {
    pub(super) fn is_at_deletion(&self) -> bool {
        let rotation = self.rotation();
        let reconsidered = self.choices.cleanup != *rotation.cleanup();
        self.engine == Engine::Idle
            && rotation.upcoming() == Step::Delete
            && rotation.undeleted().next().is_some()
            && !rotation.is_returning()
            && self.live.as_ref().is_none_or(|_| self.offers_going_on() || reconsidered)
            && (!rotation.state().is_finished()
                || (rotation.state() == State::Done && reconsidered))
    }

    pub(super) fn shows_deletion(&self) -> bool {
        self.pane == Pane::Overview && self.is_at_deletion()
    }

    pub(super) fn search_if_due(&mut self) {
        if self.is_at_deletion() && matches!(self.choices.search, Search::Due) {
            self.session.decide(EngineCommand::Preview);
            self.choices.search = Search::Running;
        }
    }

    pub(super) fn deletion(&self) -> DeletionSummary<'_> {
        let Choices { cleanup, consent, search, .. } = &self.choices;
        let preview = if let Search::Ended(Ok(preview)) = search { Some(&**preview) } else { None };
        DeletionSummary { rotation: self.rotation(), cleanup, consent, preview }
    }

    /// Why the last try stopped, or why there is no evidence.
    pub(super) fn obstacle(&self) -> Vec<Line> {
        let stopped = self.rotation().stop().and_then(|stop| stop.problem());
        let (deletion, mut olds) = (self.deletion(), self.rotation().undeleted());
        match (&self.choices.search, stopped) {
            (Search::Ended(Err(problem)), _) => Line::of_problem(problem, Surface::Tui),
            // The table shows what is held, and more freshly.
            _ if olds.any(|old| {
                matches!(deletion.fate(old), DeletionDecision::Read(_) | DeletionDecision::Edited)
            }) =>
            {
                Vec::new()
            }
            (_, stopped) => Vec::from_iter(
                stopped.map(|it| Tone::Bad.says(format!("Last time: {}", it.in_brief()))),
            ),
        }
    }

    fn chosen(&self) -> Option<SecretName> {
        self.rotation().undeleted().nth(self.choices.cursor.row).cloned()
    }

    fn gaps(&self) -> &[SearchGap] {
        self.deletion().preview.map_or(&[], |preview| &preview.evidence.coverage.gaps)
    }

    fn doomed(&self) -> usize {
        let doomed = |old: &&SecretName| {
            matches!(
                self.deletion().fate(old),
                DeletionDecision::Delete | DeletionDecision::Unknown
            )
        };
        self.rotation().undeleted().filter(doomed).count()
    }

    pub(super) fn deletion_bindings(&self) -> Vec<Binding<Command>> {
        let bind = |key, hint, help, choice| letter(key, hint, help, Command::Choose(choice));
        let hint = if self.doomed() > 0 { "delete" } else { "go on" };
        let mut bindings = Vec::new();
        if !matches!(self.choices.search, Search::Running) {
            bindings.push(on(
                KeyCode::Enter,
                hint,
                "Go on, after a confirmation",
                Command::Proceed,
            ));
        }
        if self.chosen().is_some_and(|old| self.deletion().is_edited(&old)) {
            bindings.push(bind('c', "changed", "Decide about its newer value", Choice::NewerValue));
        }
        bindings.extend([
            bind(' ', "retain", "Retain this parameter, or delete it after all", Choice::Retain),
            bind('i', "details", "Show all the evidence on this parameter", Choice::Details),
            bind(
                'a',
                if self.doomed() == 0 { "retain all" } else { "" },
                "Retain all, or none",
                Choice::RetainAll,
            ),
            bind('r', "", "Search for readers again", Choice::SearchAgain),
        ]);
        bindings
    }

    pub(super) fn choose(&mut self, choice: Choice, around: &ScreenContext) -> Next<Question> {
        let (all, chosen) = (Vec::from_iter(self.rotation().undeleted().cloned()), self.chosen());
        let cleanup = &mut self.choices.cleanup;
        match (choice, chosen) {
            (Choice::Retain, Some(old)) => cleanup.toggle(&old, &all),
            (Choice::RetainAll, _) => {
                cleanup.retain_all = !all.iter().all(|old| cleanup.retains(old));
                cleanup.retain.clear();
            }
            (Choice::NewerValue, Some(old)) => {
                let text = format!(
                    "Someone has changed {old} since step 1. Carrying overwrites the new parameter with that \
                     value; running tasks get it only when they are replaced."
                );
                let choices = vec![
                    ('c', "carry it over", Question::Deletion(Answer::Carry(old.clone()))),
                    ('t', "trash it", Question::Deletion(Answer::Discard(old))),
                ];
                return Next::Ask(Dialog::choice(
                    "The newer value",
                    vec![Tone::Plain.says(text)],
                    choices,
                ));
            }
            (Choice::SearchAgain, _) => {
                self.choices.search = Search::Due;
                self.search_if_due();
            }
            (Choice::Details, _) => {
                let table = self.deletion().table(&around.settings.commands);
                return Next::Ask(table::details(&table, &self.choices.cursor, &self.obstacle()));
            }
            (_, None) => {}
        }
        Next::NOTHING
    }

    pub(super) fn ask_deletion(&self, context: &Context) -> Dialog<Question> {
        let cleanup = &self.choices.cleanup;
        let retained = self.rotation().undeleted().filter(|old| cleanup.retains(old)).count();
        if retained == self.rotation().undeleted().count() {
            let text = format!(
                "Nothing is deleted; {} will be retained.",
                count(retained, "old parameter")
            );
            let choices = vec![('y', "finish", Question::go(Goal::through(Step::Delete)))];
            return Dialog::choice(
                "Finish?",
                vec![self.target(context), Tone::Plain.says(text)],
                choices,
            );
        }
        if self.doomed() == 0 {
            let text = "Everything that is left is held. Move each reader to the new name and press r; \
                        or press a to retain it all and finish; or quit, and come back later.";
            return Dialog::notice("Nothing can be deleted yet", vec![Tone::Plain.says(text)]);
        }
        let unchecked =
            self.deletion().preview.map(|it| it.evidence.coverage.unchecked()).unwrap_or_default();
        if unchecked.is_empty() || cleanup.strict {
            return self.ask_about_code(context);
        }
        let text = format!(
            "Not checked: {}. One of those may run a task that needs an old parameter.",
            all_of(unchecked)
        );
        let choices = vec![('y', "go on without", Question::Deletion(Answer::GapsAreAccepted))];
        Dialog::choice("The search was not complete", vec![Tone::Plain.says(text)], choices)
    }

    fn ask_about_code(&self, context: &Context) -> Dialog<Question> {
        if self.rotation().header.scope.is_sweep() {
            return self.ask_name(context);
        }
        let text = "A pipeline, Terraform or Pulumi that still has the old names will deploy tasks that cannot start. \
                    If that code is not updated yet, say no: the deletion can wait for days. \
                    `changeover report` lists what to change.";
        Dialog::choice(
            "Does the code that deploys this service have the new names?",
            vec![Tone::Plain.says(text)],
            vec![('y', "it does", Question::Deletion(Answer::CodeIsUpdated))],
        )
    }

    /// What has to be typed, and what that is.
    fn password(&self) -> (&str, &'static str) {
        match self.rotation().targets().first() {
            Some(target) => (&target.service.name, "the service's name"),
            None => ("orphans", "the word"),
        }
    }

    fn ask_name(&self, context: &Context) -> Dialog<Question> {
        let (word, what) = self.password();
        let mut lines = vec![self.target(context)];
        lines.extend(self.briefing().is_unproven().then(|| {
            Tone::Warning.says(
                "No task has run with the new parameters. This deletes the old ones all the same.",
            )
        }));
        let lost = list(self.deletion().lost());
        lines.extend((!lost.is_empty()).then(|| {
            Tone::Warning.says(format!("This cannot be undone: no copy is kept of {lost}."))
        }));
        lines.push(Tone::Plain.says(
            "Health and readers are looked at again first. What has no reader then is deleted.",
        ));
        lines.push(Tone::Plain.says(format!("Type {what}, {word}, to confirm.")));
        Dialog::text(
            format!("Delete {}?", count(self.doomed(), "parameter")),
            lines,
            "",
            Question::ServiceName,
        )
    }

    pub(super) fn take_answer(&mut self, answer: Answer, context: &Context) -> Next<Question> {
        let places: Vec<_> = self.gaps().iter().map(|gap| gap.place).collect();
        let Consent { carry, discard, unchecked, .. } = &mut self.choices.consent;
        match answer {
            Answer::Carry(old) => {
                discard.remove(&old);
                carry.insert(old);
            }
            Answer::Discard(old) => {
                carry.remove(&old);
                discard.insert(old);
            }
            Answer::GapsAreAccepted => {
                unchecked.extend(places);
                return Next::Ask(self.ask_about_code(context));
            }
            Answer::CodeIsUpdated => return Next::Ask(self.ask_name(context)),
        }
        Next::NOTHING
    }

    pub(super) fn confirm_deletion(&mut self, typed: &str) -> Result<(), Problem> {
        let (word, what) = self.password();
        if typed != word {
            return Err(ErrorKind::Input.problem(format!("this is not {what}")));
        }
        let goal = Goal::Forward { through: Step::Delete, unproven: self.briefing().is_unproven() };
        let consent = std::mem::take(&mut self.choices.consent);
        self.go(GoalRequest { consent, ..goal.into() });
        Ok(())
    }

    pub(super) fn ask_purge(&self) -> Dialog<Question> {
        let (id, trash) = (self.rotation().id(), self.rotation().in_trash());
        let mut lines = vec![
            Tone::Warning
                .says("These values are then gone for good, and their deletion cannot be undone."),
            Tone::Plain.says(format!("Type the rotation's id, {id}, to confirm.")),
        ];
        lines.extend(trash.iter().map(|it| Tone::Quiet.says(format!("  the value of {}", it.of))));
        Dialog::text(
            format!("Purge {} from the trash?", count(trash.len(), "value")),
            lines,
            "",
            Question::Purge,
        )
    }
}
