//! Looks up secrets by name, by path, and by the references in a task definition.
//!
//! A Secrets Manager ARN normally ends with a random suffix that is not part of the secret's name.
//! A partial ARN has no suffix, but its name may end with something that looks like one. Such a
//! reference therefore has a *name*, without the apparent suffix, and an *alias*, with it.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use super::Context;
use super::error::LookupError;
use crate::aws::{AwsError, AwsErrorKind, SecretFilter, concurrently};
use crate::domain::{
    Location, Problem, Reference, SecretAddress, SecretBackend, SecretListing, SecretName,
    TaskDefinition, parse_path,
};

/// The result of looking up a set of secrets.
#[derive(Default)]
pub struct SecretLookup {
    /// The secrets that exist.
    pub listed: BTreeMap<SecretName, SecretListing>,
    /// The secrets that the operator is not allowed to describe, each with AWS's error.
    pub denied: BTreeMap<SecretName, AwsError>,
    /// What was found for each ARN whose suffix is not that of an existing secret.
    unmatched_arns: BTreeMap<SecretAddress, UnmatchedArn>,
}

/// What an ARN stands for, if no secret has exactly that ARN.
enum UnmatchedArn {
    /// It is a partial ARN of this secret.
    Partial(Box<SecretListing>),
    /// The secret was deleted and created again, with another suffix.
    Recreated,
    /// It may be a partial ARN of a secret that the operator is not allowed to describe.
    Denied(AwsError),
}

/// The secret that a reference leads to.
pub enum Resolution<'a> {
    /// The secret exists, and this is its real name.
    Found(&'a SecretName, &'a SecretListing),
    /// The secret does not exist, or is scheduled for deletion.
    Missing,
    /// The secret was deleted and created again, so the reference's ARN is no longer valid.
    Recreated,
    /// The operator is not allowed to describe the secret.
    Denied(&'a AwsError),
}

impl SecretLookup {
    /// Returns whether the secret is known not to exist.
    pub fn is_missing(&self, name: &SecretName) -> bool {
        !self.listed.contains_key(name) && !self.denied.contains_key(name)
    }

    /// Returns what `address` leads to. It must be one of the addresses that were looked up.
    pub fn resolve<'a>(&'a self, address: &'a SecretAddress) -> Resolution<'a> {
        let name = &address.name;
        match self.unmatched_arns.get(address) {
            Some(UnmatchedArn::Partial(listing)) => {
                Resolution::Found(address.alias.as_ref().unwrap_or(name), listing)
            }
            Some(UnmatchedArn::Recreated) => Resolution::Recreated,
            Some(UnmatchedArn::Denied(error)) => Resolution::Denied(error),
            None => match self.listed.get(name) {
                Some(listing) => Resolution::Found(name, listing),
                None => self.denied.get(name).map_or(Resolution::Missing, Resolution::Denied),
            },
        }
    }

    /// Returns the real name of a secret whose partial ARN looks like a full ARN of `name`.
    pub fn partial_arn_mistaken_for(&self, name: &SecretName) -> Option<&SecretName> {
        let mut arns = self.unmatched_arns.iter();
        let (address, _) = arns.find(|(address, found)| {
            address.name == *name && matches!(found, UnmatchedArn::Partial(_))
        })?;
        address.alias.as_ref()
    }
}

impl Context {
    /// Converts what the operator typed to secrets, which may be in any account and region.
    ///
    /// Each argument is a name, a reference as a task definition would have it, or a path that ends
    /// with `/` and stands for every secret under it.
    pub async fn resolve_secret_arguments(
        &self,
        arguments: &[String],
    ) -> Result<BTreeSet<SecretAddress>, Problem> {
        let mut addresses = BTreeSet::new();
        for argument in arguments {
            let argument = argument.trim();
            if !argument.ends_with('/') {
                addresses.insert(self.resolve_name_or_reference(argument).await?);
                continue;
            }
            let path = parse_path(argument)?;
            let lookup = self.look_up_matching(SecretFilter::UnderPath(&path)).await?;
            if lookup.listed.is_empty() && lookup.denied.is_empty() {
                return Err(LookupError::EmptyPath(argument.into()).into());
            }
            let names = lookup.listed.into_keys().chain(lookup.denied.into_keys());
            addresses.extend(names.map(|name| SecretAddress::new(self.account(), name)));
        }
        Ok(addresses)
    }

