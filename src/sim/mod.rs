//! A simulated AWS account for the demo, the drills and the tests.
//!
//! It implements AWS's wire protocols, so the real SDK code runs against it. It shares no logic
//! with the rest of the crate and imports nothing from it, so that a mistake elsewhere is not
//! repeated here.

mod access_key;
mod account;
mod api;
mod apply_event;
mod blue_green;
mod deployment_group;
mod drill;
mod external_event;
mod http;
mod merge;
mod other_workloads;
mod references;
mod resources;
mod rng;
mod role;
mod s3;
mod scaling;
mod scenario;
mod scheduler;
mod secret;
mod service;
mod start_failure;
mod task;
mod task_profile;
mod time;
mod trail;
mod transport;
mod wire;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

#[cfg(test)]
pub use access_key::{AccessKey, KeyStatus};
pub use account::Account;
#[cfg(test)]
pub use api::takes_resource;
use aws_smithy_async::time::SharedTimeSource;
pub use drill::Drill;
#[cfg(test)]
pub use external_event::ExternalEvent;
#[cfg(test)]
pub use http::{Request, Response};
#[cfg(test)]
pub use merge::merge;
#[cfg(test)]
pub use resources::IncidentCounters;
#[cfg(test)]
pub use rng::SplitMix64;
pub use scenario::Scenario;
#[cfg(test)]
pub use task::{TaskFault, TaskStatus};
#[cfg(test)]
pub use transport::into_sdk_response;

/// A handle to a simulated account and its clock. Clones share the same account.
#[derive(Clone)]
pub struct Simulator {
    account: Arc<Mutex<Account>>,
    clock: SharedTimeSource,
    /// The file that the account is saved to after each write, if any.
    file: Option<PathBuf>,
    /// The number of requests answered, which is the source of request IDs. It is kept outside the
    /// account so that it affects neither the saved state nor the seeded random numbers.
    request_count: Arc<AtomicU64>,
}

impl Simulator {
    /// Creates a simulator whose account is built from `scenario` and kept only in memory.
    pub fn new(scenario: &Scenario, clock: SharedTimeSource) -> io::Result<Self> {
        let account = scenario.build(time::now(&clock));
        let account = account.map_err(|error| io::Error::other(error.message))?;
        Ok(Self::from_account(account, clock))
    }

    /// Loads the account saved in `file`, or builds it from `scenario` if the file does not exist.
    ///
    /// Deployments in a real account continue while no client is connected, so a loaded account is
    /// advanced to the current time. Every later write is saved to `file`.
    pub fn load_or_create(
        file: &Path,
        scenario: &Scenario,
        clock: SharedTimeSource,
    ) -> io::Result<Self> {
        let mut simulator = Self::load_copy(file, scenario, clock)?;
        simulator.file = Some(file.to_owned());
        simulator.with_account(|account| simulator.save(account))?;
        Ok(simulator)
    }

    /// Loads the account saved in `file`, or builds it from `scenario` if there is no such file.
    /// Nothing is saved, so another process may use the file at the same time.
    pub fn load_copy(
        file: &Path,
        scenario: &Scenario,
        clock: SharedTimeSource,
    ) -> io::Result<Self> {
        match std::fs::read(file) {
            Ok(bytes) => Ok(Self::from_account(serde_json::from_slice(&bytes)?, clock)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self::new(scenario, clock),
            Err(error) => Err(error),
        }
    }

    fn from_account(account: Account, clock: SharedTimeSource) -> Self {
        Self {
            account: Arc::new(Mutex::new(account)),
            clock,
            file: None,
            request_count: Arc::default(),
        }
    }

    /// Locks the account, advances it to the current time, and calls `action` on it.
    pub fn with_account<T>(&self, action: impl FnOnce(&mut Account) -> T) -> T {
        let mut account = self.account.lock().unwrap_or_else(PoisonError::into_inner);
        account.advance_to(time::now(&self.clock));
        action(&mut account)
    }

    /// Answers one HTTP request.
    ///
    /// Returns `None`, which stands for a broken connection, during a simulated network outage or
    /// if the account could not be saved.
    pub fn handle(&self, request: &http::Request) -> Option<http::Response> {
        self.with_account(|account| {
            if account.now < account.outages.network_until {
                return None;
            }
            let mut handled = wire::handle(account, request);
            // Between writes, the state depends only on the clock, so only writes need saving.
            if handled.changed_account && self.save(account).is_err() {
                return None;
            }
            let number = self.request_count.fetch_add(1, Ordering::Relaxed) + 1;
            handled.response.headers.push(wire::request_id_header(request, number));
            Some(handled.response)
        })
    }

    /// Replaces the account's file atomically. Does nothing if the simulator has no file.
    fn save(&self, account: &Account) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let Some(folder) = file.parent() else { return Ok(()) };
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        temporary.write_all(&serde_json::to_vec(account)?)?;
        temporary.persist(file)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
