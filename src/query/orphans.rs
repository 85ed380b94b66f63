//! What our tags mark but no journal knows, and the sweep that removes it.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::aws::{AwsErrorKind, SecretFilter, concurrently};
use crate::context::Context;
use crate::domain::text::{between, list};
use crate::domain::{
    Cleanup, ErrorKind, Inventory, OwnerTag, Plan, Problem, REPLACED_BY, RevisionArn, Scope,
    SecretBackend, SecretListing, SecretName, SecretReaders, TRASH_OF,
};
use crate::machine::{Rotation, State};
use crate::plan::Proposal;
use crate::store::JournalSummary;

/// Anything younger may belong to a colleague's rotation, whose journal is on their machine.
pub const YOUNGEST: Duration = Duration::from_hours(7 * 24);

pub struct Orphan {
    pub name: SecretName,
    pub rotation: String,
    /// Why it must stay, if it must.
    pub keep: Option<KeepReason>,
}

pub enum KeepReason {
    Trash,
    Read(SecretReaders),
    Young,
    /// A revision that is an orphan too names it.
    Registered(RevisionArn),
}

impl KeepReason {
    pub fn reason(&self) -> String {
        match self {
            Self::Trash => "it is trash, which only whoever has its journal can purge".into(),
            Self::Read(found) => format!("it is named by {}", list(&found.readers)),
            Self::Young => "it is under a week old, so it may be a colleague's".into(),
            Self::Registered(revision) => format!("{revision} names it, and is still ACTIVE"),
        }
    }
}

impl Context {
    /// The rotation that has retained `name` or has yet to delete it, and needs it to go back.
    pub(super) fn claimant<'a>(
        &self,
        entries: &'a [JournalSummary],
        name: &SecretName,
    ) -> Option<&'a Rotation> {
        let mut rotations = entries.iter().filter_map(|entry| entry.rotation.as_ref().ok());
        rotations.find(|it| {
            it.header.account == *self.account()
                && !matches!(it.state(), State::RolledBack | State::Closed)
                && it.undeleted().any(|old| old == name)
        })
    }

    /// With why secrets could not be listed, if they could not.
    pub(super) async fn orphans(
        &self,
        census: &Inventory,
        entries: &[JournalSummary],
    ) -> Result<(Vec<Orphan>, Option<String>), Problem> {
        let is_known = |id: &str| entries.iter().any(|entry| entry.id == id);
        let tagged = |vault| self.aws.secrets.list(SecretFilter::Tagged(vault, OwnerTag::ROTATION));
        let (mut listed, mut denial) = (tagged(SecretBackend::Ssm).await?, None);
        match tagged(SecretBackend::SecretsManager).await {
            Err(error) if error.fault == AwsErrorKind::Denied => denial = Some(error.in_brief()),
            secrets => listed.extend(secrets?),
        }
        let tagging = listed.keys().map(|name| self.meter.count(self.aws.secrets.tags(name)));
        let tags = concurrently(tagging).await?;
        let unknown = listed.into_iter().zip(tags).filter_map(|((name, listing), tags)| {
            let tags = tags.filter(|tags| {
                !tags.contains_key(REPLACED_BY) && self.claimant(entries, &name).is_none()
            })?;
            let rotation = OwnerTag::rotation_in(&tags).filter(|id| !is_known(id))?.to_owned();
            Some((name, listing, rotation))
        });
        let unknown: Vec<_> = unknown.collect();
        let names: Vec<_> = unknown.iter().map(|(name, ..)| name.clone()).collect();
        let evidence = self.evidence(census, &names).await?;

        let judge = |(name, listing, rotation): (_, SecretListing, _)| {
            let description = listing.metadata.description.unwrap_or_default();
            let age = listing.edition.written_at.map(|at| between(at, self.clock.now()));
            let keep = match evidence.of(&name).filter(|found| !found.readers.is_empty()) {
                _ if description.starts_with(TRASH_OF) => Some(KeepReason::Trash),
                Some(found) => Some(KeepReason::Read(found.clone())),
                None => (age < Some(YOUNGEST)).then_some(KeepReason::Young),
            };
            Orphan { name, rotation, keep }
        };
        let mut orphans: Vec<_> = unknown.into_iter().map(judge).collect();
        if orphans.iter().any(|orphan| orphan.keep.is_none()) {
            self.spare_registered(census, &mut orphans).await?;
        }
        Ok((orphans, denial))
    }

    /// A rotation that was lost after step 2 left the family's latest revision, which whoever runs
    /// the bare family takes up.
    async fn spare_registered(
        &self,
        census: &Inventory,
        orphans: &mut [Orphan],
    ) -> Result<(), Problem> {
        let services = census.launchers.iter().filter(|(reader, _)| reader.service().is_some());
        let running: BTreeSet<_> = services.filter_map(|(it, _)| it.revision.as_ref()).collect();
        let newer =
            running.into_iter().map(|it| self.meter.count(self.aws.revisions.newer_than(it)));
        for revision in BTreeSet::from_iter(concurrently(newer).await?.concat()) {
            let Some(mentions) = self.mentions(&revision).await? else { continue };
            for orphan in
                orphans.iter_mut().filter(|it| it.keep.is_none() && mentions.names(&it.name))
            {
                orphan.keep = Some(KeepReason::Registered(revision.clone()));
            }
        }
        Ok(())
    }

    /// A step 5 by itself, for the orphans in `names`, or else for all that may go. `None` if there
    /// is none.
    pub async fn propose_sweep(
        &self,
        names: &[SecretName],
        cleanup: Cleanup,
    ) -> Result<Option<Proposal>, Problem> {
        let census = self.census(&cleanup.regions, &[]).await?;
        let (orphans, _) = self.orphans(&census, &self.store.list().await?).await?;
        for name in names {
            let why = match orphans.iter().find(|orphan| orphan.name == *name) {
                Some(Orphan { keep: None, .. }) => continue,
                Some(Orphan { keep: Some(keep), .. }) => keep.reason(),
                None => {
                    "it is no orphan: it lacks our tags, was retained, or a journal here knows it"
                        .into()
                }
            };
            let problem = ErrorKind::Refused.problem(format!("{name} is not swept")).because(why);
            return Err(problem.next("Leave it out. An audit says what can be done about it."));
        }
        let free = orphans.into_iter().filter(|orphan| orphan.keep.is_none()).map(|it| it.name);
        let retire: Vec<_> = free.filter(|name| names.is_empty() || names.contains(name)).collect();
        let other_readers = self.evidence(&census, &retire).await?;
        let scope = Scope { retire, ..Scope::default() };
        let sweep =
            Proposal { other_readers, ..Proposal::new(Plan { cleanup, ..Plan::default() }, scope) };
        Ok(Some(sweep).filter(|sweep| !sweep.scope.retire.is_empty()))
    }
}
