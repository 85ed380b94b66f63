//! The engine's loop: perform the machine's next action, unless a decision comes first.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::{
    EngineCommand, EngineEvent, GoalRequest, LiveState, Question, StepContext, StepError,
    StepResult, admission, steps,
};
use crate::domain::text::span;
use crate::domain::{ErrorKind, Problem};
use crate::machine::{Action, Event, StopReason};

/// Tries of one action in a row, with no progress between them, before the rotation pauses.
const MOST_TRIES: usize = 4;

/// Whether the driver may move the rotation. A journal that was cut off says "running", but
/// nothing moves until someone says so.
#[derive(Default)]
enum DriverState {
    #[default]
    Idle,
    /// It works towards the goal of this order.
    Running(Box<GoalRequest>),
    /// It has asked a [`Question`], and does nothing until the next order.
    AwaitingAnswer,
    /// The driver carries out this order once the operator has typed the values.
    AwaitingValues(Box<GoalRequest>),
}

/// Work that was asked for by itself, and does not move the rotation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Errand {
    Preview,
    Refresh,
    Purge,
}

enum Work {
    Action(Box<Action>),
    Errand(Errand),
}

/// What the front end has sent: a decision, or `None` once it has left.
type Message = Option<EngineCommand>;

struct Driver {
    cx: StepContext,
    decisions: UnboundedReceiver<EngineCommand>,
    state: DriverState,
    errands: VecDeque<Errand>,
    /// The action that was last retried, and how often it has been tried.
    retried: Option<(Action, usize)>,
}

/// Runs until the front end leaves, or the journal can no longer be written.
pub async fn drive(cx: StepContext, decisions: UnboundedReceiver<EngineCommand>) {
    let mut driver =
        Driver { cx, decisions, state: DriverState::Idle, errands: VecDeque::new(), retried: None };
    while driver.turn().await.is_continue() {
        let awaits_values = matches!(driver.state, DriverState::AwaitingValues(_));
        if !awaits_values && driver.next_work().is_none() {
            driver.cx.tell(EngineEvent::Idle);
        }
    }
}

impl Driver {
    fn next_work(&self) -> Option<Work> {
        if let Some(errand) = self.errands.front() {
            return Some(Work::Errand(*errand));
        }
        match self.state {
            DriverState::Running(_) => {
                self.cx.rotation.next_action().map(Box::new).map(Work::Action)
            }
            DriverState::Idle | DriverState::AwaitingAnswer | DriverState::AwaitingValues(_) => {
                None
            }
        }
    }

    /// The result of a piece of work is dealt with before a decision that came meanwhile, so that
    /// a failure is journaled and not simply tried again.
    async fn turn(&mut self) -> ControlFlow<()> {
        let Some(work) = self.next_work() else {
            let message = self.next_message().await;
            return self.decide(message).await;
        };
        let (result, message) = self.work_until_message(&work).await;
        match (work, result) {
            (Work::Action(_), Some(result)) => self.conclude(result).await?,
            (Work::Errand(_), Some(result)) => {
                self.errands.pop_front();
                result.unwrap_or_else(|error| self.refuse(error));
            }
            (_, None) => {}
        }
        match message {
            Some(message) => self.decide(message).await,
            None => ControlFlow::Continue(()),
        }
    }

    /// A screen that was left open at 17:00 must not lock out whoever is woken at 03:00.
    async fn next_message(&mut self) -> Message {
        let Some(limit) = self.cx.context.store.longest_idle_hold() else {
            return self.decisions.recv().await;
        };
        timeout(limit, self.decisions.recv()).await.unwrap_or_else(|_| {
            let problem = ErrorKind::Interrupted
                .problem(format!(
                    "this screen released its lock on the rotation after being idle for {}",
                    span(limit)
                ))
                .next("Others may have moved it since. Open it again from the home screen.");
            self.cx.tell(EngineEvent::Refused(problem));
            None
        })
    }

    /// Steps survive `kill -9`, so they can simply be dropped. Only a write in flight is waited for.
    async fn work_until_message(&mut self, work: &Work) -> (Option<StepResult>, Option<Message>) {
        let shield = self.cx.shield();
        let mut working = Box::pin(perform(&mut self.cx, work));
        let message = tokio::select! {
            biased;
            message = self.decisions.recv() => message,
            result = &mut working => return (Some(result), None),
        };
        tokio::select! {
            biased;
            _unshielded = shield.lock() => (None, Some(message)),
            result = &mut working => (Some(result), Some(message)),
        }
    }

    async fn conclude(&mut self, result: StepResult) -> ControlFlow<()> {
        let retried = self.retried.take();
        let problem = match result {
            Ok(()) => return ControlFlow::Continue(()),
            Err(StepError::Wants(wanted)) => {
                self.cx.tell(EngineEvent::Wants(wanted));
                self.state =
                    self.take_order().map_or(DriverState::Idle, DriverState::AwaitingValues);
                return ControlFlow::Continue(());
            }
            Err(StepError::Asks(question, problem)) => {
                if let Some(order) = self.take_order() {
                    self.ask(question, (*problem).clone(), GoalRequest { adopt: false, ..*order });
                }
                return self.stop(StopReason::Held(*problem)).await;
            }
            Err(StepError::Retry(problem)) => {
                let remaining = self.cx.rotation.next_action();
                let tries = 1 + retried
                    .filter(|(it, _)| Some(it) == remaining.as_ref())
                    .map_or(0, |(_, tries)| tries);
                if tries < MOST_TRIES {
                    self.retried = remaining.map(|action| (action, tries));
                    return ControlFlow::Continue(());
                }
                problem
            }
            Err(error @ (StepError::Problem(_) | StepError::Blocked(_))) => error.into_problem(),
        };
        // What answers a failure is tried once, or its own failure would start it over.
        if self.cx.rotation.stop().is_some() {
            self.state = DriverState::Idle;
        }
        self.stop(stop_for(problem)).await
    }

