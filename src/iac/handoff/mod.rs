//! The handoff: what Terraform or Pulumi must drop from its state and import, and how its code must
//! change, so that its next run does not undo a rotation or a rollback.
//!
//! It is worked out from the journal alone, and uses no address that a plan did not show.

mod revisions;
mod secrets;

use thiserror::Error;

use super::survey::limit_to_account;
use crate::domain::iac::{Address, IacPlan, ManagedResources, PlanTool};
use crate::domain::{ErrorKind, Problem, Remedy, RevisionArn, SecretName, TriggerRef};
use crate::machine::Rotation;

/// What an infrastructure tool has to do to match AWS.
#[derive(Debug)]
pub struct Handoff {
    pub tool: PlanTool,
    pub direction: Direction,
    /// What to drop from the tool's state, without deleting it.
    pub removals: Vec<Removal>,
    pub imports: Vec<Import>,
    /// What the operator still has to change in the code.
    pub edits: Vec<CodeEdit>,
}

/// Which resources the tool is to manage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Those that the rotation created.
    Forward,
    /// Those from before the rotation, because it was rolled back.
    Back,
}

/// A resource to drop from the state, if the state still has `entry` at that address.
#[derive(Debug, PartialEq, Eq)]
pub struct Removal {
    pub address: Address,
    pub entry: StateEntry,
    /// Whether the tool is known to leave it in AWS when it replaces the resource.
    pub is_retained: bool,
}

/// Identifies what a tool's state has at an address.
#[derive(Debug, PartialEq, Eq)]
pub enum StateEntry {
    /// The resource with this ID.
    Id(String),
    /// This revision. Its ID would not do, because that is only the family.
    Revision(RevisionArn),
}

/// An existing resource for the tool to adopt.
#[derive(Debug, PartialEq, Eq)]
pub struct Import {
    pub address: Address,
    pub id: String,
}

/// A change that only the operator can make, or something that they should know about their code.
#[derive(Debug, PartialEq, Eq)]
pub enum CodeEdit {
    /// Give the resource this name.
    SetName { address: Address, name: SecretName },
    /// Remove the resource from the code.
    RemoveResource { address: Address },
    /// Add a resource for this secret, whose predecessor had one.
    AddResource { name: SecretName },
    /// Import this secret by hand, because the journal does not have its ID.
    ImportByHand { address: Address, name: SecretName },
    /// Ignore changes to `attribute`, or the code's value is written over the rotated one.
    IgnoreValue { address: Address, attribute: &'static str },
    /// Check that the code's write-only value is the one in AWS, or else ignore `attribute`.
    CheckWriteOnlyValue { address: Address, attribute: &'static str },
    /// Reference `to` instead of `from`, in `variable` or else everywhere.
    ChangeReference { variable: Option<String>, from: Option<SecretName>, to: Option<SecretName> },
    /// Whatever deploys this family outside the code must use the same references.
    UpdatePipeline { family: String },
    /// Point the rule or schedule at this revision, unless the code does that by itself.
    UpdateTrigger { trigger: TriggerRef, revision: RevisionArn },
}

/// Why there is no handoff.
#[derive(Debug, Error)]
enum HandoffError {
    #[error("rotation {0} is not ready for a handoff")]
    NotReady(String),
    #[error("rotation {0} only deletes unused secrets, so there is nothing to hand off")]
    Sweep(String),
    #[error("the resource addresses of rotation {0} are not known")]
    NoAddresses(String),
    #[error("the preview leaves out the resources that do not change")]
    OmitsUnchanged,
    #[error("the plan has none of the secrets and task definitions of rotation {0}")]
    Unrelated(String),
}

impl From<HandoffError> for Problem {
    fn from(error: HandoffError) -> Self {
        let summary = error.to_string();
        let problem = match error {
            HandoffError::NotReady(_) => ErrorKind::Refused
                .problem(summary)
                .because("its workloads have neither passed step 4 nor been rolled back")
                .next("Resume it or roll it back, and do not apply your code until then."),
            HandoffError::Sweep(_) => ErrorKind::Refused.problem(summary),
            HandoffError::NoAddresses(_) => ErrorKind::Input
                .problem(summary)
                .because("it did not start from a Terraform plan or a Pulumi preview")
                .offering(Remedy::SupplyIacPlan),
            HandoffError::OmitsUnchanged => {
                ErrorKind::Input.problem(summary).offering(Remedy::SupplyIacPlan)
            }
            HandoffError::Unrelated(_) => ErrorKind::Input
                .problem(summary)
                .next("Make the plan in the folder and the workspace or stack that manage them."),
        };
        problem.with_source(error)
    }
}

impl Direction {
    /// Returns the direction in which `rotation` can be handed off now.
    fn of(rotation: &Rotation) -> Result<Self, Problem> {
        if rotation.header.scope.is_sweep() {
            Err(HandoffError::Sweep(rotation.id().into()).into())
        } else if rotation.is_verified() {
            Ok(Self::Forward)
        } else if rotation.is_reverted() {
            Ok(Self::Back)
        } else {
            Err(HandoffError::NotReady(rotation.id().into()).into())
        }
    }

    /// Returns `[from, to]`, given what there was before the rotation and after it.
    fn order<T>(self, old: T, new: T) -> [T; 2] {
        match self {
            Self::Forward => [old, new],
            Self::Back => [new, old],
        }
    }
}

impl Handoff {
    /// Returns the handoff of `rotation`, with the addresses in the plan that it started from.
    pub fn from_journal(rotation: &Rotation) -> Result<Self, Problem> {
        Direction::of(rotation)?;
        match &rotation.header.plan.managed_resources {
            Some(resources) => Self::new(rotation, resources),
            None => Err(HandoffError::NoAddresses(rotation.id().into()).into()),
        }
    }

    fn new(rotation: &Rotation, resources: &ManagedResources) -> Result<Self, Problem> {
        let mut handoff = Self {
            tool: resources.tool,
            direction: Direction::of(rotation)?,
            removals: Vec::new(),
            imports: Vec::new(),
            edits: Vec::new(),
        };
        handoff.add_secrets(rotation, resources);
        handoff.add_revisions(rotation, resources);
        Ok(handoff)
    }

    /// Returns the handoff of `rotation` with the addresses in `plan`, not those in its journal.
    pub fn from_plan(rotation: &Rotation, mut plan: IacPlan) -> Result<Self, Problem> {
        let scope = &rotation.header.scope;
        limit_to_account(&mut plan, &rotation.header.account)?;
        if plan.omits_unchanged {
            return Err(HandoffError::OmitsUnchanged.into());
        }
        let resources = plan.managed_resources();
        let has_family = |source: &&RevisionArn| {
            resources.revisions.iter().any(|managed| managed.family == source.family())
        };
        let mut names = scope.old_secrets().into_iter().chain(scope.required_secrets());
        let is_related = names.any(|name| resources.has_secret(name))
            || scope.source_revisions().iter().any(has_family);
        if !is_related {
            return Err(HandoffError::Unrelated(rotation.id().into()).into());
        }
        Self::new(rotation, &resources)
    }

    fn add_edit(&mut self, edit: CodeEdit) {
        if !self.edits.contains(&edit) {
            self.edits.push(edit);
        }
    }

    fn imports_to(&self, address: &Address) -> bool {
        self.imports.iter().any(|import| import.address == *address)
    }
}
