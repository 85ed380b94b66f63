//! Describes step 5 before it is confirmed: what will happen to each old secret, and why.

use std::collections::BTreeSet;

use super::readers::{describe_coverage_briefly, describe_secret_readers};
use super::{Line, Row, Table, Tone};
use crate::aws::RECOVERY_DAYS;
use crate::domain::text::{count, list};
use crate::domain::{Cleanup, Reader, SecretName, SecretReaders, ValueOrigin};
use crate::exec::DeletionPreview;
use crate::machine::{Consent, Rotation};

/// What happens to the value of an old secret when the secret is deleted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueAfterDeletion {
    /// The value changed after step 1, and is copied to the new secret first.
    CopiedToNewSecret,
    /// Secrets Manager keeps the secret for its recovery window.
    Recoverable,
    /// The new secret already has the same value.
    AlreadyInNewSecret,
    /// No copy remains.
    Lost,
    /// The value is copied to the trash first.
    CopiedToTrash,
}

impl ValueAfterDeletion {
    fn describe(self) -> String {
        match self {
            Self::CopiedToNewSecret => "Its newer value is copied to the new secret first.".into(),
            Self::Recoverable => format!("It can be restored for {RECOVERY_DAYS} days."),
            Self::AlreadyInNewSecret => "The new secret has the same value.".into(),
            Self::Lost => "Its value will be PERMANENTLY LOST.".into(),
            Self::CopiedToTrash => "Its value is copied to the trash first.".into(),
        }
    }
}

/// What step 5 would do with one old secret if it ran now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionDecision {
    /// The secret is kept, and tagged with its replacement.
    Retain,
    /// The search for its readers has not finished.
    Unknown,
    /// The deletion is blocked, because the secret has this many readers.
    InUse(usize),
    /// The deletion is blocked, because the secret has a possible reader and strict mode is on.
    PossiblyInUse,
    /// The deletion is blocked, because the value changed after step 1 and the operator has not
    /// chosen what to do with the newer value.
    Edited,
    /// The secret is deleted.
    Delete,
}

impl DeletionDecision {
    /// Returns whether the secret should be deleted, but cannot be.
    pub fn is_blocked(self) -> bool {
        matches!(self, Self::InUse(_) | Self::PossiblyInUse | Self::Edited)
    }
}

/// The contents of the TUI's step 5 screen.
pub struct DeletionSummary<'a> {
    pub rotation: &'a Rotation,
    /// The operator's current cleanup settings, which may not be journaled yet.
    pub cleanup: &'a Cleanup,
    /// The operator's current choices about newer values, which may not be journaled yet.
    pub consent: &'a Consent,
    /// The result of the deletion check, once it has finished.
    pub preview: Option<&'a DeletionPreview>,
}

