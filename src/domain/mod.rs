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
pub use changes::{ReferenceChange, SecretChange, ValueOrigin};
pub use cleanup::Cleanup;
pub use cleanup::TRASH_OF;
pub use code_deploy::{CodeDeployDeployment, CodeDeployState, CodeDeployWait, DeploymentGroup};
pub use definition::{RevisionArn, TaskDefinition, Usage};
pub use diff::{DiffLine, masked_diff};
pub use entry::{SecretEntry, ValueSource, fold};
pub use generator::Generator;
pub use hook::{Hook, HookId, HookPoint};
pub use inventory::Inventory;
pub use mask::Mask;
pub use mentions::{CachedMentions, Mentions, SecretMention, hinting_words};
pub use name::{SecretBackend, SecretName};
pub use owner::IacTool;
pub use parameter::{
    Metadata, OwnerTag, REPLACED_BY, SecretListing, SecretVersion, StoredValue, Tags, Tier,
    VersionId, copyable,
};
pub use plan::{Plan, Rename, WatchRules, parse_duration, parse_path};
pub use preflight::{CheckIssue, CheckName, PreflightCheck};
pub use problem::{ErrorKind, Problem, Remedy};
pub use readers::{
    Coverage, Reader, ReaderKind, ReaderSearch, SearchArea, SearchGap, SecretReaders, TriggerRef,
    UNSEEN, UnrecognizedReference,
};
pub use reference::{Reference, VersionSelector};
pub use resolve::{Resolved, resolve};
pub use scope::{ExistingFaults, Scope, TargetService, TargetTrigger};
pub use service::{
    Controller, Deployment, DeploymentId, LoadBalancerPort, Rollout, Service, ServiceEvent,
    ServiceRef,
};
pub use task::{Container, Endpoint, Health, PortBinding, StopCode, Task};
pub use uses::SecretOperation;
pub use value::SecretValue;
