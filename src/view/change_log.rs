//! The change log: one entry for each secret that any rotation changed since some time.
//!
//! It comes from the journals alone, so it needs no access to AWS.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::domain::{SecretChange, SecretName, ValueOrigin, parse_age};
use crate::machine::{Effect, EffectPhase, Rotation, State, Step};
use crate::store::JournalSummary;

/// The changes to secrets since some time, oldest first.
pub struct ChangeLog<'a> {
    pub since: Timestamp,
    pub entries: Vec<ChangeEntry<'a>>,
    /// The IDs of the journals that could not be read. Their changes are missing.
    pub unreadable: Vec<&'a str>,
}

/// What one rotation did to one secret.
pub struct ChangeEntry<'a> {
    pub rotation: &'a Rotation,
    /// The rotation's state. An interrupted rotation is paused.
    pub state: State,
    /// When the secret was written or, if none was, when the service or the deletion changed it.
    pub at: Timestamp,
    pub old: Option<&'a SecretName>,
    pub new: Option<&'a SecretName>,
    pub kind: ChangeKind,
    /// Whether the change has been rolled back.
    pub is_undone: bool,
    /// What has become of the old secret, if there was one.
    pub old_secret: Option<OldSecret>,
}

/// What happened to a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// It was replaced with a new value.
    Rotated,
    /// Its value was copied to another name or store.
    Renamed,
    /// It was created for a new variable.
    Added,
    /// It was created from a variable in plain text.
    MovedFromPlainText,
    /// A variable was pointed at another secret that already existed.
    Repointed,
    /// The variable that used it was removed.
    Removed,
    /// It was deleted, because nothing used it.
    Swept,
}

/// What has become of a secret that was replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldSecret {
    /// It still exists.
    Exists,
    /// The operator chose to keep it.
    Retained,
    /// It has a new value. AWS keeps the old one as an earlier version.
    Overwritten,
    /// It was deleted, and the trash has a copy of its value.
    InTrash,
    /// Secrets Manager can restore it until its recovery window ends.
    ScheduledForDeletion,
    /// It was deleted.
    Deleted,
}

impl ChangeKind {
    /// Returns the stable name that every format of the report uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rotated => "rotated",
            Self::Renamed => "renamed",
            Self::Added => "added",
            Self::MovedFromPlainText => "moved-from-plain-text",
            Self::Repointed => "repointed",
            Self::Removed => "removed",
            Self::Swept => "swept",
        }
    }

    fn of(change: &SecretChange) -> Self {
        if change.origin == ValueOrigin::PlainText {
            Self::MovedFromPlainText
        } else if change.old.is_none() {
            Self::Added
        } else if change.changes_value() {
            Self::Rotated
        } else {
            Self::Renamed
        }
    }
}

impl OldSecret {
    /// Returns the stable name that every format of the report uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exists => "exists",
            Self::Retained => "retained",
            Self::Overwritten => "overwritten",
            Self::InTrash => "deleted-with-copy-in-trash",
            Self::ScheduledForDeletion => "scheduled-for-deletion",
            Self::Deleted => "deleted",
        }
    }

    /// Returns whether no task can read the secret any more.
    pub fn is_gone(self) -> bool {
        match self {
            Self::Exists | Self::Retained | Self::Overwritten => false,
            Self::InTrash | Self::ScheduledForDeletion | Self::Deleted => true,
        }
    }

    fn of(rotation: &Rotation, old: &SecretName) -> Self {
        let is_done = |id| rotation.active_effect(&id).is_some_and(Effect::is_done);
        if is_done(Step::Delete.secret(old)) {
            if !old.is_in_ssm() {
                Self::ScheduledForDeletion
            } else if rotation.in_trash().iter().any(|copy| copy.original == old) {
                Self::InTrash
            } else {
                Self::Deleted
            }
        } else if is_done(Step::Delete.retained(old)) {
            Self::Retained
        } else if rotation.header.plan.in_place && is_done(Step::Create.secret(old)) {
            Self::Overwritten
        } else {
            Self::Exists
        }
    }
}

