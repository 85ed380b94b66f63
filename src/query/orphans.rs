//! Finds orphans, and proposes a sweep to delete them. An orphan is a secret whose tags show that a
//! rotation created it, but the state store has no journal for that rotation.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use thiserror::Error;

use crate::aws::{AwsError, AwsErrorKind, SecretFilter, concurrently};
use crate::context::{Context, SecretLookup};
use crate::domain::text::{duration_between, list};
use crate::domain::{
    Account, Cleanup, ErrorKind, Inventory, OwnerTag, Plan, Problem, REPLACED_BY_TAG, ReaderSearch,
    RevisionArn, Scope, SecretBackend, SecretListing, SecretName, SecretReaders,
    TRASH_DESCRIPTION_PREFIX, Tags, UnsupportedReason,
};
use crate::machine::{Rotation, State};
use crate::plan::Proposal;
use crate::readers::SearchRequest;
use crate::store::JournalSummary;

/// How old an orphan must be before it can be swept. A newer one may belong to a colleague's
/// rotation, whose journal is on their machine.
pub const MIN_ORPHAN_AGE: Duration = Duration::from_hours(7 * 24);

/// A secret that was created by a rotation which is not in the state store.
pub struct Orphan {
    pub name: SecretName,
    /// The rotation that created the secret, according to its tags.
    pub rotation_id: String,
    /// Why the secret must be kept, or `None` if it can be swept.
    pub keep_reason: Option<KeepReason>,
}

/// The result of a search for orphans.
pub struct OrphanSearch {
    pub orphans: Vec<Orphan>,
    /// Set if listing Secrets Manager was denied, so that only SSM was searched.
    pub secrets_manager_denial: Option<AwsError>,
    /// The tagged secrets that the operator may not examine, each with AWS's error.
    pub denied: BTreeMap<SecretName, AwsError>,
}

/// Why an orphan must not be swept.
#[derive(Clone, Debug)]
pub enum KeepReason {
    /// It is another rotation's copy of a deleted value.
    Trash,
    /// These readers use it.
    InUse(SecretReaders),
    /// It is newer than [`MIN_ORPHAN_AGE`], or its age is unknown.
    TooRecent,
    /// This revision references it. The revision is not deployed, but is still registered.
    UsedByNewerRevision(RevisionArn),
    /// Something other than changeover is in charge of it.
    Unsupported(UnsupportedReason),
}

impl fmt::Display for KeepReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Trash => {
                write!(f, "it is in the trash, and purging it needs that rotation's journal")
            }
            Self::InUse(secret) => write!(f, "it is used by {}", list(&secret.readers)),
            Self::TooRecent => write!(f, "it is less than a week old, so a colleague may need it"),
            Self::UsedByNewerRevision(revision) => {
                write!(f, "{revision} references it, and is still ACTIVE")
            }
            Self::Unsupported(reason) => write!(f, "{reason}"),
        }
    }
}

/// A secret that the operator asked to sweep cannot be swept.
#[derive(Debug, Error)]
pub enum SweepError {
    /// The secret is not an orphan.
    #[error("{name} cannot be swept")]
    NotAnOrphan { name: SecretName },
    /// The secret is an orphan that must be kept.
    #[error("{name} cannot be swept")]
    MustBeKept { name: SecretName, reason: Box<KeepReason> },
}

impl From<SweepError> for Problem {
    fn from(error: SweepError) -> Self {
        let cause = match &error {
            SweepError::NotAnOrphan { .. } => {
                "it is not an orphan: it has no changeover tags, was retained, or belongs to a \
                 rotation in this state store"
                    .into()
            }
            SweepError::MustBeKept { reason, .. } => reason.to_string(),
        };
        ErrorKind::Refused
            .problem(error.to_string())
            .because(cause)
            .next("Leave it out of the sweep. An audit shows what you can do about it.")
            .with_source(error)
    }
}

