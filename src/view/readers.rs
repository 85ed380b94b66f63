//! Describes a search for the readers of secrets: what it found, and what it covered.

use std::collections::BTreeSet;

use super::{Line, Row, Table, Tone};
use crate::context::Progress;
use crate::domain::text::{list, list_all};
use crate::domain::{Coverage, ReadBy, Reader, ReaderKind, SearchArea, SecretReaders};
use crate::query::ReaderReport;

/// Returns a progress bar with a leading space, or an empty string if nothing is in progress.
pub fn progress_bar(progress: &Progress) -> String {
    const WIDTH: usize = 16;
    let Some((done, total)) = progress.done_and_total() else {
        return String::new();
    };
    let filled = done * WIDTH / total;
    format!(" {}{} {done}/{total}", "█".repeat(filled), "░".repeat(WIDTH - filled))
}

/// Says that `activity` is still going on, and how far its search has got.
pub fn describe_progress(activity: &str, progress: &Progress) -> String {
    match progress.done_and_total() {
        Some((done, total)) => format!("{activity} ({done} of {total} lookups done)"),
        None => format!("{activity} (in progress)"),
    }
}

/// Returns the regions that were searched, and how many resources of each kind they had.
pub(super) fn describe_searched(coverage: &Coverage) -> String {
    let mut counts = Vec::new();
    let mut empty = Vec::new();
    for (area, count) in coverage.counts.iter().filter(|(area, _)| **area != SearchArea::CloudTrail)
    {
        match count {
            0 => empty.push(area.plural()),
            1 => counts.push(format!("1 {}", area.singular())),
            _ => counts.push(format!("{count} {}", area.plural())),
        }
    }
    let mut parts = vec![list_all(counts)];
    if let Some((last, others)) = empty.split_last() {
        let or = if others.is_empty() { "" } else { " or " };
        parts.push(format!("no {}{or}{last}", others.join(", ")));
    }
    parts.retain(|part| !part.is_empty());
    format!("Searched {}: {}", list_all(&coverage.regions), parts.join("; "))
}

/// Says which reads CloudTrail was searched for, if it was, and what the search never covers.
pub(super) fn describe_limits(coverage: &Coverage) -> Vec<String> {
    let period = coverage.read_period.map(|period| {
        format!("Searched CloudTrail {period}. It is minutes behind, and may miss reads")
    });
    period
        .into_iter()
        .chain([format!("Not searched: {}", coverage.not_searched().join(", "))])
        .collect()
}

/// Describes what could not be searched, what was searched, and what is never searched.
pub(super) fn describe_coverage(coverage: &Coverage) -> Vec<Line> {
    coverage_lines(coverage, &describe_searched(coverage))
}

/// Describes the same, but does not name the kinds of resource of which there are none.
pub(super) fn describe_coverage_briefly(coverage: &Coverage) -> Vec<Line> {
    let mut existing = coverage.clone();
    existing.counts.retain(|area, count| *count > 0 || *area == SearchArea::Services);
    coverage_lines(coverage, &describe_searched(&existing))
}

fn coverage_lines(coverage: &Coverage, searched: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    for gap in coverage.unsearched() {
        lines.push(Tone::Unknown.line(format!("Could not be searched: {gap}.")));
    }
    lines.push(Tone::Quiet.line(format!("{searched}.")));
    lines.extend(describe_limits(coverage).iter().map(|text| Tone::Quiet.line(format!("{text}."))));
    lines
}

/// Describes each reader of one secret, then its possible readers, and who has read it.
pub(super) fn describe_secret_readers(found: &SecretReaders) -> Vec<Line> {
    let mut lines = Vec::new();
    for reader in &found.readers {
        lines.push(Tone::Plain.line(format!("Used by {reader}.")));
    }
    let mentioned_by = list(workloads(&found.hints));
    if !mentioned_by.is_empty() {
        lines.push(Tone::Plain.line(format!(
            "Possibly used: its name or path appears in the settings of {mentioned_by}."
        )));
    }
    if !found.ignored.is_empty() {
        lines.push(Tone::Plain.line(format!("Ignored on request: {}.", list_all(&found.ignored))));
    }
    lines.extend(found.reads.iter().map(|read| Tone::Plain.line(format!("Last read by {read}."))));
    lines
}

/// Returns `readers` without the principals, whose reads are described separately.
fn workloads(readers: &BTreeSet<Reader>) -> impl Iterator<Item = &Reader> {
    readers.iter().filter(|reader| !matches!(reader.kind, ReaderKind::Principal(_)))
}

/// Returns the table of the `readers` command, with a row for each reader, mention and principal.
pub fn describe_readers(report: &ReaderReport) -> Table {
    let mut rows = Vec::new();
    for secret in &report.secrets {
        let found = &secret.found;
        let mut add_row = |result: &str, detail: String| {
            let cells = vec![secret.label.clone(), result.into(), detail];
            rows.push(Row { tone: Tone::Plain, cells, details: Vec::new() });
        };
        if let Some(reason) = secret.unchecked() {
            add_row("not checked", reason.to_string());
        }
        if let Some(service) = secret.state.managing_service() {
            add_row("managed by", service.into());
        }
        if secret.is_missing() {
            let detail = if found.name.is_in_ssm() {
                "the parameter does not exist"
            } else {
                "the secret does not exist, or is scheduled for deletion"
            };
            add_row("missing", detail.into());
        }
        for reader in workloads(&found.readers) {
            add_row("used by", reader.to_string());
        }
        if found.readers.is_empty() {
            add_row("no reader", String::new());
        }
        for workload in workloads(&found.hints) {
            add_row("mentioned by", format!("{workload}, in its environment or command"));
        }
        for read in &found.reads {
            add_row(
                if read.by == ReadBy::Workload { "used by" } else { "read by" },
                read.to_string(),
            );
        }
    }
    let mut notes = Vec::new();
    for region in &report.unsearched_regions {
        let note = format!("To search the secret's own region too, pass --search-region {region}.");
        notes.push(Tone::Unknown.line(note));
    }
    notes.extend(describe_coverage(&report.coverage));
    Table { title: "Readers".into(), heading: &["SECRET", "RESULT", "DETAIL"], rows, notes }
}
