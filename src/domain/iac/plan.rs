//! A Terraform plan or a Pulumi preview, reduced to what matters for secrets.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Address, PolicyState};
use crate::domain::{Account, RevisionArn, SecretName, SecretValue, TaskDefinition, Workload};

/// The changed setting that stands for a secret variable that is added or removed.
pub const SECRET_VARIABLES: &str = "secrets";

/// The tool that made a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlanTool {
    /// Terraform or OpenTofu.
    Terraform,
    /// Pulumi.
    Pulumi,
}

impl PlanTool {
    /// Returns what the tool's plans are called.
    pub fn plan_name(self) -> &'static str {
        match self {
            Self::Terraform => "Terraform plan",
            Self::Pulumi => "Pulumi preview",
        }
    }
}

impl fmt::Display for PlanTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Terraform => "Terraform",
            Self::Pulumi => "Pulumi",
        })
    }
}

/// What an infrastructure tool would do. It may contain secret values, so it cannot be printed or
/// serialized.
pub struct IacPlan {
    pub tool: PlanTool,
    /// The SSM parameters, the Secrets Manager secrets, and the versions of those secrets.
    pub secrets: Vec<Change<SecretState>>,
    /// The ECS task definitions.
    pub revisions: Vec<Change<RevisionState>>,
    /// The ECS services, and the rule targets and schedules that run a task.
    pub workloads: Vec<Change<WorkloadState>>,
    /// The IAM policies.
    pub policies: Vec<Change<PolicyState>>,
    /// The changes to resources of any other type.
    pub other_changes: Vec<OtherChange>,
    /// The resources whose import the tool has said will fail, because the code differs from AWS.
    pub failing_imports: BTreeSet<Address>,
    /// Whether the tool left out some changes, as it does when a plan has targets.
    pub is_partial: bool,
    /// Whether the resources that do not change are left out, as Pulumi does by default.
    pub omits_unchanged: bool,
}

/// What a plan does to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing, except perhaps to import it.
    Keep,
    Create,
    /// Changes it in place.
    Update,
    /// Deletes it and creates another, in either order.
    Replace,
    Delete,
}

impl Action {
    /// Returns the verb for this action, which is also its stable name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Keep => "keep",
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
        }
    }
}

/// The planned change to one resource, whose attributes are a `T`.
pub struct Change<T> {
    /// The resource's address in the code.
    pub address: Address,
    /// Its address in the state, which differs if the plan moves it.
    pub state_address: Address,
    pub action: Action,
    /// The resource as it is now, if it exists.
    pub before: Option<T>,
    /// The resource as the code declares it, if it does.
    pub after: Option<T>,
    /// Whether the plan imports `before`, which is then not in the state yet.
    pub is_import: bool,
    /// Whether deleting or replacing the resource leaves the existing one in AWS.
    pub is_retained: bool,
    /// The settings that change, apart from names, references, values and tags.
    pub changed_settings: Vec<&'static str>,
    pub place: Place,
}

impl<T> Change<T> {
    /// Returns the resource that leaves the tool's state, whether or not it is retained in AWS.
    pub fn dropped(&self) -> Option<&T> {
        self.before.as_ref().filter(|_| matches!(self.action, Action::Delete | Action::Replace))
    }

    /// Returns the resource that is deleted from AWS.
    pub fn destroyed(&self) -> Option<&T> {
        self.dropped().filter(|_| !self.is_retained)
    }

    /// Returns the resource that is created in AWS.
    pub fn created(&self) -> Option<&T> {
        self.after.as_ref().filter(|_| matches!(self.action, Action::Create | Action::Replace))
    }

    /// Returns the resource that the tool's state has now.
    pub fn in_state(&self) -> Option<&T> {
        self.before.as_ref().filter(|_| !self.is_import)
    }
}

/// The account and region of a resource, as far as the plan shows them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub account_id: Option<String>,
    pub region: Option<String>,
}

impl Place {
    /// Returns whether the resource may be in `account`.
    pub fn may_be(&self, account: &Account) -> bool {
        self.account_id.as_ref().is_none_or(|id| *id == account.id)
            && self.region.as_ref().is_none_or(|region| *region == account.region)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let account = self.account_id.as_ref().map(|id| format!("account {id}"));
        f.write_str(&Vec::from_iter(account.into_iter().chain(self.region.clone())).join(" "))
    }
}

/// The type of a resource that has to do with one secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SecretKind {
    /// An SSM parameter, with its value.
    Parameter,
    /// A Secrets Manager secret, without its value.
    Secret,
    /// The value of a Secrets Manager secret.
    Version,
}

/// The attributes of a secret, or of one of its versions.
pub struct SecretState {
    pub kind: SecretKind,
    /// The secret's name, or `None` if it is not known until the plan is applied.
    pub name: Option<SecretName>,
    /// The tool's ID of the resource, if it exists.
    pub id: Option<String>,
    /// The value, if the plan shows it. It is only ever compared with the plan's other values.
    pub value: Option<SecretValue>,
    /// Whether the code sets the value with a write-only argument, such as `value_wo`.
    pub is_write_only: bool,
    /// What applying the plan writes to the secret.
    pub write: ValueWrite,
}

