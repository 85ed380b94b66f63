//! What an operator is told about a Terraform plan or a Pulumi preview. None of it is a value.

use std::collections::BTreeSet;

use super::{Address, OtherChange, PlanTool};
use crate::domain::SecretName;

/// How a rotation was derived from a plan, and what it leaves to the plan's tool.
#[derive(Clone, Debug)]
pub struct PlanReview {
    pub tool: PlanTool,
    /// The renames that the rotation performs.
    pub pairings: Vec<Pairing>,
    /// What would go wrong if the plan were applied instead.
    pub hazards: Vec<Hazard>,
    /// The changes that the rotation does not make.
    pub other_changes: Vec<OtherChange>,
    /// Sentences about what the plan does not show.
    pub unknowns: Vec<String>,
    /// Sentences about what should be done before the rotation or its handoff.
    pub warnings: Vec<String>,
}

/// A secret that a plan drops, and the one that takes its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pairing {
    pub old: SecretName,
    pub new: SecretName,
    /// The resource that the state has the old secret in.
    pub old_address: Address,
    /// The resource that declares the new secret, if the plan shows one.
    pub new_address: Option<Address>,
    pub paired_by: PairedBy,
    /// Whether the code is known to set another value than the old secret has.
    pub has_other_value: bool,
}

/// Why two secrets were paired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PairedBy {
    /// The same variable references first one, and then the other.
    Variable,
    /// One resource has both names.
    Resource,
    /// They have the same value.
    Value,
    /// Their names end with the same segment.
    LastSegment,
    /// The operator said so.
    Operator,
}

impl PairedBy {
    /// Returns the stable name that JSON output uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Variable => "variable",
            Self::Resource => "resource",
            Self::Value => "value",
            Self::LastSegment => "last-segment",
            Self::Operator => "operator",
        }
    }
}

/// Something that applying a plan would do to a workload or to a rotation.
#[derive(Clone, Debug)]
pub struct Hazard {
    pub kind: HazardKind,
    /// Whether the plan must not be applied. Otherwise this is a warning.
    pub is_blocking: bool,
    /// The resource whose change causes it.
    pub resource: Address,
    /// The services and other readers that it affects.
    pub affected: BTreeSet<String>,
    /// The ID of the rotation that it affects, if any.
    pub rotation: Option<String>,
    /// Sentences that say what would happen.
    pub detail: String,
}

/// The category of a [`Hazard`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HazardKind {
    /// A secret is deleted while something uses it.
    DeletesSecretInUse,
    /// A secret is deleted while an unfinished rotation needs it.
    DeletesSecretOfRotation,
    /// A secret that a rotation replaced is used or created again.
    RevertsRotation,
    /// Something that a rotation created is created again instead of being imported.
    MissesImport,
    /// The code's value is written over one that a rotation wrote.
    OverwritesValue,
    /// A revision is deregistered while it is in use.
    DeregistersRevision,
    /// A role loses its permission to read a secret that is still needed.
    RevokesAccess,
}

impl HazardKind {
    /// Returns the stable name that tables and JSON output use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::DeletesSecretInUse => "deletes-secret-in-use",
            Self::DeletesSecretOfRotation => "deletes-secret-of-rotation",
            Self::RevertsRotation => "reverts-rotation",
            Self::MissesImport => "misses-import",
            Self::OverwritesValue => "overwrites-value",
            Self::DeregistersRevision => "deregisters-revision",
            Self::RevokesAccess => "revokes-access",
        }
    }
}
