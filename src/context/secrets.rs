//! Looks up secrets by name, by path, and by the references in a task definition.
//!
//! A Secrets Manager ARN normally ends with a random suffix that is not part of the secret's name.
//! A partial ARN has no suffix, but its name may end with something that looks like one. Such a
//! reference therefore has a *name*, without the apparent suffix, and an *alias*, with it.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use super::Context;
use super::error::LookupError;
use crate::aws::{AwsError, AwsErrorKind, SecretFilter};
use crate::domain::{
    Problem, Reference, SecretBackend, SecretListing, SecretName, TaskDefinition, parse_path,
};

/// The result of looking up a set of secrets.
#[derive(Default)]
pub struct SecretLookup {
    /// The secrets that exist.
    pub listed: BTreeMap<SecretName, SecretListing>,
    /// The secrets that the operator is not allowed to describe, each with AWS's error.
    pub denied: BTreeMap<SecretName, AwsError>,
    /// The aliases of references whose secret was deleted and created again, with a new ARN.
    recreated: BTreeSet<SecretName>,
}

impl SecretLookup {
    /// Returns whether the reference with this alias uses an ARN that is no longer valid, because
    /// its secret was deleted and created again.
    pub fn is_recreated(&self, alias: Option<&SecretName>) -> bool {
        alias.is_some_and(|alias| self.recreated.contains(alias))
    }

    /// Returns whether the secret is known not to exist.
    pub fn is_missing(&self, name: &SecretName) -> bool {
        !self.listed.contains_key(name) && !self.denied.contains_key(name)
    }
}

impl Context {
    /// Converts what the operator typed to a sorted list of secret names.
    ///
    /// Each argument is a name, an ARN with or without a version selector, or a path that ends with
    /// `/` and stands for every secret under it.
    pub async fn resolve_secret_names(
        &self,
        arguments: &[String],
    ) -> Result<Vec<SecretName>, Problem> {
        let mut names = BTreeSet::new();
        for argument in arguments {
            let argument = argument.trim();
            if argument.ends_with('/') {
                let path = parse_path(argument)?;
                let listings = self.aws.secrets.list(SecretFilter::UnderPath(&path)).await?;
                if listings.is_empty() {
                    return Err(LookupError::EmptyPath(argument.into()).into());
                }
                names.extend(listings.into_keys());
            } else {
                names.insert(self.parse_name_or_arn(argument)?);
            }
        }
        Ok(names.into_iter().collect())
    }

    fn parse_name_or_arn(&self, argument: &str) -> Result<SecretName, Problem> {
        if SecretBackend::from_name(argument) != SecretBackend::SecretsManager {
            match Reference::parse(argument, self.account()) {
                Reference::Secret { name, .. } => return Ok(name),
                Reference::Other(description) if argument.starts_with("arn:") => {
                    let arn = argument.into();
                    let account = self.account().clone();
                    return Err(LookupError::UnsupportedArn { arn, description, account }.into());
                }
                Reference::Other(_) | Reference::Unrecognized => {}
            }
        }
        Ok(SecretName::parse(argument)?)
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
        for name in in_secrets_manager {
            match self.aws.secrets.list(SecretFilter::Named(slice::from_ref(&name))).await {
                Ok(listings) => lookup.listed.extend(listings),
                Err(error) if error.kind == AwsErrorKind::Denied => {
                    lookup.denied.insert(name, error);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(lookup)
    }

    /// Looks up the secrets of `references`, each given as its name and its alias.
    pub async fn look_up_references(
        &self,
        references: BTreeSet<(SecretName, Option<SecretName>)>,
    ) -> Result<SecretLookup, AwsError> {
        let names: BTreeSet<_> = references.iter().map(|(name, _)| name.clone()).collect();
        let lookup = self.look_up_secrets(names).await?;
        self.resolve_aliases(lookup, references).await
    }

    /// Completes `lookup` for the references whose suffix is not that of an existing secret. Each
    /// is either a partial ARN, or the ARN of a secret that was deleted.
    async fn resolve_aliases(
        &self,
        mut lookup: SecretLookup,
        references: BTreeSet<(SecretName, Option<SecretName>)>,
    ) -> Result<SecretLookup, AwsError> {
        for (name, alias) in references {
            let Some(alias) = alias else { continue };
            let current_suffix =
                lookup.listed.get(&name).and_then(|listing| listing.version.arn_suffix);
            let has_current_suffix =
                current_suffix.is_some_and(|suffix| alias.without_prefix().ends_with(&*suffix));
            if has_current_suffix || lookup.denied.contains_key(&name) {
                continue;
            }
            if let Some((_, listing)) =
                self.look_up_secrets([alias.clone()]).await?.listed.pop_first()
            {
                // It is a partial ARN, so the alias is the secret's real name.
                lookup.listed.entry(name).or_insert(listing);
            } else if current_suffix.is_some() {
                lookup.recreated.insert(alias);
            }
        }
        Ok(lookup)
    }

    /// Returns the secrets that `definition` references by an ARN that is no longer valid, because
    /// they were deleted and created again.
    pub async fn recreated_secrets(
        &self,
        definition: &TaskDefinition,
    ) -> Result<BTreeSet<SecretName>, AwsError> {
        let mut references = BTreeSet::new();
        for usage in definition.usages(self.account()) {
            if let Some(name) = usage.reference.name()
                && let Some(alias) = usage.reference.alias()
            {
                references.insert((name.clone(), Some(alias.clone())));
            }
        }
        let names: Vec<_> = references.iter().map(|(name, _)| name.clone()).collect();
        let lookup = self.look_up_secrets(names).await?;
        references.retain(|(name, _)| lookup.listed.contains_key(name));
        let lookup = self.resolve_aliases(lookup, references.clone()).await?;
        references.retain(|(_, alias)| lookup.is_recreated(alias.as_ref()));
        Ok(references.into_iter().map(|(name, _)| name).collect())
    }
}
