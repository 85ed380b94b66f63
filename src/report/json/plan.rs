//! JSON for `changeover plan`.

use serde::Serialize;

use super::common::{PreflightCheckJson, ProblemJson, secret_names};
use super::iac::PlanReviewJson;
use super::readers::ReaderSearchJson;
use crate::domain::{
    Account, ActiveRotator, ReferenceChange, RevisionArn, SecretChange, SecretName, TargetService,
    TriggerRef, ValueOrigin,
};
use crate::plan::Proposal;

/// What a rotation would change.
#[derive(Serialize)]
pub struct PlanJson {
    /// The 12-digit AWS account ID.
    account: String,
    region: String,
    /// The services to update.
    services: Vec<TargetServiceJson>,
    /// The EventBridge rules and schedules to update.
    triggers: Vec<TriggerJson>,
    /// The secrets to write.
    changes: Vec<SecretChangeJson>,
    /// The variables to remove, or to point at a secret that already exists.
    references: Vec<ReferenceChangeJson>,
    /// The old secrets that step 5 deletes.
    delete: Vec<String>,
    /// The old secrets that step 5 tags and keeps.
    retain: Vec<String>,
    /// The shell commands that the rotation runs.
    commands: Vec<ShellCommandJson>,
    /// The rotators that change a credential.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rotators: Vec<RotatorJson>,
    /// The parts of the plan that are already applied and will be skipped.
    #[serde(rename = "in_effect")]
    already_applied: Vec<String>,
    warnings: Vec<String>,
    preflight: Vec<PreflightCheckJson>,
    /// The readers of the old secrets that the rotation does not update. They block step 5.
    other_readers: ReaderSearchJson,
    /// The reasons why the rotation cannot start.
    refusals: Vec<ProblemJson>,
    /// The settings of the plan, if a plan file or a config file was used.
    settings: Vec<SettingJson>,
    /// How the rotation was derived from a Terraform plan or a Pulumi preview, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    from_plan: Option<PlanReviewJson>,
}

impl PlanJson {
    /// Converts `proposal`, which was planned in `account` with `settings`, to JSON.
    pub fn new(proposal: &Proposal, account: &Account, settings: Vec<SettingJson>) -> Self {
        let scope = &proposal.scope;
        let (retained, deleted): (Vec<_>, Vec<_>) =
            scope.to_clean_up.iter().partition(|name| proposal.plan.cleanup.retains(name));
        let triggers =
            scope.all_triggers().map(|trigger| TriggerJson::new(&trigger.id, &trigger.revision));
        let changes = scope.changes.iter().map(|change| SecretChangeJson::new(change, proposal));
        let commands = proposal.plan.commands().into_iter().map(|command| ShellCommandJson {
            when: command.when,
            command: command.command.into(),
        });
        Self {
            account: account.id.clone(),
            region: account.region.clone(),
            services: scope.targets.iter().map(TargetServiceJson::from).collect(),
            triggers: triggers.collect(),
            changes: changes.collect(),
            references: scope.reference_changes.iter().map(ReferenceChangeJson::from).collect(),
            delete: secret_names(deleted),
            retain: secret_names(retained),
            commands: commands.collect(),
            rotators: proposal.plan.active_rotators(scope).iter().map(RotatorJson::from).collect(),
            already_applied: proposal.already_applied.clone(),
            warnings: proposal.warnings.clone(),
            preflight: proposal.checks.iter().map(PreflightCheckJson::from).collect(),
            other_readers: ReaderSearchJson::from(&proposal.other_readers),
            refusals: proposal.blockers().iter().map(ProblemJson::from).collect(),
            settings,
            from_plan: proposal.plan_review.as_ref().map(PlanReviewJson::from),
        }
    }
}

/// One setting of a plan, after the config file, the plan file and the flags have been merged.
#[derive(Serialize)]
pub struct SettingJson {
    /// The key, as `SECTION.KEY` if it belongs to a section.
    pub key: String,
    /// The value, in TOML syntax.
    pub value: String,
    /// Where the value was set: in a file, or on the command line.
    #[serde(rename = "from")]
    pub origin: String,
}

