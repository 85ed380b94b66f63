//! Remembers what searches for readers have read, in memory and on disk.
//!
//! Nothing here says that a resource still exists or is still in use. Every search lists those
//! again, and uses the cache only for the content of a revision, which never changes, or of a
//! schedule whose modification date has not changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::aws::{Aws, AwsError, Trigger};
use crate::domain::{
    Account, CachedMentions, Mentions, RevisionArn, SecretMention, SecretName, TaskDefinition,
    Vocabulary,
};
use crate::store::Cache;

/// How long an entry is kept after the last search that needed it.
const UNUSED_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The cache of one account and home region. Clones share one cache.
#[derive(Clone)]
pub struct ReaderCache {
    disk: Cache,
    name: String,
    contents: Arc<Mutex<Contents>>,
    loaded: Arc<OnceCell<()>>,
}

/// How many task definition families a region had when it was last searched.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FamilyCounts {
    pub total: usize,
    /// Those whose latest revision the search needed.
    pub needed: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry<T> {
    value: T,
    used_at: Timestamp,
}

#[derive(Default)]
struct Contents {
    revisions: BTreeMap<RevisionArn, Entry<Arc<Mentions>>>,
    /// The distinct references of all revisions, so that each is in memory only once.
    references: BTreeSet<Arc<SecretMention>>,
    /// The revisions that this process has described, and so has seen to exist.
    described: BTreeSet<RevisionArn>,
    facts: Facts,
    has_changed: bool,
}

/// The part of the cache that is the same in memory and on disk.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Facts {
    vocabulary: Vocabulary,
    /// The schedules, by ARN.
    schedules: BTreeMap<String, Entry<Trigger>>,
    /// When each task definition that something launches was first found not to exist.
    missing_since: BTreeMap<RevisionArn, Entry<Timestamp>>,
    /// The size of each region.
    family_counts: BTreeMap<String, FamilyCounts>,
    /// One revision, and when it was registered. An emulator reuses its ARNs after a restart, and
    /// this shows whether the cache is of the account that answers now.
    sample: Option<(RevisionArn, Timestamp)>,
}

#[derive(Serialize, Deserialize)]
struct CacheFile {
    revisions: BTreeMap<RevisionArn, Entry<CachedMentions>>,
    references: Vec<Arc<SecretMention>>,
    facts: Facts,
}

impl ReaderCache {
    /// Creates an empty cache for `account`, whose file is in `disk`.
    pub(super) fn new(disk: Cache, account: &Account) -> Self {
        let name = format!("{}-{}", account.id, account.region);
        Self { disk, name, contents: Arc::default(), loaded: Arc::default() }
    }

    /// Reads the cache's file, unless that has been done. Call this before any other method.
    pub async fn load(&self, aws: &Aws) -> Result<(), AwsError> {
        let load_once = async || {
            let Some(file) = self.disk.load::<CacheFile>(&self.name) else { return Ok(()) };
            let Some((revision, registered_at)) = &file.facts.sample else { return Ok(()) };
            let sample = aws.revisions.describe(revision).await?;
            if sample.is_some_and(|sample| sample.registered_at == Some(*registered_at)) {
                *self.lock() = file.into();
            }
            Ok(())
        };
        self.loaded.get_or_try_init(load_once).await.copied()
    }

