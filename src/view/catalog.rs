//! Describes the secrets of the catalog, for the `secrets` command and the TUI's Secrets view.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::readers::describe_coverage;
use super::{Line, Row, Table, Tone};
use crate::domain::ReaderKind;
use crate::domain::text::{count, format_days, list};
use crate::query::{Catalog, CatalogSecret};

/// A catalog, and what is needed to judge the ages of its values.
#[derive(Clone, Copy)]
pub struct CatalogView<'a> {
    pub catalog: &'a Catalog,
    pub now: Timestamp,
    /// The age above which a value is marked as too old.
    pub max_age: Option<Duration>,
}

impl CatalogView<'_> {
    /// Returns whether the value of `secret` is older than the team allows.
    pub fn is_too_old(self, secret: &CatalogSecret) -> bool {
        self.max_age.zip(secret.age(self.now)).is_some_and(|(limit, age)| age > limit)
    }

    /// Returns the age of the value, such as `412d`. A `!` follows if that is too old.
    pub fn age(self, secret: &CatalogSecret) -> String {
        match secret.age(self.now).map(format_days) {
            Some(age) if self.is_too_old(secret) => format!("{age} !"),
            Some(age) => age,
            None => "unknown".into(),
        }
    }

    /// Returns the name of each workload that references `secret`, such as `prod/api`.
    pub fn reader_names(self, secret: &CatalogSecret) -> BTreeSet<String> {
        let uses = self.catalog.uses(&secret.name).into_iter().flatten();
        let name_of = |kind: &ReaderKind| match kind {
            ReaderKind::Service(_) | ReaderKind::ServiceConnect(_) | ReaderKind::Express(_) => {
                kind.name()
            }
            ReaderKind::Family(_) | ReaderKind::Undeployed(_) => {
                format!("task definition {}", kind.name())
            }
            ReaderKind::Daemon { .. }
            | ReaderKind::Task { .. }
            | ReaderKind::Trigger { .. }
            | ReaderKind::Resource { .. }
            | ReaderKind::Principal(_)
            | ReaderKind::Share(_) => format!("{} {}", kind.type_name(), kind.name()),
        };
        uses.map(|used| name_of(&used.reader.kind)).collect()
    }

    /// Says in a few words what uses `secret`.
    pub fn used_by(self, secret: &CatalogSecret) -> String {
        let readers = self.reader_names(secret);
        if self.catalog.coverage().is_none() {
            "unknown".into()
        } else if !readers.is_empty() {
            list(readers)
        } else if secret.is_trash() {
            "in the trash".into()
        } else if let Some(service) = secret.name.managing_service() {
            format!("managed by {service}")
        } else if !secret.mentioned_by.is_empty() {
            "possibly used".into()
        } else {
            "unused".into()
        }
    }

    /// Counts `secrets`, and those of them that are too old, as in `148, 12 older than 90d`.
    pub fn describe_counts<'s>(self, secrets: impl Iterator<Item = &'s CatalogSecret>) -> String {
        let (total, too_old) = secrets.fold((0, 0), |(total, too_old), secret| {
            (total + 1, too_old + usize::from(self.is_too_old(secret)))
        });
        match self.max_age {
            Some(limit) if too_old > 0 => {
                format!("{total}, {too_old} older than {}", format_days(limit))
            }
            Some(_) | None => total.to_string(),
        }
    }

    /// Says what could not be read or searched, and what was.
    pub fn notes(self) -> Vec<Line> {
        let mut notes: Vec<_> =
            self.catalog.gaps.iter().map(|gap| Tone::Unknown.line(gap)).collect();
        if let Some(coverage) = self.catalog.coverage() {
            notes.extend(describe_coverage(coverage));
            notes.push(Tone::Quiet.line("Shares with other accounts were not looked up."));
        }
        notes
    }

    /// Returns the table that the `secrets` command prints for `secrets`.
    pub fn table(self, secrets: &[&CatalogSecret]) -> Table {
        let row = |secret: &&CatalogSecret| Row {
            tone: Tone::Plain,
            cells: vec![secret.name.to_string(), self.age(secret), self.used_by(secret)],
            details: Vec::new(),
        };
        let mut notes = self.notes();
        let undated = secrets.iter().filter(|secret| secret.value_changed_at.is_none()).count();
        if undated > 0 {
            let secrets = count(undated, "secret");
            let note =
                format!("The age of {secrets} is unknown, which `changeover doctor` explains.");
            notes.insert(0, Tone::Unknown.line(note));
        }
        Table {
            title: format!("Secrets: {}", self.describe_counts(secrets.iter().copied())),
            heading: &["NAME", "VALUE AGE", "USED BY"],
            rows: secrets.iter().map(row).collect(),
            notes,
        }
    }
}
