//! The engine's loop: performs the state machine's next action, unless a command arrives first.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout};

use super::{
    EngineCommand, EngineEvent, GoalRequest, LiveState, Question, StepContext, StepError,
    StepResult, admission, logging, steps,
};
use crate::database::DatabaseError;
use crate::domain::text::format_duration;
use crate::domain::{ErrorKind, Problem};
use crate::machine::{Action, Event, StopReason};

/// How often one action is tried in a row, with no progress, before the rotation stops.
const MAX_TRIES: usize = 4;

/// Whether the driver may advance the rotation. The journal of a killed process says "running", but
/// nothing happens until a front end sets a goal.
#[derive(Default)]
enum DriverState {
    /// The driver has no goal.
    #[default]
    Idle,
    /// The driver is working towards the goal of this request.
    Running(Box<GoalRequest>),
    /// The driver has asked a [`Question`], and does nothing until the next request.
    AwaitingAnswer,
    /// The driver resumes this request once the operator has entered the values.
    AwaitingValues(Box<GoalRequest>),
}

/// Work that a front end asks for directly, and that does not advance the rotation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SideTask {
    Preview,
    Refresh,
    Purge,
}

/// The next thing for the driver to do.
enum Work {
    Action(Box<Action>),
    SideTask(SideTask),
}

/// What the front end has sent: a command, or `None` once it has closed the session.
type Message = Option<EngineCommand>;

impl Work {
    /// Returns the name under which the work is logged.
    fn name(&self) -> &'static str {
        match self {
            Self::Action(action) => logging::action_name(action),
            Self::SideTask(SideTask::Preview) => "preview-deletion",
            Self::SideTask(SideTask::Refresh) => "refresh",
            Self::SideTask(SideTask::Purge) => "purge",
        }
    }
}

struct Driver {
    cx: StepContext,
    commands: UnboundedReceiver<EngineCommand>,
    state: DriverState,
    side_tasks: VecDeque<SideTask>,
    /// The action that was last retried, and how often it has been tried.
    retried: Option<(Action, usize)>,
}

/// Runs the engine until the front end closes the session, or the journal cannot be written.
pub async fn drive(cx: StepContext, commands: UnboundedReceiver<EngineCommand>) {
    let mut driver = Driver {
        cx,
        commands,
        state: DriverState::Idle,
        side_tasks: VecDeque::new(),
        retried: None,
    };
    while driver.run_once().await.is_continue() {
        let awaits_values = matches!(driver.state, DriverState::AwaitingValues(_));
        if !awaits_values && driver.next_work().is_none() {
            driver.cx.emit(EngineEvent::Idle);
        }
    }
}

