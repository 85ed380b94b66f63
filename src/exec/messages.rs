//! The commands that a front end sends to the engine, and the events that it receives.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::{LiveState, Question};
use crate::domain::verdict::{Assessment, ExecutionRole, Observation, Topic};
use crate::domain::{
    Cleanup, DeploymentId, Mask, Problem, ReaderSearch, RevisionArn, SecretName, Task, WatchRules,
};
use crate::machine::{Consent, Goal, Record, Rotation, Step};
use crate::plan::{EnteredValues, ReaderProposal, RequiredValue};

/// A request from a front end to the engine.
#[derive(Debug)]
pub enum EngineCommand {
    /// Works towards a goal, if the goal passes admission.
    SetGoal(Box<GoalRequest>),
    /// Supplies the values that [`EngineEvent::ValuesNeeded`] asked for.
    SupplyValues(EnteredValues),
    /// Asks for [`EngineEvent::DeletionPreviewed`]. It writes nothing.
    PreviewDeletion,
    /// Asks for [`EngineEvent::Refreshed`]. It writes nothing.
    Refresh,
    /// Journals that a rotation whose process was killed is interrupted, so that it does not look
    /// as if it were running while someone merely has it open.
    MarkInterrupted,
    /// Adds a note to the journal.
    AddNote(String),
    /// Empties the rotation's trash permanently.
    Purge,
    /// Closes the rotation as it is, without changing anything in AWS.
    Abandon,
}

/// A goal for the rotation, with the settings and consents that apply on the way to it.
#[derive(Clone, Debug, PartialEq)]
pub struct GoalRequest {
    /// The step to go forward through, or to roll back to.
    pub goal: Goal,
    /// Whether to first adopt someone else's deployment as the result of step 3.
    pub adopt: bool,
    /// Readers of the old secrets to add to the rotation first.
    pub added_readers: Option<ReaderProposal>,
    /// New rules for the watch, or `None` to keep the current ones.
    pub watch: Option<WatchRules>,
    /// New settings for step 5, or `None` to keep the current ones.
    pub cleanup: Option<Cleanup>,
    /// The risks that the operator has accepted.
    pub consent: Consent,
    /// Values that never reached AWS, and that no source can supply again.
    pub values: EnteredValues,
}

impl GoalRequest {
    /// Returns the request that undoes all of `rotation` after a failure, without asking anyone.
    pub fn automatic_rollback(rotation: &Rotation) -> Self {
        let goal = Goal::Rollback { to: Step::Create, after_failure: true };
        // The consent to continue also applies to the CodeDeploy deployments of the rollback.
        let continue_at = rotation.consent().continue_at.clone();
        Self { consent: Consent { continue_at, ..Consent::unattended() }, ..goal.into() }
    }
}

impl From<Goal> for GoalRequest {
    fn from(goal: Goal) -> Self {
        Self {
            goal,
            adopt: false,
            added_readers: None,
            watch: None,
            cleanup: None,
            values: EnteredValues::new(),
            consent: Consent::default(),
        }
    }
}

/// A message from the engine to a front end.
#[derive(Clone, Debug)]
pub enum EngineEvent {
    /// A record was added to the journal.
    Recorded(Record),
    /// The engine has started another activity.
    ActivityChanged(Activity),
    /// A message for the operator that needs no answer.
    Notice(String),
    /// The watch has made another observation of a service.
    Observed(Arc<WatchView>),
    /// The answer to [`EngineCommand::PreviewDeletion`].
    DeletionPreviewed(Result<Arc<DeletionPreview>, Problem>),
    /// What AWS shows now, or `None` if it could not be read.
    Refreshed(Option<Arc<LiveState>>),
    /// Masked output of a container, a hook or a check command. It is shown and never stored.
    Output { title: String, lines: Vec<String> },
    /// A command was refused, and changed nothing.
    Refused(Problem),
    /// The engine has stopped before a risk that needs the operator's consent.
    ConsentNeeded {
        /// What the operator is asked.
        question: Question,
        /// The description of the risk.
        problem: Problem,
        /// The request to send if the operator agrees. It already includes the consent.
        request: Box<GoalRequest>,
    },
    /// The engine is waiting for [`EngineCommand::SupplyValues`].
    ValuesNeeded(Vec<RequiredValue>),
    /// The engine has nothing to do, and is waiting for a command.
    Idle,
}

/// What the engine is doing at the moment, for a status line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Activity {
    /// The description of the activity.
    pub text: String,
    /// When the activity will end, if it is a wait of known length.
    pub until: Option<Timestamp>,
}

/// What step 5 would find if it ran now. Step 5 checks again before it deletes.
#[derive(Debug)]
pub struct DeletionPreview {
    /// The readers of the old secrets.
    pub reader_search: ReaderSearch,
    /// The old secrets whose values have changed since step 1.
    pub edited: BTreeSet<SecretName>,
}

/// One observation of a watched deployment, with all that a front end needs to show it.
#[derive(Clone, Debug)]
pub struct WatchView {
    /// Hides secret values in the observation, whose text is exactly as AWS sent it.
    pub mask: Mask,
    /// The execution role of the watched revision.
    pub role: ExecutionRole,
    /// The deployment that is being watched.
    pub deployment: DeploymentId,
    /// The revision that the deployment runs.
    pub revision: RevisionArn,
    /// The service and its tasks, as AWS last described them.
    pub observation: Observation,
    /// What the watch concludes from the observations so far.
    pub assessment: Assessment,
    /// Whether the deployment is part of a rollback.
    pub is_rollback: bool,
}

impl WatchView {
    /// Returns the labels for the incoming and the outgoing tasks. "New" always means the tasks
    /// with the rotation's new secrets, so in a rollback the labels change places.
    pub fn task_labels(&self) -> [&'static str; 2] {
        if self.is_rollback { ["old", "new"] } else { ["new", "old"] }
    }

    /// Returns "new" or "old" for `task`.
    pub fn task_label(&self, task: &Task) -> &'static str {
        let [incoming, outgoing] = self.task_labels();
        if task.deployment == self.deployment { incoming } else { outgoing }
    }

    /// Returns the checklist's label for `topic`, worded for the direction of the deployment.
    pub fn label(&self, topic: Topic) -> &'static str {
        topic.label_for(self.is_rollback)
    }

    /// Whether the deployment that is waiting is the watched one, and all its tasks are healthy.
    pub fn can_continue_deployment(&self) -> bool {
        let counts = self.assessment.counts;
        let is_watched =
            self.observation.service.stage_lookup_id.as_ref() == Some(&self.deployment.0);
        // A task with an unhealthy sidecar or target may keep running, and not count as failed.
        let awaits_health = self.assessment.checklist.iter().any(|item| {
            matches!(item.topic, Topic::Health | Topic::Targets) && item.status.blocks()
        });
        if !is_watched || counts.failed != 0 || awaits_health || self.assessment.verdict.is_some() {
            return false;
        }
        if self.is_paused() {
            // A target group that has no traffic yet may not be health-checked at all.
            return counts.running >= counts.desired;
        }
        let checks_pass =
            self.observation.checks.iter().all(|run| matches!(run.latest, Some((Ok(()), _))));
        counts.healthy >= counts.desired && checks_pass
    }

    /// Whether the deployment is paused until someone continues it.
    pub fn is_paused(&self) -> bool {
        self.observation.is_paused()
    }
}
