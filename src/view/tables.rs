//! The tables of `inspect` and `audit`.

use jiff::Timestamp;

use super::readers::{describe_coverage, describe_readership};
use super::{CommandBuilder, Line, Row, Table, Tone};
use crate::domain::text::{age, count, list};
use crate::domain::{Account, SecretListing, SecretName};
use crate::query::{Audit, Finding, Inspection, Variable};

pub fn describe_inspection(inspection: &Inspection, now: Timestamp) -> Table {
    let notes = match &inspection.coverage {
        Ok(coverage) => describe_coverage(coverage),
        Err(problem) => {
            vec![Tone::Unknown.says(format!("Other readers are unknown: {}.", problem.summary))]
        }
    };
    Table {
        title: format!("Secrets of {} ({})", inspection.service, inspection.revision),
        heading: &["VARIABLE", "PARAMETER", "STATE", "OTHER READERS", "VERSION", "AGE", "KEY"],
        rows: inspection.variables.iter().map(|variable| variable_row(variable, now)).collect(),
        notes,
    }
}

fn variable_row(variable: &Variable, now: Timestamp) -> Row {
    let Variable { usage, listing, stale_tasks, others, hidden } = variable;
    let name = usage.reference.name().map_or(usage.text.as_str(), SecretName::as_str);
    let (tone, state, meaning) = match (listing, usage.reference.obstacle()) {
        _ if variable.is_missing() => {
            (Tone::Bad, "missing", "It does not exist: no task can start.".into())
        }
        _ if *hidden => {
            (Tone::Unknown, "unknown", "You are denied secretsmanager:DescribeSecret on it.".into())
        }
        (Some(it), _) if let Some(why) = &it.metadata.obstacle => {
            (Tone::Plain, "managed", format!("It cannot be rotated here: {why}."))
        }
        (None, obstacle) => (Tone::Quiet, "-", format!("It is {}.", obstacle.unwrap_or_default())),
        (Some(_), Some(pinned)) => (Tone::Plain, "pinned", format!("It is {pinned}.")),
        (Some(_), None) if *stale_tasks == 0 => (Tone::Plain, "ok", String::new()),
        (Some(_), None) => (
            Tone::Warning,
            "stale",
            format!("It changed after {} started.", count(*stale_tasks, "running task")),
        ),
    };
    let fact = |fact: &dyn Fn(&SecretListing) -> Option<String>| {
        listing.as_ref().and_then(fact).unwrap_or_else(|| "-".into())
    };
    let key = fact(&|it| {
        it.metadata.key.clone().or_else(|| {
            Some(if it.metadata.is_secure() { "default" } else { "not encrypted" }.into())
        })
    });
    let version = fact(&|it| {
        // Ids of our own making all begin alike.
        Some(
            it.edition
                .version
                .to_string()
                .trim_start_matches("changeover-")
                .chars()
                .take(8)
                .collect(),
        )
    });
    let changed = fact(&|it| Some(age(it.edition.written_at?, now)));
    let mut details = vec![Tone::Plain.says(format!("{}  {meaning}", usage.text))];
    details.extend(listing.iter().map(|SecretListing { metadata, .. }| {
        Tone::Plain.says(format!(
            "{}, {}, {key}; version {version}, {changed} old",
            metadata.kind, metadata.tier
        ))
    }));
    details.extend(others.iter().flat_map(describe_readership));
    let readers = match others {
        Some(found) if found.readers.is_empty() => "none".into(),
        Some(found) => list(&found.readers),
        None if usage.reference.name().is_some() => "unknown".into(),
        None => "-".into(),
    };
    let cells =
        vec![usage.label().into(), name.into(), state.into(), readers, version, changed, key];
    Row { tone, cells, details }
}

pub fn describe_audit(audit: &Audit, account: &Account, commands: &CommandBuilder) -> Table {
    let row = |Finding { kind, needs_action, subject, detail, mend }: &Finding| {
        let (tone, level) =
            if *needs_action { (Tone::Bad, "action") } else { (Tone::Plain, "advice") };
        let command = commands.mend(mend, account);
        let details =
            [Tone::Plain.says(detail)].into_iter().chain(Line::labelled("Fix", [&*command]));
        Row {
            tone,
            cells: vec![level.into(), (*kind).into(), subject.clone()],
            details: details.collect(),
        }
    };
    let actions = audit.findings.iter().filter(|finding| finding.needs_action).count();
    Table {
        title: match audit.findings.len() {
            0 => "Audit: nothing was found".into(),
            all => format!("Audit: {}, {actions} needing action", count(all, "finding")),
        },
        heading: &["LEVEL", "FINDING", "SUBJECT"],
        rows: audit.findings.iter().map(row).collect(),
        notes: describe_coverage(&audit.coverage),
    }
}
