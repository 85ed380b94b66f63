//! The contents of a journal: a header, followed by records of events.
//!
//! These types are the stored format. Add to them, but never change or remove a stored name.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EffectKey, Intent, Outcome, Step};
use crate::domain::{
    Account, AddedReaders, Cleanup, CodeDeployWait, Operator, Plan, PreflightCheck, Problem,
    Reader, ReaderSearch, RevisionArn, Scope, SearchArea, SecretName, WatchRules,
};

/// The first entry of a journal: everything that is fixed when a rotation starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The rotation's ID.
    pub id: String,
    /// When the rotation was started.
    pub started_at: Timestamp,
    /// Who started it.
    pub by: Operator,
    /// The AWS account and region that it changes.
    pub account: Account,
    /// What the operator asked for.
    pub plan: Plan,
    /// The services, triggers and secrets that the plan resolved to.
    pub scope: Scope,
    /// The results of the preflight checks.
    #[serde(default)]
    pub preflight: Vec<PreflightCheck>,
}

/// One journal entry after the header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The sequence number. It counts from 1, without gaps.
    pub seq: u64,
    /// When the record was written.
    pub at: Timestamp,
    /// What happened.
    pub event: Event,
}

/// Something that happened to a rotation. A `by` field is the operator who caused it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// The goal was set. This also restarts a rotation that had stopped.
    #[serde(rename = "aimed")]
    GoalSet {
        goal: Goal,
        by: Operator,
        /// The risks that the operator accepted for this goal.
        #[serde(default)]
        consent: Consent,
        /// Whether a final check must pass before the rotation is done. Journals written by 0.1.0
        /// have no final check.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        final_check: bool,
    },
    /// The operator changed the timeout, stability period or check commands of the watch.
    #[serde(rename = "retuned")]
    WatchRulesChanged { watch: WatchRules },
    /// The operator changed how the old secrets are deleted or retained.
    #[serde(rename = "reconsidered")]
    CleanupChanged { cleanup: Cleanup },
    /// The operator added readers of the old secrets to the rotation.
    ReadersAdded { by: Operator, readers: AddedReaders, preflight: Vec<PreflightCheck> },
    /// The deletion check searched for readers, and found this.
    #[serde(rename = "searched")]
    ReadersSearched { evidence: ReaderSearch },
    /// An effect is about to be applied.
    #[serde(rename = "began")]
    EffectStarted { key: EffectKey, intent: Intent },
    /// An effect finished.
    #[serde(rename = "finished")]
    EffectFinished { key: EffectKey, outcome: Outcome },
    /// An effect is about to be undone.
    #[serde(rename = "undo-began")]
    UndoStarted { key: EffectKey },
    /// The undo of an effect finished.
    #[serde(rename = "undone")]
    UndoFinished { key: EffectKey, outcome: Outcome },
    /// The effect or undo that was last started is known not to have been applied.
    #[serde(rename = "withdrawn")]
    NotApplied { key: EffectKey },
    /// The rotation stopped before it reached its goal.
    Stopped(StopReason),
    /// The rotation was closed without finishing or rolling back.
    Abandoned { by: Operator },
    /// A note was added.
    #[serde(rename = "noted")]
    NoteAdded { by: Operator, text: String },
    /// Someone asked for the trash to be emptied.
    #[serde(rename = "purging")]
    PurgeRequested { by: Operator },
    /// The journal was exported to another state store, and is closed in this one.
    Exported { by: Operator },
    /// The journal was imported, and is open in this state store.
    Imported { by: Operator },
}

/// The state that the operator has asked a rotation to reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "direction", rename_all = "kebab-case")]
pub enum Goal {
    /// Perform the steps in order.
    Forward {
        /// The last step to perform.
        through: Step,
        /// Whether step 5 may run although no task has started with the new secrets.
        #[serde(default, rename = "unproven")]
        allow_unverified: bool,
    },
    /// Undo steps in reverse order.
    #[serde(rename = "back")]
    Rollback {
        /// The earliest step to undo. Every later step is undone too.
        to: Step,
        /// Whether a failure caused the rollback, rather than the operator's choice.
        #[serde(default)]
        after_failure: bool,
    },
}

