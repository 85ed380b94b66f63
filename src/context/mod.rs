//! The AWS clients, journal store, clock and settings that every command works with, and the
//! lookups of services and secrets that the layers above share.

mod lookup;
mod mention_cache;
mod progress;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

pub use lookup::{READ_LAG, SecretLookup, ServiceSecrets, eventually, no_service};
use mention_cache::MentionCache;
pub use progress::Progress;
use rand::CryptoRng;

use crate::aws::{Aws, Clock};
use crate::domain::{Account, Operator, Plan};
use crate::store::{Approvals, Cache, Store};

/// Everything outside the process, passed in so that tests can stand in for it.
#[derive(Clone)]
pub struct Context {
    pub aws: Aws,
    pub store: Arc<dyn Store>,
    pub trust: Approvals,
    pub cache: Cache,
    /// A folder for files that concern only this machine, even when the journals are in S3.
    pub local_folder: Option<PathBuf>,
    pub clock: Clock,
    pub random: Random,
    pub operator: Operator,
    /// What the config file says, as a plan that changes nothing.
    pub defaults: Arc<Plan>,
    pub meter: Progress,
    pub mention_cache: MentionCache,
}

impl Context {
    pub fn new(
        aws: Aws,
        store: Arc<dyn Store>,
        trust: Approvals,
        clock: Clock,
        random: Random,
        operator: Operator,
        defaults: Plan,
    ) -> Self {
        let operator = Operator { arn: Some(aws.identity.arn.clone()), ..operator };
        let (meter, cache, mention_cache) = Default::default();
        Self {
            aws,
            store,
            trust,
            clock,
            random,
            operator,
            defaults: defaults.into(),
            cache,
            local_folder: None,
            meter,
            mention_cache,
        }
    }

    pub fn account(&self) -> &Account {
        &self.aws.identity.account
    }
}

#[derive(Clone)]
pub struct Random(Arc<Mutex<dyn CryptoRng + Send>>);

impl Random {
    pub fn new(source: impl CryptoRng + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(source)))
    }

    pub fn draw<T>(&self, draw: impl FnOnce(&mut dyn CryptoRng) -> T) -> T {
        draw(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
