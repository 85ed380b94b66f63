//! The whole plan, before anything is written.

use crossterm::event::KeyCode;
use ratatui::prelude::*;

use super::page::{Hint, Next};
use super::{Loaded, Request, Screen, ScreenContext, page, rotation};
use crate::domain::text::list;
use crate::domain::{CheckName, ErrorKind, Problem, parse_duration};
use crate::exec::Session;
use crate::input::plan::save;
use crate::machine::Step;
use crate::plan::Proposal;
use crate::tui::Ending;
use crate::tui::dialog::{Dialog, Reply};
use crate::tui::keys::{Binding, letter, on};
use crate::tui::widgets::{Scroll, panel, wrap};
use crate::view::{self, Tone, describe_proposal};

pub struct Review {
    proposal: Proposal,
    scroll: Scroll,
}

pub enum Command {
    Start,
    Soak,
    Override,
    AddReaders,
    Save,
    Back,
}

#[derive(Clone)]
pub enum Question {
    Start { through: Step },
    Override(CheckName),
    Save,
    Soak,
}

impl Review {
    pub fn new(proposal: Proposal) -> Self {
        Self { proposal, scroll: Scroll::default() }
    }

    fn failed(&self) -> impl Iterator<Item = CheckName> {
        self.proposal.checks.iter().filter(|check| check.blocks()).map(|check| check.name)
    }

    fn start(&self, through: Step, around: &ScreenContext) -> Next<Question> {
        let (context, proposal) = (around.context.clone(), self.proposal.clone());
        Next::Do(Request::load("Starting the journal", async move {
            let session = Session::start(&context, &proposal).await?;
            Ok(Loaded::Alone(rotation::started(session, through)))
        }))
    }
}

impl Screen for Review {
    type Command = Command;
    type Question = Question;

    fn place(&self) -> String {
        match self.proposal.changes_nothing() {
            true => list(&self.proposal.plan.services),
            false => self.proposal.scope.subject().replace('/', " / "),
        }
    }

    fn advice(&self, _: &ScreenContext) -> [view::Line; 2] {
        let unchanged = "Nothing has been changed yet.";
        if self.proposal.check().is_err() {
            let refusal = Tone::Bad.says("This plan cannot start; the top of it says why.");
            return [refusal, Tone::Quiet.says(unchanged)];
        }
        if self.proposal.changes_nothing() {
            return [Tone::Plain.says("There is nothing to start."), Tone::Quiet.says(unchanged)];
        }
        let plan = &self.proposal.plan;
        let safety = if let Some(moment) = plan.point_of_no_return() {
            Tone::Warning.says(format!("{unchanged} {moment} cannot be undone."))
        } else if plan.emergency || plan.cleanup.trash.is_none() {
            Tone::Warning.says(format!("{unchanged} No old value is kept in the trash."))
        } else {
            Tone::Quiet.says(format!("{unchanged} Every step can be undone."))
        };
        [Tone::Plain.says("Read the plan."), safety]
    }

    fn hints(&self, _: &ScreenContext) -> [Option<Hint>; 2] {
        let text = if self.proposal.movable_readers().next().is_some() {
            "Press a to move the other readers too, or Enter to start."
        } else {
            "Press Enter to start."
        };
        [Some(Hint { key: KeyCode::Enter, text }), None]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _: &ScreenContext) {
        let inside = panel(frame, area, "Plan");
        self.scroll.draw(
            frame,
            inside,
            wrap(&describe_proposal(&self.proposal, crate::view::Surface::Tui), inside.width),
        );
    }

    fn bindings(&self) -> Vec<Binding<Command>> {
        let start =
            on(KeyCode::Enter, "start", "Start the rotation, after a confirmation", Command::Start);
        let others = [
            letter(
                'a',
                "add readers",
                "Move the other services, rules and schedules too",
                Command::AddReaders,
            ),
            letter('w', "save", "Write this plan to a file", Command::Save),
            letter('s', "soak", "Change how long the service must stay healthy", Command::Soak),
            on(KeyCode::Esc, "back", "Go back", Command::Back),
            letter('u', "", "Undo the last choice, as esc does", Command::Back),
        ];
        let overriding =
            letter('o', "override", "Go ahead although a check has failed", Command::Override);
        let first = self
            .proposal
            .check()
            .is_ok()
            .then_some(start)
            .or(self.failed().next().map(|_| overriding));
        let applies = |it: &Binding<_>| match it.command {
            Command::Soak | Command::Save => !self.proposal.scope.is_sweep(),
            Command::AddReaders => self.proposal.movable_readers().next().is_some(),
            Command::Start => !self.proposal.changes_nothing(),
            Command::Override | Command::Back => true,
        };
        first.into_iter().chain(others).filter(applies).collect()
    }

