//! What a journal holds. These types are the stored format: change them only by adding.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EffectKey, Intent, Outcome, Step};
use crate::domain::{
    Account, Cleanup, CodeDeployWait, Operator, Plan, PreflightCheck, Problem, ReaderSearch,
    RevisionArn, Scope, SearchArea, SecretName, WatchRules,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub id: String,
    pub started_at: Timestamp,
    pub by: Operator,
    pub account: Account,
    pub plan: Plan,
    pub scope: Scope,
    #[serde(default)]
    pub preflight: Vec<PreflightCheck>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Counts from 1, without gaps.
    pub seq: u64,
    pub at: Timestamp,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// Sets where the rotation is going, and lifts any stop.
    Aimed {
        goal: Goal,
        by: Operator,
        #[serde(default)]
        consent: Consent,
        /// The rotation is done only after a last check. Journals of 0.1.0 have none.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        final_check: bool,
    },
    /// The operator changed how the watch judges.
    Retuned {
        watch: WatchRules,
    },
    /// The operator changed what becomes of the old parameters.
    Reconsidered {
        cleanup: Cleanup,
    },
    /// What the gate found before a deletion.
    Searched {
        evidence: ReaderSearch,
    },
    Began {
        key: EffectKey,
        intent: Intent,
    },
    Finished {
        key: EffectKey,
        outcome: Outcome,
    },
    UndoBegan {
        key: EffectKey,
    },
    Undone {
        key: EffectKey,
        outcome: Outcome,
    },
    /// What was last begun is known not to have happened.
    Withdrawn {
        key: EffectKey,
    },
    Stopped(StopReason),
    Abandoned {
        by: Operator,
    },
    Noted {
        by: Operator,
        text: String,
    },
    /// Someone asked for the trash to be emptied.
    Purging {
        by: Operator,
    },
    /// It goes on in another store, and is closed in this one.
    Exported {
        by: Operator,
    },
    Imported {
        by: Operator,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "direction", rename_all = "kebab-case")]
pub enum Goal {
    Forward {
        through: Step,
        /// Step 5 may go ahead although no task has tried the new parameters.
        #[serde(default)]
        unproven: bool,
    },
    /// Undo this step and all after it.
    Back {
        to: Step,
        /// A failure caused it, not a change of mind.
        #[serde(default)]
        after_failure: bool,
    },
}

impl Goal {
    pub const fn through(step: Step) -> Self {
        Self::Forward { through: step, unproven: false }
    }

    pub const fn back_to(step: Step) -> Self {
        Self::Back { to: step, after_failure: false }
    }

    pub fn is_back(self) -> bool {
        matches!(self, Self::Back { .. })
    }
}

/// The risks that the operator has accepted on the way to one goal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consent {
    /// A rollback may leave a value that is newer than the one it goes back to.
    pub stale: bool,
    /// A rollback may go past hooks that have no undo.
    pub irreversible: bool,
    /// CodeDeploy is told to go on at these, once the new tasks are healthy.
    pub proceed: BTreeSet<CodeDeployWait>,
    /// Commands that someone else put in the journal may run.
    pub commands: bool,
    /// Whether a hook that was cut off runs again, or counts as done.
    pub rerun: Option<bool>,
    /// A deletion may go ahead although these could not be searched.
    pub unchecked: BTreeSet<SearchArea>,
    /// If one of these has changed since step 1, its successor gets the newer value.
    pub carry: BTreeSet<SecretName>,
    /// If one of these has changed since step 1, it is deleted all the same.
    pub discard: BTreeSet<SecretName>,
    /// A rollback may put the old references on a revision that someone else deployed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rebase: bool,
    /// The revisions that others had deployed when that was allowed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub rebase_of: BTreeSet<RevisionArn>,
}

impl Consent {
    /// This consent, with what a rollback that is resumed keeps of the `earlier` one.
    pub fn continuing(self, earlier: &Self) -> Self {
        Self {
            stale: earlier.stale,
            irreversible: earlier.irreversible,
            rebase_of: earlier.rebase_of.clone(),
            ..self
        }
    }

    /// With nobody to ask, what cannot be searched is only reported.
    pub fn unattended() -> Self {
        Self { unchecked: SearchArea::OPTIONAL.into(), ..Self::default() }
    }
}

/// Why a rotation is not moving although it has not reached its goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopReason {
    Interrupted,
    /// Credentials, the network, the disk or a typed value are missing.
    Paused(Problem),
    /// A deletion is not safe yet.
    Held(Problem),
    Failed(Problem),
}

impl StopReason {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Interrupted => None,
            Self::Paused(problem) | Self::Held(problem) | Self::Failed(problem) => Some(problem),
        }
    }
}
