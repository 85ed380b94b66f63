//! All that passes between the engine and a front end.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;

use super::{LiveState, Question, StepContext, driver, start};
use crate::context::Context;
use crate::domain::verdict::{Assessment, ExecutionRole, Observation, Topic};
use crate::domain::{
    Cleanup, DeploymentId, Mask, Problem, ReaderSearch, RevisionArn, SecretName, Task, WatchRules,
};
use crate::machine::{Consent, Goal, Record, Rotation};
use crate::plan::{EnteredValues, Proposal, RequiredValue, service_lock};
use crate::store::Journal;

#[derive(Debug)]
pub enum EngineCommand {
    Go(Box<GoalRequest>),
    Supply(EnteredValues),
    /// Asks for [`EngineEvent::Previewed`]. It writes nothing.
    Preview,
    /// Asks for [`EngineEvent::Refreshed`]. It writes nothing.
    Refresh,
    /// Journals that a rotation which was cut off is not moving, although someone has it open.
    Rest,
    /// Empties the trash, for good.
    Purge,
    Abandon,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GoalRequest {
    pub goal: Goal,
    /// First take someone else's deployment as ours.
    pub adopt: bool,
    pub watch: Option<WatchRules>,
    pub cleanup: Option<Cleanup>,
    pub consent: Consent,
    /// For those that never reached SSM, and that no source can give again.
    pub values: EnteredValues,
}

impl From<Goal> for GoalRequest {
    fn from(goal: Goal) -> Self {
        Self {
            goal,
            adopt: false,
            watch: None,
            cleanup: None,
            values: EnteredValues::new(),
            consent: Consent::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum EngineEvent {
    Recorded(Record),
    Doing(Activity),
    Notice(String),
    Seen(Arc<WatchView>),
    Previewed(Result<Arc<DeletionPreview>, Problem>),
    /// What AWS shows now, or `None` if it could not be read.
    Refreshed(Option<Arc<LiveState>>),
    /// Masked lines from a container or a check. They are shown and never stored.
    Output {
        title: String,
        lines: Vec<String>,
    },
    /// A decision was turned down, and changed nothing.
    Refused(Problem),
    /// The engine has stopped short of a risk. `order` would take it.
    Asks {
        question: Question,
        problem: Problem,
        order: Box<GoalRequest>,
    },
    /// The engine waits for [`EngineCommand::Supply`].
    Wants(Vec<RequiredValue>),
    /// The engine waits for a decision.
    Idle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Activity {
    pub text: String,
    /// When a wait will be over.
    pub until: Option<Timestamp>,
}

/// What step 5 would find if it ran now. It looks again before it deletes.
#[derive(Debug)]
pub struct DeletionPreview {
    pub evidence: ReaderSearch,
    /// Their values have changed since step 1.
    pub edited: BTreeSet<SecretName>,
}

#[derive(Debug)]
pub struct WatchView {
    /// For the text in `seen`, which is as AWS sent it.
    pub mask: Mask,
    pub role: ExecutionRole,
    pub deployment: DeploymentId,
    pub revision: RevisionArn,
    pub seen: Observation,
    pub assessment: Assessment,
    /// This is a rollback.
    pub returning: bool,
}

impl WatchView {
    /// What to call the tasks that are coming, and those that are going. "New" always means the
    /// rotation's own, so in a rollback they change places.
    pub fn sides(&self) -> [&'static str; 2] {
        if self.returning { ["old", "new"] } else { ["new", "old"] }
    }

    pub fn side_of(&self, task: &Task) -> &'static str {
        self.sides()[usize::from(task.deployment != self.deployment)]
    }

    pub fn label(&self, topic: Topic) -> &'static str {
        topic.label_when(self.returning)
    }

    /// Whether the deployment that waits is the one being watched, and all its tasks are healthy.
    pub fn may_proceed(&self) -> bool {
        let tally = self.assessment.tally;
        let has_passed = self.seen.checks.iter().all(|it| matches!(it.latest, Some((Ok(()), _))));
        self.seen.service.stage_handle.as_ref() == Some(&self.deployment.0)
            && (tally.failed, &self.assessment.verdict) == (0, &None)
            // A target group that has no traffic yet may not be checked at all.
            && if self.is_paused() { tally.running >= tally.desired } else { tally.healthy >= tally.desired && has_passed }
    }

    pub fn is_paused(&self) -> bool {
        self.seen.is_paused()
    }
}

/// One rotation, held by this process. It does nothing until it gets a decision. Dropping it is
/// as abrupt as `kill -9`; [`Session::leave`] is the polite way.
pub struct Session {
    /// The journal's records from before this session was opened.
    pub earlier: Vec<Record>,
    rotation: Rotation,
    decisions: Option<UnboundedSender<EngineCommand>>,
    updates: UnboundedReceiver<EngineEvent>,
    _engine: JoinSet<()>,
}

impl Session {
    pub async fn start(context: &Context, proposal: &Proposal) -> Result<Self, Problem> {
        let (journal, rotation) = start::create_journal(context, proposal).await?;
        Ok(Self::spawn(context, journal, rotation, proposal.values.clone()))
    }

    pub async fn open(context: &Context, id: &str) -> Result<Self, Problem> {
        let (journal, rotation) = context.store.open(id, &context.operator).await?;
        service_lock::check_at_home(context, &rotation)?;
        let earlier = context.store.read(id).await?.records;
        Ok(Self { earlier, ..Self::spawn(context, journal, rotation, EnteredValues::new()) })
    }

    fn spawn(
        context: &Context,
        journal: Box<dyn Journal>,
        rotation: Rotation,
        values: EnteredValues,
    ) -> Self {
        let (decisions, inbox) = mpsc::unbounded_channel();
        let (outbox, updates) = mpsc::unbounded_channel();
        let cx = StepContext::new(context.clone(), journal, rotation.clone(), values, outbox);
        let mut engine = JoinSet::new();
        engine.spawn(driver::drive(cx, inbox));
        Self { earlier: Vec::new(), rotation, decisions: Some(decisions), updates, _engine: engine }
    }

    /// As of the last update that was read.
    pub fn rotation(&self) -> &Rotation {
        &self.rotation
    }

    pub fn decide(&self, decision: EngineCommand) {
        if let Some(decisions) = &self.decisions {
            decisions.send(decision).ok();
        }
    }

    pub fn go(&self, order: GoalRequest) {
        self.decide(EngineCommand::Go(order.into()));
    }

    /// Asks the engine to stop after the write in flight, if any. Read on until `None`.
    pub fn leave(&mut self) {
        self.decisions = None;
    }

    /// `None` once the engine has ended and let go of the journal.
    pub async fn next(&mut self) -> Option<EngineEvent> {
        let update = self.updates.recv().await?;
        if let EngineEvent::Recorded(record) = &update {
            self.rotation.apply(record).expect("the engine applied the same records");
        }
        Some(update)
    }
}