    /// Converts what the operator typed to a sorted list of secret names. Fails if a secret is not
    /// in this account and region.
    pub async fn resolve_secret_names(
        &self,
        arguments: &[String],
    ) -> Result<Vec<SecretName>, Problem> {
        let mut names = Vec::new();
        for address in self.resolve_secret_arguments(arguments).await? {
            let location = address.location(self.account());
            if location != Location::Home {
                let label = address.label(self.account());
                return Err(self.unsupported_arn(label, location.describe()));
            }
            names.push(address.name);
        }
        Ok(names)
    }

    async fn resolve_name_or_reference(&self, argument: &str) -> Result<SecretAddress, Problem> {
        let home = self.account();
        if SecretBackend::from_name(argument) == SecretBackend::SecretsManager {
            return Ok(SecretAddress::new(home, SecretName::parse(argument)?));
        }
        let reference = Reference::parse(argument, home);
        let Some(address) = reference.address() else {
            if argument.starts_with("arn:") {
                let description = reference.unsupported_reason().unwrap_or_default();
                return Err(self.unsupported_arn(argument.into(), description));
            }
            // A name such as `rds!db-1` can only be in Secrets Manager, so it needs no prefix.
            let name = match SecretName::in_secrets_manager(argument) {
                Ok(name) if name.managing_service().is_some() => name,
                _ => SecretName::parse(argument)?,
            };
            return Ok(SecretAddress::new(home, name));
        };
        if address.account != *home || address.alias.is_none() {
            return Ok(address.clone());
        }
        let lookup = self.look_up_addresses(&[address]).await?;
        let name = lookup.partial_arn_mistaken_for(&address.name).unwrap_or(&address.name);
        Ok(SecretAddress::new(home, name.clone()))
    }

    fn unsupported_arn(&self, arn: String, description: &'static str) -> Problem {
        LookupError::UnsupportedArn { arn, description, account: self.account().clone() }.into()
    }

    /// Looks up which of `names` exist.
    ///
    /// Being denied a Secrets Manager secret is recorded in the result and is not an error, because
    /// someone who rotates only parameters needs no permissions in Secrets Manager.
    pub async fn look_up_secrets(
        &self,
        names: impl IntoIterator<Item = SecretName>,
    ) -> Result<SecretLookup, AwsError> {
        let (in_ssm, in_secrets_manager): (Vec<_>, Vec<_>) =
            names.into_iter().partition(SecretName::is_in_ssm);
        let mut lookup = SecretLookup {
            listed: self.aws.secrets.list(SecretFilter::Named(&in_ssm)).await?,
            ..SecretLookup::default()
        };
        let lookups: Vec<_> =
            in_secrets_manager.iter().map(|name| self.look_up_one(name)).collect();
        let results = concurrently(lookups).await?;
        for (name, result) in in_secrets_manager.into_iter().zip(results) {
            match result {
                Ok(listing) => lookup.listed.extend(listing.map(|listing| (name, listing))),
                Err(denial) => {
                    lookup.denied.insert(name, denial);
                }
            }
        }
        Ok(lookup)
    }

    /// Looks up one secret. The inner error is a denial, and the outer one is any other.
    async fn look_up_one(
        &self,
        name: &SecretName,
    ) -> Result<Result<Option<SecretListing>, AwsError>, AwsError> {
        match self.aws.secrets.list(SecretFilter::Named(slice::from_ref(name))).await {
            Ok(mut listings) => Ok(Ok(listings.remove(name))),
            Err(error) if error.kind == AwsErrorKind::Denied => Ok(Err(error)),
            Err(error) => Err(error),
        }
    }

    /// Looks up the secrets under a path, or those with a tag. Being denied one of them is recorded
    /// in the result, and does not hide the others.
    pub async fn look_up_matching(
        &self,
        filter: SecretFilter<'_>,
    ) -> Result<SecretLookup, AwsError> {
        let is_in_secrets_manager = match filter {
            SecretFilter::UnderPath(path) => SecretBackend::from_name(path) != SecretBackend::Ssm,
            SecretFilter::Tagged(backend, _) => backend != SecretBackend::Ssm,
            SecretFilter::Named(_) | SecretFilter::Deleted(_) => false,
        };
        if is_in_secrets_manager {
            let names = self.aws.secrets.names_in_secrets_manager(filter).await?;
            return self.look_up_secrets(names).await;
        }
        Ok(SecretLookup { listed: self.aws.secrets.list(filter).await?, ..SecretLookup::default() })
    }

