//! A front end's handle on the engine that runs one rotation.

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;
use tracing::instrument::WithSubscriber;

use super::{EngineCommand, EngineEvent, GoalRequest, StepContext, driver, start};
use crate::context::Context;
use crate::domain::Problem;
use crate::machine::{Record, Rotation};
use crate::plan::{Proposal, service_lock};
use crate::store::Journal;

/// One rotation, locked by this process. It does nothing until it receives a command. Dropping it
/// is as abrupt as `kill -9`; use [`Session::close`] to stop cleanly.
pub struct Session {
    /// The journal's records from before this session was opened.
    pub earlier_records: Vec<Record>,
    rotation: Rotation,
    commands: Option<UnboundedSender<EngineCommand>>,
    events: UnboundedReceiver<EngineEvent>,
    _engine: JoinSet<()>,
}

impl Session {
    /// Creates the journal of a new rotation, and starts an engine for it.
    pub async fn start(context: &Context, proposal: &Proposal) -> Result<Self, Problem> {
        let (journal, rotation) = start::create_journal(context, proposal).await?;
        Ok(Self::spawn(context, journal, rotation, Some(proposal)))
    }

    /// Locks the existing rotation `id`, and starts an engine for it.
    pub async fn open(context: &Context, id: &str) -> Result<Self, Problem> {
        let (journal, rotation) = context.store.open(id, &context.operator).await?;
        service_lock::check_can_run_here(context, &rotation)?;
        let earlier_records = context.store.read(id).await?.records;
        Ok(Self { earlier_records, ..Self::spawn(context, journal, rotation, None) })
    }

    /// Starts the engine. A rotation that has just been created comes with its `proposal`.
    fn spawn(
        context: &Context,
        journal: Box<dyn Journal>,
        rotation: Rotation,
        proposal: Option<&Proposal>,
    ) -> Self {
        let values = proposal.map(|proposal| proposal.values.clone()).unwrap_or_default();
        let (commands, command_receiver) = mpsc::unbounded_channel();
        let (event_sender, events) = mpsc::unbounded_channel();
        let cx = StepContext::new(context.clone(), journal, rotation.clone(), values, event_sender);
        if proposal.is_some_and(|proposal| proposal.is_search_deferred) {
            cx.start_background_search();
        }
        let mut engine = JoinSet::new();
        engine.spawn(driver::drive(cx, command_receiver).with_current_subscriber());
        Self {
            earlier_records: Vec::new(),
            rotation,
            commands: Some(commands),
            events,
            _engine: engine,
        }
    }

    /// Returns the rotation as of the last event that was read.
    pub fn rotation(&self) -> &Rotation {
        &self.rotation
    }

    /// Sends a command to the engine. Does nothing after [`Session::close`].
    pub fn send(&self, command: EngineCommand) {
        if let Some(commands) = &self.commands {
            commands.send(command).ok();
        }
    }

    /// Asks the engine to work towards a goal.
    pub fn request_goal(&self, request: GoalRequest) {
        self.send(EngineCommand::SetGoal(request.into()));
    }

    /// Asks the engine to stop after the write in progress, if any. The caller should then read
    /// events until [`Session::next`] returns `None`.
    pub fn close(&mut self) {
        self.commands = None;
    }

    /// Returns the next event, or `None` once the engine has ended and released the lock.
    pub async fn next(&mut self) -> Option<EngineEvent> {
        let event = self.events.recv().await?;
        if let EngineEvent::Recorded(record) = &event {
            self.rotation.apply(record).expect("the engine applied the same records");
        }
        Some(event)
    }
}
