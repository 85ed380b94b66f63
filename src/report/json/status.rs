//! JSON for the status of a rotation, as `status`, `list` and the `end` event print it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::common::{
    ChecklistItemJson, PreflightCheckJson, ProblemJson, StateJson, StepJson, TimeJson, checklist,
    secret_names,
};
use super::health::HealthJson;
use super::readers::ReaderSearchJson;
use crate::domain::verdict::Verdict;
use crate::domain::{ActiveRotator, Generation, RevisionArn, TargetService};
use crate::exec::LiveState;
use crate::machine::Rotation;
use crate::query::LiveHealth;
use crate::store::JournalSummary;
use crate::view::{CommandBuilder, StatusSummary, Validity, credential_validity};

/// The status of a rotation.
#[derive(Serialize, JsonSchema)]
pub struct StatusJson {
    /// The ID of the rotation.
    id: String,
    /// The state of the rotation.
    state: StateJson,
    /// The current step.
    step: StepJson,
    /// Whether the rotation is going forward or being rolled back.
    direction: DirectionJson,
    /// The 12-digit AWS account ID.
    account: String,
    /// The AWS region.
    region: String,
    /// When the rotation started.
    started_at: TimeJson,
    /// When the journal last changed.
    changed_at: TimeJson,
    /// Who last ran the rotation, as USER@HOST.
    by: String,
    /// The ARN of the AWS identity that last ran the rotation.
    identity: Option<String>,
    /// Whether the rotation is closed in this state store because it was exported.
    exported: bool,
    /// The latest note in the journal.
    note: Option<NoteJson>,
    /// Sentences that describe what is in AWS. The wording may change.
    live: Vec<String>,
    /// A sentence that says whether the rotation can safely stay as it is. The wording may change.
    safety: &'static str,
    /// When the services were read from AWS, or null if they were not.
    checked_at: Option<TimeJson>,
    /// Whether the services are up, or null if that was not checked.
    health: Option<HealthJson>,
    /// The services that the rotation updates.
    services: Vec<ServiceStatusJson>,
    /// The new secrets that exist.
    created: Vec<String>,
    /// The old secrets that have been deleted.
    deleted: Vec<String>,
    /// The old secrets that still exist.
    kept: Vec<String>,
    /// The old secrets that step 5 tagged and kept instead of deleting. They are in "kept" too.
    retained: Vec<String>,
    /// The ARNs of the task definition revisions that the rotation registered.
    #[schemars(with = "Vec<String>")]
    registered: Vec<RevisionArn>,
    /// The copies of old values that are in the trash.
    trash: Vec<String>,
    /// The credentials that the rotators change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rotators: Vec<RotatorStatusJson>,
    /// The results of the preflight checks.
    preflight: Vec<PreflightCheckJson>,
    /// The result of the latest search for readers.
    readers: Option<ReaderSearchJson>,
    /// Why the rotation failed or stopped.
    problem: Option<ProblemJson>,
    /// The commands that the operator can run next.
    next: Vec<NextCommandJson>,
}

impl StatusJson {
    /// Converts `summary` to JSON. `commands` builds the suggested command lines.
    pub fn new(summary: &StatusSummary, commands: &CommandBuilder) -> Self {
        let rotation = summary.rotation;
        let header = &rotation.header;
        let resources = summary.resources();
        let direction =
            if rotation.has_rollback_goal() { DirectionJson::Back } else { DirectionJson::Forward };
        let note = rotation
            .note()
            .map(|(author, text)| NoteJson { by: author.to_string(), text: text.clone() });
        let services =
            rotation.targets().iter().map(|target| ServiceStatusJson::new(target, summary));
        let next_commands =
            summary.next_commands(commands).into_iter().map(|next| NextCommandJson {
                action: next.action.as_str(),
                purpose: next.purpose,
                command: next.command,
            });
        Self {
            id: rotation.id().into(),
            state: summary.state.into(),
            step: rotation.step().into(),
            direction,
            account: header.account.id.clone(),
            region: header.account.region.clone(),
            started_at: header.started_at.into(),
            changed_at: rotation.changed_at().into(),
            by: rotation.last_operator().to_string(),
            identity: rotation.last_operator().arn.clone(),
            exported: rotation.is_exported(),
            note,
            live: summary.describe_aws_state(),
            safety: summary.safety(),
            checked_at: summary.aws.map(|live_state| live_state.checked_at.into()),
            health: summary.health.map(Into::into),
            services: services.collect(),
            created: secret_names(resources.created),
            deleted: secret_names(resources.deleted),
            kept: secret_names(resources.remaining_old),
            retained: secret_names(resources.retained),
            registered: resources.revisions.into_iter().cloned().collect(),
            trash: secret_names(resources.trash),
            rotators: rotation
                .rotators()
                .iter()
                .map(|it| RotatorStatusJson::new(rotation, it))
                .collect(),
            preflight: header.preflight.iter().map(PreflightCheckJson::from).collect(),
            readers: rotation.last_reader_search().map(ReaderSearchJson::from),
            problem: summary.problem().map(ProblemJson::from),
            next: next_commands.collect(),
        }
    }
}