impl DeletionSummary<'_> {
    /// Returns what step 5 would do with `old` if it ran now.
    pub fn decision(&self, old: &SecretName) -> DeletionDecision {
        if self.cleanup.retains(old) {
            return DeletionDecision::Retain;
        }
        let Some(found) = self.readers_of(old) else {
            return DeletionDecision::Unknown;
        };
        if !found.readers.is_empty() {
            DeletionDecision::InUse(found.readers.len())
        } else if self.cleanup.strict && !found.hints.is_empty() {
            DeletionDecision::PossiblyInUse
        } else if self.is_edited(old) && !self.has_newer_value_choice(old) {
            DeletionDecision::Edited
        } else {
            DeletionDecision::Delete
        }
    }

    /// Returns whether the value of `old` has changed since step 1.
    pub fn is_edited(&self, old: &SecretName) -> bool {
        self.preview.is_some_and(|preview| preview.edited.contains(old))
    }

    /// Returns the possible readers of the secrets that would be deleted.
    pub fn possible_readers(&self) -> BTreeSet<&Reader> {
        let old_secrets = self.rotation.remaining_old_secrets();
        let to_delete = old_secrets.filter(|old| self.decision(old) == DeletionDecision::Delete);
        to_delete.filter_map(|old| self.readers_of(old)).flat_map(|found| &found.hints).collect()
    }

    /// Returns the secrets that would be deleted with no copy of their value left.
    pub fn unrecoverable(&self) -> impl Iterator<Item = &SecretName> {
        self.rotation.remaining_old_secrets().filter(|old| {
            self.decision(old) == DeletionDecision::Delete
                && self.value_after_deletion(old) == ValueAfterDeletion::Lost
        })
    }

    /// Returns a table with a row for each old secret that has not been deleted.
    pub fn table(&self) -> Table {
        let mut notes = vec![self.undo_note()];
        if self.rotation.header.plan.emergency {
            notes.push(Tone::Warning.line(
                "Deleting a secret does not revoke its value. Revoke it in the system that \
                 accepts it.",
            ));
        }
        if let Some(preview) = self.preview {
            notes.extend(describe_coverage_briefly(&preview.reader_search.coverage));
        }
        let is_sweep = self.rotation.header.scope.is_sweep();
        let title = if is_sweep { "Delete unused secrets" } else { "Step 5: delete or retain" };
        Table {
            title: title.into(),
            heading: if is_sweep {
                &["SECRET", "ACTION"]
            } else {
                &["OLD NAME", "NEW NAME", "ACTION"]
            },
            rows: self.rotation.remaining_old_secrets().map(|old| self.row(old)).collect(),
            notes,
        }
    }

    fn undo_note(&self) -> Line {
        let lost = list(self.unrecoverable());
        if !lost.is_empty() {
            Tone::Warning.line(format!("This cannot be undone: no copy is kept of {lost}."))
        } else if self.rotation.remaining_old_secrets().any(SecretName::is_in_ssm) {
            Tone::Quiet
                .line("You can roll back the deletion later, but SSM version history is lost.")
        } else {
            Tone::Quiet.line("You can roll back the deletion later.")
        }
    }

    fn row(&self, old: &SecretName) -> Row {
        let found = self.readers_of(old);
        let is_mentioned = found.is_some_and(|found| !found.hints.is_empty());
        let decision = self.decision(old);
        let (tone, action) = match decision {
            DeletionDecision::Retain => (Tone::Undone, "retain".into()),
            DeletionDecision::Unknown => (Tone::Quiet, "not checked yet".into()),
            DeletionDecision::InUse(readers) => {
                (Tone::Warning, format!("blocked: {}", count(readers, "reader")))
            }
            DeletionDecision::PossiblyInUse => (Tone::Warning, "blocked: may be used".into()),
            DeletionDecision::Edited => (Tone::Warning, "blocked: value changed".into()),
            DeletionDecision::Delete if is_mentioned => {
                (Tone::Unknown, "delete (may be used)".into())
            }
            DeletionDecision::Delete => (Tone::Plain, "delete".into()),
        };
        let explanation = match decision {
            DeletionDecision::Retain => "It is kept, and tagged with its replacement.".into(),
            DeletionDecision::Unknown => "The search for its readers has not finished.".into(),
            DeletionDecision::InUse(_) => {
                "It is not deleted while in use. Press O to ignore a reader.".into()
            }
            DeletionDecision::PossiblyInUse => {
                "In strict mode, it will not be deleted while something may use it.".into()
            }
            DeletionDecision::Edited => {
                "Its value changed after step 1. Press V to copy or discard the newer value.".into()
            }
            DeletionDecision::Delete => {
                format!("No reader was found. {}", self.value_after_deletion(old).describe())
            }
        };
        let mut details = vec![Tone::Plain.line(format!("{old}: {explanation}"))];
        if let Some(found) = found {
            details.extend(describe_secret_readers(found));
        }
        let scope = &self.rotation.header.scope;
        let cells = if scope.is_sweep() {
            vec![old.to_string(), action]
        } else {
            vec![old.to_string(), list(scope.replacements(old)), action]
        };
        Row { tone, cells, details }
    }

    fn readers_of(&self, old: &SecretName) -> Option<&SecretReaders> {
        self.preview?.reader_search.for_secret(old)
    }

    fn has_newer_value_choice(&self, old: &SecretName) -> bool {
        self.consent.copy_newer_value.contains(old)
            || self.consent.discard_newer_value.contains(old)
    }

    fn value_after_deletion(&self, old: &SecretName) -> ValueAfterDeletion {
        let header = &self.rotation.header;
        let is_renamed =
            header.scope.changes_replacing(old).any(|change| change.origin == ValueOrigin::Copy);
        let is_edited = self.is_edited(old);
        if is_edited && self.consent.copy_newer_value.contains(old) {
            ValueAfterDeletion::CopiedToNewSecret
        } else if !old.is_in_ssm() {
            ValueAfterDeletion::Recoverable
        } else if is_renamed && !is_edited {
            ValueAfterDeletion::AlreadyInNewSecret
        } else if self.cleanup.trash.is_none() || header.plan.emergency {
            ValueAfterDeletion::Lost
        } else {
            ValueAfterDeletion::CopiedToTrash
        }
    }
}
