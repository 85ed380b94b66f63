//! One rotation, from its first step to its summary. It reads the engine's updates and sends it
//! decisions; all that it knows comes from there.

mod controls;
mod deletion;
mod draw;
mod services;
mod tasks;
mod watch;

use std::collections::VecDeque;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, pending};
use jiff::Timestamp;
use ratatui::prelude::*;

use self::controls::{Command, Question};
use self::deletion::{Choices, Search};
pub use self::draw::timed;
use self::services::Fleet;
use super::page::{Attendant, Next, asking};
use super::{Page, Request, Screen, ScreenContext, page};
use crate::context::Context;
use crate::domain::{Problem, WatchRules};
use crate::exec::{
    Activity, EngineCommand, EngineEvent, GoalRequest, LiveState, NextAction, Session,
};
use crate::machine::{Action, Event, Goal, Outcome, Rotation, Step};
use crate::plan::{EnteredValues, RequiredValue};
use crate::tui::Ending;
use crate::tui::dialog::{Dialog, Reply};
use crate::tui::keys::Binding;
use crate::tui::widgets::{Filter, Scroll};
use crate::view::{self, StatusSummary, Tone, narrate};

const LONGEST_STORY: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pane {
    Overview,
    /// Only with more than one.
    Services,
    Tasks,
    Events,
    Calls,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Engine {
    Idle,
    Busy,
    /// It has been asked to let go of the journal.
    Leaving,
    Ended,
}

pub struct RotationScreen {
    session: Session,
    engine: Engine,
    drove: bool,
    choices: Choices,
    /// From the command line, for every order.
    watch_rules: Option<WatchRules>,
    activity: Option<Activity>,
    story: VecDeque<(Timestamp, view::Line)>,
    fleet: Fleet,
    /// Values that the engine waits for, and those typed so far.
    wanted: Vec<RequiredValue>,
    typed: EnteredValues,
    refusal: Option<Problem>,
    /// What AWS showed when the engine last came to rest.
    live: Option<Arc<LiveState>>,
    is_refresh_due: bool,
    pane: Pane,
    scroll: Scroll,
}

pub fn started(session: Session, through: Step) -> Box<dyn Page> {
    let mut screen = RotationScreen::new(session);
    screen.go(Goal::through(through).into());
    page(screen)
}

/// `order` is what the operator came for. Watching writes nothing, so it goes on by itself;
/// a rollback or an adoption is asked about; anything else waits for Enter.
pub fn reopened(session: Session, order: Option<GoalRequest>, context: &Context) -> Box<dyn Page> {
    let mut screen = RotationScreen::new(session);
    screen.watch_rules = order.as_ref().and_then(|order| order.watch.clone());
    if let Some(cleanup) = order.as_ref().and_then(|order| order.cleanup.clone()) {
        screen.choices.cleanup = cleanup;
    }
    let watching = matches!(screen.rotation().outstanding(), Some(Action::Watch(_)));
    let dialog = match order {
        Some(GoalRequest { adopt: true, .. }) => Some(screen.ask_adopt(context)),
        Some(GoalRequest { goal: Goal::Back { to, .. }, consent, .. }) if consent.rebase => {
            Some(screen.ask_rebase(to, context))
        }
        Some(GoalRequest { goal: Goal::Back { to, .. }, .. }) => Some(screen.ask_undo(to, context)),
        Some(_) if watching => {
            screen.go(Goal::through(Step::Watch).into());
            None
        }
        Some(_) if screen.rotation().is_returning() => Some(screen.ask_forward(context)),
        _ => None,
    };
    if !screen.is_busy() && screen.rotation().state().is_moving() {
        screen.session.decide(EngineCommand::Rest);
    }
    screen.search_if_due();
    screen.refresh_if_due();
    asking(screen, dialog)
}

pub fn purging(session: Session) -> Box<dyn Page> {
    let mut screen = RotationScreen::new(session);
    screen.search_if_due();
    let dialog = screen.ask_purge();
    asking(screen, Some(dialog))
}

impl RotationScreen {
    fn new(session: Session) -> Self {
        Self {
            story: crate::view::narrate_history(&session.rotation().header, &session.earlier)
                .into(),
            drove: false,
            fleet: Fleet::new(session.rotation()),
            choices: Choices {
                cleanup: session.rotation().cleanup().clone(),
                ..Choices::default()
            },
            session,
            engine: Engine::Idle,
            watch_rules: None,
            activity: None,

            wanted: Vec::new(),
            typed: EnteredValues::new(),
            refusal: None,
            live: None,
            is_refresh_due: true,
            pane: Pane::Overview,
            scroll: Scroll::default(),
        }
    }

    fn briefing(&self) -> StatusSummary<'_> {
        StatusSummary::of(self.rotation(), self.is_busy()).checked(self.live.as_deref())
    }

    fn is_busy(&self) -> bool {
        self.engine == Engine::Busy
    }

    /// Whether `action` would be accepted. While the engine works, a decision first stops it.
    fn offers(&self, action: NextAction) -> bool {
        StatusSummary::of(self.rotation(), false)
            .checked(self.live.as_deref())
            .actions()
            .contains(&action)
    }

    fn offers_going_on(&self) -> bool {
        [
            NextAction::Resume,
            NextAction::Forward,
            NextAction::ReviewDeletion,
            NextAction::DeleteRetained,
        ]
        .into_iter()
        .any(|it| self.offers(it))
    }

    fn refresh_if_due(&mut self) {
        if self.engine == Engine::Idle && std::mem::take(&mut self.is_refresh_due) {
            self.session.decide(EngineCommand::Refresh);
        }
    }

    fn decide(&mut self, decision: EngineCommand) {
        self.session.decide(decision);
        self.engine = Engine::Busy;
        self.refusal = None;
        self.choices.search = Search::Due;
        self.live = None;
        self.is_refresh_due = true;
    }

    fn go(&mut self, order: GoalRequest) {
        let (watch, cleanup) = (self.watch_rules.clone(), Some(self.choices.cleanup.clone()));
        self.decide(EngineCommand::Go(GoalRequest { watch, cleanup, ..order }.into()));
        self.wanted.clear();
        self.show(Pane::Overview);
    }

    fn rest(&mut self) {
        if self.engine == Engine::Busy {
            self.engine = Engine::Idle;
        }
        self.activity = None;
    }

    fn show(&mut self, pane: Pane) {
        self.pane = pane;
        self.scroll = if pane == Pane::Overview { Scroll::default() } else { Scroll::at_end() };
    }

    /// Changes the pane by itself only between the two that follow the rotation, and never
    /// under someone who is typing.
    fn follow(&mut self, pane: Pane) {
        if matches!(self.pane, Pane::Overview | Pane::Services | Pane::Tasks)
            && !self.fleet.focus().table.filter.typing
        {
            self.show(pane);
        }
    }

    fn tell(&mut self, at: Timestamp, lines: impl IntoIterator<Item = view::Line>) {
        self.story.extend(lines.into_iter().map(|line| (at, line)));
        self.story.drain(..self.story.len().saturating_sub(LONGEST_STORY));
    }
}