impl<'a> ChangeLog<'a> {
    /// Collects the changes in `journals` that were made, undone or completed at or after `since`.
    pub fn new(journals: &'a [JournalSummary], since: Timestamp) -> Self {
        let mut log = Self { since, entries: Vec::new(), unreadable: Vec::new() };
        for journal in journals {
            match (&journal.rotation, journal.state()) {
                (Ok(rotation), Some(state)) => log.add_rotation(rotation, state),
                _ => log.unreadable.push(&journal.id),
            }
        }
        log.entries.sort_by_key(|entry| entry.at);
        log
    }

    fn add_rotation(&mut self, rotation: &'a Rotation, state: State) {
        let mut add = |effect: Option<&Effect>, old: Option<&'a SecretName>, new, kind| {
            let Some(effect) =
                effect.filter(|effect| effect.is_active() || effect.outcome.is_some())
            else {
                return;
            };
            let deletion = old.and_then(|old| rotation.effect(&Step::Delete.secret(old)));
            if [Some(effect), deletion].iter().flatten().all(|it| it.changed_at < self.since) {
                return;
            }
            let written_at = effect.written_version().and_then(|version| version.written_at);
            self.entries.push(ChangeEntry {
                rotation,
                state,
                at: written_at.unwrap_or(effect.changed_at),
                old,
                new,
                kind,
                is_undone: effect.phase == EffectPhase::Undone,
                old_secret: old.map(|old| OldSecret::of(rotation, old)),
            });
        };
        let scope = &rotation.header.scope;
        for change in &scope.changes {
            let creation = rotation.effect(&Step::Create.secret(&change.new));
            add(creation, change.old.as_ref(), Some(&change.new), ChangeKind::of(change));
        }
        let first_update = rotation.effects().find(|(id, _)| id.step == Step::Update);
        for change in &scope.reference_changes {
            let kind =
                if change.to.is_some() { ChangeKind::Repointed } else { ChangeKind::Removed };
            let update = first_update.map(|(_, effect)| effect);
            add(update, change.old.as_ref(), change.to.as_ref(), kind);
        }
        for orphan in scope.to_clean_up.iter().filter(|_| scope.is_sweep()) {
            let deletion = rotation.effect(&Step::Delete.secret(orphan));
            add(deletion, Some(orphan), None, ChangeKind::Swept);
        }
    }
}

impl ChangeEntry<'_> {
    /// Returns whether every workload of the rotation has been given the change. One that stopped
    /// earlier has written its new secret, but has replaced nothing yet.
    pub fn is_deployed(&self) -> bool {
        self.kind == ChangeKind::Swept || self.rotation.progress(Step::Update).complete
    }

    /// Says what changed in a few words, including whether it has taken effect.
    pub fn describe_change(&self) -> String {
        let outcome = match (self.is_undone, self.is_deployed()) {
            (true, _) => ", then rolled back",
            (false, false) => ", not deployed",
            (false, true) => "",
        };
        format!("{}{outcome}", self.kind.as_str())
    }

    /// Returns the note that the rotation started with, and the latest one if that is another.
    pub fn notes(&self) -> String {
        let first = self.rotation.header.plan.note.as_deref();
        let latest = self.rotation.note().map(|(_, text)| text.as_str());
        let mut notes: Vec<_> = first.into_iter().chain(latest).collect();
        notes.dedup();
        notes.join("; ")
    }

    /// Returns the rotation's services, rules and schedules.
    pub fn workloads(&self) -> Vec<String> {
        self.rotation.header.scope.workloads().iter().map(ToString::to_string).collect()
    }
}

/// Text that is neither a date nor an age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("use a date such as 2026-10-01, a time such as 2026-10-01T09:00Z, or an age such as 90d")]
pub struct SinceError;

/// Parses the start of a change log: a date, a time, or an age before `now`. A date or time without
/// an offset is in UTC.
pub fn parse_since(text: &str, now: Timestamp) -> Result<Timestamp, SinceError> {
    let text = text.trim();
    if let Ok(time) = text.parse() {
        Ok(time)
    } else if let Ok(civil) = text.parse::<DateTime>() {
        TimeZone::UTC.to_timestamp(civil).map_err(|_| SinceError)
    } else {
        now.checked_sub(parse_age(text).map_err(|_| SinceError)?).map_err(|_| SinceError)
    }
}