    /// Returns a value that writes the cache's file when it is dropped, so that even a search that
    /// is interrupted does not have to start again.
    pub fn save_on_drop(&self) -> impl Drop {
        struct Saver<'a>(&'a ReaderCache);
        impl Drop for Saver<'_> {
            fn drop(&mut self) {
                let mut contents = self.0.lock();
                if std::mem::take(&mut contents.has_changed) {
                    self.0.disk.save(&self.0.name, &contents.file());
                }
            }
        }
        Saver(self)
    }

    /// Returns what the revision with this full ARN references, if that is known.
    pub fn revision(&self, arn: &RevisionArn, now: Timestamp) -> Option<Arc<Mentions>> {
        let Contents { revisions, has_changed, .. } = &mut *self.lock();
        Some(revisions.get_mut(arn)?.use_at(now, has_changed))
    }

    /// Returns whether this process has described the revision with this full ARN.
    pub fn has_described(&self, arn: &RevisionArn) -> bool {
        self.lock().described.contains(arn)
    }

    /// Stores what a `definition` of a workload in `account` references, and returns that.
    pub fn add_revision(
        &self,
        definition: &TaskDefinition,
        account: &Account,
        home: &Account,
        now: Timestamp,
    ) -> Arc<Mentions> {
        let mut mentions = Mentions::from_definition(definition, account, home);
        let mut contents = self.lock();
        for mention in mentions.secrets.iter_mut().chain(&mut mentions.external) {
            match contents.references.get(mention) {
                Some(shared) => *mention = shared.clone(),
                None => _ = contents.references.insert(mention.clone()),
            }
        }
        let mentions = Arc::new(mentions);
        let arn = &definition.arn;
        if contents.facts.sample.is_none() && account == home {
            contents.facts.sample = definition.registered_at.map(|time| (arn.clone(), time));
        }
        contents.revisions.insert(arn.clone(), Entry { value: mentions.clone(), used_at: now });
        contents.described.insert(arn.clone());
        contents.facts.missing_since.retain(|missing, _| {
            missing != arn && !(missing.is_family_only() && missing.family() == arn.family())
        });
        contents.has_changed = true;
        mentions
    }

    /// Returns the schedule `arn`, if it is known as it was at `modified_at`.
    pub fn schedule(&self, arn: &str, modified_at: Timestamp, now: Timestamp) -> Option<Trigger> {
        let Contents { facts, has_changed, .. } = &mut *self.lock();
        let schedule = facts.schedules.get_mut(arn)?.use_at(now, has_changed);
        (schedule.modified_at == Some(modified_at)).then_some(schedule)
    }

    /// Stores the schedule `arn`.
    pub fn add_schedule(&self, arn: String, schedule: Trigger, now: Timestamp) {
        let mut contents = self.lock();
        contents.facts.schedules.insert(arn, Entry { value: schedule, used_at: now });
        contents.has_changed = true;
    }

    /// Records that the task definition `arn` does not exist, and returns when that was first seen.
    pub fn note_missing(&self, arn: RevisionArn, now: Timestamp) -> Timestamp {
        let Contents { facts, has_changed, .. } = &mut *self.lock();
        *has_changed |= !facts.missing_since.contains_key(&arn);
        let entry = facts.missing_since.entry(arn).or_insert(Entry { value: now, used_at: now });
        entry.use_at(now, has_changed)
    }

    /// Returns how many families `region` had when it was last searched.
    pub fn family_counts(&self, region: &str) -> Option<FamilyCounts> {
        self.lock().facts.family_counts.get(region).copied()
    }

    /// Records how many families `region` has.
    pub fn set_family_counts(&self, region: &str, counts: FamilyCounts) {
        let mut contents = self.lock();
        let earlier = contents.facts.family_counts.insert(region.into(), counts);
        contents.has_changed |= earlier != Some(counts);
    }

    /// Returns the revisions among `candidates` whose cached words may lack a hint at one of
    /// `names`. Such hints are kept on disk from now on.
    pub fn lacking_hints<'a>(
        &self,
        candidates: impl Iterator<Item = (&'a RevisionArn, &'a Arc<Mentions>)>,
        names: &[SecretName],
    ) -> BTreeSet<&'a RevisionArn> {
        let mut contents = self.lock();
        contents.has_changed |= contents.facts.vocabulary.learn(names);
        let mut may_hide = contents.facts.vocabulary.may_hide(names);
        let lacking = candidates.filter(|(_, it)| it.omitted_words().is_some_and(&mut may_hide));
        lacking.map(|(revision, _)| revision).collect()
    }

    /// Forgets what no search has needed for a week. Call it only after a complete search.
    pub fn remove_unused(&self, now: Timestamp) {
        let Contents { revisions, facts, .. } = &mut *self.lock();
        let is_recent = |used_at: Timestamp| now.duration_since(used_at) < UNUSED_LIFETIME;
        revisions.retain(|_, entry| is_recent(entry.used_at));
        facts.schedules.retain(|_, entry| is_recent(entry.used_at));
        facts.missing_since.retain(|_, entry| is_recent(entry.used_at));
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Clone> Entry<T> {
    /// Returns the value, and notes that it was used. To spare the file, that is done once a day.
    fn use_at(&mut self, now: Timestamp, has_changed: &mut bool) -> T {
        if now.duration_since(self.used_at) > SignedDuration::from_hours(24) {
            self.used_at = now;
            *has_changed = true;
        }
        self.value.clone()
    }
}

impl Contents {
    /// Returns what may be stored on disk. Every referenced secret joins the vocabulary first,
    /// because those are the secrets that later searches are likely to be for.
    fn file(&mut self) -> CacheFile {
        self.references.retain(|reference| Arc::strong_count(reference) > 1);
        let references: Vec<_> = self.references.iter().cloned().collect();
        self.facts.vocabulary.learn(references.iter().map(|reference| &reference.name));
        let revisions = self.revisions.iter().filter_map(|(arn, Entry { value, used_at })| {
            let value = value.to_cached(&references, &self.facts.vocabulary)?;
            Some((arn.clone(), Entry { value, used_at: *used_at }))
        });
        CacheFile { revisions: revisions.collect(), references, facts: self.facts.clone() }
    }
}

impl From<CacheFile> for Contents {
    fn from(CacheFile { revisions, references, facts }: CacheFile) -> Self {
        let revisions = revisions.into_iter().filter_map(|(arn, Entry { value, used_at })| {
            Some((arn, Entry { value: Arc::new(value.restore(&references)?), used_at }))
        });
        let revisions = revisions.collect();
        Self { revisions, references: references.into_iter().collect(), facts, ..Self::default() }
    }
}