/// Returns the rotation that needs the old secret `name` in order to roll back: one that has
/// retained it or not yet deleted it.
pub(super) fn find_rotation_needing<'a>(
    name: &SecretName,
    account: &Account,
    journals: &'a [JournalSummary],
) -> Option<&'a Rotation> {
    journals.iter().filter_map(|journal| journal.rotation.as_ref().ok()).find(|rotation| {
        rotation.header.account == *account
            && !matches!(rotation.state(), State::RolledBack | State::Closed)
            && rotation.remaining_old_secrets().any(|old| old == name)
    })
}

/// Finds every orphan in the account and region, and decides whether each can be swept.
pub(super) async fn find_orphans(
    context: &Context,
    inventory: &Inventory,
    journals: &[JournalSummary],
) -> Result<OrphanSearch, Problem> {
    let list_tagged =
        |backend| context.look_up_matching(SecretFilter::Tagged(backend, OwnerTag::ROTATION_KEY));
    let SecretLookup { listed: mut listings, mut denied, .. } =
        list_tagged(SecretBackend::Ssm).await?;
    let mut secrets_manager_denial = None;
    match list_tagged(SecretBackend::SecretsManager).await {
        Ok(lookup) => {
            listings.extend(lookup.listed);
            denied.extend(lookup.denied);
        }
        Err(error) if error.kind == AwsErrorKind::Denied => secrets_manager_denial = Some(error),
        Err(error) => return Err(error.into()),
    }
    let all_tags =
        concurrently(listings.keys().map(|name| context.progress.track(read_tags(context, name))))
            .await?;

    let mut candidates = Vec::new();
    for ((name, listing), tags) in listings.into_iter().zip(all_tags) {
        let tags = match tags {
            Ok(tags) => tags,
            Err(denial) => {
                denied.insert(name, denial);
                continue;
            }
        };
        let Some(rotation_id) = OwnerTag::rotation_in(&tags) else { continue };
        let is_retained = tags.contains_key(REPLACED_BY_TAG);
        let is_needed = find_rotation_needing(&name, context.account(), journals).is_some();
        let has_journal = journals.iter().any(|journal| journal.id == rotation_id);
        if !is_retained && !is_needed && !has_journal {
            candidates.push((name, listing, rotation_id.to_owned()));
        }
    }
    let names: Vec<_> = candidates.iter().map(|(name, ..)| name.clone()).collect();
    let read_window = context.defaults.cleanup.read_window;
    let search = context.find_readers_in(inventory, &names, read_window).await?;

    let mut orphans = Vec::new();
    for (name, listing, rotation_id) in candidates {
        let keep_reason = reason_to_keep(context, &name, &listing, &search);
        orphans.push(Orphan { name, rotation_id, keep_reason });
    }
    if orphans.iter().any(|orphan| orphan.keep_reason.is_none()) {
        keep_orphans_in_newer_revisions(context, inventory, &mut orphans).await?;
    }
    Ok(OrphanSearch { orphans, secrets_manager_denial, denied })
}

/// Returns the tags of a secret. The inner error is a denial, and the outer one is any other.
async fn read_tags(
    context: &Context,
    name: &SecretName,
) -> Result<Result<Tags, AwsError>, AwsError> {
    match context.aws.secrets.copyable_tags(name).await {
        Err(error) if error.kind != AwsErrorKind::Denied => Err(error),
        result => Ok(result.map(Option::unwrap_or_default)),
    }
}

fn reason_to_keep(
    context: &Context,
    name: &SecretName,
    listing: &SecretListing,
    search: &ReaderSearch,
) -> Option<KeepReason> {
    let description = listing.metadata.description.as_deref().unwrap_or_default();
    if description.starts_with(TRASH_DESCRIPTION_PREFIX) {
        return Some(KeepReason::Trash);
    }
    if let Some(secret) = search.for_secret(name)
        && !secret.readers.is_empty()
    {
        return Some(KeepReason::InUse(secret.clone()));
    }
    if let Some(reason) = &listing.metadata.unsupported_reason {
        return Some(KeepReason::Unsupported(reason.clone()));
    }
    let written_at = listing.version.written_at;
    let age = written_at.map(|written_at| duration_between(written_at, context.clock.now()));
    if age.is_none_or(|age| age < MIN_ORPHAN_AGE) {
        return Some(KeepReason::TooRecent);
    }
    None
}

