//! The events that `--json` prints, one per line, while a rotation runs.
//!
//! `assets/events.schema.json` is generated from these types. After you change one, run the tests
//! with `UPDATE_SCHEMAS=1` to rewrite that file.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::common::{ChecklistItemJson, ProblemJson, StateJson, StepJson, TimeJson};
use super::readers::ReaderSearchJson;
use super::status::StatusJson;
use crate::machine::{Rotation, Step};

/// The version of the event schema.
const SCHEMA_VERSION: u32 = 1;

/// Within a version of this schema, events and fields may be added, but they are never changed or
/// removed. Ignore any that you do not recognize.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "One line of changeover's --json events")]
pub struct EventLine {
    /// The version of this schema.
    #[schemars(extend("const" = SCHEMA_VERSION))]
    schema: u32,
    #[serde(flatten)]
    event: EventJson,
}

impl From<EventJson> for EventLine {
    fn from(event: EventJson) -> Self {
        Self { schema: SCHEMA_VERSION, event }
    }
}

/// Something that happened while a command ran.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum EventJson {
    /// The journal recorded something that no other event covers, such as an approval or a pause.
    State {
        #[serde(flatten)]
        progress: ProgressFields,
    },
    /// An action finished, such as creating a secret or updating a service.
    Done {
        #[serde(flatten)]
        progress: ProgressFields,
    },
    /// An action was rolled back.
    Undone {
        #[serde(flatten)]
        progress: ProgressFields,
    },
    /// The deployment of a service is being watched and has no result yet.
    Watch {
        #[serde(flatten)]
        progress: ProgressFields,
        /// The service, as CLUSTER/NAME.
        service: String,
        /// The health checks and the current status of each.
        checklist: Vec<ChecklistItemJson>,
    },
    /// The watch of a service ended with a result.
    Verdict {
        #[serde(flatten)]
        progress: ProgressFields,
        /// The service, as CLUSTER/NAME.
        // The journal records a result only for a service, so this is never null.
        #[schemars(with = "String")]
        service: Option<String>,
        /// The health check result: "healthy", "unproven" (not verified) or the kind of failure.
        verdict: &'static str,
        /// Why the rotation failed or stopped.
        problem: Option<ProblemJson>,
    },
    /// A search for readers finished, before a deletion.
    Searched {
        #[serde(flatten)]
        progress: ProgressFields,
        #[serde(flatten)]
        search: ReaderSearchJson,
    },
    /// A warning that does not stop the rotation.
    Notice {
        #[serde(flatten)]
        progress: ProgressFields,
    },
    /// Output from a container, a check command or a hook.
    Output {
        #[serde(flatten)]
        progress: ProgressFields,
        /// The lines of output, with known secret values masked.
        lines: Vec<String>,
    },
    /// The rotation is waiting for a fixed time.
    Waiting {
        #[serde(flatten)]
        progress: ProgressFields,
        /// When the wait ends.
        until: TimeJson,
    },
    /// Nothing has been reported for a while, and the rotation is still working.
    Working {
        #[serde(flatten)]
        progress: ProgressFields,
    },
    /// The command has ended. This event contains the status of the rotation.
    End {
        /// When the event happened.
        at: TimeJson,
        /// The exit code of the command.
        exit: ExitCodeJson,
        #[serde(flatten)]
        status: Box<StatusJson>,
    },
    /// The command has ended because there was nothing to do.
    Unchanged {
        /// A description for people to read. The wording may change.
        message: String,
        /// The exit code of the command.
        exit: ExitCodeJson,
    },
    /// The command has ended with an error.
    Error {
        /// Why the command failed.
        error: ProblemJson,
        /// The exit code of the command.
        exit: ExitCodeJson,
    },
}

/// The fields that every event about a rotation in progress has.
#[derive(Serialize, JsonSchema)]
pub struct ProgressFields {
    /// When the event happened.
    at: TimeJson,
    /// The ID of the rotation.
    id: String,
    /// The state of the rotation.
    state: StateJson,
    /// The step that the event belongs to.
    step: StepJson,
    /// A description for people to read. The wording may change.
    message: String,
}

impl ProgressFields {
    /// Creates the fields for an event in the current step of `rotation`.
    pub fn new(rotation: &Rotation, at: Timestamp, message: &str) -> Self {
        Self {
            at: at.into(),
            id: rotation.id().into(),
            state: rotation.state().into(),
            step: rotation.step().into(),
            message: message.into(),
        }
    }

    /// Sets the step. The action that completes a step is reported after the rotation has moved
    /// to the next one.
    pub fn with_step(self, step: Step) -> Self {
        Self { step: step.into(), ..self }
    }
}

/// An exit code: 0 success, 1 error, 2 invalid usage, 3 refused, 4 failed and rolled back,
/// 5 stopped before finishing, 6 the rollback failed, 130 interrupted.
#[derive(Serialize, JsonSchema)]
#[schemars(extend("enum" = [0, 1, 2, 3, 4, 5, 6, 130]))]
pub struct ExitCodeJson(pub u8);
