//! JSON for the read-only commands `inspect`, `audit`, `services` and `tasks`.

use jiff::Timestamp;
use serde::Serialize;

use super::common::ProblemJson;
use super::readers::{CoverageJson, ReaderJson, reader_list};
use crate::domain::{
    Account, Location, Problem, RevisionArn, Service, Task, Tier, UsageSource, VersionId,
    VersionSelector,
};
use crate::query::{Audit, Inspection, SecretState, Unchecked, Variable, VariableState};
use crate::view::CommandBuilder;

/// The output of `changeover inspect`: the secrets that a service references.
#[derive(Serialize)]
pub struct InspectionJson {
    cluster: String,
    service: String,
    /// The task definition revision that was inspected.
    revision: RevisionArn,
    variables: Vec<VariableJson>,
    /// What the search for other readers covered, or null if the search failed.
    coverage: Option<CoverageJson>,
    /// Why the search for other readers failed.
    problem: Option<ProblemJson>,
}

impl From<&Inspection> for InspectionJson {
    fn from(inspection: &Inspection) -> Self {
        Self {
            cluster: inspection.service.cluster.clone(),
            service: inspection.service.name.clone(),
            revision: inspection.revision.clone(),
            variables: inspection.variables.iter().map(VariableJson::from).collect(),
            coverage: inspection.coverage.as_ref().ok().map(CoverageJson::from),
            problem: inspection.coverage.as_ref().err().map(ProblemJson::from),
        }
    }
}

/// One reference in a task definition, and the metadata of the secret that it references.
#[derive(Serialize)]
struct VariableJson {
    /// The variable or log option that receives the value.
    variable: Option<String>,
    /// The reference, exactly as the task definition has it.
    reference: String,
    /// The name of the secret, or null if it is not a secret of this account and region.
    #[serde(rename = "parameter")]
    secret: Option<String>,
    /// Whether the secret does not exist.
    missing: bool,
    /// Whether the operator is denied access to the secret's metadata.
    denied: bool,
    /// Why the secret cannot be replaced or deleted, if it cannot.
    obstacle: Option<String>,
    /// The current version of the secret.
    version: Option<VersionId>,
    /// When the current version was written.
    changed_at: Option<Timestamp>,
    /// The type of the secret, such as `SecureString`.
    #[serde(rename = "type")]
    secret_type: Option<String>,
    tier: Option<Tier>,
    #[serde(rename = "key")]
    kms_key: Option<String>,
    /// The number of running tasks that started before the secret last changed.
    stale_tasks: usize,
    /// Everything else that references the secret.
    other_readers: Option<Vec<ReaderJson>>,
    /// Workloads whose environment or command contains the name of the secret.
    hints: Option<Vec<ReaderJson>>,
    /// The most important fact about the secret, as the STATE column shows it.
    state: &'static str,
    /// Why the secret could not be checked.
    unchecked: Option<String>,
    /// The kind of setting that has the reference.
    source: UsageSource,
    /// Where the secret is, or null if the reference is not to a secret.
    location: Option<&'static str>,
    /// The ID of the AWS service that manages the secret.
    managed_by: Option<String>,
    /// The key of a JSON secret that the reference reads.
    json_key: Option<String>,
    /// The version or label that the reference selects, or null if it reads the current value.
    pinned: Option<VersionSelector>,
    /// The version that a new task would get.
    selected_version: Option<VersionId>,
    /// When the value last changed. Unlike `changed_at`, a rename does not reset this.
    value_changed_at: Option<Timestamp>,
}