/// Keeps the orphans that are referenced by a revision newer than one that a service runs.
///
/// A rotation whose journal was lost after step 2 leaves such a revision as the latest of its
/// family. Anything that runs the family without a revision number would then use it.
async fn keep_orphans_in_newer_revisions(
    context: &Context,
    inventory: &Inventory,
    orphans: &mut [Orphan],
) -> Result<(), Problem> {
    let deployed: BTreeSet<_> = inventory
        .workloads
        .iter()
        .filter(|(reader, _)| reader.service().is_some())
        .filter_map(|(reader, _)| reader.revision.as_ref())
        .collect();
    let lookups = deployed
        .into_iter()
        .map(|revision| context.progress.track(context.aws.revisions.newer_than(revision)));
    let newer_revisions: BTreeSet<_> = concurrently(lookups).await?.into_iter().flatten().collect();
    for revision in newer_revisions {
        let Some(mentions) = context.revision_mentions(&revision).await? else { continue };
        for orphan in orphans.iter_mut() {
            if orphan.keep_reason.is_none() && mentions.references(&orphan.name) {
                orphan.keep_reason = Some(KeepReason::UsedByNewerRevision(revision.clone()));
            }
        }
    }
    Ok(())
}

fn check_can_sweep(name: &SecretName, orphans: &[Orphan]) -> Result<(), SweepError> {
    let Some(orphan) = orphans.iter().find(|orphan| orphan.name == *name) else {
        return Err(SweepError::NotAnOrphan { name: name.clone() });
    };
    match &orphan.keep_reason {
        Some(reason) => {
            Err(SweepError::MustBeKept { name: name.clone(), reason: Box::new(reason.clone()) })
        }
        None => Ok(()),
    }
}

impl Context {
    /// Proposes a sweep, which is a rotation that has only step 5. It deletes the orphans in
    /// `names`, or every orphan that can be swept if `names` is empty. Returns `None` if there is
    /// nothing to delete.
    pub async fn propose_sweep(
        &self,
        names: &[SecretName],
        cleanup: Cleanup,
    ) -> Result<Option<Proposal>, Problem> {
        let inventory = self.take_inventory(&SearchRequest::in_regions(&cleanup.regions)).await?;
        if let Some(denial) = inventory.daemons_denial {
            return Err(denial);
        }
        let journals = self.store.list().await?;
        let OrphanSearch { orphans, mut denied, .. } =
            find_orphans(self, &inventory, &journals).await?;
        let mut described = self.aws.secrets.describe(names).await?;
        for name in names {
            if let Some(denial) = denied.remove(name) {
                return Err(denial.into());
            }
            if let Some(reason) = described.remove(name).and_then(|found| found.unsupported_reason)
            {
                let reason = Box::new(KeepReason::Unsupported(reason));
                return Err(SweepError::MustBeKept { name: name.clone(), reason }.into());
            }
            check_can_sweep(name, &orphans)?;
        }
        let to_delete: Vec<_> = orphans
            .into_iter()
            .filter(|orphan| orphan.keep_reason.is_none())
            .map(|orphan| orphan.name)
            .filter(|name| names.is_empty() || names.contains(name))
            .collect();
        let other_readers =
            self.find_readers_in(&inventory, &to_delete, cleanup.read_window).await?;
        if to_delete.is_empty() {
            return Ok(None);
        }
        let plan = Plan { cleanup, ..Plan::default() };
        let scope = Scope { to_clean_up: to_delete, ..Scope::default() };
        Ok(Some(Proposal { other_readers, ..Proposal::new(plan, scope) }))
    }
}
