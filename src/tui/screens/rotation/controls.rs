//! The keys of the rotation screen, and the question that stands before every write.

use crossterm::event::KeyCode;

use super::deletion::{Answer, Choice};
use super::{Engine, Pane, RotationScreen};
use crate::context::Context;
use crate::domain::{CodeDeployWait, ErrorKind, Problem};
use crate::exec::{self, EngineCommand, GoalRequest, NextAction};
use crate::machine::{Goal, State, Step};
use crate::plan::RequiredValue;
use crate::tui::dialog::{Dialog, Reply};
use crate::tui::keys::{Binding, letter, on};
use crate::tui::screens::page::{Attendant, Next};
use crate::tui::screens::{Request, ScreenContext};
use crate::view::{Line, Surface, Tone, describe_step, describe_undo};

pub enum Command {
    Proceed,
    Choose(Choice),
    Purge,
    Forward,
    UndoStep,
    BackTo,
    RollBack,
    Rebase,
    Adopt,
    Continue(CodeDeployWait),
    Abandon,
    NextPane,
    Show(Pane),
    Details,
    Logs,
    Sort,
    Filter,
    Leave,
}

#[derive(Clone)]
pub enum Question {
    Go(Box<GoalRequest>),
    BackTo(Step),
    Deletion(Answer),
    Purge,
    ServiceName,
    Value(RequiredValue),
    Abandon,
}

impl Question {
    pub fn go(order: impl Into<GoalRequest>) -> Self {
        Self::Go(Box::new(order.into()))
    }
}

const REBASE: &str = "The revision that runs now is copied, gets the old references, and is deployed. Nothing else in it changes.";

/// The dialog for a question of the engine's. `order` has the answer "yes" in it.
pub(super) fn ask_consent(
    question: &exec::Question,
    problem: &Problem,
    order: Box<GoalRequest>,
) -> Dialog<Question> {
    use exec::Question::*;
    let mut lines = Line::of_problem(problem, Surface::Dialog);
    // Never `y` for what cannot be undone, since `y` has just answered the question before.
    let (title, choices) = match question {
        ApproveCommands => {
            ("Run these commands as you?", vec![('G', "go ahead", Question::Go(order))])
        }
        PassIrreversibleHooks => ("Go ahead?", vec![('G', "go ahead", Question::Go(order))]),
        AcceptOlderValue | RevokeValueInUse | AcceptSearchGaps(_) => {
            ("Go ahead?", vec![('y', "go ahead anyway", Question::Go(order))])
        }
        RerunHook => {
            let mut skip = order.clone();
            skip.consent.rerun = Some(false);
            (
                "Go ahead?",
                vec![
                    ('r', "run it again", Question::Go(order)),
                    ('s', "skip it", Question::Go(skip)),
                ],
            )
        }
        Rebase => {
            lines.push(Tone::Plain.says(REBASE));
            ("Roll back on top of their deployment?", vec![('B', "rebase", Question::Go(order))])
        }
    };
    Dialog::choice(title, lines, choices)
}