impl From<&Variable> for VariableJson {
    fn from(variable: &Variable) -> Self {
        let reference = &variable.usage.reference;
        let secret = variable.secret.as_ref();
        let metadata = variable.listing().map(|listing| &listing.metadata);
        let version = variable.listing().map(|listing| &listing.version);
        let unchecked = secret.and_then(SecretState::unchecked);
        let others = variable.other_readers.as_ref();
        let state = variable.state();
        Self {
            variable: variable.usage.variable.clone(),
            reference: variable.usage.text.clone(),
            secret: reference.name().and(secret).map(|secret| secret.address.name.to_string()),
            missing: state == VariableState::Missing,
            denied: metadata.is_none() && matches!(unchecked, Some(Unchecked::Denied(_))),
            obstacle: secret.and_then(SecretState::unsupported_reason).map(ToString::to_string),
            version: version.map(|version| version.id),
            value_changed_at: variable.value_changed_at,
            changed_at: version.and_then(|version| version.written_at),
            secret_type: metadata.map(|metadata| metadata.kind.clone()),
            tier: metadata.map(|metadata| metadata.tier),
            kms_key: metadata.and_then(|metadata| metadata.kms_key.clone()),
            stale_tasks: variable.stale_tasks,
            other_readers: others.map(|others| reader_list(&others.readers)),
            hints: others.map(|others| reader_list(&others.hints)),
            state: state.as_str(),
            unchecked: unchecked.map(ToString::to_string),
            source: variable.usage.source(),
            location: reference.location().map(Location::as_str),
            managed_by: secret.and_then(SecretState::managing_service).map(String::from),
            json_key: reference.json_key().map(String::from),
            pinned: reference.pinned_version(),
            selected_version: secret.and_then(SecretState::selected_version).map(|found| found.id),
        }
    }
}

/// The output of `changeover audit`.
#[derive(Serialize)]
pub struct AuditJson {
    /// The 12-digit AWS account ID.
    account: String,
    region: String,
    /// The findings. Those that need action come first.
    findings: Vec<FindingJson>,
    /// What the audit searched, and what it could not search.
    coverage: CoverageJson,
}

impl AuditJson {
    /// Converts the audit of `account` to JSON. `commands` builds the suggested command lines.
    pub fn new(audit: &Audit, account: &Account, commands: &CommandBuilder) -> Self {
        let findings = audit.findings.iter().map(|finding| FindingJson {
            kind: finding.kind.as_str(),
            needs_action: finding.needs_action,
            subject: finding.subject.clone(),
            detail: finding.detail.clone(),
            command: commands.for_fix(&finding.fix, account),
        });
        Self {
            account: account.id.clone(),
            region: account.region.clone(),
            findings: findings.collect(),
            coverage: CoverageJson::from(&audit.coverage),
        }
    }
}

/// One finding of an audit.
#[derive(Serialize)]
struct FindingJson {
    /// A stable name for the kind of finding.
    kind: &'static str,
    /// Whether the finding needs action. If not, it is only advice.
    needs_action: bool,
    /// The resource that the finding is about.
    subject: String,
    detail: String,
    /// A command that fixes or investigates the finding.
    command: String,
}

/// One service in the output of `changeover services`.
#[derive(Serialize)]
pub struct ServiceJson {
    cluster: String,
    service: String,
    /// The revision of the current deployment, or null if the service has no deployment.
    revision: Option<RevisionArn>,
    /// The desired number of tasks.
    desired: usize,
    /// The number of running tasks.
    running: usize,
}

impl ServiceJson {
    /// Converts a service and the revision of its current deployment to JSON.
    pub fn new(service: &Service, revision: Option<RevisionArn>) -> Self {
        Self {
            cluster: service.id.cluster.clone(),
            service: service.id.name.clone(),
            revision,
            desired: service.desired,
            running: service.running,
        }
    }
}

/// One task in the output of `changeover tasks`.
#[derive(Serialize)]
pub struct TaskJson {
    id: String,
    revision: RevisionArn,
    /// The `lastStatus` that ECS reports.
    status: String,
    /// The result of the container health checks.
    health: &'static str,
    created_at: Option<Timestamp>,
    /// Why the task stopped, with known secret values masked.
    reason: Option<String>,
}

impl TaskJson {
    /// Converts a task to JSON. The caller masks the stop reason.
    pub fn new(task: &Task, masked_stop_reason: Option<String>) -> Self {
        Self {
            id: task.id.clone(),
            revision: task.revision.clone(),
            status: task.status.clone(),
            health: task.health.as_str(),
            created_at: task.created_at,
            reason: masked_stop_reason,
        }
    }
}

/// The log of one container in the output of `changeover tasks --logs`.
#[derive(Serialize)]
pub struct ContainerLogJson {
    container: String,
    /// The last lines of the log, or null if the log could not be read.
    lines: Option<Vec<String>>,
    /// Why the log could not be read.
    problem: Option<String>,
}

impl ContainerLogJson {
    /// Converts the result of reading the log of `container` to JSON.
    pub fn new(container: &str, log: &Result<Vec<String>, Problem>) -> Self {
        Self {
            container: container.into(),
            lines: log.as_ref().ok().cloned(),
            problem: log.as_ref().err().map(Problem::summary_and_cause),
        }
    }
}
