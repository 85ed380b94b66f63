//! The catalog: every secret of the region, with the age of its value and what uses it.
//!
//! Listing a large account takes minutes, so the catalog is built from updates that a front end can
//! show as they arrive. No value is read.

mod filter;
mod load;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

pub use self::filter::CatalogFilter;
use super::value_age::ValueTimes;
use crate::domain::text::duration_between;
use crate::domain::{Coverage, Metadata, Reader, SecretName, TRASH_DESCRIPTION_PREFIX};

/// The secrets of a region, as far as they are known yet.
#[derive(Default)]
pub struct Catalog {
    secrets: BTreeMap<SecretName, CatalogSecret>,
    /// What uses each secret, and what was searched. It is `None` until the search has finished.
    usage: Option<(BTreeMap<SecretName, Vec<SecretUse>>, Coverage)>,
    /// A sentence about each part of the catalog that could not be read.
    pub gaps: Vec<String>,
}

/// One secret in a [`Catalog`].
pub struct CatalogSecret {
    pub name: SecretName,
    /// Its settings, or `None` if it has not been described.
    pub metadata: Option<Metadata>,
    /// When its value last changed, if that is known.
    pub value_changed_at: Option<Timestamp>,
    /// The workloads that have its name in their environment or command, and so may read it.
    pub mentioned_by: Vec<Reader>,
}

/// One reference to a secret.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretUse {
    pub reader: Reader,
    /// The variable that receives the value, if there is one.
    pub variable: Option<String>,
    /// The key of a JSON secret that the reference reads.
    pub json_key: Option<String>,
}

/// A part of the catalog that has just been read.
pub enum CatalogUpdate {
    /// These secrets exist. Each replaces any earlier entry of its name.
    Listed(Vec<CatalogSecret>),
    /// These secrets were listed, but have been deleted since.
    Deleted(Vec<SecretName>),
    /// The values of these secrets are of another age than their versions.
    ValueTimes(ValueTimes),
    /// The search for readers has finished.
    Uses(BTreeMap<SecretName, Vec<SecretUse>>, Coverage),
    /// These workloads mention these secrets, which nothing references.
    Mentions(Vec<(SecretName, Vec<Reader>)>),
    /// Something could not be read, as this sentence says.
    Gap(String),
}

impl Catalog {
    /// Adds `update` to the catalog.
    pub fn apply(&mut self, update: CatalogUpdate) {
        match update {
            CatalogUpdate::Listed(secrets) => {
                self.secrets
                    .extend(secrets.into_iter().map(|secret| (secret.name.clone(), secret)));
            }
            CatalogUpdate::Deleted(names) => {
                for name in &names {
                    self.secrets.remove(name);
                }
            }
            CatalogUpdate::ValueTimes(times) => {
                for (name, time) in times {
                    self.secrets.entry(name).and_modify(|secret| secret.value_changed_at = time);
                }
            }
            CatalogUpdate::Uses(uses, coverage) => self.usage = Some((uses, coverage)),
            CatalogUpdate::Mentions(mentions) => {
                for (name, readers) in mentions {
                    self.secrets.entry(name).and_modify(|secret| secret.mentioned_by = readers);
                }
            }
            CatalogUpdate::Gap(sentence) => self.gaps.push(sentence),
        }
    }

    /// Returns the secrets, sorted by name.
    pub fn secrets(&self) -> impl ExactSizeIterator<Item = &CatalogSecret> {
        self.secrets.values()
    }

    /// Returns the secret called `name`.
    pub fn get(&self, name: &SecretName) -> Option<&CatalogSecret> {
        self.secrets.get(name)
    }

    /// Returns the references to the secret `name`, or `None` if the search has not finished.
    pub fn uses(&self, name: &SecretName) -> Option<&[SecretUse]> {
        let (uses, _) = self.usage.as_ref()?;
        Some(uses.get(name).map_or(&[], Vec::as_slice))
    }

    /// Returns what was searched for readers, once the search has finished.
    pub fn coverage(&self) -> Option<&Coverage> {
        self.usage.as_ref().map(|(_, coverage)| coverage)
    }

    /// Returns whether the search has found nothing that references or mentions `secret`. A copy in
    /// the trash and a secret that an AWS service manages need no reader.
    pub fn is_unused(&self, secret: &CatalogSecret) -> bool {
        self.uses(&secret.name).is_some_and(<[_]>::is_empty)
            && secret.mentioned_by.is_empty()
            && !secret.is_trash()
            && secret.name.managing_service().is_none()
    }
}

impl CatalogSecret {
    /// Returns how long ago the value last changed, if that is known.
    pub fn age(&self, now: Timestamp) -> Option<Duration> {
        Some(duration_between(self.value_changed_at?, now))
    }

    /// Returns whether this is a copy in a rotation's trash.
    pub fn is_trash(&self) -> bool {
        let description = self.metadata.as_ref().and_then(|metadata| metadata.description.as_ref());
        description.is_some_and(|text| text.starts_with(TRASH_DESCRIPTION_PREFIX))
    }
}