/// A service that the rotation updates.
#[derive(Serialize)]
struct TargetServiceJson {
    cluster: String,
    service: String,
    /// The revision that the service runs now.
    revision: RevisionArn,
    /// The wave in which the service is deployed, counted from 1.
    wave: usize,
}

impl From<&TargetService> for TargetServiceJson {
    fn from(target: &TargetService) -> Self {
        Self {
            cluster: target.service.cluster.clone(),
            service: target.service.name.clone(),
            revision: target.revision.clone(),
            wave: target.wave + 1,
        }
    }
}

/// An EventBridge rule or schedule, and the revision that it starts.
#[derive(Serialize)]
pub struct TriggerJson {
    /// Whether it is a rule or a schedule.
    kind: &'static str,
    name: String,
    revision: RevisionArn,
}

impl TriggerJson {
    /// Converts a trigger and the revision that it starts to JSON.
    pub fn new(trigger: &TriggerRef, revision: &RevisionArn) -> Self {
        Self { kind: trigger.kind(), name: trigger.name(), revision: revision.clone() }
    }
}

/// A secret that the rotation writes. It never contains the value.
#[derive(Serialize)]
struct SecretChangeJson {
    /// The secret that is replaced, if there is one.
    old: Option<String>,
    new: String,
    /// Where the new value comes from.
    #[serde(rename = "value")]
    origin: ValueOrigin,
    /// The only variable to change. If null, every reference to the old secret changes.
    variable: Option<String>,
    /// The only services to change, as the variable's label names them.
    service: Option<String>,
    /// The only container to change.
    container: Option<String>,
    /// The KMS key to use instead of the key of the old secret.
    #[serde(rename = "key")]
    kms_key: Option<String>,
    /// The keys of a JSON secret that the change concerns.
    json_keys: Vec<String>,
    /// The length of the new value, if the value is already known.
    length: Option<usize>,
    /// The number of lines in the new value, if the value is already known.
    lines: Option<usize>,
}

impl SecretChangeJson {
    fn new(change: &SecretChange, proposal: &Proposal) -> Self {
        let value = proposal.values.get(&change.label());
        let parts = change.json_key_changes.iter().chain([change]);
        Self {
            old: change.old.as_ref().map(SecretName::to_string),
            new: change.new.to_string(),
            origin: change.origin,
            variable: change.variable.clone(),
            service: change.services.names.clone(),
            container: change.container.clone(),
            kms_key: change.kms_key.clone(),
            json_keys: parts.filter_map(|part| part.json_key.clone()).collect(),
            length: value.map(|value| value.length()),
            lines: value.map(|value| value.expose().lines().count()),
        }
    }
}

/// A variable that is removed, or pointed at a secret that already exists.
#[derive(Serialize)]
struct ReferenceChangeJson {
    variable: String,
    /// The only services to change, as the variable's label names them.
    service: Option<String>,
    /// The only container to change.
    container: Option<String>,
    /// The secret that the variable references now.
    old: Option<String>,
    /// The secret that the variable will reference, or null if the variable is removed.
    new: Option<String>,
}

impl From<&ReferenceChange> for ReferenceChangeJson {
    fn from(change: &ReferenceChange) -> Self {
        Self {
            variable: change.variable.clone(),
            service: change.services.names.clone(),
            container: change.container.clone(),
            old: change.old.as_ref().map(SecretName::to_string),
            new: change.to.as_ref().map(SecretName::to_string),
        }
    }
}

/// A hook, a check command, or a command that produces a value.
#[derive(Serialize)]
struct ShellCommandJson {
    /// When the command runs.
    when: String,
    command: String,
}

/// A rotator, which changes a credential in the system that checks it.
#[derive(Serialize)]
struct RotatorJson {
    name: String,
    r#type: &'static str,
    /// A description of that system. The wording may change.
    system: String,
    /// The variables that get the credential.
    variables: Vec<String>,
}

impl From<&ActiveRotator<'_>> for RotatorJson {
    fn from(rotator: &ActiveRotator) -> Self {
        Self {
            name: rotator.name.into(),
            r#type: rotator.settings.type_name(),
            system: rotator.settings.to_string(),
            variables: rotator.outputs.iter().map(|output| output.input.label()).collect(),
        }
    }
}
