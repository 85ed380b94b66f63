//! The tables that `inspect` and `audit` show.

use jiff::Timestamp;

use super::readers::{describe_coverage, describe_secret_readers};
use super::{CommandBuilder, Line, Row, Table, Tone};
use crate::domain::text::{count, format_age, list};
use crate::domain::{Account, SecretListing, SecretName};
use crate::query::{Audit, Finding, Inspection, Variable};

/// The text of a cell that has no value.
const NO_VALUE: &str = "-";

/// What the OTHER READERS column shows for a secret that has several.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SeveralReaders {
    /// Their names, for output that omits the details of each row.
    List,
    /// Their number, for a narrow table whose row details list them.
    Count,
}

/// Returns a table with a row for each secret that a service references.
pub fn describe_inspection(
    inspection: &Inspection,
    several: SeveralReaders,
    now: Timestamp,
) -> Table {
    let notes = match &inspection.coverage {
        Ok(coverage) => describe_coverage(coverage),
        Err(problem) => {
            let note = format!("Could not search for other readers: {}.", problem.summary);
            vec![Tone::Unknown.line(note)]
        }
    };
    Table {
        title: format!("Secrets of {} ({})", inspection.service, inspection.revision),
        heading: &["VARIABLE", "SECRET", "STATE", "OTHER READERS", "VERSION", "AGE", "KMS KEY"],
        rows: inspection
            .variables
            .iter()
            .map(|variable| variable_row(variable, several, now))
            .collect(),
        notes,
    }
}

fn variable_row(variable: &Variable, several: SeveralReaders, now: Timestamp) -> Row {
    let usage = &variable.usage;
    let listing = variable.listing.as_ref();
    let name = usage.reference.name().map_or(usage.text.as_str(), SecretName::as_str);
    let (tone, state, explanation) = describe_state(variable);
    let kms_key = listing.map_or(NO_VALUE.into(), describe_kms_key);
    let version = listing.map_or(NO_VALUE.into(), short_version);
    let written_at = listing.and_then(|listing| listing.version.written_at);
    let age = written_at.map_or(NO_VALUE.into(), |written_at| format_age(written_at, now));

    let mut details = vec![Tone::Plain.line(format!("{}  {explanation}", usage.text))];
    if let Some(listing) = listing {
        details.push(Tone::Plain.line(format!(
            "Type: {}. Tier: {}. KMS key: {kms_key}. Version: {version}. Age: {age}.",
            listing.metadata.kind, listing.metadata.tier
        )));
    }
    details.extend(variable.other_readers.iter().flat_map(describe_secret_readers));

    let other_readers = match &variable.other_readers {
        Some(found) if found.readers.is_empty() => "none".into(),
        Some(found) if found.readers.len() > 1 && several == SeveralReaders::Count => {
            count(found.readers.len(), "reader")
        }
        Some(found) => list(&found.readers),
        None if usage.reference.name().is_some() => "unknown".into(),
        None => NO_VALUE.into(),
    };
    let label = usage.label().into();
    let cells = vec![label, name.into(), state.into(), other_readers, version, age, kms_key];
    Row { tone, cells, details }
}

/// Returns the tone of a variable's row, the word for its STATE column, and an explanation.
fn describe_state(variable: &Variable) -> (Tone, &'static str, String) {
    if variable.is_missing() {
        return (Tone::Bad, "missing", "It does not exist, so no new task can start.".into());
    }
    if variable.is_access_denied {
        let explanation = "You do not have the secretsmanager:DescribeSecret permission for it.";
        return (Tone::Unknown, "unknown", explanation.into());
    }
    let reference_limitation = variable.usage.reference.unsupported_reason();
    let Some(listing) = &variable.listing else {
        let explanation = format!("It is {}.", reference_limitation.unwrap_or_default());
        return (Tone::Quiet, NO_VALUE, explanation);
    };
    if let Some(reason) = &listing.metadata.unsupported_reason {
        (Tone::Plain, "managed", format!("changeover cannot rotate it: {reason}."))
    } else if let Some(limitation) = reference_limitation {
        (Tone::Plain, "pinned", format!("It is {limitation}."))
    } else if variable.stale_tasks == 0 {
        (Tone::Plain, "ok", String::new())
    } else {
        let tasks = count(variable.stale_tasks, "running task");
        (Tone::Warning, "stale", format!("Its value changed after {tasks} started."))
    }
}

fn describe_kms_key(listing: &SecretListing) -> String {
    match &listing.metadata.kms_key {
        Some(key) => key.clone(),
        None if listing.metadata.is_encrypted() => "default".into(),
        None => "not encrypted".into(),
    }
}

/// Returns the first characters of a secret's version ID. Every ID that changeover generates has
/// the same prefix, so that prefix is dropped.
fn short_version(listing: &SecretListing) -> String {
    let version = listing.version.id.to_string();
    version.trim_start_matches("changeover-").chars().take(8).collect()
}

/// Returns a table with a row for each finding of an audit, and the command that fixes it.
pub fn describe_audit(audit: &Audit, account: &Account, commands: &CommandBuilder) -> Table {
    let finding_row = |finding: &Finding| {
        let (tone, level) = if finding.needs_action {
            (Tone::Bad, "needs action")
        } else {
            (Tone::Plain, "advice")
        };
        let command = commands.for_fix(&finding.fix, account);
        let mut details = vec![Tone::Plain.line(&finding.detail)];
        details.extend(Line::labelled("Fix", [command.as_str()]));
        let cells = vec![level.into(), finding.kind.as_str().into(), finding.subject.clone()];
        Row { tone, cells, details }
    };
    let needing_action = audit.findings.iter().filter(|finding| finding.needs_action).count();
    let title = match audit.findings.len() {
        0 => "Audit: no findings".into(),
        total => format!("Audit: {}, {needing_action} needing action", count(total, "finding")),
    };
    Table {
        title,
        heading: &["LEVEL", "FINDING", "RESOURCE"],
        rows: audit.findings.iter().map(finding_row).collect(),
        notes: describe_coverage(&audit.coverage),
    }
}
