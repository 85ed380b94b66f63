//! Reports the readers of the secrets that an operator asks about, and whether those secrets exist.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::secret_state::{Absence, SecretState, Selection, Unchecked};
use crate::context::Context;
use crate::domain::{Account, Coverage, ErrorKind, Location, Problem, SecretName, SecretReaders};

/// The readers of some secrets, which may be in any account and region.
pub struct ReaderReport {
    pub secrets: Vec<ReportedSecret>,
    /// Which places were searched, and which could not be.
    pub coverage: Coverage,
    /// The account's other regions that have one of the secrets, but were not searched.
    pub unsearched_regions: BTreeSet<String>,
}

/// One secret in a [`ReaderReport`].
pub struct ReportedSecret {
    /// The secret's name, or its ARN if it is in another account or region.
    pub label: String,
    pub state: SecretState,
    pub found: SecretReaders,
}

impl ReportedSecret {
    /// Returns whether the secret is known not to exist.
    pub fn is_missing(&self) -> bool {
        self.state.absence() == Some(&Absence::Secret)
    }

    /// Returns why it is not known whether the secret exists, if it is not.
    pub fn unchecked(&self) -> Option<&Unchecked> {
        self.state.unchecked().filter(|_| self.state.listing.is_none())
    }
}

/// An argument was meant as a path, but does not end with a slash.
#[derive(Debug, thiserror::Error)]
#[error("{0} is a path, not a secret")]
struct PathWithoutSlash(SecretName);

impl From<PathWithoutSlash> for Problem {
    fn from(error: PathWithoutSlash) -> Self {
        ErrorKind::Input
            .problem(error.to_string())
            .next(format!("To include every secret under it, write {}/.", error.0.path()))
            .with_source(error)
    }
}

impl Context {
    /// Searches the home region and `regions` for the readers of `arguments`. Each is a name, a
    /// reference, or a path that ends with `/`. CloudTrail is searched as far back as `read_window`.
    pub async fn report_readers(
        &self,
        arguments: &[String],
        regions: &BTreeSet<String>,
        read_window: SignedDuration,
    ) -> Result<ReaderReport, Problem> {
        let home = self.account();
        let addresses = self.resolve_secret_arguments(arguments).await?;
        let selections =
            addresses.iter().map(|address| Selection { address: address.clone(), version: None });
        let states = self.check_selections(selections.collect()).await?;
        for state in states.values() {
            if state.address.account == *home && state.absence() == Some(&Absence::Secret) {
                self.reject_path(&state.address.name).await?;
            }
        }

        let (mut readers, coverage) = self.find_readers(&addresses, regions, read_window).await?;
        let mut secrets = Vec::new();
        for (Selection { address, .. }, state) in states {
            let Some(found) = readers.remove(&address) else { continue };
            secrets.push(ReportedSecret { label: address.label(home), state, found });
        }
        let unsearched_regions = &other_regions_of(&secrets, home) - regions;
        Ok(ReaderReport { secrets, coverage, unsearched_regions })
    }

    /// Fails if the missing secret `name` is really a path whose final `/` was left out.
    async fn reject_path(&self, name: &SecretName) -> Result<(), PathWithoutSlash> {
        let path = format!("{}/", name.path());
        match self.resolve_secret_arguments(&[path]).await {
            Ok(_) => Err(PathWithoutSlash(name.clone())),
            Err(_) => Ok(()),
        }
    }
}

fn other_regions_of(secrets: &[ReportedSecret], home: &Account) -> BTreeSet<String> {
    secrets
        .iter()
        .map(|secret| &secret.state.address)
        .filter(|address| address.location(home) == Location::OtherRegion)
        .map(|address| address.account.region.clone())
        .collect()
}
