//! Runs the machine against AWS and the store.
//!
//! A front end holds a [`Session`]: it sends [`Decision`]s and reads [`Update`]s. Everything that
//! writes to AWS is behind it, in `exec`. The other modules only read.

mod audit;
mod checks;
mod exec;
mod followers;
mod handover;
mod inspect;
mod logs;
mod lookup;
mod meter;
mod observer;
mod onlooker;
mod orphans;
mod planning;
mod policy;
mod preflight;
mod proposal;
mod search;
mod settled;
pub mod story;
mod tenancy;
mod trust;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

pub use audit::{Audit, AuditScope, Finding, Mend};
#[cfg(test)]
pub use exec::guards::DISABLED as DISABLED_GUARD;
pub use exec::{
    Activity, Decision, LiveState, NextAction, Order, Preview, Question, Session, Standing, Update,
    Values, Wanted, WatchView, available_actions,
};
pub use handover::Clerk;
pub use inspect::{Inspection, Variable};
pub use lookup::{Lookup, Subject};
pub use meter::Meter;
pub use onlooker::Onlooker;
pub use policy::{Reach, Statement};
pub use proposal::Proposal;
use rand::CryptoRng;
pub use trust::needs_approval;

use crate::aws::{Aws, Clock};
use crate::domain::{Account, Operator, Plan};
use crate::store::{Cache, Store, Trust};

/// Everything outside the process, passed in so that tests can stand in for it.
#[derive(Clone)]
pub struct Context {
    pub aws: Aws,
    pub store: Arc<dyn Store>,
    trust: Trust,
    pub cache: Cache,
    /// A folder for files that concern only this machine, even when the journals are in S3.
    pub local_folder: Option<PathBuf>,
    pub clock: Clock,
    pub random: Random,
    pub operator: Operator,
    /// What the config file says, as a plan that changes nothing.
    pub defaults: Arc<Plan>,
    pub meter: Meter,
    mention_cache: search::MentionCache,
}

impl Context {
    pub fn new(
        aws: Aws,
        store: Arc<dyn Store>,
        trust: Trust,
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

    fn draw<T>(&self, draw: impl FnOnce(&mut dyn CryptoRng) -> T) -> T {
        draw(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