impl RotationScreen {
    pub(super) fn available(&self) -> Vec<Binding<Command>> {
        let (briefing, rotation) = (self.briefing(), self.rotation());
        let (idle, attended) =
            (self.engine == Engine::Idle, matches!(self.engine, Engine::Idle | Engine::Busy));
        let (tasks, undoable) =
            (self.pane == Pane::Tasks, attended && rotation.undoable().is_some());
        let may_roll_back = self.offers(NextAction::RollBack) || rotation.is_returning();
        let logs = tasks
            || (self.pane == Pane::Overview
                && rotation.stop().is_some()
                && self.fleet.focus().view.is_some());
        let proceed = match briefing.state {
            _ if !self.wanted.is_empty() => "type the value",
            _ if self.rotation().is_returning() => "finish rollback",

            State::Failed => "try again",
            State::RolledBack | State::Closed => "go forward",
            _ if self.is_at_deletion() => "step 5",
            _ if rotation.upcoming() == Step::Delete => "finish",
            _ if rotation.outstanding().is_some() => "go on",
            _ => "next step",
        };
        let back = (self.is_busy() && rotation.is_going_back()) || !may_roll_back;
        let may_proceed = !self.wanted.is_empty()
            || if rotation.is_returning() {
                self.offers(NextAction::Resume)
            } else {
                self.offers_going_on()
            };
        let may_purge = briefing.state.is_finished() || briefing.state == State::AwaitingDeletion;
        let deleting = self.shows_deletion();
        let services = self.pane == Pane::Services;
        let others = [
            (
                services && self.fleet.focus().view.is_some(),
                on(
                    KeyCode::Enter,
                    "tasks",
                    "Show this service's tasks",
                    Command::Show(Pane::Tasks),
                ),
            ),
            (
                tasks && self.fleet.is_many(),
                on(
                    KeyCode::Esc,
                    "services",
                    "Go back to all the services",
                    Command::Show(Pane::Services),
                ),
            ),
            (tasks, on(KeyCode::Enter, "details", "Show the chosen task", Command::Details)),
            (
                !tasks
                    && !services
                    && !deleting
                    && idle
                    && briefing.state != State::Done
                    && may_proceed,
                on(KeyCode::Enter, proceed, "Go on, after a confirmation", Command::Proceed),
            ),
            (
                idle && self.offers(NextAction::Rebase),
                letter(
                    'B',
                    "rebase",
                    "Roll back, and keep what someone else has deployed",
                    Command::Rebase,
                ),
            ),
            (
                idle && self.offers(NextAction::Adopt),
                letter('A', "adopt", "Watch their deployment in place of ours", Command::Adopt),
            ),
            (logs, letter('l', "logs", "Show the end of the chosen task's logs", Command::Logs)),
            (
                undoable,
                letter(
                    'u',
                    if back { "" } else { "undo step" },
                    "Undo the last step",
                    Command::UndoStep,
                ),
            ),
            (
                attended && may_roll_back,
                letter(
                    'R',
                    if back { "" } else { "roll back" },
                    "Undo everything",
                    Command::RollBack,
                ),
            ),
            (
                true,
                on(KeyCode::Tab, "panes", "Overview, tasks, events, AWS calls", Command::NextPane),
            ),
            (
                !(self.is_busy() || tasks && self.fleet.is_many()),
                on(KeyCode::Esc, "home", "Go to the list of rotations", Command::Leave),
            ),
            (undoable, letter('b', "back to", "Go back to just before a step", Command::BackTo)),
            (
                attended && rotation.is_returning() && self.offers(NextAction::Forward),
                letter('f', "forward", "Give up the rollback and go forward", Command::Forward),
            ),
            (tasks, letter('s', "sort", "Sort the tasks in another way", Command::Sort)),
            (tasks, letter('/', "filter", "Filter the tasks", Command::Filter)),
            (
                idle && may_purge && !rotation.in_trash().is_empty(),
                letter('P', "purge", "Empty the trash, for good", Command::Purge),
            ),
            (
                idle && self.offers(NextAction::Abandon),
                letter('X', "abandon", "Give the rotation up as it stands", Command::Abandon),
            ),
        ];
        let mut bindings = if deleting { self.deletion_bindings() } else { Vec::new() };
        let watch = self.fleet.focus();
        let waits = watch
            .view
            .as_ref()
            .filter(|view| watch.live && view.may_proceed())
            .and_then(|view| view.seen.wait());
        bindings.extend(waits.map(|wait| {
            letter('C', "continue", "Tell CodeDeploy to go on now", Command::Continue(wait))
        }));
        bindings.extend(others.into_iter().filter_map(|(applies, it)| applies.then_some(it)));
        bindings
    }

