//! JSON for `changeover report`.

use jiff::Timestamp;
use serde::Serialize;

use super::common::{ChecklistItemJson, ProblemJson, checklist};
use super::plan::TriggerJson;
use super::readers::ReaderSearchJson;
use super::status::StatusJson;
use crate::domain::verdict::Verdict;
use crate::domain::{RevisionArn, SecretName};
use crate::iac::Handoff;
use crate::machine::Rotation;
use crate::report::handoff_files::import_blocks;
use crate::view::{
    AuditEntry, AuditTrail, CodeChanges, CommandBuilder, MovedReference, StatusSummary,
    VerdictEntry,
};

/// The status and the full history of a rotation.
#[derive(Serialize)]
pub struct AuditTrailJson {
    #[serde(flatten)]
    status: StatusJson,
    /// Everything that operators approved or requested.
    decisions: Vec<AuditEntryJson>,
    /// Each time that an operator bypassed or changed a safety check.
    overrides: Vec<AuditEntryJson>,
    /// The result of each watch.
    verdicts: Vec<VerdictJson>,
    /// The search for readers that preceded each deletion.
    searches: Vec<TimedSearchJson>,
    timeline: Vec<TimelineEntryJson>,
    /// The changes to make in infrastructure code, or null until step 4 is complete.
    #[serde(rename = "hand_back")]
    handoff: Option<CodeChangesJson>,
}

impl AuditTrailJson {
    /// Converts a rotation's status and audit trail to JSON.
    pub fn new(summary: &StatusSummary, trail: &AuditTrail, commands: &CommandBuilder) -> Self {
        let searches = trail
            .searches
            .iter()
            .map(|(at, search)| TimedSearchJson { at: *at, found: search.into() });
        let timeline = trail
            .timeline
            .iter()
            .map(|(at, line)| TimelineEntryJson { at: *at, message: line.text.clone() });
        Self {
            status: StatusJson::new(summary, commands),
            decisions: trail.decisions.iter().map(AuditEntryJson::from).collect(),
            overrides: trail.overrides.iter().map(AuditEntryJson::from).collect(),
            verdicts: trail.verdicts.iter().map(VerdictJson::from).collect(),
            searches: searches.collect(),
            timeline: timeline.collect(),
            handoff: CodeChangesJson::new(summary.rotation, commands),
        }
    }
}

/// Something that an operator did.
#[derive(Serialize)]
struct AuditEntryJson {
    at: Timestamp,
    /// The operator, as USER@HOST.
    by: String,
    /// The ARN of the operator's AWS identity.
    identity: Option<String>,
    /// What the operator did.
    what: String,
}

impl From<&AuditEntry> for AuditEntryJson {
    fn from(entry: &AuditEntry) -> Self {
        Self {
            at: entry.at,
            by: entry.by.to_string(),
            identity: entry.by.arn.clone(),
            what: entry.what.clone(),
        }
    }
}

/// The result of watching one deployment.
#[derive(Serialize)]
struct VerdictJson {
    at: Timestamp,
    /// The service, as CLUSTER/NAME.
    service: String,
    /// Whether the deployment was part of a rollback.
    #[serde(rename = "returning")]
    is_rollback: bool,
    /// `healthy`, `unproven` (not verified) or the kind of failure.
    verdict: &'static str,
    /// The checks that showed the service to be healthy.
    evidence: Option<Vec<ChecklistItemJson>>,
    /// Why the deployment failed.
    problem: Option<ProblemJson>,
}

impl From<&VerdictEntry> for VerdictJson {
    fn from(entry: &VerdictEntry) -> Self {
        let (evidence, problem) = match &entry.verdict {
            Verdict::Healthy { evidence } => (Some(checklist(evidence)), None),
            Verdict::NotVerified => (None, None),
            Verdict::Failed { problem, .. } => (None, Some(problem.into())),
        };
        Self {
            at: entry.at,
            service: entry.service.to_string(),
            is_rollback: entry.is_rollback,
            verdict: entry.verdict.as_str(),
            evidence,
            problem,
        }
    }
}

/// A search for readers, and when it ran.
#[derive(Serialize)]
struct TimedSearchJson {
    at: Timestamp,
    found: ReaderSearchJson,
}

/// One line of a rotation's history.
#[derive(Serialize)]
struct TimelineEntryJson {
    at: Timestamp,
    message: String,
}

/// The changes that infrastructure code needs, so that its next run does not undo the rotation.
#[derive(Serialize)]
struct CodeChangesJson {
    /// The resources whose tags show that an infrastructure tool manages them.
    owners: Vec<OwnerJson>,
    /// The references that changed.
    names: Vec<MovedReferenceJson>,
    /// The task definition revisions that were replaced.
    revisions: Vec<RevisionChangeJson>,
    /// The rules and schedules that were updated.
    triggers: Vec<TriggerJson>,
    /// HCL: a comment with the `handoff` command, and the `import` blocks if their addresses are
    /// known.
    terraform: String,
    /// The command that prints the steps for Pulumi.
    pulumi: Vec<String>,
    /// Instructions for CloudFormation and the CDK.
    cloudformation: Vec<String>,
}

impl CodeChangesJson {
    /// Returns `None` if infrastructure code needs no change yet.
    fn new(rotation: &Rotation, commands: &CommandBuilder) -> Option<Self> {
        let changes = CodeChanges::new(rotation);
        if !changes.is_ready() {
            return None;
        }
        let owners = rotation.header.scope.managed_by.iter().map(|(resource, tool)| OwnerJson {
            resource: resource.clone(),
            owner: tool.to_string(),
        });
        let revisions = changes
            .revisions
            .iter()
            .map(|&(old, new)| RevisionChangeJson { old: old.clone(), new: new.clone() });
        let triggers = changes
            .triggers()
            .into_iter()
            .map(|(trigger, revision)| TriggerJson::new(trigger, revision));
        let command = commands.for_handoff(rotation);
        let mut terraform = vec![format!("# Run: {command}")];
        if let Ok(handoff) = Handoff::from_journal(rotation) {
            terraform.extend(import_blocks(&handoff));
        }
        Some(Self {
            owners: owners.collect(),
            names: changes.moved.iter().map(MovedReferenceJson::from).collect(),
            revisions: revisions.collect(),
            triggers: triggers.collect(),
            terraform: terraform.join("\n"),
            pulumi: vec![command],
            cloudformation: changes.cloudformation(),
        })
    }
}

/// A resource and the infrastructure tool that manages it.
#[derive(Serialize)]
struct OwnerJson {
    resource: String,
    owner: String,
}

/// A reference that the rotation changed.
#[derive(Serialize)]
struct MovedReferenceJson {
    /// The variable, or null if the change applies to every reference to the old secret.
    variable: Option<String>,
    old: Option<String>,
    new: Option<String>,
    /// Where the new value came from.
    #[serde(rename = "value")]
    origin: &'static str,
    /// What happened to the old secret, such as `deleted` or `retained`.
    #[serde(rename = "old_is")]
    old_secret_status: &'static str,
}

impl From<&MovedReference<'_>> for MovedReferenceJson {
    fn from(reference: &MovedReference) -> Self {
        Self {
            variable: reference.variable.clone(),
            old: reference.old.map(SecretName::to_string),
            new: reference.new.map(SecretName::to_string),
            origin: reference.value.json,
            old_secret_status: reference.old_state.json,
        }
    }
}

/// A task definition revision and the revision that replaced it.
#[derive(Serialize)]
struct RevisionChangeJson {
    old: RevisionArn,
    new: RevisionArn,
}
