//! Infrastructure as code (IaC): what a Terraform plan or a Pulumi preview would change, and which
//! of its resources a rotation concerns.

mod address;
mod plan;
mod policy;
mod resources;
mod review;

pub use address::Address;
pub use plan::{
    Action, Change, IacPlan, OtherChange, Place, PlanTool, RevisionState, SECRET_VARIABLES,
    SecretKind, SecretState, ValueWrite, WorkloadState,
};
pub use policy::PolicyState;
pub use resources::{ManagedResources, ManagedRevision, ManagedSecret, RevisionOwner};
pub use review::{Hazard, HazardKind, PairedBy, Pairing, PlanReview};
