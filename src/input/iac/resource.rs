//! Turns the resources of either tool into an [`IacPlan`].

use std::collections::BTreeSet;

use super::attributes::Attributes;
use super::error::Reason;
use super::policies::{policy_change, unknown_policy};
use super::secrets::secret_change;
use super::task_definitions::revision_change;
use crate::domain::iac::{
    Action, Address, Change, IacPlan, OtherChange, Place, PlanTool, SecretKind, ValueWrite,
    WorkloadState,
};
use crate::domain::{RevisionArn, ServiceRef, TriggerRef, Workload, parse_region};

/// The settings of a workload that are compared.
const WORKLOAD_SETTINGS: [&str; 3] = ["desired_count", "launch_type", "schedule_expression"];

/// A type of resource that matters for secrets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Secret(SecretKind),
    TaskDefinition,
    Service,
    RuleTarget,
    Schedule,
    Policy,
    PolicyAttachment,
}

/// Each kind of resource, with its type in Terraform and in Pulumi.
#[rustfmt::skip]
const TYPES: [(Kind, &str, &str); 10] = [
    (Kind::Secret(SecretKind::Parameter), "aws_ssm_parameter", "aws:ssm/parameter:Parameter"),
    (
        Kind::Secret(SecretKind::Secret),
        "aws_secretsmanager_secret", "aws:secretsmanager/secret:Secret",
    ),
    (
        Kind::Secret(SecretKind::Version),
        "aws_secretsmanager_secret_version", "aws:secretsmanager/secretVersion:SecretVersion",
    ),
    (Kind::TaskDefinition, "aws_ecs_task_definition", "aws:ecs/taskDefinition:TaskDefinition"),
    (Kind::Service, "aws_ecs_service", "aws:ecs/service:Service"),
    (Kind::RuleTarget, "aws_cloudwatch_event_target", "aws:cloudwatch/eventTarget:EventTarget"),
    (Kind::Schedule, "aws_scheduler_schedule", "aws:scheduler/schedule:Schedule"),
    (Kind::Policy, "aws_iam_policy", "aws:iam/policy:Policy"),
    (Kind::Policy, "aws_iam_role_policy", "aws:iam/rolePolicy:RolePolicy"),
    (
        Kind::PolicyAttachment,
        "aws_iam_role_policy_attachment", "aws:iam/rolePolicyAttachment:RolePolicyAttachment",
    ),
];

impl Kind {
    /// Returns the kind of a Terraform or Pulumi type, if it matters.
    pub fn of_type(name: &str) -> Option<Self> {
        let found =
            TYPES.iter().find(|(_, terraform, pulumi)| [terraform, pulumi].contains(&&name));
        found.map(|(kind, ..)| *kind)
    }
}

/// One planned change, in a form that is the same for both tools.
pub struct Resource {
    pub address: Address,
    /// The address in the state, if the plan moves the resource.
    pub previous_address: Option<Address>,
    /// The kind of resource. If it has none, its attributes are not read.
    pub kind: Option<Kind>,
    pub action: Action,
    pub before: Option<Attributes>,
    pub after: Option<Attributes>,
    pub is_import: bool,
    pub is_retained: bool,
    /// What the tool reports about the value in an update, beyond what the attributes show.
    pub reported_write: ValueWrite,
    /// For a version of a secret, the resources that may declare that secret.
    pub possible_parents: Vec<Address>,
}

