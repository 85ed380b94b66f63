//! Where secrets and task definitions are in infrastructure code.
//!
//! These types are part of the journal format. They contain no secret value.

use serde::{Deserialize, Serialize};

use super::{Action, Address, Change, IacPlan, PlanTool, RevisionState, SecretKind, SecretState};
use crate::domain::{RevisionArn, SecretName};

/// The secrets and task definitions that an infrastructure tool manages, as a plan showed them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManagedResources {
    pub tool: PlanTool,
    pub secrets: Vec<ManagedSecret>,
    pub revisions: Vec<ManagedRevision>,
}

/// The resource for a secret, or for one of its versions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManagedSecret {
    pub kind: SecretKind,
    /// The resource's address in the code.
    pub address: Address,
    /// Its address in the state.
    pub state_address: Address,
    /// The secret that the state has, if any.
    pub state_name: Option<SecretName>,
    /// The tool's ID of what the state has.
    pub state_id: Option<String>,
    /// The secret that the code declares, if any.
    pub code_name: Option<SecretName>,
    /// Whether the code sets the value with a write-only argument.
    pub is_write_only: bool,
    /// Whether the code is known to set another value than the secret had.
    pub has_other_value: bool,
    /// Whether the tool leaves the secret in AWS when it replaces the resource.
    pub is_retained: bool,
}

/// The resource for a task definition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManagedRevision {
    /// The resource's address in the code.
    pub address: Address,
    /// Its address in the state.
    pub state_address: Address,
    pub family: String,
    /// The revision that the state has, if any.
    pub state_revision: Option<RevisionArn>,
    pub owner: RevisionOwner,
    /// Whether the plan registers a new revision.
    pub is_replaced: bool,
    /// Whether the code is known to change more than the references.
    pub has_other_changes: bool,
    /// Whether the tool leaves the revision active when it replaces the resource.
    pub is_retained: bool,
}

/// What decides which revision of a family runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RevisionOwner {
    /// The code points a workload at the revision that it registers.
    Code,
    /// The tool adopts the family's latest revision by itself.
    Latest,
    /// Something else deploys the workloads.
    Pipeline,
}

impl ManagedResources {
    /// Returns whether the code declares the secret `name`.
    pub fn declares(&self, name: &SecretName) -> bool {
        self.secrets.iter().any(|secret| secret.code_name.as_ref() == Some(name))
    }

    /// Returns whether the code or the state has the secret `name`.
    pub fn has_secret(&self, name: &SecretName) -> bool {
        self.declares(name) || self.secrets.iter().any(|it| it.state_name.as_ref() == Some(name))
    }
}

impl IacPlan {
    /// Returns all the secrets and task definitions in the plan.
    pub fn managed_resources(&self) -> ManagedResources {
        let revisions = self.revisions.iter().filter_map(|change| self.managed_revision(change));
        ManagedResources {
            tool: self.tool,
            secrets: self.secrets.iter().filter_map(managed_secret).collect(),
            revisions: revisions.collect(),
        }
    }

    /// Describes the resource of `change`, unless the code drops it or its family is not known.
    pub fn managed_revision(&self, change: &Change<RevisionState>) -> Option<ManagedRevision> {
        // Pulumi imports over a resource by dropping it, and importing at the same address.
        let dropped = self.revisions.iter().find(|other| {
            other.action == Action::Delete && other.address == change.address && change.is_import
        });
        let current = dropped.unwrap_or(change);
        change.after.as_ref()?;
        Some(ManagedRevision {
            address: change.address.clone(),
            state_address: current.state_address.clone(),
            family: change.family()?.into(),
            state_revision: current.in_state().and_then(|state| state.arn.clone()),
            owner: self.owner_of(change),
            is_replaced: change.created().is_some(),
            has_other_changes: !change.changed_settings.is_empty()
                || (change.is_import && change.action == Action::Replace),
            is_retained: current.is_retained,
        })
    }

    fn owner_of(&self, revision: &Change<RevisionState>) -> RevisionOwner {
        if revision.in_state().is_some_and(|state| state.tracks_latest) {
            return RevisionOwner::Latest;
        }
        let existing = revision.before.as_ref().and_then(|state| state.arn.as_ref());
        let mut of_family = self.workloads.iter().filter(|it| it.family() == revision.family());
        let is_followed = of_family.any(|workload| {
            if revision.created().is_some() {
                return workload.changes_revision();
            }
            let planned = workload.after.as_ref().and_then(|state| state.revision.as_ref());
            planned.map(RevisionArn::short) == existing.map(RevisionArn::short)
        });
        if is_followed { RevisionOwner::Code } else { RevisionOwner::Pipeline }
    }
}

fn managed_secret(change: &Change<SecretState>) -> Option<ManagedSecret> {
    let [before, after] = [&change.before, &change.after].map(Option::as_ref);
    let [old_value, new_value] = [before, after].map(|state| state?.value.as_ref());
    Some(ManagedSecret {
        kind: before.or(after)?.kind,
        address: change.address.clone(),
        state_address: change.state_address.clone(),
        state_name: change.in_state().and_then(|state| state.name.clone()),
        state_id: change.in_state().and_then(|state| state.id.clone()),
        code_name: after.and_then(|state| state.name.clone()),
        is_write_only: after.is_some_and(|state| state.is_write_only),
        has_other_value: old_value.zip(new_value).is_some_and(|(old, new)| old != new),
        is_retained: change.is_retained,
    })
}
