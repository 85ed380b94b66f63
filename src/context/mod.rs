//! The AWS clients, state store, clock and settings that every command works with, and the lookups
//! of services and secrets that the layers above share.

mod consistency;
mod error;
mod progress;
mod reader_cache;
mod recent_metadata;
mod secrets;
mod services;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

pub use consistency::{READ_LAG, retry_until_found};
pub use error::service_deleted;
pub use progress::Progress;
use rand::CryptoRng;
pub use reader_cache::{FamilyCounts, ReaderCache};
pub use recent_metadata::MAX_METADATA_AGE;
use recent_metadata::RecentMetadata;
pub use secrets::{Resolution, SecretLookup};
pub use services::ServiceSecrets;

use crate::aws::{Aws, Clock};
use crate::domain::{Account, Operator, Plan};
use crate::store::{Approvals, Cache, Store};

/// Everything outside the process that a command uses. Tests can replace each part.
#[derive(Clone)]
pub struct Context {
    /// The AWS clients for the home region, which is the region of the secrets.
    pub aws: Aws,
    /// Where the journals are kept.
    pub store: Arc<dyn Store>,
    /// The hook and check commands that this user has approved.
    pub approvals: Approvals,
    /// A folder for files that concern only this machine, even when the journals are in S3.
    pub local_folder: Option<PathBuf>,
    /// The source of wall-clock time.
    pub clock: Clock,
    /// The source of rotation IDs and generated values.
    pub random: Random,
    /// Who is running this process, including the ARN of their AWS identity.
    pub operator: Operator,
    /// The settings from the config file, as a plan that changes no secret.
    pub defaults: Arc<Plan>,
    /// The progress of the searches that are running.
    pub progress: Progress,
    /// What earlier searches for readers have read, in this process or another.
    pub reader_cache: ReaderCache,
    /// The tags and labels that this process has read recently.
    pub recent_metadata: RecentMetadata,
}

/// What a [`Context`] is created from.
pub struct ContextParts {
    pub aws: Aws,
    pub store: Arc<dyn Store>,
    pub approvals: Approvals,
    pub cache: Cache,
    /// A folder for files that concern only this machine, even when the journals are in S3.
    pub local_folder: Option<PathBuf>,
    pub clock: Clock,
    pub random: Random,
    pub operator: Operator,
    /// The settings from the config file, as a plan that changes no secret.
    pub defaults: Plan,
}

impl Context {
    /// Creates a context, and adds the ARN of the AWS identity to its operator.
    pub fn new(parts: ContextParts) -> Self {
        let operator = Operator { arn: Some(parts.aws.identity.arn.clone()), ..parts.operator };
        Self {
            reader_cache: ReaderCache::new(parts.cache, &parts.aws.identity.account),
            aws: parts.aws,
            store: parts.store,
            approvals: parts.approvals,
            local_folder: parts.local_folder,
            clock: parts.clock,
            random: parts.random,
            operator,
            defaults: Arc::new(parts.defaults),
            progress: Progress::default(),
            recent_metadata: RecentMetadata::default(),
        }
    }

    /// Returns the AWS account and the home region.
    pub fn account(&self) -> &Account {
        &self.aws.identity.account
    }
}

/// A cryptographically secure random number generator. Clones share one generator.
#[derive(Clone)]
pub struct Random(Arc<Mutex<dyn CryptoRng + Send>>);

impl Random {
    /// Wraps `rng` so that it can be shared.
    pub fn new(rng: impl CryptoRng + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(rng)))
    }

    /// Calls `generate` with exclusive access to the generator.
    pub fn with_rng<T>(&self, generate: impl FnOnce(&mut dyn CryptoRng) -> T) -> T {
        generate(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
