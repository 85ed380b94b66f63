//! The table that `inspect` shows.

use jiff::Timestamp;

use super::readers::{describe_coverage, describe_secret_readers};
use super::{Line, Row, Table, Tone};
use crate::domain::text::{count, format_age, list};
use crate::domain::{Account, SecretListing, SecretVersion};
use crate::query::{Absence, Inspection, SecretState, Variable, VariableState};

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
    let mut notes = Vec::new();
    if several == SeveralReaders::List {
        notes.extend(inspection.variables.iter().filter_map(variable_note));
    }
    match &inspection.coverage {
        Ok(coverage) => notes.extend(describe_coverage(coverage)),
        Err(problem) => {
            let note = format!("Could not search for other readers: {}.", problem.summary);
            notes.push(Tone::Unknown.line(note));
        }
    }
    Table {
        title: format!("Secrets of {} ({})", inspection.service, inspection.revision),
        heading: &["VARIABLE", "SECRET", "STATE", "OTHER READERS", "VERSION", "AGE", "KMS KEY"],
        rows: inspection
            .variables
            .iter()
            .map(|variable| variable_row(variable, &inspection.account, several, now))
            .collect(),
        notes,
    }
}

fn variable_row(
    variable: &Variable,
    home: &Account,
    several: SeveralReaders,
    now: Timestamp,
) -> Row {
    let usage = &variable.usage;
    let secret = variable.secret.as_ref();
    let listing = variable.listing();
    let name = secret.map_or(usage.text.clone(), |secret| secret.address.label(home));
    let kms_key = listing.map_or(NO_VALUE.into(), describe_kms_key);
    let selected = secret.and_then(SecretState::selected_version);
    let version = selected.map_or(NO_VALUE.into(), short_version);
    let age = variable.value_changed_at.map_or(NO_VALUE.into(), |time| format_age(time, now));

    let mut details = vec![Tone::Plain.line(format!("{}  {}", usage.text, explain(variable)))];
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
        None if secret.is_some() => "unknown".into(),
        None => NO_VALUE.into(),
    };
    let state = variable.state();
    let label = usage.label().into();
    let cells = vec![label, name, state.as_str().into(), other_readers, version, age, kms_key];
    Row { tone: tone_of(state), cells, details }
}

fn tone_of(state: VariableState) -> Tone {
    match state {
        VariableState::Missing | VariableState::MissingVersion => Tone::Bad,
        VariableState::Stale => Tone::Warning,
        VariableState::Unknown => Tone::Unknown,
        VariableState::Public | VariableState::NotASecret => Tone::Quiet,
        VariableState::Ok | VariableState::Managed | VariableState::Pinned => Tone::Plain,
    }
}

/// Returns a note for a variable whose STATE column leaves out something important.
fn variable_note(variable: &Variable) -> Option<Line> {
    let state = variable.state();
    let is_managed = variable.secret.as_ref().and_then(SecretState::unsupported_reason).is_some();
    if !is_managed && !matches!(state, VariableState::Unknown | VariableState::MissingVersion) {
        return None;
    }
    Some(Tone::Plain.line(format!("{}: {}", variable.usage.label(), explain(variable))))
}

/// Returns sentences about the state of a variable's secret, and about why it cannot be rotated.
fn explain(variable: &Variable) -> String {
    let secret = variable.secret.as_ref();
    let mut sentences = Vec::new();
    if let Some(absence) = secret.and_then(SecretState::absence) {
        return match absence {
            Absence::Secret => "It does not exist, so no new task can start.".into(),
            Absence::Arn => {
                "It has been recreated with a new ARN, so no new task can start.".into()
            }
            Absence::Version(selector) => {
                format!("It has no {selector}, so no new task can start.")
            }
        };
    }
    if variable.stale_tasks > 0 {
        let tasks = count(variable.stale_tasks, "running task");
        sentences.push(format!("Its value changed after {tasks} started."));
    }
    if let Some(reason) = secret.and_then(SecretState::unchecked) {
        sentences.push(format!("It could not be checked, because {reason}."));
    } else if let Some(limitation) = variable.usage.reference.unsupported_reason() {
        sentences.push(format!("It is {limitation}."));
    }
    if let Some(reason) = secret.and_then(SecretState::unsupported_reason) {
        sentences.push(format!("changeover cannot rotate it: {reason}."));
    }
    sentences.join(" ")
}

fn describe_kms_key(listing: &SecretListing) -> String {
    match &listing.metadata.kms_key {
        Some(key) => key.clone(),
        None if listing.metadata.is_encrypted() => "default".into(),
        None => "not encrypted".into(),
    }
}

/// Returns the first characters of a version's ID. Every ID that changeover generates has the same
/// prefix, so that prefix is dropped.
fn short_version(version: SecretVersion) -> String {
    version.id.to_string().trim_start_matches("changeover-").chars().take(8).collect()
}