    pub(super) fn obey(&mut self, command: Command, around: &ScreenContext) -> Next<Question> {
        let context = around.context;
        match command {
            Command::Proceed if !self.wanted.is_empty() => return self.ask_value(),
            // The evidence comes before the question.
            Command::Proceed if self.is_at_deletion() && !self.shows_deletion() => {
                self.show(Pane::Overview)
            }
            Command::Choose(choice) => return self.choose(choice, around),
            Command::Purge => return Next::Ask(self.ask_purge()),
            Command::Proceed | Command::Forward => {
                return Next::Ask(match (self.rotation().goal(), command) {
                    (Some(Goal::Back { to, .. }), Command::Proceed)
                        if self.rotation().is_returning() =>
                    {
                        self.ask_undo(to, context)
                    }
                    _ => self.ask_forward(context),
                });
            }
            Command::UndoStep => return Next::Ask(self.ask_undo(self.last_step(), context)),
            Command::RollBack => return Next::Ask(self.ask_undo(Step::Create, context)),
            Command::Rebase => {
                let to = match self.rotation().goal() {
                    Some(Goal::Back { to, .. }) if self.rotation().is_returning() => to,
                    _ => Step::Create,
                };
                return Next::Ask(self.ask_rebase(to, context));
            }
            Command::BackTo => {
                let steps =
                    Step::ALL.into_iter().filter(|step| self.rotation().progress(*step).touched);
                let choices = steps.map(|step| {
                    (char::from(b'0' + step.number() as u8), step.word(), Question::BackTo(step))
                });
                let lines = vec![
                    Tone::Plain
                        .says("That step and all after it are undone. You can go forward again."),
                ];
                return Next::Ask(Dialog::choice(
                    "Go back to just before which step?",
                    lines,
                    choices.collect(),
                ));
            }
            Command::Continue(wait) => return self.ask_continue(wait, context),
            Command::Adopt => return Next::Ask(self.ask_adopt(context)),
            Command::Abandon => {
                let lines = ["Nothing changes in AWS, and nothing is cleaned up:".into()]
                    .into_iter()
                    .chain(self.briefing().live());
                let choices = vec![('y', "abandon", Question::Abandon)];
                return Next::Ask(Dialog::choice(
                    "Abandon the rotation?",
                    lines.map(|it| Tone::Plain.says(it)).collect(),
                    choices,
                ));
            }
            Command::Show(pane) => self.show(pane),
            Command::NextPane => self.show(match self.pane {
                Pane::Overview if self.fleet.is_many() => Pane::Services,
                Pane::Overview if self.fleet.focus().view.is_some() => Pane::Tasks,
                Pane::Overview | Pane::Services | Pane::Tasks => Pane::Events,
                Pane::Events => Pane::Calls,
                Pane::Calls => Pane::Overview,
            }),
            Command::Details => return self.fleet.focus().details().into(),
            Command::Logs => return self.fleet.focus().logs(context).into(),
            Command::Sort => {
                self.fleet.focus_mut().table.next_order();
                self.fleet.focus_mut().rearrange();
            }
            Command::Filter => {}
            Command::Leave if self.engine == Engine::Ended => return Request::Back.into(),
            Command::Leave => {
                self.session.leave();
                self.engine = Engine::Leaving;
            }
        }
        Next::NOTHING
    }

    /// A watch without a verdict has nothing to undo, so the step to undo is the update.
    fn last_step(&self) -> Step {
        match self.rotation().undoable() {
            Some(Step::Watch) if !self.rotation().progress(Step::Watch).complete => Step::Update,
            step => step.unwrap_or(Step::Create),
        }
    }

    pub(super) fn target(&self, context: &Context) -> Line {
        Tone::Heading.says(format!(
            "{}, account {}",
            self.rotation().header.scope.subject(),
            context.account()
        ))
    }

    pub(super) fn ask_undo(&self, to: Step, context: &Context) -> Dialog<Question> {
        let title = match to {
            _ if to == self.last_step() => format!("Undo {to}?"),
            Step::Create => "Roll back everything?".into(),
            _ => format!("Go back to just before {to}?"),
        };
        let lines =
            [self.target(context)].into_iter().chain(describe_undo(self.rotation(), to)).collect();
        let after_failure = self.rotation().failure().is_some();
        Dialog::choice(
            title,
            lines,
            vec![('y', "undo", Question::go(Goal::Back { to, after_failure }))],
        )
    }

    pub(super) fn ask_rebase(&self, to: Step, context: &Context) -> Dialog<Question> {
        let lines = vec![
            self.target(context),
            Tone::Plain.says(REBASE),
            Tone::Plain.says("The rest of the rollback follows once that is healthy."),
        ];
        let mut order = GoalRequest::from(Goal::Back {
            to,
            after_failure: self.rotation().failure().is_some(),
        });
        order.consent.rebase = true;
        Dialog::choice(
            "Roll back on top of their deployment?",
            lines,
            vec![('y', "rebase", Question::go(order))],
        )
    }

