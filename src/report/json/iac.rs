//! JSON for `changeover check-plan` and `handoff`, and for the `from_plan` field of `plan`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use super::readers::CoverageJson;
use crate::domain::iac::{Address, Hazard, PlanReview, PlanTool};
use crate::iac::{CodeEdit, Direction, PlanCheck};
use crate::view::{CommandBuilder, HandoffView, describe_edit, describe_hazard_fix};

/// What applying a plan would do to services and rotations.
#[derive(Serialize)]
pub struct PlanCheckJson {
    tool: PlanTool,
    /// Whether no finding is blocking.
    safe: bool,
    findings: Vec<HazardJson>,
    /// What was not examined.
    unknowns: Vec<String>,
    coverage: CoverageJson,
    /// The number of rotations that the plan was compared with.
    rotations: usize,
}

impl PlanCheckJson {
    /// Converts `check` to JSON.
    pub fn new(check: &PlanCheck, commands: &CommandBuilder) -> Self {
        let finding = |hazard| HazardJson {
            fix: Some(describe_hazard_fix(hazard, check.tool, commands)),
            ..HazardJson::from(hazard)
        };
        Self {
            tool: check.tool,
            safe: check.is_safe(),
            findings: check.hazards.iter().map(finding).collect(),
            unknowns: check.unknowns.clone(),
            coverage: CoverageJson::from(&check.coverage),
            rotations: check.rotation_count,
        }
    }
}

/// Something that applying a plan would do.
#[derive(Serialize)]
struct HazardJson {
    kind: &'static str,
    blocking: bool,
    resource: Address,
    /// The services and other readers that it affects.
    affected: BTreeSet<String>,
    rotation: Option<String>,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

impl From<&Hazard> for HazardJson {
    fn from(hazard: &Hazard) -> Self {
        Self {
            kind: hazard.kind.as_str(),
            blocking: hazard.is_blocking,
            resource: hazard.resource.clone(),
            affected: hazard.affected.clone(),
            rotation: hazard.rotation.clone(),
            detail: hazard.detail.clone(),
            fix: None,
        }
    }
}

/// How a rotation was derived from a plan.
#[derive(Serialize)]
pub struct PlanReviewJson {
    tool: PlanTool,
    renames: Vec<PairingJson>,
    /// What would go wrong if the plan were applied instead.
    findings: Vec<HazardJson>,
    other_changes: Vec<OtherChangeJson>,
    /// What the plan does not show.
    unknowns: Vec<String>,
}

#[derive(Serialize)]
struct PairingJson {
    old: String,
    new: String,
    old_resource: Address,
    new_resource: Option<Address>,
    paired_by: &'static str,
}

#[derive(Serialize)]
struct OtherChangeJson {
    resource: Address,
    action: &'static str,
    settings: Vec<&'static str>,
}

impl From<&PlanReview> for PlanReviewJson {
    fn from(review: &PlanReview) -> Self {
        let renames = review.pairings.iter().map(|pairing| PairingJson {
            old: pairing.old.to_string(),
            new: pairing.new.to_string(),
            old_resource: pairing.old_address.clone(),
            new_resource: pairing.new_address.clone(),
            paired_by: pairing.paired_by.as_str(),
        });
        let other_changes = review.other_changes.iter().map(|change| OtherChangeJson {
            resource: change.address.clone(),
            action: change.action.as_str(),
            settings: change.settings.clone(),
        });
        Self {
            tool: review.tool,
            renames: renames.collect(),
            findings: review.hazards.iter().map(HazardJson::from).collect(),
            other_changes: other_changes.collect(),
            unknowns: review.unknowns.clone(),
        }
    }
}

/// What an infrastructure tool has to do to match AWS.
#[derive(Serialize)]
pub struct HandoffJson {
    /// The rotation's ID.
    id: String,
    tool: PlanTool,
    /// `forward`, or after a rollback, `back`.
    direction: &'static str,
    /// The resources to drop from the tool's state.
    removals: BTreeSet<Address>,
    imports: Vec<ImportJson>,
    edits: Vec<EditJson>,
    steps: Vec<String>,
    /// The files that were written.
    files: Vec<String>,
}

#[derive(Serialize)]
struct ImportJson {
    resource: Address,
    id: String,
}

#[derive(Serialize)]
struct EditJson {
    kind: &'static str,
    resource: Option<Address>,
    /// The attribute whose changes are to be ignored, under Terraform's name for it.
    attribute: Option<&'static str>,
    detail: String,
}

impl HandoffJson {
    /// Converts a handoff, for which `files` were written, to JSON.
    pub fn new(view: &HandoffView, files: &[PathBuf]) -> Self {
        let HandoffView { handoff, rotation, .. } = view;
        let imports = handoff
            .imports
            .iter()
            .map(|import| ImportJson { resource: import.address.clone(), id: import.id.clone() });
        Self {
            id: rotation.id().into(),
            tool: handoff.tool,
            direction: match handoff.direction {
                Direction::Forward => "forward",
                Direction::Back => "back",
            },
            removals: handoff.removals.iter().map(|removal| removal.address.clone()).collect(),
            imports: imports.collect(),
            edits: handoff.edits.iter().map(|edit| EditJson::new(edit, handoff.tool)).collect(),
            steps: view.steps(),
            files: files.iter().map(|path| path.display().to_string()).collect(),
        }
    }
}

impl EditJson {
    fn new(edit: &CodeEdit, tool: PlanTool) -> Self {
        let (kind, resource, attribute) = match edit {
            CodeEdit::SetName { address, .. } => ("set-name", Some(address), None),
            CodeEdit::RemoveResource { address } => ("remove-resource", Some(address), None),
            CodeEdit::AddResource { .. } => ("add-resource", None, None),
            CodeEdit::ImportByHand { address, .. } => ("import-by-hand", Some(address), None),
            CodeEdit::IgnoreValue { address, attribute } => {
                ("ignore-value", Some(address), Some(*attribute))
            }
            CodeEdit::CheckWriteOnlyValue { address, attribute } => {
                ("check-write-only-value", Some(address), Some(*attribute))
            }
            CodeEdit::ChangeReference { .. } => ("change-reference", None, None),
            CodeEdit::UpdatePipeline { .. } => ("update-pipeline", None, None),
            CodeEdit::UpdateTrigger { .. } => ("update-trigger", None, None),
        };
        Self { kind, resource: resource.cloned(), attribute, detail: describe_edit(edit, tool) }
    }
}
