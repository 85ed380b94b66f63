//! The core types and rules: secret names, references and values, plans, task definition
//! rewriting, and the evaluation of a deployment's health.
//!
//! Everything here is pure: it does no I/O and does not read the clock.

mod account;
mod added_readers;
mod address;
mod app_spec;
mod changes;
mod check_name;
mod cleanup;
mod code_deploy;
mod definition;
mod deployment;
mod diff;
mod duration;
mod entry;
mod generator;
mod hints;
mod hook;
pub mod iac;
mod iac_tool;
mod inventory;
mod json_secret;
pub mod look_alike;
mod mask;
mod mentions;
mod metadata;
mod name;
mod operation;
mod plan;
mod plan_reuse;
mod preflight;
mod problem;
mod reader_search;
mod readers;
mod rebase;
mod recent_reads;
mod reference;
mod rename;
mod resolve;
mod revision;
mod rewrite;
mod rollout_settings;
mod rotator;
mod schedule;
mod scope;
mod search_area;
mod secret_selector;
mod service;
mod service_filter;
mod service_health;
mod tags;
mod task;
pub mod text;
mod tier;
mod unsupported;
mod usage;
mod value;
mod value_age;
mod value_source;
pub mod verdict;
mod version;
mod vocabulary;
mod workload;

pub use account::{Account, Identity, Operator, parse_region, partition_of};
pub use added_readers::AddedReaders;
pub use address::{Location, SecretAddress};
pub use app_spec::AppSpec;
pub use changes::{Incompatibility, ReferenceChange, SecretChange};
pub use check_name::CheckName;
pub use cleanup::{Cleanup, DEFAULT_READ_WINDOW, TRASH_DESCRIPTION_PREFIX, parse_read_window};
pub use code_deploy::{
    AppSpecObject, CodeDeployDeployment, CodeDeployFailure, CodeDeployState, CodeDeployWait,
    DeploymentGroup,
};
pub use definition::{LogStream, TaskDefinition};
pub use deployment::{Deployment, DeploymentId, Rollout};
pub use diff::{DiffLine, masked_diff};
pub use duration::{parse_age, parse_duration};
pub use entry::{EntryError, SecretEntry, is_likely_typo, normalize_variable_name};
pub use generator::{Generator, GeneratorError};
pub use hints::hint_words;
pub use hook::{Hook, HookId, HookPoint};
pub use iac_tool::IacTool;
pub use inventory::Inventory;
pub use mask::Mask;
pub use mentions::{CachedMentions, Mentions, SecretMention};
pub use metadata::{Metadata, SecretListing};
pub use name::{NameError, SecretBackend, SecretName, common_path};
pub use operation::SecretOperation;
pub use plan::{Plan, PlanCommand, WatchRules, validate_note};
pub use plan_reuse::Substitution;
pub use preflight::{CheckIssue, PreflightCheck};
pub use problem::{ErrorKind, Problem, Remedy};
pub use reader_search::{Coverage, ReaderSearch, SearchGap, SecretReaders, UnrecognizedReference};
pub use readers::{Reader, ReaderKind, TriggerRef};
pub use recent_reads::{
    AgentResemblance, ReadBy, ReadEvent, ReadPeriod, ReadTarget, RecentRead, role_principal,
};
pub use reference::{Reference, VersionSelector};
pub use rename::{Rename, parse_path};
pub use resolve::{PlanWorkloads, Resolved, combine_problems, resolve};
pub use revision::RevisionArn;
pub use rollout_settings::{FailureThreshold, RolloutSettings, TaskLimits};
pub use rotator::{
    AccessKeyRotator, ActiveRotator, AdminSource, Credential, CredentialError, CredentialFormat,
    DatabaseEngine, DatabaseRotator, Generation, RevocationEvidence, Rotator, RotatorOutput, Tls,
    generate_password, parse_rotator_name,
};
pub use schedule::{ScheduleTiming, TimingChange};
pub use scope::{ExistingFaults, Scope, TargetService, TargetTrigger};
pub use search_area::SearchArea;
pub use secret_selector::SecretSelector;
pub use service::{Controller, LoadBalancerPort, Service, ServiceEvent, ServiceRef};
pub use service_filter::ServiceFilter;
pub use service_health::{Impact, ServiceHealth};
pub use tags::{OwnerTag, REPLACED_BY_TAG, Tags, without_aws_tags};
pub use task::{Container, ContainerRole, Endpoint, Health, PortBinding, StopCode, Task};
pub use tier::Tier;
pub use unsupported::UnsupportedReason;
pub use usage::{NotRotatableError, Usage, UsageSource};
pub use value::SecretValue;
pub use value_age::{VALUE_CHANGED_TAG, record_value_change, value_changed_at};
pub use value_source::{ValueOrigin, ValueSource};
pub use version::{SecretVersion, StoredValue, VersionId};
pub use vocabulary::{OmittedWords, Vocabulary};
pub use workload::Workload;