    fn command(&mut self, command: Command, around: &ScreenContext) -> Next<Question> {
        match command {
            // A sweep writes nothing before its deletion, which has a confirmation of its own.
            Command::Start if self.proposal.scope.is_sweep() => self.start(Step::Watch, around),
            Command::AddReaders => {
                let (context, Proposal { mut plan, values, .. }) =
                    (around.context.clone(), self.proposal.clone());
                plan.include_readers = true;
                Next::Do(Request::load("Adding the readers", async move {
                    Ok(Loaded::Instead(page(Self::new(context.propose(plan, values).await?))))
                }))
            }
            Command::Save => {
                let lines = vec![
                    Tone::Plain
                        .says("The file holds no value, so it can be reviewed and committed."),
                ];
                Next::Ask(Dialog::text("Save the plan as", lines, "plan.toml", Question::Save))
            }
            Command::Override => {
                let text = "Override a check only if you know that it is wrong. The journal records that you did.";
                let choices = self
                    .failed()
                    .zip('1'..)
                    .map(|(name, key)| (key, name.word(), Question::Override(name)));
                Next::Ask(Dialog::choice(
                    "Override which check?",
                    vec![Tone::Plain.says(text)],
                    choices.collect(),
                ))
            }
            Command::Start => {
                let lines = vec![
                    Tone::Heading.says(format!("{}, account {}", self.proposal.scope.subject(), around.context.account())),
                    Tone::Plain.says(match self.proposal.plan.in_place {
                        true => "Step 1 overwrites the values, and every task that starts gets them. Step 3 replaces the rest.",
                        false => "Step 1 makes the new parameters; the service does not notice. Step 3 replaces its tasks. Step 5, the deletion, always asks by itself.",
                    }),
                ];
                let through = |through| Question::Start { through };
                Next::Ask(Dialog::choice(
                    "Start the rotation?",
                    lines,
                    vec![
                        ('y', "step 1 only", through(Step::Create)),
                        ('a', "steps 1 to 4", through(Step::Watch)),
                    ],
                ))
            }
            Command::Soak => {
                let lines = vec![Tone::Plain.says(
                    "How long everything must stay healthy before the verdict, such as 90s or 5m.",
                )];
                Next::Ask(Dialog::text(
                    "Soak",
                    lines,
                    &format!("{:#}", self.proposal.plan.watch.soak),
                    Question::Soak,
                ))
            }
            Command::Back => Request::Back.into(),
        }
    }

    fn answer(
        &mut self,
        reply: Reply<Question>,
        around: &ScreenContext,
    ) -> Result<Next<Question>, Problem> {
        match reply {
            Reply::Chose(Question::Start { through }) => return Ok(self.start(through, around)),
            Reply::Chose(Question::Override(name)) => self.proposal.override_check(name),
            Reply::Typed(Question::Save, path) => {
                save(&self.proposal.plan, around.context.account(), path.as_ref())?;
                let command = around.settings.commands.line(["run", &path]);
                return Ok(Next::Ask(Dialog::notice(
                    "Saved",
                    vec![Tone::Plain.says(format!("To run it: {command}"))],
                )));
            }
            Reply::Typed(Question::Soak, text) => {
                self.proposal.plan.watch.soak =
                    parse_duration(&text).map_err(|why| ErrorKind::Input.problem(why))?
            }
            _ => {}
        }
        Ok(Next::NOTHING)
    }

    fn scroll(&mut self, rows: isize) {
        self.scroll.by(rows);
    }

    fn report(&self, ending: &mut Ending) {
        ending.refusal = self.proposal.check().err();
    }
}
