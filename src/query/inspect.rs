//! Describes the secrets of one service. It reads no secret values and changes nothing.

use std::collections::BTreeSet;

use jiff::Timestamp;

use jiff::SignedDuration;

use super::secret_state::{Absence, SecretState, Selection};
use crate::context::Context;
use crate::domain::{
    Account, Coverage, Location, Problem, Reader, ReaderKind, Reference, RevisionArn,
    SecretListing, SecretReaders, ServiceRef, Usage, UsageSource,
};

/// The secrets that a service references, and their current state.
pub struct Inspection {
    /// The account and region of the service.
    pub account: Account,
    pub service: ServiceRef,
    /// The task definition revision that the service runs.
    pub revision: RevisionArn,
    pub variables: Vec<Variable>,
    /// Which places were searched for other readers, or why the search failed.
    pub coverage: Result<Coverage, Problem>,
}

/// One reference from a service or its task definition to a secret.
pub struct Variable {
    /// Where the secret is referenced, and how.
    pub usage: Usage,
    /// What is known about the secret, or `None` if the reference is not to a secret.
    pub secret: Option<SecretState>,
    /// When the value that a new task would get last changed. A rename does not count.
    pub value_changed_at: Option<Timestamp>,
    /// How many running tasks started before the value that a new task would get was written.
    pub stale_tasks: usize,
    /// What else uses the secret, or `None` if that is unknown.
    pub other_readers: Option<SecretReaders>,
}

/// The most important fact about a variable's secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableState {
    /// The secret does not exist, or no longer has the ARN that is referenced.
    Missing,
    /// The secret does not have the version or label that is selected.
    MissingVersion,
    /// The secret could not be checked, or the reference is not recognized.
    Unknown,
    /// Some running tasks have an older value.
    Stale,
    /// Something other than changeover is in charge of the secret.
    Managed,
    /// The reference selects a version or a label.
    Pinned,
    /// The reference is to one of AWS's public parameters.
    Public,
    /// The reference is to a file.
    NotASecret,
    /// The secret exists, and no running task is older than its value.
    Ok,
}

impl VariableState {
    /// Returns the stable name that tables and JSON output use for this state.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::MissingVersion => "missing-version",
            Self::Unknown => "unknown",
            Self::Stale => "stale",
            Self::Managed => "managed",
            Self::Pinned => "pinned",
            Self::Public => "public",
            Self::NotASecret => "not-a-secret",
            Self::Ok => "ok",
        }
    }
}

impl Variable {
    /// Returns the secret's metadata and current version, if it exists and could be described.
    pub fn listing(&self) -> Option<&SecretListing> {
        self.secret.as_ref()?.listing.as_ref()
    }

    /// Returns the most important fact about the secret.
    pub fn state(&self) -> VariableState {
        let reference = &self.usage.reference;
        let Some(secret) = &self.secret else {
            let is_unrecognized = *reference == Reference::Unrecognized;
            return if is_unrecognized {
                VariableState::Unknown
            } else {
                VariableState::NotASecret
            };
        };
        if let Some(absence) = secret.absence() {
            match absence {
                Absence::Secret | Absence::Arn => VariableState::Missing,
                Absence::Version(_) => VariableState::MissingVersion,
            }
        } else if secret.unchecked().is_some() {
            VariableState::Unknown
        } else if self.stale_tasks > 0 {
            VariableState::Stale
        } else if secret.unsupported_reason().is_some() {
            VariableState::Managed
        } else if reference.location() == Some(Location::Public) {
            VariableState::Public
        } else if reference.pinned_version().is_some() {
            VariableState::Pinned
        } else {
            VariableState::Ok
        }
    }
}

impl Context {
    /// Describes the secrets of the service `id`. Other readers are searched for in this region
    /// and in `regions`.
    pub async fn inspect(
        &self,
        id: &ServiceRef,
        regions: &BTreeSet<String>,
    ) -> Result<Inspection, Problem> {
        let account = self.account();
        let (service, revision) = self.service_and_revision(id).await?;
        let mut usages = self.task_definition(&revision).await?.usages(account);
        for text in service.service_connect_references() {
            usages.push(Usage::in_service_connect(text, account));
        }
        let states =
            self.check_selections(usages.iter().filter_map(selection_of).collect()).await?;
        let task_ids = self.aws.services.running_task_ids(id).await?;
        let mut tasks = self.aws.services.tasks(id, &task_ids).await?;
        tasks.retain(|task| task.revision == revision);
        let addresses = states.values().map(|state| state.address.clone()).collect();
        // A service has too many secrets to wait for CloudTrail.
        let search = self.find_readers(&addresses, regions, SignedDuration::ZERO).await;

        let at_home = states.values().filter(|state| state.address.account == *account);
        let versions = at_home.filter_map(|state| {
            Some((state.address.name.clone(), state.listing.as_ref()?.version))
        });
        let times = self.value_times(versions.collect(), &self.store.list().await?).await?;

        let mut variables = Vec::new();
        for usage in Usage::distinct(usages) {
            let secret = selection_of(&usage).and_then(|selection| states.get(&selection));
            // A running task has no more use for the credentials that pulled its image.
            let stale_tasks = match secret {
                Some(secret) if !usage.is_registry_credentials() => {
                    secret.count_stale_tasks(&tasks)
                }
                Some(_) | None => 0,
            };
            let found = search.as_ref().ok().and_then(|(readers, _)| readers.get(&secret?.address));
            let mut other_readers = found.cloned();
            if let Some(found) = &mut other_readers {
                found.readers.retain(|reader| !is_own_reference(reader, id, &usage));
            }
            let reads_current = usage.reference.pinned_version().is_none();
            let value_changed_at = match usage.reference.name().and_then(|name| times.get(name)) {
                Some(time) if reads_current => *time,
                Some(_) | None => secret.and_then(|it| it.selected_version()?.written_at),
            };
            let secret = secret.cloned();
            variables.push(Variable {
                usage,
                secret,
                value_changed_at,
                stale_tasks,
                other_readers,
            });
        }
        let coverage = search.map(|(_, coverage)| coverage);
        Ok(Inspection {
            account: account.clone(),
            service: id.clone(),
            revision,
            variables,
            coverage,
        })
    }
}

fn selection_of(usage: &Usage) -> Option<Selection> {
    let address = usage.reference.address()?.clone();
    Some(Selection { address, version: usage.reference.pinned_version() })
}

/// Returns whether `reader` is the part of the service `id` that has `usage`.
fn is_own_reference(reader: &Reader, id: &ServiceRef, usage: &Usage) -> bool {
    if usage.source() == UsageSource::ServiceConnect {
        *reader == Reader::from(ReaderKind::ServiceConnect(id.clone()))
    } else {
        reader.service() == Some(id)
    }
}