impl Attendant<Question> for RotationScreen {
    fn rotation(&self) -> &Rotation {
        self.session.rotation()
    }

    fn is_working(&self) -> bool {
        self.is_busy() || matches!(self.choices.search, Search::Running)
    }

    fn next_update(&mut self) -> BoxFuture<'_, Option<EngineEvent>> {
        if self.engine == Engine::Ended { pending().boxed() } else { self.session.next().boxed() }
    }

    fn take_update(
        &mut self,
        update: Option<EngineEvent>,
        around: &ScreenContext,
    ) -> Next<Question> {
        let now = around.settings.clock.now();
        let Some(update) = update else {
            self.follow(Pane::Overview);
            let was = std::mem::replace(&mut self.engine, Engine::Ended);
            return if was == Engine::Leaving {
                Request::Back.into()
            } else {
                Request::Ring.into()
            };
        };
        match update {
            EngineEvent::Recorded(record) => {
                self.tell(record.at, narrate(self.rotation(), &record.event));
                self.drove |= matches!(record.event, Event::Aimed { .. } | Event::Abandoned { .. });
                match record.event {
                    Event::Finished { outcome: Outcome::Judged(_), .. }
                        if self.fleet.is_many()
                            && self.rotation().next_action().is_some()
                            && self.rotation().stop().is_none() => {}
                    Event::Finished { outcome: Outcome::Judged(_), .. } | Event::Stopped(_) => {
                        self.fleet.pause();
                        self.follow(Pane::Overview);
                        return Request::Ring.into();
                    }
                    // An `Idle` that was already on its way may have come after the order was sent.
                    Event::Aimed { .. } if self.engine != Engine::Leaving => {
                        self.engine = Engine::Busy;
                        self.is_refresh_due = true;
                        self.fleet.pause();
                    }
                    _ => {}
                }
            }
            EngineEvent::Doing(activity) => self.activity = Some(activity),
            EngineEvent::Notice(text) => self.tell(now, [Tone::Warning.says(text)]),
            EngineEvent::Output { title, lines } => {
                let quoted = lines.into_iter().map(|line| Tone::Quiet.says(format!("| {line}")));
                self.tell(now, [Tone::Plain.says(title)].into_iter().chain(quoted));
            }
            EngineEvent::Seen(view) => {
                let (was_live, many) = (self.fleet.is_live(), self.fleet.is_many());
                self.activity = None;
                self.fleet.take(view, self.session.rotation());
                match (was_live, self.fleet.is_live()) {
                    (false, true) if !many => self.follow(Pane::Tasks),
                    (false, true) if self.pane == Pane::Overview => self.follow(Pane::Services),
                    (true, false) if !many => self.follow(Pane::Overview),
                    _ => {}
                }
            }
            EngineEvent::Refused(problem) => {
                let dialog = Dialog::problem(&problem);
                self.refusal = Some(problem);
                return Next::Ask(dialog);
            }
            EngineEvent::Asks { question, problem, order } => {
                let dialog = controls::ask_consent(&question, &problem, order);
                self.refusal = Some(problem);
                return Next::Ask(dialog);
            }
            EngineEvent::Wants(wanted) => {
                self.wanted = wanted;
                self.rest();
                return self.ask_value();
            }
            EngineEvent::Refreshed(live) => {
                self.live = live.filter(|_| self.engine == Engine::Idle);
                self.search_if_due();
            }
            EngineEvent::Previewed(preview) => self.choices.search = Search::Ended(preview),
            EngineEvent::Idle => {
                if self.is_busy() && self.fleet.is_many() {
                    self.follow(Pane::Overview);
                }
                self.rest();
                self.search_if_due();
                self.refresh_if_due();
            }
        }
        Next::NOTHING
    }

    fn begin_leaving(&mut self) -> bool {
        self.session.leave();
        self.engine != Engine::Ended
    }
}