/// The two credentials of a rotator, according to the journal.
#[derive(Serialize, JsonSchema)]
struct RotatorStatusJson {
    /// The name of the rotator.
    name: String,
    /// "postgres", "mysql" or "aws-access-key".
    r#type: &'static str,
    /// The credential that the services had.
    old: CredentialJson,
    /// The credential that replaces it.
    new: CredentialJson,
}

/// One credential of a rotator. It never contains the password or the secret access key.
#[derive(Serialize, JsonSchema)]
struct CredentialJson {
    /// The user name or the access key's ID, or null if step 1 has not recorded it.
    id: Option<String>,
    /// Whether the rotation has left it valid, or null if a change to it was interrupted.
    valid: Option<bool>,
}

impl RotatorStatusJson {
    fn new(rotation: &Rotation, rotator: &ActiveRotator) -> Self {
        let credential = |generation| CredentialJson {
            id: rotation.credential_id(rotator.name, generation).map(String::from),
            valid: match credential_validity(rotation, rotator.name, generation) {
                Validity::Valid => Some(true),
                Validity::Invalid => Some(false),
                Validity::Unknown => None,
            },
        };
        Self {
            name: rotator.name.into(),
            r#type: rotator.settings.type_name(),
            old: credential(Generation::Old),
            new: credential(Generation::New),
        }
    }
}

/// The direction in which a rotation is moving.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Direction")]
enum DirectionJson {
    /// The steps are being run.
    Forward,
    /// The steps are being rolled back.
    Back,
}

/// A note that an operator added to the journal.
#[derive(Serialize, JsonSchema)]
struct NoteJson {
    /// Who wrote the note, as USER@HOST.
    by: String,
    /// The text of the note.
    text: String,
}

/// The status of one service in a rotation.
#[derive(Serialize, JsonSchema)]
struct ServiceStatusJson {
    /// The name of the cluster.
    cluster: String,
    /// The name of the service.
    service: String,
    /// The ARN of the revision that the service ran before the rotation.
    #[schemars(with = "String")]
    old_revision: RevisionArn,
    /// The ARN of the revision that the rotation deployed, or null if it has deployed none.
    #[schemars(with = "Option<String>")]
    new_revision: Option<RevisionArn>,
    /// The ARN of the revision that AWS reports now, or null if that is not known.
    #[schemars(with = "Option<String>")]
    current_revision: Option<RevisionArn>,
    /// The health check result: "healthy", "unproven" (not verified) or the kind of failure.
    verdict: Option<&'static str>,
    /// The checks that showed the service to be healthy, or null if it was not found healthy.
    evidence: Option<Vec<ChecklistItemJson>>,
}

impl ServiceStatusJson {
    fn new(target: &TargetService, summary: &StatusSummary) -> Self {
        let service = &target.service;
        let verdict = summary.rotation.verdict(service);
        let evidence = match verdict {
            Some(Verdict::Healthy { evidence }) => Some(checklist(evidence)),
            _ => None,
        };
        let deployment = summary.rotation.deployment(service);
        let current = summary.aws.and_then(|live_state| live_state.services.get(service));
        Self {
            cluster: service.cluster.clone(),
            service: service.name.clone(),
            old_revision: target.revision.clone(),
            new_revision: deployment.map(|deployment| deployment.revision.clone()),
            current_revision: current.map(|(revision, _)| revision.clone()),
            verdict: verdict.map(Verdict::as_str),
            evidence,
        }
    }
}

/// A command that the operator can run next.
#[derive(Serialize, JsonSchema)]
struct NextCommandJson {
    /// A stable name for what the command does.
    action: &'static str,
    /// A short description of what the command does. The wording may change.
    purpose: &'static str,
    /// The command line.
    command: String,
}

/// One journal in the state store. `status` prints one of these, and `list` prints an array.
#[derive(Serialize)]
pub struct JournalJson {
    #[serde(flatten)]
    contents: JournalContents,
    /// Whether the trash contains copies that are older than the time to keep them.
    trash_overdue: bool,
    /// Who has the rotation locked, as USER@HOST.
    held_by: Option<String>,
}

/// The status that a journal records, or the reason why the journal cannot be read.
#[derive(Serialize)]
#[serde(untagged)]
enum JournalContents {
    Readable(Box<StatusJson>),
    Unreadable { id: String, error: ProblemJson },
}

impl JournalJson {
    /// Converts `journal` to JSON. `live_state` and `health` are from AWS, if it was read.
    pub fn new(
        journal: &JournalSummary,
        live_state: Option<&LiveState>,
        health: Option<&LiveHealth>,
        commands: &CommandBuilder,
        now: Timestamp,
    ) -> Self {
        let contents = match &journal.rotation {
            Ok(rotation) => {
                let is_locked = journal.lock_holder.is_some();
                let summary = StatusSummary::new(rotation, is_locked)
                    .with_live_state(live_state)
                    .with_health(health);
                JournalContents::Readable(Box::new(StatusJson::new(&summary, commands)))
            }
            Err(problem) => {
                JournalContents::Unreadable { id: journal.id.clone(), error: problem.into() }
            }
        };
        let rotation = journal.rotation.as_ref();
        Self {
            contents,
            trash_overdue: rotation.is_ok_and(|rotation| rotation.has_overdue_trash(now)),
            held_by: journal.lock_holder.as_ref().map(ToString::to_string),
        }
    }
}