    fn ask_continue(&self, wait: CodeDeployWait, context: &Context) -> Next<Question> {
        let Some(goal) = self.rotation().goal() else { return Next::NOTHING };
        let (title, text) = match wait {
            CodeDeployWait::Reroute => (
                "Move the traffic?",
                "CodeDeploy shifts production traffic to the tasks that it has started.",
            ),
            CodeDeployWait::Termination => (
                "End the replaced task set now?",
                "After that, going back takes a whole new deployment.",
            ),
        };
        let mut consent = self.rotation().consent().clone();
        consent.proceed.insert(wait);
        let lines = vec![
            self.target(context),
            Tone::Plain.says(text),
            Tone::Plain.says("This holds for the other services of the rotation too."),
        ];
        let lines = lines.into_iter().take(2 + usize::from(self.fleet.is_many())).collect();
        Next::Ask(Dialog::choice(
            title,
            lines,
            vec![('y', "continue", Question::go(GoalRequest { consent, ..goal.into() }))],
        ))
    }

    pub(super) fn ask_adopt(&self, context: &Context) -> Dialog<Question> {
        let text = "Their deployment is watched in place of ours, if it names every new parameter. After that, going back takes a rebase.";
        let order = GoalRequest { adopt: true, ..Goal::through(Step::Watch).into() };
        Dialog::choice(
            "Adopt their deployment?",
            vec![self.target(context), Tone::Plain.says(text)],
            vec![('y', "adopt", Question::go(order))],
        )
    }

    pub(super) fn ask_forward(&self, context: &Context) -> Dialog<Question> {
        let (rotation, step) = (self.rotation(), self.rotation().upcoming());
        let through = |step| Question::go(Goal::through(step));
        let lines = [self.target(context)]
            .into_iter()
            .chain(describe_step(rotation, step).into_iter().take(2))
            .collect();
        let choices = match step {
            Step::Create | Step::Register => vec![
                ('y', "this step", through(step)),
                ('a', "all steps up to 4", through(Step::Watch)),
            ],
            Step::Update | Step::Watch => vec![('y', "go ahead", through(Step::Watch))],
            Step::Delete if self.is_at_deletion() => return self.ask_deletion(context),
            Step::Delete if rotation.undeleted().next().is_none() => {
                vec![('y', "finish", through(step))]
            }
            // It is closed or on its way back, so first it has to await the deletion again.
            Step::Delete => vec![('y', "show the evidence", through(Step::Watch))],
        };
        Dialog::choice(format!("Go on with {step}?"), lines, choices)
    }

    pub(super) fn ask_value(&mut self) -> Next<Question> {
        match self.wanted.iter().find(|wanted| !self.typed.contains_key(&wanted.variable)) {
            Some(wanted) => {
                Next::Ask(Dialog::secret(&wanted.variable, Question::Value(wanted.clone())))
            }
            None => {
                let values = std::mem::take(&mut self.typed);
                self.wanted.clear();
                self.decide(EngineCommand::Supply(values));
                Next::NOTHING
            }
        }
    }

    pub(super) fn take_reply(
        &mut self,
        reply: Reply<Question>,
        context: &Context,
    ) -> Result<Next<Question>, Problem> {
        match reply {
            _ if self.engine == Engine::Ended => {}
            Reply::Chose(Question::Go(order)) => self.go(*order),
            Reply::Chose(Question::BackTo(step)) => {
                return Ok(Next::Ask(self.ask_undo(step, context)));
            }
            Reply::Chose(Question::Deletion(answer)) => {
                return Ok(self.take_answer(answer, context));
            }
            Reply::Chose(Question::Abandon) => {
                self.wanted.clear();
                self.decide(EngineCommand::Abandon);
            }
            Reply::Typed(Question::ServiceName, name) => self.confirm_deletion(&name)?,
            Reply::Typed(Question::Purge, id) if id == self.rotation().id() => {
                self.decide(EngineCommand::Purge)
            }
            Reply::Typed(Question::Purge, _) => {
                return Err(ErrorKind::Input.problem("this is not the rotation's id"));
            }
            Reply::TypedSecret(Question::Value(RequiredValue { variable, tier }), value) => {
                value.check(&variable, tier)?;
                self.typed.insert(variable, value);
                return Ok(self.ask_value());
            }
            _ => {}
        }
        Ok(Next::NOTHING)
    }
}