/// Whether applying a plan writes a secret's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueWrite {
    /// The value is left as it is.
    None,
    /// A value is written, and the plan does not show whether it differs from the current one.
    Unknown,
    /// Another value is written.
    Different,
}

/// The attributes of a task definition.
pub struct RevisionState {
    /// The family, or `None` if it is not known until the plan is applied.
    pub family: Option<String>,
    /// The revision, if it exists.
    pub arn: Option<RevisionArn>,
    /// The containers, if the plan shows them.
    pub containers: Option<TaskDefinition>,
    /// Whether the tool reads the family's latest revision instead of the one that it registered.
    pub tracks_latest: bool,
}

/// The attributes of a service, a rule target or a schedule.
pub struct WorkloadState {
    /// The workload, or `None` if it is not known until the plan is applied.
    pub id: Option<Workload>,
    /// What it runs, or `None` if that is not known until the plan is applied.
    pub revision: Option<RevisionArn>,
}

impl Change<RevisionState> {
    /// Returns the task definition's family, if it is known.
    pub fn family(&self) -> Option<&str> {
        self.before.iter().chain(&self.after).find_map(|state| state.family.as_deref())
    }
}

impl Change<WorkloadState> {
    /// Returns the workload, if it exists already.
    pub fn workload(&self) -> Option<&Workload> {
        self.before.as_ref()?.id.as_ref()
    }

    /// Returns the family that the workload runs now.
    pub fn family(&self) -> Option<&str> {
        Some(self.before.as_ref()?.revision.as_ref()?.family())
    }

    /// Returns whether the plan points an existing workload at another revision.
    pub fn changes_revision(&self) -> bool {
        let (Some(before), Some(after)) = (&self.before, &self.after) else { return false };
        let [before, after] =
            [before, after].map(|state| state.revision.as_ref().map(RevisionArn::short));
        self.action != Action::Keep && before != after
    }
}

/// A change to a resource, without its attributes.
#[derive(Clone, Debug)]
pub struct OtherChange {
    pub address: Address,
    pub action: Action,
    /// The names of some of the settings that change.
    pub settings: Vec<&'static str>,
}

impl<T> From<&Change<T>> for OtherChange {
    fn from(change: &Change<T>) -> Self {
        let settings = change.changed_settings.clone();
        Self { address: change.address.clone(), action: change.action, settings }
    }
}

impl IacPlan {
    /// Returns where the plan's secrets, task definitions and workloads are, as far as it shows.
    pub fn places(&self) -> BTreeSet<&Place> {
        let of_secrets = self.secrets.iter().map(|change| &change.place);
        let of_revisions = self.revisions.iter().map(|change| &change.place);
        let of_workloads = self.workloads.iter().map(|change| &change.place);
        let places = of_secrets.chain(of_revisions).chain(of_workloads);
        places.filter(|place| **place != Place::default()).collect()
    }

    /// Returns the region that all those resources are in, if there is exactly one.
    pub fn only_region(&self) -> Option<String> {
        let mut regions: BTreeSet<_> =
            self.places().into_iter().filter_map(|place| place.region.clone()).collect();
        regions.pop_first().filter(|_| regions.is_empty())
    }

    /// Removes the resources that are not in `account`. Returns the places of those that change.
    pub fn keep_only(&mut self, account: &Account) -> BTreeSet<Place> {
        fn remove<T>(changes: &mut Vec<Change<T>>, account: &Account) -> Vec<Place> {
            let elsewhere = changes.extract_if(.., |change| !change.place.may_be(account));
            let changed = elsewhere.filter(|change| change.action != Action::Keep);
            changed.map(|change| change.place).collect()
        }
        let mut places = BTreeSet::from_iter(remove(&mut self.secrets, account));
        places.extend(remove(&mut self.revisions, account));
        places.extend(remove(&mut self.workloads, account));
        places
    }

    /// Returns the changes to parameters and secrets, without those to the secrets' versions.
    pub fn secrets_without_versions(&self) -> impl Iterator<Item = &Change<SecretState>> {
        self.secrets.iter().filter(|change| {
            change.before.iter().chain(&change.after).all(|state| state.kind != SecretKind::Version)
        })
    }

    /// Returns whether the code declares the secret `name`.
    pub fn declares(&self, name: &SecretName) -> bool {
        let mut declared = self.secrets_without_versions().filter_map(|it| it.after.as_ref());
        declared.any(|state| state.name.as_ref() == Some(name))
    }

    /// Returns the change to `workload`, if the plan shows it.
    pub fn change_of(&self, workload: &Workload) -> Option<&Change<WorkloadState>> {
        self.workloads.iter().find(|change| change.workload() == Some(workload))
    }
}
