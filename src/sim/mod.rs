//! A simulated AWS account that speaks AWS's wire protocols, so that the real SDK code is what
//! runs against it. It shares no logic with the product and imports none of it.

mod account;
mod api;
mod blue_green;
mod drill;
mod launchers;
mod s3;
mod scenario;
mod scheduler;
mod secret;
mod service;
mod task;
mod timed_event;
mod transport;
mod wire;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::UNIX_EPOCH;

pub use account::Account;
use aws_smithy_async::time::SharedTimeSource;
pub use drill::Drill;
pub use scenario::Scenario;
#[cfg(test)]
pub use {
    account::{Dice, Tally},
    scenario::merge,
    task::{Status, Trouble},
    timed_event::Happening,
    transport::into_sdk,
    wire::{Request, Response},
};

/// Milliseconds since the epoch.
type Millis = i64;

#[derive(Clone)]
pub struct Simulator {
    account: Arc<Mutex<Account>>,
    time: SharedTimeSource,
    file: Option<PathBuf>,
}

impl Simulator {
    pub fn new(scenario: &Scenario, time: SharedTimeSource) -> io::Result<Self> {
        let account =
            scenario.build(millis(&time)).map_err(|error| io::Error::other(error.message))?;
        Ok(Self { account: Arc::new(Mutex::new(account)), time, file: None })
    }

    /// Like the real thing, it goes on while nobody looks: an account that `file` holds is caught
    /// up to the present.
    pub fn kept_in(file: &Path, scenario: &Scenario, time: SharedTimeSource) -> io::Result<Self> {
        let mut simulator = match std::fs::read(file) {
            Ok(bytes) => Self {
                account: Arc::new(Mutex::new(serde_json::from_slice(&bytes)?)),
                time,
                file: None,
            },
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self::new(scenario, time)?,
            Err(error) => return Err(error),
        };
        simulator.file = Some(file.to_owned());
        simulator.with(|account| simulator.save(account))?;
        Ok(simulator)
    }

    /// Works on the account as it is right now.
    pub fn with<T>(&self, work: impl FnOnce(&mut Account) -> T) -> T {
        let mut account = self.account.lock().unwrap_or_else(PoisonError::into_inner);
        account.advance_to(millis(&self.time));
        work(&mut account)
    }

    /// `None` while the network is down.
    pub fn handle(&self, request: &wire::Request) -> Option<wire::Response> {
        self.with(|account| {
            if account.now < account.outages.network_until {
                return None;
            }
            let (response, wrote) = wire::answer(account, request);
            // What follows from a write is decided by the clock alone, so only writes are saved.
            (!wrote || self.save(account).is_ok()).then_some(response)
        })
    }

    fn save(&self, account: &Account) -> io::Result<()> {
        let Some((file, folder)) = self.file.as_ref().and_then(|file| Some((file, file.parent()?)))
        else {
            return Ok(());
        };
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(account)?)?;
        draft.persist(file)?;
        Ok(())
    }
}

fn millis(time: &SharedTimeSource) -> Millis {
    time.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
}

#[cfg(test)]
mod tests;
