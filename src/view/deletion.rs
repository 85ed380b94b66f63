//! Step 5 before it is confirmed: each old parameter's fate, and the evidence for it.

use super::readers::{describe_coverage, describe_readership};
use super::{CommandBuilder, Line, Row, Table, Tone};
use crate::domain::text::{count, list};
use crate::domain::{Cleanup, SecretName, ValueOrigin};
use crate::exec::DeletionPreview;
use crate::machine::{Consent, Rotation};

const RECOVERABLE: &str = "Once deleted, it can be restored for 30 days.";
const _: () = assert!(crate::aws::RECOVERY_DAYS == 30);
/// What becomes of a secret's value once the secret is deleted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueFate {
    Carried,
    Recoverable,
    Renamed,
    Lost,
    Trashed,
}

impl ValueFate {
    fn describe(self) -> &'static str {
        match self {
            Self::Carried => "Its newer value is carried over first.",
            Self::Recoverable => RECOVERABLE,
            Self::Renamed => "Its value lives on under the new name.",
            Self::Lost => "Its value is LOST.",
            Self::Trashed => "Its value goes to the trash.",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionDecision {
    Retain,
    /// No search has come back.
    Unknown,
    Read(usize),
    Edited,
    Delete,
}

pub struct DeletionSummary<'a> {
    pub rotation: &'a Rotation,
    /// As the operator has them now, which may not be journaled yet.
    pub cleanup: &'a Cleanup,
    pub consent: &'a Consent,
    pub preview: Option<&'a DeletionPreview>,
}

impl DeletionSummary<'_> {
    pub fn fate(&self, old: &SecretName) -> DeletionDecision {
        let found = self.preview.and_then(|preview| preview.evidence.of(old));
        match found.map(|found| found.readers.len()) {
            _ if self.cleanup.retains(old) => DeletionDecision::Retain,
            None => DeletionDecision::Unknown,
            Some(readers @ 1..) => DeletionDecision::Read(readers),
            Some(0) if self.is_edited(old) && !self.is_decided(old) => DeletionDecision::Edited,
            Some(0) => DeletionDecision::Delete,
        }
    }

    pub fn is_edited(&self, old: &SecretName) -> bool {
        self.preview.is_some_and(|preview| preview.edited.contains(old))
    }

    /// Those whose value would have no copy left.
    pub fn lost(&self) -> impl Iterator<Item = &SecretName> {
        self.rotation.undeleted().filter(|old| {
            self.fate(old) == DeletionDecision::Delete && self.value_fate(old) == ValueFate::Lost
        })
    }

    fn is_decided(&self, old: &SecretName) -> bool {
        self.consent.carry.contains(old) || self.consent.discard.contains(old)
    }

    pub fn table(&self, commands: &CommandBuilder) -> Table {
        let coverage = self.preview.map(|preview| &preview.evidence.coverage);
        let mut notes: Vec<_> = coverage.into_iter().flat_map(describe_coverage).collect();
        let undo = commands.on("rollback", self.rotation, &["--to", "delete"]);
        notes.push(match list(self.lost()) {
            none if none.is_empty() => {
                let in_ssm = self.rotation.undeleted().any(SecretName::is_in_ssm);
                let but = if in_ssm { " SSM's version history is lost." } else { "" };
                Tone::Quiet.says(format!("To undo afterwards: u, or {undo}.{but}"))
            }
            lost => Tone::Warning.says(format!("No undo: no copy is kept of {lost}.")),
        });
        notes.extend(self.rotation.header.plan.emergency.then(|| {
            Tone::Warning.says(
                "Deleting a parameter revokes nothing: revoke the secret where it is checked.",
            )
        }));
        Table {
            title: "Step 5: delete or retain".into(),
            heading: &["OLD NAME", "NEW NAME", "PLAN"],
            rows: self.rotation.undeleted().map(|old| self.row(old)).collect(),
            notes,
        }
    }

    fn row(&self, old: &SecretName) -> Row {
        let new = list(self.rotation.header.scope.replacements(old));
        let found = self.preview.and_then(|preview| preview.evidence.of(old));
        let hinted = found.is_some_and(|found| !found.hints.is_empty());
        let fate = self.fate(old);
        let (tone, word) = match fate {
            DeletionDecision::Retain => (Tone::Undone, "retain".into()),
            DeletionDecision::Unknown => (Tone::Quiet, "not searched yet".into()),
            DeletionDecision::Read(readers) => {
                (Tone::Warning, format!("held: {}", count(readers, "reader")))
            }
            DeletionDecision::Edited => (Tone::Warning, "held: changed".into()),
            DeletionDecision::Delete if hinted => (Tone::Unknown, "delete; see hint".into()),
            DeletionDecision::Delete => (Tone::Plain, "delete".into()),
        };
        let outcome = match fate {
            DeletionDecision::Retain => "It stays, tagged with what replaced it.".into(),
            DeletionDecision::Unknown => "Its readers are not known yet.".into(),
            DeletionDecision::Read(_) => "It is held for as long as it has a reader.".into(),
            DeletionDecision::Edited => {
                "Its value has changed since step 1; press c to decide.".into()
            }
            DeletionDecision::Delete => {
                format!("No reader was found. {}", self.value_fate(old).describe())
            }
        };
        let mut details: Vec<Line> = vec![Tone::Plain.says(format!("{old}: {outcome}"))];
        details.extend(found.into_iter().flat_map(describe_readership));
        Row { tone, cells: vec![old.to_string(), new, word], details }
    }

    fn value_fate(&self, old: &SecretName) -> ValueFate {
        let header = &self.rotation.header;
        let renamed = header.scope.successors(old).any(|change| change.origin == ValueOrigin::Copy);
        let is_edited = self.is_edited(old);
        if is_edited && self.consent.carry.contains(old) {
            ValueFate::Carried
        } else if !old.is_in_ssm() {
            ValueFate::Recoverable
        } else if renamed && !is_edited {
            ValueFate::Renamed
        } else if self.cleanup.trash.is_none() || header.plan.emergency {
            ValueFate::Lost
        } else {
            ValueFate::Trashed
        }
    }
}
