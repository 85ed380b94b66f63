//! Names, references, secret values, the plan, task-definition rewriting and the verdict.
//! Everything here is pure: no I/O and no clock.

mod account;
mod app_spec;
mod changes;
mod cleanup;
mod code_deploy;
mod definition;
mod diff;
mod entry;
mod generator;
mod hook;
mod inventory;
mod json_fields;
mod mask;
mod mentions;
mod name;
mod owner;
mod parameter;
mod plan;
mod preflight;
mod problem;
mod readers;
mod rebase;
mod reference;
mod resolve;
mod rewrite;
mod scope;
mod service;
mod task;
pub mod text;
mod uses;
mod value;
pub mod verdict;

pub use account::{Account, Identity, Operator, parse_region};
pub use app_spec::AppSpec;
pub use changes::{Change, Origin, Rewire};
pub use cleanup::Cleanup;
pub use cleanup::TRASH_OF;
pub use code_deploy::{Attempt, Group, Steering, Wait};
pub use definition::{Definition, RevisionArn, Usage};
pub use diff::{DiffLine, masked_diff};
pub use entry::{Entry, Source, fold};
pub use generator::Generator;
pub use hook::{Hook, HookId, Moment};
pub use inventory::Census;
pub use mask::Mask;
pub use mentions::{Digest, Mention, Mentions, hinting_words};
pub use name::{SecretName, Vault};
pub use owner::Owner;
pub use parameter::{
    Edition, Listing, Metadata, REPLACED_BY, Stamp, Stored, Tags, Tier, Version, copyable,
};
pub use plan::{Plan, Rename, WatchRules, parse_duration, parse_path};
pub use preflight::{Check, CheckName, Flaw};
pub use problem::{Kind, Problem, Remedy};
pub use readers::{
    Coverage, Evidence, Gap, Launcher, Place, Reader, Readership, TriggerRef, UNSEEN,
    UnrecognizedReference,
};
pub use reference::{Pin, Reference};
pub use resolve::{Resolved, resolve};
pub use scope::{Faults, Pinned, Scope, Target};
pub use service::{
    Balancer, Controller, Deployment, DeploymentId, Rollout, Service, ServiceEvent, ServiceRef,
};
pub use task::{Binding, Container, Endpoint, Health, StopCode, Task};
pub use uses::Use;
pub use value::SecretValue;