impl Resource {
    /// Returns the change to this resource, with `before` and `after` as its attributes.
    pub fn change<T>(
        &self,
        before: Option<T>,
        after: Option<T>,
        settings: &[&'static str],
    ) -> Change<T> {
        let both = self.before.as_ref().zip(self.after.as_ref());
        let skips_destroy = self.before.as_ref().is_some_and(|it| it.is_set("skip_destroy"));
        Change {
            address: self.address.clone(),
            state_address: self.previous_address.as_ref().unwrap_or(&self.address).clone(),
            action: self.action,
            before,
            after,
            is_import: self.is_import,
            is_retained: self.is_retained || skips_destroy,
            changed_settings: both.map(|(old, new)| old.changed(new, settings)).unwrap_or_default(),
            place: self.before.as_ref().or(self.after.as_ref()).map(place_of).unwrap_or_default(),
        }
    }

    /// Returns the change to this resource, whose attributes `read` converts.
    pub fn convert<T>(
        &self,
        read: impl Fn(&Attributes) -> T,
        settings: &[&'static str],
    ) -> Change<T> {
        self.change(self.before.as_ref().map(&read), self.after.as_ref().map(&read), settings)
    }

    fn as_other_change(&self) -> Option<OtherChange> {
        let Self { address, action, .. } = self;
        let change =
            OtherChange { address: address.clone(), action: *action, settings: Vec::new() };
        (*action != Action::Keep).then_some(change)
    }

    /// Fails unless the resource has the attributes that its action implies. Without them, a
    /// deletion would look harmless.
    fn check_is_complete(&self) -> Result<(), Reason> {
        let has_before = self.before.is_some() || self.action == Action::Create;
        let has_after = self.after.is_some() || self.action == Action::Delete;
        let is_complete = (has_before && has_after) || self.action == Action::Keep;
        if is_complete { Ok(()) } else { Err(Reason::Attributes(self.address.clone())) }
    }
}

/// Returns the plan that consists of `resources`.
pub fn build_plan(tool: PlanTool, resources: &[Resource]) -> Result<IacPlan, Reason> {
    let mut plan = IacPlan {
        tool,
        secrets: Vec::new(),
        revisions: Vec::new(),
        workloads: Vec::new(),
        policies: Vec::new(),
        other_changes: Vec::new(),
        failing_imports: BTreeSet::new(),
        is_partial: false,
        omits_unchanged: false,
    };
    for resource in resources {
        if resource.kind.is_some() {
            resource.check_is_complete()?;
        }
        match resource.kind {
            Some(Kind::Secret(kind)) => {
                plan.secrets.push(secret_change(resource, kind, resources)?)
            }
            Some(Kind::TaskDefinition) => plan.revisions.push(revision_change(resource)?),
            Some(Kind::Service) => {
                plan.workloads.push(resource.convert(service, &WORKLOAD_SETTINGS))
            }
            Some(Kind::RuleTarget) => plan.workloads.push(resource.convert(rule_target, &[])),
            Some(Kind::Schedule) => {
                plan.workloads.push(resource.convert(schedule, &WORKLOAD_SETTINGS));
            }
            Some(Kind::Policy) => plan.policies.push(policy_change(resource, resources)),
            Some(Kind::PolicyAttachment) => match unknown_policy(resource, resources) {
                Some(policy) => plan.policies.push(policy),
                None => plan.other_changes.extend(resource.as_other_change()),
            },
            None => plan.other_changes.extend(resource.as_other_change()),
        }
    }
    Ok(plan)
}

fn place_of(attributes: &Attributes) -> Place {
    let mut identifiers = ["arn", "id"].into_iter().filter_map(|key| attributes.text(key));
    let arn = identifiers.find(|text| text.starts_with("arn:"));
    let field = |index: usize| arn?.split(':').nth(index);
    let is_account_id = |id: &&str| id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_digit());
    Place {
        account_id: field(4).filter(is_account_id).map(String::from),
        region: field(3).or(attributes.text("region")).and_then(|name| parse_region(name).ok()),
    }
}

/// Returns the name in an attribute that has a name or an ARN. AWS's default is `default`.
fn name_or_default(attributes: &Attributes, key: &str) -> String {
    attributes.text(key).and_then(|text| text.rsplit('/').next()).unwrap_or("default").into()
}

fn workload(id: Option<Workload>, revision: Option<&str>) -> WorkloadState {
    WorkloadState { id, revision: revision.map(|text| RevisionArn(text.into())) }
}

fn service(attributes: &Attributes) -> WorkloadState {
    let cluster = name_or_default(attributes, "cluster");
    let id = attributes.text("name").map(|name| ServiceRef { cluster, name: name.into() });
    workload(id.map(Workload::Service), attributes.text("task_definition"))
}

fn rule_target(attributes: &Attributes) -> WorkloadState {
    let bus = name_or_default(attributes, "event_bus_name");
    let names = attributes.text("rule").zip(attributes.text("target_id"));
    let id = names.map(|(name, target)| TriggerRef::Rule {
        bus,
        name: name.into(),
        target: target.into(),
    });
    workload(id.map(Workload::Trigger), attributes.text("ecs_target.task_definition_arn"))
}

fn schedule(attributes: &Attributes) -> WorkloadState {
    let group = name_or_default(attributes, "group_name");
    let id = attributes.text("name").map(|name| TriggerRef::Schedule { group, name: name.into() });
    let revision = attributes.text("target.ecs_parameters.task_definition_arn");
    workload(id.map(Workload::Trigger), revision)
}