impl Driver {
    fn next_work(&self) -> Option<Work> {
        if let Some(side_task) = self.side_tasks.front() {
            return Some(Work::SideTask(*side_task));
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

    /// Does one piece of work, or waits for a command if there is none. The result of the work is
    /// handled before a command that arrived meanwhile, so that a failure is journaled and not
    /// simply tried again.
    async fn run_once(&mut self) -> ControlFlow<()> {
        let Some(work) = self.next_work() else {
            let message = self.next_message().await;
            return self.handle_message(message).await;
        };
        logging::action_started(self.cx.rotation.id(), work.name());
        let started = Instant::now();
        let (result, message) = self.work_until_message(&work).await;
        logging::action_ended(
            self.cx.rotation.id(),
            work.name(),
            result.as_ref(),
            started.elapsed(),
        );
        match (work, result) {
            (Work::Action(_), Some(result)) => self.handle_result(result).await?,
            (Work::SideTask(_), Some(result)) => {
                self.side_tasks.pop_front();
                if let Err(error) = result {
                    self.refuse(error);
                }
            }
            (_, None) => {}
        }
        match message {
            Some(message) => self.handle_message(message).await,
            None => ControlFlow::Continue(()),
        }
    }

    /// Waits for a command. If the state store limits how long an idle process may keep its lock,
    /// this closes the session after that time: a screen that was left open at 17:00 must not lock
    /// out whoever is paged at 03:00.
    async fn next_message(&mut self) -> Message {
        let Some(limit) = self.cx.context.store.idle_lock_limit() else {
            return self.commands.recv().await;
        };
        timeout(limit, self.commands.recv()).await.unwrap_or_else(|_| {
            let summary = format!(
                "the lock on the rotation was released after {} of inactivity",
                format_duration(limit)
            );
            let next = "Someone else may have changed the rotation since. Open it again.";
            self.refuse(ErrorKind::Interrupted.problem(summary).next(next).into());
            None
        })
    }

    /// Performs `work` until it ends or a message arrives, and returns whichever happened. Steps
    /// survive `kill -9`, so they can simply be dropped. Only a write in progress is waited for.
    async fn work_until_message(&mut self, work: &Work) -> (Option<StepResult>, Option<Message>) {
        let cancel_lock = self.cx.cancel_lock();
        let mut working = Box::pin(perform(&mut self.cx, work));
        let message = tokio::select! {
            biased;
            message = self.commands.recv() => message,
            result = &mut working => return (Some(result), None),
        };
        tokio::select! {
            biased;
            _cancellable = cancel_lock.lock() => (None, Some(message)),
            result = &mut working => (Some(result), Some(message)),
        }
    }

    /// Decides what follows an action: the next one, a retry, a question or a stop.
    async fn handle_result(&mut self, result: StepResult) -> ControlFlow<()> {
        let retried = self.retried.take();
        let problem = match result {
            Ok(()) => return ControlFlow::Continue(()),
            Err(StepError::NeedsValues(wanted)) => {
                self.cx.emit(EngineEvent::ValuesNeeded(wanted));
                self.state =
                    self.take_request().map_or(DriverState::Idle, DriverState::AwaitingValues);
                return ControlFlow::Continue(());
            }
            Err(StepError::NeedsConsent(question, problem)) => {
                if let Some(request) = self.take_request() {
                    self.ask(
                        question,
                        (*problem).clone(),
                        GoalRequest { adopt: false, added_readers: None, ..*request },
                    );
                }
                return self.stop(StopReason::Blocked(*problem)).await;
            }
            Err(StepError::Retry(problem)) => {
                let remaining = self.cx.rotation.next_action();
                let tries = match retried {
                    Some((action, tries)) if remaining.as_ref() == Some(&action) => tries + 1,
                    _ => 1,
                };
                if tries < MAX_TRIES {
                    self.retried = remaining.map(|action| (action, tries));
                    return ControlFlow::Continue(());
                }
                problem
            }
            Err(error @ (StepError::Problem(_) | StepError::Blocked(_))) => error.into_problem(),
        };
        if DatabaseError::is_admin_refusal(&problem) {
            self.cx.forget_admin_logins();
        }
        // The response to a failure, such as an automatic rollback, is tried only once. Otherwise
        // its own failure would start it again.
        if self.cx.rotation.stop_reason().is_some() {
            self.state = DriverState::Idle;
        }
        self.stop(stop_reason_for(problem)).await
    }

    async fn handle_message(&mut self, message: Message) -> ControlFlow<()> {
        self.retried = None;
        let Some(command) = message else {
            if self.take_request().is_some() {
                self.interrupt().await?;
            }
            return ControlFlow::Break(());
        };
        logging::command_received(self.cx.rotation.id(), &command);
        match command {
            EngineCommand::SetGoal(request) => return self.set_goal(*request).await,
            EngineCommand::SupplyValues(values) => {
                self.cx.values_mut().extend(values);
                self.state = self.take_request().map_or(DriverState::Idle, DriverState::Running);
            }
            EngineCommand::MarkInterrupted => match self.state {
                DriverState::Idle | DriverState::AwaitingAnswer => return self.interrupt().await,
                DriverState::Running(_) | DriverState::AwaitingValues(_) => {}
            },
            EngineCommand::PreviewDeletion => self.side_tasks.push_back(SideTask::Preview),
            EngineCommand::Refresh => self.side_tasks.push_back(SideTask::Refresh),
            EngineCommand::Purge => self.side_tasks = [SideTask::Purge].into(),
            EngineCommand::AddNote(text) => {
                let note = Event::NoteAdded { by: self.cx.context.operator.clone(), text };
                if let Err(problem) = self.cx.record(note).await {
                    self.refuse(problem.into());
                }
            }
            EngineCommand::Abandon => {
                self.side_tasks.clear();
                self.state = DriverState::Idle;
                let abandoned = Event::Abandoned { by: self.cx.context.operator.clone() };
                if let Err(problem) = self.cx.record(abandoned).await {
                    self.refuse(problem.into());
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Starts working towards the goal of `request`, if it passes admission.
    async fn set_goal(&mut self, request: GoalRequest) -> ControlFlow<()> {
        self.side_tasks.clear();
        let Err(error) = Box::pin(admission::admit(&mut self.cx, request.clone())).await else {
            self.state = DriverState::Running(request.into());
            return ControlFlow::Continue(());
        };
        // An operator who asks for a rollback does not want the rotation to advance while they
        // read why it was refused.
        let starts_rollback = request.goal.is_rollback() && !self.cx.rotation.has_rollback_goal();
        let needs_consent = matches!(error, StepError::NeedsConsent(..));
        if (starts_rollback || needs_consent) && self.take_request().is_some() {
            self.interrupt().await?;
        }
        match error {
            StepError::NeedsConsent(question, problem) => self.ask(question, *problem, request),
            error => self.refuse(error),
        }
        ControlFlow::Continue(())
    }

    /// Makes the driver idle, and returns the request that it was working on.
    fn take_request(&mut self) -> Option<Box<GoalRequest>> {
        match std::mem::take(&mut self.state) {
            DriverState::Running(request) | DriverState::AwaitingValues(request) => Some(request),
            DriverState::Idle | DriverState::AwaitingAnswer => None,
        }
    }

    fn ask(&mut self, question: Question, problem: Problem, mut request: GoalRequest) {
        question.agree(&mut request.consent);
        self.cx.emit(EngineEvent::ConsentNeeded { question, problem, request: request.into() });
        self.state = DriverState::AwaitingAnswer;
    }

    fn refuse(&self, error: StepError) {
        let problem = error.into_problem();
        logging::command_refused(self.cx.rotation.id(), &problem.summary);
        self.cx.emit(EngineEvent::Refused(problem));
    }

    /// Journals that the rotation is interrupted, if the journal says that it is running.
    async fn interrupt(&mut self) -> ControlFlow<()> {
        if !self.cx.rotation.state().is_in_progress() {
            return ControlFlow::Continue(());
        }
        self.stop(StopReason::Interrupted).await
    }

    /// Journals why the rotation stopped. Ends the engine if the journal cannot be written.
    async fn stop(&mut self, reason: StopReason) -> ControlFlow<()> {
        logging::rotation_stopped(self.cx.rotation.id(), &reason);
        match self.cx.stop(reason).await {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    }
}

async fn perform(cx: &mut StepContext, work: &Work) -> StepResult {
    match work {
        Work::Action(action) => return steps::perform(cx, action).await,
        Work::SideTask(SideTask::Purge) => return steps::purge(cx).await,
        Work::SideTask(SideTask::Preview) => {
            let preview = steps::preview(cx).await;
            cx.emit(EngineEvent::DeletionPreviewed(
                preview.map(Arc::new).map_err(StepError::into_problem),
            ));
        }
        Work::SideTask(SideTask::Refresh) => {
            let mut live = LiveState::check(&cx.context, &cx.rotation).await;
            if live.is_none() && cx.has_just_written() {
                cx.wait_for_all_writes().await;
                live = LiveState::check(&cx.context, &cx.rotation).await;
            }
            cx.emit(EngineEvent::Refreshed(live.map(Arc::new)));
        }
    }
    Ok(())
}

/// Returns the reason with which a rotation stops because of `problem`.
fn stop_reason_for(problem: Problem) -> StopReason {
    match problem.kind {
        ErrorKind::Unavailable | ErrorKind::Unreachable => StopReason::Paused(problem),
        ErrorKind::Refused => StopReason::Blocked(problem),
        ErrorKind::Interrupted => StopReason::Interrupted,
        ErrorKind::Input | ErrorKind::Error | ErrorKind::ExternalDeployment => {
            StopReason::Failed(problem)
        }
    }
}
