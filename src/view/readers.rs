//! What a search for readers found, and how far it went.

use std::collections::BTreeSet;

use super::{Line, Row, Table, Tone};
use crate::context::Progress;
use crate::domain::text::{all_of, list};
use crate::domain::{Coverage, Reader, ReaderSearch, SecretName, SecretReaders, UNSEEN};

/// Empty while no search is under way.
pub fn progress_bar(meter: &Progress) -> String {
    const WIDTH: usize = 16;
    meter.reading().map_or_else(String::new, |(done, total)| {
        let filled = done * WIDTH / total;
        format!(" {}{} {done}/{total}", "█".repeat(filled), "░".repeat(WIDTH - filled))
    })
}

pub(super) fn searched(coverage: &Coverage) -> String {
    let counts = coverage
        .counts
        .iter()
        .map(|(place, n)| format!("{n} {}", place.nouns()[usize::from(*n != 1)]));
    format!("Searched {}: {}", all_of(&coverage.regions), Vec::from_iter(counts).join(", "))
}

pub(super) fn describe_coverage(coverage: &Coverage) -> Vec<Line> {
    let gaps = coverage
        .unchecked()
        .into_iter()
        .map(|gap| Tone::Unknown.says(format!("Not checked: {gap}.")));
    let rest =
        [format!("{}.", searched(coverage)), format!("Not searched: {}.", UNSEEN.join(", "))];
    gaps.chain(rest.map(|text| Tone::Quiet.says(text))).collect()
}

pub(super) fn describe_readership(
    SecretReaders { readers, hints, .. }: &SecretReaders,
) -> Vec<Line> {
    let readers = readers.iter().map(|reader| Tone::Plain.says(format!("Named by {reader}.")));
    let hints = (!hints.is_empty()).then(|| {
        Tone::Plain.says(format!("Hint only: in the environment or command of {}.", list(hints)))
    });
    readers.chain(hints).collect()
}

/// A row for each reader and each hint.
pub fn describe_readers(evidence: &ReaderSearch, missing: &BTreeSet<SecretName>) -> Table {
    let mut rows = Vec::new();
    for SecretReaders { name, readers, hints } in &evidence.parameters {
        let row = |found: &str, by: String| Row {
            tone: Tone::Plain,
            cells: vec![name.to_string(), found.into(), by],
            details: Vec::new(),
        };
        let absent = match name.is_in_ssm() {
            true => "the parameter does not exist",
            false => "it does not exist, or is scheduled for deletion",
        };
        let hint = |by: &Reader| row("hint", format!("{by}, in its environment or command"));
        rows.extend(missing.contains(name).then(|| row("missing", absent.into())));
        rows.extend(readers.iter().map(|reader| row("reader", reader.to_string())));
        rows.extend(readers.is_empty().then(|| row("no reader", String::new())));
        rows.extend(hints.iter().map(hint));
    }
    let notes = describe_coverage(&evidence.coverage);
    Table { title: "Readers".into(), heading: &["PARAMETER", "FOUND", "BY"], rows, notes }
}