    /// Looks up `addresses`, which are in this account and region, for [`SecretLookup::resolve`].
    pub async fn look_up_addresses(
        &self,
        addresses: &[&SecretAddress],
    ) -> Result<SecretLookup, AwsError> {
        let names: BTreeSet<_> = addresses.iter().map(|address| address.name.clone()).collect();
        let mut lookup = self.look_up_secrets(names).await?;
        self.add_unmatched_arns(&mut lookup, addresses.iter().copied().cloned().collect()).await?;
        Ok(lookup)
    }

    /// Looks up `names`, some of which come from the references in `definitions`. A name that only
    /// seems to be in a partial ARN counts as existing if that ARN's real secret does.
    pub async fn look_up_referenced(
        &self,
        names: BTreeSet<SecretName>,
        definitions: &[&TaskDefinition],
    ) -> Result<SecretLookup, AwsError> {
        let addresses = definitions
            .iter()
            .flat_map(|definition| definition.usages(self.account()))
            .filter(|usage| usage.reference.name().is_some_and(|name| names.contains(name)))
            .filter_map(|usage| usage.reference.address().cloned())
            .filter(|address| address.alias.is_some())
            .collect();
        let mut lookup = self.look_up_secrets(names).await?;
        self.add_unmatched_arns(&mut lookup, addresses).await?;
        for (address, found) in &lookup.unmatched_arns {
            if let UnmatchedArn::Partial(listing) = found {
                lookup.listed.entry(address.name.clone()).or_insert_with(|| (**listing).clone());
            }
        }
        Ok(lookup)
    }

    /// Completes `lookup` for those of `addresses` whose suffix is not that of an existing secret.
    /// Each is either a partial ARN, or the ARN of a secret that was deleted.
    async fn add_unmatched_arns(
        &self,
        lookup: &mut SecretLookup,
        addresses: BTreeSet<SecretAddress>,
    ) -> Result<(), AwsError> {
        for address in addresses {
            let Some(alias) = &address.alias else { continue };
            let listing = lookup.listed.get(&address.name);
            let is_full_arn = match listing {
                Some(listing) => has_suffix_of(alias, listing),
                None if lookup.denied.contains_key(&address.name) => false,
                None => self.is_arn_of_deleted_secret(&address.name, alias).await?,
            };
            if is_full_arn {
                continue;
            }
            let found = match self.look_up_one(alias).await? {
                Ok(Some(real)) => UnmatchedArn::Partial(real.into()),
                Ok(None) | Err(_) if listing.is_some() => UnmatchedArn::Recreated,
                Ok(None) => continue,
                Err(_) if lookup.denied.contains_key(&address.name) => continue,
                Err(denial) => UnmatchedArn::Denied(denial),
            };
            lookup.unmatched_arns.insert(address, found);
        }
        Ok(())
    }

    /// Returns whether `name` is scheduled for deletion, and its ARN ends like `alias`.
    async fn is_arn_of_deleted_secret(
        &self,
        name: &SecretName,
        alias: &SecretName,
    ) -> Result<bool, AwsError> {
        let deleted = self.aws.secrets.list(SecretFilter::Deleted(slice::from_ref(name))).await?;
        Ok(deleted.values().any(|listing| has_suffix_of(alias, listing)))
    }

    /// Returns the secrets that `definition` references by an ARN that is no longer valid, because
    /// they were deleted and created again.
    pub async fn recreated_secrets(
        &self,
        definition: &TaskDefinition,
    ) -> Result<BTreeSet<SecretName>, AwsError> {
        let usages = definition.usages(self.account());
        let mut addresses: Vec<_> =
            usages.iter().filter_map(|usage| usage.reference.address()).collect();
        addresses.retain(|address| address.account == *self.account() && address.alias.is_some());
        let lookup = self.look_up_addresses(&addresses).await?;
        addresses.retain(|address| matches!(lookup.resolve(address), Resolution::Recreated));
        Ok(addresses.into_iter().map(|address| address.name.clone()).collect())
    }
}

/// Returns whether `alias` ends with the random suffix of the secret in `listing`.
fn has_suffix_of(alias: &SecretName, listing: &SecretListing) -> bool {
    listing.version.arn_suffix.is_some_and(|suffix| alias.without_prefix().ends_with(&*suffix))
}