impl Goal {
    /// Returns the goal of performing every step up to and including `step`.
    pub const fn through(step: Step) -> Self {
        Self::Forward { through: step, allow_unverified: false }
    }

    /// Returns the goal of undoing `step` and every later step.
    pub const fn roll_back_to(step: Step) -> Self {
        Self::Rollback { to: step, after_failure: false }
    }

    /// Returns whether this goal is a rollback.
    pub fn is_rollback(self) -> bool {
        matches!(self, Self::Rollback { .. })
    }
}

/// The risks that the operator has accepted for one goal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consent {
    /// A rollback may run although a value that tasks will use may be outdated or revoked.
    #[serde(rename = "stale")]
    pub allow_outdated_values: bool,
    /// A rollback may skip hooks that have no undo command.
    #[serde(rename = "irreversible")]
    pub allow_irreversible: bool,
    /// The waits at which CodeDeploy is told to continue, once the new tasks are healthy.
    #[serde(rename = "proceed")]
    pub continue_at: BTreeSet<CodeDeployWait>,
    /// Shell commands that someone else put in the journal may run.
    #[serde(rename = "commands")]
    pub approve_commands: bool,
    /// Whether an interrupted hook runs again (`true`) or counts as done (`false`). `None` if the
    /// operator has not decided.
    #[serde(rename = "rerun")]
    pub rerun_interrupted_hook: Option<bool>,
    /// A deletion may run although these areas could not be searched for readers.
    #[serde(rename = "unchecked")]
    pub allow_unsearched: BTreeSet<SearchArea>,
    /// A deletion may run despite any possible reader.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_any_possible_reader: bool,
    /// A deletion may run despite the possible readers that have these qualified names.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub allow_possible_readers: BTreeSet<String>,
    /// If one of these old secrets has changed since step 1, its newer value is copied to the
    /// secret that replaces it.
    #[serde(rename = "carry")]
    pub copy_newer_value: BTreeSet<SecretName>,
    /// If one of these old secrets has changed since step 1, it is deleted anyway.
    #[serde(rename = "discard")]
    pub discard_newer_value: BTreeSet<SecretName>,
    /// Step 5 may revoke an old credential although it may still be in use.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub revoke_in_use: bool,
    /// A rollback may deploy a copy of someone else's revision with the old references.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rebase: bool,
    /// The revisions that others had deployed when the operator allowed the rebase.
    #[serde(rename = "rebase_of", skip_serializing_if = "BTreeSet::is_empty")]
    pub rebase_revisions: BTreeSet<RevisionArn>,
}

impl Consent {
    /// Returns this consent with the choices that a resumed rollback keeps from the `earlier` one.
    pub fn inheriting_from(self, earlier: &Self) -> Self {
        Self {
            allow_outdated_values: earlier.allow_outdated_values,
            allow_irreversible: earlier.allow_irreversible,
            rebase_revisions: earlier.rebase_revisions.clone(),
            ..self
        }
    }

    /// Returns the consent of a run with nobody to ask. Possible readers, and optional areas that
    /// cannot be searched, are reported but do not block a deletion.
    pub fn unattended() -> Self {
        let allow_unsearched = SearchArea::OPTIONAL.into();
        Self { allow_unsearched, allow_any_possible_reader: true, ..Self::default() }
    }

    /// Returns whether a deletion may run although `reader` possibly uses the secret.
    pub fn allows_possible_reader(&self, reader: &Reader) -> bool {
        self.allow_any_possible_reader
            || self.allow_possible_readers.contains(&reader.kind.qualified_name())
    }
}

/// Why a rotation stopped before it reached its goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopReason {
    /// The operator quit, or the process received a signal.
    Interrupted,
    /// Something is unavailable: credentials, the network, the disk or a value to be typed.
    Paused(Problem),
    /// A deletion is not safe yet.
    #[serde(rename = "held")]
    Blocked(Problem),
    /// A step failed.
    Failed(Problem),
}

impl StopReason {
    /// Returns the problem that stopped the rotation. An interruption has none.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Interrupted => None,
            Self::Paused(problem) | Self::Blocked(problem) | Self::Failed(problem) => Some(problem),
        }
    }
}