    async fn decide(&mut self, message: Message) -> ControlFlow<()> {
        self.retried = None;
        let Some(decision) = message else {
            if self.take_order().is_some() {
                self.interrupt().await?;
            }
            return ControlFlow::Break(());
        };
        match decision {
            EngineCommand::Go(order) => return self.follow(*order).await,
            EngineCommand::Supply(values) => {
                self.cx.values_mut().extend(values);
                self.state = self.take_order().map_or(DriverState::Idle, DriverState::Running);
            }
            EngineCommand::Rest => match self.state {
                DriverState::Idle | DriverState::AwaitingAnswer => return self.interrupt().await,
                DriverState::Running(_) | DriverState::AwaitingValues(_) => {}
            },
            EngineCommand::Preview => self.errands.push_back(Errand::Preview),
            EngineCommand::Refresh => self.errands.push_back(Errand::Refresh),
            EngineCommand::Purge => self.errands = [Errand::Purge].into(),
            EngineCommand::Abandon => {
                self.errands.clear();
                self.state = DriverState::Idle;
                let abandoned = Event::Abandoned { by: self.cx.context.operator.clone() };
                self.cx.record(abandoned).await.unwrap_or_else(|it| self.refuse(it.into()));
            }
        }
        ControlFlow::Continue(())
    }

    async fn follow(&mut self, order: GoalRequest) -> ControlFlow<()> {
        self.errands.clear();
        let Err(error) = Box::pin(admission::admit(&mut self.cx, order.clone())).await else {
            self.state = DriverState::Running(order.into());
            return ControlFlow::Continue(());
        };
        // Whoever asks for a rollback does not want the rotation to advance while they read the reply.
        let turns_around = order.goal.is_back() && !self.cx.rotation.is_going_back();
        if (turns_around || matches!(error, StepError::Asks(..))) && self.take_order().is_some() {
            self.interrupt().await?;
        }
        match error {
            StepError::Asks(question, problem) => self.ask(question, *problem, order),
            error => self.refuse(error),
        }
        ControlFlow::Continue(())
    }

    /// Leaves the driver idle, and returns the order that it was following.
    fn take_order(&mut self) -> Option<Box<GoalRequest>> {
        match std::mem::take(&mut self.state) {
            DriverState::Running(order) | DriverState::AwaitingValues(order) => Some(order),
            DriverState::Idle | DriverState::AwaitingAnswer => None,
        }
    }

    fn ask(&mut self, question: Question, problem: Problem, mut order: GoalRequest) {
        question.agree(&mut order.consent);
        self.cx.tell(EngineEvent::Asks { question, problem, order: order.into() });
        self.state = DriverState::AwaitingAnswer;
    }

    fn refuse(&self, error: StepError) {
        self.cx.tell(EngineEvent::Refused(error.into_problem()));
    }

    /// Journals that the rotation is not moving, if the journal says that it is.
    async fn interrupt(&mut self) -> ControlFlow<()> {
        if !self.cx.rotation.state().is_moving() {
            return ControlFlow::Continue(());
        }
        self.stop(StopReason::Interrupted).await
    }

    async fn stop(&mut self, stop: StopReason) -> ControlFlow<()> {
        if self.cx.stop(stop).await { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

async fn perform(cx: &mut StepContext, work: &Work) -> StepResult {
    match work {
        Work::Action(action) => return steps::perform(cx, action).await,
        Work::Errand(Errand::Purge) => return steps::purge(cx).await,
        Work::Errand(Errand::Preview) => {
            let preview = steps::preview(cx).await;
            cx.tell(EngineEvent::Previewed(preview.map(Arc::new).map_err(StepError::into_problem)));
        }
        Work::Errand(Errand::Refresh) => {
            let mut live = LiveState::check(&cx.context, &cx.rotation).await;
            if live.is_none() && cx.has_just_written() {
                cx.let_all_reads_catch_up().await;
                live = LiveState::check(&cx.context, &cx.rotation).await;
            }
            cx.tell(EngineEvent::Refreshed(live.map(Arc::new)));
        }
    }
    Ok(())
}

fn stop_for(problem: Problem) -> StopReason {
    match problem.kind {
        ErrorKind::Unavailable | ErrorKind::Unreachable => StopReason::Paused(problem),
        ErrorKind::Refused => StopReason::Held(problem),
        ErrorKind::Interrupted => StopReason::Interrupted,
        ErrorKind::Input | ErrorKind::Error | ErrorKind::Overtaken => StopReason::Failed(problem),
    }
}