impl Screen for RotationScreen {
    type Command = Command;
    type Question = Question;

    fn place(&self) -> String {
        format!(
            "{}  {}",
            self.rotation().header.scope.subject().replace('/', " / "),
            self.rotation().id()
        )
    }

    fn advice(&self, around: &ScreenContext) -> [view::Line; 2] {
        let reopened = self.is_at_deletion() && self.rotation().state().is_finished();
        let safety = if reopened { "It is safe to quit." } else { self.briefing().safety() };
        [self.outlook(around), Tone::Quiet.says(safety)]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, around: &ScreenContext) {
        self.draw_panes(frame, area, around);
    }

    fn bindings(&self) -> Vec<Binding<Command>> {
        self.available()
    }

    fn command(&mut self, command: Command, around: &ScreenContext) -> Next<Question> {
        self.obey(command, around)
    }

    fn answer(
        &mut self,
        reply: Reply<Question>,
        around: &ScreenContext,
    ) -> Result<Next<Question>, Problem> {
        self.take_reply(reply, around.context)
    }

    fn scroll(&mut self, rows: isize) {
        match self.pane {
            Pane::Tasks => self.fleet.focus_mut().table.scroll(rows),
            Pane::Services => self.fleet.scroll(rows),
            _ if self.shows_deletion() => {
                self.choices.cursor.by(rows, self.session.rotation().undeleted().count())
            }
            _ => self.scroll.by(rows),
        }
    }

    fn filter(&mut self) -> Option<&mut Filter> {
        (self.pane == Pane::Tasks).then_some(&mut self.fleet.focus_mut().table.filter)
    }

    fn refilter(&mut self) {
        self.fleet.focus_mut().rearrange();
    }

    fn report(&self, ending: &mut Ending) {
        ending.drove = self.drove;
        (ending.rotation, ending.refusal) = (Some(self.rotation().clone()), self.refusal.clone());
    }

    fn attendant(&self) -> Option<&dyn Attendant<Question>> {
        Some(self)
    }

    fn attendant_mut(&mut self) -> Option<&mut dyn Attendant<Question>> {
        Some(self)
    }
}
